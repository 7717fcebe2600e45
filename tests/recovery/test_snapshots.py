"""Long runs open from a snapshot, which never changes what they are."""

import asyncio
import os
import re
import shutil
from pathlib import Path
from random import Random

import pytest
from support import charts
from support.chart_actions import without_tracebacks
from support.pictures import picture
from support.revisions import body, gate, refused
from support.services import Postgres, shared, wait_until

import hyperchart as hc
from hyperchart._machine import facts, snapshot
from hyperchart._machine.state import RunState
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run import snapshots
from hyperchart._runtime.run.replay import Replay, load_run

STEPS = """
import hyperchart as hc

async def count(visit, rounds, label):
    return hc.Event("MORE" if visit % rounds else "DONE", f"{label}{visit}")
"""
LONG = 100
FEW = 60
"""Facts that a command may read however long the run is."""

both_stores = pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def store(request, project, monkeypatch):
    monkeypatch.setattr(snapshots, "FEWEST_FACTS", 100)
    if getattr(request, "param", "") == "postgres":
        project.env["HYPERCHART_STORE"] = shared(Postgres).new_address()
        monkeypatch.setenv("HYPERCHART_STORE", project.env["HYPERCHART_STORE"])


@pytest.fixture
def read(store, monkeypatch):
    """The facts that this process has read from any journal."""
    with Engine() as engine:
        kind = type(engine.store)
    seen, real = [], kind.read

    def counting(*args, **how):
        return (seen.append(fact) or fact for fact in real(*args, **how))

    monkeypatch.setattr(kind, "read", counting)
    return seen


def write(project, rounds=LONG, prompt="Go on?", then="ask"):
    args = {"visit": "${{ visit() }}", "rounds": rounds, "label": "${{ arg('label') }}"}
    action = {"kind": "function", "module": ".steps", "name": "count", "args": args}
    loop = {"action": action, "transitions": {"MORE": "loop", "DONE": then}}
    states = body(loop=loop, ask=gate(prompt=prompt, AGAIN="loop"))
    project.write("steps.py", STEPS)
    head = {"id": "c", "args": {"label": {}}, "output": "${{ result('loop') }}"}
    return project.write("chart.json", head | states)


def parked(project, run_id="r", label="a", rounds=LONG):
    run = hc.run(write(project, rounds), {"label": label}, run_id=run_id)
    assert run.status == "waiting", run.error
    return run


def stored(run_id="r"):
    with Engine() as engine:
        return engine.store.snapshot(run_id)


def plant(data, run_id="r"):
    with Engine() as engine:
        record, lease = engine.store.record(run_id), engine.store.acquire(run_id)
        lease.save_snapshot(data)
        assert lease.park(record.summary, record.wake_at)


def snapshot_used(run_id="r", until=None):
    """Require that the run loads as its whole journal folds, and give the fact that the loader began at."""
    with Engine() as engine:
        history, run = load_run(engine.store, run_id, until=until)
        replay = Replay(engine.store, run_id, until=until)
        whole = RunState(
            replay.program, replay.history.started.args, replay.history.choices, replay.history.run_ids
        )
        for step in replay.steps():
            whole.apply(step)
    assert picture(run) == picture(whole)
    assert picture(history, without=["snapshot_seq"]) == picture(replay.history, without=["snapshot_seq"])
    return history.snapshot_seq


@both_stores
def test_a_long_run_is_opened_answered_and_finished_without_reading_its_past(project, read):
    asked = parked(project).gates[0].seq_id

    def reads_little(command):
        read.clear()
        command()
        return len(read) < FEW

    run = hc.open_run("r")
    assert reads_little(run.refresh)
    assert reads_little(run.stop)
    assert reads_little(run.resume)
    assert reads_little(lambda: refused(run.respond, 3, "GO"))
    assert reads_little(lambda: hc.run("chart.json", {"label": "a"}, run_id="r"))
    assert reads_little(lambda: run.respond(asked, "GO"))
    assert reads_little(lambda: run.respond(asked, "GO"))
    assert reads_little(lambda: refused(run.respond, asked, "AGAIN"))
    assert reads_little(lambda: hc.open_run("r").output)
    assert (run.status, run.output) == ("complete", f"a{LONG}")


