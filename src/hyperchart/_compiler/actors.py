"""Rules about actors: who can be addressed, what can be said, and that every message gets its reply."""

from itertools import pairwise

from msgspec import UNSET

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, is_opaque, listed, name
from hyperchart._compiler.flow import show_hops
from hyperchart._graphs import components, reachable, shortest_cycle, way_to
from hyperchart._program import Node
from hyperchart._program.edges import handlers

Hop = tuple[Node, str, Node]


def message_of(node: Node[model.Send]) -> model.Message | None:
    """The contract of what this state sends."""
    actor = node.addressee(node.state.to)
    return actor.template.protocol.get(node.state.event) if actor and actor.template else None


def handled_messages(context: CheckContext) -> dict[Node, list[str]]:
    """For each state of an actor, the messages that it may be working on."""
    handled: dict[Node, list[str]] = {}
    for actor in context.each(model.ActorDecl):
        openings: dict[str, list[Node]] = {}
        for edge in handlers(actor):
            if first := edge.find_target():
                openings.setdefault(edge.label, []).append(first)
        for message, firsts in openings.items():
            for node in reachable(firsts, _within_workflow):
                if not isinstance(node.state, model.Receive):
                    handled.setdefault(node, []).append(message)
    return handled


def _hops(node: Node) -> list[Hop]:
    exits = () if is_opaque(node) else node.exits
    return [(node, edge.label, target) for edge in exits if (target := edge.find_target())]


def _within_workflow(node: Node) -> list[Node]:
    return [] if isinstance(node.state, model.Receive | model.Reply) else [hop[2] for hop in _hops(node)]


def check_actors(context: CheckContext, handled: dict[Node, list[str]]) -> None:
    names = {actor.id[1:] for actor in context.each(model.ActorDecl) if actor not in context.unplaced_nodes}
    for send in context.each(model.Send):
        _check_address(context, send, names)
        if send.state.call and (message := message_of(send)) and message.at not in context.garbled:
            _check_call(context, send, message)
    for actor in context.each(model.ActorDecl):
        _check_template(context, actor)
    for receive in context.each(model.Receive):
        _check_receive(context, receive)
    for reply in context.each(model.Reply):
        _check_reply(context, reply, handled.get(reply, []))
    _check_call_cycles(context)


def _check_address(context: CheckContext, node: Node[model.Send], names: set[str]) -> None:
    state, at = node.state, (*node.state.at, "to")
    actor = node.addressee(state.to)
    if state.to is None:
        if actor is None:
            message = f"{name(node)} addresses self(), but is in no actor"
            context.error("SELF_OUTSIDE_ACTOR", node, at, message, "name a placement in `to`")
        if state.call:
            message = f"{name(node)} calls self(), and would wait for a reply that only it can give"
            context.error("SELF_CALL_FORBIDDEN", node, at, message, "use send or send_batch")
    elif node in context.unplaced_nodes:
        return  # Who is in sight depends on where the template is placed.
    elif actor is None and state.to in names:
        message = f"{name(node)} addresses {state.to!r}, which is placed out of its sight"
        fix = f"place {state.to!r} on a state around both, or on the chart"
        context.error("ACTOR_SCOPE_VIOLATION", node, at, message, fix)
    elif actor is None:
        message = f"{name(node)} addresses {state.to!r}, but no actor is placed under that name"
        fix = context.suggest(state.to, sorted(names), "place it under `actors`")
        context.error("INVALID_ACTOR_TARGET", node, at, message, fix)
    if actor and actor.template and state.event not in actor.template.protocol:
        context.error(
            "UNKNOWN_PROTOCOL_MESSAGE",
            node,
            (*state.at, "event"),
            f"{name(node)} sends {state.event!r}, which is not in the protocol of {actor.state.template}",
            context.suggest(state.event, actor.template.protocol, "add it to the protocol"),
        )


def _check_call(context: CheckContext, node: Node[model.Send], contract: model.Message) -> None:
    state = node.state
    calls = f"{name(node)} calls {state.event!r}"
    if state.batch:
        if contract.reply is None:
            has = "no reply" if contract.replies is None else "named replies"
            message = f"{calls} in a batch, but that message has {has} to collect"
            fix = "give the message a single `reply`, or use send_batch, or a map of calls"
            context.error("INVALID_CALL_BATCH_REPLY", node, (*state.at, "event"), message, fix)
        if state.target is None:
            message = f"{calls} in a batch, and has no `target`"
            context.error("INVALID_CALL_TARGET", node, state.at, message, "say where to go next in `target`")
    elif contract.replies is None:
        if state.target is None or state.transitions:
            message = f"{calls}, which has no named replies, so it needs `target` and no `transitions`"
            context.error("INVALID_CALL_TARGET", node, state.at, message, "say where to go next in `target`")
    else:
        faults = []
        if missing := [event for event in contract.replies if event not in state.transitions]:
            faults.append(f"has no transition for {listed(missing)}")
        if extra := [event for event in state.transitions if event not in contract.replies]:
            faults.append(f"routes {listed(extra)}, which it never replies")
        if state.target is not None:
            faults.append("has a `target`")
        if faults:
            message = f"{calls}, but {' and '.join(faults)}"
            fix = f"give it transitions for exactly {listed(contract.replies)}"
            context.error("INVALID_CALL_TRANSITIONS", node, (*state.at, "transitions"), message, fix)


