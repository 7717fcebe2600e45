"""Python charts really run, wherever they are defined."""

import asyncio
import dataclasses
import enum
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal
from uuid import uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_validator
from support.cli import Project
from support.python_mistakes import SHOP
from typing_extensions import TypedDict

import hyperchart as hc

END = {"DONE": "done"}
SOLD = {"thanks": "for ada: 2", "receipts": [{"number": "ada-tea"}, {"number": "ada-milk"}]}


def line(*states, **options):
    """A chart of states named a, b, c..., whose output is by default the result of the last."""
    options["output"] = options["output"] if "output" in options else hc.result(states[-1])
    named = dict(zip("abcdef", states, strict=False))
    return hc.chart(id="test", initial="a", states=named | {"done": hc.final()}, **options)


def python(project, *args):
    done = subprocess.run(
        [sys.executable, *args], cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Box(BaseModel):
    size: Size
    packed_at: datetime = Field(alias="packedAt")
    corners: tuple[int, int] = (1, 2)
    inner: "Box | None" = None


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


class Label(TypedDict):
    text: str


BOX = Box(size=Size.LARGE, packedAt=datetime(2030, 1, 2, tzinfo=UTC))


@hc.function
def pack() -> Box:
    return BOX


@hc.function
def kinds(box: Box, size: Size, at: datetime, point: Point, label: Label, file: Path) -> list[str]:
    return [type(each).__name__ for each in (box, size, at, box.corners, point, label)] + [file.name]


@hc.function
async def echo(value: str) -> str:
    await asyncio.sleep(0)
    return value


@hc.function
def same(value):
    return value


@hc.function
def invert(n: int) -> float:
    return 1 / n


@hc.function
def halve(n: int) -> hc.Event[Literal["EVEN"], Point] | hc.Event[Literal["ODD"], Label]:
    return hc.Event("ODD", Label(text=f"odd {n}")) if n % 2 else hc.Event("EVEN", Point(n // 2))


@hc.guard
async def long_enough(event: hc.Event[str, Label], least: int = 3) -> hc.Verdict:
    return len(event.output["text"]) >= least or hc.reject("longer")


def test_a_chart_runs_as_a_script_and_through_the_command(tmp_path):
    project = Project(tmp_path / "my café")
    project.write("shop.py", SHOP)
    assert "[Receipt(number='ada-tea'), Receipt(number='ada-milk')]" in python(project, "shop.py")
    assert project.read("why.txt") == "no refunds\n"
    args = '{"customer": "ada", "skus": ["tea", "milk"]}'
    assert project.json("run", "shop.py", "--args-json", args)["output"] == SOLD


GATED = """
    import hyperchart as hc
    from {steps} import Word, shout

    ask = hc.state(hc.user(prompt="A word?", reply=Word), transitions={{"GO": "say"}})
    say = hc.state(shout(word=hc.result(ask)), transitions={{"DONE": "done"}})
    states = {{"ask": ask, "say": say, "done": hc.final()}}
    chart = hc.chart(id="gated", output=hc.result(say), initial="ask", states=states)

    if __name__ == "__main__":
        run = hc.run(chart, run_id="r")
        print(run.status, run.gates[0].seq_id)
"""
STEPS = """
    from pydantic import BaseModel, field_validator
    import hyperchart as hc

    class Word(BaseModel):
        text: str

        @field_validator("text")
        @classmethod
        def one_word(cls, text):
            assert " " not in text, "one word only"
            return text

    @hc.function
    def shout(word: Word) -> str:
        return word.text.upper()
"""
LAYOUTS = {
    "one script": (
        {"my-flow.py": STEPS + GATED.format(steps="__main__").replace("from __main__", "#")},
        ["my-flow.py"],
    ),
    "two scripts": ({"flow.py": GATED.format(steps="steps"), "steps.py": STEPS}, ["flow.py"]),
    "package": (
        {
            "app/__init__.py": "",
            "app/flows/__init__.py": "",
            "app/flows/a.py": GATED.format(steps="..steps"),
            "app/steps.py": STEPS,
        },
        ["-m", "app.flows.a"],
    ),
    "package with no __init__": (
        {"app/flows/a.py": GATED.format(steps="app.steps"), "app/steps.py": STEPS},
        ["-m", "app.flows.a"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_a_run_that_a_program_started_is_finished_by_the_command(tmp_path, layout):
    project, (files, command) = Project(tmp_path), LAYOUTS[layout]
    for name, text in files.items():
        project.write(name, text)
    status, gate = python(project, *command).split()
    assert status == "waiting"
    answer = ("respond", "r", gate, "GO", "--output-json")
    assert "one word only" in project.refusal(*answer, '{"text": "a b"}')["message"]
    assert project.json(*answer, '{"text": "hi"}')["output"] == "HI"
    assert (
        project.json("check", next(name for name, text in files.items() if "hc.chart" in text))["diagnostics"]
        == []
    )


def test_parameters_arrive_as_their_types_and_aliases_are_followed():
    packed = hc.state(pack(), transitions={"DONE": "b"})
    box = hc.result(packed)
    action = kinds(box, box.size, box.packed_at, hc.bind(Point, x=1), {"text": box.size.value}, Path("a/b"))
    run = hc.run(line(packed, hc.state(action, transitions=END)))
    assert run.output == ["Box", "Size", "datetime", "tuple", "Point", "dict", "b"]


def test_the_output_has_the_type_that_the_editor_shows():
    packed = hc.state(pack(), transitions=END)
    box = hc.result(packed)
    assert hc.run(line(packed)).output == BOX
    assert hc.run(line(packed, output={"box": box, "all": [box], "n": 1})).output == {
        "box": BOX,
        "all": [BOX],
        "n": 1,
    }
    assert hc.run(line(packed, output=hc.bind(Box, size=box.size, packedAt=box.packed_at))).output == BOX
    assert hc.run(line(packed, output=Point(1, 2))).output == Point(1, 2)
    assert hc.run(line(packed, output=hc.t("{size}!", size=box.size.value))).output == "l!"


def test_a_model_that_is_local_to_a_function_keeps_its_validators():
    class Even(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def is_even(cls, n):
            assert n % 2 == 0, "it is odd"
            return n

    def reply(n, kind=Even):
        envelope = hc.json({"type": "DONE", "output": n})
        return hc.run(line(hc.state(hc.script("cat", stdin=envelope, reply=kind), transitions=END)))

    assert reply({"n": 2}).output == Even(n=2)
    assert "it is odd" in reply({"n": 3}).error.message
    assert "it is odd" in reply([{"n": 3}], list[Even]).error.message
    assert "it is odd" in reply(3, Annotated[int, AfterValidator(Even.is_even)]).error.message
    assert "it is odd" in reply({"n": 3}, hc.contract("even", "1", Even)).error.message


def test_arguments_are_validated_and_their_defaults_filled_in_before_the_run_exists():
    class Args(BaseModel):
        n: int = Field(gt=0)
        tags: list[str] = ["new"]
        id: str = Field(default_factory=lambda: uuid4().hex)

    chart = line(hc.state(same(hc.arg(Args)), transitions=END), args=Args)
    with pytest.raises(hc.HyperchartError, match="n: Input should be greater than 0"):
        hc.run(chart, {"n": 0})
    assert hc.runs() == []
    first, second = (hc.run(chart, {"n": 1}).output for _ in range(2))
    assert (first["n"], first["tags"]) == (1, ["new"])
    assert first["id"] != second["id"]


def test_each_event_of_a_function_may_have_its_own_output():
    routes = {
        "EVEN": hc.transition("a", input={"n": hc.event(Point).x}),
        "ODD": hc.transition("b", input=hc.event(Label)),
    }
    first = hc.state(
        halve(n=hc.input("n")), input={"n": {"type": "integer", "default": 12}}, transitions=routes
    )
    last = hc.state(echo(hc.input(Label)["text"]), input=Label, transitions=END)
    assert hc.run(line(first, last)).output == "odd 3"


def test_a_guard_sends_a_gate_back_and_the_same_id_continues_the_run():
    chart = line(
        hc.state(hc.user(prompt="Name?", reply=Label), validate=long_enough, retries=1, transitions=END)
    )
    run = hc.run(chart, run_id="named")
    with pytest.raises(hc.HyperchartError, match="waiting"):
        _ = run.output
    assert run.respond(run.gates[0], "DONE", Label(text="a")).status == "waiting"
    run.respond(run.gates[0], "DONE", Label(text="abc"))
    assert hc.run(chart, run_id="named").output == {"text": "abc"}
    assert len(hc.runs()) == 1


def test_a_failed_item_is_left_out_of_a_join_and_listed():
    numbers = [1, 0, 4]
    one = hc.state(invert(hc.item(numbers)), transitions=END, on_error="lost")
    body = {"one": one, "done": hc.final(), "lost": hc.failed()}
    each = hc.map(over=numbers, initial="one", states=body, on_done="done")
    output = {"kept": hc.join_result_of(one, skip_missing=True), "lost": hc.failed_items(each)}
    found = hc.run(
        hc.chart(id="c", output=output, initial="a", states={"a": each, "done": hc.final()})
    ).output
    assert (found["kept"], [item.key for item in found["lost"]]) == ([1, 0.25], ["1"])


def test_a_caught_failure_is_the_input_of_the_next_state():
    caught = hc.transition("b", input=hc.event(hc.Failure))
    first = hc.state(
        invert(0), transitions={"DONE": "c"}, backoff=hc.backoff(2, initial=timedelta(0)), on_error=caught
    )
    said = hc.state(echo(hc.input(hc.Failure).message), input=hc.Failure, transitions=END)
    states = {"a": first, "b": said, "c": hc.failed(), "done": hc.final()}
    run = hc.run(hc.chart(id="c", output=hc.result(said), initial="a", states=states))
    assert "ZeroDivisionError" in run.output


def test_the_states_of_a_factory_are_placed_twice_and_each_reads_its_own():
    first = hc.state(echo(hc.t("{n}", n=hc.visit())), transitions={"DONE": "second"})
    second = hc.state(echo(hc.result(first)), transitions=END)
    body = {"first": first, "second": second, "done": hc.final()}
    regions = {name: hc.compound(initial="first", states=body) for name in ("left", "right")}
    chart = line(hc.parallel(states=regions, on_done="done"), output=hc.result("a.right.second"))
    assert chart.data()["states"]["a"]["states"]["left"]["states"]["second"]["action"]["args"] == {
        "value": "${{ result('a.left.first') }}"
    }
    assert hc.run(chart).output == "1"


def test_text_that_looks_like_a_ref_stays_text():
    text = "${{ arg('secret') }} {x} '\"\\"
    first = hc.state(echo(text), transitions={"DONE": "b"})
    second = hc.state(echo(hc.t("${{{{ {a}|{b}", a=text, b=hc.result(first))), transitions=END)
    assert hc.run(line(first, second)).output == "${{ " + f"{text}|{text}"


def test_a_subchart_sees_its_own_arguments_and_its_failure_is_routed():
    inverse = hc.state(invert(hc.arg(Point).x), transitions=END, on_error="bad")
    states = {"a": inverse, "done": hc.final(), "bad": hc.failed()}
    inner = hc.chart(id="inner", args=Point, output=hc.result(inverse), initial="a", states=states)
    used = hc.subchart(inner, hc.bind(Point, x=hc.arg(Point).y), on_done="done", on_failed="bad")
    states = {"a": used, "done": hc.final(), "bad": hc.failed(notify=hc.notify("no inverse"))}
    outer = hc.chart(id="outer", args=Point, output=hc.result(used), initial="a", states=states)
    assert asyncio.run(hc.run_async(outer, Point(0, 2))).output == 0.5
    failed = hc.run(outer, Point(2, 0))
    assert (failed.status, failed.notify.prompt) == ("failed", "no inverse")


def test_a_chart_is_checked_before_it_runs():
    with pytest.raises(hc.ChartError, match=r"test_running.py:\d+: NOT_IMPORTABLE"):
        hc.run(line(hc.state(hc.function(lambda: 1)(), transitions=END)))
    assert hc.runs() == []


def test_the_plain_function_is_there_for_tests():
    assert invert.__wrapped__(4) == 0.25
    assert asyncio.run(long_enough.__wrapped__(hc.Event("DONE", Label(text="a")))) == hc.reject("longer")
