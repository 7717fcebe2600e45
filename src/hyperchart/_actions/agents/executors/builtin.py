"""The default executor: any model that Pydantic AI has, with this package's own loop and tools.

The loop is ours because each step must be stored before the next begins: a reply before its tools run, and
each tool's result before the next tool starts. So after a crash at most one call has an unknown outcome.
"""

import asyncio
import importlib.util
import json
from collections.abc import Iterator
from typing import Any, Literal, cast

from msgspec import Struct
from pydantic_ai import exceptions
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from hyperchart._actions.agents import prompts, transcript
from hyperchart._actions.agents.executors.builtin_models import shared_model
from hyperchart._actions.agents.executors.builtin_tools import Toolbox, open_toolbox
from hyperchart._actions.agents.executors.builtin_usage import keeping_cost, metered_request
from hyperchart._actions.agents.models import split_model
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.provider_errors import ProviderError, details_of
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import AgentSpec, read_options, unknown_tools
from hyperchart._actions.files import artifacts
from hyperchart._errors import HyperchartError
from hyperchart._settings import FILE_NAME
from hyperchart._values import Json, decode, sendable, to_utf8

_NOT_RUN = "This call was not run."
_THINKING_SETTINGS = {"thinking", "openai_reasoning_effort"}


class BuiltinOptions(Struct, forbid_unknown_fields=True):
    finish: Literal["tool", "json"] = "tool"
    """`json` is for a model that cannot call tools: its whole answer is the finish."""
    settings: dict[str, Any] = {}
    """Pydantic AI's model settings."""
    env: dict[str, str] = {}
    """Added to the environment of shell commands."""


def check(agent: AgentSpec) -> Iterator[str]:
    options = read_options(agent, BuiltinOptions)
    yield from unknown_tools(agent)
    if options.finish == "json" and (agent.tools or agent.mcp):
        yield f"the executor '{agent.executor}' has finish = \"json\", and so no tools; grant none"
    if agent.mcp and not importlib.util.find_spec("mcp"):
        yield "MCP servers need an extra; install hyperchart[mcp]"
    model = _model(agent.model)
    if options.finish == "json":
        return
    if not model.profile.get("supports_tools", True):
        yield f'{agent.model!r} cannot call tools; set finish = "json" under [executors.{agent.executor}]'
    elif _thinking_bars_tools(model, agent.thinking, options):
        yield (
            f"{agent.model!r} cannot call tools while it thinks; "
            f"use 'openai:{model.model_name}', which is the Responses API"
        )


def _thinking_bars_tools(model: Model, thinking: str | None, options: BuiltinOptions) -> bool:
    profile = cast(dict[str, Any], model.profile)
    if not profile.get("openai_chat_function_tools_require_reasoning_off"):
        return False
    from pydantic_ai.models.openai import OpenAIChatModel

    if not isinstance(model, OpenAIChatModel) or options.settings.keys() & _THINKING_SETTINGS:
        return False
    if thinking is None:
        return bool(profile.get("thinking_enabled_by_default"))
    return thinking != "off" or bool(profile.get("thinking_always_enabled"))


def _model(name: str | None) -> Model:
    if name is None:
        raise HyperchartError(
            "AGENT_NOT_READY",
            "no model is chosen; pass --model PROVIDER:NAME, or set HYPERCHART_MODEL, "
            f"or `model` in {FILE_NAME}",
        )
    try:
        return keeping_cost(infer_model(str(split_model(name))))
    except Exception as error:  # Each provider's library has its own error for a missing key.
        cause = str(error).partition(" To try Pydantic AI")[0]
        if split_model(name).provider is None:
            cause += "; write it as PROVIDER:NAME"
        raise HyperchartError("AGENT_NOT_READY", f"the model {name!r} cannot be used: {cause}") from None


async def run(session: AgentSession) -> None:
    options = read_options(session.agent, BuiltinOptions)
    async with (
        shared_model(session.agent.model, _model) as model,
        open_toolbox(session, options.finish == "tool") as tools,
    ):
        await BuiltinConversation(session, model, options, tools).hold()


