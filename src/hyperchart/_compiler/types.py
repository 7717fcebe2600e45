"""What can be known of a value from its JSON Schema.

A type never says less is possible than the schema allows: a keyword that is not understood is ignored.
So when two types have no value in common, the mismatch is certain. A type is a union of *options*. With
none, there is no such value; with one that may be anything, the type is unknown.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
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
NUMBERS = frozenset({"fraction", "integer"})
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


class Option(NamedTuple):
    """One alternative of a type: a value that satisfies all of these parts."""

    kinds: frozenset[str] = KINDS
    values: tuple[Json, ...] | None = None
    parts: tuple[_Part, ...] = ()
    narrowed: tuple[tuple[str, "Type"], ...] = ()
    """The fields of which a condition has shown more than the parts say."""

    def meet(self, other: "Option") -> "Option":
        kinds, values = self.kinds & other.kinds, self.values
        if values is None:
            values = other.values
        elif other.values is not None:
            allowed = set(map(identity, other.values))
            values = tuple(value for value in values if identity(value) in allowed)
        if values is not None:
            values = tuple(value for value in values if kind_of(value) in kinds)
            kinds = frozenset(map(kind_of, values))
        return Option(kinds, values, self.parts + other.parts, self.narrowed + other.narrowed)

    def names(self, keyword: str) -> list[str]:
        """The fields under `properties` or `required`."""
        return [name for part in self.parts for name in part.keywords.get(keyword, ())]

    @property
    def is_enum(self) -> bool:
        """Whether a schema lists its values, as opposed to a chart that happens to give them."""
        return self.values is not None and bool(self.parts)

    def field(self, name: str) -> "Type":
        if self.narrowed and (known := dict(self.narrowed).get(name)):
            return known
        if self.values is not None:
            return either(literal(v[name]) for v in self.values if isinstance(v, dict) and name in v)
        found = []
        for part in self.parts:
            if name in (properties := part.keywords.get("properties", {})):
                found.append(part.inner(properties[name]))
            elif "patternProperties" not in part.keywords:
                found.append(part.inner(part.keywords.get("additionalProperties")))
        return found[0] if len(found) == 1 else Type({"allOf": found})

    def item(self, index: int) -> "Type":
        if self.values is not None:
            return either(literal(v[index]) for v in self.values if isinstance(v, list) and index < len(v))
        found = []
        for part in self.parts:
            leading = part.keywords.get("prefixItems", ())
            found.append(part.inner(leading[index] if index < len(leading) else part.keywords.get("items")))
        return Type({"allOf": found})

    def leading(self) -> int:
        """How many items have a schema of their own."""
        if self.values is not None:
            return max((len(value) for value in self.values if isinstance(value, list)), default=0)
        return max((len(part.keywords.get("prefixItems", ())) for part in self.parts), default=0)

    def least(self) -> int:
        return max((int(part.keywords.get("minItems", 0)) for part in self.parts), default=0)

    def places(self) -> int:
        """How many items may differ in type: the leading ones, and one for the rest if there may be more."""
        count = self.leading()
        is_closed = count and any(part.keywords.get("maxItems") == count for part in self.parts)
        return count if is_closed else count + 1

    def items(self) -> Iterator["Type"]:
        if "array" in self.kinds:
            yield from map(self.item, range(self.places()))

    def fields(self) -> Iterator["Type"]:
        if self.values is not None:
            yield from (literal(each) for v in self.values if isinstance(v, dict) for each in v.values())
        elif "object" in self.kinds:
            yield from map(self.field, self.names("properties"))
            yield self.field("\0")  # Stands for every name that the schema does not list.

    def admits(self, value: Json) -> bool:
        limits = ({key: part.keywords[key] for key in _LIMITS if key in part.keywords} for part in self.parts)
        return not any(limit and mismatch(limit, value) for limit in limits)

    def __str__(self) -> str:
        if self.values is not None and len(self.values) <= 6:
            return " or ".join(text if len(text := to_text(v)) < 40 else f"{text[:36]}…" for v in self.values)
        return in_words(self.kinds)


def in_words(kinds: frozenset[str]) -> str:
    shown = kinds - {"integer"} if "fraction" in kinds else kinds
    words = [word for kind, word in _WORDS.items() if kind in shown]
    return " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


class Type:
    def __init__(self, schema: Schema, root: Schema = None) -> None:
        """A `Type` may stand for a schema inside `schema`. `root` is what a `$ref` starts from."""
        self._schema = schema
        self._root = schema if root is None else root

    @cached_property
    def options(self) -> list[Option]:
        try:
            return _expand(self._schema, self._root, iter(range(_STEPS)), 0)
        except _TooIntricate:
            return [Option()]

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset().union(*(option.kinds for option in self.options))

    @property
    def is_known(self) -> bool:
        """Whether anything rules out some kind of value. Only then can an operation be refused."""
        return all(option.kinds != KINDS for option in self.options)

    def only(self, kinds: frozenset[str]) -> "Type":
        """Those of its values that are of these kinds."""
        return union(both for option in self.options if (both := option.meet(Option(kinds))).kinds)

    def with_default(self) -> "Type":
        """What a read gives. A schema's `default` is not validated, so it may be of another kind."""
        kinds = self.kinds
        stray = [
            literal(part.keywords["default"])
            for option in self.options
            for part in option.parts
            if "default" in part.keywords and kind_of(part.keywords["default"]) not in kinds
        ]
        return either([self, *stray]) if stray else self

    @cached_property
    def field_names(self) -> Collection[str]:
        return dict.fromkeys(name for option in self.options for name in option.names("properties"))

    def field(self, name: str) -> "Type":
        """The type of a field. It has no options if there can be no such field."""
        found = [option.field(name) for option in self.options if "object" in option.kinds]
        return found[0] if len(found) == 1 else either(found)

    def items(self) -> "Type":
        """Any item of a list. It has no options if the list is always empty."""
        return either(each for option in self.options for each in option.items())

    def fields(self) -> "Type":
        """Any value of a record. It has no options if the record is always empty."""
        return either(each for option in self.options for each in option.fields())

    def element(self) -> "Type":
        """Any item of a list, or any value of a record."""
        found = either([self.items(), self.fields()])
        return found if found.options else UNKNOWN

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self.options))) or "nothing"


