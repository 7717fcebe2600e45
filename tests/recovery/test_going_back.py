"""Going back gives a declared file its earlier bytes, so that an edit which is done again is applied once."""

import os
import signal
import stat

import pytest
from support.action_bench import shell
from support.model_server import finish, write
from support.revisions import body, calls, gate, script, start
from support.revisions import write as write_chart

import hyperchart as hc

DOC = {"doc": "doc.txt"}


def append(word, to="done", then="true", **fields):
    return script(word, to, f"echo {word} >> doc.txt; {then}", artifacts=DOC, **fields)


def doc(project):
    return project.read("doc.txt").split() if (project.root / "doc.txt").exists() else None


@pytest.mark.parametrize("original", [["original"], None])
def test_redo_and_rewind_go_back_to_the_file_as_the_run_found_it(project, original):
    if original:
        project.write("doc.txt", "original\n").chmod(0o600)
    run, first = start(project, a=append("a", "b"), b=append("b")), original or []
    last = project.facts("r")[-1]["seq"]
    for target in "bab":
        assert run.redo(target).plan.saved == () and doc(project) == [*first, "a", "b"]
    run.rewind(before="b")
    assert doc(project) == [*first, "a"]
    run.rewind(before="a")
    assert doc(project) == original
    run.rewind(to=last)
    assert doc(project) == [*first, "a", "b"]
    assert not original or stat.S_IMODE((project.root / "doc.txt").stat().st_mode) == 0o600


def test_what_a_kept_step_did_without_declaring_it_is_kept(project):
    run = start(
        project, a=append("a", "quiet"), quiet=script("quiet", "b", "echo quiet >> doc.txt"), b=append("b")
    )
    run.redo("b")
    assert doc(project) == ["a", "quiet", "b"]


@pytest.mark.parametrize("original", [["original"], None])
@pytest.mark.parametrize("how", ["keyed", "hermetic"])
def test_a_result_that_was_reused_goes_back_like_one_that_ran(project, how, original):
    if original:
        project.write("doc.txt", "original\n")
    edits = {"a": append("a", "b"), "b": append("b")}
    if how == "keyed":
        over = {"over": "${{ result('names').stdout.split() }}", "key": "${{ item() }}"}
        states, inside = {"a": {"kind": "map", **over, **body(**edits), "on_done": "done"}}, "a#one."
    else:
        states, inside = {name: {**state, "hermetic": True} for name, state in edits.items()}, ""
    names = script("names", "a", "echo one")
    names["action"]["exit_events"] = {"0": "DONE"}
    run, first = start(project, names=names, **states), original or []
    for target, again in [("b", ["b"]), ("a", ["a", "b"][: 2 if inside else 1])]:
        run.redo("names")
        assert calls(project) == ["names"] and doc(project) == [*first, "a", "b"]
        run.redo(inside + target)
        assert calls(project) == again and doc(project) == [*first, "a", "b"]
    assert run.redo("names").rewind(before=f"{inside}a").plan.saved == ()
    assert doc(project) == original


def test_a_delivery_that_a_kill_kept_out_of_the_journal_removes_no_file(project):
    run = start(project, a=append("a", "b"), b=script("b", code="touch b.txt", artifacts={"b": "b.txt"}))
    last = [fact["seq"] for fact in project.facts("r") if fact["kind"] == "invoked"][-1]
    (folder,) = project.home.glob(f"runs/*/invocations/{last}")
    (folder / "delivery.baselines.json").write_text('{"doc.txt": {}}')
    run.redo("b")
    assert doc(project) == ["a"]


def test_a_retry_and_a_backoff_start_from_the_original(project):
    project.write("doc.txt", "original\n")
    backoff = {"attempts": 2, "initial_ms": 1, "max_ms": 1}
    run = start(project, a=append("a", then="test -e mended", backoff=backoff))
    assert run.status == "failed" and doc(project) == ["original", "a"]
    project.write("mended", "")
    assert run.retry().status == "complete" and doc(project) == ["original", "a"]


