"""Running charts, and operating on runs, from Python."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack, overload

import msgspec
from msgspec import UNSET

from hyperchart import _authoring, _usercode
from hyperchart._actions import contracts
from hyperchart._actions.functions.threads import in_thread
from hyperchart._authoring import Chart
from hyperchart._chart.source import Source
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.gates import Gate
from hyperchart._runtime import operations
from hyperchart._runtime.driver.loop import Driver
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.outputs import typed_output
from hyperchart._runtime.revise import recovery
from hyperchart._runtime.run import answers
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import (
    FailedItem,
    Notice,
    Spend,
    Status,
    Summary,
    summaries,
    summary_of,
    summary_of_record,
)
from hyperchart._runtime.run.versions import ChartOf, LoadedChart, current_chart, load_chart, pinned_chart
from hyperchart._settings import Settings, load_settings
from hyperchart._usercode import conversion
from hyperchart._values import Json

if TYPE_CHECKING:
    from hyperchart._runtime.revise.explain import Explanation
    from hyperchart._runtime.revise.plans import Plan

__all__ = ["Gate", "Run", "import_run", "open_run", "run", "run_async", "runs"]

A = TypeVar("A")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
File = str | os.PathLike[str]


class Driving(TypedDict, total=False):
    """The options of everything that drives a run. Model, executor and limits stay with it once given."""

    model: str
    executor: str
    max_cost: float
    """In US dollars."""
    max_tokens: int
    wait: bool
    """Stay at gates until they are answered from elsewhere, and do not return `waiting`."""
    detach: bool
    """Go on in a background process, and return at once."""
    answers: Mapping[str, str]
    """The event with which to answer the gate at each path, unattended."""


class Editing(Driving, total=False):
    keep_stale: bool
    """Adopt an edit even though it changes finished work, which then counts as equal."""
    pinned: bool
    """Ignore edits, and use the chart as the run has it."""


class Run(Generic[T_co]):
    """A run as it was last seen. An operation that changes the run updates this object, and returns it."""

    def __init__(self, settings: Settings, summary: Summary, chart: Chart[Any, Any] | None = None) -> None:
        self._settings = settings
        self._summary = summary
        self._chart = chart
        self._plan: Plan | None = None

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.status}>"

    @property
    def id(self) -> str:
        return self._summary.run_id

    @property
    def status(self) -> Status:
        return self._summary.status

    @property
    def output(self) -> T_co:
        """The chart's `output`, as its declared type. Raises unless the run is complete."""
        if self.status != "complete":
            why = f": {self.error.message}" if self.error else ""
            raise HyperchartError(
                "RUN_NOT_COMPLETE", f"'{self.id}' has no output, as it is {self.status}{why}"
            )
        output: T_co = typed_output(self._settings, self.id, self._summary.output, self._chart)
        return output

    @property
    def gates(self) -> list[Gate]:
        return list(self._summary.gates)

    @property
    def error(self) -> facts.Fault | None:
        """Why it failed or stopped."""
        return self._summary.error

    @property
    def failed_items(self) -> list[FailedItem]:
        return list(self._summary.failed_items)

    @property
    def notify(self) -> Notice | None:
        return self._summary.notify

    @property
    def usage(self) -> Spend:
        return self._summary.usage

    @property
    def plan(self) -> "Plan | None":
        """What the latest retry, redo, rewind or edit through this object kept and ran, or would have."""
        return self._plan

    def refresh(self) -> Self:
        return self._do(lambda engine: summary_of(engine, self.id), {})

    def respond(
        self,
        seq_id: int | Gate,
        event: str,
        output: object = UNSET,
        *,
        edits: Literal["keep", "discard"] | None = None,
        **driving: Unpack[Driving],
    ) -> Self:
        """Answer a gate, and drive the run on unless another process is doing so.

        If a file that the gate follows differs from its pin, the answer is refused with `ARTIFACT_CHANGED`,
        unless `edits` says to `keep` what is on disk, or to `discard` it, which saves it first.
        """
        gate = seq_id.seq_id if isinstance(seq_id, Gate) else seq_id
        try:
            given = UNSET if output is UNSET else conversion.to_json(output)
        except conversion.Unconvertible as error:
            raise HyperchartError("INVALID_ANSWER", f"the output cannot be stored: {error}") from None
        options = _options(driving)
        return self._do(
            lambda engine: operations.respond(
                engine, self.id, gate, event, given, edits=edits, options=options
            ),
            driving,
        )

    def resume(self, **how: Unpack[Editing]) -> Self:
        return self._do(
            lambda engine: recovery.resume(
                engine,
                self.id,
                _chart_of(engine, how.get("pinned")),
                edits=_edits(how),
                options=_options(how),
            ),
            how,
        )

    def retry(self, *, dry_run: bool = False, **how: Unpack[Editing]) -> Self:
        """Run the failed actions and failed items again, and what depends on them."""
        edits, options = _edits(how), _options(how)
        return self._do(
            lambda engine: recovery.retry(
                engine,
                self.id,
                _chart_of(engine, how.get("pinned")),
                edits=edits,
                options=options,
                dry_run=dry_run,
            ),
            how,
        )

    def redo(self, *paths: str, stale: bool = False, dry_run: bool = False, **how: Unpack[Editing]) -> Self:
        """Run these states again, or all that an edit made stale, and what depends on them."""
        edits, options = _edits(how), _options(how)
        return self._do(
            lambda engine: recovery.redo(
                engine,
                self.id,
                _chart_of(engine, how.get("pinned")),
                paths,
                stale=stale,
                edits=edits,
                options=options,
                dry_run=dry_run,
            ),
            how,
        )

    def rewind(
        self,
        *,
        before: str | None = None,
        to: int | None = None,
        to_compatible: bool = False,
        dry_run: bool = False,
    ) -> Self:
        """Move the run back, and leave it stopped."""
        return self._do(
            lambda engine: recovery.rewind(
                engine,
                self.id,
                _chart_of(engine),
                before=before,
                to=to,
                to_compatible=to_compatible,
                dry_run=dry_run,
            ),
            {},
        )

    def fork(
        self, *, to: int | None = None, run_id: str | None = None, workdir: File | None = None
    ) -> "Run[T_co]":
        """A new, stopped run that shares this one's history up to the fact `to`."""
        folder = None if workdir is None else Path(workdir)
        return self._another()._do(
            lambda engine: recovery.fork(engine, self.id, to=to, new_id=run_id, workdir=folder), {}
        )

    def restart(self, **driving: Unpack[Driving]) -> "Run[T_co]":
        """A new run with the same arguments."""
        options = _options(driving)
        return self._another()._do(
            lambda engine: operations.restart(engine, self.id, _chart_of(engine), options=options), driving
        )

    def stop(self) -> Self:
        return self._do(lambda engine: operations.stop(engine, self.id), {})

    def steer(self, path: str, message: str) -> Self:
        return self._do(lambda engine: operations.steer(engine, self.id, path, message), {})

    def explain(self) -> "Explanation":
        """How the chart's file, as it is now, fits the journal."""
        from hyperchart._runtime.revise.explain import explain

        with Engine(self._settings) as engine:
            return explain(engine, self.id, _chart_of(engine))

    def log(self, *, rewound: bool = False) -> list[dict[str, Any]]:
        """The run's facts, oldest first. `rewound` includes those that were set aside."""
        from hyperchart._runtime.views import log

        with Engine(self._settings) as engine:
            return [log.as_data(*entry) for entry in log.entries(engine.store, self.id, rewound=rewound)]

    def attempts(self, path: str) -> list[dict[str, Any]]:
        """Each attempt at this state, oldest first, with what it printed or said and how it ended."""
        from hyperchart._runtime.views.output import Attempts, transcribed

        with Engine(self._settings) as engine:
            return [transcribed(engine, self.id, each) for each in Attempts(engine.store, self.id, path).all]

    def cost(self) -> dict[str, Any]:
        """Tokens, money and time, by state and by model."""
        from hyperchart._runtime.views.cost import cost_of

        with Engine(self._settings) as engine:
            found = cost_of(Replay(engine.store, self.id))
        data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(found))
        return data

    def export(self, file: File) -> None:
        """Write the run's journal, chart, artifacts and transcripts to one archive."""
        from hyperchart._runtime.revise import transfer

        with Engine(self._settings) as engine:
            transfer.export_run(engine, self.id, Path(file))

    def delete(self, *, force: bool = False) -> None:
        """`force` goes ahead even if the run's worktrees hold the only copy of something."""
        with Engine(self._settings) as engine:
            operations.delete(engine, self.id, force=force)

    def _another(self) -> "Run[T_co]":
        return Run(self._settings, self._summary, self._chart)

    def _do(
        self, operation: Callable[[Engine], LeasedRun | Summary | recovery.Revision], driving: Driving
    ) -> Self:
        async def carry_out() -> None:
            with Engine(self._settings) as engine:
                if unattended := driving.get("answers"):
                    answers.check_unattended(Replay(engine.store, self.id).program, dict(unattended))
                outcome = operation(engine)
                if isinstance(outcome, recovery.Revision):
                    self._plan, outcome = outcome
                self._summary = await _drive(outcome, driving)

        _block_on(carry_out)
        return self


