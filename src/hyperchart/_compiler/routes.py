"""Warnings about where a run can go: states it never gets to, never gets out of, or may repeat for ever."""

from itertools import pairwise

from hyperchart._chart import model
from hyperchart._chart.refs import refs_in
from hyperchart._compiler.context import CheckContext, listed, local_path, name
from hyperchart._compiler.flow import Flow, Point, show_route
from hyperchart._compiler.graphs import components, shortest_cycle
from hyperchart._program import Node
from hyperchart._program.expressions import given


def check_routes(context: CheckContext, flow: Flow) -> None:
    """These need every route to be known, so they are for charts whose structure has no mistake."""
    _check_unreachable(context, flow)
    _check_dead_ends(context, flow)
    _check_loops(context, flow)


def _check_unreachable(context: CheckContext, flow: Flow) -> None:
    for node in context.nodes:
        if node.parent and flow.enter(node) not in flow.reached and flow.enter(node.parent) in flow.reached:
            message = f"no route leads to {name(node)}"
            context.warn(
                "UNREACHABLE_STATE", node, node.state.at, message, "add a transition to it, or remove it"
            )


def _check_dead_ends(context: CheckContext, flow: Flow) -> None:
    """Report each trap once, and not the states that only lead into it."""
    graph = {point: point.successors() for point in flow.reached}
    for group in components(graph):
        members = set(group)
        if any(following not in members for point in group for following in graph[point]):
            continue
        nodes = [point.node for point in group if point.moment == "enter"]
        if any(isinstance(node.state, model.Receive) for node in nodes):
            continue
        working = [
            node for node in nodes if isinstance(node.state, model.ActionState | model.Send | model.Map)
        ]
        if working and not _can_be_cancelled(working[0]):
            first, goal = working[0], "a reply" if working[0].actor else "a final"
            among = f"; it goes round {listed(map(local_path, working))}" if len(working) > 1 else ""
            message = f"no route leads from {name(first)} to {goal}{among}"
            context.warn(
                "NO_WAY_TO_FINAL", first, first.state.at, message, f"add a transition towards {goal}"
            )


def _can_be_cancelled(node: Node) -> bool:
    """Whether another region or item can end the scope that the node is in."""
    return any(isinstance(n.state, model.Parallel | model.Map) and n.routes for n in node.lineage())


def _check_loops(context: CheckContext, flow: Flow) -> None:
    graph = {
        point: [link.target for link in point.outgoing if link.label != "on_conflict"]
        for point in flow.reached
        if not (point.moment == "enter" and _bounds_a_loop(point.node))
    }
    for group in components(graph):
        agent = next(filter(_is_agent, group), None)
        if agent and (cycle := shortest_cycle(agent, graph, group)):
            route = [
                next(link for link in one.outgoing if link.target is other) for one, other in pairwise(cycle)
            ]
            context.warn(
                "UNBOUNDED_LOOP",
                agent.node,
                agent.node.state.at,
                f"the agent of {name(agent.node)} can be run again and again, with nothing to count or ask",
                "put a gate on the loop, or a script or function that reads visit() and can leave it",
                show_route(route),
            )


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
