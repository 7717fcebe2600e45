"""Facts as stored rows, and back. Both stores and the archive keep the same rows.

A row's body is the whole fact as JSON, `seq` and `kind` included, so its checksum covers them too.
The other columns only serve queries, and must agree with the body.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias, get_args
from zlib import crc32

import msgspec

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import InboxItem
from hyperchart._machine.facts import FORMAT, AnyFact, Fact, kind_of
from hyperchart._values import Json, decode, encode

Row: TypeAlias = tuple[int, str, int, int, bytes]
"""The seq, kind, format, checksum and body of one fact."""

BATCH_ROWS = 2000
BATCH_BYTES = 4 * _limits.MIB
"""A batch ends with the row that takes it past this size, so streaming needs little memory."""

_FORMATS = frozenset(range(1, FORMAT + 1))
_KINDS: dict[type[Fact], str] = {kind: kind_of(kind) for kind in get_args(AnyFact)}


@cache
def _decoder() -> "msgspec.json.Decoder[AnyFact]":
    """A process that only starts a run needs none."""
    return msgspec.json.Decoder(AnyFact)


def kind_names(kinds: Sequence[type[Fact]]) -> list[str]:
    """The stored names of these kinds. A base class such as `Step` stands for all that derive from it."""
    return [name for kind, name in _KINDS.items() if issubclass(kind, tuple(kinds))]


def to_rows(facts: Iterable[Fact]) -> Iterator[Row]:
    last = None
    for fact in facts:
        seq, kind, body = fact.seq, _KINDS[type(fact)], encode(fact)
        if last is not None and seq != last + 1:
            raise ValueError(f"fact {seq} cannot follow fact {last}")
        if len(body) > _limits.FACT_BYTES:
            raise HyperchartError(
                "FACT_TOO_LARGE",
                f"Fact {seq} ({kind}) takes {len(body) // _limits.MIB} MiB, and the limit is "
                f"{_limits.FACT_BYTES // _limits.MIB} MiB. Pass large data as artifacts.",
            )
        yield (last := seq), kind, FORMAT, crc32(body), body


def to_batches(facts: Iterable[Fact]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in to_rows(facts):
        batch.append(row)
        size += len(row[4])
        if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def from_rows(rows: Iterable[Row], where: str, expected: int | None) -> Iterator[Fact]:
    """Check and decode rows. With `expected`, they must count up from that seq with no gap."""
    for seq, kind, version, checksum, body in rows:
        if expected is not None:
            if seq != expected:
                raise damaged(where, expected, "is missing")
            expected += 1
        if version not in _FORMATS:
            raise _wrong_format(where, seq, version)
        if crc32(body) != checksum:
            raise damaged(where, seq, "does not match its checksum")
        try:
            fact: Fact = _decoder().decode(body)
        except (ValueError, msgspec.DecodeError, RecursionError):
            fact = _decode_slowly(where, seq, kind, body)
        if fact.seq != seq or _KINDS[type(fact)] != kind:
            raise damaged(where, seq, "is filed under the wrong number or kind")
        yield fact


def _decode_slowly(where: str, seq: int, kind: str, body: bytes) -> Fact:
    """msgspec refuses an escaped lone surrogate, which the standard library reads."""
    if kind not in _KINDS.values():
        raise HyperchartError(
            "UNKNOWN_FACT",
            f"Fact {seq} of {where} is of the kind {kind!r}, which this version of Hyperchart does not "
            "know. Upgrade Hyperchart to read it.",
        )
    try:
        fact: Fact = msgspec.convert(json.loads(body, parse_constant=int), AnyFact, str_keys=True)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise damaged(where, seq, f"is not a valid '{kind}' fact ({error})") from None
    return fact


def _wrong_format(where: str, seq: int, version: object) -> HyperchartError:
    if not isinstance(version, int) or version < FORMAT:
        return damaged(where, seq, "has no valid format number")
    return HyperchartError(
        "JOURNAL_TOO_NEW",
        f"Fact {seq} of {where} is in journal format {version}, and this version of Hyperchart reads "
        f"formats up to {FORMAT}. Upgrade Hyperchart to read it.",
    )


def damaged(where: str, seq: int, problem: str) -> HyperchartError:
    return HyperchartError(
        "JOURNAL_DAMAGED", f"Fact {seq} of {where} {problem}. The journal is damaged; restore it from a copy."
    )


def seal(value: Json) -> str:
    """A value as text behind its checksum, for what is stored beside the facts."""
    body = encode(value)
    return f"{crc32(body):08x} {body.decode()}"


def _unseal(text: str) -> Json:
    body = text[9:].encode()
    if int(text[:8], 16) != crc32(body):
        raise ValueError("wrong checksum")
    return decode(body)


def to_summary(sealed: str | None) -> Json | None:
    """A summary is a cache, so a damaged one is as good as none."""
    try:
        return None if sealed is None else _unseal(sealed)
    except ValueError:
        return None


def seal_snapshot(snapshot: bytes) -> bytes:
    return crc32(snapshot).to_bytes(4) + snapshot


def to_snapshot(sealed: bytes) -> bytes | None:
    """A snapshot is a cache too."""
    snapshot = sealed[4:]
    return snapshot if crc32(snapshot).to_bytes(4) == sealed[:4] else None


def to_inbox(run_id: str, rows: Iterable[Sequence[Any]]) -> list[InboxItem]:
    """The requests in an outer join of a run's epoch with its inbox."""
    return [to_inbox_item(run_id, *row[1:]) for row in rows if row[1] is not None]


def to_inbox_item(run_id: str, number: int, at: int, sealed: str) -> InboxItem:
    try:
        return InboxItem(id=number, at=at, body=_unseal(sealed))
    except ValueError:
        raise HyperchartError(
            "JOURNAL_DAMAGED",
            f"Request {number} in the inbox of run '{run_id}' does not match its checksum. "
            "The store is damaged; restore it from a copy.",
        ) from None
