"""The host of an `hc.Runtime`, which stays open and sees to its charts' runs without being asked.

1. The store says which runs need a driver, so a run that only waits costs nothing here, and several
   processes need no word between them. Whichever takes the lease drives.
2. A run is brought into this release before it is shown, answered or woken. After opening, one pass does
   that for the runs that wait, so an edited deadline or a run that cannot go on needs no visitor, and other
   hosts find a run's code in this release's folder.
3. This process does one thing at a time to a run, so its own upkeep never makes a request find it busy.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import nullcontext, suppress
from typing import Any, Literal, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from msgspec import structs

from hyperchart._errors import HyperchartError, ignoring
from hyperchart._journal.store import RunRecord
from hyperchart._runtime.driver.host import Drivers
from hyperchart._runtime.engine import now
from hyperchart._runtime.revise.releases import HELD
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary, summary_of_record
from hyperchart._runtime.run.versions import version_of
from hyperchart._service import requests
from hyperchart._service.apply import Outcome, apply
from hyperchart._service.given import GivenCharts
from hyperchart._service.hosting import Continuing, Host
from hyperchart._service.waiting import wait_at_most

P = ParamSpec("P")
T = TypeVar("T")

_SWEEP_S = 0.25
_AT_ONCE = 8
"""How many runs upkeep loads at a time. The engine's other threads stay free for requests."""
_LONGEST_REST_S = 30
_FIRST_POLL_S, _LONGEST_POLL_S = 0.02, 0.5

_log = logging.getLogger("hyperchart")


