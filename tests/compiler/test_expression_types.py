"""What `check` says of expressions, by their types."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from support.checking import (
    FAILED,
    chart,
    closed,
    compound,
    diagnostics,
    errors,
    fan_out,
    ref,
    step,
    subchart,
)

STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
BOOLEAN, NULL = {"type": "boolean"}, {"type": "null"}


def list_of(item):
    return {"type": "array", "items": item}


def optional(schema):
    return {"anyOf": [schema, NULL]}


FILE = closed(path=STRING, lines=INTEGER, score=optional(NUMBER))
DATA = closed(
    s=STRING,
    n=INTEGER,
    x=NUMBER,
    ok=BOOLEAN,
    level={"enum": ["low", "high"]},
    levels=list_of({"enum": ["low", "high"]}),
    maybe={"type": ["integer", "null"]},
    note=optional(STRING),
    flag=optional(BOOLEAN),
    file=optional({"$ref": "#/$defs/File"}),
    files=list_of({"$ref": "#/$defs/File"}),
    scores=list_of(optional(INTEGER)),
    counts={"type": "object", "additionalProperties": INTEGER},
    pair={"type": "array", "prefixItems": [STRING, INTEGER], "items": False, "minItems": 2},
    either={"anyOf": [closed(kind={"const": "n"}, v=INTEGER), closed(kind={"const": "s"}, v=STRING)]},
    unset={"type": "integer", "default": None},
    free={},
    untyped={"properties": {"n": optional(INTEGER), "all": {"items": INTEGER}}},
    row={"type": "array", "prefixItems": [INTEGER, STRING], "minItems": 2, "maxItems": 2},
) | {"$defs": {"File": FILE}}


def spelt(text):
    return ref(text.replace("$", "result('a')"))


def after_data(state, reply=DATA, **others):
    return chart({"a": step("b", action={"reply": reply}), "b": state, **others})


def said_of(text, reply=DATA):
    return diagnostics(after_data(step(reads=text.replace("$", "result('a')")), reply))


def choice(*conditions, otherwise="done", **fields):
    entries = [
        {"if": spelt(each), "target": "done"} if isinstance(each, str) else each for each in conditions
    ]
    return {"kind": "choice", "choices": [*entries, otherwise], **fields}


def codes(found):
    return [each.code for each in found]


ACCEPTED = """
$.n + $.x * 2 - -$.n // 3 % 2
$.s + str($.n) + 'a' * $.n
0 < $.n <= $.x
[$.n, $.s] < [1, 'a']
$.pair[1] + $.pair[-1] + len($.pair[0])
$.files[0].lines + $.files[-1:][0].lines + $.counts[$.s] + $.counts.any
range($.n // 2)[round($.x)]
sum(f.lines for f in $.files if f.path.endswith(('.py', '.md')))
sorted([[f.lines, f.path] for f in $.files], reverse=True)[0][1].upper()
[name + str(n + 1) for name, n in [$.pair]]
{f.path: f.lines for f in $.files}.get('a', 0) + 1
', '.join($.counts.keys()) + ''.join($.levels)
max($.counts.values(), default=0) + min(1, $.x)
$.level == 'low' or $.level != 'low' or $.level in ['low', 'high', None] or 'high' in $.levels
($.note or 'none') == 'none' and $.n == 1.5 and $.s != None and 'a' == 'b'
$.n in [1, 'one'] and $.note in $.counts
sum([[f.path] for f in $.files], [])[0].upper()
sorted([[f.lines > 9, f.path] for f in $.files])
$.maybe is not None and $.maybe < 3
$.maybe is None or $.maybe < 3
None != $.maybe and $.maybe < 3
not ($.maybe is None or $.note is None) and $.note * $.maybe
$.maybe + 1 if $.maybe is not None else 0
0 if not $.maybe else $.maybe + 1
$.maybe in (1, 2) and $.maybe + 1
($.maybe == 1 or $.maybe == 2) and $.maybe + 1
($.maybe or 0) + 1
(($.file and $.file.lines) or 0) + 1
$.file is not None and $.file.score is not None and $.file.score > 1
result('a', 'maybe') is not None and $['maybe'] < 3
$.scores[0] is not None and $.scores[0] < 3
$.counts.get('a') is not None and $.counts.get('a') < 3
$.get('maybe') and $.maybe < 3
$.get('n') + 1
sum(f.score for f in $.files if f.score is not None)
sum(g.score for g in [f for f in $.files if f.score])
max([n for n in $.scores if n is not None] + [])
$.either.v + 1 if $.either.kind == 'n' else $.either.v.upper()
result('a', 'n', default=0) + 1
result('a', default=None) is not None and result('a', default=None).n > 1
(result('a', default=None) or {'n': 0}).n + 1
$.free.a[0].b + 1 < $.free and range($.free / 2) and $.free.get('a').upper()
arg('anything') is not None and arg('anything') + arg('other') == 'a'
run_id() + '.txt'
$.untyped.n is not None and $.untyped.n + sum($.untyped.all)
1 / 0 + [1][5]
"""

REFUSED = """
NO_SUCH_FIELD  $.size > 1
NO_SUCH_FIELD  [f.size for f in $.files]
NO_SUCH_FIELD  $.files[0]['size']
NO_SUCH_FIELD  $.files.path
NO_SUCH_FIELD  result('a', 'size', default=0)
TYPE_MISMATCH  $.s < 3
TYPE_MISMATCH  $.n == '3'
TYPE_MISMATCH  $.n in ['1', '2']
TYPE_MISMATCH  $.n in $.levels
TYPE_MISMATCH  $.n in $.s
TYPE_MISMATCH  'a' in $.n
TYPE_MISMATCH  'draft ' + $.n
TYPE_MISMATCH  $.s * $.x
TYPE_MISMATCH  '%d' % $.n
TYPE_MISMATCH  $.ok + 1
TYPE_MISMATCH  -$.s
TYPE_MISMATCH  $.either.v + 1
TYPE_MISMATCH  $.pair[0] + 1
TYPE_MISMATCH  $.row[-1] + 1
TYPE_MISMATCH  max([$.n], [], [$.s])
TYPE_MISMATCH  [$.n] < [$.s]
TYPE_MISMATCH  $.files[$.s]
TYPE_MISMATCH  $.counts[0]
TYPE_MISMATCH  $.files[:$.n / 2]
TYPE_MISMATCH  [n for n in $.n]
TYPE_MISMATCH  [a for a, b in range(3)]
TYPE_MISMATCH  {f.lines: 1 for f in $.files}
TYPE_MISMATCH  len($.n)
TYPE_MISMATCH  sum($.levels)
TYPE_MISMATCH  sorted($.files)
TYPE_MISMATCH  max($.n, $.s)
TYPE_MISMATCH  range($.x)
TYPE_MISMATCH  int($.files)
TYPE_MISMATCH  $.n.upper()
TYPE_MISMATCH  $.s.split(1)
TYPE_MISMATCH  $.s.keys()
TYPE_MISMATCH  ','.join(range(3))
TYPE_MISMATCH  len($.free) + 'a'
TYPE_MISMATCH  run_id() + visit()
NOT_IN_ENUM    $.level == 'medium'
NOT_IN_ENUM    'medium' != $.level
NOT_IN_ENUM    $.level in ['low', 'medium']
NOT_IN_ENUM    'medium' not in $.levels
NOT_IN_ENUM    $.either.kind == 'x'
NOT_IN_ENUM    $.level == 'low' or $.level == 'high' or $.level == 'medium'
NOT_IN_ENUM    any(each == 'medium' for each in $.levels)
MAYBE_NONE     $.maybe < 3
MAYBE_NONE     $.maybe is None and $.n > 1 or $.maybe < 3
MAYBE_NONE     ($.maybe is not None or $.ok) and $.maybe < 3
MAYBE_NONE     $.note.upper()
MAYBE_NONE     $.file.lines
MAYBE_NONE     sum($.scores)
MAYBE_NONE     $.unset + 1
MAYBE_NONE     $.counts.get('a') + 1
MAYBE_NONE     max($.counts.values(), default=None) + 1
MAYBE_NONE     result('a', default=None).n
MAYBE_NONE     $.scores[0] is not None and $.scores[1] < 3
MAYBE_NONE     [[n + 1 for n in $.scores] for n in $.scores if n is not None]
NEVER_EQUAL    $.ok == 1
NEVER_EQUAL    $.ok == 'true'
"""


@pytest.mark.parametrize("text", ACCEPTED.strip().splitlines())
def test_an_expression_that_cannot_meet_a_wrong_type_is_accepted(text):
    assert said_of(text) == ()


@pytest.mark.parametrize(("code", "text"), [line.split(None, 1) for line in REFUSED.strip().splitlines()])
def test_a_mistake_is_reported_once_and_only_where_there_is_a_schema(code, text):
    assert codes(said_of(text)) == [code]
    if not any(part in text for part in ("len($.free)", "range(3)", "run_id()", "'%d'", "split(1)")):
        assert said_of(text, reply={}) == ()


@pytest.mark.parametrize(
    ("text", "why", "fix"),
    [
        (
            "$.n > 1 and $.s < 3",
            "'b' works out $.s < 3, but $.s is a string and 3 is an integer, which cannot be put in order",
            "convert one of them with int(), float() or str()",
        ),
        (
            "max([f.lines, f] for f in $.files)[0]",
            "'b' works out max([f.lines, f] for f in $.files), but an item of "
            "([f.lines, f] for f in $.files) holds an object, and objects have no order",
            "order by fields alone, as in max([f.lines, f.path] for f in files)",
        ),
        ("$.files.length + 1", "'b' reads $.files.length, but a list has no field 'length'", "use len()"),
        (
            "$.maybe + 1",
            "'b' works out $.maybe + 1, but $.maybe may be None",
            "test `$.maybe is not None` first, or write ($.maybe or 0)",
        ),
        (
            "$.file.lines + 1",
            "'b' reads $.file.lines, but $.file may be None",
            "test `$.file is not None` first",
        ),
        (
            "$.level == 'hihg'",
            "'b' works out $.level == 'hihg', but $.level is never 'hihg'",
            "did you mean 'high'?",
        ),
    ],
)
def test_a_message_names_the_part_at_fault_and_what_to_write(text, why, fix):
    (found,) = said_of(text)
    assert [each.replace("result('a')", "$") for each in (found.message, found.fix)] == [why, fix]
    assert found.at == ("states", "b", "action", "env", "VALUE")


def test_a_lone_ref_with_its_path_as_an_argument_may_go_through_none():
    assert said_of("result('a', 'file.lines')") == ()
    assert codes(said_of("result('a', 'file.lines') + 1")) == ["MAYBE_NONE"]


class Passed(BaseModel):
    kind: Literal["passed"]
    detail: float


class Broken(BaseModel):
    kind: Literal["broken"]
    detail: str


class Report(BaseModel, extra="forbid"):
    outcome: Annotated[Passed | Broken, Field(discriminator="kind")]
    earlier: "Report | None" = None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$.outcome.kind == 'passed' and $.outcome.detail > 0.5", []),
        ("$.earlier is not None and $.earlier.outcome.kind == 'broken'", []),
        ("$.outcome.detail > 0.5", ["TYPE_MISMATCH"]),
        ("$.earlier.outcome", ["MAYBE_NONE"]),
        ("$.earlier and $.earlier.outcome.kind == 'failed'", ["NOT_IN_ENUM"]),
        ("$.earlier and $.earlier.later", ["NO_SUCH_FIELD"]),
    ],
)
def test_the_schemas_of_pydantic_are_followed(text, expected):
    assert codes(said_of(text, Report.model_json_schema())) == expected


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["$.ok", "not $.files", "$.flag == True", "$.flag or False", "$.free", "$.free and $.ok"], []),
        (["$.maybe is None", "$.maybe < 3"], []),
        (["$.flag is None", "$.flag"], []),
        (["$.level == 'low'", "$.level == 'high'", "$.level != 'low'"], []),
        (["$.maybe < 3", "$.maybe is None"], ["MAYBE_NONE"]),
        (["$.maybe is None and $.ok", "$.maybe < 3"], ["MAYBE_NONE"]),
        (["result('a', 'file.lines') > 1"], ["MAYBE_NONE"]),
        *(
            ([each], ["NOT_A_CONDITION"])
            for each in ("$.n", "$.files", "$.flag", "$.s and $.ok", "str($.ok)")
        ),
    ],
)
def test_conditions_are_booleans_and_each_knows_that_those_before_it_were_false(conditions, expected):
    assert codes(diagnostics(after_data(choice(*conditions)))) == expected


@pytest.mark.parametrize(("test", "faulty"), [("is None", 0), ("is not None", 1)])
def test_a_binding_knows_what_the_conditions_have_shown(test, faulty):
    bind = {"target": "b", "input": {"n": ref("event().maybe + 1")}}
    route = [{"if": ref(f"event().maybe {test}"), **bind}, bind]
    document = chart({"a": step({"DONE": route}, action={"reply": DATA}), "b": step(input={"n": INTEGER})})
    (found,) = diagnostics(document)
    assert found.at == ("states", "a", "transitions", "DONE", faulty, "input", "n")


def test_on_error_reads_the_failure_and_on_done_what_its_container_gave():
    def route(condition):
        return [{"if": ref(condition), "target": "done"}, "done"]

    assert errors(chart({"a": step(on_error=route("event().code == 'TIMEOUT'"))})) == []
    assert errors(chart({"a": step(on_error=route("event().code > 1"))})) == ["TYPE_MISMATCH"]
    assert errors(chart({"a": step(on_error=route("result('a').ok"))})) == ["NON_DOMINATED_REF"]
    assert errors(chart({"c": compound({"a": step()}, route("result('c.a').ok"))})) == []
    assert errors(chart({"m": fan_out({"a": step()}, route("all(join_result_of('m.a'))"))})) == []
    assert errors(chart({"m": fan_out({"a": step()}, route("item().ok"))})) == ["INVALID_MAP_REF"]
    inner = chart(
        {"a": step({"DONE": "done", "BAD": "bad"}), "bad": FAILED}, output={"n": ref("visit('a') + 1")}
    )
    assert errors(chart({"s": subchart(inner, route("result('s').n > 1"))})) == []
    assert errors(chart({"s": subchart(inner, route("result('s').n > 'a'"))})) == ["TYPE_MISMATCH"]
    assert errors(chart({"s": subchart(inner, on_failed=route("result('s').n > 1"))})) == [
        "NON_DOMINATED_REF"
    ]


def wait(**fields):
    return {"action": {"kind": "wait", **fields}, "transitions": {"DONE": "done"}}


PLACES = {
    "retries": lambda value: step(validate={"kind": "script", "command": "true"}, retries=value),
    "deadline": lambda value: step(after={"delay_ms": value, "target": "done"}),
    "delay_ms": lambda value: wait(delay_ms=value),
    "until": lambda value: wait(until=value),
    "model": lambda value: {**step(), "action": {"kind": "agent", "name": "writer", "model": value}},
    "concurrency": lambda value: fan_out({"c": step()}, concurrency=value),
    "over": lambda value: fan_out({"c": step(reads="item().lines + 1")}, over=value),
    "args": lambda value: step(action={"args": [value]}),
    "reads": lambda value: {**step(), "action": {"kind": "agent", "name": "writer", "reads": [value]}},
    "text": lambda value: step(action={"stdin": f"It is {value}"}),
    "input": lambda value: step({"DONE": {"target": "c", "input": {"n": value}}}),
}


@pytest.mark.parametrize(
    ("place", "text", "expected"),
    [
        ("retries", "$.maybe or 2", []),
        ("retries", "$.free", []),
        ("retries", "$.s", ["SCHEMA_MISMATCH"]),
        ("retries", "$.maybe", ["SCHEMA_MISMATCH"]),
        ("retries", "-1", ["SCHEMA_MISMATCH"]),
        ("retries", "result('c').n", ["NON_DOMINATED_REF"]),
        ("deadline", "$.ok", ["SCHEMA_MISMATCH"]),
        ("delay_ms", "$.x * 1000", []),
        ("delay_ms", "$.s * 1000", ["SCHEMA_MISMATCH"]),
        ("until", "$.s", []),
        ("until", "$.n", ["SCHEMA_MISMATCH"]),
        ("model", "'large' if $.ok else 'small'", []),
        ("model", "$.files", ["SCHEMA_MISMATCH"]),
        ("concurrency", "min($.n, 4)", []),
        ("concurrency", "0", ["SCHEMA_MISMATCH"]),
        ("over", "[f for f in $.files if f.lines > 9]", []),
        ("over", "[f.path for f in $.files]", ["NO_SUCH_FIELD"]),
        ("over", "len($.files)", ["NOT_A_COLLECTION"]),
        ("args", "[f.path for f in $.files] + [1, True]", []),
        ("args", "$.free", []),
        ("args", "$.files", ["NOT_TEXT"]),
        ("args", "$.counts", ["NOT_TEXT"]),
        ("args", "$.scores", ["MAYBE_NOT_TEXT"]),
        ("reads", "[f.path for f in $.files] + [$.note]", []),
        ("reads", "$.note", []),
        ("reads", "$.free.paths[1:]", []),
        ("reads", "$.files", ["NOT_TEXT"]),
        ("text", "$.n + 1", []),
        ("text", "$.s.split()", ["NOT_TEXT"]),
        ("text", "$.counts.get('a')", ["MAYBE_NOT_TEXT"]),
        ("input", "len($.s)", []),
        ("input", "$.n > 1", ["SCHEMA_MISMATCH"]),
    ],
)
def test_what_an_expression_gives_must_suit_where_it_goes(place, text, expected):
    document = after_data(PLACES[place](spelt(text)), c=step(input={"n": INTEGER | {"default": 0}}))
    document["states"]["a"]["transitions"]["OTHER"] = "c"
    assert codes(diagnostics(document)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("False and result('p').ok", ["NON_DOMINATED_REF"]),
        ("any(result('p').ok for n in [1])", ["NON_DOMINATED_REF"]),
        ("artifact_of('p') == 'f'", ["NON_DOMINATED_REF"]),
        ("result('a', default=result('p'))", ["NON_DOMINATED_REF"]),
        ("result('p', default=result('a'))", []),
        ("artifact_of('p', default=None) is None", []),
        ("result('nowhere', default=None)", ["UNKNOWN_INPUT_RESULT"]),
        ("artifact_of('p', select='ok', default=False)", ["MISPLACED_SELECT"]),
        ("visit() + visit('b') + visit('p') < 3", []),
    ],
)
def test_every_ref_inside_needs_a_route_through_its_state_unless_it_has_a_default(text, expected):
    producer = step("b", action={"artifacts": {"f": {"path": "f", "shape": closed(ok=BOOLEAN)}}})
    assert (
        errors(chart({"a": step({"LONG": "p", "SHORT": "b"}), "p": producer, "b": choice(text)})) == expected
    )


def test_a_file_that_may_not_exist_is_left_out_of_reads_but_is_no_variable():
    def said(**action):
        states = {"a": step({"LONG": "p", "SHORT": "b"}), "p": step("b", action={"artifacts": {"f": "f"}})}
        return codes(diagnostics(chart({**states, "b": {**step(), "action": action}})))

    assert said(kind="agent", name="writer", reads=[ref("artifact_of('p', default=None)")]) == []
    assert said(kind="script", command="true", env={"F": ref("artifact_of('p', default='')")}) == []
    assert said(kind="script", command="true", env={"F": ref("artifact_of('p', default=None)")}) == [
        "MAYBE_NOT_TEXT"
    ]


def test_a_default_lets_a_state_read_its_own_last_result_but_not_one_inside_a_map():
    assert errors(chart({"a": step({"AGAIN": "a", "DONE": "done"}, reads="result('a', default=0)")})) == []
    states = {"m": fan_out({"a": step()}, "b"), "b": step(reads="result('m.a', default=0)")}
    assert errors(chart(states)) == ["INVALID_MAP_REF"]


def test_each_entry_of_a_choice_is_a_route_of_its_own():
    states = {
        "b": choice({"if": ref("arg('careful')"), "target": "p"}, otherwise="z"),
        "p": step({"DONE": {"target": "z", "input": {"n": 1}}}),
        "z": step(reads="result('p')", input={"n": INTEGER}),
    }
    found = {each.code: each.witness for each in diagnostics(chart(states))}
    assert found == dict.fromkeys(["MISSING_INPUT", "NON_DOMINATED_REF"], "b --choices--> z")


def test_the_id_of_the_run_is_the_same_for_every_item():
    each = fan_out({"a": step(action={"artifacts": {"f": ref("run_id()") + ".txt"}})})
    assert codes(diagnostics(chart({"m": each}))) == ["SHARED_ARTIFACT_PATH"]
