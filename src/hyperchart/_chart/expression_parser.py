"""From Python's syntax tree to ours. What is outside the subset is refused, with what to write instead."""

import ast
import math
import re
from typing import NamedTuple, TypeAlias, cast

from hyperchart import _limits
from hyperchart._chart import expressions as tree
from hyperchart._chart.expression_scanner import AS_TEXT, RefSyntaxError, Scan
from hyperchart._chart.expressions import Expr
from hyperchart._chart.hints import nearest, printable, quote, suggest
from hyperchart._chart.source import At

Signatures: TypeAlias = dict[str, tuple[str, ...]]
"""The parameters of each kind of ref."""

SIGNATURES: Signatures = {
    "arg": ("name", "path"),
    "result": ("state", "path", "default"),
    "input": ("name", "path"),
    "event": ("path",),
    "visit": ("state",),
    "key": ("map",),
    "item": ("map", "path"),
    "artifact_of": ("state", "artifact", "select", "default"),
    "join_artifact_of": ("state", "artifact", "skip_missing"),
    "join_result_of": ("state", "path", "skip_missing"),
    "failed_items": ("map",),
    "actor_input": ("path",),
    "message_input": ("message", "path"),
    "self": (),
    "run_id": (),
}
_NEEDS_TARGET = {
    "result",
    "artifact_of",
    "join_artifact_of",
    "join_result_of",
    "failed_items",
    "message_input",
}


class Signature(NamedTuple):
    usage: str
    least: int = 1
    most: int = 1
    keywords: dict[str, int | None] = {}  # noqa: RUF012
    """Each with the position at which it can be given instead."""
    iterates: bool = False
    """Whether its first argument may be a generator."""


FUNCTIONS = {
    "len": Signature("len(value)"),
    "min": Signature("min(a, b) or min(list, default=0)", 1, 10_000, {"default": None}, True),
    "max": Signature("max(a, b) or max(list, default=0)", 1, 10_000, {"default": None}, True),
    "sum": Signature("sum(list)", 1, 2, {"start": 1}, True),
    "any": Signature("any(list)", iterates=True),
    "all": Signature("all(list)", iterates=True),
    "sorted": Signature("sorted(list) or sorted(list, reverse=True)", 1, 1, {"reverse": None}, True),
    "range": Signature("range(stop) or range(start, stop, step)", 1, 3),
    "abs": Signature("abs(number)"),
    "round": Signature("round(number) or round(number, 2)", 1, 2, {"ndigits": 1}),
    "str": Signature("str(value)"),
    "int": Signature("int(value)"),
    "float": Signature("float(value)"),
    "json": Signature("json(value)"),
}
METHODS = {
    "startswith": Signature("text.startswith('a')"),
    "endswith": Signature("text.endswith('a')"),
    "strip": Signature("text.strip() or text.strip('ab')", 0, 1),
    "lower": Signature("text.lower()", 0, 0),
    "upper": Signature("text.upper()", 0, 0),
    "split": Signature("text.split() or text.split(',', 1)", 0, 2, {"sep": 0, "maxsplit": 1}),
    "splitlines": Signature("text.splitlines()", 0, 1, {"keepends": 0}),
    "join": Signature("', '.join(list)", iterates=True),
    "replace": Signature("text.replace('old', 'new')", 2, 3),
    "get": Signature("dict.get('key') or dict.get('key', 0)", 1, 2),
    "keys": Signature("dict.keys()", 0, 0),
    "values": Signature("dict.values()", 0, 0),
}
_INSTEAD = {
    **dict.fromkeys(("length", "size", "len"), "write len(x)"),
    **dict.fromkeys(("contains", "includes", "has"), "write 'part in whole'"),
    **dict.fromkeys(("map", "filter"), "write a comprehension, such as [f.path for f in files if f.big]"),
    **dict.fromkeys(("list", "tuple"), "write [x for x in value]; range, keys and values give lists already"),
    **dict.fromkeys(("enumerate", "zip"), "write [[i, x[i]] for i in range(len(x))]"),
    **dict.fromkeys(("toJSON", "toJson", "dumps"), "write json(x)"),
    "items": "write [[k, d[k]] for k in d]",
    "count": "write len([x for x in values if x == wanted])",
    "format": "join text with '+' and str()",
    "bool": "compare it, as in len(x) > 0",
    "reversed": "write x[::-1]",
    "trim": "write text.strip()",
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_ARITHMETIC: dict[type, tree.Arithmetic] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
}
_COMPARISONS: dict[type, tree.Comparison] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Is: "is",
    ast.IsNot: "is not",
}
_PLAIN = re.compile(r" ?(\w++)\((?:'([\w.-]++)'(?:, ?'([\w-]++(?:\.[\w-]++)*+)')?)?\) ?}}")
_EXAMPLE = "write an expression such as arg('topic') or visit('test') < 3"


