"""The default executor: any model that Pydantic AI has, with this package's own loop and tools."""

from collections.abc import Iterator
from typing import Any, cast

from pydantic_ai.models import Model

from hyperchart._actions.agents.executors.builtin_conversation import BuiltinConversation
from hyperchart._actions.agents.executors.builtin_history import History
from hyperchart._actions.agents.executors.builtin_models import model_to_examine, shared_model
from hyperchart._actions.agents.executors.builtin_options import BuiltinOptions
from hyperchart._actions.agents.executors.builtin_requests import Requester
from hyperchart._actions.agents.executors.builtin_tools import local_tools
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import AgentSpec, read_options, unknown_tools

_THINKING_SETTINGS = {"thinking", "openai_reasoning_effort"}


def check(agent: AgentSpec) -> Iterator[str]:
    options = read_options(agent, BuiltinOptions)
    yield from unknown_tools(agent)
    if options.finish == "json" and (agent.tools or agent.mcp):
        yield f"the executor '{agent.executor}' has finish = \"json\", and so no tools; grant none"
    model = model_to_examine(agent.model)
    if options.finish == "json":
        return
    if not model.profile.get("supports_tools", True):
        yield f'{agent.model!r} cannot call tools; set finish = "json" under [executors.{agent.executor}]'
    elif _thinking_bars_tools(model, agent.thinking, options):
        yield (
            f"{agent.model!r} cannot call tools while it thinks; "
            f"use 'openai:{model.model_name}', which is the Responses API"
        )


def _thinking_bars_tools(model: Model, thinking: str | None, options: BuiltinOptions) -> bool:
    profile = cast(dict[str, Any], model.profile)
    if not profile.get("openai_chat_function_tools_require_reasoning_off"):
        return False
    from pydantic_ai.models.openai import OpenAIChatModel

    if not isinstance(model, OpenAIChatModel) or options.settings.keys() & _THINKING_SETTINGS:
        return False
    if thinking is None:
        return bool(profile.get("thinking_enabled_by_default"))
    return thinking != "off" or bool(profile.get("thinking_always_enabled"))


async def run(session: AgentSession) -> None:
    options, history = read_options(session.agent, BuiltinOptions), History(session)
    by_json = options.finish == "json"
    tools = [] if by_json else [*local_tools(session, session.access.tools), *session.tools]
    async with shared_model(session.agent.model) as model:
        requester = Requester(session, history, model, options, tools)
        await BuiltinConversation(session, history, requester, tools, by_json).hold()
