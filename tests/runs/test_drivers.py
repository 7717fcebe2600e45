"""Runs that are driven inside an application, on its loop and beside it."""

import asyncio
import gc
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from support.documents import chart, function, ref, regions, sh

from hyperchart._actions.context import LiveItem
from hyperchart._errors import HyperchartError
from hyperchart._loading.charts import load
from hyperchart._machine import facts
from hyperchart._runtime import operations
from hyperchart._runtime.driver.commits import SharedCommits
from hyperchart._runtime.driver.host import Drivers
from hyperchart._runtime.driver.loop import Driver
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.summary import summary_of
from hyperchart._runtime.run.versions import load_chart
from hyperchart._settings import load_settings

STEPS = """
    import asyncio, os
    import hyperchart as hc

    async def where():
        return [id(asyncio.get_running_loop()), hc.context().workdir.name]

    def later():
        return where()

    async def judge(event):
        return event.output[0] == id(asyncio.get_running_loop())

    async def linger():
        try:
            (hc.context().workdir / "began").touch()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)
            (hc.context().workdir / "ended").write_text(str(hc.context().cancelled))

    def tell(n):
        context = hc.context()
        if n >= 50:
            context.emit({"n": n, "key": os.environ["SHOP_TOKEN"]})
            context.spent("acme:small", 70, 30)
        return hc.Event("AGAIN", [context.run_id, context.path, context.deps])

    async def tell_later(n):
        await asyncio.sleep(0)
        return tell(n)

    def misuse(call):
        eval("hc.context()." + call)

    async def meet(n):
        await hc.context().deps.wait()

    async def hog():
        released = hc.context().deps
        await asyncio.gather(*(asyncio.to_thread(released.wait, 60) for _ in range(40)))

    def release():
        hc.context().deps.set()
"""


@pytest.fixture(params=[True, False], ids=["own thread", "shared loop"])
def hosting(request, project):
    project.write("steps.py", STEPS)

    @asynccontextmanager
    async def host(deps=None):
        with Engine(load_settings(project.root)) as engine:
            drivers = Drivers(engine, deps, own_thread=request.param)

            def begin(document, run_id="r", **more):
                project.write(f"{run_id}.json", document)
                source = load(str(project.root / f"{run_id}.json"), project=project.root)
                return operations.start(engine, source, {}, run_id=run_id, workdir=project.root, **more)

            try:
                yield SimpleNamespace(engine=engine, drivers=drivers, begin=begin)
            finally:
                await drivers.close()

    return host


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("name", ["where", "later"])
def test_async_functions_and_guards_run_on_the_applications_loop(hosting, project, name):
    guard = {"kind": "import", "module": "./steps.py", "name": "judge"}

    async def main():
        async with hosting() as host:
            run = host.begin(chart({"s": function(name, validate=guard)}, output=ref("result('s')")))
            heard = []
            host.drivers.subscribe("r", lambda items: heard.append((threading.current_thread(), items)))
            summary = await host.drivers.drive(run)
            assert summary.output == [id(asyncio.get_running_loop()), project.root.name]
            assert {thread for thread, _ in heard} == {threading.current_thread()}
            told = [fact for _, items in heard for fact in items]
            assert told == list(host.engine.store.read("r", after=1))

    asyncio.run(main())


def test_cancelling_stops_the_run_once_its_function_has_cleaned_up(hosting, project):
    async def main():
        async with hosting() as host:
            task = asyncio.create_task(host.drivers.drive(host.begin(chart({"s": function("linger")}))))
            await until((project.root / "began").exists)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert project.read("ended") == "True"
            assert summary_of(host.engine, "r").status == "stopped"

    asyncio.run(main())


def test_closing_leaves_unfinished_work_to_the_next_driver(hosting, project):
    async def main():
        async with hosting() as host:
            host.drivers.start(host.begin(chart({"s": function("linger")})))
            await until((project.root / "began").exists)
            await host.drivers.close(0.05)
            assert project.read("ended") == "True"
            assert not list(host.engine.store.read("r", kinds=(facts.Stopped, facts.Failed)))
            assert host.engine.store.due(2**60) == ["r"]

    asyncio.run(main())


