"""Pi, in its RPC mode, with an extension that asks this module before each tool and each request."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct, structs

from hyperchart import _values
from hyperchart._actions.agents import client_calls, clients, prompts, transcript
from hyperchart._actions.agents.calls import approval
from hyperchart._actions.agents.executors.client_errors import from_text
from hyperchart._actions.agents.metering import Tokens, estimate
from hyperchart._actions.agents.models import split_model, undated
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.provider_errors import may_refuse_a_file
from hyperchart._actions.agents.scratch import scratch_folder
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import AgentSpec, expand, read_options, unknown_tools
from hyperchart._chart.tool_names import TOOLS
from hyperchart._values import Json

_PROVIDERS = {"openai-chat": "openai", "openai-responses": "openai", "bedrock": "amazon-bedrock"}
"""Pi's names for the providers that Pydantic AI names otherwise."""
_CHECK_S = 30
_FILTERED = re.compile(
    r"refusal|sensitive|content_filter|guardrail|SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII"
)
"""The providers' reasons for a refusal, which Pi passes on beside a `stopReason` of `error`."""


class PiOptions(Struct, forbid_unknown_fields=True):
    command: tuple[str, ...] = ("pi",)
    env: dict[str, str] = {}


def check(agent: AgentSpec) -> Iterator[str]:
    options = read_options(agent, PiOptions)
    yield from unknown_tools(agent)
    if not options.command or not shutil.which(options.command[0]):
        yield "Pi is not installed; run `npm install -g @earendil-works/pi-coding-agent`"
    elif agent.model and (
        problem := _not_ready(options.command[0], _model(agent.model), tuple(options.env.items()))
    ):
        yield problem


