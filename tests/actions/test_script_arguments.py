"""Expressions in a script's `args`, as the program gets them."""

import shutil
from pathlib import Path

import pytest
from support.checking import chart, ref, step
from support.cli import Project
from support.repository import Repository

import hyperchart as hc

GOLDEN = Path(__file__).parents[1] / "project/golden"
X = ref("arg('x')")


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.home))
    return project


def noting(*args):
    return {"kind": "script", "command": "sh", "args": ["-c", 'printf "[%s]" "$@" >> got', "sh", *args]}


def run(project, x, **state):
    project.write("c.json", chart({"s": step(**state)}))
    return hc.run("c.json", {"x": x})


@pytest.mark.parametrize(
    ("entry", "value", "got"),
    [
        (X, "a b; $(touch pwned) '\"\n", "[a b; $(touch pwned) '\"\n]"),
        (X, "", "[]"),
        (X, X, f"[{X}]"),
        (X, 3.0, "[3]"),
        (X, True, "[true]"),
        (X, ["a b", -1.5, False, ""], "[a b][-1.5][false][]"),
        (X, [], ""),
        (f"--n={X}", "1 2", "[--n=1 2]"),
        (ref("json(arg('x'))"), ["a", None], '[["a",null]]'),
        (ref("['-I' + each for each in arg('x')]"), ["a", "b"], "[-Ia][-Ib]"),
        ("${{ '${{' }} x }}", 0, "[${{ x }}]"),
    ],
)
def test_each_entry_gives_one_argument_and_a_list_one_for_each_element(project, entry, value, got):
    assert run(project, value, action=noting("<", entry, ">")).status == "complete"
    assert project.read("got") == f"[<]{got}[>]"


@pytest.mark.parametrize(
    ("value", "code", "said"),
    [
        (None, "EXPRESSION_FAILED", "in `args.3`, arg('x') is null"),
        ({"a": 1}, "EXPRESSION_FAILED", "json("),
        (["a", ["b"]], "EXPRESSION_FAILED", "element 1 of arg('x') is a list"),
        (["a", "b\0"], "SCRIPT_NOT_STARTED", "argument 5 holds a NUL"),
        ("\ud800", "SCRIPT_NOT_STARTED", "argument 4 holds the character"),
        pytest.param("x" * 7_000_000, "SCRIPT_NOT_STARTED", "argument 4 is 7,000,000 bytes", id="long"),
        pytest.param(["x" * 10_000] * 700, "SCRIPT_NOT_STARTED", "703 arguments are 7,0", id="many"),
    ],
)
def test_a_value_that_is_no_argument_starts_nothing(project, value, code, said):
    error = run(project, value, action=noting(X)).error
    assert error.code == code and said in error.message and len(error.message) < 500
    assert not (project.root / "got").exists()


def test_a_guard_gets_its_arguments_and_the_path_of_an_artifact(project):
    action = {"command": "touch", "args": [f"{X}.txt"], "artifacts": {"file": f"{X}.txt"}}
    assert run(project, "a b", action=action, validate=noting(ref("artifact_of('s')"))).status == "complete"
    assert project.read("got") == "[a b.txt]"


def test_a_guard_whose_argument_was_mended_goes_on_without_its_action_running_again(project):
    failed = run(project, None, action=noting("action"), validate=noting(X))
    assert failed.error.code == "EXPRESSION_FAILED"
    project.write(
        "c.json", chart({"s": step(action=noting("action"), validate=noting(ref("json(arg('x'))")))})
    )
    assert (failed.retry().status, project.read("got")) == ("complete", "[action][null]")


def test_a_setup_gets_the_arguments_of_its_item(tmp_path):
    repo = Repository(tmp_path)
    repo.chart("a", "true", worktree={"setup": {"command": "touch", "args": [f"{repo.side}/{ref('key()')}"]}})
    repo.go()
    assert (repo.side / "a").is_file()


def test_finished_work_is_stale_once_its_arguments_come_out_otherwise(project):
    def write(text):
        first = step({"DONE": {"target": "s", "input": {"v": text}}})
        gate = {"action": {"kind": "user", "prompt": "?"}, "transitions": {"GO": "done"}}
        second = step("ask", action=noting(ref("input('v')")), input={"v": None})
        project.write("c.json", chart({"first": first, "s": second, "ask": gate}))

    write("one")
    parked = hc.run("c.json")
    write("two")
    assert [state.path for state in parked.explain().states if state.status == "stale"] == ["s"]


class TestARunFromWhenArgumentsWereLiteral:
    OUTPUT = (f"{ref('''arg('who')''')}\n", f"{ref('1')} {ref('''arg('who')''')}\n")

    @pytest.fixture
    def stored(self, project):
        shutil.copy(GOLDEN / "literal.yaml", project.root)
        project.run("import", GOLDEN / "format-1/literal.zip", "--workdir", project.root)
        return hc.open_run("literal")

    def finish(self, run):
        assert tuple(run.respond(run.gates[0], "GO").output) == self.OUTPUT

    def test_it_fits_its_file_and_keeps_its_meaning_also_for_work_that_is_redone(self, stored):
        explained = stored.explain()
        assert (explained.compatible, explained.changes) == (True, ())
        self.finish(stored.resume().redo("before"))

    def test_escaping_the_characters_makes_nothing_stale(self, project, stored):
        lines = project.read("literal.yaml").splitlines()
        escaped = [line.replace("${{", "${{ '${{' }}") if "kind: script" in line else line for line in lines]
        project.write("literal.yaml", "\n".join(escaped))
        assert stored.explain().compatible
        self.finish(stored.resume())

    def test_an_edit_that_makes_expressions_of_them_is_shown_and_needs_a_decision(self, project, stored):
        text = project.read("literal.yaml").replace("${{ github.sha }}", "x").replace("${{ 1 }}", "1")
        project.write("literal.yaml", text)
        explained = stored.explain()
        assert not explained.compatible
        assert ("before", "action.args") in [(change.path, change.field) for change in explained.changes]
        self.finish(stored.resume(pinned=True))

    def test_a_restart_is_a_new_run_and_reads_the_file_as_any_other_would(self, project, stored):
        assert "VALUE_AS_CODE" in project.run("restart", "literal", status=2).stderr
