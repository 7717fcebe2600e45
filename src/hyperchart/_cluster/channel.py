"""How an action on one worker reaches its run's driver on another: through the inbox and the journal."""

import asyncio
import copy
from collections import deque
from contextlib import suppress
from pathlib import Path

from hyperchart._actions.context import LiveItem
from hyperchart._cluster.messages import RunInfo
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Store
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._runtime.run import inbox
from hyperchart._service.waiting import wait_at_most

_LISTEN_S = 0.5


class RemoteChannel:
    def __init__(self, store: Store, run: RunInfo, started: facts.RunStarted, job: str) -> None:
        self._store, self._run_id, self._job = store, run.run_id, job
        self._tally = tally = History(started, ())
        tally.seq, tally.options = run.seq, run.options
        tally.input_tokens, tally.known_cost_usd = run.tokens, run.cost_usd
        self._invocation = self._heard = 0
        self._mark: Path | None = None
        """Among the invocation's files: the seq of the last message that the agent was given."""
        self._steers: deque[facts.Steered] = deque()
        self._news = asyncio.Event()
        self._unsent: deque[inbox.Command] = deque()
        self._sent = 0

    def spent(self, invocation: int, path: str, usage: facts.Usage) -> None:
        self.post(inbox.Spent(path, invocation, usage))
        # What was sent during this request must be in the next one, or hold up a finish.
        self._hear(self._read_steers())
        self._news.set()

    def compacted(self, invocation: int, path: str, before: int | None, after: int | None) -> None:
        self.post(inbox.Compacted(path, invocation, before, after))

    def saved(self, file: str, saved_as: str) -> None:
        self.post(inbox.Saved(file, saved_as))

    def show(self, item: LiveItem) -> None:
        """Nobody subscribes in a worker."""

    def post(self, command: inbox.Command) -> None:
        self._unsent.append(command)
        with suppress(HyperchartError):  # It goes with the next one, or with the outcome.
            self.flush()

    def flush(self) -> None:
        while self._unsent:
            inbox.post(self._store, self._run_id, self._unsent[0], key=f"job:{self._job}:{self._sent}")
            self._unsent.popleft()
            self._sent += 1

    def may_spend(self) -> bool:
        """By the spend of all workers.

        A command that is journaled between the two reads counts twice. Then the agent may pause early, and
        the driver lets it go on.
        """
        tally = self._tally
        if not self.is_limited():
            return True
        try:
            commands = [*map(inbox.decode, self._store.unread(self._run_id)), *self._unsent]
            for fact in self._store.read(
                self._run_id, after=tally.seq, kinds=(facts.Spent, facts.Configured)
            ):
                tally.counts(fact)
        except HyperchartError:
            return False
        total = copy.copy(tally)
        total.uncounted, total.unmeasured = dict(tally.uncounted), set(tally.unmeasured)
        for number, command in enumerate(commands, tally.seq + 1):
            if isinstance(command, inbox.Spent):
                total.counts(facts.Spent(seq=number, at=0, path="", invocation=0, usage=command.usage))
        return total.limit_reached() is None

    def is_limited(self) -> bool:
        tally = self._tally
        if not tally.limited:
            with suppress(HyperchartError):
                for fact in self._store.read(self._run_id, after=tally.seq, kinds=(facts.Configured,)):
                    if isinstance(fact, facts.Configured):
                        tally.options = fact.options
        return tally.limited

    def listen(self, folder: Path, invocation: int) -> None:
        """Begin with the messages that no earlier job of this invocation was given. Blocks."""
        self._mark, self._invocation, self._heard = folder / "steered", invocation, invocation
        with suppress(FileNotFoundError, ValueError):
            self._heard = int(self._mark.read_text())
        self._hear(self._read_steers())

    async def steering(self, invocation: int) -> str:
        while not self._steers:
            self._news.clear()
            await wait_at_most(_LISTEN_S, self._news)
            if not self._steers:
                self._hear(await asyncio.to_thread(self._read_steers))
        steer = self._steers.popleft()
        if self._mark:
            self._mark.write_text(str(steer.seq))
        return steer.message

    def _read_steers(self) -> list[facts.Fact]:
        with suppress(HyperchartError):
            return list(self._store.read(self._run_id, after=self._heard, kinds=(facts.Steered,)))
        return []

    def _hear(self, found: list[facts.Fact]) -> None:
        for fact in found:
            if fact.seq > self._heard and isinstance(fact, facts.Steered):
                self._heard = fact.seq
                if fact.invocation == self._invocation:
                    self._steers.append(fact)
