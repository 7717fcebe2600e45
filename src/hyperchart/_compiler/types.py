"""What can be known of a value from its JSON Schema.

A type never says less is possible than the schema allows: a keyword that is not understood is ignored.
So when two types have no value in common, the mismatch is certain.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from hyperchart._chart.model import Schema
from hyperchart._chart.schemas import follow_ref, mismatch
from hyperchart._values import Json, to_text

# A number is an integer or a fraction, so that no two kinds overlap.
_WORDS = {
    "string": "a string",
    "fraction": "a number",
    "integer": "an integer",
    "boolean": "a boolean",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
KINDS = frozenset(_WORDS)
PRINTABLE = frozenset({"string", "fraction", "integer", "boolean"})
COLLECTIONS = frozenset({"array", "object"})

_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern")
_OPTIONS = 64
_STEPS = 2_000
_DEPTH = 24
"""A schema that takes more alternatives, steps or levels than these is treated as unknown."""


class _Part(NamedTuple):
    keywords: Mapping[str, Any]
    root: Schema

    def inner(self, schema: Schema) -> "Type":
        return schema if isinstance(schema, Type) else Type(schema, self.root)


class _Option(NamedTuple):
    """One alternative of a type: a value that satisfies all of these parts."""

    kinds: frozenset[str] = KINDS
    values: tuple[Json, ...] | None = None
    parts: tuple[_Part, ...] = ()

    def meet(self, other: "_Option") -> "_Option":
        kinds, values = self.kinds & other.kinds, self.values
        if values is None:
            values = other.values
        elif other.values is not None:
            allowed = set(map(_identity, other.values))
            values = tuple(value for value in values if _identity(value) in allowed)
        if values is not None:
            values = tuple(value for value in values if _kind(value) in kinds)
            kinds = frozenset(map(_kind, values))
        return _Option(kinds, values, self.parts + other.parts)

    def names(self, keyword: str) -> list[str]:
        """The fields under `properties` or `required`."""
        return [name for part in self.parts for name in part.keywords.get(keyword, ())]

    def field(self, name: str) -> "Type":
        found = []
        for part in self.parts:
            if name in (properties := part.keywords.get("properties", {})):
                found.append(part.inner(properties[name]))
            elif "patternProperties" not in part.keywords:
                found.append(part.inner(part.keywords.get("additionalProperties")))
        return Type({"allOf": found})

    def item(self, index: int) -> "Type":
        found = []
        for part in self.parts:
            leading = part.keywords.get("prefixItems", ())
            found.append(part.inner(leading[index] if index < len(leading) else part.keywords.get("items")))
        return Type({"allOf": found})

    def leading(self) -> int:
        """How many items have a schema of their own."""
        return max((len(part.keywords.get("prefixItems", ())) for part in self.parts), default=0)

    def least(self) -> int:
        return max((int(part.keywords.get("minItems", 0)) for part in self.parts), default=0)

    def elements(self) -> Iterator["Type"]:
        if "array" in self.kinds:
            yield from map(self.item, range(self.leading() + 1))
        if "object" in self.kinds:
            yield from map(self.field, self.names("properties"))
            yield self.field("\0")  # Stands for every name that the schema does not list.

    def admits(self, value: Json) -> bool:
        limits = ({key: part.keywords[key] for key in _LIMITS if key in part.keywords} for part in self.parts)
        return not any(limit and mismatch(limit, value) for limit in limits)

    def __str__(self) -> str:
        if self.values is not None and len(self.values) <= 6:
            return " or ".join(text if len(text := to_text(v)) < 40 else f"{text[:36]}…" for v in self.values)
        kinds = self.kinds - {"integer"} if "fraction" in self.kinds else self.kinds
        return " or ".join(word for kind, word in _WORDS.items() if kind in kinds)


class Type:
    def __init__(self, schema: Schema, root: Schema = None) -> None:
        """A `Type` may stand for a schema inside `schema`. `root` is what a `$ref` starts from."""
        self._schema = schema
        self._root = schema if root is None else root

    @cached_property
    def options(self) -> list[_Option]:
        try:
            return _expand(self._schema, self._root, iter(range(_STEPS)), 0)
        except _TooIntricate:
            return [_Option()]

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset().union(*(option.kinds for option in self.options))

    @cached_property
    def field_names(self) -> Collection[str]:
        return dict.fromkeys(name for option in self.options for name in option.names("properties"))

    def field(self, name: str) -> "Type":
        """The type of a field. It has no options if there can be no such field."""
        return either(option.field(name) for option in self.options if "object" in option.kinds)

    def element(self) -> "Type":
        """Any item of a list, or any value of a record."""
        found = either(each for option in self.options for each in option.elements())
        return found if found.options else UNKNOWN

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self.options))) or "nothing"


UNKNOWN = Type(None)
TEXT = Type({"type": "string"})
INTEGER = Type({"type": "integer"})
NULL = Type({"type": "null"})


def either(types: Iterable[Type]) -> Type:
    union = Type(None)
    options = list(islice((option for each in types for option in each.options), _OPTIONS + 1))
    # Expanded at once, so that a long path of fields does not nest types without end.
    union.options = options if len(options) <= _OPTIONS else [_Option()]
    return union


def record(fields: Mapping[str, Type]) -> Type:
    """An object with exactly these fields."""
    return Type(
        {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    )


def list_of(item: Type) -> Type:
    return Type({"type": "array", "items": item})


def sequence(items: Sequence[Type]) -> Type:
    """A list of exactly these items."""
    return Type({"type": "array", "prefixItems": items, "items": False, "minItems": len(items)})


def conflict(given: Type, wanted: Type) -> str | None:
    """Why no value of the first type fits the second, or None if one may."""
    return _Comparison().compare(given, wanted, ())


class _Comparison:
    def __init__(self) -> None:
        self._steps = 0

    def compare(self, given: Type, wanted: Type, path: tuple[str, ...]) -> str | None:
        self._steps += 1
        if self._steps > _STEPS or len(path) > _DEPTH:
            return None
        where = repr(".".join(path)) if path else "it"
        if not given.options:
            return f"{where} is missing" if path and wanted.options else None
        if not wanted.options:
            return f"{where} is not allowed"
        reason = None
        for one in given.options:
            for other in wanted.options:
                both = one.meet(other)
                if both.values is not None and both.kinds and not any(map(other.admits, both.values)):
                    reason = reason or f"{where} is {one}, which is outside the schema's limits"
                elif both.kinds - COLLECTIONS:
                    return None
                elif both.kinds:
                    inside = [self._inside(kind, one, other, path) for kind in sorted(both.kinds)]
                    if not all(inside):
                        return None
                    reason = reason or inside[0]
        return reason or f"{where} is {given}, where {wanted} is needed"

    def _inside(self, kind: str, given: _Option, wanted: _Option, path: tuple[str, ...]) -> str | None:
        if kind == "object":
            names = dict.fromkeys(given.names("required") + wanted.names("required"))
            pairs = ((name, given.field(name), wanted.field(name)) for name in names)
        else:
            count = min(max(given.least(), wanted.least()), max(given.leading(), wanted.leading()) + 1)
            if not count and given.item(0).options and wanted.item(0).options:
                count = 1  # Lists that agree only when they are empty do not agree.
            pairs = ((str(index), given.item(index), wanted.item(index)) for index in range(count))
        return next(filter(None, (self.compare(one, other, (*path, key)) for key, one, other in pairs)), None)


class _TooIntricate(Exception):
    pass


def _expand(schema: Schema, root: Schema, steps: Iterator[int], depth: int) -> list[_Option]:
    if isinstance(schema, Type):
        return schema.options
    if not isinstance(schema, dict):
        return [] if schema is False else [_Option()]
    if next(steps, None) is None or depth > _DEPTH:
        raise _TooIntricate
    if "$id" in schema:
        root = schema
    factors = [_expand(part, root, steps, depth + 1) for part in schema.get("allOf", ())]
    if "$ref" in schema:
        factors.append(_expand(follow_ref(schema["$ref"], root), root, steps, depth + 1))
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            factors.append(
                [each for part in schema[keyword] for each in _expand(part, root, steps, depth + 1)]
            )
    if "const" in schema or "enum" in schema:
        factors.append([_Option(values=(schema["const"],) if "const" in schema else tuple(schema["enum"]))])
    parts = () if schema.keys() == {"allOf"} else (_Part(schema, root),)
    options = [_Option(_declared_kinds(schema), None, parts)]
    for factor in factors:
        options = [both for one in options for other in factor if (both := one.meet(other)).kinds]
        if len(options) > _OPTIONS or any(len(option.parts) > _OPTIONS for option in options):
            raise _TooIntricate
    return options


def _declared_kinds(schema: dict[str, Json]) -> frozenset[str]:
    declared = schema.get("type", KINDS)
    names = {declared} if isinstance(declared, str) else set(declared)
    return KINDS & (names | {"integer", "fraction"} if "number" in names else names)


def _kind(value: Json) -> str:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "integer" if isinstance(value, int) or value.is_integer() else "fraction"
    if isinstance(value, list | dict):
        return "array" if isinstance(value, list) else "object"
    return "null" if value is None else "string"


def _identity(value: Json) -> tuple[str, Json]:
    """Equal for values that JSON takes as equal. Collections are all taken as possibly equal."""
    kind = _kind(value)
    return kind, None if kind in COLLECTIONS else value
