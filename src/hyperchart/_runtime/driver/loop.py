"""The loop that drives a run: take what has happened, decide, commit, and only then act.

Everything that is ready in one turn shares one transaction, so a result and the invocation that follows
it cost one sync, and a busy map far less than one each.
"""

import asyncio
import random
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TypeAlias

from msgspec import UNSET, UnsetType, structs

from hyperchart._actions.context import Channel, OverBudget
from hyperchart._actions.functions.call import Call, Outcome
from hyperchart._actions.secrets import Secrets, masked
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, gates
from hyperchart._machine.effects import Cancel, Failure, Merge, Perform, Validate, Work
from hyperchart._runtime.driver.inline_batch import Calls, InlineBatch
from hyperchart._runtime.driver.runner import LocalRunner, Lost, Runner
from hyperchart._runtime.driver.tracing import spans_for
from hyperchart._runtime.engine import now, this_user
from hyperchart._runtime.run import answers
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary, summary_of
from hyperchart._values import Json

Watcher: TypeAlias = Callable[[Sequence[facts.Fact]], None]

_STEPS_PER_TURN = 4_000
"""Bounds a transaction, and lets a stop through while a chart loops with no action in it."""
_LONGEST_SLEEP_S = 5.0
"""Timers follow the wall clock, which the loop's own clock leaves behind while a laptop sleeps."""
_SPRINT_S = 0.01
"""How long brief calls may keep the loop waiting; a tenth of that while other work needs it."""
_MERGE = -1
"""Stands for the one merge in progress among the invocations at work."""
_HAND_OVER = ("", "")
"""A halt that is no stop."""


