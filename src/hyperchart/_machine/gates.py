"""Gates: what a person is asked, and which answers count."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from msgspec import UNSET, Struct, UnsetType

from hyperchart._chart import model
from hyperchart._chart.schemas import branches, is_typed, mismatch, without_origin
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, review
from hyperchart._machine.frames import ActionFrame
from hyperchart._machine.state import RunState
from hyperchart._values import Json

RETRY, FAIL = "RETRY", "FAIL"
"""The answers to a crash gate, besides the action's own events."""

Edits: TypeAlias = Literal["keep", "discard"]
"""What to do with the files that a gate follows, where they differ from their pins."""


class Gate(Struct, frozen=True, kw_only=True):
    """A question that waits for a person."""

    seq_id: int
    """With the run's id, this names the gate. An id is never used twice."""
    path: str
    prompt: str
    events: tuple[str, ...]
    """The events that answer it."""
    reply_schema: Json = None
    """The JSON Schema that the answer's output must satisfy, if any."""
    options: tuple[str, ...] = ()
    """The choices that the chart suggests showing."""
    expires_at: int | None = None
    """Its deadline, in milliseconds since the epoch."""


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    gate: int
    event: str
    output: Json | UnsetType = UNSET
    who: str
    unattended: bool = False
    edits: Edits | None = None
    kept: dict[str, facts.ArtifactRef] = {}
    """By path, the person's version of each file that they changed."""


def open_gates(run: RunState) -> Iterator[Gate]:
    if run.ended is None and run.fault is None:
        yield from (gate_of(act) for act in run.invocations.values() if act.gate)


def gate_of(act: ActionFrame) -> Gate:
    state, events = act.node.state, tuple(act.node.routes)
    assert act.invoked is not None and act.gate is not None
    prompt, options = (
        act.invoked.text or "",
        state.action.options if isinstance(state.action, model.User) else (),
    )
    if act.phase == "doubted":
        # Whoever has seen that the work was done can give its event, unless files would have to come with it.
        own = () if state.action.artifacts else tuple(event for event in events if event not in (RETRY, FAIL))
        events = (RETRY, FAIL, *own)
        prompt = crash_prompt(act.path)
    return Gate(
        seq_id=act.gate,
        path=act.path,
        prompt=prompt,
        events=events,
        reply_schema=without_origin(state.action.reply),
        options=options,
        expires_at=act.deadline,
    )


def crash_prompt(path: str) -> str:
    return f"'{path}' was interrupted, and may or may not have had its effect. Run it again?"


def asker(run: RunState, gate: int) -> ActionFrame | None:
    """The state that waits at this gate, if it is still open."""
    if run.ended or run.fault:
        return None
    act = run.invocations.get(gate) or next((a for a in run.invocations.values() if a.doubted == gate), None)
    return act if act and act.gate == gate else None


def decides_crash(act: ActionFrame, event: str) -> bool:
    return act.phase == "doubted" and event in (RETRY, FAIL)


def checked_output(act: ActionFrame, event: str, output: Json | UnsetType) -> Json | UnsetType:
    """The output to record for this answer. An invalid answer raises, and leaves the gate open.

    A schema with a Python type is left to the caller, who can run it.
    """
    gate = gate_of(act)
    if event not in gate.events:
        raise HyperchartError(
            "INVALID_ANSWER", f"gate {gate.seq_id} takes {', '.join(gate.events)}, not '{event}'"
        )
    if decides_crash(act, event):
        return UNSET
    schema = act.node.state.action.reply
    if output is UNSET and any(
        part.get("type") == "object" or "properties" in part for part in branches(schema, schema)
    ):
        output = {}
    if not is_typed(schema) and (why := mismatch(schema, output)):
        raise HyperchartError("INVALID_ANSWER", f"the output for gate {gate.seq_id} is invalid: {why}")
    return output


def followed(act: ActionFrame) -> dict[str, str]:
    """By path, the hash of each artifact that the gate follows."""
    return {path: each.pinned.sha256 for path, each in review.latest(act).items()}


def answerer(act: ActionFrame, answer: Answer) -> facts.Answerer:
    before = followed(act)
    return facts.Answerer(
        gate=answer.gate,
        who=answer.who,
        unattended=answer.unattended,
        followed=before | {path: pinned.sha256 for path, pinned in answer.kept.items()},
        edits=answer.edits,
        replaced={path: before[path] for path in answer.kept if path in before},
    )
