"""Reading protocols, placements, and the states that send and receive messages."""

from hyperchart import _limits
from hyperchart._chart import model
from hyperchart._chart.cursor import Cursor
from hyperchart._chart.parse_data import (
    lone_expression,
    optional_value,
    ref_or,
    schema,
    unchecked_template,
    value,
)
from hyperchart._chart.parse_routes import routes_failed, transitions
from hyperchart._chart.ref_syntax import OPEN
from hyperchart._chart.refs import Ref, Value


def protocol(part: Cursor) -> dict[str, model.Message]:
    return {name: _message(name, entry) for name, entry in part.entries()}


def _message(name: str, part: Cursor) -> model.Message:
    _refuse_failed(name, part)
    if part.raw is None or (fields := part.form("message")) is None:
        return model.Message(at=part.at)
    reply, named = schema(fields.get("reply")), fields.get("replies", "INVALID_REPLY_CONTRACT")
    if reply is None and fields.raw.get("reply") is not None:
        reply = {}  # Its schema is at fault, but the message still has a single reply.
    replies = {}
    for event, entry in named.entries():
        _refuse_failed(event, entry)
        replies[event] = schema(entry)
    if named.raw is not None and reply is not None:
        fix = "keep 'reply' for one kind of answer, or 'replies' for several named ones"
        part.fault("INVALID_REPLY_CONTRACT", "has both 'reply' and 'replies'", fix)
    elif named.raw == {}:
        named.fault("INVALID_REPLY_CONTRACT", "names no reply", "name at least one, or remove 'replies'")
    return model.Message(
        at=part.at,
        input=schema(fields.get("input")),
        reply=None if replies else reply,
        replies=replies or None,
    )


def _refuse_failed(event: str, part: Cursor) -> None:
    if event == model.FAILED:
        part.fault("RESERVED_EVENT_EMIT", "is named FAILED, which is reserved for failures", "rename it")


def placements(part: Cursor) -> dict[str, model.ActorDecl]:
    found = {}
    for name, entry in part.entries():
        if not model.ID.fullmatch(name):
            entry.fault("INVALID_FIELD", "is no name for an actor", "use only A-Z, a-z, 0-9, '_' and '-'")
        if fields := entry.form("placement"):
            found[name] = model.ActorDecl(
                at=entry.at,
                template=fields.need("template").name() or "",
                input=value(fields.child("input")) if "input" in fields.raw else {},
                pool=fields.get("pool", "INVALID_ACTOR_POOL_CONCURRENCY").integer(1, _limits.POOL_WORKERS),
            )
    return found


def send(part: Cursor, kind: str) -> model.Send | model.Unreadable:
    """A `send`, `send_batch`, `call` or `call_batch` state."""
    batch, call = kind.endswith("_batch"), kind.startswith("call")
    field, other = ("inputs", "input") if batch else ("input", "inputs")
    if other in part.raw:
        sibling = kind.removesuffix("_batch") if batch else f"{kind}_batch"
        fix = f"write '{field}', or change the kind to {sibling}"
        part.child(other).fault("INVALID_SEND_INPUT", f"is not a field of a {kind} state", fix)
    elif field not in part.raw or (batch and part.raw[field] is None):
        part.fault("INVALID_SEND_INPUT", f"has no '{field}'", f"add '{field}', with what the message carries")
    rest = Cursor({key: raw for key, raw in part.raw.items() if key != other}, part.at, part.reading)
    fields = rest.form(kind) or rest
    payload = fields.get(field, "INVALID_SEND_INPUT")
    to, event = fields.need("to", "INVALID_ACTOR_TARGET"), fields.need("event").name()
    to_self = isinstance(to.raw, str) and OPEN in to.raw
    addressee = None if to_self else to.name()
    addressed = _is_self(to) if to_self else addressee is not None
    state = model.Send(
        at=part.at,
        to=addressee,
        event=event or "",
        input=_batch(payload) if batch else value(payload),
        batch=batch,
        call=call,
        target=(fields.get("target") if call else fields.need("target")).name(),
        transitions=transitions(fields.get("transitions")),
    )
    return state if addressed and event else model.Unreadable(at=part.at)


def _is_self(part: Cursor) -> bool:
    if (found := unchecked_template(part)) is None:
        return False
    if isinstance(ref := lone_expression(found), Ref) and ref.selector == "self" and not ref.as_json:
        return True
    part.wrong("an actor's name or ${{ self() }}", "actors are addressed statically; name a placement")
    return False


def _batch(part: Cursor) -> Value:
    if part.raw == []:
        part.fault("EMPTY_ACTOR_BATCH", "is empty", "list at least one message, or remove the state")
    elif isinstance(part.raw, list) and len(part.raw) > _limits.MAP_ITEMS:
        part.stop("CHART_TOO_LARGE", f"has more than {_limits.MAP_ITEMS:,} messages", "split the batch")
    return ref_or(part, (list,), "a list or one ref")


def receive(fields: Cursor) -> model.Receive:
    written = fields.need("on")
    if written.raw == {}:
        written.fault("INVALID_FIELD", "accepts no message", "write 'MESSAGE: state' for each message")
    on = {}
    for message, entry in written.entries():
        if not routes_failed(message, entry) and (target := entry.name()):
            on[message] = target
    return model.Receive(at=fields.at, on=on)


def reply(fields: Cursor) -> model.Reply | model.Unreadable:
    target, event = fields.need("target").name(), fields.get("event").name()
    output = optional_value(fields, "output")
    if target is None:
        return model.Unreadable(at=fields.at)
    return model.Reply(at=fields.at, target=target, event=event, output=output)
