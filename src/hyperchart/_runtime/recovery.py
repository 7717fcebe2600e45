"""Resume, retry, redo, rewind and fork.

Each works out its revision first, and then writes it in one transaction, so a kill leaves the run as it
was before or as it is after.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from msgspec import structs

from hyperchart._actions.artifacts import restore
from hyperchart._actions.faults import ActionFault
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Lease
from hyperchart._machine import facts, sieve
from hyperchart._machine.history import History, joined
from hyperchart._machine.revision import Draft
from hyperchart._runtime.changes import Change, changes_between
from hyperchart._runtime.engine import Engine, absolute, now, this_host, this_user
from hyperchart._runtime.explain import explanation_lines, explanation_of
from hyperchart._runtime.operations import NO_OPTIONS, check_agents, new_run_id
from hyperchart._runtime.paths import static_path, unknown_path
from hyperchart._runtime.pins import Edition, edition_now, is_edit, pinned_edition
from hyperchart._runtime.plans import Plan, SavedFile, Why, plan_of
from hyperchart._runtime.replay import Replay
from hyperchart._runtime.session import Session, holding, merged_options, require_workdir
from hyperchart._runtime.summary import Summary, summary_of
from hyperchart._runtime.worktrees import align_worktrees, check_fork

Edits: TypeAlias = Literal["refuse", "keep", "pinned"]
"""What to do if finished work is stale or skipped; `pinned` does not look at the chart's file at all."""
Operation: TypeAlias = Literal["edit", "retry", "redo"]
Selection: TypeAlias = Callable[[sieve.Trace], dict[str, list[int]]]


class Revision(NamedTuple):
    plan: Plan | None
    outcome: Session | Summary


def resume(
    engine: Engine,
    run_id: str,
    *,
    edits: Edits = "refuse",
    options: facts.Options = NO_OPTIONS,
    edition: Edition | None = None,
) -> Revision:
    """Go on under the chart as it is now: its file, or `edition`."""
    with _held(engine, run_id) as lease:
        assert lease is not None
        replay = Replay(engine.store, run_id)
        if edition is None or edits == "pinned":
            edition = _edition(engine, replay, edits)
        if edits != "pinned" and is_edit(replay.history.pin, edition.pin):
            return _revise(engine, lease, replay, edition, "edit", lambda _: {}, edits, options)
        run = replay.projection()
        session = Session(engine, lease, replay.history, run)
        if run.ended:
            return Revision(None, session.park())
        options = merged_options(replay.history.options, options)
        check_agents(engine, edition, options)
        return Revision(None, _go_on(session, edition, options))


def retry(
    engine: Engine,
    run_id: str,
    *,
    edits: Edits = "refuse",
    options: facts.Options = NO_OPTIONS,
    dry_run: bool = False,
) -> Revision:
    def failures(trace: sieve.Trace) -> dict[str, list[int]]:
        found, ended = trace.failures(), trace.run.ended
        if not found and not (ended and ended.error):
            hint = f"to run something again: hyperchart redo {run_id} PATH" if ended else "resume it instead"
            raise HyperchartError("NOTHING_TO_RETRY", f"nothing in '{run_id}' has failed; {hint}")
        return found

    with _held(engine, run_id, dry_run=dry_run) as lease:
        replay = Replay(engine.store, run_id)
        edition = _edition(engine, replay, edits)
        return _revise(engine, lease, replay, edition, "retry", failures, edits, options)


def redo(
    engine: Engine,
    run_id: str,
    paths: Sequence[str] = (),
    *,
    stale: bool = False,
    edits: Edits = "refuse",
    options: facts.Options = NO_OPTIONS,
    dry_run: bool = False,
) -> Revision:
    if not paths and not stale:
        raise HyperchartError("NOTHING_TO_REDO", "name the states to redo, or ask for all that are stale")
    with _held(engine, run_id, dry_run=dry_run) as lease:
        replay = Replay(engine.store, run_id)
        edition = _edition(engine, replay, edits)
        return _revise(
            engine, lease, replay, edition, "redo", lambda trace: _visits(trace, paths), edits, options, stale
        )


