"""Runs that share a folder on a cluster: their locks, and going back."""

import pytest
from support.cli import eventually
from support.cluster import chain, script
from support.revisions import refused

import hyperchart as hc
from hyperchart._runtime.revise import restore

OUT = {"out": "out.txt"}


@pytest.fixture
def here(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(cluster.root)


@pytest.mark.slow
def test_runs_take_turns_at_a_path_and_a_redone_edit_is_applied_once(cluster, here):
    cluster.write("out.txt", "first\n")
    cluster.write("hold", "")
    code = "echo script >> out.txt; touch in; while [ -e hold ]; do sleep 0.02; done"
    cluster.write("c.json", chain({"action": script(code, artifacts=OUT)}))
    cluster.write("steps.py", "def add():\n    with open('out.txt', 'a') as file: file.write('function\\n')")
    add = {"kind": "function", "module": "./steps.py", "name": "add", "artifacts": OUT}
    cluster.write("other.json", chain({"action": add}))
    cluster.worker("home", ready=False)
    cluster.submit()
    cluster.wait_for_file("in")
    cluster.run("run", "other.json", "--run-id", "other", "--detach", *cluster.there)
    (wait,) = eventually(lambda: cluster.json("status", "other")["waits"])
    assert "'s0' of the run 'r'" in wait["message"]
    (cluster.root / "hold").unlink()
    cluster.wait_until("complete", "other")
    assert cluster.read("out.txt") == "first\nscript\nfunction\n"
    assert hc.open_run("other").redo("s0").status == "complete"
    assert cluster.read("out.txt") == "first\nscript\nfunction\n"


def test_going_back_over_hermetic_work_gives_the_file_that_was_there(cluster, here):
    cluster.write("out.txt", "first\n")
    write = {"action": script("echo made > out.txt", artifacts=OUT), "hermetic": True}
    cluster.write("c.json", chain({"action": script("cat out.txt >> seen")}, write))
    cluster.worker("home", ready=False)
    cluster.submit()
    cluster.wait_until("complete")
    eventually(lambda: cluster.read("out.txt") == "made\n")

    def redone():
        try:
            return hc.open_run("r").redo("s0")
        except hc.HyperchartError as error:  # The worker takes the run once more, to journal the saved file.
            assert error.code == "RUN_BUSY"

    assert eventually(redone).status == "complete"
    assert cluster.read("seen") == "first\nfirst\n"


def test_a_machine_without_the_files_cannot_rewind_an_edit(cluster, here, monkeypatch):
    work = cluster.write("work/out.txt", "first\n").parent
    cluster.write("c.json", chain({"action": script("echo more >> out.txt", artifacts=OUT)}))
    cluster.run("run", "../c.json", "--run-id", "r", cwd=work)
    work.rename(work.with_name("away"))
    monkeypatch.setattr(restore, "this_host", lambda: "laptop")
    assert refused(hc.open_run("r").rewind, before="s0").code == "WORKDIR_MISSING"
    assert hc.open_run("r").status == "complete"
