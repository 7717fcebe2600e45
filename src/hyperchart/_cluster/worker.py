"""A worker's life: sweep for what is due, keep its claims, and drain when it is told to end."""

import asyncio
import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from hyperchart._actions.process.groups import until
from hyperchart._cluster.waker import Waker
from hyperchart._errors import HyperchartError
from hyperchart._journal import open_store
from hyperchart._runtime.engine import Engine, this_host
from hyperchart._runtime.run import remote_review
from hyperchart._service import children
from hyperchart._service.cluster import connect
from hyperchart._service.waiting import wait_at_most
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from hyperchart._cluster.member import Member

ACTION_SLOTS = 4
RUN_SLOTS = 16
_SWEEP_S = 0.5
_BREATH_S = 0.01
"""Between two sweeps, however much is going on."""
_LAST_S = 10
"""How long cancelled work has to end and be reported."""

_log = logging.getLogger("hyperchart")


class WorkerOptions(Struct, frozen=True, kw_only=True):
    temporal: str | None
    queues: tuple[str, ...]
    slots: int | None
    host: str
    """Empty for this machine's own name."""
    lease_s: float
    drain_s: float


class Worker:
    def __init__(self, settings: Settings, options: WorkerOptions) -> None:
        self._options = options = structs.replace(options, host=options.host or this_host())
        self._name = f"pid {os.getpid()} on {options.host} ({os.urandom(3).hex()})"
        self._engine = Engine(settings)
        self._engine.store = open_store(settings, lease_seconds=options.lease_s)
        self._poked = asyncio.Event()
        self._look_at = 0.0
        self._signals = 0
        slots = RUN_SLOTS if options.temporal else options.slots or RUN_SLOTS
        self._waker = Waker(self._engine, options.host, slots, self._look_now)
        self._member: Member | None = None
        self._reviews: dict[str, asyncio.Future[None]] = {}
        self._ending = threading.Event()

    async def serve(self) -> None:
        """Until SIGTERM, SIGINT or SIGHUP. For a process's main thread."""
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(32 + 2 * (self._options.slots or ACTION_SLOTS)))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, self._signalled)

        def hear() -> None:
            loop.call_soon_threadsafe(self._look_now)

        with self._engine as engine:
            if self._options.temporal:
                await self._join(self._options.temporal)
            engine.store.due(0)
            engine.store.watch_due(hear)
            renewer = threading.Thread(target=self._keep_claims, args=(loop,), daemon=True)
            if engine.settings.store:
                self._announce()
                renewer.start()
            queues = f" for {', '.join(self._options.queues)}" if self._options.queues else ""
            async with self.serving():
                _log.warning("worker ready%s: %s", queues, self._name)
                await self._sweep_until_signalled()
                await self._drain()
            self._ending.set()
            if renewer.is_alive():
                renewer.join(2)

    def serving(self) -> AbstractAsyncContextManager[None]:
        """What else a subclass does while the worker is up."""
        return nullcontext()

    async def _join(self, address: str) -> None:
        client = await connect(self._engine.settings, address)  # First, as it says if the extra is missing.
        from hyperchart._cluster.jobs import Jobs
        from hyperchart._cluster.member import Member
        from hyperchart._cluster.temporal import Queues

        options, engine = self._options, self._engine
        slots = options.slots or ACTION_SLOTS
        queues = Queues(client, engine.store.identity())
        jobs = Jobs(engine, self._name, options.host, slots)
        self._member = Member(engine, queues, jobs, options.host, self._poked.set)
        self._member.start(options.queues, slots)
        if engine.settings.blobs is None:
            _log.warning("warning: HYPERCHART_BLOBS is not set, so all workers must share this one's home")

    def _signalled(self) -> None:
        self._signals += 1
        self._poked.set()

    def _look_now(self) -> None:
        self._look_at = 0
        self._poked.set()

    async def _sweep_until_signalled(self) -> None:
        loop, failing = asyncio.get_running_loop(), False
        while not self._signals:
            self._poked.clear()
            if whole := loop.time() >= self._look_at:
                self._look_at = loop.time() + _SWEEP_S
            try:
                if self._member:
                    await self._member.sweep(whole=whole)
                if whole:
                    await self._waker.sweep()
                if whole and self._engine.settings.store:
                    await self._take_reviews()
                failing = False
            except (HyperchartError, OSError) as error:
                if not failing:
                    _log.warning("warning: %s", error)
                failing = True
            await asyncio.sleep(_BREATH_S)
            await wait_at_most(max(self._look_at - loop.time(), 0.001), self._poked)

    async def _take_reviews(self) -> None:
        """Look at a gate's files for whoever answers it from another machine."""
        from hyperchart._journal.postgres.reviews import Reviews

        def serve(name: str) -> None:
            try:
                children.ask(self._engine.settings, partial(_review, name, self._options.host))
            except (HyperchartError, OSError) as error:
                _log.warning("warning: %s", error)

        # A review waits until its child has started and taken it, which may be several sweeps later.
        waiting = set(await asyncio.to_thread(Reviews(self._engine.store).waiting, self._options.host))
        self._reviews = {name: job for name, job in self._reviews.items() if not job.done()}
        for name in waiting - self._reviews.keys():
            self._reviews[name] = asyncio.get_running_loop().run_in_executor(None, serve, name)

    async def _drain(self) -> None:
        member, waker = self._member, self._waker

        def idle() -> bool:
            return not waker.tasks and not (member and member.busy)

        _log.warning("worker draining, for up to %g s; signal it again to end sooner", self._options.drain_s)
        waker.hand_over(at_once=False)
        if member:
            member.drain()
        await until(lambda: idle() or self._signals > 1, self._options.drain_s)
        waker.hand_over(at_once=True)
        if member:
            self._end_jobs(set(member.jobs.claimed))
        await until(idle, _LAST_S)
        if member:
            await member.close()

    def _end_jobs(self, jobs: set[str]) -> None:
        for job, task in self._member.jobs.claimed.items() if self._member else ():
            # A second cancellation would cut short the ending of its processes.
            if job in jobs and not task.cancelling():
                task.cancel()

    def _announce(self) -> None:
        from hyperchart._journal.postgres.cluster import ClusterStore

        ClusterStore(self._engine.store).announce(self._name, self._options.host, self._options.queues)

    def _keep_claims(self, loop: asyncio.AbstractEventLoop) -> None:
        """In a thread, so that a busy event loop does not look like a dead worker."""
        from hyperchart._journal.postgres.cluster import ClusterStore

        cluster = ClusterStore(self._engine.store)
        while not self._ending.wait(min(self._options.lease_s / 4, 1)):
            with suppress(HyperchartError):
                if self._member and (jobs := set(self._member.jobs.claimed)):
                    loop.call_soon_threadsafe(self._end_jobs, jobs - cluster.renew(jobs))
                self._announce()
        with suppress(HyperchartError):
            cluster.retire(self._name)


def _review(name: str, host: str, settings: Settings) -> None:
    """For a child, since a file's shape may be a Python type."""
    with Engine(settings) as engine:
        remote_review.serve(engine, name, host)
