"""Passing work between two event loops in different threads: the application's and the engine's.

`asyncio.run_coroutine_threadsafe` falls short in two ways. Cancelling its future does not wait for the
coroutine, so a function would get no grace. And a thousand calls would cost a thousand wake-ups, and then
run in one turn of the application's loop, which could do nothing else meanwhile.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any, NamedTuple, TypeVar

from hyperchart._errors import HyperchartError

T = TypeVar("T")

_CALLS_PER_TURN = 32


class Portal:
    """A way into one loop from any thread. Calls are made in order, each in its sender's context."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.context = Context()
        """For the engine's own callbacks on this loop, each of which would otherwise keep a copy."""
        self._calls: deque[tuple[Context, Callable[..., object], tuple[object, ...]]] = deque()
        self._due = False

    def post(self, call: Callable[..., object], *args: object) -> None:
        """Never blocks. A loop that has closed makes no more calls."""
        self._calls.append((copy_context(), call, args))
        if not self._due:
            self._due = True
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self._drain)

    def _drain(self) -> None:
        self._due = False
        for _ in range(min(len(self._calls), _CALLS_PER_TURN)):
            context, call, args = self._calls.popleft()
            self.loop.call_soon(call, *args, context=context)
        if self._calls and not self._due:
            self._due = True
            self.loop.call_soon(self._drain)


class Bridge(NamedTuple):
    """From the loop `near` to the loop `far`, which may be the same one."""

    near: Portal
    far: Portal

    def create_task(self, make: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Future[T]:
        """Run a coroutine on the far loop. Await or cancel the result on the near one, as with any task."""
        return self.far.loop.create_task(make()) if self.near is self.far else _FarTask(self, make)


class _FarTask(asyncio.Future[T]):
    __slots__ = ("_bridge", "_task")

    def __init__(self, bridge: Bridge, make: Callable[[], Coroutine[Any, Any, T]]) -> None:
        super().__init__(loop=bridge.near.loop)
        self._bridge = bridge
        bridge.far.post(self._begin, make)

    def cancel(self, msg: object = None) -> bool:
        if self.done():
            return False
        # A turn later, so that the coroutine has begun, and can clean up.
        self._bridge.far.post(self._bridge.far.loop.call_soon, lambda: self._task.cancel())
        return True

    def _begin(self, make: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._task = asyncio.create_task(make())
        self._task.add_done_callback(self._report, context=self._bridge.far.context)

    def _report(self, task: object) -> None:
        self._bridge.near.post(self._end)

    def _end(self) -> None:
        if self._task.cancelled():
            super().cancel()
        elif (error := self._task.exception()) is None:
            self.set_result(self._task.result())
        elif isinstance(error, Exception):
            self.set_exception(error)
        else:  # It has ended the far loop, and must not end this one too.
            self.set_exception(HyperchartError("STOPPED", f"it was stopped by {type(error).__name__}"))