@pytest.mark.parametrize(
    "code",
    [
        "echo a >> doc.txt; [ -e once ] || { touch once; sleep 60; }",
        "[ -e once ] || { echo a >> doc.txt; touch once; sleep 60; }",
    ],
)
def test_an_edit_that_a_kill_interrupted_is_there_once(project, code):
    project.write("doc.txt", "original\n")
    write_chart(project, a=script("a", code=code, artifacts=DOC))
    with project.start("run", "chart.json", "--run-id", "r") as driver:
        project.wait_for_file("once")
        os.kill(driver.pid, signal.SIGKILL)
    assert hc.open_run("r").resume().status == "complete" and doc(project) == ["original", "a"]


def test_redoing_a_map_whose_items_share_a_file_applies_each_edit_once(project):
    project.write("doc.txt", "original\n")
    item = script("add", code='echo "$N" >> doc.txt', env={"N": "${{ item() }}"}, artifacts=DOC)
    run = start(project, each={"kind": "map", "over": list("abcdef"), "on_done": "done", **body(add=item)})
    run.redo("each")
    assert sorted(doc(project)) == [*"abcdef", "original"]


@pytest.mark.parametrize("workdir", [None, "other"])
def test_a_fork_from_before_an_edit_starts_from_the_original(project, workdir):
    project.write("doc.txt", "original\n")
    run = start(project, ask=gate("a"), a=append("a"))
    asked = run.gates[0].seq_id
    run.respond(asked, "GO")
    fork = run.fork(to=asked, workdir=workdir)
    assert doc(project) == ["original", "a"]
    fork.resume(answers={"ask": "GO"})
    assert project.read(f"{workdir or '.'}/doc.txt") == "original\na\n"


def test_an_imported_run_still_has_the_original(project):
    project.write("doc.txt", "original\n")
    start(project, a=append("a")).export("r.zip")
    hc.import_run("r.zip", run_id="moved", workdir="there").redo("a")
    assert project.read("there/doc.txt") == "original\na\n"


def test_a_file_that_goes_back_gets_its_old_time_so_that_make_sees_it_is_behind(project):
    os.utime(project.write("doc.txt", "stale\n"), (1000, 1000))
    project.write("source", "fresh\n")
    code = "[ doc.txt -nt source ] || cp source doc.txt"
    run = start(
        project, make=script("make", code=code, artifacts={"doc": {"path": "doc.txt", "unchanged": True}})
    )
    assert run.redo("make").status == "complete" and doc(project) == ["fresh"]


def test_a_hand_edit_is_saved_before_its_file_is_removed(project):
    run = start(project, a=append("a"))
    project.write("doc.txt", "mine")
    [saved] = run.rewind(before="a").plan.saved
    assert doc(project) is None and project.read(saved.saved_as) == "mine"


def test_an_agent_is_told_that_a_file_which_it_only_found_is_not_written(project, server):
    project.write("doc.txt", "of another run")
    project.chart(artifacts=DOC)
    server.script(finish("DONE"), write("doc.txt", "its own"), finish("DONE"))
    assert project.go().status == "complete" and project.read("doc.txt") == "its own"
    assert "was not written" in server.requests[1].latest


def test_an_agent_gets_its_own_edits_back_after_another_run_used_the_path(project, server):
    project.chart(artifacts=DOC)
    server.script(write("doc.txt", "half"), finish("DONE"))
    assert project.go(max_tokens=1).status == "stopped"
    other = {"action": shell("echo other > doc.txt", artifacts=DOC), "transitions": {"DONE": "done"}}
    hc.run(project.write("other.json", {"id": "o", **body(a=other)}))
    assert (
        hc.open_run("r").resume(max_tokens=10**6).status == "complete" and project.read("doc.txt") == "half"
    )


@pytest.mark.parametrize("value", ["../outside", "/outside"])
def test_a_value_cannot_point_an_agents_reads_elsewhere(project, server, value):
    find = {
        "action": shell(f"""echo '{{"type": "DONE", "output": "{value}"}}'"""),
        "transitions": {"DONE": "work"},
    }
    work = {
        "action": {"kind": "agent", "name": "worker", "reads": ["${{ result('find') }}"]},
        "transitions": {"DONE": "done"},
    }
    assert start(project, find=find, work=work).error.code == "INVALID_ARTIFACT_PATH" and not server.requests
