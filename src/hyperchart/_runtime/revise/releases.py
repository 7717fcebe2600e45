"""Taking a run into the release that this process is.

1. A release runs only its own code. So before it drives a run, the run is pinned to the release's chart and
   folder, under the lease, whichever release had it last.
2. That needs no person unless finished work is at stake. A run that cannot be taken in is *held*: it is
   stopped with the reason, and looked at again by each later release.
3. During a rolling deploy the older release meets runs that the newer one has pinned. It must not hold those
   merely because it cannot continue them, so it leaves them for a while.
"""

from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import structs

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.revise import moving, recovery
from hyperchart._runtime.run.leased_run import LeasedRun, lease_run
from hyperchart._runtime.run.summary import Summary, only_waits
from hyperchart._runtime.run.versions import ChartOf, is_edit

HELD = frozenset(
    {
        "CHART_STALE",
        "CHART_BROKEN",
        "INVALID_ARGUMENTS",
        "INVALID_FUNCTION",
        "MODULE_LOAD_FAILED",
        "WORKDIR_MISSING",
        "WORKTREES_ADDED",
    }
)
"""The reasons for a stop that another release may take away."""

_LEFT_TO_A_NEWER_MS = 30_000
_STEPS_TO_A_GATE = 1_000


class Release(NamedTuple):
    """The charts that a process hosts, and how it takes in the runs of other releases."""

    chart_of: ChartOf
    edits: Literal["deploy", "refuse"]
    workdir: Path
    has_deps: bool
    opened_at: int

    @property
    def spare_workdir(self) -> moving.Workdir:
        return moving.Workdir(self.workdir, only_if_gone=True)

    def options(self, given: facts.RunOptions) -> facts.RunOptions:
        return structs.replace(given, needs_deps=True) if self.has_deps else given

    def prepare(self, run: LeasedRun) -> None:
        """`LeasedRun.prepare`, for a run that has this release's chart but perhaps not its folder."""
        chart = self.chart_of(run.history.pin, run.run.program)
        if is_edit(run.history.pin, chart.pin):
            # So an answer goes to the inbox, for whichever release wakes the run.
            raise HyperchartError("RUN_BUSY", f"another release has just taken up '{run.run_id}'")
        run.commit()
        moving.move(run.engine, run.lease, run.history, run.run, chart.pin, self.spare_workdir)
        run.machine.seq = run.history.seq
        run.prepare(chart)

    def take_up(
        self, engine: Engine, run_id: str, why: Literal["due", "answer", "look"]
    ) -> LeasedRun | Summary:
        """Take a run in, and give it if it has work to do. For an `answer`, a refusal is also raised."""
        due_since = engine.store.record(run_id).wake_at or 0
        with lease_run(engine, run_id) as lease:
            run = LeasedRun.load(engine, lease)
            run.take_commands()
            run.commit()
            history, stopped, waited = run.history, run.history.stopped, only_waits(run.run)
            is_newer = self._is_newer(run)
            stays = stopped and stopped.code not in HELD
            if (
                run.run.ended
                or lease.on_cluster
                or (stays and why != "answer")
                or (is_newer and why == "look")
            ):
                return run.park()
            try:
                run = self._adopt(run)
            except HyperchartError as error:
                if error.code in ("STORE_FAILED", "RUN_DEPOSED", "UNKNOWN_CHART", "ARTIFACT_BUSY"):
                    raise
                has_waited = now() - max(due_since, history.updated_at) > _LEFT_TO_A_NEWER_MS
                if stays or (is_newer and not (why == "due" and has_waited)):
                    raise
                summary = _hold(LeasedRun.load(engine, lease), error)
                if why == "answer":
                    raise
                return summary
            if stays:
                return run.park()
            run.go_on(self.options(run.history.options))
            # A gate that the edit closed is open again by the time that anyone looks.
            run.machine.paused = run.history.limit_reached() is not None
            for _ in range(_STEPS_TO_A_GATE if waited and why != "due" else 0):
                if run.machine.busy and not run.machine.effects:
                    run.machine.step(now())
            run.commit()
            return run.park() if why != "due" and only_waits(run.run) else run

    def _adopt(self, run: LeasedRun) -> LeasedRun:
        chart = self.chart_of(run.history.pin, run.run.program)
        if is_edit(run.history.pin, chart.pin):
            terms = recovery.Terms(self.chart_of, self.edits, None, self.spare_workdir)
            return recovery.adopt(run.engine, run.lease, chart, terms)
        self.prepare(run)
        return run

    def _is_newer(self, run: LeasedRun) -> bool:
        """Whether another release has pinned the run since this one was opened."""
        seq, pin = run.history.pins[-1]
        return is_edit(pin, self.chart_of(pin, run.run.program).pin) and (
            next(run.engine.store.read(run.run_id, after=seq - 1)).at > self.opened_at
        )


def _hold(run: LeasedRun, error: HyperchartError) -> Summary:
    stopped = run.history.stopped
    if not stopped or (stopped.code, stopped.message) != (error.code, error.message):
        run.note(facts.Stopped, code=error.code, message=error.message)
    return run.park()
