"""`hc.Runtime`: the runs of some charts, hosted inside an application."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Self, TypeVar, Unpack, get_args, overload

from hyperchart import _authoring
from hyperchart._actions.functions.threads import in_thread
from hyperchart._authoring import Chart
from hyperchart._errors import HyperchartError
from hyperchart._runtime.driver.host import Drivers
from hyperchart._runtime.engine import Engine, absolute, now
from hyperchart._runtime.revise.releases import Release
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import Status, Summary
from hyperchart._service import requests
from hyperchart._service.given import File, GivenChart, GivenCharts
from hyperchart._service.handle import NewRun, Options, RunHandle, fields_of, folder
from hyperchart._service.hosting import has_run, open_hosts
from hyperchart._service.run_view import Seen
from hyperchart._service.standing import StandingHost, closed
from hyperchart._service.triggers.current import CurrentTriggers
from hyperchart._service.triggers.firing import HookReply
from hyperchart._service.triggers.hosted import HostedTriggers, triggers_of
from hyperchart._settings import load_settings

A = TypeVar("A")
T = TypeVar("T")

OnEdit = Literal["keep", "hold"]


class _Starting(NewRun, Options):
    """The options of `Runtime.start`."""


class Runtime:
    """Hosts the runs of some charts for as long as its `async with` block lasts.

    Meanwhile it takes up their interrupted runs and fires their deadlines and triggers. Async functions run
    on the loop that opened it, and all else on threads of its own. Several processes may share a store.

    Args:
        charts: Python charts, or the paths of chart files. A run's chart is known by its `id`.
        deps: What functions and guards get as `hc.context().deps`.
        on_edit: If a release changes work that a run has finished: `keep` that work and go on, or `hold`
            the run until someone decides.
        home: In place of the setting of that name, as are `store` and `blobs`.
        workdir: Where new runs work, and those whose folder is gone. By default, the current directory.
        grace: On closing, how long actions may take to finish. The rest is left to the next Runtime.
    """

    def __init__(
        self,
        charts: Iterable[Chart[Any, Any] | File],
        *,
        deps: object = None,
        on_edit: OnEdit = "keep",
        home: File | None = None,
        store: str | None = None,
        blobs: File | None = None,
        workdir: File | None = None,
        grace: timedelta = timedelta(seconds=10),
    ) -> None:
        if isinstance(charts, str | os.PathLike | Chart):
            raise HyperchartError("INVALID_OPTION", "charts takes a list; write charts=[...]")
        if on_edit not in get_args(OnEdit):
            raise HyperchartError("INVALID_OPTION", f"on_edit takes 'keep' or 'hold', not {on_edit!r}")
        if not isinstance(grace, timedelta) or grace < timedelta(0):
            raise HyperchartError("INVALID_OPTION", f"grace takes a timedelta of 0 or more, not {grace!r}")
        self._charts, self._deps, self._on_edit = list(charts), deps, on_edit
        self._workdir, self._grace = workdir, grace
        places = {"home": home, "store": store, "blobs": blobs}
        self._places = {key: os.fspath(value) for key, value in places.items() if value is not None}
        self._ids: dict[str, str] = {}
        """The id of each chart that was given as a file, by that path."""
        self._opened: StandingHost | None = None

    async def __aenter__(self) -> Self:
        if self._opened:
            raise HyperchartError("INVALID_OPTION", "this Runtime is open already")
        engine, charts, triggers = await in_thread(self._load)
        self._opened = StandingHost(Drivers(engine, self._deps), charts)
        self._triggers = HostedTriggers(self._opened, triggers)
        open_hosts[self._opened] = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        host = self._host
        try:
            try:
                await self._triggers.close()
            finally:
                await host.drain(self._grace.total_seconds())
        finally:
            self._opened = None
            del open_hosts[host]
            await in_thread(host.engine.store.close)

    @overload
    async def start(self, chart: Chart[None, T], **options: Unpack[_Starting]) -> RunHandle[T]: ...
    @overload
    async def start(self, chart: Chart[A, T], args: A, **options: Unpack[_Starting]) -> RunHandle[T]: ...
    @overload
    async def start(
        self, chart: File, args: Mapping[str, Any] = ..., **options: Unpack[_Starting]
    ) -> RunHandle[Any]: ...
    async def start(
        self,
        chart: Chart[Any, Any] | File,
        args: object = None,
        *,
        run_id: str | None = None,
        tags: Mapping[str, str] | None = None,
        workdir: File | None = None,
        **options: Unpack[Options],
    ) -> RunHandle[Any]:
        """Start a run of one of the Runtime's charts, and return once it is durable.

        The same `run_id` and arguments give the run that exists, whatever it is doing, so a request can be
        repeated. Other arguments raise `RUN_EXISTS`. `tags` are text that `runs` can search by.
        """
        host, given = self._host, self._given(chart)
        request = requests.Start(
            chart=given.id,
            args=_authoring.arguments_of(args),
            run_id=run_id,
            tags=requests.tags_of(tags),
            workdir=folder(workdir) or str(host.release.workdir),
            **fields_of(options, Options),
        )
        exists = partial(has_run, host.engine, run_id, given.loaded, args)
        if run_id is None or not await host.call(exists):
            try:
                return self._handle((await host.submit(request)).summary)
            except HyperchartError as error:  # Another request may have made it meanwhile.
                if error.code != "RUN_EXISTS" or not await host.call(exists):
                    raise
        assert run_id is not None
        run = await self.get(run_id)
        if workdir is not None and request.workdir != run._seen.summary.workdir and run.status == "waiting":
            try:
                await run.resume(workdir=workdir, answers=options.get("answers", {}))
            except HyperchartError as error:
                if error.code != "RUN_BUSY":
                    raise
        return run

    @overload
    async def get(self, run_id: str, chart: Chart[Any, T]) -> RunHandle[T]: ...
    @overload
    async def get(self, run_id: str, chart: File | None = ...) -> RunHandle[Any]: ...
    async def get(self, run_id: str, chart: Chart[Any, Any] | File | None = None) -> RunHandle[Any]:
        """The run with this whole id. `RUN_NOT_FOUND` if there is none, or if it is not of that `chart`."""
        host = self._host
        run = self._handle(summary := await host.look(run_id))
        if chart is not None and summary.chart != self._given(chart).id:
            raise HyperchartError("RUN_NOT_FOUND", f"'{run_id}' is a run of another chart, '{summary.chart}'")
        run._seen.args = (await host.call(history_of, host.engine.store, run_id)).args
        return run

    async def runs(
        self,
        *,
        status: Status | None = None,
        chart: Chart[Any, Any] | str | None = None,
        tags: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> list[RunHandle[Any]]:
        """The store's runs that have that status, chart and all those tags, newest first, found by index."""
        host, id = self._host, chart.id if isinstance(chart, Chart) else chart

        def find() -> list[RunHandle[Any]]:
            found = host.client.summaries(status=status, chart=id, tags=tags, limit=limit)
            return [self._handle(summary) for summary in found]

        return await host.call(find)

    async def deliver(self, trigger: str, body: bytes, headers: Mapping[str, str]) -> HookReply:
        """Fire a webhook trigger of the Runtime's charts, with a request that the application has received.

        Give the body as it came, since the signature is of those bytes. The result is what `hyperchart serve`
        would answer.
        """
        self._host.require_open()
        return await self._triggers.firer.deliver(trigger, body, headers)

    @property
    def _host(self) -> StandingHost:
        if self._opened is None:
            raise closed()
        return self._opened

    def _handle(self, summary: Summary) -> RunHandle[Any]:
        host = self._host
        given = host.given.by_id.get(summary.chart)
        return RunHandle(host, Seen(host.engine.settings, summary, given, host=host))

    def _given(self, chart: Chart[Any, Any] | File) -> GivenChart:
        name = chart.id if isinstance(chart, Chart) else os.fspath(chart)
        return self._host.given.get(self._ids.get(name, name))

    def _load(self) -> tuple[Engine, GivenCharts, CurrentTriggers]:
        settings = load_settings(given=self._places)
        loaded = [GivenChart.load(chart, settings) for chart in self._charts]
        pairs = zip(self._charts, loaded, strict=True)
        self._ids = {os.fspath(name): each.id for name, each in pairs if not isinstance(name, Chart)}
        charts = GivenCharts(loaded)
        charts.release = Release(
            chart_of=charts.current,
            edits="deploy" if self._on_edit == "keep" else "refuse",
            workdir=absolute(self._workdir),
            has_deps=self._deps is not None,
            opened_at=now(),
        )
        return Engine(settings), charts, triggers_of(settings, charts)
