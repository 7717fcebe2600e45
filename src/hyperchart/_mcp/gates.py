"""`wait` and `respond`: the tools that put a gate to the person.

The SDK asks through resolvers, which it may run again before the tool itself. So resolvers only read.
"""

import json
import time
from typing import Annotated, Any, NamedTuple

from anyio.from_thread import check_cancelled
from mcp.server.elicitation import AcceptedElicitation, ElicitationResult
from mcp.server.mcpserver import Context, Elicit, Resolve
from msgspec import UNSET
from pydantic import BaseModel, Field

from hyperchart._chart.schemas import mismatch
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.gates import Edits, Gate, asker, opens_gate
from hyperchart._mcp.calls import RunName, SeqId, command, opened, refusals, whole_id
from hyperchart._mcp.forms import Form
from hyperchart._mcp.replies import Reply, as_run, clip, of_run
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.run.gate_files import ChangedFile, GateFiles, listed
from hyperchart._runtime.run.remote_review import changes_here
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Summary, summary_of
from hyperchart._values import safe

LONGEST_WAIT_S = 50
"""Some hosts give up on a call after a minute."""
_POLL_S = 0.1
_PROMPT_CHARS = 20_000
"""Spelt out in a form, which a host may put on a terminal as it is."""

_reported: set[tuple[str, int, int]] = set()
"""The gates that `wait` has told of or asked. They are no news a second time, so nobody is nagged."""


class _Seen(NamedTuple):
    summary: Summary
    gate: Gate | None = None
    """The one to ask."""
    remark: str | None = None


def _key(summary: Summary, gate: Gate) -> tuple[str, int, int]:
    return summary.run_id, summary.created_at, gate.seq_id  # A deleted run's id can be used again.


def _news(run: str, seconds: float) -> _Seen:
    deadline = time.monotonic() + min(seconds, LONGEST_WAIT_S)
    with opened() as engine:
        run_id = engine.store.resolve(run)
        while True:
            record = engine.store.record(run_id)
            replay = Replay(engine.store, run_id)
            summary = summary_of(engine, run_id, replay)
            if summary.status not in ("running", "waiting"):
                # Until its driver has let go, a retry or a resume would be refused.
                while record.driver and engine.store.record(run_id).driver and _pause(deadline):
                    pass
                return _Seen(summary)
            due = [gate.expires_at for gate in summary.gates] + [pause.until for pause in summary.waits]
            alarm = None if record.driver else min(filter(None, due), default=None)
            if alarm is not None and alarm <= now():
                return _Seen(summary, remark="A deadline or wait is over. `resume` lets the run go on.")
            if gate := next((gate for gate in summary.gates if _key(summary, gate) not in _reported), None):
                return _Seen(summary, gate)
            if time.monotonic() >= deadline:
                return _Seen(summary, remark="Nothing new yet. `wait` again, or leave it: the run goes on.")
            until = deadline if alarm is None else min(deadline, time.monotonic() + (alarm - now()) / 1000)
            _sleep_until_change(engine, run_id, record.driver, replay.history.seq, until)


def _sleep_until_change(engine: Engine, run_id: str, driver: str | None, seq: int, deadline: float) -> None:
    """Replaying a long run is dear, so look only at who drives it and at its new facts."""
    while _pause(deadline):
        if engine.store.record(run_id).driver != driver:
            return
        for fact in engine.store.read(run_id, after=seq):
            seq = fact.seq
            if isinstance(fact, facts.RunEnded | facts.Stopped | facts.Revised) or opens_gate(fact):
                return


def _pause(deadline: float) -> bool:
    """False once the time is up."""
    check_cancelled()
    if (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, _POLL_S))
    return left > 0


def _has_forms(ctx: Context) -> bool:
    elicitation = ctx.client_capabilities.elicitation if ctx.client_capabilities else None
    # A host that names no mode is from before there were modes, when there were only forms.
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


def _question(seen: _Seen, ctx: Context) -> Elicit[BaseModel] | None:
    if (gate := seen.gate) is None or not _has_forms(ctx):
        return None
    # The SDK ties an answer to the words of its question, so they must name the gate.
    where = f"Run {seen.summary.run_id}, gate {gate.seq_id} at {gate.path}"
    parts, form = [clip(safe(gate.prompt), _PROMPT_CHARS), f"({where})"], Form(gate)
    changes = _changes(seen.summary.run_id, gate)
    if changes:
        parts.insert(1, safe(f"These files are not as the run has pinned them: {listed(changes)}."))
    if changes or changes is None:
        form.offer_edits(required=bool(changes))
    return Elicit("\n\n".join(parts), form.model())


def _changes(run_id: str, gate: Gate) -> list[ChangedFile] | None:
    """None if the gate's files are on another machine."""
    with opened() as engine:
        replay = Replay(engine.store, run_id)
        run = replay.projection()
        act = asker(run, gate.seq_id)
        return changes_here(GateFiles(engine, run_id, replay.history, run, act)) if act else []


