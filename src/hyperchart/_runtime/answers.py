"""Answering a gate: checked before it is queued, counted once, and the same however often it is repeated."""

from pathlib import Path

from msgspec import UNSET, structs

from hyperchart import _limits
from hyperchart._actions.results import contract_mismatch
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Mail, Store
from hyperchart._machine import facts, gates
from hyperchart._machine.projection import Projection
from hyperchart._program import Program
from hyperchart._runtime import mail
from hyperchart._runtime.paths import static_path, unknown_path
from hyperchart._runtime.replay import Replay
from hyperchart._values import digest, encode, require_json


def submit(store: Store, run_id: str, pin: facts.Pin, run: Projection, answer: gates.Answer) -> Mail | None:
    """Queue the answer; None if the journal has this very answer already."""
    if answer.output is not UNSET:
        require_json(answer.output, "the output")
        if len(encode(answer.output)) > _limits.REPLY_BYTES:
            raise HyperchartError("INVALID_ANSWER", f"the output is over {_limits.REPLY_BYTES:,} bytes")
    if (act := gates.asker(run, answer.gate)) is None:
        require_recorded(store, run_id, answer, run)
        return None
    output = gates.checked_output(act, answer.event, answer.output)
    if not gates.decides_crash(act, answer.event) and (
        why := contract_mismatch(act.node.state.action.reply, output, Path(pin.directory, act.node.base))
    ):
        raise HyperchartError("INVALID_ANSWER", f"the output for gate {answer.gate} is invalid: {why}")
    answer = structs.replace(answer, output=output)
    try:
        queued = mail.post(store, run_id, mail.Respond(answer), expires=act.deadline)
    except HyperchartError as error:
        if error.code != "MAIL_EXPIRED":
            raise
        message = f"the deadline of gate {answer.gate} has passed; go on with: hyperchart resume {run_id}"
        raise HyperchartError("GATE_CLOSED", message) from None
    first = mail.opened(queued)
    assert isinstance(first, mail.Respond)
    _require_same(first.answer, answer)
    return queued


def require_recorded(store: Store, run_id: str, answer: gates.Answer, run: Projection | None = None) -> None:
    """For a gate that is not open: pass if this is the answer that closed it, and otherwise say what did."""
    was_gate = False
    for fact, counts in Replay(store, run_id).annotated():
        if fact.seq == answer.gate:
            was_gate = isinstance(fact, facts.Doubted) or (
                isinstance(fact, facts.Invoked) and fact.action == "user"
            )
        elif counts and (by := getattr(fact, "by", None)) and by.gate == answer.gate:
            event = getattr(fact, "event", gates.RETRY if isinstance(fact, facts.Restarted) else gates.FAIL)
            output = getattr(fact, "output", UNSET)
            _require_same(gates.Answer(gate=by.gate, event=event, output=output, who=by.who), answer)
            return
    listed = (
        ", ".join(f"{gate.seq_id} ({gate.path})" for gate in list(gates.open_gates(run))[:10]) if run else ""
    )
    hint = f"the open gates are {listed}" if listed else f"see: hyperchart status {run_id}"
    if was_gate:
        why = "it timed out, was cancelled or was asked again"
        raise HyperchartError("GATE_CLOSED", f"gate {answer.gate} is closed: {why}; {hint}")
    raise HyperchartError("GATE_NOT_FOUND", f"'{run_id}' has no gate {answer.gate}; {hint}")


def _require_same(first: gates.Answer, second: gates.Answer) -> None:
    said = [
        digest((answer.event, {} if answer.output is UNSET else answer.output)) for answer in (first, second)
    ]
    if said[0] != said[1]:
        other = " and another output" if first.event == second.event else ""
        raise HyperchartError(
            "ANSWER_CONFLICT",
            f"gate {first.gate} was already answered by {first.who} with {first.event}{other}; "
            "to change that, redo its state",
        )


def check_unattended(program: Program, given: dict[str, str]) -> None:
    """Refuse a standing answer that no gate of the chart could take."""
    asks = {node.path: node for node in program.actions() if isinstance(node.state.action, model.User)}
    for path, event in given.items():
        if (node := asks.get(static_path(path))) is None:
            raise unknown_path(path, asks, "gate")
        if event not in node.routes:
            raise HyperchartError("INVALID_ANSWER", f"'{path}' takes {', '.join(node.routes)}, not '{event}'")
