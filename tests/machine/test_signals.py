"""Who takes a signal, and when, on the pure machine."""

import sys
from collections import Counter
from random import Random

import pytest
from support.signals import DONE, chart, compound, each, gate, parallel, region, script, waiter
from support.world import Bench

from hyperchart import _collector
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._machine.interpreter import Interpreter
from hyperchart._machine.signals import awaited, taken_by
from hyperchart._machine.snapshot import restore, snapshot
from hyperchart._machine.state import RunState

STARTED = facts.RunStarted(
    seq=1, at=0, pin=facts.ChartVersion(document={}, directory="/"), args={}, workdir="/", host="", salt=""
)


class Signalled(Bench):
    def crash(self, *, through_snapshot=False):
        history, self.run = History(STARTED, ()), RunState(self.program, self.args)
        for fact in filter(history.counts, self.journal):
            self.run.apply(fact)
        if through_snapshot:
            saved, history = snapshot(self.run, history), History(STARTED, ())
            self.run = restore(saved, self.program, history)
        self.machine = Interpreter(self.run, len(self.journal) + 1, {}, signals=history.signals)
        self.working, self.merges = {}, []
        return self

    def keep(self, name, output=None, key=None, sent_at=None):
        """As a stopped run does."""
        at = self.now if sent_at is None else sent_at
        self.machine.receive(self.now, name=name, output=output, key=key, who="a test", sent_at=at)
        return self

    def send(self, *given, **more):
        self.keep(*given, **more).machine.deliver_signals(self.now)
        return self.settle()

    @property
    def taken(self):
        return [(fact.path, fact.event, fact.output) for fact in self.journal if taken_by(fact)]

    @property
    def kept(self):
        return [(signal.name, signal.key) for signal in self.machine.signals.kept.values()]


def bench(states, **more):
    return Signalled(chart(states, **more)).settle()


def test_a_waiter_ends_with_the_payload_and_its_conditions_read_it():
    route = [{"if": "${{ event('ok') }}", "target": "done"}, {"target": "repair"}]
    run = bench({"ci": waiter(CI=route, GO="done"), "repair": script("ci", OK="${{ result('ci', 'ok') }}")})
    assert [(each.path, each.name) for each in awaited(run.run)] == [("ci", "CI"), ("ci", "GO")]
    assert run.send("CI", {"ok": False}).work("repair").request.env == {"OK": "false"}
    assert run.finish("repair").send("CI", {"ok": True}).run.ended.outcome == "complete"


def test_early_signals_are_taken_oldest_first_whatever_their_names_and_each_once():
    run = bench({"work": script("wait"), "wait": waiter(GO="wait", CANCEL="wait", CI="done")})
    run.send("CANCEL", 1).send("GO", 2).send("CANCEL", 3).send("GO", 4, key="other")
    assert len(run.kept) == 4
    assert [output for _, _, output in run.finish("work").taken] == [1, 2, 3]
    assert run.crash().settle().kept == [("GO", "other")]


def test_a_key_finds_one_item_and_never_a_waiter_without_one_or_a_container():
    items = each([7, 8], {"wait": waiter("${{ item() }}", GO="done")})
    run = bench(
        {
            "both": parallel(
                {"a": region({"items": items}), "b": region({"plain": waiter(GO="done")})}, GO="done"
            )
        }
    )
    run.send("GO", 1, key="9").send("GO", 2, key="8").send("GO", 3)
    assert run.taken == [("both.a.items#1.wait", "GO", 2), ("both.b.plain", "GO", 3)]
    assert run.send("GO", 4).taken[-1] == ("both", "GO", 4)
    assert run.kept == [("GO", "9")]


NESTED = {
    "outer": compound(
        {
            "inner": compound({"wait": waiter(CANCEL="work"), "work": script()}, CANCEL="tidy"),
            "tidy": script(),
        },
        CANCEL="done",
    )
}


@pytest.mark.parametrize("early", [False, True])
def test_a_waiter_comes_first_and_then_the_innermost_container(early):
    run = bench({"first": script("outer"), **NESTED})
    if not early:
        run.finish("first")
    run.send("CANCEL").send("CANCEL").send("CANCEL")
    if early:
        run.finish("first")
    assert [path for path, _, _ in run.taken] == ["outer.inner.wait", "outer.inner", "outer"]
    assert run.cancelled == ([] if early else ["outer.inner.work", "outer.tidy"])
    assert [work.path for work in run.started if early] == ["first"] * early


def test_the_items_of_a_map_take_early_signals_before_the_map_does_as_each_gets_its_slot():
    items = each([1, 2, 3], {"wait": waiter(GO="done")}, concurrency=1, GO="cut")
    run = bench({"first": script("items"), "items": items, "cut": DONE})
    run.send("GO").send("GO").send("GO").finish("first")
    assert [path for path, _, _ in run.taken] == [f"items#{n}.wait" for n in range(3)]
    assert run.run.root.final.id == "done"


