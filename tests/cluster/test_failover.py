"""What happens to a run when its workers, or the servers under them, go away."""

import random
import signal
import time
from collections import Counter

import psutil
import pytest
from support.cli import eventually
from support.cluster import Cluster, chain, fan, script
from support.services import Postgres, Temporal, running

from hyperchart._machine import facts
from hyperchart._machine.gates import Answer
from hyperchart._runtime.run import inbox

HELD = """echo "$WORKER $$ $HYPERCHART_IDEMPOTENCY_KEY" >> "$NOTES/began"
until [ -e "$NOTES/go" ]; do sleep 0.1; done"""
QUICK = ("--lease", 2)


def held(**state):
    return {"action": script(HELD), "hermetic": True, **state}


def began(cluster, count):
    """The worker, process id and idempotency key of each start."""
    eventually(lambda: len(cluster.noted("began")) >= count, f"{count} starts")
    return [line.split() for line in cluster.noted("began")]


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_an_action_goes_on_while_its_driver_is_replaced(cluster):
    cluster.write("c.json", chain(held(queue="far", on_crash="fail")))
    first = cluster.worker("first", ready=False)
    cluster.submit()
    eventually(cluster.jobs)
    cluster.worker("far", "--queue", "far")
    began(cluster, 1)
    first.kill()
    (cluster.notes / "go").touch()
    cluster.wait_until("complete")
    assert len(cluster.noted("began")) == 1


def test_a_killed_workers_actions_are_treated_as_their_on_crash_says(cluster):
    regions = {
        rule: {"kind": "compound", "initial": "s0", "states": chain(held(on_crash=rule))["states"]}
        for rule in ("retry", "ask")
    }
    both = {"kind": "parallel", "states": regions, "transitions": {}, "on_done": "end"}
    cluster.write("c.json", chain(both))
    first = cluster.worker("first", *QUICK, ready=False)
    cluster.submit()
    before = began(cluster, 2)
    first.kill()
    eventually(lambda: all(is_gone(pid) for _, pid, _ in before), "its scripts to die with it")
    (cluster.notes / "go").touch()
    cluster.worker("second", *QUICK, ready=False)
    (gate,) = cluster.wait_until("waiting")["gates"]
    assert gate["path"] == "s0.ask.s0"
    assert [fact.path for fact in cluster.journal(facts.Restarted)] == ["s0.retry.s0"]
    cluster.run("respond", "r", gate["seq_id"], "RETRY", *cluster.there)
    assert Counter(key for _, _, key in began(cluster, 4)) == {key: 2 for _, _, key in before}


@pytest.mark.slow
def test_on_sigterm_a_worker_finishes_its_actions_and_starts_no_more(cluster):
    cluster.write("c.json", chain(fan(4, held(on_crash="fail"), on_done="end")))
    first = cluster.worker("first", "--slots", 2, ready=False)
    cluster.submit()
    began(cluster, 2)
    first.process.send_signal(signal.SIGTERM)
    first.wait_to_say("draining")
    (cluster.notes / "go").touch()
    assert first.process.wait(60) == 0
    assert len(cluster.noted("began")) == 2
    cluster.worker("second", ready=False)
    cluster.wait_until("complete")
    assert [worker for worker, _, _ in began(cluster, 4)] == ["first", "first", "second", "second"]
    assert cluster.journal(facts.Stopped, facts.Restarted) == []


def test_a_command_that_takes_a_run_back_keeps_what_the_last_worker_finished(cluster):
    work = script(f'{HELD}; echo "$WORKER" > "$FILE"', env={"FILE": "${{ key() }}.txt"})
    step = {"action": {**work, "artifacts": {"who": "${{ key() }}.txt"}}, "hermetic": True}
    cluster.write("c.json", chain(fan(2, {**step, "on_crash": "fail"}, on_done="end")))
    far = cluster.worker("far", "--slots", 1, ready=False)
    cluster.submit()
    began(cluster, 1)
    far.process.send_signal(signal.SIGTERM)
    far.wait_to_say("r: running")  # Its driver has left, so nobody reads the result.
    (cluster.notes / "go").touch()
    assert far.process.wait(60) == 0
    cluster.run("resume", "r", env={"WORKER": "command"})
    assert [worker for worker, _, _ in began(cluster, 2)] == ["far", "command"]
    assert sorted(cluster.read(f"{key}.txt") for key in range(2)) == ["command\n", "far\n"]


