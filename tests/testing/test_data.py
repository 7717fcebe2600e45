"""`simulate` and `explore` on charts whose data steers."""

import json
from functools import cache, partial
from itertools import product
from random import Random

import pytest
from support.conditions import choice, when
from support.documents import FINAL, chart, each, gate, ref, regions, sh

from hyperchart import HyperchartError
from hyperchart.testing import _simulation, explore, simulate

STUCK = gate() | {"transitions": {}}
FAILED = {**FINAL, "outcome": "failed"}
INT, TEXT, FLAG, NUMBER = ({"type": kind} for kind in ("integer", "string", "boolean", "number"))


@pytest.fixture(autouse=True)
def endless_sooner(monkeypatch):
    monkeypatch.setattr(_simulation, "_REPEATED_FACTS", 600)


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def listing(items):
    return {"type": "array", "items": items}


def ask(to, reply=None, prompt="Go on?", **more):
    return gate(prompt, reply=reply, routes={"OK": to}, **more)


def verdict(document, **options):
    """The findings, each of which must reproduce, and the names of the bounds."""
    result = explore(document, **options)
    for finding in result.findings:
        if finding.scenario is not None:
            replayed = simulate(document, scenario=json.loads(json.dumps(finding.scenario)))
            assert (replayed.error_code, replayed.error_path) == (finding.code, finding.path)
    return sorted([f"{f.code} {f.path}" for f in result.findings] + [each["bound"] for each in result.bounds])


def behind(condition, schema, **states):
    """A deadlock behind a condition on `x`, a field of a reply."""
    test = when(condition.replace("X", "result('a').x"), "stuck")
    return chart({"a": ask([test, "done"], schema and record(x=schema)), "stuck": STUCK, **states})


TAKEN = [
    ("X > 200", INT),
    ("X == -7", INT),
    ("0.2 < X < 0.3", NUMBER),
    ("X * 3 == 21", INT),
    ("X % 5 == 3", INT),
    ("X > 7 and X < 12", {**INT, "multipleOf": 2}),
    ("not X", FLAG),
    ("X == 'high'", {"enum": ["low", "high"]}),
    ("X not in ['a', 'b', 'x']", TEXT),
    ("X.lower().startswith('urgent')", TEXT),
    ("'error' in X", TEXT),
    ("len(X) > 80", TEXT),
    ("int(X.strip()) > 3", TEXT),
    ("X.split(':')[1] == '2'", TEXT),
    ("X is None", {"type": ["integer", "null"]}),
    ("X is not None and X > 5", {"anyOf": [{"type": "null"}, INT]}),
    ("len(X) > 4", listing(TEXT)),
    ("len(X) == 0", listing(TEXT)),
    ("'bug' in X", listing(TEXT)),
    ("sum(X) > 100", listing(INT)),
    ("len([f for f in X if f.lines > 200]) > 0", listing(record(lines=INT))),
    ("any(f.big and f.name == 'b' for f in X)", listing(record(big=FLAG, name=TEXT))),
    ("X.a > 3 and X.b == 'k' and not X.c", record(a=INT, b=TEXT, c=FLAG)),
    (
        " and ".join(f"{'not ' * (n % 3 == 0)}X.f{n}" for n in range(12)),
        record(**{f"f{n}": FLAG for n in range(12)}),
    ),
    ("X.a < X.b", record(a=INT, b=INT)),
    ("X.get('k', 0) > 3", {"type": "object", "additionalProperties": INT}),
    ("'k' in X", {"type": "object"}),
    ("X > 3", None),
    ("X", None),
    ("X.y.z == 'deep'", None),
    ("X.a + X.b > 10", None),
    ("X[3] == 9", None),
    ("any(f.lines > 200 for f in X)", None),
    ("X.endswith('.py')", None),
]


