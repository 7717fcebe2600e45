"""Validating a value with the Python type that its schema names, which gives the value to store."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import UNSET, UnsetType, structs

from hyperchart import _usercode
from hyperchart._actions.faults import describe
from hyperchart._chart import model, schemas
from hyperchart._chart.schemas import PYTHON_TYPE, CompiledSchema
from hyperchart._errors import HyperchartError
from hyperchart._machine.arguments import bind_arguments, has_typed_arguments
from hyperchart._program import Node
from hyperchart._usercode import pytypes
from hyperchart._usercode.conversion import Converter, Unconvertible, converter_for
from hyperchart._values import Json, digest, require_json


class Refused(HyperchartError):
    """A value does not fit its schema. The message says why, and the caller says which value it is."""

    def __init__(self, why: str) -> None:
        super().__init__("INVALID_VALUE", why)


_REFUSALS = Exception, SystemExit
"""Whatever users' validators raise refuses the value."""


def _refused(error: BaseException) -> Refused:
    if isinstance(error, HyperchartError | Unconvertible):
        return Refused(getattr(error, "message", None) or str(error))
    return Refused(f"its validator raised {describe(error)}")


def converter_of(schema: model.Schema, directory: Path) -> Converter | None:
    """`directory` is that of the document with the schema in it."""
    known: dict[str, Converter | None] = schema.converters if type(schema) is CompiledSchema else {}
    if (folder := str(directory)) not in known:
        known[folder] = _load(schema, directory)
    return known[folder]


def _load(schema: model.Schema, directory: Path) -> Converter | None:
    if not isinstance(schema, dict) or not schemas.is_typed(schema):
        return None
    try:
        return converter_for(
            _usercode.contract_type(schema.get("contract") or schema[PYTHON_TYPE], directory)
        )
    except HyperchartError as error:
        if "contract" in schema:
            raise Refused(error.message) from None
        return None  # A type with no validators may be local to the program that started the run.


def deciding_type(schema: model.Schema, directory: Path) -> Converter | None:
    """The type that the schema was made from, if it can be loaded. It alone decides what fits."""
    return converter_of(schema, directory) if schemas.is_derived(schema) else None


def validated(schema: model.Schema, value: Json | UnsetType, directory: Path) -> Json | UnsetType:
    """The value to store. Without a Python type, that is the value as it was given. Raises `Refused`."""
    try:
        if (converter := deciding_type(schema, directory)) is None:
            if why := schemas.mismatch(schema, value):
                raise Refused(why)
            if (converter := converter_of(schema, directory)) is None:
                return value
        if (stored := converter.validated(None if value is UNSET else value)) is not value:
            require_json(stored, "the validated value")
        return UNSET if value is UNSET and stored is None else stored
    except _REFUSALS as error:
        is_absent = value is UNSET and isinstance(error, Unconvertible)
        raise Refused("there is no output") if is_absent else _refused(error) from None


def returned(converter: Converter, value: object) -> Json:
    """`validated`, for what a function returned."""
    try:
        return converter.returned(value)
    except _REFUSALS as error:
        raise _refused(error) from None


def repeats(
    schema: model.Schema, stored: Json, given: Json, directory: Path, original: object = None
) -> bool:
    """Whether giving this value again means the one that is stored."""
    if digest(stored) == digest(given):
        return True
    try:
        converter = converter_of(schema, directory)
        return converter is not None and converter.repeats(stored, given, original)
    except _REFUSALS:
        return False


def arguments(chart: model.Chart, given: Json, directory: Path) -> dict[str, Json]:
    """The arguments to store for a chart. Raises `INVALID_ARGUMENTS`."""
    try:
        if isinstance(given, dict) and (converter := deciding_type(chart.args_schema, directory)):
            _refuse_unknown(chart, converter.kind, given)
            values = given
        else:
            values = bind_arguments(chart, given)
            for name, argument in chart.args.items():
                if (
                    name in values
                    and schemas.is_typed(argument.schema)
                    and not schemas.is_field(argument.schema)
                ):
                    values[name] = _named(name, argument.schema, values[name], directory)
        if schemas.is_typed(chart.args_schema):
            values = validated(chart.args_schema, values, directory)  # type: ignore[assignment]
        if not isinstance(values, dict):
            raise Refused("their type must give an object")
        return values
    except Refused as error:
        raise _wrong_arguments(chart, error) from None


