import random

import pytest
from support.checking import (
    chart,
    closed,
    diagnostics,
    errors,
    fan_out,
    parallel,
    ref,
    region,
    step,
    subchart,
    warnings,
)

from hyperchart._chart.schemas import mismatch
from hyperchart._compiler.types import Type, conflict

STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}


def binding(reply, wanted, value="event()"):
    bind = {"target": "b", "input": {"x": ref(value) if isinstance(value, str) else value}}
    return chart({"a": step({"DONE": bind}, action={"reply": reply}), "b": step(input={"x": wanted})})


def reading(reply, call):
    return chart({"a": step("b", action={"reply": reply}), "b": step(reads=call)})


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (NUMBER, INTEGER),
        ({"anyOf": [STRING, {"type": "null"}]}, STRING),
        ({"type": "object"}, closed(n=INTEGER)),
        (None, STRING),
        ({"enum": ["a", "b"]}, {"enum": ["b", "c"]}),
        ({"const": 1.0}, {"const": 1}),
        ({"properties": {"n": STRING}}, {"properties": {"n": INTEGER}}),
        (closed(), {"type": "object", "properties": {"n": INTEGER}}),
        ({"contract": {"id": "c", "version": "1", "module": "m", "name": "C"}}, STRING),
    ],
)
def test_a_value_that_may_fit_is_accepted(given, wanted):
    assert errors(binding(given, wanted)) == []


@pytest.mark.parametrize(
    ("given", "wanted", "reason"),
    [
        (STRING, INTEGER, "it is a string, where an integer is needed"),
        ({"const": True}, {"const": 1}, "it is true, where 1 is needed"),
        ({"enum": [1, 2]}, {"type": "integer", "minimum": 3}, "outside the schema's limits"),
        (closed(), closed(n=INTEGER), "'n' is missing"),
        (closed(n=INTEGER), closed(), "'n' is not allowed"),
        (
            closed(a=closed(b=STRING)),
            closed(a=closed(b=NUMBER)),
            "'a.b' is a string, where a number is needed",
        ),
        ({"type": "array", "items": STRING}, {"type": "array", "items": INTEGER}, "'0' is a string"),
        (
            {"$ref": "#/$defs/S", "$defs": {"S": STRING}},
            {"$ref": "#/$defs/S", "$defs": {"S": INTEGER}},
            "a string",
        ),
    ],
)
def test_a_certain_mismatch_is_an_error_that_names_the_field(given, wanted, reason):
    (found,) = diagnostics(binding(given, wanted))
    assert found.code == "SCHEMA_MISMATCH" and reason in found.message


def test_a_value_built_from_refs_and_constants_is_compared_field_by_field():
    wanted = closed(name=STRING, sizes={"type": "array", "items": INTEGER})
    assert (
        errors(binding(INTEGER, wanted, {"name": f"n{ref('event()')}", "sizes": [1, ref("event()")]})) == []
    )
    assert errors(binding(STRING, wanted, {"name": "n", "sizes": [1, ref("event()")]})) == ["SCHEMA_MISMATCH"]
    assert errors(binding(STRING, wanted, {"name": ref("event()"), "sizes": []})) == []


def test_a_recursive_schema_is_followed_to_any_depth():
    tree = {"$ref": "#/$defs/T", "$defs": {"T": closed(name=STRING, next={"$ref": "#/$defs/T"})}}
    assert errors(reading(tree, f"result('a', '{'next.' * 40}name')")) == []
    assert errors(reading(tree, f"result('a', '{'next.' * 40}size')")) == ["NO_SUCH_FIELD"]
    assert errors(binding(tree, tree)) == []


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"anyOf": [closed(a=STRING), closed(x1=STRING)]}, []),
        ({**closed(), "patternProperties": {"^x": STRING}}, []),
        ({"type": "object", "properties": {"a": STRING}}, []),
        ({"allOf": [{"type": "object"}, closed(a=STRING)]}, ["NO_SUCH_FIELD"]),
        ({"type": "array"}, ["NO_SUCH_FIELD"]),
    ],
)
def test_a_field_is_refused_only_if_no_alternative_can_have_it(reply, expected):
    assert errors(reading(reply, "result('a', 'x1')")) == expected


def test_failures_and_plain_commands_have_known_fields():
    def document(field, **fields):
        bind = {"target": "b", "input": {"x": ref(f"event('{field}')")}}
        first = step(on_error=bind) if not fields else step({"DONE": bind}, action=fields)
        return chart({"a": first, "b": step(input={"x": STRING})})

    assert errors(document("message")) == errors(document("stdout", exit_events={"0": "DONE"})) == []
    assert errors(document("reason")) == ["NO_SUCH_FIELD"]
    assert errors(document("exit_code", exit_events={"0": "DONE"})) == ["SCHEMA_MISMATCH"]


def test_a_containers_binding_is_refused_only_if_no_action_inside_can_serve_it():
    def document(second):
        regions = {
            "l": region({"a": step(action={"reply": INTEGER})}),
            "r": region({"a": step(action={"reply": second})}),
        }
        bind = {"target": "b", "input": {"x": ref("event()")}}
        return chart({"p": parallel(regions, transitions={"STOP": bind}), "b": step(input={"x": STRING})})

    assert errors(document(STRING)) == []
    assert errors(document(NUMBER)) == ["SCHEMA_MISMATCH"]


