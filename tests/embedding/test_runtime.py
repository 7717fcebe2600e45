"""Hosting runs inside an application."""

import asyncio
import inspect
import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from typing import Any
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field
from support.documents import chart as document
from support.documents import gate, sh
from support.embedding import on_a_loop, refused, story, until

import hyperchart as hc


class Order(BaseModel):
    prices: list[int]


class Line(BaseModel):
    gross: int


class Shop:
    """The application's side: what the steps did, and a door that they wait at."""

    def __init__(self, *, shut=False):
        self.loop, self.calls, self.door = asyncio.get_running_loop(), [], asyncio.Event()
        if not shut:
            self.door.set()


@hc.function
def with_tax(price: int) -> Line:
    return Line(gross=price * 2)


@hc.function
async def charge(lines: list[Line]) -> Line:
    shop = hc.context().deps
    assert asyncio.get_running_loop() is shop.loop
    shop.calls.append(hc.context().run_id)
    await shop.door.wait()
    return Line(gross=sum(line.gross for line in lines))


prices = hc.arg(Order).prices
tax = hc.state(with_tax(price=hc.item(prices)), transitions={"DONE": "done"})
charging = hc.state(charge(lines=hc.join_result_of(tax)), transitions={"DONE": "done"})
checkout = hc.chart(
    id="checkout",
    args=Order,
    output=hc.result(charging),
    initial="lines",
    states={
        "lines": hc.map(over=prices, initial="tax", states={"tax": tax, "done": hc.final()}, on_done="pay"),
        "pay": hc.state(hc.user(prompt="Paid?"), transitions={"PAID": "charge", "NO": "unpaid"}),
        "charge": charging,
        "done": hc.final(),
        "unpaid": hc.failed(),
    },
)
ORDER = Order(prices=[1, 2])


async def at_the_gate(runtime, run_id="r", **more):
    return await (await runtime.start(checkout, ORDER, run_id=run_id, **more)).wait()


@on_a_loop
async def test_a_run_is_started_in_one_runtime_and_finished_in_another(either_store):
    async with hc.Runtime(charts=[checkout], deps=Shop()) as runtime:
        first = await at_the_gate(runtime, tags={"tenant": "north"})
        assert (first.status, [each.path for each in first.gates]) == ("waiting", ["pay"])
        with refused("NO_RESULT"):
            await first.result_of(charging)
    async with hc.Runtime(charts=[checkout], deps=(shop := Shop(shut=True))) as runtime:
        run = await runtime.get("r")
        assert (run.args, run.tags) == (ORDER, {"tenant": "north"})
        assert (await run.respond("pay", "PAID")).status == "running"
        shop.door.set()
        assert await run.result() == await run.result_of(charging) == Line(gross=6)
        assert await run.result_of("lines#1.tax") == Line(gross=4)
        with refused("UNKNOWN_PATH"):
            await run.result_of("chrage")
    blocking = hc.open_run("r")
    assert (blocking.args, blocking.result_of(charging)) == (ORDER, Line(gross=6))
    with refused("RUNTIME_CLOSED"):
        await first.refresh()


@on_a_loop
async def test_starting_again_gives_the_same_run_whatever_it_is_doing(either_store):
    shop = Shop(shut=True)
    async with hc.Runtime([checkout], deps=shop) as one, hc.Runtime([checkout], deps=shop) as other:
        runs = await asyncio.gather(*(each.start(checkout, ORDER, run_id="r") for each in [one, other] * 4))
        run = await runs[0].wait()
        for step, status in (
            (run.refresh, "waiting"),
            (run.stop, "stopped"),
            (lambda: run.respond("pay", "PAID"), "running"),
            (lambda: shop.door.set() or run.result(), "complete"),
        ):
            await step()
            assert (await other.start(checkout, ORDER, run_id="r")).status == status
        with refused("RUN_EXISTS"):
            await one.start(checkout, Order(prices=[9]), run_id="r")
    assert shop.calls == ["r"]


