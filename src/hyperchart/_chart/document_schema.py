"""The JSON Schema of chart documents, which gives editors completion and descriptions.

The parser takes its list of fields from here too (`forms.py`), so a field is added in this one place.

The schema judges shape only. A document that satisfies it can still fail `hyperchart check`.
"""

from hyperchart import _limits
from hyperchart._chart.model import ID
from hyperchart._values import Json

_ID = f"^{ID.pattern}$"
_TEXT = {"type": ["string", "number", "boolean"]}
_NAME = {**_TEXT, "minLength": 1}
_REF = {"type": "string", "pattern": r"\$\{\{"}
_DELAY = {"type": "integer", "minimum": 0, "maximum": _limits.DELAY_MS}
_POSITIVE = {"type": "integer", "minimum": 1}


def document_schema() -> Json:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Hyperchart chart",
        "$ref": "#/$defs/chart",
        "$defs": _charts() | _states() | _state_parts() | _actions() | _actors(),
    }


def _use(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _table(entry: Json, keys: Json = True) -> Json:
    return {"type": "object", "propertyNames": keys, "additionalProperties": entry}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


def _either(*choices: Json) -> Json:
    return {"anyOf": list(choices)}


def _given(name: str) -> Json:
    return {"required": [name], "properties": {name: {"not": {"type": "null"}}}}


def _kind(name: str) -> tuple[Json, str]:
    return {"const": name}, "What this is."


def _form(description: str, required: str, /, **fields: tuple[Json, str]) -> Json:
    """A closed mapping. Each field is its schema and description; an optional one may be left empty."""
    needed = required.split()
    return {
        "description": description,
        "type": "object",
        "properties": {
            name: (schema if name in needed else _either(schema, {"type": "null"})) | {"description": about}
            for name, (schema, about) in fields.items()
        },
        "required": needed,
        "additionalProperties": False,
    }


def _by_kind(forms: dict[str, str], default: str | None = None) -> Json:
    """Chooses the form by `kind`, so that an editor reports that form's mistakes and not every form's."""
    return {
        "type": "object",
        "properties": {"kind": {"enum": list(forms)}},
        "required": [] if default else ["kind"],
        "allOf": [
            {
                "if": {
                    "properties": {"kind": {"const": kind}},
                    "required": [] if kind == default else ["kind"],
                },
                "then": _use(form),
            }
            for kind, form in forms.items()
        ],
    }


_SCHEMA = _use("schema")
_STATES = _table(_use("any_state"), {"pattern": _ID}), "The states inside, by id."
_INITIAL = _NAME, "The id of the state inside that is entered first."
_ACTORS = _table(_use("placement"), {"pattern": _ID}), "Actors that live as long as this does, by name."
_TRANSITION = _either(_NAME, _use("transition"))
_UNCONDITIONAL = {"not": {"type": "object", "required": ["if"]}}
_ROUTE = _use("route")
_ON_DONE = _ROUTE, "The sibling that is entered when this state completes."
_TRANSITIONS = _table(_ROUTE, {"not": {"const": "FAILED"}}), "For each event, the sibling that it leads to."
_INPUT = _table(_either(_SCHEMA, {"type": "null"})), "The schema of each input. A default makes one optional."
_ON_REENTER = _either({"const": "restart"}, _use("resume")), "Whether agents start afresh on a later visit."
_ARTIFACTS = _table(_either(_NAME, _use("artifact"))), "The files that it must write, by name."
_REPLY = _SCHEMA, "The schema of the event's output."


def _charts() -> dict[str, Json]:
    fields = {
        "kind": _kind("chart"),
        "id": ({"type": "string", "minLength": 1}, "The chart's name."),
        "args": (_table(_either(_use("argument"), {"type": "null"})), "The arguments of a run, by name."),
        "args_schema": (_SCHEMA, "A schema for all the arguments together."),
        "initial": _INITIAL,
        "states": _STATES,
        "output": ({}, "The result of a run: any value, with refs."),
        "output_schema": (_SCHEMA, "A schema for the output."),
        "signals": (
            _table(_either(_SCHEMA, {"type": "null"}), {"not": {"const": "FAILED"}}),
            "The events that may be sent from outside, each with the schema of its payload.",
        ),
        "actors": _ACTORS,
        "actor_templates": (
            _table(_use("actor_template")),
            "The kinds of actor that can be placed, by name.",
        ),
        "worktree": (
            _either({"type": "boolean"}, _use("run_worktree")),
            "The whole run works in a git worktree, on a branch of its own.",
        ),
        "$schema": ({"type": "string"}, "Where an editor finds this schema."),
    }
    return {
        "chart": _form("A chart.", "id initial states", **fields),
        "inner_chart": _form(
            "A sub-chart, written in place.",
            "id initial states",
            **fields,
            base=(_NAME, "The folder of its modules and agents, from that of the chart around it."),
        ),
        "argument": _form(
            "An argument of a run.",
            "",
            description=({"type": "string"}, "What it is for."),
            default=({}, "With a schema, the value used if none is given; without one, a suggestion."),
            schema=(_SCHEMA, "Checked before the run is created."),
        ),
        "schema": {
            "description": "JSON Schema 2020-12, optionally with a contract.",
            "type": ["object", "boolean"],
            "properties": {"contract": _use("contract")},
        },
        "contract": _form(
            "A Python type that the value must satisfy as well.",
            "id version module name",
            id=(_NAME, "The contract's name in the journal."),
            version=(_NAME, "Change it when the type's rules change."),
            module=(_NAME, "The module; relative to the chart if it starts with a dot."),
            name=(_NAME, "The type in that module."),
        ),
    }


def _states() -> dict[str, Json]:
    kinds = "state compound parallel map choice final subchart send send_batch call call_batch receive reply"
    shared = {"states": _STATES, "on_done": _ON_DONE, "transitions": _TRANSITIONS, "actors": _ACTORS}
    return {
        "any_state": _by_kind({kind: kind for kind in kinds.split()}, default="state"),
        "state": _form(
            "A state that runs one action.",
            "action",
            kind=_kind("state"),
            action=(_use("any_action"), "The work that starts on entry."),
            input=_INPUT,
            transitions=_TRANSITIONS,
            after=(_use("after"), "A deadline for each attempt."),
            validate=(_use("any_guard"), "A guard that must accept the result."),
            on_reject=({"enum": ["resume", "restart"]}, "Whether a rejected agent keeps its conversation."),
            retries=(
                _either({"type": "integer", "minimum": 0}, _REF),
                "Rejections allowed in one visit; by default any.",
            ),
            on_reenter=_ON_REENTER,
            on_error=(_ROUTE, "Where a failure leads, in place of failing the run."),
            backoff=(_use("backoff"), "Runs a failed action again before it counts as failed."),
            on_crash=({"enum": ["retry", "ask", "fail"]}, "What to do with an attempt that a crash cut off."),
            hermetic=({"type": "boolean"}, "It reads and writes only what it declares."),
            cache=(
                _either({"type": "boolean"}, _use("cache")),
                "An equal request may have an earlier answer, from any run in the store.",
            ),
            queue=(_NAME, "Which workers of a cluster may run it."),
            commit=(_TEXT, "In a worktree: a template for its commit's message. event() reads the output."),
        ),
        "compound": _form(
            "States of which one is active at a time.",
            "kind initial states",
            kind=_kind("compound"),
            initial=_INITIAL,
            **shared,
        ),
        "parallel": _form(
            "Compounds that all run at once.", "kind states on_done", kind=_kind("parallel"), **shared
        ),
        "map": _form(
            "States that run once for each item.",
            "kind over initial states on_done",
            kind=_kind("map"),
            over=(_either(_REF, {"type": ["array", "object"]}), "The items: an expression, list or mapping."),
            key=(_REF, "An expression of item() that tells each item from the others: text or an integer."),
            initial=_INITIAL,
            **shared,
            concurrency=(_either(_POSITIVE, _REF), "How many instances run at once."),
            input=_INPUT,
            on_reenter=_ON_REENTER,
            worktree=(_either({"type": "boolean"}, _use("worktree")), "Gives each instance a git worktree."),
            on_conflict=(_NAME, "The state inside that an instance enters when its merge conflicts."),
        ),
        "choice": _form(
            "Goes on at once, by the first condition that holds.",
            "kind choices",
            kind=_kind("choice"),
            choices=(_ROUTE, "Where it may go, in order. Every entry has an 'if' but the last."),
            input=_INPUT,
        ),
        "final": _form(
            "Ends the chart, or the state around it.",
            "kind",
            kind=_kind("final"),
            outcome=({"enum": ["complete", "failed"]}, "By default, complete."),
            notify=(_use("notify"), "What to tell the user at the end."),
        ),
        "subchart": _form(
            "Another chart, run as one state.",
            "kind chart on_done",
            kind=_kind("subchart"),
            chart=(
                _either({"type": "string"}, _use("inner_chart")),
                "Its file, from this one; or the chart.",
            ),
            args=(_either(_REF, {"type": "object"}), "Its arguments."),
            on_done=_ON_DONE,
            on_failed=(_ROUTE, "The sibling that is entered when it ends on a failed final."),
        ),
    }


def _state_parts() -> dict[str, Json]:
    return {
        "route": _either(
            _TRANSITION | _UNCONDITIONAL, _list(_TRANSITION) | {"contains": _UNCONDITIONAL, "maxContains": 1}
        ),
        "transition": _form(
            "A route that may carry data, and in a list may have a condition.",
            "target",
            **{"if": (_REF, "One expression. The first entry for which it is true is taken.")},
            target=(_NAME, "A sibling's id."),
            input=({"type": "object"}, "Values for the target's inputs; event() reads the event's output."),
        ),
        "after": _form(
            "A deadline.",
            "delay_ms target",
            delay_ms=(_either(_DELAY | {"minimum": 1}, _REF), "Milliseconds from the start of the attempt."),
            target=(_NAME, "The sibling that is entered when it passes."),
        ),
        "resume": _form(
            "Continue the agent's conversation.",
            "kind message",
            kind=_kind("resume"),
            message=(_TEXT, "A template for what the agent is told."),
        ),
        "backoff": _form(
            "Further attempts, with growing waits between them.",
            "",
            attempts=(_POSITIVE, "How many times the action may run in all."),
            initial_ms=(_DELAY, "The first wait."),
            max_ms=(_DELAY, "The longest wait."),
        ),
        "cache": _form(
            "Answers from earlier runs, up to some age.",
            "",
            ttl_ms=({**_DELAY, "minimum": 1}, "How old an answer may be."),
        ),
        "notify": _form(
            "A closing message.",
            "",
            prompt=(_TEXT, "A template for its text."),
            artifacts=(_list(_REF), "Artifact refs, shown as paths."),
            scope=(_NAME, "The state from which input(), key() and item() are read."),
        ),
        "worktree": _form(
            "Worktrees that need preparing.", "", setup=(_use("setup"), "Run in each new one.")
        ),
        "run_worktree": _form(
            "The run's worktree.",
            "",
            base=(_NAME, "A template for the branch, tag or commit that it starts from."),
            branch=(_NAME, "A template for the name of its branch, which must not exist."),
            fetch=({"type": "boolean"}, "If the base is a remote's branch, it is fetched first."),
            setup=(_use("setup"), "Run in it before its first action."),
        ),
        "artifact": _form(
            "A file that an action writes.",
            "path",
            path=(_NAME, "A template for its path in the working directory."),
            shape=(_SCHEMA, "With one, the file must be JSON that fits it."),
            unchanged=({"type": "boolean"}, "The action may leave a file that was there as it is."),
            commit=({"type": "boolean"}, "If false, it stays off the branch of a run with worktrees."),
        ),
    }


def _actions() -> dict[str, Json]:
    command = {
        "kind": _kind("script"),
        "command": (_NAME, "The program. No shell is involved, and it holds no expression."),
        "args": (
            _list(_TEXT),
            "Its arguments: templates. An expression of a list gives one for each element.",
        ),
        "env": (_table(_TEXT), "Environment variables: templates or artifact refs."),
        "sandbox": (
            {"type": "boolean"},
            "It is confined, and goes without secrets, as an agent's commands do.",
        ),
    }
    stdin = _TEXT, "A template for its standard input."
    reads = _list(_TEXT), "Files that its result depends on: paths, folders, globs or artifact refs."
    python = {
        "module": (_NAME, "The Python module; relative to the chart if it starts with a dot."),
        "name": (_NAME, "The function in that module."),
        "args": ({"type": "object"}, "Its keyword arguments: values, with refs."),
    }
    results = {"artifacts": _ARTIFACTS, "reply": _REPLY}
    return {
        "any_action": _by_kind(
            {kind: kind for kind in ("agent", "script", "function", "user", "wait", "signal")}
        ),
        "any_guard": _by_kind({"script": "script_guard", "import": "import_guard"}),
        "agent": _form(
            "An AI agent.",
            "kind",
            kind=_kind("agent"),
            name=(_NAME, "Its definition, NAME.md."),
            instructions=(_TEXT, "A template for its system prompt, after the definition's if it has one."),
            task=(_TEXT, "A template for what it is asked to do."),
            reads=(_list(_TEXT), "Files that it is given: path templates or artifact refs."),
            **results,
            model=(_NAME, "A template that overrides the definition's model."),
            fallback=(_list(_NAME), "Models to try in order when the provider is down or out of quota."),
            thinking=(_NAME, "Overrides the definition's thinking level."),
            tools=(_list(_either(_NAME, _use("tool"))), "Overrides the definition's tools."),
            approve=(_list(_NAME), "The tools of which each call waits at a gate."),
        )
        | {"anyOf": [_given("name"), _given("instructions")]},
        "tool": _form(
            "A Python function that an agent may call.",
            "module name",
            **python | {"args": ({"type": "object"}, "Bound arguments, which the model does not see.")},
        ),
        "script": _form(
            "A command.",
            "kind command",
            **command,
            stdin=stdin,
            reads=reads,
            exit_events=(_table(_NAME, {"pattern": "^[0-9]{1,3}$"}), "The event for each exit status."),
            **results,
        ),
        "function": _form(
            "A Python function.", "kind module name", kind=_kind("function"), **python, reads=reads, **results
        ),
        "user": _form(
            "A question for a person.",
            "kind prompt",
            kind=_kind("user"),
            prompt=(_TEXT, "A template for the question."),
            options=(_list(_NAME | {"not": {"const": "FAILED"}}), "The choices shown."),
            reply=_REPLY,
        ),
        "wait": _form(
            "A sleep that survives a restart.",
            "kind",
            kind=_kind("wait"),
            delay_ms=(_either(_DELAY, _REF), "Its length in milliseconds."),
            until=(
                {"type": "string"},
                "In place of delay_ms: a template for an ISO 8601 time with an offset.",
            ),
        )
        | {"oneOf": [_given("delay_ms"), _given("until")]},
        "signal": _form(
            "Waits for one of the signals in the state's own transitions.",
            "kind",
            kind=_kind("signal"),
            key=(_TEXT, "A template. Only a signal that is sent with this key is taken."),
        ),
        "script_guard": _form(
            "A command that accepts by exiting 0.", "kind command", **command, reads=reads, **results
        ),
        "import_guard": _form(
            "A Python function that gives a verdict.", "kind module name", kind=_kind("import"), **python
        ),
        "setup": _form("A command that prepares a worktree.", "command", **command, stdin=stdin),
    }


def _sending(kind: str, description: str, **payload: tuple[Json, str]) -> Json:
    fields = {
        "kind": _kind(kind),
        "to": (_NAME, "The name of a placed actor; for a send inside an actor, also ${{ self() }}."),
        "event": (_NAME, "A message of its protocol."),
        **payload,
    }
    target = _NAME, "The sibling that is entered next."
    if kind != "call":
        return _form(description, " ".join([*fields, "target"]), **fields, target=target)
    routes = _TRANSITIONS[0], "In place of target: a route for each named reply."
    return _form(description, " ".join(fields), **fields, target=target, transitions=routes)


def _actors() -> dict[str, Json]:
    one: tuple[Json, str] = {}, "What the message carries: any value, with refs."
    many = _either(_REF, {"type": "array", "minItems": 1}), "One value for each message, or an expression."
    return {
        "send": _sending("send", "Queues a message.", input=one),
        "send_batch": _sending("send_batch", "Queues several messages at once.", inputs=many),
        "call": _sending("call", "Queues a message and waits for the reply.", input=one),
        "call_batch": _sending(
            "call_batch", "Queues several messages and waits for every reply.", inputs=many
        ),
        "receive": _form(
            "Where an actor waits for its next message.",
            "kind on",
            kind=_kind("receive"),
            on=(_table(_NAME) | {"minProperties": 1}, "For each message, the state that handles it."),
        ),
        "reply": _form(
            "Ends the handling of a message.",
            "kind target",
            kind=_kind("reply"),
            target=(_NAME, "The receive state to go back to."),
            event=(_NAME, "Which of the named replies this is."),
            output=({}, "What the reply carries: any value, with refs."),
        ),
        "actor_template": _form(
            "A kind of actor.",
            "protocol initial states",
            input=(_SCHEMA, "The schema of what each placement gives it."),
            protocol=(_table(_either(_use("message"), {"type": "null"})), "Its messages, by name."),
            initial=_INITIAL,
            states=_STATES,
        ),
        "message": _form(
            "A message, with no reply, one kind of reply, or named replies.",
            "",
            input=(_SCHEMA, "The schema of what it carries."),
            reply=(_SCHEMA, "The schema of its one kind of reply."),
            replies=(_table(_either(_SCHEMA, {"type": "null"})), "The schema of each named reply."),
        ),
        "placement": _form(
            "One actor, or a pool of them.",
            "template",
            template=(_NAME, "A name from actor_templates."),
            input=({}, "What actor_input() reads: any value, with refs."),
            pool=(_POSITIVE | {"maximum": _limits.POOL_WORKERS}, "How many workers share the mailbox."),
        ),
    }