@pytest.mark.parametrize("keyword", ["items", "additionalProperties"])
def test_an_item_has_the_shape_of_its_collections_elements(keyword):
    schema = {"type": "array" if keyword == "items" else "object", keyword: closed(title=STRING)}
    for field, expected in ("title", []), ("name", ["NO_SUCH_FIELD"]):
        states = {"m": fan_out({"a": step(reads=f"item(path='{field}')")})}
        assert errors(chart(states, args={"items": {"schema": schema}})) == expected


def test_an_undeclared_argument_is_unknown_unless_args_schema_describes_them_all():
    states, args = {"a": step(reads="arg('other')")}, {"n": {"schema": INTEGER}}
    assert errors(chart(states, args=args)) == []
    assert errors(chart(states, args=args, args_schema={"type": "object"})) == ["NO_SUCH_FIELD"]
    assert errors(chart(states, args_schema={"properties": {"other": STRING}})) == []


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"n": 1}, []),
        ({"n": ref("arg('anything')"), "spare": 1}, []),
        (ref("arg()"), []),
        ({}, ["SCHEMA_MISMATCH"]),
        ({"n": "one"}, ["SCHEMA_MISMATCH"]),
        ({"n": 1, "tone": ref("visit('z')")}, ["SCHEMA_MISMATCH"]),
    ],
)
def test_a_sub_charts_arguments_are_checked_with_its_defaults_filled_in(given, expected):
    args = {"n": {"schema": INTEGER}, "tone": {"schema": STRING, "default": "dry"}}
    inner = chart(
        {"a": step()}, args=args, args_schema={"required": ["n", "tone"], "additionalProperties": True}
    )
    assert errors(chart({"s": subchart(inner, "z", args=given), "z": step()})) == expected


def test_a_sub_charts_result_has_the_shape_of_its_output():
    inner = chart({"a": step(action={"reply": closed(n=INTEGER)})}, output={"inner": ref("result('a')")})
    for path, expected in ("inner.n", []), ("inner.m", ["NO_SUCH_FIELD"]), ("outer", ["NO_SUCH_FIELD"]):
        assert (
            errors(chart({"s": subchart(inner, "z"), "z": step(reads=f"result('s', '{path}')")})) == expected
        )


def test_a_join_is_a_list_and_an_artifact_is_its_path():
    def document(call):
        each = fan_out({"a": step(action={"artifacts": {"f": ref("key()")}})}, "b")
        first = step("m", action={"artifacts": {"f": "f.txt"}})
        return chart({"a": first, "m": each, "b": step(action={"stdin": ref(call)})})

    assert diagnostics(document("artifact_of('a')")) == ()
    assert (
        errors(document("join_artifact_of('m.a')"))
        == errors(document("join_result_of('m.a')"))
        == ["NOT_TEXT"]
    )
    assert warnings(document("arg('anything')")) == []


def test_select_works_at_any_depth_of_a_functions_arguments_but_not_in_json():
    def document(value):
        first = step("b", action={"artifacts": {"f": {"path": "f.json", "shape": closed(n=INTEGER)}}})
        action = {"kind": "function", "module": "m", "name": "f", "args": {"x": value}}
        return chart({"a": first, "b": {"action": action, "transitions": {"DONE": "done"}}})

    assert errors(document({"deep": [ref("artifact_of('a', select='n')")]})) == []
    assert errors(document(ref("artifact_of('a', select='m')"))) == ["NO_SUCH_FIELD"]
    assert errors(document(ref("json(artifact_of('a', select='n'))"))) == ["MISPLACED_SELECT"]


SCALARS = [None, True, 0, 1, 1.5, "", "a"]
VALUES = [*SCALARS, {}, *({k: v} for k in "ab" for v in SCALARS), *([v] for v in SCALARS)]
VALUES += [{"a": a, "b": b} for a in SCALARS for b in (1, "a")] + [[a, b] for a in SCALARS for b in (1, "a")]


def random_schema(rng, depth):
    inner = lambda: random_schema(rng, depth - 1)  # noqa: E731
    keywords = {
        "type": lambda: rng.sample(["null", "boolean", "integer", "number", "string", "array", "object"], 2),
        "enum": lambda: rng.sample(VALUES, 6),
        "minimum": lambda: 1,
        "required": lambda: [rng.choice("ab")],
        "minItems": lambda: rng.randint(1, 2),
        "additionalProperties": lambda: False,
    }
    if depth:
        keywords |= {
            "properties": lambda: {rng.choice("ab"): inner()},
            "patternProperties": lambda: {"^a": inner()},
            "prefixItems": lambda: [inner()],
            "items": inner,
            "not": inner,
            **{keyword: lambda: [inner(), inner()] for keyword in ("anyOf", "oneOf", "allOf")},
        }
    return {
        keyword: keywords[keyword]() for keyword in {"type": 0} | dict.fromkeys(rng.sample(list(keywords), 2))
    }


@pytest.mark.slow
def test_no_value_fits_two_schemas_that_are_said_to_conflict():
    rng, conflicts = random.Random(3), 0
    for _ in range(1_500):
        given, wanted = random_schema(rng, 2), random_schema(rng, 2)
        if conflict(Type(given), Type(wanted)):
            conflicts += 1
            both = {"allOf": [given, wanted]}
            assert all(mismatch(both, value) for value in VALUES), (given, wanted)
    assert conflicts > 250
