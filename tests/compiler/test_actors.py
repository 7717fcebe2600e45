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

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ANSWER = {"kind": "reply", "target": "idle"}


def template(states=None, message=None, **fields):
    states = states or {"answer": ANSWER}
    idle = {"kind": "receive", "on": {"DO": next(iter(states))}}
    return {
        "protocol": {"DO": message or {}},
        "initial": "idle",
        "states": {"idle": idle, **states},
        **fields,
    }


def send(kind="send", to="a", **fields):
    payload = {"inputs": [{}]} if kind.endswith("batch") else {"input": {}}
    return {"kind": kind, "to": to, "event": "DO", **payload, "target": "done", **fields}


def staffed(worker, states=None, actors=("a",), **placement):
    placements = {name: {"template": "T", **placement} for name in actors}
    return chart(states or {"s": send()}, actor_templates={"T": worker}, actors=placements)


EARLY_READ = template(
    {"work": step("late", reads="result('late')"), "late": step("answer"), "answer": ANSWER}
)


def test_a_mistake_in_a_template_is_reported_once_however_often_it_is_placed():
    assert errors(staffed(EARLY_READ, actors="abc")) == ["NON_DOMINATED_REF"]
    assert errors(staffed(EARLY_READ, {"s": step()}, actors="")) == ["NON_DOMINATED_REF"]


def test_a_mistake_in_a_sub_chart_is_reported_once_however_often_it_is_used():
    inner = staffed(EARLY_READ)
    assert errors(chart({"one": subchart(inner, "two"), "two": subchart(inner)})) == ["NON_DOMINATED_REF"]


def test_a_template_that_is_never_placed_may_address_anyone():
    worker = template({"tell": send(to="stranger", target="answer"), "answer": ANSWER})
    assert [each.code for each in diagnostics(staffed(worker, {"s": step()}, actors=""))] == ["UNUSED_ACTOR"]


def test_a_sub_chart_cannot_address_the_actors_around_it():
    assert errors(staffed(template(), {"s": subchart(chart({"s": send()}))})) == ["ACTOR_SCOPE_VIOLATION"]


def test_a_result_lasts_from_one_message_to_the_next():
    states = {
        "open": step("opened"),
        "opened": {"kind": "reply", "target": "ready"},
        "ready": {"kind": "receive", "on": {"DO": "use"}},
        "use": step("answer", reads="result('open')"),
        "answer": ANSWER,
    }
    assert errors(staffed(template(states))) == []


@pytest.mark.parametrize(("kind", "expected"), [("call", []), ("call_batch", ["NO_SUCH_FIELD"])])
def test_a_calls_result_is_its_reply_and_a_batchs_is_the_list(kind, expected):
    worker = template({"answer": {**ANSWER, "output": {"n": 1}}}, {"reply": closed(n=INTEGER)})
    assert (
        errors(staffed(worker, {"s": send(kind, target="z"), "z": step(reads="result('s', 'n')")}))
        == expected
    )


def test_a_send_has_no_result_and_a_batch_call_needs_a_target():
    assert errors(staffed(template(), {"s": send(target="z"), "z": step(reads="result('s')")})) == [
        "UNKNOWN_INPUT_RESULT"
    ]
    worker = template({"answer": {**ANSWER, "output": 1}}, {"reply": INTEGER})
    assert errors(staffed(worker, {"s": send("call_batch", target=None)})) == ["INVALID_CALL_TARGET"]


def test_each_named_reply_gives_its_own_shape_to_its_bindings():
    worker = template(
        {"answer": {**ANSWER, "event": "N", "output": 1}}, {"replies": {"N": INTEGER, "S": STRING}}
    )
    bind = {"target": "z", "input": {"x": ref("event()")}}
    states = {
        "s": send("call", target=None, transitions={"N": bind, "S": bind}),
        "z": step(input={"x": STRING}),
    }
    (found,) = diagnostics(staffed(worker, states))
    assert (found.code, found.at) == ("SCHEMA_MISMATCH", ("states", "s", "transitions", "N", "input", "x"))


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (send(input={"n": ref("arg('n')")}), []),
        (send(input={"n": "one"}), ["SCHEMA_MISMATCH"]),
        (send(input={"m": ref("arg('n')")}), ["SCHEMA_MISMATCH"]),
        (send("send_batch", inputs=[{"n": 1}, {}]), ["SCHEMA_MISMATCH"]),
        (send("send_batch", inputs=ref("arg('words')")), ["SCHEMA_MISMATCH"]),
        (send("send_batch", inputs=ref("arg('word')")), ["NOT_A_COLLECTION"]),
        (send(input={"n": ref("result('z')")}), ["NON_DOMINATED_REF"]),
        (send(input={"n": ref("nonsense(")}), ["INVALID_REF"]),
    ],
)
def test_a_message_is_checked_against_the_protocol(state, expected):
    document = staffed(template(message={"input": closed(n=INTEGER)}), {"s": state, "z": step()})
    document["args"] = {"word": {"schema": STRING}, "words": {"schema": {"type": "array", "items": STRING}}}
    assert errors(document) == expected


def test_a_replys_output_and_a_placements_input_are_checked_against_their_schemas():
    worker = template(
        {"answer": {**ANSWER, "output": ref("actor_input()")}}, {"reply": INTEGER}, input=STRING
    )
    found = diagnostics(staffed(worker, input=3))
    assert {(each.code, each.at[-1]) for each in found} == {
        ("SCHEMA_MISMATCH", "output"),
        ("SCHEMA_MISMATCH", "input"),
    }


def test_an_actor_of_a_map_is_made_from_its_item_but_not_from_its_states():
    def document(call):
        actors = {"a": {"template": "T", "input": {"x": ref(call)}}}
        return staffed(template(), {"m": fan_out({"w": step("s"), "s": send()}, actors=actors)}, actors="")

    assert errors(document("item()")) == []
    assert errors(document("result('m.w')")) == ["INVALID_ACTOR_PLACEMENT_REF"]


def test_an_actor_that_calls_its_own_name_is_a_cycle():
    worker = template({"ask": send("call", target="answer"), "answer": ANSWER})
    (found,) = diagnostics(staffed(worker))
    assert (found.code, found.witness) == ("ACTOR_CALL_CYCLE", "@a --DO--> @a")


def test_a_workflow_with_no_route_to_a_reply_is_refused():
    assert errors(staffed(template({"spin": step("spin")}))) == ["MISSING_REPLY"]
    assert errors(staffed(template({"work": step("anser"), "answer": ANSWER}))) == [
        "UNKNOWN_TRANSITION_TARGET"
    ]


def test_the_actors_of_a_parallel_are_no_regions():
    both = parallel({"r": region({"s": send()})}, actors={"a": {"template": "T"}})
    assert diagnostics(staffed(template(), {"p": both}, actors="")) == ()


@pytest.mark.parametrize(
    ("path", "pool", "expected"),
    [("out.txt", 2, ["SHARED_ARTIFACT_PATH"]), ("out.txt", 1, []), (ref("message_input('DO', 'id')"), 2, [])],
)
def test_the_workers_of_a_pool_should_not_share_a_path(path, pool, expected):
    worker = template({"work": step("answer", action={"artifacts": {"f": path}}), "answer": ANSWER})
    assert warnings(staffed(worker, pool=pool)) == expected
