"""Whoever reads a value of a Python type gets what that type made of it, once."""

import dataclasses
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Required
from uuid import uuid4

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasGenerator,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    RootModel,
    SecretStr,
    computed_field,
    field_serializer,
    model_validator,
    with_config,
)
from pydantic.alias_generators import to_camel, to_pascal
from support.cli import Project
from typing_extensions import TypedDict

import hyperchart as hc
from hyperchart._usercode import pytypes
from hyperchart.testing import explore, simulate

END = {"DONE": "done"}
Code = Annotated[str, AfterValidator(lambda text: text.strip().upper())]
Share = Annotated[float, AfterValidator(lambda percent: percent / 100)]
RETURNED = []


def new_id():
    return uuid4().hex


def line(*states, **options):
    named = dict(zip("abcdef", states, strict=False))
    return hc.chart(id="test", initial="a", states=named | {"done": hc.final()}, **options)


def printing(output, reply):
    return hc.script("echo", [json.dumps({"type": "DONE", "output": output})], reply=reply)


def returning(value, kind):
    """An action whose function returns this very object, and is declared to return that type."""
    RETURNED[:] = [value]

    def give():
        return RETURNED[0]

    give.__annotations__["return"] = kind
    give.__qualname__ = name = f"give_{new_id()}"
    globals()[name] = function = hc.function(give)
    return function()


@hc.function
def same(value):
    return value


class Ticket(BaseModel):
    code: Code
    id: str = Field(default_factory=new_id)


class Plain(BaseModel):
    """It has no validator."""

    name: str = Field(pattern=r"^\w+$")
    count: int = 0
    id: str = Field(default_factory=new_id)


class Rate(BaseModel):
    share: Share


class Written(BaseModel):
    due: int = Field(0, serialization_alias="amountDue")


class Read(BaseModel):
    due: int = Field(0, validation_alias="amountDue")


class Chosen(BaseModel):
    due: int = Field(0, validation_alias=AliasChoices(AliasPath("sums", 0), "owed", "amountDue"))


class Nested(BaseModel):
    model_config = ConfigDict(extra="forbid")
    due: int = Field(0, validation_alias=AliasPath("amounts", "due"))


class Generated(BaseModel):
    model_config = ConfigDict(
        alias_generator=AliasGenerator(
            validation_alias=to_pascal, serialization_alias=lambda name: f"_{name}"
        )
    )
    due: int = 0


class ByName(BaseModel):
    model_config = ConfigDict(validate_by_alias=False, validate_by_name=True)
    due: int = Field(0, alias="amountDue")


class Swapped(BaseModel):
    due: int = Field(0, serialization_alias="paid")
    paid: int = Field(1, serialization_alias="due")


@dataclasses.dataclass
class Slip:
    due: Annotated[int, Field(serialization_alias="amountDue")] = 0


@with_config(ConfigDict(alias_generator=to_camel))
class Row(TypedDict):
    amount_due: int


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (Written, {"due": 7}),
        (Read, {"amountDue": 7}),
        (Chosen, {"amountDue": 7}),
        (Chosen, {"sums": [7]}),
        (Nested, {"amounts": {"due": 7}}),
        (Generated, {"Due": 7}),
        (ByName, {"due": 7}),
        (Swapped, {"due": 7}),
        (Slip, {"due": 7}),
    ],
)
def test_an_alias_of_any_kind_keeps_its_value(kind, given):
    value = kind(**given)
    for action in returning(value, kind), printing(given, kind):
        made = hc.state(action, transitions=END)
        output = {"whole": hc.result(made), "field": hc.result(made).due}
        assert hc.run(line(made, output=output)).output == {"whole": value, "field": 7}
    made = hc.state(returning({"all": [value]}, dict[str, list[kind]]), transitions=END)
    assert hc.run(line(made, output=hc.result(made))).output == {"all": [value]}
    echo = hc.state(same(hc.arg(kind).due), transitions=END)
    for args in value, given:
        assert hc.run(line(echo, args=kind, output=hc.result(echo)), args).output == 7


