"""Runs that share a folder: each action sees its own run's bytes, and only its own work counts."""

import json
import os
import re
import signal
import zipfile
from contextlib import contextmanager
from select import select

import pytest
from support.cli import TIMEOUT_S, Project, eventually
from support.revisions import body, gate, script
from support.services import Postgres, shared

import hyperchart as hc

OUT = {"out": "out.txt"}
WHO = {"WHO": "${{ arg('who') }}"}
HOLD = 'touch "$WHO.in"; until [ ! -e "$WHO.hold" ]; do sleep 0.02; done'


@pytest.fixture(params=["sqlite", "postgres"])
def stored(request, tmp_path):
    return Project(
        tmp_path,
        **({"HYPERCHART_STORE": shared(Postgres).new_address()} if request.param == "postgres" else {}),
    )


def show(code='cat "$IN"', source="${{ artifact_of('write') }}"):
    state = script("show", code=code, env={"IN": source, **WHO})
    state["action"]["exit_events"] = {"0": "DONE"}
    return state


def chart(project, name="chart.json", **states):
    output = {"output": "${{ result('show', 'stdout') }}"} if "show" in states else {}
    project.write(
        name, {"id": "c", "args": {"who": {"schema": {"type": "string"}}}, **body(**states), **output}
    )


def words(who, name="chart.json"):
    return "run", name, "--run-id", who, "--arg", f"who={who}"


@contextmanager
def held(project, who):
    """A run that has got to its `HOLD`, and stays there until `let_go`."""
    project.write(f"{who}.hold", "")
    with project.start(*words(who), "--json") as process:
        project.wait_for_file(f"{who}.in")
        yield process


def let_go(project, who, process):
    (project.root / f"{who}.hold").unlink(missing_ok=True)
    return json.loads(process.communicate(timeout=120)[0])["output"]


def wait_of(project, run):
    return eventually(lambda: project.json("status", run, status=None).get("waits"), f"{run} to wait")[0]


def test_a_second_writer_waits_and_status_says_for_whom(stored):
    write = script("write", "show", f'echo "$WHO" > out.txt; {HOLD}', env=WHO, artifacts=OUT)
    chart(stored, write=write, show=show())
    # On Postgres, each machine or user may have a home of its own.
    other_home = (
        {"HYPERCHART_HOME": str(stored.root.parent / "other")} if "HYPERCHART_STORE" in stored.env else {}
    )
    with held(stored, "north") as north, stored.start(*words("south"), "--json", env=other_home) as south:
        wait = wait_of(stored, "south")
        assert (wait["path"], wait["cause"]) == ("write", "file")
        assert "out.txt is in use by 'write' of the run 'north'" in stored.run("status", "south").stdout
        (active,) = stored.json("status", "south")["active"]
        assert (active["status"], active["waits_for"], active["message"]) == (
            "waiting",
            "file",
            wait["message"],
        )
        assert stored.read("out.txt") == "north\n"
        assert (let_go(stored, "north", north), let_go(stored, "south", south)) == ("north\n", "south\n")


def test_the_live_tree_says_who_has_the_file(project):
    chart(project, write=script("write", code=f'echo "$WHO" > out.txt; {HOLD}', env=WHO, artifacts=OUT))
    screen, terminal = os.openpty()
    how = {"stdout": terminal, "stderr": terminal, "env": {"TERM": "xterm", "COLUMNS": "400"}}
    with held(project, "north") as north, project.start(*words("south"), **how):
        drawn = bytearray()
        row = re.compile(rb"write\S*  waits: \S+out.txt is in use by 'write' of the run 'north'")
        while not row.search(drawn):
            assert select([screen], [], [], TIMEOUT_S)[0] and len(drawn) < 200_000
            drawn += os.read(screen, 65536)
        let_go(project, "north", north)
    os.close(screen), os.close(terminal)


