"""Builders of states, of the routes between them, and of the chart that holds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import PurePath
from typing import Any, Generic, Literal, TypeAlias, overload

from typing_extensions import TypeVar

from hyperchart import _limits
from hyperchart._authoring.builders import locations
from hyperchart._authoring.builders.actions import Action, Script, delay_of, files_of, milliseconds
from hyperchart._authoring.builders.calculations import Condition
from hyperchart._authoring.builders.functions import Function, Guard, GuardFunction
from hyperchart._authoring.builders.items import map_key
from hyperchart._authoring.builders.operators import condition_of
from hyperchart._authoring.builders.parts import (
    ABSENT,
    Part,
    Value,
    built,
    given,
    part_of,
    schema_of,
    setting,
    static,
    table,
    text_of,
    tree_of,
    wrong,
)
from hyperchart._authoring.builders.proxies import Proxy
from hyperchart._authoring.builders.signals import Signal, used_in
from hyperchart._authoring.builders.templates import Text
from hyperchart._authoring.emit import assignability
from hyperchart._usercode import files, pytypes
from hyperchart._usercode.pytypes import Annotation

T = TypeVar("T")
Protocol = TypeVar("Protocol")
R_co = TypeVar("R_co", covariant=True)


class Nested(Part):
    """A part that may hold states. It is refused as soon as it is too large, before anything walks it."""

    def __init__(self, *inner: Nested, **fields: Any) -> None:
        super().__init__(**fields)
        inner = (*inner, *self._fields.get("states", {}).values(), *self._fields.get("actors", {}).values())
        self._size: int = sum(each._size for each in inner) + isinstance(self, Node)
        self._depth: int = max((each._depth for each in inner), default=0) + ("states" in self._fields)
        inside = (one for each in inner if not isinstance(each, ChartPart) for one in each._signals.values())
        self._signals: dict[int, Signal[Any]] = {id(each): each for each in (*inside, *used_in(self._fields))}
        """Those that are used in it, by identity. A sub-chart's are its own."""
        if self._size > _limits.STATES or self._depth > _limits.STATE_DEPTH:
            limits = f"{_limits.STATES:,} states, or nests them more than {_limits.STATE_DEPTH} levels deep"
            locations.refuse(
                "CHART_TOO_LARGE", f"this holds more than {limits}", "use a map for repeated states"
            )


class Node(Nested):
    """Any state."""


class State(Node, Generic[R_co]):
    """A state with a result. The parameter is that result's type."""

    def _result(self) -> Annotation:
        if "action" in self._fields:
            return self._fields["action"]._reply()
        if "chart" in self._fields:
            return self._fields["chart"]._output()
        message = self._fields["event"]
        reply = Any if isinstance(message, str) else message._reply()
        return pytypes.list_of(reply) if self._fields["kind"] == "call_batch" else reply


class Compound(Node):
    """A state with one active child, or a region of a parallel."""


class Choice(Node):
    """A state that runs nothing, and leaves at once by the first of its entries that holds."""


class Map(Node):
    """A state that runs its children once for each item."""

    _over: object
    """As it was given, for `item()` and `key()` to recognise."""


class ActorPart(Nested):
    """What the writer of documents needs of an actor's template."""

    _name: str


class Endpoint(Nested, Generic[Protocol]):
    """An actor or a pool with its input, to be put in `actors` and sent messages."""

    _actor: ActorPart


class Transition(Part):
    """A route that gives its target inputs, or has a condition."""


class After(Part):
    """A deadline."""


class Resume(Part):
    """The policy of continuing an agent's conversation on a later visit."""


class Backoff(Part):
    """How often, and how soon, a failed action runs again."""


class Cache(Part):
    """How old an answer from an earlier run may be."""


class Notify(Part):
    """What the end of a run tells its owner."""


class Worktree(Part):
    """How the git worktree of a run, or of each instance of a map, is prepared."""


class ChartPart(Nested):
    """What the writer of documents needs of a chart."""

    _author: files.Executed
    """The file that asked for it, be it through a library."""
    _top: locations.Location | None
    """The statement at the top level of a file that led to it."""
    _given_output: object

    def _output(self) -> Annotation:
        return None if self._given_output is None else assignability.type_of_given(self._given_output)