@pytest.mark.parametrize("name", ["tell", "tell_later"])
def test_a_function_tells_of_its_progress_and_its_spending(hosting, monkeypatch, name):
    monkeypatch.setenv("SHOP_TOKEN", "tok-8f3a1c9d7e5b2a64")
    loop = {**function(name, args={"n": ref("visit()")}), "transitions": {"AGAIN": "s", "DONE": "done"}}

    async def main():
        async with hosting(deps="the pool") as host:
            heard = []
            host.drivers.subscribe("r", heard.extend)
            run = host.begin(chart({"s": loop}), options=facts.RunOptions(max_tokens=250))
            return await host.drivers.drive(run), heard

    summary, heard = asyncio.run(main())
    assert (summary.error.code, summary.usage.input_tokens, summary.usage.output_tokens) == (
        "BUDGET",
        210,
        90,
    )
    results = [each for each in heard if isinstance(each, facts.ActionCompleted)]
    assert [each.output for each in results] == [["r", "s", "the pool"]] * 52
    live = [each for each in heard if isinstance(each, LiveItem)]
    assert [(each.type, each.path, each.data) for each in live] == [
        ("emitted", "s", {"n": n, "key": "[hidden]"}) for n in (50, 51, 52)
    ]
    for item, before, after in zip(live, results[48:], results[49:], strict=False):
        assert heard.index(before) < heard.index(item) < heard.index(after)


@pytest.mark.parametrize(
    "call",
    ["emit(object())", "spent('m', -1, 0)", "spent('m', 1.5, 0)", "spent('m', None, 1)", "spent(7, 1, 1)"],
)
def test_what_cannot_be_told_fails_the_function(hosting, call):
    async def main():
        async with hosting() as host:
            return await host.drivers.drive(host.begin(chart({"s": function("misuse", args={"call": call})})))

    error = asyncio.run(main()).error
    assert error.code == "FUNCTION_FAILED" and f"{call.partition('(')[0]}() takes" in error.message


def test_runs_that_are_ready_together_share_a_commit_and_fail_apart(hosting):
    document = chart({"s": function("meet", args={"n": 0})})

    async def main():
        async with hosting(deps=(met := asyncio.Barrier(21))) as host:
            store, sizes = host.engine.store, []
            append_all = store.append_all
            store.append_all = lambda appends: sizes.append(len(appends)) or append_all(appends)
            runs = [host.begin(document, f"r{n}") for n in range(20)]
            tasks = [host.drivers.start(run) for run in runs]
            await until(lambda: met.n_waiting == 20)
            runs[3].lease.release()
            sizes.clear()
            await met.wait()
            ended = await asyncio.gather(*tasks, return_exceptions=True)
            assert isinstance(lost := ended.pop(3), HyperchartError) and lost.code == "RUN_DEPOSED"
            assert [summary.status for summary in ended] == ["complete"] * 19
            assert not list(store.read("r3", kinds=(facts.ActionCompleted,)))
            assert sum(sizes) >= 10 and max(sizes) > 1

    asyncio.run(main())


GATE = {"action": {"kind": "user", "prompt": "Go?"}, "transitions": {"GO": "done"}}


@pytest.mark.parametrize(("then", "status"), [("done", "complete"), ("ask", "waiting")])
def test_runs_that_come_to_rest_together_are_parked_together(hosting, then, status):
    document = chart({"s": {**function("meet", args={"n": 0}), "transitions": {"DONE": then}}})
    document["states"] |= {"ask": GATE} if then == "ask" else {}

    async def main():
        async with hosting(deps=(met := asyncio.Barrier(21))) as host:
            store, sizes = host.engine.store, []
            park_all = store.park_all
            store.park_all = lambda parkings: sizes.append(len(parkings)) or park_all(parkings)
            tasks = [host.drivers.start(host.begin(document, f"r{n}")) for n in range(20)]
            await until(lambda: met.n_waiting == 20)
            await met.wait()
            assert [summary.status for summary in await asyncio.gather(*tasks)] == [status] * 20
            assert [record.parked for record in store.records(status=status)] == [True] * 20
            assert sum(sizes) >= 10 and max(sizes) > 1

    asyncio.run(main())


