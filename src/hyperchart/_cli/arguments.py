"""From what is typed to JSON values: a run's arguments, and the fields of an answer."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import click
from msgspec import UNSET

from hyperchart._chart import model
from hyperchart._chart.schemas import branches, mismatch
from hyperchart._cli import console
from hyperchart._errors import HyperchartError
from hyperchart._service.files import data_in, json_in, split_pairs
from hyperchart._values import Json

_KINDS = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


argument_options = console.options(
    click.option("--arg", "pairs", multiple=True, metavar="NAME=VALUE", help="One argument of the chart."),
    click.option("--args-json", metavar="JSON", help="Arguments, as an object."),
    click.option("--args-file", type=Path, metavar="FILE", help="Arguments, from a YAML or JSON file."),
)
"""They give the parameters of `run_arguments`."""


def run_arguments(
    chart: model.Chart, pairs: Sequence[str], args_json: str | None, args_file: Path | None
) -> dict[str, Json]:
    """The file's arguments, then `--args-json`, then each `--arg`; a later one wins."""
    args: dict[str, Json] = {}
    if args_file is not None:
        args |= _object(data_in(args_file, "INVALID_ARGUMENTS"), str(args_file))
    if args_json is not None:
        args |= _object(json_in(args_json, "--args-json", "INVALID_ARGUMENTS"), "--args-json")
    for name, typed in split_pairs(pairs, "--arg", "NAME=VALUE").items():
        args[name] = _argument(chart, name, typed)
    # An undeclared argument is no error, but a misspelt one would silently leave a default in force.
    declared = {*chart.args, *fields_of(chart.args_schema)}
    for name in args:
        if name not in declared and (near := get_close_matches(name, declared - args.keys(), 1)):
            console.note(f"warning: '{chart.id}' declares no argument {name!r}; did you mean '{near[0]}'?")
    return args


def _object(value: Json, origin: str) -> dict[str, Json]:
    if not isinstance(value, dict):
        raise HyperchartError(
            "INVALID_ARGUMENTS", f"{origin} must hold an object, with a key for each argument"
        )
    return value


def _argument(chart: model.Chart, name: str, text: str) -> Json:
    argument = chart.args.get(name, model.Argument())
    schema = root = argument.schema
    if schema is None:
        root = chart.args_schema
        schema = fields_of(root).get(name)
    if kinds := kinds_of(schema, root):
        value = typed_value(text, kinds)
        # Where both text and another kind will do, the schema's other rules decide.
        if "string" in kinds and schema is root and mismatch(schema, text):
            other = typed_value(text, kinds - {"string"})
            return text if mismatch(schema, other) else other
        return value
    default = argument.default
    if default is UNSET and isinstance(schema, dict):
        default = schema.get("default", UNSET)
    if (kind := _KINDS.get(type(default), "string")) == "string":
        return text
    if _KINDS.get(type(value := typed_value(text, {kind}))) != kind:
        raise HyperchartError(
            "INVALID_ARGUMENTS",
            f"--arg {name}: {text!r} is no JSON {kind}, as the default is; for another kind use --args-json",
        )
    return value


def fields_of(schema: model.Schema) -> dict[str, model.Schema]:
    return {
        name: field for part in branches(schema, schema) for name, field in part.get("properties", {}).items()
    }


def kinds_of(schema: model.Schema, root: model.Schema) -> set[str]:
    """The JSON types that the schema names; none if it takes anything."""
    kinds: set[str] = set()
    for part in branches(schema, root):
        named = part.get("type", ())
        kinds.update([named] if isinstance(named, str) else named)
        values = [part["const"]] if "const" in part else part.get("enum", ())
        kinds.update(_KINDS.get(type(value), "null") for value in values)
        if not named:
            kinds.update(kind for key, kind in (("properties", "object"), ("items", "array")) if key in part)
    return kinds


def typed_value(text: str, kinds: set[str]) -> Json:
    """Text stays text if it may, or if it is no JSON; then the schema's own check says what is wrong."""
    if not kinds or "string" in kinds:
        return text
    if "boolean" in kinds and (word := text.strip().lower()) in ("true", "yes", "y", "false", "no", "n"):
        return word in ("true", "yes", "y")
    try:
        return json_in(text, "the value", "INVALID_VALUE")
    except HyperchartError:
        return text
