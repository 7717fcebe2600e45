"""The tree of an expression: what stands between `${{` and `}}`.

1. An expression is a subset of Python's, over JSON values. Its leaves are constants, the variables of
   comprehensions, and refs, which read the run.
2. What a ref reads is named by constants, so `refs_in` finds all that an expression can depend on.
3. `str` of a tree is text that parses to an equal tree. Journals hold digests of that text, so the way that
   it is spelt is part of the stored format.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from keyword import iskeyword
from typing import Literal, TypeAlias, assert_never

from msgspec import Struct, structs

from hyperchart._chart.source import At

Selector: TypeAlias = Literal[
    "arg",
    "result",
    "input",
    "event",
    "visit",
    "key",
    "item",
    "artifact_of",
    "join_artifact_of",
    "join_result_of",
    "failed_items",
    "actor_input",
    "message_input",
    "self",
    "run_id",
]
FunctionName: TypeAlias = Literal[
    "len", "min", "max", "sum", "any", "all", "sorted", "range", "abs", "round", "str", "int", "float", "json"
]
MethodName: TypeAlias = Literal[
    "startswith",
    "endswith",
    "strip",
    "lower",
    "upper",
    "split",
    "splitlines",
    "join",
    "replace",
    "get",
    "keys",
    "values",
]
Arithmetic: TypeAlias = Literal["+", "-", "*", "/", "//", "%"]
Comparison: TypeAlias = Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in", "is", "is not"]

_ANY, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _NUMBER, _ATOM = range(10)
"""How tightly each kind of expression binds."""

_WORD = re.compile(r"\w+")
_WITH_FIELDS = ("arg", "result", "input", "event", "item", "actor_input", "message_input")


class _Node(Struct, frozen=True, kw_only=True):
    at: At = ()
    """The field of the document that it is written in."""

    def __str__(self) -> str:
        """The expression without its `${{ }}`, whatever spaces and quotes it was written with."""
        return spell(self)  # type: ignore[arg-type]


class Ref(_Node, frozen=True):
    """One `selector(...)`, which reads the run."""

    selector: Selector
    target: str | None = None
    """The argument, state, input, map or message named. `arg()` and `input()` without one read them all."""
    path: tuple[str, ...] = ()
    """The dot-path into the value; for `artifact_of`, its `select`."""
    artifact: str | None = None
    skip_missing: bool = False
    as_json: bool = False
    """Whether it is wrapped in `json()`."""
    default: Expr | None = None
    """What it gives, in place of all that its path selects, while the state has no result."""
    dotted: int = 0
    """How many of the path's last steps are written after the call, as in `result('plan').title`."""


class Constant(_Node, frozen=True):
    value: bool | int | float | str | None


class Variable(_Node, frozen=True):
    """A name that a comprehension around it binds."""

    name: str


class ListOf(_Node, frozen=True):
    items: tuple[Expr, ...]


class DictOf(_Node, frozen=True):
    entries: tuple[tuple[Expr, Expr], ...]


class Index(_Node, frozen=True):
    """`value[key]`. It is also `value.name`, whose key is a constant."""

    value: Expr
    key: Expr


class Slice(_Node, frozen=True):
    value: Expr
    start: Expr | None = None
    stop: Expr | None = None
    step: Expr | None = None


class Unary(_Node, frozen=True):
    operator: Literal["not", "-", "+"]
    operand: Expr


class Binary(_Node, frozen=True):
    operator: Arithmetic
    left: Expr
    right: Expr


class Logic(_Node, frozen=True):
    """Two operands or more. As in Python, it gives the one that decides."""

    operator: Literal["and", "or"]
    operands: tuple[Expr, ...]


class Compare(_Node, frozen=True):
    """A chain such as `0 < n <= 3`. After `is` and `is not` comes only the constant None."""

    first: Expr
    rest: tuple[tuple[Comparison, Expr], ...]


class IfElse(_Node, frozen=True):
    condition: Expr
    then: Expr
    otherwise: Expr


