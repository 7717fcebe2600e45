"""The results that wait for git. Each is on disk first, so no trouble with git makes its action run again."""

import asyncio
import os
from pathlib import Path
from typing import Literal

import msgspec

from hyperchart._actions.worktrees.checkout import write_durably
from hyperchart._machine.effects import ActionResult, Verdict
from hyperchart._values import decode, encode


class Ended(msgspec.Struct, frozen=True, omit_defaults=True):
    """An action's claim or a guard's verdict. With neither, trouble came before the action began."""

    invocation: int
    key: str
    """Its scope's."""
    subject: str = ""
    """The commit's message."""
    needs: Literal["commit", "draft", "snapshot"] = "commit"
    """A draft awaits a guard. A snapshot only keeps the files of a claim that no transition takes."""
    claim: ActionResult | None = None
    verdict: Verdict | None = None

    @property
    def outcome(self) -> ActionResult | Verdict | None:
        return self.claim or self.verdict


class Outcomes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "outcomes"

    async def save(self, ended: Ended) -> None:
        self._folder.mkdir(exist_ok=True)
        await asyncio.to_thread(write_durably, self._folder / f"{ended.invocation}.json", encode(ended))

    def forget(self, invocation: int) -> None:
        (self._folder / f"{invocation}.json").unlink(missing_ok=True)

    def all(self) -> list[Ended]:
        files = sorted(self._folder.glob("*.json"), key=os.path.getmtime)
        return [msgspec.convert(decode(file.read_bytes()), Ended) for file in files]
