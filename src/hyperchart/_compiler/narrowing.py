"""What a condition shows of the values that it reads, once it has turned out true or false.

Expressions have no effects, so a value that is read twice at one moment is the same. `x is not None`
therefore says something of every `x` that is only worked out if it holds. What is shown depends on the
condition's form alone, and is applied to a type when the value is read.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple, TypeAlias

from hyperchart._chart.expressions import (
    Compare,
    Comparison,
    Constant,
    Expr,
    Index,
    ListOf,
    Logic,
    Method,
    Ref,
    Unary,
    Variable,
    walk,
)
from hyperchart._compiler.types import COLLECTIONS, KINDS, Option, Type, kind_of, literal, union
from hyperchart._values import Json

_Key: TypeAlias = tuple[str, Json]
"""A value with its kind, so that `True` is not `1`. A collection is known only by whether it has anything."""


def _key(value: Json) -> _Key:
    kind = kind_of(value)
    return kind, bool(value) if kind in COLLECTIONS else value


class Allowed(NamedTuple):
    """All values of some kinds. Each of the `exceptions` is left out if it is of one, and added if not."""

    kinds: frozenset[str] = KINDS
    exceptions: frozenset[_Key] = frozenset()

    def has(self, key: _Key) -> bool:
        return (key[0] in self.kinds) != (key in self.exceptions)

    def __invert__(self) -> "Allowed":
        return Allowed(KINDS - self.kinds, self.exceptions)

    def __and__(self, other: "Allowed") -> "Allowed":
        kinds, keys = self.kinds & other.kinds, self.exceptions | other.exceptions
        return Allowed(kinds, frozenset(k for k in keys if (self.has(k) and other.has(k)) != (k[0] in kinds)))

    def __or__(self, other: "Allowed") -> "Allowed":
        return ~(~self & ~other)

    def of(self, given: Type) -> Type:
        """Those of the type's values that are allowed. An unknown type stays unknown."""
        if self == _ANYTHING or not given.is_known:
            return given
        return union(kept for option in given.options for kept in self._of(option))

    def _of(self, option: Option) -> Iterator[Option]:
        if option.values is not None:
            if values := tuple(value for value in option.values if self.has(_key(value))):
                yield option._replace(kinds=frozenset(map(kind_of, values)), values=values)
            return
        if kinds := option.kinds & self.kinds:
            yield option._replace(kinds=kinds)
        for kind, value in sorted(self.exceptions, key=repr):
            if kind not in option.kinds - kinds:
                continue
            if kind not in COLLECTIONS:
                yield from literal(value).options
            elif not (option.least() if kind == "array" else option.names("required")):
                yield from literal([] if kind == "array" else {}).options


def _exactly(values: Iterable[Json]) -> Allowed:
    keys = frozenset(map(_key, values))
    return Allowed(frozenset(kind for kind, _ in keys) & {"null"}, keys - {_key(None)})


_ANYTHING = Allowed()
FALSY = _exactly([None, False, 0, "", [], {}])
TRUTHY = ~FALSY


class Shown(NamedTuple):
    """What is known of one value, and of its fields."""

    allowed: Allowed
    fields: "Known"


Known: TypeAlias = Mapping[Hashable, Shown]
"""By what a value is read from (see `origin`), or inside a value by the name of its field."""


def narrow(given: Type, shown: Shown | None) -> Type:
    """The type, less what has been ruled out. An alternative goes if one of its fields has no value left."""
    if shown is None:
        return given
    given = shown.allowed.of(given)
    if not shown.fields:
        return given
    kept = []
    for option in given.options:
        if "object" in option.kinds:
            fields = [
                (str(name), narrow(option.field(str(name)).with_default(), inner))
                for name, inner in shown.fields.items()
            ]
            if not all(field.options for _, field in fields):
                continue
            option = option._replace(narrowed=(*option.narrowed, *fields))
        kept.append(option)
    return union(kept)


def origin(expr: Expr) -> tuple[Hashable, tuple[str, ...]]:
    """What the expression starts from, and the fields that it then reads."""
    if isinstance(expr, Ref) and is_plain(expr):
        if expr.selector == "arg":
            return (expr.selector, None), expr.path if expr.target is None else (expr.target, *expr.path)
        return (expr.selector, expr.target, expr.artifact), expr.path
    if isinstance(expr, Index) and (name := field_name(expr.key)) is not None:
        start, path = origin(expr.value)
        return start, (*path, name)
    return _Worked(str(expr), frozenset(each.name for each in walk(expr) if isinstance(each, Variable))), ()


class _Worked(NamedTuple):
    """Any other expression, which gives the same again as long as its variables stand for the same."""

    text: str
    variables: frozenset[str]


def is_plain(ref: Ref) -> bool:
    """Whether the ref gives just what its path leads to."""
    return ref.default is None and not ref.as_json and ref.selector != "join_result_of"


def field_name(key: Expr) -> str | None:
    return key.value if isinstance(key, Constant) and isinstance(key.value, str) else None


def without(known: Known, variable: str) -> Known:
    """What still holds once the name stands for something else."""
    return {
        k: shown for k, shown in known.items() if not (isinstance(k, _Worked) and variable in k.variables)
    }


def assume(known: Known, condition: Expr, holds: bool) -> Known:
    """What is known, now that the condition has turned out this way."""
    return _both(known, _shown_by(condition, holds))


def _shown_by(condition: Expr, holds: bool) -> Known:
    match condition:
        case Unary(operator="not"):
            return _shown_by(condition.operand, not holds)
        case Logic():
            each = [_shown_by(operand, holds) for operand in condition.operands]
            return reduce(_both if (condition.operator == "and") == holds else _one_of, each)
        case Compare():
            lefts = (condition.first, *(right for _, right in condition.rest))
            each = [_compared(left, *link, holds) for left, link in zip(lefts, condition.rest, strict=False)]
            return reduce(_both if holds else _one_of, each)
        case _:
            return _is(condition, TRUTHY if holds else FALSY)


def _compared(left: Expr, operator: Comparison, right: Expr, holds: bool) -> Known:
    if operator in ("==", "!=", "is", "is not"):
        subject, others = (right, [left]) if isinstance(left, Constant) else (left, [right])
    elif operator in ("in", "not in") and isinstance(right, ListOf):
        subject, others = left, [*right.items]
    else:
        return {}
    values = [other.value for other in others if isinstance(other, Constant)]
    if len(values) < len(others):
        return {}
    return _is(subject, _exactly(values) if holds == (operator in ("==", "is", "in")) else ~_exactly(values))


def _is(subject: Expr, allowed: Allowed) -> Known:
    start, path = origin(subject)
    shown = Shown(allowed, {})
    for name in reversed(path):
        shown = Shown(_ANYTHING, {name: shown})
    known: Known = {start: shown}
    match subject:
        # If `x.get('n')` gave something, `x.n` gives the same.
        case Method(name="get", arguments=(Constant(value=str()) as key,)) if not allowed.has(_key(None)):
            return _both(known, _is(Index(subject.value, key), allowed))
    return known


def _both(one: Known, other: Known) -> Known:
    merged = {**one, **other}
    for key in one.keys() & other.keys():
        merged[key] = Shown(one[key].allowed & other[key].allowed, _both(one[key].fields, other[key].fields))
    return merged


def _one_of(one: Known, other: Known) -> Known:
    return {
        key: Shown(shown.allowed | other[key].allowed, _one_of(shown.fields, other[key].fields))
        for key, shown in one.items()
        if key in other
    }
