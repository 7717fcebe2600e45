"""Python forms for the parts of the expression language that no operator of a ref can give.

Several have the names of built-ins, which this module therefore reaches as `builtins.NAME`.
"""

# Each returns a ref under the type of the value that it stands for.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Callable, Container, Iterable, Sized
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, TypeVar, overload

from hyperchart._authoring.builders.locations import here, refuse
from hyperchart._authoring.builders.operators import (
    apply,
    call,
    condition_of,
    gathered,
    logic,
    operand,
    refuse_answer,
)
from hyperchart._authoring.builders.parts import ABSENT, tree_of
from hyperchart._authoring.builders.proxies import Proxy, Read, Ref, Tree, Variable
from hyperchart._authoring.emit import inference

T = TypeVar("T")
U = TypeVar("U")
Number = TypeVar("Number", builtins.int, builtins.float)
Ordered = TypeVar("Ordered", bound="builtins.float | builtins.str | list[Any]")


class Condition(Protocol):
    """A ref to a boolean. To a type checker `~flag` is an `int`, so this has to admit both."""

    def __invert__(self) -> builtins.int: ...


class Count(builtins.int):
    """What `hc.visit()` and `hc.len()` are typed as: an `int` that is known to be no `Condition`."""

    if TYPE_CHECKING:
        __invert__: None  # type: ignore[assignment]


def literal(value: T, /) -> T:
    """A ref to a constant, or to a list or dict with refs in it, as in `hc.literal(", ").join(ref)`."""
    return apply("literal", "", tree_of(value))


def if_else(condition: Condition, then: T, otherwise: U, /) -> T | U:
    """`then if condition else otherwise`. Only the one that is picked is worked out."""
    test = condition_of("the condition of hc.if_else()", condition)
    return apply("if", "", test, tree_of(then), tree_of(otherwise))


def is_none(value: object, /) -> bool:
    """`value is None`."""
    return apply("compare", "is", tree_of(value), None)


def is_not_none(optional: object) -> TypeGuard[object]:
    """`optional is not None`. As the `where` of `select`, it takes None out of the type too."""
    return apply("compare", "is not", tree_of(optional), None)


def is_in(value: object, container: Container[Any], /) -> bool:
    """`value in container`: an element of a list, a key of a dict or a part of a text."""
    return apply("compare", "in", operand("==", value), tree_of(gathered(container)))


def not_in(value: object, container: Container[Any], /) -> bool:
    """`value not in container`."""
    return apply("compare", "not in", operand("==", value), tree_of(gathered(container)))


def and_(first: T, second: U, /, *others: U) -> T | U:
    """`first and second`, for values of any type."""
    return logic("and", first, second, *others)


def or_(first: T | None, second: U, /, *others: U) -> T | U:
    """`first or second`, for values of any type, as in `hc.or_(job.tag, "latest")`."""
    return logic("or", first, second, *others)


def not_(value: object, /) -> bool:
    """`not value`, for a value of any type."""
    return apply("unary", "not", condition_of("the argument of hc.not_()", value))


class Present(Protocol):
    """The type of `is_not_none`. The parameter's name keeps other lambdas from passing for it."""

    def __call__(self, optional: object) -> TypeGuard[object]: ...


@overload
def select(items: Iterable[T | None], /, *, where: Present) -> list[T]: ...
@overload
def select(items: Iterable[T | None], each: Callable[[T], U], /, *, where: Present) -> list[U]: ...
@overload
def select(items: Iterable[T], /, *, where: Callable[[T], Condition] | None = None) -> list[T]: ...
@overload
def select(
    items: Iterable[T], each: Callable[[T], U], /, *, where: Callable[[T], Condition] | None = None
) -> list[U]: ...
def select(items: Any, each: Any = None, /, *, where: Any = None) -> Any:
    """`[each(x) for x in items if where(x)]`. The lambdas run once, on a ref, when the chart is built."""
    return _comprehension("list", items, where, each)


def select_dict(
    items: Iterable[T],
    /,
    *,
    key: Callable[[T], builtins.str],
    value: Callable[[T], U],
    where: Callable[[T], Condition] | None = None,
) -> dict[builtins.str, U]:
    """`{key(x): value(x) for x in items if where(x)}`."""
    return _comprehension("dict", items, where, value, key)


def flatten(lists: Iterable[Iterable[T]], /) -> list[T]:
    """The elements of each list in turn. Around nested `select`s, it is one comprehension with two `for`s."""
    return apply("flatten", "", tree_of(gathered(lists)))


