"""Settings that come from data: worked out when a visit begins, and fixed from then on."""

import pytest
from support.checking import chart, diagnostics, errors, fan_out, from_yaml, ref, step
from support.world import Bench, program_of

from hyperchart._machine import facts
from hyperchart._machine.effects import Verdict
from hyperchart._machine.revision.compatibility import check_compatibility
from hyperchart._machine.revision.replay import Trace
from hyperchart.testing import explore, simulate

X = ref("arg('x')")
GUARD = {"kind": "script", "command": "true"}
HOUR_MS = 3_600_000


def acting(action, **fields):
    return step(**fields) | {"action": action}


STATES = {
    "delay_ms": lambda value: acting({"kind": "wait", "delay_ms": value}),
    "until": lambda value: acting({"kind": "wait", "until": value}),
    "after.delay_ms": lambda value: step(after={"delay_ms": value, "target": "done"}),
    "retries": lambda value: step(validate=GUARD, retries=value),
    "model": lambda value: acting({"kind": "agent", "name": "a", "model": value}, validate=GUARD, retries=1),
    "concurrency": lambda value: fan_out({"w": step()}, over=[0, 1, 2, 3], concurrency=value),
}


def document(field, written=X):
    return chart({"s": STATES[field](written)})


def start(field, value, written=X):
    return Bench(document(field, written), {"x": value}).settle()


def edit(bench, field, written):
    """Go on under the edit, which must set nothing aside."""
    program, trace = program_of(document(field, written)), Trace(bench.program, bench.args, bench.journal)
    assert not check_compatibility(trace, program, {}, {}, {}, {}).differing()
    bench.program = program
    bench.crash()
    return bench.settle()


def rejections(bench):
    while bench.run.ended is None:
        bench.finish("s").finish("s", Verdict(False))
    return len(bench.facts(facts.Validated))


MEASURES = {
    "delay_ms": lambda bench: bench.machine.next_timer(),
    "after.delay_ms": lambda bench: bench.machine.next_timer(),
    "retries": lambda bench: rejections(bench) - 1,
    "concurrency": lambda bench: len(bench.active),
}


@pytest.mark.parametrize("field", MEASURES)
def test_a_number_from_data_holds_across_a_crash_and_an_edit_of_its_expression(field):
    assert MEASURES[field](start(field, 2.0)) == 2
    assert MEASURES[field](edit(start(field, 2), field, ref("arg('x') + 1"))) == 2


@pytest.mark.parametrize("field", MEASURES)
def test_an_edit_between_a_number_and_an_expression_takes_effect_at_once(field):
    assert MEASURES[field](edit(start(field, 2), field, 3)) == 3
    assert MEASURES[field](edit(start(field, 2, written=3), field, X)) == 2


def test_each_visit_works_its_settings_out_anew():
    nap = acting({"kind": "wait", "delay_ms": ref("100 * visit()")}, transitions={"DONE": "s"})
    bench = Bench(chart({"s": nap})).settle().pass_time(600)
    assert [fact.at for fact in bench.facts(facts.ActionCompleted)] == [100, 300, 600]


def test_a_later_attempt_keeps_the_model_though_what_it_was_read_from_has_changed():
    model = ref("result('both.other.w', default='first')")
    regions = {
        "one": {"kind": "compound", **{k: v for k, v in document("model", model).items() if k != "id"}},
        "other": {"kind": "compound", **{k: v for k, v in chart({"w": step()}).items() if k != "id"}},
    }
    bench = Bench(chart({"both": {"kind": "parallel", "states": regions, "on_done": "done"}})).settle()
    bench.finish("both.other.w", output="second").finish("both.one.s").finish("both.one.s", Verdict(False))
    bench.crash()
    work = bench.settle().work("both.one.s")
    assert (work.attempt, work.model) == (2, "first")


def test_the_model_is_among_the_inputs_by_which_results_are_reused():
    [one], [other] = (start("model", name).facts(facts.Invoked) for name in ("a", "b"))
    assert one.inputs != other.inputs


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("delay_ms", [-1, 1.5, "5", True, None, [1], 10**30, 1e300]),
        ("after.delay_ms", [0, None]),
        ("retries", [-1, None, False]),
        ("concurrency", [0, None, 10**30]),
        ("model", ["", " ", 3, None, "--help", "a\nb"]),
        ("until", ["soon", "2030-01-01T09:00:00", "2030-01-01", "2030-02-30T09:00Z", 5, None]),
    ],
)
def test_a_bad_value_fails_the_run_and_names_its_field(field, values):
    for value in values:
        bench = start(field, value)
        error = bench.run.ended.error
        assert (error.code, error.path, bench.started) == ("EXPRESSION_FAILED", "s", []), value
        assert f"`{field}`" in error.message
    assert start(field, {}, ref("arg('x').gone")).run.ended.error.code == "EXPRESSION_FAILED"


@pytest.mark.parametrize("field", MEASURES)
def test_a_number_is_one_expression_and_no_template(field):
    assert len(errors(document(field, f"{X}000"))) == 1


@pytest.mark.parametrize(
    "typed",
    [
        "1970-01-02T03:00:00Z",
        "1970-01-02T04:00:00+01:00",
        "1970-01-02t03:00:00.000z",
        "1970-01-02 03:00:00 Z",
        "1970-01-02 03:00 UTC",
        "1970-1-1 22:00:00 -5",
        "1970-01-02 8:30:00 +0530",
        "19700102T030000Z",
    ],
)
def test_a_wait_lasts_until_a_time_however_yaml_lets_it_be_typed(typed):
    for bench in start("until", typed), start("until", None, from_yaml(f"at: {typed}")["at"]):
        bench.pass_time(HOUR_MS).crash()
        assert bench.settle().machine.next_timer() == 27 * HOUR_MS


def test_a_time_that_has_passed_ends_the_wait_at_once():
    bench = start("until", "1969-12-31", f"{X}T00:00:00Z").pass_time(0)
    assert (bench.run.ended.outcome, bench.run.ended.at) == ("complete", 0)


def test_a_wait_that_cannot_be_understood_is_an_error():
    [found] = diagnostics(document("until", "2030-01-01 09:00:00"))
    assert found.code == "INVALID_UNTIL" and "no offset" in found.message
    assert errors(chart({"s": acting({"kind": "wait", "delay_ms": 1, "until": X})})) == ["INVALID_UNTIL"]
    assert errors(chart({"s": acting({"kind": "wait"})})) == ["MISSING_FIELD"]


class TestDryRuns:
    def test_the_clock_starts_at_the_scenarios_start_or_else_now(self):
        waiting = document("until", "2001-01-01T12:00:00Z")
        assert simulate(waiting, scenario={"start": "2001-01-01T09:00:00Z"}).time_ms == 3 * HOUR_MS
        assert simulate(waiting).time_ms == 0

    @pytest.mark.parametrize("field", STATES)
    def test_made_up_values_suit_the_settings(self, field):
        made_up = document(field)
        simulate(made_up).assert_complete()
        assert not explore(made_up).findings

    def test_arguments_and_models_are_shown_and_can_select_a_reply(self):
        script = step({"DONE": "t", "OTHER": "done"}, action={"args": ["-n", X]})
        both = chart({"s": script, "t": STATES["model"](X)})
        replies = {"s": [{"event": "DONE", "when": "tea"}, "OTHER"]}
        first, second = simulate(both, args={"x": "tea"}, replies=replies).invocations
        assert (first.argv, second.model) == (["-n", "tea"], "tea")
