"""Claude Code's words for an error. Its SDK and its ACP adapter both pass them on."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import structs

from hyperchart._actions.agents.executors.client_errors import from_text
from hyperchart._actions.agents.provider_errors import CLOCK_SLACK, ProviderError

ENV = {"CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1", "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1"}
"""Or it answers a refusal by asking again, perhaps of a model that was not chosen."""
CUT_OFF = "max_output_tokens"
"""The kind of error with which it gives up on replies that reach the token limit."""
STATUSES = {"rate_limit": 429, "overloaded": 529, "server_error": 500}
"""For the kinds of error that may pass."""

_PLAN_LIMIT = re.compile(
    r"hit your (?:\w+ ){0,2}limit|usage limit reached|limit reached\W+resets", re.IGNORECASE
)
_EPOCH = re.compile(r"\|(\d{10})\b")
_CLOCK = re.compile(
    r"resets? (?:(?P<month>[a-z]{3}) (?P<day>\d\d?),? )?(?:at )?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def from_claude(
    message: str,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    now: datetime | None = None,
) -> ProviderError:
    error = from_text(message, status, headers)
    if error.status not in (None, 429) or not _PLAN_LIMIT.search(message):
        return error
    try:
        resets_at = _reset(message, now or datetime.now(UTC))
    except (ValueError, LookupError, OSError):
        resets_at = None
    return structs.replace(error, is_quota=True, resets_at=resets_at)


def _reset(message: str, now: datetime) -> datetime | None:
    """A time with no day is the next such time, and a day with no year is the nearest such day."""
    if match := _EPOCH.search(message):
        return datetime.fromtimestamp(int(match[1]), UTC)
    if not (match := _CLOCK.search(message)):
        return None
    earliest = (now - CLOCK_SLACK).astimezone(ZoneInfo(match["zone"]) if match["zone"] else None)
    hour = int(match["hour"]) % 12 + 12 * (match["half"].lower() == "pm")
    reset = earliest.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if not match["month"]:
        return reset if reset >= earliest else reset + timedelta(days=1)
    month = _MONTHS.index(match["month"].lower()) + 1
    year = reset.year + round((reset.month - month) / 12)
    return reset.replace(year=year, month=month, day=int(match["day"]))
