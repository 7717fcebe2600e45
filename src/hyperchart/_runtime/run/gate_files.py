"""The files that a gate follows, as they are on this machine: which differ from their pins, and what then.

Everything here blocks.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from posixpath import normpath
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from hyperchart._actions import results
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, gates, review
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise import restore
from hyperchart._runtime.revise.plans import SavedFile
from hyperchart._runtime.run import inbox, worktrees
from hyperchart._runtime.run.replay import Replay

if TYPE_CHECKING:
    from hyperchart._actions.worktrees.review import Copies, Copy

_MOST_NAMED = 20
_LOCK_S = 5
"""Long enough for another answer to be done with a file."""


class ChangedFile(NamedTuple):
    pinned: facts.ArtifactRef
    workdir: Path
    found: str | None
    """The hash of what is there now; None if that is no file that can be read."""
    copy: "Copy | None"
    """In a run with worktrees."""

    def __str__(self) -> str:
        name = self.workdir / self.pinned.path if self.copy else self.pinned.path
        return f"{name} ({'changed' if self.found else 'missing or unreadable'})"


class ReviewOutcome(Struct, frozen=True):
    """What was done about the changes; nothing if there were none."""

    edits: gates.Edits | None = None
    kept: dict[str, facts.ArtifactRef] = {}
    saved: tuple[SavedFile, ...] = ()


class GateFiles:
    def __init__(
        self, engine: Engine, run_id: str, history: History, run: RunState, frame: ActionFrame
    ) -> None:
        self.engine, self.run_id, self.history, self.run, self.frame = engine, run_id, history, run, frame
        self.followed = review.latest(frame) if frame.phase == "running" else {}
        """Only a `user` action approves files. Other gates ask about work that is not done."""

    def changes(self) -> list[ChangedFile]:
        copies, found = self._copies, []
        for held in self.followed.values():
            pinned = held.pinned
            copy = copies.find(self.frame.path, held.scope.path, pinned) if copies else None
            if copies and not copy:
                continue
            workdir = copy.workdir if copy else Path(self.history.workdir)
            change = ChangedFile(pinned, workdir, _hash_of(pinned.path, workdir), copy)
            if change.found != pinned.sha256 and not (copy and copy.merged and _is_as_committed(change)):
                found.append(change)
        return found

    def apply_review(self, answer: gates.Answer) -> ReviewOutcome:
        """Refuse the answer, or do with the changes as it says. A standing answer discards them."""
        changes = self.changes()
        if answer.unattended:  # With nobody there to ask, the run's own committed work is not undone.
            changes = [change for change in changes if not _is_as_committed(change)]
        if not changes:
            return ReviewOutcome()
        if answer.edits == "keep":
            try:
                return ReviewOutcome("keep", self._keep(changes))
            except ActionFault as fault:  # A file does not fit its shape.
                raise self._unkept(fault.failure.code, fault.failure.message, "correct the file") from None
        if answer.edits == "discard" or answer.unattended:
            return ReviewOutcome("discard", saved=tuple(self._discard(changes, unattended=answer.unattended)))
        raise HyperchartError(
            "ARTIFACT_CHANGED",
            f"gate {answer.gate} is still open, because what is on disk is not what the run has pinned: "
            f"{listed(changes)}. Answer again with --edits keep to go on with what is on disk, "
            "or with --edits discard to save that and go on with what was pinned",
        )

    def _keep(self, changes: Sequence[ChangedFile]) -> dict[str, facts.ArtifactRef]:
        """All are checked before any is stored, since a file that the store has is not saved again."""
        writers, holders = self._writers(), dict[tuple[str, str], list[review.Held]]()
        charts = Path(self.history.pin.directory)
        for held in review.held(self.frame):
            holders.setdefault(review.version(held.pinned.path, held.pinned.sha256), []).append(held)
        for change in changes:
            path = change.pinned.path
            if writer := writers.get((change.workdir if change.copy else None, normpath(path))):
                raise self._unkept("ARTIFACT_CHANGED", f"'{writer}' is writing {path}", "wait for that")
            if change.found is None:
                raise self._unkept("MISSING_ARTIFACT", f"{change} cannot be kept", "put a file there")
            for held in holders[review.version(path, change.pinned.sha256)]:
                if held.shape is not None:
                    file = artifacts.locate(path, change.workdir)
                    results.check_shape(held.name, path, file, held.shape, charts / held.node.base)
        kept, files = {}, self.engine.files(self.run_id)
        for change in changes:
            path = change.pinned.path
            with self._locked(path, change.workdir, _LOCK_S):
                kept[path] = artifacts.pin(self.followed[path].name, path, change.workdir, files)
            if kept[path].sha256 != change.found:
                raise self._unkept("ARTIFACT_CHANGED", f"{path} changed while it was read", "finish editing")
            if (held := self.followed[path]).shape is not None:
                kept[path] = results.shaped(held.name, kept[path], held.shape, charts / held.node.base, files)
        return kept

    def _unkept(self, code: str, why: str, remedy: str) -> HyperchartError:
        return HyperchartError(
            code,
            f"{why}; gate {self.frame.gates[0]} is still open, so {remedy} and answer again, "
            "or use --edits discard to go on with what was pinned",
        )

    def _discard(self, changes: Sequence[ChangedFile], *, unattended: bool) -> Iterator[SavedFile]:
        writers, files = self._writers(), self.engine.files(self.run_id)
        for pinned, workdir, found, copy in changes:
            if (workdir if copy else None, normpath(pinned.path)) in writers:
                continue  # It is that action's for now. Whatever reads the pin gets it back then.
            try:
                # A standing answer is given by the driver, which must not wait.
                with self._locked(pinned.path, workdir, 0 if unattended else _LOCK_S):
                    if _hash_of(pinned.path, workdir) != found:
                        continue  # The same answer came first, and the run may have gone on.
                    # At every standing answer, items that share a path would save each other's pins.
                    saved_as = artifacts.restore(pinned, workdir, files, save_any=not unattended)
            except HyperchartError as error:
                if error.code == "ARTIFACT_BUSY":  # Likewise, for an action of another run.
                    continue
                raise
            if saved_as:
                inbox.post(self.engine.store, self.run_id, inbox.Saved(pinned.path, saved_as))
                yield SavedFile(pinned.path, saved_as)
            if copy and copy.merged:
                worktrees.blocking(copy.check_out())

    def _locked(self, path: str, workdir: Path, timeout_s: float) -> AbstractContextManager[object]:
        return restore.Restorer(self.engine, self.run_id, self.history).locked(workdir, [path], timeout_s)

    def _writers(self) -> dict[tuple[Path | None, str], str]:
        """The states of this run that are at work on a file, by its worktree and path."""
        found, copies = {}, self._copies
        for frame in self.run.invocations.values():
            state = frame.node.state
            for part in (state.action, state.validate) if frame.phase in ("running", "validating") else ():
                for artifact in part.artifacts.values() if part else ():
                    with suppress(HyperchartError):
                        path = normpath(Evaluator(self.run.visits, frame).text(artifact.path))
                        found[copies.workdir_of(frame.path) if copies else None, path] = frame.path
        return found

    @cached_property
    def _copies(self) -> "Copies | None":
        if not (self.followed and (layout := worktrees.layout_of(self.engine, self.run_id, self.history))):
            return None
        from hyperchart._actions.worktrees.review import Copies

        return Copies(layout, self.run.program, Replay(self.engine.store, self.run_id).steps())


def listed(changes: Sequence[ChangedFile]) -> str:
    more = f" and {len(changes) - _MOST_NAMED:,} more" if len(changes) > _MOST_NAMED else ""
    return ", ".join(map(str, changes[:_MOST_NAMED])) + more


def _hash_of(path: str, workdir: Path) -> str | None:
    with suppress(ActionFault, OSError):
        return artifacts.hash_of(artifacts.locate(path, workdir))
    return None


def _is_as_committed(change: ChangedFile) -> bool:
    return bool(change.copy and change.found and worktrees.blocking(change.copy.is_as_committed()))
