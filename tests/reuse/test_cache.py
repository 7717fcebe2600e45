"""The cache across runs, with functions and scripts. Each call that really runs leaves a line in `calls`."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from support.cli import Project
from support.services import Postgres, shared, use_s3

import hyperchart as hc
from hyperchart._journal import base, cache
from hyperchart._machine import facts
from hyperchart._runtime.driver import loop

STEPS = """
    from pathlib import Path

    import hyperchart as hc


    def called(name):
        with open(hc.context().workdir / "calls", "a+") as file:
            print(name, file=file)
            file.seek(0)
            return file.read().split().count(name)


    def shout(text):
        return text.upper()


    def work(value=None):
        called("work")
        return shout(str(value))


    def content(path):
        return Path(path).read_text()


    def count():
        return called("count")


    def poll():
        return hc.Event("DONE" if called("poll") % 3 == 0 else "AGAIN", 1)


    def second_time(event, least=2):
        called("guard")
        return event.output >= least


    def fails():
        called("fails")
        raise ValueError("no")


    def restless():
        Path("in.txt").write_text("x" * called("restless"))
"""
WRITES = "echo script >> calls; cat in.txt > out/a.txt; chmod +x out/a.txt"
END = {"kind": "final"}


def function(name, **args):
    return {"kind": "function", "module": "./steps.py", "name": name, "args": args}


def script(text=WRITES, **more):
    files = {"reads": ["in.txt"], "artifacts": {"a": "out/a.txt"}} if text == WRITES else {}
    return {"kind": "script", "command": "sh", "args": ["-c", text], **files, **more}


def state(action, to="end", **more):
    return {"action": action, "cache": True, "transitions": {"DONE": to}, **more}


class Cached(Project):
    def chart(self, **states):
        last = next((name for name in reversed(states) if "action" in states[name]), None)
        output = (
            {"output": f"${{{{ result('{last}') }}}}"} if last and "name" in states[last]["action"] else {}
        )
        states["end"] = {"kind": "final"}
        self.write("c.json", {"id": "c", "initial": next(iter(states)), "states": states, **output})

    def go(self, status="complete", **how):
        """The calls that a new run made."""
        before = len(self.calls())
        self.last = hc.run("c.json", **how)
        assert self.last.status == status, self.last.error
        return self.calls()[before:]

    def calls(self):
        return self.read("calls").split() if (self.root / "calls").exists() else []


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Cached(tmp_path)
    for name in [name for name in os.environ if name.startswith("HYPERCHART_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.home))
    monkeypatch.chdir(project.root)
    project.write("steps.py", STEPS)
    project.write("in.txt", "one")
    return project


@pytest.fixture(params=["sqlite", "postgres", "s3"])
def anywhere(request, project, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("HYPERCHART_STORE", shared(Postgres).new_address())
    if request.param == "s3":
        monkeypatch.setenv("HYPERCHART_BLOBS", use_s3(monkeypatch))
    return project


def test_a_hit_brings_its_files_and_outlives_both_its_source_and_the_cache(anywhere):
    project = anywhere
    project.chart(a=state(script(), "b"), b=state(function("work", value="${{ artifact_of('a') }}")))
    assert project.go(run_id="first") == ["script", "work"]
    project.last.delete()
    shutil.rmtree(project.root / "out")
    if "HYPERCHART_BLOBS" in os.environ:
        shutil.rmtree(project.home / "cache")
    assert project.go(run_id="second") == []
    assert project.read("out/a.txt") == "one" and os.access("out/a.txt", os.X_OK)
    assert (project.last.cache.hits, project.last.cost()["cache"]["hits"]) == (2, 2)

    project.last.export("second.zip")
    elsewhere = Project(project.root.parent / "elsewhere")
    assert elsewhere.json("import", project.root / "second.zip", "--workdir", ".")["cache"]["hits"] == 2
    assert elsewhere.read("out/a.txt") == "one"
    assert [fact["run"] for fact in elsewhere.facts() if fact["kind"] == "cache_hit"] == ["first", "first"]


def test_the_name_the_place_and_the_folder_of_a_request_do_not_count(project, tmp_path):
    project.chart(a=state(function("work", value="x")))
    assert project.go() == ["work"]
    inner = {"other": state(function("work", value="${{ item() }}")), "end": {"kind": "final"}}
    project.chart(
        m={"kind": "map", "over": ["y", "x"], "initial": "other", "states": inner, "on_done": "end"}
    )
    assert project.go() == ["work"]
    shutil.copytree(project.root, tmp_path / "copy", ignore=shutil.ignore_patterns(".hyperchart"))
    assert hc.run(tmp_path / "copy/c.json", workdir=tmp_path / "copy").cache.hits == 2


ECHO = "echo script >> calls"
GUARD = {"kind": "import", "module": "./steps.py", "name": "second_time"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (state(function("work", value=1)), state(function("work", value=1.0))),
        (state(function("work", value=1)), state(function("work", value=True))),
        (state(function("work", value={"a": 1, "b": 2})), state(function("work", value={"b": 2, "a": 1}))),
        (state(function("work")), state(function("work") | {"reply": {"type": "string"}})),
        (state(function("work")), state(function("work"), transitions={"OK": "end"})),
        (state(script(ECHO)), state(script(f"{ECHO}; true"))),
        (state(script(ECHO, env={"A": "1"})), state(script(ECHO, env={"A": "2"}))),
        (state(script(ECHO, stdin="1")), state(script(ECHO, stdin="2"))),
        (state(script(ECHO)), state(script(ECHO), validate=script("true"))),
        (state(script()), state(script(artifacts={"a": "out/./a.txt"}))),
        (
            state(function("count"), validate=GUARD | {"args": {"least": 0}}),
            state(function("count"), validate=GUARD | {"args": {"least": 1}}),
        ),
    ],
)
def test_all_that_an_action_is_given_counts(project, before, after):
    for each in (before, after):
        project.chart(a=each)
        assert project.go() and not project.go()


@pytest.mark.parametrize(
    ("action", "file", "old", "new"),
    [
        (function("work"), "steps.py", "text.upper()", "text.lower() + '!'"),
        (script(), "in.txt", "one", "three"),
        (script(ECHO, reads=["*.txt"]), "in.txt", "one", "three"),
        (function("work") | {"reads": ["data"]}, "data/deep/x", "one", "three"),
        (script("sh tool.sh"), "tool.sh", "calls", "calls; true"),
    ],
)
def test_code_and_files_count_by_their_content(project, action, file, old, new):
    project.write("tool.sh", ECHO)
    project.write("data/deep/x", "one")
    project.chart(a=state(action))
    text = project.read(file)
    assert project.go()
    project.write(file, text.replace(old, new))
    assert project.go()
    project.write(file, text)
    assert not project.go()


def test_a_program_that_an_earlier_step_rewrote_counts_as_it_is_when_it_runs(project):
    writes = script('echo "echo $WORD >> calls" > tool.sh', env={"WORD": "${{ arg('word') }}"})
    project.chart(a=state(writes, "b", cache=False), b=state(script("sh tool.sh")))
    assert [project.go(args={"word": word}) for word in "aba"] == [["a"], ["b"], []]


def test_a_result_whose_files_changed_while_it_ran_is_not_stored(project):
    project.chart(a=state(function("restless") | {"reads": ["in.txt"]}))
    assert project.go()
    project.write("in.txt", "one")
    assert project.go()


def test_a_file_that_is_edited_in_place_counts_as_it_was_before(project):
    project.chart(a=state(script(f"{ECHO}; printf + >> in.txt", reads=["in.txt"], artifacts={"a": "in.txt"})))
    assert project.go() and project.go() and project.read("in.txt") == "one++"
    project.write("in.txt", "one")
    assert not project.go() and project.read("in.txt") == "one+"


def test_only_what_the_guard_accepted_is_stored_and_a_hit_brings_the_guards_files(project):
    guard = script(
        'echo guard >> calls; cp "$A" seen; grep -q 1 "$A"',
        env={"A": "${{ artifact_of('a', artifact='a') }}"},
        artifacts={"seen": "seen"},
    )
    writes = script(f'{ECHO}; printf "$HYPERCHART_VALIDATION_ATTEMPT" > a', artifacts={"a": "a"})
    project.chart(a=state(writes, validate=guard, retries=0))
    assert project.go("failed") == project.go("failed") == ["script", "guard"]
    project.chart(a=state(writes, validate=guard, retries=2))
    assert project.go() == ["script", "guard"] * 2
    os.remove("a"), os.remove("seen")
    assert not project.go() and project.read("a") == project.read("seen") == "1"


@pytest.mark.parametrize("action", [function("fails"), function("poll")])
def test_neither_a_failure_nor_an_event_with_no_transition_is_stored(project, action):
    project.chart(a=state(action))
    assert project.go("failed") and project.go("failed")


def test_a_loop_never_gets_the_same_answer_twice(project):
    project.chart(a=state(function("poll"), transitions={"AGAIN": "a", "DONE": "end"}))
    assert project.go() == ["poll"] * 3
    assert not project.go()
    gate = {"action": {"kind": "user", "prompt": "More?"}, "transitions": {"MORE": "a", "END": "end"}}
    project.write(
        "c.json",
        {
            "id": "c",
            "initial": "a",
            "states": {"a": state(function("count"), "g"), "g": gate, "end": {"kind": "final"}},
        },
    )
    assert project.go("waiting") and not project.go("waiting")
    for calls in (2, 3):
        project.last.respond("g", "MORE")
        assert project.calls().count("count") == calls


def test_no_cache_and_redo_run_again_and_store_the_new_answer(project):
    project.chart(a=state(function("work"), "b"), b=state(function("count")))
    assert project.go() == project.go(no_cache=True) == ["work", "count"]
    assert not project.go() and project.last.output == 2
    assert project.last.redo("a").output == 2 and project.calls()[4:] == ["work"]
    assert project.last.redo("b").output == 3
    assert not project.go() and project.last.output == 3


def test_a_fork_has_its_parents_hits_and_a_rewind_brings_back_the_file_that_a_hit_replaced(project):
    project.chart(a=state(script()))
    project.go()
    project.write("out/a.txt", "mine")
    assert not project.go() and project.read("out/a.txt") == "one"
    assert project.last.fork().cache.hits == 1
    project.last.rewind(before="a")
    assert project.read("out/a.txt") == "mine"


def test_an_answer_that_is_too_old_is_a_miss(project, monkeypatch):
    project.chart(a=state(function("count"), cache={"ttl_ms": 60_000}))
    assert project.go() and not project.go()
    monkeypatch.setattr(base, "now", lambda: int(time.time() * 1000) + 60_000)
    assert project.go()


@pytest.mark.parametrize("damage", ["row", "text", "blob", "folder"])
def test_a_damaged_entry_is_a_miss_and_is_mended(project, damage):
    project.chart(a=state(script()))
    project.go()
    (blob,) = project.home.glob("cache/*/blobs/*")
    if damage == "blob":
        blob.chmod(0o600), blob.write_text("two")
    elif damage == "folder":
        shutil.rmtree(project.home / "cache")
    else:
        with closing(sqlite3.connect(project.home / "journal.db")) as db, db:
            body = db.execute("SELECT body FROM cache").fetchone()[0]
            db.execute(
                "UPDATE cache SET body = ?", (body.replace(b"DONE", b"GONE") if damage == "row" else "?",)
            )
    assert project.go() and not project.go() and project.read("out/a.txt") == "one"


def test_two_runs_fill_one_entry_at_once(project):
    both = "echo script >> ../calls; while [ $(wc -l < ../calls) -lt 2 ]; do sleep 0.02; done; pwd > a"
    project.chart(a=state(script(both, artifacts={"a": "a"})))
    for name in "xyz":
        (project.root / name).mkdir()
    with project.start("run", "../c.json", cwd=project.root / "x") as other:
        project.go(workdir="y")
        assert other.wait(60) == 0
    project.go(workdir="z")
    assert project.read("z/a") in (project.read("x/a"), project.read("y/a")) and len(project.calls()) == 2


def test_a_run_that_is_overtaken_while_it_fills_an_entry_leaves_the_winners_files(project, monkeypatch):
    project.chart(a=state(script("echo script >> ../calls; pwd > a", artifacts={"a": "a"})))
    for name in "xyz":
        (project.root / name).mkdir()
    copy = cache._copy

    def overtaken(*args):
        monkeypatch.setattr(cache, "_copy", copy)
        project.run("run", "../c.json", "--no-cache", cwd=project.root / "y")
        copy(*args)

    monkeypatch.setattr(cache, "_copy", overtaken)
    project.go(workdir="x")
    project.go(workdir="z")
    assert project.read("z/a") == project.read("y/a") and len(project.calls()) == 2


def test_a_chain_of_hits_is_not_committed_one_by_one(project, monkeypatch):
    project.chart(**{f"s{n}": state(function("work", value=n), f"s{n + 1}") for n in range(9)}, s9=END)
    project.go()
    commits, announce = [], loop.Driver._announce
    monkeypatch.setattr(loop, "_HITS_PER_TURN_S", 600)
    monkeypatch.setattr(
        loop.Driver, "_announce", lambda self, new: commits.append(new) or announce(self, new)
    )
    assert not project.go()
    hits = [sum(isinstance(fact, facts.CacheHit) for fact in new) for new in commits]
    assert [count for count in hits if count] == [9]


def test_a_look_up_waits_for_the_files_of_a_reused_result(project):
    make = script("echo $V > made.txt", env={"V": "${{ arg('v') }}"}, artifacts={"a": "made.txt"})
    project.chart(
        first=state(function("count"), "make", cache=False),
        make=state(make, "use", cache=False, hermetic=True),
        use=state(function("content", path="made.txt")),
    )
    project.go(args={"v": "b"})
    project.go(args={"v": "a"})
    project.write("made.txt", "b\n")
    assert project.last.redo("first").output == "a\n"


def test_a_result_is_not_stored_if_a_module_was_edited_before_its_function_imported_it(project):
    project.write("late.py", "def say():\n    import late_helper\n    return late_helper.WORD")
    edits = script("cp next.txt late_helper.py")
    project.chart(edit=state(edits, "a", cache=False), a=state(function("say") | {"module": "./late.py"}))
    for word in ("newer", "old"):
        project.write("late_helper.py", "WORD = 'old'")
        project.write("next.txt", f"WORD = '{word}'")
        assert project.json("run", "c.json")["output"] == word


APPLICATION = """
    import sys, time
    from pathlib import Path

    import hyperchart as hc
    from hyperchart._usercode.reach import project

    import words

    project._IMPORT_S = 0


    @hc.function
    def say() -> str:
        return words.WORD + words.READ


    if sys.argv[1:]:
        time.sleep(0.05)  # A file's time is coarser than the clock.
        Path(sys.argv[1]).write_text(Path(sys.argv[1]).read_text().replace("one", "three"))
    a = hc.state(say(), cache=True, transitions={"DONE": "end"})
    run = hc.run(hc.chart(id="c", initial="a", states={"a": a, "end": hc.final()}, output=hc.result(a)))
    print(run.output, run.cache.hits)
