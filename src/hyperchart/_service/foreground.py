"""Driving one run in a process that exists for it: a command, or a child.

Such a process gives the run its main thread, its signals and its current folder. It has no application's loop
to keep free, so it does without the engine's thread.
"""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Unpack

from hyperchart._actions.functions import forks
from hyperchart._machine import gates
from hyperchart._program import StatePath
from hyperchart._runtime.driver.host import Drivers, Driving
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary

if TYPE_CHECKING:
    from hyperchart._runtime.views.live import LiveStates


class Foreground:
    """Give `run` a coroutine that calls `begin`, then `finish`. Meanwhile, gates can be put to a person."""

    def __init__(self, leased: LeasedRun, answers: dict[str, str]) -> None:
        self._leased, self._answers = leased, answers

    def run(self, main: Callable[[], Coroutine[Any, Any, Summary]]) -> Summary:
        """In the run's working directory, on a new loop."""
        start = os.getcwd()
        try:
            enter(self._leased.history.workdir)
            return asyncio.run(main())
        finally:
            enter(start)

    def begin(self, **how: Unpack[Driving]) -> None:
        forks.every_fork.set()
        self._drivers = Drivers(self._leased.engine, own_thread=False)
        how["unattended"] = self._answers
        self.driver = self._drivers.driver(self._leased, **how)

    async def finish(self) -> Summary:
        """Drive until the run ends, stops or only waits."""
        try:
            return await self._drivers.launch(self.driver)
        finally:
            await self._drivers.close()

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """SIGINT, SIGTERM and SIGHUP stop the run resumably. One that is ignored, as by nohup, stays so."""
        loop, every = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        signals = [number for number in every if signal.getsignal(number) != signal.SIG_IGN]
        for number in signals:
            loop.add_signal_handler(number, self.driver.stop, "STOPPED", f"it was stopped by {number.name}")
        try:
            yield
        finally:
            for number in signals:
                loop.remove_signal_handler(number)

    def live_states(self) -> "LiveStates":
        from hyperchart._runtime.views.live import LiveStates

        return LiveStates(self._leased)

    def questions(self) -> Iterator[gates.Gate]:
        """The open gates that no standing answer will close."""
        for gate in gates.open_gates(self._leased.run):
            standing = gate.path in self._answers or StatePath(gate.path).static in self._answers
            if not standing or gate.events[0] == gates.RETRY:
                yield gate

    def awaits_only_signals(self) -> bool:
        """Whether nothing will be asked until a signal has come."""
        frames = self._leased.run.invocations.values()
        return bool(frames) and all(frame.waits_for == "signal" for frame in frames)

    def is_open(self, gate: gates.Gate) -> bool:
        return gates.asker(self._leased.run, gate.seq_id) is not None

    def takes_output(self, gate: gates.Gate, event: str) -> bool:
        """Retrying or failing an interrupted action needs none."""
        frame = gates.asker(self._leased.run, gate.seq_id)
        return frame is not None and not gates.decides_crash(frame, event)


def enter(folder: str) -> None:
    with suppress(OSError):  # It may be on another machine of a cluster, or the run may have removed it.
        os.chdir(folder)
