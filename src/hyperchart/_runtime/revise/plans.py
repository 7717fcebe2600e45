"""What a retry, redo, rewind or edit keeps and what it runs, with what that cost last time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

from hyperchart._machine import facts
from hyperchart._program import StatePath
from hyperchart._runtime.revise.changes import Change, change_lines
from hyperchart._runtime.run.summary import Spend

Why: TypeAlias = Literal["kept", "target", "follows", "reusable", "unfinished", "continued"]

_CERTAIN = ("target", "unfinished", "continued")
_REASONS: dict[Why, str] = {
    "target": "",
    "unfinished": "; it had not finished",
    "continued": "; it goes on with its conversation",
    "follows": "; if the new results lead there",
    "reusable": "; unless its inputs come out equal",
}


class Visit(Struct, frozen=True, gc=False):
    """One visit to an action state, with all its attempts."""

    path: str
    visit: int
    action: str
    why: Why
    certain: bool
    """False where it depends on results that are not known yet."""
    duration_ms: int
    usage: Spend


class SavedFile(Struct, frozen=True):
    file: str
    saved_as: str


class Plan(Struct, frozen=True, kw_only=True):
    operation: str
    keep: tuple[Visit, ...]
    run: tuple[Visit, ...]
    """Work that ran before. States that the run has never reached run too, when it gets to them."""
    usage: Spend
    """What the work in `run` cost last time."""
    adopted: tuple[Change, ...] = ()
    saved: tuple[SavedFile, ...] = ()
    """Files that had been changed by hand, and were saved before being put back."""
    planned_at: int | None = None
    """Of a dry run: the last fact then. The real one takes it, and refuses if the run has moved on."""


def plan_of(
    operation: str,
    steps: Iterable[facts.Step],
    spent: Iterable[facts.Spent],
    reasons: Mapping[int, Why],
    adopted: tuple[Change, ...],
) -> Plan:
    """`reasons` has every invocation that is not simply kept."""
    usages: defaultdict[int, list[facts.Usage]] = defaultdict(list)
    for fact in spent:
        usages[fact.invocation].append(fact.usage)
    visits: list[list[facts.Invoked]] = []
    latest: dict[str, list[facts.Invoked]] = {}
    ends: dict[int, int] = {}
    for step in steps:
        if isinstance(step, facts.Invoked):
            if step.attempt == 1:
                latest[step.path] = []
                visits.append(latest[step.path])
            latest[step.path].append(step)
        elif isinstance(step, facts.InvocationFact):
            ends[step.invocation] = step.at
    keep, run, again = [], [], []
    unsettled = _Unsettled()
    for invoked in visits:
        last = invoked[-1]
        why = reasons.get(invoked[0].seq) or reasons.get(last.seq, "kept")
        used = [usage for each in invoked for usage in usages.get(each.seq, ())] if usages else []
        took = ends.get(last.seq, last.at) - invoked[0].at
        certain = why == "kept" or (not unsettled.precede(last.path) and why in _CERTAIN)
        visit = Visit(last.path, last.visit, last.action, why, certain, took, total(used))
        if why == "kept":
            keep.append(visit)
        else:
            run.append(visit)
            again += used
    return Plan(operation=operation, keep=tuple(keep), run=tuple(run), usage=total(again), adopted=adopted)


class _Unsettled:
    """The scopes in which something runs again. Items and regions beside them do not wait for that."""

    def __init__(self) -> None:
        self._own: set[str] = set()
        self._around: set[str] = set()

    def precede(self, path: str) -> bool:
        """Whether any so far come before this action, which then joins them."""
        parts = path.split(".")
        scopes = [".".join(parts[:depth]) for depth in range(len(parts))]
        found = scopes[-1] in self._around or not self._own.isdisjoint(scopes)
        self._own.add(scopes[-1])
        self._around.update(scopes)
        return found


_NOTHING = Spend()


def total(usages: Collection[facts.Usage]) -> Spend:
    if not usages:
        return _NOTHING
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return Spend(
        sum(usage.input_tokens for usage in usages),
        sum(usage.output_tokens for usage in usages),
        sum(costs) if len(costs) == len(usages) else None,
    )


def plan_lines(plan: Plan, most: int = 30) -> Iterator[str]:
    if plan.adopted:
        yield "adopts these edits:"
        yield from change_lines(plan.adopted, "  ")
    if plan.operation != "edit" or plan.run:
        kept: defaultdict[str, list[str]] = defaultdict(list)
        for visit in plan.keep:
            kept[StatePath(visit.path).static].append(visit.path)
        names = [paths[0] if len(paths) == 1 else f"{state} x{len(paths):,}" for state, paths in kept.items()]
        listed = f": {', '.join(names[:most])}{', …' if len(names) > most else ''}" if names else ""
        yield f"keeps {_actions(len(plan.keep))}{listed}"
        verb = "sets aside" if plan.operation in ("rewind", "fork") else "runs again"
        yield f"{verb} {_actions(len(plan.run))}" + (
            f", last time {_cost(plan.usage)}" if _cost(plan.usage) else ""
        )
    for visit in plan.run[:most]:
        spent = (
            ""
            if visit.action == "user"
            else f", last time {visit.duration_ms / 1000:.1f} s {_cost(visit.usage)}"
        )
        kind = "gate" if visit.action == "user" else visit.action
        name = visit.path + (f" (visit {visit.visit})" if visit.visit > 1 else "")
        why = "follows" if visit.why == "target" and not visit.certain else visit.why
        reason = "" if plan.operation in ("rewind", "fork") else _REASONS[why]
        yield f"  {name}: {kind}{spent.rstrip()}{reason}"
    if len(plan.run) > most:
        yield f"  and {len(plan.run) - most:,} more"
    yield from saved_lines(plan.saved)


def saved_lines(saved: Iterable[SavedFile]) -> Iterator[str]:
    return (f"{each.file} had been changed; that version is saved as {each.saved_as}" for each in saved)


def _actions(count: int) -> str:
    return f"{count:,} action{'' if count == 1 else 's'}"


def _cost(usage: Spend) -> str:
    if not (tokens := usage.input_tokens + usage.output_tokens):
        return ""
    return f"{tokens:,} tokens, " + ("price unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}")
