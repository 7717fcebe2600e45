"""Resume, retry, redo, rewind and fork.

Each works out its revision first, and then writes it in one transaction, so a kill leaves the run as it
was before or as it is after.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from msgspec import structs

from hyperchart._actions.contracts import Types
from hyperchart._actions.files import baselines
from hyperchart._errors import HyperchartError
from hyperchart._journal.base import new_run_id
from hyperchart._journal.blobs import ownership
from hyperchart._journal.store import Lease
from hyperchart._machine import facts, review
from hyperchart._machine.history import History, joined
from hyperchart._machine.revision import kept_items, retries, targets
from hyperchart._machine.revision.builder import RevisionBuilder
from hyperchart._machine.revision.compatibility import Comparison
from hyperchart._machine.revision.replay import Trace, reusable_invocations
from hyperchart._machine.state import RunState
from hyperchart._program import StatePath
from hyperchart._runtime.engine import Engine, this_user
from hyperchart._runtime.operations import NO_OPTIONS, check_agents
from hyperchart._runtime.paths import unknown_path
from hyperchart._runtime.revise import arguments, earlier_files, kept_results, moving, restore
from hyperchart._runtime.revise.agreement import NO_AGREEMENT, Agreement, for_agreement
from hyperchart._runtime.revise.changes import changes_between
from hyperchart._runtime.revise.explain import Explanation, compared, explanation_lines, explanation_of
from hyperchart._runtime.revise.going_back import plan_going_back
from hyperchart._runtime.revise.plans import Plan, SavedFile, Why, plan_of
from hyperchart._runtime.run.file_edits import may_be_outdated
from hyperchart._runtime.run.leased_run import LeasedRun, lease_run, merged_options, require_workdir
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Spend, Summary, only_waits, summary_of
from hyperchart._runtime.run.versions import ChartOf, LoadedChart, is_edit
from hyperchart._runtime.run.worktrees import (
    align_worktrees,
    blocking,
    check_fork,
    hand_over_branch,
    require_base,
    require_branch_unused,
)
from hyperchart._values import Json

Edits: TypeAlias = Literal["refuse", "keep", "deploy", "pinned"]
"""What to do if finished work is stale or skipped. `deploy` is `keep` with no person to ask, so it refuses
what would run finished work again. `pinned` does not look at the chart's file at all."""
Operation: TypeAlias = Literal["edit", "retry", "redo"]
Selection: TypeAlias = Callable[[History, Trace], dict[str, list[int]]]


class Revision(NamedTuple):
    plan: Plan | None
    outcome: LeasedRun | Summary


class Terms(NamedTuple):
    """How a run is to go on."""

    chart_of: ChartOf
    edits: Edits = "refuse"
    options: facts.RunOptions | None = None
    """None if it is only revised, so that one that is stopped stays so."""
    workdir: moving.Workdir | None = None
    dry_run: bool = False
    planned_at: int | None = None
    args: dict[str, Json] | None = None
    """For a redo: the arguments to change."""
    agreed: Agreement = NO_AGREEMENT
    unset: Sequence[str] = ()
    """The options that the run is to have no longer."""

    def options_after(self, old: facts.RunOptions) -> facts.RunOptions:
        """The options of a run that had the `old` ones."""
        return merged_options(structs.replace(old, **dict.fromkeys(self.unset)), self.options or NO_OPTIONS)


