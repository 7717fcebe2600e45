"""Whether a cluster has a run, and what keeps it from getting on there. Only a Postgres store can say."""

import os
from collections.abc import Collection, Iterable

import msgspec

from hyperchart._chart import model
from hyperchart._journal.postgres.cluster import Assignment, ClusterStore, Waiting
from hyperchart._journal.store import Lease, RunRecord
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._program import Program, is_a
from hyperchart._runtime.engine import Engine, now, this_host
from hyperchart._runtime.revise import restore
from hyperchart._runtime.run import inbox
from hyperchart._values import decode

DEFAULT_QUEUE = "default"
PACKING_QUEUE = "(packing)"
"""Every worker serves it, for the working directories of its own machine."""

_OVERDUE_MS = 3_000
"""A run that has been due for less than this is about to be taken up."""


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
        self._engine, self._lease, self._board = engine, lease, ClusterStore(engine.store)
        # A cluster keeps its runs while it has a worker.
        self.remote = bool(self._board.hosts(of_cluster=True))

    def take_back(self, history: History, run: RunState) -> dict[int, ActionResult | None]:
        engine, lease, board = self._engine, self._lease, self._board
        deliver(engine, lease.run_id, history, run.program)
        board.withdraw_jobs(lease, keep_outcomes=True)  # From here on, no worker can begin one.
        latest, placed = last_facts(engine, lease.run_id, run.invocations), board.placement(lease.run_id)
        since = max(placed.since, last_revision(engine, lease.run_id)) if placed else history.seq
        spared: dict[int, ActionResult | None] = {
            invocation: None for invocation, seq in latest.items() if seq > since
        }
        for job in board.jobs(lease):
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
        board.remove(lease)
        lease.on_cluster = False
        return spared

    def restore_reused(self, history: History, artifacts: Iterable[facts.ArtifactRef]) -> tuple[()]:
        self._board.owe_files(self._lease)
        return ()

    def withdraw(self, *, keep_outcomes: bool) -> None:
        self._board.withdraw_jobs(self._lease, keep_outcomes=keep_outcomes)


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
    """Put what hermetic actions made elsewhere in the working directory, as if they had run there."""
    board = ClusterStore(engine.store)
    if (after := board.undelivered(run_id)) is None:
        return
    latest: dict[str, facts.ArtifactRef | None] = {}
    writers: dict[str, int] = {}
    for fact in engine.store.read(run_id, after=after):
        after = fact.seq
        if (
            isinstance(fact, facts.ActionCompleted | facts.Validated)
            and fact.artifacts
            and not history.is_void(after)
        ):
            node = program.node_at(fact.path)
            elsewhere = is_a(node, model.ActionState) and node.state.hermetic
            latest.update((pinned.path, pinned if elsewhere else None) for pinned in fact.artifacts.values())
            for pinned in fact.artifacts.values() if elsewhere else ():
                writers.setdefault(pinned.path, fact.invocation)
    _put_in_workdir(engine, run_id, history, filter(None, latest.values()), writers)
    board.delivered(run_id, after)


def _put_in_workdir(
    engine: Engine, run_id: str, history: History, made: Iterable[facts.ArtifactRef], writers: dict[str, int]
) -> None:
    for saved in restore.deliver(engine, run_id, history, list(made), writers):
        inbox.post(engine.store, run_id, inbox.Saved(saved.file, saved.saved_as))


def deliver_if_here(engine: Engine, run_id: str, history: History, program: Program, host: str) -> bool:
    """Whether the machine called `host`, which is this one, has the run's working directory."""
    placement = ClusterStore(engine.store).placement(run_id)
    if placement is None or placement.host not in (None, host) or not has_workdir(placement, history.workdir):
        return False
    deliver(engine, run_id, history, program)
    return True


def blocked_reason(engine: Engine, record: RunRecord, history: History, run: RunState) -> facts.Fault | None:
    """Why a run that has work to do is not getting it done."""
    board, run_id = ClusterStore(engine.store), record.id
    if board.placement(run_id) is None:
        overdue = record.wake_at is not None and record.wake_at < now() - _OVERDUE_MS
        if overdue and history.host not in board.hosts(of_cluster=False):
            return _host_gone(run_id, history, "", history.host)
        return None
    hosts = board.hosts(of_cluster=True)
    for waiting in board.waiting(run_id):
        if (act := run.invocations.get(waiting.invocation)) and (
            fault := _holds_up(waiting, run_id, history, act.path, hosts)
        ):
            return fault
    if not hosts:
        message = "no worker serves the cluster; start one with: hyperchart worker --temporal ADDRESS"
        return facts.Fault(code="NO_WORKER", path="", message=message)
    if record.driver is None and (why := board.declined(run_id)):
        return msgspec.convert(why, facts.Fault)
    return None


def _holds_up(
    waiting: Waiting, run_id: str, history: History, path: str, hosts: set[str]
) -> facts.Fault | None:
    if waiting.host is not None and waiting.host not in hosts:
        return _host_gone(run_id, history, path, waiting.host)
    if not waiting.served and waiting.queue != PACKING_QUEUE:
        where = f" on {waiting.host}" if waiting.host else ""
        message = (
            f"no worker{where} serves the queue '{waiting.queue}'; "
            f"start one with: hyperchart worker --temporal ADDRESS --queue {waiting.queue}"
        )
        return facts.Fault(code="NO_WORKER", path=path, message=message)
    return msgspec.convert(waiting.declined, facts.Fault) if waiting.declined else None


def _host_gone(run_id: str, history: History, path: str, host: str) -> facts.Fault:
    message = (
        f"the run's working directory {history.workdir} is on {host}, which has no live worker; "
        f"start one there, or stop the run and move it with: hyperchart fork {run_id} --workdir DIR"
    )
    return facts.Fault(code="HOST_GONE", path=path, message=message)
