import json

import pytest
from support.charts import generate
from support.cli import Project
from support.documents import FINAL, chart, each, gate, ref, regions, sh
from support.manual import ROOT, follow, page

from hyperchart.testing import _exploration, explore, simulate
from hyperchart.testing._api import program_of
from hyperchart.testing._scenario import Scenario

VOID = {"input": {"type": "object"}}


def send(event, to="done", kind="send", actor="a"):
    return {"kind": kind, "to": actor, "event": event, "input": {}, "target": to}


def with_actor(states, protocol, **inside):
    template = {"protocol": dict.fromkeys(protocol, VOID), "initial": next(iter(inside)), "states": inside}
    return chart(states, actors={"a": {"template": "A"}}, actor_templates={"A": template})


def receive(**on):
    return {"kind": "receive", "on": on}


def reply(to):
    return {"kind": "reply", "target": to}


def found(document):
    """The code of the only finding, which its scenario must bring about."""
    (finding,) = explore(document).findings
    replayed = simulate(document, scenario=json.loads(json.dumps(finding.scenario)))
    assert (replayed.error_code, replayed.error_path) == (finding.code, finding.path)
    return finding.code


def test_a_mailbox_that_jams_in_one_order_only_is_found():
    racing = regions(
        opener={"work": sh("true", "open"), "open": send("OPEN", kind="call")},
        writer={"one": sh("true", "two"), "two": sh("true", "write"), "write": send("WRITE", kind="call")},
    )
    document = with_actor(
        {"p": racing},
        ["OPEN", "WRITE"],
        closed=receive(OPEN="opened"),
        opened=reply("ready"),
        ready=receive(WRITE="written"),
        written=reply("ready"),
    )
    simulate(document).assert_complete()
    assert found(document) == "UNSUPPORTED_MESSAGE"


def slower(**states):
    """Left alone, a region that begins so comes second."""
    return {"one": sh("true", "two"), "two": sh("true", next(iter(states))), **states}


LOCK = {
    "protocol": {"TAKE": {"replies": {"GOT": {}, "BUSY": {}}}, "GIVE": VOID},
    "initial": "free",
    "states": {
        "free": receive(TAKE="got"),
        "got": {**reply("held"), "event": "GOT", "output": None},
        "held": receive(TAKE="busy", GIVE="given"),
        "busy": {**reply("held"), "event": "BUSY", "output": None},
        "given": reply("free"),
    },
}


def take(lock, got, busy):
    return {
        "kind": "call",
        "to": lock,
        "event": "TAKE",
        "input": {},
        "transitions": {"GOT": got, "BUSY": busy},
    }


def with_locks(names, **racers):
    actors = {name: {"template": "Lock"} for name in names}
    return chart({"p": regions(**racers)}, actors=actors, actor_templates={"Lock": LOCK})


def faults(document):
    """Of a chart that ends well in the plain order: its findings that a scenario brings about."""
    simulate(document).assert_complete()
    findings = [finding for finding in explore(document).findings if finding.scenario is not None]
    for finding in findings:
        replayed = simulate(document, scenario=finding.scenario)
        assert (replayed.error_code, replayed.error_path) == (finding.code, finding.path)
    return [finding.code for finding in findings]


def test_a_deadlock_that_needs_one_order_is_found():
    unanswerable = {"action": {"kind": "user", "prompt": "Now what?"}}
    first = {"work": sh("true", "take"), "take": take("x", "done", "done")}
    second = slower(take=take("x", "stuck", "done"), stuck=unanswerable)
    assert faults(with_locks("x", first=first, second=second)) == ["DEADLOCK"]


@pytest.mark.parametrize(("order", "expected"), [("yx", ["ENDLESS_LOOP"]), ("xy", [])])
def test_two_locks_can_be_held_for_ever_only_if_they_are_taken_in_opposite_orders(order, expected):
    def holder(outer, inner):
        pause = {"action": {"kind": "wait", "delay_ms": 1000}}
        return {
            "outer": take(outer, "work", "pause"),
            "pause": {**pause, "transitions": {"DONE": "outer"}},
            "work": sh("true", "inner"),
            "inner": take(inner, "give", "poll"),
            "poll": {**pause, "transitions": {"DONE": "inner"}},
            "give": send("GIVE", "last", "call", inner),
            "last": send("GIVE", "done", "call", outer),
        }

    second = {"begin": sh("true", "one"), **slower(**holder(*order))}
    first = {"begin": sh("true", "outer"), **holder("x", "y")}
    assert faults(with_locks("xy", first=first, second=second)) == expected


