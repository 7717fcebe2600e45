"""Choices under edits, retries, redos and rewinds, through the real runtime and store."""

import pytest
from support.checking import ref
from support.conditions import choice, when
from support.embedding import on_a_loop, until
from support.revisions import LOST, body, calls, gate, refused, region, script, start, write

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._machine.evaluator import Evaluator


def misfits(run):
    return {state.path: state.status for state in run.explain().states if state.status != "compatible"}


def chosen(project):
    return [(fact.path, fact.target) for fact in project.journal(facts.Chosen)]


def rounds(route, **more):
    return {"a": script("a", "b"), "b": script("b", route), "ask": gate(), **more}


def giving(name, to, output):
    return script(name, to, f"""echo '{{"type": "DONE", "output": '{output}'}}'""")


TWICE = [when("visit() < 2", "a"), "ask"]


@pytest.mark.parametrize(
    "route",
    [
        [when("visit() == 1", "a"), "ask"],
        [when("visit() > 1", "ask"), "a"],
        [when("visit() > 7", "done"), *TWICE],
        [when("visit() > 7", "a") | {"input": {}}, *TWICE],
        "size",
        [when("visit() > 7", "done"), "size"],
    ],
)
def test_an_edit_that_changes_no_past_choice_is_adopted(project, monkeypatch, route):
    run = start(project, **rounds(TWICE))
    asked, size = run.gates, {"size": choice(when("visit('b') < 2", "a"), "ask")}
    write(project, **rounds(route, **size))
    assert run.explain().compatible and run.resume().gates == asked and calls(project) == []
    monkeypatch.delattr(Evaluator, "condition")
    assert hc.open_run(run.id).respond(asked[0], "GO").status == "complete"


def test_a_condition_that_is_added_to_a_route_already_taken_needs_no_decision(project, monkeypatch):
    run = start(project, **rounds("ask"))
    asked, plain = run.gates, len(project.journal(facts.Fact))
    edited = rounds([when("visit() > 5", "done"), "ask"])
    write(project, first=choice(when("1 < 2", "a"), "done"), **edited)
    assert run.resume().gates == asked and calls(project) == []
    assert [(change.path, change.field) for change in run.plan.adopted if change.path == "b"][-1] == (
        "b",
        "transitions.DONE",
    )
    with monkeypatch.context() as patched:
        patched.delattr(Evaluator, "condition")
        assert [each.prompt for each in run.fork(run_id="other").resume().gates] == ["Go on?"]
        assert project.run("log", run.id).returncode == project.run("cost", run.id).returncode == 0
    assert run.redo("b").gates and calls(project) == ["b"] and chosen(project) == [("b", "ask")]
    run.rewind(to=plain)
    assert run.resume(pinned=True).gates and calls(project) == []


@pytest.mark.parametrize("how", ["redo", "keep"])
def test_an_edit_that_changes_a_past_choice_is_a_changed_route(project, how):
    run = start(project, **rounds(TWICE))
    write(project, **rounds([when("visit() < 3", "a"), "ask"]))
    explained = {state.path: state for state in run.explain().states if state.status != "compatible"}
    assert {path: state.status for path, state in explained.items()} == {"b": "skipped", "ask": "skipped"}
    assert explained["b"].reason == "it chose 'ask', and leads to 'a' now"
    assert [change.diff for change in explained["b"].changes] == [
        "- if visit() < 2: a\n+ if visit() < 3: a\n  else: ask"
    ]
    assert refused(run.resume).code == "CHART_STALE"
    assert (run.redo(stale=True) if how == "redo" else run.resume(keep_stale=True)).gates
    assert calls(project) == ["a", "b"] and run.explain().compatible
    assert chosen(project)[-2:] == [("b", "a"), ("b", "ask")]


@pytest.mark.parametrize("route", ["done", [when("visit() > 5", "lost"), "done"]])
def test_a_changed_choice_that_led_to_a_final_is_noticed(project, route):
    run = start(project, a=script("a", [when("visit() > 0", "lost"), "done"]), lost=LOST)
    write(project, a=script("a", route), lost=LOST)
    assert misfits(run) == {"a": "skipped"}
    assert run.redo(stale=True).status == "complete" and calls(project) == []


def test_a_condition_that_cannot_be_worked_out_on_the_past_is_broken(project):
    run = start(project, **rounds(TWICE))
    write(project, **rounds([when("1 / (visit() - 1) > 0", "a"), "ask"]))
    assert refused(run.resume, keep_stale=True).code == "CHART_BROKEN"


