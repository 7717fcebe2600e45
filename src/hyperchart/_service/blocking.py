"""Running charts, and operating on runs, from code that is not async.

Nothing here has logic of its own. Each call opens a host on a loop that is made for it, and waits for the
async form.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack, overload

from hyperchart import _authoring, _usercode
from hyperchart._authoring import Chart
from hyperchart._errors import HyperchartError
from hyperchart._runtime.run.summary import Status
from hyperchart._service import requests
from hyperchart._service.client import Client
from hyperchart._service.given import File, GivenChart, GivenCharts
from hyperchart._service.handle import Editing, NewRun, RunHandle, fields_of, folder
from hyperchart._service.hosting import Host, has_run, host_for_a_call
from hyperchart._service.run_view import RunView, Seen
from hyperchart._settings import Settings, load_settings

P = ParamSpec("P")
A = TypeVar("A")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
SomeRun = TypeVar("SomeRun", bound="Run[Any]")

_INTERRUPT_POLL_S = 0.05


class _Starting(NewRun, Editing):
    """The options of `run`."""


def _waited(
    method: Callable[Concatenate[RunHandle[Any], P], Awaitable[T]],
) -> Callable[Concatenate["Run[Any]", P], T]:
    """The blocking form of a handle's method."""

    @wraps(method)
    def call(self: "Run[Any]", /, *args: P.args, **kwargs: P.kwargs) -> Any:
        seen = self._seen
        found = _block_on(lambda host: method(RunHandle(host, seen), *args, **kwargs), lambda: seen.settings)
        if isinstance(found, RunHandle):
            return self if found._seen is seen else Run(found._seen)
        return found

    return call


def _chained(
    method: Callable[Concatenate[RunHandle[Any], P], Awaitable[RunHandle[Any]]],
) -> Callable[Concatenate[SomeRun, P], SomeRun]:
    """`_waited`, typed for a method that gives a run."""
    return _waited(method)  # type: ignore[arg-type]


class Run(RunView[T_co]):
    """A run as it was last seen. The parameter is the type of its output.

    A method that changes the run drives it until it ends or only waits, unless another process is doing so.
    It then updates this object, and returns it.
    """

    def __init__(self, seen: Seen) -> None:
        self._seen = seen

    refresh = _chained(RunHandle[Any].refresh)
    respond = _chained(RunHandle[Any].respond)
    signal = _chained(RunHandle[Any].signal)
    resume = _chained(RunHandle[Any].resume)
    retry = _chained(RunHandle[Any].retry)
    redo = _chained(RunHandle[Any].redo)
    rewind = _chained(RunHandle[Any].rewind)
    fork = _chained(RunHandle[Any].fork)
    restart = _chained(RunHandle[Any].restart)
    stop = _chained(RunHandle[Any].stop)
    steer = _chained(RunHandle[Any].steer)
    result_of = _waited(RunHandle[Any].result_of)
    explain = _waited(RunHandle[Any].explain)
    log = _waited(RunHandle[Any].log)
    attempts = _waited(RunHandle[Any].attempts)
    cost = _waited(RunHandle[Any].cost)
    diff = _waited(RunHandle[Any].diff)
    export = _waited(RunHandle[Any].export)
    delete = _waited(RunHandle[Any].delete)


@overload
def run(chart: Chart[None, T], **how: Unpack[_Starting]) -> Run[T]: ...
@overload
def run(chart: Chart[A, T], args: A, **how: Unpack[_Starting]) -> Run[T]: ...
@overload
def run(chart: File, args: Mapping[str, Any] = ..., **how: Unpack[_Starting]) -> Run[Any]: ...
def run(
    chart: Chart[Any, Any] | File,
    args: object = None,
    *,
    run_id: str | None = None,
    tags: Mapping[str, str] | None = None,
    workdir: File | None = None,
    **how: Unpack[Editing],
) -> Run[Any]:
    """Check a chart and run it until it ends or only waits. With the id of an existing run, continue that.

    That run then has this chart, from wherever it now is, and moves to `workdir` if one is given.
    """
    _refuse_at_import()
    return _block_on(lambda host: _run(host, chart, args, run_id, tags, workdir, how))


