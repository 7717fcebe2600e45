"""Gemini CLI, through the Agent Client Protocol."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import dropwhile
from pathlib import Path

from acp.connection import StreamDirection, StreamEvent
from msgspec import structs

from hyperchart._actions.agents import finish_server, transcript
from hyperchart._actions.agents.executors import acp
from hyperchart._actions.agents.executors.acp_usage import Reports
from hyperchart._actions.agents.metering import Tokens
from hyperchart._actions.agents.models import split_model
from hyperchart._actions.agents.scratch import scratch_folder
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import AgentSpec
from hyperchart._values import Json

_PROGRAM = "gemini"
_SIGN_INS = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA")
_NAMES = {
    "read": "read_file",
    "ls": "list_directory",
    "find": "glob",
    "grep": "grep_search",
    "write": "write_file",
    "edit": "replace",
    "bash": "run_shell_command",
}
_UNGRANTED = (
    *("activate_skill", "ask_user", "enter_plan_mode", "exit_plan_mode", "get_internal_docs"),
    *("google_web_search", "invoke_agent", "read_many_files", "update_topic", "web_fetch", "write_todos"),
)
"""Its tools that no grant stands for."""


def check(agent: AgentSpec) -> Iterator[str]:
    options = acp.options_of(agent, _PROGRAM)
    if not shutil.which(options.command[0]):
        yield "Gemini CLI is not installed; run `npm install -g @google/gemini-cli`"
        return
    yield from acp.check_with(agent, options)
    if agent.model and not (split_model(agent.model).provider or "google").startswith("google"):
        yield f"the executor '{agent.executor}' runs only Google's models, not {agent.model!r}"
    env = options.variables()
    # Whether a stored sign-in is good shows only when it starts.
    if not (_home(env).is_dir() or any(map(env.get, _SIGN_INS))):
        yield "Gemini CLI has no key; set GEMINI_API_KEY, or sign in with `gemini`"


async def run(session: AgentSession) -> None:
    agent, options = session.agent, acp.options_of(session.agent, _PROGRAM)
    variables = {
        # It starts no MCP server in a folder that it does not trust, and so would have no `finish`.
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "NO_BROWSER": "true",
    }
    servers = finish_server.server_names(session)
    with scratch_folder() as scratch:
        (policy := Path(scratch, "grants.toml")).write_text(_policy(session))
        command = [
            *options.command,
            *(() if "--acp" in options.command else ("--acp",)),
            *("--policy", str(policy)),
            *(f"--allowed-mcp-server-names={name}" for name in servers),
            *(("--model", split_model(agent.model).name) if agent.model else ()),
        ]
        preset = acp.Preset(
            env=variables,
            forgets_cancelled_turn=True,
            own_arguments=("wait_for_previous",),
            wants_structured_results=True,
            # Google's libraries take either name. Gemini CLI takes the second only for Vertex AI.
            key_aliases={"GEMINI_API_KEY": "GOOGLE_API_KEY"},
            reports=partial(StoredReports, home=_home(options.variables())),
        )
        await acp.run_with(
            session, structs.replace(options, command=command, mode=options.mode or "default"), preset
        )


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")


def _policy(session: AgentSession) -> str:
    """Rules by which it offers only the granted tools, and asks before each call."""
    denied = [*(name for tool, name in _NAMES.items() if tool not in session.access.tools), *_UNGRANTED]
    return (
        f'[[rule]]\ntoolName = {json.dumps(denied)}\ndecision = "deny"\npriority = 999\n'
        '[[rule]]\ntoolName = "*"\ndecision = "ask_user"\npriority = 998\n'
    )


class StoredReports(Reports):
    """Gemini CLI reports no usage for a turn that is cancelled, but its session file has each request's.

    That file also has all the calls of a reply, which it announces only one by one.
    """

    def __init__(self, session: AgentSession, home: Path) -> None:
        super().__init__(session)
        self._home = home
        self._file: Path | None = None
        self._offset = 0
        self._seen: set[str] = set()
        self._id = ""
        self._calls: list[Json] = []
        """Of the latest reply that has any."""

    def begin(self, session_id: str) -> None:
        super().begin(session_id)
        self._id = session_id
        self._new_replies()  # An earlier invocation has journaled these.

    def hear(self, event: StreamEvent) -> None:
        super().hear(event)
        asks = event.message.get("method") == "session/request_permission"
        if self.live and event.direction is StreamDirection.INCOMING and asks:
            self._catch_up()

    def calls_to_come(self, call_id: str) -> list[str]:
        held = self._session.calls.needing_approval()
        waiting = {"_".join(("mcp", *finish_server.address(tool))) for tool in held}
        rest = list(dropwhile(lambda call: call["id"] != call_id, self._calls))[1:]
        return [call["id"] for call in dropwhile(lambda call: call["name"] not in waiting, reversed(rest))]

    def end_turn(self, *, replied: bool) -> None:
        self._catch_up()
        super().end_turn(replied=replied)

    def _catch_up(self) -> None:
        for reply in self._new_replies():
            counts = reply["tokens"]
            given, made = counts["input"] + counts["tool"], counts["output"] + counts["thoughts"]
            self._journal(self._name(reply), Tokens(given, made, counts["cached"]))

    def _new_replies(self) -> list[Json]:
        """The file only grows. It repeats a reply each time that something is added to it."""
        pattern = f"tmp/*/chats/session-*-{self._id[:8]}.jsonl"
        self._file = self._file or max(self._home.glob(pattern), key=os.path.getmtime, default=None)
        if self._file is None:
            return []
        entries, self._offset = transcript.read_transcript(self._file, self._offset)
        replies = {}
        for entry in entries:
            self._calls = entry.get("toolCalls") or self._calls
            if entry.get("tokens") and entry["id"] not in self._seen:
                replies[entry["id"]] = entry
        self._seen.update(replies)
        return list(replies.values())
