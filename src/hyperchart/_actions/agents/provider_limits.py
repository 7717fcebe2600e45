"""What the providers' own APIs say of a limit that was reached, whichever client passes it on.

Each question is put to the headers and the error's fields first. The message is read only for what an API
has no field for, or a client drops.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from hyperchart._values import Json

Kind: TypeAlias = Literal["rate", "quota", "daily", "credit", "zero"]
"""`credit` is a balance that only a payment fills; `zero` is a limit that the request can never be within."""

CLOCK_SLACK = timedelta(minutes=15)
"""A time of day that was less than this ago has just passed, and does not mean tomorrow."""

_CREDIT_CODES = ("insufficient_quota", "billing_hard_limit_reached", "credit_balance_exhausted")
_LIMIT_HEADER = re.compile(r"x-ratelimit-limit(?:-requests|-tokens)?|anthropic-ratelimit-[\w-]+-limit")
_ZERO = re.compile(r"\blimit:? 0(?![\d]|[.,]\d)|\bof 0 (?:\w+ ){1,2}per ", re.IGNORECASE)
_OVER_WHOLE_LIMIT = re.compile(r"\bLimit (\d{1,18}), Requested (\d{1,18})")
"""OpenAI's and Groq's words for one request that is larger than a minute's allowance."""
_GOOGLE_DAILY = re.compile(r"PerDay|googleapis\.com/\w+_per_day")
_DAILY = re.compile(r"per[ _-]day|\bdaily\b", re.IGNORECASE)
_QUOTA = re.compile(r"quota|usage[ _]limit|spend(?:ing)?[ _]limit", re.IGNORECASE)
_REGAINED = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
_AGAIN_IN = re.compile(r"(?:again|retry|resets?) (?:in|after) ~?((?:[\d.]+ ?[a-z]+,? ?){1,4})", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_UNREADABLE = (KeyError, ValueError, TypeError, OverflowError, OSError)


class Limit(NamedTuple):
    kind: Kind
    delay: timedelta | None = None
    """Until it resets, if `Retry-After` does not say."""
    overrides_delay: timedelta | None = None
    """Until it resets, whatever `Retry-After` says."""


def read(message: str, headers: Mapping[str, str], details: Mapping[str, Json], now: datetime) -> Limit:
    """The names of `headers` are in lower case."""
    violations = [
        each for entry in _objects(details.get("details")) for each in _objects(entry.get("violations"))
    ]
    if _is_zero(message, headers, violations):
        return Limit("zero")
    delay = next(_delays(message, headers, details, now), None)
    codes = f"{details.get('code')} {details.get('type')}".split()
    if any(code in _CREDIT_CODES for code in codes):
        return Limit("credit", delay)
    if _GOOGLE_DAILY.search(" ".join(str(each.get("quotaId")) for each in violations) or message):
        # With a daily quota, Gemini may still ask for the few seconds to the end of the minute.
        is_reset = delay is not None and delay >= timedelta(hours=1)
        return Limit("daily", overrides_delay=delay if is_reset else _until_pacific_midnight(now))
    if any("PerMinute" in str(each.get("quotaId")) for each in violations):
        return Limit("rate", delay)
    if _DAILY.search(message):
        with suppress(*_UNREADABLE):
            given = details["metadata"]["headers"] if "metadata" in details else {}  # OpenRouter's.
            stamp = given.get("X-RateLimit-Reset") or headers["x-ratelimit-reset"]
            delay = datetime.fromtimestamp(int(stamp) / 1000, UTC) - now if len(str(stamp)) == 13 else delay
        return Limit("daily", delay)
    rejected = headers.get("anthropic-ratelimit-unified-status") == "rejected"
    return Limit("quota" if rejected or _QUOTA.search(" ".join([*codes, message])) else "rate", delay)


def regained_at(message: str) -> datetime | None:
    """Anthropic reports a spending limit that the user set with status 400, and only in words."""
    with suppress(ValueError):
        if match := _REGAINED.search(message):
            return datetime.fromisoformat(f"{match[1]}T{match[2]}Z")
    return None


def _objects(value: Json) -> list[dict[str, Json]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _is_zero(message: str, headers: Mapping[str, str], violations: list[dict[str, Json]]) -> bool:
    limits = [value for name, value in headers.items() if _LIMIT_HEADER.fullmatch(name)]
    if "0" in (*limits, *(str(each.get("quotaValue")) for each in violations)):
        return True
    # Google leaves a `quotaValue` of zero out, as protocol buffers do with every default.
    too_large = _OVER_WHOLE_LIMIT.search(message)
    return bool(_ZERO.search(message) or (too_large and int(too_large[2]) > int(too_large[1])))


def _delays(
    message: str, headers: Mapping[str, str], details: Mapping[str, Json], now: datetime
) -> Iterator[timedelta]:
    """Every delay that can be read, the most trusted first."""
    for stamp in headers.get("anthropic-ratelimit-unified-reset"), details.get("resets_at"):
        with suppress(*_UNREADABLE):
            yield datetime.fromtimestamp(int(stamp or ""), UTC) - now
    with suppress(*_UNREADABLE):
        yield timedelta(seconds=details["resets_in_seconds"])
    for entry in _objects(details.get("details")):
        with suppress(*_UNREADABLE):
            yield timedelta(seconds=float(str(entry["retryDelay"]).removesuffix("s")))
    if regained := regained_at(message):
        yield regained - now
    if (match := _AGAIN_IN.search(message)) and (
        parts := re.findall(r"([\d.]+) ?(ms|milli|[smhd])", match[1].lower())
    ):
        with suppress(*_UNREADABLE):
            yield timedelta(seconds=sum(float(amount) * _SECONDS[unit] for amount, unit in parts))


def _until_pacific_midnight(now: datetime) -> timedelta | None:
    """That is when Google's daily quotas reset. None on a system without time zones."""
    try:
        local = now.astimezone(ZoneInfo("America/Los_Angeles"))
    except ZoneInfoNotFoundError:
        return None
    midnight = local.replace(hour=0, minute=0, second=0, microsecond=0)
    if local - midnight < CLOCK_SLACK:
        return CLOCK_SLACK - (local - midnight)
    return (midnight + timedelta(days=1)).astimezone(UTC) - now
