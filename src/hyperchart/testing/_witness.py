"""From the moves that led a search to a fault, to a scenario that `simulate` replays to the same fault.

The search has no clock. An order of moves is turned into durations by solving the constraints that the
order, the deadlines and the waits put on their times. A scenario is only given out once it has been replayed.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from hyperchart._chart import model
from hyperchart._machine import facts
from hyperchart._machine.frames import ActionFrame
from hyperchart._program import Program, StatePath
from hyperchart._values import Json
from hyperchart.testing._harness import ENDLESS, Harness
from hyperchart.testing._moves import SPIN, Move, Played, play
from hyperchart.testing._results import Finding
from hyperchart.testing._scenario import Reply, Ruling, Sending, parse_scenario
from hyperchart.testing._simulation import simulate
from hyperchart.testing._types import takes


class Opening(NamedTuple):
    """What a run begins with."""

    args: dict[str, Json]
    time: int | None
    sound: bool = True
    varied: bool = False
    """Whether the arguments are a variant of the usual made-up ones."""

    def harness(self, program: Program) -> Harness:
        return Harness(program, self.args, made_up=bool(self.args), repeatable=True, start=self.time)


class _Wait(Struct):
    """An action or guard, from the move that began it to the one that ended it. Move 0 is the start."""

    frame: ActionFrame
    guard: bool
    began: int
    timer: int | None
    ended: int | None = None
    answer: Reply | Ruling | None = None
    fired: bool = False


class _Trace(NamedTuple):
    harness: Harness
    moves: list[Move]
    played: list[Played]
    waits: list[_Wait]


def witness(program: Program, opening: Opening, moves: list[Move], code: str, path: str) -> Finding | None:
    """None if no durations bring this about. Any endless run will do for a `code` that is one."""
    trace = _trace(program, opening, moves)
    assert trace is not None
    if code not in (*ENDLESS, "DEADLOCK"):
        trace = _shortened(program, opening, trace, code, path)
    tried = []
    for scenario in _scenarios(opening, trace):
        if scenario not in tried:
            tried.append(scenario)
            result = simulate(program, parse_scenario(scenario), made_up=trace.harness.types.made_up)
            found, where = result.error_code or "", result.error_path or ""
            if found in ENDLESS if code in ENDLESS else _same(found, where, code, path):
                message = (result.error or "").removeprefix(f"{found} at '{where}': ")
                return Finding(code=found, path=where, message=message, scenario=scenario)
    return None


def _trace(program: Program, opening: Opening, moves: list[Move]) -> _Trace | None:
    """None if one of the moves cannot be made."""
    harness, played = opening.harness(program), []
    harness.run_to_idle()
    run, waits = harness.run, list[_Wait]()
    open_waits: dict[tuple[int, bool], _Wait] = {}
    for index, move in enumerate([None, *moves]):
        if move is not None:
            frame = run.frames.get(move.path)
            is_open = isinstance(frame, ActionFrame) and frame.invoked
            if run.ended or not (move is SPIN or is_open or (frame and isinstance(move.answer, Sending))):
                return None
            if isinstance(frame, ActionFrame) and frame.invoked and not isinstance(move.answer, Sending):
                if not (wait := open_waits.pop((frame.invoked.seq, isinstance(move.answer, Ruling)), None)):
                    return None
                wait.ended, wait.answer, wait.fired = index, move.answer, move.answer is None
            played.append(play(harness, move))
        now = {(seq, frame.phase == "validating"): frame for seq, frame in run.invocations.items()}
        for key in open_waits.keys() - now.keys():
            open_waits.pop(key).ended = index
        for key, frame in now.items():
            if key not in open_waits and not run.ended:
                timers = (time for time in (frame.deadline, frame.alarm) if time is not None)
                open_waits[key] = _Wait(frame, key[1], index, min(timers, default=None))
                waits.append(open_waits[key])
    return _Trace(harness, moves, played, waits)


def _same(code: str, path: str, other_code: str, other_path: str) -> bool:
    """Whether two faults are one, whichever item or worker each is in."""
    return code == other_code and StatePath(path).static == StatePath(other_path).static


def _shortened(program: Program, opening: Opening, trace: _Trace, code: str, path: str) -> _Trace:
    """Without the moves of other branches that the search happened to make on its way."""
    for index in reversed(range(len(trace.moves) - 1)):
        if any(
            _side_by_side(program, trace.moves[index].path, later.path) for later in trace.moves[index + 1 :]
        ):
            shorter = _trace(program, opening, trace.moves[:index] + trace.moves[index + 1 :])
            fault = shorter and shorter.harness.run.fault
            if shorter and fault and _same(fault.code, fault.path, code, path):
                trace = shorter
    return trace


def _side_by_side(program: Program, one: str, other: str) -> bool:
    """Whether two concrete paths lie in different regions, instances, actors or workers."""
    steps = one.split(".")
    for depth, (a, b) in enumerate(zip(steps, other.split("."), strict=False)):
        if a != b:
            around = program.nodes[StatePath(".".join(steps[:depth])).static]
            apart = a.partition("#")[0] == b.partition("#")[0] or not {"@", "$"}.isdisjoint(a[:1] + b[:1])
            return apart or isinstance(around.state, model.Parallel)
    return False


def _scenarios(opening: Opening, trace: _Trace) -> Iterator[dict[str, Json]]:
    """Scenarios that may give this trace, the plainest first."""
    has_signals = any(isinstance(move.answer, Sending) for move in trace.moves)
    if not (has_signals or any(wait.fired for wait in trace.waits)):
        yield _scenario(opening, trace, None)
    for strict in True, False:
        for times in filter(None, (_times(trace, strict=strict, gap=gap) for gap in (1, 0))):
            yield _scenario(opening, trace, times)


def _times(trace: _Trace, *, strict: bool, gap: int) -> list[int] | None:
    """The earliest time of each move. Unless `strict`, moves that do not affect each other may swap."""
    moves, last = trace.moves, len(trace.moves)
    program = trace.harness.run.program
    timers = {wait.ended for wait in trace.waits if wait.fired}
    # Each is (a, b, least): the time of b is at least that of a plus `least`.
    bounds: list[tuple[int, int, int]] = []
    for wait in trace.waits:
        end = last if wait.ended is None else wait.ended
        # An `until` counts from the start of the run, and is over at once if it has passed.
        since = 0 if wait.timer == wait.frame.settings.until else wait.began
        bounds += (wait.began, end, 0), (since, end, wait.timer if wait.fired and wait.timer else 0)
        if wait.timer is not None and (strict or wait.ended is not None):
            bounds.append((end, wait.began, -wait.timer))
    order = list(pairwise(range(last + 1)))
    if not strict:
        order = list(pairwise(n for n in range(1, last + 1) if not trace.played[n - 1].local or n == last))
        for later, played in enumerate(trace.played, 1):
            paths = [fact.path for fact in played.facts if isinstance(fact, facts.Step)]
            order += [
                (earlier, later)
                for earlier in range(1, later)
                if played.cancels
                or not all(_side_by_side(program, moves[earlier - 1].path, p) for p in paths)
            ]
    # Timers of one instant fire in the order that they were set, and after every answer.
    bounds += [(a, b, 0 if b in timers else max(gap, a in timers)) for a, b in order]
    times = [0] * (last + 1)
    for _ in range(last + 2):
        late = False
        for a, b, least in bounds:
            if times[b] < times[a] + least:
                times[b], late = times[a] + least, True
        if not late:
            return None if times[0] else times
    return None


def _scenario(opening: Opening, trace: _Trace, times: list[int] | None) -> dict[str, Json]:
    tables: dict[str, dict[str, list[Json]]] = {"replies": {}, "guards": {}}
    for wait in sorted(trace.waits, key=lambda wait: times[wait.began] if times else 0):
        if wait.frame.node.waits_for == "time" and not wait.guard:
            continue
        answer = wait.answer or (Ruling(True) if wait.guard else Reply(make_output=True))
        if times:
            end = max(times) if wait.ended is None else times[wait.ended]
            answer = replace(answer, duration_ms=end - times[wait.began] + (wait.answer is None))
        elif wait.answer is None and wait.ended is None:
            continue
        if isinstance(answer, Reply) and (
            answer.output is UNSET
            or takes(trace.harness.run.program, wait.frame.node, answer.output, answer.event)
        ):
            answer = replace(answer, make_output=False)
        entries = tables["guards" if wait.guard else "replies"].setdefault(
            StatePath(wait.frame.path).keyed, []
        )
        entries.append(msgspec.to_builtins(answer))
    for name, table in tables.items():
        for entries in table.values():
            if name == "guards" and not entries[-1]["ok"] and not trace.harness.run.ended:
                entries.append({"ok": True})
            while len(entries) > 1 and entries[-1] == entries[-2]:
                entries.pop()
    start = None
    if opening.time is not None:
        start = (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=opening.time)).isoformat()
    parts = {"start": start, "args": opening.args, **tables, "signals": list(_signals(trace, times or []))}
    return {name: part for name, part in parts.items() if part}


def _signals(trace: _Trace, times: list[int]) -> Iterator[Json]:
    program = trace.harness.run.program
    for move, at_ms in zip(trace.moves, times[1:], strict=False):
        if isinstance(sending := move.answer, Sending):
            fits = takes(program, program.nodes[StatePath(move.path).static], sending.output, sending.name)
            yield msgspec.to_builtins(replace(sending, at_ms=at_ms, make_output=not fits))
