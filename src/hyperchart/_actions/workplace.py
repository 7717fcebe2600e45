"""What a running action is given by whoever drives its run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, Protocol

from msgspec import Struct

from hyperchart._machine.facts import Options, Usage
from hyperchart._settings import Settings
from hyperchart._values import Json


class Files(Protocol):
    """One run's stored files. Every method may block."""

    def put(self, source: BinaryIO) -> tuple[str, int]:
        """Store the rest of the stream durably, and give its SHA-256 and size."""

    def has(self, sha256: str) -> bool: ...

    def blob(self, sha256: str) -> Path:
        """A local, read-only file with that content. `BLOB_MISSING`; `BLOB_DAMAGED` if its hash is off."""

    def folder(self, invocation: int) -> Path:
        """The local folder of an invocation's output, transcript and conversation, made if need be."""

    def publish(self, invocation: int) -> None:
        """Copy that folder to where other machines can read it, if files are kept elsewhere."""


class Channel(Protocol):
    """How a running action reaches the driver. Call it from the event loop only."""

    def spent(self, invocation: int, usage: Usage) -> None:
        """Journal what one model request used, as soon as it is known."""

    def may_spend(self) -> bool:
        """Whether the run's limits allow another model request. If not, raise `OverBudget`."""

    async def steering(self, invocation: int) -> str:
        """Wait for the next message that a person sends to this agent. Safe to cancel."""

    def saved(self, file: str, saved_as: str) -> None:
        """Journal that a changed file was saved before its pinned bytes were put back."""


class OverBudget(Exception):
    """An agent paused before a request, with its conversation stored so that it can go on."""


class Workplace(Struct, frozen=True, kw_only=True):
    run_id: str
    salt: str
    workdir: Path
    chart_dir: Path
    """The root chart's folder; a node's own is `chart_dir / node.base`."""
    agents: Mapping[str, Json]
    """The run's pinned agent definitions."""
    options: Options
    settings: Settings
    files: Files
    channel: Channel

    def idempotency_key(self, invocation: int) -> str:
        """Equal after a crash or a backoff; different for a new attempt, a redo, a rewind or a fork."""
        return hashlib.blake2b(f"{self.salt}:{invocation}".encode(), digest_size=16).hexdigest()
