"""Between JSON values and the Python types of user code. Pydantic is loaded only for types that need it."""

import contextlib
import dataclasses
import datetime
import functools
import math
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

from msgspec import UNSET

from hyperchart import _limits
from hyperchart._usercode import aliases, flat, pytypes
from hyperchart._usercode.differences import LOST, Difference, differences, unequal
from hyperchart._values import Json, encode, to_text

_SCALARS = frozenset((str, int, float, bool, type(None)))
_MASK = "**********"
"""What Pydantic writes in place of a secret."""
_SECRET = "it is a secret, and the journal would show it; pass it in the environment"
_DRAWN = (str, int, float, datetime.date, datetime.time)
"""The types of defaults that may be equal twice in a row, and yet differ tomorrow."""


class Unconvertible(Exception):
    """A value does not fit a type, or has no JSON form."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.keys: list[str] = []
        """The way to the field at fault, from the inside out."""

    def __str__(self) -> str:
        return f"{'.'.join(reversed(self.keys[-12:]))}: {self.problem}" if self.keys else self.problem


class Converter:
    """Reads and writes the values of one type."""

    def __init__(self, kind: Any) -> None:
        from pydantic import TypeAdapter

        self.kind = kind
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
        self._flat = flat.flat_fields(kind)
        fields = aliases.fields_in(kind)
        self._rekeys = any(field.dumped_as != field.key for field in fields)
        # A field that is read only from a nested path is stored under its name.
        self._by_name = any((field.key,) not in field.sources for field in fields) or None

    def read(self, value: Json) -> Any:
        """A value of the type, which shares nothing with the JSON."""
        from pydantic import ValidationError

        value = aliases.rekeyed(self.kind, value) if self._rekeys else value
        try:
            try:
                # In JSON mode even a strict model takes text for a date, and a list for a tuple.
                return self._adapter.validate_json(encode(value), by_name=self._by_name)
            except ValidationError as error:
                if error.errors()[0]["type"] != "json_invalid":
                    raise
                # Pydantic's JSON reader refuses a lone surrogate.
                return self._adapter.validate_python(to_json(value), strict=False, by_name=self._by_name)
        except ValidationError as error:
            faults = (
                ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
                for fault in error.errors()[:5]
            )
            raise Unconvertible("; ".join(faults)) from None

    def validated(self, given: Json) -> Json:
        """The JSON to store: what the type makes of `given`, in a form that it reads back equal."""
        return given if flat.fits(self._flat, given) else self.write(self.read(given))

    def returned(self, given: Any) -> Json:
        """`validated`, for Python objects. A model among them has been validated, so it must not change."""
        if type(given) is self.kind:
            if self._flat and flat.fits(self._flat, fields := vars(given).copy()):
                return fields
            if pytypes.is_record(self.kind):
                return self.write(given)
        value = self.read(_json_of(given, 0, keyed=True))
        if found := next(differences(given, value, self.kind, records_only=True), None):
            raise _changed(found)
        return self.write(value)

    def write(self, value: Any, *, keyed: bool = True) -> Json:
        """`keyed` puts each field under the key that it is read by, and not under its serialization alias."""
        dumped = _dump(value, self._adapter.serializer)
        try:
            return self._checked(value, _tidied(value, dumped, keyed, sparse=False), keyed)
        except Unconvertible:
            # Pydantic does not validate a default, so one may come back only if it is left out.
            return self._checked(value, _tidied(value, dumped, keyed, sparse=True), keyed)

    def _checked(self, value: Any, written: Json, keyed: bool) -> Json:
        written = aliases.rekeyed(self.kind, written) if keyed and self._rekeys else written
        self.require_equal(value, written)
        return written

    def require_equal(self, value: Any, written: Json) -> None:
        """Refuse JSON from which a reader would not get the value."""
        try:
            back = self.read(written)
        except Unconvertible as error:
            raise Unconvertible(f"{error} (when it is read back from JSON)") from None
        for found in differences(value, back, self.kind):
            if not self._is_private_to_instance(found, back, written):
                raise _changed(found)

    def _is_private_to_instance(self, found: Difference, back: Any, written: Json) -> bool:
        """Whether it is a private attribute that each instance makes anew, such as the time it was loaded."""
        if found.after is not LOST or not found.path[-1].startswith("_"):
            return False
        return any(each.path == found.path for each in differences(back, self.read(written), self.kind))

    def repeats(self, stored: Json, given: Json, original: object = None) -> bool:
        """Whether `given` says what `stored` does, apart from what the type makes anew each time.

        `original` is the model that `given` was written from, which knows the fields that nobody set.
        """
        value, again = (self.read(self.validated(given)) for _ in range(2))
        made, kept = set(unequal(value, again)), self.read(stored)
        source = original if type(original) is type(value) else self.read(given)
        unset = (found for found in differences(source, kept, self.kind) if found.defaulted)
        made.update(found.path for found in unset if _was_drawn(source, found))
        return made.issuperset(unequal(value, kept))


def _was_drawn(value: Any, found: Difference) -> bool:
    """Whether a `default_factory` made this field, as it might an id or today's date."""
    *outer, name = found.path
    for key in outer:
        if isinstance(value, Mapping):
            value = next(item for each, item in value.items() if str(each) == key)
        else:
            value = value[int(key)] if key.isdecimal() else getattr(value, key)
    info = getattr(type(value), "__pydantic_fields__", {}).get(name)
    if (factory := getattr(info, "default_factory", None)) is None or factory in _DRAWN:
        return False
    return isinstance(found.before, _DRAWN) or type(found.before).__name__ == "UUID"


