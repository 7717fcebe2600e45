"""`redo` with other arguments runs just what read a changed value, and what follows it."""

import json

import pytest
from pydantic import BaseModel, field_validator
from support.services import Postgres, shared

import hyperchart as hc

CALLS: list[str] = []
ARGS = {"x": 1, "other": 1}


@pytest.fixture(autouse=True, params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def place(request, tmp_path, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("HYPERCHART_STORE", shared(Postgres).new_address())
    (tmp_path / "hyperchart.toml").touch()
    monkeypatch.chdir(tmp_path)


@hc.function
def note(name: str, value: object = None) -> object:
    CALLS.append(name)
    return value


def step(name, target, value=None, **options):
    return hc.state(note(name=name, value=value), transitions={"DONE": target}, **options)


def around(middle, args=None, **more):
    """`before`, then `middle` in one region beside `beside` in another, then `after`."""
    regions = {
        "one": hc.compound(initial="middle", states={"middle": middle, **more, "end": hc.final()}),
        "two": hc.compound(
            initial="s", states={"s": step("beside", "end", hc.arg("other")), "end": hc.final()}
        ),
    }
    states = {
        "before": step("before", "both"),
        "both": hc.parallel(states=regions, on_done="after"),
        "after": step("after", "end"),
        "end": hc.final(),
    }
    return hc.chart(id="c", args=args, initial="before", states=states, output=hc.arg("x"))


def each(over, value=None, **options):
    states = {"s": step(hc.t("item{n}", n=hc.key()), "end", value), "end": hc.final()}
    return hc.map(over=over, initial="s", states=states, on_done="end", **options)


def inner():
    states = {"a": step("a", "b"), "b": step("b", "end", hc.arg("y")), "end": hc.final()}
    return hc.subchart(
        hc.chart(id="inner", initial="a", states=states), args={"y": hc.arg("x")}, on_done="end"
    )


def branching(limit):
    choice = hc.choice(hc.when(hc.arg("x") > limit, "big"), "small")
    return around(choice, big=step("big", "end"), small=step("small", "end"))


X = hc.arg("x")
GUARD = hc.script("sh", ["-c", 'test "$X" -gt 0'], env={"X": X})
CASES = {
    "action": (lambda: around(step("m", "end", X)), "m after"),
    "equal value": (lambda: around(step("m", "end", X > 0)), ""),
    "only the output": (lambda: around(step("m", "end")), ""),
    "condition": (lambda: branching(1), "big after"),
    "equal condition": (lambda: branching(5), ""),
    "list": (lambda: around(each(hc.range(X))), "item1 after"),
    "in a map": (lambda: around(each([0, 1], hc.item() * X)), "item1 after"),
    "concurrency": (lambda: around(each([0, 1], concurrency=X)), ""),
    "deadline": (
        lambda: around(step("m", "end", after=hc.after(delay_ms=X * 100_000, target="end"))),
        "m after",
    ),
    "guard": (lambda: around(step("m", "end", validate=GUARD, retries=1)), "m after"),
    "sub-chart": (lambda: around(inner()), "b after"),
}


@pytest.mark.parametrize(("chart", "ran"), CASES.values(), ids=CASES)
def test_what_runs_again(chart, ran):
    run = hc.run(chart(), args=ARGS)
    CALLS.clear()
    run.redo(args={"x": 2, "other": 1})
    assert (CALLS, run.output, hc.open_run(run.id).args) == (ran.split(), 2, {"x": 2, "other": 1})


def test_a_run_that_failed_on_an_argument_is_mended():
    run = hc.run(around(step("m", "end", 1 / X)), args={"x": 0, "other": 1})
    assert run.status == "failed" and run.redo(args={"x": 4}).output == 4


def test_everything_agrees_on_the_arguments_until_a_rewind(tmp_path):
    chart = around(step("m", "end", X))
    run = hc.run(chart, args=ARGS, run_id="r")
    assert run.args == ARGS
    then = run.redo(args={"x": 2}, dry_run=True).plan.planned_at
    assert run.args == ARGS
    assert run.redo(args={"x": 2}).args["x"] == run.restart().output == 2
    assert hc.run(chart, args=ARGS | {"x": 2}, run_id="r").output == 2
    with pytest.raises(hc.HyperchartError, match="now has other arguments"):
        hc.run(chart, args=ARGS, run_id="r")
    assert run.fork().redo(args={"other": 5}).args == {"x": 2, "other": 5}
    assert run.fork(to=then).args == ARGS
    CALLS.clear()
    assert run.rewind(to=then).args == ARGS
    assert (run.resume().output, CALLS) == (1, [])


class Arguments(BaseModel):
    x: int
    other: str = "unset"


def test_the_given_arguments_are_validated_and_the_others_stay():
    run = hc.run(around(step("m", "end", X), Arguments), args={"x": 1, "other": "a"})
    for wrong in {"x": "many"}, {"y": 1}:
        with pytest.raises(hc.HyperchartError) as refusal:
            run.redo(args=wrong)
        assert refusal.value.code == "INVALID_ARGUMENTS"
    CALLS.clear()
    assert (run.redo(args={"x": "2"}).output, CALLS) == (2, ["m", "after"])


class Capped(BaseModel):
    y: int

    @field_validator("y")
    @classmethod
    def cap(cls, y: int) -> int:
        return min(y, 5)


def test_a_sub_chart_validates_what_it_is_passed_anew():
    last = step("b", "end", hc.arg("y"))
    states = {"a": step("a", "b"), "b": last, "end": hc.final()}
    chart = hc.chart(id="inner", args=Capped, initial="a", states=states)
    run = hc.run(around(hc.subchart(chart, args={"y": X}, on_done="end")), args=ARGS)
    CALLS.clear()
    run.redo(args={"x": 2})
    assert CALLS == ["b", "after"]
    assert run.redo(args={"x": 9}).result_of("both.one.middle.b") == 5


def test_a_new_concurrency_applies_to_the_items_that_are_left():
    states = {"ask": hc.state(hc.user(prompt="Well?"), transitions={"YES": "end"}), "end": hc.final()}
    asking = hc.map(over=[0, 1, 2], concurrency=X, initial="ask", states=states, on_done="end")
    run = hc.run(around(asking), args=ARGS)
    [first] = run.gates
    assert len(run.redo(args={"x": 2}).gates) == 2 and run.gates[0] == first
    assert len(hc.open_run(run.id).respond(first.seq_id, "YES").gates) == 2


def test_an_edit_needs_its_own_decision_and_may_bring_a_new_argument(tmp_path):
    def write(first, args):
        states = {
            name: {
                "action": {"kind": "script", "command": "sh", "args": ["-c", "echo $0 >> log", word]},
                "transitions": {"DONE": target},
            }
            for name, word, target in [("a", first, "b"), ("b", "${{ arg('x') }}", "end")]
        }
        args = {name: {"schema": {"type": "integer"}} for name in args}
        document = {"id": "c", "args": args, "initial": "a", "states": states | {"end": {"kind": "final"}}}
        (tmp_path / "c.json").write_text(json.dumps(document))

    write("old", "x")
    run_id = hc.run("c.json", args={"x": 1}).id
    write("${{ arg('y') }}", "xy")
    with pytest.raises(hc.HyperchartError) as refusal:
        hc.open_run(run_id).redo(args={"x": 2, "y": 7})
    assert refusal.value.code == "CHART_STALE"
    hc.open_run(run_id).redo(args={"x": 2, "y": 7}, keep_stale=True)
    hc.open_run(run_id).redo(args={"x": 3})
    hc.open_run(run_id).redo(stale=True)
    assert (tmp_path / "log").read_text().split() == ["old", "1", "2", "3", "7", "3"]


@pytest.mark.parametrize(("middle", "ran"), [(step("m", "end", X), "m after"), (each(X), "after")])
def test_the_order_of_a_mapping_counts(middle, ran):
    run = hc.run(around(middle), args=ARGS | {"x": {"a": 1, "b": 2}})
    CALLS.clear()
    run.redo(args={"x": {"b": 2, "a": 1}})
    assert (CALLS, list(run.output)) == (ran.split(), ["b", "a"])
