"""The `notify` command, with real processes and real kills."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress

import pytest
from support.agent_clients import set_up
from support.cli import Project, eventually
from support.hosting import DONE, chart, gate, held_until, shell
from support.model_server import ModelServer, finish

from hyperchart._runtime import operations
from hyperchart._runtime.driver import notices
from hyperchart._runtime.driver.loop import Driver
from hyperchart._runtime.engine import Engine
from hyperchart._settings import load_settings

RECORD = "cat >> notices"


def notify(project, command):
    project.write("hyperchart.toml", f"notify = {json.dumps(command)}")


def told(project):
    file = project.root / "notices"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def kinds(project):
    return [notice["kind"] for notice in told(project)]


def test_a_gate_and_an_ending_are_each_told_once(project):
    notify(project, ["sh", "-c", RECORD])
    project.write("c.json", chart("fine", approve=gate("Ship $(touch ran) now?")))
    (asked,) = project.json("run", "c.json", "--run-id", "r", status=3)["gates"]
    project.run("resume", "r", status=3)
    project.run("respond", "r", asked["seq_id"], "SHIP")
    project.run("resume", "r")
    project.run("fork", "r")
    first, second = told(project)
    assert (first["kind"], first["run_id"], first["gate"]) == ("gate", "r", asked)
    assert (second["kind"], second["status"], second["output"]) == ("ending", "complete", "fine")
    assert first["id"] != second["id"] and not (project.root / "ran").exists()


@pytest.mark.parametrize("goes_on", [("resume", "last"), ("worker",)])
@pytest.mark.parametrize(("kind", "state"), [("gate", gate()), ("ending", shell("echo x >> trail", "done"))])
def test_a_notice_that_a_kill_cut_short_is_sent_again(project, kind, state, goes_on):
    notify(project, f"{RECORD}; test -e pid || {{ echo $$ > new; mv new pid; exec sleep 100; }}")
    project.write("c.json", chart(only=state))
    with project.start("run", "c.json") as driver:
        project.wait_for_file("pid")
        driver.kill()
        driver.wait()
    with suppress(ProcessLookupError):
        os.kill(int(project.read("pid")), signal.SIGKILL)
    with project.start(*goes_on):
        eventually(lambda: any(fact["kind"] == "notified" for fact in project.facts()))
    first, again = told(project)
    assert (first["kind"], first["id"]) == (kind, again["id"])
    assert kind == "gate" or project.read("trail") == "x\n"


@pytest.mark.parametrize(
    ("command", "warning"),
    [("echo no route >&2; exit 9", "no route"), (["./absent"], "could not be started")],
)
def test_a_broken_command_is_reported_and_harms_nothing_and_its_notice_stays_owed(project, command, warning):
    notify(project, command)
    project.write("c.json", chart(work=shell("true", "done")))
    assert warning in project.run("run", "c.json").stderr
    with Engine(load_settings(project.root)) as engine:
        assert engine.store.records()[0].wake_at is not None, "a worker is to try again"
    notify(project, RECORD)
    project.run("resume", "last")
    assert kinds(project) == ["ending"]


def test_a_command_that_hangs_is_ended(project, monkeypatch, caplog):
    project.write("c.json", chart(work=shell("true", "done")))
    notify(project, "exit 1")
    project.run("run", "c.json", "--run-id", "r")
    notify(project, "exec sleep 1000")
    monkeypatch.setattr(notices, "TIMEOUT_S", 0.2)
    with Engine(load_settings(project.root)) as engine:
        assert operations.wake(engine, "r").status == "complete"
    assert "was ended after 0.2 seconds" in caplog.text


def test_a_gate_is_told_while_other_work_goes_on_in_the_background(project):
    def region(state):
        return {"kind": "compound", "initial": "it", "states": {"it": state, "done": DONE}}

    regions = {"ask": region(gate()), "work": region(held_until("go", "done"))}
    notify(project, RECORD)
    project.write("c.json", chart(both={"kind": "parallel", "states": regions, "on_done": "done"}))
    project.run("run", "c.json", "--detach")
    (notice,) = eventually(lambda: told(project))
    assert project.json("respond", "last", notice["gate"]["seq_id"], "SHIP")["status"] == "running"
    project.write("go", "")
    eventually(lambda: kinds(project) == ["gate", "ending"])


def test_standing_answers_and_requested_stops_are_no_news(project):
    notify(project, RECORD)
    project.write("c.json", chart(approve=gate(transitions={"SHIP": "work"}), work=held_until("go", "done")))
    project.run("run", "c.json", "--detach", "--answer", "approve=SHIP")
    project.wait_for_file("started")
    assert project.json("stop", "last")["status"] == "stopped"
    assert told(project) == []


def test_a_failure_is_told_and_so_is_the_ending_of_its_retry(project):
    notify(project, RECORD)
    project.write("c.json", chart(work=shell("test -e mended", "done")))
    project.run("run", "c.json", "--run-id", "r", status=1)
    project.write("mended", "")
    project.run("retry", "r")
    failed, complete = told(project)
    assert (failed["status"], failed["next"]) == ("failed", ["hyperchart retry r"])
    assert complete["status"] == "complete"


def test_a_live_driver_tries_again_after_a_rest(project, monkeypatch):
    notify(project, "exit 1")
    project.write("c.json", chart(approve=gate()))
    project.run("run", "c.json", "--run-id", "r", status=3)
    notify(project, "echo >> tries; test $(wc -l < tries) -eq 5")
    monkeypatch.setattr(notices, "PAUSES_S", (0, 0))
    monkeypatch.setattr(notices, "REST_S", 0.05)
    with Engine(load_settings(project.root)) as engine:
        session = operations.wake(engine, "r")
        driver = Driver(session, wait=True, watcher=lambda new: session.history.notified and driver.stop())
        asyncio.run(driver.run())
    assert project.read("tries") == "\n" * 5


def test_the_command_can_answer_the_gate_that_it_is_told_of(project):
    program = """
        import json, subprocess, sys

        if (notice := json.load(sys.stdin))["kind"] == "gate":
            subprocess.run(["hyperchart", "respond", notice["run_id"], str(notice["gate"]["seq_id"]), "SHIP"])
    """
    notify(project, [sys.executable, str(project.write("approver.py", program))])
    project.write("c.json", chart(approve=gate()))
    assert "warning" not in project.run("run", "c.json").stderr


def test_a_stop_at_the_budget_is_told(tmp_path):
    with ModelServer(lambda request: finish("DONE")) as server:
        env, settings = set_up("builtin", tmp_path / "user", server)
        project = Project(tmp_path, **env)
        project.write("hyperchart.toml", f'notify = "{RECORD}"\n{settings}')
        project.write("agents/worker.md", "---\ndescription: Works\n---\nYou work.")
        work = {"action": {"kind": "agent", "name": "worker", "task": "Work."}}
        project.write("c.json", chart(work=work | {"transitions": {"DONE": "work", "ENOUGH": "done"}}))
        project.run("run", "c.json", "--max-tokens", 1, status=4)
    assert [(notice["status"], notice["error"]["code"]) for notice in told(project)] == [
        ("stopped", "BUDGET")
    ]
