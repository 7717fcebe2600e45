"""Making up a value that fits its own schema and serves whatever reads it later."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from random import Random
from typing import NamedTuple

from hyperchart._chart.model import Schema
from hyperchart._chart.schemas import EACH, follow_ref, mismatch
from hyperchart._values import Json, encode
from hyperchart.testing._needs import Need
from hyperchart.testing._uses import kind_of

_DEPTH, _LONGEST, _EFFORT = 24, 10_000, 20_000
_FORMATS = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "duration": "PT1S",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "00:00:00Z",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_IMPLIED = {
    "object": ("properties", "required", "additionalProperties", "minProperties", "patternProperties"),
    "array": ("items", "prefixItems", "minItems", "contains"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_KINDS = ("string", "object", "array", "integer", "number", "boolean", "null")


class Rule(NamedTuple):
    """A part of a schema, with the whole that its `$ref`s start from."""

    schema: Schema
    root: Schema

    def inner(self, schema: Schema) -> "Rule":
        return Rule(schema, self.root)


class _Slot(NamedTuple):
    """Where a value is made for."""

    need: Need
    name: str
    position: int = 0
    """Tells the items of a list apart."""
    depth: int = 0


class Sampler:
    def __init__(self, size: int) -> None:
        self.size = size
        """How many items a list gets, if its schema allows."""
        self._wholes: dict[tuple[int, int], tuple[Rule, Schema]] = {}
        self._effort = 0

    def make(self, schema: Schema, need: Need, name: str) -> tuple[Json, bool]:
        """A value, and whether it is known to fit everything that it will meet."""
        self._effort = _EFFORT
        return self._make([Rule(schema, schema)], [], _Slot(need, name))

    def make_by(self, rules: list[Rule], need: Need, name: str, index: int = 0) -> Json:
        self._effort = _EFFORT
        return self._make(rules, [], _Slot(need, name, index))[0]

    def variants(self, schema: Schema, need: Need, value: Json, name: str) -> Iterator[Json]:
        """Other valid values, each different in one way that can change a run.

        Only what a schema allows in so many words counts: what it does not mention is unknown.
        """
        self._effort = _EFFORT
        seen = {encode(value)}
        for variant in self._vary([Rule(schema, schema)], need, value, name):
            if (text := encode(variant)) not in seen and not mismatch(schema, variant):
                seen.add(text)
                yield variant

    def _vary(self, own: list[Rule], need: Need, value: Json, name: str) -> Iterator[Json]:
        if not need.is_read:
            return
        readings = list(readings_of(own))
        for parts in readings:
            declared = any("type" in part.schema for part in parts)
            for kind in kinds_of(parts) if declared else ():
                if len(readings) > 1 or kind != kind_of(value):
                    other, fits = self._make([*parts, Rule({"type": kind}, None)], [], _Slot(need, name))
                    # That it does not fit may be a fault of the making; null cannot be made wrongly.
                    if fits or other is None:
                        yield other
        parts = [part for reading in readings for part in reading]
        if need.is_spread and isinstance(value, list | dict):
            for size in range(0 if any("type" in part.schema for part in parts) else 1, len(value)):
                yield value[:size] if isinstance(value, list) else dict(list(value.items())[:size])
        if isinstance(value, list) and value:
            for item in self._vary(item_rules(parts, 0), need.field(EACH), value[0], name):
                yield [item, *value[1:]]
        for key, item in value.items() if isinstance(value, dict) else ():
            inner, rules = need.field(key), field_rules(parts, key)
            if inner.is_read and any(key in part.schema.get("properties", ()) for part in parts):
                yield {other: kept for other, kept in value.items() if other != key}
            alternatives = [Rule({"anyOf": [rule.schema for rule in rules]}, rules[0].root)] if rules else []
            yield from (value | {key: changed} for changed in self._vary(alternatives, inner, item, key))

    def _make(self, own: list[Rule], later: list[Rule], slot: _Slot) -> tuple[Json, bool]:
        later = later + [rule for schema, path in slot.need.schemas() if (rule := _descend(schema, path))]
        fallback = None
        for rules in (own + later, own) if later else (own,):
            for parts in readings_of(rules):
                for value, sound in self._candidates(parts, own, slot):
                    if self.fits(own, value):
                        if sound and self.fits(later, value) and _serves(slot.need, value):
                            return value, True
                        fallback = fallback or (value, False)
        return fallback or (None, False)

    def fits(self, rules: list[Rule], value: Json) -> bool:
        return not any(mismatch(self._whole(rule), value) for rule in rules)

    def _whole(self, rule: Rule) -> Schema:
        """The part as a schema that stands alone."""
        schema, root = rule
        if schema is root or not isinstance(schema, dict) or b'"$ref"' not in encode(schema):
            return schema
        key = id(schema), id(root)
        if key not in self._wholes:
            self._wholes[key] = rule, {"$defs": {"root": _rebased(root)}, "allOf": [_rebased(schema)]}
        return self._wholes[key][1]

    def _candidates(self, parts: list[Rule], own: list[Rule], slot: _Slot) -> Iterator[tuple[Json, bool]]:
        need, name, index, depth = slot
        self._effort -= 1
        if depth > _DEPTH or self._effort < 0:
            return
        for part in parts:
            if listed := [part.schema["const"]] if "const" in part.schema else part.schema.get("enum"):
                turn = index % len(listed)
                yield from ((value, True) for value in listed[turn:] + listed[:turn])
                return
        for kind in kinds_of(parts, need):
            if kind in ("object", "array"):
                # What the value's own schema says of a field stays apart from what is only asked later.
                mine = {id(part.schema) for reading in readings_of(own) for part in reading}
                later = [part for part in parts if id(part.schema) not in mine]
                build = self._object if kind == "object" else self._array
                yield from build([part for part in parts if id(part.schema) in mine], later, slot)
            else:
                yield from ((text, True) for text in need.examples if kind == "string")
                yield from ((value, True) for value in _scalars(kind, parts, name, index))
        for part in parts:
            given = [part.schema["default"]] if "default" in part.schema else []
            yield from ((value, True) for value in (*part.schema.get("examples", ()), *given))

    def _object(self, own: list[Rule], later: list[Rule], slot: _Slot) -> Iterator[tuple[Json, bool]]:
        parts, need, depth = own + later, slot.need, slot.depth + 1
        keys = dict.fromkeys(key for part in parts for key in part.schema.get("required", ()))
        declared = dict.fromkeys(key for part in own for key in part.schema.get("properties", ()))
        keys |= {key: None for key in need.fields if key != EACH}
        least = max(_numbers(parts, "minProperties"), default=0)
        if need.is_spread and not declared:
            least = min([max(least, self.size), *_numbers(parts, "maxProperties")])
        patterns = [pattern for part in parts for pattern in part.schema.get("patternProperties", ())]
        names = [part.inner(part.schema.get("propertyNames", {})) for part in parts]
        names = next(
            readings_of([*names, *(Rule({"pattern": pattern}, None) for pattern in patterns[:1])]), []
        )
        spare = (next(_scalars("string", names, "key", n + 1), "") for n in range(min(int(least), _LONGEST)))
        for key in chain(declared, spare):
            if len(keys) < least:
                keys[key] = None
        # Optional fields make a dry run easier to read, but in a recursive schema they never end.
        for wanted in (declared | keys, keys) if depth < 3 and declared.keys() - keys.keys() else (keys,):
            made = {
                key: self._make(
                    field_rules(own, key),
                    field_rules(later, key),
                    _Slot(need.field(key), key, slot.position, depth),
                )
                for key in wanted
            }
            yield {key: value for key, (value, _) in made.items()}, all(sound for _, sound in made.values())

    def _array(self, own: list[Rule], later: list[Rule], slot: _Slot) -> Iterator[tuple[Json, bool]]:
        parts, need, depth = own + later, slot.need, slot.depth + 1
        least = int(max(_numbers(parts, "minItems"), default=0))
        usual = self.size if need.is_spread or need.fields or depth < 4 else 0
        usual = max([usual, least, need.size, *(len(part.schema.get("prefixItems", ())) for part in parts)])
        for size in dict.fromkeys((min([usual, *_numbers(parts, "maxItems")]), max(least, 1), least)):
            made = [
                self._make(
                    item_rules(own, n), item_rules(later, n), _Slot(need.field(EACH), slot.name, n + 1, depth)
                )
                for n in range(min(int(size), _LONGEST))
            ]
            yield [value for value, _ in made], all(sound for _, sound in made)


def _serves(need: Need, value: Json) -> bool:
    if need.is_text:
        return isinstance(value, str | int | float)
    if fields := need.fields.keys() - {EACH}:
        return isinstance(value, dict) and fields <= value.keys()
    return not need.is_spread or isinstance(value, list | dict)


def readings_of(rules: list[Rule], depth: int = 0) -> Iterator[list[Rule]]:
    """Each way to satisfy all the rules, as plain parts: one for every choice among alternatives."""
    parts: dict[int, Rule] = {}
    pending, choices = rules[::-1], []
    while pending:
        rule = pending.pop()
        if rule.schema is False:
            return
        if isinstance(schema := rule.schema, dict) and id(schema) not in parts:
            parts[id(schema)] = rule
            pending += map(rule.inner, schema.get("allOf", ()))
            if "$ref" in schema:
                pending.append(rule.inner(follow_ref(schema["$ref"], rule.root)))
            choices += [
                [rule.inner(one) for one in schema[word]] for word in ("anyOf", "oneOf") if word in schema
            ]
    readings = [list(parts.values())]
    for choice in choices if depth < 6 else ():
        options = [reading for option in choice for reading in readings_of([option], depth + 1)]
        readings = [before + option for before in readings for option in options][:32]
    yield from readings


def _descend(schema: Schema, path: tuple[str, ...]) -> Rule | None:
    """What a schema asks at a path within it, in any of its readings."""
    if not path:
        return Rule(schema, schema)
    rules = [Rule(schema, schema)]
    for key in path:
        parts = [part for rule in rules for reading in readings_of([rule]) for part in reading]
        items = item_rules(parts, _LONGEST) if key == EACH else []
        rules = items or field_rules(parts, key)
    return Rule({"anyOf": [rule.schema for rule in rules]}, schema) if rules else None


def declared_kinds(schema: Schema, path: tuple[str, ...]) -> set[str]:
    """The types that a schema names for a part of its values. Empty if it leaves that part open."""
    rule, kinds = _descend(schema, path), set[str]()
    for parts in readings_of([rule] if rule else []):
        listed = [value for part in parts for value in part.schema.get("enum", ())]
        listed += [part.schema["const"] for part in parts if "const" in part.schema]
        if not listed and not any("type" in part.schema for part in parts):
            return set()
        kinds.update(map(kind_of, listed) if listed else kinds_of(parts))
    return kinds


def field_rules(parts: list[Rule], key: str) -> list[Rule]:
    rules: list[Rule] = []
    for part in parts:
        found = [inner for name, inner in part.schema.get("properties", {}).items() if name == key]
        found += [inner for p, inner in part.schema.get("patternProperties", {}).items() if _matches(p, key)]
        if not found and "additionalProperties" in part.schema:
            found = [part.schema["additionalProperties"]]
        rules += map(part.inner, found)
    return rules


def _matches(pattern: str, key: str) -> bool:
    return not mismatch({"pattern": pattern}, key)


def item_rules(parts: list[Rule], position: int) -> list[Rule]:
    rules = []
    for part in parts:
        if position < len(prefix := part.schema.get("prefixItems", ())):
            rules.append(part.inner(prefix[position]))
        elif "items" in part.schema:
            rules.append(part.inner(part.schema["items"]))
        if "contains" in part.schema and position < part.schema.get("minContains", 1):
            rules.append(part.inner(part.schema["contains"]))
    return rules


def kinds_of(parts: list[Rule], need: Need | None = None) -> list[str]:
    """The types that all the parts allow, the likeliest first."""
    kinds, likely = list(_KINDS), []
    if need and need.fields.keys() - {EACH}:
        likely.append("object")
    elif need and (need.is_spread or need.fields):
        likely += "array", "object"
    elif need:
        likely += need.kinds
    for part in parts:
        if (named := part.schema.get("type")) is not None:
            named = [named] if isinstance(named, str) else named
            kinds = [kind for kind in kinds if kind in named or (kind == "integer" and "number" in named)]
        likely += [kind for kind, words in _IMPLIED.items() if any(word in part.schema for word in words)]
    return sorted(kinds, key=lambda kind: likely.index(kind) if kind in likely else len(likely))


def _numbers(parts: list[Rule], *words: str) -> list[float]:
    return [part.schema[word] for part in parts for word in words if word in part.schema]


def _scalars(kind: str, parts: list[Rule], name: str, index: int) -> Iterator[Json]:
    if kind == "string":
        yield from _texts(parts, name, index)
    elif kind == "boolean":
        yield from (False, True) if index == 2 else (True, False)
    elif kind == "null":
        yield None
    else:
        low = max(_numbers(parts, "minimum", "exclusiveMinimum"), default=None)
        high = min(_numbers(parts, "maximum", "exclusiveMaximum"), default=None)
        step = Fraction(str(max(_numbers(parts, "multipleOf"), default=1)))
        guesses = [step * max(index, 1)]
        guesses += [step * (math.ceil(Fraction(low) / step) + n) for n in (index, 1, 0) if low is not None]
        guesses += [step * (math.floor(Fraction(high) / step) - n) for n in (index, 1, 0) if high is not None]
        if low is not None and high is not None:
            guesses.append((Fraction(low) + Fraction(high)) / 2)
        yield from (int(guess) if guess.denominator == 1 else float(guess) for guess in guesses)


def _texts(parts: list[Rule], name: str, index: int) -> Iterator[str]:
    least = min(int(max(_numbers(parts, "minLength"), default=0)), 100 * _LONGEST)
    most = int(min(_numbers(parts, "maxLength"), default=100 * _LONGEST))
    patterns = [part.schema["pattern"] for part in parts if "pattern" in part.schema]
    yield from (_FORMATS[part.schema["format"]] for part in parts if part.schema.get("format") in _FORMATS)
    plain = (f"{name}-{index}" if index else name).ljust(least, "x")[-most:] if most else ""
    if all(_matches(pattern, plain) for pattern in patterns):
        yield plain
    for pattern in patterns:
        from rstr import Rstr  # type: ignore[attr-defined]

        maker = Rstr(Random(index))
        try:
            texts = [maker.xeger(pattern) for _ in range(40)]
        except (re.error, ValueError, KeyError, IndexError):
            continue  # Python does not read every pattern that JSON Schema allows.
        yield from sorted(texts, key=lambda text: (not text.isprintable(), len(text) < 3, len(text)))


def _rebased(schema: Json) -> Json:
    """A copy whose `$ref`s start from `$defs.root`."""
    if isinstance(schema, list):
        return [_rebased(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _rebased(value) for key, value in schema.items() if key != "$id"}
    if isinstance(ref := copy.get("$ref"), str) and (ref == "#" or ref.startswith("#/")):
        copy["$ref"] = f"#/$defs/root{ref[1:]}"
    return copy
