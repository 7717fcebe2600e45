"""A run at a glance: what every command prints, and what `Run` holds."""

import os
from typing import Literal, TypeAlias, Unpack

import msgspec
from msgspec import Struct

from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Filters, RunRecord
from hyperchart._machine.decisions import Ending, ending
from hyperchart._machine.facts import Fault
from hyperchart._machine.frames import ActionFrame, Frame, ParallelFrame, SendFrame
from hyperchart._machine.gates import Gate, open_gates
from hyperchart._machine.history import History
from hyperchart._machine.signals import AwaitedSignal, KeptSignal, awaited
from hyperchart._machine.slots import blocker
from hyperchart._machine.state import RunState
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.relocation import may_have_moved
from hyperchart._runtime.run.replay import load_run
from hyperchart._runtime.run.versions import version_of
from hyperchart._runtime.run.worktrees import branch_and_workdir
from hyperchart._values import Json

Status: TypeAlias = Literal["running", "complete", "failed", "waiting", "stopped", "interrupted"]


class FailedItem(Struct, frozen=True):
    path: str
    message: str


class Spend(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None if nothing was used, or if the price of any of it is unknown."""


class Savings(Struct, frozen=True):
    """The answers that a run took from the cache."""

    hits: int = 0
    saved_usd: float = 0.0
    """What they had cost, as far as prices were known."""


class Notice(Struct, frozen=True):
    prompt: str | None
    artifacts: tuple[str, ...]
    """Absolute paths."""


class Pause(Struct, frozen=True):
    """An action that waits for a time, or for a file that another is using."""

    path: str
    until: int | None
    cause: Literal["backoff", "quota", "budget", "wait", "file"]
    message: str


class Summary(Struct, frozen=True, kw_only=True):
    run_id: str
    chart: str
    status: Status
    output: Json = None
    error: Fault | None = None
    notify: Notice | None = None
    gates: tuple[Gate, ...] = ()
    signals: tuple[AwaitedSignal, ...] = ()
    kept_signals: tuple[KeptSignal, ...] = ()
    failed_items: tuple[FailedItem, ...] = ()
    usage: Spend = Spend()
    cache: Savings = Savings()
    waits: tuple[Pause, ...] = ()
    tags: dict[str, str] = {}
    workdir: str = ""
    branch: str | None = None
    worktree: str | None = None
    """With worktrees: what stands for `workdir` in the one that has the run's branch."""
    created_at: int = 0
    updated_at: int = 0
    driver: str | None = None
    """The process that has the run, if one does."""

    def next_timer(self) -> int | None:
        """When the first of its waits and deadlines is over."""
        times = [wait.until for wait in self.waits]
        times += [each.expires_at for waiting in (self.gates, self.signals) for each in waiting]
        return min(filter(None, times), default=None)


def summarise(engine: Engine, run_id: str, history: History, run: RunState) -> Summary:
    """As far as the journal can tell: it does not know whether a driver is alive."""
    status: Status = "running"
    error, end = None, Ending(None, None)
    if ended := run.ended:
        status, error = ended.outcome, ended.error
        if run.root.final and (error is None or error.code == "FAILED_FINAL"):
            end = ending(run)
    elif stopped := history.stopped:
        status, error = "stopped", Fault(code=stopped.code, path="", message=stopped.message)
    elif only_waits(run):
        status = "waiting"
    notice = None
    branch, folder = branch_and_workdir(engine, run_id, history)
    if end.notify:
        paths = (os.path.normpath(os.path.join(folder, path)) for path in end.notify["artifacts"])
        notice = Notice(end.notify["prompt"], tuple(paths))
    return Summary(
        run_id=run_id,
        chart=run.program.chart.id,
        status=status,
        output=end.output,
        error=error,
        notify=notice,
        gates=tuple(open_gates(run)),
        signals=tuple(awaited(run)),
        kept_signals=tuple(history.signals.listed()),
        failed_items=tuple(FailedItem(path, item.message) for path, item in run.failed_items.items()),
        usage=spend_of(history),
        cache=savings_of(history),
        waits=()
        if ended
        else tuple(_pause(frame, frame.alarm) for frame in run.invocations.values() if frame.alarm),
        tags=history.started.tags,
        workdir=history.workdir,
        branch=branch,
        worktree=folder if branch else None,
        created_at=history.started.at,
        updated_at=history.updated_at,
    )


def spend_of(history: History) -> Spend:
    cost_usd = history.known_cost_usd if history.priced else None
    return Spend(history.input_tokens, history.output_tokens, cost_usd)


def savings_of(history: History) -> Savings:
    return Savings(history.cache_hits, history.saved_usd)


def _pause(frame: ActionFrame, until: int) -> Pause:
    if frame.phase == "deferred" and frame.deferred:
        return Pause(frame.path, until, frame.deferred.cause, frame.deferred.message)
    return Pause(frame.path, until, "wait", "")


def only_waits(run: RunState) -> bool:
    """Whether nothing can happen until a person answers, or a signal or a time comes."""
    return all(frame.waits_for for frame in run.invocations.values()) and not has_steps_to_take(run)


def has_steps_to_take(run: RunState) -> bool:
    """Whether a driver would journal more at once. It does so in the transaction that made that possible."""

    def could_start(frame: Frame) -> bool:
        ready = (
            frame.phase == "ready"
            if isinstance(frame, ActionFrame)
            else isinstance(frame, SendFrame | ParallelFrame)
        )
        return ready and not blocker(frame)

    if (
        run.fault
        or run.choosing
        or not run.invocations
        or any(action.phase == "answered" for action in run.invocations.values())
    ):
        return True
    return any(map(could_start, run.agenda))


def summary_of(engine: Engine, run_id: str, loaded: tuple[History, RunState] | None = None) -> Summary:
    """From the journal itself. Give the run as `loaded` if it is at hand."""
    before = engine.store.record(run_id)
    history, run = loaded or load_run(engine.store, run_id)
    summary = summarise(engine, run_id, history, run)
    if summary.status == "running" and engine.settings.store:
        from hyperchart._runtime.run.blocked import blocked_reason

        summary = msgspec.structs.replace(summary, error=blocked_reason(engine, before, history, run))
    if summary.status == "running" and (blocked := engine.locks.waits(run_id)):
        waits = (Pause(path, None, "file", str(blocker)) for path, blocker in blocked)
        summary = msgspec.structs.replace(summary, waits=(*summary.waits, *waits))
    has_branch_to_free = summary.status == "complete" and summary.branch is not None
    if (summary.status in ("running", "waiting") or has_branch_to_free) and all(
        _abandoned(record, summary) for record in (before, engine.store.record(run_id))
    ):
        return msgspec.structs.replace(summary, status="interrupted")
    return msgspec.structs.replace(summary, driver=before.driver)


def summary_of_record(engine: Engine, record: RunRecord) -> Summary:
    """A parked run is read from what its driver left, with no replay."""
    return cached_summary(engine, record) or summary_of(engine, record.id)


def to_cache(engine: Engine, summary: Summary, history: History) -> Json:
    """With what tells a reader, with no replay, whether the run's home or chart is still its own."""
    return {
        **msgspec.to_builtins(summary),
        "home": str(engine.settings.home),
        "version": version_of(history.pin),
        "directory": history.pin.directory,
    }


def cached_summary(engine: Engine, record: RunRecord) -> Summary | None:
    """None if there is none, or if its paths may be those of the place that the project has left."""
    if record.summary is None:
        return None
    summary, settings = msgspec.convert(record.summary, Summary), engine.settings
    if record.summary.get("home") == str(settings.home):
        return summary
    return None if summary.worktree or may_have_moved(settings, record.id, summary.workdir) else summary


def _abandoned(record: RunRecord, summary: Summary) -> bool:
    """A run that was handed over with work to do is due, and counts as running."""
    if record.driver:
        return False
    return not record.parked or (summary.status == "running" and record.wake_at is None)


def summaries(engine: Engine, **filters: Unpack[Filters]) -> list[Summary]:
    """The newest runs that have that status, chart and all those tags, newest first."""
    found: list[Summary] = []
    # The index gives candidates: only its journal can tell the status of a run that is not parked.
    for record in engine.store.records(**filters):
        try:
            summary = summary_of_record(engine, record)
        except (HyperchartError, ValueError) as error:
            code = error.code if isinstance(error, HyperchartError) else "JOURNAL_DAMAGED"
            if code == "RUN_NOT_FOUND":
                continue
            # One unreadable run must not hide the others.
            fault = Fault(code=code, path="", message=str(error))
            summary = Summary(
                run_id=record.id, chart=record.chart, status="interrupted", error=fault, tags=record.tags
            )
        if filters.get("status") in (None, summary.status):
            found.append(summary)
    return found[: filters.get("limit")]
