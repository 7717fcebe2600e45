"""Requests from async code: each is applied off the caller's loop, and the work that it leaves is seen to.

A request that has begun is carried out whole. If its caller is cancelled meanwhile, the run that it leased is
still given to a driver, so that no lease is left with nobody to let go of it.
"""

import asyncio
from collections.abc import Container, Coroutine
from contextlib import aclosing, suppress
from typing import Any, Literal, Self, TypeAlias, TypeVar

from hyperchart._runtime.driver.host import Drivers
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._service import events
from hyperchart._service.apply import Applied, Outcome, apply
from hyperchart._service.charts import Charts
from hyperchart._service.client import Position
from hyperchart._service.requests import Driving, Request

T = TypeVar("T")

Then: TypeAlias = Literal["drive", "background", "detach"]
"""Who does the work that a request leaves: this process before `submit` returns, this process afterwards, or
a new process that outlives this one."""


class Service:
    """Make it on the loop where async functions are to run, and call it there. The engine is the caller's."""

    def __init__(
        self, engine: Engine, *, charts: Charts | None = None, deps: object = None, own_thread: bool = True
    ) -> None:
        self.engine, self.charts = engine, charts
        self.drivers = Drivers(engine, deps, own_thread=own_thread)
        self._applying: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def submit(self, request: Request, then: Then = "drive") -> Outcome:
        """Carry out a request. With `drive`, cancelling stops the run; otherwise the run goes on."""
        if then != "drive":
            return await asyncio.shield(self._keep(self._leave(request, then)))
        applying = self._keep(self.drivers.call(apply, self.engine, request, self.charts))
        try:
            applied = await asyncio.shield(applying)
        except asyncio.CancelledError:
            await asyncio.shield(self._keep(self._stop_once_applied(applying)))
            raise
        if not isinstance(run := applied.run, LeasedRun):
            return applied.outcome(run)
        assert isinstance(request, Driving)
        return applied.outcome(await self.drivers.drive(run, wait=request.wait, unattended=request.answers))

    async def news(self, since: Position, seconds: float, types: Container[events.EventType] = ()) -> None:
        """Wait at most that long for the run's next fact, or for its driver to let go.

        While it has a driver, `types` narrows the facts to the events of those types.
        """
        run_id, after, live = since
        stream = events.events if live and types else events.follow
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async with aclosing(stream(self.drivers, run_id, after=after, while_live=live)) as items:
                    async for item in items:
                        if not isinstance(item, events.RunEvent) or item.type in types:
                            return

    async def close(self, grace_s: float = 0) -> None:
        """Finish the requests that have begun, give actions that long, and hand the rest over."""
        try:
            if self._applying:
                await asyncio.wait(self._applying)
        finally:
            await self.drivers.close(grace_s)

    async def _leave(self, request: Request, then: Then) -> Outcome:
        def carry_out() -> tuple[Outcome, LeasedRun | None]:
            applied = apply(self.engine, request, self.charts)
            if then == "detach":
                from hyperchart._service.children import detached

                return detached(applied, request), None
            if isinstance(run := applied.run, LeasedRun):
                return applied.outcome(run.summary()), run
            return applied.outcome(run), None

        outcome, run = await self.drivers.call(carry_out)
        if run:
            assert isinstance(request, Driving)
            self.drivers.start(
                run, wait=request.wait, unattended=request.answers or run.history.options.answers
            )
        return outcome

    async def _stop_once_applied(self, applying: "asyncio.Task[Applied]") -> None:
        await asyncio.wait([applying])
        if not applying.exception() and isinstance(run := applying.result().run, LeasedRun):
            driver = self.drivers.driver(run)
            driver.stop()
            await self.drivers.launch(driver)

    def _keep(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        self._applying.add(task := asyncio.create_task(work))
        task.add_done_callback(self._applying.discard)
        return task
