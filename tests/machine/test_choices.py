"""Conditional transitions and choice states, on the pure machine."""

import pytest
from support.checking import (
    FAILED,
    FINAL,
    chart,
    compound,
    diagnostics,
    errors,
    fan_out,
    parallel,
    ref,
    region,
    step,
    subchart,
)
from support.conditions import choice, when
from support.world import Bench, replayed

from hyperchart import _limits
from hyperchart._chart.document_schema import document_schema
from hyperchart._chart.schemas import mismatch
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult, Failure
from hyperchart._machine.evaluator import Evaluator
from hyperchart._runtime.views.log import describe

ARGS = {"args": {"items": {}, "n": {}}}


def begun(states, args=None, **fields):
    document = chart(states, **ARGS, **fields)
    assert mismatch(document_schema(), document) is None
    return Bench(document, args).settle()


def chosen(bench):
    return [(fact.path, fact.target) for fact in bench.facts(facts.Chosen)]


def taking(to="done"):
    return step(to, reads="input('x')", input={"x": {}})


def given(bench, path):
    return bench.work(path).request.env["VALUE"]


@pytest.mark.parametrize(("n", "path"), [(20, "big"), (5, "some"), (0, "none")])
def test_the_first_entry_whose_condition_holds_is_taken_with_its_own_input(n, path):
    entries = [when("event().n > 10", "big"), when("event().n > 0", "some"), {"target": "none"}]
    route = [entry | {"input": {"x": ref(f"event().n + {index}")}} for index, entry in enumerate(entries)]
    states = {"a": step({"DONE": route}), "big": taking(), "some": taking(), "none": taking()}
    bench = begun(states).finish("a", output={"n": n})
    assert given(bench, path) == str(n + ["big", "some", "none"].index(path))


def test_visits_end_a_loop_and_the_log_says_why():
    route = [when("visit('test') < 2", "repair"), "lost"]
    bench = begun({"test": step({"GREEN": "done", "RED": route}), "repair": step("test"), "lost": FAILED})
    bench.finish("test", "RED").finish("repair").finish("test", "RED")
    assert bench.run.ended.error.message == "the run reached 'lost' after 'test' ended with RED"
    assert list(map(describe, bench.facts(facts.Chosen))) == [
        "chose repair for RED: visit('test') < 2 is true (visit('test') = 1)",
        "chose lost for RED: visit('test') < 2 is false (visit('test') = 2)",
    ]


def test_a_choice_takes_inputs_counts_its_visits_and_is_made_with_the_result_before_it():
    size = choice(when("input('x') + visit() > 3", "done"), "a") | {"input": {"x": {}}}
    bench = begun({"a": step({"DONE": {"target": "size", "input": {"x": ref("event()")}}}), "size": size})
    bench.finish("a", output=2)
    bench.machine.finish(bench.work("a").invocation, ActionResult("DONE", 2), 0)
    assert [facts.kind_of(fact) for fact in bench.machine.facts] == ["claimed", "chosen"]
    assert chosen(bench.settle()) == [("size", "a"), ("size", "done")]


@pytest.mark.parametrize(("code", "path"), [("SLOW", "b"), ("OTHER", "c")])
def test_on_error_chooses_by_the_failure(code, path):
    states = {"a": step(on_error=[when("event().code == 'SLOW'", "b"), "c"]), "b": step(), "c": step()}
    assert begun(states).finish("a", Failure(code, "no")).active == [path]


@pytest.mark.parametrize(("n", "path"), [(1, "b"), (0, "c")])
@pytest.mark.parametrize("kind", ["compound", "parallel", "map", "subchart", "failed subchart"])
def test_a_container_that_ends_chooses_and_binds(kind, n, path):
    route, inner = [when("arg('n') == 1", "b") | {"input": {"x": ref("arg('n')")}}, "c"], {"done": FINAL}
    state = {
        "compound": compound(inner, route),
        "parallel": parallel({"l": region(inner), "r": region(inner)}, route),
        "map": fan_out(inner, route),
        "subchart": subchart(chart(inner), route),
        "failed subchart": subchart(chart({"lost": FAILED}), on_failed=route),
    }[kind]
    bench = begun({"a": state, "b": taking(), "c": step()}, {"n": n, "items": [1, 2]})
    assert bench.active == [path] and (path == "c" or given(bench, "b") == "1")