@pytest.mark.parametrize(("condition", "schema"), TAKEN)
def test_data_is_found_for_each_branch(condition, schema):
    assert verdict(behind(condition, schema)) == ["DEADLOCK stuck"]
    run = simulate(behind(condition, schema))
    run.assert_complete()
    assert not run.warnings


@pytest.mark.parametrize(
    ("condition", "schema", "expected"),
    [
        ("X > 5 and X < 3", INT, ["UNREACHED_STATE stuck"]),
        ("3 < X < 4", INT, ["UNREACHED_STATE stuck"]),
        ("X > 10", {**INT, "maximum": 10}, ["UNREACHED_STATE stuck"]),
        ("len(X) > 0 and len(X) == 0", listing(INT), ["UNREACHED_STATE stuck"]),
        ("visit() > 1 and X.lower() == 'a'", TEXT, ["UNREACHED_STATE stuck"]),
        ("X * X == 1369", INT, ["data"]),
        ("X * X < 0", INT, ["data"]),
        ("X > 7 and X < 12", {**INT, "multipleOf": 5}, ["data"]),
        ("run_id() == 'nightly'", INT, ["data"]),
        ("10 / X > 20", {**INT, "minimum": 0}, ["EXPRESSION_FAILED a", "data"]),
        ("X[0] > 3", listing(INT), ["DEADLOCK stuck", "EXPRESSION_FAILED a"]),
        ("X.y > 3", {**record(y=INT), "required": []}, ["DEADLOCK stuck", "EXPRESSION_FAILED a"]),
        ("X.table[X.key] > 3", record(table={"type": "object"}, key=TEXT), ["data"]),
    ],
)
def test_the_verdict_says_no_more_than_is_known(condition, schema, expected):
    assert verdict(behind(condition, schema)) == expected


def test_a_branch_that_no_data_was_found_for_is_searched_all_the_same():
    assert verdict(behind("X * X == 1369", INT, stuck=ask("done"))) == []


def test_simulate_passes_over_a_condition_that_made_up_data_does_not_suit():
    document = behind("X.table[X.key] > 3", record(table={"type": "object"}, key=TEXT))
    run = simulate(document)
    run.assert_complete()
    assert "passed over" in run.warnings[0]
    given = {"a": {"event": "OK", "output": {"x": {"table": {}, "key": "k"}}}}
    assert simulate(document, replies=given).error_code == "EXPRESSION_FAILED"


def repair(limit, **more):
    test = sh("true", action={"exit_events": {0: "GREEN", 1: "RED"}})
    test["transitions"] = {"GREEN": "done", "RED": [when(limit, "repair"), "gave-up"]}
    return chart({"test": test, "repair": ask("test"), "gave-up": FAILED}, **more)


def loop(condition, reply=None, **more):
    """It goes round for as long as the condition holds."""
    return chart({"a": ask([when(condition, "a"), "out"], reply), "out": ask("done")}, **more)


def counter(step, condition, schema=INT, first=0):
    again = when(condition, "a") | {"input": {"n": ref(step)}}
    return chart({"a": ask([again, "out"], input={"n": {**schema, "default": first}}), "out": ask("done")})


def late(condition):
    """A loop that nothing bounds, with a deadlock behind a condition."""
    routes = {"AGAIN": [when(condition, "stuck"), "a"], "STOP": "done"}
    return chart({"a": gate(routes=routes), "stuck": STUCK})


def passed_on(value):
    first = ask({"target": "c", "input": {"n": ref(value)}}, record(x=INT))
    test = choice(when("input('n') == 12", "stuck"), "done") | {"input": {"n": INT}}
    return chart({"a": first, "c": test, "stuck": STUCK})


