"""What `run_id()` and `default=` mean once a run is copied or revised."""

import pytest
from support.documents import ref, until_file
from support.revisions import body, calls, gate, region, script, start, write

import hyperchart as hc

OWN = "out/" + ref("run_id()")


def writes(name, to):
    env = {"FOLDER": OWN, "EARLIER": ref("artifact_of('a', default='none')")}
    code = f'mkdir -p "$FOLDER"; echo "$EARLIER" > "$FOLDER/{name}"'
    return script(name, to, code, env=env, artifacts={name: f"{OWN}/{name}"})


def imported(**where):
    def copy(run):
        run.export("r.zip")
        return hc.import_run("r.zip", run_id="copy", **where)

    return copy


@pytest.mark.parametrize(
    "copy",
    [lambda run: run.fork(run_id="copy"), imported(), imported(workdir=".")],
    ids=["fork", "import", "move"],
)
def test_a_copy_of_a_run_has_its_own_id_from_then_on(project, copy):
    states = {"a": writes("a", "ask"), "ask": gate("b"), "b": writes("b", "done")}
    copied = copy(start(project, **states))
    write(project, **states | {"b": writes("b", "c"), "c": script("c")})
    copied.resume(answers={"ask": "GO"})  # It would refuse the edit if `a` were stale.
    assert calls(project) == ["b", "c"]
    assert project.read("out/copy/b") == "out/r/a\n"
    assert sorted(path.name for path in (project.root / "out/r").iterdir()) == ["a"]
    copied.fork(run_id="third").redo("b")
    assert project.read("out/third/b") == "out/r/a\n"


def test_a_run_that_has_ended_keeps_its_output_under_another_id(project):
    project.write(
        "chart.json", {"id": "c", "initial": "z", "states": {"z": {"kind": "final"}}, "output": OWN}
    )
    run = project.go()
    assert run.output == imported()(run).output == "out/r"


@pytest.mark.parametrize("bound", [False, True])
def test_redo_also_runs_what_read_the_result_from_another_region(project, bound):
    seen = ref("result('p.left.make', 'stdout', default='nothing')")
    make = script("make")
    make["action"]["exit_events"] = {"0": "DONE"}
    made = script("made", code="touch made")
    wait = script("wait", "use", until_file("made"))
    use = script("use", env={"SEEN": ref("input('seen')") if bound else seen})
    if bound:
        wait["transitions"]["DONE"], use["input"] = {"target": "use", "input": {"seen": seen}}, {"seen": {}}
    left = region(make=make | {"transitions": {"DONE": "made"}}, made=made)
    both = {"left": left, "right": region(wait=wait, use=use)}
    run = start(project, p={"kind": "parallel", "states": both, "on_done": "done"})
    run.redo("p.left.made")
    assert calls(project) == ["made"]
    run.redo("p.left.make")
    assert sorted(calls(project)) == ["made", "make", "use"]


def actor(name, **action):
    """It runs one script for each message."""
    states = {
        "idle": {"kind": "receive", "on": {"ASK": name}},
        name: script(name, "answer", **action),
        "answer": {"kind": "reply", "output": "yes", "target": "idle"},
    }
    return {"protocol": {"ASK": {"reply": {}}}, "input": {}, "initial": "idle", "states": states}


@pytest.mark.parametrize("reader", ["action", "actor"])
def test_redo_of_an_actors_work_also_runs_what_read_its_reply_from_another_region(project, reader):
    seen = ref("result('p.left.ask', default='nothing')")
    ask = {"kind": "call", "to": "maker", "event": "ASK", "input": {}, "target": "made"}
    use = script("use", env={"SEEN": seen})
    if reader == "actor":
        use = region(ask=ask | {"to": "user", "target": "done"})
        use |= {"actors": {"user": {"template": "User", "input": seen}}, "on_done": "done"}
    both = {
        "left": region(ask=ask, made=script("made", code="touch made")),
        "right": region(wait=script("wait", "use", until_file("made")), use=use),
    }
    templates = {"Maker": actor("make"), "User": actor("use", env={"SEEN": ref("json(actor_input())")})}
    chart = {"id": "c", "actor_templates": templates, "actors": {"maker": {"template": "Maker"}}}
    project.write("chart.json", chart | body(p={"kind": "parallel", "states": both, "on_done": "done"}))
    run = project.go()
    calls(project)
    run.redo("p.left.made")
    assert calls(project) == ["made"]
    run.redo("@maker.make")
    assert sorted(calls(project)) == ["made", "make", "use"]
