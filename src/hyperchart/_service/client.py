"""What needs neither a driver nor users' code: reading runs, exporting them and deleting them."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack, get_args

from msgspec import structs

from hyperchart._errors import HyperchartError
from hyperchart._journal.base import new_run_id as new_run_id
from hyperchart._journal.store import Filters as Filters
from hyperchart._machine import facts, gates
from hyperchart._machine.gates import Gate
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.run.replay import Replay, load_run
from hyperchart._runtime.run.summary import Status, Summary, summaries, summary_of
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from hyperchart._runtime.run.gate_files import ChangedFile
    from hyperchart._runtime.views.cost import Cost
    from hyperchart._runtime.views.diff import Diff
    from hyperchart._runtime.views.graph import Graph
    from hyperchart._runtime.views.pruned import Pruned
    from hyperchart._runtime.views.states import States


def checked(filters: Filters) -> Filters:
    """`INVALID_OPTION` for a filter that is a mistake, and would only seem to find nothing."""
    if (status := filters.get("status")) not in (None, *get_args(Status)):
        raise HyperchartError("INVALID_OPTION", f"status takes {', '.join(get_args(Status))}, not {status!r}")
    if (limit := filters.get("limit")) is not None and not (type(limit) is int and limit >= 0):
        raise HyperchartError("INVALID_OPTION", f"limit takes a whole number, 0 or more, not {limit!r}")
    if tags := filters.get("tags"):
        from hyperchart._service.requests import require_tags

        require_tags(tags)
    return filters


def gate_entry(run: Summary, gate: Gate) -> dict[str, object]:
    """A gate in a list of those of many runs."""
    return {"run_id": run.run_id, "chart": run.chart, **structs.asdict(gate)}


class Position(NamedTuple):
    """How far a run has got. Read it before looking at the run, and `events.news` misses nothing since."""

    run_id: str
    seq: int
    live: bool
    """Whether it has a driver, or was handed over to one."""


class RunStates(NamedTuple):
    """A run with the status of each of its states."""

    summary: Summary
    graph: "Graph"
    states: "States"
    at: int
    """When it was read."""

    def at_work(self) -> dict[str, Any]:
        """What `status` gives besides the summary."""
        states = self.states
        actors = (states.actor(path) for path in states.actors())
        alive = [actor for actor in actors if actor and actor.phase != "stopped"]
        return {"active": states.active(), "maps": states.maps(), "actors": alive}


class Client:
    """Its methods block, and may be called from any thread. Each `run_id` is a whole id."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.settings = engine, engine.settings

    @classmethod
    def open(cls, settings: Settings | None = None) -> Self:
        """On an engine of its own, which `close` closes. By default, with the current folder's settings."""
        return cls(Engine(settings))

    def close(self) -> None:
        self.engine.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def resolve(self, name: str, *, prefix: bool = False) -> str:
        """The id of the run that has this id or is `last`; with `prefix`, or whose made-up id begins so."""
        return self.engine.store.resolve(name, prefix=prefix)

    def newest_is_gone(self) -> bool:
        """Whether `last` now means an older run than it once did."""
        return self.engine.store.newest_is_gone()

    def driver(self, run_id: str) -> str | None:
        """The process that has the run, if one does."""
        return self.engine.store.record(run_id).driver

    def position(self, run_id: str) -> Position:
        from hyperchart._runtime.views import log

        live = log.is_live(self.engine.store, run_id)
        return Position(run_id, self.engine.store.length(run_id), live)

    def summary(self, run_id: str) -> Summary:
        return summary_of(self.engine, run_id)

    def summaries(self, **filters: Unpack[Filters]) -> list[Summary]:
        """The runs that pass the filters, newest first."""
        return summaries(self.engine, **checked(filters))

    def page(self, filters: Filters) -> tuple[list[Summary], int | None]:
        """`summaries`, and the `before` of the next page if there is one."""
        if not (limit := checked(filters).get("limit")):
            return summaries(self.engine, **filters), None
        found = summaries(self.engine, **(filters | Filters(limit=limit + 1)))
        if len(found) <= limit:
            return found, None
        try:
            return found[:limit], self.engine.store.record(found[limit - 1].run_id).number
        except HyperchartError as error:
            if error.code != "RUN_NOT_FOUND":
                raise
            return self.page(filters)  # It was deleted just now.

    def gates(self, **filters: Unpack[Filters]) -> list[tuple[Summary, Gate]]:
        """The open gates of the runs that pass the filters, newest run first. `limit` counts gates."""
        status, limit = checked(filters).get("status"), filters.get("limit")
        chart, tags = filters.get("chart"), filters.get("tags")

        def enough(status: str, most: int | None) -> list[Summary]:
            runs = summaries(self.engine, status=status, chart=chart, tags=tags, limit=most)
            if not (limit and most) or len(runs) < most or sum(len(run.gates) for run in runs) >= limit:
                return runs
            return enough(status, 4 * most)

        # A run whose status changes between two of these queries must not be listed twice.
        statuses = [status] if status else ["interrupted", "stopped", "running", "waiting"]
        asking = {run.run_id: run for each in statuses for run in enough(each, limit)}
        newest = sorted(asking.values(), key=lambda run: -run.created_at)
        return [(run, gate) for run in newest for gate in run.gates][:limit]

    def states(self, run_id: str) -> RunStates:
        from hyperchart._runtime.views.graph import graph_of
        from hyperchart._runtime.views.states import states_of
        from hyperchart._runtime.views.visit_history import track

        replay = Replay(self.engine.store, run_id)
        visits = track(replay)
        summary = summary_of(self.engine, run_id, (replay.history, visits))
        return RunStates(summary, graph_of(replay.program), states_of(visits, summary), now())

    def entries(self, run_id: str, *, rewound: bool = False) -> Iterator[tuple[facts.Fact, bool]]:
        """Each fact, oldest first, with whether it was set aside. Only `rewound` includes those."""
        from hyperchart._runtime.views import log

        return log.entries(self.engine.store, run_id, rewound=rewound)

    def cost(self, run_id: str, *, instances: bool = False) -> "Cost":
        """Tokens, money and time, by state and by model. With `instances`, a state's are not summed."""
        from hyperchart._runtime.views.cost import cost_of

        until = now() if self.driver(run_id) else None
        return cost_of(Replay(self.engine.store, run_id), instances=instances, now=until)

    def diff(self, run_id: str, path: str | None = None) -> "Diff":
        """The change on the run's branch, or that of the item that `path` is, or is in."""
        from hyperchart._runtime.views.diff import diff_of

        return diff_of(self.engine, run_id, path)

    def changed_files(self, run_id: str, gate: int) -> "list[ChangedFile] | None":
        """The files that a gate follows and that differ from their pins; None if another machine has them."""
        from hyperchart._runtime.run.gate_files import GateFiles
        from hyperchart._runtime.run.remote_review import changes_here

        history, run = load_run(self.engine.store, run_id)
        frame = gates.asker(run, gate)
        return changes_here(GateFiles(self.engine, run_id, history, run, frame)) if frame else []

    def export(self, run_id: str, file: Path) -> None:
        """Write the run's journal, chart, artifacts and transcripts to one archive."""
        from hyperchart._runtime.revise.transfer import export_run

        export_run(self.engine, run_id, file)

    def delete(self, run_id: str, *, force: bool = False) -> None:
        """Remove a run that is not live. `force` gives up what only its worktrees hold."""
        from hyperchart._runtime.operations import delete

        delete(self.engine, run_id, force=force)

    def finish_deleting(self, name: str) -> bool:
        """Remove the files that are left of a run whose `delete` was killed. Says whether there were any."""
        from hyperchart._runtime.operations import finish_deleting

        return finish_deleting(self.engine, name)

    def prune(self, before: int, statuses: Collection[str] = (), *, dry_run: bool = False) -> "Pruned":
        """Remove the runs that ended before that time, and the cache entries unused since."""
        from hyperchart._runtime.pruning import prune

        return prune(self.engine, before, statuses, dry_run=dry_run)