class Clause(Struct, frozen=True):
    """One `for target in over if ...` of a comprehension."""

    target: str | tuple[str, ...]
    """A name, or the names that each element is unpacked into."""
    over: Expr
    conditions: tuple[Expr, ...] = ()


class Comprehension(_Node, frozen=True):
    element: Expr
    clauses: tuple[Clause, ...]
    key: Expr | None = None
    """With one it makes a dict, and `element` is the value."""
    lazy: bool = False
    """Whether it is a generator, of which `any` and `all` read only as much as they need."""


class Call(_Node, frozen=True):
    function: FunctionName
    arguments: tuple[Expr, ...]
    keywords: tuple[tuple[str, Expr], ...] = ()


class Method(_Node, frozen=True):
    value: Expr
    name: MethodName
    arguments: tuple[Expr, ...] = ()
    keywords: tuple[tuple[str, Expr], ...] = ()


Expr: TypeAlias = (
    Ref
    | Constant
    | Variable
    | ListOf
    | DictOf
    | Index
    | Slice
    | Unary
    | Binary
    | Logic
    | Compare
    | IfElse
    | Comprehension
    | Call
    | Method
)


def index(value: Expr, key: Expr) -> Expr:
    """`value[key]`. A field of a ref becomes a step of its path, so that it is read and checked as one."""
    if (
        isinstance(value, Ref)
        and value.selector in _WITH_FIELDS
        and not value.as_json
        and value.default is None
        and isinstance(key, Constant)
        and isinstance(key.value, str)
        and key.value
        and "." not in key.value
    ):
        return structs.replace(value, path=(*value.path, key.value), dotted=value.dotted + 1)
    return Index(value, key, at=value.at)


def json_of(value: Expr) -> Expr:
    """`json(value)`. Around a ref, it is a part of the ref."""
    if isinstance(value, Ref) and not value.as_json:
        return structs.replace(value, as_json=True)
    return Call("json", (value,), at=value.at)


def children(expr: Expr) -> list[Expr]:
    """The expressions directly inside this one."""
    found: list[Expr | None]
    match expr:
        case Ref():
            found = [expr.default]
        case Constant() | Variable():
            found = []
        case ListOf():
            found = [*expr.items]
        case DictOf():
            found = [part for entry in expr.entries for part in entry]
        case Index():
            found = [expr.value, expr.key]
        case Slice():
            found = [expr.value, expr.start, expr.stop, expr.step]
        case Unary():
            found = [expr.operand]
        case Binary():
            found = [expr.left, expr.right]
        case Logic():
            found = [*expr.operands]
        case Compare():
            found = [expr.first, *(operand for _, operand in expr.rest)]
        case IfElse():
            found = [expr.condition, expr.then, expr.otherwise]
        case Comprehension():
            found = [part for clause in expr.clauses for part in (clause.over, *clause.conditions)]
            found += expr.key, expr.element
        case Call():
            found = [*expr.arguments, *(value for _, value in expr.keywords)]
        case Method():
            found = [expr.value, *expr.arguments, *(value for _, value in expr.keywords)]
        case _:
            assert_never(expr)
    return [child for child in found if child is not None]


def walk(expr: Expr) -> Iterator[Expr]:
    """This expression and all inside it, each before its parts."""
    pending = [expr]
    while pending:
        yield (found := pending.pop())
        pending += reversed(children(found))


def spell(expr: Expr, least: int = _ANY) -> str:
    """The expression as text, with only the brackets that it needs.

    It is put in brackets itself if it binds less tightly than `least`.
    """
    text, binds = _spell(expr)
    return text if binds >= least else f"({text})"