@pytest.mark.parametrize("before", ["b", [when("1 > 0", "b"), "done"]])
def test_a_condition_may_read_what_an_edited_action_has_yet_to_give(project, before):
    run = start(project, a=script("a", before), b=script("b"))
    write(project, a=giving("a", [when("event() > 1", "b"), "done"], 2), b=script("b"))
    assert run.redo(stale=True).status == "complete" and calls(project) == ["a", "b"]


@pytest.mark.parametrize(
    ("condition", "found"), [("1 > 0", {}), ("1 < 0", {"a": "skipped", "size": "skipped"})]
)
def test_a_choice_state_that_is_removed_is_judged_by_where_it_led(project, condition, found):
    size = choice(when("1 > 0", "lost"), "done")
    run = start(project, a=script("a", [when("1 > 0", "size"), "done"]), size=size, lost=LOST)
    write(project, a=script("a", [when(condition, "lost"), "done"]), lost=LOST)
    assert misfits(run) == found


def test_a_new_condition_after_a_map_reads_the_items_as_they_are_edited(project):
    def states(over, on_done):
        each = {
            "kind": "map",
            "over": over,
            "concurrency": 1,
            "on_done": on_done,
            **body(w=giving("w", "done", 1)),
        }
        return {"each": each, "few": script("few"), "many": script("many")}

    run = start(project, **states({"x": 1, "y": 2}, "many"))
    write(project, **states({"y": 2}, [when("len(join_result_of('each.w')) > 1", "many"), "few"]))
    assert run.redo(stale=True).status == "complete" and calls(project) == ["few"]


@pytest.mark.parametrize(
    ("route", "status"),
    [([when("visit() == 1", "a"), "ask"], "waiting"), ([when("visit() < 1", "a"), "ask"], "stopped")],
)
@on_a_loop
async def test_a_deploy_goes_on_unless_a_changed_choice_would_set_finished_work_aside(project, route, status):
    write(project, **rounds(TWICE))
    async with hc.Runtime(["chart.json"]) as runtime:
        await (await runtime.start("c", run_id="r")).wait()
    write(project, **rounds(route))
    calls(project)
    async with hc.Runtime(["chart.json"]) as runtime:
        await until(lambda: project.journal(facts.Revised) or project.journal(facts.Stopped))
        assert (await (await runtime.get("r")).wait()).status == status and calls(project) == []


def failing(place, value):
    """A chart that works `value` out after `a`, and then runs `b`."""
    takes, inner = script("b", input={"x": {}}), {"id": "inner", "args": {"x": {}}, **body(b=script("b"))}
    binds = {"target": "b", "input": {"x": ref(value)}}
    return {
        "condition": {"a": script("a", [when(f"{value} > 0", "b"), "done"]), "b": script("b")},
        "choice": {"a": script("a", "c"), "c": choice(when(f"{value} > 0", "b"), "done"), "b": script("b")},
        "binding": {"a": script("a", binds), "b": takes},
        "chosen binding": {"a": script("a", [binds | {"if": ref("1 > 0")}, "done"]), "b": takes},
        "on_error": {"a": script("a", code="false", on_error=binds), "b": takes},
        "guarded": {"a": script("a", binds, validate={"kind": "script", "command": "true"}), "b": takes},
        "env": {"a": script("a", "b"), "b": script("b", env={"X": ref(value)})},
        "arguments": {
            "a": script("a", "s"),
            "s": {"kind": "subchart", "chart": inner, "args": {"x": ref(value)}, "on_done": "done"},
        },
        "join": {
            "p": {"kind": "parallel", "states": {"l": region(a=script("a"))}, "on_done": binds},
            "b": takes,
        },
    }[place]


@pytest.mark.parametrize(
    "place",
    ["condition", "choice", "binding", "chosen binding", "on_error", "guarded", "env", "arguments", "join"],
)
def test_after_a_failed_expression_is_mended_retry_repeats_no_action(project, place):
    run = start(project, **failing(place, "1 / len('')"))
    assert run.error.code == "EXPRESSION_FAILED"
    assert run.retry().error.code == "EXPRESSION_FAILED" and calls(project) == []
    write(project, **failing(place, "1 / len('x')"))
    assert run.explain().compatible
    assert run.retry().status == "complete" and calls(project) == ["b"]
    assert hc.open_run(run.id).status == "complete"


def test_redoing_a_state_makes_its_choice_anew_and_redoing_a_choice_keeps_what_came_before(project):
    project.write("n", "1")
    size = choice(when("result('a') > 1", "big"), "small")
    run = start(
        project, a=giving("a", "size", "$(cat n)"), size=size, big=script("big"), small=script("small")
    )
    project.write("n", "2")
    assert run.redo("size").status == "complete" and calls(project) == ["small"]
    assert run.redo("a").status == "complete" and calls(project) == ["a", "big"]
