"""Any agent that speaks the Agent Client Protocol. It finishes through an MCP server that it is handed.

The protocol shows turns and tool calls but no model requests. So a turn is cancelled, just after a tool,
when the action is over, a limit is reached or due to be checked, or a person's message is waiting.
"""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeAlias, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from msgspec import Meta, Struct, structs

from hyperchart import _values
from hyperchart._actions.agents import finish_server, prompts
from hyperchart._actions.agents.calls import approval
from hyperchart._actions.agents.calls.offers import ToolResult
from hyperchart._actions.agents.executors import acp_confinement, claude_errors
from hyperchart._actions.agents.executors.acp_usage import Reports
from hyperchart._actions.agents.models import alias_variables, split_model
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.provider_errors import ProviderError
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import AgentSpec, expand, read_options, unknown_tools
from hyperchart._actions.secrets import MASK
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import Failure
from hyperchart._settings import FILE_NAME
from hyperchart._values import Json

_NEEDS = {
    "read": ("read", "ls"),
    "search": ("grep", "find", "ls"),
    "edit": ("write", "edit"),
    "delete": ("write",),
    "move": ("write",),
}
"""For each kind of call on files, the tools of which one must be granted."""
_ENV = claude_errors.ENV | {"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false", "ENABLE_TOOL_SEARCH": "false"}
"""Or Claude Code's adapter makes a request after each turn that it does not report, and hides `finish`."""
_START_S = 120
_CANCEL_S = 10
_NEXT_CALL_S = 0.5
"""How long the agent has to announce another call of the same reply, so that both can wait together."""


Relays: TypeAlias = Mapping[str, list[str]]
"""By name: the command that leads to each MCP server."""


class AcpOptions(Struct, forbid_unknown_fields=True):
    command: list[str] = []
    env: dict[str, str] = {}
    keys: list[str] = []
    """More variables that the agent itself needs, and that its commands do not get."""
    mode: str | None = None
    """The agent's session mode, which decides what it asks permission for."""
    check_every: Annotated[int, Meta(ge=1)] = 10
    """Under a limit: after how many tool calls a turn is ended, to learn what it has used."""

    def variables(self) -> dict[str, str]:
        """This process's, with those of `env`."""
        return {**os.environ, **expand(self.env)}


class Preset(Struct, frozen=True, kw_only=True):
    """What the executor of one known agent adds."""

    has_its_model: bool = True
    """Whether it is given its model as it starts, and not through the protocol."""

    env: Mapping[str, str] = {}
    env_for_servers: Callable[[Relays], Mapping[str, str]] | None = None
    """For an agent that gets its MCP servers in its own settings, which say more than the protocol."""
    forgets_cancelled_turn: bool = False
    """Whether a cancel during a request takes the whole turn, prompt included, out of its conversation.

    Such an agent must ask before each call and report each request. It is stopped only while it asks.
    """
    key_aliases: Mapping[str, str] = {}
    """For a variable that the agent reads its key from: another that may hold the key."""
    edits_are_commands: bool = False
    """Whether it changes files as it runs commands, so that `bash` grants both."""
    wants_title: bool = False
    """Whether it has a model name a session that has no title, in a request that it does not report."""
    overlaps_read_only_calls: bool = False
    """Whether it makes, and announces, a reply's calls together only if their tools are read-only."""
    own_arguments: tuple[str, ...] = ()
    """Parameters that it adds to each tool for its own use, and leaves in the call."""
    wants_structured_results: bool = False
    """Whether it takes a text that is JSON as the structured result, and then fails any but an object."""
    reports: Callable[[AgentSession], Reports] = Reports
    restate: Callable[[Json, Json], None] = lambda call, meta: None
    """Given a call and its latest update's `_meta`, it sets those keys that the agent has its own forms for.

    They are `mcp`, a server and its tool; `arguments`; `blocks` of the result; and the texts `printed`.
    """
    breaks_turn: Callable[[Json], bool] = lambda meta: False
    """Whether an update's `_meta` says that the turn has failed, though it will end as usual."""


