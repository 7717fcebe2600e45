"""A run that this process holds: its lease, its history and its machine, kept in step.

The rules:

1. It is valid once made: it can take commands, commit, be parked or be driven. What driving needs is loaded
   when it is first wanted. An operation calls `prepare` itself only to refuse before it changes anything.
2. A command is consumed in the transaction of the facts that it caused, so none is lost or applied twice.
3. The machine runs ahead of the journal until `commit`. After a failed write it stays ahead, so every later
   commit fails too, and the run must be loaded again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, assert_never

import msgspec

from hyperchart._actions import agents, reached
from hyperchart._actions.contracts import Types
from hyperchart._errors import HyperchartError
from hyperchart._journal.blobs import ownership
from hyperchart._journal.store import Lease, RunRecord
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult
from hyperchart._machine.frames import Frame
from hyperchart._machine.history import History
from hyperchart._machine.interpreter import Interpreter
from hyperchart._machine.reuse import CachedResult
from hyperchart._machine.state import RunState
from hyperchart._program import StatePath
from hyperchart._runtime.engine import Engine, now, this_host
from hyperchart._runtime.run import file_edits, inbox, snapshots
from hyperchart._runtime.run.dispatcher import dispatcher_of
from hyperchart._runtime.run.replay import history_of, load_run
from hyperchart._runtime.run.summary import Summary, summarise, to_cache
from hyperchart._runtime.run.versions import LoadedChart, has_agents, pinned_chart
from hyperchart._runtime.run.worktrees import blocking, hand_over_branch, require_base
from hyperchart._settings import load_settings

if TYPE_CHECKING:
    from hyperchart._runtime.driver.notices import Notifier

F = TypeVar("F", bound=facts.Fact)


class LeasedRun:
    def __init__(
        self,
        engine: Engine,
        lease: Lease,
        history: History,
        run: RunState,
        checked: LoadedChart | None = None,
        chart_dir: Path | None = None,
    ) -> None:
        """Give `checked` if the chart's code is loaded, and its agents have passed their checks.

        A worker gives `chart_dir`, where it has the chart's folder. It checks that code against the pin.
        """
        self.engine, self.lease, self.history, self.run = engine, lease, history, run
        self.run_id = lease.run_id
        self.dispatcher = dispatcher_of(engine, lease)
        self._chart = checked
        self.agents_checked = checked is not None
        self._definitions = checked.definitions() if checked else {}
        self._chart_dir = chart_dir
        self.machine = Interpreter(
            run,
            history.seq,
            self._definitions,
            cached_results=_cached_results(history, checked),
            still_holds=partial(_still_holds, engine, self.run_id, history),
            types=Types(partial(_code_dir, history, chart_dir)),
            signals=history.signals,
        )
        self._consumed: tuple[int, ...] = ()
        self._written: tuple[facts.Fact, ...] = ()
        """Durable, and not yet given out by `commit`."""
        self._failure: Exception | None = None
        self.parked: Summary | None = None
        """How the run stood when it was parked."""
        self._busy_since = now()
        self.notifier: Notifier | None = None
        if engine.settings.notify:
            from hyperchart._runtime.driver import notices

            self.notifier = notices.Notifier(self)

    @classmethod
    def load(cls, engine: Engine, lease: Lease, chart_dir: Path | None = None) -> "LeasedRun":
        return cls(engine, lease, *load_run(engine.store, lease.run_id, lease=lease), chart_dir=chart_dir)

    @property
    def has_code(self) -> bool:
        return self._chart is not None

    @property
    def running_pin(self) -> facts.ChartVersion:
        """The chart with its code as this process has loaded it."""
        return self._chart.pin if self._chart else self.history.pin

    def prepare(self, chart: LoadedChart | None = None) -> None:
        """Refuse unless the run can be driven, and load its pinned chart's code unless `chart` has it."""
        history, program = self.history, self.run.program
        require_base(self.run_id, history, program)
        if self._chart_dir or self.dispatcher.remote:
            chart = chart or self._chart or LoadedChart(history.pin, program)
        else:
            require_workdir(self.run_id, history)
            chart = chart or self._chart or pinned_chart(history.pin, program)
        chart.require_code(self.run)
        if chart is not self._chart:
            self._chart = chart
            self._definitions.update(chart.definitions())

    def note_edited_code(self) -> None:
        """Journal it if the Python that is about to run is not what the run has had so far."""
        history, pin = self.history, self.running_pin
        if not pin.reach:
            return
        had = history.reach_at(history.seq + 1)
        changes = reached.changes(had, pin.reach, pin.reach)
        unrecorded = (key for key in history.pin.sources if key not in had)
        changes += (
            f"{key} changed" for key in unrecorded if pin.sources.get(key) != history.pin.sources[key]
        )
        if changes:
            new = {key: names for key, names in pin.reach.items() if had.get(key) != names}
            self.note(facts.CodeChanged, changes=tuple(changes), reach=new)

    def prepare_agents(self) -> None:
        """Refuse unless the agents can run here, under the run's options as they are now."""
        if not self.agents_checked and has_agents(self.run.program):
            from hyperchart._actions.agents.dispatch import preflight

            history = self.history
            preflight(self.run.program.actions(), history.pin.agents, history.options, self.engine.settings)
        self.agents_checked = True

    def hand_to_cluster(self) -> None:
        """The run goes on there once it is parked."""
        from hyperchart._runtime import placement

        self.commit()
        placement.hand_over(self.engine, self.lease, self.history)
        self.dispatcher = dispatcher_of(self.engine, self.lease)
        self.dispatcher.remote = True

    def take_back(self) -> dict[int, ActionResult | None]:
        """As `Dispatcher.take_back`."""
        spared = self.dispatcher.take_back(self.history, self.run)
        self.dispatcher = dispatcher_of(self.engine, self.lease)
        return spared

    def take_commands(self, *, locked: bool = False) -> None:
        """Apply what is in the inbox, in order. The next commit consumes it, with the facts that it caused.

        A stop is such a fact, so whoever goes on from here reads `history.stopped` first.
        """
        for item in self.lease.unread(locked=locked):
            if item.id not in self._consumed:
                self._consumed += (item.id,)
                self._apply(inbox.decode(item), item.at)

    def _apply(self, command: inbox.Command, posted_at: int) -> None:
        match command:
            case inbox.Respond():
                # Timers that were due before the answer was posted fire before it, and later ones after,
                # so the outcome does not depend on when a driver happened to look.
                self.fire_timers(posted_at - 1)
                self.machine.answer(command.answer, now())
            case inbox.Signal():
                self._receive(command, posted_at)
            case inbox.Stop():
                self.stop("STOPPED", f"it was stopped by {command.who}")
            case inbox.Steer():
                if frame := self.run.invocations.get(command.invocation):
                    self.note(facts.Steered, path=frame.path, **msgspec.structs.asdict(command))
            case inbox.Configure():
                self.configure(merged_options(self.history.options, command.options))
                self.agents_checked = False
            case inbox.Spent():
                self.note(facts.Spent, **msgspec.structs.asdict(command))
            case inbox.Compacted():
                self.note(facts.Compacted, **msgspec.structs.asdict(command))
            case inbox.Saved():
                self.note(facts.FileSaved, **msgspec.structs.asdict(command))
            case inbox.Review():
                from hyperchart._runtime.run import remote_review

                remote_review.serve(self.engine, command.request, this_host())
            case _:
                assert_never(command)

    def _receive(self, signal: inbox.Signal, posted_at: int) -> None:
        history = self.history
        if signal.id is None or history.signals.holder(signal.id, history.is_void) is None:
            self.machine.receive(now(), sent_at=posted_at, **msgspec.structs.asdict(signal))
            if not history.stopped:
                self.machine.deliver_signals(now())

    def fire_timers(self, until: int) -> None:
        while (due := self.machine.next_timer()) is not None and due <= until:
            self.machine.fire(now())

    def note(self, kind: type[F], **fields: Any) -> F:
        self.history.counts(note := self.machine.append(kind, now(), **fields))
        return note

    def go_on(self, options: facts.RunOptions) -> None:
        """Record what a command that continues the run has changed."""
        if self.history.stopped and self.history.stopped.code == "BUDGET":
            # The stop may have said what to set, and a host can have read its settings long before.
            old = self.engine.settings
            new = load_settings(old.project)
            self.engine.settings = msgspec.structs.replace(
                old, prices=old.prices | new.prices, assumed_usage=old.assumed_usage | new.assumed_usage
            )
        self.configure(options)
        if self.history.stopped and not self.run.ended:
            self.note(facts.Resumed)
        self.machine.deliver_signals(now())  # Those that came while it was stopped, or that an edit lets in.

    def configure(self, options: facts.RunOptions) -> None:
        history = self.history
        recounted = agents.recount(history.uncounted, options, self.engine.settings)
        if recounted or options != history.options:
            self.note(facts.Configured, options=options, recounted=recounted)

    def commit(self) -> Sequence[facts.Fact]:
        """Make the new facts durable, and give all those since the last call."""
        if self.stage():
            try:
                self.lease.append(self.machine.facts, self._consumed)
            except Exception as error:
                self._wrote(error)
            else:
                self._wrote(None)
        if self._failure:
            raise self._failure
        new, self._written = self._written, ()
        return new

    def stage(self) -> bool:
        """Do what must come before a write, and say whether there is anything to write."""
        if self._failure:
            return False
        if self.machine.reused:  # A result that is used again brings its files, as the action would have.
            reused, self.machine.reused = self.machine.reused, []
            for saved in self.dispatcher.restore_reused(self.history, reused):
                self.note(facts.FileSaved, file=saved.file, saved_as=saved.saved_as)
        return bool(self.machine.facts or self._consumed)

    @staticmethod
    def write_all(staged: Sequence["LeasedRun"]) -> None:
        """Write for several runs of one store at once. Each hears how it went from its next `commit`."""
        writes = [(each.lease, each.machine.facts, each._consumed) for each in staged]
        for each, failure in zip(staged, staged[0].engine.store.append_all(writes), strict=True):
            each._wrote(failure)

    def _wrote(self, failure: Exception | None) -> None:
        new, self._failure = self.machine.facts, failure
        self.machine.facts, self._consumed = [], ()
        if new and not failure:
            self._written += tuple(new)
            self.history.seq, self.history.updated_at = new[-1].seq, new[-1].at

    def summary(self) -> Summary:
        return summarise(self.engine, self.run_id, self.history, self.run)

    def wants_snapshot(self, *, waiting: bool) -> bool:
        return snapshots.is_due(self.history, self.run, None if waiting else self._busy_since)

    def keep_snapshot(self) -> None:
        """Fold what has been committed since the last snapshot into a new one. Any thread may call it."""
        # Even if it fails, so that it is not tried at each turn.
        self.history.snapshot_seq = self.history.seq
        with suppress(HyperchartError):
            load_run(self.engine.store, self.run_id, lease=self.lease)
        self._busy_since = now()

    def try_park(self, *, due_in_ms: int = 0) -> Summary | None:
        """Put the run down; None if a command came first. One with work left is due, for any worker."""
        if not self.parked:
            summary, wake_at = self.stage_parking(due_in_ms)
            if self.lease.park(to_cache(self.engine, summary, self.history), wake_at):
                self.parked = summary
        return self.parked

    def stage_parking(self, due_in_ms: int = 0) -> tuple[Summary, int | None]:
        """Do what must come before parking. Gives the run's summary, and when it next needs a driver."""
        self.commit()
        summary = self.summary()
        if self.wants_snapshot(waiting=summary.status == "waiting"):
            self.keep_snapshot()
        if summary.status != "running":
            self.dispatcher.withdraw(keep_outcomes=summary.status == "stopped")
        wake_at = {"running": now() + due_in_ms, "waiting": self.machine.next_timer()}.get(summary.status)
        if self.notifier:
            wake_at = self.notifier.next_wake(wake_at)
        return summary, wake_at

    @staticmethod
    def park_all(staged: Sequence[tuple["LeasedRun", Summary, int | None]]) -> None:
        """Park several runs of one store at once. Each hears how it went from its next `try_park`."""
        engine = staged[0][0].engine
        parkings = [(each.lease, to_cache(engine, summary, each.history), at) for each, summary, at in staged]
        for (each, summary, _), outcome in zip(staged, engine.store.park_all(parkings), strict=True):
            if isinstance(outcome, Exception):
                each._failure = outcome
            elif outcome:
                each.parked = summary

    def park(self, *, due_in_ms: int = 0) -> Summary:
        """Put the run down without driving it. Answers are journaled, and their work is left for later."""
        if self.notifier and not self.parked:
            self.notifier.catch_up()
        while (summary := self.try_park(due_in_ms=due_in_ms)) is None:
            self.take_commands()
        return summary

    def stop(self, code: str, message: str) -> None:
        """Record a stop, unless the run has ended or is stopped already."""
        if not self.run.ended and not self.history.stopped:
            self.note(facts.Stopped, code=code, message=message)


