"""A checkout: reserve the stock, wait for the payment, and ship. An order that is not paid gives it back.

A step that a crash interrupts runs again, so each statement is written to have its effect once.
"""

from datetime import timedelta
from typing import Literal

from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel, Field

import hyperchart as hc

TABLES = """
CREATE TABLE IF NOT EXISTS stock (
    sku text PRIMARY KEY, price integer NOT NULL, available integer NOT NULL CHECK (available >= 0)
);
CREATE TABLE IF NOT EXISTS reservations (
    order_id text PRIMARY KEY, sku text NOT NULL REFERENCES stock, quantity integer NOT NULL
);
CREATE TABLE IF NOT EXISTS shipments (
    order_id text PRIMARY KEY, carrier text NOT NULL, payment text NOT NULL
);
"""


class Order(BaseModel):
    sku: str
    quantity: int = Field(gt=0, le=1000)


class Payment(BaseModel):
    reference: str


class Receipt(BaseModel):
    total: int
    carrier: str


def pool() -> AsyncConnectionPool:
    found: AsyncConnectionPool = hc.context().deps
    return found


@hc.function
async def reserve(sku: str, quantity: int) -> hc.Event[Literal["RESERVED", "SOLD_OUT"], int]:
    hc.context().emit({"stage": "reserving"})
    async with pool().connection() as db:
        found = await db.execute("SELECT price, available FROM stock WHERE sku = %s FOR UPDATE", [sku])
        price, available = await found.fetchone() or (0, 0)
        earlier = await db.execute("SELECT FROM reservations WHERE order_id = %s", [hc.context().run_id])
        if not earlier.rowcount:
            if available < quantity:
                return hc.Event("SOLD_OUT", 0)
            await db.execute("UPDATE stock SET available = available - %s WHERE sku = %s", [quantity, sku])
            await db.execute(
                "INSERT INTO reservations VALUES (%s, %s, %s)", [hc.context().run_id, sku, quantity]
            )
    return hc.Event("RESERVED", price * quantity)


@hc.function
async def ship(total: int, payment: Payment) -> Receipt:
    hc.context().emit({"stage": "shipping"})
    async with pool().connection() as db:
        shipped = await db.execute(
            "INSERT INTO shipments VALUES (%s, %s, %s) "
            "ON CONFLICT (order_id) DO UPDATE SET payment = excluded.payment RETURNING carrier",
            [hc.context().run_id, "post", payment.reference],
        )
        [(carrier,)] = await shipped.fetchall()
    return Receipt(total=total, carrier=carrier)


@hc.function
async def give_back() -> None:
    async with pool().connection() as db:
        await db.execute(
            "WITH gone AS (DELETE FROM reservations WHERE order_id = %s RETURNING sku, quantity) "
            "UPDATE stock SET available = available + gone.quantity FROM gone WHERE stock.sku = gone.sku",
            [hc.context().run_id],
        )


order = hc.arg(Order)
reserving = hc.state(
    reserve(sku=order.sku, quantity=order.quantity), transitions={"RESERVED": "pay", "SOLD_OUT": "sold_out"}
)
pay = hc.state(
    hc.user(prompt=hc.t("Pay {total}", total=hc.result(reserving)), reply=Payment),
    after=hc.after(timedelta(hours=1), "give_back"),
    transitions={"PAID": "ship"},
)
shipping = hc.state(ship(total=hc.result(reserving), payment=hc.result(pay)), transitions={"DONE": "shipped"})
chart = hc.chart(
    id="checkout",
    args=Order,
    output=hc.result(shipping),
    initial="reserve",
    states={
        "reserve": reserving,
        "pay": pay,
        "ship": shipping,
        "give_back": hc.state(give_back(), transitions={"DONE": "unpaid"}),
        "shipped": hc.final(),
        "sold_out": hc.failed(),
        "unpaid": hc.failed(),
    },
)
