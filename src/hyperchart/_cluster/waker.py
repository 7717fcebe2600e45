"""Waking the due runs of this machine, each in a process of its own."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import closing

from hyperchart._errors import HyperchartError
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.run.replay import history_of
from hyperchart._service.children import DRAIN, LEAVE, Child, Wake
from hyperchart._service.forked import ForkedChild
from hyperchart._service.waiting import Tasks

_LONGEST_REST_S = 300

_log = logging.getLogger("hyperchart")


class Waker:
    def __init__(self, engine: Engine, host: str, slots: int, freed: Callable[[], None]) -> None:
        self._engine, self._slots, self._freed = engine, slots, freed
        self.hosts = {host}
        self._children: dict[str, Child | ForkedChild] = {}
        self._resting: dict[str, tuple[float, int]] = {}
        """For a run that stays due: when to look at it again, and how often that was put off."""
        self.tasks = Tasks()
        self.spawn: Callable[[str], Child | ForkedChild] = lambda run_id: Child(engine.settings, Wake(run_id))
        self.may_wake: Callable[[], bool] = lambda: True
        """Lets its owner hold runs back although a slot is free."""

    async def sweep(self) -> None:
        if not self._has_room():
            return
        due = await asyncio.to_thread(self._engine.store.due, now())
        for run_id in self._resting.keys() - due - self._children.keys():
            del self._resting[run_id]
        for run_id in due:
            if not self._has_room():
                break
            if run_id in self._children or self._resting.get(run_id, (0, 0))[0] > time.monotonic():
                continue
            if not await asyncio.to_thread(self._is_here, run_id):
                self._rest(run_id)
                continue
            self._children[run_id] = self.spawn(run_id)
            self.tasks.start(self._reap(run_id))

    def hand_over(self, *, at_once: bool) -> None:
        for child in self._children.values():
            child.tell(LEAVE if at_once else DRAIN)

    def _has_room(self) -> bool:
        return len(self._children) < self._slots and self.may_wake()

    def _is_here(self, run_id: str) -> bool:
        """A shared store also has the runs of other machines, which must be left to their own workers."""
        settings = self._engine.settings
        if settings.store is None:
            return True
        try:
            place = history_of(self._engine.store, run_id)
        except HyperchartError as error:
            _log.warning("%s: %s: %s", run_id, error.code, error.message)
            return False
        return place.host in self.hosts or (settings.shared_workdir and os.path.isdir(place.workdir))

    async def _reap(self, run_id: str) -> None:
        with closing(self._children[run_id]) as child:
            status = await asyncio.wrap_future(child.ended)
        if status:
            self._rest(run_id)
        else:
            self._resting.pop(run_id, None)
        del self._children[run_id]
        self._freed()

    def _rest(self, run_id: str) -> None:
        times = self._resting.get(run_id, (0, 0))[1]
        self._resting[run_id] = time.monotonic() + min(2**times, _LONGEST_REST_S), min(times + 1, 16)
