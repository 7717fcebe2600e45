"""How an action on one worker reaches its run's driver on another: through the inbox and the journal."""

import asyncio
import copy
from collections import deque
from contextlib import suppress

from hyperchart._cluster.orders import Setting
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Store
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._runtime import mail

_LISTEN_S = 0.5


class RemoteChannel:
    def __init__(self, store: Store, run: Setting, started: facts.RunStarted, job: str, path: str) -> None:
        self._store, self._run_id, self._job, self._path = store, run.run_id, job, path
        self._tally = tally = History(started, ())
        tally.seq, tally.options = run.seq, run.options
        tally.input_tokens, tally.known_cost_usd = run.tokens, run.cost_usd
        self._heard = run.seq
        self._steers: deque[str] = deque()
        self._unsent: deque[mail.Spent | mail.Saved] = deque()
        self._sent = 0

    def spent(self, invocation: int, usage: facts.Usage) -> None:
        self._post(mail.Spent(self._path, invocation, usage))

    def saved(self, file: str, saved_as: str) -> None:
        self._post(mail.Saved(file, saved_as))

    def _post(self, letter: mail.Spent | mail.Saved) -> None:
        self._unsent.append(letter)
        with suppress(HyperchartError):  # It goes with the next one, or with the outcome.
            self.flush()

    def flush(self) -> None:
        while self._unsent:
            mail.post(self._store, self._run_id, self._unsent[0], key=f"job:{self._job}:{self._sent}")
            self._unsent.popleft()
            self._sent += 1

    def may_spend(self) -> bool:
        """By the spend of all workers. A letter that is journaled meanwhile counts twice, and never not at
        all; then the agent pauses early, and the driver lets it go on.
        """
        tally = self._tally
        if tally.options.max_tokens is None and tally.options.max_cost_usd is None:
            return True
        try:
            letters = [*map(mail.opened, self._store.unread(self._run_id)), *self._unsent]
            for fact in self._store.read(
                self._run_id, after=tally.seq, kinds=(facts.Spent, facts.Configured)
            ):
                tally.counts(fact)
        except HyperchartError:
            return False
        total = copy.copy(tally)
        for letter in letters:
            if isinstance(letter, mail.Spent):
                total.counts(facts.Spent(seq=0, at=0, path="", invocation=0, usage=letter.usage))
        return total.limit_reached() is None

    async def steering(self, invocation: int) -> str:
        def read() -> list[facts.Fact]:
            with suppress(HyperchartError):
                return list(self._store.read(self._run_id, after=self._heard, kinds=(facts.Steered,)))
            return []

        while not self._steers:
            for fact in await asyncio.to_thread(read):
                self._heard = fact.seq
                if isinstance(fact, facts.Steered) and fact.invocation == invocation:
                    self._steers.append(fact.message)
            if not self._steers:
                await asyncio.sleep(_LISTEN_S)
        return self._steers.popleft()
