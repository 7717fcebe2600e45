"""The step that a frame needs next, worked out from the projection without changing it.

The live machine appends what is proposed here. An edit is explained by proposing again and comparing.
A step that cannot be made, such as a spawn over a number, raises `HyperchartError`.
"""

import operator
from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol, assert_never

from msgspec import UNSET, UnsetType, structs

from hyperchart import _limits
from hyperchart._chart import model
from hyperchart._chart.schemas import is_derived, is_typed, mismatch
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, items, visit_settings
from hyperchart._machine.configuration import Provisional
from hyperchart._machine.effects import Request
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame, Actor, Frame, ParallelFrame, SendFrame, Worker
from hyperchart._machine.state import RunState
from hyperchart._program import Node
from hyperchart._program.expressions import reentry
from hyperchart._values import Json, digest, require_json, to_text


class Types(Protocol):
    """The chart's Python types. They are user code, so the caller supplies them. A refusal raises."""

    def value(self, node: Node, schema: model.Schema, value: Json | UnsetType) -> Json | UnsetType:
        """What to store for a value of this schema."""

    def entry(self, node: Node, given: Json) -> dict[str, Json]:
        """What to store for a state's inputs, or a sub-chart's arguments."""


class Ending(NamedTuple):
    output: Json
    notify: dict[str, Json] | None


