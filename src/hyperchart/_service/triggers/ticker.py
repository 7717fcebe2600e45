"""Firing cron triggers on time.

1. A process fires every tick that comes while it is up, in order, even if it is late. Of those that came
   before, it fires the latest, unless the store says that some process has dealt with it.
2. A process that has not looked at the clock for a while was not up: the machine slept, or its clock was
   put forward.
3. A clock that is put back repeats no tick. If it goes back by hours, the schedule begins again from there,
   and only a tick whose run exists is left out.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from hyperchart._errors import HyperchartError
from hyperchart._runtime.engine import now
from hyperchart._service.triggers.definitions import Trigger
from hyperchart._service.triggers.firing import Decision, Firer
from hyperchart._service.triggers.occasions import tick_occasion
from hyperchart._service.triggers.schedule import Schedule
from hyperchart._service.waiting import Tasks
from hyperchart._settings import Settings

_LOOK_MS = 500
_ASLEEP_MS = 10_000
_WRONG_CLOCK_MS = 3 * 3600 * 1000
_TRIES = 3
"""For a tick whose process died. That may have been killed, or the chart may end it each time."""
_SHARED_NAME = (
    "warning: trigger %s has also run on this store from another folder, and each tick runs in only one; "
    "if that is another project, rename the trigger"
)

_log = logging.getLogger("hyperchart")


@dataclass
class _Progress:
    schedule: Schedule
    up_since: int
    reached: int | None = None
    """The time up to which ticks have been dealt with; None until the store has been asked."""
    next: int | None = None
    task: asyncio.Task[None] | None = None
    failing: bool = False


class Ticker:
    def __init__(self, firer: Firer, clock: Callable[[], int] = now) -> None:
        self._firer, self._clock = firer, clock
        self._progress: dict[str, _Progress] = {}
        self.tasks = Tasks()
        """What `look` has begun."""
        self._looked_at = clock()
        self._tidied_for: Settings | None = None

    async def run(self) -> None:
        """Until it is cancelled."""
        try:
            while True:
                self.look()
                moment = self._clock()
                ahead = [each.next - moment for each in self._progress.values() if each.next]
                await asyncio.sleep(min([_LOOK_MS, *(wait for wait in ahead if wait > 0)]) / 1000)
        finally:
            for task in self.tasks:
                task.cancel()
            await self.tasks.wait()

    def look(self) -> None:
        """Begin firing what is due. Each trigger has a task of its own, so a slow chart delays no other."""
        current, moment = self._firer.current, self._clock()
        current.refresh()
        was_asleep, self._looked_at = moment - self._looked_at > _ASLEEP_MS, moment
        if self._tidied_for is not current.settings:
            self._tidied_for = current.settings
            self.tasks.start(self._tidy(current.settings))
        known, self._progress = self._progress, {}
        for name, trigger in current.triggers.items():
            if trigger.schedule is None:
                continue
            progress = known.get(name)
            if progress is None or not _still_fits(progress, trigger.schedule, moment):
                progress = _Progress(trigger.schedule, moment)
            if was_asleep:
                progress.up_since = moment
            self._progress[name] = progress
            is_due = progress.reached is None or (progress.next is not None and progress.next <= moment)
            if is_due and (progress.task is None or progress.task.done()):
                progress.task = self.tasks.start(self._catch_up(trigger, progress))

    async def _tidy(self, settings: Settings) -> None:
        try:
            await self._firer.call(self._firer.log.keep_only, str(settings.project), settings.triggers)
        except HyperchartError:
            self._tidied_for = None

    async def _catch_up(self, trigger: Trigger, progress: _Progress) -> None:
        firer, schedule, name = self._firer, progress.schedule, trigger.name
        try:
            if progress.reached is None:
                project, since = str(firer.current.settings.project), progress.up_since
                if await firer.call(firer.log.is_anothers, name, project):
                    _log.warning(_SHARED_NAME, name)
                begun = (name, project, schedule.identity, since, since + _WRONG_CLOCK_MS)
                progress.reached = await firer.call(firer.log.begin, *begun)
            while self._progress.get(name) is progress and (tick := self._due(progress)) is not None:
                await self._fire(firer.current.triggers.get(name, trigger), tick)
                await firer.call(firer.log.reach, name, tick)
                progress.reached = tick
            progress.failing = False
        except HyperchartError as error:
            if not progress.failing:
                _log.warning("warning: trigger %s waits for the store: %s", name, error.message)
            progress.failing, progress.up_since = True, self._clock()

    def _due(self, progress: _Progress) -> int | None:
        schedule, reached, moment = progress.schedule, progress.reached, self._clock()
        assert reached is not None
        missed = schedule.latest(reached, progress.up_since) if reached < progress.up_since else None
        progress.next = next(schedule.after(reached), None) if missed is None else missed
        return progress.next if progress.next is not None and progress.next <= moment else None

    async def _fire(self, trigger: Trigger, tick: int) -> None:
        """Only a failure of the store is raised, since that tick is then still to come."""
        firer, occasion = self._firer, tick_occasion(trigger, tick)
        if await firer.call(firer.log.has, trigger.name, occasion.id):
            return None
        for tries in range(1, _TRIES + 1):
            try:
                decision = await firer.fire(trigger, occasion)
            except (HyperchartError, OSError) as error:
                code = getattr(error, "code", None)
                if code == "STORE_FAILED":
                    raise
                if code in ("COMMAND_DIED", "RUN_EXISTS", None) and tries < _TRIES:
                    continue
                firer.note_refusal(trigger.name, occasion.id, error)
                return None
            if decision.outcome == "repeated" and trigger.run_id is None:  # It is this very tick's run.
                decision = Decision("started", decision.run_id)
            return firer.note(trigger.name, occasion.id, decision)


def _still_fits(progress: _Progress, schedule: Schedule, moment: int) -> bool:
    reached = progress.up_since if progress.reached is None else progress.reached
    return progress.schedule.identity == schedule.identity and reached <= moment + _WRONG_CLOCK_MS