@pytest.mark.parametrize("hosting", [False], indirect=True)
@pytest.mark.parametrize(("how", "status"), [("stop", "stopped"), ("cancel", "stopped"), ("late", "waiting")])
def test_a_stop_just_before_a_shared_parking_counts_and_one_just_after_harms_nothing(hosting, how, status):
    async def main():
        async with hosting() as host:
            commits, store = SharedCommits(), host.engine.store
            runs = [host.begin(chart({"ask": GATE}), name) for name in "abc"]
            drivers = [Driver(run, commits=commits) for run in runs]
            commits.drivers += 1  # So that even the first waits for others.
            tasks = [asyncio.create_task(driver.run()) for driver in drivers]
            stage, park_all = runs[2].stage_parking, store.park_all

            def stage_last(*due):
                del runs[2].stage_parking
                {"stop": drivers[1].stop, "cancel": tasks[1].cancel, "late": list}[how]()
                return stage(*due)

            runs[2].stage_parking = stage_last
            if how == "late":
                store.park_all = lambda parkings: (park_all(parkings), tasks[1].cancel())[0]
            await asyncio.wait(tasks)
            assert tasks[1].cancelled() == (how != "stop")
            assert [store.record(name).summary["status"] for name in "abc"] == ["waiting", status, "waiting"]

    asyncio.run(main())


def test_functions_that_fill_the_default_executor_hold_up_no_script(hosting):
    other = {"script": sh("true", "release"), "release": function("release")}
    document = chart({"both": regions(one={"hog": function("hog")}, two=other)})
    document["states"]["both"]["states"]["two"]["states"]["script"]["after"] = {
        "delay_ms": 30_000,
        "target": "done",
    }

    async def main():
        async with hosting(deps=threading.Event()) as host:
            await host.drivers.drive(host.begin(document))
            assert not list(host.engine.store.read("r", kinds=(facts.DeadlinePassed, facts.Failed)))

    asyncio.run(main())


def test_only_a_functions_fork_loses_the_applications_signal_handlers(project):
    program = """
        import asyncio, os, signal
        import hyperchart as hc

        def child_keeps_handler():
            if (pid := os.fork()) == 0:
                os._exit(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
            return os.waitpid(pid, 0)[1] == 0

        @hc.function
        def fork() -> bool:
            return child_keeps_handler()

        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print)
            step = hc.state(fork(), transitions={"DONE": "done"})
            states = {"s": step, "done": hc.final()}
            chart = hc.chart(id="c", output=hc.result(step), initial="s", states=states)
            print((await hc.run_async(chart)).output, child_keeps_handler())

        if __name__ == "__main__":
            asyncio.run(main())
    """
    project.write("app.py", program)
    ran = subprocess.run([sys.executable, "app.py"], cwd=project.root, env=project.env, capture_output=True)
    assert ran.stdout == b"False True\n", ran.stderr


def test_a_run_at_work_keeps_few_objects_for_the_garbage_collector_to_visit(hosting, project):
    def tracked():
        gc.collect()
        return len(gc.get_objects())

    async def main():
        meeting = asyncio.Barrier(2**20)
        async with hosting(meeting) as host:
            project.write("c.json", chart({"s": function("meet", args={"n": 0})}))
            loaded = load_chart(
                load(str(project.root / "c.json"), project=project.root), host.engine.settings
            )
            counts = []
            for total in (10, 60):
                for _ in range(total - meeting.n_waiting):
                    host.drivers.start(operations.start(host.engine, loaded, {}, workdir=project.root))
                await until(lambda total=total: meeting.n_waiting == total)
                counts.append(tracked())
            assert (counts[1] - counts[0]) / 50 < 125

    asyncio.run(main())
