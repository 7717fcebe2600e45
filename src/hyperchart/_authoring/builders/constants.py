"""Python values as JSON that the same types read back equal."""

import enum
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._usercode import conversion, pytypes
from hyperchart._values import Json, require_json, to_text


class NoJsonForm(ValueError):
    """Its message completes "the value ..."."""


def arguments_of(args: object) -> dict[str, Json]:
    """A run's arguments, from a model, a dataclass, a mapping or None."""
    try:
        found = {} if args is None else to_json(args)
    except NoJsonForm as error:
        raise HyperchartError("INVALID_ARGUMENTS", f"an argument {error}") from None
    if not isinstance(found, dict):
        given = "a class; give an instance of it" if isinstance(args, type) else f"a {type(args).__name__}"
        raise HyperchartError("INVALID_ARGUMENTS", f"a run's arguments are a model or a dict, not {given}")
    require_json(found, "an argument")
    return found


def to_json(value: Any, depth: int = 0, name: str = "") -> Json:
    """`name` is the field that holds the value, for messages."""
    if value is None or type(value) in (str, int, bool):
        return value
    check_depth(depth)
    if isinstance(value, enum.Enum):
        return to_json(value.value, depth + 1, name)
    if isinstance(value, float):
        return _mended(value, float(value), depth, name)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, Mapping):
        found = {key_of(key): to_json(item, depth + 1, str(key)) for key, item in value.items()}
        if len(found) < len(value):
            raise _fault(name, "has two keys that are the same once they are text")
        return found
    if isinstance(value, list | tuple | range):
        return [to_json(item, depth + 1, name) for item in value]
    if isinstance(value, type):
        raise _fault(name, f"is the class {value.__name__}; give an instance of it")
    from pydantic_core import to_jsonable_python

    try:
        dumped = to_jsonable_python(value, by_alias=True, round_trip=True)
    except (TypeError, ValueError) as error:
        raise _fault(name, f"is a {type(value).__name__}, which has no JSON form ({error})") from None
    found = _mended(value, dumped, depth, name)
    if conversion.validates_itself(type(value)):
        try:
            conversion.converter_for(type(value)).require_equal(value, found)
        except conversion.Unconvertible as error:
            found = _without_defaults(value, name, error)
    return found


def _without_defaults(value: Any, name: str, why: Exception) -> Json:
    """A default that its own field would refuse or change comes back if it is left out."""
    try:
        return conversion.converter_for(type(value)).write(value)
    except conversion.Unconvertible:
        raise _fault(name, f"is a {type(value).__name__} that cannot be stored: {why}") from None


def key_of(key: object) -> str:
    found = to_json(key)
    return found if isinstance(found, str) else to_text(found)


def check_depth(depth: int) -> None:
    if depth > _limits.VALUE_DEPTH:
        raise NoJsonForm(f"contains itself, or is nested more than {_limits.VALUE_DEPTH} levels deep")


def _mended(value: Any, dumped: Json, depth: int, name: str) -> Json:
    """What pydantic wrote for a value, put right where pydantic would not read the same value back."""
    check_depth(depth)
    if isinstance(value, float) and not math.isfinite(value):
        raise _fault(name, f"is {value}, which JSON cannot hold; use None or text")
    if hasattr(value, "get_secret_value"):
        raise _fault(name, "is a secret, and the journal would show it; pass it in the environment")
    if pytypes.is_root_model(type(value)):
        return _mended(value.root, dumped, depth + 1, name)
    if pytypes.is_record(type(value)) and isinstance(dumped, dict):
        found, rest = {}, dict(dumped)
        for field in pytypes.fields(type(value)).values():
            if field.dumped_as in rest:
                item = getattr(value, field.name)
                found[field.key] = _mended(item, rest.pop(field.dumped_as), depth + 1, field.name)
            elif hasattr(value, field.name) and _is_excluded(type(value), field.name):
                found[field.key] = to_json(getattr(value, field.name), depth + 1, field.name)
        return found | rest
    if isinstance(value, set | frozenset) and isinstance(dumped, list):
        # A set's order changes from one process to the next.
        return sorted(dumped, key=lambda item: (item, "") if type(item) is int else (0, to_text(item)))
    if isinstance(value, list | tuple) and isinstance(dumped, list) and len(value) == len(dumped):
        return [_mended(*pair, depth + 1, name) for pair in zip(value, dumped, strict=True)]
    if isinstance(value, dict) and isinstance(dumped, dict) and len(value) == len(dumped):
        pairs = zip(value.values(), dumped.items(), strict=True)
        return {key: _mended(item, written, depth + 1, key) for item, (key, written) in pairs}
    return dumped


def _is_excluded(cls: type, name: str) -> bool:
    return bool(getattr(getattr(cls, "__pydantic_fields__", {}).get(name), "exclude", False))


def _fault(name: str, problem: str) -> NoJsonForm:
    return NoJsonForm(f"at '{name}' {problem}" if name else problem)
