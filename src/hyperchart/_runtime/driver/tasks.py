"""The work that one run has in flight: a task for each action, guard or merge.

The rules:

1. A task never tells the machine a result. It leaves it in `finished` and wakes the driver, so that the
   results of one turn share a commit.
2. Cancelled work may take a while to let go of its processes, locks and files. What follows it waits.
3. A fault of the action is an outcome. Trouble of the engine's own, such as a full disk, is not: the run
   stops, and can be resumed.
4. A plain call of an async function has only its task on the application's loop, and none here.
"""

import asyncio
import random
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from hyperchart._actions.context import Asking, OverBudget
from hyperchart._actions.functions.call import Call, Outcome
from hyperchart._actions.secrets import masked
from hyperchart._machine.effects import ActionResult, Cancel, Failure, Merge, Perform, Validate, Work
from hyperchart._runtime.driver.runner import Lost, Runner
from hyperchart._runtime.engine import now
from hyperchart._runtime.run.file_edits import FileWatch
from hyperchart._runtime.run.leased_run import LeasedRun

if TYPE_CHECKING:
    from hyperchart._runtime.driver.caching import RunCache
    from hyperchart._runtime.driver.spans import Spans

_MERGE = -1
"""Stands for the one merge in progress among the invocations at work."""


class Tasks:
    def __init__(
        self,
        leased: LeasedRun,
        runner: Runner,
        spans: "Spans | None",
        cache: "RunCache | None",
        files: FileWatch,
        wake: Callable[[], None],
        stop_for: Callable[[BaseException, str], None],
    ) -> None:
        self._machine, self._engine = leased.machine, leased.engine
        self._runner, self._spans, self._wake, self._stop_for = runner, spans, wake, stop_for
        self._cache, self._files = cache, files
        self.at_work: dict[int, tuple[asyncio.Future[Any], str]] = {}
        """By invocation, each with its path."""
        self._calls: dict[asyncio.Future[Outcome], Call] = {}
        """Those of them that are plain calls."""
        self.queue: deque[Call] = deque()
        """Quick sync calls that wait for an inline batch."""
        self.leaving: dict[asyncio.Future[Any], str] = {}
        """Cancelled work that has not yet let go, with its path."""
        self.finished: list[tuple[int, Outcome | Asking | None]] = []
        """By invocation. None is an agent that paused at the run's limit."""

    def dispatch(self, *, batching: bool) -> None:
        """Carry out the machine's effects, whose facts must be durable. If `batching`, queue quick calls."""
        machine = self._machine
        effects, machine.effects = machine.effects, []
        cancelled: list[asyncio.Future[Any]] = []
        for effect in effects:
            if isinstance(effect, Cancel):
                cancelled += self._cancel(effect.invocation)
            elif isinstance(effect, Merge):
                self.at_work[_MERGE] = asyncio.create_task(self._merge(effect)), ""
            elif effect.invocation in machine.run.invocations:
                call = self._plain_call(effect)
                if call and call.callee.is_async:
                    self._calls[task := call.launch()] = call
                    self.at_work[effect.invocation] = task, effect.path
                    task.add_done_callback(self._call_ended, context=call.application.bridge.near.context)
                elif call and call.callee.quick and batching:
                    self.queue.append(call)
                else:
                    before = cancelled + [task for task, path in self.leaving.items() if path == effect.path]
                    self.start(effect, partial(self._carry_out, effect, before))

    def enqueue(self, work: Perform | Validate) -> bool:
        """Queue the work, if it is one call of a function whose latest call was over at once."""
        if (call := self._plain_call(work)) is None or not call.callee.quick:
            return False
        self.queue.append(call)
        return True

    def quick_hit(self, work: Work) -> ActionResult | None:
        """The cache's answer to an action that is still wanted, if it can be had at once."""
        if self._cache and isinstance(work, Perform) and work.node.state.cache and not self._spans:
            return self._runner.quick_hit(self._cache.prepare(work))
        return None

    def _plain_call(self, work: Perform | Validate) -> Call | None:
        if self._spans or self.leaving or work.node.state.cache:
            return None
        return self._runner.plain_call(work)

    def _call_ended(self, task: asyncio.Future[Outcome]) -> None:
        if (call := self._calls.pop(task, None)) is None:
            return
        if task.cancelled():  # By the application, before it began.
            self._machine.lose(call.work.invocation)
        elif error := task.exception():
            self._stop_for(error, call.path)
        else:
            self.finished_with(call.work, task.result())
        del self.at_work[call.work.invocation]
        self._wake()

    def start(self, work: Work, doing: Callable[[], Awaitable[Outcome]]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._work(work, doing))
        self.at_work[work.invocation] = task, work.path
        return task

    def take_results(self, time: int, *, halted: bool) -> None:
        """Give the machine what has finished."""
        finished, self.finished = self.finished, []
        if len(finished) > 1:
            # A failure may end the run, so what its siblings have been paid for goes in first.
            finished.sort(key=lambda entry: isinstance(entry[1], Failure))
        for invocation, outcome in finished:
            if outcome is None:
                self._files.put_down()
                self._machine.suspend(invocation, time)
            elif isinstance(outcome, Asking):
                self._files.put_down()
                self._machine.ask(invocation, outcome.questions, time)
            elif not (halted and isinstance(outcome, Failure)):  # What stops the run may have killed it too.
                self.take_result(invocation, outcome, time)

    def take_result(self, invocation: int, outcome: Outcome, time: int) -> None:
        outcome = outcome if type(outcome) is ActionResult else masked(outcome, self._engine.settings)
        if isinstance(outcome, Failure):
            self._files.finish(invocation, outcome, time, random.random())
        else:
            (self._cache or self._files).finish(invocation, outcome, time)

    async def cancel_all(self) -> None:
        for invocation in list(self.at_work):
            self._cancel(invocation)
        if self.leaving:
            await asyncio.wait(list(self.leaving))

    def _cancel(self, invocation: int) -> list[asyncio.Future[Any]]:
        if (entry := self.at_work.pop(invocation, None)) is None:
            return []
        task, path = entry
        self._files.put_down()
        if call := self._calls.pop(task, None):
            task = asyncio.create_task(call.cancel(task))
        else:
            task.cancel()
        self.leaving[task] = path
        task.add_done_callback(self.leaving.pop)
        return [task]

    async def _carry_out(self, work: Perform | Validate, before: list[asyncio.Future[Any]]) -> Outcome:
        if before:
            await asyncio.wait(before)
        runner = self._runner
        if self._cache and work.node.state.cache:
            work = self._cache.prepare(work)
        return await (runner.perform(work) if isinstance(work, Perform) else runner.validate(work))

    async def _work(self, work: Work, doing: Callable[[], Awaitable[Outcome]]) -> None:
        if self._spans:
            self._spans.enter(work.invocation)
        try:
            self.finished_with(work, await doing())
        except OverBudget:
            self.finished_with(work, None)
        except Asking as asking:
            self.finished_with(work, asking)
        except Lost:
            self._machine.lose(work.invocation)
        except Exception as error:
            self._stop_for(error, work.path)
        self.at_work.pop(work.invocation, None)
        self._wake()

    def finished_with(self, work: Work, outcome: Outcome | Asking | None) -> None:
        self.finished.append((work.invocation, outcome))

    async def _merge(self, merge: Merge) -> None:
        try:
            commit, conflicts = await self._runner.merge(merge)
        except Exception as error:
            self._stop_for(error, merge.worktrees[-1])
            return
        self.at_work.pop(_MERGE, None)
        self._machine.merged(commit, conflicts, now())
        self._wake()
