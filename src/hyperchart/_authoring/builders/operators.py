"""What Python's operators do to a ref: build an expression, or refuse.

1. An operator that the language has gives a ref to its result. `&`, `|` and `~` stand for `and`, `or` and
   `not`, which Python lets no object take over.
2. Whatever Python must answer at once, such as `if ref:`, `len(ref)` or an f-string, is refused with the
   form to write instead.
3. So is whatever would build a chart that means something else than it appears to.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Iterable, Iterator, KeysView, ValuesView
from typing import Any, NoReturn, cast

from msgspec.structs import replace

from hyperchart import _limits
from hyperchart._authoring.builders.locations import here, refuse
from hyperchart._authoring.builders.parts import ABSENT, tree_of
from hyperchart._authoring.builders.proxies import (
    METHODS,
    Bound,
    Operation,
    OperationKind,
    Pieces,
    Proxy,
    Read,
    Ref,
    Step,
    Template,
    Tree,
    Variable,
    field_of,
    misuse,
)
from hyperchart._authoring.emit import inference
from hyperchart._chart.hints import suggest
from hyperchart._usercode import pytypes
from hyperchart._values import leaves


def apply(
    kind: OperationKind,
    name: str,
    *operands: Tree,
    keywords: dict[str, Tree] | None = None,
    variable: Variable | None = None,
    symbol: str = "",
) -> Any:
    """A ref to the result of one operation. It is refused as soon as it is too large to be walked."""
    keywords = keywords or {}
    inner = list(_operations([*operands, keywords]))
    size = len(operands) + sum(each.size for each in inner)
    depths = [each.depth + 1 for each in inner]
    left = operands[0].operation if kind == "logic" and isinstance(operands[0], Read) else None
    if left is not None and (left.kind, left.name) == (kind, name):
        # `a & b & c` is one operation, as `a and b and c` is.
        operands, size, depths[0] = (*left.operands, *operands[1:]), size - 1, left.depth
    depth = max(depths, default=1)
    if size > _limits.EXPRESSION_TOKENS or depth > _limits.EXPRESSION_DEPTH:
        limits = f"{_limits.EXPRESSION_TOKENS:,} parts, or nests them over {_limits.EXPRESSION_DEPTH} deep"
        fix = "give a list to hc.sum(), hc.any() or hc.all(), or work it out in a function"
        refuse("CHART_TOO_LARGE", f"this expression has more than {limits}", fix)
    operation = Operation(kind, name, operands, keywords, size, depth, variable, symbol)
    return Ref(Read(operation, here(), root=functools.cache(lambda: inference.result_of(operation))))


def _operations(tree: Tree) -> Iterator[Operation]:
    for leaf in leaves(tree):
        if isinstance(leaf, Pieces | Bound):
            yield from _operations(list(leaf.parts) if isinstance(leaf, Pieces) else leaf.fields)
        elif isinstance(leaf, Read) and isinstance(leaf.source, Operation):
            yield leaf.source


def condition_of(name: str, value: object) -> Read:
    """A value that must be worked out in the run."""
    if isinstance(value, Ref | Template):
        tree = value._hyperchart
        found: Read = tree if isinstance(tree, Read) else apply("literal", "", tree)._hyperchart
        return found
    if isinstance(value, int):
        refuse_answer(name, value)
    kind = "None" if value is None else f"a {type(value).__name__}"
    fix = "build it from refs, as in hc.when(hc.visit() < 3, 'again')"
    refuse("INVALID_PART", f"{name} is {kind}, and not an expression", fix)


def refuse_answer(name: str, value: int) -> NoReturn:
    """Python has answered a question that was meant for the run."""
    if isinstance(value, bool):
        message = f"{name} is Python's own {value}, as `ref is None` gives in every run"
        fix = f"write hc.is_none(ref) or hc.is_not_none(ref); for a constant, hc.literal({value})"
    else:
        message = f"{name} is the number {value}" + (", as ~ makes of a Python bool" * (value in (-1, -2)))
        fix = "write `not flag` for a Python bool, and hc.literal(value) for a constant"
    refuse("REF_MISUSED", message, fix)


def logic(name: str, *values: object, symbol: str = "") -> Any:
    """`and` or `or`."""
    subject = f"an operand of {symbol or f'hc.{name}_()'}"
    for value in values:
        if type(value) is bool and _caller_tests_identity():
            refuse_answer(subject, value)
        if type(value) is int and value in (-1, -2) and (symbol or value is not values[-1]):
            refuse_answer(subject, value)
    return apply("logic", name, *map(tree_of, values), symbol=symbol)


def _caller_tests_identity() -> bool:
    """Whether a bool in the author's code may have come from `is` or `isinstance`, and so from a ref."""
    code = here().code
    return dis.opmap["IS_OP"] in code.co_code[::2] or "isinstance" in code.co_names