@on_a_loop
async def test_runs_are_found_by_status_chart_and_tags(either_store, project):
    file = project.write("c.json", document({"ask": gate()}))
    async with hc.Runtime([checkout, file], deps=Shop()) as runtime:
        for name, tenant in (("a", "north"), ("b", "south"), ("c", "north")):
            run = await at_the_gate(runtime, name, tags={"tenant": tenant})
        await (await run.respond("pay", "NO")).wait()
        await (await runtime.start(file, run_id="d", tags={"tenant": "north"})).wait()
        for filters, expected in (
            ({}, "dcba"),
            ({"tags": {"tenant": "north"}}, "dca"),
            ({"tags": {"tenant": "north"}, "chart": checkout, "status": "waiting"}, "a"),
            ({"chart": "c"}, "d"),
            ({"status": "waiting", "limit": 2}, "db"),
        ):
            assert "".join(run.id for run in await runtime.runs(**filters)) == expected
            assert "".join(run.id for run in hc.runs(**filters)) == expected
        with refused("RUN_NOT_COMPLETE"):
            await run.result()


@on_a_loop
async def test_closing_lets_actions_finish_and_leaves_the_rest_to_the_next_runtime(either_store):
    async with hc.Runtime([checkout], deps=(shop := Shop(shut=True))) as runtime:
        await (await at_the_gate(runtime, "patient")).respond("pay", "PAID")
        await until(lambda: shop.calls)
        shop.loop.call_later(0.1, shop.door.set)
    assert "claimed" in [
        fact["kind"] for fact in hc.open_run("patient").log() if fact.get("path") == "charge"
    ]

    async with hc.Runtime([checkout], deps=(shop := Shop(shut=True)), grace=timedelta(0)) as runtime:
        run = await (await at_the_gate(runtime, "cut")).respond("pay", "PAID")
        waiting = [asyncio.ensure_future(each) for each in (run.wait(), run.result(), story(run))]
        await until(lambda: shop.calls)
    assert [error.code for error in await asyncio.gather(*waiting, return_exceptions=True)] == [
        "RUNTIME_CLOSED"
    ] * 3
    assert hc.open_run("cut").status == "running"

    async with hc.Runtime([checkout], deps=(shop := Shop())):
        await until(lambda: hc.open_run("cut").status == "complete")
    assert shop.calls == ["cut"]


@on_a_loop
async def test_it_fires_the_deadlines_of_its_own_charts_only(either_store, project):
    states = {"ask": gate(after={"delay_ms": 1000, "target": "done"})}
    own, other = (project.write(f"{id}.json", document(states, id=id)) for id in ("own", "other"))
    async with hc.Runtime([own, other]) as runtime:
        for file in (other, own):
            await (await runtime.start(file, run_id=file.stem)).wait()
    async with hc.Runtime([own]) as runtime:
        await (await runtime.get("own")).result()
        foreign = await runtime.get("other")
        assert foreign.status == "waiting"
        for call in (foreign.resume(), foreign.respond("ask", "YES"), runtime.start(other)):
            with refused("UNKNOWN_CHART"):
                await call


@on_a_loop
async def test_runtimes_that_share_a_store_run_each_step_once(either_store):
    shop = Shop()
    async with hc.Runtime([checkout], deps=shop) as one, hc.Runtime([checkout], deps=shop) as other:

        async def order(name):
            run = await at_the_gate(one, name)
            seen_there = await other.get(name)
            await asyncio.gather(*(each.respond(run.gates[0], "PAID") for each in (run, seen_there)))
            return await run.result(), await seen_there.result()

        names = [f"r{number}" for number in range(10)]
        assert await asyncio.gather(*map(order, names)) == [(Line(gross=6),) * 2] * 10
    assert sorted(shop.calls) == names


@on_a_loop
async def test_other_hosts_leave_the_steps_that_need_deps_to_a_runtime(project):
    async with hc.Runtime([checkout], deps=Shop()) as runtime:
        for name in "ab":
            await at_the_gate(runtime, name)
    assert hc.open_run("a").respond("pay", "PAID").status == "running"
    assert hc.open_run("b").stop().resume().status == "waiting"
    async with hc.Runtime([checkout], deps=(shop := Shop())) as runtime:
        await asyncio.to_thread(hc.open_run("b").respond, "pay", "PAID")
        assert [await (await runtime.get(name)).result() for name in "ab"] == [Line(gross=6)] * 2
    assert sorted(shop.calls) == ["a", "b"]