class StandingHost(Host):
    given: GivenCharts

    def __init__(self, drivers: Drivers, given: GivenCharts) -> None:
        super().__init__(drivers)
        assert given.release is not None
        self.given, self.release = given, given.release
        self._versions = {id: version_of(chart.loaded.pin) for id, chart in given.by_id.items()}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._resting: dict[str, tuple[float, float]] = {}
        """For a due run that could not be driven: when to try again, and how long this rest is."""
        self._busy = asyncio.Semaphore(_AT_ONCE)
        """For reads and starts, which come in bursts. Each busy thread is a rival of the loop for the GIL."""
        self._due = asyncio.Event()
        self.closed = False
        drivers.on_let_go = self._wake_on_time
        self._upkeep = [asyncio.create_task(self._sweep()), asyncio.create_task(self._review())]

    def hosts(self, run_id: str, chart_id: str) -> bool:
        return chart_id in self._versions

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            async with self._busy:
                self.require_open()
                return await super().call(function, *args, **kwargs)
        except Exception:
            self.require_open()
            raise

    async def submit(self, request: requests.Request, *, detach: bool = False) -> Outcome:
        if detach or (isinstance(request, requests.Driving) and (request.wait or request.temporal)):
            raise HyperchartError(
                "INVALID_OPTION",
                "a Runtime drives on by itself, so it takes no `detach`, `wait` or `temporal`",
            )
        return await self._whole(self._submit, request)

    async def carry_out_for_another(self, request: Continuing) -> Outcome:
        outcome = await self.submit(structs.replace(request, wait=False))
        with suppress(HyperchartError):  # The request stands, even if the Runtime closes meanwhile.
            return structs.replace(
                outcome, summary=await self.rest(outcome.summary.run_id, at_gates=not request.wait)
            )
        return outcome

    async def look(self, run_id: str) -> Summary:
        """The run as it is under this release."""

        def if_current() -> tuple[RunRecord, Summary | None]:
            record = self.engine.store.record(run_id)
            return record, None if self._is_behind(record, "look") else summary_of_record(self.engine, record)

        record, summary = await self.call(if_current)
        if record.driver and not self.drivers.driving(run_id):
            async with self._turn(run_id):  # The upkeep may have the run, and be about to stop or change it.
                _, summary = await self.call(if_current)
        if summary:
            return summary
        await self._whole(self._visit, run_id, "look")
        return await super().look(run_id)

    async def rest(self, run_id: str, *, at_gates: bool) -> Summary:
        """Wait until the run has ended or is stopped; with `at_gates`, or until it only waits."""
        news, delay, seen = asyncio.Event(), _FIRST_POLL_S, None
        unsubscribe = self.drivers.subscribe(run_id, lambda _: news.set())
        try:
            while True:
                while driving := self.drivers.driving(run_id):
                    await asyncio.wait([driving])
                news.clear()
                record, length = await self.call(self._position, run_id)
                is_due = record.wake_at is not None and record.wake_at <= now()
                if (record, length, is_due) != seen:
                    seen, delay = (record, length, is_due), _FIRST_POLL_S
                    summary = await self.look(run_id)
                    if summary.status in ("complete", "failed", "stopped"):
                        return summary
                    if at_gates and summary.status == "waiting" and not is_due:
                        return summary
                await wait_at_most(delay := min(delay * 1.5, _LONGEST_POLL_S), news)
        finally:
            unsubscribe()

    def require_open(self) -> None:
        if self.closed:
            raise closed() from None

    async def drain(self, grace_s: float) -> None:
        """Until the drivers have let go, requests are still taken: an action may be waiting for one."""
        for task in self._upkeep:
            task.cancel()
        try:
            await asyncio.wait([*self._upkeep, *self._begun])
            await self.drivers.drain(grace_s)
        finally:
            self.closed = True
            await self.close()

    def _position(self, run_id: str) -> tuple[RunRecord, int]:
        return self.engine.store.record(run_id), self.engine.store.length(run_id)

    async def _whole(self, work: Callable[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Work that takes a lease is finished even if its caller is cancelled."""
        self.require_open()
        return await asyncio.shield(self._begun.start(work(*args, **kwargs)))

    def _turn(self, run_id: str | None) -> asyncio.Lock:
        return asyncio.Lock() if run_id is None else self._turns.setdefault(run_id, asyncio.Lock())

    async def _submit(self, request: requests.Request) -> Outcome:
        async with self._turn(request.run_id):
            if isinstance(request, requests.Respond | requests.Signal):
                record = await self.drivers.call(self.engine.store.record, request.run_id)
                self.charts.named(record.chart)
                # A run that this release cannot continue refuses an answer, but keeps a signal.
                why: Literal["answer", "look"] = "answer" if isinstance(request, requests.Respond) else "look"
                if self._is_behind(record, why):
                    await self._take_up(record.id, why)
            async with self._busy if isinstance(request, requests.Start) else nullcontext():
                outcome, run = await self.drivers.call(self._apply, request)
            if run:
                self._start(run)
            return outcome

    def _apply(self, request: requests.Request) -> tuple[Outcome, LeasedRun | None]:
        applied = apply(self.engine, request, self.given)
        if isinstance(run := applied.run, LeasedRun):
            return applied.outcome(run.summary()), run
        return applied.outcome(run), None

    def _start(self, run: LeasedRun) -> None:
        self.drivers.start(run, unattended=run.history.options.answers)

    def _is_behind(self, record: RunRecord, why: Literal["answer", "look", "review"]) -> bool:
        """Whether the run may not yet be in this release, judging by what its last driver left."""
        left = record.summary or {}
        if (
            record.chart not in self._versions
            or record.driver
            or left.get("status") in ("complete", "failed")
        ):
            return False
        if left.get("status") == "stopped" and why != "answer":
            return left["error"]["code"] in HELD and left["updated_at"] < self.release.opened_at
        if left.get("version") != self._versions[record.chart]:
            return True
        # A look leaves a folder that exists, or two releases that are both up would move the run to and fro.
        directory = left.get("directory", "")
        if why == "review" and directory != self.given.named(record.chart).pin.directory:
            return True
        return why == "look" and not os.path.isdir(directory)

    async def _take_up(self, run_id: str, why: Literal["due", "answer", "look"]) -> None:
        with ignoring("RUN_BUSY"):
            run = await self.drivers.call(self.release.take_up, self.engine, run_id, why)
            if isinstance(run, LeasedRun):
                self._start(run)

    async def _visit(self, run_id: str, why: Literal["due", "look"]) -> None:
        """One run's trouble is no reason to leave the others."""
        try:
            async with self._turn(run_id):
                await self._take_up(run_id, why)
        except Exception as error:
            _log.warning("%s could not be taken up: %s", run_id, error)
            self._put_off(run_id)

    async def _visit_all(self, run_ids: Iterable[str], why: Literal["due", "look"]) -> None:
        async def take_turns() -> None:
            for run_id in pending:
                await self._whole(self._visit, run_id, why)

        pending = iter(run_ids)
        await asyncio.gather(*(take_turns() for _ in range(_AT_ONCE)))

    def _put_off(self, run_id: str) -> None:
        rest = min(self._resting.get(run_id, (0, 0.5))[1] * 2, _LONGEST_REST_S)
        self._resting[run_id] = time.monotonic() + rest, rest

    def _wake_on_time(self, run_id: str, driven: asyncio.Future[Summary]) -> None:
        """A driver has let go: sweep at the end of a short wait, or put the run off after a fault."""
        if driven.cancelled() or driven.exception():
            return self._put_off(run_id)
        summary = driven.result()
        if summary.error and summary.error.code in ("STORE_FAILED", "FACT_TOO_LARGE"):
            return self._put_off(run_id)
        self._resting.pop(run_id, None)
        if (soonest := summary.next_timer()) and soonest - now() < 4000 * _SWEEP_S:
            driven.get_loop().call_later((soonest + 1 - now()) / 1000, self._due.set)

    async def _sweep(self) -> None:
        loop = asyncio.get_running_loop()
        while self._versions:
            self._due.clear()
            try:
                due = await self.call(self.engine.store.due, now(), charts=list(self._versions))
            except HyperchartError as error:
                _log.warning("the runs that are due could not be listed: %s", error)
                await asyncio.sleep(20 * _SWEEP_S)
                continue
            moment = time.monotonic()
            self._resting = {id: at for id, at in self._resting.items() if moment < at[0] + _LONGEST_REST_S}
            if ready := [id for id in due if self._resting.get(id, (0, 0))[0] <= moment]:
                await self._visit_all(ready, "due")
            alarm = loop.call_later(_SWEEP_S, self._due.set)
            await self._due.wait()
            alarm.cancel()

    async def _review(self) -> None:
        def behind(chart: str, status: str) -> list[str]:
            records = self.engine.store.records(status=status, chart=chart)
            return [record.id for record in records if self._is_behind(record, "review")]

        for chart in self._versions:
            for status in ("waiting", "stopped"):
                try:
                    await self._visit_all(await self.call(behind, chart, status), "look")
                except HyperchartError as error:
                    _log.warning("the runs of '%s' could not be listed: %s", chart, error)


def closed() -> HyperchartError:
    return HyperchartError("RUNTIME_CLOSED", "the Runtime is not open; use it inside its `async with` block")
