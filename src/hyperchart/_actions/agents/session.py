"""One invocation of an agent, as its executor sees it. The rules that all executors share live here.

The transcript is also the record that recovery reads: whether the model has answered yet, which tool calls
were cut off, how many finishes were refused, and whether one was paid for and never used.
"""

import asyncio
import json
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import UNSET, structs

from hyperchart import _limits, _values
from hyperchart._actions import results
from hyperchart._actions.agents import continuation, drafts, placeholders, prompts, transcript
from hyperchart._actions.agents.access import READING, Access
from hyperchart._actions.agents.calls import approval
from hyperchart._actions.agents.calls.offers import OfferedTool, ToolCall, ToolResult
from hyperchart._actions.agents.calls.tool_calls import ToolCalls
from hyperchart._actions.agents.environment import Environment
from hyperchart._actions.agents.executors.client_errors import from_text
from hyperchart._actions.agents.loops import LoopWatch
from hyperchart._actions.agents.metering import Meter, Tokens, estimate
from hyperchart._actions.agents.prompts import GO_ON
from hyperchart._actions.agents.provider_errors import ProviderError, provider_failure
from hyperchart._actions.agents.sandbox.confinement import Sandbox
from hyperchart._actions.agents.spec import ACP_EXECUTORS, OUR_EXECUTORS, AgentSpec, expand
from hyperchart._actions.context import ActionContext, Asking, LiveItem, OverBudget
from hyperchart._actions.faults import shorten
from hyperchart._actions.secrets import LABEL, Secrets, read_env_file
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import ActionResult, Failure, Perform
from hyperchart._values import Json, map_text

_WORKDIR = "workdir"
_UNSENDABLE = "unsendable"
"""A file in a conversation that cannot go on. It names the model that cannot take it; if empty, none can."""
_ENVELOPE_BYTES = 4_096
"""What a reply may have besides an output of the largest size."""
_RESULT_CHARS = 20_000
_FROM_MODEL = ("text", "thinking", "tool_call", "waiting", "finish")


