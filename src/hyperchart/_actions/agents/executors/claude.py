"""Claude Code, through the Claude Agent SDK.

Its loop is steered by two hooks: one before each tool, which confines the file tools, and one after each
batch of tools, which is the moment before the next request.
"""

import asyncio
import os
import re
import shlex
import shutil
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast

import claude_agent_sdk as sdk
from msgspec import Struct

from hyperchart._actions.agents import client_calls, clients, finish_server, prompts, transcript
from hyperchart._actions.agents.calls import approval
from hyperchart._actions.agents.env_files import ENV_FILES
from hyperchart._actions.agents.executors import claude_errors
from hyperchart._actions.agents.executors.claude_resuming import resumable
from hyperchart._actions.agents.executors.claude_usage import Reports
from hyperchart._actions.agents.models import ALIASES, alias_variables, split_model
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.scratch import scratch_folder
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import CLAUDE_TOOLS, AgentSpec, read_options
from hyperchart._chart.tool_names import TOOLS
from hyperchart._values import Json, to_utf8

_OURS = f"mcp__{finish_server.NAME}__"
_FINISH = f"{_OURS}finish"
_NAMES = {
    "read": "Read",
    "ls": "Glob",
    "find": "Glob",
    "grep": "Grep",
    "write": "Write",
    "edit": "Edit",
    "bash": "Bash",
}
_FILE_TOOLS = {name: tool for tool, name in _NAMES.items() if tool != "bash"}
_DELEGATING = ("Agent", "Task")
_SIGN_INS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_")
_COMPLAINT_S = 0.35
"""Less than the shortest wait before a retry."""
_MIRROR_S = 5
"""How long a tool waits for its call to reach the stored session."""
_OWN_DELAY_MS = 1_000
"""Claude Code's first wait is shorter than this unless the provider asked for it."""


class ClaudeOptions(Struct, forbid_unknown_fields=True):
    command: list[str] = []
    """In place of the program that comes with the SDK."""
    env: dict[str, str] = {}
    permission_mode: Literal["dontAsk", "acceptEdits", "auto", "bypassPermissions"] = "dontAsk"
    setting_sources: tuple[Literal["user", "project", "local"], ...] = ("user",)


def check(agent: AgentSpec) -> Iterator[str]:
    options = read_options(agent, ClaudeOptions)
    if not shutil.which(program := _command(options)[0]):
        yield f"the program {program!r} is not installed"
    if agent.model and split_model(agent.model).provider not in (None, "anthropic"):
        yield f"the executor '{agent.executor}' runs only Anthropic's models, not {agent.model!r}"
    for name in agent.other_tools:
        if name.partition("(")[0] not in (*CLAUDE_TOOLS, *_NAMES.values()):
            known = ", ".join([*TOOLS, *sorted(CLAUDE_TOOLS)])
            yield f"the executor '{agent.executor}' has no tool {name!r}; it has {known}"
    env = {**os.environ, **options.env}
    home = env.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    # Whether a stored sign-in is good shows only at the first request.
    if not (
        options.command
        or os.path.isdir(home)
        or any(name.startswith(_SIGN_INS) and env[name] for name in env)
    ):
        yield "Claude Code has no key; set ANTHROPIC_API_KEY, or sign in with `claude`"


def _command(options: ClaudeOptions) -> list[str]:
    bundled = Path(sdk.__file__).parent / "_bundled" / "claude"
    return options.command or [str(bundled) if bundled.exists() else "claude"]


async def run(session: AgentSession) -> None:
    with scratch_folder() as scratch:
        await ClaudeConversation(session, Path(scratch)).hold()


