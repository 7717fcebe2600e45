"""`export` and `import`."""

from pathlib import Path

import click

from hyperchart._cli import console
from hyperchart._cli.driving import Manner, carry_out
from hyperchart._service.client import Client
from hyperchart._service.requests import Import


@click.command()
@click.argument("run")
@click.argument("file", type=Path)
@console.json_option
def export(run: str, file: Path, as_json: bool) -> None:
    """Write RUN to the archive FILE, with its journal, chart, artifacts and transcripts."""
    with Client.open() as client:
        run_id = client.resolve(run, prefix=True)
        client.export(run_id, file)
    exported = {"run_id": run_id, "file": str(file.resolve())}
    console.print_result(as_json, exported, [f"exported {run_id} to {file}"])


@click.command("import")
@click.argument("file")
@click.option("--run-id", metavar="ID", help="Give the run this id in place of its own.")
@click.option("--workdir", metavar="DIR", help="The run's working directory from now on.")
@console.json_option
def import_(file: str, run_id: str | None, workdir: str | None, as_json: bool) -> None:
    """Add the run in the archive FILE. Nothing in it is run."""
    with Client.open() as client:
        carry_out(client, Import(file=file, run_id=run_id, workdir=workdir), Manner(as_json=as_json))
