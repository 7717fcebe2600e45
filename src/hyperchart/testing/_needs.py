"""What a chart will ask of a value: which of its fields are read, and which schemas it must then fit.

A value is followed through bindings, messages, map items and outputs to every place where it arrives.
That is how a reply with no schema can still be made up so that the rest of the run works.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import permutations
from typing import Literal, assert_never

from msgspec import UNSET

from hyperchart._chart import model
from hyperchart._chart.expressions import Binary, Constant, Expr, Index, walk
from hyperchart._chart.refs import Ref, Template, Value
from hyperchart._chart.schemas import EACH
from hyperchart._machine.calculation import Read, Unknown
from hyperchart._program import Edge, Node, Program
from hyperchart._program.edges import edges, handlers, receivers, workflow
from hyperchart._program.expressions import rendered
from hyperchart._values import Json
from hyperchart.testing._uses import Holder, Place, Use, UseFinder, literals

TEXT, ANYWHERE = ("text",), ("anywhere",)
_COUNT = {"type": "integer", "minimum": 1}
_SETTINGS: dict[str, model.Schema] = {
    "until": {"type": "string", "format": "date-time"},
    "model": {"type": "string"},
}
DEEPEST = 12
"""A loop may wrap a value once more each time round, so it is followed only this far."""


@dataclass(eq=False)
class Formula:
    """An expression that does more than copy a value."""

    reader: Node
    expr: Expr
    event: Holder
    into: Place
    role: Literal["condition", "size", "time", "value"]
    edge: Edge | None = None
    """The edge that a condition belongs to."""
    steers: bool = False
    nearby: list[Json] = field(default_factory=list)
    """The constants of the expressions before and after it."""


class Needs:
    def __init__(self, program: Program, given: dict[str, Json] | None = None) -> None:
        self.given = given
        """The run's arguments, unless they are made up."""
        self.formulas: list[Formula] = []
        self.uses: list[tuple[Use, Formula]] = []
        self.literals: dict[Holder, list[Json]] = defaultdict(list)
        """The numbers and texts that the chart spells out for each holder."""
        self.flows: dict[Holder, list[tuple[tuple[str, ...], Place]]] = defaultdict(list)
        """Each part of a holder's value that is read, and where it goes."""
        self.schemas: dict[Place, model.Schema] = {}
        """What a value must fit when it arrives at each place."""
        self.of = cache(lambda *places: Need(self, places))
        """What is asked of the value at these places."""
        for node in program.nodes.values():
            self._add(node)

    def _add(self, node: Node) -> None:
        for name, schema in node.inputs.items():
            self.schemas[Place(("input", node), (name,))] = schema
            self.literals["input", node] += literals(
                schema.get("default") if isinstance(schema, dict) else None
            )
        for edge in edges(node):
            if edge.condition is not None:
                event, nowhere = self._event(node, edge.event), Place(ANYWHERE)
                self._compute(
                    Formula(edge.source, edge.condition, event, nowhere, "condition", edge), nowhere
                )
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
        self.flows["batch", node].append(((EACH,), message))
        for event in (state.transitions or [None]) if state.call else ():
            self.flows[self._event(node, event)].append(((), result.at(EACH) if state.batch else result))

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
        elif isinstance(value, Template):
            for part in value.parts:
                if isinstance(part, Ref) and part.default is None:
                    self._copy(reader, part, Place(TEXT), event)
                if not isinstance(part, str) and (into.holder != ANYWHERE or not _is_copy(part)):
                    self._compute(Formula(reader, part, event, into, _role(into)), Place(TEXT))
        elif isinstance(value, Expr):
            if isinstance(value, Ref):
                self._copy(reader, value, into, event)
            shown = into.holder == ANYWHERE and isinstance(value, Ref) and value.default is None
            if not (shown or _is_copy(value)) or into.holder[0] == "setting":
                self._compute(Formula(reader, value, event, into, _role(into)), into)
        else:
            self.literals[into.holder] += literals(value)

    def _copy(self, reader: Node, ref: Ref, into: Place, event: Holder) -> None:
        if source := source_of(reader, ref, event):
            sink = Place(ANYWHERE) if ref.as_json else into
            sink = sink.at(EACH) if ref.selector == "join_result_of" else sink
            self.flows[source.holder].append(((*source.path, *ref.path), sink))

    def _compute(self, formula: Formula, sink: Place) -> None:
        """`sink` is where a value goes that the expression only selects or filters."""
        reader, condition = formula.reader, formula.role == "condition"
        self.formulas.append(formula)
        finder = UseFinder(lambda ref: source_of(reader, ref, formula.event), self.fixed(reader))
        if condition:
            finder.use(formula.expr, "boolean", against=())
        else:
            counted = sink.holder[0] == "setting" and sink.holder[1] not in _SETTINGS
            for place in finder.use(formula.expr, "integer" if counted else None):
                self._send(place, sink)
        for use in finder.uses:
            self._send(use.place, Place(("use", len(self.uses))))
            self.uses.append((use, formula))

    def _send(self, source: Place, sink: Place) -> None:
        holder, path = source
        if holder[0] == "joined":
            holder, path, sink = holder[1].holder, holder[1].path + path[1:], sink if path else sink.at(EACH)
        self.flows[holder].append((path, sink))

    def fixed(self, reader: Node) -> Read:
        """Reads what is the same in every run: the arguments that were given."""

        def read(ref: Ref) -> Json:
            if ref.selector != "arg" or reader.chart.parent is not None or self.given is None:
                raise Unknown
            return select(self.given, ref.path if ref.target is None else (ref.target, *ref.path))

        return read

    def constants(self, expr: Expr) -> list[Json]:
        """The numbers and texts that an expression holds, with the given arguments that it names."""
        parts = list(walk(expr))
        fields = {id(part.key) for part in parts if isinstance(part, Index)}
        found = [part.value for part in parts if isinstance(part, Constant) and id(part) not in fields]
        found += [-n for n in found if isinstance(n, int | float) and "-" in str(expr)]
        named = [ref.target for ref in parts if isinstance(ref, Ref) and ref.selector == "arg"]
        return list(literals(found + [(self.given or {}).get(name or "") for name in named]))[:50]


