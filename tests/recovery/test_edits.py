"""`explain`, and going on under a chart that has changed."""

import pytest
from support.revisions import FINAL, body, calls, gate, refused, script, start, write

import hyperchart as hc
from hyperchart._machine import facts


def misfits(run):
    return {state.path: state.status for state in run.explain().states if state.status != "compatible"}


def test_an_edit_of_work_not_yet_started_is_adopted_recorded_and_reported(project):
    run = start(project, a=script("a", "ask"), ask=gate("b"), b=script("b"))
    asked = run.gates
    write(project, a=script("a", "ask"), ask=gate("b"), b=script("b2"))
    assert run.explain().compatible
    assert run.resume().gates == asked
    assert [(change.path, change.field) for change in run.plan.adopted] == [("b", "action.args")]
    assert [fact.operation for fact in project.journal(facts.Revised)] == ["edit"]
    run.respond(asked[0], "GO")
    assert calls(project) == ["b2"]


def test_an_answer_uses_the_pinned_chart(project):
    run = start(project, ask=gate("b"), b=script("b"))
    write(project, ask=gate("b"), b=script("b2"))
    run.respond(run.gates[0], "GO")
    assert calls(project) == ["b"]


def test_an_open_gate_whose_prompt_changed_is_asked_anew(project):
    run = start(project, ask=gate())
    [old] = run.gates
    write(project, ask=gate(prompt="Really?"))
    [new] = run.resume().gates
    assert new.prompt == "Really?" and new.seq_id != old.seq_id
    refused(run.respond, old, "GO")


def test_the_edit_of_a_failed_action_needs_no_decision(project):
    run = start(project, a=script("a", "b"), b=script("b", code="false"))
    assert run.resume().status == "failed" and calls(project) == []
    write(project, a=script("a", "b"), b=script("b"))
    assert run.resume().status == "complete" and calls(project) == ["b"]


def test_work_behind_a_new_state_is_skipped_and_runs_again_after_it(project):
    run = start(project, a=script("a", "b"), b=script("b"))
    write(project, a=script("a", "new"), new=script("new", "b"), b=script("b"))
    assert misfits(run) == {"b": "skipped"}
    assert refused(run.resume).code == "CHART_STALE"
    assert run.resume(keep_stale=True).status == "complete" and calls(project) == ["new", "b"]


@pytest.mark.parametrize(
    "edit", [{**gate(), "transitions": {"YES": "b"}}, script("ask", "b")], ids=["no route", "another kind"]
)
def test_a_broken_fact_has_no_override_but_the_pinned_chart_or_a_rewind(project, edit):
    run = start(project, a=script("a", "ask"), ask=gate("b"), b=script("b"))
    run.respond(run.gates[0], "GO")
    write(project, a=script("a", "ask"), ask=edit, b=script("b"))
    assert any(state.status == "broken" and state.path == "ask" for state in run.explain().states)
    assert refused(run.resume, keep_stale=True).code == "CHART_BROKEN"
    assert "hyperchart rewind r --to-compatible" in refused(run.redo, stale=True).message
    assert run.resume(pinned=True).status == "complete"
    calls(project)
    project.run("rewind", "r", "--to-compatible")
    assert run.explain().compatible
    run.resume()
    assert [each.events for each in run.gates] == [("YES",)] or calls(project) == ["ask", "b"]


def test_a_journal_replays_from_its_start_after_several_edits_and_at_each_of_them(project):
    run = start(project, a=script("a", "ask"), ask=gate())
    points = [len(project.journal(object))]
    for name in "bcd":
        write(project, a=script(f"a-{name}", "ask"), ask=gate(name), **{name: script(name)})
        run.resume(keep_stale=True)
        points.append(len(project.journal(object)))
    assert hc.open_run("r").gates == run.gates and calls(project) == []
    for point, expected in zip(points, ([], ["b"], ["c"], ["d"]), strict=True):
        assert run.fork(to=point).resume(pinned=True, answers={"ask": "GO"}).status == "complete"
        assert calls(project) == expected
    run.rewind(to=points[1]).resume(pinned=True, answers={"ask": "GO"})
    assert calls(project) == ["b"]


PYTHON = """
    def work():
        open("calls", "a").write("work\\n")
        return {answer}

    def judge(event):
        return {verdict}
"""
WORK = {
    "action": {"kind": "function", "module": ".steps", "name": "work"},
    "validate": {"kind": "import", "module": ".steps", "name": "judge"},
    "transitions": {"DONE": "done"},
}


