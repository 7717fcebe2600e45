"""Runs inside an application: `embedding.py [waiting | steps]` measures an `hc.Runtime` against its targets.

waiting  what 10,000 runs at a gate cost a Runtime that has nothing else to do
steps    1,000 runs at once of 10 async steps each, against one chain of 10,000, and the longest that the
         application's loop stood still meanwhile. Most of that is a full garbage collection, so one is also
         timed with no run alive

Set TMPDIR to a folder on a real disk.
"""

import asyncio
import gc
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Literal, NamedTuple, TypeVar

import psutil
from pydantic import BaseModel

import hyperchart as hc

T = TypeVar("T")

WAITING = 10_000
RUNS, STEPS = 1_000, 10
REPEATS = 3
IDLE_S = 10
TICK_S = 0.005
REQUESTS = 50
"""How many requests are under way at a time, as in a busy server."""


class Size(BaseModel):
    n: int


class Timing(NamedTuple):
    seconds: float
    processor_s: float
    stall_s: float
    collection_s: float
    """The longest pass of the garbage collector, which stops every thread."""


@hc.function
async def count(visit: int, n: int) -> hc.Event[Literal["MORE", "DONE"], int]:
    if visit == 1:
        await hc.context().deps.acquire()
    return hc.Event("MORE" if visit < n else "DONE", visit)


def counting() -> hc.Chart[Size, int]:
    step = hc.state(count(visit=hc.visit(), n=hc.arg(Size).n), transitions={"MORE": "step", "DONE": "done"})
    states = {"step": step, "done": hc.final()}
    return hc.chart(id="counting", args=Size, output=hc.result(step), initial="step", states=states)


def asking() -> hc.Chart[None, None]:
    ask = hc.state(
        hc.user(prompt="Go on?"), transitions={"YES": "done"}, after=hc.after(timedelta(days=1), "done")
    )
    return hc.chart(id="asking", initial="ask", states={"ask": ask, "done": hc.final()})


async def many(times: int, request: Callable[[], Awaitable[T]]) -> list[T]:
    async def client() -> list[T]:
        return [await request() for _ in turns]

    turns = iter(range(times))
    return [each for made in await asyncio.gather(*(client() for _ in range(REQUESTS))) for each in made]


async def waiting() -> None:
    def held() -> str:
        return (
            f"{threading.active_count()} threads, {process.num_fds()} descriptors, "
            f"{len(asyncio.all_tasks())} tasks, {process.memory_info().rss >> 20} MiB"
        )

    async def park() -> hc.RunHandle[None]:
        return await (await runtime.start(chart)).wait()

    chart, process = asking(), psutil.Process()
    with tempfile.TemporaryDirectory() as home:
        async with hc.Runtime(charts=[chart], home=home) as runtime:
            for total in (WAITING // 100, WAITING - WAITING // 100):
                assert {run.status for run in await many(total, park)} == {"waiting"}
                print(f"{len(await runtime.runs(status='waiting')):>6,} waiting: {held()}")
            before = time.process_time()
            await asyncio.sleep(IDLE_S)
            print(f"idle: {(time.process_time() - before) / IDLE_S:.2%} of a core (target: under 1%)")


async def timed(runs: int, steps: int) -> Timing:
    """From the first start to the last result. No step ends until every run has started."""
    longest = 0.0
    marks: list[float] = []

    def mark(phase: str, info: object) -> None:
        marks.append(time.perf_counter())

    async def tick() -> None:
        nonlocal longest
        while True:
            before = time.perf_counter()
            await asyncio.sleep(TICK_S)
            longest = max(longest, time.perf_counter() - before - TICK_S)

    async def let_one_go() -> None:
        go.release()
        await asyncio.sleep(0)

    chart, go = counting(), asyncio.Semaphore(0)
    with tempfile.TemporaryDirectory() as home:
        async with hc.Runtime(charts=[chart], deps=go, home=home) as runtime:
            gc.callbacks.append(mark)
            ticking = asyncio.create_task(tick())
            began, processor = time.perf_counter(), time.process_time()
            started = await many(runs, lambda: runtime.start(chart, Size(n=steps)))
            await many(runs, let_one_go)
            assert await many(runs, lambda: started.pop().result()) == [steps] * runs
            ticking.cancel()
            gc.callbacks.remove(mark)
            collection = max(map(float.__sub__, marks[1::2], marks[::2]), default=0)
            return Timing(time.perf_counter() - began, time.process_time() - processor, longest, collection)


def stepping() -> None:
    shapes = {f"{RUNS:,} runs of {STEPS}": (RUNS, STEPS), f"a chain of {RUNS * STEPS:,}": (1, RUNS * STEPS)}
    # The two take turns, so that a machine whose speed drifts treats them alike.
    rounds = [[asyncio.run(timed(*shape)) for shape in shapes.values()] for _ in range(REPEATS)]
    for name, timings in zip(shapes, zip(*rounds, strict=True), strict=True):
        seconds, processor, stalls, collections = zip(*timings, strict=True)
        print(
            f"{name}: {statistics.median(seconds):.2f} s, {statistics.median(processor):.2f} s of processor; "
            f"the loop's longest stall was {max(stalls) * 1000:.0f} ms (target: 50), "
            f"and the longest garbage collection {max(collections) * 1000:.0f} ms"
        )
    gc.collect()
    began = time.perf_counter()
    gc.collect()
    print(f"with no run alive, a full collection takes {(time.perf_counter() - began) * 1000:.0f} ms")


def main() -> None:
    chosen = sys.argv[1:] or ["waiting", "steps"]
    if "waiting" in chosen:
        asyncio.run(waiting())
    if "steps" in chosen:
        stepping()


if __name__ == "__main__":
    main()
