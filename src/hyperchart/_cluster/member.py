"""A worker's part in a cluster: offering what is due, and taking the drivers and actions that come to it."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from hyperchart import _usercode
from hyperchart._cluster import copies
from hyperchart._cluster.jobs import Jobs
from hyperchart._cluster.messages import Declined
from hyperchart._cluster.runner import ClusterRunner
from hyperchart._cluster.temporal import Queues
from hyperchart._errors import HyperchartError
from hyperchart._journal.postgres.cluster import Assignment, ClusterStore
from hyperchart._runtime import placement
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.run.blocked import PACKING_QUEUE
from hyperchart._runtime.run.leased_run import LeasedRun, lease_run
from hyperchart._runtime.run.replay import Replay, load_run
from hyperchart._service.children import outcome_line
from hyperchart._service.waiting import Tasks

_DRIVERS = 500
"""How many runs one worker drives at a time. A driver only decides, so it takes no slot."""
_REST_S = 60

_log = logging.getLogger("hyperchart")


class Member:
    def __init__(
        self, engine: Engine, queues: Queues, jobs: Jobs, host: str, poke: Callable[[], None]
    ) -> None:
        """`poke` brings the next sweep forward."""
        self._engine, self._queues, self._host, self._poke = engine, queues, host, poke
        self.jobs = jobs
        self._cluster = ClusterStore(engine.store)
        self._runners: set[ClusterRunner] = set()
        self._tasks = Tasks()
        self._unreadable: dict[str, float] = {}
        """When to try again a run whose journal was refused. It stays due."""
        self._undeliverable: dict[str, float] = {}
        self._delivering = False

    def start(self, names: Sequence[str], slots: int) -> None:
        queues = self._queues
        self._tasks.start(queues.serve(queues.drivers, _DRIVERS, self._drive))
        served = [(name, host) for name in names for host in (None, self._host)]
        for name, host in (*served, (PACKING_QUEUE, self._host)):
            self._tasks.start(queues.serve(queues.actions(name, host), slots, self.jobs.handle))

    async def sweep(self, *, whole: bool) -> None:
        """Offer the jobs that wait; with `whole`, also look for due runs and for files to bring home."""
        queues = self._queues
        if whole:
            # A new epoch makes a new job, which need not wait for Temporal to miss the last driver.
            for run_id, number, epoch in await asyncio.to_thread(self._cluster.offer_runs, now()):
                self._tasks.start(queues.offer(f"drive/{number}/{epoch}", run_id, queues.drivers))
            if not self._delivering:
                self._delivering = True
                self._tasks.start(asyncio.to_thread(self._deliver))
        for job, queue, host in await asyncio.to_thread(self._cluster.offer_jobs):
            self._tasks.start(queues.offer(f"work/{job}", job, queues.actions(queue, host)))

    def drain(self) -> None:
        """Take nothing new, and leave the runs to other workers. Actions under way go on."""
        self.jobs.draining = True
        self._tasks.start(self._queues.close())
        for runner in self._runners:
            runner.driver.hand_over(at_once=True)

    @property
    def busy(self) -> bool:
        return bool(self._runners or self.jobs.under_way)

    async def close(self) -> None:
        await self.jobs.close()
        await self._tasks.wait(2)

    async def _drive(self, run_id: str) -> None:
        if self.jobs.draining:
            raise Declined("BUSY", "it is shutting down")
        if self._unreadable.get(run_id, 0) > time.monotonic():
            return
        try:
            if (taken := await asyncio.to_thread(self._take_up, run_id)) is None:
                return
            self._runners.add(runner := ClusterRunner(*taken, self._poke))
            try:
                if self.jobs.draining:
                    runner.driver.hand_over(at_once=True)
                _log.warning("%s: driving", run_id)
                _log.warning(outcome_line(await runner.drive()))
            finally:
                self._runners.remove(runner)
        except HyperchartError as error:
            if error.code == "RUN_DEPOSED":
                _log.warning("%s: another worker has taken over", run_id)
            elif error.code == "STORE_FAILED":
                raise
            elif error.code not in ("RUN_BUSY", "RUN_NOT_FOUND"):
                await asyncio.to_thread(
                    self._cluster.decline_run, run_id, self.jobs.refusal(run_id, "", error)
                )
                if isinstance(error, Declined):
                    raise
                self._unreadable[run_id] = time.monotonic() + _REST_S

    def _take_up(self, run_id: str) -> tuple[LeasedRun, Assignment] | None:
        engine = self._engine
        record, placed = engine.store.record(run_id), self._cluster.placement(run_id)
        at_rest = record.parked and (record.wake_at is None or record.wake_at > now() + 1000)
        if placed is None or record.driver or at_rest:
            return None
        # Before the run is taken, since putting it back would make it due for a new job at once.
        chart = Replay(engine.store, run_id)
        folder = copies.chart_folder(chart.history.pin, placed.project, engine.settings)
        _usercode.reload_edited()
        copies.require_types(chart.program.nodes.values(), folder)
        with lease_run(engine, run_id) as lease:
            leased = LeasedRun.load(engine, lease, folder)
            placed = self._cluster.placement(run_id)
            if placed is None or leased.run.ended or leased.history.stopped:
                leased.park()
                return None
            self._cluster.decline_run(run_id, None)
            return leased, placed

    def _deliver(self) -> None:
        resting = self._undeliverable
        try:
            for run_id in self._cluster.owing_files(self._host):
                if resting.get(run_id, 0) > time.monotonic():
                    continue
                resting[run_id] = time.monotonic() + _REST_S
                history, run = load_run(self._engine.store, run_id)
                if placement.deliver_if_here(self._engine, run_id, history, run.program, self._host):
                    resting[run_id] = time.monotonic() + 1
        except (HyperchartError, OSError) as error:
            if getattr(error, "code", "") != "STORE_FAILED":
                _log.warning("warning: artifacts could not be put in a run's working directory: %s", error)
        finally:
            self._undeliverable = {run_id: at for run_id, at in resting.items() if at > time.monotonic()}
            self._delivering = False
