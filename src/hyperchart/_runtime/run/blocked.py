"""What keeps a run from getting on among several machines. Only a Postgres store can say."""

import msgspec

from hyperchart._journal.postgres.cluster import ClusterStore, Waiting
from hyperchart._journal.store import RunRecord
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._runtime.engine import Engine, now

PACKING_QUEUE = "(packing)"
"""Every worker serves it, for the working directories of its own machine."""

_OVERDUE_MS = 3_000
"""A run that has been due for less than this is about to be taken up."""


def blocked_reason(engine: Engine, record: RunRecord, history: History, run: RunState) -> facts.Fault | None:
    """Why a run that has work to do is not getting it done."""
    cluster, run_id = ClusterStore(engine.store), record.id
    if cluster.placement(run_id) is None:
        overdue = record.wake_at is not None and record.wake_at < now() - _OVERDUE_MS
        if overdue and history.host not in cluster.hosts(of_cluster=False):
            return _host_gone(run_id, history, "", history.host)
        return None
    hosts = cluster.hosts(of_cluster=True)
    for waiting in cluster.waiting(run_id):
        if (frame := run.invocations.get(waiting.invocation)) and (
            fault := _holds_up(waiting, run_id, history, frame.path, hosts)
        ):
            return fault
    if not hosts:
        message = "no worker serves the cluster; start one with: hyperchart worker --temporal ADDRESS"
        return facts.Fault(code="NO_WORKER", path="", message=message)
    if record.driver is None and (why := cluster.declined(run_id)):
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
