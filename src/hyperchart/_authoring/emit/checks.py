"""The rules that need Python's own types and signatures. The compiler has all the others."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from hyperchart._authoring.builders.actors import Actor, Message, SelfEndpoint
from hyperchart._authoring.builders.callees import Callee
from hyperchart._authoring.builders.functions import Guard
from hyperchart._authoring.builders.parts import Part, Schema, Value, annotation_in
from hyperchart._authoring.builders.proxies import Bound, Read, Tree
from hyperchart._authoring.builders.signals import Waiter
from hyperchart._authoring.builders.states import Endpoint
from hyperchart._authoring.emit import import_paths
from hyperchart._authoring.emit.assignability import TypeMismatch
from hyperchart._authoring.emit.findings import Spot
from hyperchart._authoring.emit.scopes import Scope
from hyperchart._chart.hints import suggest
from hyperchart._chart.model import FAILED
from hyperchart._graphs import reachable
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation, describe
from hyperchart._values import leaves


def check_state(spot: Spot) -> None:
    scope, fields = spot.scope, spot.scope.fields
    if (action := fields.get("action")) is not None:
        if action._callee is not None:
            _check_events(spot, action._callee)
        if isinstance(action, Waiter):
            _check_awaited(spot, action)
        if isinstance(guard := fields.get("validate"), Guard):
            _check_guard(spot / "validate", guard._callee, action._reply())
    if isinstance(to := fields.get("to"), Endpoint | SelfEndpoint):
        check_message(
            spot / "event", fields["event"], to._actor if isinstance(to, Endpoint) else scope.root.part
        )
    for message in fields.get("on", ()):
        check_message(spot / "on", message, scope.root.part)
    if isinstance(scope.part, Actor):
        _check_replies(spot, scope.part)


def check_value(spot: Spot, tree: Tree, wanted: Annotation, subject: str, in_document: bool = False) -> None:
    mismatch = spot.findings.assignability.value(tree, wanted)
    if mismatch is not None and (not in_document or mismatch.nominal or not mismatch.certain):
        _report_mismatch(spot, mismatch, subject, wanted)


def _report_mismatch(spot: Spot, mismatch: TypeMismatch | None, subject: str, wanted: Annotation) -> None:
    if mismatch is not None:
        message = f"the value {'does' if mismatch.certain else 'may'} not fit {subject}: {mismatch.reason}"
        severity: Any = "error" if mismatch.certain else "warning"
        spot.report("TYPE_MISMATCH", message, f"give {describe(wanted)}, or change that type", None, severity)


def check_bound(spot: Spot, bound: Bound) -> None:
    spot.findings.sites[spot.at] = bound.site
    for fault in bound.faults:
        spot.report(*fault)
    for field in pytypes.fields(bound.model).values():
        if field.key in bound.given:
            subject = f"the field '{field.name}' of {bound.model.__name__}"
            check_value(spot / field.key, bound.fields[field.key], field.annotation, subject)


def check_callee(spot: Spot, callee: Callee) -> None:
    if not import_paths.is_importable(callee):
        cause = "a lambda" if "<lambda>" in callee.name else "defined inside a function"
        cause = cause if "<" in callee.name else "not what its module has under that name"
        message = f"{callee.name} is {cause}, so a resumed run could not find it"
        fix = "define it with def at the top level of a file, and pass what it needs as arguments"
        spot.report("NOT_IMPORTABLE", message, fix, callee.site)
    callee.returns()
    if why := callee.unresolved.get("return"):
        message = f"the return type of {callee.name} cannot be evaluated ({why}), so nothing checks its reply"
        spot.report("UNRESOLVED_TYPE", message, "import that type at run time", callee.site, "warning")


def _signals(scope: Scope) -> dict[str, object]:
    """The schemas of those that the scope's chart declares."""
    declared: dict[str, object] = (scope.root.owner or scope).root.fields.get("signals", {})
    return declared


def _check_awaited(spot: Spot, waiter: Waiter[Any]) -> None:
    """The document has only the transitions, which say what is waited for."""
    awaited, routed = (
        list(map(str, waiter._awaited)),
        list(map(str, spot.scope.fields.get("transitions", ()))),
    )
    for name in awaited if routed else ():
        if name not in routed:
            message = f"the state waits for {name}, but has no transition for it"
            (spot / "transitions").report("EVENT_MISMATCH", message, "add one to this state")
    for name in routed:
        if name not in awaited and name in _signals(spot.scope):
            message = f"there is a transition for {name}, but hc.wait_for() does not name that signal"
            (spot / "transitions" / name).report("EVENT_MISMATCH", message, "name it there too")


def _check_events(spot: Spot, callee: Callee) -> None:
    signals = _signals(spot.scope)
    handled = dict.fromkeys(
        str(event)
        for scope in spot.scope.outward()
        for event in scope.fields.get("transitions", ())
        if scope is spot.scope or event not in signals
    )
    returned: set[object] = set()
    complete = True
    for event, output in callee.returns():
        choices = [form.values for form in pytypes.forms(event)] if event is not None else [None]
        returned.update(*filter(None, choices))
        complete = complete and None not in choices
        if event is None and len(handled) > 1 and pytypes.bare(output) not in (Any, object):
            message = f"{callee.name} returns no event, so it cannot choose between {', '.join(handled)}"
            spot.report("EVENT_MISMATCH", message, "return hc.Event(name, output)", None, "warning")
    names = sorted(map(str, returned - {FAILED}))
    for name in names:
        if name not in handled:
            message = f"{callee.name} may return the event {name}, but no transition takes it"
            (spot / "transitions").report("EVENT_MISMATCH", message, "add one, or remove it from the Literal")
    for name in map(str, spot.scope.fields.get("transitions", ())) if complete else ():
        if name not in returned:
            message = f"there is a transition for {name}, but {callee.name} never returns that event"
            (spot / "transitions" / name).report("EVENT_MISMATCH", message, suggest(name, names))


