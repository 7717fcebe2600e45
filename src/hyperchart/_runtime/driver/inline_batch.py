"""Making many brief calls on one thread, while the event loop stands still for a few milliseconds.

A sync function may block, so it never runs on the loop; but passing each call to a thread and back costs
more than a brief one does. So the thread also does the driver's bookkeeping between calls. The loop and the
thread are never at that together: if a call overruns, the loop takes the run back, and the call with it.
"""

import threading
from collections.abc import Generator
from contextlib import closing

from hyperchart._actions.functions.call import Begun, Call, Outcome
from hyperchart._actions.functions.threads import Job
from hyperchart._machine.effects import ActionResult, Failure, Verdict

Calls = Generator[Call, Outcome, None]
"""Is sent the outcome of each call that it yields."""


class InlineBatch:
    def __init__(self, calls: Calls, first: Call) -> None:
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
        job = Job(self._race)
        try:
            self._ended.acquire(timeout=timeout_s)
        finally:
            with self._turn, closing(self._calls):
                self._over = True
        if self._error:
            raise self._error
        return None if self._call is None else (self._call, job)

    def _race(self) -> Begun:
        assert self._call is not None
        try:
            while True:
                begun = self._call.begin()
                with self._turn:
                    if self._over or not isinstance(begun, (ActionResult, Verdict, Failure)):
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
