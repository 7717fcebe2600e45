"""Mailboxes, pools and draining. Each move is made by hand."""

import pytest
from support.checking import FAILED, chart, compound, fan_out, parallel, ref, region, step
from support.world import Bench

from hyperchart._machine import facts
from hyperchart._machine.decisions import ending

TEXT = {"type": "string"}


def template(**states):
    """It answers DO with what its `work` gives."""
    return {
        "input": {},
        "protocol": {"DO": {"input": TEXT, "reply": TEXT}},
        "initial": "idle",
        "states": {
            "idle": {"kind": "receive", "on": {"DO": "work"}},
            "work": step("answer", reads="message_input('DO')"),
            "answer": {"kind": "reply", "output": ref("result('work')"), "target": "idle"},
            **states,
        },
    }


def post(kind, input, target="done", to="clerk", event="DO"):
    return {
        "kind": kind,
        "to": to,
        "event": event,
        "inputs" if "batch" in kind else "input": input,
        "target": target,
    }


def clerk(**fields):
    return {"clerk": {"template": "Clerk", **fields}}


def start(states, args=None, templates=None, **fields):
    return Bench(chart(states, actor_templates=templates or {"Clerk": template()}, **fields), args).settle()


def handled(bench):
    return {
        work.path: work.request.env["VALUE"].strip('"') for work in bench.working.values() if "@" in work.path
    }


def test_an_actor_takes_one_message_at_a_time_in_order_and_the_end_waits_for_it():
    bench = start({"tell": post("send_batch", ["a", "b"], "more"), "more": post("send", "c")}, actors=clerk())
    for message in "abc":
        assert (handled(bench), bench.run.ended) == ({"@clerk.work": message}, None)
        bench.finish("@clerk.work", output="ok")
    assert bench.run.ended.outcome == "complete"


def test_a_failed_final_waits_for_the_drain_too():
    bench = start({"tell": post("send", "a"), "done": FAILED}, actors=clerk())
    assert bench.run.ended is None
    assert bench.finish("@clerk.work", output="ok").run.ended.outcome == "failed"


def test_a_batch_gives_its_replies_in_the_order_asked_and_workers_are_journaled():
    bench = start(
        {"ask": post("call_batch", ["a", "b", "c"])}, actors=clerk(pool=2), output=ref("result('ask')")
    )
    assert handled(bench) == {"@clerk.$worker-0.work": "a", "@clerk.$worker-1.work": "b"}
    bench.finish("@clerk.$worker-1.work", output="B").crash()
    assert handled(bench.settle()) == {"@clerk.$worker-0.work": "a", "@clerk.$worker-1.work": "c"}
    bench.finish("@clerk.$worker-1.work", output="C").finish("@clerk.$worker-0.work", output="A")
    assert ending(bench.run).output == ["A", "B", "C"]
    assert [fact.worker for fact in bench.facts(facts.Accepted)] == [0, 1, 1]


@pytest.mark.parametrize(
    ("batch", "code"), [(["a", 2], "INVALID_MESSAGE"), ([], "INVALID_BATCH"), ("a", "INVALID_BATCH")]
)
def test_no_part_of_a_bad_batch_is_sent(batch, code):
    bench = start({"tell": post("send_batch", ref("arg('batch')"))}, {"batch": batch}, actors=clerk())
    assert (bench.run.ended.error.code, bench.facts(facts.Enqueued)) == (code, [])


def test_a_reply_that_breaks_the_protocol_fails_the_run():
    bench = start({"ask": post("call", "a")}, actors=clerk()).finish("@clerk.work", output=3)
    assert (bench.run.ended.error.code, bench.facts(facts.Replied)) == ("INVALID_REPLY", [])


def test_each_instance_of_a_map_has_its_own_actor_with_its_own_input():
    templates = {"Clerk": template(work=step("answer", reads="actor_input()"))}
    each = fan_out({"ask": post("call", "a")}, actors=clerk(input=ref("item()")))
    bench = start({"each": each}, {"items": {"x": "one", "y": "two"}}, templates)
    assert handled(bench) == {"each#x.@clerk.work": "one", "each#y.@clerk.work": "two"}


def test_invalid_placement_input_fails_the_run():
    templates = {"Clerk": template() | {"input": TEXT}}
    bench = start({"ask": post("call", "a")}, {"n": 1}, templates, actors=clerk(input=ref("arg('n')")))
    assert (bench.run.ended.error.code, bench.started) == ("INVALID_ACTOR_INPUT", [])


def test_an_owner_that_completes_waits_for_its_actors():
    bench = start({"box": compound({"tell": post("send", "a")}, "next", actors=clerk()), "next": step()})
    assert bench.active == ["box.@clerk.work"]
    assert bench.finish("box.@clerk.work", output="ok").active == ["next"]