def test_source_counts_as_definition_but_comments_and_line_numbers_do_not(project):
    project.write("steps.py", PYTHON.format(answer=1, verdict=True))
    write(project, work=WORK)
    project.run("run", "chart.json")
    project.write("steps.py", "    # Moved down.\n" + PYTHON.format(answer="1  # One.", verdict=True))
    assert project.json("explain", "last")["changes"] == []
    project.write("steps.py", PYTHON.format(answer=2, verdict="1 < 2"))
    [state] = [s for s in project.json("explain", "last", status=1)["states"] if s["status"] == "stale"]
    assert [change["field"] for change in state["changes"]] == ["function", "guard_function"]


@pytest.mark.parametrize("command", ["retry", "resume"])
def test_mending_a_guard_that_broke_does_not_pay_for_the_action_again(project, command):
    project.write("steps.py", PYTHON.format(answer=1, verdict="1 / 0"))
    write(project, work=WORK)
    assert project.json("run", "chart.json", status=1)["error"]["code"] == "GUARD_FAILED"
    project.write("steps.py", PYTHON.format(answer=1, verdict=True))
    project.run(command, "last")
    project.run("explain", "last")
    project.run("redo", "last", "--stale")
    assert calls(project) == ["work"]


def test_a_changed_schema_and_a_pools_size_are_shown(project):
    def chart(pool, kind):
        states = {
            "idle": {"kind": "receive", "on": {"JOB": "work"}},
            "work": script("work", "settle"),
            "settle": {"kind": "reply", "target": "idle"},
        }
        template = {"protocol": {"JOB": {}}, "initial": "idle", "states": states}
        ask = gate()
        ask["action"]["reply"] = {"type": kind}
        send = {"kind": "call", "to": "crew", "event": "JOB", "input": 1, "target": "ask"}
        actors = {"actors": {"crew": {"template": "t", "pool": pool}}, "actor_templates": {"t": template}}
        project.write("chart.json", {"id": "c", **body(send=send, ask=ask), **actors})

    chart(2, "string")
    run = project.go()
    run.respond(run.gates[0], "GO", "yes")
    chart(3, "number")
    shown = {change.field: change.diff for state in run.explain().states for change in state.changes}
    assert shown == {"pool": "- 2\n+ 3", "action.reply.type": "- string\n+ number"}


def test_a_maps_limit_may_change_without_making_anything_stale(project):
    items = {"kind": "map", "over": [1, 2], "on_done": "done", **body(work=script("work"))}
    run = start(project, items=items)
    write(project, items=items | {"concurrency": 1})
    assert run.resume().status == "complete" and calls(project) == []


def test_a_chart_file_that_is_gone_or_invalid_changes_nothing_and_leaves_the_pinned_chart(project):
    run = start(project, ask=gate())
    before = project.journal(object)
    project.write("chart.json", {"id": "c", "initial": "nowhere", "states": {"done": FINAL}})
    refused(run.resume)
    (project.root / "chart.json").unlink()
    assert "--pinned" in refused(run.resume).message
    assert project.journal(object) == before
    assert run.resume(pinned=True).status == "waiting"


CHART = """
    import hyperchart as hc

    @hc.function
    def begin() -> None:
        open("calls", "a").write("first\\n")

    @hc.function
    def end() -> None:
        open("calls", "a").write("second\\n")

    one = hc.state(begin(), transitions={"DONE": "two"})
    two = hc.state(end(), transitions={"DONE": "done"})
    chart = hc.chart(id="flow", initial="one", states={"one": one, "two": two, "done": hc.final()})
"""


def test_a_python_chart_is_read_anew_by_a_process_that_has_run_it(project):
    file = project.write("flow.py", CHART)
    run = hc.run("flow.py", run_id="r")
    file.write_text("# Every line moves.\n" + file.read_text())
    assert run.explain().changes == ()
    file.write_text(file.read_text().replace("second", "later"))
    assert misfits(run) == {"two": "stale"}
    assert run.redo(stale=True).status == "complete" and calls(project) == ["first", "second", "later"]


def test_an_edit_does_not_start_an_interrupted_action_again_if_its_crash_policy_is_to_ask(project):
    write(project, pay=script("pay", code="touch began; sleep 100", on_crash="ask"))
    with project.start("run", "chart.json", "--run-id", "r"):
        project.wait_for_file("began")
    write(project, pay=script("pay2", on_crash="ask"))
    run = hc.open_run("r").resume()
    assert "RETRY" in run.gates[0].events and calls(project) == ["pay"]
    assert run.respond(run.gates[0], "RETRY").redo(stale=True).status == "complete"
    assert calls(project) == ["pay2"]


def listed(over, **more):
    work = script("$K", env={"K": "${{ item() }}"})
    return {"kind": "map", "over": list(over), "on_done": "sum", **body(work=work), **more}


