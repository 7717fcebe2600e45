"""`resume`, `explain`, `retry`, `redo`, `rewind` and `fork`.

Each option is named as the field of the request that it gives.
"""

from pathlib import Path
from typing import Any

import click

from hyperchart._cli import console
from hyperchart._cli.arguments import argument_options, run_arguments
from hyperchart._cli.driving import Manner, act_on, carry_out, driving_options
from hyperchart._runtime.revise.explain import explanation_lines
from hyperchart._service import queries, requests
from hyperchart._service.charts import ChartFiles
from hyperchart._service.client import Client

_SEQ_ID = click.IntRange(0, 2**62)
_plan_options = console.options(
    click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing."),
    click.option(
        "--planned-at", type=_SEQ_ID, metavar="SEQ_ID", help="Refuse if the run has moved on since that plan."
    ),
)
_edit_options = console.options(
    click.option("--keep-stale", is_flag=True, help="Keep finished work that an edit made stale."),
    click.option("--pinned", is_flag=True, help="Ignore edits: use the chart that the run pinned."),
)


@click.command()
@click.argument("run")
@click.option("--workdir", metavar="DIR", help="A new folder for the run, which gets its artifacts.")
@_edit_options
@driving_options
def resume(run: str, how: Manner, **given: Any) -> int:
    """Continue RUN after a crash, stop or pause, with its chart file as it is now."""
    return act_on(run, requests.Resume, how, **given)


@click.command()
@click.argument("run")
@console.json_option
def explain(run: str, as_json: bool) -> int:
    """Show how RUN's chart file, as it is now, fits its journal. Exits 1 if `resume` needs a decision."""
    with Client.open() as client:
        run_id = client.resolve(run, prefix=True)
    explanation = queries.explain(run_id, client.settings)
    console.print_result(as_json, explanation, explanation_lines(explanation))
    return 0 if explanation.compatible else 1


@click.command()
@click.argument("run")
@_plan_options
@_edit_options
@driving_options
def retry(run: str, how: Manner, **given: Any) -> int:
    """Run the failed actions and failed items of RUN again, and what depends on them."""
    return act_on(run, requests.Retry, how, **given)


@click.command()
@click.argument("run")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--stale", is_flag=True, help="Redo all finished work that an edit has changed.")
@argument_options
@_plan_options
@_edit_options
@driving_options
def redo(
    run: str, pairs: tuple[str, ...], args_json: str | None, args_file: Path | None, how: Manner, **given: Any
) -> int:
    """Run the latest visit of each PATH in RUN again, and what depends on it.

    A PATH is a state, such as review, or a part of a map, such as 'modules#7' or 'modules#7.fix'.
    With no key, as in modules.fix, it means that state in every item.

    Arguments that are given replace those of the run, and what read a changed value runs again.
    """
    if not pairs and args_json is None and args_file is None:
        return act_on(run, requests.Redo, how, **given)
    with Client.open() as client:
        run_id, charts = client.resolve(run, prefix=True), ChartFiles(client.settings)
        chart = charts.of_run(client.engine, run_id, pinned=given["pinned"]).chart
        args = run_arguments(chart, pairs, args_json, args_file)
        return carry_out(client, requests.Redo(run_id=run_id, args=args, **given, **how.options), how, charts)


@click.command()
@click.argument("run")
@click.option("--before", metavar="PATH", help="To just before the latest visit of this state.")
@click.option("--to", type=_SEQ_ID, metavar="SEQ_ID", help="To the run as it was just after this fact.")
@click.option("--to-compatible", is_flag=True, help="To before the first fact that an edit does not fit.")
@_plan_options
@console.json_option
def rewind(run: str, as_json: bool, **given: Any) -> int:
    """Move RUN back and leave it stopped. Nothing is deleted, and no outside effect is undone."""
    return act_on(run, requests.Rewind, Manner(as_json=as_json), **given)


@click.command()
@click.argument("run")
@click.option("--to", type=_SEQ_ID, metavar="SEQ_ID", help="Share the history only up to this fact.")
@click.option("--run-id", "new_id", metavar="ID", help="The new run's id. One in use is refused.")
@click.option("--workdir", metavar="DIR", help="A folder of its own, which gets its artifacts.")
@console.json_option
def fork(run: str, as_json: bool, **given: Any) -> int:
    """Make a new, stopped run that shares RUN's history so far."""
    return act_on(run, requests.Fork, Manner(as_json=as_json), **given)
