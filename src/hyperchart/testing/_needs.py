"""What a chart will ask of a value: which of its fields are read, and which schemas it must then fit.

A value is followed through bindings, messages, map items and outputs to every place where it arrives.
That is how a reply with no schema can still be made up so that the rest of the run works.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, assert_never

from msgspec import UNSET

from hyperchart._chart import model
from hyperchart._chart.refs import Ref, Template, Value, refs_in
from hyperchart._chart.schemas import EACH
from hyperchart._program import Node, Program
from hyperchart._program.edges import edges, handlers, receivers, workflow
from hyperchart._program.expressions import rendered

Holder: TypeAlias = tuple[Any, ...]
"""Something that holds a value: its kind, then the node and names that tell which one."""

TEXT, ANYWHERE = ("text",), ("anywhere",)
_COUNT = {"type": "integer", "minimum": 1}
_SETTINGS: dict[str, model.Schema] = {
    "until": {"type": "string", "format": "date-time"},
    "model": {"type": "string"},
}
_DEEPEST = 12
"""A loop may wrap a value once more each time round, so it is followed only this far."""


class Place(NamedTuple):
    holder: Holder
    path: tuple[str, ...] = ()

    def at(self, *keys: str) -> "Place":
        return Place(self.holder, (*self.path, *keys))


class Needs:
    def __init__(self, program: Program) -> None:
        self._flows: dict[Holder, list[tuple[tuple[str, ...], Place]]] = defaultdict(list)
        self.schemas: dict[Place, model.Schema] = {}
        """What a value must fit when it arrives at each place."""
        self._known: dict[tuple[Place, ...], Need] = {}
        for node in program.nodes.values():
            self._add(node)

    def of(self, *places: Place) -> "Need":
        if places not in self._known:
            self._known[places] = Need(self, places)
        return self._known[places]

    def flows(self, holder: Holder) -> Iterable[tuple[tuple[str, ...], Place]]:
        """Each part of the holder's value that is read, and where it goes."""
        return self._flows.get(holder, ())

    def _add(self, node: Node) -> None:
        for name, schema in node.inputs.items():
            self.schemas[Place(("input", node), (name,))] = schema
        for edge in edges(node):
            for entered in receivers(edge.target) if edge.transition.input else ():
                event = self._event(node, edge.event)
                self._flow(edge.source, edge.transition.input, Place(("input", entered)), event)
        for reader, value in rendered(node):
            self._flow(reader, value, Place(ANYWHERE))
        for name, setting in node.settings.items():
            self.schemas[Place(("setting", name))] = _SETTINGS.get(name, _COUNT)
            self._flow(node, setting, Place(("setting", name)))
        match state := node.state:
            case model.Map():
                self._flow(node, state.over, Place(("items", node)))
            case model.Final():
                if node.parent is node.chart and node.document.output is not UNSET:
                    self._flow(node, node.document.output, Place(("result", node.chart)))
            case model.Subchart():
                self._flow(node, state.args, Place(("args", node)))
                for name, argument in state.chart.args.items():
                    self.schemas[Place(("args", node), (name,))] = argument.schema
            case model.Send():
                self._add_send(node.of(model.Send))
            case model.ActorDecl():
                self._add_actor(node.of(model.ActorDecl))
            case model.ActionState() | model.Container() | model.Choice() | model.Receive() | model.Reply():
                pass
            case model.Chart() | model.Unreadable():
                pass
            case _:
                assert_never(state)

    def _event(self, node: Node, event: str | None) -> Holder:
        if isinstance(node.state, model.Send):
            return "reply", node.addressee(node.state.to), node.state.event, event
        return "event", node, event

    def _add_send(self, node: Node[model.Send]) -> None:
        state = node.state
        actor = node.addressee(state.to)
        message, result = Place(("message", actor, state.event)), Place(("result", node))
        self._flow(node, state.input, Place(("batch", node)) if state.batch else message)
        self._flows["batch", node].append(((EACH,), message))
        for event in (state.transitions or [None]) if state.call else ():
            self._flows[self._event(node, event)].append(((), result.at(EACH) if state.batch else result))

    def _add_actor(self, node: Node[model.ActorDecl]) -> None:
        assert node.template is not None
        self._flow(node, node.state.input, Place(("actor", node)))
        self.schemas[Place(("actor", node))] = node.template.input
        for edge in handlers(node):
            name, message = edge.label, node.template.protocol[edge.label]
            self.schemas[Place(("message", node, name))] = message.input
            for step in workflow(edge.target):
                if isinstance(step.state, model.Reply) and step.state.output is not UNSET:
                    place = Place(("reply", node, name, step.state.event))
                    self.schemas[place] = (message.replies or {}).get(step.state.event or "", message.reply)
                    self._flow(step, step.state.output, place)

    def _flow(self, reader: Node, value: Value, into: Place, event: Holder = ANYWHERE) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                self._flow(reader, item, into.at(key), event)
        elif isinstance(value, list):
            for item in value:
                self._flow(reader, item, into.at(EACH), event)
        for ref in refs_in(value) if isinstance(value, Ref | Template) else ():
            sink = Place(ANYWHERE) if ref.as_json else Place(TEXT) if isinstance(value, Template) else into
            if source := _source(reader, ref, event):
                sink = sink.at(EACH) if ref.selector == "join_result_of" else sink
                self._flows[source.holder].append(((*source.path, *ref.path), sink))


