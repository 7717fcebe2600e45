"""Printing a run: its outcome, what it waits for, and the command to type next."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec

from hyperchart._cli import console, formatting
from hyperchart._machine.gates import Gate
from hyperchart._runtime.run.summary import Pause, Summary
from hyperchart._runtime.views.advice import next_commands
from hyperchart._runtime.views.signals import AwaitedSignal, KeptSignal
from hyperchart._values import Json, to_text

T = TypeVar("T")

EXIT = {"running": 0, "complete": 0, "failed": 1, "waiting": 3, "stopped": 4, "interrupted": 4}
"""The exit status of a command that drives a run."""

SHOWN = 20
"""Entries of one list in plain text. JSON has them all."""

_CAUSES = {
    "backoff": "backs off",
    "quota": "waits for quota",
    "budget": "waits for budget",
    "wait": "waits",
    "file": "waits",
}


def print_run(
    summary: Summary, as_json: bool, extra: Mapping[str, object] | None = None, details: Iterable[str] = ()
) -> None:
    """`extra` adds keys to the JSON, and `details` adds lines to the text."""
    if as_json:
        console.print_json(
            {**msgspec.structs.asdict(summary), "next": next_commands(summary), **(extra or {})}
        )
    else:
        console.print_lines(_run_lines(summary, details))


def _run_lines(summary: Summary, details: Iterable[str]) -> Iterator[str]:
    yield f"{summary.run_id}: {summary.status}"
    if error := summary.error:
        yield formatting.hanging(f"{error.code}{f' at {error.path}' if error.path else ''}: ", error.message)
    if summary.tags:
        yield formatting.hanging(
            "tags: ", ", ".join(f"{name}={value}" for name, value in summary.tags.items())
        )
    if summary.branch:
        yield f"branch: {summary.branch}"
    yield from details
    if notify := summary.notify:
        if notify.prompt:
            yield formatting.hanging("notice: ", notify.prompt)
        yield from (f"artifact: {formatting.near_path(path)}" for path in notify.artifacts)
    if summary.output is not None:
        yield formatting.hanging("output: ", _shown(summary.output), 2)
    if failed := summary.failed_items:
        yield f"{formatting.count(len(failed), 'failed item')}:"
        yield from some(failed, lambda item: [f"  {item.path}: {formatting.clip(item.message, 200)}"])
    yield from some(summary.gates, gate_lines)
    yield from some(summary.signals, _awaited_lines)
    yield from some(summary.kept_signals, lambda signal: _kept_lines(signal, summary.signals))
    yield from some(summary.waits, _pause_lines)
    if spent := formatting.spend(*msgspec.structs.astuple(summary.usage)):
        yield f"usage: {spent}"
    if summary.cache.hits:
        yield f"cache: {formatting.savings(summary.cache.hits, summary.cache.saved_usd)}"
    yield from (f"next: {command}" for command in next_commands(summary))


def _shown(output: Json) -> str:
    if isinstance(output, str):
        return output
    text = to_text(output)
    return text if len(text) <= 100 else json.dumps(output, indent=2, ensure_ascii=False)


def some(entries: Sequence[T], lines_of: Callable[[T], Iterable[str]]) -> Iterator[str]:
    """The lines of the first entries, and how many more there are."""
    for entry in entries[:SHOWN]:
        yield from lines_of(entry)
    if len(entries) > SHOWN:
        yield f"  and {len(entries) - SHOWN:,} more, which --json lists"


def gate_lines(gate: Gate) -> Iterator[str]:
    yield formatting.hanging(f"gate {gate.seq_id} at {gate.path}: ", gate.prompt)
    yield f"  answers: {', '.join(gate.events)}"
    if gate.reply_schema is not None:
        yield f"  output: {formatting.clip(to_text(gate.reply_schema), 400)}"
    if gate.expires_at is not None:
        yield f"  open until {formatting.until(gate.expires_at)}"


def _awaited_lines(signal: AwaitedSignal) -> Iterator[str]:
    yield f"{signal.path} waits for the signal {_signal_name(signal)}"
    if signal.schema:
        yield f"  output: {formatting.clip(to_text(signal.schema), 400)}"
    if signal.expires_at is not None:
        yield f"  until {formatting.until(signal.expires_at)}"


def _kept_lines(signal: KeptSignal, awaited: Sequence[AwaitedSignal]) -> Iterator[str]:
    id = "" if signal.id is None else f", id {formatting.clip(signal.id, 200)}"
    keys = {each.key for each in awaited if each.name == signal.name}
    why = ""
    if keys and signal.key not in keys:
        why = "; not taken, as " + ("it has no key" if signal.key is None else "nothing waits for that key")
    yield f"kept signal {signal.seq}: {_signal_name(signal)}{id}{why}"


def _signal_name(signal: AwaitedSignal | KeptSignal) -> str:
    return signal.name + ("" if signal.key is None else f", key {formatting.clip(signal.key, 200)}")


def _pause_lines(pause: Pause) -> Iterator[str]:
    when = "" if pause.until is None or pause.cause == "budget" else f" until {formatting.until(pause.until)}"
    why = f": {formatting.clip(pause.message, 200)}" if pause.message else ""
    yield f"{pause.path} {_CAUSES[pause.cause]}{when}{why}"
