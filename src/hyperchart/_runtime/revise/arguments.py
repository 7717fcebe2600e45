"""Changing some of a run's arguments."""

from contextlib import suppress
from pathlib import Path

from msgspec import UNSET

from hyperchart._actions import contracts
from hyperchart._errors import HyperchartError
from hyperchart._program import Program
from hyperchart._runtime.revise.plans import ArgumentChange
from hyperchart._runtime.run.versions import LoadedChart
from hyperchart._values import Json, digest, require_json


def edited(
    stored: dict[str, Json], given: dict[str, Json], pinned: Program, loaded: LoadedChart
) -> dict[str, Json] | None:
    """All the arguments, with the given ones validated as at a start. None if nothing changes."""
    require_json(given, "the arguments")
    chart, directory = loaded.program.chart, Path(loaded.pin.directory)
    removed = pinned.chart.args.keys() - chart.args.keys()
    old = {name: value for name, value in stored.items() if name not in removed}
    new = contracts.arguments(chart, old | given, directory)
    # The others have been through their types once, and a second time might change them. So they count
    # only where the given ones make a difference to them.
    again: dict[str, Json] = old
    with suppress(HyperchartError):  # The given ones may be just what an edited chart lacks.
        again = contracts.arguments(chart, old, directory)
    affected = {change.name for change in changes(again, new)}
    args = stored | {name: value for name, value in new.items() if name in given or name in affected}
    return args if changes(stored, args) else None


def changes(old: dict[str, Json], new: dict[str, Json]) -> tuple[ArgumentChange, ...]:
    return tuple(
        ArgumentChange(name, old.get(name, UNSET), new.get(name, UNSET))
        for name in (() if old is new else old | new)
        if name not in old or name not in new or digest(old[name]) != digest(new[name])
    )
