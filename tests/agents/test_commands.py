"""Agents as a user meets them: through the command and the manual."""

import shutil
import sys
import time
import zipfile
from pathlib import Path

import pytest
from support.agent_clients import REQUEST_USD
from support.cli import eventually
from support.manual import blocks, follow, page
from support.model_server import KEY, bash, error, finish, read, say

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run import inbox


@pytest.mark.slow
def test_the_manual_for_agents_can_be_followed(project, server):
    shutil.copy(Path(__file__).with_name("notes_server.py"), project.root)
    project.write("src/a.py", "print(1 / 0)")
    server.script(read("src/a.py"), finish("REVIEWED", {"faults": ["a.py divides by zero"]}))
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    follow(page("agents.md"), project)
    assert {"search_files", "mcp__notes__look_up"} <= set(server.requests[0].tools)
    assert len(server.requests) == 4


def test_the_tutorial_can_be_followed(project, server):
    server.script(finish("DRAFTED", {"text": "The search shipped. The import is late.", "bad_news": True}))
    follow(page("tutorial.md"), project)
    assert len(server.requests) == 2
    assert "The import is late." in (project.root / "report.md").read_text()


@pytest.mark.parametrize("executor", ["acp"])
def test_the_manuals_settings_for_executors_are_accepted(project, server):
    [settings] = [block.text for block in blocks(page("executors.md")) if block.title == "hyperchart.toml"]
    project.write("hyperchart.toml", settings)
    names = ["local", "claude", "pi", "adapter"]
    states = {"work": {"action": {"kind": "user", "prompt": "Go?"}, "transitions": {"GO": names[0]}}}
    for name, target in zip(names, [*names[1:], "end"], strict=True):
        project.define(f"executor: {name}", name=name)
        states[name] = {"action": {"kind": "agent", "name": name}, "transitions": {"DONE": target}}
    project.chart(states=states)
    assert project.go(model="anthropic:claude-sonnet-4-6").status == "waiting"


def test_a_live_transcript_is_followed_and_its_agent_steered(project, server):
    project.define("tools: bash")
    server.script(say("I \x1b[31mwait.") + bash("until [ -f go ]; do sleep 0.1; done"), finish("DONE"))
    with project.start("run", "chart.json", "--run-id", "r") as driver:
        eventually(lambda: server.requests)
        with project.start("output", "r", "work", "--follow") as follower:
            seen = "".join(iter(lambda: (line := follower.stdout.readline()) * ("until [" not in line), ""))
            assert "I \\x1b[31mwait." in seen
            project.run("steer", "r", "work", "Mind the goats.")
            eventually(lambda: project.journal(facts.Steered))
            project.write("go", "")
            rest = follower.stdout.read()
        assert driver.wait() == 0
    assert "steer    Mind the goats." in rest and "finish   DONE" in rest
    assert "Mind the goats." in server.requests[1].latest
    [row] = project.json("cost", "r")["states"]
    assert row["cost_usd"] == pytest.approx(2 * REQUEST_USD)


def test_a_message_that_a_killed_driver_never_took_is_heard_once_and_a_heard_one_not_again(project, server):
    project.define("tools: bash")
    waits = (bash(f"until [ -f {name} ]; do sleep 0.1; done") for name in ("go", "never"))
    server.script(*waits, finish("DONE"))
    with project.start("run", "chart.json", "--run-id", "r") as driver:
        eventually(lambda: server.requests)
        project.run("steer", "r", "work", "Mind the goats.")
        eventually(lambda: list(project.home.rglob("steering.jsonl")))
        project.write("go", "")
        eventually(lambda: len(server.requests) == 2)
        driver.kill()
    with Engine() as engine:
        inbox.post(engine.store, "r", inbox.Steer(2, "Shut the gate.", "ann"))
    project.write("never", "")
    assert hc.open_run("r").resume().status == "complete"
    assert [server.requests[-1].text.count(text) for text in ("Mind the goats.", "Shut the gate.")] == [1, 1]


def test_a_message_sent_during_a_wait_outlasts_the_driver(project, server, monkeypatch):
    server.script(error(429, "Slow down.", {"retry-after": "3600"}))
    with project.start("run", "chart.json", "--run-id", "r") as driver:
        eventually(lambda: server.requests and project.journal(facts.RetryScheduled))
        project.run("steer", "r", "work", "Mind the goats.")
        eventually(lambda: project.journal(facts.Steered))
        driver.kill()
    server.script(finish("DONE"))
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 3600 * 10**9)
    assert hc.open_run("r").resume().status == "complete"
    assert server.requests[-1].text.count("Mind the goats.") == 1


@pytest.mark.parametrize(
    "executor", ["builtin", *(pytest.param(name, marks=pytest.mark.slow) for name in ("claude", "pi", "acp"))]
)
def test_a_key_is_in_no_export_log_or_output(project, server):
    project.write(".env.txt", f"OPENAI_API_KEY={KEY}")
    project.define("tools: bash")
    server.script(say(f"It is {KEY}.") + bash("cat .env.txt; env"), error(400, f"Incorrect API key: {KEY}"))
    printed = [
        project.run("run", "chart.json", "--run-id", "r", status=1),
        project.run("log", "r", "--json"),
        project.run("output", "r", "work"),
    ]
    for text in (done.stdout + done.stderr for done in printed):
        assert KEY not in text and "[hidden]" in text
    project.run("export", "r", "r.zip")
    with zipfile.ZipFile(project.root / "r.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert KEY.encode() not in content and b"It is [hidden]." in content
