"""How a history fits an edited chart.

The steps are folded under the new chart, which is asked at each of them what it would have decided. What a
chart puts into a step, such as an action's definition and inputs, is the step's *fingerprint*. A step is

- *compatible* if it applies with an equal fingerprint,
- *stale* if it applies with another, so that its result is not what the chart would ask for now,
- *skipped* if the chart does not get to it, and
- *broken* if the chart gets to it but cannot apply it.

Work that has no result yet is none of these, since it costs nothing to begin it again.
"""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from msgspec import UNSET

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.decisions import Decider
from hyperchart._machine.frames import ActionFrame, Frame
from hyperchart._machine.revision.past_choices import PastChoices
from hyperchart._machine.revision.replay import Trace
from hyperchart._machine.state import Picks, ReplayMismatch, RunState
from hyperchart._program import Program
from hyperchart._values import Json, digest

Visit = tuple[str, int]


class Compatibility(NamedTuple):
    fit: Literal["stale", "skipped", "broken"]
    why: str


class Outdated(NamedTuple):
    """How the files that an invocation found have been edited since."""

    digest: str
    why: str


DEFINITION_CHANGED = "its definition changed"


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
    """The pools in `fingerprints` that differ only in size, each with its new fingerprint."""
    picks: Picks
    """The choices that the chart makes in the history, and that none of its steps stands for."""
    outdated: set[int]
    """The choices that the chart does not make as they were journaled. Only a changed route has a mark."""

    def differing(self) -> set[int]:
        """Every step that the edited chart would not make as it was, finished or not."""
        return {*self.marks, *self.superseded, *self.excused, *self.carried}


def check_compatibility(
    trace: Trace,
    program: Program,
    definitions: Mapping[str, str],
    kept: Mapping[int, str],
    carried: Mapping[int, str],
    reguarded: Mapping[str, str],
    edited_files: Mapping[int, Outdated] = {},
    synonyms: Mapping[str, str] = {},
) -> Comparison:
    """Fold a history under another chart, asking at each decision what that chart would have decided.

    `kept` and `carried` are those of the revisions so far, as in `facts.Revised`.
    `reguarded` has the former definition of each state in which nothing but the guard differs.
    `edited_files` is by invocation. `synonyms` has, by node path, another digest of the same definition.
    """
    run = RunState(program, trace.args, ids=trace.ids)
    decider = Decider(run, definitions)
    choices = PastChoices(run, trace)
    result = Comparison({}, {}, set(), set(), {}, {}, {}, choices.picks, choices.outdated)
    accepted, ended = _outcomes(trace)
    abandoned = _failed_or_interrupted(trace, accepted)
    served = {step.path for step in trace.steps if isinstance(step, facts.Accepted)}
    unfinished: list[tuple[facts.Step, Frame, str]] = []
    stuck: set[tuple[str, int]] = set()
    astray = False
    for step, old in zip(trace.steps, trace.frames, strict=True):
        run.name_as_of(step.seq)
        try:
            choices.before(step)
        except ReplayMismatch as mismatch:
            # A condition may read what stale work will give only once it has run again.
            if not result.fingerprints:
                result.marks[step.seq] = Compatibility(mismatch.fit, mismatch.why)
        frame, then = run.frames.get(step.path), carried.get(step.seq) or _fingerprint(step)
        proposal, now = (
            (None, then) if frame is None or then is None else _proposed(run, decider, frame, step)
        )
        excuse, why = kept.get(step.seq), None
        if isinstance(step, facts.Invoked) and isinstance(proposal, facts.Invoked) and frame and then and now:
            if synonym := synonyms.get(frame.node.path):
                then = then.replace(synonym, proposal.definition, 1)
                excuse = excuse and excuse.replace(synonym, proposal.definition, 1)
            if not then.startswith(proposal.definition):
                why = DEFINITION_CHANGED
            if files := edited_files.get(step.seq):
                now, why = now + files.digest, why or files.why
        try:
            if isinstance(step, facts.Accepted) and (step.path, step.worker) in stuck:
                raise ReplayMismatch("skipped", "the worker's earlier messages differ")
            if isinstance(step, facts.Chosen):
                choices.fold(step, astray=astray)
            else:
                if invoked := trace.accepted_by(step):
                    _require_route(run.invocations.get(invoked.seq), step, old)
                run.apply(step)
                choices.after(step)
        except ReplayMismatch as mismatch:
            if old in abandoned:
                result.superseded.add(step.seq)
            else:
                fit = "skipped" if isinstance(step, facts.Chosen) and result.fingerprints else mismatch.fit
                result.marks.setdefault(step.seq, Compatibility(fit, mismatch.why))
                astray = True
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
                    result.resized[step.seq] = now
                if excuse == now:
                    result.excused.add(step.seq)
                else:
                    result.marks[step.seq] = Compatibility("stale", why or _what_differs(step))
    for step, frame, now in unfinished:
        if not run.is_active(frame):
            continue
        if not _goes_on(step, frame, now, reguarded):
            result.superseded.add(step.seq)
            continue
        result.carried[step.seq] = now
        result.excused.discard(step.seq)
        if isinstance(last := trace.steps[-1], facts.Failed) and last.invocation == step.seq:
            result.superseded.add(last.seq)  # The old guard broke.
    return result


