"""Reading a run back from its journal. Ask for the least that will do:

| To know | Call | It reads |
|---|---|---|
| The run's chart, arguments and folders | `history_of` | A few facts, by index |
| Where it is, and what it has spent | `load_run` | Its snapshot, if it has one, and the facts since |
| How it got there | `Replay.steps`, `annotated`, `trace` | Every fact |
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, takewhile
from typing import TYPE_CHECKING

from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Lease, Store
from hyperchart._machine import facts
from hyperchart._machine.history import HEADS, History, amended
from hyperchart._machine.run_ids import run_ids
from hyperchart._machine.state import ReplayMismatch, RunState
from hyperchart._program import Program
from hyperchart._runtime.run import snapshots
from hyperchart._runtime.run.relocation import unrecorded_move
from hyperchart._runtime.run.versions import program_of

if TYPE_CHECKING:
    from hyperchart._machine.revision.replay import Trace


class Replay:
    """One pass over a run as it is now, or as it was at the fact `until`."""

    def __init__(self, store: Store, run_id: str, *, until: int | None = None) -> None:
        self.run_id = run_id
        self.history = history_of(store, run_id, until=until)
        self.program: Program = program_of(self.history.pin)
        self._store, self._until = store, until

    def annotated(self) -> Iterator[tuple[facts.Fact, bool]]:
        """Every fact, with whether it is a step that counts."""
        return ((fact, self.history.counts(fact)) for fact in self._unread())

    def steps(self) -> Iterator[facts.Step]:
        return filter(self.history.counts, self._unread())  # type: ignore[arg-type]

    def projection(self, lease: Lease | None = None) -> RunState:
        """Where the run is, from its snapshot on. With its lease, a new snapshot is left if one is due."""
        if (run := self._from_snapshot()) is None:
            with self.folding():
                run = self.fold(self.initial())
        if lease and snapshots.is_due(self.history, run):
            snapshots.save(self._store, lease, run, self.history)
        return run

    def _from_snapshot(self) -> RunState | None:
        unread = dict(vars(self.history))
        if run := snapshots.load(self._store, self.run_id, self.program, self.history, self._until):
            with suppress(ReplayMismatch):
                return self.fold(run)
            vars(self.history).update(unread)  # Only the journal itself can say that the run is damaged.
        return None

    def fold(self, run: RunState) -> RunState:
        for step in self.steps():
            run.apply(step)
        return run

    def trace(self) -> "Trace":
        from hyperchart._machine.revision.replay import Trace

        history = self.history
        with self.folding():
            return Trace(self.program, history.args, self.steps(), history.choices, history.run_ids)

    def initial(self) -> RunState:
        """The run before its first step."""
        return RunState(self.program, self.history.args, self.history.choices, self.history.run_ids)

    @contextmanager
    def folding(self) -> Iterator[None]:
        try:
            yield
        except ReplayMismatch as mismatch:
            message = (
                f"fact {self.history.seq} of '{self.run_id}' does not fit the run's chart: {mismatch.why}"
            )
            raise HyperchartError("JOURNAL_DAMAGED", message) from None

    def _unread(self) -> Iterator[facts.Fact]:
        history = self.history
        rest = self._store.read(self.run_id, after=history.seq or 1, until=self._until)
        if items := history.items:
            rest = (amended(fact, items) for fact in rest)
        # A revision that another process appends meanwhile is one that these steps are not yet subject to.
        known = history.revised.seq if history.revised else 1
        rest = takewhile(lambda fact: fact.seq <= known or type(fact) is not facts.Revised, rest)
        return rest if history.seq else chain([history.started], rest)


def load_run(
    store: Store, run_id: str, *, until: int | None = None, lease: Lease | None = None
) -> tuple[History, RunState]:
    """A run as it is now, or as it was at the fact `until`."""
    replay = Replay(store, run_id, until=until)
    return replay.history, replay.projection(lease)


def history_of(store: Store, run_id: str, *, until: int | None = None) -> History:
    """A run's chart and folders, before any step is read. Even its past is in the place where it is now."""
    heads = list(store.read(run_id, kinds=HEADS))
    if not heads or not isinstance(heads[0], facts.RunStarted):
        raise HyperchartError("JOURNAL_DAMAGED", f"the journal of '{run_id}' does not begin with its start")
    history, moves = History(heads[0], heads), [fact for fact in heads if isinstance(fact, facts.Moved)]
    latest = unrecorded_move(store, run_id, history, [move for move in moves if move.folders])
    if until is not None:
        history = History(heads[0], (head for head in heads if head.seq <= until))
        for move in moves:
            if move.seq > until:
                history.follow(move)
    if latest:
        history.follow(latest)
    history.run_ids = run_ids(run_id, heads)
    return history