@overload
def run(
    chart: Chart[None, T], *, run_id: str = ..., workdir: File = ..., **how: Unpack[Editing]
) -> Run[T]: ...
@overload
def run(
    chart: Chart[A, T], args: A, *, run_id: str = ..., workdir: File = ..., **how: Unpack[Editing]
) -> Run[T]: ...
@overload
def run(
    chart: File,
    args: Mapping[str, Any] = ...,
    *,
    run_id: str = ...,
    workdir: File = ...,
    **how: Unpack[Editing],
) -> Run[Any]: ...
def run(
    chart: Chart[Any, Any] | File,
    args: object = None,
    *,
    run_id: str | None = None,
    workdir: File | None = None,
    **how: Unpack[Editing],
) -> Run[Any]:
    """Check a chart and run it until it ends or only waits. With the id of an existing run, continue that."""
    _refuse_at_import()
    return _block_on(lambda: _run(chart, args, run_id, workdir, how))


@overload
async def run_async(
    chart: Chart[None, T], *, run_id: str = ..., workdir: File = ..., **how: Unpack[Editing]
) -> Run[T]: ...
@overload
async def run_async(
    chart: Chart[A, T], args: A, *, run_id: str = ..., workdir: File = ..., **how: Unpack[Editing]
) -> Run[T]: ...
@overload
async def run_async(
    chart: File,
    args: Mapping[str, Any] = ...,
    *,
    run_id: str = ...,
    workdir: File = ...,
    **how: Unpack[Editing],
) -> Run[Any]: ...
async def run_async(
    chart: Chart[Any, Any] | File,
    args: object = None,
    *,
    run_id: str | None = None,
    workdir: File | None = None,
    **how: Unpack[Editing],
) -> Run[Any]:
    """`run` on the current event loop, where async functions run too. Cancelling it stops the run."""
    _refuse_at_import()
    return await _run(chart, args, run_id, workdir, how)


