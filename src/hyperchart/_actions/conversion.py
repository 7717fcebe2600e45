"""Between JSON values and the Python types of user code. Pydantic is loaded only for types that need it."""

import functools
import math
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from hyperchart import _limits
from hyperchart._values import Json, encode

_SCALARS = frozenset((str, int, float, bool, type(None)))


class Unconvertible(Exception):
    """A value does not fit a type, or has no JSON form."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.keys: list[str] = []
        """The way to the field at fault, from the inside out."""

    def __str__(self) -> str:
        return f"{'.'.join(reversed(self.keys[-12:]))}: {self.problem}" if self.keys else self.problem


def reader_for(kind: Any) -> Callable[[Json], Any]:
    """What makes a value of that type, sharing nothing with the JSON that it is given."""
    try:
        hash(kind)
    except TypeError:
        return _reader(kind)
    # Unions with their members in another order are equal, but are not validated alike.
    return _cached_reader(kind, repr(kind))


@functools.lru_cache(maxsize=512)
def _cached_reader(kind: Any, spelling: str) -> Callable[[Json], Any]:
    return _reader(kind)


def _reader(kind: Any) -> Callable[[Json], Any]:
    from pydantic import TypeAdapter, ValidationError

    adapter: TypeAdapter[Any] = TypeAdapter(kind)

    def read(value: Json) -> Any:
        try:
            try:
                # In JSON mode even a strict model takes text for a date, and a list for a tuple.
                return adapter.validate_json(encode(value))
            except ValidationError as error:
                if error.errors()[0]["type"] != "json_invalid":
                    raise
                # Pydantic's JSON reader refuses a lone surrogate.
                return adapter.validate_python(to_json(value), strict=False)
        except ValidationError as error:
            faults = (
                ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
                for fault in error.errors()[:5]
            )
            raise Unconvertible("; ".join(faults)) from None

    return read


def to_json(value: Any, depth: int = 0) -> Json:
    """A copy made of JSON's own types, so that it is equal before and after a restart."""
    if type(value) in _SCALARS:
        return value
    if depth > _limits.VALUE_DEPTH:
        raise Unconvertible(f"it contains itself, or is nested more than {_limits.VALUE_DEPTH} levels deep")
    if not isinstance(value, (dict, list, tuple)):
        return str(value) if isinstance(value, PurePath) else _dump(value)
    copy: dict[str, Json] = {}
    items = []
    key: Any = None
    try:
        if not isinstance(value, dict):
            for key, item in enumerate(value):  # noqa: B007 - the handler reads the key
                items.append(to_json(item, depth + 1))
            return items
        for key, item in value.items():
            name = key if type(key) is str else _key(key)
            if name in copy:
                raise Unconvertible("two keys have this name once they are text")
            copy[name] = to_json(item, depth + 1)
        return copy
    except Unconvertible as error:
        error.keys.append(str(key))
        raise


def _key(key: object) -> str:
    name = to_json(key)
    if isinstance(name, list | dict):
        raise Unconvertible(f"a {type(key).__name__} cannot be a key in JSON")
    return name if isinstance(name, str) else encode(name).decode()


def _dump(value: object) -> Json:
    serializer = getattr(type(value), "__pydantic_serializer__", None) or _any_serializer()
    try:
        dumped = serializer.to_python(value, mode="json", by_alias=True, round_trip=True)
        if b"null" in encode(dumped):
            _refuse_non_finite(serializer.to_python(value, by_alias=True, round_trip=True))
    except (ValueError, TypeError) as error:
        raise Unconvertible(f"this {type(value).__name__} has no JSON form ({error})") from None
    return dumped


@functools.cache
def _any_serializer() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Any).serializer


def _refuse_non_finite(value: object) -> None:
    """Pydantic writes NaN and the infinities as null, which would hide them."""
    if isinstance(value, float) and not math.isfinite(value):
        raise Unconvertible(f"JSON cannot hold {value}; use null or text")
    if isinstance(value, dict | list | tuple | set | frozenset):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                _refuse_non_finite(item)
            except Unconvertible as error:
                error.keys.append(str(key))
                raise
