"""A function that has been quick is called on a shorter path. Nothing but its speed may show that."""

import pytest
from support.documents import chart, each, function, ref, sh

STEPS = """
    import asyncio, contextvars, threading, time
    import hyperchart as hc

    seen = contextvars.ContextVar("seen", default=False)
    keys = set()
    barrier = threading.Barrier(8, timeout=60)

    async def later():
        await asyncio.sleep(0.01)
        return hc.Event("DONE", hc.context().workdir.name)

    def step(n, then):
        assert not seen.get() and threading.current_thread() is not threading.main_thread()
        seen.set(True)
        keys.add(hc.context().idempotency_key)
        assert len(keys) == n
        if n < 200:
            return hc.Event("AGAIN")
        if then == "raise":
            raise ValueError("at last")
        if then == "await":
            return later()
        while then == "block" and not hc.context().cancelled:
            time.sleep(0.01)
        if then == "block":
            open("cancelled", "w").close()
        time.sleep(0.05)
        return hc.Event("DONE", "slow")

    def meet(n):
        if n >= 192:
            barrier.wait()
"""


def loop(then, **more):
    state = function("step", args={"n": ref("visit()"), "then": then}, **more)
    return {**state, "transitions": {"AGAIN": "s", "DONE": "done"}}


@pytest.mark.parametrize(("then", "output"), [("await", "project"), ("dawdle", "slow")])
def test_a_call_that_turns_out_longer_is_still_made_once(project, then, output):
    project.write("steps.py", STEPS)
    project.write("c.json", chart({"s": loop(then)}, output=ref("result('s')")))
    assert project.json("run", "c.json")["output"] == output


def test_its_exception_is_its_failure(project):
    project.write("steps.py", STEPS)
    project.write("c.json", chart({"s": loop("raise")}))
    assert "ValueError: at last" in project.json("run", "c.json", status=1)["error"]["message"]


def test_a_call_that_blocks_meets_its_deadline_and_is_told(project):
    project.write("steps.py", STEPS)
    late = sh("until [ -e cancelled ]; do sleep 0.02; done")
    project.write(
        "c.json", chart({"s": loop("block", after={"delay_ms": 3000, "target": "late"}), "late": late})
    )
    project.run("run", "c.json")
    assert [fact["path"] for fact in project.facts() if fact["kind"] == "deadline_passed"] == ["s"]


def test_calls_that_come_to_need_each_other_run_side_by_side(project):
    project.write("steps.py", STEPS)
    meet = function("meet", args={"n": ref("item()")})
    project.write("c.json", chart({"m": each(list(range(200)), {"meet": meet}, concurrency=8)}))
    project.run("run", "c.json")