def open_run(run_id: str) -> Run[Any]:
    """The run with this whole id, or `last`."""
    with Engine() as engine:
        return Run(
            engine.settings, summary_of_record(engine, engine.store.record(engine.store.resolve(run_id)))
        )


def import_run(file: File, *, run_id: str | None = None, workdir: File | None = None) -> Run[Any]:
    """Add the run in an archive, under its own id or another, and perhaps in another working directory."""
    from hyperchart._runtime.revise import transfer

    with Engine() as engine:
        folder = None if workdir is None else Path(workdir)
        arrival = transfer.import_run(engine, Path(file), run_id=run_id, workdir=folder)
        return Run(engine.settings, arrival.summary)


def runs() -> list[Run[Any]]:
    """Every run, newest first."""
    with Engine() as engine:
        return [Run(engine.settings, summary) for summary in summaries(engine)]


async def _run(
    chart: Chart[Any, Any] | File, args: object, run_id: str | None, workdir: File | None, how: Editing
) -> Run[Any]:
    settings, options = load_settings(), _options(how)
    source = _source(chart, settings)
    given = _authoring.arguments_of(args)
    edition = load_chart(source, settings)
    answers.check_unattended(edition.program, dict(how.get("answers", {})))
    with Engine(settings) as engine:
        outcome: LeasedRun | Summary
        plan = None
        if run_id is not None and _exists(engine, run_id):
            started = Replay(engine.store, run_id).history.started
            _require_same_run(run_id, started, edition, given, args)
            plan, outcome = recovery.resume(
                engine,
                run_id,
                pinned_chart if how.get("pinned") else lambda *_: edition,
                edits=_edits(how),
                options=options,
            )
        else:
            folder = None if workdir is None else Path(workdir)
            outcome = operations.start(engine, edition, given, run_id=run_id, options=options, workdir=folder)
        made: Run[Any] = Run(
            settings, await _drive(outcome, how), chart if isinstance(chart, Chart) else None
        )
        made._plan = plan
        return made