def _spell(expr: Expr) -> tuple[str, int]:
    match expr:
        case Ref():
            return _ref(expr), _ATOM
        case Constant():
            text = repr(expr.value)
            return text, _SIGN if text[0] == "-" else _NUMBER if text[0].isdigit() else _ATOM
        case Variable():
            return expr.name, _ATOM
        case ListOf():
            return f"[{', '.join(map(spell, expr.items))}]", _ATOM
        case DictOf():
            entries = [f"{spell(key)}: {spell(value)}" for key, value in expr.entries]
            return f"{{{', '.join(entries)}}}", _ATOM
        case Index(key=Constant(value=str(name))):
            return spell(expr.value, _ATOM) + _field(name), _ATOM
        case Index():
            return f"{spell(expr.value, _ATOM)}[{spell(expr.key)}]", _ATOM
        case Slice():
            bounds = [expr.start, expr.stop, *([] if expr.step is None else [expr.step])]
            inside = ":".join("" if bound is None else spell(bound) for bound in bounds)
            return f"{spell(expr.value, _ATOM)}[{inside}]", _ATOM
        case Unary(operator="not"):
            return f"not {spell(expr.operand, _NOT)}", _NOT
        case Unary():
            return expr.operator + spell(expr.operand, _SIGN), _SIGN
        case Binary():
            binds = _SUM if expr.operator in ("+", "-") else _PRODUCT
            return f"{spell(expr.left, binds)} {expr.operator} {spell(expr.right, binds + 1)}", binds
        case Logic():
            binds = _AND if expr.operator == "and" else _OR
            return f" {expr.operator} ".join([spell(each, binds + 1) for each in expr.operands]), binds
        case Compare():
            rest = [f" {operator} {spell(operand, _SUM)}" for operator, operand in expr.rest]
            return spell(expr.first, _SUM) + "".join(rest), _COMPARE
        case IfElse():
            return (
                f"{spell(expr.then, _OR)} if {spell(expr.condition, _OR)} else {spell(expr.otherwise)}",
                _ANY,
            )
        case Comprehension():
            inside = " ".join([spell(expr.element), *map(_clause, expr.clauses)])
            if expr.key is not None:
                return f"{{{spell(expr.key)}: {inside}}}", _ATOM
            return f"({inside})" if expr.lazy else f"[{inside}]", _ATOM
        case Call():
            return expr.function + _arguments(expr), _ATOM
        case Method():
            return f"{spell(expr.value, _ATOM)}.{expr.name}{_arguments(expr)}", _ATOM
        case _:
            assert_never(expr)


def _ref(ref: Ref) -> str:
    split = len(ref.path) - ref.dotted
    arguments = [] if ref.target is None else [repr(ref.target)]
    if ref.artifact is not None:
        arguments.append(f"artifact={ref.artifact!r}")
    if split:
        positional = arguments or ref.selector in ("event", "actor_input")
        keyword = "select=" if ref.selector == "artifact_of" else "" if positional else "path="
        arguments.append(f"{keyword}{'.'.join(ref.path[:split])!r}")
    if ref.skip_missing:
        arguments.append("skip_missing=True")
    if ref.default is not None:
        arguments.append(f"default={spell(ref.default)}")
    call = f"{ref.selector}({', '.join(arguments)}){''.join(map(_field, ref.path[split:]))}"
    return f"json({call})" if ref.as_json else call


def _field(name: str) -> str:
    is_name = name.isidentifier() and _WORD.fullmatch(name) and not iskeyword(name) and name[:2] != "__"
    return f".{name}" if is_name else f"[{name!r}]"


def _clause(clause: Clause) -> str:
    target = clause.target
    if not isinstance(target, str):
        target = ", ".join(target) if len(target) > 1 else f"[{''.join(target)}]"
    conditions = [f" if {spell(condition, _OR)}" for condition in clause.conditions]
    return f"for {target} in {spell(clause.over, _OR)}{''.join(conditions)}"


def _arguments(call: Call | Method) -> str:
    given = [*map(spell, call.arguments), *(f"{name}={spell(value)}" for name, value in call.keywords)]
    match call.arguments:
        case [Comprehension(lazy=True)] if not call.keywords:
            return given[0]
    return f"({', '.join(given)})"
