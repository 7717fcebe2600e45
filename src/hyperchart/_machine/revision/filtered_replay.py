"""The one mechanism behind explain, edits, retry, redo, rewind and fork.

Fold the steps again, leaving some out. A step that followed from one that is left out finds its state
never entered, its message never sent or its worker still busy, so it falls out too. What remains is
exactly the work that does not depend on what was cut, and it is a history that the machine can go on
from. Nothing needs to record causes, and nothing that is kept is copied.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Literal, NamedTuple

from msgspec import UNSET

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, review
from hyperchart._machine.decisions import Decider
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame, Actor, Frame
from hyperchart._machine.state import ReplayMismatch, RunState
from hyperchart._program import Program
from hyperchart._values import Json, digest

Visit = tuple[str, int]

_CARRIED = "="
"""Before a kept fingerprint: the work is not just excused but equal, since it ended under the edit."""
_UNDECIDED = "?"
"""Before a kept fingerprint: a deploy excused the work, so `explain` goes on showing it as stale."""


class Trace:
    """A history folded step by step, remembering the frame that each step belonged to."""

    def __init__(self, program: Program, args: dict[str, Json], steps: Iterable[facts.Step]) -> None:
        self.program, self.args = program, args
        self.run = RunState(program, args)
        self.steps: list[facts.Step] = []
        """Without the run's end, which is decided anew after any revision."""
        self.frames: list[Frame] = []
        self.ends: list[int] = []
        for step in steps:
            if isinstance(step, facts.RunEnded):
                self.ends.append(step.seq)
            else:
                self.steps.append(step)
                self.frames.append(self.run.frames.get(step.path, self.run.root))
            self.run.apply(step)


class Compatibility(NamedTuple):
    fit: Literal["stale", "skipped", "broken"]
    why: str


class Comparison(NamedTuple):
    """How a history fits an edited chart."""

    marks: dict[int, Compatibility]
    """By `seq`, every step that is not simply compatible."""
    fingerprints: dict[int, str]
    """For each stale step, and each that was kept as equal before: what it would be now."""
    superseded: set[int]
    """Unfinished work whose definition changed. It starts again, with no decision needed."""
    excused: set[int]
    """Steps that differ, but failed or were kept as equal: only `redo --stale` runs them again."""
    carried: dict[int, str]
    """Unfinished attempts that go on under the edit, with the fingerprint that they have from now on."""
    spawns: dict[int, facts.Spawned]
    """For each spawn in `fingerprints` that the chart can make: the one that it would make now."""
    resized: dict[int, str]
    """The pools in `fingerprints` that differ only in size, with what marks each as equal from now on."""

    def differing(self) -> set[int]:
        """Every step that the edited chart would not make as it was, finished or not."""
        return {*self.marks, *self.superseded, *self.excused, *self.carried}


def replay_without(
    program: Program,
    args: dict[str, Json],
    steps: Iterable[tuple[facts.Step, Frame]],
    targets: Collection[int],
    *,
    hold: bool,
) -> tuple[RunState, set[int]]:
    """Fold without the targets; give the projection, and the steps that fell out with them.

    Each step comes with the frame that it first belonged to. With `hold`, a step that would cancel a scope
    where work is to run again falls out too. Otherwise the old winner of that race would cancel the target
    before it could start.
    """
    run, dropped = RunState(program, args), set()
    held: set[Frame] = set()
    stuck: set[tuple[str, int]] = set()
    unbound: set[Frame] = set()
    """The frames that have lost their validated inputs, and with them all that they did."""
    halted: dict[Frame, Frame] = {}
    """Each frame that has lost a step, with the frame that it stands for."""
    unkept: list[facts.Answerer] = []
    """The answers that fell out, and took a person's version of a file with them."""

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
        if unkept and _saw_edits(run, step, unkept):
            return False
        try:
            run.apply(step)
        except ReplayMismatch:
            return False
        return True

    for step, old in steps:
        worker = (step.path, step.worker) if isinstance(step, facts.Accepted) else None
        if step.seq not in targets and worker not in stuck and fits(step, old):
            continue
        dropped.add(step.seq)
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
    return run, dropped


def _saw_edits(run: RunState, step: facts.Step, answers: Sequence[facts.Answerer]) -> bool:
    """Whether the step read or approved a file that one of these answers kept.

    A sibling item or region can do so without coming after that gate in the chart.
    """
    if isinstance(step, facts.ActionCompleted) and step.by:
        seen = step.by.followed | step.by.replaced
        return any(seen.get(path) == by.followed[path] for by in answers for path in by.replaced)
    if not isinstance(step, facts.Invoked) or not isinstance(act := run.frames.get(step.path), ActionFrame):
        return False
    reader, state = Evaluator(run.visits, act), act.node.state
    for part in filter(None, (state.action, state.validate)):
        with suppress(HyperchartError):  # A guard may read what its action has yet to make.
            reader.request(part)
    replaced = {review.version(*each) for by in answers for each in by.replaced.items()}
    return any(review.version(pinned.path, pinned.sha256) in replaced for pinned in reader.needs.values())


