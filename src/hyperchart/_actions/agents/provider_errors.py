"""Sorting a provider's error into what passes soon, what passes at a reset, and what never will."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from zoneinfo import ZoneInfo

from hyperchart._actions.faults import shorten
from hyperchart._machine.effects import Failure

_LONGEST_WAIT = timedelta(days=32)
"""A monthly limit resets within this; a later time was misread."""
_MESSAGE_CHARS = 4_000

_QUOTA = re.compile(r"quota|usage[ _]limit|spend(?:ing)? limit|hit your (?:\w+ )?limit", re.IGNORECASE)
_PASSING = re.compile(
    r"overloaded|rate[ _]?limit|too many requests|unavailable|timed? ?out|server[ _]error|fetch failed"
    r"|connection (?:error|refused|reset|closed)|(?:unable to|cannot) connect|ECONN|socket|terminated",
    re.IGNORECASE,
)
_STATUS = re.compile(r"(?:^|error|status|status_?code|http)\W{0,3}([45]\d\d)\b", re.IGNORECASE)
_EPOCH = re.compile(r"""(?:\||resets?_?at["':= ]{1,4})(\d{10})\b""", re.IGNORECASE)
_DATE = re.compile(
    r"(?:reset|regain|until|again)\D{0,30}(\d{4}-\d\d-\d\d)"
    r"(?:T| at | )(\d\d:\d\d(?::\d\d)?)(?:\.\d+)? ?([+-]\d\d:\d\d)?",
    re.IGNORECASE,
)
_SPAN = re.compile(
    r"(?:again|retry|resets?) (?:in|after) ~?((?:\d+(?:\.\d+)? ?[a-z]+,? ?){1,4})", re.IGNORECASE
)
_CLOCK = re.compile(
    r"resets? (?:(?P<month>[a-z]{3}) (?P<day>\d\d?),? )?(?:at )?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def provider_failure(
    message: str,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    now: datetime | None = None,
) -> Failure:
    """Some clients give only text, so a missing status is looked for in it."""
    message = shorten(message.strip(), _MESSAGE_CHARS)
    if status is None and (match := _STATUS.search(message)):
        status = int(match[1])
    if status not in (401, 402, 403):
        wait = _wait_ms(message, {name.lower(): value for name, value in (headers or {}).items()}, now)
        if _QUOTA.search(message):
            return Failure("PROVIDER_QUOTA", message, "quota", wait)
        if (status in (408, 409, 425, 429) or status >= 500) if status else _PASSING.search(message):
            return Failure("PROVIDER_UNAVAILABLE", message, "transient", wait)
    return Failure("PROVIDER_ERROR", message, "permanent")


def _wait_ms(message: str, headers: Mapping[str, str], now: datetime | None) -> int | None:
    now = now or datetime.now(UTC)
    for reader in (_retry_after_ms, _retry_after, _epoch, _date, _span, _clock):
        try:
            wait = reader(message, headers, now)
        except (ValueError, LookupError, OverflowError, OSError, TypeError):
            continue
        if wait is not None and timedelta(0) <= wait <= _LONGEST_WAIT:
            return round(wait.total_seconds() * 1000)
    return None


def _retry_after_ms(message: str, headers: Mapping[str, str], now: datetime) -> timedelta | None:
    return timedelta(milliseconds=float(headers["retry-after-ms"]))


def _retry_after(message: str, headers: Mapping[str, str], now: datetime) -> timedelta | None:
    value = headers["retry-after"]
    return parsedate_to_datetime(value) - now if ":" in value else timedelta(seconds=float(value))


def _epoch(message: str, headers: Mapping[str, str], now: datetime) -> timedelta | None:
    match = _EPOCH.search(message)
    return (
        datetime.fromtimestamp(int(match[1] if match else headers["anthropic-ratelimit-unified-reset"]), UTC)
        - now
    )


def _date(message: str, headers: Mapping[str, str], now: datetime) -> timedelta | None:
    match = _DATE.search(message)
    return datetime.fromisoformat(f"{match[1]}T{match[2]}{match[3] or 'Z'}") - now if match else None


def _span(message: str, headers: Mapping[str, str], now: datetime) -> timedelta | None:
    match = _SPAN.search(message)
    parts = re.findall(r"([\d.]+) ?(ms|milli|[smhd])", match[1].lower()) if match else []
    return timedelta(seconds=sum(float(amount) * _UNITS[unit] for amount, unit in parts)) if parts else None


def _clock(message: str, headers: Mapping[str, str], now: datetime) -> timedelta | None:
    if not (match := _CLOCK.search(message)):
        return None
    local = now.astimezone(ZoneInfo(match["zone"]) if match["zone"] else None)
    hour = int(match["hour"]) % 12 + 12 * (match["half"].lower() == "pm")
    reset = local.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if match["month"]:
        month = _MONTHS.index(match["month"].lower()) + 1
        return (
            reset.replace(year=local.year + (month < local.month), month=month, day=int(match["day"])) - now
        )
    return (reset if reset > local else reset + timedelta(days=1)) - now
