"""The real driver and SQLite journal, cut off at every commit."""

import time
from collections import Counter
from itertools import count

import pytest
from support import charts
from support.chart_actions import without_tracebacks
from support.checking import chart, step
from support.world import World

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.leased_run import LeasedRun


class Cut(BaseException):
    """Nothing catches this, so the driver gets no chance to write anything more."""


def cut_at(patch, boundary):
    """Boundary 2n is just before commit n, and 2n + 1 just after it, with its effects not yet begun."""
    commit, boundaries = LeasedRun.commit, count()

    def commit_or_cut(leased):
        if not leased.machine.facts:
            return commit(leased)
        if next(boundaries) == boundary:
            raise Cut
        new = commit(leased)
        if next(boundaries) == boundary:
            raise Cut
        return new

    patch.setattr(LeasedRun, "commit", commit_or_cut)


def finish(file, workdir):
    run = hc.run(file, charts.ARGS, run_id=workdir.name, workdir=workdir)
    while run.gates:
        gate = run.gates[0]
        run.respond(gate.seq_id, charts.answer_to(gate.prompt, gate.events))
    return run


def journal(run_id):
    with Engine() as engine:
        return list(engine.store.read(run_id))


def claims(run_id):
    return Counter(
        (fact.event, repr(fact.output)) for fact in journal(run_id) if isinstance(fact, facts.ActionCompleted)
    )


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYPERCHART_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("HYPERCHART_STORE", raising=False)
    monkeypatch.delenv("HYPERCHART_BLOBS", raising=False)


def rich_seed():
    """The first chart whose run goes through a map, a parallel, an actor, a guard and a gate."""
    for seed in count():
        document = charts.generate(seed)
        world = World(document, seed).play()
        steps = {facts.Spawned, facts.Replied, facts.Validated} <= set(map(type, world.journal))
        gate = any(fact.action == "user" for fact in world.facts(facts.Invoked))
        if steps and gate and any(state.get("kind") == "parallel" for _, state in charts.states_of(document)):
            return seed


@pytest.mark.seeds(quick=0, long=5)
def test_a_run_cut_at_any_commit_ends_the_same_and_repeats_no_accepted_action(seed, tmp_path):
    document = charts.generate(seed or rich_seed())
    file = charts.install(document, tmp_path)
    outcome, output, lost, accepted = World(document, 0).play().outcome()
    for boundary in count():
        (workdir := tmp_path / f"cut-{boundary}").mkdir()
        with pytest.MonkeyPatch.context() as patch:
            cut_at(patch, boundary)
            try:
                finish(file, workdir)
                break
            except Cut:
                pass
        before, ran_before = journal(workdir.name), len(charts.calls(workdir))
        run = finish(file, workdir)
        assert (run.status, without_tracebacks(run.output)) == (outcome, output), boundary
        assert {item.path for item in run.failed_items} == lost.keys(), boundary
        assert claims(run.id) == accepted, boundary
        # Each call since the cut must be one whose end is journaled since the cut.
        later = journal(run.id)[len(before) :]
        ends = [
            f
            for f in later
            if isinstance(f, facts.Failed) or (isinstance(f, facts.ActionCompleted) and f.output)
        ]
        assert len(charts.calls(workdir)) - ran_before == len(ends), boundary
    assert boundary > 2


def test_a_deadline_that_passed_while_nothing_ran_fires_before_the_action_starts_again(tmp_path):
    marks = {"command": "touch", "args": ["started"]}
    file = charts.install(
        chart({"work": step(action=marks, after={"delay_ms": 20, "target": "done"})}), tmp_path
    )
    (workdir := tmp_path / "late").mkdir()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Cut):
        cut_at(patch, 1)
        finish(file, workdir)
    time.sleep(0.03)
    assert finish(file, workdir).status == "complete"
    assert [type(fact) for fact in journal("late")[1:]] == [
        facts.Invoked,
        facts.DeadlinePassed,
        facts.RunEnded,
    ]
    assert not (workdir / "started").exists()
