"""Warnings about what a run would spend or lose: endless retries, overwritten files, unused parts."""

from hyperchart._chart import model
from hyperchart._chart.refs import Ref, refs_in
from hyperchart._compiler.context import CheckContext, name
from hyperchart._program import Node


def check_lints(context: CheckContext) -> None:
    for node in context.each(model.ActionState):
        state = node.state
        if state.validate and state.retries is None and node.waits_for not in ("gate", "signal"):
            message = f"{name(node)} is run again after every rejection, with no limit"
            context.warn("UNBOUNDED_VALIDATION", node, (*state.at, "validate"), message, "set `retries`")
    for final in context.each(model.Final):
        if final.state.notify and final.parent is not final.chart:
            message = f"{name(final)} does not end the run, so its notify is never shown"
            fix = "move notify to a top-level final"
            context.warn("UNUSED_NOTIFY", final, (*final.state.at, "notify"), message, fix)
    _check_shared_paths(context)
    _check_actor_use(context)


def _check_shared_paths(context: CheckContext) -> None:
    writers: dict[tuple[Node, Node | None, str], tuple[Node, Node]] = {}
    """By parallel, namespace and path: the first region that writes there, and its state."""
    for node in context.each(model.ActionState):
        for artifact in node.artifacts.values():
            path, refs = str(artifact.path), list(refs_in(artifact.path))
            writes = f"{name(node)} writes {path!r}"
            for scope in node.lineage():
                if scope.worktree:
                    break  # Each item has a folder of its own.
                fault = None
                if scope.is_region and scope.parent and not any(_varies(ref, node, scope) for ref in refs):
                    key = (scope.parent, node.namespace if refs else None, path)
                    region, other = writers.setdefault(key, (scope, node))
                    if region is not scope:
                        fault = (
                            f"and so does {name(other)} in another region",
                            "give each region its own path",
                        )
                elif _has_copies(scope) and not any(_varies(ref, node, scope) for ref in refs):
                    if isinstance(scope.state, model.Map):
                        fault = f"for every item of {name(scope)}", "put key() in the path"
                    else:
                        fault = "in every worker of its pool", "put a field of message_input() in the path"
                if fault:
                    context.warn(
                        "SHARED_ARTIFACT_PATH", node, artifact.path.at, f"{writes} {fault[0]}", fault[1]
                    )
                    break


def _has_copies(scope: Node) -> bool:
    state = scope.state
    return isinstance(state, model.Map) or (isinstance(state, model.ActorDecl) and (state.pool or 1) > 1)


def _varies(ref: Ref, node: Node, scope: Node) -> bool:
    """Whether the ref, read at `node`, may differ between one copy of `scope` and another."""
    match ref.selector:
        case "visit" | "run_id":
            return False  # Each copy counts its visits from 1.
        case "key" | "item":
            source: Node | None = node.enclosing_map(ref.target)
            if ref.selector == "key" and source is not scope and isinstance(scope.state, model.Map):
                # An inner list has the same keys in every item; an inner record may not.
                if source is None or not _is_inside(source, scope):
                    return False
                inner = source.of(model.Map).state
                return not isinstance(inner.over, list) or inner.key is not None
            return source is None or scope in source.lineage()
        case "arg":
            source = node.chart
        case "input":
            source = node.declarer(ref.target)
        case "actor_input":
            source = node.actor
        case "message_input":
            source = node
        case _:
            source = node.find(ref.target or "")
    return source is None or _is_inside(source, scope)


def _is_inside(node: Node, scope: Node) -> bool:
    return node is not scope and scope in node.lineage()


def _check_actor_use(context: CheckContext) -> None:
    addressed = set()
    received = {(node.actor, event) for node in context.each(model.Receive) for event in node.state.on}
    for send in context.each(model.Send):
        actor, event = send.addressee(send.state.to), send.state.event
        if actor is not send.actor:
            addressed.add(actor)
        if actor and actor.template and event in actor.template.protocol and (actor, event) not in received:
            message = f"{name(send)} sends {event!r}, which no state of {actor.state.template} receives"
            fix = "add it to `on` of a receive state; a message that cannot be received fails the run"
            context.warn("UNRECEIVED_MESSAGE", send, (*send.state.at, "event"), message, fix)
    for actor in context.each(model.ActorDecl):
        if actor in context.unplaced_nodes:
            message = f"the template {actor.state.template} is never placed"
            context.warn(
                "UNUSED_ACTOR", actor, actor.state.at, message, "place it under `actors`, or remove it"
            )
        elif actor not in addressed:
            message = f"nothing sends to {name(actor)}"
            context.warn(
                "UNUSED_ACTOR", actor, actor.state.at, message, "send to it or call it, or remove it"
            )