def _source(reader: Node, ref: Ref, event: Holder) -> Place | None:
    name = () if ref.target is None else (ref.target,)
    match ref.selector:
        case "result" | "join_result_of":
            return Place(("result", reader.find(ref.target or "")))
        case "arg":
            return Place(("args", reader.chart), name)
        case "input":
            return Place(("input", reader.declarer(ref.target)), name)
        case "item":
            return Place(("items", reader.enclosing_map(ref.target)), (EACH,))
        case "event":
            return Place(event)
        case "message_input":
            return Place(("message", reader.actor, ref.target))
        case "actor_input":
            return Place(("actor", reader.actor))
        case _:
            return None


class Need:
    """Everything that is asked of one value, at all the places that it reaches."""

    def __init__(self, needs: Needs, places: tuple[Place, ...]) -> None:
        self._needs = needs
        self.places = dict.fromkeys(places)
        self.fields: dict[str, None] = {}
        """The fields that are read; `EACH` among them if its items are."""
        pending = list(places)
        while pending:
            holder, path = pending.pop()
            for read, sink in needs.flows(holder):
                if len(read) > len(path):
                    if _leads_to(path, read):
                        self.fields[read[len(path)]] = None
                elif _leads_to(read, path):
                    onward = sink.at(*path[len(read) :])
                    if onward not in self.places and len(onward.path) <= _DEEPEST:
                        self.places[onward] = None
                        pending.append(onward)
        self.is_read = bool(self.fields) or len(self.places) > len(places)
        self.is_text = Place(TEXT) in self.places
        self.is_spread = any(holder[0] in ("items", "batch") and not path for holder, path in self.places)
        """Whether a map or a batch is made of it, so that its size shapes the run."""

    def field(self, key: str) -> "Need":
        return self._needs.of(*(place.at(key) for place in self.places if len(place.path) < _DEEPEST))

    def schemas(self) -> Iterator[tuple[model.Schema, tuple[str, ...]]]:
        """Each schema that it meets later, with the path within that schema to it."""
        for holder, path in self.places:
            for length in (0, 1)[: len(path) + 1]:
                if schema := self._needs.schemas.get(Place(holder, path[:length])):
                    yield schema, path[length:]


def _leads_to(start: tuple[str, ...], path: tuple[str, ...]) -> bool:
    return all(a == b or EACH in (a, b) for a, b in zip(start, path, strict=False))
