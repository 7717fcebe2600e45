"""Replaying a history with steps left out: the one mechanism behind retry, redo, rewind, fork and edits.

The steps are folded again from the start, without the targets. A step that followed from a target finds its
state never entered, its message never sent or its worker still busy, so it falls out too. For example, in
`plan -> write -> review`, leaving out `write` keeps `plan` and drops `review`.

What remains is exactly the work that does not depend on the targets, and it is a history that the machine
can go on from. So no fact needs to record its causes, and nothing that is kept is copied.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from math import inf

from msgspec import Struct

from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, review
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame, Actor, ChoiceFrame, Frame
from hyperchart._machine.revision.lost_results import LostResults
from hyperchart._machine.run_ids import DRY_RUN, RunIds
from hyperchart._machine.state import NO_PICKS, START, Picks, ReplayMismatch, RunState
from hyperchart._program import Program
from hyperchart._values import Json


class Wait(Struct):
    """A choice was open between two facts."""

    since: int
    """The last step before it that was no choice."""
    until: float = inf


class Trace:
    """A history folded step by step, remembering the frame that each step belonged to."""

    def __init__(
        self,
        program: Program,
        args: dict[str, Json],
        steps: Iterable[facts.Step],
        picks: Picks = NO_PICKS,
        ids: RunIds = DRY_RUN,
    ) -> None:
        self.program, self.args, self.picks, self.ids = program, args, picks, ids
        self.run = RunState(program, args, picks, ids)
        self.steps: list[facts.Step] = []
        """Without the run's end, which is decided anew after any revision."""
        self.frames: list[Frame] = []
        """A choice among a state's transitions belongs to the visit that it ends."""
        self.ends: list[int] = []
        self.waits: dict[tuple[str, str], list[Wait]] = {}
        """By path and label, in order."""
        self._open: dict[Frame, Wait] = {}
        since = START
        for step in steps:
            if self.run.choosing:
                self._note_choices(since, step)
            if not isinstance(step, facts.Chosen):
                since = step.seq
            if isinstance(step, facts.RunEnded):
                self.ends.append(step.seq)
            else:
                self.steps.append(step)
                frame = self.run.frames.get(step.path, self.run.root)
                self.frames.append(frame.left or frame if isinstance(frame, ChoiceFrame) else frame)
            self.run.apply(step)
        self._note_choices(since)

    @cached_property
    def invoked(self) -> dict[int, facts.Invoked]:
        return {step.seq: step for step in self.steps if isinstance(step, facts.Invoked)}

    def accepted_by(self, step: facts.Step) -> facts.Invoked | None:
        """The invocation whose result this step makes final, as a guard's approval or with no guard."""
        if isinstance(step, facts.ActionCompleted) and not self.invoked[step.invocation].guarded:
            return self.invoked[step.invocation]
        return self.invoked[step.invocation] if isinstance(step, facts.Validated) and step.ok else None

    def _note_choices(self, since: int, step: facts.Step | None = None) -> None:
        for choice in list(takewhile(lambda each: each not in self._open, reversed(self.run.choosing))):
            earlier = self.waits.setdefault((choice.path, choice.label), [])
            if earlier and earlier[-1].until == inf:  # Its scope was left.
                earlier.pop()
            earlier.append(self._open.setdefault(choice, Wait(since)))
        if isinstance(step, facts.Chosen) and (made := self.run.frames.get(step.path)) in self._open:
            self._open.pop(made).until = step.seq


