"""A producer must have been accepted on every route to a state that reads it.

For each point we find the producers that are certain there, as the bits of an int. Alternatives keep
what they have in common; a join has all that its regions have. A point that nothing reaches keeps every
bit, so it is never blamed. Bits are never cleared: the first route into a scope lacks those of the states
inside it, so entering the scope again cannot make them certain.
"""

import heapq
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from hyperchart._chart.source import At
from hyperchart._compiler.context import CheckContext, local_path, name
from hyperchart._compiler.flow import Flow, Link, Point, show_route
from hyperchart._graphs import postorder, reachable, way_to
from hyperchart._program import Node

_EVERYTHING = -1
_WITNESSES = 100
"""Each takes a search of the chart, so only this many mistakes get one."""


class Need(NamedTuple):
    """A read that is only safe if `producer` has completed whenever `point` is reached."""

    point: Point
    producer: Node
    reader: Node
    at: At
    code: str
    message: str
    fix: str = ""
    """Empty where the best fix depends on the route."""


def check_dominance(context: CheckContext, flow: Flow, needs: Sequence[Need]) -> None:
    if not needs:
        return
    certainty = _Certainty(flow, needs)
    unmet = [need for need in needs if not certainty.holds(need.point, need.producer)]
    for count, need in enumerate(unmet):
        route = certainty.route_without(need.producer, need.point) if count < _WITNESSES else []
        witness = show_route(route) if route else ""
        fix = need.fix or _fix(need.producer, route)
        context.error(need.code, need.reader, need.at, need.message, fix, witness)


def _fix(producer: Node, route: Sequence[Link]) -> str:
    for link in route:
        if link.label in ("after", "on_error", "on_failed") and producer in link.source.node.lineage():
            return f"{name(producer)} gives nothing on its {link.label} route; lead that to another state"
    otherwise = "pass the value as a transition input, or read it with default="
    return f"send every route through {local_path(producer)!r}, {otherwise}"


class _Certainty:
    def __init__(self, flow: Flow, needs: Sequence[Need]) -> None:
        producers = dict.fromkeys(need.producer for need in needs)
        self._bits: dict[Node | None, int] = {node: 1 << index for index, node in enumerate(producers)}
        self._known = dict.fromkeys(flow.starts, 0)
        order = postorder(flow.starts, Point.successors)[::-1]
        rank = {point: index for index, point in enumerate(order)}
        # Taking the earliest point first settles a loop before what follows it is looked at.
        waiting = sorted(rank[point] for point in flow.starts)
        queued = set(waiting)
        while waiting:
            index = heapq.heappop(waiting)
            queued.remove(index)
            if order[index].is_join and not self._join(order[index]):
                continue
            for link in order[index].outgoing:
                if (link.target.is_join or self._narrow(link)) and rank[link.target] not in queued:
                    queued.add(rank[link.target])
                    heapq.heappush(waiting, rank[link.target])

    def holds(self, point: Point, producer: Node) -> bool:
        return bool(self._known.get(point, _EVERYTHING) & self._bits[producer])

    def route_without(self, producer: Node, goal: Point) -> list[Link]:
        """A shortest route from a start to the goal on which the producer is not accepted."""
        around = set(producer.lineage())

        def links_to(point: Point) -> list[Link]:
            inside = [link for link in point.incoming if point.is_join and link.source.node in around]
            links = (link for link in inside or point.incoming if link.accepts is not producer)
            return [link for link in links if not self.holds(link.source, producer)]

        onward = reachable([goal], lambda point: (link.source for link in links_to(point)))
        way = way_to(next(point for point in onward if not point.incoming), onward)[::-1]
        return [next(link for link in links_to(other) if link.source is one) for one, other in pairwise(way)]

    def _after(self, link: Link) -> int:
        known = self._known.get(link.source, _EVERYTHING)
        return known | self._bits[link.accepts] if link.accepts in self._bits else known

    def _narrow(self, link: Link) -> bool:
        """Take the link into account at its target, and say whether that changed anything."""
        before = self._known.get(link.target, _EVERYTHING)
        now = self._after(link) if before == _EVERYTHING else before & self._after(link)
        self._known[link.target] = now
        return now != before

    def _join(self, point: Point) -> bool:
        before = self._known.get(point, _EVERYTHING)
        self._known[point] = now = reduce(or_, map(self._after, point.incoming))
        return now != before
