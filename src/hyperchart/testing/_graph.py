"""Where control can go from each state, and what each state reads."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import UNSET

from hyperchart._chart import model
from hyperchart._chart.refs import Ref, Value, refs_in
from hyperchart._machine.decisions import reentry
from hyperchart._program import Node, Route


class Edge(NamedTuple):
    target: Node[Any]
    how: Literal["plain", "event", "deadline", "error", "conflict"] = "plain"
    event: str | None = None
    route: Route | None = None


def edges(node: Node[Any]) -> Iterator[Edge]:
    state, parent = node.state, node.parent
    if isinstance(state, model.ActionState):
        yield from (_taking(route, "event", event) for event, route in node.routes.items())
        if state.on_error:
            yield _taking(Route(node, state.on_error), "error", None)
        if state.after:
            yield Edge(_sibling(node, state.after.target), "deadline")
    elif isinstance(state, model.Send) and state.target is None:
        yield from (_taking(node.routes[event], "event", event) for event in state.transitions)
    elif isinstance(state, model.Send | model.Reply):
        yield Edge(_sibling(node, state.target))
    elif isinstance(state, model.Receive):
        yield from (Edge(_sibling(node, target), event=message) for message, target in state.on.items())
    elif isinstance(state, model.Final):
        assert parent is not None
        owner = parent.parent if parent.parent and isinstance(parent.parent.state, model.Parallel) else parent
        failing = isinstance(owner.state, model.Subchart) and state.outcome == "failed"
        if target := owner.state.on_failed if failing else getattr(owner.state, "on_done", None):
            yield Edge(_sibling(owner, target))
        if isinstance(owner.state, model.Map) and owner.state.on_conflict:
            yield Edge(owner.children[owner.state.on_conflict], "conflict")
    else:
        starts = node.children.values() if isinstance(state, model.Parallel) else [node.initial]
        yield from (Edge(start) for start in starts if start)
        if isinstance(state, model.Map) or (isinstance(state, model.Parallel) and not node.children):
            yield Edge(_sibling(node, state.on_done))


def _taking(route: Route, how: Literal["event", "error"], event: str | None) -> Edge:
    return Edge(_sibling(route.source, route.transition.target), how, event, route)


def _sibling(node: Node[Any], id: str | None) -> Node[Any]:
    sibling = node.sibling(id)
    assert sibling is not None  # The chart was compiled.
    return sibling


def workflow(start: Node[Any]) -> list[Node[Any]]:
    """The states that an actor can pass through from this one until it has replied."""
    found = {start: None}
    pending = [start]
    while pending:
        if not isinstance((node := pending.pop()).state, model.Reply):
            fresh = dict.fromkeys(edge.target for edge in edges(node) if edge.target not in found)
            found |= fresh
            pending += fresh
    return list(found)


def handlers(placement: Node[Any]) -> Iterator[tuple[str, Node[Any]]]:
    """Each message that an actor receives, with a state that starts to handle it."""
    for node in placement.children.values():
        if isinstance(node.state, model.Receive):
            yield from ((message, placement.children[target]) for message, target in node.state.on.items())


def requested(node: Node[model.ActionState]) -> Iterator[Value]:
    """Everything that is rendered for an action and its guard."""
    yield reentry(node)
    for part in filter(None, (node.state.action, node.state.validate)):
        yield [artifact.path for artifact in part.artifacts.values()]
        if isinstance(part, model.Agent):
            yield [part.task, *part.reads]
        elif isinstance(part, model.Script):
            yield [part.stdin, *part.env.values()]
        elif isinstance(part, model.User):
            yield part.prompt
        elif isinstance(part, model.Function | model.ImportGuard):
            yield part.args


def notice(final: Node[model.Final]) -> tuple[Node[Any], Value]:
    """What a final's `notify` renders, and the state that it reads as."""
    if (notify := final.state.notify) is None:
        return final, None
    return (final.find(notify.scope) if notify.scope else None) or final, [notify.prompt, *notify.artifacts]


def reads(node: Node[Any]) -> Iterator[tuple[Node[Any], Ref]]:
    """Each ref that is read at this state or on leaving it, with the state that it is written in."""
    state = node.state
    values: list[tuple[Node[Any], Value]] = [(actor, actor.state.input) for actor in node.actors.values()]
    values += [(edge.route.source, edge.route.transition.input) for edge in edges(node) if edge.route]
    if isinstance(state, model.ActionState):
        values.append((node, list(requested(node))))
    elif isinstance(state, model.Final):
        values.append(notice(node))
        if node.parent is node.chart and (output := node.document.output) is not UNSET:
            values.append((node, output))
    else:
        fields = (getattr(state, name, UNSET) for name in _READ_FIELDS.get(type(state), ()))
        values += [(node, value) for value in fields if value is not UNSET]
    return ((reader, ref) for reader, value in values for ref in refs_in(value))


_READ_FIELDS: dict[type, list[str]] = {
    model.Map: ["over"],
    model.Send: ["input"],
    model.Reply: ["output"],
    model.Subchart: ["args"],
}