class Driver:
    def __init__(
        self,
        session: LeasedRun,
        *,
        wait: bool = False,
        longest_wait_ms: int | None = None,
        unattended: Mapping[str, str] | None = None,
        watcher: Watcher | None = None,
        runner: Callable[[LeasedRun, Channel], Runner] = LocalRunner,
    ) -> None:
        """`wait` stays at gates. A timed wait is sat out, unless it is longer than `longest_wait_ms`.

        `unattended` answers gates by path, with or without instance keys. `watcher` sees each commit.
        """
        self.session = session
        self.wait = wait
        self._machine = session.machine
        self._longest_wait_ms = longest_wait_ms
        self._unattended = unattended or {}
        self._watcher = watcher
        self._notifier = session.notifier
        self._spans = spans_for(session)
        self._runner = runner(session, self)
        self._local = self._runner if isinstance(self._runner, LocalRunner) and not self._spans else None
        self._brief: deque[Call] = deque()
        """Calls that wait for a sprint."""
        self._tasks: dict[int, tuple[asyncio.Task[None], str]] = {}
        self._leaving: dict[asyncio.Task[None], str] = {}
        """Cancelled work that has not yet let go of its processes, with its path."""
        self._finished: list[tuple[int, Outcome | None]] = []
        self._steering: defaultdict[int, asyncio.Queue[str]] = defaultdict(asyncio.Queue)
        self._paths: dict[int, str] = {}
        """Of the invocations at work. An agent still reports its usage while it is being cancelled."""
        self._halt: tuple[str, str] | None = None
        self._draining = False
        self._has_commands = True
        self._woken = False
        self._sleep: asyncio.Future[None] | None = None

    async def run(self) -> Summary:
        """Drive until the run ends, stops or only waits, and let go of it. Cancelling stops the run."""
        if self.session.elsewhere:
            return await self._follow()
        return await (self._spans.around(self._run()) if self._spans else self._run())

    async def _run(self) -> Summary:
        session, loop = self.session, asyncio.get_running_loop()
        try:
            session.lease.watch(lambda: self._command_came(loop))
            self._answer_unattended(tuple(session.run.invocations))
            if self._notifier:
                self._notifier.start(self._wake, self._unattended)
            try:
                await self._start()
                while (summary := await self._drive(loop)) is None:
                    self._has_commands = True
            except asyncio.CancelledError:
                self.stop()
                await self._wind_up()
                raise
        except HyperchartError as error:
            if error.code not in ("STORE_FAILED", "FACT_TOO_LARGE"):
                raise
            return await self._give_up(error)
        finally:
            await self._cancel_all()
            if self._notifier:
                await self._notifier.cancel()
            session.lease.release()
        return summary

    async def _follow(self) -> Summary:
        from hyperchart._runtime.following import follow

        def saw(new: Sequence[facts.Fact]) -> None:
            if self._watcher:
                self._watcher(new)
            self._answer_unattended([fact.seq for fact in new if isinstance(fact, facts.Invoked)])

        self._answer_unattended(tuple(self.session.run.invocations))
        return await follow(
            self.session,
            saw=saw,
            stays=lambda: self.wait or self._sits_out(),
            stopping=lambda: self.stopping,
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
        message = Secrets(self.session.engine.settings).hide(message)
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
        session = self.session
        answer = gates.Answer(
            gate=gate, event=event, output=output, who=this_user(), unattended=unattended, edits=edits
        )
        answers.submit(session.engine, session.run_id, session.history, session.run, answer)
        self._has_commands = True
        self._wake()

    async def _start(self) -> None:
        self._recall_steering()
        try:
            await self._runner.start()
        except (HyperchartError, OSError) as error:
            self._stop_for(error, self.session.run_id)

    def _recall_steering(self) -> None:
        """Queue what was sent during a wait that an earlier driver did not see to its end."""
        session, acts = self.session, self.session.run.invocations
        waits = {
            seq: act.deferred.seq for seq, act in acts.items() if act.deferred and act.phase == "deferred"
        }
        if waits:
            since = min(waits.values())
            for fact in session.engine.store.read(session.run_id, after=since, kinds=(facts.Steered,)):
                if isinstance(fact, facts.Steered) and fact.seq > waits.get(fact.invocation, fact.seq):
                    self._steering[fact.invocation].put_nowait(fact.message)

    async def _drive(self, loop: asyncio.AbstractEventLoop) -> Summary | None:
        machine = self._machine
        while True:
            self._turn(loop)
            if machine.run.ended or self._halt:
                return await self._wind_up()
            if machine.busy or self._woken or self._brief or self._finished:
                await asyncio.sleep(0)
                continue
            due = machine.next_timer()
            if not self._tasks:
                if self._draining:
                    self.hand_over(at_once=True)
                    continue
                if machine.held_back:
                    self.stop("BUDGET", self.session.history.limit_reached() or "")
                    continue
                if due is None and not machine.run.invocations:
                    machine.run.fail(
                        "DEADLOCK", "", "every active state waits for an actor that cannot answer"
                    )
                    continue
                if not self.wait and not self._sits_out() and not (self._notifier and self._notifier.busy):
                    await self._cancel_all()
                    return self.session.try_park()
            self._sleep = loop.create_future()
            delay = None if due is None else min((due - now()) / 1000, _LONGEST_SLEEP_S)
            alarm = None if delay is None else loop.call_later(delay, self._wake)
            await self._sleep
            if alarm:
                alarm.cancel()

    def _turn(self, loop: asyncio.AbstractEventLoop) -> None:
        self._woken, self._sleep = False, None
        self._announce(self._decide())
        self._dispatch(loop)
        if self._brief and self._going:
            self._sprint(loop)
            self._dispatch(loop)

    @property
    def _going(self) -> bool:
        return not (self._halt or self._machine.run.ended)

    def _decide(self) -> Sequence[facts.Fact]:
        """Take what has happened, decide and commit. This leaves the loop alone, as a sprint calls it too."""
        machine, session, time = self._machine, self.session, now()
        self._take_results(time)
        timer_due = (due := machine.next_timer()) is not None and due <= time
        if self._has_commands or timer_due:
            self._has_commands = False
            session.take_commands(settle=timer_due)
            session.fire_timers(time)
            if stopped := session.history.stopped:
                self._halt = stopped.code, stopped.message
        machine.paused = self._draining or session.history.limit_reached() is not None
        if machine.held_back and not machine.paused:
            machine.let_go_on()
        for _ in range(0 if self._halt else _STEPS_PER_TURN):
            if not machine.busy:
                break
            machine.step(time)
        return session.commit()

    def _sprint(self, loop: asyncio.AbstractEventLoop) -> None:
        span, new = _SPRINT_S / 10 if self._tasks else _SPRINT_S, list[facts.Fact]()
        calls = self._brief_calls(monotonic() + span, new)
        if (first := next(calls, None)) and (left := InlineBatch(calls, first).run(span + 0.001)):
            call, job = left
            task = self._launch(loop, call.work, lambda: call.outcome(job))

            def let_go(_: object) -> None:
                if task.cancelled():  # Perhaps before its first step, when it could not do this itself.
                    call.cancel()
                    job.abandon()

            task.add_done_callback(let_go)
        self._announce(new)
        if self._brief and not self._brief[0].callee.brief:
            # Its function has turned slow, so what waited runs side by side after all.
            self._machine.effects[:0] = [call.work for call in self._brief]
            self._brief.clear()

    def _brief_calls(self, until: float, new: list[facts.Fact]) -> Calls:
        machine, queue = self._machine, self._brief
        while queue and self._going:
            while queue:
                if not queue[0].callee.brief or monotonic() > until:
                    return
                if (invocation := (call := queue.popleft()).work.invocation) in machine.run.invocations:
                    self._finished.append((invocation, (yield call)))
            new += self._decide()
            for effect in machine.effects:
                if not isinstance(effect, (Perform, Validate)) or not self._queue_brief(effect):
                    del machine.effects[: len(queue)]
                    return
            machine.effects.clear()

    def _queue_brief(self, work: Perform | Validate) -> bool:
        if call := self._local.brief(work) if self._local and not self._leaving else None:
            self._brief.append(call)
        return call is not None

    def _take_results(self, time: int) -> None:
        finished, self._finished, settings = self._finished, [], self.session.engine.settings
        if len(finished) > 1:
            # A failure may end the run, so what its siblings have been paid for goes in first.
            finished.sort(key=lambda entry: isinstance(entry[1], Failure))
        for invocation, outcome in finished:
            if outcome is None:
                self._machine.suspend(invocation, time)
            elif not isinstance(outcome, Failure):
                self._machine.finish(invocation, masked(outcome, settings), time)
            elif not self._halt:  # Whatever is stopping the run may have killed the action too.
                self._machine.finish(invocation, masked(outcome, settings), time, random.random())

    def _announce(self, new: Sequence[facts.Fact]) -> None:
        if not new:
            return
        for fact in new:
            if type(fact) is facts.Steered:
                self._steering[fact.invocation].put_nowait(fact.message)
        if self._watcher:
            self._watcher(new)
        if self._notifier:
            self._notifier.saw(new)
        if self._spans:
            self._spans.saw(new)
        if self._unattended:
            self._answer_unattended([fact.seq for fact in new if isinstance(fact, facts.Invoked)])

    def _answer_unattended(self, invocations: Collection[int]) -> None:
        run = self.session.run
        for invocation in invocations:
            act = run.invocations.get(invocation)
            if act is None or act.gate != invocation:
                continue
            if event := self._unattended.get(act.path) or self._unattended.get(act.node.path):
                try:
                    self.respond(invocation, event, unattended=True)
                except HyperchartError as error:
                    if error.code not in ("ANSWER_CONFLICT", "GATE_CLOSED", "GATE_NOT_FOUND"):
                        self.stop(error.code, error.message)

    def _sits_out(self) -> bool:
        alarms = [alarm for act in self.session.run.invocations.values() if (alarm := act.alarm) is not None]
        return bool(alarms) and (
            self._longest_wait_ms is None or min(alarms) - now() <= self._longest_wait_ms
        )

    def _dispatch(self, loop: asyncio.AbstractEventLoop) -> None:
        if not (self._machine.effects and self._going):
            return
        effects, self._machine.effects = self._machine.effects, []
        cancelled: list[asyncio.Task[None]] = []
        for effect in effects:
            if isinstance(effect, Cancel):
                cancelled += self._cancel(effect.invocation)
            elif isinstance(effect, Merge):
                self._tasks[_MERGE] = loop.create_task(self._merge(effect)), ""
            elif effect.invocation in self._machine.run.invocations and not self._queue_brief(effect):
                # What follows cancelled work may want its locks and files, so it lets that work go first.
                before = cancelled + [task for task, path in self._leaving.items() if path == effect.path]
                self._launch(loop, effect, partial(self._carry_out, effect, before))

    def _launch(
        self, loop: asyncio.AbstractEventLoop, work: Work, doing: Callable[[], Awaitable[Outcome]]
    ) -> asyncio.Task[None]:
        task = loop.create_task(self._work(work, doing))
        self._tasks[work.invocation] = task, work.path
        return task

    async def _carry_out(self, work: Perform | Validate, before: list[asyncio.Task[None]]) -> Outcome:
        if before:
            await asyncio.wait(before)
        runner = self._runner
        return await (runner.perform(work) if isinstance(work, Perform) else runner.validate(work))

    def _cancel(self, invocation: int) -> list[asyncio.Task[None]]:
        if (entry := self._tasks.pop(invocation, None)) is None:
            return []
        task, self._leaving[entry[0]] = entry
        task.add_done_callback(self._leaving.pop)
        task.cancel()
        self._steering.pop(invocation, None)
        return [task]

    async def _work(self, work: Work, doing: Callable[[], Awaitable[Outcome]]) -> None:
        outcome = None
        self._paths[work.invocation] = work.path
        if self._spans:
            self._spans.enter(work.invocation)
        try:
            outcome = await doing()
        except OverBudget:
            pass
        except Lost:
            self._tasks.pop(work.invocation, None)
            self._machine.lose(work.invocation)
            self._wake()
            return
        except Exception as error:
            self._stop_for(error, work.path)
            return
        finally:
            del self._paths[work.invocation]
        self._tasks.pop(work.invocation, None)
        self._finished.append((work.invocation, outcome))
        self._wake()

    async def _merge(self, merge: Merge) -> None:
        try:
            commit, conflicts = await self._runner.merge(merge)
        except Exception as error:
            self._stop_for(error, merge.worktrees[-1])
            return
        self._tasks.pop(_MERGE, None)
        self._machine.merged(commit, conflicts, now())
        self._wake()

    def _stop_for(self, error: Exception, path: str) -> None:
        """Trouble of the engine's own is no failure of the action: the run stops, and can be resumed."""
        if isinstance(error, HyperchartError):
            self.stop(error.code, error.message)
        elif isinstance(error, OSError):
            self.stop("SYSTEM_ERROR", f"'{path}' could not go on: {error}; put that right, then resume")
        else:
            import traceback

            self.stop("INTERNAL_ERROR", f"'{path}' met a bug:\n{''.join(traceback.format_exception(error))}")

    async def _cancel_all(self) -> None:
        for invocation in list(self._tasks):
            self._cancel(invocation)
        if self._leaving:
            await asyncio.wait(list(self._leaving))

    async def _wind_up(self) -> Summary:
        await self._cancel_all()
        self._take_results(now())
        if self._halt and self.stopping:
            self.session.stop(*self._halt)
        self._announce(self.session.commit())
        if self._machine.run.ended and isinstance(self._runner, LocalRunner):
            await self._runner.finish()
        if self._notifier:
            await self._notifier.finish()
        return self.session.park()

    async def _give_up(self, error: HyperchartError) -> Summary:
        """A commit failed, so the projection may be ahead of the journal. Report from the journal."""
        await self._cancel_all()
        session = self.session
        session.lease.release()
        summary = Summary(run_id=session.run_id, chart=session.run.program.chart.id, status="stopped")
        with suppress(HyperchartError):
            summary = summary_of(session.engine, session.run_id)
        if summary.status in ("complete", "failed"):
            return summary
        fault = facts.Fault(code=error.code, path="", message=error.message)
        return structs.replace(summary, status="stopped", error=fault)

    def _wake(self) -> None:
        self._woken = True
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    def _command_came(self, loop: asyncio.AbstractEventLoop) -> None:
        self._has_commands = True
        with suppress(RuntimeError):  # The loop has closed, and the lease is about to be released.
            loop.call_soon_threadsafe(self._wake)

    def spent(self, invocation: int, usage: facts.Usage) -> None:
        self.session.note(facts.Spent, path=self._paths[invocation], invocation=invocation, usage=usage)
        self._wake()

    def may_spend(self) -> bool:
        return self.session.history.limit_reached() is None

    def is_limited(self) -> bool:
        return self.session.history.limited

    async def steering(self, invocation: int) -> str:
        return await self._steering[invocation].get()

    def saved(self, file: str, saved_as: str) -> None:
        self.session.note(facts.FileSaved, file=file, saved_as=saved_as)
        self._wake()
