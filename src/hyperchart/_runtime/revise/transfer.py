"""Moving a run between stores, as one archive."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from hyperchart._actions.files import baselines
from hyperchart._actions.secrets import Secrets
from hyperchart._chart.refs import refs_in
from hyperchart._errors import HyperchartError
from hyperchart._journal import archive
from hyperchart._machine import facts
from hyperchart._machine.history import HEADS, History, amended
from hyperchart._machine.revision.replay import Trace
from hyperchart._machine.run_ids import run_ids
from hyperchart._machine.state import ReplayMismatch
from hyperchart._program.expressions import expressions
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise import restore
from hyperchart._runtime.revise.earlier_files import pins_in
from hyperchart._runtime.revise.export_masking import ExportMask
from hyperchart._runtime.revise.plans import SavedFile
from hyperchart._runtime.revise.recovery import lease_idle_run
from hyperchart._runtime.run.leased_run import LeasedRun, lease_run
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import Summary, only_waits
from hyperchart._runtime.run.versions import program_of


def export_run(engine: Engine, run_id: str, target: Path) -> None:
    if _holds_something_else(target):
        raise HyperchartError(
            "EXPORT_FAILED",
            f"{target} exists and is no archive of a run; name another file, or remove it first",
        )
    unwritten = engine.store.unread(run_id) or history_of(engine.store, run_id).later_moves
    with lease_idle_run(engine, run_id, dry_run=not unwritten) as lease:
        if lease:  # A move, or an answer that was waiting, is in the journal now, and so in the archive.
            LeasedRun.load(engine, lease).park()
        without, mask = _foreign_blobs(engine, run_id), ExportMask(Secrets(engine.settings))
        archive.export_run(engine.store, engine.files(run_id), run_id, target, without=without, mask=mask)


def _foreign_blobs(engine: Engine, run_id: str) -> set[str]:
    """What other runs had left in the places of this one's artifacts is not for whoever gets its archive."""
    files = engine.files(run_id)
    foreign = baselines.foreign_blobs(files.invocations(), files)
    for fact in engine.store.read(run_id, kinds=(facts.ActionCompleted, facts.Validated)) if foreign else ():
        if isinstance(fact, facts.ActionCompleted | facts.Validated):
            foreign -= {pinned.sha256 for pinned in fact.artifacts.values()}
    return foreign


def _holds_something_else(file: Path) -> bool:
    """An earlier export is replaced, so that the command can be repeated. A mistyped name loses nothing."""
    return os.path.isfile(file) and os.path.getsize(file) > 0 and not archive.is_archive(file)


def import_run(
    engine: Engine, file: Path, *, run_id: str | None = None, workdir: Path | None = None
) -> tuple[Summary, tuple[SavedFile, ...]]:
    """Add the run in an archive, whole or not at all. Nothing in it is run.

    Also gives the files that were in the way of its artifacts.
    """
    saved: tuple[SavedFile, ...] = ()

    def arrive(former: str, chosen: str, read: Callable[[], Iterator[facts.Fact]]) -> list[facts.Fact]:
        nonlocal saved
        history, trace = _replayed(file, read, former)
        new: list[facts.Fact] = []
        if former != chosen and _reads_its_id(history):
            new.append(facts.Renamed(seq=0, at=0, parent=former))
        if workdir is not None:
            moved, saved = restore.Restorer(engine, chosen, history).move(
                chosen, pins_in(trace.steps), workdir
            )
            new += moved
        # No worker should take it up before someone asks.
        if not (trace.run.ended or history.stopped or only_waits(trace.run)):
            new.append(
                facts.Stopped(seq=0, at=0, code="IMPORTED", message="it was imported with work left to do")
            )
        return restore.numbered(history.seq, new)

    run_id = archive.import_run(engine.store, engine.files, file, run_id=run_id, arrive=arrive)
    with lease_run(engine, run_id) as lease:
        return LeasedRun.load(engine, lease).park(), saved


def _reads_its_id(history: History) -> bool:
    nodes = (node for _, pin in history.pins for node in program_of(pin).nodes.values())
    values = (value for node in nodes for _, value in expressions(node))
    return any(ref.selector == "run_id" for value in values for ref in refs_in(value))


def _replayed(file: Path, read: Callable[[], Iterator[facts.Fact]], run_id: str) -> tuple[History, Trace]:
    started, *heads = (fact for fact in read() if isinstance(fact, HEADS))
    assert isinstance(started, facts.RunStarted)
    history = History(started, heads)
    stream = (amended(fact, history.items) for fact in read())
    steps = (fact for fact in stream if history.counts(fact) and isinstance(fact, facts.Step))
    try:
        return history, Trace(
            program_of(history.pin), history.args, steps, history.choices, run_ids(run_id, heads)
        )
    except ReplayMismatch as mismatch:
        raise HyperchartError(
            "INVALID_ARCHIVE",
            f"cannot import {file}: fact {history.seq} does not fit its chart: {mismatch.why}",
        ) from None
