"""Edits and revisions of generated charts, through the real runtime and store."""

import copy
from collections import Counter
from random import Random

import pytest
from support import charts
from support.chart_actions import without_tracebacks
from support.checking import errors
from support.conditions import reworded, routes_of

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import Replay


def start(project, name, document):
    folder = project.root / name
    folder.mkdir()
    return folder, hc.run(charts.install(document, folder), charts.ARGS, run_id=name, workdir=folder)


def finished(run):
    while run.status == "waiting":
        gate = run.gates[-1]
        run.respond(gate, charts.answer_to(gate.prompt, gate.events))
    return run


def outcome(run):
    """With what the journal gives when it is replayed from its start, and each accepted result in it."""
    with Engine() as engine:
        steps = list(Replay(engine.store, run.id).steps())
    again = hc.open_run(run.id)
    assert (again.status, again.failed_items) == (run.status, run.failed_items)
    assert run.status == "complete", run.error
    assert again.output == run.output
    claims = Counter(
        (fact.event, repr(fact.output)) for fact in steps if isinstance(fact, facts.ActionCompleted)
    )
    return without_tracebacks(run.output), sorted(item.path for item in run.failed_items), claims


def journal(run):
    with Engine() as engine:
        return list(engine.store.read(run.id))


def bodies(body):
    """Every dictionary of states, with those of sub-charts and actors."""
    if "states" in body:
        yield body
    for inner in (*body.get("states", {}).values(), *body.get("actor_templates", {}).values()):
        yield from bodies(inner.get("chart", inner))


def edited(document, random):
    """With one change of a random kind, and still valid."""
    while True:
        new = copy.deepcopy(document)
        body = random.choice(list(bodies(new)))
        state = random.choice(list(body["states"].values()))
        action, mark = state.get("action", {}), f"e{random.randrange(10**6)}"
        placed = [actor for each in bodies(new) for actor in each.get("actors", {}).values()]
        lists = [holder[key] for holder, key in routes_of(state) if isinstance(holder[key], list)]
        kinds = ["text"] * 3 + ["insert", "skip", "limit", "guard", "actor", "output", "reword", "negate"]
        match random.choice(kinds):
            case "reword":
                reworded(body, random, mark)
            case "negate" if lists and len(route := random.choice(lists)) > 1:
                route[0]["if"] = route[0]["if"].replace("${{", "${{ not (").replace("}}", ") }}")
            case "text" if action.get("kind") == "function":
                action["args"]["label"] += mark
            case "text" if action.get("kind") == "user":
                action["prompt"] += mark
            case "text" if isinstance(state.get("input"), str):
                state["input"] += mark
            case "text" if "over" in state:
                former = state["over"] if isinstance(state["over"], list) else ["x", "y"]
                state["over"] = random.choice([[*former, mark], former[:-1], [*former[:1], mark]])
            case "text" if "chart" in state:
                state["args"]["items"] = [mark]
            case "insert" if "DONE" in state.get("transitions", ()):
                args = {"label": mark, "events": ["DONE"]}
                function = {"kind": "function", "module": ".chart_actions", "name": "act", "args": args}
                body["states"][mark] = {
                    "action": function,
                    "transitions": {"DONE": state["transitions"]["DONE"]},
                }
                state["transitions"]["DONE"] = mark
            case "skip" if "DONE" in state.get("transitions", ()):
                state["transitions"]["DONE"] = "done"
            case "limit" if "retries" in state:
                state["retries"] = random.randint(0, 3)
            case "limit" if "over" in state:
                state["concurrency"] = random.randint(1, 3)
            case "guard" if "validate" in state:
                del state["validate"], state["retries"]
            case "actor" if placed:
                random.choice(placed).update(random.choice([{"pool": random.randint(1, 3)}, {"input": mark}]))
            case "output":
                new["output"] = [*new["output"], mark]
        if new != document and not errors(new):
            return new


@pytest.mark.seeds(quick=12, long=30)
def test_after_each_edit_redoing_what_is_stale_gives_what_a_fresh_run_gives(project, seeds):
    fits = Counter()
    for seed in seeds:
        document, random = charts.generate(seed, size=8), Random(seed)
        folder, run = start(project, f"r{seed}", document)
        for number in range(3):
            if random.random() < 0.7:
                finished(run)
            charts.install(document := edited(document, random), folder)
            explained = run.explain()
            fits.update(fit for fit, count in explained.counts.items() if count)
            if explained.counts["broken"]:
                run.rewind(to_compatible=True)
                assert run.explain().compatible, seed
            elif random.random() < 0.3:
                run.resume(keep_stale=True)
                assert run.explain().compatible, seed
            run.redo(stale=True)
            assert run.explain().compatible, seed
            if number == 2 or random.random() < 0.5:
                fresh = start(project, f"r{seed}-{number}", document)[1]
                assert outcome(finished(run)) == outcome(finished(fresh)), (seed, number)
    assert fits["stale"] > len(seeds) / 2 and fits["skipped"]


@pytest.mark.seeds(quick=3, long=15)
def test_an_edit_of_conditions_that_changes_no_past_choice_is_adopted_and_repeats_nothing(project, seeds):
    for seed in seeds:
        document, random = charts.generate(seed, size=8), Random(seed)
        folder, run = start(project, f"r{seed}", document)
        expected, made = outcome(finished(run)), charts.calls(folder)
        for number in range(3):
            for index in range(5):
                reworded(random.choice(list(bodies(document))), random, f"e{number}{index}")
            charts.install(document, folder)
            assert run.explain().compatible, (seed, number)
            assert outcome(run.resume()) == expected and charts.calls(folder) == made, (seed, number)
        with Engine() as engine:
            paths = [step.path for step in Replay(engine.store, run.id).steps() if hasattr(step, "attempt")]
        assert outcome(finished(run.redo(*random.sample(paths, 1)) if paths else run)) == expected, seed
        run.rewind(to=random.randint(1, len(journal(run))))
        assert outcome(finished(run.resume())) == expected, seed


@pytest.mark.seeds(quick=8, long=30)
def test_any_series_of_commands_only_adds_facts_and_ends_as_the_first_run_did(project, seeds):
    for seed in seeds:
        random = Random(seed)
        folder, run = start(project, f"r{seed}", charts.generate(seed, size=8))
        expected = outcome(finished(run))
        for number in range(6):
            before, former = journal(run), run
            with Engine() as engine:
                steps = list(Replay(engine.store, run.id).steps())
            paths = [step.path for step in steps if isinstance(step, facts.Invoked)]
            match random.choice(["redo", "before", "to", "fork", "retry", "archive"]):
                case "redo" if paths:
                    run.redo(random.choice(paths))
                case "before" if paths:
                    run.rewind(before=random.choice(paths))
                case "to":
                    run.rewind(to=random.randint(1, len(before)))
                case "fork":
                    name = f"f{seed}-{number}"
                    run = run.fork(to=random.randint(1, len(before)), run_id=name, workdir=folder / name)
                case "retry" if run.failed_items:
                    run.retry()
                case "archive":
                    run.export("run.zip")
                    run = hc.import_run("run.zip", run_id=f"i{seed}-{number}")
                    assert journal(run)[: len(before)] == before, seed
            assert journal(former)[: len(before)] == before, seed
            if number == 5 or random.random() < 0.6:
                assert outcome(finished(run.resume())) == expected, (seed, number)