def operand(operator: str, value: object) -> Tree:
    """A value that is compared, ordered or calculated with."""
    if not isinstance(value, Proxy) and (fault := inference.not_calculable(operator, type(value))):
        refuse(*fault[:3])
    return tree_of(gathered(value))


def gathered(value: object) -> object:
    """A list for a generator or a dict's view, which Python's own functions would take too."""
    is_lazy = isinstance(value, Iterator | KeysView | ValuesView) and not isinstance(value, Proxy)
    return list(cast(Iterable[object], value)) if is_lazy else value


def _infix(kind: OperationKind, operator: str, left: object, right: object) -> Any:
    operands = operand(operator, left), operand(operator, right)
    for tree in operands:
        if isinstance(tree, Read) and tree.operation and (symbol := tree.operation.symbol):
            words = {"&": "hc.and_(a, b)", "|": "hc.or_(a, b)", "~": "hc.not_(a)"}[symbol]
            example = "~(a < 3)" if symbol == "~" else f"(a < 3) {symbol} b"
            message = f"Python has applied {symbol} before {operator}, which gives {tree} as an operand"
            fix = f"put each comparison in brackets, as in {example}; if that order is meant, write {words}"
            refuse("REF_MISUSED", message, fix)
    return apply(kind, operator, *operands)


