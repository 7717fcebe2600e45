"""What a person approves at a gate is what the run goes on with."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.cli import eventually
from support.documents import chart, each, gate, ref, regions, sh, until_file
from support.model_server import finish, read
from support.reviews import TEXT, publishing, with_a_shape
from support.revisions import refused
from support.services import Postgres, shared

import hyperchart as hc
from hyperchart._machine import facts

DRAFT = ref("artifact_of('draft')")
KEY = {"K": ref("key()")}


def begin(project, document):
    project.write("chart.json", document)
    return project.go()


def answer(run, edits=None, at=None):
    return run.respond(next(each for each in run.gates if at in (None, each.path)), "YES", edits=edits)


def saved(project):
    return [Path(fact.saved_as).read_text() for fact in project.journal(facts.FileSaved)]


def answers(project):
    return [fact for fact in project.journal(facts.ActionCompleted) if fact.by]


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request, project, monkeypatch):
    if request.param == "postgres":
        project.env["HYPERCHART_STORE"] = shared(Postgres).new_address()
        monkeypatch.setenv("HYPERCHART_STORE", project.env["HYPERCHART_STORE"])


CHANGES = {
    "edited": lambda file: file.write_text("other\n"),
    "deleted": Path.unlink,
    "a folder": lambda file: (file.unlink(), file.mkdir()),
    "written by another run": lambda file: hc.run("chart.json", run_id="other"),
    "written by a fork": lambda file: hc.open_run("r").fork().redo("draft"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_answer_is_refused_until_it_says_what_to_do_with_a_changed_file(project, change):
    run = begin(project, publishing("echo $HYPERCHART_RUN_ID > a.txt"))
    (asked,) = run.gates
    CHANGES[change](project.root / "a.txt")
    error = refused(run.respond, asked, "YES")
    assert error.code == "ARTIFACT_CHANGED"
    assert all(part in error.message for part in ("a.txt", "--edits keep", "--edits discard"))
    assert (run.refresh().status, run.gates) == ("waiting", [asked])
    assert answer(run, "discard").status == "complete"
    assert project.read("published") == "r\n"


def test_a_choice_changes_nothing_when_no_file_has(project):
    run = begin(project, publishing())
    project.write("a.txt", "draft\n")
    assert refused(answer, run, "both").code == "INVALID_ANSWER"
    assert answer(run, "keep").status == "complete"
    assert [(fact.artifacts, fact.by.edits) for fact in answers(project)] == [({}, None)]


@pytest.mark.parametrize("how", ["discard", "standing"])
def test_a_discarded_version_is_saved_and_even_a_plain_reader_gets_the_pin(project, either_store, how):
    document = publishing()
    document["states"]["publish"] = sh("cat a.txt > published")
    run = begin(project, document)
    project.write("a.txt", "mine\n")
    run.resume(answers={"ask": "YES"}) if how == "standing" else answer(run, "discard")
    assert (project.read("published"), saved(project)) == ("draft\n", ["mine\n"])
    assert answers(project)[0].by.edits == "discard"


def test_a_kept_version_must_fit_the_shape_and_one_that_did_not_is_not_lost(project):
    run = begin(project, with_a_shape())
    (project.root / "a.txt").unlink()
    assert refused(answer, run, "keep").code == "MISSING_ARTIFACT"
    for content, why in (("{", "is not JSON"), ('{"n": "two"}', "does not fit its shape")):
        project.write("a.txt", content)
        error = refused(answer, run, "keep")
        assert error.code == "INVALID_ARTIFACT" and why in error.message
    assert run.redo("draft").status == "waiting" and saved(project) == ['{"n": "two"}']


def test_a_kept_version_must_pass_the_python_type_of_its_shape(project):
    code = """
        from pydantic import BaseModel, field_validator

        class Even(BaseModel):
            n: int

            @field_validator("n")
            @classmethod
            def even(cls, n):
                assert n % 2 == 0, "it is odd"
                return n
    """
    project.write("shapes.py", code)
    document = with_a_shape()
    document["states"]["draft"]["action"]["args"][1] = """echo '{"n": 2}' > a.txt"""
    shape = document["states"]["draft"]["action"]["artifacts"]["text"]["shape"]
    shape["contract"] = {"id": "even", "version": "1", "module": "./shapes.py", "name": "Even"}
    run = begin(project, document)
    project.write("a.txt", {"n": 3})
    assert "it is odd" in refused(answer, run, "keep").message


def test_every_later_reader_gets_the_kept_version(project, server, either_store):
    document = with_a_shape()
    agent = {"kind": "agent", "name": "worker", "task": "Read it.", "reads": [DRAFT]}
    document["states"] |= {
        "publish": sh(
            'cat "$FILE" > published; echo $N > selected',
            "again",
            env={"FILE": DRAFT, "N": ref("artifact_of('draft', select='n')")},
        ),
        "again": gate(routes={"YES": "spoil"}),
        "spoil": sh("echo spoilt > a.txt", "agent"),
        "agent": {"action": agent, "transitions": {"DONE": "done"}},
        "done": {"kind": "final", "notify": {"artifacts": [DRAFT]}},
    }
    server.script(read("a.txt"), finish("DONE"))
    run = begin(project, document)
    project.write("a.txt", '{"n": 4711}')
    answer(run, "keep")
    assert (project.read("published"), project.read("selected")) == ('{"n": 4711}', "4711\n")
    assert answer(run).status == "complete"
    assert any("4711" in json.dumps(entry) for entry in project.transcript())
    assert [Path(file).read_text() for file in run.notify.artifacts] == ['{"n": 4711}']
    first, second = answers(project)
    assert first.by.followed == second.by.followed == {"a.txt": first.artifacts["a.txt"].sha256}
    assert first.by.replaced == {"a.txt": project.journal(facts.ActionCompleted)[0].artifacts["text"].sha256}
    assert not any(run.explain().counts[fit] for fit in ("stale", "skipped", "broken"))


def test_a_kept_version_goes_with_the_run_and_its_later_work(project):
    run = begin(project, publishing())
    project.write("a.txt", "mine\n")
    answer(run, "keep").export("r.zip")
    project.write("a.txt", "later\n")
    assert run.redo("publish").status == "complete" and project.read("published") == "mine\n"
    run.fork(workdir="fork")
    hc.import_run("r.zip", run_id="moved", workdir="moved").redo("publish")
    assert project.read("fork/a.txt") == project.read("moved/published") == "mine\n"


@pytest.mark.parametrize("way", ["redo", "rewind"])
def test_going_back_before_the_answer_gives_the_pin_back_and_saves_the_kept_version(project, way):
    run = begin(project, publishing())
    project.write("a.txt", "mine\n")
    answer(run, "keep")
    end = project.journal(facts.RunEnded)[0].seq
    run.redo("ask") if way == "redo" else run.rewind(before="ask").resume()
    assert (project.read("a.txt"), saved(project)) == ("draft\n", ["mine\n"])
    assert answer(run).status == "complete" and project.read("published") == "draft\n"
    run.rewind(to=end)
    assert project.read("a.txt") == "mine\n"


def test_an_answer_can_be_repeated_and_touches_no_file_again(project):
    run = begin(project, publishing())
    (asked,) = run.gates
    project.write("a.txt", "mine\n")
    answer(run, "discard")
    project.write("a.txt", "later\n")
    assert {run.respond(asked, "YES", edits=edits).status for edits in ("discard", None)} == {"complete"}
    assert refused(run.respond, asked, "YES", edits="keep").code == "ANSWER_CONFLICT"
    assert (project.read("a.txt"), len(answers(project))) == ("later\n", 1)


def test_answers_to_a_live_driver_are_checked_and_two_at_once_count_once(project, either_store):
    project.write("chart.json", publishing())
    with project.start("run", "chart.json", "--run-id", "r", "--wait") as driver:
        project.wait_for_file("a.txt")
        (asked,) = eventually(lambda: hc.open_run("r").gates)
        project.write("a.txt", "mine\n")
        assert refused(hc.open_run("r").respond, asked, "YES").code == "ARTIFACT_CHANGED"
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda _: hc.open_run("r").respond(asked, "YES", edits="keep"), range(2)))
        assert driver.wait() == 0
    assert (project.read("published"), len(answers(project))) == ("mine\n", 1)


def test_a_gate_in_a_map_follows_its_own_item_and_one_after_it_follows_all(project):
    write = sh("echo $K > $K.txt", "ask", env=KEY, action={"artifacts": {"text": f"{ref('key()')}.txt"}})
    joined = {"ALL": ref("join_artifact_of('m.write')")}
    states = {
        "m": each({"x": 0, "y": 0, "z": 0}, {"write": write, "ask": gate()}, "all"),
        "all": gate(routes={"YES": "join"}),
        "join": sh("cat x.txt y.txt z.txt > published", env=joined),
    }
    run = begin(project, chart(states))
    project.write("x.txt", "my x\n")
    answer(answer(run, at="m#y.ask"), at="m#z.ask")
    assert "x.txt" in refused(answer, run).message
    answer(run, "keep")
    project.write("y.txt", "my y\n")
    message = refused(answer, run).message
    assert "y.txt" in message and "x.txt" not in message
    answer(run, "keep")
    shutil.copy("x.txt", "y.txt")
    assert run.redo("join").status == "complete" and project.read("published") == "my x\nmy y\nz\n"


def test_standing_answers_give_items_that_share_a_path_their_own_file(project):
    inside = {
        "write": sh("echo $K > a.txt", "ask", env=KEY, action=TEXT),
        "ask": gate(routes={"YES": "use"}),
        "use": sh('cp "$FILE" $K.out', env={**KEY, "FILE": ref("artifact_of('m.write')")}),
    }
    run = begin(project, chart({"m": each({"x": 0, "y": 0, "z": 0}, inside)}))
    assert run.resume(answers={"m.ask": "YES"}).status == "complete"
    assert [project.read(f"{key}.out") for key in "xyz"] == ["x\n", "y\n", "z\n"] and not saved(project)


def test_a_gate_in_a_later_map_follows_the_file_that_its_prompt_names(project):
    write = sh("echo $K > $K.txt", env=KEY, action={"artifacts": {"text": f"{ref('key()')}.txt"}})
    states = {
        "m": each({"x": 0, "xx": 0}, {"write": write}, "review"),
        "review": each({"x": 0, "xx": 0}, {"ask": gate(f"Read {ref('key()')}.txt.")}, "join"),
        "join": sh("cat x.txt xx.txt > published", env={"ALL": ref("join_artifact_of('m.write')")}),
    }
    run = begin(project, chart(states))
    project.write("x.txt", "mine\n")
    assert refused(answer, answer(run, at="review#xx.ask")).code == "ARTIFACT_CHANGED"
    assert answer(run, "keep").status == "complete" and project.read("published") == "mine\nxx\n"


def test_redoing_a_gate_also_redoes_the_siblings_that_used_what_it_kept(project):
    use = sh('cat "$FILE" > $K.out', env={**KEY, "FILE": DRAFT})
    items = each({"x": 0, "y": 0, "z": 0}, {"ask": gate(routes={"YES": "use"}), "use": use})
    run = begin(project, chart({"draft": sh("echo draft > a.txt", "m", action=TEXT), "m": items}))
    answer(run, at="m#z.ask")
    project.write("a.txt", "mine\n")
    answer(answer(run, "keep", "m#x.ask"), at="m#y.ask")
    assert [project.read(f"{key}.out") for key in "xyz"] == ["mine\n", "mine\n", "draft\n"]
    assert {each.path for each in run.redo("m#x.ask").gates} == {"m#x.ask", "m#y.ask"}
    assert answer(answer(run)).status == "complete"
    assert {project.read(f"{key}.out") for key in "xyz"} == {"draft\n"}


def test_of_several_pins_for_a_path_the_latest_counts(project):
    states = {
        "draft": sh("echo draft $V > a.txt", "ask", env={"V": ref("visit()")}, action=TEXT),
        "ask": gate(routes={"MORE": "polish", "YES": "publish"}),
        "polish": sh("echo polished > a.txt", "draft", action={"artifacts": {"text": "./a.txt"}}),
        "publish": sh('cat "$FILE" > published', env={"FILE": DRAFT}),
    }
    run = begin(project, chart(states))
    run.respond(run.gates[0], "MORE")  # `draft` is now the later of the two, though it ran first.
    assert answer(run).status == "complete" and project.read("published") == "draft 2\n"
    run.redo("ask")
    project.write("a.txt", "mine\n")
    assert answer(run, "keep").status == "complete" and project.read("published") == "mine\n"


def test_a_file_that_a_later_step_changed_without_declaring_it_is_a_change(project):
    document = publishing()
    document["states"]["draft"]["transitions"] = {"DONE": "tidy"}
    document["states"]["tidy"] = sh("echo tidied >> a.txt", "ask")
    run = begin(project, document)
    assert refused(answer, run).code == "ARTIFACT_CHANGED"
    assert answer(run, "keep").status == "complete" and project.read("published") == "draft\ntidied\n"


def test_a_file_that_another_state_is_writing_is_neither_kept_nor_put_back(project):
    rewrite = sh(f"echo half > a.txt; touch begun; {until_file('go')}; echo whole >> a.txt", action=TEXT)
    both = regions(left={"ask": gate()}, right={"rewrite": rewrite})
    project.write("chart.json", chart({"draft": sh("echo draft > a.txt", "both", action=TEXT), "both": both}))
    with project.start("run", "chart.json", "--run-id", "r") as driver:
        project.wait_for_file("begun")
        run = hc.open_run("r")
        assert "'both.right.rewrite' is writing a.txt" in refused(answer, run, "keep").message
        answer(run, "discard")
        project.write("go", "")
        assert driver.wait() == 0
    assert project.read("a.txt") == "half\nwhole\n"
