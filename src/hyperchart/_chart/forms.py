"""The fields that each kind of mapping in a chart document may have."""


def _fields(names: str) -> dict[str, None]:
    """A set that keeps its order, for messages."""
    return dict.fromkeys(names.split())


_CHART = "kind id args args_schema initial states output output_schema actors actor_templates $schema"

ACTIONS = {
    "agent": _fields("kind name task reads artifacts reply model thinking tools"),
    "script": _fields("kind command args env stdin exit_events artifacts reply"),
    "function": _fields("kind module name args artifacts reply"),
    "user": _fields("kind prompt options reply"),
    "wait": _fields("kind delay_ms"),
}

STATES = {
    "state": _fields(
        "kind action input transitions after validate on_reject retries on_reenter"
        " on_error backoff on_crash hermetic queue"
    ),
    "compound": _fields("kind initial states on_done transitions actors"),
    "parallel": _fields("kind states on_done transitions actors"),
    "map": _fields(
        "kind over initial states on_done concurrency input on_reenter transitions actors"
        " worktree on_conflict"
    ),
    "final": _fields("kind outcome notify"),
    "subchart": _fields("kind chart args on_done on_failed"),
    "send": _fields("kind to event input target"),
    "send_batch": _fields("kind to event inputs target"),
    "call": _fields("kind to event input target transitions"),
    "call_batch": _fields("kind to event inputs target"),
    "receive": _fields("kind on"),
    "reply": _fields("kind target event output"),
}

FORMS = {
    **ACTIONS,
    **STATES,
    "chart": _fields(_CHART),
    "inner_chart": _fields(f"{_CHART} base"),
    "argument": _fields("description default schema"),
    "contract": _fields("id version module name"),
    "artifact": _fields("path shape unchanged"),
    "script_guard": _fields("kind command args env artifacts reply"),
    "import_guard": _fields("kind module name args"),
    "transition": _fields("target input"),
    "after": _fields("delay_ms target"),
    "resume": _fields("kind message"),
    "backoff": _fields("attempts initial_ms max_ms"),
    "notify": _fields("prompt artifacts scope"),
    "worktree": _fields("setup"),
    "setup": _fields("kind command args env stdin"),
    "actor_template": _fields("input protocol initial states"),
    "message": _fields("input reply replies"),
    "placement": _fields("template input pool"),
}
