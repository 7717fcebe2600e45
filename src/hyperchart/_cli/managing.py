"""`stop`, `steer`, `delete`, `export` and `import`."""

import sys
from pathlib import Path

import click

from hyperchart._cli import console, report
from hyperchart._errors import HyperchartError
from hyperchart._runtime import operations
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.summary import summary_of


@click.command()
@click.argument("run")
@console.json_option
def stop(run: str, as_json: bool) -> None:
    """Stop RUN so that it can be resumed, and wait until its processes are gone."""
    with Engine() as engine:
        report.print_run(operations.stop(engine, engine.store.resolve(run)), as_json)


@click.command()
@click.argument("run")
@click.argument("path")
@click.argument("message")
@console.json_option
def steer(run: str, path: str, message: str, as_json: bool) -> None:
    """Send MESSAGE to the agent that is at work at PATH in RUN."""
    with Engine() as engine:
        summary = operations.steer(engine, engine.store.resolve(run), path, message)
    if as_json:
        report.print_run(summary, as_json)
    else:
        console.print_lines([f"sent to {path} in {summary.run_id}"])


@click.command()
@click.argument("run")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@console.json_option
def delete(run: str, yes: bool, as_json: bool) -> None:
    """Remove RUN for good, with its facts, transcripts and stored artifacts."""
    with Engine() as engine:
        run_id = engine.store.resolve(run)
        _require_idle(engine, run_id)
        if not yes:
            _confirm(run_id)
        operations.delete(engine, run_id)
    if as_json:
        console.print_json({"run_id": run_id, "deleted": True})
    else:
        console.print_lines([f"deleted {run_id}"])


def _confirm(run_id: str) -> None:
    if not console.can_ask():
        raise HyperchartError(
            "NOT_CONFIRMED", f"deleting '{run_id}' cannot be undone; to go ahead, add --yes"
        )
    sys.stderr.write(f"Delete {run_id} for good? [y/N] ")
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise HyperchartError("NOT_CONFIRMED", f"'{run_id}' was kept")


def _require_idle(engine: Engine, run_id: str) -> None:
    if driver := engine.store.record(run_id).driver:
        raise HyperchartError(
            "RUN_BUSY", f"'{run_id}' is driven by {driver}; first: hyperchart stop {run_id}"
        )


@click.command()
@click.argument("run")
@click.argument("file", type=Path)
@console.json_option
def export(run: str, file: Path, as_json: bool) -> None:
    """Write RUN to the archive FILE, with its journal, chart, artifacts and transcripts."""
    from hyperchart._journal.archive import export_run

    with Engine() as engine:
        run_id = engine.store.resolve(run)
        _require_idle(engine, run_id)
        export_run(engine.store, engine.files(run_id), run_id, file)
    if as_json:
        console.print_json({"run_id": run_id, "file": str(file.resolve())})
    else:
        console.print_lines([f"exported {run_id} to {file}"])


@click.command("import")
@click.argument("file", type=Path)
@click.option("--run-id", metavar="ID", help="Give the run this id in place of its own.")
@click.option(
    "--workdir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The run's working directory from now on.",
)
@console.json_option
def import_(file: Path, run_id: str | None, workdir: Path | None, as_json: bool) -> None:
    """Add the run in the archive FILE. Nothing in it is run."""
    from hyperchart._journal.archive import import_run

    with Engine() as engine:
        run_id = import_run(engine.store, engine.files, file, run_id=run_id)
        try:
            if workdir is None:
                summary = summary_of(engine, run_id)
            else:
                from hyperchart._runtime.recovery import relocate

                summary = relocate(engine, run_id, workdir)
        except HyperchartError:
            operations.delete(engine, run_id)  # A refusal changes nothing.
            raise
        report.print_run(summary, as_json)
