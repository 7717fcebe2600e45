"""Edits and reuse in a run whose files are commits."""

import subprocess

import pytest
from support.revisions import body, script, write

KEY = {"K": "${{ key() }}"}


@pytest.fixture
def git(project):
    def run(*args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        return subprocess.run(["git", *identity, *args], check=True, capture_output=True, text=True).stdout

    project.write(".gitignore", "calls\n")
    run("init", "-q")
    run("add", ".")
    run("commit", "-qm", "Start")
    return run


def items(project, **states):
    write(
        project,
        m={"kind": "map", "over": {"x": 0, "y": 0}, "worktree": True, "on_done": "done", **body(**states)},
    )


def test_redoing_what_is_stale_takes_its_old_work_off_the_branch(project, git):
    first = script("a", "b", "echo $$ > $K.first", env=KEY)
    items(project, a=first, b=script("b", code="touch $K.old", env=KEY))
    run, start = project.go(), git("rev-parse", "HEAD").strip()
    kept = git("show", "hyperchart/r:x.first", "hyperchart/r:y.first")
    items(project, a=first, b=script("b", code="touch $K.new", env=KEY))
    assert run.redo(stale=True).status == "complete"
    assert git("diff", "--name-only", start, "hyperchart/r").split() == [
        "x.first",
        "x.new",
        "y.first",
        "y.new",
    ]
    assert git("show", "hyperchart/r:x.first", "hyperchart/r:y.first") == kept


def test_the_files_of_a_reused_result_are_on_the_rebuilt_branch(project, git):
    pure = script("b", code="echo $$ > $K.txt", env=KEY, artifacts={"out": "${{ key() }}.txt"}, hermetic=True)
    items(project, a=script("a", "b"), b=pure)
    run = project.go()
    made = git("show", "hyperchart/r:x.txt")
    assert run.redo("m#x.a").status == "complete"
    assert git("show", "hyperchart/r:x.txt") == made and not (project.root / "x.txt").exists()
