"""The loop that drives one run. Each turn takes what has happened, decides, commits, and only then acts.

The rules:

1. No effect starts before the facts that ask for it are durable. So after a crash the journal names all the
   work that may have begun.
2. All that is ready in one turn shares one transaction. In a chain, the result of a step and the start of
   the next cost one sync together; in a busy map, or among many runs, a step costs far less.
3. If a commit fails, the machine is ahead of the journal. The driver drops it, and reports from the journal.
4. However it ends, a driver first cancels its work and waits for it, and then lets go of the run: parked if
   it could say why, and otherwise to be read as interrupted.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import TypeAlias

from msgspec import UNSET, UnsetType, structs

from hyperchart._actions.context import Application
from hyperchart._actions.secrets import Secrets
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, gates
from hyperchart._machine.effects import ActionResult, Failure, Verdict, Work
from hyperchart._runtime.driver.channel import Listener, LocalChannel
from hyperchart._runtime.driver.commits import SharedCommits
from hyperchart._runtime.driver.inline_batch import InlineBatch
from hyperchart._runtime.driver.runner import LocalRunner, Runner
from hyperchart._runtime.driver.tasks import Tasks
from hyperchart._runtime.driver.tracing import spans_for
from hyperchart._runtime.engine import now, this_host, this_user
from hyperchart._runtime.run import answers
from hyperchart._runtime.run.file_edits import FileWatch
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary, summary_of
from hyperchart._values import Json

Watcher: TypeAlias = Callable[[Sequence[facts.Fact]], None]

_STEPS_PER_TURN = 4_000
"""Bounds a transaction, and lets a stop through while a chart loops with no action in it."""
_HITS_PER_TURN_S = 0.03
"""How long hits in the cache may lead to further ones, while the loop and the other actions wait."""
_LONGEST_SLEEP_S = 5.0
"""Timers follow the wall clock, which the loop's own clock leaves behind while a laptop sleeps."""
_HAND_OVER = ("", "")
"""A halt that is no stop."""

_log = logging.getLogger("hyperchart")