def _cached_results(history: History, chart: LoadedChart | None) -> tuple[CachedResult, ...]:
    """Those that an older run made are put under the digest that their definition has now."""
    results = history.cached_results()
    if not (results and chart and history.started.pin.reach is None):
        return results
    now, then = chart.definitions(), chart.definitions_by_source()
    return tuple(
        each._replace(invoked=msgspec.structs.replace(each.invoked, definition=now[path]))
        if then.get(path := StatePath(each.invoked.path).static) == each.invoked.definition
        else each
        for each in results
    )


def _still_holds(engine: Engine, run_id: str, history: History, frame: Frame, result: CachedResult) -> bool:
    return file_edits.still_holds(history, engine.files(run_id), frame, result)


def _code_dir(history: History, given: Path | None) -> Path:
    return given or Path(history.pin.directory)


@contextmanager
def lease_run(engine: Engine, run_id: str) -> Iterator[Lease]:
    """Take the run. If the block raises, the run is put back as it was found."""
    record = engine.store.record(run_id)
    lease = engine.store.acquire(run_id)
    try:
        history = _record_move(engine, lease)
        if history.started.commit is not None and not record.parked:
            _finish_hand_over(engine, run_id)
        yield lease
    except BaseException:
        try:
            with suppress(HyperchartError):
                _put_back(engine, lease, record)
        finally:
            lease.release()
        raise


