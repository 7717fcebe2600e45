import json
import random
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest
from support.cli import COMMAND, eventually
from support.documents import FINAL, chart, each, function, gate, ref, sh, until_file
from support.services import require

BLOCKS = f"echo $HYPERCHART_IDEMPOTENCY_KEY >> started; {until_file('free')}"


def lines(project, name):
    return project.read(name).splitlines() if (project.root / name).exists() else []


def test_finished_scripts_do_not_run_again_after_three_kills(project):
    states = {"a": sh("echo a >> log", "b"), "b": sh("echo b >> log", "c"), "c": sh(BLOCKS)}
    project.write("c.json", chart(states))
    for count, command in enumerate([("run", "c.json"), ("resume", "last"), ("resume", "last")], 1):
        with project.start(*command) as driver:
            eventually(lambda count=count: len(lines(project, "started")) == count)
            driver.kill()
        assert project.json("status", "last")["status"] == "interrupted"
    project.write("free", "")
    assert project.json("resume", "last")["status"] == "complete"
    assert lines(project, "log") == ["a", "b"]
    assert len(set(lines(project, "started"))) == 1


@pytest.mark.parametrize("kills", [12, pytest.param(50, marks=pytest.mark.slow)])
def test_a_map_that_is_killed_again_and_again_repeats_no_accepted_action(project, kills):
    rng = random.Random(kills)
    env = {"KEY": ref("key()"), "DELAY": ref("item()")}
    steps = {
        name: sh(f'echo "m#$KEY.{name}" >> log; sleep $DELAY', to, env=env)
        for name, to in (("one", "two"), ("two", "done"))
    }
    delays = [round(rng.uniform(0.02, 0.25), 3) for _ in range(12)]
    project.write(
        "c.json", chart({"m": each(delays, steps, "ask", concurrency=36 // kills or 1), "ask": gate()})
    )
    accepted = {}
    for kill in range(kills):
        before = len(lines(project, "log"))
        with project.start(*(("resume", "last") if kill else ("run", "c.json"))) as driver:
            eventually(lambda before=before: len(lines(project, "log")) > before or driver.poll() is not None)
            time.sleep(rng.uniform(0, 0.3))
            driver.kill()
        counts = Counter(lines(project, "log"))
        for fact in project.facts():
            if fact["kind"] == "claimed":
                accepted.setdefault(fact["path"], counts[fact["path"]])
    project.run("resume", "last", "--answer", "ask=YES")
    counts = Counter(lines(project, "log"))
    assert len(counts) == 24 and max(counts.values()) > 1 and accepted
    assert {path: counts[path] for path in accepted} == accepted
    assert set(Counter(f["path"] for f in project.facts() if f["kind"] == "claimed").values()) == {1}


def test_a_deadline_that_passed_while_nothing_ran_fires_once_and_the_script_is_not_started_again(project):
    slow = sh(BLOCKS, after={"delay_ms": 2000, "target": "late"})
    project.write("c.json", chart({"slow": slow, "late": sh("echo late >> log")}))
    with project.start("run", "c.json") as driver:
        project.wait_for_file("started")
        driver.kill()
    time.sleep(2.1)
    project.run("resume", "last")
    assert (len(lines(project, "started")), lines(project, "log")) == (1, ["late"])


def test_a_state_that_timed_out_runs_again_at_once_and_its_childs_lock_is_free(project):
    require("flock", "util-linux", setup="")
    command = f"flock -n lock sh -c 'echo $V >> log; [ $V = 2 ] || {until_file('never')}'"
    state = sh(command, env={"V": ref("visit()")}, after={"delay_ms": 2500, "target": "s"})
    project.write("c.json", chart({"s": state}))
    project.run("run", "c.json")
    assert lines(project, "log") == ["1", "2"]


def test_a_run_has_one_driver_and_the_others_are_told_who(project):
    project.write("c.json", chart({"s": sh(BLOCKS)}))
    with project.start("run", "c.json") as first:
        project.wait_for_file("started")
        refusal = project.refusal("resume", "last")
        assert refusal["code"] == "RUN_BUSY" and str(first.pid) in refusal["message"]
        assert project.refusal("delete", "last", "--yes")["code"] == "RUN_BUSY"
        first.kill()
    with ExitStack() as stack:
        racers = [stack.enter_context(project.start("resume", "last")) for _ in range(3)]
        eventually(lambda: [racer.poll() for racer in racers].count(2) == 2)
        project.write("free", "")
        assert sorted(racer.wait() for racer in racers) == [0, 2, 2]
    assert len(lines(project, "started")) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, None])
def test_a_signal_or_stop_ends_the_script_and_records_no_failure(project, number):
    project.write("c.json", chart({"s": sh(f"echo $$ > pid; {BLOCKS}")}))
    with project.start("run", "c.json") as driver:
        project.wait_for_file("started")
        if number:
            driver.send_signal(number)
        else:
            assert project.json("stop", "last")["status"] == "stopped"
        assert driver.wait() == 4
    assert not psutil.pid_exists(int(project.read("pid")))
    assert "failed" not in {fact["kind"] for fact in project.facts()}
    project.write("free", "")
    project.run("resume", "last")


LOOPS = {
    "empty maps": chart({"m": each([], {"s": sh("true")}, "m")}),
    "sends": chart(
        {"s": {"kind": "send", "to": "a", "event": "PING", "input": {}, "target": "s"}},
        actors={"a": {"template": "A"}},
        actor_templates={
            "A": {
                "protocol": {"PING": {"input": {"type": "object"}}},
                "initial": "idle",
                "states": {
                    "idle": {"kind": "receive", "on": {"PING": "ack"}},
                    "ack": {"kind": "reply", "target": "idle"},
                },
            }
        },
    ),
    "functions": chart({"f": function("nothing", "f")}),
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_that_never_waits_can_be_stopped(project, loop):
    project.write("steps.py", "def nothing(): pass")
    project.write("c.json", LOOPS[loop])
    for command, stop in (
        (("run", "c.json", "--run-id", "a"), lambda: project.run("stop", "a")),
        (("run", "c.json", "--run-id", "b"), lambda: driver.send_signal(signal.SIGINT)),
    ):
        with project.start(*command, stderr=subprocess.DEVNULL) as driver:
            eventually(lambda: project.run("runs", status=None).stdout.count("running"))
            eventually(lambda run=command[-1]: len(project.facts(run)) > 1, "the driver to begin")
            stop()
            assert driver.wait() == 4


def test_a_full_disk_stops_the_run_and_resume_finishes_it(project):
    project.write("steps.py", "def fat(): return 'x' * 100_000")
    project.write("c.json", chart({"m": each(list(range(40)), {"f": function("fat")}, concurrency=1)}))
    full = subprocess.run(
        [*COMMAND, "run", "c.json", "--json"],
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
    )
    assert (full.returncode, json.loads(full.stdout)["error"]["code"]) == (4, "STORE_FAILED")
    assert "Traceback" not in full.stderr
    project.run("resume", "last")
    assert sum(fact["kind"] == "claimed" for fact in project.facts()) == 40


def test_a_run_that_sits_out_a_wait_is_not_said_to_need_resuming(project):
    nap = {"action": {"kind": "wait", "delay_ms": 600_000}, "transitions": {"DONE": "done"}}
    project.write("c.json", chart({"nap": nap}))
    with project.start("run", "c.json", "--run-id", "r") as driver:
        status = project.wait_for_status("waiting")
        assert str(driver.pid) in status["driver"] and status["next"] == ["hyperchart log r --follow"]


def test_a_run_detached_from_python_takes_its_standing_answers_as_a_programs_own_enums(project):
    code = """
        import enum
        import hyperchart as hc

        Word = enum.StrEnum("Word", {"ask": "ask", "YES": "YES"})
        ask = hc.state(hc.user(prompt="Go on?"), transitions={"YES": "end"})
        chart = hc.chart(id="c", initial="ask", states={"ask": ask, "end": hc.final()})
        if __name__ == "__main__":
            hc.run(chart, detach=True, answers={Word.ask: Word.YES})
    """
    subprocess.run(
        [sys.executable, project.write("app.py", code)], cwd=project.root, env=project.env, check=True
    )
    assert project.wait_for_status("complete")["status"] == "complete"


def test_a_detached_run_outlives_its_starter(project):
    project.write("c.json", chart({"s": sh(BLOCKS)}))
    assert project.json("run", "c.json", "--detach")["status"] == "running"
    project.wait_for_file("started")
    project.write("free", "")
    project.wait_for_status("complete")


def test_an_action_that_may_not_repeat_asks_after_a_crash(project):
    project.write("c.json", chart({"pay": sh(BLOCKS, on_crash="ask"), "unused": FINAL}))
    with project.start("run", "c.json") as driver:
        project.wait_for_file("started")
        driver.kill()
    (asked,) = project.json("resume", "last", status=3)["gates"]
    assert asked["events"] == ["RETRY", "FAIL", "DONE"]
    project.run("respond", "last", asked["seq_id"], "DONE")
    assert len(lines(project, "started")) == 1