def test_a_runtime_finishes_a_long_run_without_reading_its_past(project, read):
    parked(project)
    read.clear()

    async def finish():
        async with hc.Runtime(charts=["chart.json"]) as runtime:
            run = await runtime.get("r")
            await run.respond("ask", "GO")
            return await run.result()

    assert asyncio.run(finish()) == f"a{LONG}"
    assert len(read) < FEW


def test_a_short_run_has_no_snapshot_and_a_long_one_gets_no_new_one_for_a_few_facts(project):
    parked(project, "short", rounds=40)
    assert stored("short") is None
    run, first = parked(project), stored()
    run.stop().resume()
    assert stored() == first
    run.respond(run.gates[0], "AGAIN")
    assert snapshot_used() == run.gates[0].seq_id


def test_a_busy_run_gets_snapshots_while_it_is_driven_and_when_it_ends(project, monkeypatch):
    monkeypatch.setattr(snapshots, "FACTS_WHILE_BUSY", 200)
    monkeypatch.setattr(snapshots, "_FACTS_PER_MS", 10**6)
    saved, real = [], snapshots.save
    monkeypatch.setattr(snapshots, "save", lambda *args: saved.append(args[-1].seq) or real(*args))
    assert hc.run(write(project, 170, then="done"), {"label": "a"}, run_id="r").status == "complete"
    assert [seq // 100 for seq in saved] == [2, 3]
    assert snapshot_used() == saved[-1]


def test_a_busy_run_gets_no_snapshot_that_would_cost_much_of_its_time(project, monkeypatch):
    monkeypatch.setattr(snapshots, "FACTS_WHILE_BUSY", 100)
    monkeypatch.setattr(snapshots, "_FACTS_PER_MS", 10**-6)
    assert hc.run(write(project, then="done"), {"label": "a"}, run_id="r").status == "complete"
    assert stored() is None


def test_a_run_whose_driver_is_killed_at_a_gate_has_a_snapshot(project):
    write(project, 300)
    with project.start("run", "chart.json", "--run-id", "r", "--arg", "label=a", "--wait"):
        wait_until(stored, "the snapshot")
    assert snapshot_used() > 600


@both_stores
def test_a_snapshot_that_is_damaged_foreign_or_missing_costs_only_time(project, monkeypatch):
    parked(project, "other", "b")
    parked(project, "r", "earlier")
    earlier = stored()
    hc.open_run("r").delete()
    run = parked(project)
    good = stored()
    seq, key, _ = good.split(b" ", 2)
    wrong = {
        "empty": b"",
        "noise": os.urandom(1_000),
        "cut short": good[: len(good) // 2],
        "no state": b"%b %b []" % (seq, key),
        "another class": good.replace(b"ActionFrame", b"Interpreter"),
        "another fact": good.replace(seq, b"9", 1),
        "past the end": good.replace(seq, b"99999", 1),
        "another run's": stored("other"),
        "an earlier run's with this id": earlier,
    }
    for why, data in wrong.items():
        plant(data)
        assert snapshot_used() == 0, why
    plant(good)
    assert snapshot_used() == int(seq)
    monkeypatch.setattr(snapshots, "_CODE_VERSION", 1)
    assert snapshot_used() == 0
    assert run.respond(run.gates[0], "GO").output == f"a{LONG}"
    assert snapshot_used() == int(seq)  # Whoever had to replay the run has left a new one.


def test_the_version_of_a_snapshot_covers_all_the_code_that_the_machine_imports():
    package = Path(hc.__file__).parent
    files = {file for pattern in snapshots.MACHINE_SOURCE for file in package.glob(pattern)}
    source = "".join(file.read_text() for file in files)
    imported = {package / name.replace(".", "/") for name in re.findall(r"from hyperchart\.(\S+)", source)}
    assert imported and all(files & {each.with_suffix(".py"), each / "__init__.py"} for each in imported)


def test_a_snapshot_that_the_later_facts_do_not_fit_is_ignored(project):
    run = parked(project)
    run.respond(run.gates[0], "GO")
    with Engine() as engine:
        history, early = load_run(engine.store, "r", until=5)
    seq, key, _ = stored().split(b" ", 2)
    history.seq = int(seq)
    plant(b"%b %b %b" % (seq, key, snapshot.snapshot(early, history)))
    assert snapshot_used() == 0


def test_a_snapshot_that_cannot_be_made_does_not_hold_up_the_run(project, monkeypatch):
    monkeypatch.setattr(snapshots, "snapshot", lambda *_: 1 / 0)
    run = parked(project)
    assert stored() is None
    assert run.respond(run.gates[0], "GO").output == f"a{LONG}"


@both_stores
def test_a_snapshot_from_before_a_revision_is_not_used_after_it(project):
    run = parked(project)
    asked, before = run.gates[0].seq_id, stored()
    assert (snapshot_used(until=asked), snapshot_used(until=asked - 1)) == (asked, 0)
    write(project, prompt="Really?")
    for revise in run.resume, lambda: run.redo("ask"), lambda: run.rewind(to=2 * LONG - 20).resume():
        revise()
        assert snapshot_used() > asked
        plant(before)
        assert snapshot_used() == 0
    fork = run.fork(to=101, run_id="f", workdir=project.root / "f")
    run.export("r.zip")
    for copy in fork, hc.import_run("r.zip", run_id="i"):
        plant(before, copy.id)
        assert snapshot_used(copy.id) == 0
        copy.resume()
        assert copy.respond(copy.gates[0], "GO").output == f"a{LONG}"


def test_a_moved_project_keeps_its_snapshot_and_works_in_its_new_place(project, monkeypatch):
    asked = parked(project).gates[0].seq_id
    new = shutil.move(project.root, project.root.with_name("moved"))
    monkeypatch.chdir(new)
    monkeypatch.setenv("HYPERCHART_HOME", str(new / ".hyperchart"))
    assert snapshot_used() == asked
    run = hc.open_run("r").respond(asked, "AGAIN")
    assert snapshot_used() > asked
    with Engine() as engine:
        history, _ = load_run(engine.store, "r")
    assert (history.workdir, history.pin.directory) == (str(new), str(new))
    assert run.respond(run.gates[0], "GO").output == f"a{2 * LONG}"


@pytest.mark.seeds(quick=4, long=25)
def test_with_a_snapshot_at_any_commit_revised_runs_load_and_end_as_without(project, monkeypatch, seeds):
    def finished(run):
        while run.status == "waiting":
            run.respond(asked := run.gates[-1], charts.answer_to(asked.prompt, asked.events))
            used.append(snapshot_used(run.id))
        assert run.status == "complete", run.error
        return without_tracebacks(run.output), sorted(item.path for item in run.failed_items)

    used, chance = [], Random(0)
    monkeypatch.setattr(snapshot, "LARGE_MAP", 1)
    for seed in seeds:
        random, folder = Random(seed), project.root / f"s{seed}"
        folder.mkdir()
        chart = charts.install(charts.generate(seed, size=8), folder)
        expected = finished(hc.run(chart, charts.ARGS, run_id=f"plain{seed}", workdir=folder))
        with monkeypatch.context() as patch:
            patch.setattr(snapshots, "is_due", lambda *_: chance.random() < 0.3)
            run = hc.run(chart, charts.ARGS, run_id=f"r{seed}", workdir=folder)
            for number in range(5):
                assert finished(run.resume()) == expected, (seed, number)
                with Engine() as engine:
                    steps = list(Replay(engine.store, run.id).steps())
                paths = [step.path for step in steps if isinstance(step, facts.Invoked)]
                match random.choice(["redo", "redo", "rewind", "fork"]):
                    case "redo" if paths:
                        run.redo(random.choice(paths))
                    case "rewind":
                        run.rewind(to=random.choice(steps).seq)
                    case "fork":
                        name = f"f{seed}-{number}"
                        run = run.fork(to=random.choice(steps).seq, run_id=name, workdir=folder / name)
                used += snapshot_used(run.id), snapshot_used(run.id, random.choice(steps).seq)
    assert sum(map(bool, used)) > len(seeds)
