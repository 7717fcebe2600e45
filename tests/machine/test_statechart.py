"""Entering, leaving and joining, and what a state reads. Each move is made by hand."""

import pytest
from support.checking import FAILED, chart, compound, fan_out, parallel, ref, region, step, subchart
from support.world import Bench

from hyperchart._machine import facts
from hyperchart._machine.decisions import ending
from hyperchart._machine.effects import Failure, Verdict

BROKEN = Failure("SCRIPT_FAILED", "exit status 2", "error")
GUARD = {"kind": "script", "command": "true"}


def start(states, args=None, **fields):
    return Bench(chart(states, **fields), args).settle()


def read_by(bench, path):
    return bench.work(path).request.env["VALUE"]


def agent(to="done", /, **fields):
    return step(to, **fields) | {"action": {"kind": "agent", "name": "writer"}}


def test_the_nearest_handler_takes_an_event():
    inner = compound(
        {"work": step({"NEAR": "done"})}, on_done="near", transitions={"NEAR": "far", "FAR": "far"}
    )
    for event, reached in ("NEAR", "near"), ("FAR", "far"):
        bench = start({"box": inner, "near": step(), "far": step()})
        assert bench.finish("box.work", event).active == [reached]


def test_an_event_that_nothing_handles_fails_the_run():
    error = start({"work": step()}).finish("work", "MAYBE").run.ended.error
    assert (error.code, error.path) == ("UNHANDLED_EVENT", "work")
    assert "MAYBE" in error.message


def test_a_failure_ends_the_run_at_once_and_a_later_result_is_dropped():
    bench = start({"both": parallel({"a": region({"x": step()}), "b": region({"y": step()})})})
    bench.finish("both.a.x", BROKEN).finish("both.b.y")
    assert [type(fact) for fact in bench.journal[-2:]] == [facts.Failed, facts.RunEnded]
    assert bench.run.ended.error == facts.Fault(
        code="SCRIPT_FAILED", path="both.a.x", message="exit status 2"
    )


def test_a_parallel_joins_when_its_last_region_ends():
    both = parallel({"a": region({"x": step()}), "b": region({"y": step()})}, on_done="next")
    bench = start({"both": both, "next": step(reads="result('both.b.y')")})
    assert bench.finish("both.b.y", output=7).active == ["both.a.x"]
    assert read_by(bench.finish("both.a.x"), "next") == "7"


def test_a_transition_of_a_parallel_to_itself_cancels_and_restarts_its_regions():
    regions = {name: region({"work": step()}) for name in "abc"}
    bench = start({"all": parallel(regions, transitions={"AGAIN": "all"})})
    bench.finish("all.c.work").finish("all.a.work", "AGAIN")
    assert bench.cancelled == ["all.b.work"]
    assert {work.path: work.visit for work in bench.working.values()} == {
        f"all.{name}.work": 2 for name in "abc"
    }


def test_a_transition_of_a_region_to_itself_leaves_the_others_alone():
    regions = {"a": region({"x": step()}, transitions={"AGAIN": "a"}), "b": region({"y": step()})}
    bench = start({"both": parallel(regions)}).finish("both.a.x", "AGAIN")
    assert (bench.work("both.a.x").visit, bench.work("both.b.y").visit, bench.cancelled) == (2, 1, [])


@pytest.mark.parametrize(("on_done", "outcome"), [("done", "failed"), ("tidy", "complete")])
def test_a_failed_region_fails_the_run_only_if_the_join_leads_straight_to_its_end(on_done, outcome):
    regions = {"a": region({"x": step("bad"), "bad": FAILED}), "b": region({"y": step()})}
    bench = start({"both": parallel(regions, on_done), "tidy": step()}).finish("both.a.x").finish("both.b.y")
    if bench.active:
        bench.finish("tidy")
    assert bench.run.ended.outcome == outcome
    assert outcome == "complete" or bench.run.ended.error.path == "both.a.bad"


def test_a_failed_instance_is_a_failed_item_and_no_failed_run():
    each = fan_out({"work": step({"DONE": "done", "BAD": "bad"}), "bad": FAILED})
    bench = start({"each": each}, {"items": [1, 2]}).finish("each#0.work", "BAD").finish("each#1.work")
    assert bench.run.ended.outcome == "complete"
    assert list(bench.run.failed_items) == ["each#0"]
    assert "BAD" in bench.run.failed_items["each#0"].message


def test_an_instance_keeps_its_slot_from_admission_to_its_final():
    each = fan_out({"first": step("second", validate=GUARD), "second": step()}, concurrency=1)
    bench = start({"each": each}, {"items": [1, 2]})
    for outcome in "DONE", Verdict(False), "DONE", Verdict(True):
        assert bench.active == ["each#0.first"]
        bench.finish("each#0.first", outcome)
    assert bench.active == ["each#0.second"]
    assert bench.finish("each#0.second").active == ["each#1.first"]


