"""The operators of expressions: Python's, over JSON values.

1. True is not 1. A boolean equals only a boolean, and is no number in arithmetic, order or an index.
2. JSON does not tell 2 from 2.0, so a whole float serves wherever an integer is needed.
3. Work is paid for before it is done, in steps. Steps are counted and never timed, so an expression that
   passes once passes on every replay.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hyperchart import _limits
from hyperchart._values import Json

LARGEST = 10**_limits.EXPRESSION_DIGITS
_PER_VALUE = 8
_KINDS = {bool: "a boolean", str: "text", list: "a list", dict: "a dict", type(None): "None"}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC: dict[str, Callable[[Json, Json], Json]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}


class OperandError(Exception):
    """An operation cannot be done on these values."""

    def __init__(self, problem: str, *, wrong_type: bool = False) -> None:
        super().__init__(problem)
        self.problem = problem
        self.wrong_type = wrong_type
        """Whether it could not be done on any values of their types."""


class Size(NamedTuple):
    values: int
    characters: int
    depth: int


def kind_of(value: Json) -> str:
    return _KINDS.get(type(value), "a number")


def needs(wanted: str, value: Json) -> OperandError:
    hint = "; True is not 1 here, so write int(x)" if type(value) is bool and "number" in wanted else ""
    return OperandError(f"it needs {wanted}, not {kind_of(value)}{hint}", wrong_type=True)


def number(value: Json) -> Json:
    """The value, if it is a number that arithmetic can take or give."""
    if type(value) is int:
        if -LARGEST < value < LARGEST:
            return value
        raise OperandError(f"a number has more than {_limits.EXPRESSION_DIGITS} digits, which is the limit")
    if type(value) is not float:
        raise needs("a number", value)
    if not math.isfinite(value):
        raise OperandError(f"it gives {value}, which is no number in JSON")
    return value


def whole(value: Json) -> int:
    if type(value) is int:
        return value
    if type(value) is not float:
        raise needs("a whole number", value)
    if not value.is_integer():
        raise OperandError(f"it needs a whole number, not {value}")
    return int(value)


def text(value: Json) -> str:
    if type(value) is not str:
        raise needs("text", value)
    return value


def iterable(value: Json) -> Iterable[Json]:
    if type(value) not in (list, str, dict):
        raise needs("a list, a dict or text", value)
    elements: Iterable[Json] = value
    return elements


def require_size(values: int, characters: int) -> None:
    if values * _PER_VALUE + characters > _limits.EXPRESSION_SIZE:
        limit = _limits.EXPRESSION_SIZE // _limits.MIB
        raise OperandError(f"it makes a value of more than {limit} MiB, which is the limit")


def measure(value: Json, known: dict[int, Size], depth: int = 0) -> Size:
    """Its size once written out, within the limits. A part that is in it many times is walked once."""
    if (size := known.get(id(value))) is None:
        _require_depth(depth + 1)
        is_dict = type(value) is dict
        values, characters, deepest = len(value), sum(map(len, value)) if is_dict else 0, 0
        require_size(values, characters)
        for item in value.values() if is_dict else value:
            kind = type(item)
            if kind is str:
                characters += len(item)
            elif kind is list or kind is dict:
                inner = known.get(id(item)) or measure(item, known, depth + 1)
                values, characters = values + inner[0], characters + inner[1]
                deepest = max(deepest, inner[2])
                require_size(values, characters)
            elif kind is int and item.bit_length() > 64:
                characters += item.bit_length()
        require_size(values, characters)
        size = known[id(value)] = Size(values, characters, deepest + 1)
    _require_depth(depth + size.depth)
    return size


def _require_depth(depth: int) -> None:
    if depth > _limits.VALUE_DEPTH:
        raise OperandError(
            f"a value is nested more than {_limits.VALUE_DEPTH} levels deep, which is the limit"
        )


class Operators:
    """The operators, with the steps that one expression has left."""

    __slots__ = ("steps",)

    def __init__(self) -> None:
        self.steps = _limits.EXPRESSION_STEPS

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            problem = f"it takes more than {_limits.EXPRESSION_STEPS:,} steps, which is the limit"
            raise OperandError(f"{problem}; do this work in a function action")

    def make(self, kind: type, length: int) -> None:
        """Pay for a new text or list."""
        if kind is str:
            require_size(0, length)
            self.spend(length // 32)
        else:
            require_size(length, 0)
            self.spend(length // 2)

    def search(self, within: str, part: str) -> None:
        """Pay for a search. Python's is linear in a long text, but can be quadratic in a short one."""
        self.spend(len(within) // 32 + min(len(within), 30_000) * min(len(part), 1_250) // 256)

    def key(self, key: Json) -> Json:
        """Pay for looking it up in a dict."""
        if type(key) is str:
            self.spend(len(key) // 256)
        elif type(key) in (list, dict):
            raise needs("text as a key", key)
        return key

    def arithmetic(self, sign: str, left: Json, right: Json) -> Json:
        one, other = type(left), type(right)
        if (one is int or one is float) and (other is int or other is float):
            self.spend(30 if sign in ("//", "%") and float in (one, other) else 3)
            try:
                return number(_ARITHMETIC[sign](number(left), number(right)))
            except ZeroDivisionError:
                raise OperandError("division by zero") from None
        if sign == "+" and one is other and one in (str, list):
            self.make(one, len(left) + len(right))
            return left + right
        if sign == "*" and {one, other} & {str, list} and {one, other} & {int, float}:
            repeated, times = (left, whole(right)) if one in (str, list) else (right, whole(left))
            times = max(times, 0) if repeated else 0
            self.make(type(repeated), len(repeated) * times)
            return repeated * times
        problem = f"'{sign}' cannot take {kind_of(left)} and {kind_of(right)}"
        if bool in (one, other):
            problem += "; True is not 1 here, so write int(x)"
        elif str in (one, other):
            problem += "; convert one with str() or int()"
        raise OperandError(problem, wrong_type=True)

    def compare(self, sign: str, left: Json, right: Json) -> bool:
        if sign in _ORDERS:
            return self.order(sign, left, right)
        if sign in ("==", "!="):
            return self.equal(left, right) == (sign == "==")
        if sign in ("is", "is not"):
            return (left is None) == (sign == "is")
        return self._contains(right, left) == (sign == "in")

    def equal(self, left: Json, right: Json, depth: int = 0) -> bool:
        kind = type(left)
        if left is right:
            return True
        if kind is not type(right):
            return kind is not bool and type(right) is not bool and bool(left == right)
        if kind is str and len(left) > 256:
            self.spend(min(len(left), len(right)) // 256)
        if kind is not list and kind is not dict:
            return bool(left == right)
        if len(left) != len(right):
            return False
        _require_depth(depth)
        self.spend(3 + len(left) * 2)
        if kind is list:
            return all(self.equal(one, other, depth + 1) for one, other in zip(left, right, strict=True))
        return all(self.key(key) in right and self.equal(left[key], right[key], depth + 1) for key in left)

    def order(self, sign: str, left: Json, right: Json) -> bool:
        while type(left) is list and type(right) is list:
            self.spend(5 + min(len(left), len(right)) * 2)
            differing = (pair for pair in zip(left, right, strict=False) if not self.equal(*pair))
            left, right = next(differing, (len(left), len(right)))
        one, other = type(left), type(right)
        if one is other is str:
            self.spend(min(len(left), len(right)) // 32)
        elif not (one in (int, float) and other in (int, float)) and not (one is other is bool):
            raise OperandError(f"{kind_of(left)} and {kind_of(right)} have no order", wrong_type=True)
        return bool(_ORDERS[sign](left, right))

    def _contains(self, within: Json, part: Json) -> bool:
        if type(within) is dict:
            return self.key(part) in within
        if type(within) is str:
            self.search(within, text(part))
            return part in within
        if type(within) is not list:
            raise needs("a list, a dict or text after 'in'", within)
        if type(part) is str:
            self.spend(len(within) * (32 + len(part)) // 256)
            return part in within
        self.spend(len(within) * 2)
        return any(self.equal(part, each) for each in within)

    def index(self, value: Json, key: Json) -> Json:
        if type(value) is dict:
            if self.key(text(key)) not in value:
                raise OperandError(f"there is no field {key[:60]!r}; get() reads one that may be absent")
            return value[key]
        if type(key) is str:
            hint = "; write len(x)" if key in ("length", "size") else ""
            raise OperandError(f"{kind_of(value)} has no field {key[:60]!r}{hint}", wrong_type=True)
        if type(value) not in (list, str):
            raise needs("a list or text", value)
        if not -len(value) <= whole(key) < len(value):
            raise OperandError(f"the index is out of range, as the length is {len(value):,}")
        return value[whole(key)]

    def slice(self, value: Json, *bounds: Json) -> Json:
        if type(value) not in (list, str):
            raise needs("a list or text", value)
        part = slice(*[None if bound is None else whole(bound) for bound in bounds])
        if part.step == 0:
            raise OperandError("a slice's step cannot be 0")
        self.spend(6)
        self.make(type(value), len(range(*part.indices(len(value)))))
        return value[part]
