import json

import pytest
from support.cli import Project
from support.documents import chart, each, function, gate, ref, sh


def test_a_reply_is_the_same_with_and_without_a_restart(project):
    project.write(
        "steps.py",
        """
        from pathlib import Path
        def odd(text): return {"t": (1, 2), "d": {1: "x"}, "p": Path("a/b"), "n": 2**70, "s": text}
        def show(value): return ascii(value)
        """,
    )
    read = {"value": ref("result('odd')")}
    states = {
        "odd": function("odd", "before", {"text": ref("arg('text')")}),
        "before": function("show", "ask", read),
        "ask": gate(routes={"YES": "after"}),
        "after": function("show", "done", read),
    }
    project.write("c.json", chart(states, output=[ref("result('before')"), ref("result('after')")]))
    text = "a\0b\ud800"
    (asked,) = project.json("run", "c.json", "--args-json", json.dumps({"text": text}), status=3)["gates"]
    expected = ascii({"t": [1, 2], "d": {"1": "x"}, "p": "a/b", "n": 2**70, "s": text})
    assert project.json("respond", "last", asked["seq_id"], "YES")["output"] == [expected, expected]


def test_a_reply_of_50_megabytes_is_refused_once_with_its_state_and_size(project):
    project.write("steps.py", "def fat():\n    print(file=open('calls', 'a'))\n    return 'x' * 50_000_000")
    project.write("c.json", chart({"fat": function("fat", backoff={"attempts": 3, "initial_ms": 1})}))
    error = project.json("run", "c.json", status=1)["error"]
    assert (error["code"], error["path"]) == ("REPLY_TOO_LARGE", "fat") and "50,000,00" in error["message"]
    assert project.read("calls") == "\n"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("size", [300, pytest.param(5000, marks=pytest.mark.slow)])
def test_a_map_of_scripts_needs_no_concurrency_and_its_join_arrives_whole(project, size):
    path = f"out/{'p' * 30}-{ref('key()')}"
    write = sh('touch "$OUT"', env={"OUT": path}, action={"artifacts": {"f": path}})
    count = sh("cat > joined", action={"stdin": ref("json(join_artifact_of('m.write'))")})
    project.write("c.json", chart({"m": each(list(range(size)), {"write": write}, "count"), "count": count}))
    project.run("run", "c.json", timeout_s=800)
    assert len(json.loads(project.read("joined"))) == size


def test_a_folder_with_spaces_and_accents_changes_nothing(tmp_path):
    project = Project(tmp_path / "mes données #1 100% ?")
    project.write("steps.py", "def read(file): return file.read_text(encoding='utf-8')")
    states = {
        "write": sh("echo été > 'à b.txt'", "ask", action={"artifacts": {"f": "à b.txt"}}),
        "ask": gate(routes={"YES": "read"}),
        "read": function("read", args={"file": ref("artifact_of('write')")}),
    }
    project.write("été.json", chart(states, output=ref("result('read')")))
    project.run("run", "été.json", status=3)
    assert project.json("resume", "last", "--answer", "ask=YES")["output"] == "été\n"


def test_a_misspelt_argument_is_pointed_out(project):
    project.write("c.json", chart({"s": sh("true")}, args={"topic": {"schema": {}, "default": "tea"}}))
    noted = project.run("run", "c.json", "--arg", "topc=x", "--arg", "other=y").stderr
    assert "'topc'; did you mean 'topic'?" in noted and "other" not in noted
