"""The arguments and outputs that a dry run makes up where it was given none."""

from collections.abc import Callable, Container, Iterable
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from hyperchart._chart import model
from hyperchart._chart.expressions import Ref
from hyperchart._chart.schemas import mismatch
from hyperchart._machine.calculation import Unknown
from hyperchart._program import Edge, Node, Program
from hyperchart._program.edges import events
from hyperchart._values import Json, encode
from hyperchart.testing._candidates import Candidates
from hyperchart.testing._dependence import Dependence
from hyperchart.testing._needs import Need, Needs
from hyperchart.testing._preview import Elsewhere, Preview
from hyperchart.testing._samples import Sampler, declared_kinds
from hyperchart.testing._uses import Holder, Place


class Made(NamedTuple):
    value: Json | UnsetType
    sound: bool = True
    """False if it may not fit what reads it, so that a failure over data proves nothing."""


def _statuses(node: Node, event: str | None) -> list[int]:
    """The exit statuses that give this event."""
    named = node.action.exit_events if isinstance(node.action, model.Script) else {}
    return [status for status, each in named.items() if each == event]


def exit_output(node: Node, event: str) -> Json | UnsetType:
    """The output of a command whose exit status gave this event."""
    statuses = _statuses(node, event)
    return {"exit_code": statuses[0], "stdout": "", "stderr": ""} if statuses else UNSET


def _schema(node: Node, event: str | None) -> model.Schema:
    if not (statuses := _statuses(node, event)):
        return node.output_schema(event)
    fields = {"exit_code": {"enum": statuses}, "stdout": {"type": "string"}, "stderr": {"type": "string"}}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _holders(node: Node, event: str) -> tuple[Holder, Holder]:
    """An output is read as the state's result, and as its event."""
    return ("result", node), ("event", node, event)


def unknown(reader: Node, ref: Ref) -> Json:
    raise Unknown


