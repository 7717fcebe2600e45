"""Every way that control can pass through a chart, as one flat graph.

A point is a moment in the life of a state. An edge says whose result has been accepted once it is taken,
which is why a deadline and an event that lead to the same state are different edges.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from hyperchart._chart import model
from hyperchart._chart.source import At
from hyperchart._compiler.context import CheckContext, is_opaque, is_region, local_path
from hyperchart._program import Node

Moment: TypeAlias = Literal["enter", "end", "leave"]
"""A state is entered; a container's body, or a chart, ends well; a state is left by an exit that binds."""

_HOPS = 12
"""The longest route that is shown in full."""


class Point:
    __slots__ = ("incoming", "is_join", "moment", "node", "outgoing")

    def __init__(self, node: Node[Any], moment: Moment) -> None:
        self.node = node
        self.moment = moment
        self.is_join = moment == "end" and isinstance(node.state, model.Parallel)
        """A join is reached by all of its edges together; any other point by one of them."""
        self.incoming: list[Edge] = []
        self.outgoing: list[Edge] = []

    def successors(self) -> list["Point"]:
        return [edge.target for edge in self.outgoing]


class Edge(NamedTuple):
    source: Point
    target: Point
    label: str = ""
    """The event or field that takes it; empty for a step into or out of a container."""
    accepts: Node[Any] | None = None
    """The action, call, sub-chart or map that has completed if this edge is taken."""


class Exit(NamedTuple):
    """A way to a sibling, as a state declares it."""

    field: Literal["transitions", "on_error", "after", "on_done", "on_failed", "target", "on"]
    label: str
    transition: model.Transition


def exits(node: Node[Any]) -> Iterator[Exit]:
    state = node.state

    def plain(target: str, *keys: str) -> model.Transition:
        return model.Transition(target=target, at=(*state.at, *keys))

    for event, transition in getattr(state, "transitions", {}).items():
        yield Exit("transitions", event, transition)
    if isinstance(state, model.ActionState):
        if state.after:
            yield Exit("after", "after", plain(state.after.target, "after", "target"))
        if state.on_error:
            yield Exit("on_error", "on_error", state.on_error)
    elif isinstance(state, model.Container | model.Subchart):
        if state.on_done is not None and not is_region(node):
            yield Exit("on_done", "on_done", plain(state.on_done, "on_done"))
        if isinstance(state, model.Subchart) and state.on_failed is not None:
            yield Exit("on_failed", "on_failed", plain(state.on_failed, "on_failed"))
    elif isinstance(state, model.Send | model.Reply):
        if state.target is not None:
            yield Exit("target", "target", plain(state.target, "target"))
    elif isinstance(state, model.Receive):
        for message, target in state.on.items():
            yield Exit("on", message, plain(target, "on", message))


def events_of(node: Node[Any]) -> list[str]:
    """The handled events that this action or call can end with."""
    state = node.state
    if isinstance(state, model.Send):
        return list(state.transitions)
    if isinstance(state.action, model.Script) and 0 in state.action.exit_events:
        # Only exit status 0 can come with an envelope, so the listed events are all that there are.
        return [event for event in dict.fromkeys(state.action.exit_events.values()) if event in node.routes]
    return list(node.routes)


def field_at(node: Node[Any], field: str) -> At:
    """Where a field of the node's body was written: for an actor or sub-chart, that is its definition."""
    body = node.template or (node.state.chart if isinstance(node.state, model.Subchart) else node.state)
    return (*body.at, field)