def test_a_killed_holder_frees_its_paths_and_later_goes_on_with_its_own_bytes(stored):
    write = script("write", "show", f'echo "$WHO" > out.txt; {HOLD}', env=WHO, artifacts=OUT)
    chart(stored, write=write, show=show())
    with held(stored, "north") as north, stored.start(*words("south"), "--json") as south:
        wait_of(stored, "south")
        os.kill(north.pid, signal.SIGKILL)
        assert let_go(stored, "south", south) == "south\n"
    (stored.root / "north.hold").unlink()
    assert stored.json("resume", "north")["output"] == "north\n"


def test_readers_of_equal_bytes_share_a_path_and_keep_a_writer_out(project):
    write = script("write", "ask", 'echo "${WHO%?}" > out.txt', env=WHO, artifacts=OUT)
    chart(project, write=write, ask=gate("show"), show=show(f'{HOLD}; cat "$IN"'))
    for who in ("a1", "a2"):
        project.run(*words(who), status=3)
        project.write(f"{who}.hold", "")
    answer = "--answer", "ask=GO", "--json"
    with project.start("resume", "a1", *answer) as one, project.start("resume", "a2", *answer) as two:
        project.wait_for_file("a1.in")
        project.wait_for_file("a2.in")
        with project.start(*words("b1"), *answer) as third:
            assert "'show' of the run 'a" in wait_of(project, "b1")["message"]
            outputs = [let_go(project, *pair) for pair in (("a1", one), ("a2", two), ("b1", third))]
    assert outputs == ["a\n", "a\n", "b\n"]


def test_many_runs_that_want_two_paths_in_either_order_all_end_with_their_own_bytes(stored):
    code = 'echo "$WHO" > x; sleep 0.05; echo "$WHO" > y'
    for name, order in (("xy.json", "xy"), ("yx.json", "yx")):
        write = script("write", "show", code, env=WHO, artifacts={each: f"./{each}" for each in order})
        state = show('cat "$IN" "$Y"', "${{ artifact_of('write', 'x') }}")
        state["action"]["env"]["Y"] = "${{ artifact_of('write', 'y') }}"
        chart(stored, name, write=write, show=state)
    stored.write(
        "all.py",
        """
        import asyncio, hyperchart as hc

        async def main():
            runs = [hc.run_async(("xy.json", "yx.json")[n % 2], {"who": str(n)}) for n in range(8)]
            assert [run.output for run in await asyncio.gather(*runs)] == [f"{n}\\n{n}\\n" for n in range(8)]

        asyncio.run(main())
        """,
    )
    chart(stored, write=script("all", code="python all.py"))
    stored.run(*words("all"))


def test_an_edit_in_place_goes_on_from_its_own_runs_bytes(project):
    write = script("write", "ask", 'echo "$WHO" > out.txt', env=WHO, artifacts=OUT)
    more = script("more", "show", "echo more >> out.txt", artifacts=OUT)
    wait = {
        "action": {"kind": "script", "command": "sh", "args": ["-c", HOLD], "env": WHO},
        "transitions": {"DONE": "more"},
    }
    chart(project, write=write, ask=wait, more=more, show=show(source="${{ artifact_of('more') }}"))
    with held(project, "north") as north:
        assert project.json(*words("south"))["output"] == "south\nmore\n"
        assert let_go(project, "north", north) == "north\nmore\n"


@pytest.mark.parametrize("kind", ["script", "function"])
def test_a_run_that_an_action_starts_may_write_that_actions_artifact(project, kind):
    chart(project, "inner.json", write=script("write", code='echo "$WHO" > out.txt', env=WHO, artifacts=OUT))
    command = f"hyperchart {' '.join(words('inner', 'inner.json'))}"
    outer = script("write", "show", command, artifacts=OUT)
    if kind == "function":
        project.write("steps.py", f"import os\ndef go(): assert not os.system({command!r})")
        outer["action"] = {"kind": "function", "module": "./steps.py", "name": "go", "artifacts": OUT}
    chart(project, write=outer, show=show())
    assert project.json(*words("outer"))["output"] == "inner\n"


