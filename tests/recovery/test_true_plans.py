"""A plan equals what then runs, and an operation can be held to the plan that was shown."""

from random import Random

import pytest
from support import charts
from support.revisions import calls, gate, refused, script, start, write

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise.plans import Visit, summed
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Spend
from hyperchart._service import requests
from hyperchart._service.apply import apply


def submit(request):
    """The plan of a request, whose run is left parked."""
    with Engine() as engine:
        applied = apply(engine, request)
        if isinstance(applied.run, LeasedRun):
            applied.run.park()
        return applied.plan


def agreed(plan):
    return {name: getattr(plan, name) for name in ("planned_at", "chart_version", "plan_digest")}


def finish(run_id):
    run = hc.open_run(run_id).resume()
    while run.status == "waiting":
        run.respond(run.gates[-1], charts.answer_to(run.gates[-1].prompt, run.gates[-1].events))
    assert run.status == "complete", run.error


def length(run_id):
    with Engine() as engine:
        return engine.store.length(run_id)


def invoked(run_id):
    with Engine() as engine:
        return [step for step in Replay(engine.store, run_id).steps() if isinstance(step, facts.Invoked)]


def names(visits):
    return {(each.path, each.visit) for each in visits}


@pytest.mark.seeds(quick=5, long=25)
def test_after_any_revisions_the_plan_equals_what_then_runs(project, seeds):
    for seed in seeds:
        random, run_id = Random(seed), f"r{seed}"
        (folder := project.root / run_id).mkdir()
        # A deadline cuts short what it will, so such a chart need not go the same way twice.
        document = charts.generate(seed, size=7, without=("deadline", "actors"))
        hc.run(charts.install(document, folder), charts.ARGS, run_id=run_id, workdir=folder)
        finish(run_id)
        for turn, kind in enumerate(["redo", *random.choices(["redo", "rewind", "fork"], k=3)]):
            if not (actions := invoked(run_id)):
                break
            last = length(run_id)
            if kind == "redo":
                request, fields = requests.Redo, {"paths": (random.choice(actions).path,)}
            elif kind == "rewind":
                request, fields = requests.Rewind, {"to": random.randint(1, last)}
            else:
                request, fields = requests.Fork, {"to": random.randint(1, last), "new_id": f"{run_id}-{turn}"}
            plan = submit(request(run_id=run_id, dry_run=True, **fields))
            done = submit(request(run_id=run_id, **fields))
            assert (done.keep, done.run) == (plan.keep, plan.run), (seed, turn)
            if kind == "fork":
                run_id, last = fields["new_id"], fields["to"]
            finish(run_id)
            ran = [step for step in invoked(run_id) if step.seq > last]
            assert names(plan.run) == names(ran), (seed, turn)
            assert names(plan.keep) == names(invoked(run_id)) - names(ran), (seed, turn)


def test_going_back_past_a_redo_that_took_another_way_plans_the_first_way(project):
    run = start(project, ask=gate("left", OTHER="right"), left=script("left"), right=script("right"))
    answered = length(run.respond("ask", "GO").id) - 3
    run.redo("ask").respond("ask", "OTHER")
    calls(project)
    plan = run.rewind(to=answered).plan
    assert [[each.path for each in part] for part in (plan.keep, plan.run, plan.dropped)] == [
        ["ask"],
        ["left"],
        ["ask", "right"],
    ]
    run.resume()
    assert calls(project) == ["left"]


@pytest.mark.parametrize("edited", ["a", "b"], ids=["kept work", "the target"])
def test_an_edit_since_the_plan_is_refused_and_nothing_is_written(project, edited):
    states = {"a": script("a", "b"), "b": script("b")}
    start(project, **states)
    plan = submit(requests.Redo(run_id="r", paths=("b",), dry_run=True))
    write(project, **states | {edited: script("unseen", states[edited]["transitions"]["DONE"])})
    assert refused(submit, requests.Redo(run_id="r", paths=("b",), **agreed(plan))).code == "PLAN_OUTDATED"
    assert length("r") == plan.planned_at


def test_a_file_that_is_changed_by_hand_is_in_the_plan_and_outdates_an_earlier_one(project):
    start(project, a=script("a", code="echo draft > a.txt", artifacts={"text": "a.txt"}))
    ask = requests.Redo(run_id="r", paths=("a",), dry_run=True)
    early = submit(ask)
    project.write("a.txt", "mine")
    assert refused(submit, requests.Redo(run_id="r", paths=("a",), **agreed(early))).code == "PLAN_OUTDATED"
    plan = submit(ask)
    assert early.to_save == () and project.read("a.txt") == "mine"
    (foreseen,), (saved,) = (
        plan.to_save,
        submit(requests.Redo(run_id="r", paths=("a",), **agreed(plan))).saved,
    )
    assert foreseen.file == saved.file == "a.txt" and saved.saved_as.startswith(foreseen.saved_as)


def test_work_that_used_no_model_has_no_cost():
    free, paid = (Visit("a", 1, "agent", "target", True, 0, usage) for usage in (Spend(), Spend(3, 1, 0.5)))
    assert summed([free, free]) == Spend(0, 0, None)
    assert summed([paid, free, paid]) == Spend(6, 2, 1.0)
