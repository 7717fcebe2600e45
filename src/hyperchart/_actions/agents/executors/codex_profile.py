"""The sandbox's rules as a permission profile, by which Codex confines its own commands and patches.

The model chooses the shell of each command, so no start-up file could put them all in Hyperchart's sandbox.
A command that is approved when it asks for more may write anywhere, and its request looks like any other. So
Codex is set never to ask about commands.
"""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from hyperchart._actions.agents import clients
from hyperchart._actions.agents.sandbox.rules import Reach, Rules, real
from hyperchart._actions.agents.session import AgentSession

_NAME = "hyperchart"
MODE = f"permission-profile:{_NAME}"
_ACCESS = {"write": "write", "read": "read", "hide": "deny"}


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def variables(session: AgentSession, adapter: Sequence[str], scratch: Path) -> dict[str, str]:
    """Those with which the adapter starts a Codex that has the profile. Blocks."""
    env, reach, sandbox = session.command_env, session.access.reach, session.sandbox
    if sandbox:
        rules = sandbox.leave_to_client()
        _open_branch(reach, rules)
        # A folder with a rule is a mount point, so it cannot be renamed to free what is closed in it.
        closed = [path for path, mode in rules.items() if mode != "write" and os.path.exists(path)]
        rules.allow_writing([up for path in closed for up in path.parents if rules.mode(up) == "write"])
    else:  # Its commands are how it reads, also with no `bash`.
        rules = Rules(
            {path: "read" if mode == "write" else mode for path, mode in reach.for_commands.items()}
        )
    own = home(env)
    rules.reveal([own / "tmp", own / "packages", scratch])  # Its helper programs, and bash's start-up file.
    # It fails at a rule for a path that is not there, and at one that lets a single file be written.
    paths = {
        str(path): _ACCESS[mode]
        for path, mode in rules.items()
        if (os.path.isdir(path) if mode == "write" else os.path.exists(path))
    }
    network = bool(sandbox) and reach.options.network is not False
    settings = [
        f'default_permissions="{_NAME}"',
        f"permissions.{_NAME}.filesystem={_table({':root': 'read', **paths})}",
        f"permissions.{_NAME}.network.enabled={json.dumps(network)}",
    ]
    if sandbox:
        settings.append('approval_policy="never"')
    # The adapter offers only the profiles that Codex has as it starts.
    codex = [env["CODEX_PATH"]] if env.get("CODEX_PATH") else [*adapter, "cli"]
    command = [*codex, *(word for setting in settings for word in ("-c", setting))]
    script = clients.write_script(scratch / "codex", f'unset CODEX_PATH\nexec {shlex.join(command)} "$@"')
    return {"CODEX_PATH": str(script), **(sandbox.variables if sandbox else {})}


def _open_branch(reach: Reach, rules: Rules) -> None:
    """Git replaces a ref through a new file beside it, so the folder is opened and its other refs closed."""
    if reach.repository and reach.branch:
        ref, log = (reach.repository.common / name for name in (reach.branch, f"logs/{reach.branch}"))
        ref.parent.mkdir(parents=True, exist_ok=True)
        rules.allow_writing([ref.parent, log.parent])
        rules.protect(each for each in ref.parent.iterdir() if real(each) != ref and each.suffix != ".lock")


def _table(entries: dict[str, str]) -> str:
    return "{" + ", ".join(f"{_text(key)} = {_text(value)}" for key, value in entries.items()) + "}"


def _text(text: str) -> str:
    """As TOML writes it."""
    return json.dumps(text, ensure_ascii=False)