def resume(engine: Engine, run_id: str, terms: Terms) -> Revision:
    """Go on under the chart as it is now."""
    with lease_idle_run(engine, run_id, dry_run=terms.dry_run, planned_at=terms.planned_at) as lease:
        replay = Replay(engine.store, run_id)
        history, edits, workdir = replay.history, terms.edits, terms.workdir
        along = workdir and restore.moved_along(history.pin, history.workdir, str(workdir.path.resolve()))
        loaded = terms.chart_of(along or history.pin, replay.program)
        terms.agreed.require_chart(run_id, loaded.pin)
        is_edited = edits != "pinned" and is_edit(history.pin, loaded.pin)
        if is_edited or (edits == "keep" and history.undecided):
            return _revise(engine, lease, replay, loaded, terms)
        run, files = replay.projection(lease), engine.files(run_id)
        if edits != "pinned" and may_be_outdated(history, files, loaded.pin.directory):
            whole = Replay(engine.store, run_id)
            if compared(whole.history, whole.trace(), loaded, files).marks:
                return _revise(engine, lease, Replay(engine.store, run_id), loaded, terms)
        plan = Plan(operation="edit", keep=(), run=(), usage=Spend())
        if lease is None:
            return Revision(for_agreement(plan, loaded.pin), summary_of(engine, run_id, (history, run)))
        terms.agreed.require_plan(run_id, plan)
        return Revision(None, _as_it_is(engine, lease, replay.history, run, loaded, terms))


def adopt(engine: Engine, lease: Lease, chart: LoadedChart, terms: Terms) -> LeasedRun:
    """Put a run that is leased already under an edited chart."""
    _, run = _revise(engine, lease, Replay(engine.store, lease.run_id), chart, terms)
    assert isinstance(run, LeasedRun)
    return run


def retry(engine: Engine, run_id: str, terms: Terms) -> Revision:
    def failures(history: History, trace: Trace) -> dict[str, list[int]]:
        found, ended = targets.failures(trace), trace.run.ended
        cut_short = history.revised and history.revised.operation == "retry" and not only_waits(trace.run)
        if not found and not (ended.error if ended else cut_short or trace.run.fault):
            hint = (
                f"to run something again: hyperchart redo {run_id} PATH"
                if ended
                else f"to go on: hyperchart resume {run_id}"
            )
            raise HyperchartError("NOTHING_TO_RETRY", f"nothing in '{run_id}' has failed; {hint}")
        return found

    return _run_again(engine, run_id, "retry", failures, terms)


def redo(engine: Engine, run_id: str, terms: Terms, paths: Sequence[str], *, stale: bool) -> Revision:
    if not paths and not stale and not terms.args:
        raise HyperchartError(
            "NOTHING_TO_REDO",
            "name the states to redo, or give --stale for all that were edited, or --arg for a new argument",
        )

    def visits(history: History, trace: Trace) -> dict[str, list[int]]:
        # What the last redo set aside, and has not yet begun again, is not cut a second time.
        last = history.revised if history.revised and history.revised.operation == "redo" else None
        if last is None or trace.run.ended:
            return _visits(trace, paths)
        found = _visits(trace, paths, set_aside=last.targets).items()
        return {path: seqs for path, seqs in found if path not in last.targets or seqs[-1] > last.seq}

    return _run_again(engine, run_id, "redo", visits, terms, stale)


def _run_again(
    engine: Engine, run_id: str, operation: Operation, select: Selection, terms: Terms, stale: bool = False
) -> Revision:
    with lease_idle_run(engine, run_id, dry_run=terms.dry_run, planned_at=terms.planned_at) as lease:
        replay = Replay(engine.store, run_id)
        if lease:
            require_branch_unused(engine, run_id, replay.history)
        loaded = terms.chart_of(replay.history.pin, replay.program)
        terms.agreed.require_chart(run_id, loaded.pin)
        return _revise(engine, lease, replay, loaded, terms, operation, select, stale)