def rewind(
    engine: Engine,
    run_id: str,
    *,
    before: str | None = None,
    to: int | None = None,
    to_compatible: bool = False,
    dry_run: bool = False,
) -> Revision:
    """Go back to the run as it was at the fact `to`, or to just before a state or the first misfit."""
    if (before is not None) + (to is not None) + to_compatible != 1:
        raise HyperchartError(
            "INVALID_REWIND", "say where to: before a state, to a fact, or to what is compatible"
        )
    with _held(engine, run_id, dry_run=dry_run) as lease:
        current = Replay(engine.store, run_id)
        trace = current.trace()
        then, draft = current.history, Draft(trace)
        if to is not None:
            past = Replay(engine.store, run_id, until=_existing(to, current.history))
            then, draft = past.history, Draft(past.trace())
        elif before is not None:
            _cut_from(draft, min(seqs[0] for seqs in _visits(trace, [before]).values()))
        else:
            edition = _edition(engine, current, "refuse")
            if marks := draft.compare(edition.program, edition.definitions(), then.kept)[1].marks:
                _cut_from(draft, min(marks))
        draft.finish(afresh=True)
        remaining = {step.seq for step in draft.steps}
        reasons: dict[int, Why] = {step.seq: "follows" for step in trace.steps if step.seq not in remaining}
        if reasons:
            reasons[min(reasons)] = "target"
        plan = _plan(engine, run_id, "rewind", trace, reasons, ())
        if lease is None:
            return Revision(plan, summary_of(engine, run_id, current, trace.run))
        target = before or (f"fact {to}" if to else "what is compatible")
        revised = _going_back("rewind", draft, then, current.history, target)
        later = Draft(trace).artifacts()[0]
        saved = _restore(engine, run_id, current.history, draft, later, everything=True)
        where = f"before '{before}'" if before else f"to {target}"
        stopped = facts.Stopped(
            seq=0, at=0, code="REWOUND", message=f"it was rewound {where} by {this_user()}"
        )
        lease.append(_numbered(current.history.seq, [*_notes(saved), revised, stopped]))
        return Revision(structs.replace(plan, saved=saved), _put_down(engine, lease))


def fork(
    engine: Engine,
    run_id: str,
    *,
    to: int | None = None,
    new_id: str | None = None,
    workdir: Path | None = None,
) -> Revision:
    """A new, stopped run with this one's history up to the fact `to`, or all of it."""
    with _held(engine, run_id, dry_run=True):
        replay = Replay(engine.store, run_id, until=to if to is None else max(to, 1))
        history, draft = replay.history, Draft(replay.trace())
    if to is not None:
        _existing(to, history)
    draft.finish(afresh=True)
    chart_id = draft.program.chart.id
    new_id = new_run_id(chart_id) if new_id is None else new_id
    files = engine.files(new_id)
    if any(record.id.lower() == new_id.lower() for record in engine.store.records()):
        raise HyperchartError("RUN_EXISTS", f"there is a run '{new_id}' already; choose another id")
    check_fork(new_id, history, workdir)
    files.remove()
    files.copy_from(engine.files(run_id), upto=history.seq)
    moved = _move(engine, new_id, run_id, history, draft, workdir)
    stopped = facts.Stopped(
        seq=0, at=0, code="FORKED", message=f"it was forked from '{run_id}' and not yet resumed"
    )
    tail = [*moved, _going_back("fork", draft, history, history, f"fact {history.seq}"), stopped]
    shared = takewhile(lambda fact: fact.seq <= history.seq, engine.store.read(run_id))
    lease = engine.store.create(new_id, chart_id, chain(shared, _numbered(history.seq, tail)))
    return Revision(None, _put_down(engine, lease))


def _put_down(engine: Engine, lease: Lease) -> Summary:
    session = Session.load(engine, lease)
    align_worktrees(engine, lease.run_id, session.history, session.run.program)
    return session.park()


def export(engine: Engine, run_id: str, target: Path) -> None:
    from hyperchart._journal.archive import export_run

    with _held(engine, run_id, dry_run=not engine.store.unread(run_id)) as lease:
        if lease:  # An answer that was waiting is in the journal now, and so goes into the archive.
            Session.load(engine, lease).park()
        export_run(engine.store, engine.files(run_id), run_id, target)


def import_archive(
    engine: Engine, archive: Path, *, run_id: str | None = None, workdir: Path | None = None
) -> Summary:
    from hyperchart._journal.archive import import_run

    run_id = import_run(engine.store, engine.files, archive, run_id=run_id)
    if workdir is not None:
        return relocate(engine, run_id, workdir)
    with holding(engine, run_id) as lease:
        return _park_imported(Session.load(engine, lease))


def relocate(engine: Engine, run_id: str, workdir: Path) -> Summary:
    """Give an imported run another working directory, with its artifacts in it."""
    with holding(engine, run_id) as lease:
        replay = Replay(engine.store, run_id)
        draft = Draft(replay.trace())
        moved = _move(engine, run_id, run_id, replay.history, draft, workdir)
        lease.append(_numbered(replay.history.seq, moved))
        return _park_imported(Session.load(engine, lease))