class Decider:
    def __init__(
        self, run: RunState, definitions: Mapping[str, str], types: Types | None = None, epoch: int = 0
    ) -> None:
        self._run = run
        self._definitions = definitions
        """The digest of each action state's definition, by node path."""
        self._types = types
        self._epoch = epoch

    def propose(self, frame: Frame, seq: int, at: int) -> facts.Step | None:
        if isinstance(frame, Actor):
            return self._serve(frame, seq, at)
        if isinstance(frame, ActionFrame):
            return self.invoke(frame, seq, at)[0] if frame.phase == "ready" else None
        if isinstance(frame, SendFrame):
            return None if frame.awaited else self._enqueue(frame, seq, at)
        if isinstance(frame, ParallelFrame):
            is_due = isinstance(frame.node.state, model.Map) and not frame.spawned
            return self._spawn(frame, seq, at) if is_due else None
        match state := frame.node.state:
            case model.Reply():
                return self._reply(frame, seq, at)
            case model.Chart():
                return self._end(seq, at)
            case model.ActionState() | model.ActorDecl() | model.Send() | model.Container():
                return None  # Those of their frames that make steps were handled above.
            case model.Subchart() | model.Choice() | model.Final() | model.Receive() | model.Unreadable():
                return None
            case _:
                assert_never(state)

    def bind(self, frame: Frame, given: Json, seq: int, at: int) -> facts.Bound | None:
        """None if the frame's type leaves its values as they are."""
        if self._types is None:
            return None
        run, values = self._run, self._types.entry(frame.node, given)
        if values is given or _same(run.with_defaults(frame, given, values), run.entered_with(frame)):
            return None
        return facts.Bound(seq=seq, at=at, path=frame.path, given=given, values=values)

    def convert(self, provisional: Provisional, seq: int, at: int) -> facts.Converted | None:
        """None if the value stays as it is."""
        subchart, part, given = provisional
        if part == "entry" or self._types is None:
            return None
        if part == "args":
            value = self._types.entry(subchart.node, given)
        else:
            value = self._output(subchart.node.of(model.Subchart).state.chart, subchart.final, given)
        if digest(value) == digest(given):
            return None
        return facts.Converted(
            seq=seq, at=at, path="", subchart=subchart.path, part=part, given=given, value=value
        )

    def _output(self, chart: model.Chart, final: Node | None, given: Json) -> Json:
        if chart.output_schema is None or self._types is None or final is None:
            return given
        try:
            return self._types.value(final, chart.output_schema, given)
        except HyperchartError as error:
            message = f"the output of '{chart.id}' is invalid: {error.message}"
            raise HyperchartError("INVALID_OUTPUT", message) from None

    def invoke(self, frame: ActionFrame, seq: int, at: int) -> tuple[facts.Invoked, Request]:
        run, state, last = self._run, frame.node.state, frame.invoked
        action = state.action
        request = Evaluator(run.visits, frame).request(action)
        settings = self._settings(frame, last) if frame.node.settings else None
        continues = None
        if isinstance(action, model.Agent):
            if last is not None:
                continues = last.seq if state.on_reject == "resume" else None
            elif reentry(frame.node) is not None:
                continues = run.conversations.get(frame.path)
        inputs = request if continues is None else (request, self.message(frame, first=last is None))
        invoked = facts.Invoked(
            seq=seq,
            at=at,
            path=frame.path,
            visit=last.visit if last else run.visits.get(frame.path, 0) + 1,
            attempt=last.attempt + 1 if last else 1,
            action=action.kind,
            definition=self._definitions.get(frame.node.path, ""),
            inputs=digest((inputs, settings.model) if settings and settings.model else inputs),
            text=None if isinstance(action, model.Script) else request.text,
            guarded=state.validate is not None,
            continues=continues,
            settings=settings,
        )
        return invoked, request

    def _settings(self, frame: ActionFrame, last: facts.Invoked | None) -> facts.VisitSettings | None:
        if last is not None:
            return last.settings
        found = visit_settings.work_out(self._run.visits, frame)
        return found if found.until is None else structs.replace(found, until=found.until - self._epoch)

    def message(self, frame: ActionFrame, *, first: bool) -> str | None:
        """What an agent that goes on with its conversation is told, at a visit's first attempt or later."""
        template = reentry(frame.node) if first else None
        return Evaluator(self._run.visits, frame).text(template) if template else frame.reason

    def _spawn(self, parallel: ParallelFrame, seq: int, at: int) -> facts.Spawned:
        visits = self._run.visits
        over = Evaluator(visits, parallel).value(parallel.node.of(model.Map).state.over)
        if not isinstance(over, list | dict):
            raise HyperchartError(
                "INVALID_MAP_ITEMS", f"`over` is {to_text(over)[:80]}, not a list or record"
            )
        _limit_size(over, "items")
        return facts.Spawned(
            seq=seq,
            at=at,
            path=parallel.path,
            visit=visits.get(parallel.path, 0) + 1,
            items=items.by_id(over, visits, parallel),
            settings=visit_settings.work_out(visits, parallel) if parallel.node.settings else None,
        )

    def _enqueue(self, sender: SendFrame, seq: int, at: int) -> facts.Enqueued:
        run, state = self._run, sender.node.state
        actor, value = run.addressee(sender), Evaluator(run.visits, sender).value(state.input)
        inputs = value if state.batch else [value]
        if not isinstance(inputs, list) or not inputs:
            raise HyperchartError(
                "INVALID_BATCH", f"`inputs` is {to_text(value)[:80]}, not a list of messages"
            )
        _limit_size(inputs, "messages")
        schema = _template(actor).protocol[state.event].input
        stored = []
        for index, input in enumerate(inputs):
            what = f"message {index} of the batch" if state.batch else f"the message {state.event}"
            stored.append(self._validated(actor, schema, input, "INVALID_MESSAGE", what))
        visit = run.visits.get(sender.path, 0) + 1
        return facts.Enqueued(
            seq=seq,
            at=at,
            path=sender.path,
            visit=visit,
            to=actor.path,
            event=state.event,
            inputs=stored,
            given=_if_changed(schema, inputs, stored),
        )

    def _serve(self, actor: Actor, seq: int, at: int) -> facts.Step | None:
        if not actor.workers:
            placement, schema = actor.node.state, _template(actor).input
            input = Evaluator(self._run.visits, actor).value(placement.input)
            stored = self._validated(actor, schema, input, "INVALID_ACTOR_INPUT", "the actor's input")
            return facts.ActorCreated(
                seq=seq,
                at=at,
                path=actor.path,
                input=stored,
                workers=placement.pool or 1,
                given=_if_changed(schema, input, stored),
            )
        if actor.phase == "draining" and not actor.told:
            return facts.ActorClosed(seq=seq, at=at, path=actor.path)
        if not actor.mailbox:
            drained = actor.told and not actor.parent.load
            return facts.ActorStopped(seq=seq, at=at, path=actor.path) if drained else None
        head = next(iter(actor.mailbox.values()))
        for receive, idle in actor.idle.items():
            if idle and head.event in receive.state.on:
                worker = next(reversed(idle)).index
                return facts.Accepted(seq=seq, at=at, path=actor.path, message=head.id, worker=worker)
        if sum(map(len, actor.idle.values())) < len(actor.workers):
            return None
        waiting = ", ".join(f"'{receive.id}'" for receive, idle in actor.idle.items() if idle)
        raise HyperchartError(
            "UNSUPPORTED_MESSAGE",
            f"the next message is {head.event} from '{head.id.partition(':')[0]}', "
            f"but the actor waits in {waiting}, which does not receive it",
        )

    def _reply(self, frame: Frame, seq: int, at: int) -> facts.Replied:
        state, worker = frame.node.of(model.Reply).state, frame.scope
        assert isinstance(worker, Worker) and worker.message is not None
        contract = _template(worker.actor).protocol[worker.message.event]
        output = UNSET if state.output is UNSET else Evaluator(self._run.visits, frame).value(state.output)
        schema = contract.replies.get(state.event or "") if contract.replies else contract.reply
        stored = self._validated(
            worker.actor, schema, output, "INVALID_REPLY", f"the reply to {worker.message.event}"
        )
        return facts.Replied(
            seq=seq,
            at=at,
            path=frame.path,
            message=worker.message.id,
            event=state.event,
            output=stored,
            given=_if_changed(schema, output, stored),
        )

    def _validated(
        self, actor: Actor, schema: model.Schema, value: Json | UnsetType, code: str, what: str
    ) -> Json | UnsetType:
        if value is not UNSET:
            require_json(value, what)  # A loop can wrap a value one level deeper each time round.
        if self._types and is_typed(schema):
            try:
                return self._types.value(actor.node, schema, value)
            except HyperchartError as error:
                raise HyperchartError(code, f"{what} is invalid: {error.message}") from None
        if not is_derived(schema) and (why := mismatch(schema, value)):
            raise HyperchartError(code, f"{what} is invalid: {why}")
        return value

    def _end(self, seq: int, at: int) -> facts.RunEnded | None:
        run = self._run
        root = run.root
        if root.final is None or run.live_actors:
            return None
        given, output, error = ending(run).output, UNSET, None
        if root.failed or root.tainted:
            where = root.tainted or root.final.path
            cause = " after '{}' ended with {}".format(*run.latest) if root.failed and run.latest[0] else ""
            error = facts.Fault(code="FAILED_FINAL", path=where, message=f"the run reached '{where}'{cause}")
        elif (value := self._output(run.program.chart, root.final, given)) is not given:
            output = UNSET if digest(value) == digest(given) else value
        outcome: Literal["complete", "failed"] = "failed" if error else "complete"
        return facts.RunEnded(
            seq=seq, at=at, path=root.final.path, outcome=outcome, error=error, output=output
        )


