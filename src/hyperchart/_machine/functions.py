"""The functions and methods of expressions. The rules are those of the operators."""

from collections.abc import Callable, Iterable
from functools import cmp_to_key
from types import GeneratorType

from msgspec import UNSET

from hyperchart import _limits
from hyperchart._machine.operators import (
    OperandError,
    Operators,
    iterable,
    measure,
    needs,
    number,
    text,
    whole,
)
from hyperchart._values import Json, to_text

_LARGEST_COUNT = 2**62


def _elements(work: Operators, value: Json) -> Iterable[Json]:
    """A generator pays for its elements as it makes them."""
    if isinstance(value, GeneratorType):
        return value
    elements = iterable(value)
    work.spend(len(value) // 2)
    return elements


def _count(value: Json) -> int:
    """Any negative count means that there is no limit."""
    return max(-1, min(whole(value), _LARGEST_COUNT))


def _flag(value: Json) -> bool:
    if type(value) is not bool:
        raise needs("True or False", value)
    return value


def _sort_key(work: Operators, items: list[Json], passes: int) -> Callable[[Json], Json] | None:
    """None where Python's own order is right, and its cost is known."""
    kinds = set(map(type, items))
    if kinds <= {int, float} or kinds == {str}:
        characters = sum(map(len, items)) if kinds == {str} else 0
        work.spend((len(items) + characters // 32) * passes // 3)
        return None

    def before(one: Json, other: Json) -> int:
        work.spend(8)
        return -1 if work.order("<", one, other) else 1

    return cmp_to_key(before)


def _extreme(sign: str) -> Callable[..., Json]:
    def extreme(work: Operators, *given: Json, default: Json = UNSET) -> Json:
        items = list(_elements(work, given[0]) if len(given) == 1 else given)
        if not items:
            if default is UNSET:
                raise OperandError("the list is empty; give default=")
            return default
        if _sort_key(work, items, 1) is None:
            return min(items) if sign == "<" else max(items)
        work.spend(len(items) * 2)
        best = items[0]
        for item in items[1:]:
            if work.order(sign, item, best):
                best = item
        return best

    return extreme


def _sorted(work: Operators, value: Json, reverse: Json = False) -> Json:
    items = list(_elements(work, value))
    return sorted(items, key=_sort_key(work, items, len(items).bit_length()), reverse=_flag(reverse))


def _len(_: Operators, value: Json) -> int:
    iterable(value)
    return len(value)


def _sum(work: Operators, value: Json, start: Json = 0) -> Json:
    items = list(_elements(work, value))
    if type(start) is list:
        for item in items:
            if type(item) is not list:
                raise needs("lists", item)
        work.make(list, len(start) + sum(map(len, items)))
        return start + [element for item in items for element in item]
    work.spend(len(items))
    try:
        return number(sum(map(number, items), number(start)))
    except OverflowError:
        raise OperandError("the sum is too large for a number") from None


def _range(work: Operators, *given: Json) -> Json:
    bounds = [whole(each) for each in given]
    if bounds[2:] == [0]:
        raise OperandError("a range's step cannot be 0")
    if any(abs(bound) >= _LARGEST_COUNT for bound in bounds):
        raise OperandError(f"a range must stay below {_LARGEST_COUNT:,}, which is the limit")
    work.spend(len(numbers := range(*bounds)))
    return list(numbers)


def _round(work: Operators, value: Json, ndigits: Json = None) -> Json:
    if ndigits is None:
        return number(round(number(value)))
    work.spend(100)
    try:
        # No number has a digit further than 400 places from the point that rounding could change.
        return number(round(number(value), max(-400, min(whole(ndigits), 400))))
    except OverflowError:
        raise OperandError("the result is too large for a number") from None


def _written(write: Callable[[Json], str]) -> Callable[[Operators, Json], str]:
    def written(work: Operators, value: Json) -> str:
        if type(value) is str and write is str:
            return value
        size = measure([value], {}, -1)
        work.spend(40 + size.values * 6 + size.characters // 16)
        found = write(value)
        work.make(str, len(found))
        return found

    return written


def _converted(convert: type) -> Callable[[Operators, Json], Json]:
    def converted(work: Operators, value: Json) -> Json:
        if type(value) is not str:
            return number(convert(value if type(value) is bool else number(value)))
        work.spend(len(value))
        try:
            if len(value.strip()) <= 2 * _limits.EXPRESSION_DIGITS:
                return number(convert(value))
        except ValueError:
            pass
        raise OperandError(f"the text is no {'whole ' if convert is int else ''}number")

    return converted


def _has_end(test: Callable[[str, tuple[str, ...]], bool]) -> Callable[[Operators, Json, Json], bool]:
    def has_end(work: Operators, value: Json, wanted: Json) -> bool:
        ends = tuple(map(text, wanted if type(wanted) is list else [wanted]))
        work.spend(len(ends) + sum(map(len, ends)) // 32)
        return test(text(value), ends)

    return has_end


def _cased(change: Callable[[str], str]) -> Callable[[Operators, Json], str]:
    def cased(work: Operators, value: Json) -> str:
        work.spend(len(text(value)) // (32 if value.isascii() else 8))
        found = change(value)
        work.make(str, len(found))
        return found

    return cased


def _strip(work: Operators, value: Json, characters: Json = None) -> Json:
    against = 0 if characters is None else 32 + len(text(characters))
    work.spend((len(text(value)) + 32) * (16 + against) // 512)
    return value.strip(characters)


def _split(work: Operators, value: Json, sep: Json = None, maxsplit: Json = -1) -> Json:
    work.search(text(value), "" if sep is None else text(sep))
    if sep == "":
        raise OperandError("the separator is empty; for the characters, write [c for c in text]")
    most = _count(maxsplit)
    pieces = value.split(sep, most if 0 <= most < work.steps else work.steps)  # More could not be paid for.
    work.spend(len(pieces))
    return pieces


def _splitlines(work: Operators, value: Json, keepends: Json = False) -> Json:
    work.spend(len(text(value)) // 16)
    work.spend(sum(map(value.count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")) + 5)
    return value.splitlines(_flag(keepends))


def _join(work: Operators, value: Json, given: Json) -> Json:
    pieces = list(map(text, _elements(work, given)))
    work.make(str, sum(map(len, pieces)) + len(text(value)) * max(len(pieces) - 1, 0))
    return value.join(pieces)


def _replace(work: Operators, value: Json, old: Json, new: Json, count: Json = -1) -> Json:
    work.search(text(value), text(old))
    most, found = _count(count), value.count(old)
    times = found if most < 0 else min(most, found)
    work.spend(found // 4)
    work.make(str, len(value) + times * (len(text(new)) - len(old)))
    return value.replace(old, new, times)


def _dict(value: Json) -> dict[str, Json]:
    if type(value) is not dict:
        raise needs("a dict", value)
    return value


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "len": _len,
    "min": _extreme("<"),
    "max": _extreme(">"),
    "sum": _sum,
    "any": lambda work, value: any(_elements(work, value)),
    "all": lambda work, value: all(_elements(work, value)),
    "sorted": _sorted,
    "range": _range,
    "abs": lambda _, value: abs(number(value)),
    "round": _round,
    "str": _written(str),
    "int": _converted(int),
    "float": _converted(float),
    "json": _written(to_text),
}
"""Each is given the `Operators`, then its arguments."""

METHODS: dict[str, Callable[..., Json]] = {
    "startswith": _has_end(str.startswith),
    "endswith": _has_end(str.endswith),
    "strip": _strip,
    "lower": _cased(str.lower),
    "upper": _cased(str.upper),
    "split": _split,
    "splitlines": _splitlines,
    "join": _join,
    "replace": _replace,
    "get": lambda work, value, key, default=None: _dict(value).get(work.key(key), default),
    "keys": lambda work, value: list(_elements(work, _dict(value))),
    "values": lambda work, value: [value[key] for key in _elements(work, _dict(value))],
}
"""Each is given the `Operators`, then the value before the dot, then its arguments."""
