"""Hyperchart as a peer of the engine comparison: `peer.py WORKLOAD N DIR` prints one line of JSON.

It uses the public API, default durability and typed replies. The steps are ordinary blocking functions.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

import hyperchart as hc

executed: list[None] = []


class Size(BaseModel):
    n: int


class Position(BaseModel):
    i: int = 0
    acc: int = 0


class Step(Position):
    pad: str


class Answer(BaseModel):
    value: int


def step(i: int, acc: int) -> Step:
    executed.append(None)
    return Step(i=i + 1, acc=(acc * 31 + i + 1) % 1_000_003, pad="x" * 165)


@hc.function
def link(i: int, acc: int, n: int) -> hc.Event[Literal["MORE", "DONE"], Step]:
    return hc.Event("MORE" if i + 1 < n else "DONE", step(i, acc))


@hc.function
def work(i: int) -> Step:
    return step(i, i)


@hc.function
def numbers(n: int) -> list[int]:
    return list(range(n))


@hc.function
def add(values: list[int]) -> int:
    return sum(values)


@hc.function
def add_steps(steps: list[Step]) -> int:
    return sum(each.acc for each in steps)


def loop(then: str) -> hc.State[Step]:
    at = hc.input(Position)
    return hc.state(
        link(i=at.i, acc=at.acc, n=hc.arg(Size).n),
        input=Position,
        transitions={"MORE": hc.transition("loop", input=hc.event(Position)), "DONE": then},
    )


def chain() -> hc.Chart[Size, int]:
    steps = loop("done")
    states = {"loop": steps, "done": hc.final()}
    return hc.chart(id="chain", args=Size, output=hc.result(steps).acc, initial="loop", states=states)


def gated() -> hc.Chart[Size, int]:
    steps = loop("ask")
    ask = hc.state(hc.user(prompt="Continue?", reply=Answer), transitions={"GO": "sum"})
    total = hc.state(add(values=[hc.result(steps).acc, hc.result(ask).value]), transitions={"DONE": "done"})
    states = {"loop": steps, "ask": ask, "sum": total, "done": hc.final()}
    return hc.chart(id="gated", args=Size, output=hc.result(total), initial="loop", states=states)


def fanout() -> hc.Chart[Size, int]:
    items = hc.state(numbers(n=hc.arg(Size).n), transitions={"DONE": "each"})
    one = hc.state(work(i=hc.item(hc.result(items))), transitions={"DONE": "done"})
    body = {"one": one, "done": hc.final()}
    each = hc.map(over=hc.result(items), concurrency=64, initial="one", states=body, on_done="sum")
    total = hc.state(add(values=hc.join_result_of(one, "acc")), transitions={"DONE": "done"})
    states = {"items": items, "each": each, "sum": total, "done": hc.final()}
    return hc.chart(id="fanout", args=Size, output=hc.result(total), initial="items", states=states)


@hc.protocol
class Stepping:
    STEP = hc.message(input=int, reply=Step)


def mailbox() -> hc.Chart[Size, int]:
    one = hc.state(work(i=hc.message_input(Stepping.STEP)), transitions={"DONE": "answer"})
    worker = hc.actor(
        protocol=Stepping,
        initial="idle",
        states={
            "idle": hc.receive(on={Stepping.STEP: "one"}),
            "one": one,
            "answer": hc.reply(output=hc.result(one), target="idle"),
        },
    )
    pool = hc.actor_pool(worker=worker, concurrency=8)()
    items = hc.state(numbers(n=hc.arg(Size).n), transitions={"DONE": "ask"})
    ask = hc.call_batch(to=pool, event=Stepping.STEP, inputs=hc.result(items), target="sum")
    total = hc.state(add_steps(steps=hc.result(ask)), transitions={"DONE": "done"})
    return hc.chart(
        id="mailbox",
        args=Size,
        output=hc.result(total),
        actors={"pool": pool},
        initial="items",
        states={"items": items, "ask": ask, "sum": total, "done": hc.final()},
    )


CHARTS = {"chain": chain, "park": gated, "resume": gated, "fanout": fanout, "mailbox": mailbox}


def main() -> None:
    name, n, directory = sys.argv[-3:]
    if name not in CHARTS:
        print(json.dumps({"unsupported": True}))
        return
    os.environ["HYPERCHART_HOME"] = str(Path(directory).resolve())
    chart, run_chart = CHARTS[name](), hc.run
    started = time.perf_counter()
    run: hc.Run[Any]
    if name == "resume":
        run = hc.open_run("run")
        run.respond(run.gates[0], "GO", Answer(value=7))
    else:
        run = run_chart(chart, Size(n=int(n)), run_id="run", workdir=directory)
    result = None if name == "park" else run.output
    seconds = time.perf_counter() - started
    print(json.dumps({"result": result, "steps": len(executed), "seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
