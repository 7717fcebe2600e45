"""Starting an agent's MCP servers, and offering their granted tools to its model."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from mcp import types

from hyperchart._actions.agents.calls import side_effects
from hyperchart._actions.agents.calls.offers import OfferedTool, ToolResult
from hyperchart._actions.agents.mcp_servers import names, results
from hyperchart._actions.agents.mcp_servers.connection import Connection, ServerError
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.session import AgentSession
from hyperchart._errors import HyperchartError
from hyperchart._values import Json, sendable


@asynccontextmanager
async def offered(session: AgentSession) -> AsyncIterator[None]:
    connections = [
        Connection(name, server, session.workdir, session.records, session.command_env)
        for name, server in session.agent.mcp.items()
    ]
    try:
        for opened in await asyncio.gather(*(each.open() for each in connections), return_exceptions=True):
            if isinstance(opened, BaseException):
                raise HyperchartError("EXECUTOR_FAILED", str(opened))
        shown = names.for_servers(session.agent.mcp)
        taken = {
            names.folded(names.full_name(names.RESERVED, name)) for name in ("finish", *session.calls.offered)
        }
        for connection in connections:
            _offer(session, connection, shown[connection.name], taken)
        session.calls.require_approved_tools()
        yield
    finally:
        await asyncio.gather(*(each.close() for each in connections))


def _offer(session: AgentSession, connection: Connection, server: str, taken: set[str]) -> None:
    agent = session.agent
    part = agent.mcp_tools.get(connection.name)
    shown = names.for_tools(server, (tool.name for tool in connection.tools), taken)
    for tool in connection.tools:
        granted_as = names.full_name(connection.name, tool.name)
        if (part is None or tool.name in part) and not agent.denies(granted_as):
            offer = OfferedTool(
                name=names.full_name(server, shown[tool.name]),
                server=server,
                description=tool.description or "",
                # OpenAI refuses the schema of an object that has no `properties`.
                schema={"type": "object", "properties": {}, **tool.input_schema},
                run=partial(_call, session, connection, tool),
                granted_as=granted_as,
            )
            session.calls.offer(offer)


async def _call(
    session: AgentSession, connection: Connection, tool: types.Tool, arguments: Json, id: str
) -> ToolResult:
    if _has_effect(tool, session.agent.mcp[connection.name].read_only):
        name = names.full_name(connection.name, tool.name)
        await asyncio.to_thread(side_effects.note, name, session.work, session.context)
    try:
        given = sendable(session.restored(None, "", arguments))
        return results.for_model(await connection.call(tool.name, given))
    except (ServerError, Refused) as error:
        return ToolResult(str(error), True)


def _has_effect(tool: types.Tool, is_vouched_for: bool) -> bool:
    """As the protocol assumes. Whether a tool is destructive is said only of one that is not read-only."""
    hints = tool.annotations or types.ToolAnnotations()
    if hints.read_only_hint is None:
        return hints.destructive_hint is not None or not is_vouched_for
    return not hints.read_only_hint
