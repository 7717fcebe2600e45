"""What a retry, redo, rewind or edit keeps and what it runs, with what that cost last time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from msgspec import UNSET, Struct, UnsetType

from hyperchart._journal import Store
from hyperchart._machine import facts
from hyperchart._machine.signals import taken_by
from hyperchart._program import StatePath
from hyperchart._runtime.revise.changes import Change, change_lines
from hyperchart._runtime.run.summary import Spend
from hyperchart._values import Json, clip, encode

Why: TypeAlias = Literal["kept", "target", "follows", "reusable", "unfinished", "continued"]

_CERTAIN = ("target", "unfinished", "continued")
_REASONS: dict[Why, str] = {
    "target": "",
    "unfinished": "; it had not finished",
    "continued": "; it goes on with its conversation",
    "follows": "; if the new results lead there",
}
_MOST_LINES = 30
_MOST_LISTED = 5
"""The visits to one state get a line each, unless there are more than this."""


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


class SignalSetAside(Struct, frozen=True):
    """A signal that was taken by work which is set aside. It is not taken again, and its id is free."""

    seq: int
    name: str
    key: str | None
    id: str | None
    path: str
    """The state that took it."""


class ArgumentChange(Struct, frozen=True, omit_defaults=True):
    name: str
    old: Json | UnsetType = UNSET
    new: Json | UnsetType = UNSET


class Plan(Struct, frozen=True, kw_only=True):
    operation: str
    keep: tuple[Visit, ...]
    run: tuple[Visit, ...]
    """Work that ran before. States that the run has never reached run too, when it gets to them."""
    usage: Spend
    """What the work in `run` cost last time."""
    adopted: tuple[Change, ...] = ()
    args: tuple[ArgumentChange, ...] = ()
    added: tuple[str, ...] = ()
    """The new items of maps, where those are known already."""
    removed: tuple[str, ...] = ()
    """The items that are gone. Their work is neither kept nor run."""
    signals: tuple[SignalSetAside, ...] = ()
    saved: tuple[SavedFile, ...] = ()
    """Files that had been changed by hand, and were saved before being put back."""
    to_save: tuple[SavedFile, ...] = ()
    """Of a dry run: the files that will be saved so, each with the folder that it will be found under."""
    dropped: tuple[Visit, ...] = ()
    """Work that is set aside and does not run again, since the run goes back to before it was revised."""
    planned_at: int | None = None
    """Of a dry run: the last fact then. The real one takes it, and refuses if the run has moved on."""
    chart_version: str | None = None
    """Of a dry run that read the chart's file. The real one takes it, and refuses after another edit."""
    plan_digest: str | None = None
    """Of a dry run. The real one takes it, and refuses if its own plan is another."""


def plan_of(
    store: Store,
    run_id: str,
    operation: str,
    steps: Sequence[facts.Step],
    reasons: Mapping[int, Why],
    removed: Sequence[str] = (),
) -> Plan:
    """`reasons` has every invocation that is not simply kept."""
    usages: defaultdict[int, list[facts.Usage]] = defaultdict(list)
    for fact in store.read(run_id, kinds=(facts.Spent,)):
        if isinstance(fact, facts.Spent):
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
    unsettled, gone = _Unsettled(), set(removed)
    for invoked in visits:
        last = invoked[-1]
        why = reasons.get(invoked[0].seq) or reasons.get(last.seq, "kept")
        if why == "follows" and reasons.get(last.seq) == "reusable":  # Only an accepted attempt is.
            why = "reusable"
        if gone and why != "kept" and not gone.isdisjoint(_scopes(last.path)):
            continue
        used = [usage for each in invoked for usage in usages.get(each.seq, ())] if usages else []
        took = ends.get(last.seq, last.at) - invoked[0].at
        certain = why == "kept" or (not unsettled.precede(last.path) and why in _CERTAIN)
        visit = Visit(last.path, last.visit, last.action, why, certain, took, total(used))
        if why == "kept":
            keep.append(visit)
        else:
            run.append(visit)
            again += used
    takers = {seq: step.path for step in steps if step.seq in reasons and (seq := taken_by(step))}
    signals = (
        SignalSetAside(fact.seq, fact.name, fact.key, fact.id, takers[fact.seq])
        for fact in (store.read(run_id, kinds=(facts.SignalReceived,)) if takers else ())
        if isinstance(fact, facts.SignalReceived) and fact.seq in takers
    )
    return Plan(
        operation=operation,
        keep=tuple(keep),
        run=tuple(run),
        usage=total(again),
        removed=tuple(removed),
        signals=tuple(signals),
    )


def _scopes(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[:depth]) for depth in range(len(parts))]


class _Unsettled:
    """The scopes in which something runs again. Items and regions beside them do not wait for that."""

    def __init__(self) -> None:
        self._own: set[str] = set()
        self._around: set[str] = set()

    def precede(self, path: str) -> bool:
        """Whether any so far come before this action, which then joins them."""
        scopes = _scopes(path)
        found = scopes[-1] in self._around or not self._own.isdisjoint(scopes)
        self._own.add(scopes[-1])
        self._around.update(scopes)
        return found


