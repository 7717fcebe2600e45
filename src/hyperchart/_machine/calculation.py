"""Working out an expression. This is the only evaluator: runs, replays and dry runs all use it.

1. It knows nothing of a run. It asks `read` for a ref's value when it first needs it, and never again.
2. Nothing is given to `eval`. Each part of the tree becomes a closure, so that a comprehension does not
   look at the tree again for each element.
3. It changes no value that it reads, and what it gives is JSON within the limits.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeAlias, assert_never

from msgspec import UNSET

from hyperchart._chart import expressions as tree
from hyperchart._chart.cursor import locate
from hyperchart._chart.expressions import Expr, Ref
from hyperchart._errors import HyperchartError
from hyperchart._machine.functions import FUNCTIONS, METHODS
from hyperchart._machine.operators import OperandError, Operators, iterable, kind_of, measure, number, text
from hyperchart._values import Json, clip, safe, to_text

Read: TypeAlias = Callable[[Ref], Json]
"""A ref's value before any `json()`, or `UNSET` if its default is to stand in."""
FieldDefault: TypeAlias = Callable[[dict[str, Json], str], Json]
"""What a schema gives for a field that this dict lacks, or `UNSET`."""

_Thunk: TypeAlias = Callable[[], Json]
_Cells: TypeAlias = dict[str, list[Json]]
"""For each variable in sight, a list that holds its value."""

_SHOWN = 200


class Unknown(Exception):
    """Raised by a `read` that cannot tell a ref's value. It passes through whatever depends on that value."""


class ExpressionError(HyperchartError):
    def __init__(self, message: str, wrong_type: bool = False) -> None:
        super().__init__("EXPRESSION_FAILED", message)
        self.args = message, wrong_type
        self.wrong_type = wrong_type
        """Whether a value had a type that its place never takes, which `check` finds if there are schemas."""


