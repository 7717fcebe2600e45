"""Two things that every long-lived loop needs of asyncio."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Tasks(set[asyncio.Task[Any]]):
    """The tasks that have not ended. Unlike in a `TaskGroup`, one that fails cancels no other."""

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task

    async def wait(self, seconds: float | None = None) -> None:
        """For those that have been started so far. Cancelling this leaves them going."""
        if self:
            await asyncio.wait(self, timeout=seconds)


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