class Store:
    """The SDK's session store. Keeping a session in the invocation's folder makes a copy of that a fork."""

    def __init__(self, session: AgentSession, reports: Reports) -> None:
        self._session = session
        self._reports = reports
        self._file = session.folder / "claude.jsonl"
        self.complaint: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """The provider's words, for an error that Claude Code means to retry. Only its session has them."""
        self._calls: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def conversation(self) -> list[Json]:
        """The stored entries, or none if no prompt is among them."""
        entries = transcript.read_transcript(self._file)[0]
        if any(entry.get("type") == "user" for entry in entries):
            return entries
        self._file.unlink(missing_ok=True)
        return []

    async def append(self, key: sdk.SessionKey, entries: list[Json]) -> None:
        if "subpath" not in key:
            for entry in entries:
                transcript.append_line(self._file, self._session.secrets.label(entry))
                if entry.get("subtype") == "api_error" and not self.complaint.done():
                    self.complaint.set_result(str(entry.get("error", {}).get("message", "")))
        for reply in (entry["message"] for entry in entries if entry.get("type") == "assistant"):
            if "subpath" in key:
                self._reports.hear_subagent(reply)
            for block in reply["content"]:
                if block["type"] == "tool_use":
                    self._calls[block["id"]].set()

    async def wait_for_call(self, id: str) -> None:
        """Claude Code stores its session with a delay, in which a crash would make it forget the call."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._calls[id].wait(), _MIRROR_S)

    async def load(self, key: sdk.SessionKey) -> list[Json] | None:
        """Nothing, so that the SDK leaves it to Claude Code to find the session; see `claude_resuming`."""
        return None


def _forbidden(agent: AgentSpec, name: str, arguments: Json) -> str | None:
    """What Claude Code's own rules would let through."""
    if name in _DELEGATING and set(agent.other_tools).isdisjoint(_DELEGATING):
        grants = [grant.partition("(") for grant in agent.other_tools]
        kinds = [
            kind.strip() for tool, _, rest in grants if tool in _DELEGATING for kind in rest[:-1].split(",")
        ]
        if "*" not in kinds and arguments.get("subagent_type") not in kinds:
            return f"You may start only these agents: {', '.join(kinds)}."
    return None


def _glob_root(folder: str, pattern: str) -> str:
    """The path below which all the matches lie."""
    if ".." in pattern:
        return os.path.join(folder, pattern)
    return os.path.join(folder, re.sub(r"[^/]*[*?[{].*", "", os.path.expanduser(pattern), flags=re.DOTALL))


def _reply(hook: str, **output: Json) -> Json:
    return {"hookSpecificOutput": {"hookEventName": hook, **output}}


