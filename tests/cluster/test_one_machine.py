"""`hyperchart worker` with no Temporal, on either store."""

import signal

import pytest
from support.cli import Project, eventually
from support.cluster import chain, script, working
from support.services import Postgres, shared

HELD = "echo began >> began; until [ -e go ]; do sleep 0.1; done"


@pytest.fixture(params=["sqlite", "postgres"])
def project(request, tmp_path):
    if request.param == "sqlite":
        return Project(tmp_path)
    return Project(tmp_path, HYPERCHART_STORE=shared(Postgres).new_address())


def kinds(project, run):
    return [fact["kind"] for fact in project.facts(run)]


@pytest.mark.slow
def test_a_worker_wakes_what_is_due_takes_over_what_was_interrupted_and_leaves_what_was_stopped(project):
    gate = {"action": {"kind": "user", "prompt": "Go on?"}, "after": {"delay_ms": 1500, "target": "s1"}}
    project.write("late.json", chain(gate, {"action": script('echo "$HYPERCHART_RUN_ID" >> woken')}))
    project.write("held.json", chain({"action": script(HELD)}))
    project.run("run", "late.json", "--run-id", "stopped", status=3)
    project.run("stop", "stopped")
    with project.start("run", "held.json", "--run-id", "killed"):
        project.wait_for_file("began")
    project.write("go", "")
    project.run("run", "late.json", "--run-id", "late", status=3)
    with working(project) as worker:
        worker.wait_to_say("late: complete")
        worker.wait_to_say("killed: complete")
        worker.end()
    assert project.read("woken") == "late\n"
    assert project.read("began") == "began\n" * 2


@pytest.mark.slow
def test_a_draining_worker_finishes_the_action_and_leaves_the_rest_to_the_next(project):
    project.write("c.json", chain({"action": script(HELD)}, {"action": script("touch second")}))
    with project.start("run", "c.json", "--run-id", "r"):
        project.wait_for_file("began")
    with working(project) as worker:
        eventually(lambda: project.read("began").count("began") == 2)
        worker.process.send_signal(signal.SIGTERM)
        worker.wait_to_say("draining")
        project.run("status", "r")  # Time for the word to reach the run's own process.
        project.write("go", "")
        assert worker.process.wait(60) == 0
    assert kinds(project, "r")[-1] == "claimed"
    assert not (project.root / "second").exists()
    with working(project) as worker:
        worker.wait_to_say("r: complete")
    assert project.read("began").count("began") == 2


@pytest.mark.slow
def test_a_worker_leaves_the_runs_of_other_machines_in_a_shared_store(tmp_path):
    project = Project(tmp_path, HYPERCHART_STORE=shared(Postgres).new_address())
    project.write("c.json", chain({"action": script(HELD)}))
    with project.start("run", "c.json", "--run-id", "r"):
        project.wait_for_file("began")
    project.write("go", "")
    project.wait_for_status("interrupted")
    with working(project, "--host", "another") as worker:
        worker.wait_to_say("worker ready")
        project.run("status", "r")  # Time for a sweep.
        worker.end()
    assert project.json("status", "r")["status"] == "interrupted"
