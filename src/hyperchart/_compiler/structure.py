"""Rules about how states fit together: what is where, and whether each name leads somewhere."""

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, is_opaque, local_path, name
from hyperchart._compiler.flow import show_hops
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
    if node.is_region and state.on_done is not None:
        message = f"{name(node)} is a region, which waits for the others instead of going on"
        context.error("REGION_ON_DONE", node, (*state.at, "on_done"), message, "put on_done on the parallel")
    elif not node.is_region and state.on_done is None:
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
    """Find circles of containers that are done the moment they are entered."""
    onward: dict[Node, tuple[str, Node]] = {}
    finals: dict[Node, model.Final | None] = {}
    """For a container, the final that it falls straight through to."""
    for node in reversed(context.nodes):  # Children come before their parents.
        state = node.state
        if is_opaque(node) or not isinstance(state, model.Compound | model.Parallel | model.Subchart):
            continue
        if isinstance(state, model.Parallel):
            finals[node] = model.Final() if all(map(finals.get, node.children.values())) else None
        else:
            last, seen = node.initial, set()
            while last in onward and last not in seen:
                seen.add(last)
                last = onward[last][1]
            finals[node] = last.state if last and isinstance(last.state, model.Final) else None
        if final := finals[node]:
            failing = isinstance(state, model.Subchart) and final.outcome == "failed"
            for edge in node.route("on_failed" if failing else "on_done"):
                if target := edge.find_target():
                    onward[node] = edge.field, target
    walked: dict[Node, Node] = {}
    for start in reversed(onward):
        node = start
        while node in onward and node not in walked:
            walked[node] = start
            node = onward[node][1]
        if walked.get(node) is start:
            hops = [(node, *onward[node])]
            while (last := hops[-1][2]) is not node:
                hops.append((last, *onward[last]))
            context.error(
                "ON_DONE_CYCLE",
                node,
                (*node.state.at, onward[node][0]),
                f"{name(node)} is done as soon as it is entered, and is then entered again, for ever",
                f"put an action on the way, or lead {local_path(node)!r} somewhere else",
                show_hops(hops),
            )
