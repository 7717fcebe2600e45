"""Seeded expressions over a fixed set of arguments, and what Python itself makes of them."""

import ast
import json
import random
import re
from typing import Any

from hyperchart._chart.expression_parser import parse_enclosed

FILE = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "lines": {"type": "integer"}, "items": {"type": "boolean"}},
    "required": ["path", "lines", "items"],
    "additionalProperties": False,
}
SCHEMAS = {
    "int": {"type": "integer"},
    "number": {"type": "number"},
    "text": {"type": "string"},
    "bool": {"type": "boolean"},
    "maybe": {"type": ["integer", "null"]},
    "ints": {"type": "array", "items": {"type": "integer"}},
    "texts": {"type": "array", "items": {"type": "string"}},
    "counts": {"type": "object", "additionalProperties": {"type": "integer"}},
    "file": FILE,
    "files": {"type": "array", "items": FILE},
}
"""The kinds of value. For each there is an argument of that name."""
KINDS = tuple(SCHEMAS)

_WORDS = ["", "a", "ab", "a,b", " A b ", "12", "-3", "0.5", "é\nß", "}}", "it's", "a\\b"]

# `<int>` is any expression of that kind, `<int x:text>` one that may read the variable x, and `<any>` is of
# any kind. Each form gives its kind whenever its parts give theirs.
_FORMS = {
    "int": [
        *("<int> + <int>", "<int> - <int>", "<int> * <int>", "<int> // <int>", "<int> % <int>"),
        *("-<int>", "+<int>", "abs(<int>)", "round(<number>)", "int(<number>)", "int(<text>)"),
        *("len(<text>)", "len(<ints>)", "len(<counts>)", "len(<files>)", "sum(<ints>)", "sum(<ints>, <int>)"),
        *("min(<ints>)", "max(<ints>, default=<int>)", "min(<int>, <int>, <int>)", "<ints>[<int>]"),
        *("<file>.lines", "<file>['lines']", "<counts>[<text>]", "<counts>.get(<text>, <int>)"),
        *("sum(<int x:file> for x in <files>)", "max(<int y:int> for y in <ints> if <bool y:int>)"),
        *("round(<int>, -1)", "<int> or <int>", "<int> and <int>", "<maybe> or <int>"),
    ],
    "number": [
        *("<int>", "<int> / <int>", "<number> + <number>", "<number> * <int>", "<number> - <number>"),
        *("<number> / <number>", "<number> // <number>", "<number> % <number>", "-<number>", "abs(<number>)"),
        *("float(<text>)", "float(<int>)", "round(<number>, <int>)", "max(<number>, <number>)"),
        "sum([<number>, <number>, <number>])",
    ],
    "text": [
        *("<text> + <text>", "<text> * <int>", "<text>[<int>]", "<text>[<int>:]", "<text>[::<int>]"),
        *("<text>.strip()", "<text>.strip(<text>)", "<text>.lower()", "<text>.upper()", "<file>.path"),
        *("<text>.replace(<text>, <text>)", "<text>.replace(<text>, <text>, <int>)", "<text>.join(<texts>)"),
        *("str(<any>)", "json(<any>)", "<texts>[<int>]", "max(<texts>)", "<text> or <text>"),
        "<text>.join(<text x:int> for x in <ints>)",
    ],
    "bool": [
        *("<int> < <int>", "<number> >= <int>", "<int> <= <number> < <int>", "<text> > <text>"),
        *("<ints> < <ints>", "<int> == <number>", "<text> != <text>", "<ints> == <ints>", "<bool> == <bool>"),
        *("<counts> == <counts>", "<file> != <file>", "<maybe> == <int>", "<maybe> is None"),
        *("<maybe> is not null", "<int> in <ints>", "<text> not in <texts>", "<text> in <text>"),
        *("<text> in <counts>", "<file> in <files>", "not <any>", "<bool> and <bool>", "<bool> or <bool>"),
        *("<bool> or <bool> and not <bool>", "<text>.startswith(<text>)", "<text>.endswith(<text>)"),
        *("any(<bool x:file> for x in <files>)", "all(<bool y:text> for y in <texts>)", "all(<ints>)"),
        "<file>.items",
    ],
    "maybe": ["<int>", "<counts>.get(<text>)", "<int> if <bool> else None", "min(<ints>, default=None)"],
    "ints": [
        *("[<int>, <int>]", "(<int>,)", "<ints> + <ints>", "<int> * <ints>", "<ints>[<int>:<int>]"),
        *("range(<int> % 9)", "range(<int> % 9, <int> % 9, <int>)", "sorted(<ints>)", "<counts>.values()"),
        *("sorted(<ints>, reverse=<bool>)", "[<int x:int> for x in <ints> if <bool x:int>]"),
        *("[<int x:file y:text> for x in <files> for y in <texts x:file>]", "max([<ints>, <ints>])"),
        *("[<int x:int y:text> for x, y in [[<int>, <text>]]]", "sorted([<ints>, <ints>, <ints>])[1]"),
    ],
    "texts": [
        *("[<text>, <text>]", "<text>.split()", "<text>.split(<text>)", "<text>.split(',', maxsplit=<int>)"),
        *("<text>.splitlines()", "<counts>.keys()", "sorted(<counts>)", "sorted(<texts>)", "<texts>[::-1]"),
        *("[<text x:file> for x in <files>]", "[<text y:text> for y in <text>]", "<texts> + <texts>"),
    ],
    "counts": ["{'a': <int>, <text>: <int>}", "{<text x:text>: <int x:text> for x in <texts>}"],
    "file": ["<files>[<int>]", "{'path': <text>, 'lines': <int>, 'items': <bool>}"],
    "files": ["[<file>]", "[x for x in <files> if <bool x:file>]", "<files>[<int>:]", "<files> + <files>"],
}
_HOLE = re.compile(r"<([a-z]+)((?: [xy]:[a-z]+)*)>")


