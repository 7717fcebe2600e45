from pathlib import Path

import pytest
from support.checking import (
    chart,
    compound,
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

from hyperchart._chart.source import ChartError, Diagnostic, Position, Source
from hyperchart._compiler import check, compile_chart

STRING = {"type": "string"}


def test_mistakes_of_every_origin_come_together_in_the_order_of_the_file():
    document = chart(
        {"a": step({"DONE": "b", "OOPS": "nowhere"}), "b": step(retries=-1, reads="result('c')")}
    )

    def locate(at, before):
        return Position("c.yaml", {"a": 4, "b": 9}[at[1]])

    own = Diagnostic(code="OWN", message="from the loader", file="c.yaml", line=6)
    source = Source(document=document, directory=Path("/"), locate=locate, diagnostics=(own, own))
    report = check(source)
    assert report.program is None
    assert [(each.line, each.code) for each in report.diagnostics] == [
        (4, "UNKNOWN_TRANSITION_TARGET"),
        (6, "OWN"),
        (9, "INVALID_RETRIES"),
        (9, "UNKNOWN_INPUT_RESULT"),
    ]


def test_warnings_do_not_stop_a_chart_and_are_not_raised_with_its_errors():
    assert (
        "spare"
        in compile_chart(Source(document=chart({"a": step(), "spare": step()}), directory=Path("/"))).nodes
    )
    with pytest.raises(ChartError) as raised:
        compile_chart(
            Source(document=chart({"a": step(reads="key()"), "spare": step()}), directory=Path("/"))
        )
    assert [each.code for each in raised.value.diagnostics] == ["INVALID_MAP_REF"]


def test_a_document_that_is_no_chart_has_no_program():
    report = check(Source(document=[], directory=Path("/")))
    assert report.program is None and [each.code for each in report.diagnostics] == ["INVALID_CHART_KIND"]


def test_a_missing_initial_is_reported():
    assert (
        errors(chart({"c": compound({"a": step()}, initial=None)}, initial=None))
        == ["UNKNOWN_INITIAL_STATE"] * 2
    )


def test_an_unreadable_state_is_the_only_thing_reported():
    bind = {"target": "odd", "input": {"x": 1}}
    states = {"a": step({"DONE": bind}), "odd": {"kind": "nonsense"}, "z": step(reads="result('odd.inner')")}
    assert [each.code for each in diagnostics(chart(states))] == ["INVALID_STATE_KIND"]


def test_a_misspelt_name_gets_a_suggestion():
    (found,) = diagnostics(chart({"a": step("publsh"), "publish": step()}))
    assert found.fix == "did you mean 'publish'?"


def test_a_binding_goes_to_every_region_but_stops_at_a_map():
    def document(target, **bound):
        return chart({"a": step({"DONE": {"target": "t", "input": bound}}), "t": target})

    both = parallel(
        {"l": region({"a": step(input={"x": STRING})}), "r": region({"a": step(input={"y": STRING})})}
    )
    assert errors(document(both, x="1", y="2")) == []
    assert errors(document(both, x="1")) == ["MISSING_INPUT"]
    assert errors(document(both, x="1", y=2)) == ["SCHEMA_MISMATCH"]
    assert errors(document(fan_out({"a": step(input={"x": STRING})}), x="1")) == [
        "UNKNOWN_INPUT",
        "MISSING_INPUT",
    ]


def test_a_maps_own_settings_and_transitions_see_its_item_but_over_does_not():
    setup = {"setup": {"kind": "script", "command": "true", "env": {"K": ref("key()")}}}
    again = {"kind": "resume", "message": f"{ref('item()')} {ref('visit()')}"}
    stop = {"STOP": {"target": "z", "input": {"x": ref("key('m')")}}}
    each = fan_out({"a": step()}, worktree=setup, on_reenter=again, transitions=stop)
    assert errors(chart({"m": each, "z": step(input={"x": STRING})})) == []
    assert errors(chart({"m": fan_out({"a": step()}, over=ref("item('m')"))})) == ["INVALID_MAP_REF"]


def test_a_circle_through_nested_parallels_and_sub_charts_never_settles_but_a_map_does():
    empty = {"done": {"kind": "final"}}
    both = parallel({"l": region({"c": compound(empty)}), "r": region(empty)}, "s")
    (found,) = diagnostics(chart({"p": both, "s": subchart(chart(empty), "p")}))
    assert (found.code, found.witness) == ("ON_DONE_CYCLE", "p --on_done--> s --on_done--> p")
    assert [each.code for each in diagnostics(chart({"m": fan_out(empty, "m")}))] == [
        "UNREACHABLE_STATE",
        "NO_WAY_TO_FINAL",
    ]


def test_only_the_outermost_unreachable_state_is_listed():
    (found,) = diagnostics(chart({"a": step(), "c": compound({"x": step()})}))
    assert (found.code, found.path) == ("UNREACHABLE_STATE", "c")


def test_an_endless_region_is_no_trap_if_another_can_end_the_parallel():
    regions = {"poll": region({"a": step({"DONE": "a", "STOP": "a"})}), "work": region({"a": step()})}
    assert "NO_WAY_TO_FINAL" in warnings(chart({"p": parallel(regions)}))
    assert "NO_WAY_TO_FINAL" not in warnings(chart({"p": parallel(regions, transitions={"STOP": "done"})}))


def test_a_gate_bounds_only_the_loops_that_pass_it():
    def document(**more):
        agent = {"action": {"kind": "agent", "name": "w"}, "transitions": {"DONE": "ask", **more}}
        gate = {"action": {"kind": "user", "prompt": "?"}, "transitions": {"NO": "write", "YES": "done"}}
        return chart({"write": agent, "ask": gate})

    assert warnings(document()) == []
    assert [each.witness for each in diagnostics(document(AGAIN="write"))] == ["write --AGAIN--> write"]


@pytest.mark.parametrize(
    ("path", "shared"),
    [
        ("out", True),
        (ref("arg('name')"), True),
        (ref("key('m')"), True),
        (ref("key()"), True),
        (f"{ref('key()')}-{ref('visit()')}", True),
        (ref("key('m')") + ref("key()"), False),
        (ref("item(path='id')"), False),
    ],
)
def test_a_path_in_nested_maps_must_differ_for_the_items_of_both(path, shared):
    inner = fan_out({"a": step(action={"artifacts": {"f": path}})}, over=[{"id": "x"}, {"id": "y"}])
    assert warnings(chart({"m": fan_out({"n": inner})})) == ["SHARED_ARTIFACT_PATH"] * shared


def test_regions_should_not_share_a_path_but_steps_and_worktrees_may():
    def writer(to="done"):
        return step(to, action={"artifacts": {"f": "out.txt"}})

    both = parallel({"l": region({"a": writer()}), "r": region({"a": writer()})})
    assert warnings(chart({"p": both})) == ["SHARED_ARTIFACT_PATH"]
    assert warnings(chart({"p": parallel({"l": region({"a": writer("b"), "b": writer()})})})) == []
    assert warnings(chart({"m": fan_out({"a": writer()}, worktree=True)})) == []
