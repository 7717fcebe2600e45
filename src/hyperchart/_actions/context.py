"""What a running action is given by whoever drives its run."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

from msgspec import Struct

from hyperchart._actions.functions.loops import Bridge, Portal
from hyperchart._holders import Blocker, Holder, LastUse
from hyperchart._machine.effects import CacheEntry
from hyperchart._machine.facts import Question, RunOptions, Usage
from hyperchart._settings import Settings
from hyperchart._values import Json


class Files(Protocol):
    """One run's stored files. Every method may block."""

    home: Path

    def put(self, source: BinaryIO) -> tuple[str, int]:
        """Store the rest of the stream durably, and give its SHA-256 and size."""

    def has(self, sha256: str) -> bool: ...

    def blob(self, sha256: str) -> Path:
        """A local, read-only file with that content. `BLOB_MISSING`; `BLOB_DAMAGED` if its hash is off."""

    def folder(self, invocation: int) -> Path:
        """The local folder of an invocation's output, transcript and conversation, made if need be."""

    def scripts_lock(self) -> Path:
        """The file for the locks of scripts. After this, `mkdir` is enough to make an invocation's folder."""

    def publish(self, invocation: int) -> None:
        """Copy that folder to where other machines can read it, if files are kept elsewhere."""

    def fetch(self, invocation: int) -> Path:
        """That folder for a reader. It may not exist."""

    def write(self, invocation: int, name: str, content: bytes) -> None:
        """Put a file in that folder, durably, and publish it."""

    def save(self, target: Path, name: Path, label: str) -> Path:
        """Keep a user's file that is about to be replaced, and say where."""

    def saved_under(self, label: str) -> Iterator[tuple[str, str]]: ...


class Locks(Protocol):
    """On the paths of artifacts, among all the runs of a store. Every method may block."""

    def take(self, holder: Holder, wanted: Mapping[str, str]) -> Blocker | dict[str, LastUse]:
        """Lock each path for a version, and give who last used it. Or else lock none, and say why."""

    def note(self, uses: Mapping[str, LastUse]) -> None: ...

    def release(self, holder: Holder) -> None: ...


class Answers(Protocol):
    """The cache that all the runs of a store share."""

    def find(self, key: str, ttl_ms: int | None, into: Files) -> CacheEntry | None:
        """The entry, once its files are among those of the run. Blocks."""


class LiveItem(Struct, frozen=True):
    """What an action tells those who watch its run now. It is never stored, and its secrets are masked."""

    type: Literal["emitted", "token"]
    path: str
    at: int
    data: Json


class Application(Struct, frozen=True):
    """The program that the engine runs in, as its functions and guards see it."""

    bridge: Bridge
    """From the driver's loop to the one for async functions."""
    deps: object = None

    @classmethod
    def on_this_loop(cls) -> "Application":
        here = Portal(asyncio.get_running_loop())
        return cls(Bridge(here, here))


class Channel(Protocol):
    """How a running action reaches the driver. Call it from the event loop only."""

    def spent(self, invocation: int, path: str, usage: Usage) -> None:
        """Journal what one model request used, as soon as it is known."""

    def compacted(self, invocation: int, path: str, before: int | None, after: int | None) -> None:
        """Journal that an agent's conversation was made shorter, from and to that many tokens."""

    def may_spend(self) -> bool:
        """Whether the run's limits allow another model request. If not, raise `OverBudget`."""

    def is_limited(self) -> bool:
        """Whether the run has a limit. It may be given one while an action is at work."""

    async def steering(self, invocation: int) -> str:
        """Wait for the next message that a person sends to this agent. Safe to cancel."""

    def saved(self, file: str, saved_as: str) -> None:
        """Journal that a changed file was saved before its pinned bytes were put back."""

    def show(self, item: LiveItem) -> None:
        """Pass it to whoever subscribes to the run in the driver's process."""


class OverBudget(Exception):
    """An agent paused before a request, with its conversation stored so that it can go on."""


class Asking(Exception):
    """An agent has put its work down, with its conversation stored, until these gates have their answers."""

    def __init__(self, questions: tuple[Question, ...]) -> None:
        super().__init__(questions)
        self.questions = questions


class ActionContext(Struct, frozen=True, kw_only=True):
    run_id: str
    salt: str
    workdir: Path
    chart_dir: Path
    """The root chart's folder; a node's own is `chart_dir / node.base`."""
    chart_file: Path | None = None
    agents: Mapping[str, Json]
    """The run's pinned agent definitions."""
    options: RunOptions
    settings: Settings
    files: Files
    locks: Locks | None
    """None in a new folder that this action has to itself."""
    channel: Channel
    cache: Answers | None = None
    application: Application | None = None
    """None if functions have no `deps`, and run on the loop that calls them."""
    in_worktree: bool = False
    keep_files: Callable[[], None] | None = None
    """In a folder that a crash would lose: stores an agent's declared files as they now are. Blocks."""

    def idempotency_key(self, invocation: int) -> str:
        """Equal after a crash or a backoff; different for a new attempt, a redo, a rewind or a fork."""
        return hashlib.blake2b(f"{self.salt}:{invocation}".encode(), digest_size=16).hexdigest()
