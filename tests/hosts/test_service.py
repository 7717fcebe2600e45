"""A request whose caller is cancelled while it is being applied."""

import asyncio
import threading

import pytest
from support.hosting import chart, gate

import hyperchart as hc
from hyperchart._service.client import Client
from hyperchart._service.given import GivenCharts


async def start_in_a_runtime(file, **options):
    async with hc.Runtime([file]) as runtime:
        await runtime.start(file, **options)


@pytest.mark.parametrize(
    ("start", "statuses"), [(hc.run_async, {"stopped"}), (start_in_a_runtime, {"waiting", "running"})]
)
def test_it_is_carried_out_and_leaves_no_lease_behind(project, monkeypatch, start, statuses):
    file = project.write("c.json", chart(approve=gate()))
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.home))
    loading, cancelled, named = threading.Event(), threading.Event(), GivenCharts.named

    def slowly(charts, name):
        loading.set()
        assert cancelled.wait(60)
        return named(charts, name)

    async def main():
        submitting = asyncio.create_task(start(file, run_id="r"))
        await asyncio.to_thread(loading.wait, 60)
        submitting.cancel()
        await asyncio.sleep(0)
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await submitting

    monkeypatch.setattr(GivenCharts, "named", slowly)
    asyncio.run(main())
    with Client.open() as client:
        assert client.summary("r").status in statuses
        assert client.driver("r") is None