class BuiltinConversation:
    def __init__(self, session: AgentSession, model: Model, options: BuiltinOptions, tools: Toolbox) -> None:
        self._session = session
        self._model = model
        self._tools = tools
        self._by_json = options.finish == "json"
        self._file = session.folder / "messages.jsonl"
        self._messages: list[ModelMessage] = []
        stored = json.dumps(transcript.read_transcript(self._file)[0])
        for message in ModelMessagesTypeAdapter.validate_json(stored):
            self._remember(message)
        thinking = session.agent.thinking
        chosen = {} if thinking is None else {"thinking": thinking != "off" and thinking}
        # The machine journals every wait, so the provider's library must not wait on its own.
        once = {} if "max_retries" in model.unsupported_settings else {"max_retries": 0}
        self._settings = cast(ModelSettings, {"cache": True, **options.settings, **chosen, **once})
        self._parameters = self._describe_request()

    def _describe_request(self) -> ModelRequestParameters:
        session = self._session
        instructions = [InstructionPart(content=session.system_prompt)] if session.system_prompt else []
        if self._by_json:
            # Anthropic enforces only a strict subset of JSON Schema, which a reply's need not be in.
            native = (
                self._model.profile.get("supports_json_schema_output")
                and "claude" not in self._model.model_name
            )
            return ModelRequestParameters(
                instruction_parts=instructions,
                output_mode="native" if native else "prompted",
                output_object=OutputObjectDefinition(session.finish_schema, name="finish", strict=False),
            )
        finish = ToolDefinition(
            name="finish",
            description=prompts.FINISH_DESCRIPTION,
            parameters_json_schema=session.finish_schema,
            strict=False,
        )
        return ModelRequestParameters(
            instruction_parts=instructions, function_tools=[*self._tools.definitions, finish]
        )

    async def hold(self) -> None:
        session = self._session
        if session.underway and self._messages:
            await self._pick_up()
        elif session.may_request():
            for call in self._unanswered():
                self._answer(call, prompts.ACCEPTED if call.tool_name == "finish" else _NOT_RUN)
            self._tell(session.opening(resumed=bool(self._messages)))
        while session.may_request():
            if steering := session.steering():
                self._tell(steering)
            if (response := await self._request()) is not None:
                await self._act(response)

    async def _pick_up(self) -> None:
        """Deal with the reply that was being acted on when the invocation was interrupted."""
        cut_off = {call["id"] for call in self._session.cut_off_calls()}
        calls = self._unanswered()
        # After a move, a call that has yet to run may name files in the old place.
        if any(self._session.moved or call.tool_call_id in cut_off for call in calls):
            for call in calls:
                self._answer(call, prompts.CUT_OFF if call.tool_call_id in cut_off else _NOT_RUN, failed=True)
        elif calls and self._latest_reply_is_cut_off():
            self._refuse_cut_off()
        elif calls:
            await self._call_all(calls)
        elif isinstance(last := self._messages[-1], ModelResponse):
            await self._act(last)

    async def _request(self) -> ModelResponse | None:
        session = self._session
        try:
            response = await metered_request(
                session, self._model, self._messages, self._settings, self._parameters
            )
        except exceptions.ModelAPIError as error:
            session.report(_complaint(error))
            return None
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise HyperchartError("PROVIDER_ERROR", str(error)) from None
        if response.finish_reason == "content_filter":
            session.declined(_refusal(response))
            return None
        if not session.accepts_size(_size(response)):
            return None
        self._store(_well_formed(response))
        for part in response.parts:
            if isinstance(part, TextPart | ThinkingPart):
                session.record("text" if isinstance(part, TextPart) else "thinking", text=part.content)
        return response

    async def _act(self, response: ModelResponse) -> None:
        if response.finish_reason == "length":
            self._refuse_cut_off()
        elif self._by_json:
            if feedback := await self._finish_by_json(response.text or ""):
                self._tell(feedback)
        elif response.tool_calls:
            await self._call_all(response.tool_calls)
        else:
            self._tell(self._session.steering() or self._session.unfinished())

    def _latest_reply_is_cut_off(self) -> bool:
        replies = (message for message in reversed(self._messages) if isinstance(message, ModelResponse))
        return next(replies).finish_reason == "length"

    def _refuse_cut_off(self) -> None:
        """None of its calls is run: a provider may close the JSON of arguments that stop halfway."""
        feedback = self._session.reply_cut_off()
        for call in self._unanswered():
            self._answer(call, _NOT_RUN, failed=True)
        self._tell(feedback)

    async def _call_all(self, calls: list[ToolCallPart]) -> None:
        session = self._session
        for call in sorted(calls, key=lambda call: call.tool_name == "finish"):
            arguments = _arguments(call)
            if call.tool_name == "finish":
                if arguments is None:
                    refusal: str | None = session.refuse(
                        "INVALID_REPLY", "the arguments are not a JSON object"
                    )
                else:
                    refusal = await session.finish(arguments)
                self._answer(call, refusal or prompts.ACCEPTED, failed=refusal is not None)
                continue
            session.record(
                "tool_call", id=call.tool_call_id, name=call.tool_name, arguments=arguments or call.args
            )
            content, failed = await self._tools.call(call.tool_name, arguments)
            await session.keep_files()
            self._answer(call, session.for_model(content), failed)
            pieces = content if isinstance(content, list) else [content]
            text = "\n".join(piece if isinstance(piece, str) else "(a file)" for piece in pieces)
            session.record("tool_result", id=call.tool_call_id, text=text, failed=failed)

    async def _finish_by_json(self, text: str) -> str | None:
        session = self._session
        try:
            # A model that is only asked for JSON tends to put a fence or a sentence around it.
            answer, _ = json.JSONDecoder().raw_decode(text, max(text.find("{"), 0))
        except (ValueError, RecursionError) as error:
            return session.refuse("INVALID_REPLY", f"the answer is not a JSON object ({error})")
        if isinstance(answer, dict) and isinstance(given := answer.get("artifacts"), dict):
            try:
                await asyncio.to_thread(self._write_artifacts, given)
            except Refused as refusal:
                return session.refuse("INVALID_ARTIFACT", str(refusal).removeprefix("Refused: ").rstrip("."))
        return await session.finish(answer)

    def _write_artifacts(self, given: dict[str, Json]) -> None:
        for name, path in self._session.work.request.artifacts.items():
            if name in given:
                if not isinstance(text := given[name], str):
                    text = json.dumps(text, ensure_ascii=False)
                text = self._session.restored("write", path, {"content": text})["content"]
                artifacts.locate(path, self._session.workdir).write_bytes(to_utf8(text))

    def _unanswered(self) -> list[ToolCallPart]:
        answered: set[str] = set()
        for message in reversed(self._messages):
            if isinstance(message, ModelResponse):
                return [call for call in message.tool_calls if call.tool_call_id not in answered]
            answered.update(part.tool_call_id for part in message.parts if isinstance(part, ToolReturnPart))
        return []

    def _tell(self, text: str) -> None:
        self._store(ModelRequest([UserPromptPart(text)]))

    def _answer(self, call: ToolCallPart, content: Any, failed: bool = False) -> None:
        part: ModelRequestPart = ToolReturnPart(
            call.tool_name, content, call.tool_call_id, outcome="failed" if failed else "success"
        )
        self._store(ModelRequest([part]))

    def _store(self, message: ModelMessage) -> None:
        [plain] = ModelMessagesTypeAdapter.dump_python([message], mode="json")
        if (sent := sendable(plain)) != plain:
            [message] = ModelMessagesTypeAdapter.validate_json(json.dumps([sent]))
        transcript.append_line(self._file, self._session.secrets.label(sent))
        self._remember(message)

    def _remember(self, message: ModelMessage) -> None:
        """Requests are stored part by part, but providers want one between two replies."""
        if (
            isinstance(message, ModelRequest)
            and self._messages
            and isinstance(last := self._messages[-1], ModelRequest)
        ):
            last.parts = [*last.parts, *message.parts]
        else:
            self._messages.append(message)