def rewind(
    engine: Engine, run_id: str, terms: Terms, *, before: str | None, to: int | None, to_compatible: bool
) -> Revision:
    """Go back to the run as it was at the fact `to`, or to just before a state or the first mismatch."""
    if (before is not None) + (to is not None) + to_compatible != 1:
        raise HyperchartError(
            "INVALID_REWIND", "say where to, with one of --before PATH, --to SEQ_ID and --to-compatible"
        )
    with lease_idle_run(engine, run_id, dry_run=terms.dry_run, planned_at=terms.planned_at) as lease:
        current = Replay(engine.store, run_id)
        trace = current.trace()
        then, draft = current.history, RevisionBuilder(trace)
        if to is not None:
            past = Replay(engine.store, run_id, until=_existing(to, current.history))
            then, draft = past.history, RevisionBuilder(past.trace())
        elif before is not None:
            again = then.revised.targets if then.revised and then.revised.operation == "rewind" else ()
            if found := _visits(trace, [before], set_aside=again):
                _cut_from(draft, min(seqs[0] for seqs in found.values()))
        else:
            loaded = terms.chart_of(current.history.pin, current.program)
            if marks := compared(then, trace, loaded, engine.files(run_id)).marks:
                _cut_from(draft, min(marks))
        draft.finish(afresh=True)
        remaining = {step.seq for step in draft.steps}
        set_aside = {step.seq for step in trace.steps} - remaining
        revived = [step for step in draft.steps if current.history.is_void(step.seq)]
        undone = earlier_files.without(trace, set_aside, engine.files(run_id))
        contents = {**earlier_files.pins_in(draft.steps), **undone, **earlier_files.pins_in(revived)}
        unkept = [*review.edits_in(step for step in trace.steps if step.seq in set_aside)]
        plan = plan_going_back(engine, run_id, "rewind", draft, trace, to)
        restorer = restore.Restorer(engine, run_id, current.history)
        changed_args = arguments.changes(current.history.args, then.args)
        plan = structs.replace(plan, args=changed_args, to_save=restorer.would_save(contents, unkept))
        if lease is None:
            return Revision(for_agreement(plan), summary_of(engine, run_id, (current.history, trace.run)))
        terms.agreed.require_plan(run_id, plan)
        require_branch_unused(engine, run_id, current.history)
        target = before or (f"fact {to}" if to else "what is compatible")
        revised = _going_back("rewind", draft, then, current.history, target)
        saved = restorer.restore(contents, redone=undone, edits=unkept)
        where = f"before '{before}'" if before else f"to {target}"
        stopped = facts.Stopped(
            seq=0, at=0, code="REWOUND", message=f"it was rewound {where} by {this_user()}"
        )
        lease.append(restore.numbered(current.history.seq, [*restore.saved_facts(saved), revised, stopped]))
        return Revision(structs.replace(plan, saved=saved, to_save=()), _put_down(engine, lease))


def fork(
    engine: Engine,
    run_id: str,
    *,
    to: int | None = None,
    new_id: str | None = None,
    workdir: Path | None = None,
    dry_run: bool = False,
    planned_at: int | None = None,
) -> Revision:
    """A new, stopped run with this one's history up to the fact `to`, or all of it."""
    with lease_idle_run(engine, run_id, dry_run=True):
        replay = Replay(engine.store, run_id, until=to if to is None else max(to, 1))
        history, draft = replay.history, RevisionBuilder(replay.trace())
    _require_unchanged(engine, run_id, planned_at)  # A fork takes no lease, so only now is it sure.
    if to is not None:
        _existing(to, history)
    draft.finish(afresh=True)
    whole = draft.before if to is None else Replay(engine.store, run_id).trace()
    plan = plan_going_back(engine, run_id, "fork", draft, whole, to)
    if dry_run:
        return Revision(plan, summary_of(engine, run_id))
    chart_id = draft.program.chart.id
    generated_id = new_run_id(chart_id) if new_id is None else ""
    new_id = generated_id if new_id is None else new_id
    files = engine.files(new_id)
    check_fork(new_id, history, workdir)
    saved: tuple[SavedFile, ...] = ()
    kept = earlier_files.pins_in(draft.steps)
    left_out = {step.seq for step in whole.steps} - {step.seq for step in draft.steps}
    originals = {
        path: content
        for path, content in earlier_files.without(whole, left_out, engine.files(run_id)).items()
        if isinstance(content, baselines.Baseline) and path not in kept
    }

    def contents() -> Iterator[facts.Fact]:
        nonlocal saved
        files.copy_from(engine.files(run_id), upto=history.seq)
        if originals:
            baselines.record_fork(files, originals)
        found = {path: each for path, each in originals.items() if each.found and not each.foreign}
        restorer = restore.Restorer(engine, new_id, history)
        moved, saved = restorer.move(run_id, {**found, **kept}, workdir, generated_id)
        yield from engine.store.read(run_id, until=history.seq)
        message = f"it was forked from '{run_id}' and not yet resumed"
        stopped = facts.Stopped(seq=0, at=0, code="FORKED", message=message)
        revised = _going_back("fork", draft, history, history, f"fact {history.seq}")
        yield from restore.numbered(history.seq, [revised, *history.later_moves, *moved, stopped])

    lease = ownership.create_run(engine.store, files, chart_id, contents())
    return Revision(structs.replace(plan, saved=saved, to_save=()), _put_down(engine, lease))


