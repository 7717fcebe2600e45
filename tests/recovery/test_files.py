"""Files follow the history, in the working directory and between stores."""

import shutil
from pathlib import Path

import pytest
from support.cli import Project
from support.revisions import calls, gate, script, start
from support.services import Postgres, shared

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._runtime.revise import restore

DOC = {"doc": "doc.txt"}
STATES = {
    "draft": script("draft", "ask", "echo draft > doc.txt", artifacts=DOC),
    "ask": gate("polish"),
    "polish": script(
        "polish", code='echo polish >> "$IN"', env={"IN": "${{ artifact_of('draft') }}"}, artifacts=DOC
    ),
}


def finished(project):
    run = start(project, **STATES)
    run.respond(run.gates[0], "GO")
    assert project.read("doc.txt") == "draft\npolish\n" and calls(project) == ["polish"]
    return run


def saved(project):
    return [Path(fact.saved_as).read_text() for fact in project.journal(facts.FileSaved)]


def test_a_reader_gets_the_pinned_bytes_and_the_users_version_is_saved_and_reported(project):
    run = start(project, **STATES)
    project.write("doc.txt", "mine")
    answered = project.run("respond", "r", run.gates[0].seq_id, "GO", "--edits", "discard")
    assert project.read("doc.txt") == "draft\npolish\n" and saved(project) == ["mine"]
    assert ".hyperchart/saved/" in answered.stderr


def test_a_rewind_puts_files_back_and_saves_only_what_would_be_lost(project):
    run = finished(project)
    run.rewind(before="polish")
    assert project.read("doc.txt") == "draft\n" and saved(project) == []
    run.resume()
    project.write("doc.txt", "mine")
    run.rewind(before="polish", dry_run=True)
    assert project.read("doc.txt") == "mine"
    said = project.run("rewind", "r", "--before", "polish").stderr
    assert project.read("doc.txt") == "draft\n" and saved(project) == ["mine"]
    assert project.journal(facts.FileSaved)[0].saved_as in said


def test_a_redo_saves_a_changed_file_before_its_writer_runs_again(project):
    run = finished(project)
    project.write("doc.txt", "mine")
    run.redo("draft")
    assert project.read("doc.txt") == "draft\n" and saved(project) == ["mine"]
    assert [each.file for each in run.plan.saved] == ["doc.txt"]


def test_redoing_its_writer_mends_a_lost_blob(project):
    run = finished(project)
    for folder in list(project.home.rglob("blobs")):
        shutil.rmtree(folder)
    assert run.redo("draft", answers={"ask": "GO"}).status == "complete"
    assert project.read("doc.txt") == "draft\npolish\n"


def test_a_fork_in_a_new_folder_gets_the_artifacts_as_they_were(project):
    run = finished(project)
    asked = next(fact.seq for fact in project.journal(facts.Invoked) if fact.path == "ask")
    fork = run.fork(to=asked, workdir="other")
    assert project.read("other/doc.txt") == "draft\n"
    fork.resume(answers={"ask": "GO"})
    assert project.read("other/calls") == "polish\n" and calls(project) == []


def test_deleting_a_run_frees_the_blobs_that_no_other_run_uses(project):
    run = start(project, **STATES)
    fork = run.fork()
    run.respond(run.gates[0], "GO")
    run.delete()
    assert [file.read_text() for file in project.home.rglob("blobs/*")] == ["draft\n"]
    assert fork.resume(answers={"ask": "GO"}).status == "complete"
    assert project.read("doc.txt") == "draft\npolish\n"
    fork.delete()
    assert not list(project.home.rglob("blobs/*")) and hc.runs() == []


def test_a_run_moves_to_another_machine_with_its_gate_its_files_and_its_chart(project, tmp_path):
    [asked] = start(project, **STATES).gates
    archive, elsewhere = tmp_path / "r.zip", Project(tmp_path / "elsewhere")
    project.run("export", "r", archive)
    shutil.move(project.root / "chart.json", elsewhere.root)
    elsewhere.write("doc.txt", "theirs")
    imported = elsewhere.run("import", archive, "--workdir", ".")
    assert "r: waiting" in imported.stdout and "doc.txt had been changed" in imported.stderr
    assert elsewhere.refusal("import", archive)["code"] == "RUN_EXISTS"
    elsewhere.run("respond", "r", asked.seq_id, "GO")
    assert elsewhere.read("doc.txt") == "draft\npolish\n"
    elsewhere.run("rewind", "r", "--to", asked.seq_id)
    elsewhere.run("resume", "r", "--answer", "ask=GO")
    assert elsewhere.read("calls") == "polish\npolish\n" and calls(project) == []


def test_an_import_that_cannot_have_its_folder_adds_nothing(project):
    start(project, **STATES).export("r.zip")
    assert (
        project.refusal("import", "r.zip", "--run-id", "i", "--workdir", "r.zip")["code"] == "WORKDIR_MISSING"
    )
    assert [run.id for run in hc.runs()] == ["r"]


def test_a_reused_result_leaves_its_files_as_if_it_had_run(project):
    polish = STATES["polish"] | {"hermetic": True}
    run = start(project, draft=STATES["draft"] | {"transitions": {"DONE": "polish"}}, polish=polish)
    run.redo("draft")
    assert calls(project) == ["draft"] and project.read("doc.txt") == "draft\npolish\n"


def test_a_run_moves_to_postgres_and_is_revised_there(project, monkeypatch):
    finished(project).export("r.zip")
    monkeypatch.setenv("HYPERCHART_STORE", shared(Postgres).new_address())
    monkeypatch.setenv("HYPERCHART_HOME", str(project.root / "home"))
    run = hc.import_run("r.zip", workdir="there")
    assert run.status == "complete" and project.read("there/doc.txt") == "draft\npolish\n"
    assert run.redo("ask").status == "waiting" and project.read("there/doc.txt") == "draft\n"
    assert run.fork().rewind(before="draft").resume(answers={"ask": "GO"}).status == "complete"
    assert project.read("there/calls") == "draft\npolish\n"


def test_a_file_saved_by_a_command_that_died_before_its_commit_is_reported_when_it_is_repeated(
    project, monkeypatch
):
    run = finished(project)
    project.write("doc.txt", "mine")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(restore, "numbered", lambda *_: 1 / 0)
        run.rewind(before="polish")
    assert project.read("doc.txt") == "draft\n" and saved(project) == []
    assert [each.file for each in run.rewind(before="polish").plan.saved] == ["doc.txt"]
    assert saved(project) == ["mine"]
    assert run.rewind(before="draft").plan.saved == ()


def test_an_export_replaces_an_archive_but_no_other_file(project):
    run = start(project, **STATES)
    run.export("r.zip")
    run.export("r.zip")
    assert project.refusal("export", "r", "chart.json")["code"] == "EXPORT_FAILED"
    assert run.explain().compatible
