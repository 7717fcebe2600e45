"""The JSON Schema of a Python type. It depends on the type alone, not on how its file was imported."""

import functools
from collections.abc import Callable
from typing import Any, get_args

from msgspec import UNSET

from hyperchart._authoring.builders.constants import NoJsonForm, to_json
from hyperchart._chart.schemas import PYTHON_TYPE
from hyperchart._graphs import reachable
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation
from hyperchart._values import Json, leaves

_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_DEFS = "#/$defs/"


def schema_of(annotation: Annotation, *, sample_defaults: bool = False) -> dict[str, Json]:
    """Raises `NoJsonForm`. A default that differs from call to call is left out, unless it is sampled."""
    if (simple := _simple(annotation)) is not None:
        return simple
    from pydantic import TypeAdapter

    try:
        schema = TypeAdapter(annotation).json_schema(schema_generator=_generator(sample_defaults))
        found: dict[str, Json] = to_json(schema)
    except Exception as error:
        raise NoJsonForm(str(error).partition("\n")[0].partition(". Set `")[0]) from None
    return found


def is_simple(annotation: Annotation) -> bool:
    """Whether it is made of JSON's own types, so that its schema says all that it does."""
    return _simple(annotation) is not None


def _simple(annotation: Annotation) -> dict[str, Json] | None:
    """What pydantic would give for a built-in type, without the tenth of a second that it takes to load."""
    if annotation is Any:
        return {}
    annotation = type(None) if annotation is None else annotation
    if type(annotation) is type and annotation in _NAMES:
        return {"type": _NAMES[annotation]}
    origin, arguments = pytypes.origin_of(annotation) or annotation, get_args(annotation)
    if origin is list and (items := _simple(arguments[0] if arguments else Any)) is not None:
        return {"items": items, "type": "array"}
    if origin is dict:
        key, item = arguments if len(arguments) == 2 else (str, Any)
        if key is str and (items := _simple(item)) is not None:
            return {"additionalProperties": items or True, "type": "object"}
    return None


@functools.cache
def _generator(sample_defaults: bool) -> Any:
    from pydantic.json_schema import CoreModeRef, CoreRef, DefsRef, GenerateJsonSchema, NoDefault

    class Generator(GenerateJsonSchema):
        def emit_warning(self, kind: object, detail: str) -> None:
            """What the schema leaves out, the type itself still checks."""

        def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
            # Pydantic tells namesakes apart by module, which is `__main__` in one process and not the next.
            ref, mode = core_mode_ref
            return super().get_defs_ref((CoreRef(pytypes.unqualified(ref)), mode))

        def get_default_value(self, schema: Any) -> Any:
            if schema.get("default_factory_takes_data"):
                return NoDefault
            if (factory := schema.get("default_factory")) is None:
                factory = functools.partial(schema.get, "default", NoDefault)
            found = default_from(factory, sample=sample_defaults)
            return NoDefault if found is UNSET else found

    return Generator


def default_from(factory: Callable[[], object], *, sample: bool) -> Json:
    """UNSET if the default has no JSON form, or if it changes (as a timestamp does) and is not sampled."""
    try:
        first = to_json(factory())
        return first if sample or first == to_json(factory()) else UNSET
    except NoJsonForm:
        return UNSET


def opened(schema: dict[str, Json]) -> dict[str, Json]:
    """A record's schema with its properties at the top, where a recursive one has only a `$ref`."""
    if not (ref := schema.get("$ref", "")).startswith(_DEFS):
        return schema
    found: dict[str, Json] = schema["$defs"][ref.removeprefix(_DEFS)]
    return found | {key: value for key, value in schema.items() if key != "$ref"}


def properties(schema: dict[str, Json]) -> dict[str, dict[str, Json]]:
    """The schema of each field of a record, with just the definitions that it needs."""
    found, definitions = {}, schema.get("$defs", {})

    def named_in(part: Json) -> list[str]:
        refs = (leaf for leaf in leaves(part) if isinstance(leaf, str) and leaf.startswith(_DEFS))
        return [name for ref in refs if (name := ref.removeprefix(_DEFS)) in definitions]

    for key, field in opened(schema).get("properties", {}).items():
        needed = sorted(reachable(named_in(field), lambda name: named_in(definitions[name])))
        found[key] = field | {"$defs": {name: definitions[name] for name in needed}} if needed else field
        if PYTHON_TYPE in schema:
            found[key] = found[key] | {PYTHON_TYPE: schema[PYTHON_TYPE] | {"field": key}}
    return found
