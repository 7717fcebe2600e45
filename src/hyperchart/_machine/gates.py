"""Gates: what a person is asked, and which answers count.

1. A gate is opened by one fact of an open invocation, and that fact's `seq` is its id. So an id is never
   used twice, and an answer that comes late cannot land on a later question.
2. There are three such facts, and only `opens_gate` needs to know them:

   - A `user` action's `Invoked`. The answer is the action's result.
   - `OutcomeUnknown`, a *crash gate*. The answer runs the action again, fails it, or is its result.
   - `GateOpened`, by which an action at work asks something. It may have several open, and is started
     again with the answers once it has them all.

3. An answer is one fact, whose `by` names the gate. A gate also closes unanswered when its invocation ends,
   by a deadline, a cancellation or a revision.
4. An answer is checked before it is recorded. A wrong one leaves the gate open, and never fails the run.
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from msgspec import UNSET, Struct, UnsetType

from hyperchart._chart import model
from hyperchart._chart.schemas import describes_object, is_typed, mismatch, without_origin
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, review
from hyperchart._machine.frames import ActionFrame
from hyperchart._machine.state import RunState
from hyperchart._values import Json

RETRY, FAIL = "RETRY", "FAIL"
"""The answers to a crash gate, besides the action's own events."""
ALLOW, DENY = "ALLOW", "DENY"
"""The answers to a gate about an agent's tool call."""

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
    tool: Json = None
    """The `name` and `arguments` of the agent's call that it asks about, if it does."""


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    gate: int
    event: str
    output: Json | UnsetType = UNSET
    who: str
    unattended: bool = False
    edits: Edits | None = None
    kept: dict[str, facts.ArtifactRef] = {}
    """By path, the person's version of each file that they changed."""


def opens_gate(fact: facts.Fact) -> bool:
    """Whether the fact's `seq` is the id of a gate."""
    if isinstance(fact, facts.Invoked):
        return fact.action == "user" and fact.reuses is None
    return isinstance(fact, facts.OutcomeUnknown | facts.GateOpened)


def answer_in(fact: facts.Fact) -> Answer | None:
    """The answer that the fact records, if it records one."""
    match fact:
        case facts.ActionCompleted(by=facts.Answerer() as by) | facts.GateAnswered(by=by):
            event, output = fact.event, fact.output
        case facts.Failed(by=facts.Answerer() as by):
            event, output = FAIL, UNSET
        case facts.Restarted(by=facts.Answerer() as by):
            event, output = RETRY, UNSET
        case _:
            return None
    return Answer(
        gate=by.gate, event=event, output=output, who=by.who, unattended=by.unattended, edits=by.edits
    )


def open_gates(run: RunState) -> Iterator[Gate]:
    if run.ended is None and run.fault is None:
        yield from (gate_of(frame, gate) for frame in run.invocations.values() for gate in frame.gates)


def gate_of(frame: ActionFrame, gate: int) -> Gate:
    """One of the action's open gates, as people see it."""
    question, action = question_at(frame, gate), frame.node.state.action
    return Gate(
        seq_id=gate,
        path=frame.path,
        prompt=question.prompt,
        events=question.events,
        reply_schema=without_origin(question.reply_schema),
        options=action.options if isinstance(action, model.User) else question.events * bool(question.tool),
        expires_at=frame.deadline,
        tool=tool_of(question),
    )


def tool_of(question: facts.Question) -> Json:
    """The call that it asks about, as people see it."""
    return question.tool and {key: value for key, value in question.tool.items() if key != "id"}


def question_at(frame: ActionFrame, gate: int) -> facts.Question:
    """What one of the action's open gates asks. The schema still names its Python type, if it has one."""
    if frame.phase == "asking":
        return next(asked.question for asked in frame.questions if asked.seq == gate)
    assert frame.invoked is not None
    action, prompt, events = frame.node.state.action, frame.invoked.text or "", tuple(frame.node.routes)
    if frame.phase == "doubted":
        # Whoever has seen that the work was done can give its event, unless files would have to come with it.
        own = () if action.artifacts else tuple(event for event in events if event not in (RETRY, FAIL))
        events = (RETRY, FAIL, *own)
        prompt = crash_prompt(frame.path)
    return facts.Question(prompt=prompt, events=events, reply_schema=action.reply)


def crash_prompt(path: str) -> str:
    return f"'{path}' was interrupted, and may or may not have had its effect. Run it again?"


def asker(run: RunState, gate: int) -> ActionFrame | None:
    """The state that waits at this gate, if it is still open."""
    if run.ended or run.fault:
        return None
    own = run.invocations.get(gate)
    return next(
        (frame for frame in ([own] if own else run.invocations.values()) if gate in frame.gates), None
    )


def answered(frame: ActionFrame) -> tuple[tuple[facts.GateOpened, facts.GateAnswered], ...]:
    """What an action that is started again has asked, with the answers."""
    answers = {answer.by.gate: answer for answer in frame.answers}
    return tuple((asked, answers[asked.seq]) for asked in frame.questions)


def decides_crash(frame: ActionFrame, event: str) -> bool:
    return frame.phase == "doubted" and event in (RETRY, FAIL)


def is_result(frame: ActionFrame, event: str) -> bool:
    """Whether this answer is the action's result, and so takes one of the state's transitions."""
    return frame.phase != "asking" and not decides_crash(frame, event)


def checked_output(frame: ActionFrame, gate: int, event: str, output: Json | UnsetType) -> Json | UnsetType:
    """The output to record for this answer. An invalid answer raises, and leaves the gate open.

    A schema with a Python type is left to the caller, who can run it.
    """
    question = question_at(frame, gate)
    if event not in question.events:
        raise HyperchartError(
            "INVALID_ANSWER", f"gate {gate} takes {', '.join(question.events)}, not '{event}'"
        )
    if decides_crash(frame, event):
        return UNSET
    schema = question.reply_schema
    if output is UNSET and describes_object(schema):
        output = {}
    if not is_typed(schema) and (why := mismatch(schema, output)):
        raise HyperchartError("INVALID_ANSWER", f"the output for gate {gate} is invalid: {why}")
    return output


def followed(frame: ActionFrame) -> dict[str, str]:
    """By path, the hash of each artifact that the gate follows."""
    return {path: each.pinned.sha256 for path, each in review.latest(frame).items()}


def answerer(frame: ActionFrame, answer: Answer) -> facts.Answerer:
    before = followed(frame)
    return facts.Answerer(
        gate=answer.gate,
        who=answer.who,
        unattended=answer.unattended,
        followed=before | {path: pinned.sha256 for path, pinned in answer.kept.items()},
        edits=answer.edits,
        replaced={path: before[path] for path in answer.kept if path in before},
    )