@pytest.mark.slow
@pytest.mark.parametrize("taken_back", [False, True])
def test_a_retry_asks_before_it_repeats_what_the_failure_cut_short(cluster, taken_back):
    fails = script('until [ -e "$NOTES/began" ]; do sleep 0.1; done; [ -e "$NOTES/go" ]')
    regions = {
        name: {"kind": "compound", "initial": "s0", "states": chain(step)["states"]}
        for name, step in {"pay": held(on_crash="ask"), "other": {"action": fails}}.items()
    }
    cluster.write(
        "c.json", chain({"kind": "parallel", "states": regions, "transitions": {}, "on_done": "end"})
    )
    worker = cluster.worker("home", ready=False)
    cluster.run("run", "c.json", "--run-id", "r", *cluster.there, status=1)
    (cluster.notes / "go").touch()
    if taken_back:
        worker.end()
    cluster.run("retry", "r", status=3)
    assert [fact.path for fact in cluster.journal(facts.OutcomeUnknown)] == ["s0.pay.s0"]
    assert len(cluster.noted("began")) == 1


@pytest.mark.slow
def test_a_thawed_worker_does_not_write_over_the_output_of_its_replacement(cluster):
    action = script(f'{HELD}; echo "said by $WORKER"')
    cluster.write("c.json", chain({"action": action, "hermetic": True}))
    frozen = cluster.worker("frozen", *QUICK, ready=False)
    cluster.submit()
    began(cluster, 1)
    frozen.process.send_signal(signal.SIGSTOP)
    (cluster.notes / "go").touch()
    cluster.worker("second", *QUICK, ready=False)
    cluster.wait_until("complete")
    frozen.process.send_signal(signal.SIGCONT)
    frozen.wait_to_say("another worker has taken over")
    frozen.end()
    assert "said by second" in cluster.run("output", "r", "s0").stdout


@pytest.mark.slow
def test_a_stop_and_a_deadline_end_the_processes_on_other_workers(cluster):
    late = held(after={"delay_ms": 2000, "target": "s2"})
    cluster.write("c.json", chain(held(), late, {"action": {"kind": "user", "prompt": "Go on?"}}))
    cluster.worker("far", ready=False)
    with cluster.start("run", "c.json", "--run-id", "r", *cluster.there) as follower:
        ((_, pid, _),) = began(cluster, 1)
        follower.send_signal(signal.SIGINT)
        assert follower.wait(60) == 4
    assert is_gone(pid)
    assert cluster.journal(facts.Failed) == []
    cluster.write("c.json", cluster.read("c.json").replace("until [", "true || until [", 1))
    assert cluster.json("resume", "r", status=3)["gates"][0]["path"] == "s2"
    assert all(worker == "far" and is_gone(pid) for worker, pid, _ in began(cluster, 2))
    assert [fact.path for fact in cluster.journal(facts.DeadlinePassed)] == ["s1"]


@pytest.mark.slow
def test_a_function_that_keeps_crashing_its_process_stops_the_run_and_spares_the_worker(cluster):
    cluster.write("steps.py", "import os\n\ndef crash():\n    os._exit(9)\n")
    action = {"kind": "function", "module": "./steps.py", "name": "crash"}
    cluster.write("c.json", chain({"action": action}))
    worker = cluster.worker("home", ready=False)
    assert cluster.json("run", "c.json", *cluster.there, status=4)["error"]["code"] == "WORKER_LOST"
    worker.end()


@pytest.mark.parametrize("rounds", [25, pytest.param(400, marks=pytest.mark.slow)])
def test_an_answer_that_races_with_parking_always_wakes_the_run(cluster, rounds):
    ask = {"action": {"kind": "user", "prompt": "Again?"}, "transitions": {"AGAIN": "s0", "DONE": "end"}}
    cluster.write("c.json", chain(ask))
    cluster.worker("far", ready=False)
    cluster.submit()
    chance, gate = random.Random(rounds), 0
    for event in ["AGAIN"] * rounds + ["DONE"]:
        # The driver parks as soon as it has journaled the gate, so this does not sleep between looks.
        deadline = time.monotonic() + 60
        while not (opened := list(cluster.store.read("r", after=gate, kinds=(facts.Invoked,)))):
            assert time.monotonic() < deadline, "a wake-up was lost"
        gate = opened[0].seq
        time.sleep(chance.random() / 200)
        inbox.post(cluster.store, "r", inbox.Respond(Answer(gate=gate, event=event, output={}, who="test")))
    cluster.wait_until("complete")
    assert len(cluster.journal(facts.ActionCompleted)) == rounds + 1