def parse_plain(text: str, start: int, at: At) -> tuple[tree.Ref, int] | None:
    """A short cut for the commonest refs, such as `result('plan', 'title')`: the ref, and where it ends."""
    if found := _PLAIN.match(text, start):
        selector, target, path = found.groups()
        takes = SIGNATURES.get(selector, ("path",))
        if target is None:
            fits = selector in SIGNATURES and selector not in _NEEDS_TARGET
        else:
            fits = takes[:1] not in ((), ("path",)) and (path is None or takes[1:2] == ("path",))
        if fits:
            steps = tuple(path.split(".")) if path else ()
            return tree.Ref(cast(tree.Selector, selector), target, steps, at=at), found.end()
    return None


def parse_enclosed(text: str, start: int, at: At, signatures: Signatures = SIGNATURES) -> tuple[Expr, int]:
    """The expression from `start` to its `}}`, and where that ends."""
    scan = Scan(text, start)
    if not scan.mask:
        raise scan.error(scan.start, "it is empty", f"{_EXAMPLE}; {AS_TEXT}")
    try:
        found = ast.parse(scan.mask, mode="eval")
    except SyntaxError as error:
        offset = scan.start + (error.offset - 1 if error.offset else len(scan.mask.rstrip()))
        raise scan.error(offset, printable(error.msg), f"{_EXAMPLE}; {AS_TEXT}") from None
    except (RecursionError, MemoryError):  # How Python's parser says that its own stack is full.
        raise scan.too_deep(scan.start) from None
    return _Parser(scan, at, signatures).expr(found.body), scan.end


