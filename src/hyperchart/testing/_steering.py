"""Choosing what an unscripted action does: the cheapest way to a complete final."""

import heapq
from collections import defaultdict
from itertools import count
from typing import Any

from hyperchart._chart import model
from hyperchart._machine.frames import ActionFrame, SendFrame, Worker
from hyperchart._program import Node, Program
from hyperchart.testing._graph import Edge, edges

# Each is far above any sum of the ones before it, so they rank routes rather than trade off.
_SEND_IN_ACTOR, _BUBBLING, _MISHAP, _FAILED_INSIDE, _FAILED_RUN, _NEVER = (1 << 10 * n for n in range(1, 7))


def possible_events(node: Node[model.ActionState]) -> list[str]:
    """A command whose success is a listed exit status cannot name an event of its own."""
    action = node.state.action
    if isinstance(action, model.Script) and 0 in action.exit_events:
        return [event for event in dict.fromkeys(action.exit_events.values()) if event != model.FAILED]
    return list(node.routes)


class Steering:
    def __init__(self, program: Program) -> None:
        self._sources: dict[Node[Any], list[tuple[Node[Any], int]]] = defaultdict(list)
        for node in program.nodes.values():
            for edge in () if isinstance(node.state, model.Reply) else _possible(node):
                self._sources[edge.target].append((node, _cost(node, edge)))
        ends = {
            node: _FAILED_RUN if node.state.outcome == "failed" else 0
            for node in program.nodes.values()
            if isinstance(node.state, model.Final) and next(edges(node), None) is None
        }
        replies = {node: 0 for node in program.nodes.values() if isinstance(node.state, model.Reply)}
        self._plain = self._distances(ends | replies)
        self._ranked: dict[tuple[Node[Any], Node[Any] | None], list[Edge]] = {}

    def _distances(self, ends: dict[Node[Any], int]) -> dict[Node[Any], int]:
        order = count()
        heap = sorted((cost, next(order), node) for node, cost in ends.items())
        distances: dict[Node[Any], int] = {}
        while heap:
            distance, _, node = heapq.heappop(heap)
            if node not in distances:
                distances[node] = distance
                for source, cost in self._sources[node]:
                    heapq.heappush(heap, (distance + cost, next(order), source))
        return distances

    def ranked(self, act: ActionFrame) -> list[Edge]:
        """The ways out of an action, best first. An actor aims at the reply that suits its caller."""
        message = act.home.message if isinstance(act.home, Worker) else None
        caller = message.caller if message else None
        key = act.node, caller.node if caller else None
        if key not in self._ranked:
            distances = (
                self._for_caller(act, caller) if caller and caller.node.state.transitions else self._plain
            )
            self._ranked[key] = sorted(
                _possible(act.node),
                key=lambda edge: _cost(act.node, edge) + distances.get(edge.target, _NEVER),
            )
        return self._ranked[key]

    def _for_caller(self, act: ActionFrame, caller: SendFrame) -> dict[Node[Any], int]:
        onward = {edge.event: self._plain.get(edge.target, _NEVER) for edge in edges(caller.node)}
        replies = (node for node in act.home.node.children.values() if isinstance(node.state, model.Reply))
        return self._distances({node: onward.get(node.state.event, _NEVER) for node in replies})


def _possible(node: Node[Any]) -> list[Edge]:
    events = possible_events(node) if isinstance(node.state, model.ActionState) else node.routes
    return [edge for edge in edges(node) if edge.how != "event" or edge.event in events]


def _cost(node: Node[Any], edge: Edge) -> int:
    state = node.state
    if isinstance(state, model.Final) and state.outcome == "failed":
        return _FAILED_INSIDE
    if edge.how not in ("plain", "event"):
        return _MISHAP
    if edge.route and edge.route.source is not node:
        return _BUBBLING
    return _SEND_IN_ACTOR if isinstance(state, model.Send) and node.actor else 1
