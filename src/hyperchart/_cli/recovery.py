"""`resume`, `explain`, `retry`, `redo`, `rewind` and `fork`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from hyperchart._cli import console, report
from hyperchart._cli.driving import Driving, driving_options, finish
from hyperchart._errors import HyperchartError
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise import recovery
from hyperchart._runtime.revise.explain import explain as explain_run
from hyperchart._runtime.revise.explain import explanation_lines
from hyperchart._runtime.revise.plans import plan_lines
from hyperchart._runtime.run.summary import Summary
from hyperchart._runtime.run.versions import ChartOf, current_chart, pinned_chart

_SEQ_ID = click.IntRange(0, 2**62)
_dry_run_option = click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")


def _edit_options(command: Callable[..., int]) -> Callable[..., int]:
    keep = click.option("--keep-stale", is_flag=True, help="Keep finished work that an edit made stale.")
    pinned = click.option("--pinned", is_flag=True, help="Ignore edits: use the chart that the run pinned.")
    return keep(pinned(command))


def _edits(keep_stale: bool, pinned: bool) -> recovery.Edits:
    if keep_stale and pinned:
        raise HyperchartError(
            "USAGE", "--keep-stale adopts an edit and --pinned ignores it; give one of them"
        )
    return "keep" if keep_stale else "pinned" if pinned else "refuse"


def _resolve(engine: Engine, run: str, how: Driving, pinned: bool) -> str:
    run_id = engine.store.resolve(run, prefix=True)
    how.check_answers_of(engine, run_id, edited=not pinned)
    return run_id


def _announce(revision: recovery.Revision) -> dict[str, object]:
    """Print the plan before the work starts, and give what it adds to the run's JSON."""
    if revision.plan is None:
        return {}
    console.note(*plan_lines(revision.plan))
    return {"plan": revision.plan}


def _drive(revision: recovery.Revision, how: Driving, *, dry_run: bool = False) -> int:
    if dry_run:
        return _preview(revision, how.as_json)
    return finish(revision.outcome, how, _announce(revision))


def _preview(revision: recovery.Revision, as_json: bool) -> int:
    plan, summary = revision
    assert plan is not None and isinstance(summary, Summary)
    if as_json:
        report.print_run(summary, as_json, {"plan": plan})
    else:
        console.print_lines([*plan_lines(plan), "this was a dry run; nothing has changed"])
    return 0


def _leave_stopped(revision: recovery.Revision, as_json: bool) -> int:
    assert isinstance(revision.outcome, Summary)
    report.print_run(revision.outcome, as_json, _announce(revision))
    return 0


@click.command()
@click.argument("run")
@_edit_options
@driving_options
def resume(run: str, keep_stale: bool, pinned: bool, how: Driving) -> int:
    """Continue RUN after a crash, stop or pause, with its chart file as it is now."""
    edits = _edits(keep_stale, pinned)
    with Engine() as engine:
        run_id = _resolve(engine, run, how, pinned)
        return _drive(
            recovery.resume(engine, run_id, _chart_of(engine, pinned), edits=edits, options=how.options), how
        )


@click.command()
@click.argument("run")
@console.json_option
def explain(run: str, as_json: bool) -> int:
    """Show how RUN's chart file, as it is now, fits its journal. Exits 1 if `resume` needs a decision."""
    with Engine() as engine:
        explanation = explain_run(engine, engine.store.resolve(run, prefix=True), _chart_of(engine))
    if as_json:
        console.print_json(explanation)
    else:
        console.print_lines(explanation_lines(explanation))
    return 0 if explanation.compatible else 1


@click.command()
@click.argument("run")
@_dry_run_option
@_edit_options
@driving_options
def retry(run: str, dry_run: bool, keep_stale: bool, pinned: bool, how: Driving) -> int:
    """Run the failed actions and failed items of RUN again, and what depends on them."""
    edits = _edits(keep_stale, pinned)
    with Engine() as engine:
        run_id = _resolve(engine, run, how, pinned)
        revision = recovery.retry(
            engine, run_id, _chart_of(engine, pinned), edits=edits, options=how.options, dry_run=dry_run
        )
        return _drive(revision, how, dry_run=dry_run)


@click.command()
@click.argument("run")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--stale", is_flag=True, help="Redo all finished work that an edit has changed.")
@_dry_run_option
@_edit_options
@driving_options
def redo(
    run: str, paths: tuple[str, ...], stale: bool, dry_run: bool, keep_stale: bool, pinned: bool, how: Driving
) -> int:
    """Run the latest visit of each PATH in RUN again, and what depends on it.

    A PATH is a state, such as review, or a part of a map, such as 'modules#7' or 'modules#7.fix'.
    With no key, as in modules.fix, it means that state in every item.
    """
    edits = _edits(keep_stale, pinned)
    with Engine() as engine:
        run_id = _resolve(engine, run, how, pinned)
        revision = recovery.redo(
            engine,
            run_id,
            _chart_of(engine, pinned),
            paths,
            stale=stale,
            edits=edits,
            options=how.options,
            dry_run=dry_run,
        )
        return _drive(revision, how, dry_run=dry_run)


@click.command()
@click.argument("run")
@click.option("--before", metavar="PATH", help="To just before the latest visit of this state.")
@click.option("--to", type=_SEQ_ID, metavar="SEQ_ID", help="To the run as it was just after this fact.")
@click.option("--to-compatible", is_flag=True, help="To before the first fact that an edit does not fit.")
@_dry_run_option
@console.json_option
def rewind(
    run: str, before: str | None, to: int | None, to_compatible: bool, dry_run: bool, as_json: bool
) -> int:
    """Move RUN back and leave it stopped. Nothing is deleted, and no outside effect is undone."""
    with Engine() as engine:
        run_id = engine.store.resolve(run, prefix=True)
        revision = recovery.rewind(
            engine,
            run_id,
            _chart_of(engine),
            before=before,
            to=to,
            to_compatible=to_compatible,
            dry_run=dry_run,
        )
        return (_preview if dry_run else _leave_stopped)(revision, as_json)


@click.command()
@click.argument("run")
@click.option("--to", type=_SEQ_ID, metavar="SEQ_ID", help="Share the history only up to this fact.")
@click.option("--run-id", metavar="ID", help="The new run's id. One in use is refused.")
@click.option("--workdir", type=Path, metavar="DIR", help="A folder of its own, which gets its artifacts.")
@console.json_option
def fork(run: str, to: int | None, run_id: str | None, workdir: Path | None, as_json: bool) -> int:
    """Make a new, stopped run that shares RUN's history so far."""
    with Engine() as engine:
        revision = recovery.fork(
            engine, engine.store.resolve(run, prefix=True), to=to, new_id=run_id, workdir=workdir
        )
        return _leave_stopped(revision, as_json)


def _chart_of(engine: Engine, pinned: object = False) -> ChartOf:
    return pinned_chart if pinned else partial(current_chart, settings=engine.settings)
