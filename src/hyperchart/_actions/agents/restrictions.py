"""What a definition forbids. Each restriction is honoured, or the agent is refused before the run."""

import difflib
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec import structs

from hyperchart._actions.agents.definitions import PERMISSION_MODES, agent_of
from hyperchart._actions.agents.spec import ACP_EXECUTORS, CLAUDE_TOOLS, AgentSpec, plain_name
from hyperchart._chart import model
from hyperchart._chart.tool_names import TOOLS
from hyperchart._program import Node
from hyperchart._values import Json

_LESSER = ("notebookread", "notebookedit", "bashoutput", "killbash", "killshell")
"""To forbid one of these is not to forbid the tool that stands in for it."""
_SPELLINGS = {
    **{tool: {tool, *aliases}.difference(_LESSER) for tool, aliases in TOOLS.items()},
    **{name: {name.lower()} for name in sorted(CLAUDE_TOOLS)},
    "Agent": {"agent", "task"},
    "Task": {"agent", "task"},
    "Monitor": {"monitor", "bash", *TOOLS["bash"]}.difference(_LESSER),
}
"""For each tool, the names that forbid it. Claude Code's Monitor runs commands too."""
_NOT_READING = ("write", "edit", "bash", "skill", "slashcommand", "exitplanmode", "mcp__*")
_RULE_NAMES = {"bash": "Bash", "write": "Edit", "edit": "Edit"} | dict.fromkeys(
    ("read", "ls", "find", "grep"), "Read"
)
"""Claude Code checks paths against its rules for Read and Edit, whichever tool is used."""
_RULE = re.compile(r"([\w.*-]+)(?:\((.*)\))?", re.DOTALL)


def restrict(
    agent: AgentSpec, restrictions: Json, node: Node[model.ActionState]
) -> tuple[AgentSpec, list[str]]:
    """The agent without what its definition forbids, and what of that cannot be kept from it."""
    if not restrictions:
        return agent, []
    problems = list(_unsupported(agent, restrictions, node))
    patterns, rules = [], []
    for entry in restrictions.get("disallowedTools", ()):
        if not (match := _RULE.fullmatch(entry)):
            problems.append(
                f"disallowedTools has {entry!r}; write a tool's name, or a rule such as Bash(rm:*)"
            )
        elif match[2] in (None, "", "*"):
            patterns.append(plain_name(match[1]))
            problems += _misspelt(match[1], agent)
        else:
            rules.append((match[1], match[2]))
    mode = restrictions.get("permissionMode")
    if mode == "plan":
        patterns += _NOT_READING
    if restrictions.get("maxSubagentDepth") == 0:
        patterns.append("agent")
    restricted = structs.replace(_without(agent, patterns), max_turns=restrictions.get("maxTurns"))
    if mode and agent.kind == "claude":
        restricted = _no_laxer_than(mode, restricted)
    for name, detail in rules:
        tools = _tools_named([plain_name(name)])
        if not tools and name.lower() not in _LESSER:
            problems.append(
                f"disallowedTools has '{name}({detail})', but {name!r} is no tool that takes a rule"
            )
        elif agent.kind == "claude":
            denied = {f"{_RULE_NAMES.get(tool, tool)}({detail})" for tool in tools - {"Monitor"}} or {
                f"{name}({detail})"
            }
            restricted = structs.replace(restricted, denied_rules=restricted.denied_rules | denied)
        elif agent.kind in ACP_EXECUTORS or {_RULE_NAMES.get(tool) for tool in tools} & _kinds_in_use(
            restricted, node
        ):
            problems.append(
                f"the executor '{agent.executor}' cannot forbid a part of a tool, as '{name}({detail})' in "
                f"disallowedTools does; forbid {name} whole, or use 'claude'"
            )
    why = "permissionMode: plan" if mode == "plan" else "disallowedTools"
    return restricted, [*problems, *_conflicts(restricted, why, node)]


def _tools_named(patterns: Iterable[str]) -> set[str]:
    return {
        tool
        for pattern in patterns
        for tool, spellings in _SPELLINGS.items()
        if any(fnmatchcase(spelling, pattern) for spelling in spellings)
    }