def test_a_typed_dict_keeps_its_generated_aliases():
    made = hc.state(printing({"amountDue": 7}, Row), transitions=END)
    output = [hc.result(made)["amount_due"]]
    assert hc.run(line(made, output=output)).output == [7]


@hc.function
def owed(bill: Written) -> int:
    return bill.due


def test_an_untyped_reply_is_written_by_alias_and_still_read_by_its_model():
    made = hc.state(returning(Written(due=7), Any), transitions={"DONE": "b"})
    paid = hc.state(owed(hc.result(made)), transitions=END)
    run = hc.run(line(made, paid, output=[hc.result(made), hc.result(paid)]))
    assert run.output == [{"amountDue": 7}, 7]


class Rich(BaseModel):
    model_config = ConfigDict(strict=True)
    price: Decimal
    at: datetime
    tags: frozenset[str]
    pair: tuple[int, date]
    by_number: dict[int, Written]
    loose: Any = None

    @computed_field
    @property
    def double(self) -> Decimal:
        return self.price * 2


class Careless(BaseModel):
    """Pydantic checks none of these defaults."""

    id: str = Field(default_factory=new_id)
    limit: int = None
    most: float = float("inf")
    code: Code = "abc"
    folder: Path = "out"
    token: SecretStr = SecretStr("none")


class Tagged(RootModel[list[Written]]):
    pass


RICH = Rich(
    price=Decimal("1.10"),
    at=datetime(2030, 1, 2, tzinfo=UTC),
    tags=frozenset("dcba"),
    pair=(1, date(2030, 1, 2)),
    by_number={1: Written(due=7)},
)


@pytest.mark.parametrize("value", [RICH, Careless(), Tagged([Written(due=7)]), Plain(name="café")])
def test_a_model_comes_back_equal(value):
    made = hc.state(returning(value, type(value)), transitions=END)
    assert hc.run(line(made, output=hc.result(made))).output == value


def test_a_set_is_stored_in_order_and_an_untyped_field_as_json():
    value = RICH.model_copy(update={"loose": (date(2030, 1, 2),)})
    made = hc.state(returning(value, Rich), transitions=END)
    output = [hc.json(hc.result(made).tags), hc.result(made).loose]
    assert hc.run(line(made, output=output)).output == ['["a","b","c","d"]', ["2030-01-02"]]


class Hidden(BaseModel):
    cost: int = Field(0, exclude=True)


class Login(BaseModel):
    password: SecretStr


class Rounded(BaseModel):
    weight: float

    @field_serializer("weight")
    def rounded(self, weight):
        return round(weight)


class Private(BaseModel):
    _note: str = PrivateAttr("")


class Detailed(Written):
    detail: str


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Home(BaseModel):
    pet: Cat | Dog
    bill: Written = Written()


@dataclasses.dataclass
class Scaled:
    share: float

    def __post_init__(self):
        self.share /= 100


def noted():
    value = Private()
    value._note = "mine"
    return value


@pytest.mark.parametrize(
    ("value", "kind", "field"),
    [
        (Rate(share=50), Rate, "share: 0.5 would come back as 0.005"),
        (Rate(share=50), Any, "share"),
        ([Rate(share=50)], list[Rate], "0.share"),
        ({"share": 50}, Rate, "share"),
        (Scaled(50), Scaled, "share"),
        (Hidden(cost=3), Hidden, "cost"),
        (Login(password="hunter2"), Login, "password: it is a secret"),
        ({"key": SecretStr("hunter2")}, Any, "key: it is a secret"),
        (Rounded(weight=1.4), Rounded, "weight"),
        (noted(), Private, "_note"),
        (Detailed(detail="x"), Written, "detail"),
        (Home(pet=Cat(name="a"), bill=Detailed(detail="x")), Home, "bill.detail"),
        (Home(pet=Dog(name="a")), Home, "pet: this Dog would come back as a Cat"),
    ],
)
def test_a_value_that_would_not_come_back_fails_its_action_and_names_the_field(value, kind, field):
    run = hc.run(line(hc.state(returning(value, kind), transitions=END)))
    assert run.error.code == "INVALID_REPLY" and field in run.error.message
    assert "hunter2" not in json.dumps(run.log())