@on_a_loop
async def test_a_cancelled_request_strands_no_run(project):
    async with hc.Runtime([checkout], deps=Shop()) as runtime:
        run = await at_the_gate(runtime)
        answering = asyncio.create_task(run.respond("pay", "PAID"))
        await asyncio.sleep(0)
        answering.cancel()
        assert await run.result() == Line(gross=6)


@on_a_loop
async def test_waiting_runs_cost_nothing_and_the_application_keeps_its_own_things(project):
    class Forbidden(ThreadPoolExecutor):
        def submit(self, *args, **kwargs):
            raise AssertionError("the application's executor was used")

    def held():
        return len(asyncio.all_tasks()), list(warnings.filters), signal.getsignal(signal.SIGINT)

    asyncio.get_running_loop().set_default_executor(Forbidden())
    file = project.write("c.json", document({"a": sh("true", "ask"), "ask": gate()}))
    async with hc.Runtime([file, checkout], deps=Shop()) as runtime:
        await (await runtime.start(file)).wait()
        await at_the_gate(runtime, "first")
        before, threads, descriptors = held(), threading.active_count(), len(os.listdir("/dev/fd"))
        for number in range(60):
            await at_the_gate(runtime, f"r{number}")
        assert held()[1:] == before[1:] and held()[0] <= before[0]
        assert threading.active_count() < threads + 20 and len(os.listdir("/dev/fd")) < descriptors + 20


@on_a_loop
async def test_a_handle_has_each_method_of_a_run_and_they_return_before_the_work_is_done(project):
    methods = [name for name, value in vars(hc.Run).items() if inspect.isfunction(value) and name[0] != "_"]
    assert [name for name in methods if not inspect.iscoroutinefunction(getattr(hc.RunHandle, name))] == []
    async with hc.Runtime([checkout], deps=(shop := Shop())) as runtime:
        run = await at_the_gate(runtime, answers={"pay": "PAID"})
        assert run.status == "complete"
        shop.door.clear()
        assert (await run.redo("charge")).status == "running" and run.plan.operation == "redo"
        assert (await run.stop()).status == "stopped"
        copy, again = await run.fork(run_id="copy"), await run.restart()
        shop.door.set()
        assert await (await copy.resume()).result() == Line(gross=6)
        assert (await again.wait()).status == "waiting" and (await again.explain()).compatible
        assert (await run.rewind(before="pay")).status == "stopped"
        await run.export("r.zip")
        await run.delete()
        assert hc.import_run("r.zip").id == "r"


@pytest.mark.parametrize(
    ("keywords", "code"),
    [
        ({"charts": checkout}, "INVALID_OPTION"),
        ({"charts": [checkout, checkout]}, "INVALID_OPTION"),
        ({"charts": ["missing.yaml"]}, "CHART_NOT_FOUND"),
        ({"charts": [], "on_edit": "adopt"}, "INVALID_OPTION"),
        ({"charts": [], "grace": 5}, "INVALID_OPTION"),
        ({"charts": [], "store": "mysql://db"}, "INVALID_SETTINGS"),
    ],
)
@on_a_loop
async def test_a_wrong_runtime_is_refused(project, keywords, code):
    with refused(code):
        async with hc.Runtime(**keywords):
            pass