def test_an_outer_limit_holds_for_the_maps_inside():
    inner = fan_out({"work": step()}, over=ref("item('outer')"))
    bench = start({"outer": fan_out({"inner": inner}, concurrency=1)}, {"items": [[1, 2], [3]]})
    assert bench.active == ["outer#0.inner#0.work", "outer#0.inner#1.work"]
    assert bench.finish("outer#0.inner#0.work").active == ["outer#0.inner#1.work"]
    assert bench.finish("outer#0.inner#1.work").active == ["outer#1.inner#0.work"]


def test_the_instances_that_had_slots_have_them_after_a_crash():
    bench = start({"each": fan_out({"a": step("b"), "b": step()}, concurrency=2)}, {"items": [0, 1, 2, 3]})
    bench.finish("each#1.a").finish("each#1.b").finish("each#2.a").crash()
    assert bench.settle().active == ["each#0.a", "each#2.b"]


def test_leaving_a_map_starts_none_of_the_instances_that_waited():
    each = fan_out({"work": step()}, concurrency=2, transitions={"FOUND": "done"})
    bench = start({"each": each}, {"items": [0, 1, 2, 3]}).finish("each#1.work", "FOUND")
    assert (len(bench.started), bench.cancelled) == (2, ["each#0.work"])
    assert bench.run.ended.outcome == "complete"


@pytest.mark.parametrize("items", [3, None, "abc", {"a b": 1}])
def test_a_map_needs_a_list_or_a_record_with_plain_keys(items):
    error = start({"each": fan_out({"work": step()})}, {"items": items}).run.ended.error
    assert (error.code, error.path) == ("INVALID_MAP_ITEMS", "each")


def test_joined_results_are_in_key_order():
    states = {"each": fan_out({"work": step()}, "sum"), "sum": step(reads="join_result_of('each.work', 'n')")}
    bench = start(states, {"items": {"z": 0, "a": 0}})
    bench.finish("each#a.work", output={"n": 2}).finish("each#z.work", output={"n": 1})
    assert read_by(bench, "sum") == "[1,2]"


def test_skip_missing_leaves_out_what_was_not_accepted_and_failed_items():
    writes = {"artifacts": {"file": ref("key()") + ".txt"}}
    work = step({"DONE": "done", "BAD": "bad"}, action=writes, on_error="done")
    reads = [
        "join_result_of('each.work', skip_missing=True)",
        "join_artifact_of('each.work', skip_missing=True)",
    ]
    output = [*map(ref, reads), ref("failed_items('each')")]
    bench = start({"each": fan_out({"work": work, "bad": FAILED})}, {"items": [0, 1, 2]}, output=output)
    bench.finish("each#0.work", BROKEN).finish("each#1.work", "BAD", "b").finish("each#2.work", "DONE", "c")
    results, files, lost = ending(bench.run).output
    assert (results, files, [item["key"] for item in lost]) == (["c"], ["2.txt"], ["1"])


def test_an_input_lasts_one_visit():
    routes = {"BIND": {"target": "work", "input": {"n": ref("event()")}}, "PLAIN": "work", "DONE": "done"}
    bench = start({"work": step(routes, reads="input('n')", input={"n": {"type": "integer", "default": 0}})})
    assert read_by(bench, "work") == "0"
    assert read_by(bench.finish("work", "BIND", 5), "work") == "5"
    assert read_by(bench.finish("work", "PLAIN", 6), "work") == "0"


def test_a_bound_input_that_breaks_its_schema_fails_the_run():
    routes = {"DONE": {"target": "use", "input": {"n": ref("event()")}}}
    bench = start({"make": step(routes), "use": step(input={"n": {"type": "integer"}})})
    assert bench.finish("make", output="five").run.ended.error.code == "INVALID_INPUT"
    assert [work.path for work in bench.started] == ["make"]


def test_a_reply_is_kept_as_given_and_an_absent_field_reads_as_its_default():
    reply = {"type": "object", "properties": {"tone": {"type": "string", "default": "dry"}}}
    bench = start({"ask": step("use", action={"reply": reply}), "use": step(reads="result('ask', 'tone')")})
    assert read_by(bench.finish("ask", output={}), "use") == '"dry"'
    assert bench.facts(facts.ActionCompleted)[0].output == {}


def test_an_absent_field_with_no_default_fails_before_the_reader_starts():
    bench = start({"ask": step("use"), "use": step(reads="result('ask', 'tone')")}).finish("ask", output={})
    assert (bench.run.ended.error.code, bench.run.ended.error.path, len(bench.started)) == (
        "MISSING_VALUE",
        "use",
        1,
    )


def test_only_an_argument_with_a_schema_gets_its_default():
    args = {"typed": {"schema": {"type": "integer"}, "default": 3}, "hinted": {"default": 4}}
    assert Bench(chart({"work": step()}, args=args)).args == {"typed": 3}


