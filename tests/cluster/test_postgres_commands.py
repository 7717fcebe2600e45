"""The command line on a Postgres store."""

import json

import pytest
from support.cli import Project
from support.cluster import chain, script
from support.services import S3, Postgres, shared

CHART = chain(
    {"action": script("echo drafted; echo text > draft.txt", artifacts={"draft": "draft.txt"})},
    {"action": {"kind": "user", "prompt": "Go on?"}},
    {"action": script('test -e mended && cat "$DRAFT"', env={"DRAFT": "${{ artifact_of('s0') }}"})},
)


def on_postgres(scratch):
    variables = {"HYPERCHART_STORE": shared(Postgres).new_address(), **shared(S3).environment}
    return Project(scratch, **variables, HYPERCHART_BLOBS=shared(S3).new_address())


@pytest.mark.slow
def test_every_command_works_and_none_shows_the_password(tmp_path):
    project = on_postgres(tmp_path)
    project.write("c.json", CHART)
    password = shared(Postgres).password

    def run(*args, status=0):
        done = project.run(*args, status=status)
        assert password not in done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "127.0.0.1" in run("status", "last", status=2)
    gate = json.loads(project.run("run", "c.json", "--run-id", "r", "--json", status=3).stdout)["gates"][0]
    assert "Go on?" in run("gates")
    assert "SCRIPT_FAILED" in run("respond", "r", gate["seq_id"], "DONE", status=1)
    project.write("mended", "")
    assert "r: complete" in run("retry", "r")
    assert "r: complete" in run("redo", "r", "s2")
    assert "drafted" in run("output", "r", "s0")
    for command in ("status", "log", "cost", "graph", "explain"):
        assert run(command, "r")
    run("view", "r", "--html", "page.html")
    run("fork", "r", "--run-id", "twin")
    run("rewind", "twin", "--before", "s1")
    run("resume", "twin", status=3)
    assert "stopped" in run("stop", "twin")
    assert "RUN_NOT_LIVE" in run("steer", "twin", "s0", "Hello", status=2)
    run("restart", "r", status=3)
    run("export", "r", "r.zip")
    run("delete", "r", "--yes")
    run("import", "r.zip")
    assert sorted(each["status"] for each in project.json("runs")["runs"]) == [
        "complete",
        "stopped",
        "waiting",
    ]
    kept = [file for file in project.root.rglob("*") if file.is_file()]
    assert [file for file in kept if password.encode() in file.read_bytes()] == []

    wrong = {"HYPERCHART_STORE": project.env["HYPERCHART_STORE"].replace(password, "hush-hush")}
    for command in (["runs"], ["worker"], ["run", "c.json"]):
        said = project.run(*command, env=wrong, status=2).stderr
        assert "password authentication failed" in said and "hush" not in said


@pytest.mark.slow
def test_a_parked_run_exported_from_sqlite_goes_on_in_postgres(tmp_path):
    laptop = Project(tmp_path)
    laptop.write("c.json", CHART)
    laptop.write("mended", "")
    (gate,) = laptop.json("run", "c.json", "--run-id", "r", status=3)["gates"]
    laptop.run("export", "r", "r.zip")
    (laptop.root / "draft.txt").unlink()
    team = on_postgres(tmp_path)
    team.run("import", "r.zip")
    team.run("respond", "r", gate["seq_id"], "DONE", "--edits", "discard")
    assert "text" in team.run("output", "r", "s2").stdout
    assert laptop.json("status", "r")["status"] == "waiting"
