"""The functions that generated charts call. What each gives depends on its arguments alone.

This file is copied beside a generated chart, so it imports nothing of the tests.
"""

import asyncio
import hashlib
import json
from pathlib import Path
from typing import Any

import hyperchart as hc

HANG, CRASH = "HANG", "CRASH"
CALLS = "calls.log"


def without_tracebacks(value: Any) -> Any:
    """A traceback names the chart's folder, which differs between runs that are otherwise the same."""
    if isinstance(value, dict):
        return {key: without_tracebacks(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_tracebacks, value))
    return value.partition("\nTraceback")[0] if isinstance(value, str) else value


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]


def decide(label: str, events: list[str], visit: int, reads: Any, files: list[str]) -> tuple[str, Any]:
    """The event and the output. A state with a `visit` goes through its events in turn, so loops end."""
    text = fingerprint(label, visit, without_tracebacks(reads), files)
    number = int(text, 16)
    event = events[(visit - 1 if visit else number) % len(events)]
    return event, {"text": text, "items": [f"{text}-{n}" for n in range(number // 7 % 4)]}


async def act(
    label: str, events: list[str], visit: int = 0, reads: Any = None, files: Any = (), writes: str = ""
) -> hc.Event[str, Any]:
    workdir = hc.context().workdir
    paths = [path for entry in files for path in (entry if isinstance(entry, list) else [entry])]
    event, output = decide(label, events, visit, reads, [Path(path).read_text() for path in paths])
    if event == HANG:
        await asyncio.Future()
    with (workdir / CALLS).open("a") as calls:
        calls.write(f"{label} {visit} {output['text']}\n")
    if event == CRASH:
        raise RuntimeError("planned")
    if writes:
        (workdir / writes).write_text(output["text"])
    return hc.Event(event, output)


def approves(output: Any, picky: bool) -> bool:
    return not picky or int(output["text"], 16) % 2 == 0


async def judge(event: hc.Event[str, Any], picky: bool) -> hc.Verdict:
    return approves(event.output, picky) or hc.reject("odd")