def parse_expression(text, at=()):
    """An expression that has no `${{ }}` around it."""
    return parse_enclosed(f"{text} }}}}", 0, at)[0]


def value(rng: random.Random, kind: str) -> Any:
    """One that fits `SCHEMAS[kind]`."""
    match kind:
        case "int":
            return rng.randint(-2, 3)
        case "number":
            return rng.choice([0, 2, 0.1, 0.5, -2.5, 3.0])
        case "text":
            return rng.choice(_WORDS)
        case "bool":
            return rng.random() < 0.5
        case "maybe":
            return rng.choice([None, 0, 2])
        case "counts":
            return {word: value(rng, "int") for word in rng.sample(_WORDS, rng.randint(0, 8))}
        case "file":
            return {"path": value(rng, "text"), "lines": value(rng, "int"), "items": value(rng, "bool")}
        case _:
            return [value(rng, kind[:-1]) for _ in range(rng.randint(0, 4))]


def arguments(rng: random.Random) -> dict[str, Any]:
    return {kind: value(rng, kind) for kind in KINDS}


def expression(
    rng: random.Random, kind: str, depth: int = 3, mistakes: float = 0, mistaken: tuple[str, ...] = KINDS
) -> str:
    """The text of an expression of that kind, with no `${{ }}`.

    Each part of a kind in `mistaken` is, with the chance `mistakes`, of another of those kinds instead.
    """

    def make(kind: str, depth: int, variables: dict[str, str]) -> str:
        if kind == "any" or (kind in mistaken and rng.random() < mistakes):
            kind = rng.choice(KINDS if kind == "any" else mistaken)
        if depth <= 0 or rng.random() < 0.15:
            named = [name for name, holds in variables.items() if holds == kind]
            if named and rng.random() < 0.8:
                return rng.choice(named)
            literal = repr(value(rng, kind))
            return f"arg('{kind}')" if rng.random() < 0.5 else f"({literal})"

        def fill(hole: re.Match[str]) -> str:
            bound = dict(each.split(":") for each in hole[2].split())
            return make(hole[1], depth - 1, variables | bound)

        form = f"<{kind}> if <bool> else <{kind}>" if rng.random() < 0.05 else rng.choice(_FORMS[kind])
        if " for y in " in form and " for x in " in form:  # Python would take an outer y for the inner one.
            variables = {name: holds for name, holds in variables.items() if name != "y"}
        return f"({_HOLE.sub(fill, form)})"

    return make(kind, depth, {})


class _AsJson(ast.NodeTransformer):
    """Python, where a dot reads a field and every sequence is a list."""

    def visit_Attribute(self, node):
        return ast.Subscript(self.visit(node.value), ast.Constant(node.attr), ast.Load())

    def visit_Tuple(self, node):
        return ast.List([self.visit(each) for each in node.elts], node.ctx)

    def visit_Call(self, node):
        if not isinstance(method := node.func, ast.Attribute):
            return self.generic_visit(node)
        node.func = ast.Constant(None)
        self.generic_visit(node)
        node.func = ast.Attribute(self.visit(method.value), method.attr, ast.Load())
        is_view = method.attr in ("keys", "values")
        return ast.Call(ast.Name("list", ast.Load()), [node], []) if is_view else node


def _json(found: Any) -> str:
    whole = json.loads(
        json.dumps(found), parse_float=lambda text: int(n) if (n := float(text)) % 1 == 0 else n
    )
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":"))


def in_python(text: str, given: dict[str, Any]) -> Any:
    """What Python gives for the expression. It raises what Python raises."""
    tree = ast.fix_missing_locations(_AsJson().visit(ast.parse(text, mode="eval")))
    names = {"arg": given.__getitem__, "json": _json, "range": lambda *a: list(range(*a)), "null": None}
    return eval(compile(tree, "<expression>", "eval"), names)