def replay_without(
    run: RunState, steps: Iterable[tuple[facts.Step, Frame]], targets: Collection[int], *, hold: bool
) -> set[int]:
    """Fold the steps into a new state without the targets, and give those that fell out with them.

    Each step comes with the frame that it first belonged to. With `hold`, a step that would cancel a scope
    where work is to run again falls out too. Otherwise the old winner of that race would cancel the target
    before it could start.
    """
    dropped: set[int] = set()
    held: set[Frame] = set()
    stuck: set[tuple[str, int]] = set()
    unbound: set[Frame] = set()
    """The frames that have lost their validated inputs, and with them all that they did."""
    halted: dict[Frame, Frame] = {}
    """Each frame that has lost a step, with the frame that it stands for."""
    unkept: list[facts.Answerer] = []
    """The answers that fell out, and took a person's version of a file with them."""
    lost = LostResults(run.program)

    def fits(step: facts.Step, old: Frame) -> bool:
        # A scope that is halted in one visit must not take the steps of its next one.
        if halted and (frame := run.frames.get(step.path)):
            for now, then in zip(frame.lineage(), old.lineage(), strict=False):
                if halted.get(now, then) is not then:
                    return False
        if unbound and not unbound.isdisjoint(old.lineage()):
            return False
        if held and run.exits(step) in held:
            return False
        if (unkept and _saw_edits(run, step, unkept)) or lost.are_read_by(step, old):
            return False
        try:
            run.apply(step)
        except ReplayMismatch:
            return False
        return True

    for step, old in steps:
        worker = (step.path, step.worker) if isinstance(step, facts.Accepted) else None
        if step.seq not in targets and worker not in stuck and fits(step, old):
            lost.keep(step, old)
            continue
        dropped.add(step.seq)
        lost.lose(step, old)
        if isinstance(step, facts.Bound):
            unbound.add(old)
        if isinstance(step, facts.ActionCompleted) and step.by and step.by.replaced:
            unkept.append(step.by)
        if worker:
            stuck.add(worker)  # A worker remembers its messages, so its later ones need an equal history.
        if frame := run.frames.get(step.path):
            for now, then in zip(frame.lineage(), old.lineage(), strict=False):
                halted.setdefault(now, then)
            if hold:  # Leaving an actor's owner does not cancel the actor.
                held.update(takewhile(lambda around: not isinstance(around, Actor), frame.lineage()))
    return dropped


def _saw_edits(run: RunState, step: facts.Step, answers: Sequence[facts.Answerer]) -> bool:
    """Whether the step read or approved a file that one of these answers kept.

    A sibling item or region can do so without coming after that gate in the chart.
    """
    if isinstance(step, facts.ActionCompleted) and step.by:
        seen = step.by.followed | step.by.replaced
        return any(seen.get(path) == by.followed[path] for by in answers for path in by.replaced)
    if not isinstance(step, facts.Invoked) or not isinstance(frame := run.frames.get(step.path), ActionFrame):
        return False
    reader, state = Evaluator(run.visits, frame), frame.node.state
    for part in filter(None, (state.action, state.validate)):
        with suppress(HyperchartError):  # A guard may read what its action has yet to make.
            reader.request(part)
    replaced = {review.version(*each) for by in answers for each in by.replaced.items()}
    return any(review.version(pinned.path, pinned.sha256) in replaced for pinned in reader.needs.values())


def reopened_invocations(run: RunState, still_open: Collection[int]) -> set[int]:
    """Invocations that a cut left open though they had ended. They begin anew, under new ids and keys."""
    return {
        seq for seq, frame in run.invocations.items() if seq not in still_open and frame.phase != "validating"
    }


def resumable_invocations(run: RunState) -> set[int]:
    """The open invocations that can go on as they are. A failure closed gates, and deadlines have run on."""
    over = run.ended or run.fault
    return {
        seq
        for seq, frame in run.invocations.items()
        if not (over and (frame.gates or frame.node.state.after))
    }


def reusable_invocations(trace: Trace, dropped: Collection[int], targets: Collection[int]) -> tuple[int, ...]:
    """The accepted invocations of hermetic actions that fell out only because of what they followed."""
    found = []
    for step, frame in zip(trace.steps, trace.frames, strict=True):
        invoked = trace.accepted_by(step)
        if invoked and all(seq in dropped and seq not in targets for seq in (invoked.seq, step.seq)):
            state = frame.node.of(model.ActionState).state
            if state.hermetic and invoked.continues is None and invoked.action != "user":
                found.append(invoked.seq)
    return tuple(found)