NEVER_OUT = ["ENDLESS_LOOP a", "UNREACHED_STATE done", "UNREACHED_STATE out"]
ROUNDS = {"args": {"rounds": {"schema": INT}}}
FILES = record(files=listing(record(lines=INT)))
CHARTS = {
    "the repair loop": (repair("visit('test') < 3"), []),
    "a repair that never runs": (repair("visit('test') < 1"), ["UNREACHED_STATE repair"]),
    "a repair that never gives up": (repair("visit('test') > 0"), ["UNREACHED_STATE gave-up"]),
    "a long loop": (loop("visit() < 40"), []),
    "an endless loop": (loop("visit() > 0"), NEVER_OUT),
    "a loop up to an argument": (loop("visit() < arg('rounds')", **ROUNDS), []),
    "a loop up to a reply": (loop("visit() < result('a').x", record(x=INT)), []),
    "a loop until a reply": (loop("result('a').x * result('a').x != 1369", record(x=INT)), []),
    "a loop on an argument": (loop("arg('rounds') * 2 > 7", **ROUNDS), ["ENDLESS_LOOP a"]),
    "a counter up": (counter("input('n') + 1", "input('n') < 15"), []),
    "a counter down": (counter("input('n') - 1", "input('n') > 0", first=30), []),
    "a counter past its limit": (counter("input('n') + 2", "input('n') != 5"), ["turns"]),
    "a counter past its schema": (
        counter("input('n') + 1", "visit() > 0", {**INT, "maximum": 12}),
        ["INVALID_INPUT a"],
    ),
    "a list that grows": (counter("input('n') + [1]", "len(input('n')) < 4", listing(INT), []), []),
    "a list that grows unread": (counter("input('n') + [1]", "visit() > 0", listing(INT), []), NEVER_OUT),
    "a late visit": (late("visit() == 25"), ["DEADLOCK stuck"]),
    "every seventh visit": (late("visit() % 7 == 0"), ["DEADLOCK stuck"]),
    "an index by the visit": (
        chart({"a": gate(ref("['x', 'y'][visit() - 1]"), routes={"AGAIN": "a", "STOP": "done"})}),
        ["EXPRESSION_FAILED a"],
    ),
    "a copied reply": (passed_on("event().x"), ["DEADLOCK stuck"]),
    "a computed reply": (passed_on("event().x + 5"), ["DEADLOCK stuck"]),
    "two tests of one value": (
        chart(
            {
                "a": ask([when("event().x > 5", "b"), "done"], record(x=INT)),
                "b": ask([when("result('a').x < 3", "stuck"), "done"]),
                "stuck": STUCK,
            }
        ),
        ["UNREACHED_STATE stuck"],
    ),
    "two replies": (
        chart(
            {
                "a": ask("b", record(x=INT)),
                "b": ask([when("result('a').x > event().x", "stuck"), "done"], record(x=INT)),
                "stuck": STUCK,
            }
        ),
        ["DEADLOCK stuck"],
    ),
    "a first choice": (
        chart({"c": choice(when("arg('rounds') > 9", "stuck"), "done"), "stuck": STUCK}, **ROUNDS),
        ["DEADLOCK stuck"],
    ),
    "a row of choices": (
        chart(
            {"a": ask("c0", record(x=TEXT))}
            | {f"c{n}": choice(when(f"'k{n}' in result('a').x", f"b{n}"), f"c{n + 1}") for n in range(9)}
            | {f"b{n}": choice(f"c{n + 1}") for n in range(9)}
            | {"c9": ask("done")}
        ),
        [],
    ),
    "constant items": (
        chart({"m": each([1, 5], {"c": choice(when("2 < item() < 4", "stuck"), "done"), "stuck": STUCK})}),
        ["UNREACHED_STATE m.stuck"],
    ),
    "joined results": (
        chart(
            {
                "m": each(
                    [1, 2],
                    {"w": ask("done", record(x=INT))},
                    [when("sum(r.x for r in join_result_of('m.w')) > 15", "stuck"), "done"],
                ),
                "stuck": STUCK,
            }
        ),
        ["DEADLOCK stuck"],
    ),
    "what a command prints": (
        chart(
            {
                "a": sh("true", [when("'FAIL' in event().stdout", "stuck"), "done"])
                | {"action": {"kind": "script", "command": "true", "exit_events": {0: "DONE"}}},
                "stuck": STUCK,
            }
        ),
        ["DEADLOCK stuck"],
    ),
    "why an action failed": (
        chart(
            {"a": sh("true", on_error=[when("'full' in event().message", "stuck"), "done"]), "stuck": STUCK}
        ),
        ["DEADLOCK stuck"],
    ),
    "an item": (
        chart(
            {
                "a": ask("m", FILES),
                "m": each(
                    ref("result('a').files"),
                    {"c": choice(when("item().lines > 200", "stuck"), "done"), "stuck": STUCK},
                ),
            }
        ),
        ["DEADLOCK m#0.stuck"],
    ),
    "a filtered map": (
        chart(
            {
                "a": ask("m", FILES),
                "m": each(ref("[f for f in result('a').files if f.lines > 200]"), {"stuck": STUCK}),
            }
        ),
        ["DEADLOCK m#0.stuck"],
    ),
    "a guarded read": (
        chart(
            {
                "a": ask([when("any(f.lines > 0 for f in event().files)", "b"), "done"], FILES),
                "b": ask("done", prompt=ref("result('a').files[0].lines")),
            }
        ),
        [],
    ),
    "a race between regions": (
        chart(
            {
                "p": regions(
                    one={"a": ask([when("visit('p.two.c') > 0", "stuck"), "done"]), "stuck": STUCK},
                    two={"b": ask("c"), "c": ask("done")},
                )
            }
        ),
        ["DEADLOCK p.one.stuck"],
    ),
    "settings": (
        chart(
            {
                "a": ask("w"),
                "w": {
                    "action": {"kind": "wait", "delay_ms": ref("(result('a').s - 5) * 1000")},
                    "transitions": {"DONE": "b"},
                },
                "b": sh("true", validate={"kind": "script", "command": "true"}, retries=ref("result('a').n")),
            }
        ),
        [],
    ),
}


