"""A chart's Python types in a dry run, where they judge the scenario's data as they would in a real one.

Made-up data follows a type's schema and cannot know its validators, so they do not get to refuse it.
"""

import functools
import json

from msgspec import UNSET, UnsetType

from hyperchart._actions import contracts
from hyperchart._chart import model
from hyperchart._chart.schemas import mismatch
from hyperchart._errors import HyperchartError
from hyperchart._machine.arguments import bind_arguments
from hyperchart._program import Node, Program
from hyperchart._values import Json, encode


def arguments(program: Program, given: Json, *, made_up: bool) -> dict[str, Json]:
    try:
        return contracts.arguments(program.chart, given, program.directory)
    except HyperchartError:
        if not made_up:
            raise
        return bind_arguments(program.chart, given)


def takes(program: Program, node: Node, output: Json | UnsetType, event: str | None) -> bool:
    try:
        contracts.validated(node.output_schema(event), output, program.directory / node.base)
    except contracts.Refused:
        return False
    return True


class DryTypes:
    def __init__(self, program: Program, *, made_up: bool, repeatable: bool) -> None:
        self._program = program
        self.made_up = made_up
        """Whether made-up data has entered the run, and so may be in any value."""
        self._repeatable = repeatable
        """Whether equal values get equal defaults. A search could not tell a loop that draws new ids."""

    def reply(self, node: Node, event: str, output: Json | UnsetType, *, made_up: bool) -> Json | UnsetType:
        self.made_up |= made_up and output is not UNSET
        return self._value(node, node.output_schema(event), output, lenient=made_up)

    def value(self, node: Node, schema: model.Schema, value: Json | UnsetType) -> Json | UnsetType:
        return self._value(node, schema, value, lenient=self.made_up)

    def _value(
        self, node: Node, schema: model.Schema, value: Json | UnsetType, *, lenient: bool
    ) -> Json | UnsetType:
        try:
            found = _types(self._program).value(node, schema, value)
        except contracts.Refused:
            if not lenient or mismatch(schema, value):
                raise
            return value
        return found if found is value or value is UNSET else self._first(node, value, found, id(schema))

    def entry(self, node: Node, given: Json) -> dict[str, Json]:
        try:
            found: dict[str, Json] = self._first(node, given, _types(self._program).entry(node, given), 0)
            return found
        except HyperchartError:
            state = node.state
            if self.made_up and isinstance(state, model.Subchart):
                return bind_arguments(state.chart, given)
            if not self.made_up or any(mismatch(node.inputs[name], item) for name, item in given.items()):
                raise
            return dict(given)

    def _first(self, node: Node, given: Json, found: Json, schema: int) -> Json:
        if not self._repeatable:
            return found
        return json.loads(
            _results(self._program).setdefault((node.path, schema, encode(given)), encode(found))
        )


def _types(program: Program) -> contracts.Types:
    return contracts.Types(lambda: program.directory)


@functools.lru_cache(maxsize=1)
def _results(program: Program) -> dict[tuple[str, int, bytes], bytes]:
    """Kept outside the stage, which a search copies at every move."""
    return {}