def _failed_or_interrupted(trace: Trace, accepted: Collection[Visit]) -> set[Frame]:
    """The visits that hold no result and may begin anew, so that it costs nothing if they no longer fit."""
    run = trace.run
    found: set[Frame] = {
        frame
        for frame in run.invocations.values()
        if not frame.gates and frame.claim is None and frame.node.state.on_crash == "retry"
    }
    last = trace.frames[-1] if run.fault and trace.frames else None
    failed = isinstance(last, ActionFrame) and run.is_active(last) and last.phase == "ready" and last.invoked
    if last and failed and (failed.path, failed.visit) not in accepted:
        found.add(last)
    return found


def _differs_only_in_size(step: facts.Step, proposal: facts.Step | None) -> bool:
    return (
        isinstance(step, facts.ActorCreated)
        and isinstance(proposal, facts.ActorCreated)
        and digest(_given(step, step.input)) == digest(proposal.input)
    )


def _goes_on(step: facts.Step, frame: Frame, now: str, reguarded: Mapping[str, str]) -> bool:
    """Whether unfinished work that the edit changes is carried over, and not begun again."""
    if not (isinstance(step, facts.Invoked) and isinstance(frame, ActionFrame)):
        return False
    if frame.claim and step.definition == reguarded.get(frame.node.path) and now.endswith(step.inputs):
        return True  # It only needs a verdict.
    # An edit must not start again, unasked, an interrupted action whose `on_crash` forbids that.
    is_in_doubt = frame.phase in ("running", "doubted") and frame.node.state.on_crash != "retry"
    return is_in_doubt and step.guarded == (frame.node.state.validate is not None)


def _outcomes(trace: Trace) -> tuple[set[Visit], set[Visit]]:
    """The visits that were accepted, and those that failed, timed out or were rejected."""
    accepted: set[Visit] = set()
    ended: set[Visit] = set()
    for step in trace.steps:
        if invoked := trace.accepted_by(step):
            accepted.add((step.path, invoked.visit))
        elif isinstance(step, facts.Validated | facts.Failed | facts.DeadlinePassed):
            ended.add((step.path, trace.invoked[step.invocation].visit))
    return accepted, ended


def _require_route(frame: ActionFrame | None, step: facts.Step, old: Frame) -> None:
    """An event that lost its route is broken, even where `on_error` would now catch it."""
    claim = step if isinstance(step, facts.ActionCompleted) else frame and frame.claim
    if frame and claim and claim.event in old.node.routes and claim.event not in frame.node.routes:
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


def _what_differs(step: facts.Step) -> str:
    match step:
        case facts.Spawned():
            return "its items changed"
        case facts.Invoked() | facts.Bound():
            return "its inputs changed"
        case facts.ActorCreated():
            return "its input or its pool's size changed"
        case _:
            return "its message changed" if isinstance(step, facts.Enqueued) else "its reply changed"
