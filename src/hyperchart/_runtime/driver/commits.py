"""One transaction, and so one sync, for all the runs that are ready in the same turn of the loop."""

import asyncio
from collections.abc import Sequence

from hyperchart._machine.facts import Fact
from hyperchart._runtime.run.leased_run import LeasedRun


class SharedCommits:
    """For the drivers of one loop, on one store."""

    def __init__(self) -> None:
        self.drivers = 0
        """How many are at work. One alone has nobody to wait for."""
        self._ready: dict[LeasedRun, None] = {}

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
