"""The default executor's loop: ask the model, act on its reply, and go on.

The loop is ours because each step must be stored before the next begins: a reply before its tools run, and
each tool's result before the next tool starts. So after a crash at most one call has an unknown outcome.
"""

import asyncio
import json

from pydantic_ai.messages import (
    ModelResponse,
    ToolCallPart,
)

from hyperchart._actions.agents import prompts
from hyperchart._actions.agents.calls import approval
from hyperchart._actions.agents.calls.offers import OfferedTool, ToolCall, ToolResult
from hyperchart._actions.agents.executors.builtin_files import with_files
from hyperchart._actions.agents.executors.builtin_history import History, arguments_of
from hyperchart._actions.agents.executors.builtin_requests import Requester
from hyperchart._actions.agents.placeholders import Refused
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.files import artifacts
from hyperchart._values import Json, to_text, to_utf8

_NOT_RUN = "This call was not run."


class BuiltinConversation:
    def __init__(
        self,
        session: AgentSession,
        history: History,
        requester: Requester,
        tools: list[OfferedTool],
        by_json: bool,
    ) -> None:
        self._session = session
        self._history = history
        self._requester = requester
        self._tools = {tool.name: tool for tool in tools}
        self._by_json = by_json

    async def hold(self) -> None:
        session = self._session
        if session.underway and self._history.messages:
            await self._pick_up()
        elif session.may_request():
            for call in self._history.unanswered():
                self._history.answer(call, prompts.ACCEPTED if call.tool_name == "finish" else _NOT_RUN)
            self._history.tell(session.opening(resumed=bool(self._history.messages)))
        while session.may_request():
            if steering := session.steering():
                self._history.tell(steering)
            if (response := await self._requester.ask()) is not None:
                await self._act(response)

    async def _pick_up(self) -> None:
        """Deal with the reply that was being acted on when the invocation was interrupted."""
        cut_off = {call["id"] for call in self._session.cut_off_calls()}
        calls = self._history.unanswered()
        if calls and self._history.latest_reply().finish_reason == "length":
            self._refuse_cut_off()
        elif calls:
            # After a move, a call that has yet to run may name files in the old place.
            if self._session.moved or any(call.tool_call_id in cut_off for call in calls):
                for call in calls:
                    if not self._session.calls.is_kept(self._granted_as(call)):
                        told = prompts.CUT_OFF if call.tool_call_id in cut_off else _NOT_RUN
                        self._history.answer(call, told, failed=True)
            await self._call_all(self._history.latest_reply(), self._history.unanswered())
        elif isinstance(last := self._history.messages[-1], ModelResponse):
            await self._act(last)

    async def _act(self, response: ModelResponse) -> None:
        if response.finish_reason == "length":
            self._refuse_cut_off()
        elif self._by_json:
            if feedback := await self._finish_by_json(response.text or ""):
                self._history.tell(feedback)
        elif response.tool_calls:
            await self._call_all(response, response.tool_calls)
        else:
            self._history.tell(self._session.steering() or self._session.unfinished())

    def _refuse_cut_off(self) -> None:
        """None of its calls is run: a provider may close the JSON of arguments that stop halfway."""
        feedback = self._session.reply_cut_off()
        for call in self._history.unanswered():
            self._history.answer(call, _NOT_RUN, failed=True)
        self._history.tell(feedback)

    async def _call_all(self, reply: ModelResponse, calls: list[ToolCallPart]) -> None:
        """In order. From the first that needs approval on, none runs until all such have their answers."""
        session = self._session
        # Both parts are stored with the reply, so a call has the same id after any interruption.
        ids = {id(call): f"{reply.timestamp.isoformat()}/{n}" for n, call in enumerate(reply.tool_calls)}
        for call in sorted(calls, key=lambda call: call.tool_name == "finish"):
            ours = ToolCall(ids[id(call)], self._granted_as(call), arguments_of(call))
            if ours.arguments is not None and await session.calls.waits(ours):
                session.record("waiting", text=f"{call.tool_name} {to_text(ours.arguments)}")
            if session.calls.waiting:
                continue
            if call.tool_name != "finish":
                await self._call(call, ours)
                continue
            if any(map(session.calls.came_to_nothing, ids.values())):
                refusal: str | None = approval.NOT_FINISHED
            elif ours.arguments is None:
                refusal = session.refuse("INVALID_REPLY", "the arguments are not a JSON object")
            else:
                refusal = await session.finish(ours.arguments)
            self._history.answer(call, refusal or prompts.ACCEPTED, failed=refusal is not None)

    async def _call(self, call: ToolCallPart, ours: ToolCall) -> None:
        session, name = self._session, call.tool_name

        shown = call.args if ours.arguments is None else ours.arguments
        session.record("tool_call", id=call.tool_call_id, name=name, arguments=shown)
        if name not in self._tools:
            names = ", ".join([*self._tools, "finish"])
            result = ToolResult(f"There is no tool {name!r}. You have: {names}.", True)
        elif ours.arguments is None:
            result = ToolResult("The arguments are not a JSON object.", True)
        else:
            result = await session.calls.make(ours, self._tools[name].run)
        await session.keep_files()
        self._history.answer(call, with_files(session.for_model(result.content)), result.failed)
        session.record("tool_result", id=call.tool_call_id, text=result.text, failed=result.failed)

    def _granted_as(self, call: ToolCallPart) -> str:
        """The chart's name for the tool; empty if the model has made the name up."""
        return tool.granted_as if (tool := self._tools.get(call.tool_name)) else ""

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
