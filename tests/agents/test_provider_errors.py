import json
from datetime import UTC, datetime

import pytest

from hyperchart._actions.agents.executors.claude_errors import from_claude
from hyperchart._actions.agents.executors.client_errors import from_text
from hyperchart._actions.agents.provider_errors import ProviderError, provider_failure

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
EPOCH = int(NOW.timestamp())
HOUR = 3_600_000
SPENT = "You exceeded your current quota"
PLAN = {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-reset": str(EPOCH + 3600),
}


def google(delay="20s", **violation):
    return {"code": 429, "details": [{"violations": [violation]}, {"retryDelay": delay}]}


def verdict(error, now=NOW):
    failure = provider_failure(error, now)
    assert failure.message == error.message
    return failure.sort, failure.retry_after_ms


@pytest.mark.parametrize(
    ("message", "status", "headers", "sort", "wait_ms"),
    [
        ("Slow down", 429, {"Retry-After": "7"}, "transient", 7000),
        ("Slow down", 429, {"retry-after-ms": "250", "retry-after": "1"}, "transient", 250),
        ("Slow down", 503, {"retry-after": "Sun, 01 Mar 2026 13:00:00 GMT"}, "transient", HOUR),
        ("Slow down", 503, {"retry-after": "Sun, 01 Mar 2026 11:59:58 GMT"}, "transient", 0),
        ("Rate limit reached. Please try again in 1m30.5s.", 429, {}, "transient", 90_500),
        ("Rate limit reached. Please try again in 9s.", 429, {"retry-after": "2"}, "transient", 2000),
        ("Slow down", 429, {"retry-after": "nan"}, "transient", None),
        ("Slow down", 429, {"retry-after": "inf"}, "transient", None),
        ("Slow down", 429, {"retry-after": "-5"}, "transient", None),
        ("Slow down", 429, PLAN, "quota", HOUR),
        ("Overloaded", 529, PLAN, "transient", None),
        ("The quota service is down", 503, {}, "transient", None),
        (
            "API usage limits reached. You regain access on 2026-03-02 at 00:00 UTC.",
            400,
            {},
            "quota",
            12 * HOUR,
        ),
        ("API usage limits reached. You regain access on 2026-03-01 at 11:59 UTC.", 400, {}, "quota", 0),
        (SPENT, 429, {}, "quota", None),
        ("On requests per day (RPD): Limit 200, Used 200. Try again in 7m12s.", 429, {}, "quota", 432_000),
        ("Exceeded: free-models-per-day", 429, {}, "quota", 3 * HOUR),
        ("Exceeded: free-models-per-day", 429, {"X-RateLimit-Reset": f"{EPOCH + 60}000"}, "quota", 60_000),
        ("Slow down", 429, {"x-ratelimit-limit-tokens": "0", "retry-after": "1"}, "permanent", None),
        ("Slow down", 429, {"x-ratelimit-remaining-tokens": "0"}, "transient", None),
        ("Quota exceeded, limit: 0, model: m. Please retry in 1s.", 429, {}, "permanent", None),
        ("Over the limit: 0.5 requests a second", 429, {}, "transient", None),
        ("This would exceed your rate limit of 0 input tokens per minute.", 429, {}, "permanent", None),
        ("On tokens per min (TPM): Limit 30000, Requested 50000.", 429, {}, "permanent", None),
        ("On tokens per min (TPM): Limit 30000, Used 29000, Requested 5000.", 429, {}, "transient", None),
        ("The quota project is not set", 403, {}, "permanent", None),
        ("Unknown field 'quota'; try again in 5s", 400, {}, "permanent", None),
        ("The prompt is too long: 500 tokens over", 400, {}, "permanent", None),
        ("Invalid value for 'timeout'", 400, {}, "permanent", None),
    ],
)
def test_the_status_and_headers_decide_before_the_words(message, status, headers, sort, wait_ms):
    assert verdict(ProviderError(message, status, headers)) == (sort, wait_ms)


