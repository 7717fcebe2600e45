"""An edit to the code or the files that an action depends on makes just its results stale, and is named."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from support.cli import eventually
from support.model_server import finish

import hyperchart as hc
from hyperchart._actions.files.contents import Folders
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run import file_edits, versions
from hyperchart._settings import load_settings
from hyperchart._usercode import reach

GATE = {"action": {"kind": "user", "prompt": "Go on?"}}
STEPS = "from text import clean\n\ndef parse(path=None):\n    return clean('a')\n"
TEXT = """
KEY = 'hunter2-secret'

def clean(text):
    return text + str(len(KEY))

def unused():
    return 1
"""
PARSE = {"kind": "function", "module": "./steps.py", "name": "parse"}


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"hyperchart.toml": "", "steps.py": STEPS, "text.py": TEXT})


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).unlink() if text is None else Path(name).write_text(text)


def sh(text, **more):
    return {"action": {"kind": "script", "command": "sh", "args": ["-c", text], **more}}


def runs(file):
    return {"action": {"kind": "script", "command": "sh", "args": [file]}}


def chain(**states):
    """Each state leads to the next."""
    ids = [*states, "end"]
    linked = {
        id: ({"on_done": after} if "kind" in states[id] else {"transitions": {"DONE": after}}) | states[id]
        for id, after in zip(states, ids[1:], strict=True)
    }
    return {"initial": ids[0], "states": linked | {"end": {"kind": "final"}}}


def start(**states):
    write({"c.json": json.dumps({"id": "c", **chain(**states)})})
    return hc.run("c.json", run_id="r")


def stale(run):
    found = run.explain().states
    return {path: each.reason for each in found if each.status == "stale" for path in each.instances}


def go_on(run):
    return run.respond(run.gates[0].seq_id, "DONE")


def journal(run):
    with Engine(load_settings(Path.cwd())) as engine:
        return list(engine.store.read(run.id))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("text + ", "text * 2 + ", "clean() in text.py changed"),
        ("hunter2", "hunter33", "KEY in text.py changed"),
        ("return 1", "return 2", None),
        ("def clean", "# A comment.\ndef clean", None),
    ],
)
def test_a_helper_or_constant_is_named_and_its_value_is_not_stored(old, new, cause):
    run = start(a=sh("true"), b={"action": PARSE})
    write({"text.py": TEXT.replace(old, new)})
    assert stale(run) == ({"b": cause} if cause else {})
    assert "hunter2" not in repr(journal(run))


@pytest.mark.parametrize(
    ("entry", "edit", "cause"),
    [
        ("in/a.txt", {"in/a.txt": "2"}, "in/a.txt changed"),
        ("in/a.txt", {"in/b.txt": "2"}, None),
        ("in/a.txt", {"in/a.txt": "1"}, None),
        ("in", {"in/deep/b.md": "2"}, "in/deep/b.md is new"),
        ("in/*.txt", {"in/b.txt": "2"}, "in/b.txt is new"),
        ("in/*.txt", {"in/b.md": "2"}, None),
        ("**/*.txt", {"in/a.txt": None}, "in/a.txt was removed"),
        ("in/[x].txt", {"in/[x].txt": "2"}, "in/[x].txt is new"),
        (".", {}, None),
    ],
)
@pytest.mark.parametrize("action", [PARSE, sh("true")["action"]], ids=["function", "script"])
def test_reads_cover_paths_folders_and_globs(action, entry, edit, cause):
    write({"in/a.txt": "1"})
    run = start(a={"action": action | {"reads": [entry]}})
    write(edit)
    assert stale(run) == ({"a": cause} if cause else {})


@pytest.mark.parametrize(
    ("line", "reads", "edit", "cause"),
    [
        ("python3 -u tool.py", [], {"tool.py": "import text  # Why.", "text.py": f"# Why.{TEXT}"}, None),
        ("python3 tool.py", [], {"text.py": f"{TEXT}N = 1"}, "text.py changed"),
        ("python3 tool.py", [], {"tool.py": "# /// script\n# a = 1\n# ///\nimport text"}, "tool.py changed"),
        ("python3 tool.py", ["text.py"], {"text.py": f"# Why.{TEXT}"}, "text.py changed"),
        ("python3 tool.py text.py", [], {"text.py": f"# Why.{TEXT}"}, "text.py changed"),
        ("wc -l tool.py", [], {"tool.py": "import text  # Why."}, "tool.py changed"),
    ],
)
def test_comments_count_only_in_a_python_file_that_is_data(line, reads, edit, cause):
    write({"tool.py": "import text"})
    run = start(a=sh(line, reads=reads))
    write(edit)
    assert stale(run) == ({"a": cause} if cause else {})


def test_a_script_runs_an_edit_that_python_would_miss_for_its_size_and_time(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    write({"tool.py": "import lib\nprint(lib.N)", "lib.py": "N = 1"})
    os.utime("lib.py", (1, 1))
    run = start(a=sh("python3 tool.py > out"))
    assert list(Path("__pycache__").glob("lib.*"))
    write({"lib.py": "N = 2"})
    os.utime("lib.py", (1, 1))
    run.redo(stale=True)
    assert Path("out").read_text() == "2\n"


CONFIGURING = """
import hyperchart as hc
from deep import lib