def _check_template(context: CheckContext, actor: Node[model.ActorDecl]) -> None:
    wanted, first = actor.state.template, actor.initial
    if (
        actor.template is None
        and wanted
        and (*actor.document.at, "actor_templates", wanted) not in context.garbled
    ):
        context.error(
            "UNKNOWN_ACTOR_TEMPLATE",
            actor,
            (*actor.state.at, "template"),
            f"{name(actor)} is made from {wanted!r}, which is not under actor_templates",
            context.suggest(wanted, actor.document.actor_templates, "declare that template"),
        )
    elif first and not isinstance(first.state, model.Receive | model.Unreadable):
        message = f"{wanted} starts at {first.id!r}, but an actor starts by waiting for a message"
        fix = "make `initial` a receive state"
        context.error("ACTOR_INITIAL_NOT_RECEIVE", actor, actor.at("initial"), message, fix)


def _protocol(node: Node) -> dict[str, model.Message]:
    return node.namespace.template.protocol if node.namespace.template else {}


def _check_receive(context: CheckContext, node: Node[model.Receive]) -> None:
    protocol = _protocol(node)
    for event in node.state.on:
        if event not in protocol:
            context.error(
                "UNKNOWN_PROTOCOL_MESSAGE",
                node,
                (*node.state.at, "on", event),
                f"{name(node)} receives {event!r}, which is not in the protocol",
                context.suggest(event, protocol, "add it to the protocol"),
            )
    for opening in _hops(node):
        _check_workflow(context, opening)


def _check_workflow(context: CheckContext, opening: Hop) -> None:
    """Follow one message from the receive that accepts it, breadth first for a shortest witness."""
    receive, event, first = opening
    passed = reachable([first], _within_workflow)
    if back := next((node for node in passed if isinstance(node.state, model.Receive)), None):
        way = pairwise(way_to(back, passed))
        hops = [opening, *(next(hop for hop in _hops(one) if hop[2] is other) for one, other in way)]
        last, fix = hops[-1][0], "lead it to a reply state instead"
        message = f"{name(last)} goes back to {back.id!r} with {event!r} still unanswered"
        context.error("MISSING_REPLY", last, last.state.at, message, fix, show_hops(hops))
    elif not any(_may_reply(context, node) for node in passed):
        message = f"{name(receive)} accepts {event!r}, but no route leads from there to a reply"
        at = (*receive.state.at, "on", event)
        context.error("MISSING_REPLY", receive, at, message, "end the workflow with a reply state")


def _may_reply(context: CheckContext, node: Node) -> bool:
    """A state or a target that is already at fault may be the way to the reply."""
    at_fault = is_opaque(node) or node.state.at in context.garbled or len(_hops(node)) < len(node.exits)
    return at_fault or isinstance(node.state, model.Reply)


def _check_reply(context: CheckContext, node: Node[model.Reply], events: list[str]) -> None:
    state, target = node.state, node.sibling(node.state.target)
    if target and not isinstance(target.state, model.Receive | model.Unreadable):
        message = f"{name(node)} goes on to {target.id!r}, but after a reply an actor waits for a message"
        fix = "make `target` a receive state"
        context.error("REPLY_TARGET_NOT_RECEIVE", node, (*state.at, "target"), message, fix)
    protocol = _protocol(node)
    events = [event for event in events if event in protocol]
    if len(events) > 1:
        message = f"{name(node)} would answer {listed(events)}, and a reply state serves one message"
        fix = "give each message its own states, up to its own reply"
        context.error("AMBIGUOUS_REPLY_PATH", node, state.at, message, fix)
    elif events and protocol[events[0]].at not in context.garbled:
        _check_reply_contract(context, node, events[0], protocol[events[0]])


def _check_reply_contract(
    context: CheckContext, node: Node[model.Reply], event: str, contract: model.Message
) -> None:
    state = node.state
    answers, named, has_output = f"{name(node)} answers {event!r}", state.event, state.output is not UNSET
    if contract.replies is None and contract.reply is None:
        if named is not None or has_output:
            fix = "remove `event` and `output`, or declare a reply in the protocol"
            context.error("INVALID_VOID_REPLY", node, state.at, f"{answers}, whose reply is empty", fix)
    elif contract.replies is None:
        if named is not None or not has_output:
            message = f"{answers}, whose single reply has an output and no name"
            context.error("INVALID_SINGLE_REPLY", node, state.at, message, "give `output`, and no `event`")
    elif named not in contract.replies or not has_output:
        fault = "no output" if named in contract.replies else "no event" if named is None else repr(named)
        fix = f"give `output`, and as `event` {listed(contract.replies, 'or')}"
        context.error("INVALID_NAMED_REPLY", node, state.at, f"{answers} with {fault}", fix)


def _check_call_cycles(context: CheckContext) -> None:
    calls: dict[Node, dict[Node, Node[model.Send]]] = {}
    """For each actor: those that it calls, each with the first state that does."""
    for node in context.each(model.Send):
        if node.state.call and node.state.to is not None and node not in context.unplaced_nodes:
            caller, callee = node.actor, node.addressee(node.state.to)
            if caller and callee:
                calls.setdefault(caller, {}).setdefault(callee, node)
    for group in components(calls):
        if cycle := shortest_cycle(group[0], calls, group):
            hops = [(one, calls[one][other].state.event, other) for one, other in pairwise(cycle)]
            first, fix = calls[cycle[0]][cycle[1]], "turn one of these calls into a send"
            message = f"{name(cycle[0])} can end up waiting for its own reply, which is a deadlock"
            context.error("ACTOR_CALL_CYCLE", first, first.state.at, message, fix, show_hops(hops))
