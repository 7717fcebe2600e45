import random

import pytest
from support.checking import (
    FAILED,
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
)


def route(document):
    (found,) = (each for each in diagnostics(document) if each.severity == "error")
    assert found.code == "NON_DOMINATED_REF"
    return found.witness


@pytest.mark.parametrize(
    ("field", "way"),
    [("after", {"delay_ms": 5, "target": "b"}), ("on_error", "b")],
    ids=["after", "on_error"],
)
def test_a_state_that_was_left_without_a_result_gives_none_even_to_its_only_successor(field, way):
    assert (
        route(chart({"a": step("b", **{field: way}), "b": step(reads="result('a')")})) == f"a --{field}--> b"
    )


def test_the_witness_is_the_shortest_route_that_skips_the_producer():
    states = {
        "a": step({"LONG": "b", "SHORT": "d", "GOOD": "p"}),
        "b": step("c"),
        "c": step("d"),
        "p": step("z"),
        "d": step("z"),
        "z": step(reads="result('p')"),
    }
    assert route(chart(states)) == "a --SHORT--> d --DONE--> z"


def test_the_witness_through_a_join_follows_the_producers_own_region():
    quick = region({"done": {"kind": "final"}})
    slow = region({"a": step("b"), "b": step({"GO": "p", "SKIP": "done"}), "p": step()})
    document = chart(
        {"both": parallel({"quick": quick, "slow": slow}, "z"), "z": step(reads="result('both.slow.p')")}
    )
    assert "both.slow.b --SKIP--> both.slow.done, both --on_done--> z" in route(document)


def test_results_can_be_read_after_nested_joins():
    inner = parallel({"x": region({"a": step()}), "y": region({"a": step()})})
    outer = parallel({"l": region({"inner": inner}), "r": region({"a": step()})}, "z")
    for path in ("p.l.inner.x.a", "p.l.inner.y.a", "p.r.a"):
        assert errors(chart({"p": outer, "z": step(reads=f"result('{path}')")})) == []


def test_an_exit_from_a_parallel_skips_the_other_regions():
    regions = {"l": region({"a": step()}), "r": region({"a": step({"DONE": "done", "STOP": "done"})})}
    both = parallel(regions, "z", transitions={"STOP": "z"})
    assert errors(chart({"p": both, "z": step(reads="result('p.l.a')")})) == []
    assert route(chart({"p": both, "z": step(reads="result('p.r.a')")})) == "p.l.a --STOP--> z"


def test_a_plain_command_takes_only_the_events_that_it_lists():
    def document(exit_events):
        inner = {"a": step("b", action={"exit_events": exit_events}), "b": step()}
        return chart({"c": compound(inner, "z", transitions={"STOP": "z"}), "z": step(reads="result('c.b')")})

    assert errors(document({"0": "DONE"})) == []
    assert route(document({"1": "DONE"})) == "c.a --STOP--> z"


def test_a_binding_reads_its_own_states_result_except_on_error():
    bind = {"target": "b", "input": {"x": ref("result('a')")}}
    b = step(input={"x": {"default": None}})
    assert errors(chart({"a": step({"DONE": bind}), "b": b})) == []
    assert route(chart({"a": step("b", on_error=bind), "b": b})) == "a --on_error--> b"


def test_a_guard_reads_its_states_artifacts_but_not_its_result():
    def document(call):
        guard = {"kind": "script", "command": "true", "env": {"X": ref(call)}}
        return chart({"a": step(action={"artifacts": {"f": "f.txt"}}, validate=guard)})

    assert errors(document("artifact_of('a')")) == []
    assert errors(document("result('a', 'x')")) == ["NON_DOMINATED_REF"]


def test_a_join_needs_skip_missing_only_if_an_item_can_end_without_the_producer():
    def document(call, **fields):
        return chart({"m": fan_out({"a": step(**fields), "lost": FAILED}, "z"), "z": step(reads=call)})

    assert errors(document("join_result_of('m.a')")) == []
    assert route(document("join_result_of('m.a')", on_error="lost")) == "m.a --on_error--> m.lost"
    assert errors(document("join_result_of('m.a', skip_missing=True)", on_error="lost")) == []


@pytest.mark.parametrize("call", ["join_result_of('m.a', skip_missing=True)", "failed_items('m')"])
def test_a_map_that_was_left_early_or_is_still_running_cannot_be_joined(call):
    left = fan_out({"a": step()}, "z", transitions={"STOP": "z"})
    assert route(chart({"m": left, "z": step(reads=call)})) == "m.a --STOP--> z"
    assert errors(chart({"m": fan_out({"a": step("b"), "b": step(reads=call)})})) == ["NON_DOMINATED_REF"]


def test_an_inner_map_is_joined_inside_the_outer_one_only():
    inner, join = fan_out({"a": step()}, "gather"), "join_result_of('m.n.a')"
    assert errors(chart({"m": fan_out({"n": inner, "gather": step(reads=join)})})) == []
    outside = chart({"m": fan_out({"n": inner, "gather": step()}, "z"), "z": step(reads=join)})
    assert errors(outside) == ["INVALID_MAP_REF"]


def test_the_conflict_state_follows_every_good_final_and_no_failed_one():
    def document(skip):
        states = {"a": step({"GO": "b", "SKIP": skip}), "b": step(), "lost": FAILED}
        states["merge"] = step(reads="result('m.b')")
        return chart({"m": fan_out(states, worktree=True, on_conflict="merge")})

    assert diagnostics(document("lost")) == ()
    assert route(document("done")) == "m.a --SKIP--> m.done --on_conflict--> m.merge"


