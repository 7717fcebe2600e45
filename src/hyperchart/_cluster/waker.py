"""Waking the due runs of this machine, each in a process of its own. Run as a module, this is one."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from hyperchart._errors import HyperchartError
from hyperchart._runtime import operations
from hyperchart._runtime.driver.loop import Driver
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import Summary

_SITS_OUT_MS = 5_000
_LONGEST_REST_S = 300
_DRAIN, _LEAVE = b"d", b"l"

_log = logging.getLogger("hyperchart")


class Waker:
    def __init__(self, engine: Engine, host: str, slots: int, freed: Callable[[], None]) -> None:
        self._engine, self._host, self._slots, self._freed = engine, host, slots, freed
        self._children: dict[str, asyncio.subprocess.Process] = {}
        self._resting: dict[str, tuple[float, int]] = {}
        """For a run that stays due: when to look at it again, and how often that was put off."""
        self.tasks: set[asyncio.Task[None]] = set()

    async def sweep(self) -> None:
        due = await asyncio.to_thread(self._engine.store.due, now())
        for run_id in self._resting.keys() - due - self._children.keys():
            del self._resting[run_id]
        for run_id in due:
            if len(self._children) >= self._slots:
                break
            if run_id in self._children or self._resting.get(run_id, (0, 0))[0] > time.monotonic():
                continue
            if not await asyncio.to_thread(self._is_here, run_id):
                self._rest(run_id)
                continue
            self._children[run_id] = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__, run_id), stdin=subprocess.PIPE, start_new_session=True
            )
            self.tasks.add(task := asyncio.create_task(self._reap(run_id)))
            task.add_done_callback(self.tasks.discard)

    def hand_over(self, *, at_once: bool) -> None:
        for child in self._children.values():
            assert child.stdin is not None
            child.stdin.write(_LEAVE if at_once else _DRAIN)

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
        return place.host == self._host or (settings.shared_workdir and os.path.isdir(place.workdir))

    async def _reap(self, run_id: str) -> None:
        if await self._children[run_id].wait():
            self._rest(run_id)
        else:
            self._resting.pop(run_id, None)
        del self._children[run_id]
        self._freed()

    def _rest(self, run_id: str) -> None:
        times = self._resting.get(run_id, (0, 0))[1]
        self._resting[run_id] = time.monotonic() + min(2**times, _LONGEST_REST_S), min(times + 1, 16)


def outcome_line(summary: Summary) -> str:
    error = summary.error
    return f"{summary.run_id}: {summary.status}" + (f" ({error.code})" if error else "")


async def _drive(session: LeasedRun, line: int) -> Summary:
    loop, driver = asyncio.get_running_loop(), Driver(session, longest_wait_ms=_SITS_OUT_MS)

    def obey() -> None:
        while order := os.read(line, 1):
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(lambda order: driver.hand_over(at_once=order == _LEAVE), order)
        os._exit(1)  # The worker is gone. The run reads as interrupted, for the next one to take over.

    threading.Thread(target=obey, daemon=True).start()
    loop.add_signal_handler(signal.SIGTERM, lambda: driver.hand_over(at_once=False))
    return await driver.run()


def _wake(run_id: str, line: int) -> int:
    try:
        with Engine() as engine:
            with suppress(OSError):
                os.chdir(history_of(engine.store, run_id).workdir)
            outcome = operations.wake(engine, run_id)
            if isinstance(outcome, LeasedRun) and outcome.lease.on_cluster:  # It was handed over meanwhile.
                outcome = outcome.park()
            elif isinstance(outcome, LeasedRun):
                outcome = asyncio.new_event_loop().run_until_complete(_drive(outcome, line))
    except HyperchartError as error:
        if error.code in ("RUN_BUSY", "RUN_NOT_FOUND", "RUN_DEPOSED"):
            return 0
        _log.warning("%s: %s: %s", run_id, error.code, error.message)
        return 1
    _log.warning(outcome_line(outcome))
    return int(outcome.error is not None and outcome.error.code == "STORE_FAILED")


def _main() -> None:
    line = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    status = _wake(sys.argv[1], line)
    sys.stdout.flush()
    os._exit(status)  # An abandoned function may have left a thread that would be waited for.


if __name__ == "__main__":
    _main()
