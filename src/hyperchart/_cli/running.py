"""`run`, `respond`, `signal` and `restart`."""

from typing import Any

import click
from msgspec import UNSET

from hyperchart._cli import console
from hyperchart._cli.arguments import argument_options, run_arguments
from hyperchart._cli.driving import Manner, act_on, carry_out, driving_options
from hyperchart._machine.gates import Edits
from hyperchart._service.charts import ChartFiles
from hyperchart._service.client import Client
from hyperchart._service.files import json_in
from hyperchart._service.requests import Respond, Restart, Signal, Start


@click.command()
@click.argument("file")
@argument_options
@click.option("--run-id", metavar="ID", help="The new run's id. One in use is refused.")
@console.pairs_option("--tag", "tags", "NAME=VALUE", help="Text to find the run by.")
@driving_options
def run(file: str, run_id: str | None, tags: dict[str, str], how: Manner, **typed: Any) -> int:
    """Check the chart in FILE, then run it."""
    with Client.open() as client:
        charts = ChartFiles(client.settings)
        chart = charts.named(file).program.chart
        if charts.warnings:
            from hyperchart._cli.diagnostics import diagnostic_lines

            console.note(*diagnostic_lines(charts.warnings))
        args = run_arguments(chart, **typed)
        request = Start(chart=file, args=args, run_id=run_id, tags=tags, **how.options)
        return carry_out(client, request, how, charts)


@click.command()
@click.argument("run")
@click.argument("gate")
@click.argument("event")
@click.option("--output-json", metavar="JSON", help="The answer's output.")
@click.option(
    "--edits",
    type=click.Choice(["keep", "discard"]),
    help="If files under review have changed: go on with them, or save them and go on with the run's.",
)
@driving_options
def respond(
    run: str, gate: str, event: str, output_json: str | None, edits: Edits | None, how: Manner
) -> int:
    """Answer a GATE of RUN with EVENT, and continue the run unless it has a driver.

    GATE is the gate's id, or the path at which it is open now.
    """
    output = UNSET if output_json is None else json_in(output_json, "--output-json", "INVALID_ANSWER")
    return act_on(run, Respond, how, gate=gate, event=event, output=output, edits=edits)


@click.command()
@click.argument("run")
@click.argument("name")
@click.option("--output-json", metavar="JSON", help="The signal's payload.")
@click.option("--key", metavar="TEXT", help="Only a state that waits with this key takes it.")
@click.option("--id", metavar="TEXT", help="Names the signal, so that sending it again does nothing.")
@driving_options
def signal(run: str, name: str, output_json: str | None, key: str | None, id: str | None, how: Manner) -> int:
    """Send the signal NAME to RUN, and continue the run unless it has a driver or is stopped.

    The run keeps a signal that nothing can take yet.
    """
    output = UNSET if output_json is None else json_in(output_json, "--output-json", "INVALID_SIGNAL")
    return act_on(run, Signal, how, name=name, output=output, key=key, id=id)


@click.command()
@click.argument("run")
@driving_options
def restart(run: str, how: Manner) -> int:
    """Start a new run of RUN's chart, with the same arguments."""
    return act_on(run, Restart, how)
