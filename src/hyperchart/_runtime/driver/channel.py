"""How the actions of a run that is driven in this process reach its journal, and those who watch it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

from hyperchart._actions.context import LiveItem
from hyperchart._actions.secrets import Secrets
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._runtime.run import inbox
from hyperchart._runtime.run.leased_run import LeasedRun

Listener: TypeAlias = Callable[[str, Sequence[facts.Fact] | LiveItem], None]
"""Is given a run's id, with the facts of a commit or a live item."""


class LocalChannel:
    def __init__(self, leased: LeasedRun, wake: Callable[[], None], listener: Listener | None) -> None:
        self._leased, self._wake, self._listener = leased, wake, listener
        self._steering: dict[int, asyncio.Queue[str]] = {}
        self.closed = False
        """Whether the driver has let go of the run."""

    def recall_steering(self) -> None:
        """Queue the messages that are in the journal and never reached their agents.

        That happens if the driver was stopped or killed just then, or if no driver took the command.
        """
        leased, engine = self._leased, self._leased.engine
        if not (open_now := leased.run.invocations):
            return
        received: dict[int, list[str]] = {}
        for fact in engine.store.read(leased.run_id, after=min(open_now), kinds=(facts.Steered,)):
            if isinstance(fact, facts.Steered) and (invocation := fact.invocation) in open_now:
                if invocation not in received:
                    from hyperchart._actions.agents import transcript

                    received[invocation] = transcript.received(engine.files(leased.run_id).folder(invocation))
                try:
                    received[invocation].remove(Secrets(engine.settings).label(fact.message))
                except ValueError:
                    self._queue(invocation).put_nowait(fact.message)

    def saw(self, committed: Sequence[facts.Fact]) -> None:
        """A queue lasts as long as its invocation, which may wait out a backoff with no task."""
        for fact in committed:
            if type(fact) is facts.Steered:
                self._queue(fact.invocation).put_nowait(fact.message)
        for closed in [each for each in self._steering if each not in self._leased.run.invocations]:
            del self._steering[closed]
        if self._listener:
            self._listener(self._leased.run_id, committed)

    def _queue(self, invocation: int) -> asyncio.Queue[str]:
        return self._steering.setdefault(invocation, asyncio.Queue())

    def spent(self, invocation: int, path: str, usage: facts.Usage) -> None:
        leased = self._leased
        if self.closed:  # A sync function cannot be ended, so it may outlive its driver.
            with suppress(HyperchartError):
                inbox.post(leased.engine.store, leased.run_id, inbox.Spent(path, invocation, usage))
            return
        leased.note(facts.Spent, path=path, invocation=invocation, usage=usage)
        self._wake()

    def compacted(self, invocation: int, path: str, before: int | None, after: int | None) -> None:
        self._leased.note(
            facts.Compacted, path=path, invocation=invocation, tokens_before=before, tokens_after=after
        )
        self._wake()

    def may_spend(self) -> bool:
        return self._leased.history.limit_reached() is None

    def is_limited(self) -> bool:
        return self._leased.history.limited

    async def steering(self, invocation: int) -> str:
        return await self._queue(invocation).get()

    def saved(self, file: str, saved_as: str) -> None:
        self._leased.note(facts.FileSaved, file=file, saved_as=saved_as)
        self._wake()

    def show(self, item: LiveItem) -> None:
        if self._listener:
            self._listener(self._leased.run_id, item)
