"""A request whose caller is cancelled while it is being applied."""

import asyncio
import threading

import pytest
from msgspec import structs
from support.hosting import chart, gate

from hyperchart._service.charts import ChartFiles
from hyperchart._service.client import Client
from hyperchart._service.requests import Start
from hyperchart._service.service import Service
from hyperchart._settings import load_settings


@pytest.mark.parametrize(
    ("then", "statuses"), [("drive", {"stopped"}), ("background", {"waiting", "running"})]
)
def test_it_is_carried_out_and_leaves_no_lease_behind(project, then, statuses):
    file = project.write("c.json", chart(approve=gate()))
    settings = structs.replace(load_settings(project.root), home=project.home, store=None, blobs=None)
    loading, cancelled = threading.Event(), threading.Event()

    class SlowCharts(ChartFiles):
        def named(self, name):
            loading.set()
            assert cancelled.wait(60)
            return super().named(name)

    async def main(client):
        async with Service(client.engine, charts=SlowCharts(settings)) as service:
            request = Start(chart=str(file), run_id="r", workdir=str(project.root))
            submitting = asyncio.create_task(service.submit(request, then))
            await asyncio.to_thread(loading.wait, 60)
            submitting.cancel()
            await asyncio.sleep(0)
            cancelled.set()
            with pytest.raises(asyncio.CancelledError):
                await submitting

    with Client.open(settings) as client:
        asyncio.run(main(client))
        assert client.summary("r").status in statuses
        assert client.driver("r") is None
