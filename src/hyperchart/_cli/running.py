"""`run`, `respond` and `restart`."""

from pathlib import Path

import click
from msgspec import UNSET

from hyperchart._cli import console
from hyperchart._cli.arguments import json_in, likely_typos, run_arguments
from hyperchart._cli.driving import Driving, driving_options, finish
from hyperchart._machine.gates import Edits
from hyperchart._runtime import operations
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise.plans import SavedFile, saved_lines
from hyperchart._runtime.run.versions import load_chart
from hyperchart._service.charts import ChartFiles
from hyperchart._settings import load_settings


@click.command()
@click.argument("file")
@click.option("--arg", "pairs", multiple=True, metavar="NAME=VALUE", help="One argument of the chart.")
@click.option("--args-json", metavar="JSON", help="Arguments, as an object.")
@click.option("--args-file", type=Path, metavar="FILE", help="Arguments, from a YAML or JSON file.")
@click.option("--run-id", metavar="ID", help="The new run's id. One in use is refused.")
@driving_options
def run(
    file: str,
    pairs: tuple[str, ...],
    args_json: str | None,
    args_file: Path | None,
    run_id: str | None,
    how: Driving,
) -> int:
    """Check the chart in FILE, then run it."""
    from hyperchart._chart.source import ChartError
    from hyperchart._compiler import check
    from hyperchart._loading.charts import load

    settings = load_settings()
    source = load(file, project=settings.project)
    checked = check(source)
    if checked.program is None:
        raise ChartError([each for each in checked.diagnostics if each.severity == "error"])
    if checked.diagnostics:
        from hyperchart._cli.diagnostics import diagnostic_lines

        console.note(*diagnostic_lines(checked.diagnostics))
    how.check_answers(checked.program)
    args = run_arguments(checked.program.chart, pairs, args_json, args_file)
    console.note(*likely_typos(checked.program.chart, args))
    edition = load_chart(source, settings, checked.program)
    with Engine(settings) as engine:
        return finish(operations.start(engine, edition, args, run_id=run_id, options=how.options), how)


@click.command()
@click.argument("run")
@click.argument("seq_id", type=click.IntRange(0, 2**62))
@click.argument("event")
@click.option("--output-json", metavar="JSON", help="The answer's output.")
@click.option(
    "--edits",
    type=click.Choice(["keep", "discard"]),
    help="If files under review have changed: go on with them, or save them and go on with the run's.",
)
@driving_options
def respond(
    run: str, seq_id: int, event: str, output_json: str | None, edits: Edits | None, how: Driving
) -> int:
    """Answer the gate SEQ_ID of RUN with EVENT, and continue the run unless it has a driver."""
    output = UNSET if output_json is None else json_in(output_json, "--output-json", "INVALID_ANSWER")
    with Engine() as engine:
        run_id = engine.store.resolve(run, prefix=True)
        how.check_answers_of(engine, run_id, edited=False)
        saved: list[SavedFile] = []
        try:
            outcome = operations.respond(
                engine,
                run_id,
                seq_id,
                event,
                output,
                edits=edits,
                on_saved=saved.append,
                options=how.options,
                drive=not how.temporal,
            )
        finally:
            console.note(*saved_lines(saved))
        return finish(outcome, how, {"saved": saved} if saved else None)


@click.command()
@click.argument("run")
@driving_options
def restart(run: str, how: Driving) -> int:
    """Start a new run of RUN's chart, with the same arguments."""
    with Engine() as engine:
        run_id = engine.store.resolve(run, prefix=True)
        how.check_answers_of(engine, run_id, edited=True)
        return finish(
            operations.restart(engine, run_id, ChartFiles(engine.settings).current, options=how.options), how
        )