def _put_down(engine: Engine, lease: Lease) -> Summary:
    leased = LeasedRun.load(engine, lease)
    if error := align_worktrees(engine, lease.run_id, leased.history, leased.run.program):
        leased.note(facts.Stopped, code=error.code, message=error.message)
    return leased.park()


@contextmanager
def lease_idle_run(
    engine: Engine, run_id: str, *, dry_run: bool = False, planned_at: int | None = None
) -> Iterator[Lease | None]:
    """Take a run that is not live, and journal the answers that wait for it. A dry run takes nothing."""
    if driver := engine.store.record(run_id).driver:
        raise HyperchartError(
            "RUN_BUSY", f"'{run_id}' is being driven by {driver}; wait for it, or: hyperchart stop {run_id}"
        )
    if dry_run:
        yield None
        return
    with lease_run(engine, run_id) as lease:
        if lease.unread():
            leased = LeasedRun.load(engine, lease)
            leased.take_commands()
            leased.commit()
        _require_unchanged(engine, run_id, planned_at)
        yield lease


def _require_unchanged(engine: Engine, run_id: str, planned_at: int | None) -> None:
    """Taking the lease may itself record that the project has moved, which changes no plan."""
    if planned_at is not None and (
        planned_at > engine.store.length(run_id)
        or any(not isinstance(fact, facts.Moved) for fact in engine.store.read(run_id, after=planned_at))
    ):
        raise HyperchartError(
            "PLAN_OUTDATED", f"'{run_id}' has moved on since that plan; look at the new one"
        )