def test_the_output_must_exist_at_every_complete_final_only():
    def document(early):
        return chart(
            {"a": step({"GO": "b", "QUIT": "early"}), "b": step(), "early": early}, output=ref("result('b')")
        )

    assert errors(document(FAILED)) == []
    assert route(document({"kind": "final"})) == "a --QUIT--> early"


def test_a_sub_chart_has_a_result_when_done_and_keeps_its_states_and_events_to_itself():
    inner = chart({"a": step({"DONE": "done", "BAD": "bad"}), "bad": FAILED}, output=ref("result('a')"))
    read = step(reads="result('s')")
    assert errors(chart({"s": subchart(inner, "z"), "z": read})) == []
    assert route(chart({"s": subchart(inner, "z", on_failed="z"), "z": read})).endswith("--on_failed--> z")
    assert errors(chart({"s": subchart(inner, "z"), "z": step(reads="result('s.a')")})) == [
        "UNKNOWN_INPUT_RESULT"
    ]
    around = compound({"s": subchart(inner)}, "z", transitions={"STOP": "z"})
    assert errors(chart({"c": around, "z": step(reads="result('c.s')")})) == []


def test_a_failed_region_of_a_sub_chart_is_a_route_to_on_failed():
    inner = chart({"p": parallel({"r": region({"a": step("bad"), "bad": FAILED})})}, output=1)
    document = chart({"s": subchart(inner, on_failed="z"), "z": step(reads="result('s')")})
    assert errors(document) == ["NON_DOMINATED_REF"]


def test_a_long_chain_is_checked_without_recursion_and_its_witness_is_cut_short():
    states = {f"s{n}": step(f"s{n + 1}", reads=f"result('s{n // 2}')" if n else None) for n in range(5_000)}
    states["s5000"] = step({"DONE": "last", "AGAIN": "s0"}, reads="result('last')")
    states["last"] = step()
    witness = route(chart(states))
    assert witness.startswith("s0 --DONE--> s1") and witness.endswith("--> s5000") and len(witness) < 300


# An independent oracle: run every interleaving of a small chart, noting what has been accepted.


def generate(rng, prefix, depth, actions):
    ids = [f"s{n}" for n in range(rng.randint(1, 3 if depth == 2 else 2))]
    states = {}
    for index, id in enumerate(ids):
        onward, path = [*ids, "done"][index + 1], f"{prefix}{id}"
        handlers = {"UP": rng.choice([*ids, "done"])} if rng.random() < 0.25 else {}
        kind = rng.random() if depth else 1
        if kind < 0.2:
            states[id] = compound(generate(rng, f"{path}.", depth - 1, actions), onward, transitions=handlers)
        elif kind < 0.45:
            regions = {r: region(generate(rng, f"{path}.{r}.", depth - 1, actions)) for r in "lr"}
            states[id] = parallel(regions, onward, transitions=handlers)
        else:
            states[id] = actions[path] = step({"DONE": onward, **handlers})
            if rng.random() < 0.2:
                states[id]["after"] = {"delay_ms": 1, "target": rng.choice([*ids, "done"])}
    return states


def always_accepted(document):
    """For each action that can start, the actions that have a result every time that it does."""

    def state_at(path):
        state = document
        for id in path:
            state = state["states"][id]
        return state

    def enter(path):
        state = state_at(path)
        children = (
            state["states"] if state.get("kind") == "parallel" else filter(None, [state.get("initial")])
        )
        return {leaf for id in children for leaf in enter((*path, id))} or {path}

    def move(active, source, target):
        fresh = enter((*source[:-1], target))
        active = {leaf for leaf in active if leaf[: len(source)] != source} | fresh
        owner = source[:-1]
        if target == "done" and owner:
            if "on_done" not in state_at(owner):
                owner = owner[:-1]
                if not all((*owner, id, "done") in active for id in "lr"):
                    return active, fresh
            return move(active, owner, state_at(owner)["on_done"])
        return active, fresh

    start = frozenset(enter(()))
    certain = {".".join(leaf): frozenset() for leaf in start}
    seen = {(start, frozenset())}
    queue = list(seen)
    for active, accepted in queue:
        for leaf in active:
            state, steps = state_at(leaf), []
            if "after" in state:
                steps.append((leaf, state["after"]["target"], accepted))
            for event in ("DONE", "UP") if "action" in state else ():
                around = (leaf[:n] for n in range(len(leaf), 0, -1))
                if source := next((p for p in around if event in state_at(p).get("transitions", {})), None):
                    steps.append(
                        (source, state_at(source)["transitions"][event], accepted | {".".join(leaf)})
                    )
            for source, target, known in steps:
                now, fresh = move(active, source, target)
                for path in map(".".join, fresh):
                    certain[path] = certain.get(path, known) & known
                if (found := (frozenset(now), known)) not in seen:
                    seen.add(found)
                    queue.append(found)
    return certain


def test_a_read_is_refused_exactly_if_some_run_gets_there_without_the_result():
    refusals = acceptances = 0
    for seed in range(300):
        rng, actions = random.Random(seed), {}
        document = chart(generate(rng, "", 2, actions))
        if len(actions) > 9:
            continue
        for state in actions.values():
            state["action"]["env"] = {path: ref(f"json(result('{path}'))") for path in actions}
        found = [each for each in diagnostics(document) if each.severity == "error"]
        refused = {(each.path, each.at[-1]) for each in found}
        certain = always_accepted(document)
        assert refused == {(a, b) for a in actions for b in actions if b not in certain[a]}, seed
        refusals += len(refused)
        acceptances += len(actions) ** 2 - len(refused)
    assert min(refusals, acceptances) > 300