def test_a_constant_or_an_argument_that_would_not_come_back_is_refused():
    with pytest.raises(hc.ChartError, match="share"):
        same(Rate(share=50))
    for args in Rate(share=50), {"share": 50}:
        with pytest.raises(hc.HyperchartError, match="share"):
            hc.run(line(hc.state(same(1), transitions=END), args=Rate), args)


class FromText(BaseModel):
    words: list[str]

    @model_validator(mode="before")
    @classmethod
    def split(cls, given):
        return {"words": given.split()} if isinstance(given, str) else given


@pytest.mark.parametrize(
    ("kind", "given", "stored"),
    [
        (FromText, "a b", {"words": ["a", "b"]}),
        (Plain, {"name": "café", "count": "3", "id": "x"}, {"name": "café", "count": 3, "id": "x"}),
        (list[Code], [" a "], ["A"]),
        (Written, {"amountDue": 7}, {"due": 7}),
    ],
)
def test_what_a_type_accepts_is_stored_as_it_made_it_and_a_simulation_agrees(kind, given, stored):
    made = hc.state(printing(given, kind), transitions=END)
    chart = line(made, output=hc.json(hc.result(made)))
    assert json.loads(hc.run(chart).output) == stored
    assert json.loads(simulate(chart, replies={"a": {"event": "DONE", "output": given}}).output) == stored


@hc.function
def id_of(ticket: Ticket) -> list[str]:
    return [ticket.code, ticket.id]


@hc.guard
def note_id(event: hc.Event[str, Ticket]) -> hc.Verdict:
    RETURNED[:] = [event.output.code, event.output.id]
    return True


def readers(ticket, target="done"):
    """A state that reads a ticket whole, and an output that puts its fields beside that."""
    whole = hc.state(id_of(ticket), transitions={"DONE": target})
    return whole, [hc.result(whole), [ticket.code, ticket.id]]


def agree(output):
    return output[0] == output[1] and output[0][0] == "AB"


def test_a_reply_has_one_default_for_its_guard_and_every_reader():
    made = hc.state(printing({"code": " ab "}, Ticket), validate=note_id(), transitions={"DONE": "b"})
    whole, output = readers(hc.result(made))
    found = hc.run(line(made, whole, output=output)).output
    assert agree(found) and found[0] == RETURNED


def test_an_answer_is_validated_once_and_may_be_repeated():
    asked = hc.state(hc.user(prompt="Which?", reply=Ticket), transitions={"DONE": "b"})
    whole, output = readers(hc.result(asked))
    run = hc.run(line(asked, whole, output=output))
    [gate] = run.gates
    assert "x-python-type" not in gate.reply_schema
    first = run.respond(gate, "DONE", {"code": " ab "}).output
    assert agree(first) and run.respond(gate, "DONE", {"code": " ab "}).output == first
    for other in {"code": "cd"}, {"code": "ab", "id": "mine"}:
        with pytest.raises(hc.HyperchartError, match="another output"):
            run.respond(gate, "DONE", other)


def test_arguments_are_validated_once_and_name_the_same_run_again():
    whole, output = readers(hc.arg(Ticket))
    chart = line(whole, args=Ticket, output=output)
    run = hc.run(chart, {"code": " ab "}, run_id="r")
    assert agree(run.output) and run.restart().output == run.output
    for again in {"code": " ab "}, Ticket(code="ab"):
        assert hc.run(chart, again, run_id="r").output == run.output
    for other in {"code": "cd"}, Ticket(code="ab", id="mine"):
        with pytest.raises(hc.HyperchartError, match="other arguments"):
            hc.run(chart, other, run_id="r")
    with pytest.raises(hc.HyperchartError, match="typo for 'code'"):
        hc.run(chart, {"cod": "ab"})