@cache
def _not_ready(program: str, model: str, env: tuple[tuple[str, str], ...]) -> str | None:
    try:
        answer = subprocess.run(
            [program, "auth", "check", "--model", model, "--no-refresh"],
            env={**os.environ, **expand(dict(env)), "PI_OFFLINE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_CHECK_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"Pi does not start: {error}"
    said = (answer.stderr.strip() or answer.stdout.strip())[-500:]
    return f"Pi has no key for {model!r}, or no such model: {said}" if answer.returncode else None


def _model(model: str) -> str:
    provider, name = split_model(model)
    return f"{_PROVIDERS.get(provider, provider)}/{name}" if provider else name


async def run(session: AgentSession) -> None:
    file = session.folder / "pi.jsonl"
    resumed = _take_over(file, session.workdir)
    with scratch_folder() as scratch:
        command, env = _launch(session, file, Path(scratch))
        async with clients.start(command, session.records, session.workdir, env) as client:
            conversation = PiConversation(session, client)
            try:
                for prompt in session.prompts(resumed):
                    await conversation.turn(prompt)
            finally:
                conversation.count_open_reply()


def _take_over(file: Path, workdir: Path) -> bool:
    """Whether there is a session. Pi resumes one in the folder that it names, so name today's."""
    entries, _ = transcript.read_transcript(file)
    if entries:
        entries[0]["cwd"] = str(workdir)
        draft = file.with_suffix(".draft")
        draft.write_bytes(b"".join(_values.encode(entry) + b"\n" for entry in entries))
        draft.replace(file)
    return any(entry.get("message", {}).get("role") == "user" for entry in entries)


def _launch(session: AgentSession, file: Path, scratch: Path) -> tuple[list[str], dict[str, str]]:
    agent = session.agent
    config = {
        "schema": session.finish_schema,
        "description": prompts.FINISH_DESCRIPTION,
        "accepted": prompts.ACCEPTED,
        "tools": [
            {"name": t.name, "description": t.description, "parameters": t.schema} for t in session.tools
        ],
        "readable": session.readable,
    }
    (scratch / "config.json").write_bytes(_values.encode(config))
    (scratch / "prompt").write_bytes(_values.to_utf8(session.system_prompt))
    command = [
        *read_options(agent, PiOptions).command,
        *("--mode", "rpc", "--session", str(file)),
        *("--no-extensions", "--no-skills", "--no-prompt-templates", "--no-context-files"),
        *("--extension", str(Path(__file__).with_name("pi_extension.mjs"))),
        *(
            "--tools",
            ",".join([*sorted(session.access.tools), *session.calls.offered, "finish"]),
        ),
        *("--append-system-prompt" if agent.append else "--system-prompt", str(scratch / "prompt")),
        *(("--model", _model(agent.model)) if agent.model else ()),
        *(("--thinking", agent.thinking) if agent.thinking else ()),
    ]
    env = {**session.environment.for_client(), "PI_OFFLINE": "1", **session.environment.added}
    return command, {**env, "HYPERCHART_PI_CONFIG": str(scratch / "config.json")}


def _path(arguments: Json) -> str:
    return os.path.expanduser(str(arguments.get("path") or ".").removeprefix("@").removeprefix("file://"))


class PiConversation:
    def __init__(self, session: AgentSession, client: clients.Client) -> None:
        self._session = session
        self._client = client
        self._model = session.agent.model or "unknown"
        self._open: Json = None
        """The usage so far of a reply that is being streamed."""
        self._asking = False
        """Whether a request is under way."""
        self._characters = 0
        self._context = 0
        """The tokens of the last request and its reply."""
        self._finishes: set[str] = set()
        self._unmasked: dict[str, Json] = {}
        """By id: the arguments of calls in which the model wrote a secret. Pi has only the masked ones."""
        self._refused: Json = {}
        self._error: str | None = None
        self._sent_images = False
        self._images_refused = False
        """Whether the provider has refused a request with images, so that later ones have notes instead."""
        self._cut_off = False
        """Whether the latest reply reached its token limit. Pi runs none of its calls, and says why."""

    def _send(self, **message: Json) -> None:
        self._client.stdin.write(_values.encode(message) + b"\n")

    async def turn(self, prompt: str) -> None:
        session = self._session
        self._send(type="prompt", message=prompt)
        async for line in self._client.stdout:
            if not line.startswith(b"{"):
                continue
            event = json.loads(line)
            match event["type"]:
                case "response" if not event["success"]:
                    return session.fail(event["error"])
                case "extension_ui_request" if event["method"] in ("input", "select", "confirm", "editor"):
                    if event["title"] == "hyperchart:request" and not session.may_request():
                        return None
                    await self._answer(event)
                case "tool_execution_start" if event["toolName"] != "finish":
                    session.record(
                        "tool_call", id=event["toolCallId"], name=event["toolName"], arguments=event["args"]
                    )
                case "message_update":
                    self._open = event["usage"]
                    self._characters += len(event["assistantMessageEvent"].get("delta", ""))
                    if event["assistantMessageEvent"]["type"] == "text_delta":
                        session.draft.add(event["assistantMessageEvent"]["delta"])
                case "tool_execution_end":
                    await session.keep_files()
                    self._note_result(event)
                    if event.get("isError") and event["toolName"] in session.calls.offered:
                        session.calls.has_unheard_failure = True  # Pi refuses bad arguments by itself.
                case "compaction_end" if result := event.get("result"):
                    if result.get("usage"):
                        self._spent(self._model, result["usage"])
                    session.compacted(result.get("tokensBefore"), result.get("estimatedTokensAfter"))
                # Pi is ended before it retries, because the machine journals every wait.
                case "auto_retry_start":
                    error = from_text(event["errorMessage"], **self._refused)
                    return session.report(structs.replace(error, status=error.status or 503))
                case "agent_settled":
                    if self._cut_off:
                        session.excuse_turn(prompts.TOO_LONG)
                    if self._blames_images():
                        return session.excuse_turn()
                    return None if self._error is None else session.fail(self._error, **self._refused)
            if session.failed:
                return None
        return session.end(await self._client.failure())

    def _blames_images(self) -> bool:
        if not (
            self._error and self._sent_images and may_refuse_a_file(from_text(self._error, **self._refused))
        ):
            return False
        self._error, self._sent_images, self._images_refused = None, False, True
        return True

    async def _answer(self, dialog: Json) -> None:
        session = self._session
        answer: Json = None
        if not dialog["title"].startswith("hyperchart:"):
            return self._send(type="extension_ui_response", id=dialog["id"], cancelled=True)
        value = json.loads(dialog["placeholder"])
        match dialog["title"].removeprefix("hyperchart:"):
            case "finish":
                self._finishes.add(value["id"])
                answer = await session.finish(value["arguments"])
            case "tool":
                arguments = self._unmasked.pop(value["id"], value["arguments"])
                answer = await asyncio.to_thread(self._permit, value["name"], arguments)
                is_own = value["name"] not in session.calls.offered
                if (
                    "reason" not in answer
                    and is_own
                    and await client_calls.holds(session, value["name"], arguments)
                ):
                    answer = {"reason": approval.WAITING}
            case "call":
                result = await session.call_tool(value["name"], value["arguments"])
                images = [
                    {"type": "image", "data": each.base64, "mimeType": each.media_type}
                    for each in result.images
                ]
                answer = {"text": result.text, "failed": result.failed, "images": images}
            case "images":
                self._sent_images = answer = not self._images_refused
            case "found":
                answer = await asyncio.to_thread(self._readable_lines, value["arguments"], value["text"])
            case "message":
                if value["role"] == "assistant":
                    self._note_reply(value)
                answer = hidden if (hidden := session.secrets.label(value)) != value else None
            case "steer" if session.may_request() and (steering := session.steering()):
                self._send(type="steer", message=steering)
            case "request":
                self._refused, self._asking = {}, True
            case "refused":
                self._refused, self._asking = value, False
        return self._send(type="extension_ui_response", id=dialog["id"], value=json.dumps(answer))

    def _permit(self, name: str, arguments: Json) -> Json:
        """The `reason` to refuse a call, or the `arguments` to make it with."""
        session = self._session
        if session.over:
            return {"reason": "Your work is over."}
        if name == "finish":
            return {"arguments": {}}
        if name in session.calls.offered:
            return {"arguments": arguments}
        tool, path = (name, _path(arguments)) if name in TOOLS and name != "bash" else (None, "")
        if tool and (refusal := session.access.refusal(tool, path)):
            return {"reason": refusal}
        try:
            arguments = session.restored(tool, path, arguments)
        except Refused as refused:
            return {"reason": str(refused)}
        if name == "bash":
            command = arguments["command"]
            if session.sandbox:
                command = f"exec {shlex.join(session.sandboxed(['bash', '-c', command]))}"
            arguments = {**arguments, "command": session.environment.unsetting() + command}
        return {"arguments": arguments}

    def _readable_lines(self, arguments: Json, found: str) -> str:
        """Pi's grep takes one glob, which is the model's. Its lines begin `FILE:7: ` or `FILE-7- `."""
        access, folder = self._session.access, _path(arguments)
        if not access.locate(folder).is_dir():
            return found

        def is_closed(line: str) -> bool:
            mark = re.search(r":\d+: |-\d+- ", line)
            return bool(mark and access.refusal("grep", os.path.join(folder, line[: mark.start()])))

        return "\n".join(line for line in found.split("\n") if not is_closed(line)) or "No matches found"

    def _note_reply(self, message: Json) -> None:
        self._model = f"{message['provider']}:{message['model']}"
        broke_off = message["stopReason"] in ("error", "aborted")
        if not broke_off:
            self._session.meter.count_turn()
        answered = message.get("responseModel") or message["model"]
        self._spent(f"{message['provider']}:{answered}", message["usage"], broke_off=broke_off)
        self._error = (
            message.get("errorMessage", "Pi gave no reason") if message["stopReason"] == "error" else None
        )
        for part in message["content"]:
            if part["type"] == "toolCall" and self._session.secrets.label(part) != part:
                self._unmasked[part["id"]] = part["arguments"]
            if part["type"] in ("text", "thinking"):
                self._session.record(part["type"], text=part[part["type"]])
            else:
                self._session.accepts_size(len(_values.encode(part)))
        self._cut_off = message["stopReason"] == "length"
        if self._cut_off:
            self._session.reply_cut_off()
        elif self._error and _FILTERED.search(message.get("rawStopReason") or ""):
            self._session.declined(self._error)

    def count_open_reply(self) -> None:
        if self._open:
            self._spent(self._model, self._open, broke_off=True)
        elif self._asking:
            self._session.count_unanswered(self._model)

    def _spent(self, model: str, usage: Json, *, broke_off: bool = False) -> None:
        characters, self._characters, self._open = self._characters, 0, None
        self._asking = False
        read, written, cost = usage["cacheRead"], usage["cacheWrite"], usage["cost"]
        tokens = Tokens(usage["input"] + read + written, usage["output"], read, written)
        if broke_off and not (tokens.total or characters):
            return  # The request was refused.
        if broke_off:
            # Output is counted only at the end of a stream, and over some APIs so is input.
            tokens = tokens._replace(
                input=tokens.input or self._context, output=max(tokens.output, estimate(characters))
            )
        self._context = tokens.total
        self._session.meter.report(
            model,
            tokens,
            cache_write_1h=usage.get("cacheWrite1h", 0),
            # Pi reckons by the model that it asked for.
            reckoned=cost["total"] if undated(model) == undated(self._model) else None,
            billed=cost["total"] if cost.get("totalFromProvider") else None,
            estimated=broke_off and tokens.total > usage["totalTokens"],
        )

    def _note_result(self, event: Json) -> None:
        text = "\n".join(part.get("text", "") for part in event["result"]["content"])
        if event["toolName"] != "finish":
            self._session.record("tool_result", id=event["toolCallId"], text=text, failed=event["isError"])
        elif event["toolCallId"] not in self._finishes and not (self._session.over or self._cut_off):
            # Pi's own check of the schema refused it.
            self._session.refuse("INVALID_REPLY", text)
