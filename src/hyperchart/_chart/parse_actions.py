"""Reading actions and guards."""

import re
from collections.abc import Callable
from typing import Any

from hyperchart import _limits
from hyperchart._chart import forms, model
from hyperchart._chart.cursor import Cursor
from hyperchart._chart.parse_data import schema, template, template_or_artifact, values
from hyperchart._chart.parse_settings import instant, model_name, text_or_data, whole_number
from hyperchart._chart.ref_syntax import OPEN
from hyperchart._chart.refs import Ref, Template

_EXIT_STATUS = re.compile(r"[0-9]{1,3}")


def action(part: Cursor) -> model.Action | None:
    if not isinstance(part.raw, dict):
        part.wrong("a mapping", "write, for example, {kind: script, command: make}")
        return None
    kind = part.need("kind", "INVALID_ACTION_KIND").choice(forms.ACTIONS)
    return _ACTIONS[kind](fields) if kind and (fields := part.form(kind)) else None


def guard(part: Cursor) -> model.Guard | None:
    if not isinstance(part.raw, dict):
        if part.raw is not None:
            part.wrong("a mapping", "write, for example, {kind: script, command: pytest}")
        return None
    kind = part.need("kind", "INVALID_ACTION_KIND").choice(("script", "import"))
    if kind is None or (fields := part.form(f"{kind}_guard")) is None:
        return None
    return script(fields) if kind == "script" else model.ImportGuard(**_python_call(fields))


def _agent(fields: Cursor) -> model.Agent:
    tools, instructions = fields.get("tools"), fields.get("instructions")
    entries = tools.elements()
    names = (entry.name() for entry in entries if not isinstance(entry.raw, dict))
    if instructions.raw is None and "name" not in fields.raw:
        fix = "add the field 'name' for a definition, or 'instructions' with a system prompt"
        fields.fault("MISSING_FIELD", "has no 'name'", fix)
    needs_name = instructions.raw is None and "name" in fields.raw
    return model.Agent(
        at=fields.at,
        name=(fields.need if needs_name else fields.get)("name").name() or "",
        instructions=template(instructions),
        task=template(fields.get("task")),
        reads=_reads(fields),
        artifacts=_artifacts(fields.get("artifacts")),
        reply=schema(fields.get("reply")),
        model=model_name(fields.get("model")),
        fallback=_fallback(fields.get("fallback")),
        thinking=fields.get("thinking").name(),
        tools=None if tools.raw is None else tuple(filter(None, names)),
        functions=tuple(
            model.Tool(**_python_call(e.form("tool") or e)) for e in entries if isinstance(e.raw, dict)
        ),
        approve=tuple(filter(None, map(Cursor.name, fields.get("approve").elements()))),
    )


def _python_call(fields: Cursor) -> dict[str, Any]:
    """What a function, a guard and a tool have in common."""
    module, name = (fields.need(field).name() or "" for field in ("module", "name"))
    return {"at": fields.at, "module": module, "name": name, "args": values(fields.get("args"))}


def _fallback(field: Cursor) -> tuple[str, ...] | None:
    if field.raw is None:
        return None
    for each in (entries := field.elements()):
        if isinstance(each.raw, str) and OPEN in each.raw:
            each.fault(
                "INVALID_FIELD", "takes no expression", "name the model; only 'model' may come from data"
            )
    return tuple(filter(None, map(Cursor.name, entries)))


def script(fields: Cursor) -> model.Script:
    command, args = fields.need("command"), fields.get("args").elements()
    for word in command, *args:
        if isinstance(word.raw, str) and "\0" in word.raw:
            word.fault("INVALID_FIELD", "holds a NUL, which no command line can", "pass the text by 'stdin'")
    program, entries = command.name() or "", tuple(text_or_data(word) or "" for word in args)
    if OPEN in program:
        fix = "name the program, and put the expression in 'args'; to let data name it, use 'command: env'"
        command.fault("INVALID_FIELD", "cannot hold an expression", fix)
    if not all(isinstance(entry, str) for entry in entries):
        from hyperchart._chart.parse_command_lines import refuse_values_as_code

        refuse_values_as_code(program, entries, args)
    return model.Script(
        at=fields.at,
        command=program,
        args=entries,
        env=_env(fields.get("env")),
        stdin=template(fields.get("stdin")),
        reads=_reads(fields),
        exit_events=_exit_events(fields.get("exit_events")),
        sandbox=fields.get("sandbox").flag(),
        artifacts=_artifacts(fields.get("artifacts")),
        reply=schema(fields.get("reply")),
    )


