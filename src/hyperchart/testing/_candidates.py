"""The values that are tried for data that steers: what its schema lists, and what lies around each constant.

Where a plain value is only ever compared with constants, these stand for all that it can be.
"""

import math
from collections.abc import Iterator
from itertools import product
from random import Random

from msgspec import UNSET

from hyperchart._chart.model import Schema
from hyperchart._chart.schemas import EACH
from hyperchart._values import Json, encode
from hyperchart.testing._needs import Need
from hyperchart.testing._samples import Rule, Sampler, field_rules, item_rules, kinds_of, readings_of
from hyperchart.testing._uses import around, kind_of

_MOST, _LONGEST, _LONGEST_SPREAD = 400, 1_001, 6
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_PLAIN = {"type", "enum", "const", "properties", "required", "additionalProperties", "anyOf", "allOf", "$ref"}
_PLAIN |= {*_BOUNDS, "title", "description", "default", "examples", "$defs", "$schema", "items"}


class Candidates:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.exhaustive = True
        """Whether no value that tests against constants can tell from these was left out."""
        self.sampled = False
        """Whether there were too many combinations to give them all."""

    def of(self, schema: Schema, need: Need, value: Json, name: str) -> list[Json]:
        """The value, and others that differ from it in the parts that steer."""
        return self._options([Rule(schema, schema)], need, value, name)

    def combined(self, options: list[list[Json]]) -> list[tuple[Json, ...]]:
        """Every way to take one from each list. Of too many: each single change, and a sample of the rest."""
        if math.prod(map(len, options)) <= _MOST:
            return list(product(*options))
        self.exhaustive, self.sampled, random = False, True, Random(0)
        usual = tuple(each[0] for each in options)
        singles = [(*usual[:n], other, *usual[n + 1 :]) for n, each in enumerate(options) for other in each]
        alike = [
            tuple(each[min(n, len(each) - 1)] for each in options) for n in range(max(map(len, options)))
        ]
        return singles + alike + [tuple(map(random.choice, options)) for _ in range(_MOST // 2)]

    def _options(self, rules: list[Rule], need: Need, value: Json, name: str) -> list[Json]:
        if not need.steers:
            return [value]
        found = {encode(value): value}
        for parts in readings_of(rules):
            self.exhaustive &= all(part.schema.keys() <= _PLAIN for part in parts)
            declared = any("type" in part.schema for part in parts)
            likely = [kind_of(value), *(kind_of(probe) for probe in need.against)]
            for kind in kinds_of(parts) if declared else dict.fromkeys(likely):
                narrow = [*parts, Rule({"type": "number" if kind == "integer" else kind}, None)]
                usable = kind_of(value) == kind and self._sampler.fits(parts, value)
                base = value if usable else self._sampler.make_by(narrow, need, name)
                for other in (
                    self._changed(parts, need, base, name) if self._sampler.fits(narrow, base) else ()
                ):
                    if self._sampler.fits(rules, other):
                        found.setdefault(encode(other), other)
            for part in parts:
                for listed in (
                    [part.schema["const"]] if "const" in part.schema else part.schema.get("enum", ())
                ):
                    if self._sampler.fits(rules, listed):
                        found.setdefault(encode(listed), listed)
        return list(found.values())

    def _changed(self, parts: list[Rule], need: Need, value: Json, name: str) -> Iterator[Json]:
        yield value
        if isinstance(value, dict):
            yield from self._records(parts, need, value)
        elif isinstance(value, list):
            yield from self._lists(parts, need, value, name)
        elif isinstance(value, bool):
            yield not value
        elif isinstance(value, str):
            yield from _texts(need, value)
        elif value is not None:
            bounds = [part.schema[word] for part in parts for word in _BOUNDS if word in part.schema]
            numbers = [n for n in (*need.against, *need.nearby) if type(n) in (int, float)]
            whole = isinstance(value, int) and not any("type" in part.schema for part in parts)
            whole &= all(isinstance(n, int) for n in numbers) and bool(need.nearby)
            numbers = numbers if need.against and not need.is_tested_bare else [*numbers, 0]
            yield from (n for n in around(numbers + bounds) if isinstance(n, int) or not whole)

    def _records(self, parts: list[Rule], need: Need, value: dict[str, Json]) -> Iterator[Json]:
        keys = [key for key in value if need.field(key).steers]
        options = []
        for key in keys:
            options.append(self._options(field_rules(parts, key), need.field(key), value[key], key))
            declared = any(key in part.schema.get("properties", ()) for part in parts)
            required = any(key in part.schema.get("required", ()) for part in parts)
            options[-1] += [UNSET] if declared and not required else []
        for chosen in self.combined(options):
            changed = value | dict(zip(keys, chosen, strict=True))
            yield {key: item for key, item in changed.items() if item is not UNSET}
        if need.nearby and not need.fields:
            yield {}
        for key in need.nearby:
            if isinstance(key, str):
                yield {other: item for other, item in value.items() if other != key}
                yield {key: self._sampler.make_by(field_rules(parts, key), need.field(key), key)} | value

    def _lists(self, parts: list[Rule], need: Need, value: list[Json], name: str) -> Iterator[Json]:
        rules, each = item_rules(parts, 0), need.field(EACH)
        first = value[0] if value else self._sampler.make_by(rules, each, name)
        items = self._options(rules, each, first, name)[:_MOST]
        items += [text for text in need.nearby if type(text) is type(first) and text not in items][:4]
        longest = _LONGEST_SPREAD if need.is_spread else _LONGEST
        counts = [n for n in around([n for n in need.nearby if type(n) is int]) if isinstance(n, int)]
        sizes = [n for n in dict.fromkeys([len(value), 0, 1, *counts]) if need.size <= n <= longest]
        for item in items:
            yield [item, *value[1:]]
            yield [*value[:-1], item]
        if not need.size or any("type" in part.schema for part in parts):
            yield []
        for size in sorted(sizes)[:12]:
            yield from ([item] * size for item in items[: _MOST // (size + 1) + 3])
            if any(part.schema.get("uniqueItems") for part in parts):
                yield [self._sampler.make_by(rules, each, name, n + 1) for n in range(size)]


def _texts(need: Need, value: str) -> Iterator[str]:
    texts = [text for text in (*need.against, *need.nearby) if isinstance(text, str)]
    yield from texts
    yield "".join(texts) + "~"
    if need.is_tested_bare or need.nearby:
        yield ""
    numbers = [n for n in (*need.against, *need.nearby) if type(n) in (int, float)]
    for number in around(numbers):
        if need.examples:
            yield from (str(number), *(text.replace("1", str(number)) for text in need.examples))
        elif isinstance(number, int) and 0 < number <= _LONGEST:
            yield value.ljust(number, "x")[:number]