def test_runs_whose_actions_start_runs_that_want_each_others_paths_do_not_wait_for_ever(project):
    named = {"out": "${{ arg('who') }}.txt"}
    chart(
        project, "inner.json", write=script("write", code='echo inner > "$WHO.txt"', env=WHO, artifacts=named)
    )
    inner = "hyperchart run inner.json --arg who=$(echo $WHO | tr ab ba) >> inner.log"
    code = f'{HOLD}; {inner}; echo x > "$WHO.txt"'
    chart(project, write=script("write", code=code, env=WHO, artifacts=named))
    with held(project, "a") as a, held(project, "b") as b:
        (project.root / "a.hold").unlink()
        let_go(project, "b", b), let_go(project, "a", a)
    assert project.read("inner.log").count("ARTIFACT_DEADLOCK") == 1


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("${{ join_artifact_of('each.write') }}", 'cat $(echo "$IN" | tr "[],\\"" " ")'),
        ("list: ${{ json(join_artifact_of('each.write')) }}", 'cat $(echo "${IN#*:}" | tr "[],\\"" " ")'),
    ],
)
def test_a_reader_of_several_versions_of_one_path_gets_copies(project, source, code):
    item = script("write", code='echo "$N" > out.txt; sleep 0.05', env={"N": "${{ item() }}"}, artifacts=OUT)
    each = {"kind": "map", "over": ["one", "two", "one"], "on_done": "show", **body(write=item)}
    chart(project, each=each, show=show(code, source))
    assert project.json(*words("r"))["output"] == "one\ntwo\none\n"
    assert not list(project.root.glob(".hyperchart-*"))


def test_a_guard_can_compare_the_claim_with_the_version_before_it(project):
    env = {"OLD": "${{ artifact_of('write') }}", "NEW": "${{ artifact_of('more') }}"}
    guard = script("guard", code='cat "$OLD" "$NEW" out.txt > seen', env=env)["action"]
    more = script("more", code="echo new > out.txt", artifacts=OUT, validate=guard)
    chart(project, write=script("write", "more", "echo old > out.txt", artifacts=OUT), more=more)
    project.run(*words("r"))
    assert project.read("seen") == "old\nnew\nnew\n"


@pytest.mark.parametrize(
    ("code", "declared", "status"),
    [
        ("true", "out.txt", 1),
        ("cat out.txt", {"path": "out.txt", "unchanged": False}, 1),
        ("true", {"path": "out.txt", "unchanged": True}, 0),
        ("echo north > out.txt", "out.txt", 0),
        ("cp -p out.txt copy; cp -p copy out.txt", "out.txt", 0),
    ],
)
def test_a_file_that_the_action_only_found_is_not_its_artifact(project, code, declared, status):
    project.write("out.txt", "north\n")
    chart(project, write=script("write", code=code, artifacts={"out": declared}))
    error = project.json(*words("south"), status=status)["error"]
    assert not status or (error["code"] == "MISSING_ARTIFACT" and "unchanged: true" in error["message"])


def test_a_later_state_may_leave_its_runs_file_alone_but_an_item_cannot_claim_anothers(project):
    item = script(
        "write",
        code='[ "$N" = idle ] || echo "$N" > item.txt',
        env={"N": "${{ item() }}"},
        artifacts={"out": "item.txt"},
    )
    each = {"kind": "map", "over": ["busy", "idle"], "concurrency": 1, "on_done": "done", **body(write=item)}
    write = script("write", "check", "echo mine > out.txt", artifacts=OUT)
    chart(project, write=write, check=script("check", "each", artifacts=OUT), each=each)
    error = project.json(*words("r"), status=1)["error"]
    assert (error["code"], error["path"]) == ("MISSING_ARTIFACT", "each#1.write")


