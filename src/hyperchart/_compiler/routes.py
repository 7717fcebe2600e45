"""Warnings about where a run can go: states it never gets to, never gets out of, or may repeat for ever."""

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, listed, local_path, name
from hyperchart._compiler.flow import Flow
from hyperchart._compiler.loops import check_loops
from hyperchart._graphs import components
from hyperchart._program import Node


def check_routes(context: CheckContext, flow: Flow) -> None:
    """These need every route to be known, so they are for charts whose structure has no mistake."""
    _check_unreachable(context, flow)
    _check_dead_ends(context, flow)
    check_loops(context, flow)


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
    """Whether a signal, or another region or item, can end the scope that the node is in."""
    return any(
        (isinstance(each.state, model.Parallel | model.Map) and each.routes)
        or (each.signals and each.children)
        for each in node.lineage()
    )
