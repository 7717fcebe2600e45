import random
import warnings

import pytest
from support import expressions
from support.expressions import parse_expression

from hyperchart._chart.expression_parser import FUNCTIONS, METHODS, SIGNATURES
from hyperchart._chart.expressions import Ref
from hyperchart._chart.ref_syntax import RefSyntaxError, parse_template
from hyperchart._chart.refs import refs_in
from hyperchart._machine import functions
from hyperchart._machine.calculation import ExpressionError, calculate
from hyperchart._values import safe


@pytest.mark.parametrize(
    ("text", "column", "fix"),
    [
        ("visit() < 3 && arg('a')", 13, "write 'and'"),
        ("arg('a') || arg('b')", 10, "write 'or'"),
        ("!arg('a')", 1, "write 'not'"),
        ("arg('a') = 1", 10, "write '=='"),
        ("any(f.n = 1 for f in [])", 9, "write '=='"),
        ("arg('a') === 1", 10, "write '=='"),
        ("arg('a') ? 1 : 2", 10, "a if condition else b"),
        ("arg('a') is True", 13, "write '=='"),
        ("arg('é').length()", 10, "len(x)"),
        ("arg('a').items()", 10, "for k in d"),
        ("arg('a').startsWith('x')", 10, "did you mean 'startswith'?"),
        ("arg('a').class", 10, "['class']"),
        ("arg('a').__class__", 10, "['__class__']"),
        ("contains(arg('a'), 'x')", 1, "in whole"),
        ("open('x')", 1, "use one of"),
        ("f'{1}'", 1, "own ${{ }}"),
        ("sorted([], key=lambda f: f)", 16, "comprehension"),
        ("max([], key=1)", 9, "pair"),
        ("len(x for x in [])", 4, "square brackets"),
        ("2 ** 8", 3, "multiply"),
        ("{1, 2}", 1, "a list"),
        ("{1: 2}", 2, "quotes"),
        ("{**arg('a')}", 2, "multiply"),
        ("[*arg('a')]", 2, "'+'"),
        ("(n := 1)", 4, "assigned"),
        ("1if True else 2", 1, "space"),
        ("1e999", 1, "1e308"),
        ("1j", 1, "number"),
        ("b'x'", 1, "remove"),
        ("[file for files in []]", 2, "did you mean files?"),
        ("[x for x in []] + [x]", 20, "quotes"),
        ("[result(s) for s in ['a']]", 9, "write the name out"),
        ("arg('a', default=1)", 10, "x.get("),
        ("visit < 3", 1, "visit(state)"),
        ("len([1)", 5, "add the ']'"),
        ("arg('a') AND arg('b')", 10, "write 'and'"),
        ("arg('a') contains 'x'", 10, "in whole"),
        ("'it''s'", 4, "double quotes"),
        ("1 +", 5, "write an expression"),
    ],
)
def test_what_is_outside_the_subset_is_refused_with_its_column_and_a_fix(text, column, fix):
    with pytest.raises(RefSyntaxError) as caught:
        parse_template(f"first\n${{{{ {text} }}}}")
    assert f"at line 2, column {column + 4} " in caught.value.problem
    assert fix in caught.value.fix


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("${{ {'a': {'b': 1}} }}}}", "${{ {'a': {'b': 1}} }}}}"),
        ("${{{'a':'}}'}}}", "${{ {'a': '}}'} }}"),
        ("${{ 1 +\n  2 }}", "${{ 1 + 2 }}"),
        ("${{ 'a\nb\0\ud800' }}${{\xa0key( )}}", "a\nb\0\ud800${{ key() }}"),
        ("${{ 'a' in'''it's''' }}", "${{ 'a' in \"it's\" }}"),
        ("${{ result('a','b')['c']['d e'].µ }}", "${{ result('a', 'b').c['d e'].µ }}"),
        ("${{ ((1 - 2) - (3 - 4)) * -(5) }}", "${{ (1 - 2 - (3 - 4)) * -5 }}"),
        ("${{ result('a', default=null).b }}", "${{ result('a', default=None).b }}"),
    ],
)
def test_an_expression_ends_at_its_own_braces_and_is_printed_one_way(text, printed):
    assert str(parse_template(text)) == printed
    assert parse_template(printed) == parse_template(text)