def _changed(found: Difference) -> Unconvertible:
    before, after = found.before, found.after
    if hasattr(before, "get_secret_value"):
        problem = _SECRET
    elif after is LOST:
        problem = "it would be lost, since the type has no stored field for it; declare it as a field"
    elif pytypes.is_record(type(before)):
        names = type(before).__name__, type(after).__name__
        problem = "this {} would come back as a {}; give each a Literal field that tells them apart"
        problem = problem.format(*names)
    elif isinstance(after, str) and not isinstance(before, str):
        problem = f"this {type(before).__name__} would come back as text; take `str` out of the field's type"
    else:
        # Only numbers are shown, since text may be private.
        numbers = all(type(each) in (int, float) for each in (before, after))
        problem = f"{before} would come back as {after}" if numbers else "it would not come back equal"
        problem += "; a field must not be excluded, and its validators must leave a valid value as it is"
    error = Unconvertible(problem)
    error.keys += reversed(found.path)
    return error


def converter_for(kind: Any) -> Converter:
    try:
        hash(kind)
    except TypeError:
        return Converter(kind)
    # Unions with their members in another order are equal, but are not validated alike.
    return _cached_converter(kind, repr(kind))


@functools.lru_cache(maxsize=512)
def _cached_converter(kind: Any, spelling: str) -> Converter:
    return Converter(kind)


def reader_for(kind: Any) -> Callable[[Json], Any]:
    return converter_for(kind).read


def validates_itself(cls: type) -> bool:
    """Whether an instance was made by validation, which a reader will run on it again."""
    return hasattr(cls, "__pydantic_validator__") or (
        dataclasses.is_dataclass(cls) and bool(pytypes.validators(cls))
    )


def to_json(value: Any) -> Json:
    """A copy made of JSON's own types, from which each model in it would come back equal."""
    return value if type(value) in _SCALARS else _json_of(value, 0, keyed=False)


def _json_of(value: Any, depth: int, keyed: bool) -> Json:
    if type(value) in _SCALARS:
        return value
    if depth > _limits.VALUE_DEPTH:
        raise Unconvertible(f"it contains itself, or is nested more than {_limits.VALUE_DEPTH} levels deep")
    if not isinstance(value, (dict, list, tuple)):
        return str(value) if isinstance(value, PurePath) else _object(value, keyed)
    copy: dict[str, Json] = {}
    items = []
    key: Any = None
    try:
        if not isinstance(value, dict):
            for key, item in enumerate(value):  # noqa: B007 - the handler reads the key
                items.append(_json_of(item, depth + 1, keyed))
            return items
        for key, item in value.items():
            name = key if type(key) is str else _key(key)
            if name in copy:
                raise Unconvertible("two keys have this name once they are text")
            copy[name] = _json_of(item, depth + 1, keyed)
        return copy
    except Unconvertible as error:
        error.keys.append(str(key))
        raise


