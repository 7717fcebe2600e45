from datetime import UTC, datetime

import pytest

from hyperchart._actions.agents.provider_errors import provider_failure

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
HOUR = 3_600_000


@pytest.mark.parametrize(
    ("message", "status", "headers", "sort", "wait_ms"),
    [
        ("Slow down", 429, {"Retry-After": "7"}, "transient", 7000),
        ("Slow down", 429, {"retry-after-ms": "250", "retry-after": "1"}, "transient", 250),
        ("Slow down", 503, {"retry-after": "Sun, 01 Mar 2026 13:00:00 GMT"}, "transient", HOUR),
        ("Rate limit reached. Please try again in 1m30.5s.", 429, {}, "transient", 90_500),
        ("Slow down", 429, {"retry-after": "nan"}, "transient", None),
        ("Slow down", 429, {"retry-after": "-5"}, "transient", None),
        ("API Error: 529 Overloaded", None, {}, "transient", None),
        ("Connection error.", None, {}, "transient", None),
        (f"Claude AI usage limit reached|{int(NOW.timestamp()) + 3600}", None, {}, "quota", HOUR),
        ("You've hit your limit · resets 3pm (Europe/Berlin)", 429, {}, "quota", 2 * HOUR),
        ("You've hit your weekly limit · resets Mar 3, 1pm (UTC)", 429, {}, "quota", 49 * HOUR),
        ("You've hit your limit · resets 3pm (Middle/Earth)", 429, {}, "quota", None),
        (
            "API usage limits reached. You regain access on 2026-03-02 at 00:00 UTC.",
            400,
            {},
            "quota",
            12 * HOUR,
        ),
        ("You exceeded your current quota", 429, {}, "quota", None),
        ("The quota project is not set", 403, {}, "permanent", None),
        ("The prompt is too long: 500 tokens over", 400, {}, "permanent", None),
        ("Invalid value for 'timeout'", 400, {}, "permanent", None),
        ("Something else", None, {}, "permanent", None),
    ],
)
def test_an_error_is_sorted_and_its_wait_is_read(message, status, headers, sort, wait_ms):
    failure = provider_failure(message, status, headers, NOW)
    assert (failure.sort, failure.retry_after_ms, failure.message) == (sort, wait_ms, message)
