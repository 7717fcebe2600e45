"""Getting an ACP agent's commands into the sandbox. The protocol has no way, so each agent needs its own."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from hyperchart._actions.agents import clients
from hyperchart._actions.agents.access import READING
from hyperchart._actions.agents.env_files import ENV_FILES, ENV_TEMPLATES, is_env_name
from hyperchart._actions.agents.executors import codex_profile
from hyperchart._actions.agents.sandbox import credentials
from hyperchart._actions.agents.sandbox.confinement import Sandbox
from hyperchart._actions.agents.sandbox.rules import Rules
from hyperchart._actions.agents.scratch import scratch_folder
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import AgentSpec

_CLAUDE_ADAPTER = re.compile(r"\bclaude-(?:agent|code)-acp\b")
_STATE_FOLDERS = (
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("XDG_CACHE_HOME", ".cache"),
)


def _is_claude(command: Sequence[str]) -> bool:
    return any(map(_CLAUDE_ADAPTER.search, command))


def check(agent: AgentSpec, command: Sequence[str]) -> Iterator[str]:
    if agent.kind == "gemini" or _is_claude(command):
        return
    if agent.kind == "acp" and agent.sandbox and agent.sandbox.network is False and agent.runs_commands:
        yield (
            "this ACP agent shares one sandbox with its commands, and needs the network for its model; "
            "remove network = false, or use another executor"
        )
    if narrowed := sorted(READING & agent.globs.keys()):
        yield (
            f"this ACP agent may read without asking, so the globs of {', '.join(narrowed)} cannot be kept; "
            "grant that whole, or use another executor"
        )


@asynccontextmanager
async def start(
    session: AgentSession, command: Sequence[str], env: Mapping[str, str], relay: Sequence[str]
) -> AsyncIterator[clients.Client]:
    """`relay` is the command by which the agent reaches its tools. Its last word is a socket."""
    with scratch_folder() as scratch:
        name = Path(command[0]).name
        command, more = await asyncio.to_thread(_launch, session, command, relay, Path(scratch))
        async with clients.start(command, session.records, session.workdir, {**env, **more}) as client:
            client.name = name
            yield client


def _launch(
    session: AgentSession, command: Sequence[str], relay: Sequence[str], scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """The command that starts the agent, and more variables for it. Blocks."""
    environment, sandbox = session.environment, session.sandbox
    env = environment.start_up_file("BASH_ENV", scratch, None, unless=command)
    if session.agent.kind == "codex" and session.agent.sandbox:
        return [*command], env | codex_profile.variables(session, command, scratch)
    if sandbox is None or _is_claude(command):
        return [*command], env | environment.for_claude_shell(scratch, sandbox)
    if session.agent.kind == "gemini":
        return [*command], env | _confined_bash(session, sandbox, scratch)
    own = _own_files(session, command[0])
    own[scratch] = own[Path(relay[-1]).parent] = "read"
    return sandbox.client(command, own), env | environment.for_claude_shell(scratch, None)


def _confined_bash(session: AgentSession, sandbox: Sandbox, scratch: Path) -> dict[str, str]:
    """Gemini CLI seeks `bash` on PATH, the one variable that it passes on whatever its settings are."""
    path = session.command_env.get("PATH", os.defpath)
    bash = shutil.which("bash", path=os.defpath) or shutil.which("bash") or "bash"
    script = (
        f'[ "$1" = -c ] || exec {shlex.quote(bash)} "$@"\n'
        f"{session.environment.unsetting()}PATH={shlex.quote(path)}\n"
        f'exec {shlex.join(sandbox.command([bash]))} "$@"'
    )
    (folder := scratch / "bin").mkdir()
    clients.write_script(folder / "bash", script)
    # Each command leaves a note for it in a temporary file.
    return {"PATH": f"{folder}{os.pathsep}{path}", "TMPDIR": str(sandbox.temporary)}


def _own_files(session: AgentSession, program: str) -> Rules:
    """An agent that is not known runs in the sandbox itself, and needs the folders that bear its name."""
    env, name, rules = session.command_env, Path(program).name.removesuffix("-acp"), Rules()
    if name in ("npx", "node", "uv", "uvx", "env", "sh", "bash") or name.startswith("python"):
        return rules
    folders = [credentials.xdg_folder(env, *place) / name for place in _STATE_FOLDERS]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    folders.append(credentials.user_home(env) / f".{name}")
    rules.allow_writing(folders)
    rules.allow_writing(path for path in session.access.reach.for_reading if path.parent in folders)
    return rules


def claude_rules(session: AgentSession) -> dict[str, Any]:
    """Claude Code's adapter reads without asking, but takes rules in `_meta`, which other agents ignore."""
    paths = [
        os.path.relpath(session.workdir / file.path, session.workdir) for file in session.work.request.reads
    ]
    paths += [os.path.relpath(file, session.workdir) for file in session.access.named]
    named = [_literal(path) for path in paths if is_env_name(os.path.basename(path))]
    rules = [*ENV_FILES, *(f"!{name}" for name in ENV_TEMPLATES), *(f"!/{path}" for path in named)]
    rules += [f"/{_literal(str(path))}" for path in session.access.hidden_in()]
    permissions = {"deny": [f"Read({rule})" for rule in dict.fromkeys(rules)]}
    if READING & session.agent.globs.keys():
        permissions["ask"] = ["Read", "Glob", "Grep"]
    return {"claudeCode": {"options": {"settings": {"permissions": permissions}}}}


def _literal(path: str) -> str:
    return re.sub(r"([][*?\\])", r"\\\1", path)
