"""Saving and restoring a run's state, on the pure machine."""

import json
from random import Random

import pytest
from support import charts
from support.conditions import choice
from support.pictures import picture
from support.world import Bench, World, program_of, replayed

from hyperchart._machine import facts, snapshot
from hyperchart._machine.history import History
from hyperchart._machine.interpreter import Interpreter
from hyperchart._machine.state import RunState

STARTED = facts.RunStarted(
    seq=1, at=0, pin=facts.ChartVersion(document={}, directory="/"), args={}, workdir="/", host="h", salt="s"
)


def saved(run):
    return snapshot.snapshot(run, History(STARTED, ()))


def restored(data, program):
    return snapshot.restore(data, program, History(STARTED, ()))


@pytest.mark.seeds(quick=40, long=400)
def test_a_snapshot_and_the_rest_of_the_journal_equal_a_full_replay(seeds, monkeypatch):
    sections = 0
    for seed in seeds:
        monkeypatch.setattr(snapshot, "LARGE_MAP", 1 if seed % 3 else 100)
        whole, random = World(charts.generate(seed, racy=seed % 2), seed).play(), Random(seed)
        program, journal = whole.program, whole.journal
        data, done = saved(RunState(program, whole.args)), 0
        for cut in [*sorted(random.choices(range(len(journal)), k=4)), len(journal)]:
            run = restored(data, program)
            for step in journal[done:cut]:
                run.apply(step)
            data, done = saved(run), cut  # Before it is looked at, so that sections are carried over unread.
            sections += bool(data.partition(b"\n")[2])
            expected = picture(replayed(program, whole.args, journal[:cut]))
            assert picture(run) == expected, (seed, cut)
            assert picture(restored(data, program)) == expected, (seed, cut)

        cut = random.randrange(len(journal))
        plain, resumed = World(program, seed), World(program, seed)
        for world in plain, resumed:
            world.journal, world.now = journal[:cut], journal[cut].at
            world.crash()
        resumed.run = restored(saved(replayed(program, whole.args, journal[:cut])), program)
        resumed.machine = Interpreter(resumed.run, cut + 1, {})
        assert resumed.play().journal == plain.play().journal, (seed, cut)
        assert resumed.outcome() == plain.outcome(), (seed, cut)
    assert sections > len(seeds) / 2


def wide(items, **work):
    """A map, then a gate."""
    action = {"kind": "function", "module": "steps", "name": "work"}
    states = {"work": {"action": action, "transitions": {"DONE": "done"}, **work}, "done": {"kind": "final"}}
    return {
        "id": "wide",
        "initial": "items",
        "states": {
            "items": {"kind": "map", "over": items, "initial": "work", "states": states, "on_done": "ask"},
            "ask": {"action": {"kind": "user", "prompt": "Go on?"}, "transitions": {"YES": "done"}},
            "done": {"kind": "final"},
        },
    }


def finished_map(outputs):
    bench = Bench(wide(list(range(len(outputs))))).settle()
    for key, output in enumerate(outputs):
        bench.finish(f"items#{key}.work", output=output)
    return bench


def test_values_come_back_as_they_were():
    deep = []
    for _ in range(118):
        deep = [deep]
    values = [
        1,
        1.0,
        True,
        -0.0,
        10**40,
        1e300,
        "",
        "a\nb\0",
        "\udc80",
        None,
        [],
        {},
        {"b": 1, "a": [2]},
        deep,
    ]
    values += [["frames", [0]], {"branches": 0}]
    bench = finished_map(values)
    run = replayed(bench.program, {}, bench.journal)
    assert picture(restored(saved(run), bench.program)) == picture(run)


def test_a_value_that_every_instance_holds_is_written_once():
    bench = finished_map([{"text": "x" * 10_000}] * 150)
    assert len(saved(replayed(bench.program, {}, bench.journal))) < 40_000


def test_a_gate_after_a_large_map_is_answered_without_reading_the_map():
    bench = finished_map(["text"] * 150)
    data = saved(replayed(bench.program, {}, bench.journal))
    bench.run = restored(data.partition(b"\n")[0] + b"\nunreadable", bench.program)
    bench.machine = Interpreter(bench.run, len(bench.journal) + 1, {})
    bench.answer(bench.gates[0], "YES")
    assert bench.settle().run.ended.outcome == "complete"


def test_open_choices_and_the_picks_of_an_edit_are_saved():
    states = {"a": choice("b"), "b": choice("done"), "done": {"kind": "final"}}
    program = program_of({"id": "c", "initial": "a", "states": states})
    run = RunState(program, {}, {1: (facts.Pick(path="a", entry=0),)})
    again = restored(saved(run), program)
    assert picture(again) == picture(run) and [each.path for each in again.choosing] == ["b"]


def test_a_value_of_an_unknown_type_is_refused_and_not_left_out():
    run = RunState(program_of(wide([1])), {})
    run.on_cancel = print
    with pytest.raises(TypeError, match="cannot hold"):
        saved(run)


@pytest.mark.parametrize("name", ["Path", "os.system", "eval", "Interpreter"])
def test_only_records_and_frames_are_made(name):
    data = json.dumps([[name, [["plain", ["text"]]]], [], []]).encode()
    with pytest.raises(KeyError):
        restored(data, program_of(wide([1])))
