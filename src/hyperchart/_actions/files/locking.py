"""Holding the paths of an action's artifacts while it runs."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar
from weakref import WeakValueDictionary

from hyperchart._actions.context import Locks
from hyperchart._actions.faults import ActionFault
from hyperchart._errors import HyperchartError
from hyperchart._holders import Blocker, Holder, LastUse
from hyperchart._values import safe

T = TypeVar("T")

CALLERS = "HYPERCHART_CALLERS"
"""Tells a run that an action starts which holders wait for it."""

_LONGEST_PAUSE_S = 0.1
_callers: ContextVar[tuple[str, ...]] = ContextVar("hyperchart.callers", default=())
_queues: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock] = WeakValueDictionary()
"""Of those in this process that wait for one path, only the first asks the store."""
_releases: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Event] = WeakValueDictionary()
"""So that the items of a map hand a path on at once. A release in another process is found by asking."""


def callers_variable() -> dict[str, str]:
    """For the environment of a process that an action starts."""
    return {CALLERS: " ".join(callers)} if (callers := _known_callers()) else {}


def _known_callers() -> tuple[str, ...]:
    return tuple(dict.fromkeys((*os.environ.get(CALLERS, "").split(), *_callers.get())))


def new_holder(run_id: str, state: str, *, in_process: bool = False) -> Holder:
    """A function's children get no variable from us, so they know it by this process."""
    return Holder(
        os.urandom(8).hex(), run_id, state, _alias(os.getpid()) if in_process else "", _known_callers()
    )


def _alias(pid: int) -> str:
    return f"{pid}@{os.uname().nodename}"


@asynccontextmanager
async def held(locks: Locks, holder: Holder, wanted: Mapping[str, str]) -> AsyncIterator[dict[str, LastUse]]:
    """Wait for all the paths, and give who last had each."""
    token = _callers.set((*_callers.get(), holder.id))
    try:
        try:
            taken = await finished(lambda: locks.take(holder, wanted))
            while isinstance(taken, Blocker):
                taken = await _outwait(locks, holder, wanted, taken)
        except HyperchartError as error:
            if error.code != "ARTIFACT_DEADLOCK":
                raise
            raise ActionFault(error.code, error.message) from None
        yield taken
    finally:
        _callers.reset(token)
        await finished(lambda: _release(locks, holder))
        for path in wanted:
            if released := _releases.get((asyncio.get_running_loop(), path)):
                released.set()


async def _outwait(
    locks: Locks, holder: Holder, wanted: Mapping[str, str], first: Blocker
) -> Blocker | dict[str, LastUse]:
    """Ask until the paths are taken, or until another of them is the obstacle."""
    # One that may use its callers' paths must not queue behind one that waits for those.
    shared = (asyncio.get_running_loop(), holder.id if holder.callers else first.path)
    async with _queues.setdefault(shared, asyncio.Lock()):
        holder = await asyncio.to_thread(_with_calling_processes, holder)
        released = _releases.setdefault((asyncio.get_running_loop(), first.path), asyncio.Event())
        released.clear()
        pause, told = _LONGEST_PAUSE_S / 4, first.run_id == holder.run_id
        while isinstance(taken := await finished(lambda: locks.take(holder, wanted)), Blocker):
            if taken.path != first.path:
                break
            if not told and pause == _LONGEST_PAUSE_S:
                logging.getLogger("hyperchart").warning(safe(f"{holder.state} waits: {taken}"))
                told = True
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await released.wait()
            released.clear()
            pause = min(pause * 2, _LONGEST_PAUSE_S)
        return taken


def _with_calling_processes(holder: Holder) -> Holder:
    import psutil

    parents = (_alias(parent.pid) for parent in psutil.Process().parents())
    return holder._replace(callers=(*holder.callers, *parents))


@contextmanager
def held_by_command(
    locks: Locks, holder: Holder, wanted: Mapping[str, str], timeout_s: float
) -> Iterator[dict[str, LastUse]]:
    """Like `held`, for a caller that blocks. `ARTIFACT_BUSY` after that time."""
    deadline = time.monotonic() + timeout_s
    try:
        if isinstance(taken := locks.take(holder, wanted), Blocker):
            holder = _with_calling_processes(holder)
        while isinstance(taken, Blocker) and isinstance(taken := locks.take(holder, wanted), Blocker):
            if time.monotonic() >= deadline:
                raise HyperchartError("ARTIFACT_BUSY", f"{taken}; wait for that to end, then try again")
            time.sleep(_LONGEST_PAUSE_S)
        yield taken
    finally:
        _release(locks, holder)


def _release(locks: Locks, holder: Holder) -> None:
    """An outage of the store must not cost the action its result, nor leave its paths locked."""
    try:
        locks.release(holder)
    except HyperchartError:
        again = threading.Timer(1, _release, (locks, holder))
        again.daemon = True
        again.start()


async def finished(call: Callable[[], T]) -> T:
    """Make a blocking call on a thread. If this is cancelled, it still waits for the call to end."""
    task = asyncio.ensure_future(asyncio.to_thread(call))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(Exception):
            await asyncio.shield(task)
        raise