def _comprehension(makes: builtins.str, items: object, where: Any, *parts: Any) -> Any:
    over = tree_of(gathered(items))
    functions = [each for each in (*reversed(parts), where) if each is not None]
    names = [_parameter(each) for each in functions]
    variable = Variable(next(filter(None, names), "each"))
    root = functools.cache(lambda: inference.element_of(inference.type_of(over)))
    element = Ref(Read(variable, here(), root=root))
    test = None if where is None else condition_of("what 'where' returns", where(element))
    made = [_element(element if each is None else each(element)) for each in parts]
    return apply("select", makes, over, test, *made, variable=variable)


def _parameter(function: object) -> builtins.str:
    """What an author's function calls the element, if it says."""
    if isinstance(function, Proxy | type) or not callable(function):
        wanted = "a lambda that is given each element, such as lambda file: file.lines > 200"
        refuse(
            "INVALID_PART",
            f"hc.select() is given {_described(function)} in place of a function",
            f"give {wanted}",
        )
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    try:
        name = next(iter(signature.bind(None).arguments))
    except TypeError:
        message = f"hc.select() calls its function with one argument, but that takes {signature}"
        refuse("INVALID_PART", message, "give it one parameter, for the element")
    return "" if getattr(function, "__module__", None) == __name__ else name


def _described(value: object) -> builtins.str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return "a ref" if isinstance(value, Proxy) else f"a {type(value).__name__}"


def _element(value: object) -> Tree:
    if isinstance(value, bool):
        refuse_answer("what the lambda returns", value)
    return tree_of(value)


def len(value: Sized, /) -> Count:
    """How many elements, keys or characters there are."""
    return call("len", value)


@overload
def min(values: Iterable[Ordered], /) -> Ordered: ...
@overload
def min(values: Iterable[Ordered], /, *, default: U) -> Ordered | U: ...
@overload
def min(first: Ordered, second: Ordered, /, *others: Ordered) -> Ordered: ...
def min(*values: Any, default: Any = ABSENT) -> Any:
    """The least of a list, or of several values. `default` stands in for an empty list."""
    return call("min", *values, default=default)


@overload
def max(values: Iterable[Ordered], /) -> Ordered: ...
@overload
def max(values: Iterable[Ordered], /, *, default: U) -> Ordered | U: ...
@overload
def max(first: Ordered, second: Ordered, /, *others: Ordered) -> Ordered: ...
def max(*values: Any, default: Any = ABSENT) -> Any:
    """The greatest of a list, or of several values. `default` stands in for an empty list."""
    return call("max", *values, default=default)


def sum(values: Iterable[Number], /, start: Number = ABSENT) -> Number:
    """The total of a list of numbers."""
    return call("sum", values, start)


def any(values: Iterable[object], /) -> bool:
    """Whether some element holds."""
    return call("any", _tests("hc.any()", values))


def all(values: Iterable[object], /) -> bool:
    """Whether every element holds."""
    return call("all", _tests("hc.all()", values))


def _tests(name: builtins.str, values: Iterable[object]) -> object:
    if isinstance(values, Proxy | builtins.str) or not isinstance(values, Iterable):
        return values
    listed = list(values)
    for value in listed:
        if isinstance(value, builtins.int):
            refuse_answer(f"an element given to {name}", value)
    return listed


def sorted(values: Iterable[Ordered], /, *, reverse: bool = ABSENT) -> list[Ordered]:
    """The elements in order."""
    return call("sorted", values, reverse=reverse)


def range(
    first: builtins.int, stop: builtins.int = ABSENT, step: builtins.int = ABSENT, /
) -> list[builtins.int]:
    """A list of whole numbers, with the arguments of Python's `range`."""
    return call("range", first, stop, step)


def abs(number: Number, /) -> Number:
    """The number without its sign. Python's own `abs(ref)` is the same."""
    return call("abs", number)


@overload
def round(number: builtins.float, /) -> builtins.int: ...
@overload
def round(number: Number, /, ndigits: builtins.int) -> Number: ...
def round(number: Any, /, ndigits: Any = ABSENT) -> Any:
    """The nearest whole number, or the nearest with `ndigits` decimals. Python's `round(ref)` is the same."""
    return call("round", number, ndigits)


def str(value: object, /) -> builtins.str:
    """The value as text, as Python's `str` writes it."""
    return call("str", value)


def int(value: builtins.str | builtins.float, /) -> builtins.int:
    """A whole number, from text or by dropping a fraction."""
    return call("int", value)


def float(value: builtins.str | builtins.float, /) -> builtins.float:
    """A number, from text or another number."""
    return call("float", value)
