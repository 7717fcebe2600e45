import copy
import json
import random
import re
import warnings

import pytest
from msgspec import UNSET
from support import expressions
from support.cli import Project
from support.expressions import parse_expression
from support.manual import follow, page

from hyperchart._chart.ref_syntax import RefSyntaxError
from hyperchart._errors import HyperchartError
from hyperchart._machine.calculation import ExpressionError, Unknown, calculate, holds


def reader(given):
    def read(ref):
        if ref.target == "unknown":
            raise Unknown
        found = given.get(ref.target, UNSET)
        for key in ref.path if found is not UNSET else ():
            if not isinstance(found, dict) or key not in found:
                raise HyperchartError("MISSING_VALUE", f"it has no field {key!r}")
            found = found[key]
        return found

    return read


def worked_out(text, **given):
    return calculate(parse_expression(text), reader(given))


def agree_with_python(seeds, mistakes):
    """Booleans are never mistaken for numbers here, since that is where the two are meant to differ."""
    mistaken = tuple(kind for kind in expressions.KINDS if kind not in ("bool", "number", "file", "files"))
    outcomes = {"value": 0, "error": 0}
    for seed in seeds:
        rng = random.Random(seed)
        given = expressions.arguments(rng)
        text = expressions.expression(rng, rng.choice(expressions.KINDS), 3, mistakes, mistaken)
        try:
            tree, before = parse_expression(text), copy.deepcopy(given)
        except RefSyntaxError as error:
            assert mistakes and "keys must be text" in error.problem, text
            continue
        assert parse_expression(str(tree)) == tree, text
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                expected = repr(expressions.in_python(text, given))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if any(said in str(error) for said in LAXER):
                continue
            expected = None
        try:
            found = repr(calculate(tree, reader(given)))
        except ExpressionError as error:
            assert mistakes or not error.wrong_type, (text, given)
            if error.wrong_type and expected is not None:
                assert any(said in error.message for said in STRICTER), (text, given, error.message)
                continue
            found = None
        assert found == expected, (text, given)
        assert given == before
        outcomes["error" if found is None else "value"] += 1
    assert outcomes["value"] > outcomes["error"] > len(seeds) / 20


STRICTER = ("'%' cannot take text", "it needs text, not", "it needs a number, not")
"""Python formats text with `%`, has keys that are no text, and gives any start as the sum of nothing."""
LAXER = ("of type 'float'", "'float' object cannot", "not float", "slice indices", "tuple of str, not list")
"""Python takes no whole float for an integer, and no list for a tuple."""


@pytest.mark.parametrize("mistakes", [0, 0.1])
def test_generated_expressions_mean_what_they_mean_in_python(mistakes):
    agree_with_python(range(700), mistakes)


@pytest.mark.slow
@pytest.mark.parametrize("mistakes", [0, 0.1])
def test_many_generated_expressions_mean_what_they_mean_in_python(mistakes):
    agree_with_python(range(700, 4_000), mistakes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[True == 1, False == 0, 1.0 == True, [True] == [1], {'a': 0} == {'a': False}]", [False] * 5),
        ("[True in [1], 0 in [False], [1] in [[True]], True != 1, 1 == 1.0]", [False] * 3 + [True] * 2),
        ("[int(True), float(False), sorted([True, False])]", [1, 0.0, [False, True]]),
        ("[[7, 8][1.0], 'ab' * 2.0, range(2.0), round(1.25, 1.0)]", [8, "abab", [0, 1], 1.2]),
        (
            "[true, false, null, (1, 2), 'a' \"b\", r'\\d', 0x10, 1_000]",
            [True, False, None, [1, 2], "ab", "\\d", 16, 1000],
        ),
        (
            "[d.items + d.keys + d.type + d.größe for d in [{'items': 1, 'keys': 2, 'type': 3, 'größe': 4}]]",
            [10],
        ),
        ("'a.py'.endswith(('.pyi', '.py'))", True),
        ("sum([[1], [2]], [])", [1, 2]),
        ("any(1 / n > 0 for n in [1, 0])", True),
        ("[[x for x in x] for x in ['ab']]", [["a", "b"]]),
        ("[len(item) for item in ['ab'] for len in [0]]", [2]),
        ("[round(5, -1000000000), '' * 100000000000000000000, 'ab'[:100000000000000000000]]", [0, "", "ab"]),
        ("[result('absent', 'n', default=1 + 1), json(result('absent', default=None))]", [2, "null"]),
    ],
)
def test_where_json_has_a_say(text, expected):
    assert repr(worked_out(text)) == repr(expected)


@pytest.mark.parametrize(
    "text",
    [
        *("True + 1", "-True", "True < 2", "sum([True])", "[1, 2][True]", "'ab'[:True]", "'a' * True"),
        *("sorted([1, True])", "max(0, True)", "[True] < [1]", "range(True)", "abs(True)", "round(True)"),
        *("None < 3", "'a' + 1", "'%s' % 1", "{str(1): 1}[1]", "{n: 1 for n in [1]}", "[1].length"),
    ],
)
def test_a_value_of_the_wrong_type_is_an_error(text):
    with pytest.raises(ExpressionError) as caught:
        worked_out(text)
    assert (caught.value.code, caught.value.wrong_type) == ("EXPRESSION_FAILED", True)


