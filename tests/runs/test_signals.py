"""Sending signals to real runs: refusals, ids, stops, deadlines, going back, and other holders of the run."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import eventually
from support.manual import follow, page
from support.signals import DONE, chart, compound, each, gate, script, waiter

import hyperchart as hc
from hyperchart import _limits
from hyperchart._runtime import signals
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.operations import NO_OPTIONS
from hyperchart._runtime.run.leased_run import LeasedRun, lease_run
from hyperchart._runtime.run.signalling import Sent

OK = {"ok": True}
TWICE = {"ask": gate("one"), "one": waiter(GO="two"), "two": waiter(GO="done")}


@pytest.fixture
def start(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.home))
    monkeypatch.delenv("HYPERCHART_STORE", raising=False)
    return lambda states, **more: hc.run(project.write("c.json", chart(states, **more)), run_id="r")


def refusal(run, *given, **more):
    before = run.log()
    with pytest.raises(hc.HyperchartError) as raised:
        run.signal(*given, **more)
    assert run.log() == before
    return raised.value.code


def received(run, **how):
    return [fact["output"] for fact in run.log(**how) if fact["kind"] == "signal_received"]


def awaits(run):
    return [signal.path for signal in run.signals]


def test_the_command_parks_lists_keeps_and_continues(project):
    states = {"ci": waiter("it's ${{ 1 + 1 }}", after=(3_600_000, "done"), CI="done")}
    project.write("c.json", chart(states, output="${{ result('ci', default=0) }}"))
    shown = project.run("run", "c.json", "--run-id", "r", status=3).stdout
    assert "ci waits for the signal CI, key it's 2" in shown
    assert "next: hyperchart signal r CI --key 'it'\"'\"'s 2' --output-json JSON" in shown
    status = project.json("signal", "r", "GO", "--id", "first", status=3)
    assert [(each["path"], each["name"], each["key"]) for each in status["signals"]] == [
        ("ci", "CI", "it's 2")
    ]
    assert [(each["name"], each["id"]) for each in status["kept_signals"]] == [("GO", "first")]
    assert "did you mean 'CANCEL'" in project.run("signal", "r", "CANCLE", status=2).stderr
    assert (
        project.json("signal", "r", "CI", "--key", "it's 2", "--output-json", '{"ok": true}')["output"] == OK
    )
    assert "took signal" in project.run("log", "r").stdout


def test_the_command_says_what_is_awaited_and_why_a_signal_was_not_taken(project, start):
    run = start({"ci": waiter("abc", CI="done")})
    run.signal("CI", OK)
    run.signal("CI", OK, key="other")
    run.signal("GO")
    kept = [line for line in project.run("status", "r").stdout.splitlines() if line.startswith("kept")]
    assert [line.partition(": ")[2] for line in kept] == [
        "CI; not taken, as it has no key",
        "CI, key other; not taken, as nothing waits for that key",
        "GO",
    ]
    assert "waits for CI" in project.run("runs").stdout


def test_what_is_refused_changes_nothing(start):
    run = start({"ci": waiter(CI="done")})
    assert refusal(run, "NOPE") == "UNKNOWN_SIGNAL"
    for output in ({"ok": 1}, None, float("nan"), object()):
        assert refusal(run, "CI", output) == "INVALID_SIGNAL"
    for labels in ({"id": ""}, {"key": "k" * 1_001}, {"key": True}, {"id": 1.5}):
        assert refusal(run, "CI", OK, **labels) == "INVALID_SIGNAL"
    assert refusal(run, "CI") == "INVALID_SIGNAL"
    assert run.signal("CI", OK).status == "complete"
    assert refusal(run, "CI", OK) == "RUN_ENDED"


def test_an_id_counts_once_also_after_the_end_and_in_a_fork(start):
    run = start(TWICE).respond("ask", "YES").signal("GO", {"a": 1, "b": 2}, id=7)
    assert awaits(run.signal("GO", {"b": 2, "a": 1}, id="7")) == ["two"]
    assert awaits(run.fork().resume().signal("GO", {"a": 1, "b": 2}, id=7)) == ["two"]
    facts = run.signal("GO").log()
    assert run.signal("GO", {"a": 1, "b": 2}, id=7).log() == facts
    assert refusal(run, "GO", {"a": True, "b": 2}, id=7) == "SIGNAL_CONFLICT"
    assert refusal(run, "GO", {"a": 1, "b": 2}, id=7, key="k") == "SIGNAL_CONFLICT"
    assert refusal(run, "CANCEL", {"a": 1, "b": 2}, id=7) == "SIGNAL_CONFLICT"


def test_a_full_run_refuses_all_but_the_signal_that_it_waits_for(start, monkeypatch):
    monkeypatch.setattr(_limits, "KEPT_SIGNALS", 2)
    run = start({"wait": waiter("k", GO="done")}).signal("GO", id="a").signal("GO")
    assert refusal(run, "GO") == "TOO_MANY_SIGNALS"
    assert run.signal("GO", id="a").signal("GO", key="k").status == "complete"


def test_a_stopped_run_keeps_it_and_it_wins_if_it_was_sent_before_the_deadline(start, monkeypatch):
    run = start({"wait": waiter(after=(60_000, "late"), GO="done"), "late": DONE | {"outcome": "failed"}})
    late = run.fork(run_id="late").resume()
    assert run.stop().signal("GO").status == "stopped"
    assert [signal.name for signal in run.kept_signals] == ["GO"]
    monkeypatch.setattr(time, "time_ns", lambda real=time.time_ns: real() + 120 * 10**9)
    assert run.resume().status == "complete"
    assert late.signal("GO").status == "failed"


def test_it_cancels_a_script_of_a_live_run(project, start):
    states = {"all": compound({"work": script(text="echo $$ > pid; exec sleep 600")}, CANCEL="done")}
    project.write("c.json", chart(states))
    with project.start("run", "c.json", "--run-id", "r") as driver:
        eventually((project.root / "pid").exists)
        hc.open_run("r").signal("CANCEL")
        assert driver.wait(60) == 0
    assert [fact["kind"] for fact in project.facts("r")][-3:] == [
        "signal_received",
        "signal_taken",
        "run_ended",
    ]


@pytest.mark.parametrize("how", ["redo", "rewind"])
def test_going_back_sets_aside_what_was_taken_frees_its_id_and_leaves_what_was_kept(start, how):
    run = start(TWICE).signal("GO", 1, id="a").signal("CANCEL", 2, id="b").respond("ask", "YES")
    run.redo("one") if how == "redo" else run.rewind(before="one").resume()
    assert awaits(run) == ["one"]
    assert [(signal.name, signal.id) for signal in run.kept_signals] == [("CANCEL", "b")]
    assert (received(run), received(run, rewound=True)) == ([2], [1, 2])
    assert awaits(run.signal("GO", 3, id="a").signal("GO", 3, id="a")) == ["two"]
    plan = run.redo("one", dry_run=True).plan if how == "redo" else run.rewind(to=1, dry_run=True).plan
    assert [(signal.name, signal.id, signal.path) for signal in plan.signals] == [("GO", "a", "one")]
    assert [signal.id for signal in run.rewind(to=1).kept_signals] == ["b"]


def test_redoing_work_that_a_signal_cancelled_sets_the_signal_aside(project, start):
    run = start({"all": compound({"work": script("ask"), "ask": gate()}, CANCEL="done")})
    assert run.signal("CANCEL", id="c").status == "complete"
    shown = project.run("redo", "r", "all.work", status=3).stderr
    assert "sets aside the signal CANCEL, which all took; its id c may be used again" in shown
    assert run.signal("CANCEL", id="c").status == "complete"


def test_a_retry_after_an_interrupt_goes_on_with_what_was_cancelled(start):
    work = compound({"work": script("ask", "echo >> calls"), "ask": gate()}, CANCEL="cancelled")
    run = start({"all": work, "cancelled": DONE | {"outcome": "failed"}}).signal("CANCEL")
    assert "'all' ended with the signal CANCEL" in run.error.message
    assert [asked.path for asked in run.retry().gates] == ["all.ask"]
    assert [visit.path for visit in run.plan.keep] == ["all.work"]


def test_an_edited_schema_makes_stale_only_what_it_would_refuse(project, start):
    run = start(TWICE).respond("ask", "YES").signal("GO", 1)
    project.write("c.json", chart(TWICE, {"GO": {"type": "integer"}}))
    assert run.resume().status == "waiting"
    project.write("c.json", chart(TWICE, {"GO": {"type": "string"}}))
    assert [state.path for state in run.explain().states if state.status == "stale"] == ["one"]
    assert awaits(run.redo(stale=True)) == ["one"]


def test_the_manual_can_be_followed(project):
    follow(page("signals.md"), project)


def test_a_keyed_item_that_comes_back_does_not_take_its_signal_again(start):
    listing = script("items", """echo '{"type": "DONE", "output": ["a"]}'""")
    items = each("${{ result('list') }}", {"wait": waiter("${{ key() }}", GO="done")}) | {
        "key": "${{ item() }}"
    }
    run = start({"list": listing, "items": items}).signal("GO", key="a")
    assert run.status == "complete"
    assert awaits(run.redo("list")) == ["items#a.wait"]


def test_an_edit_gives_a_kept_signal_to_its_new_taker_and_cannot_drop_a_route_that_was_taken(project, start):
    run = start({"wait": waiter("old", GO="all"), "all": compound({"ask": gate()}, CANCEL="done")})
    run.signal("GO", key="new").signal("CANCEL")
    project.write(
        "c.json", chart({"wait": waiter("new", GO="all"), "all": compound({"ask": gate()}, CANCEL="done")})
    )
    assert run.resume().status == "complete"
    project.write("c.json", chart({"wait": waiter("new", GO="all"), "all": compound({"ask": gate()})}))
    assert "took the signal CANCEL, which has no route now" in run.explain().states[0].reason


def test_senders_that_find_the_run_held_queue_one_signal_for_an_id_and_one_of_them_goes_on(start):
    run = start(TWICE).respond("ask", "YES")

    def send(output):
        try:
            return run.signal("GO", output, id="same") and output
        except hc.HyperchartError as error:
            return error.code

    with Engine() as engine, ThreadPoolExecutor(4) as pool:
        with lease_run(engine, "r") as lease:
            outcomes = pool.map(send, [1, 2, 1, 2])
            eventually(lease.unread)
            LeasedRun.load(engine, lease).park()
        outcomes = list(outcomes)
    [winner] = received(run)
    assert outcomes == [output if output == winner else "SIGNAL_CONFLICT" for output in (1, 2, 1, 2)]
    assert awaits(run.refresh()) == ["two"]


def test_it_is_accepted_although_the_holder_never_looks_and_then_dies(start, monkeypatch):
    monkeypatch.setattr(signals, "_DRIVER_TIMEOUT_S", 0.05)
    run = start({"wait": waiter(GO="done")})
    with Engine() as engine:
        lease = engine.store.acquire("r")
        for _ in range(2):
            assert signals.send(engine, "r", Sent("GO", id="a"), NO_OPTIONS, None).status == "running"
        assert len(lease.unread()) == 1
        lease.release()
    assert run.resume().status == "complete"


def test_a_runtime_takes_signals_and_tells_of_them(project, start):
    file = project.write("c.json", chart(TWICE, output="${{ result('two') }}"))

    async def main():
        async with hc.Runtime(charts=[file]) as runtime:
            run = await runtime.start(file)
            await run.signal("GO", 1, id="a")
            await (await run.wait()).respond("ask", "YES")
            await run.signal("GO", 2)
            return await run.result(), [event async for event in run.events()]

    output, events = asyncio.run(main())
    told = [(event.data["output"], event.data["id"]) for event in events if event.type == "signal_received"]
    assert (output, told) == (2, [(1, "a"), (2, None)])
