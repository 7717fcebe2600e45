"""A driver's side of the cluster: each action or guard becomes a job, and its outcome is read back.

A job's row stays until the journal has a later fact about its invocation. So a new driver can tell what
became of every open invocation: its job is there, or else it never left the driver before.
"""

import asyncio
import os
from collections.abc import Callable, Sequence
from typing import cast

from msgspec import structs

from hyperchart._actions.context import Asking, OverBudget
from hyperchart._cluster.messages import (
    Asked,
    Packed,
    Paused,
    RunInfo,
    WorkerError,
    read_outcome,
    write_request,
)
from hyperchart._errors import HyperchartError
from hyperchart._journal.postgres.cluster import LOST, Assignment, ClusterStore, JobState, NewJob
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult, Failure, Merge, Perform, Validate, Verdict
from hyperchart._runtime import placement
from hyperchart._runtime.driver.loop import Driver
from hyperchart._runtime.driver.runner import Lost, Runner
from hyperchart._runtime.run.blocked import PACKING_QUEUE
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary
from hyperchart._service.waiting import wait_at_most

_MOST_LOSSES = 8
"""Work that has outlived this many workers in a row is probably what ends them."""
_LOOK_S = 1.0
_CANCEL_S = 30.0
_SITS_OUT_MS = 2_000


