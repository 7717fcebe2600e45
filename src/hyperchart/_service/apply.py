"""Carrying out a request.

1. Every check comes before the first write, so a request that is refused has changed nothing.
2. What a request changes is durable when `apply` returns, and no action has been started.
3. A request that leaves work to do gives a `LeasedRun`, which the caller must drive, detach or park.
4. Only a Runtime has `deps`. Any other host parks the run of one that has them, and the Runtime finds it due.
5. A Runtime drives a run in many stretches, so standing answers that are meant for one are journaled.
"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, assert_never

from msgspec import Struct, structs

from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import ChartVersion, RunOptions
from hyperchart._program import Program
from hyperchart._runtime import operations
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.operations import Prepare
from hyperchart._runtime.revise.plans import Plan, SavedFile, saved_lines
from hyperchart._runtime.run.answers import check_unattended
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Summary
from hyperchart._runtime.run.versions import LoadedChart, in_current_dialect, pinned_chart
from hyperchart._service import requests
from hyperchart._service.charts import ChartFiles, Charts
from hyperchart._service.given import GivenCharts
from hyperchart._service.requests import Driving, Request

if TYPE_CHECKING:
    from hyperchart._runtime.revise.recovery import Revision


class Outcome(Struct, frozen=True):
    """What came of a request, for a host to show."""

    summary: Summary
    plan: Plan | None = None
    saved: tuple[SavedFile, ...] = ()
    is_repeat: bool = False
    """Whether it was the start of a run that exists, with the same chart and arguments."""


class Applied(NamedTuple):
    """A request that has been carried out, but for the work that it leaves."""

    run: LeasedRun | Summary
    plan: Plan | None = None
    """What a retry, redo, rewind, fork or edit keeps and runs, or would."""
    saved: tuple[SavedFile, ...] = ()
    """Changed files that an answer or an import saved before it replaced them. A plan lists its own."""

    def outcome(self, summary: Summary) -> Outcome:
        return Outcome(summary, self.plan, self.saved)


def apply(engine: Engine, request: Request, charts: Charts | None = None, *, parks: bool = False) -> Applied:
    """Blocks, and may import users' code.

    A host that `parks` the run for another process takes a signal even if it could not drive the run itself.
    """
    temporal = request.temporal if isinstance(request, Driving) else None
    if temporal:
        from hyperchart._service.cluster import require_cluster

        require_cluster(engine.settings, temporal.strip())
    charts = charts or ChartFiles(engine.settings)
    applied = _carry_out(engine, request, charts, parks)
    if not isinstance(run := applied.run, LeasedRun):
        return applied
    assert isinstance(request, Driving)
    try:
        options, release = run.history.options, charts.release
        answers = request.answers if release or options.needs_deps else None
        answers = answers or (
            options.answers if isinstance(request, requests.Respond | requests.Signal) else None
        )
        if answers != options.answers:
            run.go_on(structs.replace(options, answers=answers))
            run.commit()
        if options.needs_deps and not release:
            return applied._replace(run=run.park())
        if temporal:
            run.hand_to_cluster()
    except BaseException:
        run.lease.release()
        raise
    return applied


def _carry_out(engine: Engine, request: Request, charts: Charts, parks: bool) -> Applied:
    match request:
        case requests.Start():
            return _start(engine, request, charts)
        case requests.Restart():
            chart_of = partial(_chart_for, request, charts)
            options, spare = _options(request, charts), charts.release and charts.release.workdir
            return Applied(operations.restart(engine, request.run_id, chart_of, options=options, spare=spare))
        case requests.Respond() | requests.Signal():
            if request.answers:
                check_unattended(Replay(engine.store, request.run_id).program, request.answers)
            prepare = charts.release.prepare if charts.release else LeasedRun.prepare
            options = _options(request, charts)
            if isinstance(request, requests.Respond):
                return _respond(engine, request, options, None if request.temporal else prepare)
            return _signal(engine, request, options, None if request.temporal or parks else prepare)
        case requests.Resume() | requests.Retry() | requests.Redo() | requests.Rewind() | requests.Fork():
            seq = engine.store.length(request.run_id) if getattr(request, "dry_run", False) else None
            if isinstance(request, requests.Editing):
                plan, run = _go_on(engine, request, charts)
            else:
                plan, run = _go_back(engine, request, charts)
            return Applied(run, plan and structs.replace(plan, planned_at=seq))
        case requests.Stop():
            return Applied(operations.stop(engine, request.run_id))
        case requests.Steer():
            return Applied(operations.steer(engine, request.run_id, request.path, request.message))
        case requests.Import():
            from hyperchart._runtime.revise.transfer import import_run

            file, workdir = Path(request.file), _folder(request.workdir)
            summary, saved = import_run(engine, file, run_id=request.run_id, workdir=workdir)
            return Applied(summary, saved=saved)
        case _:
            assert_never(request)


def _start(engine: Engine, request: requests.Start, charts: Charts) -> Applied:
    chart, workdir = charts.named(request.chart), _folder(request.workdir)
    check_unattended(chart.program, request.answers)
    run = operations.start(
        engine,
        chart,
        request.args,
        tags=request.tags,
        run_id=request.run_id,
        options=_options(request, charts),
        workdir=workdir,
    )
    return Applied(run)


def _respond(engine: Engine, request: requests.Respond, options: RunOptions, prepare: Prepare) -> Applied:
    saved: list[SavedFile] = []
    try:
        run = operations.respond(
            engine,
            request.run_id,
            request.gate,
            request.event,
            request.output,
            edits=request.edits,
            on_saved=saved.append,
            options=options,
            prepare=prepare,
        )
    except HyperchartError as error:
        if not saved:
            raise
        # Another answer came first, after the files were put back. The person must learn where theirs are.
        raise HyperchartError(error.code, "\n".join((error.message, *saved_lines(saved)))) from None
    return Applied(run, saved=tuple(saved))


def _signal(engine: Engine, request: requests.Signal, options: RunOptions, prepare: Prepare) -> Applied:
    from hyperchart._runtime import signals
    from hyperchart._runtime.run.signalling import Sent

    key, id = (None if each is None else str(each) for each in (request.key, request.id))
    sent = Sent(request.name, request.output, key, id)
    return Applied(signals.send(engine, request.run_id, sent, options, prepare))


def _go_on(engine: Engine, request: requests.Editing, charts: Charts) -> "Revision":
    from hyperchart._runtime.revise import moving, recovery
    from hyperchart._runtime.revise.agreement import Agreement

    chart_of, release = partial(_chart_for, request, charts), charts.release
    edits: recovery.Edits = release.edits if release else "refuse"
    if request.pinned or request.keep_stale:
        edits = "pinned" if request.pinned else "keep"
    terms = recovery.Terms(chart_of, edits, _options(request, charts), release and release.spare_workdir)
    terms = terms._replace(
        dry_run=request.dry_run,
        planned_at=request.planned_at,
        agreed=Agreement(request.chart_version, request.plan_digest),
        unset=request.unset,
    )
    if isinstance(request, requests.Resume):
        if request.workdir is not None:
            terms = terms._replace(workdir=moving.Workdir(Path(request.workdir)))
        return recovery.resume(engine, request.run_id, terms)
    if isinstance(request, requests.Redo):
        terms = terms._replace(args=request.args)
        return recovery.redo(engine, request.run_id, terms, request.paths, stale=request.stale)
    return recovery.retry(engine, request.run_id, terms)


def _go_back(engine: Engine, request: requests.Rewind | requests.Fork, charts: Charts) -> "Revision":
    from hyperchart._runtime.revise import recovery
    from hyperchart._runtime.revise.agreement import Agreement

    if isinstance(request, requests.Rewind):
        agreed = Agreement(plan_digest=request.plan_digest)
        terms = recovery.Terms(
            charts.current, dry_run=request.dry_run, planned_at=request.planned_at, agreed=agreed
        )
        return recovery.rewind(
            engine,
            request.run_id,
            terms,
            before=request.before,
            to=request.to,
            to_compatible=request.to_compatible,
        )
    return recovery.fork(
        engine,
        request.run_id,
        to=request.to,
        new_id=request.new_id,
        workdir=_folder(request.workdir),
        dry_run=request.dry_run,
        planned_at=request.planned_at,
    )


def _chart_for(request: Driving, charts: Charts, pin: ChartVersion, program: Program) -> LoadedChart:
    """The chart that the run goes on under. So that is the one whose gates the standing answers must fit."""
    pinned = isinstance(request, requests.Editing) and request.pinned
    if pinned and isinstance(charts, GivenCharts):  # The code is still this release's.
        from hyperchart._runtime.revise.moving import placed

        pin = placed(pin, charts.current(pin, program).pin)
    chart = pinned_chart(pin, program) if pinned else charts.current(pin, program)
    if isinstance(request, requests.Restart):
        chart = chart if pinned else in_current_dialect(chart)
        chart.require_code()
    check_unattended(chart.program, request.answers)
    return chart


def _options(request: Driving, charts: Charts) -> RunOptions:
    return charts.release.options(request.options) if charts.release else request.options


def _folder(name: str | None) -> Path | None:
    return None if name is None else Path(name)
