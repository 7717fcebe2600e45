"""The arguments and outputs that a dry run makes up where it was given none."""

from functools import cached_property
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from hyperchart._chart import model
from hyperchart._chart.schemas import mismatch
from hyperchart._program import Node, Program
from hyperchart._values import Json
from hyperchart.testing._needs import Needs, Place
from hyperchart.testing._samples import Sampler


class Made(NamedTuple):
    value: Json | UnsetType
    sound: bool = True
    """False if it may not fit what reads it, so that a failure over data proves nothing."""


def exit_output(node: Node[model.ActionState], event: str) -> Json | UnsetType:
    """The output of a command whose exit status gave this event."""
    action = node.state.action
    for status, named in action.exit_events.items() if isinstance(action, model.Script) else ():
        if named == event:
            return {"exit_code": status, "stdout": "", "stderr": ""}
    return UNSET


class FakeValues:
    def __init__(self, program: Program, size: int = 2) -> None:
        self._program = program
        self._sampler = Sampler(size)
        self._outputs: dict[tuple[Node, str], Made] = {}

    @cached_property
    def _needs(self) -> Needs:
        return Needs(self._program)

    def output(self, node: Node[model.ActionState], event: str) -> Made:
        if (node, event) not in self._outputs:
            self._outputs[node, event] = self._output(node, event)
        return self._outputs[node, event]

    def _output(self, node: Node[model.ActionState], event: str) -> Made:
        schema = node.state.action.reply
        if event == model.FAILED or (output := exit_output(node, event)) is not UNSET:
            return Made(UNSET if event == model.FAILED else output)
        need = self._needs.of(Place(("result", node)), Place(("event", node, event)))
        if schema is None and not need.is_read:
            return Made(UNSET)
        return Made(*self._sampler.make(schema, need, node.id))

    def outputs(self, node: Node[model.ActionState], event: str) -> list[Made]:
        """The usual output, then each variant of it that can change the run."""
        usual = self.output(node, event)
        if usual.value is UNSET or exit_output(node, event) is not UNSET:
            return [usual]
        need = self._needs.of(Place(("result", node)), Place(("event", node, event)))
        variants = self._sampler.variants(node.state.action.reply, need, usual.value, node.id)
        return [usual, *(Made(variant, usual.sound) for variant in variants)]

    def arguments(self, *, defaults: bool = True) -> Made:
        """A value for every argument that is declared or read: its default, or else one made up."""
        chart, need = self._program.chart, self._needs.of(Place(("args", self._program.root)))
        values, sound = {}, True
        for name in {**chart.args, **need.fields}:
            argument = chart.args.get(name, model.Argument())
            default = argument.default
            if default is UNSET and isinstance(argument.schema, dict):
                default = argument.schema.get("default", UNSET)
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
        need, found = self._needs.of(Place(("args", self._program.root))), [usual, full]
        for name, value in full.value.items() if isinstance(full.value, dict) else ():
            schema = self._program.chart.args.get(name, model.Argument()).schema
            variants = self._sampler.variants(schema, need.field(name), value, name)
            found += [Made({**full.value, name: variant}, full.sound) for variant in variants]  # type: ignore[dict-item]
        return found