def _revise(
    engine: Engine,
    lease: Lease | None,
    replay: Replay,
    loaded: LoadedChart,
    terms: Terms,
    operation: Operation = "edit",
    select: Selection = lambda history, trace: {},
    redo_stale: bool = False,
) -> Revision:
    run_id, history, trace, edits = replay.run_id, replay.history, replay.trace(), terms.edits
    draft, chosen = RevisionBuilder(trace), select(history, trace)
    edited = edits != "pinned" and is_edit(history.pin, loaded.pin)
    args = arguments.edited(history.args, terms.args, trace.program, loaded) if terms.args else None
    files, restorer = engine.files(run_id), restore.Restorer(engine, run_id, history)
    outdated = edits != "pinned" and may_be_outdated(history, files, loaded.pin.directory)
    outages: list[facts.Failed] = []
    stale: set[str] = set()
    if operation == "retry" and (found := retries.provider_failures(trace, chosen)):
        changed = compared(history, trace, loaded, files).differing() if edited or outdated else ()
        chosen, outages = retries.narrow(trace, chosen, found, changed)
        draft.continued = {failure.invocation for failure in outages}
    if chosen:
        draft.cut([seq for seqs in chosen.values() for seq in seqs])
    if args is not None:
        draft.change_arguments(args, Types(lambda: Path(loaded.pin.directory)))
    if edited or outdated or redo_stale or (edits == "keep" and history.undecided):
        rest = draft.trace()
        comparison = compared(history, rest, loaded, files, strictly=edits == "keep")
        fits = {mark.fit for mark in comparison.marks.values()}
        keeps = edits == "keep" or (edits == "deploy" and not _repeats_work(rest, loaded, comparison))
        if "broken" in fits or (fits and not keeps and not redo_stale):
            raise _refusal(explanation_of(run_id, history, rest, loaded, comparison), operation)
        draft.adopt(loaded.program, comparison, redo_stale=redo_stale)
        if edits == "deploy":
            pairs = zip(rest.steps, rest.frames, strict=True)
            stale = {frame.node.path for step, frame in pairs if step.seq in comparison.fingerprints}
    run = draft.finish()
    kept_results.require_usable(run_id, run, sorted(stale), Path(loaded.pin.directory))
    # The winner of a race is among the restarted. Reused, it would cancel the target at once.
    reusable = reusable_invocations(trace, draft.dropped, draft.targets | draft.restarted)
    reasons: dict[int, Why] = dict.fromkeys(draft.dropped, "follows")
    offered = kept_items.offers(trace, draft.program, draft.dropped, draft.targets | draft.restarted)
    reasons |= dict.fromkeys((*reusable, *offered), "reusable")
    named = chosen if operation == "redo" else ()
    offered |= kept_items.standing(history.cached_results(), trace, draft.program, draft.dropped, named)
    at_work = {seq for seq, frame in run.invocations.items() if frame.waits_for not in ("gate", "signal")}
    reasons |= dict.fromkeys(draft.restarted | at_work, "unfinished")
    reasons |= dict.fromkeys(draft.targets, "target")
    outages = [failure for failure in outages if failure.invocation in run.invocations]
    reasons |= {failure.invocation: "continued" for failure in outages}
    adopted = tuple(changes_between(LoadedChart(history.pin, trace.program), loaded)) if edited else ()
    added, removed = draft.item_changes()
    plan = plan_of(engine.store, run_id, operation, trace.steps, reasons, removed)
    undone = earlier_files.without(trace, draft.dropped, files)
    unkept = [*review.edits_in(step for step in trace.steps if step.seq in draft.dropped)]
    changed_args, to_save = arguments.changes(history.args, draft.args), restorer.would_save(undone, unkept)
    plan = structs.replace(plan, adopted=adopted, added=tuple(added), args=changed_args, to_save=to_save)
    if lease is None:
        return Revision(for_agreement(plan, loaded.pin), summary_of(engine, run_id, (history, trace.run)))
    terms.agreed.require_plan(run_id, plan)
    if not (
        edited or args is not None or draft.dropped or draft.kept or (operation == "retry" and trace.ends)
    ):
        return Revision(plan, _as_it_is(engine, lease, history, trace.run, loaded, terms))
    options = terms.options_after(history.options)
    loaded.require_code(run)
    require_base(run_id, history, loaded.program)
    if operation == "edit":
        require_branch_unused(engine, run_id, history)
    check_agents(engine, loaded, options)
    moving.move(engine, lease, history, run, None if edited else loaded.pin, terms.workdir)
    require_workdir(run_id, history)
    saved = restorer.restore(undone, redone=undone, edits=unkept)
    revised = facts.Revised(
        seq=0,
        at=0,
        operation=operation,
        targets=(*chosen, *(("--stale",) if redo_stale else ())),
        pin=loaded.pin if edited else None,
        voided=joined(draft.voided()),
        kept=draft.kept,
        undecided=tuple(draft.kept) if edits == "deploy" else (),
        carried=draft.carried,
        items=draft.items,
        choices=draft.picks_in_place_of(history.choices),
        reusable=reusable,
        item_results=offered,
        args=args,
    )
    retried = [facts.Retried(seq=0, at=0, path=each.path, invocation=each.invocation) for each in outages]
    written = restore.numbered(history.seq, [*restore.saved_facts(saved), revised, *retried])
    history.revise(written, trace.steps)
    for fact in written:
        if isinstance(fact, facts.Retried):
            run.apply(fact)
    leased = LeasedRun(engine, lease, history, run, loaded)
    leased.machine.facts += written
    return Revision(structs.replace(plan, saved=saved, to_save=()), _go_on(leased, terms.options and options))


