"""The one description of each kind of state, against the machine and the tools that share it."""

import gc
import weakref

import pytest
from support.charts import generate
from support.documents import chart, each, function, gate, ref, regions, sh
from support.world import Bench, World, program_of

from hyperchart._actions.functions.signatures import callee_of
from hyperchart._chart.parse import parse
from hyperchart._machine.state import RunState
from hyperchart._program import Program, StatePath
from hyperchart._program.edges import edges
from hyperchart._runtime.views.graph import graph_of
from hyperchart.testing import explore, simulate

FAILED = {"kind": "final", "outcome": "failed"}


def ahead(document, path):
    return [(edge.label, edge.target.path) for edge in edges(program_of(document).nodes[path])]


def test_every_edge_that_the_machine_takes_was_foreseen_and_is_drawn(monkeypatch):
    take, taken = RunState.take, []

    def noting(run, route, frame, *more, **named):
        taken.append((route[0], frame.node))
        take(run, route, frame, *more, **named)

    monkeypatch.setattr(RunState, "take", noting)
    fields = set()
    for seed in range(60):
        taken.clear()
        program = World(generate(seed), seed).play().program
        drawn = {(arrow.source, arrow.target) for arrow in graph_of(program).edges}
        for edge, node in taken:
            # A container is left from one of the finals inside it.
            starts = [each for each in program.nodes.values() if node in each.lineage()]
            assert any(edge in edges(start) for start in starts), (seed, edge)
            assert (edge.source.path, edge.target.path) in drawn
            fields.add(edge.field)
    assert fields == {"transitions", "on_error", "after", "on_done", "on_failed", "target"}


@pytest.mark.parametrize(
    ("exit_events", "possible"),
    [({}, ["A", "B", "C"]), ({"1": "B"}, ["A", "B", "C"]), ({"1": "B", "0": "A", "2": "FAILED"}, ["A", "B"])],
)
def test_a_script_that_lists_status_0_can_end_only_with_its_listed_events(exit_events, possible):
    test = sh("true", action={"exit_events": exit_events}, transitions={"A": "done", "B": "done", "C": "c"})
    document = chart({"test": test, "c": sh("true")})
    assert [label for label, _ in ahead(document, "test")] == possible
    unreached = [finding.path for finding in explore(document).findings]
    assert unreached == ([] if "C" in possible else ["c"])


def test_a_failed_region_can_lead_to_on_failed_of_its_sub_chart():
    inner = chart({"both": regions(one={"work": sh("true", "bad"), "bad": FAILED})})
    part = {"kind": "subchart", "chart": inner, "on_done": "done", "on_failed": "mend"}
    document = chart({"part": part, "mend": sh("true")})
    assert ahead(document, "part.both.one.bad") == [("on_done", "part.done"), ("on_failed", "mend")]
    assert Bench(document).settle().finish("part.both.one.work").active == ["mend"]


def test_a_dry_run_makes_up_what_only_a_worktrees_setup_reads():
    setup = {"command": "true", "env": {"TOOL": ref("arg('tool')"), "NAME": ref("item(path='name')")}}
    items = each(ref("result('list')"), {"work": sh("true")}, worktree={"setup": setup})
    simulate(chart({"list": sh("true", "items"), "items": items})).assert_complete()


def test_the_machine_ends_a_run_in_which_nothing_can_move():
    def call(actor, to):
        return {"kind": "call", "to": actor, "event": "ASK", "input": {}, "target": to}

    def asking(other):
        idle, answer = {"kind": "receive", "on": {"ASK": "ask"}}, {"kind": "reply", "target": "idle"}
        states = {"idle": idle, "ask": call(other, "answer"), "answer": answer}
        return {"protocol": {"ASK": {}}, "initial": "idle", "states": states}

    document = chart(
        {"both": regions(calling={"ask": call("a", "done")}, working={"work": sh("true")})},
        actors={"a": {"template": "A"}, "b": {"template": "B"}},
        actor_templates={"A": asking("b"), "B": asking("a")},
    )
    bench = Bench(Program(parse(document)[0])).settle()  # `check` would refuse the circle of calls.
    assert bench.run.ended is None
    error = bench.finish("both.working.work").run.ended.error
    assert (error.code, error.path) == ("DEADLOCK", "both.calling.ask")
    assert "'@b.ask' waits for '@a'" in error.message
    bench.crash()
    assert bench.run.ended.error == error


def test_a_run_that_awaits_a_gate_a_merge_or_the_end_of_a_pause_is_no_deadlock():
    asked = Bench(chart({"ask": gate()})).settle()
    merging = Bench(chart({"items": each([1], {"work": sh("true")}, worktree=True)})).settle()
    merging.finish("items#0.work")
    paused = Bench(chart({"work": sh("true")}))
    paused.machine.paused = True
    assert asked.gates and merging.merges and paused.settle().machine.held_back
    assert [bench.run.ended for bench in (asked, merging, paused)] == [None] * 3


@pytest.mark.parametrize(
    ("path", "keyed", "static"),
    [
        ("", "", ""),
        ("plan", "plan", "plan"),
        ("a#x-1.b#0.c", "a#x-1.b#0.c", "a.b.c"),
        ("a#1.@pool~12.$worker-3.work", "a#1.@pool.work", "a.@pool.work"),
        ("@pool.$worker.work", "@pool.work", "@pool.work"),
    ],
)
def test_a_path_drops_its_workers_and_generations_and_then_its_keys(path, keyed, static):
    assert (StatePath(path).keyed, StatePath(path).static) == (keyed, static)


def test_a_path_covers_those_that_only_add_to_it():
    concrete = "a#1.b#2.@pool~2.$worker-0.work"
    covering = ["a.b.@pool.work", "a.b#2.@pool~2.work", "a#1.b.@pool.$worker-0.work", concrete]
    others = ["a#2.b.@pool.work", "a.b.@pool~3.work", "a.b.@pool.$worker-1.work", "a.b"]
    assert [path for path in covering + others if StatePath(path).covers(concrete)] == covering


def test_what_is_compiled_from_a_chart_is_kept_with_it_and_goes_with_it(tmp_path):
    (tmp_path / "steps.py").write_text("def work(): ...")
    program = program_of(chart({"work": function("work", "ask"), "ask": gate(reply={"type": "string"})}))
    node, schema = program.nodes["work"], program.nodes["ask"].action.reply
    callee = callee_of(node.action, node, tmp_path)
    assert callee_of(node.action, node, tmp_path) is callee
    assert schema.validator is schema.validator
    held = [weakref.ref(callee), weakref.ref(schema)]
    del program, node, schema, callee
    gc.collect()
    assert [each() for each in held] == [None, None]
