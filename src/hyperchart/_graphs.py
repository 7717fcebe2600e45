"""Walks over directed graphs. None recurses, since a chain of states may be very long."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

V = TypeVar("V", bound=Hashable)


def reachable(starts: Iterable[V], successors: Callable[[V], Iterable[V]]) -> dict[V, V | None]:
    """The starts and all that can be reached from them, nearest first, each with the vertex before it."""
    came_from: dict[V, V | None] = dict.fromkeys(starts)
    found = list(came_from)
    for vertex in found:
        for following in successors(vertex):
            if following not in came_from:
                came_from[following] = vertex
                found.append(following)
    return came_from


def way_to(goal: V, came_from: dict[V, V | None]) -> list[V]:
    """A shortest way from a start, given what `reachable` found."""
    way = [goal]
    while (before := came_from[way[-1]]) is not None:
        way.append(before)
    return way[::-1]


def postorder(starts: Iterable[V], successors: Callable[[V], Iterable[V]]) -> list[V]:
    """All that can be reached, each vertex after those that a depth-first walk found through it."""
    seen: set[V] = set()
    order: list[V] = []
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(successors(start)))]
        while stack:
            vertex, rest = stack[-1]
            for following in rest:
                if following not in seen:
                    seen.add(following)
                    stack.append((following, iter(successors(following))))
                    break
            else:
                order.append(vertex)
                stack.pop()
    return order


def components(graph: Mapping[V, Iterable[V]]) -> list[list[V]]:
    """The largest groups whose members all reach each other. Vertices that are no key are left out."""
    predecessors: dict[V, list[V]] = {vertex: [] for vertex in graph}
    for vertex, successors in graph.items():
        for following in successors:
            if following in graph:
                predecessors[following].append(vertex)
    groups: list[list[V]] = []
    grouped: set[V] = set()
    for leader in reversed(postorder(graph, lambda vertex: filter(graph.__contains__, graph[vertex]))):
        if leader not in grouped:
            groups.append(
                list(reachable([leader], lambda v: (p for p in predecessors[v] if p not in grouped)))
            )
            grouped.update(groups[-1])
    return groups


def shortest_cycle(start: V, graph: Mapping[V, Iterable[V]], within: Iterable[V]) -> list[V]:
    """The vertices from `start` round to `start` again; empty if there is no such way."""
    allowed = set(within)
    came_from = reachable([start], lambda vertex: filter(allowed.__contains__, graph[vertex]))
    last = next((vertex for vertex in came_from if start in graph[vertex]), None)
    return [] if last is None else [*way_to(last, came_from), start]