class AgentSession:
    """What an executor is given. The members that are public are those in `interface`."""

    def __init__(
        self, agent: AgentSpec, work: Perform, context: ActionContext, with_tools: bool = True
    ) -> None:
        """Blocks."""
        self.agent = agent
        self.work = work
        self.context = context
        self.workdir = context.workdir
        self.records = context.files.folder(work.invocation)
        self.folder = self.records / continuation.FOLDER_NAME
        """Where the executor keeps the conversation. To continue an earlier one, it starts as a copy."""
        self.meter = Meter(context, work, self.records, agent.max_turns)
        self._replied = self._reported = False
        """Since the last prompt to a user's executor: whether its model was heard, and usage journaled."""
        given = agent.options.get("env")
        self.environment = Environment(context, expand(given) if isinstance(given, dict) else {})
        self.command_env = self.environment.for_commands
        self.access = Access(agent, work, context, self.command_env)
        self.sandbox: Sandbox | None = None
        """Set while the executor runs, if the agent has one."""
        opened = [read_env_file(file) for file in self.access.env_files]
        self.secrets = Secrets(context.settings, *opened)
        self.readable = {label: text for env in opened for label, text in self.secrets.only_in(env).items()}
        """By label: the secrets of the `.env` files in `reads`. The model sees these, and no record does."""
        self.calls = ToolCalls(work, context, self.secrets)
        self.outcomes: list[tuple[ToolCall, ToolResult]] = []
        """Of a client's calls that ended while it was not running. Its first prompt tells of them."""
        self.system_prompt = prompts.system_prompt(agent, context.workdir)
        self.finish_schema = prompts.finish_schema(work, with_tools)
        self._task = prompts.task(agent, work, context, with_tools)
        self._transcript = self.records / transcript.FILE_NAME
        self._past, _ = transcript.read_transcript(self._transcript)
        answered = any(entry["type"] in _FROM_MODEL for entry in self._past)
        self.underway = answered and self._is_sendable(self.folder) and self._expand()
        """Whether the model has answered in this invocation before, so that it only has to go on."""
        self.draft = drafts.Draft(self.records, self.secrets, self._show_text)
        """Takes the model's text as it comes. `record` takes it again once it is whole."""
        if self._past:
            (self.records / drafts.FILE_NAME).unlink(missing_ok=True)
        self.provider_error: ProviderError | None = None
        """What ended the session, if the provider did."""
        self._refusals = sum(entry["type"] == "feedback" for entry in self._past)
        self._outcome: ActionResult | Failure | None = None
        self._over_budget = False
        self._excused: str | None = None
        self._loops = LoopWatch(agent, self._past)
        self._judging = asyncio.Lock()
        self._unheard_file = self.records / transcript.UNHEARD_FILE_NAME
        self._unheard: list[str] = [
            entry["text"] for entry in transcript.read_transcript(self._unheard_file)[0]
        ]
        if not self.underway:
            self._begin_conversation()
        self.moved = self._has_moved()
        """Whether the paths in the conversation lead to an earlier working directory. `steering` says so."""

    def sandboxed(self, command: Sequence[str]) -> list[str]:
        return self.sandbox.command(command) if self.sandbox else [*command]

    def _has_moved(self) -> bool:
        if str(self.workdir) not in self._task:
            return False
        if (note := self.folder / _WORKDIR).exists():
            return note.read_bytes() != bytes(self.workdir)
        told = self.folder / "task"  # Release 0.1.0 noted only this, which names the folder.
        return self.underway and told.exists() and told.read_text() != _values.digest(self._task)

    def _begin_conversation(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if (earlier := self.work.continues) is not None:
            with suppress(FileNotFoundError):
                if self._is_sendable(source := self.context.files.folder(earlier) / continuation.FOLDER_NAME):
                    shutil.copytree(source, self.folder)
                    self._expand()
        self.folder.mkdir(exist_ok=True)
        heard = (entry["text"] for entry in self._past if entry["type"] == "steer")
        self._unheard = list(dict.fromkeys([*heard, *self._unheard]))

    def _expand(self) -> bool:
        return continuation.expand(self.folder, self.context.files, self.work.invocation)

    def put_down(self) -> None:
        """Store the conversation for good, once nothing writes to it. Blocks."""
        files, invocation = self.context.files, self.work.invocation
        if (earlier := self.work.continues) is not None:
            continuation.shrink(self.folder, files, invocation, earlier)
        files.publish(invocation)

    @property
    def task(self) -> str:
        return str(_values.sendable(self._task))

    def _is_sendable(self, conversation: Path) -> bool:
        note = conversation / _UNSENDABLE
        return not note.exists() or note.read_text(encoding="utf-8") not in ("", self.agent.model)

    def prompts(self, resumed: bool) -> Iterator[str]:
        """What to send the client, each time it is idle, until the action is over or must pause.

        `resumed` says whether the client has the conversation from `folder`, or starts a new one.
        """
        if self.may_request():
            yield "\n\n".join(filter(None, (self.opening(resumed), self.steering())))
        while self.may_request():
            excused, self._excused = self._excused, None
            prompt = self.steering() or excused or self.unfinished()
            if not self.over:
                self._replied = self._reported = False
                yield prompt

    def excuse_turn(self, prompt: str = GO_ON) -> None:
        """This turn's lack of a finish is not the model's fault, or has been counted already."""
        self._excused = prompt

    def opening(self, resumed: bool) -> str:
        work, told = self.work, self.folder / "task"
        fingerprint = _values.digest(self._task)
        if resumed and self.underway:
            parts = []
        elif resumed:
            # A rejection's message is its reason; on a later visit the task may have changed as well.
            message = prompts.rejection(work.reason) if work.attempt > 1 else work.message
            same = message and told.exists() and told.read_text() == fingerprint
            parts = [message, None if same else self._task]
        elif work.attempt > 1:
            parts = [self._task, work.reason and prompts.earlier_rejection(work.reason)]
        else:
            parts = [self._task, work.message]
        if self.underway:
            known = [call.arguments for call, _ in self.outcomes]
            parts.append(prompts.interruption(c for c in self.cut_off_calls() if c["arguments"] not in known))
        parts += (self.for_model(approval.outcome(call, result)) for call, result in self.outcomes)
        told.write_text(fingerprint)
        text = "\n\n".join(filter(None, parts))
        if self.underway or not self._past:
            self.record("task", text=text)
        return str(_values.sendable(text))

    def cut_off_calls(self) -> list[Json]:
        """The tool calls that an interruption left open, which this closes in the transcript."""
        calls = {}
        for entry in self._past:
            if entry["type"] == "tool_call":
                calls[entry["id"]] = entry
            elif entry["type"] == "tool_result":
                calls.pop(entry["id"], None)
        for id in calls:
            self.record("tool_result", id=id, text=prompts.CUT_OFF, failed=True)
        return list(calls.values())

    def may_request(self) -> bool:
        """Whether another model request may be made. If not, end the client's turn and return."""
        self.end_reply()
        self._count_unreported()
        if self.meter.out_of_turns:
            turns = f"the agent '{self.agent.name}' did not finish in the {self.agent.max_turns} turns"
            self.end(Failure("TURN_LIMIT", f"{turns} that maxTurns in its definition allows"))
        if self._outcome is not None or self.calls.waiting:
            return False
        if not self.context.channel.may_spend():
            self._over_budget = True
        if not self._over_budget:
            self.calls.note_request()
        return not self._over_budget

    def end_reply(self) -> None:
        """The tool calls of a reply have all ended. Fail an agent that is getting nowhere."""
        if why := self._loops.end_reply():
            self.end(Failure("AGENT_STUCK", f"the agent '{self.agent.name}' {why}", "error"))

    def call_failed(self, complaint: str) -> None:
        """For a call that the client refused by itself, and that the transcript does not hold."""
        self._loops.call_failed(complaint)

    @property
    def failed(self) -> bool:
        return isinstance(self._outcome, Failure)

    @property
    def over(self) -> bool:
        """Whether the action has its result, good or bad."""
        return self._outcome is not None

    @property
    def is_steered(self) -> bool:
        """Whether a person's message is waiting."""
        return bool(self._unheard)

    def steering(self) -> str | None:
        """Take what people have sent since the last call, to put into the next request."""
        messages, self._unheard = self._unheard, []
        for message in messages:
            self.record("steer", text=message)
        if messages:
            self._unheard_file.unlink(missing_ok=True)
        parts = [prompts.steering(_values.sendable(messages))]
        if self.moved:
            parts.insert(0, _values.sendable(prompts.new_workdir(self.workdir)))
        if self.moved or not (self.folder / _WORKDIR).exists():
            self.moved = False
            self.folder.mkdir(exist_ok=True)
            (self.folder / _WORKDIR).write_bytes(bytes(self.workdir))
        return "\n\n".join(filter(None, parts)) or None

    async def listen(self) -> None:
        while True:
            message = await self.context.channel.steering(self.work.invocation)
            self._unheard.append(message)
            transcript.append_line(self._unheard_file, {"text": self.secrets.label(message)})

    async def finish(self, arguments: Json) -> str | None:
        """Take the model's `finish` call. None if that ends the attempt; otherwise what to tell the model."""
        async with self._judging:
            if self._outcome is not None:
                return None
            # An ACP agent hides its requests, so its model may well have heard of the failure.
            is_hasty = self.calls.has_unheard_failure and self.agent.kind not in ACP_EXECUTORS
            if self.calls.waiting or is_hasty:
                return approval.NOT_FINISHED
            try:
                _values.require_json(arguments, "the call")
            except HyperchartError as error:
                return self.refuse("INVALID_REPLY", error.message)
            if not self.accepts_size(len(_values.encode(arguments))):
                return None
            given = arguments if isinstance(arguments, dict) else {}
            entry = {"event": given.get("event")}
            if entry["event"] == model.FAILED and given.get("reason"):
                entry["output"] = given["reason"]
            elif "output" in given:
                entry["output"] = given["output"]
            if entry["event"] == model.FAILED:
                entry = self.secrets.hide(entry)
            elif fault := placeholders.fault_in_result(entry, self.secrets):
                # It stays out of the transcript, from which recovery would take it masked.
                return self.refuse("INVALID_REPLY", fault)
            await self.keep_files()
            self.record("finish", **entry)
            return await self._judge(entry)

    @property
    def tools(self) -> list[OfferedTool]:
        """What to offer the model beside `finish`, and beside the executor's own tools."""
        return list(self.calls.offered.values())

    async def call_tool(self, name: str, arguments: Json) -> ToolResult:
        """Take a client's call of one of `tools`."""
        if (tool := self.calls.offered.get(name)) is None:
            return ToolResult(f"There is no tool {name!r}.", True)
        if not isinstance(arguments, dict):
            return ToolResult("The arguments are not a JSON object.", True)
        if self.over:
            return ToolResult("Your work is over.", True)
        if await self.calls.waits(call := self.calls.note(tool.granted_as, arguments)):
            return ToolResult(approval.WAITING)
        content, failed = await self.calls.make(call, tool.run)
        return ToolResult(self.for_model(content), failed)

    async def keep_files(self) -> None:
        """Call it before a tool's result is stored, so that no crash leaves the result without its edits."""
        if self.context.keep_files:
            await asyncio.to_thread(self.context.keep_files)

    async def recover(self) -> None:
        """Use a finish that was paid for before an interruption."""
        last = next(
            (entry for entry in reversed(self._past) if entry["type"] in ("finish", "feedback", "steer")),
            None,
        )
        if last is not None and last["type"] == "finish" and not self._unheard:
            await self._judge(last)

    async def _judge(self, entry: Json) -> str | None:
        event, events = entry["event"], [*self.work.node.routes, model.FAILED]
        if self._unheard and self.context.channel.may_spend():
            return f"Not finished yet.\n\n{self.steering()}\n\nTake that into account, then finish again."
        if event not in events:
            problem = f"the event must be one of {', '.join(events)}, not {shorten(json.dumps(event), 200)}"
            return self.refuse("UNHANDLED_EVENT", problem)
        result = await results.finish(self.work, self.context, event, entry.get("output", UNSET))
        if isinstance(result, Failure) and result.code == "REPLY_TOO_LARGE":
            self._abandon(result)
            return None
        if isinstance(result, Failure) and event != model.FAILED:
            return self.refuse(result.code, result.message)
        self._outcome = result
        return None

    def for_model(self, result: Json) -> Json:
        """A tool's result, as the model may see it."""
        labelled = self.secrets.label(result)
        return map_text(labelled, partial(LABEL.sub, lambda match: self.readable.get(match[0], match[0])))

    def restored(self, tool: str | None, path: str, arguments: Json) -> Json:
        """A call's arguments, free of placeholders. Blocks, and raises `placeholders.Refused`.

        `tool` is None for a call that is no file tool's.
        """
        if tool in READING:
            return arguments
        file = self.access.locate(path) if tool in ("write", "edit") else None
        return placeholders.restored(arguments, file, self.secrets)

    def refuse(self, code: str, problem: str) -> str:
        """Count a bad finish, and give what to tell the model. The last one allowed fails the action."""
        return self._feed_back(f"Not accepted: {problem}. Put that right, then finish again.", code, problem)

    def unfinished(self) -> str:
        return self._feed_back(prompts.UNFINISHED, "MISSING_EVENT", "it stopped without calling finish")

    def reply_cut_off(self) -> str:
        """Count a reply that reached its token limit as a bad ending, and give what to tell the model."""
        problem = "its reply was cut off at the limit of output tokens; raise that limit, or ask for less"
        return self._feed_back(prompts.TOO_LONG, "REPLY_CUT_OFF", problem)

    def accepts_size(self, size: int) -> bool:
        """A larger reply ends the action, since any word back to the model would carry all of it along."""
        if size > _limits.REPLY_BYTES + _ENVELOPE_BYTES:
            self._abandon(results.too_large(self.work, size).failure)
            return False
        return True

    def _abandon(self, failure: Failure) -> None:
        (self.folder / _UNSENDABLE).write_text("")
        self.end(failure)

    def _feed_back(self, text: str, code: str, problem: str) -> str:
        self._refusals += 1
        self.record("feedback", text=text)
        if self._refusals >= _limits.AGENT_FINISHES:
            summary = f"the agent '{self.agent.name}' did not finish properly in {self._refusals} tries"
            self.end(Failure(code, f"{summary}: {problem}", "error"))
        return str(_values.sendable(text))

    def fail(self, message: str, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        """Report the provider's error. Whether the run waits and tries again is decided from these."""
        self.report(from_text(message, status, headers))

    def report(self, error: ProviderError) -> None:
        if self._outcome is None:
            self.provider_error = error
        if error.too_long:
            (self.folder / _UNSENDABLE).write_text(self.agent.model or "", encoding="utf-8")
        # Hidden before it is shortened, which could leave half of a secret.
        failure = provider_failure(structs.replace(error, message=self.secrets.hide(error.message)))
        self.end(structs.replace(failure, progress=self._loops.progress))

    def declined(self, reason: str) -> None:
        """The model refused, or a content filter stopped its reply. Asking again would not help."""
        self.report(ProviderError(f"the model or its provider refused to answer: {reason}"))

    def end(self, failure: Failure) -> None:
        if self._outcome is None:
            self._outcome = structs.replace(failure, message=self.secrets.hide(failure.message))
            self.record("error", text=failure.message)

    def record(self, type: str, **fields: Json) -> None:
        """Add an entry to the transcript."""
        self._replied |= type in _FROM_MODEL
        if type in _FROM_MODEL:
            self.calls.note_reply()
        if type in _FROM_MODEL and not self.accepts_size(len(_values.encode(fields))):
            return
        if type == "text":
            self.draft.complete(fields["text"])
        # After an interruption, these two are read back to the model.
        fields = (self.secrets.label if type in ("tool_call", "steer") else self.secrets.hide)(fields)
        if type == "tool_result":
            fields["text"] = shorten(fields["text"], _RESULT_CHARS)
        if fields.get("text") or type not in ("text", "thinking"):
            self._loops.see({"type": type, **fields})
            at = time.time_ns() // 1_000_000
            transcript.append_line(self._transcript, {"at": at, "type": type, **fields})

    def _show_text(self, text: str) -> None:
        self.context.channel.show(LiveItem("token", self.work.path, time.time_ns() // 1_000_000, text))

    def compacted(self, before: int | None, after: int | None) -> None:
        """Journal that the conversation was made shorter, with its sizes in tokens if they are known."""
        self.record("compaction", text="The conversation was compacted.")
        self.context.channel.compacted(self.work.invocation, self.work.path, before, after)

    def spent(
        self,
        model: str,
        input_tokens: int,
        output_tokens: int,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
    ) -> float | None:
        """Journal a request of a user's executor, and give its cost. `input_tokens` includes cached ones."""
        self._reported = True
        self.meter.count_turn()
        return self.meter.report(
            model, Tokens(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
        )

    def count_unanswered(self, model: str) -> None:
        """Under a limit, estimate a request that the client is ended in, since its provider may bill it."""
        if self.context.channel.is_limited():
            known = estimate(len(self.system_prompt + self._task + str(self.finish_schema)))
            self.meter.report(model, Tokens(max(self.meter.last_tokens, known)), estimated=True)

    def _count_unreported(self) -> None:
        """A user's executor that never calls `spent` must not slip past a limit."""
        if self._replied and not self._reported and self.agent.kind not in OUR_EXECUTORS:
            self._replied = False
            self.meter.count_turn()
            if self.context.channel.is_limited():
                self.meter.report(self.agent.model or self.agent.executor, Tokens())

    def result(self) -> ActionResult | Failure:
        self._count_unreported()
        if self._outcome is None and self.calls.waiting:
            raise Asking(tuple(self.calls.waiting.values()))
        if self._outcome is None and self._over_budget:
            raise OverBudget
        return self._outcome or Failure(
            "EXECUTOR_FAILED", f"the executor '{self.agent.executor}' ended with no result"
        )
