"""A worker that also takes requests and fires triggers: `hyperchart serve`, but for its HTTP.

A request is applied by a child, which parks the run as due. From there it is woken like any other, as soon
as a slot is free. So the queue is the store: it survives a kill, and costs this process no memory.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import msgspec
from msgspec import structs

from hyperchart._cluster.worker import Worker, WorkerOptions
from hyperchart._runtime.engine import this_host
from hyperchart._service import requests
from hyperchart._service.apply import Outcome
from hyperchart._service.children import Wake
from hyperchart._service.forked import ForkedChild, ForkServer
from hyperchart._service.intakes import Intakes
from hyperchart._service.triggers.checking import Findings, check_triggers
from hyperchart._service.triggers.current import CurrentTriggers
from hyperchart._service.triggers.firing import Firer
from hyperchart._service.triggers.ticker import Ticker

_BURST_REQUESTS, _BURST_S = 10, 0.25
"""So many requests in so long are a burst. Senders give up after seconds, and runs can wait."""
_BURST_WAKE_S = 0.25
"""During a burst, runs are woken this far apart."""
_CHECK_S = 1

_log = logging.getLogger("hyperchart")


class Dispatcher(Worker):
    def __init__(self, current: CurrentTriggers, options: WorkerOptions) -> None:
        super().__init__(current.settings, options)
        self.current = current
        self.findings: dict[str, Findings] = {}
        """What checking the triggers against their charts found, when the settings were last edited."""
        self._forks = ForkServer(current.settings)
        self._intakes = Intakes(self._forks)
        self._recent: deque[float] = deque(maxlen=_BURST_REQUESTS)
        self._submitting = 0
        self._woke_at = 0.0
        self._waker.spawn, self._waker.may_wake = self._fork_driver, self._may_wake
        self._waker.hosts.add(this_host())  # The runs that it starts are this machine's.
        self.firer = Firer(self._engine, current, self.submit, asyncio.to_thread)

    async def submit(self, request: requests.Request) -> Outcome:
        """Apply a request, and return once it is durable. The run goes on when a slot is free."""
        self._submitting += 1
        try:
            chart = request.chart if isinstance(request, requests.Start) else None
            if isinstance(request, requests.Signal):
                chart = f"id:{(await asyncio.to_thread(self._engine.store.record, request.run_id)).chart}"
            if isinstance(request, requests.Driving) and self._options.temporal:
                request = structs.replace(request, temporal=self._options.temporal)
            self.current.refresh()
            outcome = await self._intakes.submit(self.current.settings, request, chart)
        finally:
            self._submitting -= 1
        self._recent.append(time.monotonic())
        if not self._in_burst():
            self._look_now()
        return outcome

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        with closing(self._forks):
            tasks = [asyncio.create_task(work) for work in (Ticker(self.firer).run(), self._keep_checking())]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                await self.firer.flush()

    def _fork_driver(self, run_id: str) -> ForkedChild:
        self._woke_at = time.monotonic()
        return self._forks.fork(self.current.settings, Wake(run_id))

    def _in_burst(self) -> bool:
        return len(self._recent) == _BURST_REQUESTS and time.monotonic() - self._recent[0] < _BURST_S

    def _may_wake(self) -> bool:
        is_pressed = self._in_burst() or self._submitting >= _BURST_REQUESTS
        return not is_pressed or time.monotonic() - self._woke_at > _BURST_WAKE_S

    async def _keep_checking(self) -> None:
        """So a trigger that does not fit its chart is told of now, and not at 03:00."""
        checked = None
        while True:
            if (settings := self.current.settings) is not checked and settings.triggers:
                checked, found = settings, await self._forks.ask(settings, check_triggers)
                self.findings = msgspec.convert(found or {}, dict[str, Findings])
                for name in self.findings.keys() & self.current.triggers.keys():
                    for error in self.findings[name].errors:
                        _log.warning("warning: trigger %s: %s", name, error)
            await asyncio.sleep(_CHECK_S)
