"""Turning the operations on refs into the language's own tree, which the language's printer then spells."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeGuard, assert_never

from msgspec.structs import replace

from hyperchart._authoring.builders.proxies import Bound, Operation, Pieces, Read, Tree, Variable
from hyperchart._authoring.emit import assignability, checks, inference
from hyperchart._authoring.emit.findings import Spot
from hyperchart._chart import expressions as tree
from hyperchart._chart.expressions import Expr
from hyperchart._usercode import pytypes

_RESERVED = ("true", "false", "null")
_TAKE_GENERATORS = ("any", "all", "sum", "min", "max")

SelectorWriter = Callable[[Read, tree.Selector], Expr | dict[str, Read] | None]
"""Writes a ref, or gives the fields that it stands for. It gives None once it has reported a mistake."""
Names = Mapping[Variable, str]
"""What the document calls the variable of each comprehension around here."""


class Unwritable(Exception):
    """A part of the expression has a mistake, which has been reported."""


class ExpressionWriter:
    def __init__(self, spot: Spot, selector: SelectorWriter) -> None:
        self.spot = spot
        self.selector = selector

    def write(self, value: Tree, names: Names) -> Expr:
        match value:
            case Read():
                return self.read(value, names)
            case Pieces():
                parts = [self.text(part, names) for part in value.parts or ("",)]
                return _sum(parts)
            case Bound():
                checks.check_bound(self.spot, value)
                return self.write(value.fields, names)
            case list():
                return tree.ListOf(tuple(self.write(item, names) for item in value))
            case dict():
                return tree.DictOf(tuple((tree.Constant(k), self.write(v, names)) for k, v in value.items()))
        return tree.Constant(value)

    def read(self, read: Read, names: Names) -> Expr:
        if isinstance(read.source, str):
            found = self.selector(read, read.source)
            if found is None:
                raise Unwritable
            if not isinstance(found, dict):
                return found
            written = self.write(found, names)
        else:
            self.spot.findings.ref_sites.append(read.site)
            written = self.start(read, read.source, names)
            reading = read.follow()
            if reading.fault is not None:
                self.spot.report(*reading.fault)
                raise Unwritable
            written = reduce(tree.index, map(tree.Constant, reading.path), written)
        return tree.json_of(written) if read.as_json else written

    def start(self, read: Read, source: Operation | Variable, names: Names) -> Expr:
        if isinstance(source, Operation):
            self.check_operands(read, source)
            return self.operation(source, names)
        if source not in names:
            message = f"'{source.name}' is used outside the lambda of the hc.select() that gave it"
            self.spot.report("REF_MISUSED", message, "return it from that lambda instead", read.site)
            raise Unwritable
        return tree.Variable(names[source])

    def check_operands(self, read: Read, operation: Operation) -> None:
        operator, operands = operation.symbol or operation.name, operation.operands
        if operator in ("in", "not in"):
            operator, operands = "==", operands[:1]
        if operation.kind == "compare" and any(each is None for each in operands):
            return
        for each in operands:
            if isinstance(each, Read) and (
                fault := inference.not_calculable(operator, inference.type_of(_before_keys(each)))
            ):
                self.spot.report(*fault[:3], read.site)

    def text(self, part: str | Read, names: Names) -> Expr:
        """A piece of a template, as the text that the template would make of it."""
        written = self.write(part, names)
        if isinstance(part, str):
            return written
        if fault := assignability.not_text(part):
            self.spot.report(*fault)
        kinds = {form.kind for form in pytypes.forms(assignability.type_of(part))}
        if kinds == {"str"}:
            return written
        if not kinds & {"str", "any"}:
            return tree.json_of(written)
        # A template writes text as it is, and other values as JSON, in which only text starts with a quote.
        is_text = tree.Method(tree.json_of(written), "startswith", (tree.Constant('"'),))
        return tree.IfElse(is_text, tree.Call("str", (written,)), tree.json_of(written))

    def operation(self, operation: Operation, names: Names) -> Expr:
        kind = operation.kind
        name: Any = operation.name
        if kind == "select":
            return self.comprehension(operation, names)
        first, *rest = operands = [self.write(each, names) for each in operation.operands]
        keywords = tuple((key, self.write(each, names)) for key, each in operation.keywords.items())
        match kind:
            case "literal":
                return first
            case "default":
                assert isinstance(first, tree.Ref)
                return replace(first, default=rest[0])
            case "unary":
                return tree.Unary(name, first)
            case "binary":
                return tree.Binary(name, first, rest[0])
            case "compare":
                return tree.Compare(first, ((name, rest[0]),))
            case "logic":
                return tree.Logic(name, tuple(operands))
            case "index":
                return tree.index(first, rest[0])
            case "slice":
                bounds = zip(operation.operands[1:], rest, strict=True)
                return tree.Slice(first, *(None if given is None else bound for given, bound in bounds))
            case "call":
                if name in _TAKE_GENERATORS and _makes_list(first) and not rest and not keywords:
                    return tree.Call(name, (replace(first, lazy=True),))
                return tree.Call(name, tuple(operands), keywords)
            case "method":
                return tree.Method(first, name, tuple(rest), keywords)
            case "if":
                return tree.IfElse(first, *rest)
            case "flatten":
                return _flattened(first, names)
            case _:
                assert_never(kind)

    def comprehension(self, operation: Operation, names: Names) -> Expr:
        over, condition, element, *key = operation.operands
        assert operation.variable is not None
        name = _fresh(operation.variable.name, set(names.values()))
        inside = {**names, operation.variable: name}
        source = self.write(over, names)
        clause = tree.Clause(name, source, () if condition is None else (self.write(condition, inside),))
        keyed = self.write(key[0], inside) if key else None
        return tree.Comprehension(self.write(element, inside), (clause,), keyed)


def _sum(parts: list[Expr]) -> Expr:
    """Texts put together. Many are joined, since each `+` would nest one level deeper."""
    if len(parts) > 8:
        return tree.Method(tree.Constant(""), "join", (tree.ListOf(tuple(parts)),))
    return reduce(lambda left, right: tree.Binary("+", left, right), parts)


def _makes_list(expr: Expr) -> TypeGuard[tree.Comprehension]:
    return isinstance(expr, tree.Comprehension) and expr.key is None


def _flattened(lists: Expr, names: Names) -> Expr:
    """One comprehension. Its clauses share a scope, so no variable of the inner may have an outer's name."""
    used = set(names.values())
    if not _makes_list(lists):
        outer = _fresh("part", used)
        lists = tree.Comprehension(tree.Variable(outer), (tree.Clause(outer, lists),))
    inner = lists.element
    if not _makes_list(inner):
        name = _fresh("each", used | {str(clause.target) for clause in lists.clauses})
        inner = tree.Comprehension(tree.Variable(name), (tree.Clause(name, inner),))
    return tree.Comprehension(inner.element, lists.clauses + inner.clauses)


def _fresh(wanted: str, taken: set[str]) -> str:
    name, number = wanted, 1
    while name in taken or name in _RESERVED:
        number += 1
        name = f"{wanted}{number}"
    return name


def _before_keys(read: Read) -> Tree:
    """The dict of a `keys()`, whose type tells what the keys were before they became text."""
    source = read.source
    if isinstance(source, Operation) and (source.kind, source.name) == ("method", "keys") and not read.steps:
        return source.operands[0]
    return read