lib.LIMIT = 5
state = hc.state(hc.function(lib.limit), transitions={"DONE": "end"})
chart = hc.chart(id="c", initial="a", states={"a": state, "end": hc.final()}, output=hc.result("a"))
"""
CONFIGURED = """
LIMIT = 1
UNIT = open("unit.txt").read()

def limit() -> str:
    return f"{LIMIT}{UNIT}"
"""


def test_what_the_chart_sets_and_what_an_import_reads_count_and_a_redo_has_them():
    write({"chart.py": CONFIGURING, "deep/lib.py": CONFIGURED, "unit.txt": "m"})
    run = hc.run("chart.py")
    for edit, cause, output in [
        ({"chart.py": CONFIGURING.replace("5", "6")}, "LIMIT in deep/lib.py changed", "6m"),
        ({"chart.py": CONFIGURING.replace("lib.LIMIT = 5", "")}, "LIMIT in deep/lib.py changed", "1m"),
        ({"unit.txt": "km"}, "unit.txt changed", "1km"),
    ]:
        write(edit)
        assert stale(run)["a"].startswith(cause)
        run = run.redo(stale=True)
        assert (run.output, stale(run)) == (output, {})


@pytest.mark.parametrize("module", ["./setting.py", "setting"])
def test_what_the_module_of_another_state_sets_counts_in_a_chart_that_is_no_python(module):
    setting = "import text\n\ntext.KEY = 'ab'\n\ndef other():\n    return 1\n"
    write({"setting.py": setting})
    run = start(a={"action": PARSE}, b={"action": {"kind": "function", "module": module, "name": "other"}})
    write({"setting.py": setting.replace("return 1", "return 2")})
    assert stale(run) == {"b": "other() in setting.py changed"}
    write({"setting.py": setting.replace("'ab'", "'abc'")})
    assert stale(run)["a"].startswith("KEY in text.py changed")


def test_going_on_with_an_edit_is_journaled_and_leaves_just_the_earlier_results_stale():
    write({"s.sh": "true"})
    parse = {"action": PARSE}
    run = start(a=parse, b=runs("s.sh"), gate=GATE, c=parse, d=runs("s.sh"), last=GATE)
    write({"text.py": TEXT.replace("text + ", "text * 2 + "), "s.sh": ": edited"})
    run.explain()
    run = go_on(run)
    assert stale(run) == {"a": "clean() in text.py changed", "b": "s.sh changed"}
    notes = {type(fact).__name__: fact for fact in journal(run)}
    assert notes["CodeChanged"].changes == ("clean() in text.py changed",)
    assert list(notes["FilesChanged"].edited) == ["s.sh"]
    write({"text.py": TEXT, "s.sh": "true"})
    assert stale(run) == {"c": "clean() in text.py changed", "d": "s.sh changed"}
    with pytest.raises(hc.HyperchartError, match=r"stale: d: s\.sh changed"):
        run.resume()
    assert stale(run.resume(keep_stale=True)) == {}


def test_what_the_runs_own_actions_changed_is_no_edit():
    write({"t.sh": ": 0"})
    states = {"a": runs("t.sh"), "b": sh("echo : 1 > t.sh"), "c": runs("t.sh"), "d": sh("echo : 2 > t.sh")}
    run = start(**states, gate=GATE)
    assert stale(run) == {}
    assert run.resume().status == "waiting"
    write({"t.sh": ": mine"})
    assert stale(run).keys() >= {"a", "c"}


def test_a_file_that_a_forks_new_folder_lacks_is_no_edit(tmp_path):
    write({"t.sh": ": 0", "other/keep": ""})
    fork = start(a=runs("t.sh"), gate=GATE).fork(workdir=tmp_path / "other")
    assert (stale(fork), fork.resume().status) == ({}, "waiting")
    write({"other/t.sh": ": 1"})
    assert stale(fork) == {"a": "t.sh changed"}


def test_a_script_that_changes_during_a_batch_of_nothing_else_was_edited():
    write({"s.sh": 'test "$K" != 1 || { cp new.txt s.tmp; mv s.tmp s.sh; }', "new.txt": "true"})
    item = {"action": runs("s.sh")["action"] | {"env": {"K": "${{ key() }}"}}}
    run = start(m={"kind": "map", "over": [0, 1, 2, 3], "concurrency": 1, **chain(s=item)})
    assert stale(run) == {"m#0.s": "s.sh changed", "m#1.s": "s.sh changed"}
    listed = [each for fact in journal(run) for each in getattr(fact, "seen", ()) if each.files]
    assert len(listed) == 2


def test_a_hermetic_result_is_reused_only_while_its_files_stand():
    write({"0.txt": "a", "1.txt": "b"})
    item = sh('echo "$K" >> ran', env={"K": "${{ key() }}"}, reads=["${{ key() }}.txt"]) | {"hermetic": True}
    run = start(a=sh("cat next > 1.txt || true"), m={"kind": "map", "over": [0, 1], **chain(s=item)})
    write({"ran": "", "next": "c"})
    run.redo("a")
    assert Path("ran").read_text() == "1\n"


def test_a_redo_in_worktrees_runs_the_file_of_the_users_checkout():
    def git(*args):
        command = ["git", "-c", "user.name=Dev", "-c", "user.email=dev@example.com", *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    write({"work.sh": 'echo old > "$K.txt"'})
    for args in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        git(*args)
    item = {"action": runs("work.sh")["action"] | {"env": {"K": "${{ key() }}"}}}
    run = start(m={"kind": "map", "over": [0, 1], "worktree": True, **chain(s=item)})
    write({"work.sh": 'echo new > "$K.txt"'})
    assert stale(run) == {"m#0.s": "work.sh changed", "m#1.s": "work.sh changed"}
    run = run.redo(stale=True)
    assert (run.status, stale(run)) == ("complete", {})
    assert git("show", "hyperchart/r:0.txt", "hyperchart/r:1.txt") == "new\nnew\n"


def test_a_run_that_recorded_only_sources_is_compared_by_them(monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(versions, "_with_reach", lambda pin, program: pin)
        run = start(a={"action": PARSE}, gate=GATE, b={"action": PARSE}, last=GATE)
    write({"text.py": TEXT.replace("text + ", "text * 2 + ")})
    assert stale(run) == {}
    assert stale(run := go_on(run.resume())) == {}
    write({"steps.py": STEPS.replace("'a'", "'b'")})
    assert stale(run).keys() == {"a", "b"}


def test_a_big_file_is_hashed_again_only_if_it_may_have_changed(tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr(reach, "file_hash", lambda path, _: hashed.append(path) or big.read_text()[0])
    folders, big = Folders(tmp_path, tmp_path, tmp_path), tmp_path / "big"
    big.write_text("a" * 2**20)
    stat = big.stat()
    monkeypatch.setattr(time, "time_ns", lambda: stat.st_ctime_ns)
    assert [folders.scan(["big"]), folders.scan(["big"]), len(hashed)] == [{"big": "a"}, {"big": "a"}, 2]
    monkeypatch.setattr(time, "time_ns", lambda: stat.st_ctime_ns + 10**10)
    assert [folders.scan(["big"]), folders.scan(["big"]), len(hashed)] == [{"big": "a"}, {"big": "a"}, 3]
    (tmp_path / "other").write_text("b" * 2**20)
    os.utime(tmp_path / "other", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    os.replace(tmp_path / "other", big)
    assert folders.scan(["big"]) == {"big": "b"}


def test_a_file_that_several_entries_match_is_hashed_once(tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr(reach, "file_hash", lambda path, _: hashed.append(path) or "h")
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a").touch()
    found = Folders(tmp_path, tmp_path, tmp_path / "home").scan(["d", "d/*", "d/a", "d/**"])
    assert (found, len(hashed)) == ({"d/a": "h"}, 1)


def test_an_agent_depends_on_its_reads_but_for_the_artifacts_of_earlier_steps(project, server, monkeypatch):
    monkeypatch.chdir(project.root)
    server.respond = lambda request: finish("DONE")
    project.define()
    write({"brief.md": "Count."})
    agent = {"kind": "agent", "name": "worker", "task": "Go.", "reads": ["brief.md", "made.txt"]}
    run = start(a=sh("echo 1 > made.txt", artifacts={"made": "made.txt"}), b={"action": agent})
    write({"made.txt": "2"})
    assert (run.status, stale(run)) == ("complete", {})
    write({"brief.md": "Count twice."})
    assert stale(run) == {"b": "brief.md changed"}


def test_after_a_kill_what_a_silent_script_wrote_as_it_began_is_no_edit(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(file_edits, "_LAST_BREATH_S", 30)  # A busy machine may be slow to start it.
    write({"t.sh": ": 0"})
    hangs = sh('test -e once || { sleep 0.05; echo : 1 > "$F"; touch once; sleep 30; }', env={"F": "t.sh"})
    write({"c.json": json.dumps({"id": "c", **chain(a=runs("t.sh"), b=hangs)})})
    with project.start("run", "c.json", "--run-id", "r"):
        project.wait_for_file("once")
    assert stale(hc.open_run("r")) == {}


def test_after_a_kill_only_what_changed_since_is_an_edit(project, monkeypatch):
    monkeypatch.chdir(project.root)
    write({"t.sh": ": 0", "u.sh": ": 0"})
    hangs = sh("test -e once || { touch once; echo waiting; sleep 30; }")
    states = chain(a=runs("t.sh"), b=runs("u.sh"), c=sh('echo : 1 > "$F"', env={"F": "t.sh"}), d=hangs)
    write({"c.json": json.dumps({"id": "c", **states})})
    with project.start("run", "c.json", "--run-id", "r"):
        project.wait_for_file("once")
    run = hc.open_run("r")
    assert stale(run) == {}

    def edited_later():
        write({"u.sh": ": 1"})
        return stale(run)

    assert eventually(edited_later) == {"b": "u.sh changed"}
    write({"u.sh": ": 0"})
    assert (run.resume().status, stale(run)) == ("complete", {})