def test_an_event_that_leaves_a_map_reads_the_item_that_gave_it_and_cancels_the_rest():
    each = fan_out({"w": step({"DONE": "done"})}, transitions={"STOP": [when("item() == 'y'", "b"), "done"]})
    bench = begun({"each": each, "b": step()}, {"items": ["x", "y"]}).finish("each#1.w", "STOP")
    assert (bench.active, bench.cancelled, chosen(bench)) == (["b"], ["each#0.w"], [("each", "b")])


def test_a_region_that_begins_again_chooses_its_input():
    again = [when("event() > 0", "l") | {"input": {"x": "up"}}, {"target": "l", "input": {"x": "down"}}]
    work = step(reads="input('x')", input={"x": {"default": "first"}})
    bench = begun({"p": parallel({"l": region({"w": work}, transitions={"AGAIN": again})})})
    assert given(bench.finish("p.l.w", "AGAIN", -1), "p.l.w") == '"down"'
    assert bench.finish("p.l.w").run.ended.outcome == "complete"


def test_items_that_choose_to_do_nothing_take_no_slot():
    each = fan_out({"odd": choice(when("item() % 2 == 1", "w"), "done"), "w": step()}, concurrency=2)
    bench = begun({"each": each}, {"items": [0, 1, 2, 3, 4, 5]})
    assert bench.active == ["each#1.w", "each#3.w"]
    assert bench.finish("each#1.w").active == ["each#3.w", "each#5.w"]


SIGN = {
    "protocol": {"SIGN": {"replies": {"UP": {"properties": {"by": {"default": 7}}}, "DOWN": {}}}},
    "initial": "idle",
    "states": {
        "idle": {"kind": "receive", "on": {"SIGN": "which"}},
        "which": choice(when("message_input('SIGN') > 0", "up"), "down"),
        "up": {"kind": "reply", "event": "UP", "output": {}, "target": "idle"},
        "down": {"kind": "reply", "event": "DOWN", "output": {}, "target": "idle"},
    },
}
ACTORS = {"actor_templates": {"Sign": SIGN}, "actors": {"sign": {"template": "Sign"}}}


def test_an_actor_chooses_its_reply_and_the_caller_chooses_by_it():
    routes = {"UP": [when("event().by == 7", "b"), "done"], "DOWN": "done"}
    call = {"kind": "call", "to": "sign", "event": "SIGN", "input": 1, "transitions": routes}
    assert chosen(begun({"a": call, "b": step()}, **ACTORS)) == [("@sign.which", "up"), ("a", "b")]


def test_a_replay_follows_the_journal_and_reads_no_condition(monkeypatch):
    bench = begun({"a": choice(when("arg('n') > 0", "b"), "done"), "b": step()}, {"n": 1})
    monkeypatch.delattr(Evaluator, "condition")
    assert list(replayed(bench.program, {"n": 0}, bench.journal).frames) == ["b"]


def test_what_a_choice_records_is_bounded():
    wide = " or ".join(f"arg('items')[{n}] == ''" for n in range(40))
    bench = begun({"a": choice(*[when(wide, "done")] * 30, "done")}, {"items": ["x" * 10**5] * 40})
    [fact] = bench.facts(facts.Chosen)
    assert fact.entry == 30 and len(describe(fact)) < 20_000


@pytest.mark.parametrize(
    ("condition", "shown"),
    [("1 / event().n > 0", "event().n"), ("event().n", "True or False"), ("event('gone') > 0", "gone")],
)
def test_a_condition_that_fails_ends_the_run_with_its_place_and_keeps_the_result(condition, shown):
    bench = begun({"a": step({"DONE": [when(condition, "b"), "done"]}), "b": step()})
    error = bench.finish("a", output={"n": 0}).run.ended.error
    assert (error.code, error.path) == ("EXPRESSION_FAILED", "a")
    assert "'transitions.DONE.0.if' of state 'a'" in error.message and shown in error.message
    assert len(bench.facts(facts.ActionCompleted)) == 1


