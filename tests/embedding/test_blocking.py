"""The blocking forms, where an event loop is running."""

import asyncio
import signal
import subprocess
import sys

import pytest
from support.embedding import on_a_loop, refused, until

import hyperchart as hc


@hc.function
async def which_loop() -> int:
    return id(asyncio.get_running_loop())


look = hc.state(which_loop(), transitions={"DONE": "done"})
ask = hc.state(hc.user(prompt="Go?"), transitions={"GO": "look"})
chart = hc.chart(
    id="c", output=hc.result(look), initial="ask", states={"ask": ask, "look": look, "done": hc.final()}
)


def is_waiting():
    return [run.status for run in hc.runs()] == ["waiting"]


@on_a_loop
async def test_a_method_that_would_block_the_loop_of_its_run_names_the_async_one(project):
    driving = asyncio.create_task(hc.run_async(chart, run_id="r", wait=True))
    await until(is_waiting)
    run = hc.open_run("r").refresh()
    for name, arguments in (("respond", ("ask", "GO")), ("stop", ()), ("resume", ())):
        with refused("WOULD_DEADLOCK") as caught:
            getattr(run, name)(*arguments)
        assert f"await run.{name}(" in caught.value.message
    await asyncio.to_thread(run.respond, "ask", "GO")
    assert (await driving).output == id(asyncio.get_running_loop())


@on_a_loop
async def test_a_runtimes_run_is_not_driven_on_another_loop(project):
    async with hc.Runtime([chart]) as runtime:
        await (await runtime.start(chart, run_id="r")).wait()
        with refused("WOULD_DEADLOCK"):
            hc.open_run("r").respond("ask", "GO")
        assert hc.open_run("r").stop().status == "stopped"
        run, here = hc.open_run("r"), id(asyncio.get_running_loop())
        assert (await asyncio.to_thread(run.respond, "ask", "GO")).output == here
        assert (await asyncio.to_thread(run.redo, "look")).output == here


@on_a_loop
async def test_in_a_notebook_all_of_it_works(project):
    run = hc.run(chart)
    assert run.respond("ask", "GO") is run and run.output == run.result_of(look)


@on_a_loop
async def test_cancelling_run_async_stops_the_run(project):
    driving = asyncio.create_task(hc.run_async(chart, run_id="r", wait=True))
    await until(is_waiting)
    driving.cancel()
    await asyncio.wait([driving])
    assert driving.cancelled() and hc.open_run("r").status == "stopped"


@pytest.mark.parametrize("runner", ["asyncio.run", "asyncio.new_event_loop().run_until_complete"])
def test_an_interrupt_in_a_notebook_stops_the_run(project, runner):
    program = f"""
        import asyncio, pathlib, signal
        import hyperchart as hc

        @hc.function
        async def linger() -> None:
            pathlib.Path("began").touch()
            await asyncio.Event().wait()

        step = hc.state(linger(), transitions={{"DONE": "done"}})
        chart = hc.chart(id="c", initial="a", states={{"a": step, "done": hc.final()}})

        async def cell():
            hc.run(chart, run_id="r")

        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            {runner}(cell())
    """
    command = [sys.executable, project.write("notebook.py", program)]
    with subprocess.Popen(command, env=project.env, stderr=subprocess.PIPE, text=True) as process:
        try:
            project.wait_for_file("began")
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()
    assert hc.open_run("r").status == "stopped"
