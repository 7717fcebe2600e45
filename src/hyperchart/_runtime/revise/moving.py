"""Giving a run that goes on a new working directory, or its chart a new place."""

from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Lease
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._runtime.engine import Engine, absolute, this_host
from hyperchart._runtime.revise import restore


class Workdir(NamedTuple):
    """A folder for a run to move to."""

    path: Path
    only_if_gone: bool = False


def place_of(pin: facts.ChartVersion) -> facts.ChartPlace:
    return facts.ChartPlace(directory=pin.directory, file=pin.file, variable=pin.variable)


def placed(pin: facts.ChartVersion, other: facts.ChartVersion) -> facts.ChartVersion:
    """The chart of `pin`, with its code where that of `other` is."""
    return structs.replace(pin, **structs.asdict(place_of(other)))


def move(
    engine: Engine,
    lease: Lease,
    history: History,
    run: RunState,
    chart: facts.ChartVersion | None,
    workdir: Workdir | None,
) -> None:
    """Record whichever differs, and have `history` follow. A new folder gets the run's artifacts first."""
    place = place_of(chart) if chart else None
    if place == place_of(history.pin) or (chart and _is_same_folder_with_no_file(chart, history.pin)):
        place = None
    folder = str(absolute(workdir.path)) if workdir else None
    if folder == history.workdir or (workdir and workdir.only_if_gone and Path(history.workdir).is_dir()):
        folder = None
    if not (place or folder):
        return
    written: list[facts.Fact] = []
    if folder:
        if history.started.commit is not None:
            raise HyperchartError(
                "WORKDIR_MISSING",
                f"the worktrees of '{lease.run_id}' belong to the repository at {history.workdir}; "
                f"keep that in place, or move the run with: hyperchart fork {lease.run_id} --workdir DIR",
            )
        pins = {path: pinned for path, (pinned, _) in run.pins.items()}
        written += restore.saved_facts(
            restore.Restorer(engine, lease.run_id, history).into(pins, Path(folder))
        )
    moved = facts.Moved(
        seq=0,
        at=0,
        folders={},
        home=str(engine.settings.home),
        project=str(engine.settings.project),
        host=this_host() if folder else history.host,
        workdir=folder,
        chart=place,
    )
    written = restore.numbered(history.seq, [*written, moved])
    lease.append(written)
    for fact in written:
        history.counts(fact)


def _is_same_folder_with_no_file(new: facts.ChartVersion, old: facts.ChartVersion) -> bool:
    """A chart that a function built anew says nothing against the file that the run knows."""
    return new.file is None and new.directory == old.directory