"""


@pytest.mark.parametrize(("edited", "right"), [("words.py", "threeone"), ("in.txt", "onethree")])
def test_an_application_that_was_updated_under_its_feet_answers_no_later_one(project, edited, right):
    project.write("app.py", APPLICATION)
    project.write("words.py", "WORD = 'one'\nREAD = open('in.txt').read()")
    printed = [
        subprocess.check_output([sys.executable, "app.py", *args], text=True) for args in ([edited], [], [])
    ]
    assert printed == ["oneone 0\n", f"{right} 0\n", f"{right} 1\n"]


def test_a_module_that_is_only_touched_after_an_application_imported_it_is_not_edited(project):
    project.write("app.py", APPLICATION)
    project.write("words.py", "WORD = 'two'\nREAD = ''")
    printed = [
        subprocess.check_output([sys.executable, "app.py", *args], text=True) for args in ([], ["words.py"])
    ]
    assert printed == ["two 0\n", "two 1\n"]


def test_the_command_line_shows_hits_and_takes_no_cache(project):
    project.chart(a=state(function("count")))
    project.go(run_id="first")
    again = project.run("run", "c.json")
    assert "cache: 1 hit" in again.stdout and "a: answered from the cache, by run first" in again.stderr
    assert "answered from the cache, by run first" in project.run("log", "last").stdout
    assert project.json("output", "last", "a")["attempts"][0]["cached_from"] == "first"
    assert project.json("cost", "last")["cache"] == {"hits": 1, "saved_usd": 0}
    assert project.json("run", "c.json", "--no-cache")["output"] == 2


PATH = "${{ artifact_of('make') }}"
COPY = f'{ECHO}; cat "$FILE" > copy.txt'
WAYS_TO_AN_ARTIFACT = {
    "edited in place": state(script(f"{ECHO}; echo >> made.txt", artifacts={"a": "made.txt"})),
    "spelt again": state(script(f"{ECHO}; cat <./made.txt")),
    "an input": state(script(COPY, env={"FILE": "${{ input('p') }}"}), input={"p": {"type": "string"}}),
    "a function's input": state(function("work", value=["${{ input('p') }}"]), input={"p": {}}),
    "a guard's": state(script(ECHO), validate=script("cat made.txt"), retries=0),
    "a sub-chart's argument": {
        "kind": "subchart",
        "args": {"p": PATH},
        "on_done": "end",
        "chart": {
            "id": "sub",
            "initial": "a",
            "states": {"a": state(script(COPY, env={"FILE": "${{ arg('p') }}"})), "end": {"kind": "final"}},
        },
    },
}


@pytest.mark.parametrize("user", WAYS_TO_AN_ARTIFACT.values(), ids=WAYS_TO_AN_ARTIFACT)
def test_an_earlier_artifact_counts_however_its_path_arrives(project, user):
    make = script("echo $V > made.txt", env={"V": "${{ arg('v') }}"}, artifacts={"a": "made.txt"})
    to = {"target": "user", "input": {"p": PATH}} if "input" in user else "user"
    project.chart(make=state(make, to, cache=False), user=user)
    assert [len(project.go(args={"v": v})) for v in "aba"] == [1, 1, 0]
