"""The warning about a loop on which an agent may be run for ever.

A run that never ends keeps to a group of points that all reach each other. A condition on `visit()` may
close an edge for good once some states have been visited often enough. Such a run then goes without that
edge, or without one of those states, so each of these smaller groups is looked at in turn.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from hyperchart._chart import model
from hyperchart._chart.expressions import Compare, Constant, Ref, walk
from hyperchart._chart.refs import refs_in
from hyperchart._chart.source import At
from hyperchart._compiler import trends
from hyperchart._compiler.context import CheckContext, name
from hyperchart._compiler.flow import Flow, Link, Point, show_route
from hyperchart._compiler.trends import Range, Trend
from hyperchart._graphs import components, shortest_cycle
from hyperchart._program import Edge, Node
from hyperchart._program.expressions import given
from hyperchart._program.nodes import Route

_Graph: TypeAlias = dict[Point, list[Link]]
_Edges: TypeAlias = set[tuple[Node, At]]

_WORK = 10_000
"""Points looked at again. Past this, an edge that may close is taken as closed, whatever is counted."""


class _Limit(NamedTuple):
    counted: Collection[Node]
    closed: _Edges
    """The edges that are no longer taken once each of those states has had enough visits."""


def check_loops(context: CheckContext, flow: Flow) -> None:
    # A loop that takes a signal goes round only as often as one is sent.
    graph = {
        point: [link for link in point.outgoing if link.label not in point.node.signals]
        for point in flow.reached
        if not (point.moment == "enter" and _bounds_a_loop(point.node))
    }
    pending, work = list(_loops(graph))[::-1], _WORK
    blamed: set[Point] = set()
    while pending:
        if not blamed.isdisjoint(group := pending.pop()):
            continue
        loop = _Loop(flow, group)
        limits = list(loop.limits())
        if limits and work > 0:
            counted, closed = limits[0]
            smaller = [_without(group, closed), *(_without(group, set(), each) for each in counted)]
        elif limits:
            smaller = [_without(group, {edge for limit in limits for edge in limit.closed})]
        elif work > 0 and (last := loop.visited_only_so_often()):
            smaller = [_without(group, set(), last)]
        else:
            blamed.add(_warn(context, group, counts=bool(loop.routes)))
            smaller = []
        work -= sum(map(len, smaller)) + loop.searched
        pending += (found for each in smaller for found in _loops(each))


def _warn(context: CheckContext, graph: _Graph, *, counts: bool) -> Point:
    """Returns the agent that it names."""
    agent = next(filter(_is_agent, graph))
    cycle = shortest_cycle(agent, _successors(graph), graph)
    route = [next(link for link in graph[one] if link.target is other) for one, other in pairwise(cycle)]
    why = "and no condition on visit() is sure to stop it" if counts else "with nothing to count or ask"
    context.warn(
        "UNBOUNDED_LOOP",
        agent.node,
        agent.node.state.at,
        f"the agent of {name(agent.node)} can be run again and again, {why}",
        "go round only under a condition such as visit() < 3, or put a gate on the loop",
        show_route(route),
    )
    return agent


def _successors(graph: _Graph) -> dict[Point, list[Point]]:
    return {
        point: [link.target for link in links if link.label != "on_conflict"]
        for point, links in graph.items()
    }


def _loops(graph: _Graph) -> Iterator[_Graph]:
    """The groups in which an agent can come round again."""
    if not any(map(_is_agent, graph)):
        return
    successors = _successors(graph)
    for group in components(successors):
        if (len(group) > 1 or group[0] in successors[group[0]]) and any(map(_is_agent, group)):
            loop = {point: graph[point] for point in group}
            # A join is passed only if every region can go round with it.
            joins = {p for p in group if p.is_join and any(link.source not in loop for link in p.incoming)}
            yield from _loops({p: loop[p] for p in group if p not in joins}) if joins else [loop]


def _without(graph: _Graph, closed: _Edges, node: Node | None = None) -> _Graph:
    return {
        point: [link for link in links if not link.edge or _identity(link.edge) not in closed]
        for point, links in graph.items()
        if point.node is not node or point.moment != "enter"
    }


def _identity(edge: Edge) -> tuple[Node, At]:
    return edge.source, edge.transition.at


class _Loop:
    def __init__(self, flow: Flow, graph: _Graph) -> None:
        self._flow = flow
        self._graph = graph
        self.searched = 0
        """How many points it has looked at outside the loop."""
        self._edges = [
            link.edge for links in graph.values() for link in links if link.edge and link.target in graph
        ]
        self.routes: list[tuple[Route, list[Node]]] = []
        """Those on the loop that count visits, each with the states on the loop that it counts."""
        sources = dict.fromkeys(edge.source for edge in self._edges)
        for source, field, label in dict.fromkeys(
            (each, edge.field, edge.label) for each in sources for edge in each.exits if edge.condition
        ):
            route = source.route(field, label)
            refs = (ref for edge in route for ref in refs_in(edge.condition) if ref.selector == "visit")
            if counted := dict.fromkeys(_counted(ref, source) for ref in refs):
                self.routes.append((route, [node for node in counted if node and self._passes(node)]))

    def limits(self) -> Iterator[_Limit]:
        taken = set(map(_identity, self._edges))
        for route, counted in self.routes:
            for rising in [[node] for node in counted] + [counted] * (len(counted) > 1):
                if closed := self._closed(route, dict.fromkeys(rising, trends.RISING)) & taken:
                    yield _Limit(rising, closed)

    def visited_only_so_often(self) -> Node | None:
        """A state that cannot be reached again from one of its visits, as `visit() == 3` may see to."""
        tried = set()
        for route, counted in self.routes:
            for node, visit, equal in self._turning_points(route, counted):
                if (node, visit, equal) in tried or self.searched > _WORK:
                    continue
                tried.add((node, visit, equal))
                self.searched += len(self._flow.reached)
                routes = (each for each, nodes in self.routes if node in nodes)
                closed = {edge for each in routes for edge in self._closed(each, {node: visit}, equal)}
                everywhere = _successors(_without({p: p.outgoing for p in self._flow.reached}, closed))
                if not shortest_cycle(self._flow.enter(node), everywhere, everywhere):
                    return node
        return None

    def _turning_points(
        self, route: Route, counted: Iterable[Node]
    ) -> Iterator[tuple[Node, Range, tuple[str, ...]]]:
        """The visits that a test for equality may be waiting for."""
        source = route[0].source
        tests = (part for edge in route if edge.condition for part in walk(edge.condition))
        for test in tests:
            if not isinstance(test, Compare) or test.rest[0][0] not in ("==", "!="):
                continue
            sides = test.first, test.rest[0][1]
            numbers = [each.value for each in walk(test) if isinstance(each, Constant)]
            visits = {n + step for n in numbers if isinstance(n, int) for step in (-1, 0, 1) if n + step > 0}
            for node in counted:
                yield from ((node, trends.exactly(visit), ()) for visit in sorted(visits))
                for one, other in sides, sides[::-1]:
                    refs = list(refs_in(other))
                    is_count = (
                        isinstance(one, Ref) and one.selector == "visit" and _counted(one, source) is node
                    )
                    if is_count and refs and all(self._is_fixed(ref, source) for ref in refs):
                        yield node, trends.COUNT, (str(one), str(other))

    def _closed(self, route: Route, visits: dict[Node, Range], equal: tuple[str, ...] = ()) -> _Edges:
        trend = Trend(partial(self._read, route[0].source, visits), equal)
        closed, is_decided = set(), False
        for edge in route:
            holds = edge.condition is None or trend.holds(edge.condition)
            if is_decided or holds is False:
                closed.add(_identity(edge))
            is_decided = is_decided or holds is True
        return closed

    def _read(self, reader: Node, visits: dict[Node, Range], ref: Ref) -> Range:
        if ref.selector == "visit" and (node := _counted(ref, reader)) and self._passes(node):
            return visits.get(node, trends.COUNT)
        return trends.FIXED if self._is_fixed(ref, reader) else trends.ANY

    def _passes(self, node: Node | None) -> bool:
        return node is not None and self._flow.enter(node) in self._graph

    def _is_fixed(self, ref: Ref, reader: Node, *, follow: bool = True) -> bool:
        """Whether the ref gives the same on every round."""
        match ref.selector:
            case "event":
                return False
            case "arg":
                return not self._passes(reader.chart)
            case "key" | "item":
                return not self._passes(reader.enclosing_map(ref.target))
            case "visit":
                return not self._passes(_counted(ref, reader))
            case "input" if self._passes(reader.declarer(ref.target)):
                return follow and ref.target is not None and self._is_handed_on(ref.target)
            case "result" | "artifact_of" | "join_result_of" | "join_artifact_of" | "failed_items":
                return not self._passes(reader.find(ref.target or ""))
            case _:
                return True

    def _is_handed_on(self, key: str) -> bool:
        """Whether the loop binds the input only to itself, or to what the loop does not change."""
        return all(
            _is_input(value := edge.transition.input.get(key), key)
            or all(self._is_fixed(ref, edge.source, follow=False) for ref in refs_in(value))
            for edge in self._edges
        )


def _is_input(value: object, key: str) -> bool:
    return isinstance(value, Ref) and (value.selector, value.target, value.path) == ("input", key, ())


def _counted(visit: Ref, reader: Node) -> Node | None:
    return reader.find(visit.target) if visit.target else reader


def _is_agent(point: Point) -> bool:
    return point.moment == "enter" and isinstance(point.node.action, model.Agent)


def _bounds_a_loop(node: Node) -> bool:
    """A loop that passes a person, a mailbox or code that counts visits has something to stop it."""
    parts = (node.state.action, node.state.validate) if isinstance(node.state, model.ActionState) else ()
    counts = (
        ref.selector == "visit"
        for code in parts
        if isinstance(code, model.Script | model.Function | model.ImportGuard)
        for ref in refs_in(given(code))
    )
    return node.waits_for in ("gate", "message") or any(counts)