@pytest.mark.parametrize(("over", "again"), [("abcd", ["d"]), ("aXc", ["X"]), ("ab", [])])
def test_editing_a_maps_items_runs_only_those_that_differ_and_what_follows_the_map(project, over, again):
    run = start(project, m=listed("abc"), sum=script("sum"))
    end = len(project.journal(object))
    write(project, m=listed(over), sum=script("sum"))
    assert misfits(run) == {"m": "stale"}
    assert run.redo(stale=True).status == "complete" and calls(project) == [*again, "sum"]
    assert run.explain().compatible
    run.export("r.zip")
    for copy in run.fork(), hc.import_run("r.zip", run_id="moved"):
        assert copy.redo("m.work").status == "complete" and sorted(calls(project)) == sorted([*over, "sum"])
    for command in "status", "log", "cost", "graph":
        project.run(command, "r")
    run.rewind(to=end).redo("m.work", pinned=True)
    assert sorted(calls(project)) == [*"abc", "sum"]


def test_items_that_were_kept_though_stale_are_changed_by_a_later_redo(project):
    run = start(project, m=listed("ab"), sum=script("sum"))
    write(project, m=listed("abc"), sum=script("sum"))
    assert run.resume(keep_stale=True).status == "complete" and calls(project) == []
    assert run.redo(stale=True).status == "complete" and calls(project) == ["c", "sum"]
    assert run.redo(stale=True).status == "complete" and calls(project) == []


@pytest.mark.parametrize("keep", [True, False])
def test_what_followed_a_state_that_was_removed_runs_again_unless_it_is_kept(project, keep):
    run = start(project, a=script("a", "b"), b=script("b", "c"), c=script("c"))
    write(project, a=script("a", "c"), c=script("c"))
    assert misfits(run) == {"b": "skipped"}
    assert (run.resume(keep_stale=True) if keep else run.redo(stale=True)).status == "complete"
    assert calls(project) == ([] if keep else ["c"])


@pytest.mark.parametrize("interrupted", [True, False])
@pytest.mark.parametrize(
    ("rest", "again"),
    [
        ({"new": script("new", "b"), "b": script("b")}, ["new", "b"]),
        ({"renamed": script("b")}, ["b"]),
        ({"b": gate()}, []),
    ],
    ids=["behind a new state", "renamed", "another kind"],
)
def test_any_edit_of_a_failed_or_interrupted_action_is_adopted(project, interrupted, rest, again):
    write(
        project, a=script("a", "b"), b=script("b", code="touch began; sleep 100" if interrupted else "false")
    )
    if interrupted:
        with project.start("run", "chart.json", "--run-id", "r"):
            project.wait_for_file("began")
    else:
        project.go()
    assert calls(project) == ["a", "b"]
    write(project, a=script("a", next(iter(rest))), **rest)
    run = hc.open_run("r")
    assert run.explain().compatible
    assert run.resume().status == ("complete" if again else "waiting") and calls(project) == again


def test_a_pool_of_another_size_keeps_the_work_of_the_workers_that_remain(project):
    def resize(pool):
        work = script("$N", "settle", env={"N": "${{ message_input('JOB') }}"})
        idle, settle = {"kind": "receive", "on": {"JOB": "work"}}, {"kind": "reply", "target": "idle"}
        states = {"idle": idle, "work": work, "settle": settle}
        template = {"protocol": {"JOB": {}}, "initial": "idle", "states": states}
        send = {"kind": "send_batch", "to": "crew", "event": "JOB", "inputs": ["x", "y"], "target": "done"}
        actors = {"actors": {"crew": {"template": "t", "pool": pool}}, "actor_templates": {"t": template}}
        project.write("chart.json", {"id": "c", **body(send=send), **actors})

    resize(2)
    run = project.go()
    calls(project)
    for pool, again in (3, []), (1, ["y"]), (2, []):
        resize(pool)
        assert misfits(run)["@crew"] in ("stale", "skipped")
        assert run.redo(stale=True).status == "complete" and calls(project) == again
        assert run.explain().compatible


def test_an_edit_that_needs_an_argument_that_the_run_lacks_is_refused_until_it_has_a_default(project):
    def needing(**argument):
        args = {"who": {"schema": {"type": "string"}, **argument}}
        project.write("chart.json", {"id": "c", "args": args, **body(ask=gate(prompt="${{ arg('who') }}?"))})

    run = start(project, ask=gate())
    needing()
    assert "'who' is required" in refused(run.resume).message
    needing(default="Ada")
    assert [each.prompt for each in run.resume().gates] == ["Ada?"]


def test_the_edit_of_a_long_list_shows_only_the_items_that_differ(project):
    def over(count):
        return {"kind": "map", "over": list(range(count)), "on_done": "done", **body(work=script("work"))}

    run = start(project, ask=gate("m"), m=over(500))
    write(project, ask=gate("m"), m=over(501))
    assert [change.diff for change in run.explain().changes] == ["  499\n+ 500"]
