"""Which loops `check` takes as bounded by a condition."""

import pytest
from support.checking import chart, diagnostics, fan_out, parallel, ref, region, step


def agent(to, **fields):
    return {**step(to, **fields), "action": {"kind": "agent", "name": "writer"}}


def route(condition, then, otherwise):
    return [{"if": ref(condition), "target": then}, otherwise]


def choice(*entries):
    return {"kind": "choice", "choices": route(*entries)}


def is_bounded(states):
    found = diagnostics(chart(states))
    assert {each.code for each in found} <= {"UNBOUNDED_LOOP"}
    return not found


BOUNDING = [
    "visit() < 3",
    "3 >= visit('write')",
    "0 < visit() <= arg('rounds')",
    "visit() < result('plan').rounds + 1",
    "visit() < min(5, result('write').wish)",
    "visit() * arg('price') < arg('budget')",
    "visit() + visit('write') < 9",
    "5 - visit() > 0",
    "visit() < 3 and not result('write').good",
    "visit() < 3 or visit('write') < 4",
    "not visit() > 2",
    "visit() in [1, 2]",
    "visit() == 1",
    "visit() != 3",
    "visit() != arg('rounds')",
    "visit() % 3 != 0",
    "visit() < (5 if result('write').hard else 2)",
]
NOT_BOUNDING = [
    "visit() > 0",
    "visit() >= 1",
    "visit() != 0",
    "visit('plan') < 3",
    "visit() < 3 or not result('write').good",
    "visit() < result('write').wish",
    "visit() <= visit('write')",
    "visit() - visit('write') < 3",
    "visit() % 3 < 5",
    "visit() * 0 < 3",
    "visit() != result('write').wish",
    "result('write').good == False",
]


@pytest.mark.parametrize("condition", BOUNDING + NOT_BOUNDING)
def test_a_condition_bounds_a_loop_if_it_must_lead_out_in_the_end(condition):
    start = {"plan": step("write"), "write": agent("again")}
    for state in (
        choice(condition, "write", "done"),
        choice(f"not ({condition})", "done", "write"),
        step({"DONE": route(condition, "write", "done")}),
    ):
        assert is_bounded({**start, "again": state}) == (condition in BOUNDING)


def test_every_way_round_must_be_bounded():
    bounded = route("visit() < 3", "write", "done")
    assert is_bounded({"write": agent("test"), "test": step({"RED": bounded, "FLAKY": bounded})})
    (found,) = diagnostics(chart({"write": agent("test"), "test": step({"RED": bounded, "FLAKY": "write"})}))
    assert found.witness == "write --DONE--> test --FLAKY--> write"


def test_a_loop_is_not_bounded_if_both_ways_lead_round():
    states = {"write": agent("again"), "again": choice("visit() < 3", "write", "rest")}
    assert not is_bounded({**states, "rest": step({"DONE": "write", "STOP": "done"})})


def test_the_state_that_is_counted_must_be_passed_on_each_round():
    def states(skip):
        again = choice("visit('lint') < 3", "write", "done")
        return {"write": agent({"DONE": "lint", "SKIP": skip}), "lint": step("again"), "again": again}

    assert is_bounded(states("done"))
    assert not is_bounded(states("again"))


def test_a_test_for_one_visit_bounds_nothing_once_that_visit_is_past():
    gate = {"action": {"kind": "user", "prompt": "More?"}, "transitions": {"YES": "write", "NO": "done"}}
    assert is_bounded({"write": agent({"DONE": route("visit() >= 3", "ask", "write")}), "ask": gate})
    assert not is_bounded({"write": agent({"DONE": route("visit() == 3", "ask", "write")}), "ask": gate})


def test_a_limit_may_come_from_an_outer_loop_that_is_bounded_itself():
    def states(outer):
        inner = route("visit() < result('plan').rounds", "write", "again")
        return {
            "plan": step("write"),
            "write": agent({"DONE": inner}),
            "again": choice(outer, "plan", "done"),
        }

    assert is_bounded(states("visit('plan') < 3"))
    assert not is_bounded(states("arg('more')"))


@pytest.mark.parametrize(("binding", "expected"), [("input('most')", True), ("input('most') + 1", False)])
def test_a_limit_may_be_handed_round_as_an_input(binding, expected):
    again = {"if": ref("visit() < input('most')"), "target": "write", "input": {"most": ref(binding)}}
    write = agent({"DONE": [again, "done"]}, input={"most": {"type": "integer", "default": 3}})
    assert is_bounded({"write": write}) == expected


def test_loops_inside_and_around_containers():
    inside = {"write": agent({"DONE": route("visit() < item().rounds", "write", "done")})}
    assert is_bounded({"each": fan_out(inside)})
    regions = {"l": region({"write": agent("done")}), "r": region({"test": step()})}
    assert is_bounded({"both": parallel(regions, route("visit('both.r.test') < 3", "both", "done"))})


@pytest.mark.parametrize(("last", "expected"), [("done", True), ({"AGAIN": "s0", "DONE": "done"}, False)])
def test_many_bounded_loops_in_a_row(last, expected):
    states = {f"s{n}": agent({"DONE": route("visit() < 3", f"s{n}", f"s{n + 1}")}) for n in range(300)}
    assert is_bounded({**states, "s300": step(last)}) == expected
