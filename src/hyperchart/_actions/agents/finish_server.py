"""`finish` and the tools that Hyperchart runs as MCP servers, for clients that take their tools that way."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage

from hyperchart._actions.agents import clients, prompts
from hyperchart._actions.agents.calls.offers import OfferedTool, ToolResult
from hyperchart._actions.agents.mcp_servers import names
from hyperchart._actions.agents.scratch import scratch_folder
from hyperchart._actions.agents.session import AgentSession
from hyperchart._values import Json, sendable

NAME = names.RESERVED
_INLINE = {"anthropic/maxResultSizeChars": 100_000}
"""More than any result has. Claude Code would put a long one in a file, which the agent may not read."""


def servers(
    session: AgentSession,
    finish: Callable[[Json], Awaitable[str | None]],
    call: Callable[[str, Json], Awaitable[ToolResult]],
    *,
    read_only: Container[OfferedTool] = (),
    structured: bool = False,
) -> dict[str, Server[Any]]:
    """By name: ours, and one in the place of each of the user's, so that their tools keep their names.

    They validate nothing themselves, so that every bad finish is counted and recorded in one place.
    The tools in `read_only` are listed as such. `structured` gives each result an empty structured part.
    """

    async def call_ours(name: str, arguments: Json) -> ToolResult:
        if name != "finish":
            return await call(name, arguments or {})
        refusal = await finish(arguments)
        return ToolResult(refusal or prompts.ACCEPTED, refusal is not None)

    def call_theirs(server: str, name: str, arguments: Json) -> Awaitable[ToolResult]:
        return call(names.full_name(server, name), arguments or {})

    listed: dict[str, list[types.Tool]] = {name: [] for name in server_names(session)}
    for tool in session.tools:
        server, name = address(tool)
        entry = types.Tool(name=name, description=tool.description, input_schema=tool.schema, _meta=_INLINE)
        if tool in read_only:
            entry.annotations = types.ToolAnnotations(read_only_hint=True)
        listed[server].append(entry)
    listed[NAME].append(
        types.Tool(name="finish", description=prompts.FINISH_DESCRIPTION, input_schema=session.finish_schema)
    )
    return {
        name: _server(name, tools, call_ours if name == NAME else partial(call_theirs, name), structured)
        for name, tools in listed.items()
    }


def address(tool: OfferedTool) -> tuple[str, str]:
    """The server that lists a tool, and its name there."""
    if not tool.server:
        return NAME, tool.name
    return tool.server, tool.name.removeprefix(names.full_name(tool.server, ""))


def server_names(session: AgentSession) -> list[str]:
    return list(dict.fromkeys([NAME, *(tool.server for tool in session.tools if tool.server)]))


def _server(
    name: str, tools: list[types.Tool], call: Callable[[str, Json], Awaitable[ToolResult]], structured: bool
) -> Server[Any]:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await call(params.name, params.arguments)
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=sendable(result.text))]
        content += (
            types.ImageContent(type="image", data=image.base64, mime_type=image.media_type)
            for image in result.images
        )
        answer = types.CallToolResult(content=content, is_error=result.failed)
        if structured:
            answer.structured_content = {}
        return answer

    return Server(name, version="1", on_list_tools=list_tools, on_call_tool=call_tool)


@asynccontextmanager
async def over_stdio(served: Mapping[str, Server[Any]]) -> AsyncIterator[dict[str, list[str]]]:
    """For each server, a command whose stdin and stdout lead to it through a socket of this user's alone."""
    connections: set[asyncio.Task[None]] = set()
    listeners, commands = [], {}

    def connected(server: Server[Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(asyncio.create_task(_serve(server, reader, writer)))

    with scratch_folder() as folder:
        try:
            for number, (name, server) in enumerate(served.items()):
                socket = Path(folder, str(number))
                listeners.append(
                    await asyncio.start_unix_server(
                        partial(connected, server), socket, limit=clients.LINE_BYTES
                    )
                )
                commands[name] = [*clients.script("relay.py"), str(socket)]
            yield commands
        finally:
            for listener in listeners:
                listener.close()
            for connection in connections:
                connection.cancel()
            await asyncio.gather(*connections, return_exceptions=True)


async def _serve(server: Server[Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    received, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
    responses, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def receive() -> None:
        with received, suppress(ConnectionError):
            async for line in reader:
                try:
                    # The library's own parser refuses a lone surrogate, and the call would never be answered.
                    message = types.jsonrpc_message_adapter.validate_python(json.loads(line))
                    await received.send(SessionMessage(message))
                except ValueError as error:
                    await received.send(error)

    async def send() -> None:
        async for item in to_send:
            writer.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    try:
        with requests, responses, to_send:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(receive)
                tasks.start_soon(send)
                await server.run(requests, responses, server.create_initialization_options())
                tasks.cancel_scope.cancel()
    finally:
        writer.close()
