"""Deadlines, waits, backoff, and what becomes of an action whose outcome a crash lost."""

import pytest
from support.checking import chart, fan_out, step
from support.world import Bench

from hyperchart._machine import facts
from hyperchart._machine.effects import Failure, Validate, Verdict

BROKEN = Failure("SCRIPT_FAILED", "exit status 2", "error")
OVERLOADED = Failure("AGENT_FAILED", "overloaded", "transient")
GUARD = {"kind": "script", "command": "true"}
AFTER = {"delay_ms": 100, "target": "late"}
AGENT = {"kind": "agent", "name": "writer"}


def start(action=None, **fields):
    work = step(**fields) | ({"action": action} if action else {})
    return Bench(chart({"work": work, "late": step()})).settle()


def test_a_deadline_cancels_the_action_and_takes_its_target():
    bench = start(after=AFTER)
    assert bench.pass_time(99).active == ["work"]
    assert (bench.pass_time(1).active, bench.cancelled) == (["late"], ["work"])


def test_a_deadline_does_not_cover_validation_and_each_attempt_gets_all_of_it():
    bench = start(after=AFTER, validate=GUARD).pass_time(90).finish("work").pass_time(500)
    assert isinstance(bench.work("work"), Validate)
    assert bench.finish("work", Verdict(False)).pass_time(99).active == ["work"]
    assert bench.pass_time(1).active == ["late"]


def test_a_deadline_is_not_moved_by_a_crash():
    bench = start(after=AFTER).pass_time(60)
    bench.crash()
    assert bench.settle().work("work").again
    assert bench.machine.next_timer() == 100


def test_a_deadline_starts_when_the_instance_gets_its_slot():
    each = fan_out({"work": step(after={"delay_ms": 100, "target": "done"})}, concurrency=1)
    bench = Bench(chart({"each": each}), {"items": [0, 1]}).settle().pass_time(1000)
    assert [fact.at for fact in bench.facts(facts.DeadlinePassed)] == [100, 200]


def test_a_wait_survives_a_crash_and_ends_with_its_only_event():
    bench = start({"kind": "wait", "delay_ms": 100}).pass_time(60)
    bench.crash()
    assert bench.settle().pass_time(39).run.ended is None
    assert (bench.pass_time(1).run.ended.outcome, bench.started) == ("complete", [])


def test_backoff_doubles_up_to_its_most_and_then_the_failure_stands():
    bench = start(backoff={"attempts": 4, "initial_ms": 100, "max_ms": 300})
    for wait in 100, 200, 300:
        assert bench.finish("work", BROKEN).pass_time(wait - 1).active == []
        assert bench.pass_time(1).active == ["work"]
    assert bench.finish("work", BROKEN).run.ended.error.code == "SCRIPT_FAILED"


def test_backoff_is_journaled_and_spends_no_retries():
    bench = start(backoff={"attempts": 2, "initial_ms": 100}, validate=GUARD, retries=0).finish(
        "work", BROKEN
    )
    bench.crash()
    assert bench.settle().pass_time(99).active == []
    assert bench.pass_time(1).work("work").attempt == 1
    assert bench.finish("work").finish("work", Verdict(True)).run.ended.outcome == "complete"


def test_a_deadline_runs_on_through_a_backoff():
    bench = start(after=AFTER, backoff={"attempts": 2, "initial_ms": 500}).finish("work", BROKEN)
    assert (bench.pass_time(1000).active, len(bench.started)) == (["late"], 2)


def test_an_agent_is_tried_at_least_eight_times_through_transient_errors_only():
    bench = start(AGENT)
    while bench.active:
        bench.finish("work", OVERLOADED).pass_time(3_600_000)
    assert len(bench.started) >= 8
    assert bench.run.ended.error.message == "overloaded"
    assert start(AGENT).finish("work", Failure("AGENT_FAILED", "forbidden")).run.ended.outcome == "failed"


def test_an_agents_tries_begin_anew_when_it_gets_further_also_across_a_crash():
    bench = start(AGENT, backoff={"attempts": 3, "initial_ms": 100})
    for progress in 0, 0, 4, 4:
        bench.finish("work", Failure("PROVIDER_UNAVAILABLE", "", "transient", progress=progress))
        bench.crash()
        bench.settle().pass_time(1000)
    assert [wait.until - wait.at for wait in bench.facts(facts.RetryScheduled)] == [100, 200, 100, 200]
    assert bench.finish("work", Failure("PROVIDER_UNAVAILABLE", "", "transient", progress=4)).run.ended


def test_a_reset_is_waited_for_with_no_tries_left_but_not_twice_in_a_row():
    quota = Failure("PROVIDER_QUOTA", "spent", "quota", 5000)
    bench = start(AGENT, backoff={"attempts": 1})
    assert bench.finish("work", quota).pass_time(5000).active == ["work"]
    assert bench.finish("work", quota).run.ended.error.code == "PROVIDER_QUOTA"


def test_a_retried_attempt_has_a_new_deadline_and_only_a_later_stop_is_a_crash():
    bench = start(AGENT, after=AFTER, on_crash="fail").pass_time(90)
    bench.machine.append(facts.Retried, bench.now, path="work", invocation=bench.work("work").invocation)
    bench.commit()
    bench.crash()
    assert bench.settle().pass_time(99).active == ["work"]
    bench.crash()
    assert bench.settle().run.ended.error.code == "INTERRUPTED"


def test_after_a_crash_the_same_invocation_runs_again_by_default():
    bench = start()
    bench.crash()
    first, second = bench.settle().started
    assert (second.invocation, second.attempt, second.again) == (first.invocation, 1, True)


def test_a_crash_during_validation_runs_only_the_guard_again():
    bench = start(validate=GUARD, on_crash="fail").finish("work", output="paid for")
    bench.crash()
    assert bench.settle().work("work").claim.output == "paid for"


def test_on_crash_fail_counts_as_the_action_failing():
    bench = start(on_crash="fail", on_error="late")
    bench.crash()
    assert (bench.settle().active, bench.facts(facts.Failed)[0].code) == (["late"], "INTERRUPTED")


@pytest.mark.parametrize(
    ("event", "active", "outcome"),
    [("RETRY", ["work"], None), ("FAIL", [], "failed"), ("DONE", [], "complete")],
)
def test_on_crash_ask_opens_a_gate_that_outlives_further_crashes(event, active, outcome):
    bench = start(on_crash="ask")
    bench.crash()
    [gate] = bench.settle().gates
    bench.crash()
    assert (bench.settle().gates, bench.active) == ([gate], [])
    bench.answer(gate, event)
    assert bench.settle().active == active
    assert (bench.run.ended and bench.run.ended.outcome) == outcome