def test_an_endless_drain_that_needs_one_order_is_found():
    def poll(to):
        return {**send("POLL", to), "to": ref("self()")}

    racing = regions(
        opener={"work": sh("true", "open"), "open": send("OPEN")}, writer=slower(write=send("WRITE"))
    )
    document = with_actor(
        {"p": racing},
        ["OPEN", "WRITE", "POLL"],
        closed=receive(OPEN="opened", WRITE="early"),
        opened=reply("ready"),
        ready=receive(WRITE="written"),
        written=reply("ready"),
        early=poll("queued"),
        queued=reply("polling"),
        polling=receive(POLL="look", OPEN="missed"),
        missed=reply("polling"),
        look=sh("true", "again"),
        again=poll("looked"),
        looked=reply("polling"),
    )
    assert faults(document) == ["ENDLESS_DRAIN"]


def test_states_behind_a_read_that_failed_on_made_up_data_are_not_called_unreached():
    named = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    sending = {**send("GO"), "input": "v" + ref("result('ask', 'name')")}
    states = {"ask": gate(reply=named, routes={"OK": "send"}), "send": sending}
    document = with_actor(states, ["GO"], idle=receive(GO="ack"), ack=reply("idle"))
    document["actor_templates"]["A"]["protocol"]["GO"] = {"input": {"enum": ["v1"]}}
    assert found(document) == "INVALID_MESSAGE"


def test_an_actor_that_feeds_itself_never_drains():
    again = {**send("TICK", "ack"), "to": ref("self()")}
    document = with_actor(
        {"s": send("TICK")}, ["TICK"], idle=receive(TICK="again"), again=again, ack=reply("idle")
    )
    assert found(document) == "ENDLESS_DRAIN"


def test_a_read_that_fails_for_a_valid_reply_is_found():
    optional = {"type": "object", "properties": {"name": {"type": "string"}}}
    states = {"a": gate(reply=optional, routes={"OK": "b"}), "b": gate(ref("result('a', 'name')"))}
    assert found(chart(states)) == "MISSING_VALUE"


def test_a_state_that_no_run_reaches_is_found():
    states = {"m": each([], {"never": sh("true")})}
    assert {(f.code, f.path) for f in explore(chart(states)).findings} == {
        ("UNREACHED_STATE", "m.never"),
        ("UNREACHED_STATE", "m.done"),
    }


def test_a_search_that_hits_a_bound_says_so_and_blames_no_state():
    result = explore(ROOT / "examples/manifest/chart.py", max_situations=3)
    assert (result.complete, result.findings) == (False, [])
    assert [bound["bound"] for bound in result.bounds] == ["max_situations"]
    with pytest.warns(UserWarning, match="incomplete"):
        result.assert_clean()


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*/chart.*")), ids=lambda file: file.parent.name)
def test_an_example_has_no_finding_and_simulates(file):
    result = explore(file, max_seconds=200)
    result.assert_clean()
    assert result.complete, result
    simulate(file).assert_complete()


@pytest.mark.seeds(quick=3, long=20)
def test_leaving_out_orders_that_cannot_matter_changes_no_finding(seeds):
    compared = 0
    for seed in seeds:
        program = program_of(generate(seed, without=["conditions"] if seed % 10 != 3 else []))
        results = [
            _exploration.explore(program, Scenario(), max_situations=400, max_seconds=200, reduce=reduce)
            for reduce in (True, False)
        ]
        if all(result.complete for result in results):
            quick, whole = ({finding.code for finding in result.findings} for result in results)
            assert quick == whole, seed
            compared += 1
    assert compared > len(seeds) / 5


def test_a_failed_assertion_shows_the_timeline():
    document = chart(
        {"ask": gate("Ship?", routes={"YES": "done", "NO": "no"}), "no": {**FINAL, "outcome": "failed"}}
    )
    with pytest.raises(AssertionError, match=r"(?s)failed after.*ask +user +NO +'Ship\?'"):
        simulate(document, replies={"ask": "NO"}).assert_complete()


def test_a_misspelt_path_or_field_in_a_scenario_is_refused(tmp_path):
    document = chart({"ask": gate()})
    with pytest.raises(Exception, match="'aks' names no action"):
        simulate(document, replies={"aks": "YES"})
    (file := tmp_path / "s.yaml").write_bytes(b"\xef\xbb\xbfreplies:\r\n  ask:\r\n    evnt: YES\r\n")
    with pytest.raises(Exception, match=r"s.yaml:3: .*'event'"):
        simulate(document, scenario=file)


def test_the_manual_can_be_followed(tmp_path):
    follow(page("testing.md"), Project(tmp_path))
