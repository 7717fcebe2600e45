"""What a chart or a sub-chart ends with goes through its type once, and ordinary values are not refused."""

import enum
import itertools
from datetime import date, datetime
from pathlib import Path
from typing import Annotated
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

import hyperchart as hc
from hyperchart._actions import contracts
from hyperchart._usercode.conversion import Unconvertible, converter_for
from hyperchart.testing import simulate

END = {"DONE": "done"}
LOADS = itertools.count()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYPERCHART_HOME", str(tmp_path / "home"))


class Ticket(BaseModel):
    code: Annotated[str, AfterValidator(str.upper)]
    id: str = Field(default_factory=lambda: uuid4().hex)


class Rate(BaseModel):
    share: Annotated[float, AfterValidator(lambda percent: percent / 100)]


@hc.function
def both(code: str, id: str, whole: Ticket) -> list[str]:
    return [code, id, whole.code, whole.id]


def at_once(**options):
    return hc.chart(id="inner", initial="done", states={"done": hc.final()}, **options)


def around(inner, args=None):
    first = hc.subchart(inner, args, on_done="read")
    ticket = hc.result(first)
    read = hc.state(both(code=ticket.code, id=ticket.id, whole=ticket), transitions={"DONE": "ask"})
    ask = hc.state(hc.user(prompt=hc.t("{id}", id=ticket.id)), transitions=END)
    states = {"first": first, "read": read, "ask": ask, "done": hc.final()}
    return hc.chart(id="outer", initial="first", states=states, output=hc.result(read))


def test_a_bound_output_is_validated_once():
    chart = at_once(output=hc.bind(Ticket, code="ab"))
    run = hc.run(chart)
    assert run.output.code == "AB"
    assert hc.open_run(run.id).output == run.output
    assert simulate(chart).output.code == "AB"


def test_bound_models_inside_an_output_are_validated_once():
    output = {"one": hc.bind(Ticket, code="a"), "many": [hc.bind(Ticket, code="b")], "note": None, "n": [1]}
    run = hc.run(at_once(output=output))
    assert [run.output["one"].code, run.output["many"][0].code] == ["A", "B"]
    assert hc.open_run(run.id).output == run.output


def after_a_step():
    states = {"work": hc.state(hc.script("true"), transitions=END), "done": hc.final()}
    return hc.chart(id="inner", initial="work", states=states, output=hc.bind(Ticket, code="ab"))


def passed_on():
    first = hc.subchart(after_a_step(), on_done="done")
    states = {"first": first, "done": hc.final()}
    return hc.chart(id="middle", initial="first", states=states, output=hc.result(first))


@pytest.mark.parametrize(
    "build",
    [
        lambda: around(after_a_step()),
        lambda: around(passed_on()),
        lambda: around(at_once(output=hc.bind(Ticket, code="ab"))),
        lambda: around(
            at_once(args=Ticket, output=hc.bind(Ticket, code=hc.arg(Ticket).code)), {"code": "ab"}
        ),
    ],
)
def test_a_field_and_the_whole_of_a_subcharts_output_agree(build):
    run = hc.run(build())
    shown = run.gates[0].prompt
    run.redo("read")
    run.respond(run.gates[0], "DONE")
    assert run.output == ["AB", shown, "AB", shown]


def test_redoing_a_subchart_validates_its_new_output():
    run = hc.run(around(after_a_step()))
    before = run.gates[0].prompt
    run.redo("first.work")
    shown = run.gates[0].prompt
    run.respond(run.gates[0], "DONE")
    assert shown != before
    assert run.output == ["AB", shown, "AB", shown]


def only(inner, args=None):
    first = hc.subchart(inner, args, on_done="done")
    states = {"first": first, "done": hc.final()}
    return hc.chart(id="outer", initial="first", states=states, output=hc.result(first))


def test_a_subchart_that_ends_at_once_validates_its_arguments():
    assert hc.run(only(at_once(args=Ticket, output=hc.arg(Ticket).code), {"code": "ab"})).output == "AB"
    assert hc.run(only(at_once(args=Rate, output=1), {"share": 50})).error.code == "INVALID_ARGUMENTS"


def test_an_output_that_would_change_again_fails_the_run():
    inner = at_once(output=hc.bind(Rate, share=50))
    for chart in (inner, only(inner)):
        error = hc.run(chart).error
        assert error.code == "INVALID_OUTPUT" and "share" in error.message


def test_arguments_that_a_subchart_has_worked_with_are_not_validated_later(monkeypatch):
    states = {
        "ask": hc.state(hc.user(prompt="Go?"), transitions={"GO": "work"}),
        "work": hc.state(hc.script("true"), transitions=END),
        "done": hc.final(),
    }
    inner = hc.chart(
        id="inner", args=Rate, initial="ask", states=states, output=hc.t("{share}", share=hc.arg(Rate).share)
    )
    with monkeypatch.context() as patch:
        patch.setattr(contracts.Types, "entry", lambda self, node, given: given)
        run = hc.run(only(inner, {"share": 50}))
    run.respond(run.gates[0], "GO")
    assert run.output == "50"


class Colour(enum.Enum):
    RED = "red"


class Ordinary(BaseModel):
    model_config = ConfigDict(use_enum_values=True)

    at: datetime | None = None
    colour: Colour = Colour.RED
    place: str | Path = ""
    days: set = set()
    either: str | date = ""
    _load: int

    def model_post_init(self, context):
        self._load = next(LOADS)


@pytest.mark.parametrize(
    "fields",
    [
        {"at": datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1)},
        {"at": datetime(2026, 3, 29, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))},
        {"place": Path("a/b")},
        {"days": {date(2026, 1, 1)}},
    ],
)
def test_ordinary_values_are_stored(fields):
    value = Ordinary(**fields)
    assert converter_for(Ordinary).returned(value) == value.model_dump(mode="json")


def test_a_date_that_would_come_back_as_text_is_refused():
    with pytest.raises(Unconvertible, match="either: this date would come back as text"):
        converter_for(Ordinary).returned(Ordinary(either=date(2026, 1, 1)))
