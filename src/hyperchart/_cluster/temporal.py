"""All that is asked of Temporal: take a job's id to a worker with room, and again if it is not done.

Postgres decides who has a job. So a second delivery does nothing, and a server that has forgotten
everything costs only time.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from hyperchart._errors import HyperchartError
from hyperchart._service.waiting import Tasks

Handler: TypeAlias = Callable[[str], Coroutine[Any, Any, None]]

_SILENCE = timedelta(seconds=4)
"""How long a job can be stuck with a worker that went away as it was delivered."""
_ACTIVITY = "hyperchart.job"

_log = logging.getLogger("hyperchart")


@workflow.defn(name="hyperchart.Job")
class Job:
    @workflow.run
    async def run(self, key: str, task_queue: str) -> None:
        await workflow.execute_activity(
            _ACTIVITY,
            key,
            task_queue=task_queue,
            start_to_close_timeout=timedelta(days=3650),
            heartbeat_timeout=_SILENCE,
            retry_policy=RetryPolicy(timedelta(milliseconds=200), maximum_interval=timedelta(seconds=5)),
        )


class Queues:
    """The task queues of one store, whose `identity` keeps them apart from those of any other."""

    def __init__(self, client: Client, identity: str) -> None:
        self._client = client
        self._prefix = f"hyperchart/{identity}"
        self.drivers = f"{self._prefix}/drivers"
        self._workers: set[Worker] = set()
        self._handling = Tasks()
        self._closing = self._reachable = False

    def actions(self, queue: str, host: str | None) -> str:
        return f"{self._prefix}/actions/{queue}" + (f"@{host}" if host else "")

    async def offer(self, name: str, key: str, task_queue: str) -> None:
        """Have `key` handled on that queue, unless the job `name` is under way. An offer can be lost."""
        try:
            await self._client.start_workflow(
                Job.run,
                args=[key, task_queue],
                id=f"{self._prefix}/{name}",
                task_queue=self.drivers,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_timeout=_SILENCE,
                rpc_timeout=_SILENCE,
            )
        except RPCError as error:
            if self._reachable:
                _log.warning("warning: Temporal takes no jobs for now (%s); work under way goes on", error)
            self._reachable = False
        else:
            self._reachable = True

    async def serve(self, task_queue: str, slots: int, handle: Handler) -> None:
        """Until `close`. A `handle` that raises `Declined` leaves its job to another worker, or for later."""
        self._reachable = True
        while not self._closing:
            worker = Worker(
                self._client,
                task_queue=task_queue,
                activities=[self._activity(handle)],
                max_concurrent_activities=slots,
                activity_task_poller_behavior=PollerBehaviorSimpleMaximum(min(slots, 2)),
                workflows=[Job] if task_queue == self.drivers else [],
                workflow_runner=UnsandboxedWorkflowRunner(),
                # A workflow's second task only closes it, so no work waits for a dead worker's cache.
                sticky_queue_schedule_to_start_timeout=_SILENCE,
            )
            self._workers.add(worker)
            try:
                await worker.run()
            except RuntimeError as error:
                _log.warning("warning: Temporal gives no jobs for now (%s)", error.__cause__ or error)
                await asyncio.sleep(_SILENCE.total_seconds())
            finally:
                self._workers.remove(worker)

    async def close(self) -> None:
        """Take no more jobs. This returns when those under way have ended and Temporal has been told."""
        self._closing = True
        await asyncio.gather(*(worker.shutdown() for worker in self._workers))

    def _activity(self, handle: Handler) -> Callable[[str], Awaitable[None]]:
        @activity.defn(name=_ACTIVITY)
        async def job(key: str) -> None:
            task = self._handling.start(handle(key))
            while not task.done():
                if activity.is_worker_shutdown() and not self._closing:
                    # Polling has failed, and begins again only once every activity has returned. A driver
                    # would wait for ever for jobs that nobody polls for, so it goes on outside its activity.
                    return
                # Temporal giving up on this worker, as it does in an outage, is no reason to drop the work.
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([task], timeout=_SILENCE.total_seconds() / 4)
                    if not task.done():
                        activity.heartbeat()
            try:
                task.result()
            except HyperchartError as error:
                # The message stays here: it may name the user's files, and only ids pass through Temporal.
                raise ApplicationError(error.code, category=ApplicationErrorCategory.BENIGN) from None

        return job
