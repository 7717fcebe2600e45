"""A state in its place in the chart, and an edge between two of them.

There is one node for each state, however often it runs; nodes are compared by identity. What differs
between visits, items and workers is kept in the machine's frames.
"""

from __future__ import annotations

import posixpath
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    TypeAlias,
    TypeGuard,
    TypeVar,
    assert_never,
)

from msgspec import Struct

from hyperchart._chart import model
from hyperchart._chart.expressions import Expr
from hyperchart._chart.refs import Template
from hyperchart._chart.schemas import is_derived
from hyperchart._chart.source import At

Kind: TypeAlias = model.State | model.Chart | model.ActorDecl
"""All that a node can stand for. A plain `Node` is one of any kind."""

Field: TypeAlias = Literal[
    "transitions",
    "on_error",
    "after",
    "on_done",
    "on_failed",
    "choices",
    "target",
    "on",
    "initial",
    "on_conflict",
]
"""The fields of a document that name a state to go to. The last two name a child, the rest a sibling."""

_TAKE_INPUTS = model.ActionState, model.Map, model.Choice

S = TypeVar("S", bound=Kind)
if TYPE_CHECKING:  # Only the type checker needs the default, and the import would slow the start.
    import typing_extensions

    S_co = typing_extensions.TypeVar("S_co", bound=Kind, default=Kind, covariant=True)
else:
    S_co = TypeVar("S_co", covariant=True)


class Edge(Struct, frozen=True, dict=True):
    """One way to another state."""

    source: Node
    """The state that declares it."""
    field: Field
    label: str
    """The event or message that takes it, or else the field."""
    transition: model.Transition

    @property
    def event(self) -> str | None:
        """The event that takes it, if one does. The state that gave the event then has a result."""
        return self.label if self.field == "transitions" else None

    @property
    def condition(self) -> Expr | None:
        """What must hold for it to be taken. The last edge of a route has none."""
        return self.transition.condition

    def find_target(self) -> Node | None:
        """The state that it leads to. In a chart with mistakes there may be none."""
        try:
            return self.target
        except KeyError:
            return None

    @cached_property
    def target(self) -> Node:
        """The state that it leads to, in a chart that has passed `check`."""
        container = self.source if self.field in ("initial", "on_conflict") else self.source.parent
        assert container is not None
        return container.children[self.transition.target]


Route: TypeAlias = tuple[Edge, ...]
"""The edges of one state that share a trigger, in the order in which they are tried."""