def union(options: Iterable[Option]) -> Type:
    # Expanded at once, so that a long path of fields does not nest types without end.
    found = list({id(option): option for option in options}.values())
    if len(found) > _OPTIONS:
        plain = frozenset().union(*(option.kinds for option in found if not option.kinds & COLLECTIONS))
        found = [option for option in found if option.kinds & COLLECTIONS] + [Option(plain)] * bool(plain)
    result = Type(None)
    result.options = found if len(found) <= _OPTIONS else [Option()]
    return result


def either(types: Iterable[Type]) -> Type:
    return union(option for each in types for option in each.options)


def literal(value: Json) -> Type:
    return union([Option(frozenset({kind_of(value)}), (value,))])


UNKNOWN = Type(None)
TEXT = Type({"type": "string"})
INTEGER = Type({"type": "integer"})
NUMBER = Type({"type": "number"})
BOOLEAN = Type({"type": "boolean"})
NULL = Type({"type": "null"})


def record(fields: Mapping[str, Type]) -> Type:
    """An object with exactly these fields."""
    return Type(
        {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    )


def record_of(value: Type) -> Type:
    """An object with any fields, all of this type."""
    return Type({"type": "object", "additionalProperties": value})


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

    def _inside(self, kind: str, given: Option, wanted: Option, path: tuple[str, ...]) -> str | None:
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


def _expand(schema: Schema, root: Schema, steps: Iterator[int], depth: int) -> list[Option]:
    if isinstance(schema, Type):
        return schema.options
    if not isinstance(schema, dict):
        return [] if schema is False else [Option()]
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
        factors.append([Option(values=(schema["const"],) if "const" in schema else tuple(schema["enum"]))])
    parts = () if schema.keys() == {"allOf"} else (_Part(schema, root),)
    options = [Option(_declared_kinds(schema), None, parts)]
    for factor in factors:
        options = [both for one in options for other in factor if (both := one.meet(other)).kinds]
        if len(options) > _OPTIONS or any(len(option.parts) > _OPTIONS for option in options):
            raise _TooIntricate
    return options


def _declared_kinds(schema: dict[str, Json]) -> frozenset[str]:
    declared = schema.get("type", KINDS)
    names = {declared} if isinstance(declared, str) else set(declared)
    return KINDS & (names | {"integer", "fraction"} if "number" in names else names)


def kind_of(value: Json) -> str:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "integer" if isinstance(value, int) or value.is_integer() else "fraction"
    if isinstance(value, list | dict):
        return "array" if isinstance(value, list) else "object"
    return "null" if value is None else "string"


def identity(value: Json) -> tuple[str, Json]:
    """Equal for values that JSON takes as equal. Collections are all taken as possibly equal."""
    kind = kind_of(value)
    return kind, None if kind in COLLECTIONS else value
