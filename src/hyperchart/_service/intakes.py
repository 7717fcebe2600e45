"""Applying requests in children, at the pace of a burst.

Loading a chart takes far longer than starting a run of it. So the starts of one chart that come close
together go to one child, which loads it once, and likewise the signals to one chart's runs. A pause, an edit
or a few seconds end that child, so each request meets the code as it is now.
"""

import asyncio
import time
from collections.abc import Hashable

import msgspec

from hyperchart._service.apply import Outcome
from hyperchart._service.children import pickled, result_in, timed_out
from hyperchart._service.forked import ForkServer, Intake
from hyperchart._service.requests import Request
from hyperchart._settings import Settings
from hyperchart._stamps import stamp
from hyperchart._values import Json

_PAUSE_S = 0.25
_SHORTEST_LIFE_S = 2
_LIFE_PER_LOAD = 5
"""A child lives this many times as long as its first request took, so that loading is a small part."""
_TIMEOUT_S = 120


class Intakes:
    """Make it and call it on one loop."""

    def __init__(self, forks: ForkServer) -> None:
        self._forks = forks
        self._open: dict[Hashable, _OpenIntake] = {}

    async def submit(self, settings: Settings, request: Request, chart: str | None = None) -> Outcome:
        """Once it is durable. Requests that give the same `chart`, a file or an id, may share a child."""
        key, version = chart or object(), (settings, chart and stamp(chart))
        intake = self._open.get(key)
        if intake is None or not intake.takes(version):
            self._open = {each: other for each, other in self._open.items() if not other.closed}
            intake = self._open[key] = _OpenIntake(self._forks, settings, version)
        return msgspec.convert(result_in(await intake.ask(request)), Outcome)


class _OpenIntake:
    def __init__(self, forks: ForkServer, settings: Settings, version: object) -> None:
        self._child = forks.fork(settings, Intake(), self._hear)
        self._child.ended.add_done_callback(self._ended)
        self._version, self._opened_at, self._expires_at = version, time.monotonic(), float("inf")
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._asked = 0
        self._closing: asyncio.TimerHandle | None = None
        self.closed = False

    def takes(self, version: object) -> bool:
        return not self.closed and version == self._version and time.monotonic() < self._expires_at

    async def ask(self, request: Request) -> Json:
        loop, self._asked = asyncio.get_running_loop(), self._asked + 1
        self._waiting[number := self._asked] = loop.create_future()
        if self._closing:
            self._closing.cancel()
        try:
            self._child.tell(pickled(number, request))
            async with asyncio.timeout(_TIMEOUT_S):
                return await self._waiting[number]
        except TimeoutError:
            self._close()
            raise timed_out(_TIMEOUT_S) from None
        finally:
            del self._waiting[number]
            if not self._waiting:
                self._closing = loop.call_later(_PAUSE_S, self._close)

    def _hear(self, reply: Json) -> None:
        moment = time.monotonic()
        life = max(_SHORTEST_LIFE_S, _LIFE_PER_LOAD * (moment - self._opened_at))
        self._expires_at = min(self._expires_at, moment + life)
        if (waiter := self._waiting.get(reply["number"])) and not waiter.done():
            waiter.set_result(reply)

    def _close(self) -> None:
        self.closed = True
        self._child.close()

    def _ended(self, _: object) -> None:
        self.closed = True
        problem = "the chart's process ended with no result; what it printed is in the server's log"
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_result({"error": ("COMMAND_DIED", problem)})