@pytest.mark.parametrize(
    "text",
    [
        "float('nan')",
        "float('-inf')",
        "float('1e999')",
        "1e308 * 10",
        "sum([1e308, 1e308])",
        "round(1.7e308, -308)",
    ],
)
def test_nan_and_infinity_are_errors(text):
    with pytest.raises(ExpressionError):
        worked_out(text)


WIDE = "[[[[0] * 1000] * 1000] * 1000]"
DOUBLED = " ".join(["for v in [[0]]", *["for v in [[v, v]]"] * 40])
TOO_MUCH = [
    "'x' * 1000000000",
    "[0] * 1000000000",
    "range(1000000000)",
    "[0 for a in range(2000) for b in range(2000) for c in range(2000)]",
    "[0 for r in [range(2000)] for a in r for b in r if False]",
    WIDE,
    f"{WIDE} == {WIDE}",
    f"{WIDE} < {WIDE}",
    f"{WIDE} in [{WIDE}]",
    f"len(str({WIDE}))",
    f"len(json([v {DOUBLED}]))",
    f"[v {DOUBLED}]",
    "['x' * 1000000] * 1000",
    "('x' * 100000).replace('x', 'y' * 100000)",
    "('x' * 100000).replace('', 'y' * 100000)",
    "('x' * 100000).join(['y'] * 100000)",
    "('a ' * 5000000).split()",
    "('\\n' * 5000000).splitlines()",
    "sum([range(100000)] * 1000, [])",
    "[n for n in [99999] " + "for n in [n * n] " * 30 + "]",
    "[s for s in ['x'] " + "for s in [s + s] " * 40 + "]",
    "[v for v in [0] " + "for v in [[[[[[[[[[v]]]]]]]]]] " * 20 + "]",
    "[t.upper() for t in ['é' * 1000000] for n in range(1000)]",
    "['a' * 1000 + 'ba' in t for t in ['a' * 2400] for n in range(100000)]",
    "[len(sorted(r)) for r in [range(100000)] for n in r]",
    "[arg('huge') // 7 for n in range(10)]",
]


@pytest.mark.parametrize("text", TOO_MUCH, ids=range(len(TOO_MUCH)))
def test_work_and_size_are_bounded(text):
    with pytest.raises(ExpressionError, match="which is the limit") as caught:
        worked_out(text, huge=10**4000)
    assert len(caught.value.message) < 2_000


def test_the_limits_leave_room_for_a_large_map():
    files = [{"path": f"src/{n}.py", "lines": n} for n in range(100_000)]
    text = "[f.path for f in arg('files') if f.lines >= 200]"
    assert len(worked_out(text, files=files)) == 99_800


def test_an_error_has_the_place_the_part_and_the_values():
    expr = parse_expression("[9 // f.n for f in arg('rows')]", ("states", "size", "choices", 0, "if"))
    with pytest.raises(ExpressionError) as caught:
        calculate(expr, reader({"rows": [{"n": 0, "note": "\x1b[2J\x9b"}]}))
    assert caught.value.message == (
        "cannot work out [9 // f.n for f in arg('rows')] in 'choices.0.if' of state 'size': at 9 // f.n, "
        """division by zero (f.n is 0; arg('rows') is [{"n": 0, "note": "\\u001b[2J\\x9b"}])"""
    )


def test_a_condition_must_be_a_boolean():
    with pytest.raises(ExpressionError, match=r"True or False, and this is a number.*arg\('n'\) is 1"):
        holds(parse_expression("arg('n')"), reader({"n": 1}))


def test_a_condition_says_which_values_decided_it():
    values = {}
    condition = parse_expression("len([n for n in arg('ns') if n > 1]) > 0 or arg('unread')")
    assert holds(condition, reader({"ns": list(range(1000))}), values)
    assert list(values) == ["arg('ns')", "len([n for n in arg('ns') if n > 1])"]
    assert values["len([n for n in arg('ns') if n > 1])"] == "998"
    assert values["arg('ns')"].startswith("[0, 1, 2") and len(values["arg('ns')"]) == 200


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("U and 3 < 3", False),
        ("U or 2 < 3", True),
        ("not (U > 1 and False)", True),
        ("U < 5 < 3", False),
        ("False if U else 1 > 2", False),
        ("False and U", False),
        ("U and True", None),
        ("U or 1 / 0 > 1", None),
        ("U if True else False", None),
        ("[U] == []", None),
    ],
)
def test_a_condition_is_unknown_only_if_what_is_known_does_not_settle_it(text, expected):
    try:
        found = holds(parse_expression(text.replace("U", "arg('unknown')")), reader({}))
    except Unknown:
        found = None
    assert found is expected


def test_the_manual_can_be_followed(tmp_path):
    follow(page("expressions.md"), Project(tmp_path))


def test_the_examples_in_the_manuals_tables_give_what_it_says():
    rows = re.findall(r"^\|.* \| `(.+)` \| (?:`(.+)`|An error) \|$", page("expressions.md"), flags=re.M)
    assert len(rows) > 20
    for text, expected in rows:
        if expected:
            assert json.dumps(worked_out(text)) == expected
        else:
            with pytest.raises(ExpressionError):
                worked_out(text)