@pytest.mark.parametrize("name", CHARTS)
def test_explore_follows_the_data(name):
    document, expected = CHARTS[name]
    assert verdict(document) == expected


@pytest.mark.parametrize("name", [name for name, (_, expected) in CHARTS.items() if not expected])
def test_simulate_finds_a_way_to_the_end(name):
    if name != "a loop until a reply":
        simulate(CHARTS[name][0]).assert_complete()


def test_given_arguments_and_outputs_are_known():
    assert verdict(repair("visit() < arg('rounds')", **ROUNDS), args={"rounds": 1}) == [
        "UNREACHED_STATE repair"
    ]
    assert verdict(loop("visit() * 2 < arg('rounds')", **ROUNDS), args={"rounds": 60}) == []
    given = {"a": {"output": {"x": 37}}}
    assert verdict(behind("X * X == 1369", INT), replies=given)[0] == "DEADLOCK stuck"


def test_simulate_makes_up_the_reply_that_leads_to_a_complete_final():
    test = choice(when("result('a').x >= arg('rounds')", "done"), "no")
    run = simulate(chart({"a": ask("c", record(x=INT)), "c": test, "no": FAILED}, **ROUNDS), {"rounds": 90})
    assert (run.outcome, run.at("a")[0].output) == ("complete", {"x": 90})


def test_simulate_picks_an_event_whose_conditions_can_lead_to_a_complete_final():
    routes = {"SHIP": [when("visit() > 1", "done"), "no"], "AGAIN": "a"}
    run = simulate(chart({"a": gate(routes=routes), "no": FAILED}))
    assert [each.event for each in run.at("a")] == ["AGAIN", "SHIP"]


def test_a_finding_keeps_the_start_that_its_waits_depend_on():
    wait = {"action": {"kind": "wait", "until": "2031-01-01T00:00:10Z"}, "transitions": {"DONE": "stuck"}}
    document = chart({"a": gate(routes={"OK": "w", "NO": "done"}), "w": wait, "stuck": STUCK})
    (finding,) = explore(document, scenario={"start": "2031-01-01T00:00:00Z"}).findings
    assert '"start": "2031' in str(finding)
    assert simulate(document, scenario=finding.scenario).time_ms == 10_000


