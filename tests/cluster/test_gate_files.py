"""Answering from a machine that does not have the files of the gate."""

from pathlib import Path

import pytest
from support.cli import eventually
from support.reviews import publishing, with_a_shape
from support.revisions import refused

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._runtime.run import remote_review


@pytest.fixture
def afar(cluster, monkeypatch):
    """This process, as a laptop with a copy of the project and a home of its own."""
    laptop = cluster.machine("laptop")
    for name, value in laptop.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(laptop.root)
    monkeypatch.setattr(remote_review, "this_host", lambda: "laptop")


@pytest.mark.slow
def test_a_worker_on_the_runs_host_looks_at_the_files(cluster, afar):
    document = with_a_shape()
    document["states"]["draft"]["hermetic"] = True
    cluster.write("c.json", document)
    worker = cluster.worker("home", ready=False)
    cluster.submit()
    (gate,) = cluster.wait_until("waiting")["gates"]
    cluster.wait_for_file("a.txt")
    run = hc.open_run("r")
    cluster.write("a.txt", "{}")
    assert refused(run.respond, gate["seq_id"], "YES").code == "ARTIFACT_CHANGED"
    assert refused(run.respond, gate["seq_id"], "YES", edits="keep").code == "INVALID_ARTIFACT"
    cluster.write("a.txt", '{"n": 2}')
    assert run.respond(gate["seq_id"], "YES", edits="keep").status == "complete"
    assert cluster.read("published") == '{"n": 2}'

    (again,) = run.redo("ask").gates
    worker.end()
    assert refused(run.respond, again, "YES").code == "HOST_GONE"
    assert run.refresh().gates == [again]


def test_a_driver_on_another_machine_looks_at_the_files(cluster, afar):
    cluster.write("c.json", publishing())
    with cluster.start("run", "c.json", "--run-id", "r", "--wait") as driver:
        cluster.wait_for_file("a.txt")
        (gate,) = eventually(lambda: hc.open_run("r").gates)
        cluster.write("a.txt", "mine\n")
        error = refused(hc.open_run("r").respond, gate, "YES")
        assert error.code == "ARTIFACT_CHANGED" and error.message.startswith("on ")
        hc.open_run("r").respond(gate, "YES", edits="discard")
        assert driver.wait() == 0
    assert cluster.read("published") == "draft\n"
    assert [Path(fact.saved_as).read_text() for fact in cluster.journal(facts.FileSaved)] == ["mine\n"]
