"""Rules about how states fit together: what is where, and whether each name leads somewhere."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, is_opaque, local_path, name
from hyperchart._compiler.flow import show_hops
from hyperchart._graphs import components, reachable, shortest_cycle
from hyperchart._program import Edge, Node, is_a

_UNKNOWN_TARGET = {
    "after": "UNKNOWN_AFTER_TARGET",
    "on_done": "UNKNOWN_ON_DONE_TARGET",
}


def check_structure(context: CheckContext) -> None:
    for node in context.nodes:
        if is_opaque(node):
            _check_place(context, node)
            continue
        _check_initial(context, node)
        for edge in node.exits:
            _check_target(context, node, edge)
        if isinstance(node.state, model.Container | model.Subchart):
            _check_completion(context, node, node.state)
        if is_a(node, model.Map):
            _check_on_conflict(context, node)
    _check_settling(context)


def _check_place(context: CheckContext, node: Node) -> None:
    state = node.state
    if isinstance(state, model.Unreadable):
        return
    kind = type(state).__name__.lower()
    if node.actor:
        message = f"{name(node)} is a {kind} state, and an actor's states are flat and never end"
        fix = "use action, send, call, receive and reply states; end each workflow with a reply"
        context.error("INVALID_ACTOR_STATE", node, state.at, message, fix)
    elif node.is_region:
        message = f"{name(node)} is a child of a parallel, but is no compound"
        context.error("INVALID_REGION", node, state.at, message, "wrap it in a compound that has a final")
    else:
        message = f"{name(node)} is a {kind} state outside an actor"
        context.error("ACTOR_STATE_OUTSIDE_ACTOR", node, state.at, message, "move it into an actor template")


def _check_initial(context: CheckContext, node: Node) -> None:
    if node.initial is None and (body := node.body) and not isinstance(body, model.Parallel):
        owner = node.state.template if is_a(node, model.ActorDecl) else name(node)
        if initial := body.initial:
            message = f"{owner} starts at {initial!r}, which is not one of its own states"
            fix = context.suggest(initial, node.children, "add that state")
        else:
            message, fix = f"{owner} does not say where it starts", "set `initial` to one of its own states"
        context.error("UNKNOWN_INITIAL_STATE", node, node.at("initial"), message, fix)


def _check_target(context: CheckContext, node: Node, edge: Edge) -> None:
    wanted, at = edge.transition.target, edge.transition.at
    leads = f"{name(node)} leads to {wanted!r} by {edge.label}"
    if node.is_region and node.sibling(wanted) not in (None, node):
        fix = f"target {node.id!r} to restart this region, or move the transition to the parallel"
        context.error("INVALID_REGION", node, at, f"{leads}, but regions do not enter each other", fix)
    elif node.parent and not node.sibling(wanted):
        if "." in wanted or wanted in node.children:
            fix = "a target is the id of a sibling; a container is entered at its initial state"
        elif any(outer.sibling(wanted) for outer in node.surroundings()):
            fix = f"declare the transition on the container that is beside {wanted!r}; events bubble up to it"
        else:
            fix = context.suggest(wanted, node.parent.children, "add that state")
        code = _UNKNOWN_TARGET.get(edge.field, "UNKNOWN_TRANSITION_TARGET")
        context.error(code, node, at, f"{leads}, which is not a state beside it", fix)


def _check_completion(context: CheckContext, node: Node, state: model.Container | model.Subchart) -> None:
    if node.is_region and state.on_done:
        message = f"{name(node)} is a region, which waits for the others instead of going on"
        context.error("REGION_ON_DONE", node, (*state.at, "on_done"), message, "put on_done on the parallel")
    elif not node.is_region and not state.on_done and (*state.at, "on_done") not in context.garbled:
        message = f"{name(node)} does not say where to go when it is done"
        context.error("MISSING_ON_DONE", node, state.at, message, "set on_done to a state beside it")
    children = [child.state for child in node.children.values()]
    if isinstance(state, model.Parallel):
        if not children:
            message = f"{name(node)} is a parallel with no regions"
            context.error("INVALID_REGION", node, state.at, message, "add a compound for each branch")
    elif isinstance(state, model.Container) and not any(
        isinstance(child, model.Final | model.Unreadable) for child in children
    ):
        message = f"{name(node)} has no final among its own states, so it can never be done"
        context.error("MISSING_FINAL", node, state.at, message, "add a final state, and a route to it")


def _check_on_conflict(context: CheckContext, node: Node[model.Map]) -> None:
    wanted, at = node.state.on_conflict, (*node.state.at, "on_conflict")
    if wanted is None:
        return
    target = node.children.get(wanted)
    if target is None:
        message = f"on_conflict of {name(node)} is {wanted!r}, which is not one of its own states"
        fix = context.suggest(wanted, node.children, "add that state")
    elif isinstance(target.state, model.Final) and target.state.outcome == "complete":
        message = f"on_conflict of {name(node)} is a complete final, which would try the same merge for ever"
        fix = "name a state that resolves the conflict, or a failed final"
    else:
        return
    context.error("INVALID_ON_CONFLICT", node, at, message, fix)


def _check_settling(context: CheckContext) -> None:
    """Find circles of choices, and of containers that are done the moment they are entered."""
    onward: dict[Node, dict[Node, str]] = {}
    """For each such state, the ones that can come next, with the field that leads there."""
    outcomes: dict[Node, set[str]] = {}
    for node in reversed(context.nodes):  # Children come before their parents.
        state, fields = node.state, set[str]()
        if is_opaque(node):
            continue
        if isinstance(state, model.Choice):
            fields = {"choices"}
        elif isinstance(state, model.Compound | model.Parallel | model.Subchart):
            outcomes[node] = _outcomes_at_once(node, onward, outcomes)
            tells = isinstance(state, model.Subchart)
            fields = {"on_failed" if tells and each == "failed" else "on_done" for each in outcomes[node]}
        if fields:
            edges = (edge for edge in node.exits if edge.field in fields)
            onward[node] = {target: edge.field for edge in edges if (target := edge.find_target())}
    graph = {node: list(onward[node]) for node in reversed(onward)}
    order = {node: index for index, node in enumerate(graph)}
    for group in components(graph):
        if cycle := shortest_cycle(min(group, key=order.__getitem__), graph, group):
            _report_cycle(context, [(one, onward[one][other], other) for one, other in pairwise(cycle)])


def _outcomes_at_once(
    node: Node, onward: Mapping[Node, Iterable[Node]], outcomes: Mapping[Node, set[str]]
) -> set[str]:
    """Those of the finals that a container falls straight through to; none if it may do anything first."""
    if isinstance(node.state, model.Parallel):
        return {"complete"} if all(map(outcomes.get, node.children.values())) else set()
    passed = reachable([node.initial] if node.initial else [], lambda each: onward.get(each, ()))
    finals = [each.state for each in passed if isinstance(each.state, model.Final)]
    at_once = len(finals) == sum(each not in onward for each in passed)
    return {final.outcome for final in finals} if at_once else set()


def _report_cycle(context: CheckContext, hops: list[tuple[Node, str, Node]]) -> None:
    node, field, _ = hops[0]
    if any(isinstance(source.state, model.Choice) for source, _, _ in hops):
        code, message = "CHOICE_CYCLE", f"{name(node)} can be entered again with nothing but choices between"
    else:
        code = "ON_DONE_CYCLE"
        message = f"{name(node)} is done as soon as it is entered, and is then entered again, for ever"
    fix = f"put an action on the way, or lead {local_path(node)!r} somewhere else"
    context.error(code, node, (*node.state.at, field), message, fix, show_hops(hops))