def check_compatibility(
    trace: Trace,
    program: Program,
    definitions: Mapping[str, str],
    kept: Mapping[int, str],
    reguarded: Mapping[str, str],
) -> Comparison:
    """Fold a history under another chart, asking at each decision what that chart would have decided.

    `reguarded` has the former definition of each state in which nothing but the guard differs.
    """
    run = RunState(program, trace.args)
    decider = Decider(run, definitions)
    result = Comparison({}, {}, set(), set(), {}, {}, {})
    accepted, ended = _outcomes(trace.steps)
    abandoned = _failed_or_interrupted(trace, accepted)
    served = {step.path for step in trace.steps if isinstance(step, facts.Accepted)}
    unfinished: list[tuple[facts.Step, Frame, str]] = []
    stuck: set[tuple[str, int]] = set()
    for step, old in zip(trace.steps, trace.frames, strict=True):
        frame, then = run.frames.get(step.path), _fingerprint(step)
        if kept and kept.get(step.seq, "").startswith(_CARRIED):
            then = kept[step.seq].removeprefix(_CARRIED)
        proposal, now = (
            (None, then) if frame is None or then is None else _proposed(run, decider, frame, step)
        )
        try:
            if isinstance(step, facts.Accepted) and (step.path, step.worker) in stuck:
                raise ReplayMismatch("skipped", "the worker's earlier messages differ")
            _require_route(run, step, old)
            run.apply(step)
        except ReplayMismatch as misfit:
            if old in abandoned:
                result.superseded.add(step.seq)
            else:
                result.marks[step.seq] = Compatibility(misfit.fit, misfit.why)
            if isinstance(step, facts.Accepted):
                stuck.add((step.path, step.worker))
            continue
        if run.fault and not (trace.run.fault and step is trace.steps[-1]):
            result.marks[step.seq] = Compatibility("broken", run.fault.message)
            run.fault = None
        elif now != then and now is not None and frame is not None:
            if isinstance(step, facts.Invoked) and (step.path, step.visit) not in accepted:
                unfinished.append((step, frame, now))
                if (step.path, step.visit) in ended:
                    result.excused.add(step.seq)
            elif (isinstance(step, facts.ActorCreated) and step.path not in served) or (
                isinstance(step, facts.Bound) and isinstance(old, ActionFrame) and trace.run.is_active(old)
            ):
                unfinished.append((step, frame, now))
            else:
                result.fingerprints[step.seq] = now
                if isinstance(proposal, facts.Spawned):
                    result.spawns[step.seq] = proposal
                elif _differs_only_in_size(step, proposal):
                    result.resized[step.seq] = _CARRIED + now
                if kept.get(step.seq) in (now, _UNDECIDED + now):
                    result.excused.add(step.seq)
                else:
                    result.marks[step.seq] = Compatibility(
                        "stale", _what_differs(step, definitions.get(frame.node.path))
                    )
    for step, frame, now in unfinished:
        if not run.is_active(frame):
            continue
        if not (_only_needs_a_verdict(step, frame, now, reguarded) or _is_in_doubt(step, frame)):
            result.superseded.add(step.seq)
            continue
        result.carried[step.seq] = _CARRIED + now
        result.excused.discard(step.seq)
        if isinstance(last := trace.steps[-1], facts.Failed) and last.invocation == step.seq:
            result.superseded.add(last.seq)  # The old guard broke.
    return result


def undecided(kept: Mapping[int, str]) -> dict[int, str]:
    """What a revision keeps, as kept by no person."""
    return {seq: now if now.startswith(_CARRIED) else _UNDECIDED + now for seq, now in kept.items()}


def decided(kept: Mapping[int, str]) -> dict[int, str]:
    return {seq: now for seq, now in kept.items() if not now.startswith(_UNDECIDED)}


def _failed_or_interrupted(trace: Trace, accepted: Collection[Visit]) -> set[Frame]:
    """The visits that hold no result and may begin anew, so that it costs nothing if they no longer fit."""
    run = trace.run
    found: set[Frame] = {
        act
        for act in run.invocations.values()
        if not act.gate and act.claim is None and act.node.state.on_crash == "retry"
    }
    last = trace.frames[-1] if run.fault and trace.frames else None
    failed = (
        last.invoked
        if isinstance(last, ActionFrame) and run.is_active(last) and last.phase == "ready"
        else None
    )
    if last and failed and (failed.path, failed.visit) not in accepted:
        found.add(last)
    return found


def _differs_only_in_size(step: facts.Step, proposal: facts.Step | None) -> bool:
    return (
        isinstance(step, facts.ActorCreated)
        and isinstance(proposal, facts.ActorCreated)
        and digest(_given(step, step.input)) == digest(proposal.input)
    )


def _only_needs_a_verdict(step: facts.Step, frame: Frame, now: str, reguarded: Mapping[str, str]) -> bool:
    return (
        isinstance(step, facts.Invoked)
        and isinstance(frame, ActionFrame)
        and frame.claim is not None
        and step.definition == reguarded.get(frame.node.path)
        and now.endswith(step.inputs)
    )


