"""What an agent is, once its action, its definition, the run's options and the settings are combined."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

import msgspec
from msgspec import Struct, structs

from hyperchart._actions.agents.globs import problem_with
from hyperchart._actions.agents.mcp_servers.settings import filled_in
from hyperchart._actions.agents.models import ALIASES, THINKING
from hyperchart._actions.agents.sandbox import options as sandbox_options
from hyperchart._chart import model
from hyperchart._chart.tool_names import CANONICAL, TOOLS
from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import RunOptions
from hyperchart._settings import FILE_NAME, McpServer, Role, SandboxOptions, Settings
from hyperchart._values import Json

T = TypeVar("T")

DEFAULT_EXECUTOR = "builtin"
ACP_EXECUTORS = ("acp", "codex", "gemini")
OUR_EXECUTORS = ("builtin", "claude", "pi", *ACP_EXECUTORS)
CLAUDE_TOOLS = frozenset(
    {"Agent", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "LSP", "Monitor", "Skill", "SlashCommand"}
    | {"Task", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate", "ToolSearch"}
    | {"ListMcpResourcesTool", "ReadMcpResourceTool", "TodoRead", "TodoWrite", "WebFetch", "WebSearch"}
    | {
        "CronCreate",
        "CronDelete",
        "CronList",
        "EnterWorktree",
        "ExitWorktree",
        "PowerShell",
        "PushNotification",
    }
    | {"RemoteTrigger", "ScheduleWakeup", "SendMessage", "TeamCreate", "TeamDelete", "Workflow"}
)
"""Claude Code's tools with no counterpart. Other executors go without them, so that its files still work."""
_CLAUDE_SPELLINGS = {name.lower(): name for name in CLAUDE_TOOLS}


class AgentSpec(Struct, frozen=True, kw_only=True):
    name: str
    prompt: str
    """The body of its definition."""
    append: bool
    """Whether that goes after the client's own system prompt, or in its place."""
    executor: str
    kind: str
    """The executor's implementation: its name, unless its settings give a `kind`."""
    options: Mapping[str, Json]
    """The executor's table in the settings."""
    model: str | None
    thinking: str | None
    tools: frozenset[str]
    """Which of read, ls, find, grep, write, edit and bash it is granted."""
    other_tools: tuple[str, ...]
    """The granted names that are none of those, as written."""
    mcp: Mapping[str, McpServer]
    mcp_tools: Mapping[str, frozenset[str]]
    """For a server of which only some tools are granted: those."""
    withheld: frozenset[str] = frozenset()
    """The tools that its definition forbids, which it does not get for its action's files either."""
    mcp_denied: tuple[str, ...] = ()
    """Patterns for the tools of MCP servers that its definition forbids."""
    denied_rules: frozenset[str] = frozenset()
    """For Claude Code: the uses of a tool that its definition forbids, such as `Bash(rm:*)`."""
    max_turns: int | None = None
    globs: Mapping[str, tuple[str, ...]] = {}
    """For a file tool that is granted only for some paths: those."""
    sandbox: SandboxOptions | None = None
    """None if it is off."""

    @property
    def runs_commands(self) -> bool:
        """With `bash`, or under Claude Code with a part of it or with Monitor."""
        of_claude = {name.partition("(")[0] for name in self.other_tools if self.kind == "claude"}
        return "bash" in self.tools or not of_claude.isdisjoint(("Bash", "Monitor"))

    fallback: tuple[str, ...] = ()
    """The models to go on with when the provider is down or out of quota, as written."""
    dropped: tuple[str, ...] = ()
    """The tools in a file of Claude Code's or Pi's that only that program has, under any executor here."""

    def denies(self, tool: str) -> bool:
        """Whether this is a forbidden tool of an MCP server, written `mcp__SERVER__TOOL`."""
        name = plain_name(tool)
        return name.startswith("mcp__") and any(fnmatchcase(name, pattern) for pattern in self.mcp_denied)