class FakeValues:
    def __init__(self, program: Program, size: int = 2, given: dict[str, Json] | None = None) -> None:
        """`given` are the run's arguments, unless they are to be made up."""
        self._program, self._given = program, given
        self._sampled: set[Node] = set()
        """The states, and the chart for its arguments, of whose values some that may matter are left out."""
        self._sampler = Sampler(size)
        self._preview = cache(lambda *holders: Preview(self.dependence, holders))
        self._candidates = cache(self._find_candidates)
        self.output = cache(self._make_output)
        self.outputs = cache(self._make_outputs)

    @cached_property
    def needs(self) -> Needs:
        return Needs(self._program, self._given)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self._program, self.needs)

    def _need(self, *holders: Holder) -> Need:
        return self.dependence.needs.of(*map(Place, holders))

    def kinds(self, place: Place) -> set[str]:
        """The types that schemas declare for a part of a reply or of the arguments."""
        (kind, node, *event), path = place
        if kind == "args":
            argument = self._program.chart.args.get(path[0]) if path else None
            return declared_kinds(argument.schema, path[1:]) if argument else set()
        found = [declared_kinds(_schema(node, each), path) for each in event or events(node)]
        return set[str]().union(*found) if all(found) and event != [None] else set()

    def is_exhaustive(self, holder: Holder) -> bool:
        """Whether the values tried for it stand for all that tests against constants can tell apart."""
        for event in () if holder[0] == "args" else events(holder[1]):
            self.outputs(holder[1], event)
        return holder[1] not in self._sampled and holder[2:] != (None,)

    def _distinct(self, groups: Iterable[list[Made]], preview: Preview) -> list[Made]:
        """Of each group, those that steer in different ways. Any on which an expression fails come last."""
        found: dict[bytes, Made] = {}
        for group in groups:
            kinds: dict[bytes, Made] = {}
            for made in sorted(group, key=lambda made: preview.failures(made.value, unknown)):
                kinds.setdefault(preview.signature(made.value), made)
            for made in (*kinds.values(), *group[:1] * (len(found) > 0)):
                found.setdefault(encode(made.value), made)
        return list(found.values())

    def _changes(self, node: Node, event: str, base: Made) -> list[Made]:
        schema, candidates = _schema(node, event), Candidates(self._sampler)
        holders = _holders(node, event)
        values = candidates.of(schema, self._need(*holders), base.value, node.id)
        if candidates.sampled:
            extremes = self._preview(*holders).extremes(base.value, values[:100])
            values += [value for value in extremes if not mismatch(schema, value)]
        if not (candidates.exhaustive and base.sound):
            self._sampled.add(node)
        return [base, *(Made(value, base.sound and schema is not None) for value in values[1:])]

    def best_outputs(
        self, node: Node[model.ActionState], event: str, elsewhere: Elsewhere, distance: Callable[[Edge], int]
    ) -> list[Made]:
        """The outputs with which the conditions ahead lead most directly to an end."""
        usual, holders = self.output(node, event), _holders(node, event)
        if usual.value is UNSET or not self._need(*holders).steers:
            return [usual]
        return _best(self._candidates(node, event), self._preview(*holders), elsewhere, distance)

    def _find_candidates(self, node: Node, event: str) -> list[Made]:
        changes = self._changes(node, event, self.output(node, event))
        return self._distinct([changes], self._preview(*_holders(node, event)))

    def best_arguments(self, distance: Callable[[Edge], int]) -> Made:
        """Likewise, but an argument that has a default keeps it."""
        usual, holder = self.arguments(), ("args", self._program.root)
        if not self._need(holder).steers:
            return usual
        kept = self._program.chart.defaults
        return _best(self._other_arguments(usual, kept), self._preview(holder), unknown, distance)[0]

    def _other_arguments(self, base: Made, kept: Container[str] = ()) -> list[Made]:
        chart, need = self._program.chart, self._need(("args", self._program.root))
        candidates, options = Candidates(self._sampler), []
        if not isinstance(base.value, dict):
            return [base]
        for name, value in base.value.items():
            schema = chart.args.get(name, model.Argument()).schema
            options.append([value] if name in kept else candidates.of(schema, need.field(name), value, name))
        found = [dict(zip(base.value, chosen, strict=True)) for chosen in candidates.combined(options)]
        if candidates.sampled:
            found += self._preview(("args", self._program.root)).extremes(base.value, found[:100])
        if not (candidates.exhaustive and base.sound):
            self._sampled.add(self._program.root)
        return [base, *(Made(each, base.sound) for each in found if not mismatch(chart.args_schema, each))]

    def _make_output(self, node: Node, event: str) -> Made:
        schema = node.output_schema(event)
        if event == model.FAILED:
            return Made(UNSET)
        need = self._need(*_holders(node, event))
        if isinstance(output := exit_output(node, event), dict):
            texts = {name: need.field(name).examples for name in ("stdout", "stderr")}
            return Made(output | {name: examples[0] for name, examples in texts.items() if examples})
        if schema is None and not need.is_read:
            return Made(UNSET)
        return Made(*self._sampler.make(schema, need, node.id))

    def _make_outputs(self, node: Node, event: str) -> list[Made]:
        """The usual output, then each variant of it that can change the run."""
        usual, holders = self.output(node, event), _holders(node, event)
        if usual.value is UNSET:
            return [usual]
        need, found = self._need(*holders), [usual]
        if exit_output(node, event) is UNSET:
            variants = self._sampler.variants(node.output_schema(event), need, usual.value, node.id)
            found += [Made(variant, usual.sound) for variant in variants]
        if not need.steers:
            return found
        return self._distinct((self._changes(node, event, each) for each in found), self._preview(*holders))

    def failures(self, node: Node[model.ActionState]) -> list[str]:
        """The messages of a failure that a condition of `on_error` looks for."""
        need = self._need(("event", node, None)).field("message")
        return [text for text in dict.fromkeys((*need.against, *need.nearby)) if isinstance(text, str)]

    def arguments(self, *, defaults: bool = True) -> Made:
        """A value for every argument that is declared or read: its default, or else one made up."""
        chart, need = self._program.chart, self._need(("args", self._program.root))
        values, sound, declared = {}, True, chart.defaults
        for name in {**chart.args, **need.fields}:
            argument = chart.args.get(name, model.Argument())
            default = declared.get(name, argument.default)
            # An untyped argument's default is all that is known of its type.
            if default is not UNSET and (defaults or argument.schema is None or not need.field(name).is_read):
                values[name] = default
            else:
                values[name], fits = self._sampler.make(argument.schema, need.field(name), name)
                if default is not UNSET and not fits:
                    values[name] = default
                sound &= fits or default is not UNSET
        if mismatch(chart.args_schema, values):
            return Made(*self._sampler.make(chart.args_schema, need, "args"))
        return Made(values, sound)

    def all_arguments(self) -> list[Made]:
        usual, full = self.arguments(), self.arguments(defaults=False)
        need, found = self._need(("args", self._program.root)), [usual, full]
        for name, value in full.value.items() if isinstance(full.value, dict) else ():
            schema = self._program.chart.args.get(name, model.Argument()).schema
            variants = self._sampler.variants(schema, need.field(name), value, name)
            found += [Made({**full.value, name: variant}, full.sound) for variant in variants]  # type: ignore[dict-item]
        return found

    def other_arguments(self) -> list[Made]:
        """More arguments, which take the conditions other ways."""
        holder = "args", self._program.root
        if not self._need(holder).steers:
            return []
        return self._distinct(map(self._other_arguments, self.all_arguments()[1:]), self._preview(holder))


def _best(
    found: list[Made], preview: Preview, elsewhere: Elsewhere, distance: Callable[[Edge], int]
) -> list[Made]:
    costs = [(preview.failures(v, elsewhere), preview.detour(v, elsewhere, distance)) for v, _ in found]
    least = min(costs)
    return [made for made, cost in zip(found, costs, strict=True) if cost == least]
