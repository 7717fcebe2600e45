"""The plan of a rewind or fork: what counts at the fact that it goes to, and what runs from there.

That fact may lie before an earlier revision. Results that the revision had set aside then count again, so the
visits that took their place are neither kept nor run.
"""

from collections.abc import Sequence

from msgspec import structs

from hyperchart._machine import facts
from hyperchart._machine.revision.builder import RevisionBuilder
from hyperchart._machine.revision.replay import Trace
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise.plans import Plan, Visit, Why, plan_of, summed
from hyperchart._runtime.run.replay import Replay


def plan_going_back(
    engine: Engine, run_id: str, operation: str, draft: RevisionBuilder, present: Trace, to: int | None
) -> Plan:
    """`draft` is the finished revision, and `present` is the run as it is now."""
    remaining = {step.seq for step in draft.steps}

    def plan_from(trace: Trace) -> Plan:
        reasons: dict[int, Why] = {step.seq: "follows" for step in trace.steps if step.seq not in remaining}
        if reasons:
            reasons[min(reasons)] = "target"
        reasons |= dict.fromkeys(draft.restarted, "unfinished")
        return plan_of(engine.store, run_id, operation, trace.steps, reasons)

    plan = plan_from(present)
    revision = to and next(iter(engine.store.read(run_id, after=to, kinds=(facts.Revised,))), None)
    if not revision:
        return plan
    # How the run first went on from that fact tells best how it will go on again.
    former = Replay(engine.store, run_id, until=revision.seq - 1).trace()
    first = plan_from(former)
    run = first.run
    finished = former.run.ended is not None and former.run.ended.error is None
    if not finished and _same_way(draft.steps, present.steps):
        run += _others(plan.run, (*first.keep, *first.run))
    usage = summed(run) if len(run) > len(first.run) else first.usage
    return structs.replace(first, run=run, usage=usage, dropped=_others(plan.run, run))


def _others(visits: Sequence[Visit], known: Sequence[Visit]) -> tuple[Visit, ...]:
    names = {(visit.path, visit.visit) for visit in known}
    return tuple(visit for visit in visits if (visit.path, visit.visit) not in names)


def _same_way(kept: Sequence[facts.Step], present: Sequence[facts.Step]) -> bool:
    """Whether the run as it is now took the turns that are kept, so that its later work may come again."""
    turns = _turns(present)
    return all(turns.get(path, [])[: len(own)] == own for path, own in _turns(kept).items())


def _turns(steps: Sequence[facts.Step]) -> dict[str, list[object]]:
    turns: dict[str, list[object]] = {}
    for step in steps:
        if isinstance(step, facts.ActionCompleted):
            turns.setdefault(step.path, []).append(step.event)
        elif isinstance(step, facts.Chosen):
            turns.setdefault(step.path, []).append(step.target)
        elif isinstance(step, facts.Spawned):
            turns.setdefault(step.path, []).append(list(step.items))
    return turns
