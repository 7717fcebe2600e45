"""Python functions as actions and as guards.

A sync function may block for ever, so it runs on a thread that can be abandoned. An async one runs on the
application's loop, in a task of its own. Users' validators and serialisers run where the function does.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from msgspec import UNSET, structs

from hyperchart import _limits, _usercode
from hyperchart._actions import contracts, results
from hyperchart._actions.context import ActionContext, Application, LiveItem
from hyperchart._actions.faults import ActionFault, describe, shorten
from hyperchart._actions.functions.signatures import Callee, Code, callee_of
from hyperchart._actions.functions.threads import in_thread
from hyperchart._chart import model, schemas
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import ActionResult, Failure, Perform, Validate, Verdict
from hyperchart._machine.facts import Usage
from hyperchart._usercode import Event, Rejection, conversion

T = TypeVar("T")

Outcome: TypeAlias = ActionResult | Verdict | Failure
Pending: TypeAlias = Awaitable[object] | Callable[[], Awaitable[object]]
"""An async function is called only where it is awaited, so one that is cancelled first leaves no warning."""
Begun: TypeAlias = Outcome | Pending

_QUICK_S = 0.000_2


class Call:
    """One call of a function, guard or tool, and the `Invocation` behind its `hc.context()`."""

    def __init__(self, work: Perform | Validate, context: ActionContext, callee: Callee) -> None:
        self.work = work
        self._context = context
        self.callee = callee
        self.application = context.application or Application.on_this_loop()
        self.cancelled = False
        self.told = False
        """Whether it has sent the driver's loop something, which must be heard before its outcome."""

    @property
    def run_id(self) -> str:
        return self._context.run_id

    @property
    def path(self) -> str:
        return self.work.path

    @property
    def workdir(self) -> Path:
        return self._context.workdir

    @property
    def chart_dir(self) -> Path:
        return self.callee.directory

    @property
    def deps(self) -> object:
        return self.application.deps

    def idempotency_key(self) -> str:
        return self._context.idempotency_key(self.work.invocation)

    def emit(self, data: object) -> None:
        try:
            copy = conversion.to_json(data)
        except conversion.Unconvertible as error:
            raise TypeError(f"emit() takes what can be written as JSON: {error}") from None
        self._tell(
            self._context.channel.show, LiveItem("emitted", self.path, time.time_ns() // 1_000_000, copy)
        )

    def spent(self, model: str, input_tokens: int, output_tokens: int) -> None:
        # The journal would take anything, and could then not be read.
        if not isinstance(model, str) or not model.strip():
            raise ValueError(f"spent() takes a model's name, such as 'openai:gpt-5', not {model!r}")
        counts = input_tokens, output_tokens
        if not all(type(count) is int and 0 <= count < 2**53 for count in counts):
            raise ValueError(f"spent() takes counts of tokens, as whole numbers from 0, not {counts!r}")
        if any(counts):
            self._tell(
                self._journal, Usage(model=model, input_tokens=input_tokens, output_tokens=output_tokens)
            )

    def _journal(self, usage: Usage) -> None:
        from hyperchart._actions.agents import models

        named = structs.replace(usage, model=str(models.split_model(usage.model)))
        self._context.channel.spent(
            self.work.invocation, self.path, models.counted(named, self._context.settings)
        )

    def _tell(self, hear: Callable[[T], None], news: T) -> None:
        self.told = True
        with suppress(RuntimeError):  # The call was abandoned, and has outlived the loop.
            self.application.bridge.near.loop.call_soon_threadsafe(hear, news)

    def begin(self) -> Begun:
        """Make the call, which may block for ever. A result has no artifacts yet."""
        return copy_context().run(self._begin)

    def launch(self, pending: Pending | None = None) -> asyncio.Future[Outcome]:
        """Go on in a task of its own, so nothing that it does with cancellation is taken for the driver's."""
        return self.application.bridge.create_task(partial(self._finish, pending))

    async def outcome(self, begun: Awaitable[Begun] | None = None) -> Outcome:
        """`begun` gives the result of `begin`, if that was called already."""
        task = None
        try:
            pending = None
            # Even for an async function, selecting from an artifact reads files.
            if begun or not self.callee.is_async or self.work.request.needs:
                if isinstance(found := await (begun or in_thread(self.begin)), Outcome):
                    return found
                pending = found
            return await asyncio.shield(task := self.launch(pending))
        except asyncio.CancelledError:
            await self.cancel(task)
            raise

    async def cancel(self, launched: asyncio.Future[Outcome] | None) -> None:
        """Tell it that its result is not wanted, and give its task a while to clean up."""
        self.cancelled = True
        if launched is not None:
            launched.cancel()
            await asyncio.wait([launched], timeout=_limits.GRACE_S)

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        work = self.work
        if type(work) is Validate:
            event = Event(work.claim.event, None if work.claim.output is UNSET else work.claim.output)
            return self.callee.bind(work.request.args, event, self._context)
        return self.callee.bind(work.request.args, None, self._context if work.request.needs else None)

    def _begin(self) -> Begun:
        callee, began = self.callee, time.perf_counter()
        callee.quick = False
        _usercode.current.set(_usercode.Context(self))
        try:
            leading, keywords = self._arguments()
        except HyperchartError as error:
            if error.code != "INVALID_FUNCTION":
                raise
            return self._failed(ActionFault(error.code, error.message))
        except BaseException as error:
            return self._failed(error)
        if callee.is_async:
            return partial(callee.function, *leading, **keywords)
        try:
            returned: object = callee.function(*leading, **keywords)
            if type(returned) is not Event and isinstance(returned, Awaitable):
                return returned
            callee.quick = time.perf_counter() - began < _QUICK_S and not self.told
            return self._read(returned)
        except BaseException as error:
            return self._failed(error)

    async def _finish(self, pending: Begun | None) -> Outcome:
        """The part that runs on the application's loop."""
        _usercode.current.set(_usercode.Context(self))
        if isinstance(pending := self._begin() if pending is None else pending, Outcome):
            return pending
        try:
            pending = pending if isinstance(pending, Awaitable) else pending()
            return self._read(await pending)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            return self._failed(error)

    def _read(self, returned: object) -> Outcome:
        event, work = None, self.work
        if type(work) is Validate:
            return _verdict(returned)
        schema, converter = work.node.state.action.reply, None
        try:
            if isinstance(returned, Event):
                if not isinstance(name := returned.type, str):
                    raise ActionFault("INVALID_REPLY", f"an event's type must be text, not {name!r}")
                event, returned = name if type(name) is str else conversion.to_json(name), returned.output
            if event != model.FAILED and schemas.is_derived(schema):
                converter = contracts.converter_of(schema, self.chart_dir)
            output = contracts.returned(converter, returned) if converter else conversion.to_json(returned)
        except contracts.Refused as error:
            raise results.invalid_reply(error) from None
        except conversion.Unconvertible as error:
            raise ActionFault("INVALID_REPLY", f"the reply cannot be stored: {error}") from None
        if event is None:
            event = results.only_event(work, 'return hc.Event("EVENT", output)')
        elif output is None and schema is None:
            output = UNSET
        return results.checked(work, self._context, event, output, validated=converter is not None)

    def _failed(self, error: BaseException) -> Outcome:
        if not isinstance(error, ActionFault):
            error = ActionFault("FUNCTION_FAILED", describe(error), "error")
        return guard_fault(error) if type(self.work) is Validate else error.failure


def callee_for(work: Perform | Validate, context: ActionContext, tool: model.Tool | None = None) -> Callee:
    state = work.node.state
    code = tool or (state.validate if type(work) is Validate else state.action)
    assert isinstance(code, Code)
    try:
        return callee_of(code, work.node, context.chart_dir)
    except HyperchartError as error:
        raise ActionFault(error.code, error.message) from None


def plain_callee(work: Perform | Validate, context: ActionContext) -> Callee | None:
    """The function, if one call of it is all such work of this state, given that it needs no artifact."""
    state = work.node.state
    code = state.validate if type(work) is Validate else state.action
    is_plain = isinstance(code, model.ImportGuard) or (isinstance(code, model.Function) and not code.reads)
    if is_plain and not work.node.artifacts:
        with suppress(ActionFault):
            return callee_for(work, context)
    return None


def guard_fault(fault: ActionFault) -> Verdict | Failure:
    if fault.failure.code == "UNREADABLE_ARTIFACT":
        return Verdict(False, fault.failure.message)
    return Failure("GUARD_FAILED", fault.failure.message)


def _verdict(returned: object) -> Verdict:
    match returned:
        case bool(ok):
            return Verdict(ok)
        case Rejection(reason=reason) | {"ok": False, "reason": str(reason)}:
            return Verdict(False, reason)
        case {"ok": bool(ok)}:
            return Verdict(ok)
    shown = shorten(repr(returned), 200)
    raise ActionFault("GUARD_FAILED", f"a guard returns True, False or hc.reject(reason), not {shown}")