@on_a_loop
async def test_a_wrong_request_is_refused_and_makes_no_run(project):
    async with hc.Runtime([checkout], home="elsewhere") as runtime:
        for call, code in (
            (runtime.start(checkout, {"prices": "x"}), "INVALID_ARGUMENTS"),
            (runtime.start(checkout, ORDER, run_id="a b"), "INVALID_RUN_ID"),
            (runtime.start(checkout, ORDER, run_id=uuid4()), "INVALID_RUN_ID"),
            (runtime.get(7), "RUN_NOT_FOUND"),
            (runtime.start(checkout, ORDER, workdir="missing"), "WORKDIR_MISSING"),
            (runtime.runs(tags=["north"]), "INVALID_OPTION"),
            (runtime.start(checkout, ORDER, tags={"tenant": 7}), "INVALID_OPTION"),
            (runtime.start(checkout, ORDER, tags=["north"]), "INVALID_OPTION"),
            (runtime.start(checkout, ORDER, max_cost=-1), "INVALID_OPTION"),
            (runtime.runs(status="done"), "INVALID_OPTION"),
            (runtime.get("last"), "RUN_NOT_FOUND"),
        ):
            with refused(code):
                await call
        assert await runtime.runs() == []
    assert not project.home.exists()


@on_a_loop
async def test_an_argument_of_the_wrong_type_is_refused_by_name(project):
    async with hc.Runtime([checkout]) as runtime:
        run = await runtime.start(checkout, ORDER)
        for call, said in (
            (run.respond(None, "PAY"), "the gate"),
            (run.respond("approve", None), "the event"),
            (run.resume(answers=["PAY"]), "answers"),
            (run.steer(None, "hurry"), "the path"),
        ):
            with pytest.raises(hc.HyperchartError, match=said):
                await call


class Loose(BaseModel, extra="allow"):
    id: UUID = Field(default_factory=uuid4)
    anything: Any = None
    mapping: dict = {}
    members: set = set()


loose = hc.chart(
    id="loose",
    args=Loose,
    initial="ask",
    states={
        "ask": hc.state(hc.user(prompt="?", reply=Loose), transitions={"OK": "done"}),
        "done": hc.final(),
    },
)


@on_a_loop
async def test_arguments_and_answers_are_repeats_only_if_equal_where_they_have_no_type_too(project):
    async with hc.Runtime([loose]) as runtime:
        for first, second in (
            ({"anything": date(2030, 1, 1)}, {"anything": date(2030, 1, 2)}),
            ({"anything": [1]}, {"anything": [True]}),
            ({"mapping": {"sum": 1}}, {"mapping": {"sum": 2}}),
            ({"mapping": {"sum": 1}}, {"mapping": {}}),
            ({"members": {1}}, {"members": {2}}),
            ({"extra": 1}, {"extra": 2}),
            ({"extra": 1}, {}),
        ):
            run = await (await runtime.start(loose, Loose(**first))).wait()
            await runtime.start(loose, Loose(**first), run_id=run.id)
            with refused("RUN_EXISTS"):
                await runtime.start(loose, Loose(**second), run_id=run.id)
            await run.respond(asked := run.gates[0], "OK", first)
            await (await run.wait()).respond(asked, "OK", first)
            with refused("ANSWER_CONFLICT"):
                await run.respond(asked, "OK", second)


@on_a_loop
async def test_standing_answers_outlast_a_timed_wait_and_the_runtime(project):
    pause = {"action": {"kind": "wait", "delay_ms": 50}, "transitions": {"DONE": "ask"}}
    file = project.write("c.json", document({"pause": pause, "ask": gate()}))
    async with hc.Runtime([file]) as runtime:
        await runtime.start(file, run_id="r", answers={"ask": "YES"})
    async with hc.Runtime([file]) as runtime:
        await (run := await runtime.get("r")).result()
        assert (await (await run.redo("ask")).wait()).status == "waiting"


@on_a_loop
async def test_starting_again_with_a_folder_moves_a_run_that_waits_and_resumes_none(project):
    folder = project.write("other/note.txt", "").parent
    async with hc.Runtime([checkout], deps=(shop := Shop())) as runtime:
        waiting, stopped = await at_the_gate(runtime, "waiting"), await at_the_gate(runtime, "stopped")
        await stopped.stop()
        shop.door.clear()
        await runtime.start(checkout, ORDER, run_id="running", answers={"pay": "PAID"})
        await until(lambda: shop.calls)
        for name in ("waiting", "stopped", "running"):
            assert (await runtime.start(checkout, ORDER, run_id=name, workdir=folder)).status == name
        assert (await waiting.log())[-1]["workdir"] == str(folder)
        shop.door.set()