REPLY = record(n={**INT, "minimum": 0, "maximum": 2}, ok=FLAG)
OUTPUTS = [{"n": n, "ok": ok} for n, ok in product(range(3), (True, False))]


def generated(random, *, plain):
    """Gates whose every event has conditions. If `plain`, each test compares one value with a constant."""
    names = ["a", "b", "c"][: random.randint(2, 3)]

    def test():
        (one, other), k = random.sample(names, 2), random.randint(0, 2)
        n, sign = f"result('{one}', 'n', default=0)", random.choice(["<", ">", "==", "!="])
        tests = [f"visit('{one}') {sign} {k}", f"{n} {sign} {k}", f"result('{one}', 'ok', default=False)"]
        harder = [f"{n} {sign} result('{other}', 'n', default=1)", f"{n} * 2 - 1 {sign} {k}"]
        return random.choice(tests if plain else [*tests, *harder, f"visit('{one}') % 2 == 0"])

    def route():
        forms = ["{}", "{}", "not {}", "{} and {}", "{} or {}"]
        targets = random.sample([*names, "stuck", "done"], random.randint(2, 3))
        return [*(when(random.choice(forms).format(test(), test()), to) for to in targets[1:]), targets[0]]

    return chart({name: ask(route(), REPLY) for name in names} | {"stuck": STUCK})


def brute_force(document):
    """The states that are reached, and whether a run can be trapped, by Python's own reading of the chart."""
    start, onward = ("a", (), ()), {}
    pending, written, compiled = (
        [start],
        json.dumps(document),
        cache(partial(compile, filename="", mode="eval")),
    )
    while pending:
        if (here := pending.pop()) in onward:
            continue
        state, onward[here] = here[0], set()
        for output in () if state in ("stuck", "done") else OUTPUTS:
            read = tuple((key, item) for key, item in output.items() if f"'{state}', '{key}'" in written)
            visits, results = dict(here[1]), dict(here[2]) | {state: read}
            if f"visit('{state}')" in written:  # No test tells 5 visits from 3.
                visits[state] = 3 if visits.get(state) == 4 else visits.get(state, 0) + 1
            names = {
                "visit": lambda name, visits=visits: visits.get(name, 0),
                "result": lambda name, key, default, all=results: dict(all.get(name, ())).get(key, default),
            }
            *tests, last = document["states"][state]["transitions"]["OK"]
            to = next((each["target"] for each in tests if eval(compiled(each["if"][4:-3]), names)), last)
            onward[here].add((to, tuple(sorted(visits.items())), tuple(sorted(results.items()))))
        pending += onward[here]
    free = {here for here in onward if not onward[here]}
    while more := {here for here in onward.keys() - free if onward[here] & free}:
        free |= more
    return {here[0] for here in onward}, len(free) < len(onward)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.seeds(quick=10, long=40)
def test_the_verdict_agrees_with_brute_force(seeds, plain):
    compared = 0
    for seed in seeds:
        document = generated(Random(seed), plain=plain)
        try:
            found = verdict(document, max_seconds=200)
        except HyperchartError as error:
            assert error.code == "INVALID_CHART", seed
            continue
        reached, trapped = brute_force(document)
        unreached = {each.split()[1] for each in found if each.startswith("UNREACHED_STATE")}
        endless = any(each.startswith("ENDLESS_LOOP") for each in found)
        assert ("DEADLOCK stuck" in found) == ("stuck" in reached), seed
        assert unreached.isdisjoint(reached), seed
        assert trapped or not endless, seed
        if plain:
            assert (unreached, endless) == (document["states"].keys() - reached, trapped), seed
        compared += 1
    assert compared > len(seeds) / 2