def plain_name(tool: str) -> str:
    """Clients differ in which characters of a tool's name they keep."""
    return re.sub(r"[^a-z0-9*]", "_", tool.lower())


def resolve(
    action: model.Agent,
    definition: Json,
    options: RunOptions,
    settings: Settings,
    from_data: str | None = None,
) -> tuple[AgentSpec, list[str]]:
    """The agent, and what is wrong with it whichever executor runs it. `from_data` is a visit's model."""
    problems: list[str] = []

    def known(table: str, name: str | None, names: Iterable[str]) -> bool:
        if name is not None and name not in names:
            there = f"it has {', '.join(sorted(names))}" if names else "add it"
            problems.append(f"{name!r} is not in the [{table}] of {FILE_NAME}; {there}")
            return False
        return name is not None

    role = (
        settings.roles[definition["role"]]
        if known("roles", definition.get("role"), settings.roles)
        else Role()
    )
    host = definition.get("host", {})
    own = action.model if isinstance(action.model, str) else from_data
    models = (own, role.model, definition.get("model"), options.model, settings.model)
    chosen = next((name for name in models if name and name.lower() != "inherit"), None)
    chosen, in_name = _model_and_thinking(chosen, settings) if chosen else (None, None)
    thinking = (
        action.thinking or role.thinking or definition.get("thinking") or in_name or host.get("thinking")
    )
    fallbacks = (action.fallback, role.fallback, definition.get("fallback", ()))
    fallback = tuple(next(names for names in fallbacks if names is not None))
    if thinking is not None and thinking not in THINKING:
        problems.append(f"its thinking is {thinking!r}; use one of {', '.join(THINKING)}")

    granted = list(definition.get("tools", host.get("tools", ())) if action.tools is None else action.tools)
    dropped = [name for name in granted if host and action.tools is None and _is_hosts_own(name, settings)]
    granted = [name for name in granted if name not in dropped]
    if action.tools is None and known("toolsets", definition.get("toolset"), settings.toolsets):
        granted += settings.toolsets[definition["toolset"]]
    granted, globs = _take_globs(granted)
    problems += filter(None, (problem_with(glob) for each in globs.values() for glob in each))
    tools, others, whole, partial = _sort_tools(granted)
    whole.update(definition.get("mcp", ()))
    servers = [name for name in sorted({*whole, *partial}) if known("mcp", name, settings.mcp)]

    executor = role.executor or definition.get("executor") or options.executor or settings.executor
    executor = executor or DEFAULT_EXECUTOR
    table = dict(settings.executors.get(executor, {}))
    if isinstance(command := table.get("command"), str):
        command = [command]
    if isinstance(command, list) and command and isinstance(command[0], str):
        table["command"] = [_program(command[0], settings), *command[1:]]
    spec = AgentSpec(
        name=action.name,
        prompt=definition["prompt"],
        append=definition.get("systemPromptMode") == "append",
        executor=executor,
        kind=str(table.pop("kind", executor)),
        options=table,
        model=chosen,
        fallback=fallback,
        dropped=tuple(dropped),
        thinking=thinking,
        tools=frozenset(tools),
        other_tools=tuple(others),
        mcp={name: _server(settings.mcp[name], settings) for name in servers},
        mcp_tools={server: frozenset(names) for server, names in partial.items() if server not in whole},
        globs=globs,
        sandbox=sandbox_options.chosen(definition.get("restrictions", {}).get("sandbox"), settings.sandbox),
    )
    return spec, problems


def _model_and_thinking(name: str, settings: Settings) -> tuple[str, str | None]:
    if name.lower() in ALIASES:
        name = name.lower()
    if name in ALIASES and name in settings.roles:
        name = settings.roles[name].model or name
    bare, _, level = name.rpartition(":")
    return (bare, level) if bare and level in THINKING else (name, None)


