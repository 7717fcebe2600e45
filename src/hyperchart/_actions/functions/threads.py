"""Reusable threads for users' blocking functions.

The standard pools join their threads at exit, so one stuck function would hold the process for ever.
These are daemons, and a thread whose call is cancelled leaves the pool at once.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue
from typing import Any, Generic, Literal, TypeVar

from hyperchart import _limits
from hyperchart._actions.functions import forks

T = TypeVar("T")

_IDLE_S = 30.0


class Job(Generic[T]):
    """A call that is on its way to a thread. Await it for its result, or abandon it."""

    __slots__ = ("call", "context", "error", "future", "result", "status")
    result: T

    def __init__(self, call: Callable[[], T]) -> None:
        self.call = call
        self.context = contextvars.copy_context()
        self.future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.status: Literal["queued", "running", "finished", "abandoned"] = "queued"
        self.error: BaseException | None = None
        try:
            _pool.submit(self)
        except BaseException:
            self.abandon()
            raise

    def __await__(self) -> Generator[Any, None, T]:
        try:
            yield from self.future.__await__()
        except BaseException:
            self.abandon()
            raise
        if self.error is not None:
            raise self.error
        return self.result

    def abandon(self) -> None:
        _pool.abandon(self)


class _Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[Job[Any]] = SimpleQueue()
        self._threads = 0
        self._spare = 0
        """Idle threads less queued jobs: below zero, some job has no thread coming for it."""
        self._finished: dict[asyncio.AbstractEventLoop, list[Job[Any]]] = {}
        """A loop is in here while a wake-up is on its way, so jobs that end together share one."""

    def submit(self, job: Job[Any]) -> None:
        with self._lock:
            self._spare -= 1
            short = self._spare < 0
        self._jobs.put(job)
        if short:
            self._grow()

    def abandon(self, job: Job[Any]) -> None:
        with self._lock:
            self._threads -= job.status == "running"
            job.status = "abandoned"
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
            if job.status == "abandoned":
                self._spare += 1
                return True
            job.status = "running"
        try:
            job.result = job.context.run(job.call)
        except BaseException as error:
            job.error = error
        return self._report(job)

    def _report(self, job: Job[Any]) -> bool:
        loop = job.future.get_loop()
        with self._lock:
            if job.status == "abandoned":
                return False
            job.status = "finished"
            self._spare += 1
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


async def in_thread(call: Callable[[], T]) -> T:
    """Run a call that may block for ever. If this is cancelled, the call is left to end by itself."""
    return await Job(call)


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


os.register_at_fork(after_in_child=_forget_threads)
forks.keep_signals_apart()
