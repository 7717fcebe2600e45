"""Reusable threads for users' blocking functions.

The standard pools join their threads at exit, so one stuck function would hold the process for ever.
These are daemons, and a thread whose call is cancelled leaves the pool at once.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, Literal, TypeVar

from hyperchart import _limits

T = TypeVar("T")

_IDLE_S = 30.0
_BRIEF_S = 0.001
"""How long the loop waits in place for a call that should be over at once."""


class _Job:
    __slots__ = ("call", "context", "error", "future", "handoff", "result", "stage")

    def __init__(self, call: Callable[[], Any], future: asyncio.Future[None]) -> None:
        self.call = call
        self.context = contextvars.copy_context()
        self.future = future
        self.stage: Literal["queued", "running", "finished", "abandoned"] = "queued"
        self.handoff: threading.Lock | None = None
        """While the loop waits in place: the lock that it is waiting for."""
        self.result: Any = None
        self.error: BaseException | None = None


class _Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._threads = 0
        self._spare = 0
        """Idle threads less queued jobs: below zero, some job has no thread coming for it."""
        self._finished: dict[asyncio.AbstractEventLoop, list[_Job]] = {}
        """A loop is in here while a wake-up is on its way, so jobs that end together share one."""

    def submit(self, job: _Job) -> None:
        with self._lock:
            self._spare -= 1
            short = self._spare < 0
        self._jobs.put(job)
        if short:
            self._grow()

    def finishes_at_once(self, job: _Job) -> bool:
        """Submit it and wait a moment. Waking the loop through its selector costs more than many calls do."""
        job.handoff = handoff = threading.Lock()
        handoff.acquire()
        self.submit(job)
        if handoff.acquire(timeout=_BRIEF_S):
            return True
        with self._lock:
            job.handoff = None
            return job.stage == "finished"

    def abandon(self, job: _Job) -> None:
        with self._lock:
            self._threads -= job.stage == "running"
            job.stage = "abandoned"
        self._grow()

    def _grow(self) -> None:
        with self._lock:
            if self._spare >= 0 or self._threads >= _limits.FUNCTION_THREADS:
                return
            self._threads += 1
            self._spare += 1
        try:
            threading.Thread(target=self._serve, name="hyperchart-function", daemon=True).start()
        except RuntimeError:
            # The system allows no more threads, so the job waits for one of those that there are.
            with self._lock:
                self._threads -= 1
                self._spare -= 1
                if not self._threads:
                    raise

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        """Run the next job, and say whether this thread is still part of the pool."""
        try:
            job = self._jobs.get(timeout=_IDLE_S)
        except Empty:
            with self._lock:
                if needed := self._spare <= 0:
                    return needed
                self._spare -= 1
                self._threads -= 1
                return False
        with self._lock:
            if job.stage == "abandoned":
                self._spare += 1
                return True
            job.stage = "running"
        try:
            job.result = job.context.run(job.call)
        except BaseException as error:
            job.error = error
        return self._report(job)

    def _report(self, job: _Job) -> bool:
        loop = job.future.get_loop()
        with self._lock:
            if job.stage == "abandoned":
                return False
            job.stage = "finished"
            self._spare += 1
            if job.handoff is not None:
                job.handoff.release()
                return True
            batch = self._finished.setdefault(loop, [])
            batch.append(job)
            first = len(batch) == 1
        if first:
            try:
                loop.call_soon_threadsafe(self._deliver, loop)
            except RuntimeError:
                self._finished.pop(loop, None)  # The loop is closed, so nobody waits.
        return True

    def _deliver(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            batch = self._finished.pop(loop)
        for job in batch:
            if not job.future.done():
                job.future.set_result(None)


_pool = _Pool()


async def in_thread(call: Callable[[], T], *, brief: bool = False) -> T:
    """Run a call that may block for ever. If this is cancelled, the call is left to end by itself."""
    job = _Job(call, asyncio.get_running_loop().create_future())
    try:
        if not brief:
            _pool.submit(job)
        if not (brief and _pool.finishes_at_once(job)):
            await job.future
    except BaseException:
        _pool.abandon(job)
        raise
    if job.error is not None:
        raise job.error
    result: T = job.result
    return result


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


os.register_at_fork(after_in_child=_forget_threads)
