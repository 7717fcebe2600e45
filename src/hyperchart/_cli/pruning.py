"""`prune`."""

import re
import time
from collections.abc import Iterator

import click

from hyperchart._cli import console, formatting, report
from hyperchart._cli.control import confirm
from hyperchart._errors import HyperchartError
from hyperchart._runtime.views.pruned import KeptRun, Pruned, PrunedRun
from hyperchart._service.client import Client

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@click.command()
@click.option("--older-than", "age", required=True, metavar="AGE", help="Such as 30d, 12h, 2w, 10m or 0s.")
@click.option("--status", "statuses", multiple=True, metavar="STATUS", help="Only complete, or only failed.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@console.json_option
def prune(age: str, statuses: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Remove the runs that ended over AGE ago, with their worktrees, and the cache entries unused since."""
    before = int(time.time() * 1000 - _milliseconds(age))
    with Client.open() as client:
        found = client.prune(before, statuses, dry_run=dry_run or not yes)
        if not (dry_run or yes):
            if found.runs or found.cache_entries:
                console.note(*_lines(found))
                again = " ".join(
                    (f"hyperchart prune --older-than {age}", *(f"--status {s}" for s in statuses))
                )
                confirm(
                    "Delete them for good?",
                    f"pruning cannot be undone; to go ahead: {again} --yes",
                    "all was kept",
                )
            found = client.prune(before, statuses)
    console.print_result(as_json, found, _lines(found))


def _milliseconds(age: str) -> float:
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])", age):
        return float(match[1]) * _SECONDS[match[2]] * 1000
    raise HyperchartError(
        "INVALID_OPTION",
        f"--older-than takes a number and one of s, m, h, d or w, such as 30d, not {age!r:.80}",
    )


def _lines(found: Pruned) -> Iterator[str]:
    entries = f"{found.cache_entries:,} cache {'entry' if found.cache_entries == 1 else 'entries'}"
    what = f"{formatting.count(len(found.runs), 'run')} and {entries}"
    size = _size(found.freed_bytes)
    yield f"would delete {what}, and free {size}" if found.dry_run else f"deleted {what}, and freed {size}"
    yield from report.some(found.runs, _run_lines)
    yield from report.some(found.kept, _kept_lines)


def _run_lines(run: PrunedRun) -> Iterator[str]:
    yield f"  {run.run_id}: {run.status}, {formatting.moment(run.updated_at)}, {_size(run.bytes)}"


def _kept_lines(kept: KeptRun) -> Iterator[str]:
    yield formatting.hanging(f"kept {kept.run_id} (see `hyperchart delete`): {kept.code}: ", kept.message)


def _size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return formatting.count(size, "byte")
