"""A fault in a worker's background tasks must not leave a run held by a driver that nothing can reach."""

import asyncio
import os

import pytest
from support.cli import TIMEOUT_S
from support.cluster import chain, script
from support.services import Temporal, shared
from temporalio.bridge.worker import Worker as Bridge
from temporalio.client import Client

from hyperchart._cluster.runner import ClusterRunner
from hyperchart._cluster.temporal import Queues
from hyperchart._journal.postgres.cluster import ClusterStore
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._settings import Settings


@pytest.mark.slow
def test_polling_that_failed_begins_again_while_a_driver_still_waits_for_its_jobs(monkeypatch):
    poll, polls = Bridge.poll_activity_task, []

    async def failing_after_one_task(bridge):
        polls.append(bridge)
        if len(polls) == 2:
            raise RuntimeError("Poll failure: the namespace was not found")
        return await poll(bridge)

    async def play():
        queues = Queues(await Client.connect(shared(Temporal).address), os.urandom(4).hex())
        job_done, driver_done = asyncio.Event(), asyncio.Event()

        async def handle(key):
            if key == "job":
                return job_done.set()
            await queues.offer("job", "job", queues.drivers)
            await job_done.wait()
            driver_done.set()

        serving = asyncio.create_task(queues.serve(queues.drivers, 4, handle))
        await queues.offer("driver", "driver", queues.drivers)
        try:
            await asyncio.wait_for(driver_done.wait(), TIMEOUT_S / 2)
        finally:
            job_done.set()
            await queues.close()
            await serving

    monkeypatch.setattr(Bridge, "poll_activity_task", failing_after_one_task)
    asyncio.run(play())
    assert len(set(polls)) == 2


def test_a_driver_that_can_no_longer_read_outcomes_stops_its_run_and_says_why(cluster, monkeypatch):
    cluster.write("c.json", chain({"action": script("true")}))
    cluster.submit()
    monkeypatch.setattr(ClusterStore, "outcomes", lambda *args: 1 / 0)
    settings = Settings(project=cluster.root, home=cluster.home, store=cluster.variables["HYPERCHART_STORE"])
    with Engine(settings) as engine:
        leased = LeasedRun.load(engine, engine.store.acquire("r"), cluster.root)
        runner = ClusterRunner(leased, ClusterStore(engine.store).placement("r"), lambda: None)
        summary = asyncio.run(asyncio.wait_for(runner.drive(), 20))
    assert (summary.status, summary.error.code) == ("stopped", "INTERNAL_ERROR")
    assert "ZeroDivisionError" in summary.error.message and not cluster.jobs()