def _repeats_work(trace: Trace, chart: LoadedChart, comparison: Comparison) -> bool:
    """Whether finished work falls away and the run falls back with it, as behind a new or renamed state.

    If only states that the chart no longer has fall away, the run stays where it is.
    """
    skipped = {seq for seq, mark in comparison.marks.items() if mark.fit == "skipped"}
    pairs = list(zip(trace.steps, trace.frames, strict=True))
    return any(
        step.seq in skipped and isinstance(step, facts.ActionCompleted | facts.Enqueued | facts.SignalTaken)
        for step, _ in pairs
    ) and any(
        (step.seq in skipped or step.seq in comparison.superseded) and frame.node.path in chart.program.nodes
        for step, frame in pairs
        if not isinstance(step, facts.Chosen)
    )


def _as_it_is(
    engine: Engine, lease: Lease, history: History, run: RunState, loaded: LoadedChart, terms: Terms
) -> LeasedRun | Summary:
    if run.ended:
        if history.started.commit is not None:  # Its driver may have been killed as it cleared up.
            blocking(hand_over_branch(engine, lease.run_id, history, run))
        return LeasedRun(engine, lease, history, run).park()
    options = terms.options_after(history.options)
    check_agents(engine, loaded, options)
    moving.move(engine, lease, history, run, loaded.pin, terms.workdir)
    return _go_on(LeasedRun(engine, lease, history, run, loaded), options)


def _go_on(leased: LeasedRun, options: facts.RunOptions | None) -> LeasedRun:
    leased.prepare()
    if options:
        leased.go_on(options)
    leased.commit()
    return leased


def _refusal(explanation: Explanation, operation: Operation) -> HyperchartError:
    lines = ["the chart was edited in a way that touches finished work", *explanation_lines(explanation)]
    if operation != "edit":
        flags = "--pinned" if explanation.counts["broken"] else "--keep-stale or --pinned"
        lines.append(f"or repeat this {operation} with {flags}")
    return HyperchartError(
        "CHART_BROKEN" if explanation.counts["broken"] else "CHART_STALE", "\n".join(lines)
    )


def _visits(trace: Trace, paths: Sequence[str], set_aside: Sequence[str] = ()) -> dict[str, list[int]]:
    """The steps of each path's latest visit. A map with no key means each of its instances.

    One that is `set_aside` already may have none, so that a command that was cut short can be repeated.
    """
    found = targets.latest_visits(trace, set(filter(None, paths)))
    if not (missing := [path for path in paths if path not in found]):
        return found
    known = dict.fromkeys(frame.path for own in trace.frames for frame in own.lineage() if frame.path)
    gone = {*set_aside, *(StatePath(path).static for path in set_aside)}
    for path in missing:
        if instances := {other for other in known if StatePath(path).covers(other)}:
            found |= targets.latest_visits(trace, instances)
        elif path in gone:
            continue
        elif path and (path in trace.program.nodes or path in trace.run.frames):
            raise HyperchartError("UNKNOWN_PATH", f"'{path}' has not run, so there is nothing to go back to")
        else:
            raise unknown_path(path, known, "state that has run")
    return found


def _existing(seq: int, history: History) -> int:
    if not 1 <= seq <= history.seq:
        raise HyperchartError("UNKNOWN_FACT_ID", f"there is no fact {seq}; `hyperchart log` lists their ids")
    return seq


def _cut_from(draft: RevisionBuilder, first: int) -> None:
    draft.cut([step.seq for step in draft.steps if step.seq >= first], hold=False)


def _going_back(
    operation: Literal["rewind", "fork"], draft: RevisionBuilder, then: History, latest: History, target: str
) -> facts.Revised:
    """The revision that makes the run what it was `then`, less what the draft sets aside."""
    # The chart's file stays where it is now, even if the run has moved since.
    pin = moving.placed(then.pin, latest.pin)
    since = [(then.seq + 1, latest.seq)] if latest.seq > then.seq else []
    return facts.Revised(
        seq=0,
        at=0,
        operation=operation,
        targets=(target,),
        pin=None if then.pins[-1][0] == latest.pins[-1][0] else pin,
        voided=joined([*then.voided, *draft.voided(), *since]),
        kept=then.kept,
        undecided=tuple(sorted(then.undecided)),
        carried=then.carried,
        args=then.args if arguments.changes(latest.args, then.args) else None,
        items=then.items,
        choices=draft.picks_in_place_of(latest.choices),
    )
