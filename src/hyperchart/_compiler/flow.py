"""Every way that control can pass through a chart, as one flat graph.

A point is a moment in the life of a state. A link says whose result has been accepted once it is taken,
which is why a deadline and an event that lead to the same state are different links.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from hyperchart._chart import model
from hyperchart._chart.source import At
from hyperchart._compiler.context import CheckContext, is_opaque, local_path
from hyperchart._program import Edge, Node
from hyperchart._program.edges import edges

Moment: TypeAlias = Literal["enter", "end", "leave"]
"""A state is entered; a container's body, or a chart, ends well; a state is left by an exit that reads."""

_HOPS = 12
"""The longest route that is shown in full."""


class Point:
    __slots__ = ("incoming", "is_join", "moment", "node", "outgoing")

    def __init__(self, node: Node, moment: Moment) -> None:
        self.node = node
        self.moment = moment
        self.is_join = moment == "end" and isinstance(node.state, model.Parallel)
        """A join is reached by all of its links together; any other point by one of them."""
        self.incoming: list[Link] = []
        self.outgoing: list[Link] = []

    def successors(self) -> list["Point"]:
        return [link.target for link in self.outgoing]


class Link(NamedTuple):
    source: Point
    target: Point
    label: str = ""
    """The event or field that takes it; empty for a step into or out of a container."""
    accepts: Node | None = None
    """The action, call, sub-chart or map that has completed if this link is taken."""
    edge: Edge | None = None
    """The edge that is taken with it."""


class Flow:
    def __init__(self, context: CheckContext) -> None:
        self._points: dict[tuple[Node, Moment, At], Point] = {}
        self.starts = [self.enter(context.program.root), *map(self.enter, context.each(model.ActorDecl))]
        """The run begins at the root, and each actor on its own."""
        for node in context.nodes:
            if not is_opaque(node):
                self._connect(node)

    def enter(self, node: Node) -> Point:
        return self._point(node, "enter")

    def end(self, node: Node) -> Point:
        """For a map, where one instance ends; for a chart, where it has reached a complete final."""
        return self._point(node, "end")

    def leave(self, edge: Edge) -> Point:
        """Where the condition and bindings of an exit are read."""
        return self._point(edge.source, "leave", edge.transition.at)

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

    def _point(self, node: Node, moment: Moment, which: At = ()) -> Point:
        if (point := self._points.get((node, moment, which))) is None:
            point = self._points[node, moment, which] = Point(node, moment)
        return point

    def _connect(self, node: Node) -> None:
        state, here, owner = node.state, self.enter(node), node.parent
        if (
            isinstance(state, model.Final)
            and owner
            and (state.outcome != "failed" or owner is not node.chart)
        ):
            _add(Link(here, self.end(owner)))
        if isinstance(state, model.Parallel):
            for region in node.children.values():
                _add(Link(self.end(region), self.end(node)))
        for edge in edges(node):
            # A final gets to `on_done` by way of its container's end, where regions are joined.
            if edge.event and isinstance(state, model.Container):
                self._take(here, edge, None)  # A signal may come before anything inside has completed.
            elif edge.field != "on_done" or edge.source is node:
                self._take(here, edge, node if edge.field in ("transitions", "target", "on_done") else None)
        for edge in node.exits:
            if reads_values(edge) and (target := edge.find_target()):
                _add(Link(self.leave(edge), self.enter(target)))
            if edge.field == "on_done":
                self._take(self.end(node), edge, node)

    def _take(self, point: Point, edge: Edge, accepts: Node | None) -> None:
        label = "" if edge.field == "initial" else edge.label
        if reads_values(edge):
            _add(Link(point, self.leave(edge), label, accepts, edge))
        elif target := edge.find_target():
            _add(Link(point, self.enter(target), label, accepts, edge))


def reads_values(edge: Edge) -> bool:
    return bool(edge.transition.input) or edge.transition.condition is not None


def _add(link: Link) -> None:
    link.source.outgoing.append(link)
    link.target.incoming.append(link)


def show_route(links: Sequence[Link]) -> str:
    """Such as `draft --TRIVIAL--> publish`. A comma marks a step into or out of a container."""
    hops = []
    for link in links:
        if link.label:
            onward = link.target.successors() if link.target.moment == "leave" else []
            hops.append((link.source.node, link.label, (onward[0] if onward else link.target).node))
    return show_hops(hops) if hops else f"(start) --> {local_path(links[-1].target.node) or '(end)'}"


def show_hops(hops: Sequence[tuple[Node, str, Node]]) -> str:
    if len(hops) > _HOPS:
        return f"{show_hops(hops[:3])} … {show_hops(hops[3 - _HOPS :])}"
    text, last = "", None
    for source, label, target in hops:
        if source is not last:
            text += f"{', ' if text else ''}{local_path(source)}"
        text += f" --{label}--> {local_path(target)}"
        last = target
    return text