class Driver:
    def __init__(
        self,
        leased: LeasedRun,
        *,
        wait: bool = False,
        longest_wait_ms: int | None = None,
        unattended: Mapping[str, str] | None = None,
        watcher: Watcher | None = None,
        listener: Listener | None = None,
        application: Application | None = None,
        commits: SharedCommits | None = None,
        runner: Runner | None = None,
    ) -> None:
        """`wait` stays at gates. A timed wait is sat out, unless it is longer than `longest_wait_ms`.

        `unattended` answers gates by path, with or without instance keys. `watcher` sees each commit, and
        `listener` the live items too. With no `runner`, actions run here, or else the driver only follows
        the workers that have the run.
        """
        self.leased = leased
        self.wait = wait
        self._machine = leased.machine
        self._longest_wait_ms = longest_wait_ms
        self._unattended = unattended or {}
        self._watcher = watcher
        self._notifier = leased.notifier
        self._spans = spans_for(leased)
        self._commits = commits or SharedCommits()
        self._channel = LocalChannel(leased, wake := self._wake, listener)
        self._may_follow = runner is None
        self._files = FileWatch(
            leased.history,
            leased.machine,
            leased.engine.files(leased.run_id),
            is_here=runner is None or leased.history.host == this_host(),
        )
        self._cache = None
        if leased.run.program.has_cache:
            from hyperchart._runtime.driver.caching import RunCache

            self._cache = RunCache(leased, self._files)
        self._runner = runner or LocalRunner(leased, self._channel, application, self._recover)
        self._tasks = Tasks(leased, self._runner, self._spans, self._cache, self._files, wake, self.stop_for)
        self._halt: tuple[str, str] | None = None
        self._draining = False
        self._has_commands = True
        self._woken = False
        self._sleep: asyncio.Future[None] | None = None

    async def run(self) -> Summary:
        """Drive until the run ends, stops or only waits, and let go of it. Cancelling stops the run."""
        if self._may_follow and self.leased.dispatcher.remote:
            return await self._follow()
        return await (self._spans.around(self._run()) if self._spans else self._run())

    async def _run(self) -> Summary:
        leased, self._loop = self.leased, asyncio.get_running_loop()
        self._commits.drivers += 1
        try:
            leased.lease.watch(self._command_came)
            self._answer_unattended(tuple(leased.run.invocations))
            if self._notifier:
                self._notifier.start(self._wake, self._unattended)
            try:
                await self._start()
                while (summary := await self._drive()) is None:
                    self._has_commands = True
            except asyncio.CancelledError:
                if not leased.parked:
                    self.stop()
                    await self._wind_up()
                raise
        except HyperchartError as error:
            if error.code not in ("STORE_FAILED", "FACT_TOO_LARGE"):
                raise
            return await self._give_up(error)
        finally:
            self._commits.drivers -= 1
            self._channel.closed = True
            await self._tasks.cancel_all()
            if self._notifier:
                await self._notifier.cancel()
            leased.lease.release()
            # These refer back to the driver and the machine, which would then wait for a full collection.
            del self._tasks, self._channel, self._runner
            leased.run.on_cancel = None
        return summary

    async def _follow(self) -> Summary:
        from hyperchart._runtime.following import follow

        def saw(new: Sequence[facts.Fact]) -> None:
            if self._watcher:
                self._watcher(new)
            self._channel.saw(new)
            self._answer_unattended(_asking_in(new))

        self._answer_unattended(tuple(self.leased.run.invocations))
        return await follow(
            self.leased,
            saw=saw,
            stays=lambda: self.wait or self._sits_out(),
            stopping=lambda: self.stopping,
            leaving=lambda: self._draining,
        )

    @property
    def stopping(self) -> bool:
        """Whether the run is being stopped, as opposed to going on or changing hands."""
        return self._halt is not None and self._halt is not _HAND_OVER

    def hand_over(self, *, at_once: bool) -> None:
        """Leave the run to the next driver: at once, or when the actions now at work have finished."""
        self._draining = True
        if at_once:
            self._halt = self._halt or _HAND_OVER
        self._wake()

    def stop(self, code: str = "STOPPED", message: str = "") -> None:
        message = Secrets(self.leased.engine.settings).hide(message)
        self._halt = self._halt or (code, message or f"it was stopped by {this_user()}")
        self._wake()

    def stop_waiting(self) -> None:
        """From now on, let go of the run once only gates remain."""
        self.wait = False
        self._wake()

    def respond(
        self,
        gate: int,
        event: str,
        output: Json | UnsetType = UNSET,
        *,
        edits: gates.Edits | None = None,
        unattended: bool = False,
    ) -> None:
        """Answer a gate from this process, such as at its terminal. An answer that does not count raises."""
        leased = self.leased
        answer = gates.Answer(
            gate=gate, event=event, output=output, who=this_user(), unattended=unattended, edits=edits
        )
        answers.submit(leased.engine, leased.run_id, leased.history, leased.run, answer)
        self.read_inbox()

    def read_inbox(self) -> None:
        """Look in the next turn, without waiting to be told that a command has come."""
        self._has_commands = True
        self._wake()

    async def _start(self) -> None:
        try:
            self._channel.recall_steering()
            if self._cache:
                self._cache.recall()
            await self._runner.start()
        except (HyperchartError, OSError) as error:
            self.stop_for(error, self.leased.run_id)

    def _recover(self, invocation: int, outcome: ActionResult | Verdict | Failure) -> None:
        self._tasks.take_result(invocation, outcome, now())

    async def _drive(self) -> Summary | None:
        machine, loop = self._machine, self._loop
        while True:
            await self._turn()
            if machine.run.ended or self._halt:
                return await self._wind_up()
            busy = machine.busy or self._woken or self._tasks.queue or self._tasks.finished
            if self.leased.wants_snapshot(waiting=not (busy or self._tasks.at_work)):
                await asyncio.to_thread(self.leased.keep_snapshot)
                continue
            if busy:
                await asyncio.sleep(0)
                continue
            due = machine.next_timer()
            if not self._tasks.at_work:
                if await self._rest():
                    continue
                if self._draining:
                    self.hand_over(at_once=True)
                    continue
                if machine.held_back:
                    self.stop("BUDGET", self.leased.history.limit_reached() or "")
                    continue
                if not self.wait and not self._sits_out() and not (self._notifier and self._notifier.busy):
                    await self._tasks.cancel_all()
                    if self._cache:
                        await self._cache.flush()
                    await self._park_with_others()
                    return self.leased.parked if self._woken else self.leased.try_park()
            self._sleep = loop.create_future()
            delay = None if due is None else min((due - now()) / 1000, _LONGEST_SLEEP_S)
            alarm = None if delay is None else loop.call_later(delay, self._wake)
            await self._sleep
            if alarm:
                alarm.cancel()

    async def _turn(self) -> None:
        self._woken, self._sleep = False, None
        self._decide()
        if self._machine.effects and not self._files.working:
            self._files.begin(await self._changed_files(), now())
        if self._cache:
            self._take_hits()
        self._act(await self._commits.commit(self.leased))
        if self._tasks.queue and self._going:
            self._act(InlineBatch(self._machine, self._tasks, self._decide_and_commit).run(self._may_batch))

    def _take_hits(self) -> None:
        """A look-up has no effect, so a quick one need not wait for a commit, and its hit needs no task."""
        machine, index, until = self._machine, 0, monotonic() + _HITS_PER_TURN_S
        while index < len(machine.effects) and self._going:
            # Cancelled work may still write files, and those of reused results are not yet in place.
            if not isinstance(work := machine.effects[index], Work) or self._tasks.leaving or machine.reused:
                return
            if hit := self._tasks.quick_hit(work):
                del machine.effects[index]
                self._tasks.take_result(work.invocation, hit, time := now())
                if monotonic() < until:
                    self._step(time)
            else:
                index += 1

    async def _changed_files(self) -> dict[str, str]:
        return await asyncio.to_thread(self._files.look) if self._files.has_files else {}

    async def _rest(self) -> bool:
        """Note what the work that has just ended did to the files. Says whether that took any time."""
        if not self._files.working:
            return False
        if self._files.has_files and self._tasks.leaving:
            await asyncio.wait(list(self._tasks.leaving))
        self._files.rest(await self._changed_files(), now())
        return self._files.has_files

    def _act(self, committed: Sequence[facts.Fact]) -> None:
        self._announce(committed)
        if self._machine.effects and self._going:
            self._tasks.dispatch(batching=self._may_batch())

    @property
    def _going(self) -> bool:
        return not (self._halt or self._machine.run.ended)

    def _may_batch(self) -> bool:
        return self._going and self._commits.drivers == 1

    def _decide_and_commit(self) -> Sequence[facts.Fact]:
        self._decide()
        return self.leased.commit()

    def _decide(self) -> None:
        """Give the machine what has happened. This leaves the loop alone, as an inline batch calls it too."""
        machine, leased, time = self._machine, self.leased, now()
        self._tasks.take_results(time, halted=bool(self._halt))
        timer_due = (due := machine.next_timer()) is not None and due <= time
        if self._has_commands or timer_due:
            self._has_commands = False
            leased.take_commands(locked=timer_due)
            leased.fire_timers(time)
            if stopped := leased.history.stopped:
                self._halt = stopped.code, stopped.message
        machine.paused = self._draining or leased.history.limit_reached() is not None
        if machine.held_back and not machine.paused:
            machine.let_go_on()
        self._step(time)

    def _step(self, time: int) -> None:
        machine = self._machine
        for _ in range(0 if self._halt else _STEPS_PER_TURN):
            if not machine.busy:
                break
            machine.step(time)

    def _announce(self, new: Sequence[facts.Fact]) -> None:
        if not new:
            return
        if self._watcher:
            self._watcher(new)
        elif self.leased.history.code_changes and (change := self.leased.history.code_changes[-1]) in new:
            _log.warning("'%s' goes on with edited code: %s", self.leased.run_id, ", ".join(change.changes))
        self._channel.saw(new)
        if self._cache:
            self._cache.saw(new)
        if self._notifier:
            self._notifier.saw(new)
        if self._spans:
            self._spans.saw(new)
        if self._unattended:
            self._answer_unattended(_asking_in(new))

    def _answer_unattended(self, invocations: Collection[int]) -> None:
        run = self.leased.run
        for invocation in invocations:
            frame = run.invocations.get(invocation)
            if frame is None or frame.phase == "doubted":  # Only a person decides about a crash.
                continue
            if not (event := self._unattended.get(frame.path) or self._unattended.get(frame.node.path)):
                continue
            for gate in frame.gates:
                try:
                    self.respond(gate, event, unattended=True)
                except HyperchartError as error:
                    if error.code not in ("ANSWER_CONFLICT", "GATE_CLOSED", "GATE_NOT_FOUND"):
                        self.stop(error.code, error.message)

    def _sits_out(self) -> bool:
        alarms = [
            alarm for frame in self.leased.run.invocations.values() if (alarm := frame.alarm) is not None
        ]
        return bool(alarms) and (
            self._longest_wait_ms is None or min(alarms) - now() <= self._longest_wait_ms
        )

    def stop_for(self, error: BaseException, path: str) -> None:
        """Stop the run, with this error as the reason."""
        if isinstance(error, HyperchartError):
            self.stop(error.code, error.message)
        elif isinstance(error, OSError):
            self.stop("SYSTEM_ERROR", f"'{path}' could not go on: {error}; put that right, then resume")
        else:
            import traceback

            self.stop("INTERNAL_ERROR", f"'{path}' met a bug:\n{''.join(traceback.format_exception(error))}")

    async def _wind_up(self) -> Summary:
        await self._tasks.cancel_all()
        self._tasks.take_results(now(), halted=bool(self._halt))
        await self._rest()
        if self._halt and self.stopping:
            self.leased.stop(*self._halt)
        self._announce(self.leased.commit())
        if self._cache:
            await self._cache.flush()
        if self._machine.run.ended:
            await self._runner.finish()
        if self._notifier:
            await self._notifier.finish()
        self._woken = False
        if not self._notifier:  # It has more to do just before parking.
            await self._park_with_others()
        return self.leased.park()

    async def _park_with_others(self) -> None:
        """Not if the driver is woken or cancelled meanwhile: a stop must find the run still held."""
        task = asyncio.current_task()
        assert task is not None
        cancellations = task.cancelling()
        await self._commits.park_with_others(
            self.leased, lambda: not self._woken and task.cancelling() == cancellations
        )

    async def _give_up(self, error: HyperchartError) -> Summary:
        """A commit failed, so the projection may be ahead of the journal. Report from the journal."""
        await self._tasks.cancel_all()
        leased = self.leased
        leased.lease.release()
        summary = Summary(run_id=leased.run_id, chart=leased.run.program.chart.id, status="stopped")
        with suppress(HyperchartError):
            summary = summary_of(leased.engine, leased.run_id)
        if summary.status in ("complete", "failed"):
            return summary
        fault = facts.Fault(code=error.code, path="", message=error.message)
        return structs.replace(summary, status="stopped", error=fault)

    def _wake(self) -> None:
        self._woken = True
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    def _command_came(self) -> None:
        self._has_commands = True  # At once, since an inline batch may be keeping the loop waiting.
        with suppress(RuntimeError):  # The loop has closed, and the lease is about to be released.
            self._loop.call_soon_threadsafe(self._wake)


def _asking_in(new: Iterable[facts.Fact]) -> list[int]:
    """The invocations for which these facts may have opened gates."""
    opening = (fact for fact in new if isinstance(fact, facts.Invoked | facts.GateOpened))
    return sorted({fact.invocation if isinstance(fact, facts.GateOpened) else fact.seq for fact in opening})
