"""Asking the model for its next reply."""

import asyncio
import importlib
import uuid
from collections.abc import Callable
from typing import cast

from pydantic_ai import exceptions
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelResponse,
    TextPart,
    ThinkingPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from hyperchart._actions.agents import prompts, transcript
from hyperchart._actions.agents.calls.offers import OfferedTool
from hyperchart._actions.agents.executors.builtin_errors import complaint_in, refusal_in
from hyperchart._actions.agents.executors.builtin_files import FileFilter
from hyperchart._actions.agents.executors.builtin_history import History, arguments_of
from hyperchart._actions.agents.executors.builtin_options import BuiltinOptions
from hyperchart._actions.agents.executors.builtin_usage import Runaway, input_of, metered_request
from hyperchart._actions.agents.session import AgentSession
from hyperchart._errors import HyperchartError
from hyperchart._values import Json, sendable

_FULL = 0.8
"""From this share of the window on, a conversation is compacted. The rest is room for the reply."""
_GROWTH = 0.1
"""The share of the window by which it must have grown since it was last compacted."""


class _Paused(Exception):
    """The run's limits allow no further request."""


class Requester:
    def __init__(
        self,
        session: AgentSession,
        history: History,
        model: Model,
        options: BuiltinOptions,
        tools: list[OfferedTool],
    ) -> None:
        self._session, self._history, self._model, self._options = session, history, model, options
        thinking = session.agent.thinking
        chosen = {} if thinking is None else {"thinking": thinking != "off" and thinking}
        # The machine journals every wait, so the provider's library must not wait on its own.
        once = {} if "max_retries" in model.unsupported_settings else {"max_retries": 0}
        self._settings = cast(ModelSettings, {"cache": True, **options.settings, **chosen, **once})
        self._parameters = self._describe_request(tools)
        self._files = FileFilter(model)
        self._window = options.context_window or model.context_window

    def _describe_request(self, tools: list[OfferedTool]) -> ModelRequestParameters:
        session = self._session
        instructions = [InstructionPart(content=session.system_prompt)] if session.system_prompt else []
        if self._options.finish == "json":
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
        definitions = [_definition(tool.name, tool.description, tool.schema) for tool in tools]
        definitions.append(_definition("finish", prompts.FINISH_DESCRIPTION, session.finish_schema))
        return ModelRequestParameters(instruction_parts=instructions, function_tools=definitions)

    async def ask(self) -> ModelResponse | None:
        """The next reply, paid for and stored. None if there is none; the session then knows why."""
        session = self._session
        try:
            response = await self._reply()
        except _Paused:
            return None
        except Runaway as runaway:
            session.accepts_size(runaway.size)
            return None
        except exceptions.ModelAPIError as error:
            session.report(complaint_in(error))
            return None
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise HyperchartError("PROVIDER_ERROR", str(error)) from None
        session.meter.count_turn()
        if response.finish_reason == "content_filter":
            session.declined(refusal_in(response))
            return None
        if not session.accepts_size(_size(response)):
            return None
        self._history.store(_well_formed(response))
        for part in response.parts:
            if isinstance(part, TextPart | ThinkingPart):
                session.record("text" if isinstance(part, TextPart) else "thinking", text=part.content)
        return response

    async def _reply(self) -> ModelResponse:
        if self._nears_window():
            await self._compact(refused=False)
        while True:
            try:
                return await self._send(
                    self._history.messages, self._settings, self._parameters, self._session.draft.add
                )
            except exceptions.ModelAPIError as error:
                if self._files.blames_a_file(complaint_in(error), self._history.messages):
                    continue
                if not (complaint_in(error).too_long and self._replies()):
                    raise
            self._session.draft.discard()
            await self._compact(refused=True)

    async def _send(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
        hear: Callable[[str], None] | None = None,
    ) -> ModelResponse:
        session, streamed = self._session, self._options.stream
        messages = self._files.apply(messages)
        return await metered_request(
            session, self._model, messages, settings, parameters, streamed=streamed, hear=hear
        )

    def _replies(self) -> list[ModelResponse]:
        return [message for message in self._history.messages if isinstance(message, ModelResponse)]

    def _nears_window(self) -> bool:
        size = input_of(self._history.messages, self._session)
        if self._window is None or size < self._window * _FULL or not (replies := self._replies()):
            return False
        if not self._history.was_compacted:
            return True
        # If the task and the tools alone fill the window, a summary before every request would gain nothing.
        since = next((reply.usage.input_tokens for reply in replies if reply.usage.input_tokens), 0)
        return size - since >= self._window * _GROWTH

    async def _compact(self, *, refused: bool) -> None:
        session, history = self._session, self._history
        await asyncio.to_thread(importlib.import_module, f"{__package__}.builtin_compaction")  # It is slow.
        from hyperchart._actions.agents.executors.builtin_compaction import Compactor

        before = input_of(history.messages, session)
        max_tokens = self._settings.get("max_tokens")
        compactor = Compactor(self._model, self._window, max_tokens, self._ask_for_summary)
        told = await asyncio.to_thread(_told, session)
        shorter = await compactor.compacted(history.messages, session.task, told, refused=refused)
        history.replace(shorter)
        session.compacted(before, input_of(shorter, session))
        self._require_budget()

    async def _ask_for_summary(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters
    ) -> ModelResponse:
        self._require_budget()
        # No later request begins as this one does, so to cache it would only cost more.
        return await self._send(messages, {**self._settings, "cache": False}, parameters)

    def _require_budget(self) -> None:
        if not self._session.may_request():
            raise _Paused


def _definition(name: str, description: str, schema: Json) -> ToolDefinition:
    return ToolDefinition(name=name, description=description, parameters_json_schema=schema, strict=False)


def _told(session: AgentSession) -> list[str]:
    """Why this invocation began, and the messages that its model has heard. Blocks."""
    work, (entries, _) = session.work, transcript.read_transcript(session.records / transcript.FILE_NAME)
    why = prompts.rejection(work.reason) if work.attempt > 1 and work.reason else work.message
    heard = (prompts.steering([entry["text"]]) for entry in entries if entry["type"] == "steer")
    return [sendable(text) for text in dict.fromkeys([why, *heard]) if text]


def _size(response: ModelResponse) -> int:
    texts = (part.content for part in response.parts if isinstance(part, TextPart | ThinkingPart))
    return sum(map(len, texts)) + sum(len(str(call.args)) for call in response.tool_calls)


def _well_formed(response: ModelResponse) -> ModelResponse:
    """With an id for each call, and without arguments that stop halfway.

    Some servers give the calls of a reply one id, and the first result would then pass for that of all.
    Halfway arguments are long, and some servers refuse a history that has them.
    """
    ids = set()
    for call in response.tool_calls:
        if call.tool_call_id in ids:
            call.tool_call_id = f"call_{uuid.uuid4().hex}"
        ids.add(call.tool_call_id)
    if response.finish_reason == "length":
        for call in response.tool_calls:
            if arguments_of(call) is None:
                call.args = {}
    return response
