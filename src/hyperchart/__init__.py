"""Durable, typed statecharts for AI agents, scripts and human decisions."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hyperchart._actions.agents.interface import AgentSession, AgentSpec
    from hyperchart._authoring.builders.actions import (
        Action,
        Artifact,
        Script,
        agent,
        artifact,
        contract,
        script,
        user,
        wait,
    )
    from hyperchart._authoring.builders.actors import (
        Actor,
        Message,
        Named,
        One,
        Pool,
        SelfEndpoint,
        Void,
        actor,
        actor_pool,
        call,
        call_batch,
        message,
        protocol,
        receive,
        reply,
        self,
        send,
        send_batch,
    )
    from hyperchart._authoring.builders.functions import Function, Guard, function, guard
    from hyperchart._authoring.builders.proxies import Template
    from hyperchart._authoring.builders.records import CommandResult, FailedItem, Failure
    from hyperchart._authoring.builders.selectors import (
        actor_input,
        arg,
        artifact_of,
        event,
        failed_items,
        input,
        item,
        join_artifact_of,
        join_result_of,
        key,
        message_input,
        result,
        visit,
    )
    from hyperchart._authoring.builders.states import (
        After,
        Backoff,
        Compound,
        Endpoint,
        Map,
        Node,
        Notify,
        Resume,
        State,
        Target,
        Transition,
        Worktree,
        after,
        backoff,
        compound,
        failed,
        final,
        map,
        notify,
        parallel,
        resume,
        state,
        transition,
        worktree,
    )
    from hyperchart._authoring.builders.templates import Text, bind, json, t
    from hyperchart._authoring.charts import Chart, chart, subchart
    from hyperchart._chart.source import ChartError
    from hyperchart._errors import HyperchartError
    from hyperchart._machine.gates import Gate
    from hyperchart._service.blocking import Run, import_run, open_run, run, run_async, runs
    from hyperchart._service.events import RunEvent
    from hyperchart._service.handle import RunHandle
    from hyperchart._service.runtime import Runtime
    from hyperchart._usercode import Context, Event, Rejection, Verdict, context, reject
else:
    _AUTHORING = (
        "_errors",
        "_usercode",
        "_chart.source",
        *(f"_authoring.builders.{each}" for each in ("templates", "records", "states", "actions")),
        *(f"_authoring.builders.{each}" for each in ("selectors", "functions", "actors", "proxies")),
        "_authoring.charts",
    )
    """Where every name that is not in `_RUNNING` is looked for. The first module that has it wins."""
    _RUNNING = {
        **dict.fromkeys(("AgentSession", "AgentSpec"), "_actions.agents.interface"),
        **dict.fromkeys(("Run", "import_run", "open_run", "run", "run_async", "runs"), "_service.blocking"),
        "Gate": "_machine.gates",
        "RunEvent": "_service.events",
        "RunHandle": "_service.handle",
        "Runtime": "_service.runtime",
    }

    def __getattr__(name: str) -> object:
        """Each is imported on first use: a YAML chart needs no builders, and building one no runtime."""
        if name not in __all__:
            raise AttributeError(f"module 'hyperchart' has no attribute '{name}'")
        from importlib import import_module

        homes = [_RUNNING[name]] if name in _RUNNING else _AUTHORING
        modules = (import_module(f"hyperchart.{home}") for home in homes)
        globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Action",
    "Actor",
    "After",
    "AgentSession",
    "AgentSpec",
    "Artifact",
    "Backoff",
    "Chart",
    "ChartError",
    "CommandResult",
    "Compound",
    "Context",
    "Endpoint",
    "Event",
    "FailedItem",
    "Failure",
    "Function",
    "Gate",
    "Guard",
    "HyperchartError",
    "Map",
    "Message",
    "Named",
    "Node",
    "Notify",
    "One",
    "Pool",
    "Rejection",
    "Resume",
    "Run",
    "RunEvent",
    "RunHandle",
    "Runtime",
    "Script",
    "SelfEndpoint",
    "State",
    "Target",
    "Template",
    "Text",
    "Transition",
    "Verdict",
    "Void",
    "Worktree",
    "actor",
    "actor_input",
    "actor_pool",
    "after",
    "agent",
    "arg",
    "artifact",
    "artifact_of",
    "backoff",
    "bind",
    "call",
    "call_batch",
    "chart",
    "compound",
    "context",
    "contract",
    "event",
    "failed",
    "failed_items",
    "final",
    "function",
    "guard",
    "import_run",
    "input",
    "item",
    "join_artifact_of",
    "join_result_of",
    "json",
    "key",
    "map",
    "message",
    "message_input",
    "notify",
    "open_run",
    "parallel",
    "protocol",
    "receive",
    "reject",
    "reply",
    "result",
    "resume",
    "run",
    "run_async",
    "runs",
    "script",
    "self",
    "send",
    "send_batch",
    "state",
    "subchart",
    "t",
    "transition",
    "user",
    "visit",
    "wait",
    "worktree",
]