def test_a_transition_out_of_an_owner_does_not_wait_but_the_end_of_the_run_does():
    inner = {"tell": post("send", "a", "leave"), "leave": step()}
    bench = start({"box": compound(inner, actors=clerk(), transitions={"OUT": "next"}), "next": step()})
    assert bench.finish("box.leave", "OUT").active == ["box.@clerk.work", "next"]
    assert bench.finish("next").run.ended is None
    assert bench.finish("box.@clerk.work", output="ok").run.ended.outcome == "complete"


def test_entering_an_owner_again_makes_a_new_actor_beside_the_one_that_drains():
    inner = {"tell": post("send", "a", "leave"), "leave": step()}
    bench = start({"box": compound(inner, actors=clerk(), transitions={"AGAIN": "box"})}).finish(
        "box.leave", "AGAIN"
    )
    assert bench.active == ["box.@clerk.work", "box.@clerk~2.work", "box.leave"]
    assert bench.work("box.@clerk~2.work").visit == 1


def test_actors_of_one_closing_owner_may_still_send_to_each_other():
    relay = template(
        work=step("relay", reads="message_input('DO')"), relay=post("send", "passed on", "answer")
    )
    actors = clerk() | {"front": {"template": "Front"}}
    bench = start(
        {"tell": post("send", "a", to="front")}, None, {"Clerk": template(), "Front": relay}, actors=actors
    )
    assert len(bench.facts(facts.ActorClosed)) == 2
    assert handled(bench.finish("@front.work", output="ok")) == {"@clerk.work": "passed on"}
    assert bench.finish("@clerk.work", output="ok").run.ended.outcome == "complete"


def test_a_reply_to_a_caller_that_was_left_is_settled_and_dropped():
    regions = {"a": region({"ask": post("call", "a", "use"), "use": step(reads="result('both.a.ask')")})}
    regions["b"] = region({"leave": step()})
    bench = start({"both": parallel(regions, transitions={"AGAIN": "both"})}, actors=clerk())
    bench.finish("both.b.leave", "AGAIN").finish("@clerk.work", output="for the first visit")
    assert (len(bench.facts(facts.Replied)), bench.active) == (1, ["@clerk.work", "both.b.leave"])
    bench.finish("@clerk.work", output="for the second")
    assert bench.work("both.a.use").request.env["VALUE"] == '"for the second"'


def test_a_message_to_self_waits_behind_the_others():
    work = step({"DONE": "answer", "MORE": "more"}, reads="message_input('DO')")
    templates = {"Clerk": template(work=work, more=post("send", "own", "answer", to=ref("self()")))}
    bench = start({"tell": post("send_batch", ["a", "b"])}, None, templates, actors=clerk())
    assert handled(bench.finish("@clerk.work", "MORE", "ok")) == {"@clerk.work": "b"}
    assert handled(bench.finish("@clerk.work", "DONE", "ok")) == {"@clerk.work": "own"}


def test_on_reenter_resume_works_inside_an_actor():
    resume = {"kind": "resume", "message": "Next: " + ref("message_input('DO')")}
    work = step("answer", on_reenter=resume) | {"action": {"kind": "agent", "name": "clerk"}}
    bench = start(
        {"tell": post("send_batch", ["a", "b"])}, None, {"Clerk": template(work=work)}, actors=clerk()
    )
    first, second = bench.finish("@clerk.work", output="ok").started
    assert (first.continues, second.continues, second.message) == (None, first.invocation, "Next: b")


DOOR = {
    "protocol": {"OPEN": {"input": {}}, "SHUT": {"input": {}}},
    "initial": "closed",
    "states": {
        "closed": {"kind": "receive", "on": {"OPEN": "swing"}},
        "swing": step("opened"),
        "opened": {"kind": "reply", "target": "open"},
        "open": {"kind": "receive", "on": {"SHUT": "shut"}},
        "shut": {"kind": "reply", "target": "closed"},
    },
}


def test_a_head_that_the_actor_cannot_receive_fails_the_run_and_is_not_passed_over():
    states = {"shut": post("send", {}, "open", event="SHUT"), "open": post("send", {}, event="OPEN")}
    bench = start(states, None, {"Clerk": DOOR}, actors=clerk())
    assert (bench.run.ended.error.code, bench.facts(facts.Accepted)) == ("UNSUPPORTED_MESSAGE", [])


def test_in_a_pool_such_a_head_waits_while_any_worker_is_busy():
    states = {
        "open": post("send", {}, "shut", event="OPEN"),
        "shut": post("send_batch", [{}, {}], event="SHUT"),
    }
    bench = start(states, None, {"Clerk": DOOR}, actors=clerk(pool=2))
    assert bench.run.ended is None
    bench.finish("@clerk.$worker-0.swing")
    assert (len(bench.facts(facts.Replied)), bench.run.ended.error.code) == (2, "UNSUPPORTED_MESSAGE")