Target: TypeAlias = str | Transition | Mapping[str, Any] | Sequence["Target"]
"""Where an event leads: a sibling's name, a `transition` with inputs, or `when`s and then one of those."""
Routes: TypeAlias = Mapping[str, Target]
States: TypeAlias = Mapping[str, Node]
Actors: TypeAlias = Mapping[str, Endpoint[Any]]
Inputs: TypeAlias = type[object] | Mapping[str, Any]
Many: TypeAlias = list[T] | tuple[T, ...] | Mapping[str, T]
OnReenter: TypeAlias = Literal["restart"] | Resume | Mapping[str, Any]


def transition(target: str, *, input: object = None) -> Transition:
    """A route to a sibling. `input` is a dict of its inputs, or a record whose fields they are."""
    return Transition(target=name_of("'target'", target), input=setting(input))


def when(condition: Condition, target: str | Transition, *, input: object = None) -> Transition:
    """An entry of a list of routes, or of a `choice`. The first whose condition holds is taken."""
    test = condition_of("the condition of hc.when()", condition)
    if not isinstance(target, Transition):
        target = transition(target, input=input)
    elif given(input) or "if" in target._fields:
        fix = "give it a name and input=, and join conditions with &"
        locations.refuse("INVALID_PART", "the target of hc.when() has an input or condition of its own", fix)
    return Transition(**{"if": test}, **target._fields)


def choice(*choices: Target, input: Inputs | None = None) -> Choice:
    """A state that only decides: some `when`s, and last the way to go if none of them holds."""
    return Choice(kind="choice", input=_inputs(input), choices=route_of("hc.choice()", choices))


@overload
def after(delay: timedelta, target: str) -> After: ...
@overload
def after(*, delay_ms: int, target: str) -> After: ...
def after(delay: timedelta | None = None, target: str = ABSENT, *, delay_ms: int | None = None) -> After:
    """Go to `target` if the action is still running after this long."""
    return After(delay_ms=delay_of(delay, delay_ms), target=name_of("'target'", target))


def resume(message: Text) -> Resume:
    """For `on_reenter`: continue the agent's conversation with this message."""
    return Resume(kind="resume", message=text_of(message))


def backoff(
    attempts: int | None = None,
    *,
    initial: timedelta | None = None,
    max: timedelta | None = None,
    initial_ms: int | None = None,
    max_ms: int | None = None,
) -> Backoff:
    """Run a failed action again, up to `attempts` times in all, after a wait that grows up to `max`."""
    return Backoff(
        attempts=static("'attempts'", attempts),
        initial_ms=milliseconds("initial", initial, initial_ms),
        max_ms=milliseconds("max", max, max_ms),
    )


def cache(ttl: timedelta | None = None, *, ttl_ms: int | None = None) -> Cache:
    """For `cache`: an equal request may have an earlier run's answer, if that is no older than `ttl`."""
    return Cache(ttl_ms=milliseconds("ttl", ttl, ttl_ms))


def notify(
    prompt: Text | None = None,
    *,
    artifacts: Sequence[PurePath | Sequence[PurePath] | None] | None = None,
    scope: State[Any] | Map | str | None = None,
) -> Notify:
    """A message and files for the end of a run. `input()`, `key()` and `item()` are read as in `scope`."""
    where = scope if isinstance(scope, Node) else static("'scope'", scope)
    return Notify(prompt=text_of(prompt), artifacts=files_of("artifacts", artifacts), scope=where)


def worktree(
    setup: Script[Any] | None = None,
    *,
    base: Text | None = None,
    branch: Text | None = None,
    fetch: bool = False,
) -> Worktree:
    """A git worktree for a whole run, or for each instance of a map, prepared by `setup`.

    A chart's may say which branch, tag or commit it starts from, and what its own branch is called. With
    `fetch`, a base such as `origin/main` is fetched first.
    """
    script = ABSENT if setup is None else part_of("'setup'", setup, Script, "hc.script(...)")
    return Worktree(
        base=text_of(base), branch=text_of(branch), fetch=static("'fetch'", fetch) or ABSENT, setup=script
    )


