"""Finding an agent's executor, checking it before a run, and running it."""

import asyncio
import importlib
import inspect
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache, partial
from typing import Protocol, cast

from msgspec.structs import replace

from hyperchart import _collector
from hyperchart._actions.agents import client_calls, clients, fallback, models
from hyperchart._actions.agents.caching import uncacheable
from hyperchart._actions.agents.calls import approval
from hyperchart._actions.agents.definitions import agent_of, definition_key
from hyperchart._actions.agents.mcp_servers import settings as server_settings
from hyperchart._actions.agents.restrictions import restrict
from hyperchart._actions.agents.sandbox import lifetime
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import (
    ACP_EXECUTORS,
    OUR_EXECUTORS,
    AgentSpec,
    claude_only,
    resolve,
    unknown_tools,
    with_fallbacks,
)
from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault, describe, reason_for
from hyperchart._actions.git_variables import without_callers_repository
from hyperchart._actions.secrets import Secrets
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._frame_stack import with_room
from hyperchart._machine.effects import ActionResult, Failure, Perform
from hyperchart._machine.facts import RunOptions, Usage
from hyperchart._program import Node
from hyperchart._settings import FILE_NAME, Settings
from hyperchart._values import Json

ENTRY_POINTS = "hyperchart.executors"


class Executor(Protocol):
    """A module or object that can hold an agent's conversation."""

    def check(self, agent: AgentSpec) -> Iterable[str]:
        """Why this agent cannot run here, one sentence for each cause. Uses no network."""

    async def run(self, session: AgentSession) -> None:
        """Send each of `session.prompts()` to the model, and pass its `finish` call to `session.finish()`."""


@cache
def _load(kind: str) -> Executor:
    if kind in OUR_EXECUTORS:
        try:
            with _collector.paused():
                return cast(Executor, with_room(importlib.import_module, f"{__package__}.executors.{kind}"))
        except ModuleNotFoundError as error:
            extra = "acp" if kind in ACP_EXECUTORS else kind
            message = f"the executor '{kind}' needs {error.name}; install hyperchart[{extra}]"
            raise HyperchartError("AGENT_NOT_READY", message) from None
    from importlib.metadata import entry_points

    found = entry_points(group=ENTRY_POINTS)
    if kind not in found.names:
        names = ", ".join([*OUR_EXECUTORS, *sorted(found.names)])
        raise HyperchartError("AGENT_NOT_READY", f"there is no executor {kind!r}; there are {names}")
    try:
        loaded = found[kind].load()
    except Exception as error:
        raise HyperchartError(
            "AGENT_NOT_READY", f"the executor {kind!r} cannot be loaded: {error!r}"
        ) from None
    if not inspect.iscoroutinefunction(getattr(loaded, "run", None)) or not hasattr(loaded, "check"):
        needs = "`def check(agent)` and `async def run(session)`"
        raise HyperchartError("AGENT_NOT_READY", f"the executor {kind!r} ({found[kind].value}) needs {needs}")
    return cast(Executor, loaded)


def _check(agent: AgentSpec) -> Iterator[str]:
    try:
        executor = _load(agent.kind)
        if agent.kind not in OUR_EXECUTORS:
            # The public interface shows an executor neither of these, so it could only drop them.
            yield from unknown_tools(agent)
            if agent.globs:
                yield f"the executor '{agent.executor}' cannot be given globs; grant each file tool whole"
            if agent.mcp:
                yield f"the executor '{agent.executor}' cannot be given MCP servers; grant none"
        yield from map(str, executor.check(agent) or ())
    except HyperchartError as error:
        yield error.message
    except Exception as error:
        yield f"the check of the executor '{agent.executor}' raised {describe(error)}"


def _examine(
    node: Node[model.ActionState],
    agents: Mapping[str, Json],
    options: RunOptions,
    settings: Settings,
    from_data: str | None = None,
) -> tuple[AgentSpec, list[str]]:
    definition = agents[definition_key(node)]
    agent, problems = resolve(agent_of(node), definition, options, settings, from_data)
    agent = replace(agent, name=agent.name or node.path)
    agent, unkept = restrict(agent, definition.get("restrictions"), node)
    problems += unkept
    if node.state.cache and (problem := uncacheable(agent, node)):
        problems.append("; ".join(problem))
    try:
        takes_tools = getattr(_load(agent.kind), "python_tools", agent.kind in OUR_EXECUTORS)
        problems += approval.unsupported(agent_of(node), agent, takes_tools)
    except HyperchartError as error:
        problems.append(error.message)
    return agent, problems