def _source(chart: Chart[Any, Any] | File, settings: Settings) -> Source:
    if isinstance(chart, Chart):
        return _authoring.source_of_chart(chart)
    from hyperchart._loading.charts import load

    return load(os.fspath(chart), project=settings.project)


def _exists(engine: Engine, run_id: str) -> bool:
    try:
        return engine.store.record(run_id).id == run_id
    except HyperchartError as error:
        if error.code != "RUN_NOT_FOUND":
            raise
        return False


def _require_same_run(
    run_id: str, started: facts.RunStarted, edition: LoadedChart, given: dict[str, Json], args: object
) -> None:
    chart, directory = edition.program.chart, Path(edition.pin.directory)
    if started.pin.document["id"] != edition.pin.document["id"]:
        differs = f"is of the chart '{started.pin.document['id']}'"
    elif not contracts.repeats_arguments(chart, started.args, given, directory, args):
        differs = "was started with other arguments"
    else:
        return
    raise HyperchartError(
        "RUN_EXISTS", f"the run '{run_id}' {differs}; give a new run_id, or use hc.open_run"
    )


async def _drive(outcome: LeasedRun | Summary, driving: Driving) -> Summary:
    if not isinstance(outcome, LeasedRun):
        return outcome
    wait, unattended = driving.get("wait", False), driving.get("answers")
    if driving.get("detach"):
        from hyperchart._runtime.driver.detach import detach

        return await in_thread(lambda: detach(outcome, wait=wait, unattended=unattended))
    return await Driver(outcome, wait=wait, unattended=unattended).run()


def _options(driving: Driving) -> facts.RunOptions:
    if unknown := driving.keys() - Editing.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    given = {"max_cost_usd" if name == "max_cost" else name: value for name, value in driving.items()}
    try:
        options = msgspec.convert(given, facts.RunOptions)
    except msgspec.ValidationError as error:
        raise HyperchartError("INVALID_OPTION", str(error)) from None
    if not all(
        limit is None or 0 <= limit < float("inf") for limit in (options.max_cost_usd, options.max_tokens)
    ):
        raise HyperchartError("INVALID_OPTION", "max_cost and max_tokens must be finite, and not negative")
    return options


def _edits(how: Editing) -> recovery.Edits:
    if how.get("pinned") and how.get("keep_stale"):
        raise HyperchartError("INVALID_OPTION", "give `pinned` or `keep_stale`, not both")
    return "pinned" if how.get("pinned") else "keep" if how.get("keep_stale") else "refuse"


def _refuse_at_import() -> None:
    if _usercode.loading():
        raise HyperchartError(
            "RUN_AT_IMPORT",
            'loading this file would start a run; put the call under `if __name__ == "__main__":`',
        )


def _block_on(make: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run a coroutine to its end; on a thread of its own if this one has a loop, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, make()).result()
    return asyncio.run(make())


def _chart_of(engine: Engine, pinned: object = False) -> ChartOf:
    return pinned_chart if pinned else partial(current_chart, settings=engine.settings)
