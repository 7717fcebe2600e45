"""How a condition turns out once a loop has gone on for long enough, or at one given visit.

A number is known as the range that it stays in from then on. A count that the loop keeps raising is past
every bound, which is the range from infinity to infinity.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from hyperchart._chart.expressions import Binary, Call, Compare, Constant, Expr, IfElse, Logic, Ref, Unary
from hyperchart._chart.refs import refs_in

_LARGE = 1e30


class Range(NamedTuple):
    low: float
    high: float

    def __neg__(self) -> "Range":
        return Range(-self.high, -self.low)

    def plus(self, other: "Range") -> "Range":
        low, high = self.low + other.low, self.high + other.high
        return Range(-math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def is_exact(self) -> bool:
        return self.is_finite and self.low == self.high


RISING = Range(math.inf, math.inf)
FIXED = Range(-_LARGE, _LARGE)
"""Some value that the loop does not change."""
COUNT = Range(0, math.inf)
ANY = Range(-math.inf, math.inf)


def exactly(number: float) -> Range:
    return Range(number, number) if abs(number) < _LARGE else FIXED


class Trend(NamedTuple):
    read: Callable[[Ref], Range]
    equal: tuple[str, ...] = ()
    """Two expressions that are taken to be equal."""

    def holds(self, condition: Expr) -> bool | None:
        """None if it may go either way."""
        match condition:
            case Constant():
                return bool(condition.value)
            case Unary(operator="not"):
                return _negated(self.holds(condition.operand))
            case Logic():
                return _decide([*map(self.holds, condition.operands)], condition.operator == "or")
            case IfElse():
                ways = {True: self.holds(condition.then), False: self.holds(condition.otherwise)}
                if (taken := self.holds(condition.condition)) is not None:
                    return ways[taken]
                return ways[True] if ways[True] == ways[False] else None
            case Compare():
                lefts = (condition.first, *(right for _, right in condition.rest))
                links = zip(lefts, condition.rest, strict=False)
                return _decide([self._compare(left, *link) for left, link in links], False)
            case _:
                return None

    def _compare(self, left: Expr, operator: str, right: Expr) -> bool | None:
        if operator in ("!=", "not in"):
            return _negated(self._compare(left, "==" if operator == "!=" else "in", right))
        one, other = self._range(left), self._range(right)
        if operator == "in":
            return False if one == RISING and other.is_finite else None
        if one.high < other.low or one.low > other.high:
            sign = "<" if one.high < other.low else ">"
        elif (one.is_exact and one == other) or (self.equal and {*self.equal} == {str(left), str(right)}):
            sign = "="
        else:
            return None
        return None if operator.startswith("is") else sign in operator

    def _range(self, expr: Expr) -> Range:
        match expr:
            case Constant(value=int() | float() as number) if not isinstance(number, bool):
                return exactly(number)
            case Ref(default=None, as_json=False):
                return self.read(expr)
            case Unary(operator="-"):
                return -self._range(expr.operand)
            case Binary():
                return _arithmetic(expr.operator, self._range(expr.left), self._range(expr.right))
            case Call(function="min" | "max", arguments=(_, _, *_)):
                pick = min if expr.function == "min" else max
                return Range(*map(pick, zip(*map(self._range, expr.arguments), strict=True)))
            case Call(function="int" | "float" | "round" | "abs") if self._range(expr.arguments[0]) == RISING:
                return RISING
            case IfElse():
                one, other = self._range(expr.then), self._range(expr.otherwise)
                return Range(min(one.low, other.low), max(one.high, other.high))
        if all(self.read(ref).is_finite for ref in refs_in(expr)):
            return FIXED
        return COUNT if isinstance(expr, Call) and expr.function in ("len", "abs") else ANY


def _arithmetic(operator: str, left: Range, right: Range) -> Range:
    if operator in "+-":
        return left.plus(right if operator == "+" else -right)
    if left.is_exact and right.is_exact and right.low:
        a, b = left.low, right.low
        return exactly({"*": a * b, "/": a / b, "//": a // b, "%": a % b}[operator])
    if right.is_finite and (left.is_finite or operator == "%"):
        return FIXED
    for rising, factor in [(left, right), (right, left)] if operator == "*" else [(left, right)]:
        # A factor that the chart does not give, such as a price, is taken to be positive.
        if rising == RISING and (factor.is_finite or (factor == RISING and operator == "*")):
            return RISING if factor.high > 0 else -RISING if factor.high < 0 else FIXED
    return ANY


def _negated(outcome: bool | None) -> bool | None:
    return None if outcome is None else not outcome


def _decide(outcomes: list[bool | None], deciding: bool) -> bool | None:
    return deciding if deciding in outcomes else None if None in outcomes else not deciding
