"""Reading routes: one transition, or a list of them with conditions."""

from hyperchart._chart import model
from hyperchart._chart.cursor import Cursor
from hyperchart._chart.parse_data import expression, values


def transitions(part: Cursor) -> dict[str, model.Transitions]:
    found = {}
    for event, entry in part.entries():
        if not routes_failed(event, entry) and (entries := route(entry, has_event=True)):
            found[event] = entries
    return found


def routes_failed(event: str, entry: Cursor) -> bool:
    if event == model.FAILED:
        fix = "catch an action's failure with 'on_error', or name the event something else"
        entry.fault("RESERVED_FAILED_TRANSITION", "routes FAILED, which is reserved for failures", fix)
    return event == model.FAILED


def optional_route(owner: Cursor, name: str, *, has_event: bool = False) -> model.Transitions:
    part = owner.get(name)
    return () if part.raw is None else route(part, has_event=has_event)


def route(part: Cursor, *, has_event: bool) -> model.Transitions:
    if part.raw == []:
        part.fault("MISSING_DEFAULT", "is an empty list", "list at least one target")
    entries = part.elements() if isinstance(part.raw, list) else [part]
    for entry in entries:
        _check_order(entry, last=entry is entries[-1])
    return tuple(filter(None, (_transition(entry, has_event=has_event) for entry in entries)))


def _check_order(entry: Cursor, *, last: bool) -> None:
    """Every entry has an `if` but the last, so that each can be taken and one always is."""
    conditional = isinstance(entry.raw, dict) and "if" in entry.raw
    if last and conditional:
        problem = "has an 'if', but no entry follows it, so the run could be left with no way on"
        entry.fault("MISSING_DEFAULT", problem, "write a list that ends with an entry without 'if'")
    elif not (last or conditional or isinstance(entry.raw, list | None)):
        problem = "has no 'if', so the entries after it are never taken"
        entry.fault("MISSING_CONDITION", problem, "give it an 'if', or move it to the end of the list")


def _transition(part: Cursor, *, has_event: bool) -> model.Transition | None:
    if isinstance(part.raw, dict) and (fields := part.form("transition")):
        target, input = fields.need("target").name(), values(fields.get("input"), binding=has_event)
        condition = None
        if "if" in part.raw:
            condition = expression(fields.child("if", "INVALID_CONDITION"), binding=has_event)
        return (
            model.Transition(at=part.at, target=target, input=input, condition=condition) if target else None
        )
    if part.raw is None or isinstance(part.raw, list):
        part.wrong("a state's id, or a mapping with 'target'")
        return None
    return model.Transition(at=part.at, target=target) if (target := part.name()) else None