def _check_guard(spot: Spot, guard: Callee, reply: Annotation) -> None:
    judged = guard.judged()
    # An action with no reply type may still give an output, which only an untyped guard could read.
    if pytypes.bare(judged) is not object:
        _report_mismatch(
            spot, spot.findings.assignability.types(reply, judged), f"the guard {guard.name}", judged
        )


def check_message(spot: Spot, message: object, actor: Part) -> None:
    """The document shows a name that the protocol lacks, but not a namesake from another protocol."""
    if isinstance(message, Message) and isinstance(actor, Actor):
        own = actor._fields["protocol"].get(message._name)
        if own is not None and own is not message:
            problem = f"{message._protocol.__name__}.{message._name} is not in this actor's protocol"
            spot.report("UNKNOWN_PROTOCOL_MESSAGE", problem, f"use {own._protocol.__name__}.{own._name}")


def _check_replies(spot: Spot, actor: Actor[Any, Any]) -> None:
    for name, scope in _reply_states(spot.scope):
        message, output = actor._fields["protocol"].get(name), scope.fields.get("output")
        if message and output and message._fields.keys() & {"reply", "replies"}:
            inner = replace(spot / "states" / scope.path, scope=scope)
            inner.enter(scope.part)
            wanted = message._reply(str(scope.fields.get("event", "")))
            check_value(inner / "output", output.tree, wanted, f"the reply to {name}", in_document=True)


def _reply_states(actor: Scope) -> Iterator[tuple[str, Scope]]:
    """Each reply state, with the name of each message whose workflow reaches it."""
    for receive in actor.children.values():
        for message, target in receive.fields.get("on", {}).items():
            for scope in reachable(filter(None, [actor.child(target)]), _onward):
                if scope.fields.get("kind") == "reply":
                    yield message if isinstance(message, str) else message._name, scope


def _onward(scope: Scope) -> Iterator[Scope]:
    fields = (
        ()
        if scope.fields.get("kind") == "reply"
        else ("target", "after", "on_error", "choices", "transitions")
    )
    return filter(None, map(scope.sibling, leaves([scope.fields.get(field) for field in fields])))


def event_type(scope: Scope, event: str) -> Annotation:
    """The type of the output of an event that this state routes."""
    action, signals = scope.fields.get("action"), _signals(scope)
    if event in signals and (scope.children or isinstance(action, Waiter)):
        return annotation_in(signals[event], Any)
    if action is None:
        message = scope.fields.get("event")
        return message._reply(event) if isinstance(message, Message) else Any
    if action._callee is None:
        return action._reply()
    return pytypes.union(
        output
        for name, output in action._callee.returns()
        if name is None or any(form.values is None or event in form.values for form in pytypes.forms(name))
    )


def input_types(scope: Scope) -> dict[str, Annotation]:
    """The inputs that an action state or a map declares."""
    declared = scope.fields.get("input") if scope.parent else None
    if declared is None or isinstance(declared, Value):
        return {}
    if isinstance(declared, dict):
        return {name: annotation_in(schema) for name, schema in declared.items()}
    record = pytypes.record_of(declared.annotation())
    return {field.key: field.annotation for field in pytypes.fields(record).values()} if record else {}


def check_declared_type(spot: Spot, read: Read, path: tuple[str, ...]) -> bool:
    """Whether `arg(Model)`, or its like, names a type that the declaration bears out."""
    if read.source not in ("arg", "input", "event", "actor_input") or (expected := read.root()) is Any:
        return True
    declared, what, keyword = _declaration(spot, read, path)
    reason = None
    if pytypes.bare(declared) is type(None) and pytypes.bare(expected) is not object:
        reason = "there is none"
    elif (mismatch := spot.findings.assignability.types(declared, expected)) and mismatch.certain:
        reason = mismatch.reason
    elif path and (record := pytypes.record_of(declared)) and not pytypes.allows_extra(record):
        keys = [field.key for field in pytypes.fields(record).values()]
        reason = None if path[0] in keys else f"{record.__name__} has no field '{path[0]}'"
    if reason is not None:
        message = f"{read.source}({describe(expected)}) disagrees with {what}: {reason}"
        spot.report("DECLARATION_MISMATCH", message, f"use the same type here and as {keyword}", read.site)
    return reason is None


def _declaration(spot: Spot, read: Read, path: tuple[str, ...]) -> tuple[Annotation, str, str]:
    """`Any` where the ref is out of place altogether, which the compiler reports."""
    root = spot.scope.root
    if read.source == "event":
        return spot.event, "the event's output", "the action's reply="
    if read.source == "arg":
        declared = Any if root.owner else annotation_in(root.fields.get("args"))
        return declared, "the chart's arguments", "the chart's args="
    if read.source == "actor_input":
        declared = annotation_in(root.fields.get("input")) if root.owner else Any
        return declared, "the actor's input", "the actor's input="
    for scope in (spot.lender or spot.scope).outward():
        names = input_types(scope)
        if (path[0] in names) if path else names:
            schema = scope.fields["input"]
            declared = schema.annotation() if isinstance(schema, Schema) else Any
            return declared, f"the input of '{scope.path}'", "that state's input="
    return Any, "", ""
