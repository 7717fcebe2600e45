"""Firing a trigger: making its request, having a host apply it, and noting what came of it.

A tick or a delivery names its run, or gives its signal an id. The store takes each only once, so any number
of processes may fire the same one, any number of times.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

from msgspec import Struct

from hyperchart import _limits
from hyperchart._errors import HyperchartError, ignoring
from hyperchart._journal.store import Store
from hyperchart._journal.trigger_log import KEPT, Firing, Outcome
from hyperchart._runtime.engine import Engine, now, this_host
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import summary_of_record
from hyperchart._service import requests
from hyperchart._service.masking import masked_error
from hyperchart._service.statuses import status_of
from hyperchart._service.triggers import webhooks
from hyperchart._service.triggers.current import CurrentTriggers
from hyperchart._service.triggers.definitions import Trigger
from hyperchart._service.triggers.occasions import TAG, Occasion, delivery_occasion, request_for
from hyperchart._settings import Settings
from hyperchart._values import Json

Submit: TypeAlias = Callable[[requests.Start | requests.Signal], Awaitable[object]]
"""Returns once the request is durable, and sees to the work that it leaves."""

_SMALL_BYTES = 64 * 1024
"""A larger body is checked and read off the loop."""
_GATHER_S = 0.1
_REASON = 2000
_APPEARS_S = 2
_SERVERS_FAULTS = ("CHART_NOT_FOUND", "INVALID_TRIGGER", "GIT_FAILED")
"""Nothing in a delivery causes these, so its sender should try again."""

_log = logging.getLogger("hyperchart")


class Call(Protocol):
    def __call__(self, function: Callable[..., Any], /, *args: Any) -> Awaitable[Any]:
        """Make a blocking call off the loop."""


class HookReply(Struct, frozen=True):
    """What to answer to the sender of a webhook."""

    status: int
    """The HTTP status."""
    body: dict[str, Any]
    """The JSON: `run_id` if there is a run, `reason` if the event was let pass, or else `error`."""


class Decision(NamedTuple):
    outcome: Outcome
    run_id: str | None = None
    reason: str | None = None


class Firer:
    """Make it and call it on one loop."""

    def __init__(self, engine: Engine, current: CurrentTriggers, submit: Submit, call: Call) -> None:
        self.engine, self.current, self.call, self._submit = engine, current, call, submit
        self.log = engine.store.trigger_log()
        self._unwritten: dict[tuple[str, Outcome], deque[Firing]] = {}
        self._writing: asyncio.Task[None] | None = None

    def turned_away(self, name: str) -> HookReply | None:
        """The reply if no such webhook is on. A broken one says so, for its sender to try again."""
        current = self.current
        current.refresh()
        if name in current.schemes:
            return None
        table = current.settings.triggers.get(name)
        if name in current.problems and isinstance(table, dict) and "webhook" in table:
            error = HyperchartError("INVALID_TRIGGER", "this webhook is off; `hyperchart triggers` says why")
            self._keep(name, refusal("", error))
            return refused(error)
        return refused(HyperchartError("TRIGGER_NOT_FOUND", "there is no such webhook"))

    async def deliver(self, name: str, body: bytes, headers: Mapping[str, str]) -> HookReply:
        """Check a webhook's delivery, and fire it. Nothing is read for a sender without the secret."""
        if reply := self.turned_away(name):
            return reply
        scheme, trigger, id = self.current.schemes[name], self.current.triggers[name], ""
        headers = {header.lower(): value for header, value in headers.items()}

        def read() -> Occasion:
            if len(body) > _limits.REQUEST_BYTES:
                raise too_large()
            if not scheme.admits(body, headers):
                raise HyperchartError("UNAUTHORIZED", "the signature or token is missing or wrong")
            event = webhooks.event_in(body)
            return delivery_occasion(trigger, scheme.delivery_id(headers), event, headers)

        try:
            occasion = read() if len(body) <= _SMALL_BYTES else await self.call(read)
            id = occasion.id
            if webhooks.is_ping(trigger.written.webhook, headers):
                decision = Decision("ignored", reason="it is GitHub's ping")
            else:
                decision = await self.fire(trigger, occasion)
        except (HyperchartError, OSError) as error:
            return refused(self.note_refusal(name, id, error))
        self.note(name, id, decision)
        if decision.outcome == "ignored":
            return HookReply(200, {"run_id": None, "reason": decision.reason})
        return HookReply(202, {"run_id": decision.run_id})

    async def fire(self, trigger: Trigger, occasion: Occasion) -> Decision:
        """Returns once what it did is durable. A refusal is raised."""
        request = await self.call(decide, self.engine, self.current.settings, trigger, occasion)
        if isinstance(request, Decision):
            return request
        try:
            await self._submit(request)
        except HyperchartError as error:
            if error.code != "RUN_EXISTS" or not await self._appears(request.run_id):
                raise
            return Decision("repeated", request.run_id)
        return Decision("signalled" if trigger.written.signal else "started", request.run_id)

    async def _appears(self, run_id: str | None) -> bool:
        """An id is taken before its run is durable, and the process that took it may yet be killed."""
        for _ in range(10 * _APPEARS_S):
            if await self.call(exists, self.engine.store, run_id):
                return True
            await asyncio.sleep(0.1)
        return False

    def note(self, name: str, id: str, decision: Decision) -> None:
        """Keep an outcome for listings. It is written soon, with others, so that no sender waits for it."""
        self._keep(name, Firing(at=now(), id=id, **decision._asdict()))
        if decision.outcome != "ignored":
            _log.info("trigger %s: %s: %s", name, decision.outcome, decision.run_id or decision.reason)

    def note_refusal(self, name: str, id: str, error: HyperchartError | OSError) -> HyperchartError:
        """Gives the error with its secrets masked."""
        # Anyone can cause an `UNAUTHORIZED`, so it must cost little.
        if not isinstance(error, HyperchartError) or error.code != "UNAUTHORIZED":
            error = masked_error(error, self.current.settings)
            # The message may quote a payload, whose line breaks must not pass for lines of the log.
            _log.warning(
                "trigger %s: refused: %s: %s", name, error.code, " ".join(str(error)[:_REASON].split())
            )
        self._keep(name, refusal(id, error))
        return error

    async def flush(self) -> None:
        """Wait until the outcomes so far are written."""
        if self._writing:
            await asyncio.shield(self._writing)

    def _keep(self, name: str, firing: Firing) -> None:
        if not self._unwritten:
            self._writing = asyncio.create_task(self._write(self._writing))
        self._unwritten.setdefault((name, firing.outcome), deque(maxlen=KEPT)).append(firing)

    async def _write(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        await asyncio.sleep(_GATHER_S)
        waiting, self._unwritten = self._unwritten, {}
        firings = [(name, firing) for (name, _), kept in waiting.items() for firing in kept]
        try:
            await self.call(self.log.add, firings)
        except HyperchartError as error:
            _log.warning("warning: the outcomes of triggers could not be noted: %s", error.message)


def decide(
    engine: Engine, settings: Settings, trigger: Trigger, occasion: Occasion, *, resumes: bool = True
) -> requests.Start | requests.Signal | Decision:
    """The request to make, or else why there is none. A host that `resumes` takes up interrupted runs."""
    try:
        request = request_for(trigger, occasion, settings)
    except RecursionError:
        raise HyperchartError("INVALID_VALUE", "the event is nested too deeply; flatten it") from None
    if isinstance(request, str):
        return Decision("ignored", reason=request)
    if isinstance(request, requests.Start):
        if exists(engine.store, request.run_id):
            return Decision("repeated", request.run_id)
        skips = trigger.schedule is not None and trigger.written.overlap == "skip"
        if skips and (earlier := _at_work(engine, trigger.name, request.run_id, resumes)):
            return Decision("skipped", reason=f"'{earlier}' is still running")
    return request


def _at_work(engine: Engine, name: str, own_id: str | None, resumes: bool) -> str | None:
    """An earlier run of the trigger that has a driver, or is about to get one."""
    statuses = ("interrupted", "running") if resumes else ("running",)  # In the order that a run takes.
    for record in (each for s in statuses for each in engine.store.records(status=s, tags={TAG: name})):
        with ignoring("RUN_NOT_FOUND"):
            run = summary_of_record(engine, record)
            only_pauses = run.status == "waiting" and record.driver and not (run.gates or run.signals)
            goes_on = (
                resumes and run.status == "interrupted" and not record.parked and _is_here(engine, record.id)
            )
            if record.id != own_id and (run.status == "running" or only_pauses or goes_on):
                return record.id
    return None


def _is_here(engine: Engine, run_id: str) -> bool:
    """Another machine may never come back for its run, which must not end the schedule."""
    settings = engine.settings
    return (
        not settings.store or settings.shared_workdir or history_of(engine.store, run_id).host == this_host()
    )


def exists(store: Store, run_id: str | None) -> bool:
    with ignoring("RUN_NOT_FOUND"):
        return store.length(run_id or "") > 0
    return False


def refusal(id: str, error: HyperchartError) -> Firing:
    return Firing(at=now(), outcome="refused", id=id, code=error.code, reason=error.message[:_REASON])


def refused(error: HyperchartError) -> HookReply:
    body: Json = {"error": {"code": error.code, "message": error.message}}
    return HookReply(500 if error.code in _SERVERS_FAULTS else status_of(error), body)


def too_large() -> HyperchartError:
    return HyperchartError(
        "REQUEST_TOO_LARGE", f"the body is over {_limits.REQUEST_BYTES // _limits.MIB} MiB"
    )