def test_a_rejection_spends_a_retry_and_the_budget_is_per_visit():
    bench = start({"work": agent({"AGAIN": "work", "DONE": "done"}, validate=GUARD, retries=1)})
    for verdict in Verdict(False, "thin"), Verdict(True), Verdict(False, "long"):
        bench.finish("work", "AGAIN").finish("work", verdict)
    again = bench.work("work")
    assert (again.visit, again.attempt, again.message) == (2, 2, "long")
    error = bench.finish("work").finish("work", Verdict(False, "still long")).run.ended.error
    assert (error.code, error.message) == ("RETRIES_EXHAUSTED", "rejected 2 times: still long")


@pytest.mark.parametrize(("policy", "continues"), [("resume", 2), ("restart", None)])
def test_on_reject_says_whether_the_conversation_goes_on(policy, continues):
    bench = start({"work": agent(validate=GUARD, on_reject=policy)})
    assert bench.finish("work").finish("work", Verdict(False)).work("work").continues == continues


def test_an_import_guard_is_given_its_arguments():
    guard = {"kind": "import", "module": "rules", "name": "fits", "args": {"limit": ref("arg('limit')")}}
    bench = start({"work": step(validate=guard)}, {"limit": 9}).finish("work", output="text")
    assert (bench.work("work").request.args, bench.work("work").claim.output) == ({"limit": 9}, "text")


@pytest.mark.parametrize(
    ("outcomes", "code"),
    [
        ([BROKEN], "SCRIPT_FAILED"),
        (["DONE", Verdict(False)], "RETRIES_EXHAUSTED"),
        (["DONE", BROKEN], "SCRIPT_FAILED"),
    ],
)
def test_on_error_takes_the_place_of_failing(outcomes, code):
    on_error = {"target": "tell", "input": {"why": ref("event('code')")}}
    tell = step(input={"why": {"type": "string"}}, reads="input('why')")
    bench = start({"work": step(validate=GUARD, retries=0, on_error=on_error), "tell": tell})
    for outcome in outcomes:
        bench.finish("work", outcome)
    assert read_by(bench, "tell") == f'"{code}"'


def test_nobody_can_claim_on_error():
    bench = start({"ask": step(on_error="done") | {"action": {"kind": "user", "prompt": "Well?"}}})
    assert bench.gates[0].events == ("DONE",)


DOUBLER = chart(
    {"work": step({"DONE": "done", "BAD": "bad"}, reads="arg()"), "bad": FAILED},
    args={"n": {"schema": {"type": "integer"}}, "by": {"schema": {"type": "integer"}, "default": 2}},
    output=ref("result('work')"),
)


def test_a_subchart_sees_its_own_arguments_and_gives_its_output():
    states = {"sub": subchart(DOUBLER, args={"n": ref("arg('outer')")})}
    bench = start(states, {"outer": 4}, output={"got": ref("result('sub')")})
    assert read_by(bench, "sub.work") == '{"n":4,"by":2}'
    assert ending(bench.finish("sub.work", output=8).run).output == {"got": 8}


def test_a_subchart_refuses_wrong_arguments():
    bench = start({"sub": subchart(DOUBLER, args={"n": ref("arg('outer')")})}, {"outer": "four"})
    assert (bench.run.ended.error.code, bench.started) == ("INVALID_ARGUMENTS", [])


def test_a_failed_subchart_takes_on_failed_or_fails_the_run():
    caught = start({"sub": subchart(DOUBLER, args={"n": 1}, on_failed="mend"), "mend": step()})
    assert caught.finish("sub.work", "BAD").active == ["mend"]
    error = start({"sub": subchart(DOUBLER, args={"n": 1})}).finish("sub.work", "BAD").run.ended.error
    assert (error.code, error.path) == ("FAILED_FINAL", "sub.bad")


def test_no_event_bubbles_out_of_a_subchart():
    box = compound({"sub": subchart(DOUBLER, args={"n": 1})}, transitions={"OUT": "done"})
    assert start({"box": box}).finish("box.sub.work", "OUT").run.ended.error.code == "UNHANDLED_EVENT"


def test_worktrees_merge_one_at_a_time_and_a_conflict_enters_its_state():
    each = fan_out({"work": step(), "mend": step()}, worktree=True, on_conflict="mend")
    bench = start({"each": each}, {"items": [0, 1]}).finish("each#1.work").finish("each#0.work")
    assert [merge.worktrees for merge in bench.merges] == [("each#1",)]
    bench.machine.merged("c1", (), 0)
    bench.machine.merged("c1", ("a.txt",), 0)
    assert bench.settle().active == ["each#0.mend"]
    assert [merge.worktrees for merge in bench.finish("each#0.mend").merges[1:]] == [("each#0",)] * 2
    bench.machine.merged("c2", (), 0)
    assert (bench.settle().run.ended.outcome, bench.run.failed_items) == ("complete", {})


def test_a_conflict_with_no_state_for_it_is_a_failed_item():
    bench = start({"each": fan_out({"work": step()}, worktree=True)}, {"items": [0]}).finish("each#0.work")
    bench.machine.merged("c1", ("a.txt",), 0)
    assert "a.txt" in bench.settle().run.failed_items["each#0"].message
