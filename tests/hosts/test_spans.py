"""Spans, as the real OpenTelemetry SDK exports them."""

import json
import subprocess
import sys

import pytest
from support.agent_clients import REQUEST_USD, set_up
from support.cli import Project, eventually
from support.hosting import chart, gate, held_until, shell
from support.manual import follow, page
from support.model_server import INPUT_TOKENS, ModelServer, finish

SDK = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

exporter = ConsoleSpanExporter(out=open("spans", "a"), formatter=lambda span: span.to_json(None) + "\\n")
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(exporter))
"""


def traced(project):
    project.env["PYTHONPATH"] = str(project.write("site/sitecustomize.py", SDK).parent)


def spans(project):
    return [json.loads(line) for line in project.read("spans").splitlines()]


def outcomes(project):
    return [
        (
            span["name"],
            span["attributes"].get("hyperchart.outcome") or span["attributes"]["hyperchart.status"],
        )
        for span in spans(project)
    ]


def test_each_attempt_has_a_span_inside_that_of_the_run(project):
    guard = {"kind": "script", "command": "sh", "args": ["-c", "test -e again || ! touch again"]}
    states = {
        "checked": shell("true", "slow", validate=guard),
        "slow": {**held_until("never", "done"), "after": {"delay_ms": 50, "target": "broken"}},
        "broken": shell("echo secret >&2; exit 1", "done"),
    }
    traced(project)
    project.write("c.json", chart(**states))
    project.run("run", "c.json", "--run-id", "r", status=1)
    assert outcomes(project) == [
        ("script checked", "rejected"),
        ("script checked", "accepted"),
        ("script slow", "timed_out"),
        ("script broken", "failed"),
        ("run demo", "failed"),
    ]
    *attempts, run = spans(project)
    assert {span["parent_id"] for span in attempts} == {run["context"]["span_id"]}
    assert [span["attributes"]["hyperchart.attempt"] for span in attempts] == [1, 2, 1, 1]
    assert [span["status"]["status_code"] for span in (attempts[1], attempts[3], run)] == [
        "UNSET",
        "ERROR",
        "ERROR",
    ]
    assert run["attributes"]["hyperchart.run_id"] == "r" and "secret" not in project.read("spans")


def test_each_driver_of_a_run_makes_a_span_even_a_detached_one(project):
    traced(project)
    project.write("c.json", chart(approve=gate(transitions={"SHIP": "work"}), work=shell("true", "done")))
    (asked,) = project.json("run", "c.json", status=3)["gates"]
    assert outcomes(project) == [("user approve", "unfinished"), ("run demo", "waiting")]
    project.run("respond", "last", asked["seq_id"], "SHIP", "--detach")
    eventually(lambda: ("run demo", "complete") in outcomes(project))
    assert outcomes(project)[2:] == [("script work", "accepted"), ("run demo", "complete")]


@pytest.mark.slow
def test_an_agent_s_span_has_its_usage(tmp_path):
    with ModelServer(lambda request: finish("DONE")) as server:
        env, settings = set_up("builtin", tmp_path / "user", server)
        project = Project(tmp_path, **env)
        traced(project)
        project.write("hyperchart.toml", settings)
        project.write("agents/worker.md", "---\ndescription: Works\n---\nYou work.")
        work = {
            "action": {"kind": "agent", "name": "worker", "task": "Work."},
            "transitions": {"DONE": "done"},
        }
        project.run("run", project.write("c.json", chart(work=work)))
    (found,) = (span["attributes"] for span in spans(project) if span["name"] == "agent work")
    assert (found["gen_ai.usage.input_tokens"], found["hyperchart.cost_usd"]) == (INPUT_TOKENS, REQUEST_USD)


def test_users_spans_nest_around_a_run_and_inside_its_functions(project):
    program = """
import hyperchart as hc

@hc.function
def plain() -> int:
    with trace.get_tracer("mine").start_as_current_span("inner"):
        return 1

states = {"a": hc.state(plain(), transitions={"DONE": "z"}), "z": hc.final()}
chart = hc.chart(id="demo", initial="a", states=states)
if __name__ == "__main__":
    with trace.get_tracer("mine").start_as_current_span("outer"):
        hc.run(chart)
"""
    script = project.write("app.py", SDK + program)
    subprocess.run([sys.executable, script], env=project.env, cwd=project.root, check=True)
    found = spans(project)
    assert [span["name"] for span in found] == ["inner", "function a", "run demo", "outer"]
    assert [span["parent_id"] for span in found[:-1]] == [span["context"]["span_id"] for span in found[1:]]


def test_with_nothing_configured_a_run_imports_neither_notices_nor_tracing(project):
    project.write("c.json", chart(work=shell("true", "done")))
    imported = project.run("run", "c.json", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "hyperchart._runtime.driver.loop" in imported
    assert "opentelemetry" not in imported and "notices" not in imported


def test_the_manual_for_unattended_runs_can_be_followed(project):
    follow(page("unattended.md"), project)
