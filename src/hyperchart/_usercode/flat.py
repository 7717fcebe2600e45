"""Flat models: those with only `str`, `int` and `bool` fields, and no code or constraint on any of them.

Validation has nothing to do to such a model's values, so a step need not pay for writing them, reading them
back and comparing. Whatever is not plainly flat is left to Pydantic.
"""

from typing import Any

from hyperchart._values import Json

_TYPES = {"str": str, "int": int, "bool": bool}
_INERT = {"type", "schema", "metadata", "default", "cls", "ref", "config", "fields", "model_name"}
"""The keys of Pydantic's core schemas that neither change a given value nor refuse it."""


def flat_fields(kind: Any) -> list[str | type]:
    """The names of the fields, in order, and then their types. Empty unless the model is flat."""
    model: Any = getattr(kind, "__pydantic_core_schema__", None)
    if not (_is(model, "model") and _is(record := model["schema"], "model-fields")):
        return []
    if model.get("config", {}).keys() - {"title"}:
        return []
    found = {}
    for name, field in record["fields"].items():
        value = field["schema"]["schema"] if _is(field["schema"], "default") else field["schema"]
        if not (_is(field, "model-field") and value.keys() == {"type"} and value["type"] in _TYPES):
            return []
        found[name] = _TYPES[value["type"]]
    return [*found, *found.values()]


def fits(fields: list[str | type], values: Json) -> bool:
    """Whether these are just the fields, in order, each of just its type."""
    return bool(fields) and type(values) is dict and fields == [*values, *map(type, values.values())]


def _is(schema: Any, kind: str) -> bool:
    if type(schema) is not dict or schema["type"] != kind:
        return False
    return all(key in _INERT or not value for key, value in schema.items())