def _without(agent: AgentSpec, patterns: list[str]) -> AgentSpec:
    withheld = _tools_named(patterns)
    if agent.kind == "claude" and "find" in withheld:
        withheld.add("ls")  # Both are its Glob.
    # A server's name stands for all of its tools.
    of_servers = [
        f"{pattern}__*" if pattern.count("__") == 1 and "*" not in pattern else pattern
        for pattern in patterns
    ]
    agent = structs.replace(agent, mcp_denied=tuple(p for p in of_servers if p.startswith(("mcp__", "*"))))
    partly = {
        server: frozenset(tool for tool in tools if not agent.denies(f"mcp__{server}__{tool}"))
        for server, tools in agent.mcp_tools.items()
    }
    servers = [name for name in agent.mcp if partly.get(name, True) and not agent.denies(f"mcp__{name}__*")]
    return structs.replace(
        agent,
        tools=agent.tools - withheld,
        withheld=frozenset(withheld),
        other_tools=tuple(name for name in agent.other_tools if _base(name) not in withheld),
        mcp={name: agent.mcp[name] for name in servers},
        mcp_tools={name: partly[name] for name in servers if name in partly},
    )


def _base(grant: str) -> str:
    """The tool of a grant that may be narrowed."""
    name = grant.partition("(")[0]
    return next((tool for tool in TOOLS if name.lower() in _SPELLINGS[tool]), name)


def _misspelt(name: str, agent: AgentSpec) -> Iterator[str]:
    """Other hosts have tools that no agent gets here, so only a name near to a granted one is a mistake."""
    plain = plain_name(name)
    if plain.startswith("mcp__"):
        server, granted = plain.split("__")[1], [plain_name(server) for server in agent.mcp]
        near = (
            []
            if server in granted
            else [f"mcp__{s}" for s in difflib.get_close_matches(server, granted, 1, 0.8)]
        )
    elif plain in _LESSER or _tools_named([plain]):
        near = []
    else:
        tools = (*agent.tools, *map(_base, agent.other_tools))
        granted = [spelling for tool in tools for spelling in _SPELLINGS.get(tool, ())]
        near = difflib.get_close_matches(plain, granted, 1, 0.75)
    if near and "*" not in name:
        yield f"disallowedTools has {name!r}, which is no tool; did you mean {near[0]!r}?"


def _no_laxer_than(mode: str, agent: AgentSpec) -> AgentSpec:
    """Nobody is there to be asked, so the modes that would ask deny."""
    allowed = PERMISSION_MODES[PERMISSION_MODES.index("dontAsk") :]
    mode, chosen = mode if mode in allowed else "dontAsk", agent.options.get("permission_mode")
    if chosen in allowed and allowed.index(chosen) > allowed.index(mode):
        return structs.replace(agent, options={**agent.options, "permission_mode": mode})
    return agent


def _kinds_in_use(agent: AgentSpec, node: Node[model.ActionState]) -> set[str]:
    action = agent_of(node)
    tools = agent.tools.union(["read"] * bool(action.reads), ["read", "write"] * bool(action.artifacts))
    return {_RULE_NAMES[tool] for tool in tools - agent.withheld}


def _conflicts(agent: AgentSpec, why: str, node: Node[model.ActionState]) -> Iterator[str]:
    if agent.kind in ACP_EXECUTORS:
        if agent.withheld:
            yield (
                f"an ACP agent keeps all of its own tools and need not ask before it uses one, so {why} "
                "cannot be kept; use another executor"
            )
    elif agent_of(node).artifacts and "write" in agent.withheld:
        writers = {"edit", "bash"} & {*agent.tools, *map(_base, agent.other_tools)}
        if not (writers or agent.mcp or agent.options.get("finish") == "json"):
            yield f"{why} leaves it no tool to write the artifacts of '{node.path}'; use a reply"


def _unsupported(agent: AgentSpec, restrictions: Json, node: Node[model.ActionState]) -> Iterator[str]:
    for key in restrictions.get("unsupported", ()):
        yield f"its definition has {key}, a restriction that cannot be kept; use a copy without it"
    if "maxTurns" in restrictions and agent.kind in ACP_EXECUTORS:
        yield "an ACP agent does not show its requests, so maxTurns cannot be kept; use another executor"
    if (
        restrictions.get("maxSubagentDepth")
        and agent.kind == "claude"
        and {"Agent", "Task"} & set(map(_base, agent.other_tools))
    ):
        yield "maxSubagentDepth cannot be kept unless it is 0; remove it, or do not grant Agent"
    if "isolation" in restrictions and not any(around.worktree for around in node.lineage()):
        remedy = f"put '{node.path}' in a map or chart with `worktree: true`"
        yield f"its definition has isolation: worktree; {remedy}"