@pytest.mark.parametrize(
    ("details", "sort", "wait_ms"),
    [
        (google(quotaId="RequestsPerMinute", quotaValue="5"), "transient", 20_000),
        (google(quotaId="RequestsPerDay", quotaValue="20"), "quota", 20 * HOUR),
        (google("7200s", quotaId="RequestsPerDay"), "quota", 2 * HOUR),
        (google(quotaId="RequestsPerDay", quotaValue="0"), "permanent", None),
        ({"code": "insufficient_quota"}, "permanent", None),
        ({"type": "usage_limit_reached", "resets_at": EPOCH + 3600}, "quota", HOUR),
        ({"type": "usage_limit_reached", "resets_at": EPOCH - 3}, "quota", 0),
        ({"type": "usage_limit_reached", "resets_in_seconds": 60}, "quota", 60_000),
        ({"code": [], "resets_at": {}, "details": [1, {"violations": 2, "retryDelay": None}]}, "quota", None),
    ],
)
def test_an_errors_details_are_read_also_out_of_a_clients_text(details, sort, wait_ms):
    assert verdict(ProviderError(SPENT, 429, details=details)) == (sort, wait_ms)
    body = json.dumps({"error": {"message": SPENT, **details}})
    for text in f"429 {body}", "429: " + json.dumps({"error": {"message": body}}):
        assert verdict(from_text(text)) == (sort, wait_ms)


@pytest.mark.parametrize(
    ("now", "wait_ms"),
    [("2026-03-01T08:05Z", 600_000), ("2026-03-08T09:00Z", 22 * HOUR), ("2026-07-01T06:00Z", HOUR)],
)
def test_googles_day_ends_at_midnight_on_the_pacific_coast(now, wait_ms):
    error = ProviderError(SPENT, 429, {"retry-after": "20"}, google(quotaId="RequestsPerDay"))
    assert verdict(error, datetime.fromisoformat(now)) == ("quota", wait_ms)


@pytest.mark.parametrize(
    ("message", "sort", "wait_ms"),
    [
        ("API Error: 529 Overloaded", "transient", None),
        ("API Error: 400 The quota field is unavailable", "permanent", None),
        ("Connection error.", "transient", None),
        ("You have hit your ChatGPT usage limit. Try again in ~12 min.", "quota", 720_000),
        ("You have exhausted your daily quota on this model.", "quota", 3 * HOUR),
        ("Could not read quota.txt", "permanent", None),
        ("Something else", "permanent", None),
    ],
)
def test_an_error_that_is_only_text_is_sorted(message, sort, wait_ms):
    assert verdict(from_text(message)) == (sort, wait_ms)


@pytest.mark.parametrize(
    ("message", "wait_ms"),
    [
        (f"Claude AI usage limit reached|{EPOCH + 3600}", HOUR),
        (f"Claude AI usage limit reached|{EPOCH - 30}", 0),
        ("You've hit your limit · resets 3pm (Europe/Berlin)", 2 * HOUR),
        ("You've hit your limit · resets 12:58pm (Europe/Berlin)", 0),
        ("You've hit your limit · resets 11am (UTC)", 23 * HOUR),
        ("You've hit your weekly limit · resets Mar 3, 1pm (UTC)", 49 * HOUR),
        ("You've hit your weekly limit · resets Feb 28, 11pm (UTC)", 0),
        ("You've hit your limit · resets 3pm (Middle/Earth)", None),
    ],
)
def test_claude_codes_words_for_a_reset_are_read(message, wait_ms):
    for status in None, 429:
        assert verdict(from_claude(message, status, now=NOW)) == ("quota", wait_ms)


@pytest.mark.parametrize(
    ("now", "resets", "wait_ms"),
    [
        ("2027-01-01T00:01Z", "11:59pm", 0),
        ("2027-01-01T00:01Z", "Dec 31, 11pm", 0),
        ("2026-12-31T23:00Z", "Jan 1, 1am", 2 * HOUR),
    ],
)
def test_a_reset_is_read_across_the_end_of_a_day_and_a_year(now, resets, wait_ms):
    now = datetime.fromisoformat(now)
    error = from_claude(f"You've hit your limit · resets {resets} (UTC)", now=now)
    assert verdict(error, now) == ("quota", wait_ms)