def _ask_new_gate(seen: Annotated[_Seen, Resolve(_news)], ctx: Context) -> Elicit[BaseModel] | None:
    return _question(seen, ctx)


def wait(
    run: RunName,
    seen: Annotated[_Seen, Resolve(_news)],
    asked: Annotated[ElicitationResult[BaseModel], Resolve(_ask_new_gate)],
    seconds: Annotated[float, Field(ge=0, description=f"How long to wait; at most {LONGEST_WAIT_S}")] = 45,
) -> Reply:
    """Wait until a run opens a new gate, ends or stops, or the time is up. Where the host can show forms, the
    gate is put to the person and their answer is recorded.
    """
    summary = seen.summary
    if seen.gate is None:
        return of_run(summary, advice=seen.remark)
    if reply := _record(seen, asked):
        return reply
    _reported.update(_key(summary, gate) for gate in summary.gates)
    return _left_open(summary, asked)


def _named_gate(run: str, seq_id: int, event: str | None) -> _Seen | None:
    if event is not None:
        return None
    with opened() as engine:
        summary = summary_of(engine, engine.store.resolve(run))
        if gate := next((gate for gate in summary.gates if gate.seq_id == seq_id), None):
            return _Seen(summary, gate)
        others = ", ".join(str(gate.seq_id) for gate in summary.gates[:10]) or "none"
        raise HyperchartError(
            "GATE_CLOSED", f"gate {seq_id} of '{summary.run_id}' is not open; open: {others}"
        )


def _ask_named_gate(
    seen: Annotated[_Seen | None, Resolve(_named_gate)], ctx: Context
) -> Elicit[BaseModel] | None:
    return seen and _question(seen, ctx)


def respond(
    run: RunName,
    seq_id: Annotated[SeqId, Field(description="The gate")],
    seen: Annotated[_Seen | None, Resolve(_named_gate)],
    asked: Annotated[ElicitationResult[BaseModel], Resolve(_ask_named_gate)],
    ctx: Context,
    event: Annotated[str | None, Field(description="The event that the person chose")] = None,
    output: Annotated[Any, Field(description="What they gave, fitting the gate's reply_schema")] = None,
    edits: Annotated[
        Edits | None,
        Field(description="After ARTIFACT_CHANGED, their choice: go on with the files on disk, or the run's"),
    ] = None,
) -> Reply:
    """Record the person's answer to a gate, and continue the run in the background. Give only an answer that
    they chose. Without `event`, the host asks them in a form, if it can.
    """
    if seen is not None:
        return _record(seen, asked, edits) or _left_open(seen.summary, asked)
    assert event is not None
    # The SDK decodes text that looks like a list or an object, whatever the gate asks for.
    if isinstance(sent := (ctx.request_context.params or {}).get("arguments", {}).get("output"), str):
        return _answer(run, seq_id, event, _meant(run, seq_id, sent), edits)
    return _answer(run, seq_id, event, UNSET if output is None else output, edits)


def _meant(run: str, seq_id: int, text: str) -> object:
    """Some hosts send any value as JSON in text. The gate's schema tells that from text meant as text."""
    with opened() as engine:
        gates = summary_of(engine, engine.store.resolve(run)).gates
    schema = next((gate.reply_schema for gate in gates if gate.seq_id == seq_id), None)
    try:
        decoded = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if mismatch(schema, text):
        return decoded
    return decoded if isinstance(decoded, dict | list) and not mismatch(schema, decoded) else text


def _record(seen: _Seen, asked: ElicitationResult[BaseModel], edits: str | None = None) -> Reply | None:
    """None unless the person filled in a form."""
    if not isinstance(asked, AcceptedElicitation) or asked.data is None or seen.gate is None:
        return None
    form, filled = Form(seen.gate), asked.data.model_dump()
    with refusals():
        event, output = form.read(filled)
    return _answer(seen.summary.run_id, seen.gate.seq_id, event, output, form.edits(filled) or edits)


def _answer(run: str, seq_id: int, event: str, output: object, edits: str | None) -> Reply:
    text = None if output is UNSET else json.dumps(output, ensure_ascii=False)
    printed = command("respond", whole_id(run), seq_id, event, output_json=text, edits=edits, detach=True)
    saved: dict[str, Any] = {"saved": printed["saved"]} if "saved" in printed else {}
    return of_run(as_run(printed), answered={"seq_id": seq_id, "event": event}, **saved)


def _left_open(summary: Summary, asked: ElicitationResult[BaseModel]) -> Reply:
    if isinstance(asked, AcceptedElicitation):  # There was no form.
        return of_run(summary)
    advice = (
        "The form came back with no answer, so the gate stays open. Do not answer it yourself: "
        "tell the person that it waits, and use `respond` once they have chosen."
    )
    return of_run(summary, form=asked.action, advice=advice)
