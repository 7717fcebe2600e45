"""Charts for the tests of hosts, and the real MCP client talking to the real `hyperchart mcp`."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import mcp
from anyio.from_thread import start_blocking_portal
from mcp.types import ElicitResult
from support.cli import COMMAND, Project

DONE = {"kind": "final"}


def shell(line: str, target: str, **fields: Any) -> dict[str, Any]:
    action = {"kind": "script", "command": "sh", "args": ["-c", line]}
    return {"action": action, "transitions": {"DONE": target}, **fields}


def chart(output: Any = None, **states: Any) -> dict[str, Any]:
    return {"id": "demo", "initial": next(iter(states)), "output": output, "states": {**states, "done": DONE}}


def gate(prompt: str = "Ship?", reply: Any = None, **fields: Any) -> dict[str, Any]:
    action = {"kind": "user", "prompt": prompt, "reply": reply}
    return {"action": action, "transitions": {"SHIP": "done", "DROP": "done"}, **fields}


def held_until(file: str, target: str) -> dict[str, Any]:
    """Makes `started`, then waits for the file, though not for ever."""
    return shell(
        f"touch started; for i in $(seq 2400); do test -e {file} && exit 0; sleep 0.05; done", target
    )


class Host:
    def __init__(self, portal: Any, client: mcp.Client) -> None:
        self._portal, self._client = portal, client

    def tools(self) -> dict[str, Any]:
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def result(self, tool: str, **arguments: Any) -> Any:
        return self._portal.call(self._client.call_tool, tool, arguments)

    def _text(self, tool: str, arguments: dict[str, Any], *, is_error: bool) -> str:
        result = self.result(tool, **arguments)
        assert result.is_error == is_error, result.content
        return result.content[0].text

    def call(self, tool: str, **arguments: Any) -> Any:
        return json.loads(self._text(tool, arguments, is_error=False))

    def refusal(self, tool: str, **arguments: Any) -> str:
        return self._text(tool, arguments, is_error=True)


@contextmanager
def hosted(
    project: Project, person: Callable[[Any], ElicitResult] | None = None, **how: Any
) -> Iterator[Host]:
    """`person` fills in forms; a host without one cannot show them."""

    async def elicit(context: Any, request: Any) -> ElicitResult:
        return person(request)

    server = mcp.StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=project.env, cwd=project.root
    )
    client = mcp.Client(server, elicitation_callback=elicit if person else None, **how)
    # Closed as if all went well, so that a failed assertion is not buried in the client's exception groups.
    with start_blocking_portal() as portal, closing(ExitStack()) as stack:
        yield Host(portal, stack.enter_context(portal.wrap_async_context_manager(client)))