def test_an_archive_holds_the_users_original_but_not_what_another_run_left(project):
    project.write("doc.txt", "original\n")
    code = 'echo "invoice of $WHO" > out.txt; echo more >> doc.txt'
    chart(project, write=script("write", code=code, env=WHO, artifacts={**OUT, "doc": "doc.txt"}))
    project.run(*words("north"))
    project.run(*words("south"))
    project.run("export", "south", "south.zip")
    with zipfile.ZipFile(project.root / "south.zip") as archive:
        blobs = {archive.read(name) for name in archive.namelist() if name.startswith("blobs/")}
    assert blobs == {b"invoice of south\n", b"original\nmore\n", b"original\nmore\nmore\n"}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("notes/${{ arg('who') }}", "../chart.json"),
        ("notes/${{ arg('who') }}/x", ".."),
        ("notes/.${{ arg('who') }}", "./x"),
        ("notes/..${{ arg('who') }}", "/x"),
        ("${{ arg('who') }}", "{root}/x"),
        ("${{ arg('who') }}{root}/x", ""),
        ("${{ arg('who') }}", ".git/config"),
        ("sub/${{ arg('who') }}", ".GIT"),
        ("${{ arg('who') }}", "link/HEAD"),
        ("${{ arg('who') }}", "store/journal.db"),
        ("sub/${{ arg('who') }}", ".hyperchart/x"),
    ],
)
def test_a_value_cannot_take_a_path_where_the_chart_did_not_mean(project, template, value, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.root / "store"))
    project.write(".git/HEAD", "")
    (project.root / "link").symlink_to(".git")
    declared = {"out": template.replace("{root}", str(project.root))}
    chart(project, write=script("write", artifacts=declared))
    run = hc.run("chart.json", {"who": value.format(root=project.root)})
    assert run.error.code == "INVALID_ARTIFACT_PATH" and not (project.root / "calls").exists()


@pytest.mark.parametrize(("value", "status"), [("../x", 1), ("v1..2", 0)])
@pytest.mark.parametrize("declarer", ["action", "guard"])
def test_a_simulation_refuses_the_paths_that_a_run_refuses(project, declarer, value, status):
    named = script("write", code='echo x > "$WHO"', env=WHO, artifacts={"out": "${{ arg('who') }}"})
    chart(
        project, write=named if declarer == "action" else script("write", validate=named["action"], retries=0)
    )
    project.write("scenario.json", {"args": {"who": value}})
    real = project.json("run", "chart.json", "--arg", f"who={value}", status=status)
    dry = project.json("simulate", "chart.json", "--scenario", "scenario.json", status=status)
    assert not status or (real["error"]["code"] in str(dry["error"]) and "is refused" in str(dry["error"]))


def test_dots_and_folders_that_go_nowhere_else_are_kept(project):
    declared = {"out": "a/../${{ arg('who') }}"}
    chart(project, write=script("write", code='echo x > "$WHO"', env=WHO, artifacts=declared))
    project.run("run", "chart.json", "--arg", "who=deep/er/v1..2.txt")
    assert project.read("deep/er/v1..2.txt") == "x\n"


def test_saving_a_file_makes_no_second_home(project):
    del project.env["HYPERCHART_HOME"]
    sub = project.write("sub/keep", "").parent
    project.write(".git/HEAD", "")
    write = script("write", "spoil", "echo pinned > out.txt", artifacts=OUT)
    chart(project, write=write, spoil=script("spoil", "show", "echo mine > out.txt"), show=show())
    assert project.json(*words("r", "../chart.json"), cwd=sub)["output"] == "pinned\n"
    assert not (sub / ".hyperchart").exists()
    project.run("delete", "r", "--yes", cwd=sub)
    assert [file.read_text() for file in project.home.glob("saved/*/*/out.txt")] == ["mine\n"]