def _attribute(proxy: Ref | Template, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _step(proxy, Step(name, here(), dotted=True))


def _step(proxy: Ref | Template, step: Step) -> Any:
    inside = proxy._hyperchart
    is_method = step.site is not None and step.name in METHODS
    if isinstance(inside, Bound):
        if not is_method or step.name in inside.fields or step.name in pytypes.fields(inside.model):
            return field_of(inside, step)
    elif isinstance(inside, Read) and not inside.as_json:
        return Ref(replace(inside, steps=(*inside.steps, step)))
    elif not is_method and isinstance(inside, Read):
        misuse(proxy, "have a field read after hc.json()", "read the field first: hc.json(ref.field)")
    elif not is_method:
        misuse(proxy, f"be given .{step.name}", "apply it to the text before you pass that to hc.t()")
    return _step(apply("literal", "", inside), step)


def _subscript(proxy: Ref | Template, key: object) -> Any:
    if type(key) is str:
        return _step(proxy, Step(key, dotted=True))
    if isinstance(key, slice):
        return apply("slice", "", proxy._hyperchart, *map(tree_of, (key.start, key.stop, key.step)))
    return apply("index", "", proxy._hyperchart, tree_of(key))


_INSTEAD = {
    "items": "write hc.select(ref, lambda key: ref[key]), which loops over the keys",
    "format": 'write hc.t("... {name}", name=ref)',
}


def _call(proxy: Ref | Template, /, *args: object, **kwargs: object) -> Any:
    read = proxy._hyperchart
    if not isinstance(read, Read) or read.as_json or not read.steps or read.steps[-1].site is None:
        misuse(proxy, "be called", _COMPUTE)
    name = read.steps[-1].name
    if name not in METHODS:
        message = f"{read}() cannot be called on a ref, since expressions have no such method"
        refuse("REF_MISUSED", message, _INSTEAD.get(name) or suggest(name, METHODS))
    keywords = {key: tree_of(value) for key, value in kwargs.items()}
    arguments = [tree_of(gathered(each)) for each in args]
    return apply("method", name, replace(read, steps=read.steps[:-1]), *arguments, keywords=keywords)


def call(name: str, *args: object, **kwargs: object) -> Any:
    """One of the language's functions. An argument that is `ABSENT` is left out."""
    keywords = {key: tree_of(value) for key, value in kwargs.items() if value is not ABSENT}
    return apply(
        "call", name, *(operand(name, each) for each in args if each is not ABSENT), keywords=keywords
    )


_COMPUTE = "pass it to a function, which gets the real value"
_DECIDE = (
    "route with hc.when(condition, target) or pick with hc.if_else(condition, a, b); write &, | and ~ for "
    "and, or and not, (a < b) & (b < c) for a < b < c, hc.is_in(a, b) for in, and hc.min, hc.max or hc.sorted"
)
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OTHERS = "matmul divmod pow lshift rshift xor"

_MISUSES = (
    ("str format bytes fspath", "be turned into text", 'write hc.t("... {name}", name=ref), or hc.str(ref)'),
    ("bool", "be tested with if, and, or or not", _DECIDE),
    (
        "contains",
        "be searched with in",
        "write hc.is_in(value, ref), as the condition of hc.when() or elsewhere",
    ),
    (
        "hash",
        "be a key of a dict or be in a set",
        "write hc.literal(table)[ref] or hc.is_in(ref, values); hc.select_dict() makes keys from refs",
    ),
    ("len", "be counted with len()", "write hc.len(ref)"),
    (
        "iter reversed next aiter",
        "be looped over",
        "write hc.select(ref, lambda x: ...) or hc.map(over=ref), and hc.sum, hc.any and their like",
    ),
    ("setattr delattr setitem delitem", "be changed", _COMPUTE),
    ("int float", "be turned into a number", "write hc.int(ref) or hc.float(ref)"),
    ("index", "be an index or a count in Python", "write hc.literal(values)[ref] or hc.range(ref)"),
    ("complex trunc floor ceil", "be used as a number", _COMPUTE),
    (" ".join(f"{name} r{name}" for name in _OTHERS.split()), "be used with this operator", _COMPUTE),
)


def _methods() -> Iterator[tuple[str, Callable[..., Any]]]:
    for names, use, fix in _MISUSES:
        yield from ((name, _refusal(use, fix)) for name in names.split())
    for name, operator in _COMPARISONS.items():
        yield name, _in_order(functools.partial(_infix, "compare", operator))
    pairs = {name: functools.partial(_infix, "binary", operator) for name, operator in _ARITHMETIC.items()}
    pairs["and"] = functools.partial(logic, "and", symbol="&")
    pairs["or"] = functools.partial(logic, "or", symbol="|")
    for name, build in pairs.items():
        yield name, _in_order(build)
        yield f"r{name}", _reflected(build)
    yield "invert", lambda self: apply("unary", "not", self._hyperchart, symbol="~")
    yield "neg", lambda self: apply("unary", "-", self._hyperchart)
    yield "pos", lambda self: apply("unary", "+", self._hyperchart)
    yield "abs", lambda self: call("abs", self)
    yield "round", lambda self, *digits: call("round", self, *digits)
    yield "getattr", _attribute
    yield "getitem", _subscript
    yield "call", _call


def _refusal(use: str, fix: str) -> Callable[..., NoReturn]:
    return lambda self, /, *args, **kwargs: misuse(self, use, fix)


def _in_order(build: Callable[[object, object], Any]) -> Callable[..., Any]:
    return lambda self, other: build(self, other)


def _reflected(build: Callable[[object, object], Any]) -> Callable[..., Any]:
    return lambda self, other: build(other, self)


for _name, _method in _methods():
    setattr(Proxy, f"__{_name}__", _method)
