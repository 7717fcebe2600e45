"""Who carries out a leased run's actions: this machine, or the workers of a cluster.

This is all that a run and its driver know of clusters. The other side is `placement.ClusterDispatcher`.
"""

from collections.abc import Iterable
from typing import Protocol, TypeAlias

from hyperchart._journal.store import Lease
from hyperchart._machine.effects import ActionResult
from hyperchart._machine.facts import ArtifactRef
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise.plans import SavedFile

Reused: TypeAlias = Iterable[tuple[int, ArtifactRef]]
"""Artifacts in the journal's order, each with the invocation that took it over."""


class Dispatcher(Protocol):
    remote: bool
    """Whether workers are to drive the run, so that a driver in this process only follows it."""

    def take_back(self, history: History, run: RunState) -> dict[int, ActionResult | None]:
        """Make the run this machine's, and give the open invocations that were not interrupted.

        Each comes with the result that a worker left, or with None if no worker began it.
        """

    def restore_reused(self, history: History, artifacts: Reused) -> Iterable[SavedFile]:
        """See that these files of reused results reach the working directory. Gives what was in their way."""

    def withdraw(self, *, keep_outcomes: bool) -> None:
        """The run is about to be parked with nothing to do, so no work of its may begin."""


class LocalDispatcher:
    remote = False

    def __init__(self, engine: Engine, run_id: str) -> None:
        self._engine, self._run_id = engine, run_id

    def take_back(self, history: History, run: RunState) -> dict[int, ActionResult | None]:
        return {}

    def restore_reused(self, history: History, artifacts: Reused) -> Iterable[SavedFile]:
        from hyperchart._runtime.revise import restore

        return restore.Restorer(self._engine, self._run_id, history).restore_reused(artifacts)

    def withdraw(self, *, keep_outcomes: bool) -> None:
        pass


def dispatcher_of(engine: Engine, lease: Lease) -> Dispatcher:
    if not lease.on_cluster:
        return LocalDispatcher(engine, lease.run_id)
    from hyperchart._runtime.placement import ClusterDispatcher  # It imports psycopg.

    return ClusterDispatcher(engine, lease)
