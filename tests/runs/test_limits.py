"""The rows of docs/limits.md that tests/documents/test_limits.py leaves."""

import resource

import pytest
from support.cli import Project
from support.documents import chart, each, function, gate, ref, sh

import hyperchart as hc
from hyperchart import _limits

LONG = _limits.DELAY_MS + 1
ACTOR = {
    "protocol": {"PING": {"input": {}}},
    "initial": "idle",
    "states": {
        "idle": {"kind": "receive", "on": {"PING": "ack"}},
        "ack": {"kind": "reply", "target": "idle"},
    },
}


def pooled(states, workers):
    return chart(states, actor_templates={"A": ACTOR}, actors={"a": {"template": "A", "pool": workers}})


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A project for runs in this process."""
    project = Project(tmp_path)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.home))
    return project


def test_check_reports_a_pool_or_a_time_past_its_limit(project):
    states = {
        "deadline": sh("true", "backoff", after={"delay_ms": LONG, "target": "done"}),
        "backoff": sh("true", "wait", backoff={"attempts": 2, "initial_ms": LONG}),
        "wait": {"action": {"kind": "wait", "delay_ms": LONG}, "transitions": {"DONE": "done"}},
    }
    project.write("c.json", pooled(states, _limits.POOL_WORKERS + 1))
    found = [
        it for it in project.json("check", "c.json", status=1)["diagnostics"] if it["severity"] == "error"
    ]
    limits = [_limits.POOL_WORKERS, *[_limits.DELAY_MS] * 3]
    assert sorted(n for it in found for n in {*limits} if f"{n:,}" in str(it)) == limits


def test_the_longest_deadline_is_shown_as_a_date(project):
    project.write("c.json", chart({"ask": gate(after={"delay_ms": _limits.DELAY_MS, "target": "done"})}))
    assert "open until 30" in project.run("run", "c.json", status=3).stdout


@pytest.mark.parametrize("kind", ["map", "batch"])
def test_too_many_items_fail_the_run_before_any_is_begun(project, kind):
    project.write("steps.py", f"def many(): return [0] * {_limits.MAP_ITEMS + 1}")
    items = ref("result('many')")
    batch = {"kind": "send_batch", "to": "a", "event": "PING", "inputs": items, "target": "done"}
    spread = each(items, {"s": sh("true")}) if kind == "map" else batch
    project.write("c.json", pooled({"many": function("many", "spread"), "spread": spread}, 1))
    with project.start("run", "c.json") as driver:
        if hasattr(resource, "prlimit"):
            resource.prlimit(driver.pid, resource.RLIMIT_DATA, (400 << 20, 400 << 20))
            resource.prlimit(driver.pid, resource.RLIMIT_CPU, (20, 20))
        assert "TOO_MANY_ITEMS at spread" in driver.communicate()[0]


def test_a_reply_that_nests_too_deeply_fails_its_action(project):
    depth = _limits.VALUE_DEPTH + 1
    project.write("reply", '{"type": "DONE", "output": ' + "[" * depth + "]" * depth + "}")
    project.write("c.json", chart({"s": sh("cat reply")}))
    assert f"{_limits.VALUE_DEPTH} levels" in project.json("run", "c.json", status=1)["error"]["message"]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("hyperchart.toml", ["runs"]),
        ("agents/writer.md", ["run", "c.json"]),
        ("big.yaml", ["run", "c.json", "--args-file", "big.yaml"]),
        ("big.yaml", ["simulate", "c.json", "--scenario", "big.yaml"]),
    ],
)
def test_any_file_past_the_limit_is_refused_by_name(project, name, command):
    write = {"action": {"kind": "agent", "name": "writer"}, "transitions": {"DONE": "done"}}
    project.write("c.json", chart({"write": write}))
    project.write("agents/writer.md", "You write.")
    with project.write(name, "").open("wb") as file:
        file.truncate(_limits.DOCUMENT_BYTES + 1)
    message = project.refusal(*command)["message"]
    assert name in message and "32 MiB" in message


def test_an_answer_past_the_limit_leaves_its_gate_open(here):
    run = hc.run(here.write("c.json", chart({"ask": gate()})))
    with pytest.raises(hc.HyperchartError, match=f"{_limits.REPLY_BYTES:,} bytes"):
        run.respond(run.gates[0], "YES", "x" * _limits.REPLY_BYTES)
    assert run.respond(run.gates[0], "YES").status == "complete"


def test_a_fact_past_the_limit_stops_the_run(here, monkeypatch):
    monkeypatch.setattr(_limits, "FACT_BYTES", 10_000)
    run = hc.run(
        here.write("c.json", chart({"s": sh("yes | head -c 20000", action={"exit_events": {0: "DONE"}})}))
    )
    assert (run.status, run.error.code) == ("stopped", "FACT_TOO_LARGE")
