"""Answering a gate: checked before it is queued, counted once, and the same however often it is repeated."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias, get_args

from msgspec import UNSET, structs

from hyperchart import _limits
from hyperchart._actions import contracts
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import InboxItem, Store
from hyperchart._machine import facts, gates, review
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._program import Node, Program, StatePath
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.paths import unknown_path
from hyperchart._runtime.revise.plans import SavedFile
from hyperchart._runtime.run import inbox
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import summary_of_record
from hyperchart._runtime.run.versions import program_of
from hyperchart._values import Json, encode, require_json

OnSaved: TypeAlias = Callable[[SavedFile], None]


def gate_id(engine: Engine, run_id: str, gate: int | str) -> int:
    """The id that is meant by an id, or by the path of the one gate that is open there now.

    Look a path up once for each answer. Looked up again, it may mean the next round of a loop.
    """
    if isinstance(gate, int) or re.fullmatch("[0-9]{1,18}", gate):
        return int(gate)
    open_now = summary_of_record(engine, engine.store.record(run_id)).gates
    found = [each for each in open_now if each.path == gate] or [
        each for each in open_now if StatePath(each.path).static == gate
    ]
    if len(found) > 1:
        message = f"'{gate}' has {len(found)} open gates, so name one; {_open_gates_hint(run_id, found)}"
        raise HyperchartError("AMBIGUOUS_GATE", message)
    if not found:
        message = f"'{run_id}' has no open gate at '{gate}'; {_open_gates_hint(run_id, open_now)}"
        raise HyperchartError("GATE_NOT_FOUND", message)
    return found[0].seq_id


def submit(
    engine: Engine,
    run_id: str,
    history: History,
    run: RunState,
    answer: gates.Answer,
    on_saved: OnSaved | None = None,
    options: facts.RunOptions | None = None,
) -> InboxItem | None:
    """Queue the answer; None if the journal has this very answer already.

    `on_saved` hears of each changed file that was saved, and given its pinned bytes again.
    `options` are for a live driver, which gets them first, so that they hold for what follows the answer.
    """
    store, pin = engine.store, history.pin
    if answer.edits not in (None, *get_args(gates.Edits)):
        raise HyperchartError("INVALID_ANSWER", f"edits takes 'keep' or 'discard', not {answer.edits!r}")
    if answer.output is not UNSET:
        require_json(answer.output, "the output")
        if len(encode(answer.output)) > _limits.REPLY_BYTES:
            raise HyperchartError("INVALID_ANSWER", f"the output is over {_limits.REPLY_BYTES:,} bytes")
    if (frame := gates.asker(run, answer.gate)) is None:
        require_recorded(store, run_id, answer, run)
        _post_options(store, run_id, options)
        return None
    given, output = answer.output, gates.checked_output(frame, answer.gate, answer.event, answer.output)
    schema, directory = (
        gates.question_at(frame, answer.gate).reply_schema,
        Path(pin.directory, frame.node.base),
    )
    if not gates.decides_crash(frame, answer.event):
        try:
            output = contracts.validated(schema, output, directory)
        except contracts.Refused as error:
            message = f"the output for gate {answer.gate} is invalid: {error.message}"
            raise HyperchartError("INVALID_ANSWER", message) from None
    answer = structs.replace(answer, output=output)
    if frame.phase != "running" or not review.latest(frame):
        answer = structs.replace(answer, edits=None)
    elif not _is_decided(store, run_id, history, answer.gate):
        if frame.deadline is not None and now() > frame.deadline:
            raise _too_late(run_id, answer)
        from hyperchart._runtime.run import gate_files, remote_review

        try:
            files = gate_files.GateFiles(engine, run_id, history, run, frame)
            settled = remote_review.apply_review(files, answer)
        except HyperchartError:
            if not _is_decided(store, run_id, history, answer.gate):
                raise
        else:
            answer = structs.replace(answer, edits=settled.edits, kept=settled.kept)
            if on_saved:
                for saved in settled.saved:
                    on_saved(saved)
    _post_options(store, run_id, options)
    try:
        queued = inbox.post(store, run_id, inbox.Respond(answer), expires=frame.deadline)
    except HyperchartError as error:
        if error.code != "MAIL_EXPIRED":
            raise
        raise _too_late(run_id, answer) from None
    first = inbox.decode(queued)
    assert isinstance(first, inbox.Respond)
    if first.answer.output != answer.output:
        answer = structs.replace(answer, output=given)
    _require_same(first.answer, answer, schema, directory)
    return queued


def _is_decided(store: Store, run_id: str, history: History, gate: int) -> bool:
    """Whether another answer has come since the run was read. The files are then no longer the gate's."""
    commands = map(inbox.decode, store.unread(run_id))
    if any(isinstance(command, inbox.Respond) and command.answer.gate == gate for command in commands):
        return True
    since = store.read(run_id, after=history.seq, kinds=(facts.ActionCompleted,))
    return any(answer and answer.gate == gate for answer in map(gates.answer_in, since))


