"""Making many quick calls on one thread, while the driver's loop stands still for a few milliseconds.

A sync function may block, so it never runs on the loop; but passing each call to a thread and back costs
more than a quick one does. So the thread also takes the driver's turns between calls. The rules:

1. The loop and the thread never have the run together. If a call overruns, the loop takes the run back,
   and the call goes on as an ordinary task. So does one that turns async, or has something to tell the loop.
2. Only a run that has the loop to itself is driven this way. Several gain more by sharing commits.
3. Nothing but speed may show which way a call was made.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from time import monotonic
from typing import TypeAlias

from hyperchart._actions.functions.call import Begun, Call, Outcome
from hyperchart._actions.functions.threads import Job
from hyperchart._machine.effects import Perform, Validate
from hyperchart._machine.facts import Fact
from hyperchart._machine.interpreter import Interpreter
from hyperchart._runtime.driver.tasks import Tasks

_Calls: TypeAlias = Generator[Call, Outcome, None]
"""Is sent the outcome of each call that it yields."""

_WORK = Perform, Validate

_BATCH_S, _BESIDE_WORK_S = 0.03, 0.001
"""How long a batch may keep the loop waiting, and how long while other work needs it."""


class InlineBatch:
    def __init__(self, machine: Interpreter, tasks: Tasks, turn: Callable[[], Sequence[Fact]]) -> None:
        """`turn` takes the finished work, decides and commits, and leaves the loop alone."""
        self._machine, self._tasks, self._turn, self.queue = machine, tasks, turn, tasks.queue

    def run(self, allowed: Callable[[], bool]) -> list[Fact]:
        """Block for one batch, and give the facts that it committed. Other work is left as effects."""
        span, new = _BESIDE_WORK_S if self._tasks.at_work else _BATCH_S, list[Fact]()
        calls = self._calls(monotonic() + span, new, allowed)
        if (first := next(calls, None)) and (left := _Race(calls, first).run(span + 0.001)):
            self._adopt(*left)
        if self.queue and not self.queue[0].callee.quick:
            # Its function has turned slow, so what waited runs side by side after all.
            self._machine.effects[:0] = [call.work for call in self.queue]
            self.queue.clear()
        return new

    def _calls(self, until: float, new: list[Fact], allowed: Callable[[], bool]) -> _Calls:
        machine, queue = self._machine, self.queue
        while queue:
            while queue:
                if not queue[0].callee.quick or monotonic() > until:
                    return
                if (call := queue.popleft()).work.invocation in machine.run.invocations:
                    self._tasks.finished_with(call.work, (yield call))
            new += self._turn()
            for effect in machine.effects:
                if not (isinstance(effect, _WORK) and allowed() and self._tasks.enqueue(effect)):
                    del machine.effects[: len(queue)]
                    return
            machine.effects.clear()

    def _adopt(self, call: Call, job: Job[Begun]) -> None:
        task = self._tasks.start(call.work, lambda: call.outcome(job))

        def let_go(_: object) -> None:
            if task.cancelled():  # Perhaps before its first step, when it could not do this itself.
                call.cancelled = True
                job.abandon()

        task.add_done_callback(let_go)


class _Race:
    """The thread that makes the calls, against the time that the loop will wait."""

    def __init__(self, calls: _Calls, first: Call) -> None:
        self._calls = calls
        self._call: Call | None = first
        """The one in flight."""
        self._turn = threading.Lock()
        self._over = False
        self._error: BaseException | None = None
        self._ended = threading.Lock()

    def run(self, timeout_s: float) -> tuple[Call, Job[Begun]] | None:
        """Block until the calls are made, or for that long. A call that is unfinished is given back."""
        self._ended.acquire()
        job = Job(self._make_calls)
        try:
            self._ended.acquire(timeout=timeout_s)
        finally:
            with self._turn, closing(self._calls):
                self._over = True
        if self._error:
            raise self._error
        return None if self._call is None else (self._call, job)

    def _make_calls(self) -> Begun:
        assert self._call is not None
        try:
            while True:
                begun = self._call.begin()
                with self._turn:
                    if self._over or self._call.told or not isinstance(begun, Outcome):
                        return begun
                    self._call = None
                    try:
                        self._call = self._calls.send(begun)
                    except StopIteration:
                        return begun
                    except BaseException as error:
                        self._error = error
                        return begun
        finally:
            self._ended.release()