def ending(run: RunState) -> Ending:
    """The output and the notice of the top-level final that the run has reached."""
    root, final, declared = run.root, run.root.final, run.program.chart.output
    assert final is not None
    gives_output = declared is not UNSET and not root.failed and not root.tainted
    output = Evaluator(run.visits, root, final).value(declared) if gives_output else None  # type: ignore[arg-type]
    if run.ended and run.ended.output is not UNSET:
        output = run.ended.output
    if (notify := final.state.notify) is None:
        return Ending(output, None)
    reader = Evaluator(run.visits, root, final.find(notify.scope) if notify.scope else final)
    files = [file for ref in notify.artifacts for file in reader.paths(ref)]
    paths = [file if isinstance(file, str) else file.path for file in files]
    return Ending(
        output, {"prompt": reader.text(notify.prompt) if notify.prompt else None, "artifacts": paths}
    )


def deadlock(run: RunState) -> facts.Fault:
    """Why a run that has nothing left to wait for has not ended. A dry run may have given up on its gates."""
    frames = run.frames.values()
    gated = [frame for frame in frames if isinstance(frame, ActionFrame) and frame.gates]
    callers = [frame for frame in frames if isinstance(frame, SendFrame)]
    waits = [f"no event answers the gate '{action.path}'" for action in gated]
    waiters = [frame for frame in frames if isinstance(frame, ActionFrame) and frame.waits_for == "signal"]
    waits += [f"no signal comes for '{waiter.path}'" for waiter in waiters]
    waits += [f"'{caller.path}' waits for '{run.addressee(caller).path}'" for caller in callers]
    path = next((frame.path for frame in (*gated, *waiters, *callers, *frames)), "")
    return facts.Fault(code="DEADLOCK", path=path, message="; ".join(["nothing can move", *waits[:5]]))


def _if_changed(schema: model.Schema, given: Json, stored: Json) -> Json:
    if given is stored or not is_typed(schema) or given is UNSET or digest(given) == digest(stored):
        return UNSET
    return given


def _template(actor: Actor) -> model.ActorTemplate:
    assert actor.node.template is not None
    return actor.node.template


def _limit_size(values: list[Json] | dict[str, Json], what: str) -> None:
    if len(values) > _limits.MAP_ITEMS:
        raise HyperchartError(
            "TOO_MANY_ITEMS", f"{len(values):,} {what} are more than {_limits.MAP_ITEMS:,}; work in chunks"
        )


def _same(first: dict[str, Json], second: dict[str, Json]) -> bool:
    """As JSON, where `==` would take `True` for 1. Most types hand back the very objects that they got."""
    untouched = list(first) == list(second) and all(map(operator.is_, first.values(), second.values()))
    return untouched or digest(first) == digest(second)