SKIPS = {"pick": choice(when("arg('n') > 0", "w"), "done"), "w": step()}


@pytest.mark.parametrize(
    "states",
    [
        {"a": compound(SKIPS, "a")},
        {"a": parallel({"l": region(SKIPS), "r": region(SKIPS)}, [when("arg('n') > 0", "done"), "a"])},
        {"a": fan_out(SKIPS, "a")},
        {"a": {"kind": "send", "to": "sign", "event": "SIGN", "input": 1, "target": "b"}, "b": choice("a")},
    ],
)
def test_a_loop_that_runs_nothing_is_ended(states, monkeypatch):
    monkeypatch.setattr(_limits, "REPEATED_CHOICES", 20)
    bench = begun(states, {"n": 0, "items": [1, 2]}, **ACTORS)
    assert bench.run.ended.error.code == "ENDLESS_LOOP" and len(bench.journal) < 200


def test_many_items_messages_or_rounds_with_an_action_are_no_endless_loop(monkeypatch):
    monkeypatch.setattr(_limits, "REPEATED_CHOICES", 3)
    batch = {"kind": "send_batch", "to": "sign", "event": "SIGN", "inputs": [1] * 9, "target": "w"}
    states = {"a": fan_out(SKIPS, "b"), "b": batch, "w": step({"DONE": [when("visit() < 9", "w"), "done"]})}
    bench = begun(states, {"n": 0, "items": [0] * 9}, **ACTORS)
    for _ in range(9):
        bench.finish("w")
    assert bench.run.ended.outcome == "complete"


YES = when("arg('n') > 0", "done")


@pytest.mark.parametrize(
    ("states", "code"),
    [
        ({"a": choice(YES)}, "MISSING_DEFAULT"),
        ({"a": choice()}, "MISSING_DEFAULT"),
        ({"a": step({"DONE": YES})}, "MISSING_DEFAULT"),
        ({"a": step(on_error=[YES, YES])}, "MISSING_DEFAULT"),
        ({"a": choice("done", "done")}, "MISSING_CONDITION"),
        ({"a": {"kind": "choice"}}, "MISSING_FIELD"),
        ({"a": choice([YES], "done")}, "INVALID_FIELD"),
        ({"a": choice(when("arg('n') > 0", "nowhere"), "done")}, "UNKNOWN_TRANSITION_TARGET"),
        *(
            ({"a": choice(YES | {"if": wrong}, "done")}, "INVALID_CONDITION")
            for wrong in ("visit() < 3", "${{ visit() }} < 3", True, None, [])
        ),
        ({"a": choice(when("event() > 0", "done"), "done")}, "EVENT_OUTSIDE_BINDING"),
        ({"a": compound({"w": step()}, [when("event() > 0", "done"), "done"])}, "EVENT_OUTSIDE_BINDING"),
        ({"a": choice(YES, "a")}, "CHOICE_CYCLE"),
        ({"a": choice(YES, "b"), "b": choice(YES | {"target": "a"}, "done")}, "CHOICE_CYCLE"),
        ({"a": choice(YES, "b"), "b": compound({"c": choice(YES, "done")}, "a")}, "CHOICE_CYCLE"),
        ({"a": compound({"done": FINAL}, [YES | {"target": "a"}, "done"])}, "ON_DONE_CYCLE"),
        ({"a": choice(YES, "b"), "b": taking()}, "MISSING_INPUT"),
        ({"a": step("b"), "b": choice("done") | {"input": {"x": {}}}}, "MISSING_INPUT"),
        ({"a": parallel({"l": choice("l")})}, "INVALID_REGION"),
    ],
)
def test_a_mistake_in_a_list_of_transitions_is_reported_once(states, code):
    assert errors(chart(states, **ARGS)) == [code]


def test_a_loop_of_choices_is_shown():
    [found] = diagnostics(chart({"a": choice(YES, "b"), "b": choice("a")}, **ARGS))
    assert found.witness == "a --choices--> b --choices--> a"