class ClusterRunner(Runner):
    def __init__(self, leased: LeasedRun, placed: Assignment, offer: Callable[[], None]) -> None:
        """`offer` gets new jobs to the workers."""
        self._leased, self._placed, self._offer = leased, placed, offer
        self._cluster = ClusterStore(leased.engine.store)
        self.driver = Driver(leased, longest_wait_ms=_SITS_OUT_MS, watcher=self._saw, runner=self)
        self._revision = 0
        self._inherited: dict[int, str] = {}
        """By invocation: the job that an earlier driver made."""
        self._awaited: dict[str, asyncio.Future[JobState | None]] = {}
        self._taken: dict[int, list[JobState]] = {}
        """By invocation: the jobs whose outcome was read, and is not yet in the journal."""
        self._known: set[str] = set()
        self._losses: dict[int, int] = {}
        self._add: list[NewJob] = []
        self._cancel: list[str] = []
        self._drop: list[str] = []
        self._news = asyncio.Event()
        self._exchange: asyncio.Task[None] | None = None

    async def drive(self) -> Summary:
        try:
            return await self.driver.run()
        finally:
            if self._exchange:
                self._exchange.cancel()

    async def start(self) -> None:
        self._leased.prepare()
        jobs, latest = await asyncio.to_thread(self._read_jobs, tuple(self._leased.run.invocations))
        leased, loop = self._leased, asyncio.get_running_loop()
        for job in jobs:
            troubled = bool(job.outcome) and isinstance(read_outcome(job.outcome or ""), WorkerError)
            if job.invocation not in latest or job.since < latest[job.invocation]:
                self._drop.append(job.id)
            elif troubled:  # That was said when it stopped the run. The action counts as interrupted.
                self._take(job)
                self._inherited.pop(job.invocation, None)
            else:
                if earlier := self._inherited.get(job.invocation):
                    self._drop.append(earlier)
                self._inherited[job.invocation] = job.id
                self._awaited[job.id] = loop.create_future()
        for invocation, seq in latest.items():
            never_left = seq > max(self._placed.since, self._revision)
            if invocation in self._inherited or (never_left and invocation not in self._taken):
                leased.machine.attach(invocation)

        def hear() -> None:
            loop.call_soon_threadsafe(self._news.set)

        leased.lease.watch(hear)
        self._news.set()
        self._exchange = asyncio.create_task(self._keep_exchanging())
        self._exchange.add_done_callback(self._stop_if_broken)

    def _stop_if_broken(self, exchange: asyncio.Task[None]) -> None:
        """Without the exchange the driver would keep the run, and never hear of its jobs again."""
        if not exchange.cancelled() and (error := exchange.exception()):
            self.driver.stop_for(error, self._leased.run_id)

    def _read_jobs(self, invocations: Sequence[int]) -> tuple[list[JobState], dict[int, int]]:
        """The run's jobs, and the last fact about each open invocation."""
        engine, run_id = self._leased.engine, self._leased.run_id
        self._revision = placement.last_revision(engine, run_id)
        latest = placement.last_facts(engine, run_id, invocations)
        return self._cluster.jobs(self._leased.lease), latest

    async def perform(self, work: Perform) -> ActionResult | Failure:
        return cast(ActionResult | Failure, await self._have_done(work))

    async def validate(self, work: Validate) -> Verdict | Failure:
        return cast(Verdict | Failure, await self._have_done(work))

    async def merge(self, merge: Merge) -> tuple[str, tuple[str, ...]]:
        raise AssertionError("a run with worktrees is never placed on the cluster")

    async def _have_done(
        self, work: Perform | Validate, packed: Packed | None = None
    ) -> ActionResult | Verdict | Failure:
        job = self._inherited.pop(work.invocation, None) or self._new_job(work, packed)
        try:
            done = await asyncio.shield(self._awaited[job])
        except asyncio.CancelledError:
            run = self._leased.run
            # A driver that only loses or leaves the run lets the work go on, for the next one to collect.
            if self.driver.stopping or run.ended or work.invocation not in run.invocations:
                self._cancel.append(job)
                self._news.set()
                assert self._exchange is not None
                ends = self._awaited[job], self._exchange
                await asyncio.wait(ends, timeout=_CANCEL_S, return_when=asyncio.FIRST_COMPLETED)
                if work.invocation not in run.invocations:
                    self._drop.append(job)
            raise
        finally:
            del self._awaited[job]
        assert done is not None and done.outcome is not None
        self._take(done)
        # What the job spent must count before the next one starts, and before its result is cached.
        if self._leased.history.limited or work.node.state.cache:
            self.driver.read_inbox()
        if done.outcome == LOST:
            if done.losses + 1 >= _MOST_LOSSES:
                raise HyperchartError(
                    "WORKER_LOST",
                    f"'{work.path}' was interrupted {_MOST_LOSSES} times in a row, so it may be what ends "
                    "its process; look at the workers' output and memory, then resume",
                )
            self._losses[work.invocation] = done.losses + 1
            raise Lost
        outcome = read_outcome(done.outcome)
        if isinstance(outcome, WorkerError):
            raise HyperchartError(outcome.code, outcome.message)
        if isinstance(outcome, Paused):
            raise OverBudget
        if isinstance(outcome, Asked):
            raise Asking(outcome.questions)
        if isinstance(outcome, Packed):
            return await self._have_done(work, outcome)
        return outcome

    def _new_job(self, work: Perform | Validate, packed: Packed | None) -> str:
        leased, state = self._leased, work.node.state
        history, since = leased.history, leased.machine.seq
        anywhere, packing = state.hermetic, False
        reads = work.request.reads
        if isinstance(work, Perform) and work.cache and (guard := work.cache.guard):
            # The key has the guard's files too, and is worked out where the action runs.
            written = work.request.artifacts.values()
            reads += tuple(read for read in guard.reads if read.sha256 is None and read.path not in written)
        if anywhere and any(read.sha256 is None for read in reads):
            if packed and packed.files:
                needs = (*packed.files, *work.request.needs)
                work = structs.replace(work, request=structs.replace(work.request, needs=needs))
            else:  # Only the working directory has those files.
                anywhere, packing = False, packed is None and self._placed.host is not None
                if packing and reads != work.request.reads:
                    work = structs.replace(
                        work, request=structs.replace(work.request, reads=reads, origins=())
                    )
        run = RunInfo(
            run_id=leased.run_id,
            revision=self._revision,
            seq=history.seq,
            salt=history.salt,
            workdir=history.workdir,
            options=history.options,
            tokens=history.input_tokens + history.output_tokens,
            cost_usd=history.known_cost_usd,
        )
        job = NewJob(
            id=os.urandom(12).hex(),
            invocation=work.invocation,
            since=since,
            queue=PACKING_QUEUE if packing else state.queue or placement.DEFAULT_QUEUE,
            host=None if anywhere else self._placed.host,
            losses=self._losses.pop(work.invocation, 0),
            orders=write_request(run, work, in_workdir=not anywhere, packing=packing),
        )
        self._awaited[job.id] = asyncio.get_running_loop().create_future()
        self._add.append(job)
        self._news.set()
        return job.id

    def _take(self, job: JobState) -> None:
        self._known.add(job.id)
        self._taken.setdefault(job.invocation, []).append(job)

    def _saw(self, committed: Sequence[facts.Fact]) -> None:
        for fact in committed:
            if isinstance(fact, facts.InvocationFact):
                self._drop += [job.id for job in self._taken.pop(fact.invocation, ())]

    async def _keep_exchanging(self) -> None:
        loop, lease = asyncio.get_running_loop(), self._leased.lease
        look_at = 0.0
        while True:
            await wait_at_most(max(look_at - loop.time(), 0.01), self._news)
            self._news.clear()
            try:
                await self._send()
                if loop.time() >= look_at:
                    look_at = loop.time() + _LOOK_S
                    await asyncio.to_thread(self._cluster.close_silent_jobs, lease)
                finished = await asyncio.to_thread(self._cluster.outcomes, lease, tuple(self._known))
            except HyperchartError as error:
                if error.code == "RUN_DEPOSED":  # The driver finds that out for itself.
                    return
                await asyncio.sleep(_LOOK_S)
                continue
            for job in finished:
                self._known.add(job.id)
                self._resolve(job.id, job)
            if finished:
                self._offer()

    async def _send(self) -> None:
        add, cancel, drop = self._add[:1000], self._cancel[:], self._drop[:]
        if len(add) < len(self._add):  # A job must be there before it can be cancelled.
            cancel, drop = [], []
            self._news.set()
        if not (add or cancel or drop):
            return
        running = await asyncio.to_thread(
            self._cluster.change_jobs, self._leased.lease, add=add, cancel=cancel, drop=drop
        )
        del self._add[: len(add)], self._cancel[: len(cancel)], self._drop[: len(drop)]
        self._known.difference_update(drop)
        for job in set(cancel).difference(running):
            self._resolve(job, None)
        if add:
            self._offer()

    def _resolve(self, job: str, state: JobState | None) -> None:
        if (waiter := self._awaited.get(job)) and not waiter.done():
            waiter.set_result(state)
