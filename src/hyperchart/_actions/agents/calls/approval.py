"""Which calls need approval, which executors can wait for it, and what the person and the model are told."""

from collections.abc import Iterator

from hyperchart._actions.agents.calls.offers import ToolCall, ToolResult
from hyperchart._actions.agents.spec import AgentSpec
from hyperchart._actions.faults import shorten
from hyperchart._chart import model
from hyperchart._chart.tool_names import common_tool
from hyperchart._machine import facts
from hyperchart._machine.gates import ALLOW, DENY
from hyperchart._values import Json, to_text

WAITING = "Not run yet: this call waits for a person's approval. Do not repeat it; you will hear its outcome."
NOT_FINISHED = "Not finished yet. First hear the outcome of your other calls, then finish again."
CLIENT_TOOLS = ("bash", "write", "edit")
"""Those of Claude Code's and Pi's own tools whose calls Hyperchart can make in the client's place."""

_REPLY = {
    "type": "object",
    "properties": {"reason": {"type": "string", "description": "With DENY, what the agent is told"}},
    "additionalProperties": False,
}
_SHOWN_CHARS = 10_000


def approved_names(action: model.Agent) -> frozenset[str]:
    """Its `approve`, with one spelling for each common tool, and `mcp__SERVER__*` for a whole server."""
    python = {tool.offered_as for tool in action.functions}

    def spelt(name: str) -> str:
        if name.startswith("mcp__"):
            return name if name.count("__") > 1 else f"{name}__*"
        return name if name in python else common_tool(name) or name

    return frozenset(map(spelt, action.approve))


def unsupported(action: model.Agent, agent: AgentSpec, takes_python_tools: bool) -> Iterator[str]:
    """Why this executor cannot give the agent its Python tools, or hold its calls for approval."""
    executor, python = f"the executor '{agent.executor}'", {tool.offered_as for tool in action.functions}
    if python and not takes_python_tools:
        yield f"{executor} cannot be given Python tools; use another, or see docs/executors.md to add them"
    if python and agent.kind == "builtin" and agent.options.get("finish") == "json":
        yield f'{executor} has finish = "json", and so no Python tools; grant none'
    for name in sorted(approved_names(action) - python):
        if name.startswith("mcp__"):
            if not any(name.startswith(f"mcp__{server}__") for server in agent.mcp):
                yield f"'approve' names {name!r}, but it is granted no such MCP server"
        elif agent.kind == "builtin":
            if agent.options.get("finish") == "json":
                yield f'{executor} has finish = "json", and so no calls of {name!r} to approve'
        elif agent.kind not in ("claude", "pi") or name not in CLIENT_TOOLS:
            able = "'builtin', 'claude' or 'pi'" if name in CLIENT_TOOLS else "'builtin'"
            yield f"{executor} cannot hold a call of {name!r} for approval; use {able}"
        elif narrowed := [
            rule for rule in (*agent.other_tools, *agent.denied_rules) if common_tool(rule) == name
        ]:
            yield f"{executor} cannot both narrow {name!r}, as {narrowed[0]!r} does, and ask approval for it"


def question(call: ToolCall, bound: Json, repeats_cut_off: bool) -> facts.Question:
    shown = to_text(call.arguments)
    if len(shown) > _SHOWN_CHARS:
        rest = len(shown) - _SHOWN_CHARS
        shown = f"{shown[:_SHOWN_CHARS]}\nThat leaves out {rest:,} characters, which the gate's `tool` has."
    lines = [f"Allow this call of {call.name}?", shown]
    if bound:
        lines.append(f"The chart adds {to_text(bound)[:_SHOWN_CHARS]}")
    if repeats_cut_off:
        lines.append("An allowed call of this tool was interrupted earlier, and may have had its effect.")
    return facts.Question(
        prompt="\n".join(lines),
        events=(ALLOW, DENY),
        reply_schema=_REPLY,
        tool={"id": call.id, "name": call.name, "arguments": call.arguments},
    )


def outcome(call: ToolCall, result: ToolResult) -> str:
    """For a client's model, whose conversation may say only that the call waits."""
    heading = "has this error" if result.failed else "has run, with this result"
    return f"Your call of {call.name} with {shorten(to_text(call.arguments), 500)} {heading}:\n{result.text}"


def denial(answer: facts.GateAnswered) -> str:
    reason = answer.output.get("reason") if isinstance(answer.output, dict) else None
    return "A person denied this call, so it was not run." + (f" Their reason: {reason}" if reason else "")
