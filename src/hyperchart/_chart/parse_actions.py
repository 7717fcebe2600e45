"""Reading actions and guards."""

import re

from hyperchart import _limits
from hyperchart._chart import forms, model
from hyperchart._chart.cursor import Cursor
from hyperchart._chart.parse_data import schema, template, template_or_artifact, values
from hyperchart._chart.refs import Ref, Template

_EXIT_STATUS = re.compile(r"[0-9]{1,3}")


def action(part: Cursor) -> model.Action | None:
    if not isinstance(part.raw, dict):
        part.wrong("a mapping", "write, for example, {kind: script, command: make}")
        return None
    kind = part.need("kind", "INVALID_ACTION_KIND").choice(forms.ACTIONS)
    if kind is None or (fields := part.form(kind)) is None:
        return None
    match kind:
        case "agent":
            return _agent(fields)
        case "script":
            return script(fields)
        case "function":
            return _function(fields)
        case "user":
            return _user(fields)
        case _:
            return model.Wait(at=part.at, delay_ms=fields.need("delay_ms").integer(0, _limits.DELAY_MS) or 0)


def guard(part: Cursor) -> model.Guard | None:
    if not isinstance(part.raw, dict):
        if part.raw is not None:
            part.wrong("a mapping", "write, for example, {kind: script, command: pytest}")
        return None
    kind = part.need("kind", "INVALID_ACTION_KIND").choice(("script", "import"))
    if kind is None or (fields := part.form(f"{kind}_guard")) is None:
        return None
    if kind == "script":
        return script(fields)
    return model.ImportGuard(
        at=part.at,
        module=fields.need("module").name() or "",
        name=fields.need("name").name() or "",
        args=values(fields.get("args")),
    )


def _agent(fields: Cursor) -> model.Agent:
    tools = fields.get("tools")
    return model.Agent(
        at=fields.at,
        name=fields.need("name").name() or "",
        task=template(fields.get("task")),
        reads=tuple(filter(None, map(template_or_artifact, fields.get("reads").elements()))),
        artifacts=_artifacts(fields.get("artifacts")),
        reply=schema(fields.get("reply")),
        model=fields.get("model").name(),
        thinking=fields.get("thinking").name(),
        tools=None if tools.raw is None else tuple(filter(None, map(Cursor.name, tools.elements()))),
    )


def script(fields: Cursor) -> model.Script:
    command, args = fields.need("command"), fields.get("args").elements()
    for word in command, *args:
        if isinstance(word.raw, str) and "\0" in word.raw:
            word.fault("INVALID_FIELD", "holds a NUL, which no command line can", "pass the text by 'stdin'")
    return model.Script(
        at=fields.at,
        command=command.name() or "",
        args=tuple(word.text() or "" for word in args),
        env=_env(fields.get("env")),
        stdin=template(fields.get("stdin")),
        exit_events=_exit_events(fields.get("exit_events")),
        artifacts=_artifacts(fields.get("artifacts")),
        reply=schema(fields.get("reply")),
    )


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
        at=fields.at,
        module=fields.need("module").name() or "",
        name=fields.need("name").name() or "",
        args=values(fields.get("args")),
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


def _artifacts(part: Cursor) -> dict[str, model.Artifact]:
    artifacts = {}
    for name, entry in part.entries():
        path, shape, unchanged = entry, None, False
        if isinstance(entry.raw, dict) and (fields := entry.form("artifact")):
            path, shape = fields.need("path"), schema(fields.get("shape"))
            unchanged = fields.get("unchanged").flag()
        found = template(path) if path.name() else None
        artifacts[name] = model.Artifact(
            at=entry.at, path=found or Template((), entry.at), shape=shape, unchanged=unchanged
        )
    return artifacts