class _Parser:
    def __init__(self, scan: Scan, at: At, signatures: Signatures) -> None:
        self._scan = scan
        self._signatures = signatures
        self._at = at
        self._depth = 0
        self._variables: list[str] = []

    def _error(self, node: ast.expr | ast.keyword, problem: str, fix: str) -> RefSyntaxError:
        return self._scan.error(self._scan.start + node.col_offset, problem, fix)

    def _name(self, node: ast.Name | ast.Attribute | ast.keyword) -> str:
        """As it is written, which the mask may hide."""
        if isinstance(node, ast.Attribute):
            length, column = len(node.attr), (node.end_col_offset or 0) - len(node.attr)
        else:
            length, column = len(node.id if isinstance(node, ast.Name) else node.arg or ""), node.col_offset
        return self._scan.text[self._scan.start + column : self._scan.start + column + length]

    def _descend(self, node: ast.expr) -> None:
        self._depth += 1
        if self._depth > _limits.EXPRESSION_DEPTH:
            raise self._scan.too_deep(self._scan.start + node.col_offset)

    def expr(self, node: ast.expr, *, iterated: bool = False) -> Expr:
        if isinstance(node, ast.GeneratorExp) and not iterated:
            problem = "only any, all, sum, min, max, sorted and join take a generator"
            raise self._error(node, problem, "make it a list, with square brackets: [x for x in values]")
        depth = self._depth
        self._descend(node)
        found = self._convert(node)
        self._depth = depth
        return found

    def _convert(self, node: ast.expr) -> Expr:
        at, expr = self._at, self.expr
        match node:
            case ast.Call():
                return self._call(node)
            case ast.Constant():
                return tree.Constant(self._constant(node), at=at)
            case ast.Name():
                return self._variable(node)
            case ast.List() | ast.Tuple():
                return tree.ListOf(tuple(map(expr, node.elts)), at=at)
            case ast.Dict():
                entries = zip(filter(None, node.keys), node.values, strict=True)
                return tree.DictOf(tuple([(self._key(key), expr(value)) for key, value in entries]), at=at)
            case ast.Attribute():
                return tree.index(expr(node.value), tree.Constant(self._name(node), at=at))
            case ast.Subscript(slice=ast.Slice(lower=start, upper=stop, step=step)):
                value = expr(node.value)
                return tree.Slice(
                    value, *[expr(each) if each else None for each in (start, stop, step)], at=at
                )
            case ast.Subscript():
                return tree.index(expr(node.value), expr(node.slice))
            case ast.UnaryOp(op=ast.Not()):
                return tree.Unary("not", expr(node.operand), at=at)
            case ast.UnaryOp():
                return tree.Unary("-" if isinstance(node.op, ast.USub) else "+", expr(node.operand), at=at)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return tree.Binary(_ARITHMETIC[type(node.op)], expr(node.left), expr(node.right), at=at)
            case ast.BoolOp():
                operands = tuple(map(expr, node.values))
                return tree.Logic("and" if isinstance(node.op, ast.And) else "or", operands, at=at)
            case ast.Compare():
                first = expr(node.left)
                return tree.Compare(first, tuple(map(self._compared, node.ops, node.comparators)), at=at)
            case ast.IfExp():
                then = expr(node.body)
                return tree.IfElse(expr(node.test), then, expr(node.orelse), at=at)
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Set() | ast.SetComp():
                raise self._error(node, "an expression has no sets", "write a list, with square brackets")
            case ast.Starred():
                raise self._error(node, "'*' cannot unpack here", "join lists with '+'")
            case _:
                raise self._error(node, "an expression cannot do this", "do it in a function action")

    def _constant(self, node: ast.Constant) -> bool | int | float | str | None:
        value = node.value
        if isinstance(value, str):
            pieces, column = [], node.col_offset
            while column in self._scan.strings:  # As in Python, strings side by side are one.
                piece, column = self._scan.strings[column]
                pieces.append(piece)
            return "".join(pieces)
        if value is None or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, int) and len(str(value)) <= _limits.EXPRESSION_DIGITS:
            return value
        raise self._error(node, "JSON has no such value", "write text, or a number below 1e308")

    def _variable(self, node: ast.Name) -> Expr:
        name = self._name(node)
        if name in _CONSTANTS:
            return tree.Constant(_CONSTANTS[name], at=self._at)
        if name in self._variables:
            return tree.Variable(name, at=self._at)
        if name in SIGNATURES or name in FUNCTIONS:
            fix = f"call it: {self._usage(name) if name in SIGNATURES else FUNCTIONS[name].usage}"
        elif meant := nearest(name, [*self._variables, "True", "False", "None"]):
            fix = f"did you mean {meant}?"
        else:
            fix = f"put text in quotes, or read a value with a call such as arg({quote(name)}); {AS_TEXT}"
        raise self._error(node, f"nothing is named {quote(name)}", fix)

    def _key(self, node: ast.expr) -> Expr:
        key = self.expr(node)
        if isinstance(key, tree.Constant) and not isinstance(key.value, str):
            raise self._error(node, "a dict's keys must be text", "put the key in quotes")
        return key

    def _compared(self, sign: ast.cmpop, node: ast.expr) -> tuple[tree.Comparison, Expr]:
        operator, operand = _COMPARISONS[type(sign)], self.expr(node)
        if operator in ("is", "is not") and operand != tree.Constant(None, at=self._at):
            fix = f"write '{'==' if operator == 'is' else '!='}'"
            raise self._error(node, f"only None can follow '{operator}'", fix)
        return operator, operand

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Expr:
        outer, clauses = len(self._variables), []
        for clause in node.generators:
            if clause.is_async:
                raise self._error(node, "an expression cannot wait", "remove 'async'")
            over, written = self.expr(clause.iter), clause.target
            is_several = isinstance(written, ast.Tuple | ast.List)
            target = (
                tuple(map(self._bind, cast(ast.List, written).elts)) if is_several else self._bind(written)
            )
            clauses.append(tree.Clause(target, over, tuple(map(self.expr, clause.ifs))))
            self._descend(written)
        if isinstance(node, ast.DictComp):
            key, element = self._key(node.key), self.expr(node.value)
        else:
            key, element = None, self.expr(node.elt)
        del self._variables[outer:]
        return tree.Comprehension(
            element, tuple(clauses), key, isinstance(node, ast.GeneratorExp), at=self._at
        )

    def _bind(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name) or self._name(node) in _CONSTANTS:
            raise self._error(node, "a new name must follow 'for'", "write, for example, 'for f in files'")
        self._variables.append(self._name(node))
        return self._variables[-1]

    def _call(self, node: ast.Call) -> Expr:
        callee = node.func
        if isinstance(callee, ast.Attribute):
            value, name = self.expr(callee.value), self._name(callee)
            if name not in METHODS:
                offset = self._scan.start + (callee.end_col_offset or 0) - len(name)
                fix = f"write {FUNCTIONS[name].usage}" if name in FUNCTIONS else suggest(name, METHODS)
                raise self._scan.error(offset, f"there is no method {quote(name)}", _INSTEAD.get(name, fix))
            given = self._arguments(node, name, METHODS[name])
            return tree.Method(value, cast(tree.MethodName, name), *given, at=self._at)
        if not isinstance(callee, ast.Name):
            raise self._error(node, "only a function or a method can be called", "add the missing operator")
        name = self._name(callee)
        if name in self._signatures:
            return self._ref(node, name)
        if name not in FUNCTIONS:
            fix = (
                f"write {METHODS[name].usage}"
                if name in METHODS
                else suggest(name, [*self._signatures, *FUNCTIONS])
            )
            raise self._error(node, f"there is no function {quote(name)}", _INSTEAD.get(name, fix))
        if name == "json" and not node.args and [each.arg for each in node.keywords] == ["ref"]:
            return tree.json_of(self.expr(node.keywords[0].value))
        arguments, keywords = self._arguments(node, name, FUNCTIONS[name])
        if name == "json":
            return tree.json_of(arguments[0])
        return tree.Call(cast(tree.FunctionName, name), arguments, keywords, at=self._at)

    def _arguments(
        self, node: ast.Call, name: str, signature: Signature
    ) -> tuple[tuple[Expr, ...], tuple[tuple[str, Expr], ...]]:
        usage, count = f"write {signature.usage}", len(node.args)
        compares_arguments = name in ("min", "max") and count > 1
        iterated = signature.iterates and not compares_arguments
        arguments = [self.expr(each, iterated=iterated and not n) for n, each in enumerate(node.args)]
        if not signature.least <= count <= signature.most:
            amount = "many" if count > signature.most else "few"
            raise self._error(node, f"{name}() is given too {amount} arguments", usage)
        keywords: dict[str, Expr] = {}
        for each in node.keywords:
            keyword = self._name(each)
            if keyword not in signature.keywords or compares_arguments:
                if keyword == "key":
                    usage = f"put the key first in a pair, as in {name}([f.lines, f.path] for f in files)"
                raise self._error(each, f"{name}() has no parameter {quote(keyword)} here", usage)
            if keyword in keywords or signature.keywords[keyword] in range(count):
                raise self._error(each, f"'{keyword}' is given twice", usage)
            keywords[keyword] = self.expr(each.value)
        return tuple(arguments), tuple(keywords.items())

    def _ref(self, node: ast.Call, selector: str) -> tree.Ref:
        parameters = self._signatures[selector]
        if len(node.args) > len(parameters):
            raise self._error(
                node, f"{selector}() is given too many arguments", f"write {self._usage(selector)}"
            )
        given = dict(zip(parameters, node.args, strict=False))
        for each in node.keywords:
            name = self._name(each)
            if name not in parameters:
                fix = suggest(name, parameters) if parameters else f"write {selector}()"
                if name == "default":
                    fix = "only result() and artifact_of() take one; for a field, write x.get('name', 0)"
                raise self._error(each, f"{selector}() has no parameter {quote(name)}", fix)
            if name in given:
                raise self._error(each, f"'{name}' is given twice", f"write {self._usage(selector)}")
            given[name] = each.value
        default = self.expr(given.pop("default")) if "default" in given else None
        skip_missing = "skip_missing" in given and self._flag(given.pop("skip_missing"))
        texts = {name: text for name, each in given.items() if (text := self._text(name, each))}
        dotted = texts.pop("path", None) or texts.pop("select", None)
        path = tuple(dotted.split(".")) if dotted else ()
        artifact = texts.pop("artifact", None)
        target = next(iter(texts.values()), None)
        if "" in path:
            raise self._error(node, "the path has an empty step", "join field names with single dots")
        if target is None and selector in _NEEDS_TARGET:
            raise self._error(node, f"{selector}() needs '{parameters[0]}'", f"write {self._usage(selector)}")
        kind = cast(tree.Selector, selector)
        return tree.Ref(kind, target, path, artifact, skip_missing, default=default, at=self._at)

    def _flag(self, node: ast.expr) -> bool:
        found = self.expr(node)
        if not isinstance(found, tree.Constant) or not isinstance(found.value, bool):
            raise self._error(node, "'skip_missing' must be True or False", "write skip_missing=True")
        return found.value

    def _text(self, parameter: str, node: ast.expr) -> str | None:
        if isinstance(node, ast.Constant):
            value = self._constant(node)
            if value is None or (value and isinstance(value, str)):
                return value
        elif isinstance(node, ast.Name):
            if (name := self._name(node)) == "null":
                return None
            if name not in self._variables and name not in _CONSTANTS:
                raise self._error(node, f"{quote(name)} is not quoted", "put each name and path in quotes")
        fix = "write the name out; to pick a field by a value, write result('plan')[name]"
        raise self._error(node, f"'{parameter}' must be a quoted name, and not empty", fix)

    def _usage(self, selector: str) -> str:
        return f"{selector}({', '.join(self._signatures[selector])})"
