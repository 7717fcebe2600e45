"""Flat models are stored on a shorter path. Nothing but its speed may show that."""

from typing import Annotated

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    computed_field,
    create_model,
    field_serializer,
    model_serializer,
    model_validator,
)

from hyperchart._usercode.conversion import Converter, Unconvertible
from hyperchart._usercode.flat import flat_fields


class Flat(BaseModel):
    n: int = 3
    word: str
    ok: bool = Field(False, description="Whether it is")


class Checked(Flat):
    @model_validator(mode="after")
    def never(self):
        raise ValueError("no")


class Serialised(Flat):
    @field_serializer("word")
    def loud(self, word):
        return word.upper()


class Whole(Flat):
    @model_serializer
    def less(self):
        return {"word": self.word}


class Computed(Flat):
    @computed_field
    def more(self) -> int:
        return self.n + 1


class Private(Flat):
    _seen: int = PrivateAttr(0)


class Initialised(Flat):
    def __init__(self, **fields):
        super().__init__(**{**fields, "n": 9})


class Stripped(Flat):
    model_config = ConfigDict(str_strip_whitespace=True)


class Open(Flat):
    model_config = ConfigDict(extra="allow")


FIELDS = [Field(gt=5), Field(alias="N"), Field(serialization_alias="N"), Field(exclude=True)]
OTHERS = [
    *(Checked, Serialised, Whole, Computed, Private, Initialised, Stripped, Open, int, dict[str, int]),
    *(create_model("Other", n=(int, field)) for field in FIELDS),
    *(
        create_model("Other", n=(kind, ...))
        for kind in (float, list[int], Annotated[int, AfterValidator(abs)])
    ),
]


@pytest.mark.parametrize("kind", OTHERS)
def test_a_type_that_could_change_or_refuse_a_value_is_not_flat(kind):
    assert not flat_fields(kind)


@pytest.mark.parametrize(
    "values",
    [
        {"ok": True, "word": " a ", "n": 2**70},
        {"n": 2**70, "word": " é\0 ", "ok": True},
        {"n": -1, "word": "half an emoji: \ud83d", "ok": False},
        {"word": "a"},
        {"n": "4", "word": "a", "ok": 1},
        {"n": True, "word": "é", "ok": False},
        {"n": 1, "word": "a", "other": True},
        {"n": 1, "word": None, "ok": True},
    ],
)
def test_a_flat_model_is_stored_as_on_the_long_path(values):
    def stored(converter, how, value):
        try:
            return repr(how(converter, value))
        except Unconvertible as error:
            return str(error)

    short, long = Converter(Flat), Converter(Flat)
    assert flat_fields(Flat) == ["n", "word", "ok", int, str, bool]
    long._flat = []
    for how, value in ((Converter.validated, values), (Converter.returned, Flat.model_construct(**values))):
        assert stored(short, how, value) == stored(long, how, value)
