"""One transaction, and so one sync, for all the runs that are ready in the same turn of the loop."""

import asyncio
from collections.abc import Callable, Sequence

from hyperchart._machine.facts import Fact
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary


class SharedCommits:
    """For the drivers of one loop, on one store."""

    def __init__(self) -> None:
        self.drivers = 0
        """How many are at work. One alone has nobody to wait for."""
        self._ready: dict[LeasedRun, None] = {}
        self._parking: dict[LeasedRun, tuple[Callable[[], bool], Summary, int | None]] = {}

    async def commit(self, leased: LeasedRun) -> Sequence[Fact]:
        """As `LeasedRun.commit`. A run whose write fails fails no other."""
        if self.drivers > 1 and leased.stage():
            self._ready[leased] = None
            try:
                await asyncio.sleep(0)
                if leased in self._ready:  # The first to come back writes for all.
                    ready, self._ready = list(self._ready), {}
                    LeasedRun.write_all(ready)
            finally:
                self._ready.pop(leased, None)
        return leased.commit()

    async def park_with_others(self, leased: LeasedRun, still_wanted: Callable[[], bool]) -> None:
        """Park the run if others are about to be. `LeasedRun.try_park` follows, and tells how it went."""
        if self.drivers > 1:
            self._parking[leased] = still_wanted, *leased.stage_parking()
            try:
                await asyncio.sleep(0)
                if leased in self._parking:
                    waiting, self._parking = self._parking, {}
                    if ready := [
                        (each, summary, at) for each, (wanted, summary, at) in waiting.items() if wanted()
                    ]:
                        LeasedRun.park_all(ready)
            finally:
                self._parking.pop(leased, None)
