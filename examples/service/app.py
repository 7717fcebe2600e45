"""The checkout as a web service. Its runs are kept in the same Postgres as its own tables.

    pip install "hyperchart[postgres]" fastapi uvicorn
    DATABASE_URL=postgresql://localhost/shop HYPERCHART_HOME=~/shop-runs uvicorn app:app

    psql shop -c "INSERT INTO stock VALUES ('tea', 4, 100)"
    curl -X PUT localhost:8000/orders/o-1 --json '{"sku": "tea", "quantity": 2}'
    curl localhost:8000/orders/o-1/events &
    curl localhost:8000/orders/o-1/payment --json '{"reference": "p-1"}'

It has no login, so keep it on this machine.
"""

import os
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from checkout import TABLES, Order, Payment, chart
from fastapi import Depends, FastAPI, Header, Request
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from psycopg_pool import AsyncConnectionPool

import hyperchart as hc

STATUSES = {
    "RUN_NOT_FOUND": 404,
    "INVALID_RUN_ID": 422,
    "RUN_EXISTS": 409,
    "ANSWER_CONFLICT": 409,
    "GATE_CLOSED": 409,
    "GATE_NOT_FOUND": 409,
}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    address = os.environ["DATABASE_URL"]
    async with AsyncConnectionPool(address, open=False) as pool:
        async with pool.connection() as db:
            await db.execute(TABLES)
        # Inside the pool's block, so that the steps that are at work when it closes can still finish.
        async with hc.Runtime(charts=[chart], deps=pool, store=address) as app.state.runtime:
            yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(hc.HyperchartError)
async def refused(request: Request, error: hc.HyperchartError) -> JSONResponse:
    return JSONResponse({"code": error.code}, STATUSES.get(error.code, 503))


async def find(order_id: str) -> hc.RunHandle[Any]:
    runtime: hc.Runtime = app.state.runtime
    return await runtime.get(order_id)


Run = Annotated[hc.RunHandle[Any], Depends(find)]


def shown(run: hc.RunHandle[Any]) -> dict[str, Any]:
    return {"id": run.id, "status": run.status, "receipt": run.output if run.status == "complete" else None}


@app.put("/orders/{order_id}", status_code=202)
async def place(order_id: str, order: Order) -> dict[str, Any]:
    """A client that repeats this request gets the same order."""
    return shown(await app.state.runtime.start(chart, order, run_id=order_id, tags={"sku": order.sku}))


@app.get("/orders")
async def search(sku: str) -> list[dict[str, Any]]:
    return [shown(run) for run in await app.state.runtime.runs(tags={"sku": sku}, limit=100)]


@app.get("/orders/{order_id}")
async def look(run: Run) -> dict[str, Any]:
    return shown(run)


@app.post("/orders/{order_id}/payment", status_code=202)
async def pay(run: Run, payment: Payment) -> dict[str, Any]:
    return shown(await run.respond("pay", "PAID", payment))


@app.get("/orders/{order_id}/events", response_class=EventSourceResponse)
async def progress(run: Run, last_event_id: Annotated[int, Header()] = 0) -> AsyncIterable[ServerSentEvent]:
    """A browser that reconnects, also to a new release, sends the last id that it got, and misses nothing."""
    async for event in run.events(after=last_event_id):
        yield ServerSentEvent(
            id=None if event.seq is None else str(event.seq),
            event=event.type,
            data={"path": event.path, "data": event.data},
        )