def repeats_arguments(
    chart: model.Chart, stored: dict[str, Json], given: dict[str, Json], directory: Path, original: object
) -> bool:
    """An argument that an edit has added since makes no difference."""
    now = arguments(chart, given, directory)
    if schemas.is_typed(chart.args_schema) and repeats(chart.args_schema, stored, given, directory, original):
        return True
    for name, value in stored.items():
        schema = chart.args.get(name, model.Argument()).schema
        if name not in now or not (
            digest(value) == digest(now[name])
            or (
                schemas.has_contract(schema)
                and name in given
                and repeats(schema, value, given[name], directory)
            )
        ):
            return False
    return True


def require_readable(chart: model.Chart, stored: dict[str, Json], directory: Path) -> None:
    """Refuse a chart that cannot take the arguments that a run has stored."""
    try:
        if converter := deciding_type(chart.args_schema, directory):
            converter.read(stored)
            return
    except _REFUSALS as error:
        raise _wrong_arguments(chart, _refused(error)) from None
    try:
        bind_arguments(chart, stored)
    except HyperchartError:
        if not has_typed_arguments(chart) or not _contracts_take(chart, stored, directory):
            raise


def _contracts_take(chart: model.Chart, stored: dict[str, Json], directory: Path) -> bool:
    """The keywords beside a contract judged the value as it was given, and need not fit what is stored."""
    typed = {
        name: each
        for name, each in chart.args.items()
        if name in stored and schemas.has_contract(each.schema)
    }
    plain = {name: model.Argument() if name in typed else each for name, each in chart.args.items()}
    whole = None if schemas.has_contract(chart.args_schema) else chart.args_schema
    try:
        bind_arguments(structs.replace(chart, args=plain, args_schema=whole), stored)
        for schema, value in (
            *((each.schema, stored[name]) for name, each in typed.items()),
            (chart.args_schema, stored),
        ):
            if converter := converter_of(schema, directory):
                converter.read(value)
    except _REFUSALS:
        return False
    return True


def _wrong_arguments(chart: model.Chart, why: Refused) -> HyperchartError:
    return HyperchartError("INVALID_ARGUMENTS", f"wrong arguments for '{chart.id}': {why.message}")


def _refuse_unknown(chart: model.Chart, kind: Any, given: dict[str, Json]) -> None:
    """A model ignores a misspelt argument, which would silently leave a default in force."""
    record = pytypes.record_of(kind)
    if record is None or chart.args_schema.get("additionalProperties") is not False:
        return
    known = {key for field in pytypes.fields(record).values() for key in (*field.keys, field.dumped_as)}
    hooks = getattr(getattr(record, "__pydantic_decorators__", None), "model_validators", {})
    if any(hook.info.mode != "after" for hook in hooks.values()):
        return  # It sees the arguments before the fields do, and may take any name.
    if unknown := sorted(given.keys() - known):
        from difflib import get_close_matches

        near = get_close_matches(unknown[0], known - given.keys(), 1)
        hint = f"is it a typo for '{near[0]}'?" if near else f"it takes {', '.join(chart.args) or 'none'}"
        raise Refused(f"there is no argument '{unknown[0]}'; {hint}")


def _named(name: str, schema: model.Schema, value: Json, directory: Path) -> Json:
    try:
        return validated(schema, value, directory)
    except Refused as error:
        raise Refused(f"'{name}' is invalid: {error.message}") from None


def inputs(declared: dict[str, model.Schema], given: dict[str, Json], directory: Path) -> dict[str, Json]:
    """The inputs to store for a state. They are the fields of one record, or have a type each."""
    first = next(iter(declared.values()))
    if schemas.is_field(first):
        if converter := converter_of(first, directory):
            try:
                return converter.validated(given)  # type: ignore[no-any-return]
            except _REFUSALS as error:
                raise _refused(error) from None
        for name, value in given.items():
            if why := schemas.mismatch(declared[name], value):
                raise Refused(f"'{name}' is invalid: {why}")
        return given
    return {name: _named(name, declared[name], value, directory) for name, value in given.items()}


class Types:
    """Runs a chart's types for the machine, which runs no user code itself."""

    def __init__(self, chart_dir: Callable[[], Path]) -> None:
        self._chart_dir = chart_dir
        self._folders: dict[str, Path] = {}

    def _folder(self, base: str) -> Path:
        return self._folders.get(base) or self._folders.setdefault(base, self._chart_dir() / base)

    def value(self, node: Node, schema: model.Schema, value: Json | UnsetType) -> Json | UnsetType:
        return validated(schema, value, self._folder(node.base))

    def entry(self, node: Node, given: Json) -> dict[str, Json]:
        state = node.state
        if isinstance(state, model.Subchart):
            return arguments(state.chart, given, self._folder(node.inner_base))
        try:
            return inputs(node.inputs, given, self._folder(node.base))
        except Refused as error:
            message = f"the input of '{node.path}' is invalid: {error.message}"
            raise HyperchartError("INVALID_INPUT", message) from None
