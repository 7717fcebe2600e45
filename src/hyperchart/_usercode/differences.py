"""Where two Python values differ, field by field."""

import enum
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation

LOST: Any = object()
"""Stands for a field that one of the two values lacks."""

_SEQUENCES = (list, tuple, deque)
_SETS = (set, frozenset)
_DATA = (str, int, float, list, dict, tuple, set, type(None))


class Difference(NamedTuple):
    path: tuple[str, ...]
    before: Any
    after: Any
    defaulted: bool = False
    """Whether `before` is a default that nobody gave."""


def differences(
    before: Any, after: Any, kind: Annotation, path: tuple[str, ...] = (), *, records_only: bool = False
) -> Iterator[Difference]:
    """With `records_only`, whatever lies outside a model or dataclass counts as equal."""
    if after is not LOST and (_equal(before, after) or _is_untyped(kind)):
        return
    if after is not LOST and pytypes.is_record(type(before)):
        yield from _of_record(before, after, path)
    elif isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in {**before, **after}:
            if key in before and key in after:
                inner, at = _value_type(kind, key), (*path, str(key))
                yield from differences(before[key], after[key], inner, at, records_only=records_only)
            elif not records_only and not _is_untyped(_key_type(kind)):
                yield Difference((*path, str(key)), before.get(key, LOST), after.get(key, LOST))
    elif isinstance(before, _SEQUENCES) and isinstance(after, _SEQUENCES) and len(before) == len(after):
        inner = pytypes.item_of(kind)
        for index, (one, other) in enumerate(zip(before, after, strict=True)):
            yield from differences(one, other, inner, (*path, str(index)), records_only=records_only)
    elif isinstance(before, _SETS) and isinstance(after, _SETS) and _is_untyped(pytypes.item_of(kind)):
        return
    elif isinstance(before, Mapping) and pytypes.is_record(type(after)) and records_only:
        for field in pytypes.fields(type(after)).values():
            if field.key in before:
                pair = before[field.key], getattr(after, field.name, None)
                yield from differences(*pair, field.annotation, (*path, field.name), records_only=True)
    elif not records_only and not _alike(before, after):
        yield Difference(path, before, after)


def unequal(one: Any, other: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Where two values differ that were both read from JSON, so that a place with no type counts too."""
    parts, others = _parts(one), _parts(other)
    if parts is None or others is None or _name(type(one)) != _name(type(other)):
        if isinstance(one, bool) != isinstance(other, bool) or not (_equal(one, other) or _alike(one, other)):
            yield path
        return
    for key in parts | others:
        yield from unequal(parts.get(key, LOST), others.get(key, LOST), (*path, str(key)))


def _parts(value: Any) -> dict[Any, Any] | None:
    if pytypes.is_record(type(value)):
        fields = {name: getattr(value, name, LOST) for name in pytypes.fields(type(value))}
        return fields | (getattr(value, "__pydantic_extra__", None) or {})
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, Mapping) else None


def _of_record(before: Any, after: Any, path: tuple[str, ...]) -> Iterator[Difference]:
    # By name, since a file that was loaded again has new classes.
    if _name(type(after)) not in map(_name, type(before).__mro__):
        yield Difference(path, before, after)
        return
    given = getattr(before, "__pydantic_fields_set__", None)
    for field in pytypes.fields(type(before)).values():
        if hasattr(before, field.name):
            pair, at = (getattr(before, field.name), getattr(after, field.name, LOST)), (*path, field.name)
            for found in differences(*pair, field.annotation, at):
                yield (
                    found._replace(defaulted=True) if given is not None and field.name not in given else found
                )
    kept = getattr(after, "__pydantic_extra__", None) or {}
    for name, item in (getattr(before, "__pydantic_extra__", None) or {}).items():
        if name not in kept:
            yield Difference((*path, name), item, LOST)
    kept = getattr(after, "__pydantic_private__", None) or {}
    for name, item in (getattr(before, "__pydantic_private__", None) or {}).items():
        # What each instance makes for itself, such as a lock or a client, is no data.
        made = getattr(before.__private_attributes__.get(name), "default_factory", None)
        if not made and isinstance(item, _DATA) and not _equal(item, kept.get(name, LOST)):
            yield Difference((*path, name), item, LOST)


def _name(cls: type) -> str:
    return cls.__name__.partition("[")[0]


def _equal(before: Any, after: Any) -> bool:
    try:
        return bool(before == after)
    except (ValueError, TypeError, ArithmeticError):  # An array has no single answer.
        return False


def _alike(before: Any, after: Any) -> bool:
    """Whether two values that Python holds unequal are the same data."""
    if isinstance(before, str | PurePath) and isinstance(after, str | PurePath):
        return any(isinstance(each, PurePath) for each in (before, after)) and PurePath(before) == PurePath(
            after
        )
    if isinstance(before, datetime) and isinstance(after, datetime):
        # In the hour that a clock change repeats or skips, a time equals none in another zone.
        return before.isoformat() == after.isoformat()
    if isinstance(before, enum.Enum) and not isinstance(after, enum.Enum):
        return _equal(before.value, after)  # `use_enum_values` leaves a default as it is.
    if isinstance(before, enum.Enum) and isinstance(after, enum.Enum):
        return _name(type(before)) == _name(type(after)) and _equal(before.value, after.value)
    if type(before) is not type(after):
        return False
    if hasattr(before, "tolist"):
        return _equal(before.tolist(), after.tolist())
    if not any("__eq__" in vars(cls) for cls in type(before).__mro__[:-1]):
        return _equal(getattr(before, "__dict__", None), getattr(after, "__dict__", None))
    return False


def _is_untyped(kind: Annotation) -> bool:
    """A place with no type promises only JSON, so a date in it may come back as text."""
    return any(each is Any or each is object or isinstance(each, TypeVar) for each in pytypes.members(kind))


def _value_type(kind: Annotation, key: object) -> Annotation:
    found = []
    for form in pytypes.forms(kind):
        if form.kind == "mapping":
            found.append(form.of)
        elif form.kind == "record" and (field := pytypes.fields(form.of).get(str(key))):
            found.append(field.annotation)
    return pytypes.union(found)


def _key_type(kind: Annotation) -> Annotation:
    plain = pytypes.bare(kind)
    return Any if plain is dict or getattr(plain, "__args__", ())[:1] == (Any,) else str