def test_a_subchart_validates_its_arguments_once_and_an_edit_finds_them_unchanged():
    asked = hc.state(hc.user(prompt=hc.arg(Ticket).id), transitions={"DONE": "b"})
    whole, output = readers(hc.arg(Ticket))
    inner = line(asked, whole, args=Ticket, output=output)
    passing = hc.subchart(
        inner, hc.bind(Ticket, code=hc.arg(Ticket).code, id=hc.arg(Ticket).id), on_done="done"
    )
    middle = line(passing, args=Ticket, output=hc.result(passing))

    def outer(code):
        used = hc.subchart(middle, hc.bind(Ticket, code=code), on_done="done")
        return line(used, output=hc.result(used))

    [gate] = hc.run(outer(" ab "), run_id="r").gates
    run = hc.run(outer(" ab "), run_id="r").respond(gate, "DONE")
    assert agree(run.output) and run.output[0][1] == gate.prompt
    with pytest.raises(hc.HyperchartError, match="stale"):
        hc.run(outer("cd"), run_id="r")
    scaled = line(hc.state(same(1), transitions=END), args=Rate)
    failed = hc.run(line(hc.subchart(scaled, hc.bind(Rate, share=50), on_done="done")))
    assert failed.error.code == "INVALID_ARGUMENTS" and "share" in failed.error.message


@hc.function
def plain_id(plain: Plain) -> list[Any]:
    return [plain.count, plain.id]


def test_a_condition_reads_what_the_types_made_of_an_input_and_of_a_sub_charts_output():
    ends = {"done": hc.final(), "lost": hc.failed()}
    inner = hc.chart(
        id="inner", initial="done", states={"done": hc.final()}, output=hc.bind(Ticket, code=" x")
    )
    read = hc.result("a", "code")
    bound = hc.transition("b", input={"plain": {"name": "café", "count": 3}})
    states = {
        "a": hc.subchart(inner, on_done=[hc.when(read != "X", "lost"), bound]),
        "b": hc.choice(hc.when(hc.len(hc.input("plain", "id")) > 0, "done"), "lost", input={"plain": Plain}),
    }
    run = hc.run(hc.chart(id="test", initial="a", states=states | ends))
    assert run.status == hc.open_run(run.id).status == "complete"


def test_an_input_is_validated_once():
    given = {"name": "café", "count": "3"}
    first = hc.state(same(given), transitions={"DONE": hc.transition("b", input={"plain": hc.event()})})
    plain = hc.input("plain")
    both = {"whole": plain, "id": hc.input("plain", "id")}
    second = hc.state(same(both), input={"plain": Plain}, transitions=END)
    found = hc.run(line(first, second, output=hc.result(second))).output
    assert found["whole"] == {"name": "café", "count": 3, "id": found["id"]}


@hc.protocol
class Desk:
    FILE = hc.message(input=Ticket, reply=Ticket)


def test_an_actor_validates_its_input_messages_and_replies_once():
    ticket = hc.message_input(Desk.FILE)
    mine, _ = readers(hc.actor_input(Ticket), "b")
    sent, _ = readers(ticket, "c")
    note = hc.state(
        same([hc.result(mine), hc.actor_input(Ticket).id, hc.result(sent), ticket.id]),
        transitions={"DONE": "d"},
    )
    states = {
        "idle": hc.receive(on={Desk.FILE: "a"}),
        "a": mine,
        "b": sent,
        "c": note,
        "d": hc.reply(output=hc.bind(Ticket, code=" ab "), target="idle"),
    }
    desk = hc.actor(protocol=Desk, input=Ticket, initial="idle", states=states)(hc.bind(Ticket, code=" a "))
    called = hc.call(to=desk, event=Desk.FILE, input=hc.bind(Ticket, code=" b "), target="b")
    whole, output = readers(hc.result(called))
    chart = line(called, whole, actors={"desk": desk}, output=output)
    run = hc.run(chart, run_id="r")
    own, own_id, got, got_id = next(
        f["output"] for f in run.log() if f.get("path") == "@desk.c" and "output" in f
    )
    assert agree(run.output) and own == ["A", own_id] and got == ["B", got_id]
    edited = line(called, whole, actors={"desk": desk}, output=[*output, 1])
    assert hc.run(edited, run_id="r").status == "complete"