def _arguments(call: ToolCallPart) -> dict[str, Json] | None:
    """Read here, because the library refuses a lone surrogate, which a JSON value may hold."""
    try:
        found = decode(call.args or "{}") if isinstance(call.args, str) else call.args or {}
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _size(response: ModelResponse) -> int:
    texts = (part.content for part in response.parts if isinstance(part, TextPart | ThinkingPart))
    return sum(map(len, texts)) + sum(len(str(call.args)) for call in response.tool_calls)


def _well_formed(response: ModelResponse) -> ModelResponse:
    """Without arguments that stop halfway. They are long, and some servers refuse a history that has them."""
    if response.finish_reason == "length":
        for call in response.tool_calls:
            if _arguments(call) is None:
                call.args = {}
    return response


def _refusal(response: ModelResponse) -> str:
    details = response.provider_details or {}
    keys = ("refusal", "refusal_category", "block_reason_message", "block_reason", "finish_reason")
    return "; ".join(str(details[key]) for key in keys if details.get(key)) or "content_filter"


def _complaint(error: exceptions.ModelAPIError) -> ProviderError:
    headers = {} if error.retry_after is None else {"retry-after": str(error.retry_after)}
    details = details_of(error.body)
    is_quota = isinstance(error, exceptions.ModelQuotaExceededError)
    too_long = isinstance(error, exceptions.ModelContextWindowExceededError)
    if isinstance(error, exceptions.ModelHTTPError):
        words = details.get("message") or error.body
        rest = ", ".join(f"{key}: {value}" for key, value in details.items() if value and key != "message")
        if rest and details.get("message"):
            words = f"{words} ({rest})"
        status = error.status_code
        # With another status, the library's quota is a matter of billing, except at Bedrock.
        is_quota &= status == 429 or error.provider_error_code == "ServiceQuotaExceededException"
        message = f"{error.model_name} answered with status {status}: {words}"
        headers |= error.headers or {}
    else:
        rejected = isinstance(error, exceptions.ModelRequestRejectedError)
        limited = is_quota or isinstance(error, exceptions.ModelRateLimitError)
        status, message = 400 if rejected else 429 if limited else 503, f"{error.model_name}: {error}"
    return ProviderError(message, status, headers, details, is_quota, too_long=too_long)
