"""What `simulate` and `explore` give back, and how each reads as text."""

import json
import warnings
from typing import Any, Literal

import msgspec
from msgspec import Struct

from hyperchart._program import StatePath
from hyperchart._usercode.conversion import to_json
from hyperchart._values import Json, clip, safe, to_text

_ROWS = 200


class Invocation(Struct, kw_only=True, repr_omit_defaults=True):
    """One attempt of an agent, script, function or gate."""

    path: str
    kind: str
    visit: int
    attempt: int
    start_ms: int
    end_ms: int = 0
    end: Literal["event", "timed_out", "cancelled"] | None = None
    event: str | None = None
    output: Any = None
    task: str | None = None
    prompt: str | None = None
    key: str | None = None
    """That of the signal which it waits for."""
    stdin: str | None = None
    env: dict[str, Any] | None = None
    args: dict[str, Any] | None = None
    argv: list[str] | None = None
    """A script's arguments, if any comes from an expression."""
    model: str | None = None
    """An agent's model, if it comes from an expression."""
    guard_argv: list[str] | None = None
    guard_env: dict[str, Any] | None = None
    guard_args: dict[str, Any] | None = None
    reads: list[Any] | None = None
    artifacts: dict[str, str] | None = None
    resumed: bool = False
    message: str | None = None
    verdict: Literal["accepted", "rejected"] | None = None
    made_up: bool = False
    """Whether the scenario had no reply for it."""


class Simulation(Struct, frozen=True, kw_only=True):
    """A finished dry run. Printed, it is a timeline."""

    outcome: Literal["complete", "failed"]
    final: str | None
    """The top-level final that it reached, if any."""
    time_ms: int
    args: dict[str, Any]
    output: Any
    notify: dict[str, Any] | None
    error: str | None
    error_code: str | None
    error_path: str | None
    failed_items: list[dict[str, str]]
    invocations: list[Invocation]
    not_played: list[str]
    """The states whose action this run never started, in the order written. Timed waits are left out."""
    warnings: list[str]
    """Parts of the scenario that name no state."""

    @property
    def paths(self) -> list[str]:
        """The path of each invocation, in the order that they began."""
        return [each.path for each in self.invocations]

    def at(self, path: str) -> list[Invocation]:
        """The invocations of one state. A path without map keys means every instance."""
        return [
            e for e in self.invocations if path in (e.path, StatePath(e.path).keyed, StatePath(e.path).static)
        ]

    def assert_complete(self) -> None:
        """Raise `AssertionError`, with the timeline, unless the run completed with no failed item."""
        __tracebackhide__ = True
        if self.outcome != "complete" or self.failed_items:
            raise AssertionError(f"{self._verdict()}\n\n{self}")

    def _verdict(self) -> str:
        if self.error is not None:
            return printable(f"failed after {_span(self.time_ms)}: {self.error}")
        lost = f", with {_count(len(self.failed_items), 'failed item')}" if self.failed_items else ""
        return f"complete after {_span(self.time_ms)}, at '{self.final}'{lost}"

    def __repr__(self) -> str:
        return f"<Simulation {self._verdict()}>"

    def __str__(self) -> str:
        rows = self.invocations
        shown = rows if len(rows) <= _ROWS else rows[:20] + rows[-20:]
        width = max((len(row.path) for row in shown), default=0)
        lines = [_row(row, width) for row in shown]
        if len(shown) < len(rows):
            lines.insert(20, f"{'':>9}  … {len(rows) - len(shown):,} more")
        lines.append(self._verdict())
        lines += [f"failed item {item['path']}: {item['message']}" for item in self.failed_items[:20]]
        if self.output is not None:
            lines.append(f"output: {clip(to_text(to_json(self.output)), 2_000)}")
        if self.notify:
            lines.append(
                f"notify: {' '.join(filter(None, [self.notify['prompt'], *self.notify['artifacts']]))}"
            )
        return "\n".join(map(printable, lines))


class Finding(Struct, frozen=True, kw_only=True):
    """A way in which a chart fails or cannot end, or a state that no run reaches."""

    code: str
    path: str
    message: str
    scenario: dict[str, Any] | None
    """Makes `simulate` end with this code at this path. None for a state that is never reached."""

    def __str__(self) -> str:
        head = printable(f"{self.code} at '{self.path}': {self.message}")
        if self.scenario is None:
            return head
        return "\n".join([head, *(f"  {line}" for line in scenario_text(self.scenario).splitlines())])


class Exploration(Struct, frozen=True, kw_only=True):
    """What a search of a chart's runs found, and how far it got."""

    findings: list[Finding]
    complete: bool
    """Whether every run was covered, with made-up lists of up to `max_items` items."""
    bounds: list[dict[str, str]]
    """What kept it from being complete, each as `{bound, message}`."""
    situations: int
    max_items: int

    def assert_clean(self) -> None:
        """Raise `AssertionError`, with each finding's scenario, if anything was found.

        A search that found nothing but was incomplete passes with a warning.
        """
        __tracebackhide__ = True
        if self.findings:
            raise AssertionError(f"{self._verdict()}\n\n{self}")
        if not self.complete:
            warnings.warn(str(self), stacklevel=2)

    def _verdict(self) -> str:
        found = _count(len(self.findings), "finding") if self.findings else "no findings"
        extent = (
            f"complete for lists of up to {_count(self.max_items, 'item')}" if self.complete else "incomplete"
        )
        return f"{found} in {_count(self.situations, 'situation')}; the search was {extent}"

    def __repr__(self) -> str:
        return f"<Exploration {self._verdict()}>"

    def __str__(self) -> str:
        bounds = [printable(f"  {bound['bound']}: {bound['message']}") for bound in self.bounds]
        return "\n\n".join([*map(str, self.findings), "\n".join([self._verdict(), *bounds])])


def result_json(result: Simulation | Exploration) -> Json:
    """The result as `--json` prints it."""
    data = msgspec.structs.asdict(result)
    rows = "invocations" if isinstance(result, Simulation) else "findings"
    return data | {rows: [msgspec.structs.asdict(row) for row in data[rows]]}


def scenario_text(scenario: dict[str, Json]) -> str:
    """A scenario as JSON, with a line for each state."""
    tables = [
        f"  {json.dumps(name)}: {{\n"
        + ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        + "\n  }"
        if isinstance(table, dict)
        else f"  {json.dumps(name)}: {json.dumps(table)}"
        for name, table in scenario.items()
    ]
    return "{\n" + ",\n".join(tables) + "\n}" if tables else "{}"


def printable(text: str) -> str:
    return safe(text).replace("\n", r"\n").replace("\t", r"\t")


def _row(row: Invocation, width: int) -> str:
    notes = [row.event or (row.end or "").replace("_", " ")]
    if row.end_ms > row.start_ms:
        notes.append(f"after {_span(row.end_ms - row.start_ms)}")
    asides = [
        f"attempt {row.attempt}" if row.attempt > 1 else "",
        row.verdict,
        "made up" if row.made_up else "",
    ]
    if any(asides):
        notes.append(f"({', '.join(filter(None, asides))})")
    if text := row.task or row.prompt or row.key:
        notes.append(f" {clip(' '.join(text[:400].split()), 60)!r}")
    return f"{_span(row.start_ms):>9}  {row.path:<{width}}  {row.kind:<8}  {' '.join(notes)}"


def _span(ms: int) -> str:
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000)):
        if ms >= size:
            return f"{round(ms / size, 2):g} {unit}"
    return f"{ms} ms"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