def test_an_item_that_has_no_slot_is_not_interrupted():
    item = {"part": compound({"work": script()}, "last", CANCEL="done"), "last": script()}
    run = bench({"items": each([1, 2], item, concurrency=1, CANCEL="done")}).finish("items#0.part.work")
    assert run.send("CANCEL").taken == [("items", "CANCEL", None)]


def test_a_signal_is_no_event_of_the_actions_inside_its_container():
    sleep = {"action": {"kind": "wait", "delay_ms": 5}, "transitions": {"DONE": "ask"}}
    run = bench({"all": compound({"sleep": sleep, "ask": gate()}, CANCEL="done")}).pass_time(5)
    assert run.gates[0].events == ("YES",)
    assert not run.send("CANCEL").gates


@pytest.mark.parametrize(("sent_at", "final"), [(100, "done"), (101, "late")])
@pytest.mark.parametrize("first", ["deliver_signals", "fire"])
def test_the_time_at_which_it_was_sent_decides_a_race_with_a_deadline(sent_at, final, first):
    run = bench({"wait": waiter(after=(100, "late"), GO="done"), "late": DONE})
    run.now = 500
    getattr(run.keep("GO", sent_at=sent_at).machine, first)(run.now)
    assert run.settle().run.root.final.id == final


def test_a_sub_chart_takes_only_what_fits_its_own_declaration():
    inner = chart({"wait": waiter(GO="done")}, {"GO": {"type": "string"}})
    states = {"sub": {"kind": "subchart", "chart": inner, "on_done": "wait"}, "wait": waiter(GO="done")}
    run = bench(states, signals={"GO": {"type": "integer"}}).send("GO", 1).send("GO", "one")
    assert run.taken == [("sub.wait", "GO", "one"), ("wait", "GO", 1)]


def calls(work):
    count = 0

    def profile(frame, event, arg):
        nonlocal count
        count += 1

    with _collector.paused():  # A collection would add the finalisers of other tests' garbage.
        sys.setprofile(profile)
        try:
            work()
        finally:
            sys.setprofile(None)
    return count


def test_the_work_for_a_signal_does_not_grow_with_the_waiters_or_the_kept_signals():
    def cost(size):
        run = bench({"items": each(list(range(size)), {"wait": waiter("${{ key() }}", GO="done")})})
        for number in range(size):
            run.send("GO", key=f"stray {number}")
        return calls(lambda: [run.send("GO", key=str(size - 1 - number)) for number in range(10)])

    assert cost(1_000) == cost(20)


def test_a_loop_that_waits_under_a_new_key_each_round_leaves_nothing_behind():
    run = bench({"wait": waiter("${{ visit() }}", after=(1, "wait"), GO="done")}).send("GO", key="never")
    assert len(run.pass_time(1_000).machine._router._listeners) < 100
    assert run.send("GO", key="1001").run.ended


BUSY = {
    "all": parallel(
        {
            "left": region(
                {"wait": waiter(after=(7, "work"), GO="work"), "work": script("wait")}, CANCEL="left"
            ),
            "right": region(
                {
                    "items": each(
                        ["a", "b", "c"],
                        {
                            "part": compound({"work": script()}, "wait", CANCEL="wait"),
                            "wait": waiter("${{ item() }}", GO="done", CANCEL="done"),
                        },
                        "items",
                        concurrency=2,
                        CI="items",
                    )
                }
            ),
        }
    )
}


@pytest.mark.parametrize("seed", range(25))
def test_through_crashes_each_signal_is_kept_or_taken_once_and_none_that_is_awaited_stays(seed):
    random, run, sent = Random(seed), bench(BUSY), 0
    for _ in range(80):
        match random.choice(["send", "send", "finish", "time", "crash"]):
            case "send":
                name, sent = random.choice(["GO", "GO", "GO", "CANCEL", "CI"]), sent + 1
                run.send(name, {"ok": True, "n": sent}, key=random.choice([None, None, "a", "b", "c"]))
            case "finish" if run.active:
                run.finish(random.choice(run.active))
            case "time":
                run.pass_time(3)
            case "crash":
                run.crash(through_snapshot=random.random() < 0.5).settle()
        assert not {(each.name, each.key) for each in awaited(run.run)} & set(run.kept)
        assert not {("CANCEL", None), ("CI", None)} & set(run.kept)
    taken = [output["n"] for _, _, output in run.taken]
    kept = [signal.output["n"] for signal in run.machine.signals.kept.values()]
    assert taken
    assert Counter(taken + kept) == Counter(range(1, sent + 1))
    signals = {signal.output["n"]: signal for signal in run.facts(facts.SignalReceived)}
    for address in {(signal.name, signal.key) for signal in signals.values()}:
        order = [n for n in taken + kept if (signals[n].name, signals[n].key) == address]
        assert order == sorted(order)
