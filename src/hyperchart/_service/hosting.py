"""What a run's handle is attached to. It applies requests off the caller's loop, and sees to their work.

A `Host` lasts for one call of `hc.run` or of a method of `hc.Run`, and drives that work before the call
returns. The host of an `hc.Runtime` lasts, and drives it in the background. Nothing else differs, so the
blocking and the async forms cannot disagree.

A request that has begun is carried out whole. If its caller is cancelled meanwhile, the run that it leased is
still given to a driver, so that no lease is left with nobody to let go of it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ParamSpec, TypeAlias, TypeVar

from hyperchart import _authoring, _usercode
from hyperchart._actions import contracts
from hyperchart._actions.functions.threads import in_thread
from hyperchart._errors import HyperchartError
from hyperchart._runtime.driver.host import Drivers
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import Summary, summary_of_record
from hyperchart._runtime.run.versions import LoadedChart
from hyperchart._service import requests
from hyperchart._service.apply import Applied, Outcome, apply
from hyperchart._service.charts import ChartFiles, Charts
from hyperchart._service.client import Client
from hyperchart._service.given import GivenCharts
from hyperchart._service.waiting import Tasks
from hyperchart._settings import Settings

P = ParamSpec("P")
T = TypeVar("T")

Continuing: TypeAlias = (
    requests.Respond | requests.Signal | requests.Resume | requests.Retry | requests.Redo | requests.Restart
)

open_hosts: dict["Host", asyncio.AbstractEventLoop] = {}
"""Those of this process, each with the loop that its async functions run on."""


class Host:
    """Make it on the loop where async functions are to run, and call it there."""

    def __init__(self, drivers: Drivers, blocked: asyncio.AbstractEventLoop | None = None) -> None:
        """`blocked` is the loop that waits, doing nothing, for this host to be done."""
        self.drivers, self.engine, self.client = drivers, drivers.engine, Client(drivers.engine)
        self.given: GivenCharts | None = None
        self._blocked = blocked
        self._begun = Tasks()
        _usercode.note_imports()  # An application may run for days before a chart first uses one.

    @property
    def charts(self) -> Charts:
        return self.given or ChartFiles(self.engine.settings)

    def hosts(self, run_id: str, chart_id: str) -> bool:
        """Whether the run's async functions belong on this host's loop."""
        return self.drivers.driving(run_id) is not None

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.drivers.call(function, *args, **kwargs)

    async def submit(self, request: requests.Request, *, detach: bool = False) -> Outcome:
        """Cancelling stops the run, unless it is detached."""
        if self._blocked:
            self._refuse_deadlock(request)
        if detach:
            return await asyncio.shield(self._begun.start(self.call(self._detach, request)))
        return await (self._pass_to_a_runtime(request) or self._drive(request))

    async def look(self, run_id: str) -> Summary:
        return await self.call(lambda: summary_of_record(self.engine, self.engine.store.record(run_id)))

    async def carry_out_for_another(self, request: Continuing) -> Outcome:
        """Carry out a request, and the work that it leaves."""
        return await self.submit(request)

    async def close(self) -> None:
        """Finish the requests that have begun, and hand the runs over."""
        try:
            await self._begun.wait()
        finally:
            await self.drivers.close()

    def _detach(self, request: requests.Request) -> Outcome:
        from hyperchart._service.children import detached

        return detached(apply(self.engine, request, self.charts), request)

    async def _drive(self, request: requests.Request) -> Outcome:
        applying = self._begun.start(self.call(apply, self.engine, request, self.charts))
        try:
            applied = await asyncio.shield(applying)
        except asyncio.CancelledError:
            await asyncio.shield(self._begun.start(self._stop_once_applied(applying)))
            raise
        if not isinstance(run := applied.run, LeasedRun):
            return applied.outcome(run)
        assert isinstance(request, requests.Driving)
        return applied.outcome(await self.drivers.drive(run, wait=request.wait, unattended=request.answers))

    async def _stop_once_applied(self, applying: asyncio.Task[Applied]) -> None:
        await asyncio.wait([applying])
        if not applying.exception() and isinstance(run := applying.result().run, LeasedRun):
            driver = self.drivers.driver(run)
            driver.stop()
            await self.drivers.launch(driver)

    def _pass_to_a_runtime(self, request: requests.Request) -> asyncio.Future[Outcome] | None:
        """A Runtime of this process does the work of its runs, so their async functions stay on its loop."""
        if self.given or not isinstance(request, Continuing):
            return None
        if request.temporal or getattr(request, "dry_run", False):
            return None
        for host, loop in self._others():
            if loop is not self._blocked and loop.is_running():
                record = self.engine.store.record(request.run_id)
                if not record.driver and host.hosts(record.id, record.chart):
                    work = host.carry_out_for_another(request)
                    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))
        return None

    def _others(self) -> list[tuple["Host", asyncio.AbstractEventLoop]]:
        """The other hosts of this process on the same store, newest first, each with its loop."""

        def place(host: Host) -> object:
            return host.engine.settings.store or host.engine.settings.home

        hosts = reversed(list(open_hosts.items()))
        return [(host, loop) for host, loop in hosts if host is not self and place(host) == place(self)]

    def _refuse_deadlock(self, request: requests.Request) -> None:
        if not isinstance(request, requests.Respond | requests.Signal | requests.Editing | requests.Stop):
            return
        record = self.engine.store.record(request.run_id)
        if getattr(request, "dry_run", False) or (isinstance(request, requests.Stop) and not record.driver):
            return
        for host, loop in self._others():
            if loop is self._blocked and host.hosts(record.id, record.chart):
                name = type(request).__name__.lower()
                raise HyperchartError(
                    "WOULD_DEADLOCK",
                    f"Run.{name} would block the event loop that '{record.id}' needs. Use the async "
                    f"RunHandle.{name}: in an hc.Runtime, run = await runtime.get({record.id!r}), and then "
                    f"await run.{name}(...). Without one, call this with asyncio.to_thread",
                )


def has_run(engine: Engine, run_id: str | None, loaded: LoadedChart, args: object) -> bool:
    """Whether that run exists. `RUN_EXISTS` if it does, with another chart or other arguments."""
    if run_id is None:
        return False
    try:
        history = history_of(engine.store, engine.store.record(run_id).id)
    except HyperchartError as error:
        if error.code != "RUN_NOT_FOUND":
            raise
        return False
    given = _authoring.arguments_of(args)
    directory = Path(loaded.pin.directory)
    if history.started.pin.document["id"] != loaded.program.chart.id:
        differs = f"is of the chart '{history.started.pin.document['id']}'"
    elif not contracts.repeats_arguments(loaded.program.chart, history.args, given, directory, args):
        differs = (
            f"{'was started with' if history.args is history.started.args else 'now has'} other arguments"
        )
    else:
        return True
    raise HyperchartError("RUN_EXISTS", f"the run '{run_id}' {differs}; give a new run_id, or open that run")


@asynccontextmanager
async def host_for_a_call(
    settings: Callable[[], Settings], *, own_thread: bool, blocked: asyncio.AbstractEventLoop | None = None
) -> AsyncIterator[Host]:
    """Without `own_thread`, the running loop is one that was made for this call."""
    engine = await in_thread(lambda: Engine(settings())) if own_thread else Engine(settings())
    host = Host(Drivers(engine, own_thread=own_thread), blocked)
    open_hosts[host] = asyncio.get_running_loop()
    try:
        yield host
    finally:
        del open_hosts[host]
        try:
            await host.close()
        finally:
            await in_thread(engine.store.close) if own_thread else engine.store.close()
