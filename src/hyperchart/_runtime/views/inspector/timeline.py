"""What ran when: a lane for each action as it is written, with a bounded number of bars."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hyperchart._chart.model import IDLE_ACTIONS
from hyperchart._runtime.engine import now
from hyperchart._runtime.views.inspector.run_index import RunIndex
from hyperchart._values import Json

_BARS = 200
"""A lane with more attempts than this shows when any of them ran."""
_ROWS = 6
_PAUSE = 0.08
"""The most width that a stretch in which nothing works can have, against all the work."""


class _Bar(NamedTuple):
    start: int
    end: int
    outcome: str
    path: str = ""
    attempts: int = 1


def timeline_of(run: RunIndex) -> Json:
    status = run.summary().status
    start = run.history.started.at
    end = max(now() if status in ("running", "waiting") else 0, run.history.updated_at, start + 1)
    lanes: defaultdict[str, list[_Bar]] = defaultdict(list)
    work = []
    for attempt in run.attempts.values():
        if attempt.node is not None:
            invoked, outcome = attempt.invoked, str(run.outcome(attempt))
            idle = invoked.action in IDLE_ACTIONS
            if outcome in ("running", "validating") and (idle or status != "running"):
                outcome = "waiting"
            bar = _Bar(invoked.at, max(attempt.ended_at or end, invoked.at), outcome, invoked.path)
            lanes[attempt.node.path].append(bar)
            if not idle:
                work.append(bar)
    return {
        "axis": _axis(start, end, _merged(work, (end - start) / 2_000)),
        "lanes": [
            {"path": path, "attempts": len(bars), "bars": _packed(bars, (end - start) / _BARS)}
            for path, bars in lanes.items()
        ],
    }


def _merged(bars: Iterable[_Bar], gap: float) -> list[_Bar]:
    """Bars come in the order in which they started."""
    merged: list[_Bar] = []
    start = end = count = 0
    outcome = ""
    for bar in bars:
        if count and bar.start > end + gap:
            merged.append(_Bar(start, end, outcome, "", count))
            count = 0
        if not count:
            start, end, outcome = bar.start, bar.end, bar.outcome
        end, count = max(end, bar.end), count + 1
    return [*merged, _Bar(start, end, outcome, "", count)] if count else []


def _packed(bars: list[_Bar], gap: float) -> list[Json]:
    if len(bars) > _BARS:
        outcomes = sorted({bar.outcome for bar in bars})
        return [
            bar._asdict() | {"row": row}
            for row, outcome in enumerate(outcomes)
            for bar in _merged((bar for bar in bars if bar.outcome == outcome), gap)
        ]
    ends: list[int] = []
    packed = []
    for bar in bars:
        if len(ends) < _ROWS and all(end > bar.start for end in ends):
            ends.append(0)
        row = next((row for row, end in enumerate(ends) if end <= bar.start), ends.index(min(ends)))
        ends[row] = max(ends[row], bar.end)
        packed.append(bar._asdict() | {"row": row})
    return packed


def _axis(start: int, end: int, work: list[_Bar]) -> list[tuple[int, float, bool]]:
    """Times, each with its place from 0 to 1 and whether the stretch before it is drawn shortened.

    A gate that stays open overnight would otherwise leave no room for the work around it.
    """
    longest = sum(bar.end - bar.start for bar in work) * _PAUSE or end - start
    points = [(start, 0.0, False)]
    for bar in (*work, _Bar(end, end, "")):
        at, width, _ = points[-1]
        if (pause := bar.start - at) > 2 * longest and pause > 1_000:
            points += [(bar.start, width + longest, True)]
            at, width, _ = points[-1]
        points.append((max(bar.end, at), width + max(bar.end - at, 0), False))
    return [(at, width / (points[-1][1] or 1), shortened) for at, width, shortened in points]