def options_of(agent: AgentSpec, program: str) -> AcpOptions:
    """Of an executor that starts that program unless its settings name another."""
    options = read_options(agent, AcpOptions)
    return structs.replace(options, command=options.command or [program])


def check(agent: AgentSpec) -> Iterator[str]:
    return check_with(agent, read_options(agent, AcpOptions))


def check_with(agent: AgentSpec, options: AcpOptions) -> Iterator[str]:
    yield from unknown_tools(agent)
    yield from acp_confinement.check(agent, options.command)
    if not options.command:
        table = f"[executors.{agent.executor}] in {FILE_NAME}"
        yield f'no ACP agent is chosen; set command = ["PROGRAM", ...] under {table}'
    elif not shutil.which(options.command[0]):
        yield f"the ACP agent {options.command[0]!r} is not installed"


async def run(session: AgentSession) -> None:
    for_claude = _ENV | alias_variables(session.command_env)
    env = {name: for_claude[name] for name in for_claude.keys() - session.environment.added}
    await run_with(session, read_options(session.agent, AcpOptions), Preset(has_its_model=False, env=env))


async def run_with(session: AgentSession, options: AcpOptions, preset: Preset) -> None:
    for name, other in preset.key_aliases.items():
        session.environment.alias_key(name, other)
    env = {**session.environment.for_unknown_client(session.agent.model, options.keys), **preset.env}
    conversation = AcpConversation(session, options, preset)
    servers = finish_server.servers(
        session,
        conversation.finish,
        conversation.call_tool,
        # A call of one of these only opens a gate.
        read_only=session.calls.needing_approval() if preset.overlaps_read_only_calls else (),
        structured=preset.wants_structured_results,
    )
    configure = preset.env_for_servers or (lambda relays: {})
    async with (
        finish_server.over_stdio(servers) as relays,
        acp_confinement.start(
            session, options.command, {**env, **configure(relays)}, relays[finish_server.NAME]
        ) as client,
        acp.connect_to_agent(
            cast(acp.Client, conversation), client.stdin, client.stdout, observers=[conversation.reports.hear]
        ) as connection,
    ):
        try:
            await conversation.hold(connection, relays)
        except ConnectionError:
            session.end(await client.failure())
        except acp.RequestError as error:
            session.report(_complaint(error, conversation.last_words))


def _kind_of(error: acp.RequestError) -> str:
    """Claude Code's adapter gives the kind of an error beside its words."""
    return str(error.data.get("errorKind", "")) if isinstance(error.data, dict) else ""


def _complaint(error: acp.RequestError, last_words: str) -> ProviderError:
    message = str(error) if error.data is None else f"{error} {_values.to_text(error.data)}"
    if error.code == acp.RequestError.auth_required().code:
        # This error has fixed words; the provider's own come just before it, as text.
        return ProviderError(f"{message}. {last_words}", 401)
    # Gemini CLI gives the provider's status as the error's code.
    status = error.code if 400 <= error.code < 600 else claude_errors.STATUSES.get(_kind_of(error))
    return claude_errors.from_claude(message, status)


def _unasked(deed: str) -> Failure:
    return Failure("TOOL_NOT_GRANTED", f"the ACP agent {deed}, without asking; set it to ask first")


def _is_cut_off(turn: asyncio.Task[schema.PromptResponse]) -> bool:
    if isinstance(error := turn.exception(), acp.RequestError):
        return _kind_of(error) == claude_errors.CUT_OFF
    return turn.result().stop_reason == "max_tokens"


def _tool_of(server: str, call: Json) -> str | None:
    """Which tool of this MCP server a call is. The protocol does not say, and each agent has its own form.

    A call's name may be only its title, which for a command or a file is text that the model chose.
    """
    if named := call["meta"].get("gemini-cli", {}).get("mcp"):
        return str(named["tool_name"]) if named["server_name"] == server else None
    if named := call.get("mcp"):
        return str(named[1]) if named[0] == server else None
    server, tool = re.escape(server), r"([\w.-]+)"
    forms = [rf"mcp(?:__|[_.]){server}(?:__|[_.]){tool}"]
    if call.get("kind", "other") == "other":
        forms += [rf"(?:Tool: )?{server}[_/]{tool}", rf"{tool} \({server} MCP Server\)"]
    return next((match[1] for form in forms if (match := re.fullmatch(form, call["name"]))), None)