def with_fallbacks(agent: AgentSpec, settings: Settings) -> list[AgentSpec]:
    """The agent, and then the same agent with each of its fallback models."""
    found = {agent.model: agent}
    for name, thinking in (_model_and_thinking(written, settings) for written in agent.fallback):
        found.setdefault(name, structs.replace(agent, model=name, thinking=thinking or agent.thinking))
    return list(found.values())


def _is_hosts_own(grant: str, settings: Settings) -> bool:
    """A host has tools from its own servers and extensions, and passes over a name that it lacks."""
    name = grant.partition("(")[0].lower()
    if name.startswith("mcp__"):
        return grant.split("__")[1] not in settings.mcp
    return name not in (*CANONICAL, *_CLAUDE_SPELLINGS, "*", "finish")


def _take_globs(granted: list[str]) -> tuple[list[str], dict[str, tuple[str, ...]]]:
    """The grants with `edit` in place of `edit(src/**)`, and the globs of tools not granted whole."""
    names: list[str] = []
    globs: dict[str, tuple[str, ...]] = {}
    for grant in granted:
        match = re.fullmatch(r"(\w+)\((.+)\)", grant)
        if match and (tool := CANONICAL.get(match[1].lower(), "bash")) != "bash":
            globs[tool] = (*globs.get(tool, ()), *map(str.strip, match[2].split(",")))
            names.append(tool)
        else:
            names.append(grant)
    whole = {CANONICAL.get(grant.lower()) for grant in granted}
    return names, {tool: each for tool, each in globs.items() if tool not in whole}


def _sort_tools(granted: Iterable[str]) -> tuple[set[str], list[str], set[str], dict[str, set[str]]]:
    """The common tools, the other names, the MCP servers granted whole, and those granted in part."""
    tools: set[str] = set()
    others: list[str] = []
    whole: set[str] = set()
    partial: dict[str, set[str]] = {}
    for name in dict.fromkeys(granted):
        if name == "*":
            tools.update(TOOLS)
        elif name.lower() in _CLAUDE_SPELLINGS:
            others.append(_CLAUDE_SPELLINGS[name.lower()])
        elif name.lower() in CANONICAL:
            tools.add(CANONICAL[name.lower()])
        elif name.startswith("mcp__"):
            server, _, tool = name.removeprefix("mcp__").partition("__")
            if tool in ("", "*"):
                whole.add(server)
            else:
                partial.setdefault(server, set()).add(tool)
        elif name != "finish":
            others.append(name)
    return tools, others, whole, partial


def _server(server: McpServer, settings: Settings) -> McpServer:
    command = server.command and _program(server.command, settings)
    return filled_in(structs.replace(server, command=command))


def _program(command: str, settings: Settings) -> str:
    """A path in the settings starts at the project's root, wherever the agent works."""
    return str(settings.project / os.path.expanduser(command)) if "/" in command else command


def expand(env: Mapping[str, str]) -> dict[str, str]:
    """Fill in `$NAME`, so that a settings file can pass a secret on without holding it."""
    return {name: os.path.expandvars(str(value)) for name, value in env.items()}


def read_options(agent: AgentSpec, kind: type[T]) -> T:
    try:
        return msgspec.convert(agent.options, kind)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("`", "'").replace("Object contains u", "U")
        raise HyperchartError(
            "INVALID_SETTINGS", f"[executors.{agent.executor}] in {FILE_NAME}: {problem}"
        ) from None


def unknown_tools(agent: AgentSpec) -> list[str]:
    """The complaints of an executor that has only the common tools."""
    return [
        f"the executor '{agent.executor}' cannot narrow a tool as {name!r} does; "
        "grant it whole, or use 'claude'"
        if "(" in name
        else f"the executor '{agent.executor}' has no tool {name!r}; it has {', '.join(TOOLS)}"
        for name in agent.other_tools
        if name not in claude_only(agent)
    ]


def claude_only(agent: AgentSpec) -> list[str]:
    """The granted tools that only Claude Code has, narrowed or not."""
    return [name for name in agent.other_tools if name.partition("(")[0] in CLAUDE_TOOLS]
