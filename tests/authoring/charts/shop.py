"""A correct chart that uses most builders. The tests of mistakes each change one line of it."""

from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

import hyperchart as hc


class Order(BaseModel):
    customer: str
    skus: list[str]
    coupon: str | None = None
    budget: int = 100


class Line(BaseModel):
    sku: str
    cents: int


class Quote(BaseModel):
    lines: list[Line]
    total: int


class Receipt(BaseModel):
    number: str


class Note(BaseModel):
    text: str = "none"


@hc.function
def price(skus: list[str]) -> hc.Event[Literal["PRICED", "EMPTY"], Quote]:
    lines = [Line(sku=sku, cents=len(sku)) for sku in skus]
    if not lines:
        return hc.Event("EMPTY", Quote(lines=[], total=0))
    return hc.Event("PRICED", Quote(lines=lines, total=sum(line.cents for line in lines)))


@hc.guard
def affordable(event: hc.Event[str, Quote], budget: int) -> hc.Verdict:
    return event.output.total <= budget or hc.reject("too dear")


@hc.guard
def numbered(event: hc.Event[str, Receipt]) -> hc.Verdict:
    return bool(event.output.number)


@hc.function
async def book(till: str, sku: str) -> Receipt:
    return Receipt(number=f"{till}-{sku}")


@hc.function
def count(files: list[Path], title: str) -> str:
    return f"{title}: {sum(file.is_file() for file in files)}"


@hc.protocol
class Till:
    BOOK = hc.message(input=Line, reply=Receipt)
    LOG = hc.message(input=Note)
    REFUND = hc.message(input=Receipt, replies={"REFUNDED": Receipt, "REFUSED": Note})


@hc.protocol
class Depot:
    BOOK = hc.message(input=Line, reply=Receipt)
    PACK = hc.message(input=Line)


sold = hc.message_input(Till.BOOK)
booking = hc.state(
    book(till=hc.actor_input(str), sku=sold.sku),
    validate=numbered(),
    retries=0,
    transitions={"DONE": "log"},
)
Clerk = hc.actor(
    protocol=Till,
    input=str,
    initial="idle",
    states={
        "idle": hc.receive(on={Till.BOOK: "booking", Till.LOG: "logged", Till.REFUND: "refuse"}),
        "booking": booking,
        "log": hc.send(to=hc.self(), event=Till.LOG, input=Note(text="booked"), target="booked"),
        "booked": hc.reply(output=hc.result(booking), target="idle"),
        "logged": hc.reply(target="idle"),
        "refuse": hc.reply(event="REFUSED", output=Note(text="no refunds"), target="idle"),
    },
)

thanks = hc.chart(id="thanks", args=Note, output=hc.arg(Note).text, initial="end", states={"end": hc.final()})

order = hc.arg(Order)
clerks = hc.actor_pool(worker=Clerk, concurrency=2)(order.customer)
quote = hc.state(
    price(skus=order.skus),
    validate=affordable(budget=order.budget),
    on_reject="restart",
    retries=1,
    transitions={"PRICED": "cover", "EMPTY": "empty"},
)
lines = hc.result(quote).lines
cover_file = hc.artifact("cover.json", Note)
cover = hc.state(
    hc.script(
        "sh",
        ["-c", "cat > cover.json"],
        stdin=hc.t('{{"text": "for {who}"}}', who=order.customer),
        artifacts={"cover": cover_file},
    ),
    after=hc.after(timedelta(minutes=5), "empty"),
    transitions={"DONE": "labels"},
)
label_file = hc.artifact(hc.t("label-{n}.txt", n=hc.key(lines)))
label = hc.state(
    hc.script(
        "sh",
        ["-c", 'echo "$SKU" > "$OUT"'],
        env={"SKU": hc.item(lines).sku, "OUT": hc.t("label-{n}.txt", n=hc.key(lines))},
        artifacts={"label": label_file},
    ),
    transitions={"DONE": "done"},
)
labels = hc.map(
    over=lines,
    concurrency=2,
    initial="label",
    states={"label": label, "done": hc.final()},
    on_done="both",
)
sell = hc.call_batch(to=clerks, event=Till.BOOK, inputs=lines, target="refund")
refund = hc.call(
    to=clerks,
    event=Till.REFUND,
    input=hc.bind(Receipt, number=order.customer),
    transitions={"REFUNDED": "done", "REFUSED": hc.transition("tell", input=hc.event(Note))},
)
tell = hc.state(
    hc.script("sh", ["-c", 'echo "$WHY" > why.txt'], env={"WHY": hc.input(Note).text}),
    input=Note,
    transitions={"DONE": "done"},
)
counted = hc.state(
    count(files=hc.join_artifact_of(label_file), title=hc.artifact_of(cover_file, select=lambda it: it.text)),
    transitions={"DONE": "done"},
)
selling = hc.compound(
    initial="sell", states={"sell": sell, "refund": refund, "tell": tell, "done": hc.final()}
)
counting = hc.compound(initial="counted", states={"counted": counted, "done": hc.final()})
both = hc.parallel(states={"selling": selling, "counting": counting}, on_done="thank")
thank = hc.subchart(thanks, hc.bind(Note, text=hc.result(counted)), on_done="done")
chart = hc.chart(
    id="shop",
    args=Order,
    output={"thanks": hc.result(thank), "receipts": hc.result(sell)},
    actors={"clerks": clerks},
    initial="quote",
    states={
        "quote": quote,
        "cover": cover,
        "labels": labels,
        "both": both,
        "thank": thank,
        "done": hc.final(),
        "empty": hc.failed(),
    },
)

if __name__ == "__main__":
    run = hc.run(chart, Order(customer="ada", skus=["tea", "milk"]))
    print(run.output)