STEPS = """
import os, time
from pathlib import Path

def square(number: int):
    ran = Path(os.environ["NOTES"], "ran")
    with ran.open("a") as notes:
        print(number, time.time_ns() // 1_000_000, file=notes)
    # By order of starting: workers take items in no set order, and late ones would fill every slot.
    batch = min(len(ran.read_text().splitlines()) // 35, 5)
    time.sleep(0.1)
    while not ran.with_name(f"batch{batch}").exists():
        time.sleep(0.1)
    Path(f"{number}.txt").write_text(str(number**2))
    return number**2

def add(files: list[Path]):
    return sum(int(file.read_text()) for file in files)
"""


@pytest.mark.seeds(quick=0, long=3)
def test_a_map_of_200_ends_right_whatever_is_killed_frozen_or_restarted(tmp_path, seed):
    chance = random.Random(seed)
    function = {"kind": "function", "module": "./steps.py"}
    square = {"name": "square", "args": {"number": "${{ item() }}"}, "artifacts": {"n": "${{ key() }}.txt"}}
    add = {"name": "add", "args": {"files": "${{ join_artifact_of('s0.work') }}"}}
    chart = chain(
        fan(200, {"action": function | square, "hermetic": True}, on_done="s1"),
        {"action": function | add, "hermetic": True},
        output={"sum": "${{ result('s1') }}", "squares": "${{ join_result_of('s0.work') }}"},
    )
    with (
        running(Postgres) as postgres,
        running(Temporal) as temporal,
        Cluster(tmp_path, postgres, temporal) as cluster,
    ):
        cluster.write("steps.py", STEPS)
        cluster.write("c.json", chart)
        options = ("--slots", 2, "--lease", 3)
        workers = {name: cluster.worker(name, *options, ready=False) for name in ("a", "b", "c")}
        cluster.submit()

        def driver():
            holder = cluster.store.record("r").driver or ""
            return next((name for name, w in workers.items() if f"pid {w.process.pid} " in holder), None)

        def accepted_so_far():
            assert cluster.journal(facts.Stopped, facts.Failed) == []
            return len(cluster.journal(facts.ActionCompleted))

        def kill(name):
            workers[name].kill()
            workers[name] = cluster.worker(name, *options, ready=False)

        def kill_the_driver():
            kill(eventually(driver))

        def kill_another():
            spared = eventually(driver)
            kill(chance.choice([name for name in workers if name != spared]))

        def freeze_the_driver():
            name = eventually(driver)
            workers[name].process.send_signal(signal.SIGSTOP)
            eventually(lambda: driver() not in (None, name), "another driver")
            workers[name].process.send_signal(signal.SIGCONT)
            workers[name].wait_to_say("another worker has taken over")

        def restart_temporal():
            temporal.stop()
            temporal.start()

        blows = [kill_the_driver, kill_another, freeze_the_driver, postgres.restart, restart_temporal]
        chance.shuffle(blows)
        for batch, blow in enumerate(blows):
            goal = accepted_so_far() + chance.randint(3, 10)
            (cluster.notes / f"batch{batch}").touch()  # So that work is left, however long a blow takes.
            eventually(lambda goal=goal: accepted_so_far() >= goal, f"{goal} results before {blow.__name__}")
            time.sleep(chance.random() / 10)
            assert not cluster.journal(facts.RunEnded)
            blow()
        (cluster.notes / f"batch{len(blows)}").touch()
        output = cluster.wait_until("complete")["output"]

        squares = [number**2 for number in range(200)]
        assert output == {"sum": sum(squares), "squares": squares}
        journal = cluster.journal()
        assert [fact.seq for fact in journal] == list(range(1, len(journal) + 1))
        paths = sorted([*(f"s0#{number}.work" for number in range(200)), "s1"])
        assert sorted(fact.path for fact in cluster.journal(facts.Invoked)) == paths
        assert sorted(fact.path for fact in cluster.journal(facts.ActionCompleted)) == paths
        accepted = {fact.path: fact.at for fact in cluster.journal(facts.ActionCompleted)}
        restarts = Counter(fact.path for fact in cluster.journal(facts.Restarted))
        starts = Counter()
        for number, at in map(str.split, cluster.noted("ran")):
            starts[path := f"s0#{number}.work"] += 1
            assert int(at) <= accepted[path]
            assert starts[path] <= 1 + restarts[path]
        assert cluster.jobs() == []