_NOTHING = Spend()


def total(usages: Collection[facts.Usage | Spend]) -> Spend:
    if not usages:
        return _NOTHING
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return Spend(
        sum(usage.input_tokens for usage in usages),
        sum(usage.output_tokens for usage in usages),
        sum(costs) if len(costs) == len(usages) else None,
    )


def plan_lines(plan: Plan) -> Iterator[str]:
    if plan.adopted:
        yield "adopts these edits:"
        yield from change_lines(plan.adopted, "  ")
    for change in plan.args[:_MOST_LINES]:
        yield f"changes the argument {change.name} from {_shown(change.old)} to {_shown(change.new)}"
    goes_back = plan.operation in ("rewind", "fork")
    run = [visit for visit in plan.run if visit.why != "reusable"]
    reused = [visit for visit in plan.run if visit.why == "reusable"]
    if plan.operation != "edit" or plan.run:
        yield f"keeps {_count(plan.keep)}{_states(plan.keep)}"
        cost = _cost(summed(run) if reused else plan.usage)
        yield f"{'sets aside' if goes_back else 'runs again'} {_count(run)}{cost and f', last time {cost}'}"
    rows = list(_rows(run))
    for visits in rows[:_MOST_LINES]:
        yield f"  {_row(visits)}{'' if goes_back else _REASONS[_why(visits[0])]}"
    if len(rows) > _MOST_LINES:
        yield f"  and {sum(map(len, rows[_MOST_LINES:])):,} more"
    if reused:
        yield f"probably reuses {_count(reused)}, where the inputs come out equal{_states(reused)}"
    for verb, paths in ("adds", plan.added), ("removes", plan.removed):
        if paths:
            yield f"{verb} {_count(paths, 'item')}{_listed(paths, _MOST_LISTED)}"
    if plan.dropped:
        yield f"drops {_count(plan.dropped)} of a later revision{_states(plan.dropped)}"
    for each in plan.to_save:
        yield f"{each.file} has been changed; that version will be saved under {each.saved_as}"
    for signal in plan.signals[:_MOST_LINES]:
        again = "" if signal.id is None else f"; its id {signal.id} may be used again"
        key = "" if signal.key is None else f" with the key {signal.key}"
        yield f"sets aside the signal {signal.name}{key}, which {signal.path} took{again}"
    if len(plan.signals) > _MOST_LINES:
        yield f"and {len(plan.signals) - _MOST_LINES:,} more signals"
    yield from saved_lines(plan.saved)


def _why(visit: Visit) -> Why:
    return "follows" if visit.why == "target" and not visit.certain else visit.why


def _rows(visits: Sequence[Visit]) -> Iterator[list[Visit]]:
    """In order. Many visits to one state for one reason share a row."""
    kinds = [(StatePath(visit.path).static, _why(visit)) for visit in visits]
    alike: defaultdict[tuple[str, Why], list[Visit]] = defaultdict(list)
    for kind, visit in zip(kinds, visits, strict=True):
        alike[kind].append(visit)
    for kind, visit in zip(kinds, visits, strict=True):
        if len(alike[kind]) <= _MOST_LISTED:
            yield [visit]
        elif visit is alike[kind][0]:
            yield alike[kind]


def _row(visits: Sequence[Visit]) -> str:
    first = visits[0]
    name = _name(visits) + (f" (visit {first.visit})" if first.visit > 1 and len(visits) == 1 else "")
    if first.action == "user":
        return f"{name}: gate"
    if first.action == "signal":
        return f"{name}: waits for a signal"
    seconds = sum(visit.duration_ms for visit in visits) / 1000
    return f"{name}: {first.action}, last time {seconds:.1f} s {_cost(summed(visits))}".rstrip()


def _name(visits: Sequence[Visit]) -> str:
    return visits[0].path if len(visits) == 1 else f"{StatePath(visits[0].path).static} x{len(visits):,}"


def _states(visits: Iterable[Visit]) -> str:
    by_state: defaultdict[str, list[Visit]] = defaultdict(list)
    for visit in visits:
        by_state[StatePath(visit.path).static].append(visit)
    return _listed([_name(each) for each in by_state.values()], _MOST_LINES)


def _listed(names: Sequence[str], most: int) -> str:
    return f": {', '.join(names[:most])}{', …' if len(names) > most else ''}" if names else ""


def _shown(value: Json | UnsetType) -> str:
    return "nothing" if value is UNSET else clip(encode(value).decode(), 60)


def summed(visits: Iterable[Visit]) -> Spend:
    return total([visit.usage for visit in visits if visit.usage != _NOTHING])


def saved_lines(saved: Iterable[SavedFile]) -> Iterator[str]:
    return (f"{each.file} had been changed; that version is saved as {each.saved_as}" for each in saved)


def _count(things: Collection[object], noun: str = "action") -> str:
    return f"{len(things):,} {noun}{'' if len(things) == 1 else 's'}"


def _cost(usage: Spend) -> str:
    if not (tokens := usage.input_tokens + usage.output_tokens):
        return ""
    return f"{tokens:,} tokens, " + ("price unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}")
