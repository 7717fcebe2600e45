"""Reading the time that a `wait` lasts until."""

import re
from datetime import UTC, datetime, timedelta

EXAMPLE = "2030-01-31T09:00:00+01:00"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOOSE = (
    r"(?a)(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?)(:[\d:.,]+)"
    r"[ \t]*(?:([Zz]|UTC)|([-+])(\d\d?)(?::?(\d\d))?)?"
)
"""What YAML allows besides ISO 8601: spaces, lower case, and numbers of one digit."""


def instant_of(text: str) -> int:
    """Milliseconds since the epoch, rounded up. The `ValueError` for other text completes "it ..."."""
    text = text.strip()
    if loose := re.fullmatch(_LOOSE, text):
        year, month, day, hour, rest, utc, sign, hours, minutes = loose.groups()
        offset = "Z" if utc else f"{sign}{hours:0>2}:{minutes or '00'}" if sign else ""
        text = f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}{offset}"
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("is no ISO 8601 time") from None
    if time.tzinfo is None:
        raise ValueError("has no offset from UTC, so it would mean another time on another machine")
    return -((_EPOCH - time) // timedelta(milliseconds=1))


def instant_text(ms: int) -> str:
    """In UTC. An offset can put a time just outside the years that have a date, so that is cut off."""
    since = timedelta(milliseconds=ms)
    first, last = (bound.replace(tzinfo=UTC) - _EPOCH for bound in (datetime.min, datetime.max))
    return (_EPOCH + min(max(since, first), last)).isoformat().replace("+00:00", "Z")
