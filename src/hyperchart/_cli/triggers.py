"""`triggers`."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
from msgspec import UNSET, structs

from hyperchart._cli import console, formatting
from hyperchart._cli.driving import Manner, driving_options, finish
from hyperchart._errors import HyperchartError
from hyperchart._service import requests
from hyperchart._service.apply import apply
from hyperchart._service.client import Client
from hyperchart._service.files import data_in
from hyperchart._service.triggers.by_hand import ByHand
from hyperchart._service.triggers.checking import check_triggers
from hyperchart._service.triggers.definitions import read_trigger
from hyperchart._service.triggers.firing import Decision
from hyperchart._service.triggers.overview import Firing, TriggerEntry, overview

_SHOWN = 3
"""How many outcomes of each kind a trigger is listed with."""


@click.command()
@click.argument("name", required=False)
@click.option("--event-file", type=Path, metavar="FILE", help="Fire NAME with the JSON in this file.")
@console.pairs_option("--header", "headers", "NAME=VALUE", help="For header() to read.")
@click.option("--id", metavar="ID", help="The delivery's id. By default, a new one.")
@click.option("--dry-run", is_flag=True, help="Only show what firing NAME would do.")
@driving_options
def triggers(
    name: str | None,
    event_file: Path | None,
    headers: dict[str, str],
    id: str | None,
    dry_run: bool,
    how: Manner,
) -> int:
    """Check the triggers, and list each with its next time and last outcomes. Or fire NAME by hand."""
    with Client.open() as client:
        if not (event_file or dry_run or headers or id):
            return _list(client, name, how.as_json)
        if name is None:
            raise HyperchartError(
                "USAGE", "name the trigger to fire: hyperchart triggers NAME --event-file FILE"
            )
        event = UNSET if event_file is None else data_in(event_file, "INVALID_REQUEST")
        by_hand = ByHand(client.engine, name, event, headers, id)
        return _try_out(by_hand, name, how.as_json) if dry_run else _fire(client, by_hand, name, how)


def _list(client: Client, name: str | None, as_json: bool) -> int:
    settings = client.settings
    if name is not None and name not in settings.triggers:
        read_trigger(settings, name)  # It says what is meant.
    found = overview(client.engine, settings, check_triggers(settings))
    entries = [entry for entry in found if name in (None, entry.name)]
    console.print_result(as_json, {"triggers": entries}, (line for each in entries for line in _lines(each)))
    if not entries and not as_json:
        console.note(f"there are no triggers in {settings.project / 'hyperchart.toml'}")
    return 1 if any(entry.errors for entry in entries) else 0


def _lines(entry: TriggerEntry) -> Iterator[str]:
    when = f'cron "{entry.cron}" ({entry.timezone})' if entry.cron else f"{entry.webhook} webhook"
    does = f"sends {entry.signal}" if entry.signal else f"starts {entry.chart}"
    yield f"{formatting.clip(entry.name)}: " + (f"{when} {does}" if entry.kind else "cannot be read")
    yield from (formatting.hanging("  error: ", error) for error in entry.errors)
    yield from (formatting.hanging("  warning: ", warning) for warning in entry.warnings)
    if entry.next_at is not None:
        yield f"  next: {entry.next} (in {formatting.duration(entry.next_at - time.time() * 1000)})"
    counts: Counter[str] = Counter()
    for firing in entry.outcomes:
        counts[firing.outcome] += 1
        if counts[firing.outcome] <= _SHOWN:
            yield f"  {formatting.moment(firing.at)}  {firing.outcome:9}  {_detail(firing)}"


def _detail(firing: Firing) -> str:
    return formatting.clip(": ".join(filter(None, (firing.run_id, firing.code, firing.reason))), 200)


def _try_out(by_hand: ByHand, name: str, as_json: bool) -> int:
    if isinstance(request := by_hand.decide(), Decision):
        return _print_decision(name, request, as_json)
    by_hand.check(request)
    fields: dict[str, object]
    if isinstance(request, requests.Start):
        what = f"start the run {request.run_id} of {formatting.near_path(request.chart)}"
        fields = {"outcome": "started", "chart": request.chart, "args": request.args, "tags": request.tags}
        shown = ("args", "tags")
    else:
        what = f"send {request.name} to the run {request.run_id}"
        payload = None if request.output is UNSET else request.output
        fields = {"outcome": "signalled", "signal": request.name, "key": request.key, "payload": payload}
        shown = ("key", "payload")
    details = (f"  {field}: {console.to_json(fields[field])}" for field in shown)
    lines = [
        f"{name} would {formatting.clip(what, 400)}",
        *details,
        "this was a dry run; nothing has changed",
    ]
    console.print_result(
        as_json, {"trigger": name, "dry_run": True, "run_id": request.run_id, **fields}, lines
    )
    return 0


def _fire(client: Client, by_hand: ByHand, name: str, how: Manner) -> int:
    with by_hand.noting_refusal():
        if isinstance(request := by_hand.decide(), Decision):
            by_hand.note(request)
            return _print_decision(name, request, how.as_json)
        request = structs.replace(
            request, **{key: given for key, given in how.options.items() if given is not None}
        )
        applied = apply(client.engine, request, by_hand.charts)
    by_hand.note(Decision("started" if isinstance(request, requests.Start) else "signalled", request.run_id))
    return finish(applied, request, how)


def _print_decision(name: str, decision: Decision, as_json: bool) -> int:
    why = decision.reason or f"the run {decision.run_id} exists already"
    console.print_result(as_json, {"trigger": name, **decision._asdict()}, [f"{name} does nothing: {why}"])
    return 0
