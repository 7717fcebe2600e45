"""A chart indexed for running: every state as a node that knows its place.

Sub-charts and the template of every actor placement are written in, so one tree holds all states.
Building it never fails; in a chart with mistakes, a look-up gives None.
"""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from hyperchart._chart import model

S_co = TypeVar("S_co", covariant=True)


class Route(NamedTuple):
    """Where an event leads."""

    source: "Node[Any]"
    """The state that declares the transition, and so is left by it."""
    transition: model.Transition


class Node(Generic[S_co]):
    """A state of the chart, the chart itself, or an actor placement (whose `state` is the `Placement`)."""

    __slots__ = (
        "_declarers",
        "actors",
        "base",
        "chart",
        "children",
        "home",
        "id",
        "initial",
        "namespace",
        "parent",
        "path",
        "routes",
        "state",
        "template",
    )

    def __init__(self, id: str, state: S_co, parent: "Node[Any] | None") -> None:
        self.id = id
        """Its name among its siblings; `@name` for a placement, and empty for the root."""
        self.state = state
        self.parent = parent
        self.path: str = f"{parent.path}.{id}" if parent and parent.path else id
        """The path with no instance keys or workers, such as `projects.@editor.apply`."""
        self.children: dict[str, Node[Any]] = {}
        self.actors: dict[str, Node[model.ActorDecl]] = {}
        self.initial: Node[Any] | None = None
        self.template: model.ActorTemplate | None = None
        """For a placement: the template that its children come from."""
        self.routes: dict[str, Route] = {}
        """Every event that it or a state around it handles. None bubbles out of an actor or sub-chart."""
        self.namespace: Node[Any] = self
        """The root, sub-chart or placement that the state paths in its refs start from."""
        self.home: Node[Any] = self
        """The nearest map, placement or root around it: each instance of that has its own results."""
        self.chart: Node[Any] = self
        """The root or sub-chart whose document it was written in."""
        self.base = "."
        """That document's folder, relative to the root chart's."""
        self._declarers: dict[str | None, Node[Any]] = {}
        if parent is not None:
            outer = parent.state
            opens_chart = isinstance(outer, model.Chart | model.Subchart)
            sealed = opens_chart or isinstance(outer, model.ActorDecl)
            self.namespace = parent if sealed else parent.namespace
            self.home = parent if isinstance(outer, model.Map | model.ActorDecl) else parent.home
            self.chart = parent if opens_chart else parent.chart
            self.base = parent.base
            if isinstance(outer, model.Subchart):
                self.base = posixpath.normpath(posixpath.join(parent.base, outer.chart.base))
            if not sealed:
                self.routes = parent.routes
        if own := getattr(state, "transitions", None):
            routes = {event: Route(self, transition) for event, transition in own.items()}
            self.routes = routes | {event: route for event, route in self.routes.items() if event not in own}

    def __repr__(self) -> str:
        return f"<{type(self.state).__name__} {self.path}>"

    @property
    def document(self) -> model.Chart:
        """The chart that this node was written in."""
        state = self.chart.state
        chart: model.Chart = state.chart if isinstance(state, model.Subchart) else state
        return chart

    @property
    def actor(self) -> "Node[model.ActorDecl] | None":
        """The placement that this state belongs to, if it is inside an actor."""
        return self.namespace if isinstance(self.namespace.state, model.ActorDecl) else None

    def lineage(self) -> Iterator["Node[Any]"]:
        """This node, then each one around it, outward."""
        node: Node[Any] | None = self
        while node is not None:
            yield node
            node = node.parent

    def surroundings(self) -> Iterator["Node[Any]"]:
        """The lineage as far as refs can see: up to, but without, the namespace."""
        for node in self.lineage():
            if node is self.namespace:
                return
            yield node

    def sibling(self, id: str | None) -> "Node[Any] | None":
        return self.parent.children.get(id) if self.parent and id else None

    def find(self, path: str) -> "Node[Any] | None":
        """The state that a ref written here means by this path. A sub-chart's states are its own."""
        node = self.namespace
        for id in path.split("."):
            if (child := node.children.get(id)) is None or child.namespace is not self.namespace:
                return None
            node = child
        return node

    def enclosing_map(self, path: str | None) -> "Node[model.Map] | None":
        """The map that `key(path)` and `item(path)` mean here. A map is not inside itself."""
        wanted = None if path is None else self.find(path)
        for node in self.surroundings():
            if node is not self and isinstance(node.state, model.Map) and (path is None or node is wanted):
                return node
        return None

    def declarer(self, name: str | None) -> "Node[Any] | None":
        """The nearest state that declares this input, or any input if there is no name."""
        if known := self._declarers.get(name):
            return known
        for node in self.surroundings():
            declared = node.state.input if isinstance(node.state, model.ActionState | model.Map) else {}
            if name in declared or (name is None and declared):
                self._declarers[name] = node
                return node
        return None

    def addressee(self, to: str | None) -> "Node[model.ActorDecl] | None":
        """The placement that `to` means here; None as `to` is `self()`."""
        if to is None:
            return self.actor
        for node in self.lineage():
            if node is not self and to in node.actors:
                return node.actors[to]
            if node is self.chart:
                break
        return None


class Program:
    def __init__(self, chart: model.Chart, directory: Path = Path()) -> None:
        self.chart = chart
        self.directory = directory
        """Where a dry run finds the chart's types. A real run goes by its pin."""
        self.root: Node[model.Chart] = Node("", chart, None)
        self.nodes: dict[str, Node[Any]] = {}
        """Every node by its path, parents first, in the order written."""
        self._index(self.root)

    def actions(self) -> Iterator[Node[model.ActionState]]:
        return (node for node in self.nodes.values() if isinstance(node.state, model.ActionState))

    def _index(self, node: Node[Any]) -> None:
        self.nodes[node.path] = node
        body = node.state
        if isinstance(body, model.Subchart):
            body = body.chart
        elif isinstance(body, model.ActorDecl):
            body = node.template = node.document.actor_templates.get(body.template)
        if node.actor not in (None, node):
            return  # An actor's states are flat; a container there could place the actor in itself.
        for id, state in getattr(body, "states", {}).items():
            node.children[id] = Node(id, state, node)
        for name, placement in getattr(body, "actors", {}).items():
            node.actors[name] = Node(f"@{name}", placement, node)
        node.initial = node.children.get(getattr(body, "initial", ""))
        for child in (*node.children.values(), *node.actors.values()):
            self._index(child)