@overload
async def run_async(chart: Chart[None, T], **how: Unpack[_Starting]) -> Run[T]: ...
@overload
async def run_async(chart: Chart[A, T], args: A, **how: Unpack[_Starting]) -> Run[T]: ...
@overload
async def run_async(chart: File, args: Mapping[str, Any] = ..., **how: Unpack[_Starting]) -> Run[Any]: ...
async def run_async(
    chart: Chart[Any, Any] | File,
    args: object = None,
    *,
    run_id: str | None = None,
    tags: Mapping[str, str] | None = None,
    workdir: File | None = None,
    **how: Unpack[Editing],
) -> Run[Any]:
    """`run`, with async functions on the current event loop. Cancelling it stops the run."""
    _refuse_at_import()
    async with host_for_a_call(load_settings, own_thread=True) as host:
        return await _run(host, chart, args, run_id, tags, workdir, how)


def open_run(run_id: str) -> Run[Any]:
    """The run with this whole id, or `last`."""

    async def find(host: Host) -> Run[Any]:
        return Run(Seen(host.engine.settings, await host.look(host.client.resolve(run_id))))

    return _block_on(find)


def import_run(file: File, *, run_id: str | None = None, workdir: File | None = None) -> Run[Any]:
    """Add the run in an archive, under its own id or another, and perhaps in another working directory."""

    async def add(host: Host) -> Run[Any]:
        outcome = await host.submit(
            requests.Import(file=os.fspath(file), run_id=run_id, workdir=folder(workdir))
        )
        return Run(Seen(host.engine.settings, outcome.summary))

    return _block_on(add)


def runs(
    *,
    status: Status | None = None,
    chart: Chart[Any, Any] | str | None = None,
    tags: Mapping[str, str] | None = None,
    limit: int | None = None,
) -> list[Run[Any]]:
    """The runs that have that status, chart and all those tags, newest first. By default, all."""
    with Client.open() as client:
        id = chart.id if isinstance(chart, Chart) else chart
        found = client.summaries(status=status, chart=id, tags=tags, limit=limit)
        return [Run(Seen(client.settings, summary)) for summary in found]


async def _run(
    host: Host,
    chart: Chart[Any, Any] | File,
    args: object,
    run_id: str | None,
    tags: Mapping[str, str] | None,
    workdir: File | None,
    how: Editing,
) -> Run[Any]:
    settings, fields = host.engine.settings, fields_of(how, Editing)
    # Made first, since it checks all the options.
    request: requests.Request = requests.Resume(run_id=run_id or "", workdir=folder(workdir), **fields)
    given = await host.call(GivenChart.load, chart, settings)
    host.given = GivenCharts([given])
    if not await host.call(has_run, host.engine, run_id, given.loaded, args):
        request = requests.Start(
            chart=given.id,
            args=_authoring.arguments_of(args),
            run_id=run_id,
            tags=requests.tags_of(tags),
            workdir=folder(workdir),
            **{name: value for name, value in fields.items() if name not in ("keep_stale", "pinned")},
        )
    outcome = await host.submit(request, detach=how.get("detach", False))
    return Run(Seen(settings, outcome.summary, given if given.chart else None, outcome.plan))


def _refuse_at_import() -> None:
    if _usercode.loading():
        raise HyperchartError(
            "RUN_AT_IMPORT",
            'loading this file would start a run; put the call under `if __name__ == "__main__":`',
        )


def _block_on(work: Callable[[Host], Awaitable[T]], settings: Callable[[], Settings] = load_settings) -> T:
    """Do the work on a new loop; in a thread of its own if this one has a loop, as in a notebook."""
    try:
        blocked = asyncio.get_running_loop()
    except RuntimeError:
        blocked = None

    async def hosted() -> T:
        async with host_for_a_call(settings, own_thread=False, blocked=blocked) as host:
            return await work(host)

    return _in_a_thread(hosted) if blocked else asyncio.run(hosted())


def _in_a_thread(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """An interrupt cancels the work, and is raised once that has wound up."""
    loop, done, caller = asyncio.new_event_loop(), Future[T](), asyncio.current_task()
    task = loop.create_task(work())

    def serve() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop):
                result = loop.run_until_complete(task)
            done.set_result(result)
        except BaseException as error:
            done.set_exception(error)

    cancellations = caller.cancelling() if caller else 0
    threading.Thread(target=copy_context().run, args=(serve,), name="hyperchart-call", daemon=True).start()
    try:
        while not wait([done], _INTERRUPT_POLL_S).done:
            # `asyncio.run` answers Ctrl-C by cancelling its task, which cannot hear that while it is in here.
            if caller and caller.cancelling() > cancellations:
                raise asyncio.CancelledError
    except BaseException:
        with suppress(RuntimeError):  # It has just finished.
            loop.call_soon_threadsafe(task.cancel)
        wait([done])
        raise
    return done.result()
