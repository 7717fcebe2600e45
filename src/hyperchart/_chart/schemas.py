"""Validating values against JSON Schema, and reading the defaults that a schema declares."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, starmap
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, UnsetType

from hyperchart._chart.model import Schema
from hyperchart._values import Json, map_text, to_text

if TYPE_CHECKING:
    from jsonschema_rs import Draft202012Validator

EACH = "*"
"""In a path given to `default_at`: any item of a list, or any value of a record."""

PYTHON_TYPE = "x-python-type"
"""In a schema that a Python chart made from a type: the type's `module` and `name`. With `field`, the
schema is that of one of the type's fields. It says only where the type is, so no definition includes it."""

_BARE: dict[type, Json] = {int: {"type": "integer"}, str: {"type": "string"}, bool: {"type": "boolean"}}
"""For each of these types, a schema that all its values fit."""


class CompiledSchema(dict[str, Json]):
    """A schema that keeps what is compiled from it, for as long as its chart lives.

    The parser makes these. Any other mapping serves as a schema too, but is compiled at each use.
    """

    @cached_property
    def validator(self) -> "Draft202012Validator":
        return _compile(self)

    @cached_property
    def converters(self) -> dict[str, Any]:
        """For the layer that may load Python types: this schema's, by the folder that it is loaded from."""
        return {}

    def __reduce__(self) -> tuple[Json, ...]:
        """A copy may be changed, or go to another process, so it is a plain mapping."""
        return dict, (dict(self),)


def mismatch(schema: Schema, value: Json | UnsetType) -> str | None:
    """Why the value breaks the schema, or None if it fits. A `contract` is not run here."""
    if schema is None or schema == _BARE.get(type(value)):
        return None
    validator = _validator(schema)
    if value is UNSET:
        return None if validator.is_valid(None) else "there is no output"
    try:
        return None if validator.is_valid(value) else _explain(validator, value)
    except UnicodeError:
        # The validator reads UTF-8, so a lone surrogate is checked as one replacement character.
        return _explain(validator, map_text(value, lambda text: re.sub("[\ud800-\udfff]", "\ufffd", text)))


def constant_mismatch(schema: Schema, value: Json) -> str | None:
    """`mismatch` for a value in a document. Only a type knows what its patterns make of accents."""
    return None if is_derived(schema) and not to_text(value).isascii() else mismatch(schema, value)


def is_derived(schema: Schema) -> bool:
    """Whether the schema was made from a Python type."""
    return isinstance(schema, dict) and PYTHON_TYPE in schema


def is_field(schema: Schema) -> bool:
    return isinstance(schema, dict) and "field" in schema.get(PYTHON_TYPE, ())


def has_contract(schema: Schema) -> bool:
    return isinstance(schema, dict) and "contract" in schema


def is_typed(schema: Schema) -> bool:
    """Whether a Python type validates the schema's values."""
    return is_derived(schema) or has_contract(schema)


def without_origin(schema: Schema) -> Schema:
    """The schema as plain JSON, to be shown."""
    if not isinstance(schema, dict):
        return schema
    return {key: part for key, part in schema.items() if key != PYTHON_TYPE}


def schema_fault(schema: Schema) -> str | None:
    """Why this is no usable schema, or None if it is one."""
    try:
        if not _is_plain(schema):
            _validator(schema)
    except ValueError as error:
        return str(error).partition("\n")[0]
    return None


def _is_plain(schema: Json) -> bool:
    """Whether it is plainly usable. Many typed charts have no other kind, and never load the validator."""
    return isinstance(schema, bool) or (isinstance(schema, dict) and all(starmap(_is_sound, schema.items())))


def _is_sound(keyword: str, value: Json) -> bool:
    match keyword, value:
        case "type", str():
            return value in ("null", "boolean", "integer", "number", "string", "array", "object")
        case ("title" | "description" | "default", str()):
            return value.isascii()
        case "default", int() | None:
            return abs(value or 0) < 2**63
        case "items" | "additionalProperties", _:
            return _is_plain(value)
        case "anyOf", [_, *_]:
            return all(map(_is_plain, value))
        case "properties", dict():
            return _are_names(value) and all(map(_is_plain, value.values()))
        case "required" | "enum", [_, *_]:
            return _are_names(value) and len(set(value)) == len(value)
    return keyword == PYTHON_TYPE and isinstance(value, dict) and _are_names([*value, *value.values()])


def _are_names(values: Iterable[Json]) -> bool:
    return all(isinstance(each, str) and each.isascii() for each in values)


def _validator(schema: Schema) -> "Draft202012Validator":
    return schema.validator if isinstance(schema, CompiledSchema) else _compile(schema)


def _compile(schema: Schema) -> "Draft202012Validator":
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator(schema, offline=True)


def _explain(validator: "Draft202012Validator", value: Json) -> str | None:
    faults = []
    for error in islice(validator.iter_errors(value), 5):
        text = (
            error.message if len(error.message) < 300 else f"{error.message[:140]} … {error.message[-140:]}"
        )
        faults.append(f"{'.'.join(map(str, error.instance_path))}: {text}" if error.instance_path else text)
    return "; ".join(faults) or None


def default_at(schema: Schema, path: Sequence[str]) -> Json | UnsetType:
    """The default that the schema declares for the field at this path."""
    found = list(branches(schema, schema))
    for key in path:
        fields = (
            part.get("items", part.get("additionalProperties"))
            if key == EACH
            else part.get("properties", {}).get(key, part.get("additionalProperties"))
            for part in found
        )
        found = [part for field in fields for part in branches(field, schema)]
    return next((part["default"] for part in found if "default" in part), UNSET)


def describes_object(schema: Schema) -> bool:
    return any(part.get("type") == "object" or "properties" in part for part in branches(schema, schema))


def branches(schema: Schema, root: Schema) -> Iterator[dict[str, Json]]:
    """The schema, and every schema that it takes in by `$ref`, `allOf`, `anyOf` or `oneOf`."""
    pending, seen = [schema], set()
    while pending:
        part = pending.pop()
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            for keyword in ("oneOf", "anyOf", "allOf"):
                pending.extend(reversed(part.get(keyword, ())))
            if "$ref" in part:
                pending.append(follow_ref(part["$ref"], root))


def follow_ref(ref: str, root: Schema) -> Schema:
    """The part of `root` that a `#/...` reference points to; None for any other kind of reference."""
    head, *keys = ref.split("/")
    found = root if head == "#" else None
    for key in keys:
        found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found
