"""`runs`, `gates`, `status` and `cost`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Unpack

import click
from msgspec import structs

from hyperchart._cli import console, formatting, report
from hyperchart._machine.gates import Gate
from hyperchart._runtime.run.summary import Summary
from hyperchart._runtime.views.advice import respond_command
from hyperchart._service.client import Client, Filters, gate_entry
from hyperchart._values import safe

if TYPE_CHECKING:
    from hyperchart._runtime.views.cost import Tally
    from hyperchart._runtime.views.states import Occurrence, WorkerView

_filter_options = console.options(
    click.option("--status", metavar="STATUS", help="Only of runs with this status, such as waiting."),
    click.option("--chart", metavar="ID", help="Only of the chart with this id."),
    console.pairs_option("--tag", "tags", "NAME=VALUE", help="Only with this tag."),
    click.option("--limit", type=int, metavar="N", help="Only the newest N."),
    console.json_option,
)


@click.command()
@_filter_options
def runs(as_json: bool, **filters: Unpack[Filters]) -> None:
    """List the runs, newest first."""
    with Client.open() as client:
        found = client.summaries(**filters)
    if as_json:
        console.print_json({"runs": found})
    elif found:
        console.print_lines(
            formatting.table([("RUN", "CHART", "STATUS", "STARTED", "COST", ""), *map(_run_row, found)])
        )
    else:
        where = "the store" if client.settings.store else client.settings.home
        console.note(f"there are no {_such(filters)}runs in {where}")


def _such(filters: Filters) -> str:
    return "such " * any(value not in (None, {}) for value in filters.values())


def _run_row(summary: Summary) -> tuple[str, ...]:
    remarks = []
    if error := summary.error:
        remarks.append(f"{error.code} at {error.path}" if error.path else error.code)
    for entries, noun in ((summary.gates, "gate"), (summary.failed_items, "failed item")):
        if entries:
            remarks.append(formatting.count(len(entries), noun))
    if summary.signals:
        names = ", ".join(dict.fromkeys(signal.name for signal in summary.signals))
        remarks.append(f"waits for {safe(formatting.clip(names, 60))}")
    if summary.branch:
        remarks.append(f"branch {summary.branch}")
    usage = summary.usage
    return (
        summary.run_id,
        safe(formatting.clip(summary.chart, 40)),
        summary.status,
        formatting.moment(summary.created_at) if summary.created_at else "-",
        formatting.dollars(usage.cost_usd) if any(structs.astuple(usage)) else "-",
        ", ".join(remarks),
    )


@click.command()
@_filter_options
def gates(as_json: bool, **filters: Unpack[Filters]) -> None:
    """List the open gates of all runs."""
    with Client.open() as client:
        found = client.gates(**filters)
    if as_json:
        console.print_json({"gates": [gate_entry(*each) for each in found]})
    elif found:
        console.print_lines(line for run, gate in found for line in _gate_lines(run.run_id, gate))
    else:
        console.note(f"no {_such(filters)}gate is open")


def _gate_lines(run_id: str, gate: Gate) -> Iterator[str]:
    question, *details = report.gate_lines(gate)
    yield f"{run_id}: {question}"
    yield from details
    yield f"  next: {respond_command(run_id, gate)}"


@click.command()
@click.argument("run")
@console.json_option
def status(run: str, as_json: bool) -> None:
    """Show where RUN is, why, what it has cost, and the command to type next."""
    from hyperchart._cli import tree
    from hyperchart._runtime.views.latest_calls import LatestCalls

    with Client.open() as client:
        summary, graph, states, at = found = client.states(client.resolve(run, prefix=True))
        calls = LatestCalls(client.engine, summary.run_id)
        rows = [] if as_json or summary.status == "complete" else list(tree.rows(graph, states, at, calls))
    extra = found.at_work()
    details = [
        f"  {'  ' * row.depth}{row.name}: {row.status}{f'  {row.detail}' * bool(row.detail)}"
        for row in tree.fitted([row for row in rows if row.status != "pending"], 2 * report.SHOWN)
    ]
    report.print_run(summary, as_json, extra, [*details, *report.some(extra["actors"], _actor_lines)])


def _actor_lines(actor: "Occurrence") -> Iterator[str]:
    head = f", next {actor.mailbox[0].event} ({actor.mailbox[0].id})" if actor.mailbox else ""
    queued = formatting.count(actor.queued, "message")
    yield f"actor {actor.path}: {actor.phase}, {queued} in its mailbox{head}"
    yield from report.some(actor.workers, _desk_lines)


def _desk_lines(desk: "WorkerView") -> Iterator[str]:
    task = f"handles {desk.message.event} ({desk.message.id})" if desk.message else "is idle"
    yield f"  {desk.path} {task}{f' in {desk.state}' if desk.state else ''}"


@click.command()
@click.argument("run")
@click.option("--instances", is_flag=True, help="A row for each instance of a state, not their sum.")
@console.json_option
def cost(run: str, instances: bool, as_json: bool) -> None:
    """Show RUN's tokens, money and time, by state and by model. Rejected and rewound work counts too."""
    with Client.open() as client:
        found = client.cost(client.resolve(run, prefix=True), instances=instances)
    if as_json:
        return console.print_json(found)
    heads = ("REQUESTS", "TOKENS IN", "TOKENS OUT", "COST")
    states = [
        (it.path, f"{it.attempts:,}", formatting.duration(it.time_ms), *_spent(it)) for it in found.states
    ]
    total = ("total", "", formatting.duration(found.elapsed_ms), *_spent(found.usage))
    console.print_lines(
        formatting.table([("STATE", "ATTEMPTS", "TIME", *heads), *states, total], range(1, 7))
    )
    if models := [(safe(formatting.clip(it.model)), *_spent(it)) for it in found.models]:
        console.print_lines(["", *formatting.table([("MODEL", *heads), *models], range(1, 5))])
    if found.cache.hits:
        console.print_lines(["", f"cache: {formatting.savings(found.cache.hits, found.cache.saved_usd)}"])


def _spent(tally: "Tally") -> tuple[str, ...]:
    if not tally.requests:
        return ("-",) * 4
    counts = (tally.requests, tally.input_tokens, tally.output_tokens)
    return *(f"{number:,}" for number in counts), formatting.dollars(tally.cost_usd)