def _reads(fields: Cursor) -> tuple[Template | Ref, ...]:
    return tuple(filter(None, map(template_or_artifact, fields.get("reads").elements())))


def _env(part: Cursor) -> dict[str, Template | Ref]:
    env = {}
    for name, entry in part.entries():
        if "=" in name or "\0" in name:
            entry.fault("INVALID_FIELD", "is no name for an environment variable", "write NAME: value")
        elif (found := template_or_artifact(entry)) is not None:
            env[name] = found
    return env


def _exit_events(part: Cursor) -> dict[int, str]:
    events = {}
    for status, entry in part.entries():
        if not _EXIT_STATUS.fullmatch(status) or int(status) > 255:
            entry.fault(
                "INVALID_FIELD", "is no exit status", "use keys from 0 to 255, as in {0: PASS, 1: FAIL}"
            )
        elif int(status) in events:
            entry.fault("INVALID_FIELD", f"lists exit status {int(status)} again", "remove one of the two")
        elif event := entry.name():
            events[int(status)] = event
    return events


def _function(fields: Cursor) -> model.Function:
    return model.Function(
        **_python_call(fields),
        reads=_reads(fields),
        artifacts=_artifacts(fields.get("artifacts")),
        reply=schema(fields.get("reply")),
    )


def _user(fields: Cursor) -> model.User:
    options = []
    for entry in fields.get("options").elements():
        if entry.raw == model.FAILED:
            fix = "offer another event, and route it to a final with 'outcome: failed'"
            entry.fault("RESERVED_EVENT_EMIT", "offers FAILED, which is reserved for failures", fix)
        elif option := entry.name():
            options.append(option)
    return model.User(
        at=fields.at,
        prompt=template(fields.need("prompt")) or Template((), fields.at),
        options=tuple(options),
        reply=schema(fields.get("reply")),
    )


def _wait(fields: Cursor) -> model.Wait:
    delay, until = fields.get("delay_ms"), fields.get("until")
    if delay.raw is not None and until.raw is not None:
        until.fault("INVALID_UNTIL", "is given beside 'delay_ms'", "remove one of the two")
    elif "delay_ms" in fields.raw and until.raw is None:
        fields.need("delay_ms")
    elif delay.raw is None and until.raw is None:
        fields.fault("MISSING_FIELD", "has no 'delay_ms'", "add the field 'delay_ms', or 'until' with a time")
    if time := instant(until):
        return model.Wait(at=fields.at, until=time)
    return model.Wait(at=fields.at, delay_ms=whole_number(delay, 0, _limits.DELAY_MS) or 0)


def _artifacts(part: Cursor) -> dict[str, model.Artifact]:
    artifacts = {}
    for name, entry in part.entries():
        path, shape, unchanged, commit = entry, None, False, True
        if isinstance(entry.raw, dict) and (fields := entry.form("artifact")):
            path, shape = fields.need("path"), schema(fields.get("shape"))
            unchanged = fields.get("unchanged").flag()
            commit = fields.raw.get("commit") is None or fields.get("commit").flag()
        found = template(path) if path.name() else None
        artifacts[name] = model.Artifact(
            at=entry.at, path=found or Template((), entry.at), shape=shape, unchanged=unchanged, commit=commit
        )
    return artifacts


_ACTIONS: dict[str, Callable[[Cursor], model.Action]] = {
    "agent": _agent,
    "script": script,
    "function": _function,
    "user": _user,
    "wait": _wait,
    "signal": lambda fields: model.WaitFor(at=fields.at, key=template(fields.get("key"))),
}