def _park_imported(session: Session) -> Summary:
    if session.summary().status == "running":  # No worker should take it up before someone asks.
        session.note(facts.Stopped, code="IMPORTED", message="it was imported with work left to do")
    return session.park()


@contextmanager
def _held(engine: Engine, run_id: str, *, dry_run: bool = False) -> Iterator[Lease | None]:
    """Take a run that is not live, and journal the answers that wait for it. A dry run takes nothing."""
    if driver := engine.store.record(run_id).driver:
        raise HyperchartError(
            "RUN_BUSY", f"'{run_id}' is being driven by {driver}; wait for it, or: hyperchart stop {run_id}"
        )
    if dry_run:
        yield None
        return
    with holding(engine, run_id) as lease:
        if lease.mail():
            session = Session.load(engine, lease)
            session.take_mail()
            session.commit()
        yield lease


def _edition(engine: Engine, replay: Replay, edits: Edits) -> Edition:
    if edits == "pinned":
        return pinned_edition(replay.history.pin, replay.program)
    return edition_now(replay.history.pin, replay.program, engine.settings)


def _revise(
    engine: Engine,
    lease: Lease | None,
    replay: Replay,
    edition: Edition,
    operation: Operation,
    select: Selection,
    edits: Edits,
    options: facts.Options,
    redo_stale: bool = False,
) -> Revision:
    run_id, history, trace = replay.run_id, replay.history, replay.trace()
    draft, targets = Draft(trace), select(trace)
    if targets:
        draft.cut([seq for seqs in targets.values() for seq in seqs])
    edited = edits != "pinned" and is_edit(history.pin, edition.pin)
    if edited or redo_stale:
        rest, comparison = draft.compare(edition.program, edition.definitions(), history.kept)
        fits = {mark.fit for mark in comparison.marks.values()}
        if "broken" in fits or (fits and edits != "keep" and not redo_stale):
            raise _refusal(run_id, history, rest, edition, comparison, operation)
        draft.adopt(edition.program, comparison, redo_stale=redo_stale)
    run = draft.finish()
    reusable = sieve.reusable(trace, draft.dropped, draft.targets)
    reasons: dict[int, Why] = dict.fromkeys(draft.dropped, "follows")
    reasons |= dict.fromkeys(reusable, "reusable")
    reasons |= dict.fromkeys(
        draft.restarted | {s for s, a in run.invocations.items() if not a.gate}, "unfinished"
    )
    reasons |= dict.fromkeys(draft.targets, "target")
    adopted = tuple(changes_between(Edition(history.pin, trace.program), edition)) if edited else ()
    plan = _plan(engine, run_id, operation, trace, reasons, adopted)
    if lease is None:
        return Revision(plan, summary_of(engine, run_id, replay, trace.run))
    options = merged_options(history.options, options)
    require_workdir(run_id, history)
    check_agents(engine, edition, options)
    saved = _restore(engine, run_id, history, draft, {}, everything=False)
    revised = facts.Revised(
        seq=0,
        at=0,
        operation=operation,
        targets=(*targets, *(("--stale",) if redo_stale else ())),
        pin=edition.pin if edited else None,
        voided=joined(draft.voided()),
        kept=draft.kept,
        reusable=reusable,
    )
    written = _numbered(history.seq, [*_notes(saved), revised])
    history.revise(written, trace.steps)
    session = Session(engine, lease, history, run)
    session.machine.facts += written
    return Revision(structs.replace(plan, saved=saved), _go_on(session, edition, options))


def _go_on(session: Session, edition: Edition, options: facts.Options) -> Session:
    session.prepare(edition)
    session.agents_ready = True
    session.go_on(options)
    session.commit()
    return session


def _refusal(
    run_id: str,
    history: History,
    trace: sieve.Trace,
    edition: Edition,
    comparison: sieve.Comparison,
    operation: Operation,
) -> HyperchartError:
    explanation = explanation_of(run_id, history, trace, edition, comparison)
    lines = ["the chart was edited in a way that touches finished work", *explanation_lines(explanation)]
    if operation != "edit":
        flags = "--pinned" if explanation.counts["broken"] else "--keep-stale or --pinned"
        lines.append(f"or repeat this {operation} with {flags}")
    return HyperchartError(
        "CHART_BROKEN" if explanation.counts["broken"] else "CHART_STALE", "\n".join(lines)
    )


