"""`export` and `import`."""

from pathlib import Path

import click

from hyperchart._cli import console, report
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise import transfer
from hyperchart._runtime.revise.plans import saved_lines


@click.command()
@click.argument("run")
@click.argument("file", type=Path)
@console.json_option
def export(run: str, file: Path, as_json: bool) -> None:
    """Write RUN to the archive FILE, with its journal, chart, artifacts and transcripts."""
    with Engine() as engine:
        run_id = engine.store.resolve(run, prefix=True)
        transfer.export_run(engine, run_id, file)
    if as_json:
        console.print_json({"run_id": run_id, "file": str(file.resolve())})
    else:
        console.print_lines([f"exported {run_id} to {file}"])


@click.command("import")
@click.argument("file", type=Path)
@click.option("--run-id", metavar="ID", help="Give the run this id in place of its own.")
@click.option("--workdir", type=Path, metavar="DIR", help="The run's working directory from now on.")
@console.json_option
def import_(file: Path, run_id: str | None, workdir: Path | None, as_json: bool) -> None:
    """Add the run in the archive FILE. Nothing in it is run."""
    with Engine() as engine:
        summary, saved = transfer.import_run(engine, file, run_id=run_id, workdir=workdir)
    console.note(*saved_lines(saved))
    report.print_run(summary, as_json)
