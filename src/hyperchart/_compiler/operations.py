"""The type of each operator, function and method, given the types of what it works on.

An operation is refused if it fails for any value that the types allow, so that one which is accepted
cannot meet a wrong type in a run. An operand of unknown type is never blamed, and what is worked out from
it is unknown too, unless the operation always gives one type.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise, product
from typing import NamedTuple, assert_never

from hyperchart._chart.expressions import Arithmetic, Constant, Expr, FunctionName, MethodName
from hyperchart._compiler.context import shortened
from hyperchart._compiler.types import (
    BOOLEAN,
    INTEGER,
    KINDS,
    NULL,
    NUMBER,
    NUMBERS,
    TEXT,
    UNKNOWN,
    Option,
    Type,
    either,
    in_words,
    list_of,
    literal,
)
from hyperchart._values import Json

_TEXT = frozenset({"string"})
_WHOLE = frozenset({"integer"})
_LIST = frozenset({"array"})
_RECORD = frozenset({"object"})
_NULL = frozenset({"null"})
_BOOLEAN = frozenset({"boolean"})
_SEQUENCES = _TEXT | _LIST
_ITERABLES = _SEQUENCES | _RECORD

_STEPS = 2_000
"""Lists within lists are compared for this many steps. A recursive schema has no last level."""


class Mistake(Exception):
    """`why` follows "but" in a message."""

    def __init__(self, code: str, why: str, fix: str) -> None:
        self.code, self.why, self.fix = code, why, fix


class Operand(NamedTuple):
    expr: Expr
    type: Type
    is_item: bool = False
    """Whether it stands for each item of `expr`."""

    def __str__(self) -> str:
        return f"{'an item of ' if self.is_item else ''}{shortened(self.expr)}"

    def said_to_be(self, kinds: frozenset[str]) -> str:
        return f"{self} {'is' if self.type.kinds <= kinds else 'may be'} {in_words(kinds)}"


def need(operand: Operand, kinds: frozenset[str], user: str, fix: str = "") -> None:
    """Refuse an operand that may be of any other kind. `user` is what takes it, such as `len()`."""
    if not operand.type.is_known or not (wrong := operand.type.kinds - kinds):
        return
    if wrong == _NULL != operand.type.kinds:
        raise may_be_none(operand)
    if wrong == {"fraction"}:
        why = f"{operand} may not be a whole number, which {user} needs"
        raise Mistake("TYPE_MISMATCH", why, "use // in place of /, or apply int() or round()")
    why = f"{operand.said_to_be(wrong)}, and {user} needs {in_words(kinds)}"
    raise Mistake("TYPE_MISMATCH", why, fix or _conversion(wrong, kinds))


def may_be_none(operand: Operand) -> Mistake:
    text = shortened(operand.expr)
    if operand.is_item:
        fix = f"leave those out, as in [x for x in {text} if x is not None]"
    else:
        standins = {"string": "''", "integer": "0", "boolean": "False", "array": "[]"}
        standin = next((each for kind, each in standins.items() if kind in operand.type.kinds), None)
        fix = f"test `{text} is not None` first" + (f", or write ({text} or {standin})" if standin else "")
    return Mistake("MAYBE_NONE", f"{operand} may be None", fix)


def _conversion(given: frozenset[str], wanted: frozenset[str]) -> str:
    if given & (_TEXT | _BOOLEAN) and wanted & NUMBERS:
        return "convert it with int() or float()"
    if wanted == _TEXT:
        return "convert it with str() or json()"
    return "use another value, or change the schema"


def _refuse_pair(left: Operand, right: Operand, one: str, other: str, verb: str) -> Mistake:
    kinds = [
        NUMBERS & each.type.kinds if k in NUMBERS else frozenset({k})
        for each, k in ((left, one), (right, other))
    ]
    why = f"{left.said_to_be(kinds[0])} and {right.said_to_be(kinds[1])}, which cannot be {verb}"
    if "string" in (one, other) and {one, other} & NUMBERS:
        return Mistake("TYPE_MISMATCH", why, "convert one of them with int(), float() or str()")
    return Mistake("TYPE_MISMATCH", why, "use two values of one type")


def iterate(operand: Operand, user: str) -> Operand:
    """What a `for` gets from it: items, characters or keys."""
    need(operand, _ITERABLES, user)
    given = operand.type
    found = either([given.items(), TEXT]) if _gives_text(given) else given.items()
    return Operand(operand.expr, found, is_item=True)


def _gives_text(iterated: Type) -> bool:
    return iterated.is_known and bool(iterated.kinds & (_TEXT | _RECORD))


def unpack(item: Operand, count: int) -> list[Type]:
    """The variables of `for a, b in`."""
    need(item, _ITERABLES, "unpacking", "give the `for` one variable")
    text = [TEXT] if _gives_text(item.type) else []
    lists = item.type.only(_LIST).options
    return [either([*(each.item(place) for each in lists), *text]) for place in range(count)]


def indexed(value: Operand, key: Operand) -> Type:
    """`value[key]`, where the key is not the constant name of a field."""
    need(value, _ITERABLES, "indexing")
    if not value.type.is_known:
        need(key, _TEXT | _WHOLE, "an index")
        return UNKNOWN
    found: list[Type] = []
    for option in value.type.options:
        if option.kinds & _SEQUENCES:
            need(key, _WHOLE, f"an index of {in_words(option.kinds & _SEQUENCES)}")
        if "object" in option.kinds:
            need(key, _TEXT, "a key of an object")
            found += map(option.field, names) if (names := _values(key.type)) else option.fields()
        if "array" in option.kinds:
            found += _items_at(option, _values(key.type))
        if "string" in option.kinds:
            found.append(TEXT)
    return either(found)


def _values(given: Type) -> list[Json]:
    """All that it can be, if that is a list of values."""
    if any(option.values is None for option in given.options):
        return []
    return [value for option in given.options for value in option.values or ()]


def _items_at(option: Option, places: Sequence[Json]) -> Iterator[Type]:
    length = option.leading()
    is_closed = option.places() == length or not option.item(length).options
    is_exact = is_closed and option.values is None and option.least() == length
    if not places or (min(map(int, places)) < 0 and not is_exact):
        yield from option.items()
    else:
        yield from (option.item(p % length if p < 0 else p) for p in map(int, places) if p >= -length)


def sliced(value: Operand, bounds: Sequence[Operand]) -> Type:
    need(value, _SEQUENCES, "a slice")
    for bound in bounds:
        need(bound, _WHOLE | _NULL, "a slice")
    return _sequence_like(value.type) if value.type.is_known else UNKNOWN


def _sequence_like(given: Type) -> Type:
    found = [list_of(given.items())] if "array" in given.kinds else []
    return either([*found, TEXT] if "string" in given.kinds else found)


def signed(operator: str, operand: Operand) -> Type:
    need(operand, NUMBERS, f"'{operator}'")
    if isinstance(operand.expr, Constant) and isinstance(number := operand.expr.value, int | float):
        return literal(-number if operator == "-" else number)
    return _number_like(operand.type)


def _number_like(*given: Type) -> Type:
    if not all(each.is_known for each in given):
        return UNKNOWN
    return NUMBER if any("fraction" in each.kinds for each in given) else INTEGER


def arithmetic(operator: Arithmetic, left: Operand, right: Operand) -> Type:
    fix = (
        "build text with + and str(), or in a template"
        if operator == "%" and "string" in left.type.kinds
        else ""
    )
    for operand in left, right:
        need(operand, NUMBERS | _SEQUENCES if operator in "+*" else NUMBERS, f"'{operator}'", fix)
    if not left.type.is_known or not right.type.is_known:
        return UNKNOWN
    found = []
    for one, other in product(sorted(left.type.kinds), sorted(right.type.kinds)):
        if {one, other} <= NUMBERS:
            is_whole = operator == "//" or (operator != "/" and one == other == "integer")
            found.append(INTEGER if is_whole else NUMBER)
        elif operator == "+" and one == other:
            found.append(
                TEXT if one == "string" else list_of(either([left.type.items(), right.type.items()]))
            )
        elif operator == "*" and "integer" in (one, other):
            found.append(_sequence_like(right.type if one == "integer" else left.type))
        else:
            raise _refuse_pair(left, right, one, other, "added" if operator == "+" else "multiplied")
    return either(found)


def order(left: Operand, right: Operand, user: str) -> None:
    """Refuse values that may have no order: that is for two numbers, texts or booleans, or lists of such."""
    for operand in left, right:
        need(operand, NUMBERS | _SEQUENCES | _BOOLEAN, user)
    pending = [(left, right)]
    for one, other in islice(pending, _STEPS):
        if not all(each.type.is_known and each.type.options for each in (one, other)):
            continue
        for first, second in product(sorted(one.type.kinds), sorted(other.type.kinds)):
            if not ({first, second} <= NUMBERS or (first == second and first in _SEQUENCES | _BOOLEAN)):
                if first == second == "object" and one.is_item:
                    fix = "order by fields alone, as in max([f.lines, f.path] for f in files)"
                    raise Mistake("TYPE_MISMATCH", f"{one} holds an object, and objects have no order", fix)
                raise _refuse_pair(one, other, first, second, "put in order")
        if lists := [each.type.only(_LIST).options for each in (one, other) if "array" in each.type.kinds]:
            for place in range(max(option.places() for options in lists for option in options)):
                a, b = (either(option.item(place) for option in options) for options in (lists[0], lists[-1]))
                pending.append((Operand(one.expr, a, is_item=True), Operand(other.expr, b, is_item=True)))


def contain(part: Operand, whole: Operand) -> None:
    need(whole, _ITERABLES, "'in'")
    if whole.type.is_known and "string" in whole.type.kinds:
        need(part, _TEXT, "looking in a string")
    elif whole.type.is_known and "object" in whole.type.kinds:
        _need_key(part, "looking in an object")


def _need_key(key: Operand, user: str) -> None:
    """None is never found, which is no mistake."""
    if key.type.is_known:
        need(key._replace(type=key.type.only(KINDS - _NULL)), _TEXT, user)


def call(function: FunctionName, given: Sequence[Operand], named: Mapping[str, Operand]) -> Type:
    """The parser has seen to the number of arguments, and to their names."""
    user, first = f"{function}()", given[0]
    match function:
        case "len":
            need(first, _ITERABLES, user)
            return INTEGER
        case "any" | "all":
            iterate(first, user)
            return BOOLEAN
        case "min" | "max":
            candidates = given if len(given) > 1 else [iterate(first, user)]
            for one, other in pairwise(candidates):
                order(one, other, user)
            every = candidates[0]._replace(type=either(each.type for each in candidates))
            order(every, every, user)
            return either(each.type for each in (*candidates, *named.values()))
        case "sorted":
            order(item := iterate(first, user), item, user)
            for reverse in named.values():
                need(reverse, _BOOLEAN, "`reverse`")
            return list_of(item.type)
        case "sum":
            return _sum([iterate(first, user), *given[1:], *named.values()])
        case "range":
            for bound in given:
                need(bound, _WHOLE, user)
            return list_of(INTEGER)
        case "abs":
            need(first, NUMBERS, user)
            return _number_like(first.type)
        case "round":
            need(first, NUMBERS, user)
            for digits in (*given[1:], *named.values()):
                need(digits, _WHOLE | _NULL, user)
                return _number_like(first.type)
            return INTEGER
        case "int" | "float":
            need(first, NUMBERS | _TEXT | _BOOLEAN, user)
            return INTEGER if function == "int" else NUMBER
        case "str" | "json":
            return TEXT
        case _:
            assert_never(function)


def _sum(terms: Sequence[Operand]) -> Type:
    """The items, and then what the sum starts from, if that is given."""
    if len(terms) > 1 and not terms[1].type.is_known:
        return UNKNOWN
    if len(terms) > 1 and terms[1].type.kinds == _LIST:
        need(terms[0], _LIST, "sum() of lists")
        return list_of(either(term.type.items() for term in terms))
    for term in terms:
        counting = "count with len([x for x in … if …])" if term.type.kinds == _BOOLEAN else ""
        need(term, NUMBERS, "sum()", counting)
    return _number_like(*(term.type for term in terms))


_TEXT_METHODS: dict[MethodName, tuple[Type, dict[str, frozenset[str]]]] = {
    "startswith": (BOOLEAN, {"prefix": _SEQUENCES}),
    "endswith": (BOOLEAN, {"suffix": _SEQUENCES}),
    "strip": (TEXT, {"chars": _TEXT | _NULL}),
    "lower": (TEXT, {}),
    "upper": (TEXT, {}),
    "split": (list_of(TEXT), {"sep": _TEXT | _NULL, "maxsplit": _WHOLE}),
    "splitlines": (list_of(TEXT), {"keepends": _BOOLEAN}),
    "join": (TEXT, {"texts": _ITERABLES}),
    "replace": (TEXT, {"old": _TEXT, "new": _TEXT, "count": _WHOLE}),
}
"""What each gives, and its parameters in order. A list among the arguments is one of texts."""


def method(name: MethodName, value: Operand, given: Sequence[Operand], named: Mapping[str, Operand]) -> Type:
    user = f"{name}()"
    if name in _TEXT_METHODS:
        need(value, _TEXT, user, "write separator.join(list)" if name == "join" else "")
        result, parameters = _TEXT_METHODS[name]
        for parameter, argument in (*zip(parameters, given, strict=False), *named.items()):
            need(argument, parameters[parameter], user)
            if "array" in parameters[parameter]:
                need(iterate(argument, user), _TEXT, user)
        return result
    need(value, _RECORD, user)
    if name != "get":
        return list_of(TEXT if name == "keys" else value.type.fields())
    _need_key(given[0], user)
    otherwise, names = given[1].type if len(given) > 1 else NULL, _values(given[0].type)
    found: list[Type] = []
    for option in value.type.options:
        found += map(option.field, names) if names else option.fields()
        if not names or not set(names) <= set(option.names("required")):
            found.append(otherwise)
    return either(found)