def _visits(trace: sieve.Trace, paths: Sequence[str]) -> dict[str, list[int]]:
    """The steps of each path's latest visit. A path with no instance keys means every instance."""
    found = trace.latest_visits(set(paths))
    if missing := [path for path in paths if path not in found]:
        known = dict.fromkeys(around.path for frame in set(trace.frames) for around in frame.lineage())
        for path in missing:
            if not path or not (instances := {other for other in known if static_path(other) == path}):
                if static_path(path) in trace.program.nodes and (
                    path == static_path(path) or path in trace.run.frames
                ):
                    raise HyperchartError(
                        "UNKNOWN_PATH", f"'{path}' has not run, so there is nothing to go back to"
                    )
                raise unknown_path(path, sorted(filter(None, known)), "state that has run")
            found |= trace.latest_visits(instances)
    return found


def _existing(seq: int, history: History) -> int:
    if not 1 <= seq <= history.seq:
        raise HyperchartError("UNKNOWN_FACT_ID", f"there is no fact {seq}; `hyperchart log` lists their ids")
    return seq


def _cut_from(draft: Draft, first: int) -> None:
    draft.cut([step.seq for step in draft.steps if step.seq >= first], hold=False)


def _going_back(
    operation: Literal["rewind", "fork"], draft: Draft, then: History, latest: History, target: str
) -> facts.Revised:
    """The revision that makes the run what it was `then`, less what the draft sets aside."""
    since = [(then.seq + 1, latest.seq)] if latest.seq > then.seq else []
    return facts.Revised(
        seq=0,
        at=0,
        operation=operation,
        targets=(target,),
        pin=None if then.pins[-1][0] == latest.pins[-1][0] else then.pin,
        voided=joined([*then.voided, *draft.voided(), *since]),
        kept=then.kept,
    )


def _plan(
    engine: Engine,
    run_id: str,
    operation: str,
    trace: sieve.Trace,
    reasons: dict[int, Why],
    adopted: tuple[Change, ...],
) -> Plan:
    spent = (
        fact for fact in engine.store.read(run_id, kinds=(facts.Spent,)) if isinstance(fact, facts.Spent)
    )
    return plan_of(operation, trace.steps, spent, reasons, adopted)


def _move(
    engine: Engine, run_id: str, parent: str, history: History, draft: Draft, workdir: Path | None
) -> list[facts.Fact]:
    """The facts that give a run its own place and keys. A new folder gets the run's artifacts."""
    saved: tuple[SavedFile, ...] = ()
    if workdir is not None:
        history.workdir, history.host = str(absolute(workdir)), this_host()
        try:
            os.makedirs(history.workdir, exist_ok=True)
        except OSError as error:
            raise HyperchartError("WORKDIR_MISSING", f"cannot make {workdir}: {error.strerror}") from None
        saved = _restore(engine, run_id, history, draft, {}, everything=True)
    salt = os.urandom(12).hex()
    forked = facts.Forked(seq=0, at=0, parent=parent, workdir=history.workdir, host=history.host, salt=salt)
    return [forked, *_notes(saved)]


def _restore(
    engine: Engine,
    run_id: str,
    history: History,
    draft: Draft,
    later: dict[str, facts.Pinned],
    *,
    everything: bool,
) -> tuple[SavedFile, ...]:
    """Make files follow the history. One that only voided work wrote stays, for that work to replace."""
    workdir, files = Path(history.workdir), engine.files(run_id)
    if not workdir.is_dir() or history.started.commit is not None:
        return ()
    kept, voided = draft.artifacts()
    voided |= later
    wanted = {path: pinned for path, pinned in voided.items() if os.path.lexists(workdir / path)}
    wanted |= {path: pinned for path, pinned in kept.items() if everything or path in voided}
    saved = []
    for pinned in wanted.values():
        try:
            if saved_as := restore(pinned, workdir, files):
                saved.append(SavedFile(pinned.path, saved_as))
        except ActionFault as fault:
            raise HyperchartError(fault.failure.code, fault.failure.message) from None
        except HyperchartError as error:
            # Redoing a state is the way to mend its lost artifact, so that loss must not stand in the way.
            if error.code not in ("BLOB_MISSING", "BLOB_DAMAGED") or pinned.path not in voided:
                raise
    return tuple(saved)


def _notes(saved: Sequence[SavedFile]) -> list[facts.Fact]:
    return [facts.FileSaved(seq=0, at=0, file=each.file, saved_as=each.saved_as) for each in saved]


def _numbered(last: int, new: Sequence[facts.Fact]) -> list[facts.Fact]:
    return [structs.replace(fact, seq=seq, at=now()) for seq, fact in enumerate(new, last + 1)]
