"""An expression as text, with only the brackets that it needs."""

import re
from keyword import iskeyword
from typing import assert_never

from hyperchart._chart.expressions import (
    Binary,
    Call,
    Clause,
    Compare,
    Comprehension,
    Constant,
    DictOf,
    Expr,
    IfElse,
    Index,
    ListOf,
    Logic,
    Method,
    Ref,
    Slice,
    Unary,
    Variable,
)

_ANY, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _NUMBER, _ATOM = range(10)
"""How tightly each kind of expression binds."""

_WORD = re.compile(r"\w+")


def spell(expr: Expr, least: int = _ANY) -> str:
    """It is put in brackets if it binds less tightly than `least`."""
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