def preflight(
    nodes: Iterable[Node[model.ActionState]],
    agents: Mapping[str, Json],
    options: RunOptions,
    settings: Settings,
    chosen: Mapping[str, str] | None = None,
) -> None:
    """Refuse a run whose agents could not start, naming every cause at once. Uses no network.

    `chosen` has, by path, those models from data that are known already.
    """
    names_by_problem: dict[str, dict[str, None]] = {}
    seen = set()
    for node in (node for node in nodes if isinstance(node.state.action, model.Agent)):
        action, from_data = agent_of(node), (chosen or {}).get(node.path)
        model_name, cached = from_data or str(action.model), bool(node.state.cache)
        variant = (definition_key(node), model_name, action.fallback, action.thinking, action.tools, cached)
        # Whether a restriction can be kept depends on the state's files and place as well.
        is_plain = not (action.functions or action.approve or "restrictions" in agents[definition_key(node)])
        if variant in seen and is_plain:
            continue
        seen.add(variant)
        agent, problems = _examine(node, agents, options, settings, from_data)
        problems += [*server_settings.problems(agent.mcp, settings.mcp), *lifetime.problems(agent)]
        if from_data or "model" not in node.settings:
            problems += _unready(agent, options, settings)
        else:
            problems += _unready_for_any_model(agent)
        for other in with_fallbacks(agent, settings)[1:]:
            found = [each for each in _unready(other, options, settings) if each not in problems]
            problems += (f"with its fallback {other.model!r}, {each}" for each in found)
        for problem in problems:
            names_by_problem.setdefault(problem, {})[agent.name] = None
        if agent.kind != "claude" and (absent := claude_only(agent)):
            warning = "the agent %r goes without %s, which only the executor 'claude' has"
            logging.getLogger("hyperchart").warning(warning, agent.name, ", ".join(absent))
        if agent.dropped:
            warning = "the agent %r goes without %s, which neither Hyperchart nor a server under [mcp] has"
            logging.getLogger("hyperchart").warning(warning, agent.name, ", ".join(agent.dropped))
    if names_by_problem:
        lines = [
            f"agent {', '.join(map(repr, names))}: {problem}" for problem, names in names_by_problem.items()
        ]
        raise HyperchartError("AGENT_NOT_READY", Secrets(settings).hide("\n".join(lines)))


def _unready(agent: AgentSpec, options: RunOptions, settings: Settings) -> Iterator[str]:
    """The checks that need the model. For one that comes from data, they wait until the agent starts."""
    yield from _check(agent)
    if options.max_cost_usd is not None:
        yield from _missing_price(agent, settings)


def _unready_for_any_model(agent: AgentSpec) -> Iterable[str]:
    """Such as a client that is not installed. Only the clients' checks can do without a model."""
    if agent.kind == "builtin" or agent.kind not in OUR_EXECUTORS:
        return unknown_tools(agent)
    return _check(replace(agent, model=None))


def _missing_price(agent: AgentSpec, settings: Settings) -> Iterable[str]:
    if agent.model is None:
        yield "a limit on cost needs a model whose price is known; name one"
    elif models.cost_of(Usage(model=agent.model, input_tokens=1, output_tokens=1), settings) is None:
        yield (
            f"the price of {agent.model!r} is unknown, so --max-cost cannot be kept; "
            f"use --max-tokens, or give the price under [prices] in {FILE_NAME}"
        )


async def perform(work: Perform, context: ActionContext) -> ActionResult | Failure:
    agent, problems = await asyncio.to_thread(
        _examine, work.node, context.agents, context.options, context.settings, work.model
    )
    if work.model is not None and not problems:
        problems = await asyncio.to_thread(list, _unready(agent, context.options, context.settings))
    if problems:
        return Failure("AGENT_NOT_READY", f"agent {agent.name!r}: {'; '.join(problems)}")
    try:
        return await fallback.in_turn(agent, context.settings, partial(_converse, work, context))
    except ActionFault as fault:
        return fault.failure


async def _converse(work: Perform, context: ActionContext, agent: AgentSpec) -> AgentSession:
    if instructions := work.request.instructions:
        agent = replace(agent, prompt="\n\n".join(filter(None, (agent.prompt, instructions.strip()))))
    await clients.wait_until_gone(await asyncio.to_thread(context.files.folder, work.invocation))
    session = await asyncio.to_thread(AgentSession, agent, work, context, _uses_tools(agent))
    listening = asyncio.create_task(session.listen())
    try:
        await asyncio.sleep(0)  # Messages that are already waiting belong in the first request.
        await session.recover()
        if session.may_request():
            users_own = context.in_worktree and agent.kind not in OUR_EXECUTORS
            with without_callers_repository() if users_own else nullcontext():
                await _run(_load(agent.kind), session)
        return session
    finally:
        listening.cancel()
        session.draft.discard()
        await asyncio.to_thread(session.put_down)


def _uses_tools(agent: AgentSpec) -> bool:
    return agent.kind != "builtin" or agent.options.get("finish") != "json"


def _servers_of(session: AgentSession) -> AbstractAsyncContextManager[None]:
    if not session.agent.mcp:
        return nullcontext()
    from hyperchart._actions.agents.mcp_servers.offering import offered

    return offered(session)


async def _run(executor: Executor, session: AgentSession) -> None:
    try:
        async with lifetime.sandbox_for(session), _servers_of(session):
            if session.agent.kind != "builtin":
                await client_calls.catch_up(session)
            if not session.calls.waiting:
                await executor.run(session)
    except Exception as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ActionFault):
            session.end(error.failure)
        elif isinstance(error, HyperchartError):
            session.end(Failure(error.code, error.message))
        else:
            if isinstance(error, OSError):
                reason_for(error)  # A full disk stops the run, and is not the agent's failure.
            session.end(
                Failure(
                    "EXECUTOR_FAILED", f"the executor '{session.agent.executor}' raised {describe(error)}"
                )
            )