def select(value: Json, path: tuple[str, ...]) -> Json:
    """Raises `Unknown` if it is not there."""
    for key in path:
        if not isinstance(value, dict) or key not in value:
            raise Unknown
        value = value[key]
    return value


def _is_copy(expr: Expr) -> bool:
    plain = ("arg", "result", "input", "item", "event", "message_input", "actor_input", "self")
    return isinstance(expr, Ref) and expr.selector in plain and not expr.as_json and expr.default is None


def _role(into: Place) -> Literal["size", "time", "value"]:
    if into.holder[0] == "setting":
        return "size" if into.holder[1] in ("retries", "concurrency") else "time"
    return "size" if into.holder[0] in ("items", "batch") and not into.path else "value"


def source_of(reader: Node, ref: Ref, event: Holder) -> Place | None:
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
            for read, sink in needs.flows.get(holder, ()):
                if len(read) > len(path):
                    if leads_to(path, read):
                        self.fields[read[len(path)]] = None
                elif leads_to(read, path):
                    onward = sink.at(*path[len(read) :])
                    if onward not in self.places and len(onward.path) <= DEEPEST:
                        self.places[onward] = None
                        pending.append(onward)
        self.is_read = bool(self.fields) or len(self.places) > len(places)
        self.is_text = Place(TEXT) in self.places
        self.is_spread = any(holder[0] in ("items", "batch") and not path for holder, path in self.places)
        """Whether a map or a batch is made of it, so that its size shapes the run."""

    @cached_property
    def _uses(self) -> list[tuple[Use, Formula]]:
        return [
            self._needs.uses[holder[1]] for holder, path in self.places if holder[0] == "use" and not path
        ]

    @cached_property
    def kinds(self) -> list[str]:
        """The types that expressions take it for. A bare test comes last, since any type will do for it."""
        return sorted((use.kind for use, _ in self._uses if use.kind), key=lambda kind: kind == "boolean")

    @cached_property
    def examples(self) -> list[str]:
        return [use.example for use, _ in self._uses if use.example is not UNSET]

    @cached_property
    def size(self) -> int:
        return max((use.size for use, _ in self._uses), default=0)

    @cached_property
    def steers(self) -> bool:
        """Whether it, or a part of it, can change how a run goes on."""
        return any(formula.steers for _, formula in self._uses) or any(
            self.field(key).steers for key in self.fields
        )

    @cached_property
    def against(self) -> list[Json]:
        """The constants that it is directly compared with."""
        return [value for use, formula in self._uses if formula.steers for value in use.against or ()]

    @cached_property
    def is_tested_bare(self) -> bool:
        return any(use.against == () for use, _ in self._uses)

    @cached_property
    def nearby(self) -> list[Json]:
        """Constants that may matter to it, if it steers in some other way than by a direct comparison."""
        found: list[Json] = []
        for use, formula in self._uses:
            if formula.steers and use.against is None:
                own = [*self._needs.constants(formula.expr), *formula.nearby]
                numbers = [n for n in dict.fromkeys(own) if not isinstance(n, str) and abs(n) < 1e15][:3]
                if any(isinstance(part, Binary) for part in walk(formula.expr)):
                    for a, b in permutations(numbers, 2):
                        own += a + b, a - b, a * b, a // b if b else 0
                found += *own, 1
        return list(dict.fromkeys(found))

    def field(self, key: str) -> "Need":
        return self._needs.of(*(place.at(key) for place in self.places if len(place.path) < DEEPEST))

    def schemas(self) -> Iterator[tuple[model.Schema, tuple[str, ...]]]:
        """Each schema that it meets later, with the path within that schema to it."""
        for holder, path in self.places:
            for length in (0, 1)[: len(path) + 1]:
                if schema := self._needs.schemas.get(Place(holder, path[:length])):
                    yield schema, path[length:]


def leads_to(start: tuple[str, ...], path: tuple[str, ...]) -> bool:
    return all(a == b or EACH in (a, b) for a, b in zip(start, path, strict=False))
