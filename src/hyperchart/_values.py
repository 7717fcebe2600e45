"""JSON values: the only data that a chart holds and a journal stores.

Their text may hold a lone surrogate, as half an emoji from a model does. JSON can spell one, but UTF-8
cannot. So `encode` and `decode` keep it, and a value comes back from the store equal. Whatever leaves as
UTF-8 goes through `to_utf8` or `sendable`, which write its escape, such as `\\ud800`, in its place. Inside
JSON text, that means the same.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import msgspec

from hyperchart import _limits
from hyperchart._errors import HyperchartError

Json: TypeAlias = Any
"""None, a bool, an int, a finite float, a str, or a list or str-keyed dict of those."""

_INTEGER_BITS = 14_000
"""Python refuses to convert more than 4,300 digits between text and int."""
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode


def encode(value: object) -> bytes:
    """Compact JSON in key order, for plain data and msgspec structs."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        # A lone surrogate has no UTF-8 form, but JSON can escape it.
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def encode_text(value: object) -> str:
    """JSON text that any database can hold: NUL and lone surrogates are escaped."""
    return encode(value).decode()


def decode(text: str | bytes) -> Json:
    """The value in JSON text. It raises `ValueError` for any other text."""
    try:
        return msgspec.json.decode(text)
    except ValueError:
        return json.loads(text)


def to_utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def sendable(value: Json) -> Json:
    """The value as `to_utf8` gives each of its texts, for a library that does the encoding itself."""
    return map_text(value, lambda text: to_utf8(text).decode())


def map_text(value: Json, change: Callable[[str], str]) -> Json:
    """A copy in which each text and each key is changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_text(key, change): map_text(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_text(item, change) for item in value]
    return value


def leaves(value: Json) -> Iterator[Json]:
    """All in a value that is no list or mapping."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def digest(value: object) -> str:
    """A short fingerprint that tells whether two values are the same, whatever their key order.

    Journals hold these, so the method is part of the stored format.
    """
    try:
        text = _encode_sorted(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), sort_keys=True).encode()
    return hashlib.blake2b(text, digest_size=10).hexdigest()


def to_text(value: Json) -> str:
    """Compact JSON as templates show it: a whole number has no fraction, and non-ASCII text stays."""
    return json.dumps(_whole(value), ensure_ascii=False, separators=(",", ":"))


def _whole(value: Json) -> Json:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e21 else value
    if isinstance(value, list):
        return [_whole(item) for item in value]
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    return value


def require_json(value: object, what: str) -> None:
    """Refuse a value that would not come back equal from the journal, naming the field at fault."""
    if fault := _fault(value, 0):
        problem, *path = fault
        field = f" at '{'.'.join(reversed(path))}'" if path else ""
        raise HyperchartError("INVALID_VALUE", f"{what}{field} {problem}")


def _fault(value: Any, depth: int) -> list[str] | None:
    """The problem, then the keys that lead to it from the inside out."""
    kind = type(value)
    if kind is dict or kind is list:
        if depth >= _limits.VALUE_DEPTH:
            return [f"is nested more than {_limits.VALUE_DEPTH} levels deep; flatten it"]
        for key in value if kind is dict else ():
            if type(key) is not str:
                return [f"has the key {key!r}; JSON keys are strings"]
        for item in value.values() if kind is dict else value:
            if type(item) is str or (type(item) is int and item.bit_length() < _INTEGER_BITS):
                continue
            if fault := _fault(item, depth + 1):
                entries = value.items() if kind is dict else enumerate(value)
                return _at(fault, entries, item)
        return None
    if kind is float:
        return None if math.isfinite(value) else [f"is {value}, which JSON cannot hold; use null or text"]
    if kind is int:
        return None if value.bit_length() < _INTEGER_BITS else ["has too many digits; use text"]
    if kind is str or kind is bool or value is None:
        return None
    return [f"is a {kind.__name__}, which JSON cannot hold; convert it first"]


def _at(fault: list[str], entries: Iterable[tuple[object, object]], item: object) -> list[str]:
    key = next(str(key) for key, each in entries if each is item)
    return [*fault, key] if len(fault) < 12 else [fault[0], *fault[2:], key]


def clip(text: str, most: int, mark: str = "…") -> str:
    """At most that many characters, ending in the mark if some are left out.

    The mark also tells masking that a secret may have been cut there.
    """
    return text if len(text) <= most else text[: most - len(mark)] + mark


def safe(text: str) -> str:
    """Text that cannot act on a terminal: control characters are spelt out, except for newlines and tabs."""
    return re.sub(_CONTROLS, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
