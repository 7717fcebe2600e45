"""Sorting a provider's error into what passes soon, what passes at a reset, and what never will.

The status decides first. Only an error that is about a limit has its details and its words read, in
`provider_limits`. A client that gives just text is translated into a `ProviderError` before it gets here.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from msgspec import Struct

from hyperchart._actions.agents import provider_limits
from hyperchart._actions.faults import shorten
from hyperchart._machine.effects import Failure
from hyperchart._values import Json

_PASSING = (408, 409, 425, 429)
_LONGEST_WAIT = timedelta(days=32)
"""A monthly limit resets within this; a later time was misread."""
_DAILY_WAIT = timedelta(hours=3)
"""For a daily quota whose reset is unknown. An agent's default tries then span a whole day."""
_MESSAGE_CHARS = 4_000


class ProviderError(Struct, frozen=True):
    message: str
    status: int | None = None
    headers: Mapping[str, str] = {}
    details: Mapping[str, Json] = {}
    """The error's object in the provider's answer."""
    is_quota: bool = False
    """Whether the client or library says that an allowance is used up."""
    resets_at: datetime | None = None
    """When it says that the allowance comes back."""
    too_long: bool = False
    """Whether the conversation has outgrown the model."""


def details_of(body: Json) -> Mapping[str, Json]:
    """The error's object, which most providers put under `error`, and Google sometimes in a list."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    return body if isinstance(body, dict) else {}


def provider_failure(error: ProviderError, now: datetime | None = None) -> Failure:
    now, status = now or datetime.now(UTC), error.status
    message = shorten(error.message.strip(), _MESSAGE_CHARS)
    headers = {name.lower(): value for name, value in error.headers.items()}
    asked = _retry_after(headers, now)
    if status in (401, 402, 403):
        return Failure("PROVIDER_ERROR", message)
    if status == 400 and (regained := provider_limits.regained_at(message)):
        return Failure("PROVIDER_QUOTA", message, "quota", _milliseconds(regained - now))
    if status == 429 or error.is_quota:
        limit = provider_limits.read(message, headers, error.details, now)
        told = error.resets_at - now if error.resets_at else None
        resets = (limit.overrides_delay, asked, told, limit.delay)
        wait_ms = next((ms for delay in resets if (ms := _milliseconds(delay)) is not None), None)
        if limit.kind == "zero" or (limit.kind == "credit" and wait_ms is None):
            return Failure("PROVIDER_QUOTA", message)
        if limit.kind == "daily" and wait_ms is None:
            wait_ms = _milliseconds(_DAILY_WAIT)
        if limit.kind != "rate" or error.is_quota:
            return Failure("PROVIDER_QUOTA", message, "quota", wait_ms)
        return Failure("PROVIDER_UNAVAILABLE", message, "transient", wait_ms)
    if status is not None and (status in _PASSING or status >= 500):
        return Failure("PROVIDER_UNAVAILABLE", message, "transient", _milliseconds(asked))
    return Failure("PROVIDER_ERROR", message)


def _retry_after(headers: Mapping[str, str], now: datetime) -> timedelta | None:
    for name, unit in ("retry-after-ms", "milliseconds"), ("retry-after", "seconds"):
        with suppress(KeyError, ValueError, OverflowError):
            if (amount := float(headers[name])) >= 0:
                return timedelta(**{unit: amount})
    with suppress(KeyError, ValueError, TypeError):
        return parsedate_to_datetime(headers["retry-after"]) - now
    return None


def _milliseconds(delay: timedelta | None) -> int | None:
    """A time that has passed means now: clocks differ, and an answer takes time to arrive."""
    if delay is None or delay > _LONGEST_WAIT:
        return None
    return max(round(delay.total_seconds() * 1000), 0)