def test_every_ref_inside_is_found_and_a_field_is_a_step_of_its_path():
    template = parse_template("${{ [x[key()] for x in result('a', default=arg('b').c) if visit()] }}")
    assert [ref.selector for ref in refs_in(template)] == ["result", "arg", "visit", "key"]
    assert Ref("arg", "b", ("c",), dotted=1) in refs_in(template)


def test_whatever_can_be_called_can_be_worked_out():
    assert (FUNCTIONS.keys(), METHODS.keys()) == (functions.FUNCTIONS.keys(), functions.METHODS.keys())


LARGE = [
    *("(" * 100_000, "-" * 9_000 + "1", "not " * 9_000 + "1", "1" + " + 1" * 4_000),
    "1" + " if 1 else 1" * 2_000,
    *("arg()" + ".a" * 4_000, "[1" + " for x in []" * 1_000 + "]", "1, " * 100_000, "9" * 100_000),
    *(left * 45 + "1 1" + right * 45 for left, right in ("()", "[]", "{}", ("len(", ")"), ("{1:", "}"))),
    *("{" * 45 + ":" + "}" * 45, "[1 for x in " * 45 + "*" + "]" * 45, "(1 if " * 45 + "1" + ")" * 45),
]  # fmt: skip


@pytest.mark.parametrize("text", LARGE, ids=range(len(LARGE)))
def test_a_huge_or_deep_expression_is_refused_in_a_few_words(text):
    with pytest.raises(RefSyntaxError) as caught:
        parse_expression(text)
    assert len(caught.value.problem) < 300


WORDS = "if else for in not and or is lambda async await yield None True x 0 1 1.5 1e9 0x 1_ ... }} ${{"
PIECES = [
    *(*SIGNATURES, *FUNCTIONS, *METHODS, *WORDS.split()),
    *"()[]{}()[],,..::=+-*/%<>!&|~@#$?;\\'\"`\n\t\0\x0c\r\xa0\ud800é²",
    *("'a'", "'\\d'", "f'{x}'", "rb''", " ", " ", " ", "key=", "default=", "for x in", "arg('ints')"),
]


def feed_garbage(seeds):
    accepted = 0
    for seed in seeds:
        rng = random.Random(seed)
        text = expressions.expression(rng, rng.choice(expressions.KINDS), 2) if seed % 2 else ""
        for _ in range(rng.randint(1, 2 if text else 9)):
            cut = rng.randint(0, len(text)) if seed % 2 else len(text)
            text = text[:cut] + rng.choice(PIECES) + text[cut + rng.choice([0, 0, 1, 3]) :]
        try:
            with warnings.catch_warnings(record=True, action="always") as warned:
                found = parse_template(f"${{{{ {text} }}}}")
        except RefSyntaxError as error:
            assert error.problem.isprintable() and error.fix.isprintable() and error.fix, text
        else:
            accepted += 1
            assert parse_template(str(found)) == found, text
            given = expressions.arguments(rng)
            for part in found.parts:
                try:
                    isinstance(part, str) or calculate(part, lambda ref, given=given: given.get(ref.target))
                except ExpressionError as error:
                    assert safe(error.message) == error.message, text
        assert not warned, text
    assert accepted > len(seeds) / 50


def test_garbage_is_refused_or_means_something():
    feed_garbage(range(2_500))


@pytest.mark.slow
def test_much_garbage_is_refused_or_means_something():
    feed_garbage(range(2_500, 40_000))


@pytest.mark.parametrize("selector", [*SIGNATURES, "len", "nothing"])
def test_a_plain_ref_is_read_the_same_with_and_without_spaces(selector):
    def read(text):
        try:
            return parse_template(text)
        except RefSyntaxError as error:
            return error.fix

    for given in "", "'a.b'", "'a', 'b.c'", "'a', 'b..c'":
        assert read(f"${{{{ {selector}({given}) }}}}.") == read(f"${{{{ {selector}( {given} ) }}}}.")
