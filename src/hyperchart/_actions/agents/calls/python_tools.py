"""Calling an agent's Python tools, where and how a function action would be called."""

import asyncio
from contextlib import nullcontext
from functools import partial
from typing import Any

from hyperchart._actions.agents.calls import side_effects
from hyperchart._actions.agents.calls.offers import OfferedTool, ToolResult
from hyperchart._actions.agents.placeholders import Refused, restored
from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault, describe, shorten
from hyperchart._actions.functions.call import Call, Outcome, callee_for
from hyperchart._actions.functions.tools import signature_of
from hyperchart._actions.git_variables import without_callers_repository
from hyperchart._actions.secrets import Secrets
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import ActionResult, Failure, Perform
from hyperchart._usercode import conversion
from hyperchart._values import Json, digest, to_text

_RESULT_CHARS = 50_000


class PythonTool:
    def __init__(self, tool: model.Tool, work: Perform, context: ActionContext, secrets: Secrets) -> None:
        """Blocks. A bound argument that does not fit is the chart's fault, so it fails the action now."""
        self._tool, self._work, self._context, self._secrets = tool, work, context, secrets
        self.bound: dict[str, Json] = work.request.args[tool.offered_as]
        try:
            self._signature = signature_of(tool, work.node, context.chart_dir)
            self._signature.callee.bind(self.bound, None, context)
        except HyperchartError as error:
            raise ActionFault(error.code, error.message) from None
        except ActionFault:
            raise
        except Exception as error:
            raise ActionFault("INVALID_ARGUMENT", f"{tool.name} cannot be bound: {describe(error)}") from None

    def offered(self) -> OfferedTool:
        name, shown = self._tool.offered_as, self._signature
        return OfferedTool(
            name=name, description=shown.description, schema=shown.schema, run=self._run, granted_as=name
        )

    async def read(self, arguments: Json) -> dict[str, Any] | ToolResult:
        """The arguments in their parameters' types, or why they cannot be used."""
        try:
            given = restored(arguments, None, self._secrets)
            return await asyncio.to_thread(self._signature.read, given)
        except Refused as refusal:
            return ToolResult(str(refusal), True)
        except conversion.Unconvertible as error:
            return ToolResult(f"Invalid arguments: {error}", True)
        except Exception as error:  # A user's validator may raise anything.
            return ToolResult(f"Invalid arguments: {_words(error)}", True)

    async def _run(self, arguments: Json, id: str) -> ToolResult:
        if isinstance(typed := await self.read(arguments), ToolResult):
            return typed
        call = _ToolCall(self._tool, self._work, self._context, typed, id)
        with without_callers_repository() if self._context.in_worktree else nullcontext():
            outcome = await call.outcome()
        if isinstance(outcome, ActionResult):
            found = self._secrets.label(outcome.output)
            return ToolResult(shorten(found if isinstance(found, str) else to_text(found), _RESULT_CHARS))
        assert isinstance(outcome, Failure)
        # Masked before it is shortened, which could leave half of a secret.
        return ToolResult(shorten(self._secrets.label(outcome.message), _RESULT_CHARS), True)


class _ToolCall(Call):
    def __init__(
        self, tool: model.Tool, work: Perform, context: ActionContext, typed: dict[str, Any], id: str
    ) -> None:
        super().__init__(work, context, callee_for(work, context, tool))
        self._bound, self._typed, self._id = work.request.args[tool.offered_as], typed, id
        self._note_effect = partial(side_effects.note, tool.offered_as, work, context)

    def idempotency_key(self) -> str:
        self._note_effect()  # Only a call with an effect has a use for its key.
        return digest([super().idempotency_key(), self._id])

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        return self.callee.bind(self._bound, None, self._context, self._typed)

    def _read(self, returned: object) -> Outcome:
        try:
            return ActionResult("", conversion.to_json(returned))
        except conversion.Unconvertible as error:
            return Failure("INVALID_REPLY", f"The call ran, but its result cannot be shown: {error}")

    def _failed(self, error: BaseException) -> Outcome:
        return error.failure if isinstance(error, ActionFault) else Failure("FUNCTION_FAILED", _words(error))


def _words(error: BaseException) -> str:
    """Without the traceback, whose lines of code are not for the model."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")
