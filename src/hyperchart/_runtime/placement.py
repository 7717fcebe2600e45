"""Handing a run to a cluster, taking it back, and fetching the files that were made there."""

import os
from collections.abc import Collection, Iterable

import msgspec

from hyperchart._chart import model
from hyperchart._journal.postgres.cluster import Assignment, ClusterStore
from hyperchart._journal.store import Lease
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._program import Program, is_a
from hyperchart._runtime.engine import Engine, this_host
from hyperchart._runtime.revise import restore
from hyperchart._runtime.run import inbox
from hyperchart._values import decode

DEFAULT_QUEUE = "default"


def hand_over(engine: Engine, lease: Lease, history: History) -> None:
    """Give the run to the cluster. It goes on there once it is parked.

    Worktrees belong to one repository, so a run that has them is left whole to a worker on its machine.
    """
    if history.started.commit is not None:
        return
    settings, here = engine.settings, os.path.isdir(history.workdir)
    placement = Assignment(
        host=None if settings.shared_workdir else history.host,
        project=str(settings.project),
        had_files=not here or not is_empty(history.workdir),
        since=history.seq,
    )
    # Whoever answers a gate from afar knows less of the run's folders than whoever started it.
    knows = here and (settings.shared_workdir or history.host == this_host())
    ClusterStore(engine.store).place(lease, placement, replace=knows)
    lease.on_cluster = True


class ClusterDispatcher:
    """The `Dispatcher` of a run that has been handed to a cluster."""

    def __init__(self, engine: Engine, lease: Lease) -> None:
        self._engine, self._lease, self._cluster = engine, lease, ClusterStore(engine.store)
        # A cluster keeps its runs while it has a worker.
        self.remote = bool(self._cluster.hosts(of_cluster=True))

    def take_back(self, history: History, run: RunState) -> dict[int, ActionResult | None]:
        engine, lease, cluster = self._engine, self._lease, self._cluster
        deliver(engine, lease.run_id, history, run.program)
        cluster.withdraw_jobs(lease, keep_outcomes=True)  # From here on, no worker can begin one.
        latest, placed = last_facts(engine, lease.run_id, run.invocations), cluster.placement(lease.run_id)
        since = max(placed.since, last_revision(engine, lease.run_id)) if placed else history.seq
        spared: dict[int, ActionResult | None] = {
            invocation: None for invocation, seq in latest.items() if seq > since
        }
        for job in cluster.jobs(lease):
            if job.invocation not in latest or job.since < latest[job.invocation]:
                continue
            kind, fields = decode(job.outcome) if job.outcome else (None, None)
            if kind == "Claim":
                spared[job.invocation] = claim = msgspec.convert(fields, ActionResult)
                if run.invocations[job.invocation].node.state.hermetic:
                    writers = {pinned.path: job.invocation for pinned in claim.artifacts.values()}
                    _put_in_workdir(engine, lease.run_id, history, claim.artifacts.values(), writers)
            elif kind != "Packed":  # Storing the files that an action reads does not begin it.
                spared.pop(job.invocation, None)
        cluster.remove(lease)
        lease.on_cluster = False
        return spared

    def restore_reused(self, history: History, artifacts: object) -> tuple[()]:
        self._cluster.owe_files(self._lease)
        return ()

    def withdraw(self, *, keep_outcomes: bool) -> None:
        self._cluster.withdraw_jobs(self._lease, keep_outcomes=keep_outcomes)


def last_revision(engine: Engine, run_id: str) -> int:
    """A revision may reopen work that was cancelled. So before this seq, a missing job may have begun."""
    return max((fact.seq for fact in engine.store.read(run_id, kinds=(facts.Revised,))), default=1)


def last_facts(engine: Engine, run_id: str, invocations: Collection[int]) -> dict[int, int]:
    """The seq of the last fact about each invocation. A job that was made before it is spent."""
    latest = {invocation: invocation for invocation in invocations}
    for fact in engine.store.read(run_id, after=min(latest), kinds=(facts.InvocationFact,)) if latest else ():
        if isinstance(fact, facts.InvocationFact) and fact.invocation in latest:
            latest[fact.invocation] = fact.seq
    return latest


def is_empty(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return next(entries, None) is None


def has_workdir(placement: Assignment, workdir: str) -> bool:
    """A folder that held files and is empty now is a mount point, or a new machine under the old name."""
    return os.path.isdir(workdir) and not (placement.had_files and is_empty(workdir))


def deliver(engine: Engine, run_id: str, history: History, program: Program) -> None:
    """Put in the working directory what hermetic actions made elsewhere, and what reused results bring."""
    cluster = ClusterStore(engine.store)
    if (after := cluster.undelivered(run_id)) is None:
        return
    latest: dict[str, facts.ArtifactRef | None] = {}
    writers: dict[str, int] = {}
    reused: set[int] = set()
    for fact in engine.store.read(run_id, after=after):
        after = fact.seq
        if isinstance(fact, facts.Invoked) and fact.reuses is not None:
            reused.add(fact.seq)
        elif (
            isinstance(fact, facts.ActionCompleted | facts.Validated)
            and fact.artifacts
            and not history.is_void(after)
        ):
            node = program.node_at(fact.path)
            elsewhere = fact.invocation in reused or (is_a(node, model.ActionState) and node.state.hermetic)
            latest.update((pinned.path, pinned if elsewhere else None) for pinned in fact.artifacts.values())
            for pinned in fact.artifacts.values() if elsewhere else ():
                writers.setdefault(pinned.path, fact.invocation)
    _put_in_workdir(engine, run_id, history, filter(None, latest.values()), writers)
    cluster.delivered(run_id, after)


def _put_in_workdir(
    engine: Engine, run_id: str, history: History, made: Iterable[facts.ArtifactRef], writers: dict[str, int]
) -> None:
    for saved in restore.Restorer(engine, run_id, history).deliver(list(made), writers):
        inbox.post(engine.store, run_id, inbox.Saved(saved.file, saved.saved_as))


def deliver_if_here(engine: Engine, run_id: str, history: History, program: Program, host: str) -> bool:
    """Whether the machine called `host`, which is this one, has the run's working directory."""
    placement = ClusterStore(engine.store).placement(run_id)
    if placement is None or placement.host not in (None, host) or not has_workdir(placement, history.workdir):
        return False
    deliver(engine, run_id, history, program)
    return True