def calculate(
    expr: Expr, read: Read, field_default: FieldDefault | None = None, work: Operators | None = None
) -> Json:
    """The expression's value. Raises `ExpressionError`, or `Unknown` if `read` does.

    Expressions that are given the same `work` share one limit of steps.
    """
    work = work or Operators()
    calculation = _Calculation(expr, read, field_default, None, work)
    value = calculation.run(expr)
    if type(value) in (list, dict) and not isinstance(expr, Ref):
        try:
            size = measure(value, {})
            work.spend(size.values // 8 + size.characters // 64)
        except OperandError as error:
            raise calculation.failure(expr, error) from None
    return value


def holds(
    expr: Expr, read: Read, values: dict[str, str] | None = None, field_default: FieldDefault | None = None
) -> bool:
    """Whether a condition is true. It raises `Unknown` only if the values that are known do not settle that.

    `values` is filled with what decided it: each ref that was read and each operand that was compared, as
    text, with its value as JSON text that is cut short.
    """
    calculation = _Calculation(expr, read, field_default, values, Operators())
    try:
        value = calculation.run(expr)
    except Unknown:
        if (value := calculation.truth(expr)) is None:
            raise
    if type(value) is not bool:
        problem = (
            f"a condition must be True or False, and this is {kind_of(value)}; compare it with something"
        )
        raise calculation.failure(expr, OperandError(problem, wrong_type=True), {str(expr): value})
    return value


def brief(value: Json) -> str:
    """The start of a value as JSON, however large it is."""
    shown = ""
    for piece in _pieces(value):
        if len(shown := shown + piece) > _SHOWN:
            break
    return clip(safe(shown), _SHOWN)


def _pieces(value: Json) -> Iterator[str]:
    if isinstance(value, list | dict):
        yield "[" if isinstance(value, list) else "{"
        for position, item in enumerate(value):
            yield ", " if position else ""
            yield from _pieces(item)
            if isinstance(value, dict):
                yield ": "
                yield from _pieces(value[item])
        yield "]" if isinstance(value, list) else "}"
    else:
        yield to_text(value[:_SHOWN] if isinstance(value, str) else value)


class _Calculation:
    def __init__(
        self,
        expr: Expr,
        read: Read,
        field_default: FieldDefault | None,
        values: dict[str, str] | None,
        work: Operators,
    ) -> None:
        self._expr = expr
        self._read = read
        self._field_default = field_default
        self._values = values
        self._work = work
        self._refs: dict[str, Json] = {}
        """What has been read, by the text of the ref."""

    def run(self, expr: Expr) -> Json:
        return self._compile(expr, {})()

    def truth(self, expr: Expr) -> bool | None:
        """Logic with three values, of which None is unknown: `unknown and False` is False."""
        match expr:
            case tree.Compare(rest=[_, _, *_]):
                chain = pairwise([("", expr.first), *expr.rest])
                links = [tree.Compare(left, (link,)) for (_, left), link in chain]  # type: ignore[arg-type]
                return self.truth(tree.Logic("and", tuple(links)))
            case tree.Logic():
                decisive, found = expr.operator == "or", [self.truth(each) for each in expr.operands]
                return decisive if decisive in found else None if None in found else not decisive
            case tree.Unary(operator="not"):
                return None if (operand := self.truth(expr.operand)) is None else not operand
            case tree.IfElse():
                chosen, then, otherwise = map(self.truth, (expr.condition, expr.then, expr.otherwise))
                return then if chosen or then == otherwise else None if chosen is None else otherwise
        try:
            return bool(self.run(expr))
        except (Unknown, ExpressionError):  # Whether a run gets as far as the error is not known either.
            return None

    def failure(
        self, part: Expr, error: OperandError, operands: dict[str, Json] | None = None
    ) -> ExpressionError:
        values = list(((operands or {}) | self._refs).items())[:8]
        shown = [f"{clip(name, _SHOWN)} is {brief(value)}" for name, value in values]
        place = f" in {locate(self._expr.at)[1]}" if self._expr.at else ""
        inner = "" if part is self._expr else f" at {clip(str(part), _SHOWN)},"
        message = f"cannot work out {clip(str(self._expr), _SHOWN)}{place}:{inner} {error.problem}"
        return ExpressionError(f"{message} ({'; '.join(shown)})" if shown else message, error.wrong_type)

    def _apply(
        self, expr: Expr, operation: Callable[..., Json], operands: list[Expr], cells: _Cells
    ) -> _Thunk:
        """Work out the operands in order, and give them to the operation."""
        thunks = [self._compile(operand, cells) for operand in operands]

        def apply() -> Json:
            given = [thunk() for thunk in thunks]
            try:
                return operation(*given)
            except OperandError as error:
                raise self.failure(expr, error, _named(operands, given)) from None

        return apply

    def _compile(self, expr: Expr, cells: _Cells) -> _Thunk:
        work = self._work
        match expr:
            case Ref():
                return self._ref(expr, cells)
            case tree.Constant(value=constant):
                return lambda: constant
            case tree.Variable():
                return partial(cells[expr.name].__getitem__, 0)
            case tree.ListOf():
                items = [self._compile(item, cells) for item in expr.items]
                return lambda: [item() for item in items]
            case tree.DictOf():
                entries = [
                    (self._key(key, cells), self._compile(value, cells)) for key, value in expr.entries
                ]
                return lambda: {key(): value() for key, value in entries}
            case tree.Index():
                return self._index(expr, cells)
            case tree.Slice():
                bounds = [bound or tree.Constant(None) for bound in (expr.start, expr.stop, expr.step)]
                return self._apply(expr, work.slice, [expr.value, *bounds], cells)
            case tree.Unary(operator="not"):
                operand = self._compile(expr.operand, cells)
                return lambda: not operand()
            case tree.Unary():
                signed = number if expr.operator == "+" else lambda value: -number(value)
                return self._apply(expr, signed, [expr.operand], cells)
            case tree.Binary():
                return self._apply(
                    expr, partial(work.arithmetic, expr.operator), [expr.left, expr.right], cells
                )
            case tree.Logic():
                return self._logic(expr, cells)
            case tree.Compare():
                return self._compare(expr, cells)
            case tree.IfElse():
                condition, then, otherwise = [self._compile(each, cells) for each in tree.children(expr)]
                return lambda: then() if condition() else otherwise()
            case tree.Comprehension():
                return self._comprehension(expr, cells)
            case tree.Call() | tree.Method():
                return self._call(expr, cells)
            case _:
                assert_never(expr)

    def _ref(self, ref: Ref, cells: _Cells) -> _Thunk:
        name = str(ref)[5:-1] if ref.as_json else str(ref)
        default = self._compile(ref.default or tree.Constant(None), cells)
        read: list[Json] = []

        def value() -> Json:
            try:
                if not read:
                    read.append(self._read(ref))
                found = self._refs[name] = default() if read[0] is UNSET else read[0]
                if self._values is not None and clip(name, _SHOWN) not in self._values:
                    self._values[clip(name, _SHOWN)] = brief(found)
                return FUNCTIONS["json"](self._work, found) if ref.as_json else found
            except OperandError as error:
                raise self.failure(ref, error) from None
            except ExpressionError:
                raise
            except HyperchartError as error:
                raise self.failure(self._expr, OperandError(error.message)) from None

        return value

    def _key(self, expr: Expr, cells: _Cells) -> _Thunk:
        return self._apply(expr, lambda key: self._work.key(text(key)), [expr], cells)

    def _index(self, expr: tree.Index, cells: _Cells) -> _Thunk:
        container, key = self._compile(expr.value, cells), self._compile(expr.key, cells)

        def index() -> Json:
            value, name = container(), key()
            if type(value) is dict and type(name) is str and len(name) < 256:
                if name in value:
                    return value[name]
                if self._field_default and (default := self._field_default(value, name)) is not UNSET:
                    return default
            try:
                return self._work.index(value, name)
            except OperandError as error:
                raise self.failure(expr, error, _named([expr.value, expr.key], [value, name])) from None

        return index

    def _logic(self, expr: tree.Logic, cells: _Cells) -> _Thunk:
        operands, decisive = [self._compile(each, cells) for each in expr.operands], expr.operator == "or"

        def logic() -> Json:
            for operand in operands:
                if bool(value := operand()) is decisive:
                    break
            return value

        return logic

    def _compare(self, expr: tree.Compare, cells: _Cells) -> _Thunk:
        operands = tree.children(expr)
        first, *rest = [self._compared(operand, cells) for operand in operands]
        links = list(zip([sign for sign, _ in expr.rest], rest, pairwise(operands), strict=True))

        def compare() -> bool:
            left = first()
            for sign, operand, pair in links:
                right = operand()
                try:
                    if not self._work.compare(sign, left, right):
                        return False
                except OperandError as error:
                    raise self.failure(expr, error, _named([*pair], [left, right])) from None
                left = right
            return True

        return compare

    def _compared(self, operand: Expr, cells: _Cells) -> _Thunk:
        thunk, values = self._compile(operand, cells), self._values
        if values is None or cells or not any(isinstance(part, Ref) for part in tree.walk(operand)):
            return thunk

        def noted() -> Json:
            values[clip(str(operand), _SHOWN)] = brief(value := thunk())
            return value

        return noted

    def _call(self, expr: tree.Call | tree.Method, cells: _Cells) -> _Thunk:
        function = FUNCTIONS[expr.function] if isinstance(expr, tree.Call) else METHODS[expr.name]
        work, names = self._work, [name for name, _ in expr.keywords]

        def call(*given: Json) -> Json:
            work.spend(8)
            if not names:
                return function(work, *given)
            return function(
                work, *given[: -len(names)], **dict(zip(names, given[-len(names) :], strict=True))
            )

        return self._apply(expr, call, tree.children(expr), cells)

    def _comprehension(self, expr: tree.Comprehension, cells: _Cells) -> _Thunk:
        loops = []
        for position, clause in enumerate(expr.clauses, 1):
            over = self._apply(clause.over, iterable, [clause.over], cells)
            names = [clause.target] if isinstance(clause.target, str) else clause.target
            cells = cells | {name: [None] for name in names}
            then = [expr.clauses[position].over] if position < len(expr.clauses) else [expr.key, expr.element]
            cost = 1 + sum(_cost(part) for part in (*clause.conditions, *then) if part is not None)
            loops.append(self._loop(expr, clause, over, cells, cost + len(expr.clauses) - 1))
        element = self._compile(expr.element, cells)

        def rounds(depth: int = 0) -> Iterator[None]:
            if depth == len(loops) - 1:
                return loops[depth]()
            return (None for _ in loops[depth]() for _ in rounds(depth + 1))

        if expr.key is not None:
            key = self._key(expr.key, cells)
            return lambda: {key(): element() for _ in rounds()}
        return (lambda: (element() for _ in rounds())) if expr.lazy else lambda: [element() for _ in rounds()]

    def _loop(
        self, expr: Expr, clause: tree.Clause, over: _Thunk, cells: _Cells, cost: int
    ) -> Callable[[], Iterator[None]]:
        """A generator that sets the clause's variables to each element that passes its conditions."""
        conditions = [self._compile(condition, cells) for condition in clause.conditions]
        target, spend = clause.target, self._work.spend

        def loop() -> Iterator[None]:
            try:
                spend(10)
                for item in over():
                    spend(cost)
                    if isinstance(target, str):
                        cells[target][0] = item
                    else:
                        spend(len(target))
                        for name, value in zip(target, _unpacked(item, len(target)), strict=True):
                            cells[name][0] = value
                    for condition in conditions:
                        if not condition():
                            break
                    else:
                        yield
            except OperandError as error:
                raise self.failure(expr, error) from None

        return loop


def _cost(expr: Expr) -> int:
    """The steps of working it out once, apart from what its operations pay for themselves."""
    parts = tree.children(expr)
    if isinstance(expr, tree.ListOf | tree.DictOf | tree.Slice):
        return 4 + len(parts) + sum(map(_cost, parts))
    own = 1 if isinstance(expr, tree.Constant | tree.Variable | tree.Index) else 2
    return own + sum(map(_cost, parts))


def _unpacked(item: Json, count: int) -> Json:
    iterable(item)
    if len(item) != count:
        raise OperandError(f"{brief(item)} does not have {count} elements")
    return item


def _named(operands: list[Expr], values: list[Json]) -> dict[str, Json]:
    """The values worth showing: not a constant's, and not a generator, which is used up."""
    return {
        str(operand): value
        for operand, value in zip(operands, values, strict=True)
        if not isinstance(operand, tree.Constant) and not isinstance(value, Iterator)
    }