def worktree_of(wanted: bool | Worktree | Mapping[str, Any]) -> Any:
    return (wanted or ABSENT) if isinstance(wanted, bool) else built("'worktree'", wanted, Worktree, worktree)


def state(
    action: Action[T],
    *,
    input: Inputs | None = None,
    transitions: Routes | None = None,
    after: After | Mapping[str, Any] | None = None,
    validate: Guard[T] | Script[Any] | None = None,
    on_reject: Literal["resume", "restart"] | None = None,
    retries: int | None = None,
    on_reenter: OnReenter | None = None,
    on_error: Target | None = None,
    backoff: Backoff | Mapping[str, int] | None = None,
    on_crash: Literal["retry", "ask", "fail"] | None = None,
    hermetic: bool = False,
    cache: bool | Cache | Mapping[str, Any] = False,
    queue: str | None = None,
    commit: Text | None = None,
) -> State[T]:
    """A state that does one action, and leaves by the transition for the event that the action ends with."""
    work: object = action
    wanted = "hc.agent(), hc.script(), hc.user(), hc.wait(), hc.wait_for() or a call of an @hc.function"
    return State(
        action=part_of("the action", work() if isinstance(work, Function) else work, Action, wanted),
        input=_inputs(input),
        transitions=routes_of(transitions),
        after=built("'after'", after, After, _after),
        validate=_guard(validate),
        on_reject=static("'on_reject'", on_reject),
        retries=setting(retries),
        on_reenter=_on_reenter(on_reenter),
        on_error=exit_of("'on_error'", on_error),
        backoff=built("'backoff'", backoff, Backoff, _backoff),
        on_crash=static("'on_crash'", on_crash),
        hermetic=static("'hermetic'", hermetic) or ABSENT,
        cache=(cache or ABSENT) if isinstance(cache, bool) else built("'cache'", cache, Cache, _cache),
        queue=static("'queue'", queue),
        commit=text_of(commit),
    )


def final(*, notify: Notify | Mapping[str, Any] | None = None) -> Node:
    """The good end of a chart, compound, region or map instance."""
    return Node(kind="final", notify=built("'notify'", notify, Notify, _notify))


def failed(*, notify: Notify | Mapping[str, Any] | None = None) -> Node:
    """The bad end of a chart, compound, region or map instance."""
    return Node(kind="final", outcome="failed", notify=built("'notify'", notify, Notify, _notify))


def compound(
    *,
    initial: str,
    states: States,
    transitions: Routes | None = None,
    on_done: Target | None = None,
    actors: Actors | None = None,
) -> Compound:
    """A group of states. Its `transitions` take the events that they leave unhandled."""
    return Compound(
        kind="compound",
        initial=name_of("'initial'", initial),
        **body_of(states, on_done, transitions, actors),
    )


def parallel(
    *,
    states: Mapping[str, Compound],
    transitions: Routes | None = None,
    on_done: Target | None = None,
    actors: Actors | None = None,
) -> Node:
    """Regions that run at once. It is done when all of them are."""
    return Node(kind="parallel", **body_of(states, on_done, transitions, actors))


def map(
    *,
    over: Many[T],
    key: Callable[[T], str | int] | str | int | None = None,
    initial: str,
    states: States,
    concurrency: int | None = None,
    on_done: Target | None = None,
    input: Inputs | None = None,
    on_reenter: OnReenter | None = None,
    transitions: Routes | None = None,
    actors: Actors | None = None,
    worktree: bool | Worktree | Mapping[str, Script[Any]] = False,
    on_conflict: str | None = None,
) -> Map:
    """An instance of `states` for each item of a list or dict, at most `concurrency` at a time.

    `key` tells an item from the others wherever it stands: a ref, or a lambda that is called once on a ref.
    """
    items: object = over
    if isinstance(items, Iterable) and not isinstance(items, Proxy | str | Mapping | set | frozenset):
        items = items if pytypes.is_record(type(items)) else list(items)
    node = Map(
        kind="map",
        over=Value(tree_of(items)),
        key=map_key(key, items),
        concurrency=setting(concurrency),
        input=_inputs(input),
        on_reenter=_on_reenter(on_reenter),
        worktree=worktree_of(worktree),
        on_conflict=name_of("'on_conflict'", on_conflict),
        initial=name_of("'initial'", initial),
        **body_of(states, on_done, transitions, actors),
    )
    node._over = over
    return node


