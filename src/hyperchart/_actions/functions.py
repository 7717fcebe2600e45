"""Python functions as actions and as guards."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from msgspec import UNSET, UnsetType
from typing_extensions import TypeIs

from hyperchart import _usercode
from hyperchart._actions import conversion, results
from hyperchart._actions.callees import Callee, Code, callee_of
from hyperchart._actions.faults import ActionFault, describe, shorten
from hyperchart._actions.processes import GRACE_S
from hyperchart._actions.threads import in_thread
from hyperchart._actions.workplace import Workplace
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import Claim, Failure, Perform, Validate, Verdict, Work
from hyperchart._usercode import Event, Rejection
from hyperchart._values import Json

T = TypeVar("T")

_BRIEF_S = 0.000_05


async def perform_function(function: model.Function, work: Perform, place: Workplace) -> Claim | Failure:
    event, output = await _call(function, work, place, None, _read_result)
    if event is None:
        event = results.only_event(work, 'return hc.Event("EVENT", output)')
    elif output is None and function.reply is None:
        output = UNSET
    return await results.settle(work, place, event, output)


async def validate_function(guard: model.ImportGuard, work: Validate, place: Workplace) -> Verdict:
    output = work.claim.output
    event = Event(work.claim.event, None if output is UNSET else output)
    return await _call(guard, work, place, event, _read_verdict)


def _read_result(returned: object) -> tuple[str | None, Json | UnsetType]:
    event = None
    try:
        if isinstance(returned, Event):
            if not isinstance(returned.type, str):
                raise ActionFault("INVALID_REPLY", f"an event's type must be text, not {returned.type!r}")
            event, returned = conversion.to_json(returned.type), returned.output
        return event, conversion.to_json(returned)
    except conversion.Unconvertible as error:
        raise ActionFault("INVALID_REPLY", f"the reply cannot be stored: {error}") from None


def _read_verdict(returned: object) -> Verdict:
    match returned:
        case bool(ok):
            return Verdict(ok)
        case Rejection(reason=reason) | {"ok": False, "reason": str(reason)}:
            return Verdict(False, reason)
        case {"ok": bool(ok)}:
            return Verdict(ok)
    shown = shorten(repr(returned), 200)
    raise ActionFault("GUARD_FAILED", f"a guard returns True, False or hc.reject(reason), not {shown}")


async def _call(
    code: Code, work: Work, place: Workplace, event: Event[str, Json] | None, read: Callable[[object], T]
) -> T:
    """Call it, and `read` what it returns. Users' validators and serialisers run where the function does."""
    try:
        callee = callee_of(code, work.node, place.chart_dir)
    except HyperchartError as error:
        raise ActionFault(error.code, error.message) from None

    def call() -> T | Awaitable[object]:
        callee.brief, began = False, time.perf_counter()
        leading, keywords = _bind(callee, work, place, event)
        try:
            returned = callee.function(*leading, **keywords)
            callee.brief = time.perf_counter() - began < _BRIEF_S
            return returned if _is_awaitable(returned) else read(returned)
        except ActionFault:
            raise
        except BaseException as error:
            raise _fault(error, event) from None

    context = _usercode.Context(
        place.workdir, callee.directory, partial(place.idempotency_key, work.invocation)
    )
    token = _usercode.current.set(context)
    task = None
    try:
        # Even for an async function, selecting from an artifact reads files.
        outcome = (
            call()
            if callee.is_async and not work.request.needs
            else await in_thread(call, brief=callee.brief)
        )
        if not _is_awaitable(outcome):
            return outcome
        # In a task of its own, nothing that it does with cancellation can be taken for the driver's.
        task = asyncio.create_task(_finish(outcome, event, read))
        if isinstance(finished := await asyncio.shield(task), ActionFault):
            raise finished
        return finished
    except asyncio.CancelledError:
        context._cancel()
        if task is not None:
            task.cancel()
            await asyncio.wait([task], timeout=GRACE_S)
        raise
    finally:
        _usercode.current.reset(token)


def _is_awaitable(value: object) -> TypeIs[Awaitable[object]]:
    return isinstance(value, Awaitable)


def _bind(
    callee: Callee, work: Work, place: Workplace, event: Event[str, Json] | None
) -> tuple[list[Any], dict[str, Any]]:
    try:
        return callee.bind(work.request.args, event, place)
    except HyperchartError as error:
        if error.code != "INVALID_FUNCTION":
            raise
        raise ActionFault(error.code, error.message) from None
    except ActionFault:
        raise
    except BaseException as error:
        raise _fault(error, event) from None


async def _finish(
    pending: Awaitable[object], event: Event[str, Json] | None, read: Callable[[object], T]
) -> T | ActionFault:
    try:
        return read(await pending)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except ActionFault as fault:
        return fault
    except BaseException as error:
        return _fault(error, event)


def _fault(error: BaseException, event: Event[str, Json] | None) -> ActionFault:
    if event is None:
        return ActionFault("FUNCTION_FAILED", describe(error), "error")
    return ActionFault("GUARD_FAILED", describe(error))
