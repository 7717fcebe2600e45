"""`wait` and `respond`: the tools that put a gate to the person.

The SDK asks through resolvers, which it may run again before the tool itself. So resolvers only read.
"""

import time
from typing import Annotated, Any, NamedTuple

from mcp.server.elicitation import AcceptedElicitation, ElicitationResult
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel, Field

from hyperchart._errors import HyperchartError
from hyperchart._machine.gates import Edits, Gate
from hyperchart._mcp.calls import DRIVING, RunName, SeqId, given_output, offering, opened, refusals, submit
from hyperchart._mcp.forms import Form
from hyperchart._mcp.replies import Reply, clip, of_run
from hyperchart._runtime.run.gate_files import listed
from hyperchart._runtime.run.summary import Summary
from hyperchart._service.events import EventType, news, watching
from hyperchart._service.requests import Respond
from hyperchart._values import safe

LONGEST_WAIT_S = 50
"""Some hosts give up on a call after a minute."""
_NEWS: tuple[EventType, ...] = ("gate_opened", "revised", "run_ended")
"""Reading a long run is dear, so while it has a driver, only these are a reason to look again."""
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


def _is_news(summary: Summary, gate: Gate) -> bool:
    """Not if its deadline has passed, though a driver that has just begun may yet have to close it."""
    is_over = gate.expires_at is not None and gate.expires_at <= time.time() * 1000
    return not is_over and _key(summary, gate) not in _reported


async def _news(run: str, seconds: float) -> _Seen:
    deadline = time.monotonic() + min(seconds, LONGEST_WAIT_S)
    with opened() as client:
        async with watching(client.engine) as drivers:
            call = drivers.call
            run_id = await call(client.resolve, run)
            while True:
                since, summary = await call(client.position, run_id), await call(client.summary, run_id)
                left = deadline - time.monotonic()
                if summary.status not in ("running", "waiting"):
                    # Until its driver has let go, a retry or a resume would be refused.
                    driver = await call(client.driver, run_id)
                    if not (driver and since.live and left > 0):
                        return _Seen(summary)
                elif (alarm := _seconds_to_alarm(summary)) <= 0:
                    return _Seen(summary, remark="A deadline or wait is over. `resume` lets the run go on.")
                elif gate := next((gate for gate in summary.gates if _is_news(summary, gate)), None):
                    return _Seen(summary, gate)
                elif left <= 0:
                    return _Seen(
                        summary, remark="Nothing new yet. `wait` again, or leave it: the run goes on."
                    )
                else:
                    left = min(left, alarm)
                await news(drivers, since, left, _NEWS)


def _seconds_to_alarm(summary: Summary) -> float:
    """Until a timer is due that no driver is there to fire."""
    at = None if summary.driver else summary.next_timer()
    return at / 1000 - time.time() if at else float("inf")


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
    with opened() as client:
        changes = client.changed_files(seen.summary.run_id, gate.seq_id)
    if changes:
        parts.insert(1, safe(f"These files are not as the run has pinned them: {listed(changes)}."))
    if changes or changes is None:
        form.offer_edits(required=bool(changes))
    return Elicit("\n\n".join(parts), form.model())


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


def _named_gate(run: str, seq_id: int | str, event: str | None) -> _Seen | None:
    if event is not None:
        return None
    with opened() as client:
        summary = client.summary(client.resolve(run))
        if gate := next((gate for gate in summary.gates if seq_id in (gate.seq_id, gate.path)), None):
            return _Seen(summary, gate)
        others = ", ".join(f"{gate.seq_id} ({gate.path})" for gate in summary.gates[:10]) or "none"
        raise HyperchartError(
            "GATE_CLOSED", f"gate {seq_id} of '{summary.run_id}' is not open; open: {others}"
        )


def _ask_named_gate(
    seen: Annotated[_Seen | None, Resolve(_named_gate)], ctx: Context
) -> Elicit[BaseModel] | None:
    return seen and _question(seen, ctx)


@offering(*DRIVING)
def respond(
    run: RunName,
    seq_id: Annotated[SeqId | str, Field(description="The gate's id or path", union_mode="left_to_right")],
    seen: Annotated[_Seen | None, Resolve(_named_gate)],
    asked: Annotated[ElicitationResult[BaseModel], Resolve(_ask_named_gate)],
    ctx: Context,
    event: Annotated[str | None, Field(description="The event that the person chose")] = None,
    output_json: Annotated[
        str | None, Field(description="What they gave, as JSON text that fits the gate's reply_schema")
    ] = None,
    output: Annotated[Any, Field(description="Or the same as a value. Text is never read as JSON")] = None,
    edits: Annotated[
        Edits | None,
        Field(description="After ARTIFACT_CHANGED, their choice: go on with the files on disk, or the run's"),
    ] = None,
    **how: Any,
) -> Reply:
    """Record the person's answer to a gate, and continue the run in the background. Give only an answer that
    they chose. Without `event`, the host asks them in a form, if it can.
    """
    how["edits"] = edits
    if seen is not None:
        return _record(seen, asked, **how) or _left_open(seen.summary, asked)
    assert event is not None
    # The SDK decodes text that looks like JSON, whatever the gate asks for. This is what was sent.
    output = (ctx.request_context.params or {}).get("arguments", {}).get("output")
    with refusals():
        return _answer(run, seq_id, event, given_output(output, output_json, "INVALID_ANSWER"), **how)


def _record(seen: _Seen, asked: ElicitationResult[BaseModel], **how: Any) -> Reply | None:
    """None unless the person filled in a form."""
    if not isinstance(asked, AcceptedElicitation) or asked.data is None or seen.gate is None:
        return None
    form, filled = Form(seen.gate), asked.data.model_dump()
    with refusals():
        event, output = form.read(filled)
    how["edits"] = form.edits(filled) or how.get("edits")
    return _answer(seen.summary.run_id, seen.gate.seq_id, event, output, **how)


def _answer(run: str, gate: int | str, event: str, output: object, **how: Any) -> Reply:
    outcome = submit(Respond, run, gate=gate, event=event, output=output, **how)
    saved: dict[str, Any] = {"saved": outcome.saved} if outcome.saved else {}
    return of_run(outcome.summary, answered={"seq_id": gate, "event": event}, **saved)


def _left_open(summary: Summary, asked: ElicitationResult[BaseModel]) -> Reply:
    if isinstance(asked, AcceptedElicitation):  # There was no form.
        return of_run(summary)
    advice = (
        "The form came back with no answer, so the gate stays open. Do not answer it yourself: "
        "tell the person that it waits, and use `respond` once they have chosen."
    )
    return of_run(summary, form=asked.action, advice=advice)
