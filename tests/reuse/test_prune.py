"""`prune` takes old runs that have ended and unused cache entries, and nothing else."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support.cli import Project
from support.services import Postgres, shared, use_s3, wait_until

import hyperchart as hc
from hyperchart._journal.opening import open_cache_files
from hyperchart._runtime import operations, pruning
from hyperchart._runtime.engine import now
from hyperchart._service.client import Client

END = {"end": {"kind": "final"}}
GATE = {"kind": "user", "prompt": "Go on?"}


def script(text, **more):
    return {"kind": "script", "command": "sh", "args": ["-c", text], **more}


def run(project, run_id, action, args=None, **fields):
    work = {"action": action, "transitions": {"DONE": "end"}, **fields}
    project.write(f"{run_id}.json", {"id": "c", "initial": "a", "states": {"a": work, **END}})
    return hc.run(f"{run_id}.json", args, run_id=run_id)


def prune(before=None, *statuses, **how):
    with Client.open() as client:
        return client.prune(before or now() + 1, statuses, **how)


def left():
    with Client.open() as client:
        return sorted(each.run_id for each in client.summaries())


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    for name in [name for name in os.environ if name.startswith("HYPERCHART_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.home))
    monkeypatch.chdir(project.root)
    return project


@pytest.mark.parametrize("place", ["sqlite", "postgres", "s3"])
def test_it_takes_what_has_ended_and_what_is_unused(project, monkeypatch, place):
    if place == "postgres":
        monkeypatch.setenv("HYPERCHART_STORE", shared(Postgres).new_address())
    if place == "s3":
        monkeypatch.setenv("HYPERCHART_BLOBS", use_s3(monkeypatch))
    used, unused = (script(f"echo {name} > {name}", artifacts={"a": name}) for name in ("used", "unused"))
    run(project, "old", used, cache=True), run(project, "older", unused, cache=True)
    (
        run(project, "failed", script("false")),
        run(project, "waiting", GATE),
        run(project, "stopped", GATE).stop(),
    )
    before = now() + 1
    wait_until(lambda: now() > before, "the clock")
    assert run(project, "new", used, cache=True).cache.hits == 1
    keys = [folder.name for folder in project.home.glob("*cache/*")]

    planned = prune(before, dry_run=True)
    assert (len(planned.runs), planned.cache_entries, len(left())) == (3, 1, 6)
    assert [each.run_id for each in prune(before, "failed").runs] == ["failed"]
    assert [each.run_id for each in prune(before).runs] == ["old", "older"]
    assert left() == ["new", "stopped", "waiting"]
    assert [
        run(project, f"again{n}", each, cache=True).cache.hits for n, each in enumerate((used, unused))
    ] == [1, 0]

    assert prune().cache_entries == 2 and left() == ["stopped", "waiting"]
    with Client.open() as client:
        assert len(keys) == 2 and not any(open_cache_files(client.settings, key).blobs() for key in keys)


@pytest.mark.parametrize("from_an_earlier_release", [False, True])
def test_the_file_shrinks_while_a_run_goes_on(project, from_an_earlier_release):
    run(project, "big", script("true"), {"text": "x" * 4_000_000})
    if from_an_earlier_release:
        with closing(sqlite3.connect(project.home / "journal.db")) as db:
            db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    waits = script("touch begun; while [ ! -e go ]; do sleep 0.02; done")
    project.write(
        "live.json",
        {
            "id": "c",
            "initial": "a",
            "states": {"a": {"action": waits, "transitions": {"DONE": "end"}}, **END},
        },
    )
    with project.start("run", "live.json") as live:
        wait_until((project.root / "begun").exists, "the run to begin")
        pruned = prune()
        assert [each.run_id for each in pruned.runs] == ["big"] and pruned.freed_bytes > 4_000_000
        assert sum(file.stat().st_size for file in project.home.glob("journal.db*")) < 400_000
        project.write("go", "")
        assert live.wait(60) == 0


def test_a_run_that_is_taken_up_again_after_it_was_chosen_is_kept(project, monkeypatch):
    ended, delete = run(project, "r", GATE).respond("a", "DONE"), operations.delete

    def late(*args, **how):
        assert ended.redo("a").status == "waiting"
        delete(*args, **how)

    monkeypatch.setattr(pruning.operations, "delete", late)
    assert [(each.run_id, each.code) for each in prune().kept] == [("r", "RUN_BUSY")]
    assert ended.respond("a", "DONE").status == "complete"


def test_a_worktree_with_the_only_copy_of_a_file_keeps_its_run(project):
    project.write(".gitignore", "*.private\n*.json\n")
    for command in ("init", "add .", "-c user.name=t -c user.email=t@example.com commit -m first"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    inner = {"w": {"action": script("echo made > made"), "transitions": {"DONE": "end"}}, **END}
    items = {"kind": "map", "over": [1], "worktree": True, "initial": "w", "states": inner, "on_done": "end"}
    project.write("c.json", {"id": "c", "initial": "m", "states": {"m": items, **END}})
    assert hc.run("c.json", run_id="r").status == "complete"
    with Client.open() as client:
        mine = project.write(f"{client.summary('r').worktree}/notes.private", "mine")
    for dry_run in (True, False):
        assert [each.code for each in prune(dry_run=dry_run).kept] == ["UNSAVED_WORK"] and mine.exists()
    mine.unlink()
    assert prune().runs and not mine.parent.exists()
    assert subprocess.check_output(["git", "show", "hyperchart/r:made"]) == b"made\n"


def test_the_command_refuses_mistakes_and_asks_first(project):
    run(project, "r", script("true"))
    assert project.refusal("prune", "--older-than", "30")["code"] == "INVALID_OPTION"
    assert project.refusal("prune", "--older-than", "0s", "--status", "waiting")["code"] == "INVALID_OPTION"
    assert project.refusal("prune", "--older-than", "0s")["code"] == "NOT_CONFIRMED"
    assert project.json("prune", "--older-than", "30d", "--yes")["runs"] == []
    assert (
        "deleted 1 run and 0 cache entries, and freed"
        in project.run("prune", "--older-than", "0s", "--yes").stdout
    )