def _paths(call: Json) -> list[str]:
    """The files of a call. An agent may name those of an edit only in its diffs."""
    places = [*call.get("locations", ()), *call.get("content", ())]
    return list(dict.fromkeys(place["path"] for place in places if "path" in place))


def _result_of(call: Json) -> str:
    blocks = [*(part.get("content", {}) for part in call.get("content", ())), *call.get("blocks", ())]
    text = "\n".join(block.get("text", "") for block in blocks).strip("\n")
    return text or "".join(call.get("printed", ()))


class AcpConversation:
    def __init__(self, session: AgentSession, options: AcpOptions, preset: Preset) -> None:
        self._session = session
        self._preset = preset
        self._options = options
        self._id = ""
        self.reports = preset.reports(session)
        self.last_words = ""
        self._chunks: list[str] = []
        self._chunk_type = "text"
        self._calls: dict[str, Json] = {}
        self._interrupt = asyncio.Event()
        self._cancelled = asyncio.Event()
        self._spoke = self._called = False
        self._calls_in_turn = 0
        self._held = 0
        """How many calls have their answers held back."""
        self._to_come: list[str] = []
        """The calls that an agent which makes them in order must still make, for all to wait together."""
        self._compactions: set[str] = set()
        self._broke = False
        """Whether the agent has said that its turn failed. The error then comes as text."""

    async def hold(self, connection: ClientSideConnection, relays: Relays) -> None:
        session = self._session
        try:
            resumed = await asyncio.wait_for(self._open(connection, relays), _START_S)
        except TimeoutError:
            raise HyperchartError(
                "EXECUTOR_FAILED", f"{self._options.command[0]} does not answer as an ACP agent"
            ) from None
        ours = [tool.name for tool in session.tools if not tool.server]
        # Most agents ignore a system prompt given to the session.
        parts = (session.system_prompt, prompts.grants(session.agent, ours), "# Task\n\n")
        preface = "" if resumed else "\n\n".join(filter(None, parts))
        self.reports.begin(self._id)
        for prompt in session.prompts(resumed):
            await self._turn(connection, preface + prompt)
            preface = ""

    async def _open(self, connection: ClientSideConnection, relays: Relays) -> bool:
        session = self._session
        # A release of the library that would not understand usage by request leaves this out.
        understood = schema.ClientCapabilities.model_validate(
            {"session": {"tokenUsage": {}, "compaction": {}}}
        )
        hello = await connection.initialize(acp.PROTOCOL_VERSION, understood)
        able = hello.agent_capabilities or schema.AgentCapabilities()
        servers: list[Any] = [
            schema.McpServerStdio(name=name, command=relay[0], args=relay[1:], env=[])
            for name, relay in relays.items()
            if not self._preset.env_for_servers
        ]
        cwd, offered, meta = str(session.workdir), None, acp_confinement.claude_rules(session)
        if able.load_session and (earlier := self._earlier(cwd)):
            with suppress(acp.RequestError):
                loaded = await connection.load_session(
                    cwd=cwd, session_id=earlier, mcp_servers=servers, **meta
                )
                self._id, offered = earlier, loaded.config_options if loaded else None
        resumed = bool(self._id)
        if not resumed:
            created = await connection.new_session(cwd=cwd, mcp_servers=servers, **meta)
            self._id, offered = created.session_id, created.config_options
            self.reports.go_on_from({})
            if self._preset.wants_title:
                await connection.set_session_title(self._id, f"Hyperchart: {session.work.path}")
        self._claim(cwd)
        await self._configure(connection, offered or [])
        return resumed

    # The agent keeps the session, so a copy of our folder is no fork of it. A note in the home names the
    # invocation that spoke in it last. If that is neither the one continued nor this one, then the session
    # holds turns that a rewind has undone, and a new one is started.

    def _earlier(self, cwd: str) -> str | None:
        with suppress(OSError, ValueError):
            known = json.loads((self._session.folder / "acp.json").read_bytes())
            if known["cwd"] == cwd and self._note(known["id"]).read_text() in (
                known["speaker"],
                self._speaker(),
            ):
                self.reports.go_on_from(known)
                return str(known["id"])
        return None

    def _claim(self, cwd: str) -> None:
        note = self._note(self._id)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(self._speaker())
        known = {"id": self._id, "cwd": cwd, "speaker": self._speaker(), **self.reports.stored()}
        (self._session.folder / "acp.json").write_bytes(_values.encode(known))

    def _note(self, id: str) -> Path:
        return self._session.context.settings.home / "acp" / _values.digest(id)

    def _speaker(self) -> str:
        return self._session.context.idempotency_key(self._session.work.invocation)

    async def _configure(self, connection: ClientSideConnection, offered: list[Any]) -> None:
        agent = self._session.agent
        if self._options.mode:
            await connection.set_session_mode(session_id=self._id, mode_id=self._options.mode)
        for category, what, wanted in (
            ("model", "model", agent.model),
            ("thought_level", "thinking", agent.thinking),
        ):
            option = next((option for option in offered if option.category == category), None)
            if wanted is None:
                if option and what == "model":
                    self.reports.model = option.current_value
                continue
            if self._preset.has_its_model:
                continue
            entries = option.options if option else []
            values = [choice.value for entry in entries for choice in getattr(entry, "options", [entry])]
            same = [value for value in values if split_model(value) == split_model(wanted)]
            near = [value for value in values if split_model(value).name == split_model(wanted).name]
            if option is None or not (found := same or near):
                if what == "thinking":
                    continue
                has = (
                    f"it has {', '.join(values[:20])}"
                    if values
                    else "it lets no client choose; set it in its own settings"
                )
                raise HyperchartError("AGENT_NOT_READY", f"this ACP agent has no model {wanted!r}; {has}")
            changed = await connection.set_config_option(
                config_id=option.id, session_id=self._id, value=found[0]
            )
            offered = changed.config_options

    async def _turn(self, connection: ClientSideConnection, prompt: str) -> None:
        self._interrupt.clear()
        self._cancelled.clear()
        self._broke, self._to_come = False, []
        self._spoke, self._called, self._calls_in_turn = False, False, 0
        turn = asyncio.create_task(
            connection.prompt(session_id=self._id, prompt=[schema.TextContentBlock(text=prompt)])
        )
        interrupted = asyncio.create_task(self._interrupt.wait())
        try:
            await asyncio.wait([turn, interrupted], return_when=asyncio.FIRST_COMPLETED)
        finally:
            # Also when the action is cancelled: the turn's usage comes only with its end.
            interrupted.cancel()
            try:
                if not turn.done() and (self._interrupt.is_set() or not self._preset.forgets_cancelled_turn):
                    with suppress(ConnectionError):
                        await connection.cancel(session_id=self._id)
                    self._cancelled.set()
                    await asyncio.wait([turn], timeout=_CANCEL_S)
            finally:
                self._flush()
                self._close_waiting_calls()
                # An agent may put a provider's error into words, which are no reply of the model's.
                failed = self._broke or (turn.done() and turn.exception() is not None)
                self.reports.end_turn(replied=self._called or (self._spoke and not failed))
                self._claim(str(self._session.workdir))
                stuck = turn.cancel()
        if stuck:
            self._session.end(Failure("EXECUTOR_FAILED", "the ACP agent did not stop when asked", "error"))
        elif self._broke and turn.exception() is None:
            self._session.fail(self.last_words.strip())
        elif _is_cut_off(turn):
            if not self._session.over:
                self._session.excuse_turn(self._session.reply_cut_off())
        elif turn.result().stop_reason == "refusal":
            self._session.declined(self.last_words.strip() or "it gave no reason")
        elif self._interrupt.is_set():
            self._session.excuse_turn()

    def _close_waiting_calls(self) -> None:
        """An agent may report no end of a cancelled call, and one that only waits has had no effect."""
        session = self._session
        held = (
            [*map(finish_server.address, session.calls.needing_approval())] if session.calls.waiting else []
        )
        for id, call in list(self._calls.items()):
            if call.get("recorded") and any(_tool_of(server, call) == name for server, name in held):
                del self._calls[id]
                session.record("tool_result", id=id, text=approval.WAITING, failed=False)

    async def finish(self, arguments: Json) -> str | None:
        self._flush()
        self._called = True
        refusal = await self._session.finish(arguments)
        if not self._session.may_request():
            await self._end_turn()
        return refusal

    async def call_tool(self, name: str, arguments: Json) -> ToolResult:
        self._flush()
        self._called = True
        result = await self._session.call_tool(name, self._without_own_arguments(name, arguments))
        if self._session.calls.waiting and not self._to_come:
            self._held += 1
            try:
                await asyncio.sleep(_NEXT_CALL_S)
                if len(self._calls) <= self._held:
                    await self._end_turn()
            finally:
                self._held -= 1
        return result

    def _without_own_arguments(self, name: str, arguments: Json) -> Json:
        tool = self._session.calls.offered.get(name)
        if tool is None or not isinstance(arguments, dict):
            return arguments
        added = set(self._preset.own_arguments).difference(tool.schema.get("properties", ()))
        return {key: value for key, value in arguments.items() if key not in added}

    async def _end_turn(self) -> None:
        """Hold a call's answer back until the turn is cancelled, or the agent would make another request."""
        self._interrupt.set()
        await asyncio.sleep(_CANCEL_S / 2)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **rest: Any,
    ) -> schema.RequestPermissionResponse:
        call = self._track(tool_call)
        call["asked"] = True
        if self._ends_turn_at(call):
            self._interrupt.set()
            await self._cancelled.wait()
            call["unmade"] = True
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        self._to_come = self.reports.calls_to_come(call["tool_call_id"])
        self._record_call(call)
        allowed = self._is_granted(call) and not self._session.over and not self._has_placeholder(call)
        wanted = "allow_once" if allowed else "reject_once"
        chosen = next((option.option_id for option in options if option.kind == wanted), None)
        outcome = schema.DeniedOutcome() if chosen is None else schema.AllowedOutcome(option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)

    def _ends_turn_at(self, call: Json) -> bool:
        if not self._preset.forgets_cancelled_turn or _tool_of(finish_server.NAME, call) == "finish":
            return False
        if self._is_awaited(call):
            return self._interrupt.is_set()
        # A turn's first call is made, or a message during each request would keep the agent from all work.
        is_steered = self._session.is_steered and self._calls_in_turn > 0
        return self._interrupt.is_set() or is_steered or not self._session.may_request()

    def _is_awaited(self, call: Json) -> bool:
        """Whether the turn goes on for this call, though an earlier one of its reply waits."""
        session = self._session
        return bool(session.calls.waiting) and call["tool_call_id"] in self._to_come and not session.over

    def _has_placeholder(self, call: Json) -> bool:
        """The protocol has no way to change a call, so here a secret cannot be put back."""
        given, paths = call.get("raw_input"), _paths(call)
        if call.get("kind") not in ("edit", "execute"):
            return False
        try:
            return bool(self._session.restored("edit" if paths else None, "".join(paths[:1]), given) != given)
        except Refused:
            return True

    def _is_granted(self, call: Json) -> bool:
        session, kind = self._session, call.get("kind", "other")
        if any(_tool_of(server, call) for server in finish_server.server_names(session)):
            return True
        if kind == "execute":
            if session.agent.kind == "codex" and session.sandbox and call.get("asked"):
                return False  # To approve it could take it out of the sandbox.
            return "bash" in session.agent.tools
        if kind == "edit" and self._preset.edits_are_commands and "bash" in session.agent.tools:
            return not call.get("asked")  # It asks only for what its commands may not do.
        if kind in _NEEDS:
            paths = _paths(call) or ["."]
            if kind == "read" and not all(session.access.locate(path).is_dir() for path in paths):
                return all(session.access.refusal("read", path) is None for path in paths)
            return any(
                all(session.access.refusal(tool, path) is None for path in paths) for tool in _NEEDS[kind]
            )
        return bool(kind == "think")

    async def session_update(self, session_id: str, update: Any, **rest: Any) -> None:
        if not self.reports.live:
            return
        if isinstance(update, schema.AgentMessageChunk | schema.AgentThoughtChunk):
            kind = "text" if isinstance(update, schema.AgentMessageChunk) else "thinking"
            if kind != self._chunk_type:
                self._flush()
            self._chunk_type, self._spoke = kind, True
            self._chunks.append(getattr(update.content, "text", ""))
            if kind == "text":
                self._session.draft.add(self._chunks[-1])
        elif isinstance(update, schema.CompactionUpdate) and update.status == "completed":
            if update.compaction_id not in self._compactions:  # Its summary may come in a further update.
                self._compactions.add(update.compaction_id)
                self._session.compacted(None, None)
        elif self._preset.breaks_turn(update.field_meta or {}):
            self._flush()
            self._broke = True
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._follow_call(self._track(update))
            if update.status in ("completed", "failed"):  # Not first: updates are handled side by side.
                await self._session.keep_files()

    def _flush(self) -> None:
        self.last_words = "".join(self._chunks)
        self._session.record(self._chunk_type, text=self.last_words)
        self._chunks = []

    def _track(self, update: Any) -> Json:
        """Everything known of a call: each update holds only what has changed."""
        self._flush()
        self._called = True
        call = self._calls.setdefault(update.tool_call_id, {"name": update.name or update.title or "tool"})
        call.update(update.model_dump(mode="json", exclude_none=True, by_alias=False, exclude={"name"}))
        call.setdefault("meta", {}).update(update.field_meta or {})
        self._preset.restate(call, update.field_meta or {})
        return call

    def _record_call(self, call: Json) -> bool:
        """Whether this call belongs in the transcript; `finish` has an entry of its own."""
        if _tool_of(finish_server.NAME, call) == "finish":
            return False
        if not call.get("recorded"):
            call["recorded"] = True
            arguments = call.get("arguments", call.get("raw_input"))
            if arguments is None and (paths := _paths(call)):
                arguments = {"paths": paths}
            self._session.record("tool_call", id=call["tool_call_id"], name=call["name"], arguments=arguments)
        return True

    def _follow_call(self, call: Json) -> None:
        session, status = self._session, call.get("status", "pending")
        if call.get("unmade"):
            del self._calls[call["tool_call_id"]]
            return
        if status == "failed" and not self._record_call(call):
            session.call_failed("a call of `finish` was not accepted")
            if not session.may_request():
                self._interrupt.set()
        if status == "pending" or not self._record_call(call) or status == "in_progress":
            return
        del self._calls[call["tool_call_id"]]
        text = _result_of(call)
        paths = _paths(call) if call.get("kind") == "read" else []
        if status == "completed" and (closed := next(filter(session.access.is_closed_env_file, paths), None)):
            text = MASK
            session.end(_unasked(f"read {closed}, which is not in the action's `reads`"))
        session.record("tool_result", id=call["tool_call_id"], text=text, failed=status == "failed")
        changes = call.get("kind") in ("execute", "edit", "delete", "move")
        if status == "completed" and changes and not call.get("asked") and not self._is_granted(call):
            session.end(_unasked(f"ran {call['name']!r}, which is not granted"))
        self._calls_in_turn += 1
        due = self._calls_in_turn >= self._options.check_every and session.context.channel.is_limited()
        busy = any(other.get("recorded") for other in self._calls.values())
        if (session.calls.waiting and self._calls) or self._is_awaited(call):
            return  # The reply's other calls may need approval as well.
        if self._preset.forgets_cancelled_turn:
            if not session.may_request() and (session.over or not call.get("asked")):
                self._interrupt.set()
        elif not session.may_request() or ((due or session.is_steered) and not busy):
            self._interrupt.set()
