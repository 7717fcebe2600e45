"""An agent's text reaches those who subscribe to its run."""

import asyncio

import pytest
from support.agent_clients import EXECUTORS
from support.model_server import finish, say

from hyperchart._actions.context import LiveItem
from hyperchart._loading.charts import load
from hyperchart._runtime import operations
from hyperchart._runtime.driver.host import Drivers
from hyperchart._runtime.engine import Engine

SECRET = "madeup7Hq2Lx9Vb4Nn6Zt"


@pytest.mark.parametrize(
    "executor", ["builtin", *(pytest.param(name, marks=pytest.mark.slow) for name in EXECUTORS[1:])]
)
def test_it_comes_masked_from_an_agent_on_the_engines_thread(project, server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    server.script(say(f"The key is {SECRET}."), finish("DONE"))
    heard = []

    async def main():
        with Engine() as engine:
            drivers = Drivers(engine)
            drivers.subscribe("r", heard.extend)
            run = operations.start(engine, load("chart.json", project=project.root), {}, run_id="r")
            driver = drivers.driver(run)
            channel = driver._channel
            assert (await drivers.launch(driver)).status == "complete"
            assert not channel._steering
            await drivers.close()

    asyncio.run(main())
    live = [(item.type, item.path, item.data) for item in heard if isinstance(item, LiveItem)]
    assert live[0] == ("token", "work", "The key is [hidden].")
