"""Making the calls of one invocation, so that no interruption repeats one or lets one past its gate.

1. A call whose result is in the ledger never runs again.
2. A call that needs approval runs only if the journal has `ALLOW` for that very call, and only after a
   durable mark says that it began. With the mark and no result, the model hears that it was interrupted.
3. Any other call of a Python tool that has no result runs again, with the same idempotency key.

The default executor stores each reply, so after a stop it brings the same calls again. A client cannot be
put down in the middle of a call. It is told that the call waits, and hears the outcome in its next prompt.
"""

import asyncio
import uuid

from hyperchart._actions.agents import prompts
from hyperchart._actions.agents.calls import approval
from hyperchart._actions.agents.calls.ledger import Ledger
from hyperchart._actions.agents.calls.offers import OfferedTool, Run, ToolCall, ToolResult
from hyperchart._actions.agents.calls.python_tools import PythonTool
from hyperchart._actions.agents.definitions import agent_of
from hyperchart._actions.context import ActionContext
from hyperchart._actions.secrets import Secrets
from hyperchart._chart.hints import suggest
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.effects import Perform
from hyperchart._machine.gates import ALLOW
from hyperchart._values import Json


class ToolCalls:
    def __init__(self, work: Perform, context: ActionContext, secrets: Secrets) -> None:
        """Blocks."""
        action = agent_of(work.node)
        self._context, self._secrets = context, secrets
        self._approved = approval.approved_names(action)
        self._python = {
            tool.offered_as: PythonTool(tool, work, context, secrets) for tool in action.functions
        }
        self.offered = {name: tool.offered() for name, tool in self._python.items()}
        """What every executor offers its model beside `finish`, by the name that the model sees."""
        self.waiting: dict[str, facts.Question] = {}
        """By id: the calls for which gates are to be opened."""
        self._ledger = Ledger(context.files, work.invocation)
        self._gates = {asked.question.tool["id"]: (asked, answer) for asked, answer in work.answered}
        self._unsent = [id for id in self._ledger.results if id not in self._ledger.heard]
        self._sent: list[str] = []
        self.has_unheard_failure = False
        """Whether a call of one of `offered` has failed since the model's last request."""

    def offer(self, tool: OfferedTool) -> None:
        self.offered[tool.name] = tool

    def require_approved_tools(self) -> None:
        """Once the MCP servers have listed theirs. The tool that a misspelt name meant would run unasked."""
        known = [tool.granted_as for tool in self.offered.values()]
        for name in sorted(self._approved):
            if name.startswith("mcp__") and not name.endswith("__*") and name not in known:
                message = (
                    f"'approve' names {name!r}, which is none of the agent's tools; {suggest(name, known)}"
                )
                raise HyperchartError("AGENT_NOT_READY", message)

    def needs_approval(self, tool: str) -> bool:
        whole_servers = (name.removesuffix("*") for name in self._approved if name.endswith("__*"))
        return tool in self._approved or tool.startswith(tuple(whole_servers))

    def needing_approval(self) -> list[OfferedTool]:
        return [tool for tool in self.offered.values() if self.needs_approval(tool.granted_as)]

    def is_kept(self, tool: str) -> bool:
        """Whether this tool's calls are in the ledger, which then knows what an interruption left of them."""
        return tool in self._python or self.needs_approval(tool)

    def stored(self, id: str) -> ToolResult | None:
        return self._ledger.results.get(id)

    def came_to_nothing(self, id: str) -> bool:
        """Whether a call in the ledger was denied, or failed."""
        return (result := self.stored(id)) is not None and result.failed

    async def waits(self, call: ToolCall) -> bool:
        """Whether the call must wait for a gate, which is then among `waiting`."""
        if call.id in self._gates or call.id in self._ledger.results or not self.needs_approval(call.name):
            return False
        python = self._python.get(call.name)
        if python and isinstance(refusal := await python.read(call.arguments), ToolResult):
            self._store(call, refusal)  # Nobody is asked about a call that could not run.
            return False
        shown = ToolCall(call.id, call.name, self._secrets.label(call.arguments))
        bound = python and self._secrets.label(python.bound)
        self.waiting[call.id] = approval.question(shown, bound, self._was_cut_off(call.name))
        return True

    async def make(self, call: ToolCall, run: Run) -> ToolResult:
        """The result of a call that does not wait."""
        result = await self._result_of(call, run)
        if result.failed and any(tool.granted_as == call.name for tool in self.offered.values()):
            self.has_unheard_failure = True
        return result

    async def _result_of(self, call: ToolCall, run: Run) -> ToolResult:
        if not self.is_kept(call.name):
            return await run(call.arguments, call.id)
        if stored := self._ledger.results.get(call.id):
            return stored
        arguments = call.arguments
        if self.needs_approval(call.name):
            asked, answer = self._gates[call.id]
            if answer.event != ALLOW:
                return self._store(call, ToolResult(approval.denial(answer), True))
            if self._ledger.is_used(asked.seq):
                return self._store(call, ToolResult(prompts.CUT_OFF, True))
            await asyncio.to_thread(self._ledger.use, asked.seq)
            arguments = asked.question.tool["arguments"]
        result = await run(arguments, call.id)
        if self._context.keep_files:
            await asyncio.to_thread(self._context.keep_files)
        self._store(call, result)
        await asyncio.to_thread(self._ledger.publish)
        return result

    def _store(self, call: ToolCall, result: ToolResult) -> ToolResult:
        self._ledger.add_result(call.id, ToolResult(self._secrets.label(result.text), result.failed))
        if call.id in self._ledger.calls or call.id in self._gates:
            self._unsent.append(call.id)
        return result

    def _was_cut_off(self, tool: str) -> bool:
        return any(
            asked.question.tool["name"] == tool and self._ledger.results.get(id) == (prompts.CUT_OFF, True)
            for id, (asked, _) in self._gates.items()
        )

    # The rest is for clients.

    def note(self, tool: str, arguments: Json) -> ToolCall:
        """Give a client's call its id, before anything is done about it."""
        call = ToolCall(uuid.uuid4().hex, tool, arguments)
        if self.is_kept(tool):
            self._ledger.add_call(ToolCall(call.id, tool, self._secrets.label(arguments)))
        return call

    def unheard(self) -> list[ToolCall]:
        """The calls whose outcome may be missing from the client's conversation."""
        self._unsent, self._sent = self._sent + self._unsent, []  # No request has been made yet.
        asked = {id: ToolCall(**opened.question.tool) for id, (opened, _) in self._gates.items()}
        return [call for id, call in (self._ledger.calls | asked).items() if id not in self._ledger.heard]

    def note_request(self) -> None:
        """The next request carries the results so far."""
        self._sent += self._unsent
        self._unsent, self.has_unheard_failure = [], False

    def note_reply(self) -> None:
        if self._sent:
            self._ledger.add_heard(self._sent)
            self._sent = []