def test_a_selection_reads_the_validated_artifact_and_the_file_stays_as_written():
    script = hc.script(
        "sh", ["-c", """echo '{"code": " ab "}' > t.json"""], artifacts={"t": hc.artifact("t.json", Ticket)}
    )
    made = hc.state(script, transitions={"DONE": "b"})
    parts = [hc.artifact_of(made, select=name) for name in ("code", "id", "id")]
    read = hc.state(same(parts), transitions=END)
    code, one, other = hc.run(line(made, read, output=hc.result(read))).output
    assert code == "AB" and one == other
    assert Path("t.json").read_text() == '{"code": " ab "}\n'


def test_the_items_of_a_map_are_the_validated_ones():
    made = hc.state(printing([{"code": " ab "}], list[Ticket]), transitions={"DONE": "b"})
    whole, _ = readers(hc.item(hc.result(made)))
    each = hc.map(over=hc.result(made), initial="a", states={"a": whole, "done": hc.final()}, on_done="done")
    found = hc.run(
        line(made, each, output={"read": hc.join_result_of(whole), "made": hc.result(made)})
    ).output
    assert found["read"] == [["AB", found["made"][0].id]]


class Odd(BaseModel):
    kind: Literal["odd"] = "odd"
    n: int

    @model_validator(mode="after")
    def is_large(self):
        assert self.n > 1000, "it is too small"
        return self


def test_a_dry_run_judges_scripted_data_by_its_type_and_lets_made_up_data_pass():
    made = hc.state(printing({}, Odd), transitions={"DONE": "done", "MORE": "b"})
    chart = line(made, hc.state(same(hc.result("a", "n")), transitions={"DONE": "b", "STOP": "done"}))
    refused = simulate(chart, replies={"a": {"event": "DONE", "output": {"n": 1}}})
    assert refused.error_code == "INVALID_REPLY" and "it is too small" in refused.error
    assert simulate(chart).outcome == "complete"
    assert explore(chart).findings == []
    with pytest.raises(hc.HyperchartError, match="it is too small"):
        simulate(line(hc.state(same(1), transitions=END), args=Odd), {"n": 1})


TYPED = """
    from pydantic import BaseModel
    import hyperchart as hc

    class Total(BaseModel):
        amount: int

    made = hc.state(hc.user(prompt="How much?", reply=Total), transitions={"DONE": "done"})
    chart = hc.chart(id="t", initial="a", output=hc.result(made), states={"a": made, "done": hc.final()})
"""


def test_an_output_is_never_plain_data_in_place_of_its_type(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    project.write("typed.py", TYPED)
    run = hc.run(project.root / "typed.py")
    assert run.respond(run.gates[0], "DONE", {"amount": "3"}).output.amount == 3
    project.write("typed.py", TYPED.replace("amount", "sum"))
    hc.run(project.root / "typed.py")
    with pytest.raises(hc.HyperchartError, match="does not fit Total: sum"):
        _ = hc.open_run(run.id).output


def test_a_run_whose_schemas_do_not_say_where_their_types_are_is_not_stale_under_ones_that_do():
    def without_origins(part):
        if not isinstance(part, dict):
            return part
        return {key: without_origins(item) for key, item in part.items() if key != "x-python-type"}

    made = hc.state(printing({"due": 7}, Written), transitions={"DONE": "b"})
    asked = hc.state(hc.user(prompt="Who?", reply=Cat), transitions=END)
    chart = line(made, asked, output=hc.result(made).due)
    assert without_origins(chart.data()) != chart.data()
    Path("earlier.json").write_text(json.dumps(without_origins(chart.data())))
    [gate] = hc.run("earlier.json", run_id="r").gates
    assert hc.run(chart, run_id="r").respond(gate, "DONE", {"name": "a"}).output == 7


def test_a_typed_dict_may_say_in_text_which_fields_are_required():
    class Whole(TypedDict):
        needed: "int"
        spare: "NotRequired[int]"

    class Partial(TypedDict, total=False):
        needed: "Required[int]"
        spare: "int"

    for kind in (Whole, Partial):
        assert [name for name, field in pytypes.fields(kind).items() if field.required] == ["needed"]