_after, _backoff, _cache, _notify = after, backoff, cache, notify
"""For the builders whose parameters have the same names."""


def name_of(name: str, target: object) -> Any:
    if isinstance(target, Part):
        wrong(name, target, "the state's name; routes go by name, since they form cycles")
    return static(name, target)


def routes_of(transitions: Routes | None) -> Any:
    if not isinstance(transitions, Mapping) or not any(isinstance(event, Signal) for event in transitions):
        return table("transitions", transitions, route_of)
    named = {str(event) if isinstance(event, Signal) else event: each for event, each in transitions.items()}
    signals = {str(event): event for event in transitions if isinstance(event, Signal)}
    return {signals.get(event, event): each for event, each in table("transitions", named, route_of).items()}


def states_of(states: States) -> Any:
    wanted = "a state, such as hc.state(action) or hc.final()"
    return table("states", states, lambda name, node: part_of(name, node, Node, wanted))


def route_of(name: str, target: object) -> object:
    if isinstance(target, list | tuple):
        entries = [_entry(f"an entry of {name}", each) for each in _flat(target)]
        return [Transition(target=each) if isinstance(each, str) else each for each in entries]
    entry = _entry(name, target)
    return [entry] if isinstance(entry, Transition) and "if" in entry._fields else entry


def _flat(entries: Sequence[object]) -> Iterator[object]:
    for entry in entries:
        yield from _flat(entry) if isinstance(entry, list | tuple) else [entry]


def exit_of(name: str, target: Target | None) -> object:
    """`on_done`, `on_error` or `on_failed`."""
    return route_of(name, target) if given(target) else ABSENT


def _entry(name: str, target: object) -> object:
    if isinstance(target, Mapping) and "if" in target:
        rest = {key: value for key, value in target.items() if key != "if"}
        return when(target["if"], built(name, rest, Transition, transition))
    if isinstance(target, Transition | Mapping):
        return built(name, target, Transition, transition)
    if isinstance(target, Proxy):
        fix = "write [hc.when(condition, 'one'), 'other'], so that every route can be checked"
        locations.refuse("REF_NOT_ALLOWED", f"{name} is a state's name, so it cannot be a ref", fix)
    return None if target is None else name_of(name, target)


def body_of(
    states: States, on_done: Target | None, routes: Routes | None, actors: Actors | None
) -> dict[str, Any]:
    wanted = "an actor or pool that has been called with its input, as in Worker(...)"
    return {
        "actors": table("actors", actors, lambda name, actor: part_of(name, actor, Endpoint, wanted)),
        "states": states_of(states),
        "on_done": exit_of("'on_done'", on_done),
        "transitions": routes_of(routes),
    }


def _guard(guard: object) -> Any:
    guard = guard() if isinstance(guard, GuardFunction) else guard
    if guard is None or isinstance(guard, Guard | Script):
        return guard or ABSENT
    return wrong("'validate'", guard, "hc.script(...) or a call of an @hc.guard")


def _on_reenter(policy: object) -> Any:
    if isinstance(policy, Mapping) and policy.get("kind", "resume") == "resume":
        policy = built("'on_reenter'", {key: policy[key] for key in policy if key != "kind"}, Resume, resume)
    return policy if isinstance(policy, Resume) else static("'on_reenter'", policy)


def _inputs(declared: object) -> Any:
    if isinstance(declared, Mapping):
        return table("input", declared, lambda _, annotation: schema_of(annotation))
    return record_schema("'input'", declared)


def record_schema(name: str, annotation: Annotation) -> Any:
    if not given(annotation):
        return ABSENT
    if isinstance(annotation, Proxy) or pytypes.record_of(annotation) is None:
        wrong(name, annotation, "a model, dataclass or TypedDict, or a dict with a type for each name")
    return schema_of(annotation)
