"""Changing some of a run's arguments."""

from pathlib import Path

from msgspec import UNSET

from hyperchart._actions import contracts
from hyperchart._program import Program
from hyperchart._runtime.revise.plans import ArgumentChange
from hyperchart._runtime.run.versions import LoadedChart
from hyperchart._values import Json, encode, require_json


def edited(
    stored: dict[str, Json], given: dict[str, Json], pinned: Program, loaded: LoadedChart
) -> dict[str, Json] | None:
    """All the arguments, with the given ones validated as at a start. None if nothing changes."""
    require_json(given, "the arguments")
    chart, directory = loaded.program.chart, Path(loaded.pin.directory)
    removed = pinned.chart.args.keys() - chart.args.keys()
    old = {name: value for name, value in stored.items() if name not in removed}
    args = stored | contracts.arguments(chart, old | given, directory)
    return args if changes(stored, args) else None


def changes(old: dict[str, Json], new: dict[str, Json]) -> tuple[ArgumentChange, ...]:
    """The order of the keys within a value counts, since maps and functions follow it."""
    return tuple(
        ArgumentChange(name, old.get(name, UNSET), new.get(name, UNSET))
        for name in (() if old is new else old | new)
        if name not in old or name not in new or encode(old[name]) != encode(new[name])
    )
