"""Telling an edit of a file that a run depends on from a change that the run's own actions made.

1. A change is the run's own if an action that may have made it was at work since the file was last seen.
   Any action may, but for a `hermetic` one with no artifacts, and a script whose program the file is.
2. So the driver looks at the files when work begins, and again when none is left. In between, each result
   says what its action found.
3. A driver that was killed did not look again. Then a file's time says whether the run was still alive.
4. A run with worktrees depends on the user's checkout, which its actions never change.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from hyperchart._actions.files.contents import AS_CODE, Folders, shown
from hyperchart._chart import model
from hyperchart._chart.refs import Template
from hyperchart._journal import RunFiles
from hyperchart._machine import facts, file_history
from hyperchart._machine.effects import ActionResult, Failure, Verdict
from hyperchart._machine.file_history import ABSENT, differences, latest
from hyperchart._machine.frames import Frame
from hyperchart._machine.history import History
from hyperchart._machine.reuse import CachedResult
from hyperchart._machine.state import RunState
from hyperchart._program import Node
from hyperchart._values import digest

if TYPE_CHECKING:
    from hyperchart._machine.interpreter import Interpreter
    from hyperchart._machine.revision.compatibility import Outdated
    from hyperchart._machine.revision.replay import Trace

_INTERPRETER = r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl"
_LAST_BREATH_S = 0.1
"""How long after its last trace a killed action is taken to have been at work."""
_NAMED = 3


def folders_of(history: History, files: RunFiles, chart_dir: str | None = None) -> Folders | None:
    """None if the working directory is not on this machine, so that nothing can be said of its files."""
    if not os.path.isdir(history.workdir):
        return None
    return Folders(Path(history.workdir), Path(chart_dir or history.pin.directory), files.home)


def _may_write(node: Node[model.ActionState], name: str) -> bool:
    action = node.state.action
    if action.waits_for != "work" or (node.state.hermetic and not node.artifacts):
        return False
    if not isinstance(action, model.Script):
        return True
    is_run = action.args and re.fullmatch(_INTERPRETER, os.path.basename(action.command))
    return os.path.normpath(str(action.args[0]) if is_run else action.command) != name.removesuffix(AS_CODE)


def _at_work(run: RunState) -> dict[int, Node[model.ActionState]]:
    return {
        seq: frame.node for seq, frame in run.invocations.items() if frame.phase in ("running", "validating")
    }


def _left_by_a_kill(history: History, run: RunState, files: RunFiles, folders: Folders, name: str) -> bool:
    """Whether a change that no fact has is the work of actions whose driver did not outlive them."""
    at_work = {seq: node for seq, node in _at_work(run).items() if node.state.action.waits_for == "work"}
    if not at_work or history.stopped or run.ended or history.started.commit:
        return False
    if not any(_may_write(node, name) for node in run.program.actions()):
        return False
    writers = [seq for seq, node in at_work.items() if _may_write(node, name)]
    if writers and any(not edited for _, _, edited in history.file_versions.get(name, [])[1:]):
        return True
    alive = history.updated_at / 1000
    with suppress(OSError):
        for seq in writers:
            traces = (each.stat().st_mtime + _LAST_BREATH_S for each in files.traces(seq))
            alive = max([alive, *traces])
    path = folders.locate(name)
    with suppress(OSError):
        return os.stat(path if os.path.exists(path) else os.path.dirname(path)).st_ctime <= alive
    return False


def causes(changes: Iterable[str]) -> str:
    listed = list(dict.fromkeys(changes))
    more = f", and {len(listed) - _NAMED:,} more" if len(listed) > _NAMED else ""
    return ", ".join(listed[:_NAMED]) + more


def _change(name: str, before: str, after: str) -> str:
    return (
        f"{shown(name)} {'was removed' if after == ABSENT else 'is new' if before == ABSENT else 'changed'}"
    )


def outdated(history: History, trace: "Trace", files: RunFiles, chart_dir: str) -> "dict[int, Outdated]":
    """By invocation: the results whose files have been edited since. The history must have been read."""
    from hyperchart._machine.revision.compatibility import Outdated

    if not history.file_sets or (folders := folders_of(history, files, chart_dir)) is None:
        return {}
    versions = history.file_versions
    scans = {entries: folders.scan(entries) for entries in history.files_found}
    changed = {
        key: dict(differences(each.files, scans[each.entries])) for key, each in history.file_sets.items()
    }
    unrecorded = {
        name: now for each in changed.values() for name, now in each.items() if now != latest(versions, name)
    }
    own = {name for name in unrecorded if _left_by_a_kill(history, trace.run, files, folders, name)}
    edits: dict[int, dict[str, tuple[str, str]]] = {}
    written: set[str] = set()
    for step, frame in zip(trace.steps, trace.frames, strict=True):
        if not isinstance(step, facts.Result):
            continue
        is_agent = isinstance(step, facts.ActionCompleted) and isinstance(frame.node.action, model.Agent)
        for named in step.seen:
            for name, now in changed[named.digest].items():
                seen = history.file_sets[named.digest].files.get(name, ABSENT)
                if now == seen or (is_agent and name in written):
                    continue
                if now == ABSENT and step.seq < history.new_folder_at:
                    continue
                now = latest(versions, name) if name in own else now
                if not file_history.stands(versions, name, step.seq, seen, now):
                    edits.setdefault(step.invocation, {})[name] = seen, now
        if not isinstance(step, facts.Failed) and not history.started.commit:
            written.update(os.path.normpath(pinned.path) for pinned in step.artifacts.values())
    return {
        invocation: Outdated(
            digest({name: file_history.as_edited(versions, name, now) for name, (_, now) in found.items()}),
            causes(_change(name, *hashes) for name, hashes in found.items()),
        )
        for invocation, found in edits.items()
    }


def may_be_outdated(history: History, files: RunFiles, chart_dir: str) -> bool:
    """A quick test that reads no step: False if no result can be stale under the chart that is pinned."""
    if history.code_changes or any(
        edited for each in history.file_versions.values() for _, _, edited in each
    ):
        return True
    return bool(history.file_sets and _unrecorded(history, folders_of(history, files, chart_dir)))


def _unrecorded(history: History, folders: Folders | None) -> dict[str, str]:
    if folders is None:
        return {}
    now = dict.fromkeys(history.file_versions, ABSENT)
    now.update(folders.scan({entry for entries in history.files_found for entry in entries}))
    return {name: hashed for name, hashed in now.items() if hashed != latest(history.file_versions, name)}


def still_holds(history: History, files: RunFiles, frame: Frame, result: CachedResult) -> bool:
    """Whether an action would find the same files again, so that its result may be used in its place."""
    action, seen = frame.node.action, (*result.claim.seen, *(result.verdict.seen if result.verdict else ()))
    has_paths = isinstance(action, model.READERS) and any(isinstance(each, Template) for each in action.reads)
    # An older run noted no files, and a worktree may have others than those noted in the checkout.
    if has_paths and (not result.claim.seen or (history.started.commit and result.item is None)):
        return False
    if not seen:
        return True
    folders = folders_of(history, files)
    sets = (history.file_sets[named.digest] for named in seen)
    return all(folders is not None and folders.scan(each.entries) == each.files for each in sets)


class FileWatch:
    """A driver's part: it journals the changes that no result shows, and says which changes are edits."""

    def __init__(self, history: History, machine: "Interpreter", files: RunFiles, *, is_here: bool) -> None:
        self._history, self._machine, self._files, self._is_here = history, machine, files, is_here
        self.working = False
        """Whether work has begun since the files were last looked at."""
        self._was_killed = bool(_at_work(machine.run))
        self._seen_at: dict[str, int] = {}
        """By name: the latest invocation to find the file, since work began."""
        self._ended_at: dict[Node[model.ActionState], int] = {}
        """The last fact at the time when each state last had work going."""
        self._put_down_at = 0

    @property
    def has_files(self) -> bool:
        return self._is_here and bool(self._history.file_sets)

    def look(self) -> dict[str, str]:
        """Blocks. The files that are not as the journal last has them."""
        return _unrecorded(self._history, folders_of(self._history, self._files))

    def begin(self, changes: dict[str, str], time: int) -> None:
        """Work is about to start, after a time with none."""
        history, own = self._history, set()
        if changes and self._was_killed and (folders := folders_of(history, self._files)):
            own = {
                name
                for name in changes
                if _left_by_a_kill(history, self._machine.run, self._files, folders, name)
            }
        self._note(changes, own, time)
        self.working, self._was_killed = True, False
        self._seen_at, self._ended_at, self._put_down_at = {}, {}, 0

    def rest(self, changes: dict[str, str], time: int) -> None:
        """No work is going on any more."""
        self._note(changes, set(filter(self._is_own, changes)), time)
        self.working = False

    def put_down(self) -> None:
        """Some work has ended with no outcome, and may have changed any file."""
        self._put_down_at = self._machine.seq

    def finish(
        self, invocation: int, outcome: ActionResult | Verdict | Failure, time: int, jitter: float = 0
    ) -> None:
        """As `Interpreter.finish`."""
        history, machine = self._history, self._machine
        if (
            not (outcome.seen or history.file_sets)
            or (frame := machine.run.invocations.get(invocation)) is None
        ):
            machine.finish(invocation, outcome, time, jitter)
            return
        for each in outcome.seen:
            if (last := history.files_found.get(each.entries)) not in (None, each.digest):
                found = differences(history.file_sets[last].files, each.files)
                changes = {name: now for name, now in found if now != latest(history.file_versions, name)}
                # A result that began before the latest look at a file brings no news of it.
                edits = (
                    name
                    for name in changes
                    if invocation > self._seen_at.get(name, 0) and not self._is_own(name)
                )
                self._note({name: changes[name] for name in edits}, set(), time)
            self._seen_at.update((name, max(invocation, self._seen_at.get(name, 0))) for name in each.files)
        self._ended_at[frame.node] = machine.seq
        seen = (
            facts.FileSet(digest=each.digest) if each.digest in history.file_sets else each
            for each in outcome.seen
        )
        before = len(machine.facts)
        machine.finish(invocation, structs.replace(outcome, seen=tuple(seen)), time, jitter)
        for fact in machine.facts[before:]:
            if isinstance(fact, facts.Result) and fact.seen:
                history.take_in_files(fact)

    def _is_own(self, name: str) -> bool:
        if self._history.started.commit:
            return False
        since = self._seen_at.get(name, 0)
        if self._put_down_at and self._put_down_at >= since:
            return True
        ended = (node for node, seq in self._ended_at.items() if seq >= since)
        return any(_may_write(node, name) for node in (*ended, *_at_work(self._machine.run).values()))

    def _note(self, changes: dict[str, str], own: set[str], time: int) -> None:
        if changes:
            note = self._machine.append(
                facts.FilesChanged,
                time,
                own={name: now for name, now in changes.items() if name in own},
                edited={name: now for name, now in changes.items() if name not in own},
            )
            self._history.counts(note)