class ClaudeConversation:
    def __init__(self, session: AgentSession, scratch: Path) -> None:
        self._session = session
        self._scratch = scratch
        self._reports = Reports(session)
        self._store = Store(session, self._reports)
        self._stderr: deque[str] = deque(maxlen=20)
        self._calls: set[str] = set()
        self._reset: dict[str, str] = {}
        self._cut_off = False
        """Whether the latest reply reached its token limit."""
        self._model = session.agent.model or "unknown"
        self._asking = False
        """Whether a request is under way of which nothing has come back."""

    async def hold(self) -> None:
        session = self._session
        earlier = await asyncio.to_thread(self._store.conversation)
        with resumable(earlier, session.workdir, session.command_env) as session_id:
            await self._hold(await asyncio.to_thread(self._options, session_id))

    async def _hold(self, options: sdk.ClaudeAgentOptions) -> None:
        session = self._session
        try:
            async with sdk.ClaudeSDKClient(options) as client:
                try:
                    for prompt in session.prompts(resumed=options.resume is not None):
                        await client.query(prompt)
                        await self._follow(client)
                finally:
                    # Left alone, it would go on with its turn while the SDK waits for it to exit.
                    self._reports.close()
                    if self._asking:
                        session.count_unanswered(self._model)
                    await clients.end_kept(session.records)
        except sdk.ClaudeSDKError as error:
            session.end(clients.crashed("Claude Code", "\n".join(self._stderr) or str(error)))

    def _options(self, resume: str | None) -> sdk.ClaudeAgentOptions:
        session, agent = self._session, self._session.agent
        options = read_options(agent, ClaudeOptions)
        prompt, environment = self._scratch / "prompt", session.environment
        command = environment.without_others(clients.kept(_command(options), session.records))
        launcher = clients.write_script(self._scratch / "claude", f'exec {shlex.join(command)} "$@"')
        prompt.write_bytes(to_utf8(session.system_prompt))
        granted = [*sorted({_NAMES[tool] for tool in session.access.tools}), *agent.other_tools]
        servers = finish_server.servers(session, session.finish, session.call_tool)
        hooks = {
            "PreToolUse": [sdk.HookMatcher(hooks=[self._before_tool], on_failure="block")],
            "PostToolBatch": [sdk.HookMatcher(hooks=[self._before_request])],
        }
        effort = {"off": None, "minimal": "low"}.get(agent.thinking or "off", agent.thinking)
        model = agent.model
        if model and model.removesuffix("[1m]") not in ALIASES:
            model = model.removeprefix("anthropic:").removeprefix("anthropic/")
        return sdk.ClaudeAgentOptions(
            cli_path=launcher,
            cwd=session.workdir,
            model=model,
            effort=cast(Any, effort),
            thinking={"type": "disabled"} if agent.thinking == "off" else None,
            system_prompt={"type": "preset", "preset": "claude_code"}
            if agent.append
            else {"type": "file", "path": str(prompt)},
            extra_args={"append-system-prompt-file": str(prompt)} if agent.append else {},
            tools=list(dict.fromkeys(name.partition("(")[0] for name in granted)),
            allowed_tools=[
                *granted,
                _FINISH,
                *(tool.name if tool.server else _OURS + tool.name for tool in session.tools),
            ],
            disallowed_tools=sorted(agent.denied_rules),
            permission_mode=options.permission_mode,
            setting_sources=list(options.setting_sources),
            mcp_servers={
                name: {"type": "sdk", "name": name, "instance": server} for name, server in servers.items()
            },
            strict_mcp_config=True,
            hooks=cast(Any, hooks),
            verbatim_prompts=True,
            include_partial_messages=True,
            max_buffer_size=clients.LINE_BYTES,
            resume=resume,
            session_store=cast(sdk.SessionStore, self._store),
            session_store_flush="eager",
            stderr=self._stderr.append,
            env={
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
                "ENABLE_TOOL_SEARCH": "false",
                # Or it repeats a broken stream as a request that shows no usage until the turn ends.
                "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
                # It never gets to retry, but only the notice that it means to holds the provider's delay.
                "CLAUDE_CODE_MAX_RETRIES": "1",
                **claude_errors.ENV,
                **alias_variables(environment.for_commands),
                **environment.added,
                **environment.for_claude_shell(self._scratch, session.sandbox),
            },
        )

    async def _follow(self, client: sdk.ClaudeSDKClient) -> None:
        """Until the turn ends."""
        session = self._session
        kind_of_error: str | None = None
        async for message in client.receive_messages():
            self._note_asking(message)
            if isinstance(message, sdk.StreamEvent):
                self._reports.hear(message.event)
                # After a broken stream it asks again within milliseconds, and calls no hook first.
                if self._reports.broke_off and not session.may_request():
                    self._asking = message.event["type"] == "message_stop"
                    return
                if message.parent_tool_use_id is None:
                    self._stream(message.event)
                    if self._stops_at(message.event):
                        return
            elif isinstance(message, sdk.AssistantMessage | sdk.UserMessage):
                kind_of_error = getattr(message, "error", None)
                if isinstance(message, sdk.UserMessage):  # It holds the results of tools.
                    await session.keep_files()
                if not isinstance(message.content, str) and not kind_of_error:
                    for block in message.content:
                        self._record(block, isinstance(message, sdk.AssistantMessage))
            elif isinstance(message, sdk.RateLimitEvent):
                if message.rate_limit_info.status == "rejected" and (
                    reset := message.rate_limit_info.resets_at
                ):
                    self._reset = {
                        "anthropic-ratelimit-unified-status": "rejected",
                        "anthropic-ratelimit-unified-reset": str(reset),
                    }
            elif isinstance(message, sdk.SystemMessage):
                if await self._is_the_end(message):
                    return
            elif isinstance(message, sdk.ResultMessage):
                self._reports.reconcile(message.model_usage or {})
                # After a few replies that were cut off, it ends the turn with an error of its own.
                if self._cut_off and (not message.is_error or kind_of_error == claude_errors.CUT_OFF):
                    session.excuse_turn(prompts.TOO_LONG)
                elif message.is_error:
                    words = message.result or "; ".join(message.errors or [message.subtype])
                    status = message.api_error_status or claude_errors.STATUSES.get(kind_of_error or "")
                    session.report(claude_errors.from_claude(words, status, self._reset))
                return
        session.end(clients.crashed("Claude Code", "\n".join(self._stderr)))

    def _note_asking(self, message: sdk.Message) -> None:
        if not isinstance(message, sdk.SystemMessage):
            self._asking &= isinstance(message, sdk.UserMessage)
        elif message.subtype == "init":
            self._model = f"anthropic:{message.data['model'].removesuffix('[1m]')}"
        elif message.subtype in ("status", "api_retry"):
            self._asking = message.data.get("status") == "requesting"

    def _stream(self, event: Json) -> None:
        if event["type"] == "message_start":  # The reply before it may have broken off.
            self._session.draft.discard()
        elif event["type"] == "content_block_delta" and event["delta"]["type"] == "text_delta":
            self._session.draft.add(event["delta"]["text"])

    def _stops_at(self, event: Json) -> bool:
        """Whether the action has failed by this event. Claude Code can go on with no hook being called."""
        session = self._session
        if event["type"] == "message_start":
            self._cut_off = False
            session.end_reply()
        elif event["type"] != "message_delta":
            return False
        elif (reason := event["delta"].get("stop_reason")) == "refusal":
            details = event["delta"].get("stop_details") or {}
            session.declined(
                "; ".join(filter(None, (details.get("explanation"), details.get("category"), reason)))
            )
        elif reason == "max_tokens" and not session.over:
            self._cut_off = True
            session.reply_cut_off()
        return session.failed

    async def _is_the_end(self, message: sdk.SystemMessage) -> bool:
        data = message.data
        if message.subtype == "compact_boundary":
            sizes = data.get("compact_metadata", {})
            self._session.compacted(sizes.get("pre_tokens"), sizes.get("post_tokens"))
        elif message.subtype == "api_retry" and data.get("error_status") not in (401, 403):
            status, delay = data.get("error_status"), data.get("retry_delay_ms", 0)
            headers = {"retry-after-ms": str(delay)} if delay >= _OWN_DELAY_MS else self._reset
            await asyncio.wait([self._store.complaint], timeout=_COMPLAINT_S)
            words = self._store.complaint.result() if self._store.complaint.done() else ""
            words = words or f"{status or 'no answer'}: {data.get('error')}"
            self._session.report(claude_errors.from_claude(words, status or 503, headers))
            return True
        return False

    def _record(self, block: sdk.ContentBlock, from_model: bool) -> None:
        record = self._session.record
        if isinstance(block, sdk.TextBlock) and from_model:
            record("text", text=block.text)
        elif isinstance(block, sdk.ThinkingBlock):
            record("thinking", text=block.thinking)
        elif isinstance(block, sdk.ToolUseBlock):
            self._record_call(block.id, block.name, block.input)
        elif isinstance(block, sdk.ToolResultBlock):
            content = block.content or ""
            text = (
                content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
            )
            if block.tool_use_id in self._calls:
                record("tool_result", id=block.tool_use_id, text=text, failed=bool(block.is_error))
            elif block.is_error:
                self._session.call_failed(text)

    def _record_call(self, id: str, name: str, arguments: Json) -> None:
        if name != _FINISH and id not in self._calls:
            self._calls.add(id)
            self._session.record("tool_call", id=id, name=name, arguments=arguments)

    async def _before_tool(self, call: Json, id: str | None, context: object) -> Json:
        session, name, arguments = self._session, call["tool_name"], call["tool_input"]
        self._record_call(call["tool_use_id"], name, arguments)
        refusal = "Your work is over." if session.over else _forbidden(session.agent, name, arguments)
        path = os.path.expanduser(str(arguments.get("file_path") or arguments.get("path") or "."))
        if name in _FILE_TOOLS:
            tool = "ls" if name == "Glob" and "find" not in session.agent.tools else _FILE_TOOLS[name]
            refusal = refusal or session.access.refusal(
                tool, _glob_root(path, arguments["pattern"]) if name == "Glob" else path
            )
        if refusal is None and name != _FINISH:
            try:
                arguments = await asyncio.to_thread(session.restored, _FILE_TOOLS.get(name), path, arguments)
            except Refused as refused:
                refusal = str(refused)
        if name == "Grep" and session.access.locate(path).is_dir():
            # It splits this at spaces, and of the globs that match a file the last one counts.
            globs = [arguments.get("glob") or "", *(f"!{pattern}" for pattern in ENV_FILES)]
            for hidden in session.access.hidden_in(path):
                globs.append("!**/" + re.sub(r"[^\w./-]", "?", str(hidden)))
            arguments = {**arguments, "glob": " ".join(globs).strip()}
        own = "bash" if name == "Bash" else _FILE_TOOLS.get(name)
        if refusal is None and own and await client_calls.holds(session, own, call["tool_input"]):
            refusal = approval.WAITING
        if refusal is None:
            # A subagent's session is not kept, and to forget a read does no harm.
            if name not in (_FINISH, "Read", "Glob", "Grep") and "agent_id" not in call:
                await self._store.wait_for_call(call["tool_use_id"])
            return {} if arguments == call["tool_input"] else _reply("PreToolUse", updatedInput=arguments)
        return _reply("PreToolUse", permissionDecision="deny", permissionDecisionReason=refusal)

    async def _before_request(self, batch: Json, id: str | None, context: object) -> Json:
        if "agent_id" in batch:
            # A subagent's usage comes with its stored reply.
            await asyncio.gather(
                *(self._store.wait_for_call(call["tool_use_id"]) for call in batch["tool_calls"])
            )
        # Hooks run beside the stream of messages, which may not have delivered this request's usage yet.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._reports.idle.wait(), 2)
        if not self._session.may_request():
            return {"continue_": False, "stopReason": "Hyperchart ended the turn."}
        notes = (prompts.TOO_LONG if self._cut_off else None, self._session.steering())
        if note := "\n\n".join(filter(None, notes)):
            return _reply("PostToolBatch", additionalContext=note)
        return {}
