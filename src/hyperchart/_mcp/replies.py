"""Keeping replies short, since every character of one takes up a model's context."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import msgspec

from hyperchart import _values
from hyperchart._runtime.run.summary import Summary
from hyperchart._values import sendable

Reply: TypeAlias = dict[str, Any]

PAGE = 20
"""Entries of each list."""
VALUE_CHARS = 2_000
REPLY_CHARS = 12_000
_WHOLE = ("output", "reply_schema", "schema", "args", "scenario")
"""Keys of users' data. Part of such a value would pass for all of it, so it is given whole or as cut text."""
_OF_A_RUN = (
    "run_id",
    "chart",
    "status",
    "output",
    "error",
    "notify",
    "gates",
    "signals",
    "kept_signals",
    "failed_items",
    "waits",
    "branch",
    "tags",
)


def clip(text: str, most: int = VALUE_CHARS) -> str:
    text = sendable(text)
    shown = _values.clip(text, most)
    return text if shown == text else f"{shown} [cut: {len(text) - most + 1:,} more characters]"


def short(reply: Mapping[str, Any], offset: int = 0) -> Reply:
    """One page of each list in `reply`, with long values cut. `totals` counts each partial list."""
    data: Reply = json.loads(json.dumps(msgspec.to_builtins(reply)))  # Tuples become lists.
    lists = {key: value for key, value in data.items() if isinstance(value, list) and key not in _WHOLE}
    size = PAGE
    while True:
        page: Reply = _fit(data | {key: value[offset : offset + size] for key, value in lists.items()})
        if size == 1 or len(_text(page)) <= REPLY_CHARS:
            break
        size //= 2
    if totals := {key: len(value) for key, value in lists.items() if len(value) > len(page[key])}:
        page["totals"] = totals
        if offset + size < max(totals.values()):
            page["next_offset"] = offset + size
    return page


def _fit(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        return clip(value)
    if key in _WHOLE:
        return value if len(text := _text(value)) <= VALUE_CHARS else clip(text)
    if isinstance(value, dict):
        return {name: _fit(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        rest = [f"… [cut: {len(value) - PAGE:,} more]"] if len(value) > PAGE else []
        return [*map(_fit, value[:PAGE]), *rest]
    return value


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def of_run(summary: Summary, offset: int = 0, *, advice: str | None = None, **extra: object) -> Reply:
    """A run, without what is empty, and with what to do about it."""
    data = msgspec.to_builtins(summary)
    reply = {key: data[key] for key in _OF_A_RUN if data[key] is not None and (key == "output" or data[key])}
    if any(data["usage"].values()):
        reply["usage"] = data["usage"]
    if summary.cache.hits:
        reply["cache"] = data["cache"]
    return short({**reply, **extra, "next": advice or _advice(summary)}, offset)


def _advice(summary: Summary) -> str:
    error = summary.error
    if summary.gates and summary.status in ("running", "waiting"):
        return "Only the person answers a gate. Show it to them, and give their choice to `respond`."
    if summary.signals and summary.status == "waiting":
        return "It waits for a signal from outside. Tell the person; `signal` sends one if they ask for that."
    match summary.status:
        case "running" | "waiting":
            return "`wait` for the next gate or the ending."
        case "stopped" if error and error.code == "BUDGET" and "with a higher" not in error.message:
            return "Its limit cannot be kept. Show the person what the error says to set, then `resume`."
        case "stopped" if error and error.code == "BUDGET":
            return "It reached its limit. If the person agrees, `resume` with a higher one."
        case "stopped" | "interrupted":
            return "`resume` continues it."
        case "failed" if error and error.code == "FAILED_FINAL" and not summary.failed_items:
            return "The chart chose to fail. `log` shows how it got there; `redo` runs a state again."
        case "failed":
            return "Read the failed state's `output`, mend the cause, then `retry`."
        case "complete":
            return (
                "`retry` runs the failed items again."
                if summary.failed_items
                else "Tell the person the result."
            )


def of_text(text: str, offset: int) -> Reply:
    end = offset + REPLY_CHARS // 2
    reply: Reply = {"text": clip(text[offset:end], REPLY_CHARS), "characters": len(text)}
    return reply | {"next_offset": end} if end < len(text) else reply
