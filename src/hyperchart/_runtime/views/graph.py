"""A chart as boxes and arrows."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from hyperchart._chart import model
from hyperchart._program import Node, Program

EdgeKind: TypeAlias = Literal[
    "event", "next", "done", "failed", "deadline", "error", "conflict", "send", "wait"
]


class Box(Struct, frozen=True, kw_only=True):
    """A state, or an actor under its owner."""

    path: str
    id: str
    parent: str
    """The path of the box around it; empty at the top."""
    kind: str
    """agent, script, function, user, wait, compound, parallel, map, subchart, final, failed, actor, pool,
    send, send_batch, call, call_batch, receive or reply."""
    detail: str = ""
    """What it runs or sends, in a few words."""
    initial: str | None = None
    """The path of the child that it starts in."""
    guarded: bool = False


class Arrow(Struct, frozen=True):
    """`send` and `wait` lead from a state to the actor that it sends to or calls; the rest move the chart."""

    source: str
    target: str
    kind: EdgeKind
    label: str = ""


class Graph(Struct, frozen=True, kw_only=True):
    chart: str
    initial: str | None
    states: tuple[Box, ...]
    """Parents first, in the order written."""
    edges: tuple[Arrow, ...]


def graph_of(program: Program) -> Graph:
    """A chart with mistakes is drawn too, without the edges that lead nowhere."""
    nodes = [node for node in program.nodes.values() if node.parent]
    return Graph(
        chart=program.chart.id,
        initial=program.root.initial.path if program.root.initial else None,
        states=tuple(map(_box, nodes)),
        edges=tuple(
            Arrow(node.path, target.path, kind, label)
            for node in nodes
            for target, kind, label in _exits(node)
            if target
        ),
    )


def _box(node: Node[Any]) -> Box:
    return Box(
        path=node.path,
        id=node.id,
        parent=node.parent.path if node.parent else "",
        kind=kind_of(node),
        detail=_detail(node.state),
        initial=node.initial.path if node.initial else None,
        guarded=getattr(node.state, "validate", None) is not None,
    )


def kind_of(node: Node[Any]) -> str:
    match state := node.state:
        case model.ActionState():
            return state.action.kind
        case model.Final():
            return "failed" if state.outcome == "failed" else "final"
        case model.ActorDecl():
            return "actor" if state.pool is None else "pool"
        case model.Send():
            return ("call" if state.call else "send") + "_batch" * state.batch
        case _:
            return type(state).__name__.lower()


def _detail(part: object) -> str:
    match part:
        case model.ActionState():
            return _detail(part.action)
        case model.Agent() | model.Function():
            return part.name
        case model.Script():
            return " ".join((part.command, *part.args))
        case model.Wait():
            return _delay(part.delay_ms)
        case model.Map(concurrency=int(limit)):
            return f"{limit} at a time"
        case model.Subchart():
            return part.chart.id
        case model.ActorDecl():
            return part.template if part.pool is None else f"{part.pool} x {part.template}"
        case model.Send() | model.Reply():
            return part.event or ""
        case _:
            return ""


def _delay(ms: int) -> str:
    units = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000))
    return next((f"{ms // size}{unit}" for unit, size in units if ms and not ms % size), f"{ms}ms")


def _exits(node: Node[Any]) -> Iterator[tuple[Node[Any] | None, EdgeKind, str]]:
    state, sibling = node.state, node.sibling
    for event, transition in getattr(state, "transitions", {}).items():
        yield sibling(transition.target), "event", event
    yield sibling(getattr(state, "on_done", None)), "done", "done"
    match state:
        case model.ActionState():
            if after := state.after:
                yield sibling(after.target), "deadline", f"after {_delay(after.delay_ms)}"
            if state.on_error:
                yield sibling(state.on_error.target), "error", "error"
        case model.Map(on_conflict=str(resolver)):
            yield node.children.get(resolver), "conflict", "merge conflict"
        case model.Subchart():
            yield sibling(state.on_failed), "failed", "failed"
        case model.Send():
            yield sibling(state.target), "next", ""
            yield node.addressee(state.to), "wait" if state.call else "send", state.event
        case model.Receive():
            yield from ((sibling(target), "event", event) for event, target in state.on.items())
        case model.Reply():
            yield sibling(state.target), "next", ""
