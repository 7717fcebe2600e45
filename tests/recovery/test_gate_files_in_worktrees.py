"""A gate of a run with worktrees follows the files in them, and not those of the caller's checkout."""

import subprocess
from pathlib import Path

import pytest
from support.documents import chart, each, gate, ref, sh
from support.reviews import TEXT
from support.revisions import refused

KEY = {"K": ref("key()")}
OWN = {"artifacts": {"text": f"{ref('key()')}.txt"}}
JOINED = {"ALL": ref("join_artifact_of('m.write')")}


def git(*args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    return subprocess.run(["git", *identity, *args], check=True, capture_output=True, text=True).stdout


def begin(project, states, **how):
    project.write("chart.json", chart(states))
    project.write(".gitignore", "*.log\n")
    project.write("a.txt", "1\n2\n3\n4\n5\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    return project.go(**how)


def items(states, to="done"):
    return each({"x": 0, "y": 0}, states, to, worktree=True)


def worktree(project, name="run"):
    return next(path for path in project.home.rglob(f"worktrees/{name}") if path.is_dir())


def answer(run, edits=None):
    return run.respond(min(run.gates, key=lambda each: each.path), "YES", edits=edits)


@pytest.mark.parametrize(("edits", "merged"), [("keep", "mine\n"), ("discard", "x\n")])
def test_an_items_gate_follows_its_own_worktree(project, edits, merged):
    first = sh("echo noted > notes.log", "m", action={"artifacts": {"notes": "notes.log"}})
    inside = {"write": sh("echo $K > $K.txt", "ask", env=KEY, action=OWN), "ask": gate()}
    run = begin(project, {"first": first, "m": items(inside)})
    file = worktree(project, "m=x") / "x.txt"
    file.write_text("mine\n")
    message = refused(answer, run).message
    assert str(file) in message and "notes.log" not in message
    assert answer(answer(run, edits)).status == "complete"
    assert git("show", "hyperchart/r:x.txt") == merged


@pytest.mark.parametrize(("edits", "used"), [("keep", "mine\n"), ("discard", "x\n2\n3\n4\ny\n")])
def test_what_a_merge_made_of_a_file_is_no_change_and_is_what_a_discard_gives(project, edits, used):
    line = """sed "$([ $K = x ] && echo 1 || echo 5)s/.*/$K/" a.txt > a.log; cp a.log a.txt"""
    states = {
        "m": items({"write": sh(line, env=KEY, action=TEXT)}, "first"),
        "first": gate(routes={"YES": "second"}),
        "second": gate(routes={"YES": "publish"}),
        "publish": sh("cp a.txt published", env=JOINED),
    }
    run = answer(begin(project, states))
    (worktree(project) / "a.txt").write_text("mine\n")
    assert refused(answer, run).code == "ARTIFACT_CHANGED"
    assert answer(run, edits).status == "complete"
    assert git("show", "hyperchart/r:published") == used


def test_a_kept_version_reaches_later_items_and_a_fork(project):
    states = {
        "draft": sh("echo draft > a.txt", "ask", action=TEXT),
        "ask": gate(routes={"YES": "more"}),
        "more": gate(routes={"YES": "m"}),
        "m": items({"write": sh("cp a.txt $K.txt", env=KEY)}),
    }
    run = begin(project, states)
    (worktree(project) / "a.txt").write_text("mine\n")
    fork = answer(run, "keep").fork(run_id="f").resume()
    assert answer(run).status == answer(fork).status == "complete"
    assert {git("show", f"hyperchart/{id}:{name}.txt") for id in "rf" for name in "ax"} == {"mine\n"}


def test_a_standing_answer_does_not_undo_what_the_run_has_committed(project):
    inside = {
        "write": sh("echo $K > $K.txt", "tidy", env=KEY, action=OWN),
        "tidy": sh("echo tidied >> $K.txt", "ask", env=KEY),
        "ask": gate(),
    }
    assert begin(project, {"m": items(inside)}, answers={"m.ask": "YES"}).status == "complete"
    assert git("show", "hyperchart/r:x.txt") == "x\ntidied\n"


def test_resolving_a_conflict_at_a_gate_is_no_change(project):
    both = items({"write": sh("echo $K > a.txt", env=KEY, action=TEXT), "resolve": gate()})
    run = begin(project, {"m": {**both, "on_conflict": "resolve"}})
    name = run.gates[0].path.removesuffix(".resolve").replace("#", "=")
    Path(worktree(project, name), "a.txt").write_text("both\n")
    assert answer(run).status == "complete" and git("show", "hyperchart/r:a.txt") == "both\n"
