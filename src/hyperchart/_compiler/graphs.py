"""Walks over directed graphs. None recurses, since a chain of states may be very long."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

V = TypeVar("V", bound=Hashable)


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


def components(graph: dict[V, list[V]]) -> list[list[V]]:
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
            grouped.add(leader)
            group = [leader]
            for member in group:
                fresh = dict.fromkeys(each for each in predecessors[member] if each not in grouped)
                grouped.update(fresh)
                group.extend(fresh)
            groups.append(group)
    return groups


def shortest_cycle(start: V, graph: dict[V, list[V]], within: Iterable[V]) -> list[V]:
    """The vertices from `start` round to `start` again; empty if there is no such way."""
    allowed = set(within)
    came_from: dict[V, V] = {}
    queue = deque([start])
    while queue and start not in came_from:
        vertex = queue.popleft()
        for following in graph[vertex]:
            if following in allowed and following not in came_from:
                came_from[following] = vertex
                queue.append(following)
    if start not in came_from:
        return []
    cycle = [start, came_from[start]]
    while cycle[-1] != start:
        cycle.append(came_from[cycle[-1]])
    return cycle[::-1]
