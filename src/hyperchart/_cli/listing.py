"""`runs`, `gates`, `status` and `cost`."""

from collections.abc import Iterator

import click
from msgspec import structs

from hyperchart._cli import console, report, words
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.summary import Summary, summaries, summary_of
from hyperchart._runtime.views.advice import respond_command


@click.command()
@console.json_option
def runs(as_json: bool) -> None:
    """List the runs, newest first."""
    with Engine() as engine:
        found = summaries(engine)
    if as_json:
        console.print_json({"runs": found})
    elif found:
        console.print_lines(
            words.table([("RUN", "CHART", "STATUS", "STARTED", "COST", ""), *map(_run_row, found)])
        )
    else:
        console.note(f"there are no runs in {'the store' if engine.settings.store else engine.settings.home}")


def _run_row(summary: Summary) -> tuple[str, ...]:
    remarks = []
    if error := summary.error:
        remarks.append(f"{error.code} at {error.path}" if error.path else error.code)
    for entries, noun in ((summary.gates, "gate"), (summary.failed_items, "failed item")):
        if entries:
            remarks.append(words.count(len(entries), noun))
    usage = summary.usage
    return (
        summary.run_id,
        console.safe(words.clip(summary.chart, 40)),
        summary.status,
        words.moment(summary.created_at) if summary.created_at else "-",
        words.dollars(usage.cost_usd) if any(structs.astuple(usage)) else "-",
        ", ".join(remarks),
    )


@click.command()
@console.json_option
def gates(as_json: bool) -> None:
    """List the open gates of all runs."""
    with Engine() as engine:
        asking = [summary for summary in summaries(engine) if summary.gates]
    if as_json:
        found = [
            {"run_id": summary.run_id, "chart": summary.chart, **structs.asdict(gate)}
            for summary in asking
            for gate in summary.gates
        ]
        console.print_json({"gates": found})
    elif asking:
        console.print_lines(line for summary in asking for line in _gate_lines(summary))
    else:
        console.note("no gate is open")


def _gate_lines(summary: Summary) -> Iterator[str]:
    for gate in summary.gates:
        question, *details = report.gate_lines(gate)
        yield f"{summary.run_id}: {question}"
        yield from details
        yield f"  next: {respond_command(summary.run_id, gate)}"


@click.command()
@click.argument("run")
@console.json_option
def status(run: str, as_json: bool) -> None:
    """Show where RUN is, why, what it has cost, and the command to type next."""
    with Engine() as engine:
        report.print_run(summary_of(engine, engine.store.resolve(run)), as_json)