def _too_late(run_id: str, answer: gates.Answer) -> HyperchartError:
    message = f"the deadline of gate {answer.gate} has passed; go on with: hyperchart resume {run_id}"
    return HyperchartError("GATE_CLOSED", message)


def _post_options(store: Store, run_id: str, options: facts.RunOptions | None) -> None:
    if options and options != facts.RunOptions():
        inbox.post(store, run_id, inbox.Configure(options))


def require_recorded(
    store: Store, run_id: str, answer: gates.Answer, run: RunState | None = None, *, sent: bool = False
) -> None:
    """For a gate that is not open: pass if this is the answer that closed it, and otherwise say what did.

    An answer that the caller `sent` while the gate was open was accepted, even if a redo has followed it.
    """
    history = history_of(store, run_id)
    since = store.read(run_id, after=answer.gate - 1) if 0 < answer.gate <= store.length(run_id) else iter(())
    was_gate = any(map(gates.opens_gate, islice(since, 1)))
    for fact in since if was_gate else ():
        first = gates.answer_in(fact)
        if first and first.gate == answer.gate and (sent or not history.is_void(fact.seq)):
            node = (
                program_of(history.pin).node_at(fact.path)
                if isinstance(fact, facts.ActionCompleted)
                else None
            )
            action = node.action if node else None
            directory = Path(history.pin.directory, node.base if node else "")
            _require_same(first, answer, action and action.reply, directory)
            return
    hint = _open_gates_hint(run_id, list(gates.open_gates(run)) if run else ())
    if was_gate:
        why = "it timed out, was cancelled or was asked again"
        raise HyperchartError("GATE_CLOSED", f"gate {answer.gate} is closed: {why}; {hint}")
    raise HyperchartError("GATE_NOT_FOUND", f"'{run_id}' has no gate {answer.gate}; {hint}")


def _open_gates_hint(run_id: str, found: Sequence[gates.Gate]) -> str:
    listed = ", ".join(f"{gate.seq_id} ({gate.path})" for gate in found[:10])
    return f"the open gates are {listed}" if listed else f"see: hyperchart status {run_id}"


def _require_same(first: gates.Answer, second: gates.Answer, schema: model.Schema, directory: Path) -> None:
    """The first is as it was stored, and the second as it was given."""
    outputs: list[Json] = [{} if answer.output is UNSET else answer.output for answer in (first, second)]
    same = first.event == second.event and contracts.repeats(schema, outputs[0], outputs[1], directory)
    if not same or (first.edits and second.edits and first.edits != second.edits):
        other = f" and --edits {first.edits}" if same else " and another output"
        other = other if first.event == second.event else ""
        raise HyperchartError(
            "ANSWER_CONFLICT",
            f"gate {first.gate} was already answered by {first.who} with {first.event}{other}; "
            "to change that, redo its state",
        )


def check_unattended(program: Program, given: dict[str, str]) -> None:
    """Refuse a standing answer that no gate of the chart could take."""
    asks = {node.path: answers for node in program.actions() if (answers := _answers_of(node))}
    for path, event in given.items():
        if (events := asks.get(StatePath(path).static)) is None:
            raise unknown_path(path, asks, "gate")
        if event not in events:
            raise HyperchartError("INVALID_ANSWER", f"'{path}' takes {', '.join(events)}, not '{event}'")


def _answers_of(node: Node[model.ActionState]) -> tuple[str, ...]:
    if isinstance(action := node.state.action, model.Agent) and action.approve:
        return gates.ALLOW, gates.DENY
    return tuple(node.routes) if isinstance(action, model.User) else ()