class Flow:
    def __init__(self, survey: CheckContext) -> None:
        self._points: dict[tuple[Node[Any], Moment, str], Point] = {}
        self.starts = [self.enter(survey.program.root), *map(self.enter, survey.each(model.ActorDecl))]
        """The run begins at the root, and each actor on its own."""
        for node in survey.nodes:
            if not is_opaque(node):
                self._connect(node)

    def enter(self, node: Node[Any]) -> Point:
        return self._point(node, "enter")

    def end(self, node: Node[Any]) -> Point:
        """For a map, where one instance ends; for a chart, where it has reached a complete final."""
        return self._point(node, "end")

    def leave(self, node: Node[Any], way: Exit) -> Point:
        """Where the bindings of an exit are read."""
        return self._point(node, "leave", f"{way.field}.{way.label}")

    @cached_property
    def reached(self) -> dict[Point, None]:
        """The points that some run can get to, nearest first."""
        found = list(self.starts)
        reached = dict.fromkeys(found)
        arrivals: dict[Point, int] = {}
        for point in found:
            for following in point.successors():
                arrivals[following] = arrivals.get(following, 0) + 1
                if arrivals[following] == (len(following.incoming) if following.is_join else 1):
                    reached[following] = None
                    found.append(following)
        return reached

    def _point(self, node: Node[Any], moment: Moment, which: str = "") -> Point:
        if (point := self._points.get((node, moment, which))) is None:
            point = self._points[node, moment, which] = Point(node, moment)
        return point

    def _connect(self, node: Node[Any]) -> None:
        state, here = node.state, self.enter(node)
        if node.initial:
            _link(here, self.enter(node.initial))
        if isinstance(state, model.Parallel):
            for region in node.children.values():
                _link(here, self.enter(region))
                _link(self.end(region), self.end(node))
        elif isinstance(state, model.Final):
            self._connect_final(node)
        elif isinstance(state, model.ActionState | model.Send):
            for event in events_of(node):
                source, transition = node.routes[event]
                self._take(here, source, Exit("transitions", event, transition), node)
        for way in exits(node):
            if way.transition.input and (target := node.sibling(way.transition.target)):
                _link(self.leave(node, way), self.enter(target))
            if way.field == "on_done":
                self._take(self.end(node), node, way, node)
                if isinstance(state, model.Map):
                    self._take(here, node, way, node)  # It may have no items.
            elif way.field in ("after", "on_error", "on"):
                self._take(here, node, way, None)
            elif way.field == "target":
                self._take(here, node, way, node)

    def _connect_final(self, node: Node[model.Final]) -> None:
        owner, here = node.parent, self.enter(node)
        assert owner is not None
        failed = node.state.outcome == "failed"
        if not failed or owner is not node.chart:
            _link(here, self.end(owner))
        # A failed region fails its chart too, if the join leads straight to a final.
        if failed and (owner is node.chart or is_region(owner)):
            on_failed = getattr(node.chart.state, "on_failed", None)
            if target := node.chart.sibling(on_failed):
                _link(here, self.enter(target), "on_failed")
        if not failed and isinstance(owner.state, model.Map) and owner.state.on_conflict in owner.children:
            _link(here, self.enter(owner.children[owner.state.on_conflict]), "on_conflict")

    def _take(self, point: Point, source: Node[Any], way: Exit, accepts: Node[Any] | None) -> None:
        if way.transition.input:
            _link(point, self.leave(source, way), way.label, accepts)
        elif target := source.sibling(way.transition.target):
            _link(point, self.enter(target), way.label, accepts)


def _link(source: Point, target: Point, label: str = "", accepts: Node[Any] | None = None) -> None:
    edge = Edge(source, target, label, accepts)
    source.outgoing.append(edge)
    target.incoming.append(edge)


def show_route(edges: Sequence[Edge]) -> str:
    """Such as `draft --TRIVIAL--> publish`. A comma marks a step into or out of a container."""
    hops = []
    for edge in edges:
        if edge.label:
            onward = edge.target.successors() if edge.target.moment == "leave" else []
            hops.append((edge.source.node, edge.label, (onward[0] if onward else edge.target).node))
    return show_hops(hops) if hops else f"(start) --> {local_path(edges[-1].target.node) or '(end)'}"


def show_hops(hops: Sequence[tuple[Node[Any], str, Node[Any]]]) -> str:
    if len(hops) > _HOPS:
        return f"{show_hops(hops[:3])} … {show_hops(hops[3 - _HOPS :])}"
    text, last = "", None
    for source, label, target in hops:
        if source is not last:
            text += f"{', ' if text else ''}{local_path(source)}"
        text += f" --{label}--> {local_path(target)}"
        last = target
    return text
