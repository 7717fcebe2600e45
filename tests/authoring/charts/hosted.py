"""The types that an application sees of its runs."""

from typing import assert_type

from pydantic import BaseModel

import hyperchart as hc


class Order(BaseModel):
    sku: str


@hc.function
def price(sku: str) -> int:
    return len(sku)


pricing = hc.state(price(sku=hc.arg(Order).sku), transitions={"DONE": "done"})
chart = hc.chart(
    id="hosted", args=Order, output=hc.result(pricing), initial="a", states={"a": pricing, "done": hc.final()}
)


async def serve() -> None:
    async with hc.Runtime(charts=[chart]) as runtime:
        run = await runtime.start(chart, Order(sku="tea"), tags={"tenant": "north"}, max_cost=1)
        assert_type(await (await run.wait()).result(), int)
        assert_type(await run.result_of(pricing), int)
        assert_type(await runtime.get("r", chart), hc.RunHandle[int])
        async for event in run.events(after=3):
            assert_type(event.seq, int | None)


def script() -> None:
    run = hc.run(chart, Order(sku="tea"))
    assert_type(run.respond("pay", "PAID", wait=True).fork().output, int)
    assert_type(run.result_of(pricing), int)
    assert_type(run.explain().compatible, bool)
