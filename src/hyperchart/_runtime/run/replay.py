"""Reading a run back from its journal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, takewhile

from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Store
from hyperchart._machine import facts
from hyperchart._machine.history import HEADS, History, amended
from hyperchart._machine.revision.replay import Trace
from hyperchart._machine.state import ReplayMismatch, RunState
from hyperchart._program import Program
from hyperchart._runtime.run.relocation import unrecorded_move
from hyperchart._runtime.run.versions import program_of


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

    def projection(self) -> RunState:
        run = RunState(self.program, self.history.started.args)
        with self.folding():
            for step in self.steps():
                run.apply(step)
        return run

    def trace(self) -> Trace:
        with self.folding():
            return Trace(self.program, self.history.started.args, self.steps())

    @contextmanager
    def folding(self) -> Iterator[None]:
        try:
            yield
        except ReplayMismatch as misfit:
            message = f"fact {self.history.seq} of '{self.run_id}' does not fit the run's chart: {misfit.why}"
            raise HyperchartError("JOURNAL_DAMAGED", message) from None

    def _unread(self) -> Iterator[facts.Fact]:
        history = self.history
        rest = _until(self._store.read(self.run_id, after=history.seq or 1), self._until)
        if items := history.items:
            rest = (amended(fact, items) for fact in rest)
        # A revision that another process appends meanwhile is one that these steps are not yet subject to.
        known = history.revised.seq if history.revised else 1
        rest = takewhile(lambda fact: fact.seq <= known or type(fact) is not facts.Revised, rest)
        return rest if history.seq else chain([history.started], rest)


def history_of(store: Store, run_id: str, *, until: int | None = None) -> History:
    """A run's chart and folders, before any step is read. Even its past is in the place where it is now."""
    heads = list(store.read(run_id, kinds=HEADS))
    if not heads or not isinstance(heads[0], facts.RunStarted):
        raise HyperchartError("JOURNAL_DAMAGED", f"the journal of '{run_id}' does not begin with its start")
    history, moves = History(heads[0], heads), [fact for fact in heads if isinstance(fact, facts.Moved)]
    latest = unrecorded_move(store, run_id, history, [move for move in moves if move.folders])
    if until is not None:
        history = History(heads[0], _until(heads, until))
        for move in moves:
            if move.seq > until:
                history.follow(move)
    if latest:
        history.follow(latest)
    return history


def _until(stream: Iterable[facts.Fact], seq: int | None) -> Iterable[facts.Fact]:
    return stream if seq is None else takewhile(lambda fact: fact.seq <= seq, stream)
