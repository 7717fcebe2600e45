"""Which agents may have `cache`, and what of an agent counts in its key."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from hyperchart._actions.agents import prompts
from hyperchart._actions.agents.definitions import agent_nodes, agent_of, read_definition
from hyperchart._actions.agents.restrictions import restrict
from hyperchart._actions.agents.spec import AgentSpec, resolve
from hyperchart._chart import model
from hyperchart._chart.source import Diagnostic, Source
from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import RunOptions
from hyperchart._program import Node, Program
from hyperchart._settings import Settings
from hyperchart._values import Json, decode, encode, map_text

_WRITING = frozenset({"write", "edit", "multiedit", "notebookedit", "bash"})
_DELEGATING = frozenset({"agent", "task", "monitor", "skill", "slashcommand", "powershell", "workflow"})
"""Claude Code's tools that run commands, or agents with tools of their own."""


def uncacheable(agent: AgentSpec, node: Node[model.ActionState]) -> tuple[str, str] | None:
    """Why a hit could not stand in for this agent, and what to do."""
    granted = (*sorted(agent.tools), *agent.other_tools)
    if tools := [name for name in granted if name.partition("(")[0].lower() in _WRITING | _DELEGATING]:
        return (
            f"'{node.path}' has 'cache', but with {', '.join(tools)} its agent may change files that are "
            "not its artifacts, which a hit would not put in place",
            "remove 'cache', or those tools; an agent needs none to write its artifacts",
        )
    return None


def check_tools(program: Program, source: Source, settings: Settings) -> Iterator[Diagnostic]:
    for node in agent_nodes(program):
        if cache := node.state.cache:
            try:
                definition = read_definition(node, source.directory, settings)
            except HyperchartError:  # Starting a run says so. The state's own tools can still be judged.
                definition = {"prompt": ""}
            agent = _resolved(node, definition, RunOptions(), settings, None)
            if problem := uncacheable(agent, node):
                at = source.position(cache.at)
                yield Diagnostic(
                    code="INVALID_CACHE",
                    message=problem[0],
                    fix=problem[1],
                    path=node.path,
                    at=cache.at,
                    file=at.file,
                    line=at.line,
                )


def identity(
    node: Node[model.ActionState],
    definition: Json,
    options: RunOptions,
    settings: Settings,
    from_data: str | None,
    workdir: Path,
) -> Json:
    """The agent as it would run, without its name or any folder's. It may hold secrets. Blocks."""
    given = definition, options, settings, from_data
    if (last := node.compiled.get((identity, node))) is None or last[0] != given:
        agent = _resolved(node, *given)
        last = node.compiled[identity, node] = given, agent, _parts(agent, settings)
    _, agent, parts = last
    instructions = [prompts.read_text(file) for file in prompts.instruction_files(agent, workdir)]
    return parts | {"instructions": _portable(instructions, settings)}


def _parts(agent: AgentSpec, settings: Settings) -> Json:
    parts: dict[str, Json] = structs.asdict(agent) | {
        "name": None,
        "instructions": [],
        "mcp": {name: structs.asdict(server) for name, server in agent.mcp.items()},
        "mcp_tools": {server: sorted(tools) for server, tools in agent.mcp_tools.items()},
    }
    for server in parts["mcp"].values():
        if not server["read_only"]:
            del server["read_only"]
    if not agent.fallback:
        del parts["fallback"]
    # An agent with `cache` runs no commands. Keys that were stored without these two still hold.
    del parts["sandbox"]
    if not agent.globs:
        del parts["globs"]
    parts = {name: sorted(part) if isinstance(part, frozenset) else part for name, part in parts.items()}
    return _portable(parts, settings)


def _portable(value: object, settings: Settings) -> Json:
    return map_text(decode(encode(value)), lambda text: text.removeprefix(f"{settings.project}/"))


def _resolved(
    node: Node[model.ActionState],
    definition: Json,
    options: RunOptions,
    settings: Settings,
    from_data: str | None,
) -> AgentSpec:
    agent, _ = resolve(agent_of(node), definition, options, settings, from_data)
    return restrict(agent, definition.get("restrictions"), node)[0]