def _key(key: object) -> str:
    name = to_json(key)
    if isinstance(name, list | dict):
        raise Unconvertible(f"a {type(key).__name__} cannot be a key in JSON")
    return name if isinstance(name, str) else encode(name).decode()


def _object(value: object, keyed: bool) -> Json:
    if validates_itself(type(value)):
        from pydantic import PydanticUserError

        # Pydantic can write a plain dataclass whose annotations it cannot read.
        with contextlib.suppress(PydanticUserError):
            return converter_for(type(value)).write(value, keyed=keyed)
    return _tidied(value, _dump(value, _any_serializer()), keyed, sparse=False)


def _dump(value: object, serializer: Any) -> Json:
    try:
        return serializer.to_python(value, mode="json", by_alias=True, round_trip=True, warnings=False)
    except (ValueError, TypeError) as error:
        raise Unconvertible(f"this {type(value).__name__} has no JSON form ({error})") from None


@functools.cache
def _any_serializer() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Any).serializer


def _tidied(value: Any, dumped: Json, keyed: bool, sparse: bool) -> Json:
    """What Pydantic wrote, with sets in order and nothing hidden. `sparse` leaves out plain defaults."""
    if type(value) in (str, int, bool) or value is None:
        return dumped
    if isinstance(value, float) and not math.isfinite(value) and not isinstance(dumped, str):
        raise Unconvertible(f"JSON cannot hold {value}; use null or text")
    if dumped == _MASK and hasattr(value, "get_secret_value"):
        raise Unconvertible(_SECRET)

    def inner(key: object, item: Any, written: Json) -> Json:
        try:
            return _tidied(item, written, keyed, sparse)
        except Unconvertible as error:
            error.keys.append(str(key))
            raise

    if pytypes.is_root_model(type(value)):
        return _tidied(value.root, dumped, keyed, sparse)
    if pytypes.is_record(type(value)) and isinstance(dumped, dict):
        # Without its type at hand, Pydantic writes a plain dataclass by name.
        fields = pytypes.fields(type(value)).values()
        written_as = {field.name: field for field in fields} | {field.dumped_as: field for field in fields}
        extra = getattr(value, "__pydantic_extra__", None) or {}
        found: dict[str, Json] = {}
        for key, written in dumped.items():
            if (field := written_as.get(key)) is None or key in extra:
                found.setdefault(key, inner(key, extra.get(key), written))
            elif not (sparse and _is_plain_default(value, field)):
                found[field.key if keyed else key] = inner(field.name, getattr(value, field.name), written)
        return found
    if isinstance(value, dict) and isinstance(dumped, dict) and len(value) == len(dumped):
        pairs = zip(value.values(), dumped.items(), strict=True)
        return {key: inner(key, item, written) for item, (key, written) in pairs}
    if isinstance(value, list | tuple | deque | set | frozenset) and isinstance(dumped, list):
        if len(value) != len(dumped):
            return dumped
        items = [inner(index, *pair) for index, pair in enumerate(zip(value, dumped, strict=True))]
        if isinstance(value, set | frozenset):
            # A set's order changes from one process to the next.
            items.sort(key=lambda item: (item, "") if type(item) is int else (0, to_text(item)))
        return items
    return dumped


def _is_plain_default(record: Any, field: pytypes.Field) -> bool:
    """Whether a reader would fill the field in as it is. One that tells a union's members apart stays."""
    if field.required or all(form.values for form in pytypes.forms(field.annotation)):
        return False
    value = getattr(record, field.name)
    if hasattr(value, "get_secret_value"):
        return field.name not in getattr(record, "__pydantic_fields_set__", (field.name,))
    infos = getattr(record, "__pydantic_fields__", None) or record.__dataclass_fields__
    default = getattr(infos.get(field.name), "default", UNSET)
    return value is default or (type(value) is type(default) and value == default)
