"""Expressions in each place of a chart that takes a ref."""

import pytest
from support.documents import chart, each, gate, ref, regions, sh
from support.world import Bench

from hyperchart._chart.paths import first_straying
from hyperchart._machine.decisions import ending
from hyperchart._machine.effects import File

ROWS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"id": {"type": "string"}, "n": {"type": "integer", "default": 5}},
    },
}


def bench(states, given=None, **more):
    return Bench(chart(states, **more), given).settle()


def action(kind, to="done", **fields):
    return {"action": {"kind": kind, **fields}, "transitions": {"DONE": to}}


def test_an_expression_stands_wherever_a_ref_does():
    more = ref("arg('n') + 1")
    inner = {**chart({"ask": gate(f"Is it {ref('arg().m * 2')}?")}), "output": ref("[arg('m')] * 2")}
    first = sh("true", env={"N": more}, action={"stdin": ref("json({'a': [arg('n')]})")})
    first["action"]["artifacts"] = {"out": f"out/{ref('str(arg().n).upper()')}.txt"}
    first["transitions"] = {"DONE": {"target": "fan", "input": {"top": ref("len(event().xs) - 1")}}}
    work = action("function", module="m", name="f", args={"x": [ref("item() * 10")]})
    run = bench(
        {
            "first": first,
            "fan": each(ref("range(1, input('top') + 1)"), {"work": work}, "sub", input={"top": {}}),
            "sub": {
                "kind": "subchart",
                "chart": inner,
                "args": ref("{'m': arg('n') - 1}"),
                "on_done": "done",
            },
        },
        {"n": 4},
        output=ref("sum(join_result_of('fan.work')) + result('sub')[-1]"),
    )
    request = run.work("first").request
    assert (request.env, request.text, request.artifacts) == ({"N": "5"}, '{"a":[4]}', {"out": "out/4.txt"})
    run.finish("first", output={"xs": "abc"})
    assert [run.work(path).request.args for path in run.active] == [{"x": [10]}, {"x": [20]}]
    run.finish("fan#0.work", output=100).finish("fan#1.work", output=200)
    [asked] = run.gates
    assert asked.prompt == "Is it 6?"
    run.answer(asked, "YES")
    assert ending(run.settle().run).output == 303


def test_a_field_has_its_schemas_default_however_it_is_reached():
    args = {
        "item": ref("item().n"),
        "all": ref("[row.n for row in [[r] for r in arg('rows')][0] + arg().rows]"),
        "get": ref("arg('rows')[0].get('n')"),
    }
    work = action("function", module="m", name="f", args=args)
    run = bench(
        {"fan": each(ref("[row for row in arg('rows') if row.n > 1]"), {"work": work})},
        {"rows": [{"id": "a"}, {"id": "b", "n": 1}]},
        args={"rows": {"schema": ROWS}},
    )
    assert run.active == ["fan#0.work"]
    assert run.work("fan#0.work").request.args == {"item": 5, "all": [5, 5, 1], "get": None}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("arg('d', 'absent')", "MISSING_VALUE"),
        ("arg('d').absent", "EXPRESSION_FAILED"),
        ("arg('d', 'absent') + 1", "EXPRESSION_FAILED"),
        ("arg('d').get('absent')", "INVALID_TEMPLATE_VALUE"),
    ],
)
def test_a_read_that_fails_ends_the_run_before_the_action(text, code):
    run = bench({"a": sh("true", env={"X": ref(text)})}, {"d": {}})
    assert (run.run.fault.code, run.run.fault.path, run.started) == (code, "a", [])


def test_the_expressions_of_one_action_share_the_limit():
    run = bench({"a": sh("true", env={"X": ref("len('x' * 30000000)") * 3})})
    assert "steps, which is the limit" in run.run.fault.message


def maybe_reviewed(then, **more):
    start = {**sh("true"), "transitions": {"REVIEW": "review", "SKIP": "then"}}
    review = sh("true", "then", action={"artifacts": {"notes": "notes.md"}})
    return chart({"start": start, "review": review, "then": then}, **more)


def at_then(document, reviewed, given=None):
    run = Bench(document, given).settle().finish("start", "REVIEW" if reviewed else "SKIP")
    return run.finish("review", output={"score": 9}) if reviewed else run


NOTES = File("notes.md", "0")


@pytest.mark.parametrize(
    ("text", "reviewed", "skipped"),
    [
        ("result('review', default=None)", {"score": 9}, None),
        ("result('review', 'score', default=visit('start'))", 9, 1),
        ("result('review', default={'score': 0}).score", 9, 0),
        ("artifact_of('review', default=None)", NOTES, None),
        ("[p for p in [artifact_of('review', default=None)] if p]", [NOTES], []),
        ("artifact_of('review', default='') + '.bak'", "notes.md.bak", ".bak"),
    ],
)
def test_a_default_stands_in_for_a_state_that_did_not_run(text, reviewed, skipped):
    document = maybe_reviewed(action("function", module="m", name="f", args={"x": ref(text)}))
    assert at_then(document, True).work("then").request.args == {"x": reviewed}
    assert at_then(document, False).work("then").request.args == {"x": skipped}


def test_a_state_reads_its_own_last_result_by_a_default():
    count = action(
        "function", "count", module="m", name="f", args={"x": ref("result('count', default=0) + 1")}
    )
    count["transitions"]["STOP"] = "done"
    run = bench({"count": count})
    assert run.work("count").request.args == {"x": 1}
    assert run.finish("count", output=7).work("count").request.args == {"x": 8}


def test_reads_and_notices_leave_out_a_none():
    notes = ref("artifact_of('review', default=None)")
    document = maybe_reviewed(action("agent", name="a", reads=[notes, ref("None if True else 'x'"), "a.md"]))
    document["states"]["done"] = {"kind": "final", "notify": {"artifacts": [notes]}}
    for reviewed, expected in (True, [NOTES]), (False, []):
        run = at_then(document, reviewed)
        request = run.work("then").request
        assert request.reads == (*expected, File("a.md"))
        assert [pinned.path for pinned in request.needs] == [file.path for file in expected]
        assert ending(run.finish("then").run)[1]["artifacts"] == [file.path for file in expected]


@pytest.mark.parametrize(
    ("given", "refused"),
    [(None, False), (["a", "b"], False), ("/etc/passwd", True), (["a", "../b"], True)],
)
@pytest.mark.parametrize("entry", ["arg('more')", "artifact_of('review', default=arg('more'))"])
def test_each_path_in_reads_is_held_to_its_own_entry(entry, given, refused):
    reads = [ref("None"), ref(entry), "/shared/../style.md"]
    work = at_then(maybe_reviewed(action("agent", name="a", reads=reads)), False, {"more": given}).work(
        "then"
    )
    assert bool(first_straying(work.node.state.action, {}, work.request.plain_reads())) == refused


def test_a_state_after_a_parallel_merges_the_results_that_there_are():
    def branch():
        return {"ask": {**sh("true"), "transitions": {"YES": "review", "NO": "done"}}, "review": sh("true")}

    both = "[result('p.a.review', default=None), result('p.b.review', default=None)]"
    run = bench({"p": regions(a=branch(), b=branch())}, output=ref(f"[r for r in {both} if r is not None]"))
    run.finish("p.a.ask", "NO").finish("p.b.ask", "YES").finish("p.b.review", output="fine")
    assert ending(run.run).output == ["fine"]
