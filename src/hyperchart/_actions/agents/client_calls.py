"""A client's side of `calls`: holding its own tools for approval, and catching up after a stop."""

import asyncio
import os
from functools import partial

from hyperchart._actions.agents.calls.offers import Run, ToolResult
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.session import AgentSession
from hyperchart._values import Json, to_utf8


async def holds(session: AgentSession, tool: str, arguments: Json) -> bool:
    """Whether a call of the client's own `tool` needs approval. The client must then leave it to us."""
    calls = session.calls
    return calls.needs_approval(tool) and await calls.waits(calls.note(tool, arguments))


async def catch_up(session: AgentSession) -> None:
    """Make the calls that were allowed or cut off, for the next prompt to tell of. Some may still wait."""
    calls = session.calls
    for call in calls.unheard():
        if await calls.waits(call):
            continue
        if (result := calls.stored(call.id)) is None:
            session.record("tool_call", id=call.id, name=call.name, arguments=call.arguments)
            result = await calls.make(call, _runner(session, call.name))
            session.record("tool_result", id=call.id, text=result.text, failed=result.failed)
        session.outcomes.append((call, result))


def _runner(session: AgentSession, name: str) -> Run:
    offered = (tool.run for tool in session.calls.offered.values() if tool.granted_as == name)
    return next(offered, partial(_run_in_place_of_client, session, name))


async def _run_in_place_of_client(session: AgentSession, tool: str, given: Json, id: str) -> ToolResult:
    """With the default executor's tools. `given` is spelt as Claude Code or Pi spells it."""
    from hyperchart._actions.agents.executors.builtin_tools import local_tools

    path = os.path.expanduser(str(given.get("file_path") or given.get("path")).removeprefix("@"))
    if tool == "bash":
        arguments = {"command": given["command"]}
        if timeout := given.get("timeout"):
            arguments["timeout_seconds"] = timeout / 1000 if session.agent.kind == "claude" else timeout
    elif tool == "write":
        arguments = {"path": path, "content": given["content"]}
    elif tool == "edit":
        return await asyncio.to_thread(_edit, session, path, given)
    else:
        return ToolResult(f"There is no longer a tool {tool!r}.", True)
    return await local_tools(session, [tool])[0].run(arguments, id)


def _edit(session: AgentSession, path: str, given: Json) -> ToolResult:
    """The default executor's edit can neither replace every match, nor make several changes or none."""
    if refusal := session.access.refusal("edit", path):
        return ToolResult(refusal, True)
    file, everywhere = session.access.locate(path), given.get("replace_all")
    try:
        given, text = session.restored("edit", path, given), file.read_bytes().decode()
        changes = [(edit["oldText"], edit["newText"]) for edit in given.get("edits", ())]
        for old, new in changes or [(given["old_string"], given["new_string"])]:
            if "\r\n" in text and "\r" not in old + new:  # Both clients show a file with plain line ends.
                old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
            if not old or (count := text.count(old)) == 0 or (count > 1 and not everywhere):
                return ToolResult(f"Nothing was changed: {path} must hold {old!r} exactly once.", True)
            text = text.replace(old, new)
        file.write_bytes(to_utf8(text))
    except Refused as refused:
        return ToolResult(str(refused), True)
    except (OSError, ValueError, KeyError) as error:
        return ToolResult(f"{path} cannot be edited: {error}", True)
    return ToolResult(f"Edited {path}.")