def _record_move(engine: Engine, lease: Lease) -> History:
    """What is appended from here on has the paths of the new place, and must not be mapped again."""
    store, run_id = engine.store, lease.run_id
    if engine.settings.blobs:
        ownership.leave_original(store, engine.files(run_id))
    history = history_of(store, run_id)
    for move in history.later_moves:
        lease.append([msgspec.structs.replace(move, seq=store.length(run_id) + 1, at=now())])
    return history


def _finish_hand_over(engine: Engine, run_id: str) -> None:
    """The last driver may have been killed between the run's end and letting go of its branch."""
    if any(engine.store.read(run_id, kinds=(facts.RunEnded,))):
        blocking(hand_over_branch(engine, run_id, *load_run(engine.store, run_id)))


def _put_back(engine: Engine, lease: Lease, record: RunRecord) -> None:
    """Another driver may have let go since `record` was read, so the journal says whether the run rests."""
    leased = LeasedRun.load(engine, lease)
    if leased.summary().status != "running":
        while leased.try_park() is None:
            leased.take_commands()
    elif record.parked:
        lease.park(None, record.wake_at)


def require_workdir(run_id: str, history: History) -> None:
    if not Path(history.workdir).is_dir():
        raise HyperchartError(
            "WORKDIR_MISSING",
            f"the run's working directory {history.workdir} (on {history.host}) is not here; "
            f"put it back, or move the run with: hyperchart resume {run_id} --workdir DIR",
        )


def merged_options(old: facts.RunOptions, given: facts.RunOptions) -> facts.RunOptions:
    """An option stays with the run until it is given again."""
    changes = {name: value for name, value in msgspec.structs.asdict(given).items() if value is not None}
    return msgspec.structs.replace(old, **changes)