def _is_in_doubt(step: facts.Step, frame: Frame) -> bool:
    """An edit must not start again, unasked, an interrupted action whose `on_crash` forbids that."""
    return (
        isinstance(step, facts.Invoked)
        and isinstance(frame, ActionFrame)
        and frame.phase in ("running", "doubted")
        and frame.node.state.on_crash != "retry"
        and step.guarded == (frame.node.state.validate is not None)
    )


def _outcomes(steps: Sequence[facts.Step]) -> tuple[set[Visit], set[Visit]]:
    """The visits that were accepted, and those that failed, timed out or were rejected."""
    accepted: set[Visit] = set()
    ended: set[Visit] = set()
    invoked: dict[int, facts.Invoked] = {}
    for step in steps:
        if isinstance(step, facts.Invoked):
            invoked[step.seq] = step
        elif isinstance(step, facts.ActionCompleted | facts.Validated | facts.Failed | facts.DeadlinePassed):
            visit = step.path, invoked[step.invocation].visit
            if isinstance(step, facts.ActionCompleted):
                if not invoked[step.invocation].guarded:
                    accepted.add(visit)
            else:
                (accepted if isinstance(step, facts.Validated) and step.ok else ended).add(visit)
    return accepted, ended


def _require_route(run: RunState, step: facts.Step, old: Frame) -> None:
    """An event that lost its route is broken, even where `on_error` would now catch it."""
    if isinstance(step, facts.ActionCompleted | facts.Validated) and (
        act := run.invocations.get(step.invocation)
    ):
        claim = act.claim if isinstance(step, facts.Validated) else step
        decisive = step.ok if isinstance(step, facts.Validated) else act.invoked and not act.invoked.guarded
        if claim and decisive and claim.event in old.node.routes and claim.event not in act.node.routes:
            raise ReplayMismatch("broken", f"it ended with {claim.event}, which has no route now")


def _proposed(
    run: RunState, decider: Decider, frame: Frame, step: facts.Step
) -> tuple[facts.Step | None, str | None]:
    if isinstance(step, facts.Bound):
        return None, digest(run.unvalidated.get(frame))
    try:
        proposal = decider.propose(frame, step.seq, step.at)
    except HyperchartError as error:
        return None, digest(error.message)
    return proposal, _fingerprint(proposal) if proposal and type(proposal) is type(step) else None


def _fingerprint(step: facts.Step) -> str | None:
    """What the chart put into a step, as opposed to what the world did."""
    match step:
        case facts.Invoked():
            return step.definition + step.inputs
        case facts.Spawned():
            return digest(list(step.items.items()))
        case facts.Bound():
            return digest(step.given)
        case facts.ActorCreated():
            return digest((_given(step, step.input), step.workers))
        case facts.Enqueued():
            return digest(_given(step, step.inputs))
        case facts.Replied():
            output = _given(step, step.output)
            return digest((step.event, output or repr(output)))
        case _:
            return None


def _given(step: facts.ActorCreated | facts.Enqueued | facts.Replied, stored: Json) -> Json:
    return stored if step.given is UNSET else step.given


def _what_differs(step: facts.Step, definition: str | None) -> str:
    match step:
        case facts.Invoked():
            return "its definition changed" if step.definition != definition else "its inputs changed"
        case facts.Spawned():
            return "its items changed"
        case facts.Bound():
            return "its inputs changed"
        case facts.ActorCreated():
            return "its input or its pool's size changed"
        case _:
            return "its message changed" if isinstance(step, facts.Enqueued) else "its reply changed"


def reopened(run: RunState, still_open: Collection[int]) -> set[int]:
    """Invocations that a cut left open though they had ended. They begin anew, under new ids and keys."""
    return {
        seq for seq, act in run.invocations.items() if seq not in still_open and act.phase != "validating"
    }


def resumable(run: RunState) -> set[int]:
    """The open invocations that can go on as they are. A failure closed gates, and deadlines have run on."""
    over = run.ended or run.fault
    return {seq for seq, act in run.invocations.items() if not (over and (act.gate or act.node.state.after))}


def reusable(trace: Trace, dropped: Collection[int], targets: Collection[int]) -> tuple[int, ...]:
    """The accepted invocations of hermetic actions that fell out only because of what they followed."""
    found = []
    guarded: dict[int, bool] = {}
    for step, frame in zip(trace.steps, trace.frames, strict=True):
        if step.seq not in dropped or step.seq in targets:
            continue
        if isinstance(step, facts.Invoked):
            # A plain path in `reads` has no pinned content, so its inputs cannot be known to be equal.
            state = frame.node.state
            plain_reads = any(not hasattr(read, "selector") for read in getattr(state.action, "reads", ()))
            if state.hermetic and not plain_reads and step.continues is None and step.action != "user":
                guarded[step.seq] = step.guarded
        elif isinstance(step, facts.ActionCompleted | facts.Validated) and step.invocation in guarded:
            accepted = step.ok if isinstance(step, facts.Validated) else not guarded[step.invocation]
            found += [step.invocation] if accepted else []
    return tuple(found)
