"""The real machine on a virtual clock, with a script in place of every action and guard."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from hyperchart._chart import model
from hyperchart._chart.schemas import mismatch
from hyperchart._machine import facts, gates
from hyperchart._machine.decisions import ending
from hyperchart._machine.effects import Cancel, Claim, Failure, File, Merge, Perform, Validate, Verdict
from hyperchart._machine.machine import Machine
from hyperchart._machine.projection import Projection
from hyperchart._program import Program
from hyperchart._values import Json, to_text


class Reply(NamedTuple):
    event: str
    output: Json | UnsetType = UNSET
    duration_ms: int = 0


class Ruling(NamedTuple):
    ok: bool
    reason: str | None = None
    duration_ms: int = 0


def play(
    program: Program,
    args: dict[str, Json],
    reply: Callable[[str, str], Reply],
    rule: Callable[[str, str], Ruling],
) -> Json:
    run = Projection(program, args)
    machine = Machine(run, 1, {})
    now, order = 0, count()
    pending: list[tuple[int, int, int, Claim | Verdict | Failure]] = []
    rows: list[Json] = []
    latest: dict[int, Json] = {}

    def begin(invocation: int, text: str, artifacts: dict[str, str], **fields: Json) -> None:
        act = run.invocations[invocation]
        action = act.node.state.action
        assert act.invoked
        row = {"path": act.path, "kind": action.kind, "visit": act.invoked.visit, "attempt": act.invoked.attempt}
        latest[invocation] = row = row | {"start_ms": now, "artifacts": artifacts} | fields
        rows.append(row)
        event, output, duration = reply(act.path, text)
        outcome: Claim | Failure = Claim(event, output, _pinned(artifacts))
        if event == model.FAILED:
            outcome = Failure("ACTION_FAILED", "the scenario fails it", "error")
        elif why := mismatch(action.reply, output):
            outcome = Failure("INVALID_REPLY", why)
        heapq.heappush(pending, (now + duration, next(order), invocation, outcome))

    def end(invocation: int, how: str) -> None:
        if (row := latest.get(invocation)) and "end" not in row:
            row.update(end=how, end_ms=now)

    while True:
        while machine.busy or machine.effects or machine.facts:
            if machine.busy:
                machine.step(now)
            new, effects, machine.facts, machine.effects = machine.facts, machine.effects, [], []
            for fact in new:
                if isinstance(fact, facts.Invoked) and fact.action == "user":
                    begin(fact.seq, fact.text or "", {}, prompt=fact.text)
            for effect in effects:
                if isinstance(effect, Cancel):
                    end(effect.invocation, "timed_out" if effect.timed_out else "cancelled")
                elif isinstance(effect, Merge):
                    machine.merged("", (), now)
                elif isinstance(effect, Perform):
                    request = effect.request
                    env = {name: _shown(value) for name, value in request.env.items()}
                    agent = isinstance(effect.node.state.action, model.Agent)
                    text = request.text if agent else "\n".join(v for v in env.values() if isinstance(v, str))
                    begin(
                        effect.invocation,
                        text or "",
                        request.artifacts,
                        task=request.text if agent else None,
                        env=env,
                        reads=[_shown(file) for file in request.reads],
                        resumed=effect.continues is not None,
                        message=effect.message,
                    )
                elif isinstance(effect, Validate):
                    row = latest[effect.invocation]
                    row["guard_env"] = {name: _shown(value) for name, value in effect.request.env.items()}
                    text = row.get("task") or row.get("prompt") or "\n".join(v for v in row.get("env", {}).values() if isinstance(v, str))
                    ok, reason, duration = rule(effect.path, text)
                    verdict = Verdict(ok, reason, _pinned(effect.request.artifacts))
                    heapq.heappush(pending, (now + duration, next(order), effect.invocation, verdict))
        if run.ended:
            break
        timer = machine.next_timer()
        if timer is not None and (not pending or timer < pending[0][0]):
            now = timer
            machine.fire(now)
            continue
        due, _, invocation, outcome = heapq.heappop(pending)
        if invocation not in run.invocations:
            continue
        now, row = due, latest[invocation]
        if isinstance(outcome, Verdict):
            row["verdict"] = "accepted" if outcome.ok else "rejected"
        else:
            end(invocation, "event")
            row["event"] = outcome.event if isinstance(outcome, Claim) else model.FAILED
        if isinstance(outcome, Claim) and row["kind"] == "user":
            machine.answer(gates.Answer(gate=invocation, event=outcome.event, output=outcome.output, who=""), now)
        else:
            machine.finish(invocation, outcome, now)
    for invocation in latest:
        end(invocation, "cancelled")
    notify = ending(run).notify if run.fault is None else None
    error = run.ended.error.message if run.ended.error else None
    return {"outcome": run.ended.outcome, "time_ms": now, "invocations": rows, "notify": notify, "error": error}


def _pinned(artifacts: dict[str, str]) -> dict[str, facts.Pinned]:
    return {name: facts.Pinned(path=path, sha256="") for name, path in artifacts.items()}


def _shown(value: str | File | list[File]) -> Json:
    if isinstance(value, list):
        return to_text([file.path for file in value])
    if isinstance(value, File):
        return {"path": value.path, "select": ".".join(value.select)} if value.select else value.path
    return value