class Node(Generic[S_co]):
    """A state of the chart, the chart itself, or an actor's placement."""

    def __init__(self, id: str, state: S_co, parent: Node | None) -> None:
        self.id = id
        """Its name among its siblings; `@name` for a placement, and empty for the root."""
        self.state = state
        self.parent = parent
        self.path: str = f"{parent.path}.{id}" if parent and parent.path else id
        """The path with no instance keys or workers, such as `projects.@editor.apply`."""
        self.action: model.Action | None = state.action if isinstance(state, model.ActionState) else None
        """The action that it runs, if it is an action state."""
        self.inputs: dict[str, model.Schema] = state.input if isinstance(state, _TAKE_INPUTS) else {}
        """The inputs that it declares."""
        self.typed_inputs = [name for name, schema in self.inputs.items() if is_derived(schema)]
        """Those whose schema was made from a Python type, which alone decides what fits."""
        self.settings = _settings(state)
        """Those that are worked out for each visit, by the names in `facts.VisitSettings`."""
        self.children: dict[str, Node] = {}
        self.actors: dict[str, Node[model.ActorDecl]] = {}
        self.initial: Node | None = None
        self.exits: tuple[Edge, ...] = ()
        """The edges that it declares to its siblings."""
        self.routes: dict[str, Route] = {}
        """Every event that it or a state around it handles. None bubbles out of an actor or sub-chart."""
        self.signals: tuple[str, ...] = ()
        """Those that it takes: as a waiter, or as a container that they interrupt."""
        self.namespace: Node = self
        """The root, sub-chart or placement that the state paths in its refs start from."""
        self.scope: Node = self
        """The nearest map, placement or root around it: each instance of that has its own results."""
        self.chart: Node = self
        """The root or sub-chart whose document it was written in."""
        self.base = "."
        """That document's folder, relative to the root chart's."""
        self.compiled: dict[Hashable, Any] = parent.compiled if parent else {}
        """What the layers above have made from the chart, such as loaded functions. One for each program."""
        self._declarers: dict[str | None, Node] = {}
        self._found: dict[str, Node] = {}
        self._own_routes: dict[tuple[Field, str | None], Route] = {}
        if parent is not None:
            outer = parent.state
            opens_chart = isinstance(outer, model.Chart | model.Subchart)
            self.namespace = parent if opens_chart or isinstance(outer, model.ActorDecl) else parent.namespace
            self.scope = parent if isinstance(outer, model.Map | model.ActorDecl) else parent.scope
            self.chart = parent if opens_chart else parent.chart
            self.base = parent.inner_base
        self.template: model.ActorTemplate | None = (
            self.document.actor_templates.get(state.template) if isinstance(state, model.ActorDecl) else None
        )
        """For a placement: the template that its children come from."""

    def __repr__(self) -> str:
        return f"<{type(self.state).__name__} {self.path}>"

    def of(self, kind: type[S]) -> Node[S]:
        """This node, where it can only be of that kind."""
        assert isinstance(self.state, kind)
        return self  # type: ignore[return-value]

    @property
    def waits_for(self) -> model.WaitsFor | Literal["reply", "message"] | None:
        """What a run that has entered this state waits for. None if it goes straight on, or inward."""
        match state := self.state:
            case model.ActionState():
                return state.action.waits_for
            case model.Send():
                return "reply" if state.call else None
            case model.Receive():
                return "message"
            case model.Container() | model.Subchart() | model.Choice() | model.Final() | model.Reply():
                return None
            case model.Chart() | model.ActorDecl() | model.Unreadable():
                return None
            case _:
                assert_never(state)

    @property
    def body(self) -> model.Chart | model.Compound | model.Parallel | model.Map | model.ActorTemplate | None:
        """What holds its children. For a sub-chart or a placement, that is its definition."""
        match state := self.state:
            case model.Chart() | model.Compound() | model.Parallel() | model.Map():
                return state
            case model.Subchart():
                return state.chart
            case model.ActorDecl():
                return self.template
            case model.ActionState() | model.Choice() | model.Final() | model.Unreadable():
                return None
            case model.Send() | model.Receive() | model.Reply():
                return None
            case _:
                assert_never(state)

    def output_schema(self, event: str | None = None) -> model.Schema:
        """Of what its action ends with, or of a signal that it takes: for this event, or for any."""
        if not self.signals:
            return action.reply if (action := self.action) else None
        declared = self.document.signals
        if event in self.signals or len(self.signals) == 1:
            return declared[event if event in self.signals else self.signals[0]].schema
        schemas = [declared[name].schema for name in self.signals]
        parts = [schema.get("$defs", {}) for schema in schemas if isinstance(schema, dict)]
        return {
            "anyOf": [True if schema is None else schema for schema in schemas],
            "$defs": {name: part for definitions in parts for name, part in definitions.items()},
        }

    @property
    def declared(self) -> dict[str, model.Signal]:
        """For the root or a sub-chart: the signals that it declares."""
        return body.signals if isinstance(body := self.body, model.Chart) else {}

    @property
    def artifacts(self) -> dict[str, model.Artifact]:
        """Those of its action, and of its guard."""
        if not isinstance(state := self.state, model.ActionState):
            return {}
        return state.action.artifacts | (state.validate.artifacts if state.validate else {})

    @property
    def worktree(self) -> model.Worktree | None:
        """Set if it is a map whose items each have a worktree, or the root of a chart that asks for one."""
        return self.state.worktree if isinstance(self.state, model.Map | model.Chart) else None

    @property
    def inner_base(self) -> str:
        """The `base` of its children."""
        if isinstance(self.state, model.Subchart):
            return posixpath.normpath(posixpath.join(self.base, self.state.chart.base))
        return self.base

    @property
    def document(self) -> model.Chart:
        """The chart that this node was written in."""
        chart = self.chart.body
        assert isinstance(chart, model.Chart)
        return chart

    @property
    def actor(self) -> Node[model.ActorDecl] | None:
        """The placement that this state belongs to, if it is inside an actor."""
        return self.namespace if is_a(self.namespace, model.ActorDecl) else None

    @property
    def is_region(self) -> bool:
        """Whether the state is a child of a parallel."""
        return is_a(self.parent, model.Parallel) and not isinstance(self.state, model.ActorDecl)

    def at(self, field: str) -> At:
        """Where a field of its body was written."""
        return (*(self.body or self.state).at, field)

    def route(self, field: Field, label: str | None = None) -> Route:
        """Its own exits under this field; with a label, only those for that message."""
        if (route := self._own_routes.get((field, label))) is None:
            edges = (edge for edge in self.exits if edge.field == field and label in (None, edge.label))
            route = self._own_routes[field, label] = tuple(edges)
        return route

    def lineage(self) -> Iterator[Node]:
        """This node, then each one around it, outward."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def surroundings(self) -> Iterator[Node]:
        """The lineage as far as refs can see: up to, but without, the namespace."""
        for node in self.lineage():
            if node is self.namespace:
                return
            yield node

    def sibling(self, id: str | None) -> Node | None:
        """The state with this id in the same container."""
        return self.parent.children.get(id) if self.parent and id else None

    def find(self, path: str) -> Node | None:
        """The state that a ref written here means by this path. A sub-chart's states are its own."""
        if known := self._found.get(path):
            return known
        node = self.namespace
        for id in path.split("."):
            if (child := node.children.get(id)) is None or child.namespace is not self.namespace:
                return None
            node = child
        self._found[path] = node
        return node

    def enclosing_map(self, path: str | None) -> Node[model.Map] | None:
        """The map that `key(path)` and `item(path)` mean here. A map is not inside itself."""
        wanted = None if path is None else self.find(path)
        for node in self.surroundings():
            if node is not self and is_a(node, model.Map) and (path is None or node is wanted):
                return node
        return None

    def declarer(self, name: str | None) -> Node | None:
        """The nearest state that declares this input, or any input if there is no name."""
        if known := self._declarers.get(name):
            return known
        for node in self.surroundings():
            if name in node.inputs or (name is None and node.inputs):
                self._declarers[name] = node
                return node
        return None

    def addressee(self, to: str | None) -> Node[model.ActorDecl] | None:
        """The placement that `to` means here; None as `to` is `self()`."""
        if to is None:
            return self.actor
        for node in self.lineage():
            if node is not self and to in node.actors:
                return node.actors[to]
            if node is self.chart:
                break
        return None


def _settings(state: Kind) -> dict[str, Template | Expr]:
    written: dict[str, int | str | Template | Expr | None] = {}
    if isinstance(state, model.Map):
        written["concurrency"] = state.concurrency
    elif isinstance(state, model.ActionState):
        written["retries"] = state.retries
        written["deadline_ms"] = state.after.delay_ms if state.after else None
        if isinstance(action := state.action, model.Wait):
            written["delay_ms"], written["until"] = action.delay_ms, action.until
        elif isinstance(action, model.Agent):
            written["model"] = action.model
    return {name: each for name, each in written.items() if each and not isinstance(each, int | str)}


def is_a(node: Node | None, kind: type[S]) -> TypeGuard[Node[S]]:
    """`isinstance` of the state, which tells the type checker about the node as well."""
    return node is not None and isinstance(node.state, kind)
