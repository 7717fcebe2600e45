"""Which failures a `retry` sets aside on their own, so that an agent goes on with its conversation.

When the provider fails, nothing is wrong with the work so far, and it was paid for. So only the failure and
what followed it are cut, and the attempt is open again.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hyperchart._chart.model import IDLE_ACTIONS
from hyperchart._machine import facts
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame, Instance
from hyperchart._machine.revision.replay import Trace, replay_without
from hyperchart._machine.state import RunState

_PROVIDER_CODES = ("PROVIDER_ERROR", "PROVIDER_QUOTA", "PROVIDER_UNAVAILABLE")


class Narrowed(NamedTuple):
    targets: dict[str, list[int]]
    """The steps to cut, by the path that failed."""
    failures: list[facts.Failed]
    """Those of them whose attempts go on."""


def provider_failures(trace: Trace, targets: Mapping[str, list[int]]) -> dict[str, list[facts.Failed]]:
    """The targets in which only providers have failed, with those failures."""
    caught = {invoked.seq for invoked in trace.run.caught.values()}
    standing = {
        step.seq: step
        for step in trace.steps
        if isinstance(step, facts.Failed) and (step.invocation in caught or step is trace.steps[-1])
    }
    inside = {path: [standing[seq] for seq in seqs if seq in standing] for path, seqs in targets.items()}
    return {
        path: failures
        for path, failures in inside.items()
        if failures and all(failure.code in _PROVIDER_CODES for failure in failures)
    }


def narrow(
    trace: Trace,
    targets: Mapping[str, list[int]],
    found: Mapping[str, list[facts.Failed]],
    edited: Collection[int],
) -> Narrowed:
    """Cut only the failures that were `found`, wherever the conversation still fits its task and its files.

    `edited` has the steps that the chart would now make otherwise.
    """

    def keeping(chosen: Mapping[str, list[facts.Failed]]) -> Narrowed:
        failures = {failure.seq: failure for each in chosen.values() for failure in each}
        only = {path: [failure.seq for failure in each] for path, each in chosen.items()}
        return Narrowed({**targets, **only}, list(failures.values()))

    found = {path: each for path, each in found.items() if not any(seq in edited for seq in targets[path])}
    seqs = {seq for each in keeping(found).targets.values() for seq in each}
    run = RunState(trace.program, trace.args, trace.picks, trace.ids)
    dropped = replay_without(run, zip(trace.steps, trace.frames, strict=True), seqs, hold=True)
    undone = _Undone([step for step in trace.steps if step.seq in dropped])
    return keeping(
        {path: each for path, each in found.items() if not any(undone.disturbs(run, one) for one in each)}
    )


class _Undone:
    """The steps that fall out with the failures. Undoing them can take back what an agent wrote."""

    def __init__(self, steps: Sequence[facts.Step]) -> None:
        self._pinned: set[str] = set()
        self._worked_in: set[str] = set()
        """The run, as the empty path, and the map instances in which any of them may have changed files."""
        for step in steps:
            if isinstance(step, facts.ActionCompleted | facts.Validated):
                self._pinned.update(pinned.path for pinned in step.artifacts.values())
            elif isinstance(step, facts.Merged | facts.Conflicted) or (
                isinstance(step, facts.Invoked) and step.action not in IDLE_ACTIONS
            ):
                parts = step.path.split(".")
                self._worked_in.update(".".join(parts[:depth]) for depth in range(len(parts) + 1))

    def disturbs(self, run: RunState, failure: facts.Failed) -> bool:
        if (frame := run.invocations.get(failure.invocation)) is None:
            return True
        if (worktree := _worktree_of(run, frame)) is not None and worktree in self._worked_in:
            return True
        declared = Evaluator(run.visits, frame).request(frame.node.state.action).artifacts
        return not self._pinned.isdisjoint(declared.values())


def _worktree_of(run: RunState, frame: ActionFrame) -> str | None:
    """The path of the instance whose worktree it works in: empty for the run's own, None for none."""
    for scope in frame.scope.outward():
        if isinstance(scope, Instance) and scope.node.state.worktree:
            return scope.path
    return "" if run.program.has_worktrees else None
