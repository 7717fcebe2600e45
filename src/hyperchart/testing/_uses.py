"""What an expression does with the values that it reads: the type that each must have, and its limits.

This only guides the making-up of data. Whether a value takes a branch is always left to the evaluator.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from msgspec import UNSET

from hyperchart._chart import expressions as tree
from hyperchart._chart.expressions import Expr, Ref
from hyperchart._chart.schemas import EACH
from hyperchart._errors import HyperchartError
from hyperchart._machine.calculation import Read, Unknown, calculate
from hyperchart._values import Json, leaves

Holder: TypeAlias = tuple[Any, ...]
"""Something that holds a value: its kind, then the node and names that tell which one."""

_KINDS = {str: "string", dict: "object", list: "array", int: "integer", float: "number", bool: "boolean"}
_OF_LISTS = {"sum": "integer", "min": "integer", "max": "integer", "any": "boolean", "all": "boolean"}
_GIVES = {"len": "integer", "int": "integer", "float": "number", "str": "string", "json": "string"}


class Place(NamedTuple):
    holder: Holder
    path: tuple[str, ...] = ()

    def at(self, *keys: str) -> "Place":
        return Place(self.holder, (*self.path, *keys))


class Use(NamedTuple):
    place: Place
    kind: str | None = None
    """The type that it most likely has."""
    against: tuple[Json, ...] | None = None
    """The constants that it is compared with, if nothing else is done with it."""
    example: Json = UNSET
    """Text that the expression can take apart, where most text would fail."""
    size: int = 0
    """How many items it must have."""


def kind_of(value: Json) -> str:
    return _KINDS.get(type(value), "null")


def constant(expr: Expr, read: Read) -> Json:
    """Its value if that is the same in every run, or else `UNSET`."""
    bound = {name for part in tree.walk(expr) for name in _bound_by(part)}
    if any(isinstance(part, tree.Variable) and part.name not in bound for part in tree.walk(expr)):
        return UNSET
    try:
        return calculate(expr, read)
    except (Unknown, HyperchartError, KeyError):  # A name may be bound both inside it and around it.
        return UNSET


def _bound_by(expr: Expr) -> Iterator[str]:
    for clause in expr.clauses if isinstance(expr, tree.Comprehension) else ():
        yield from [clause.target] if isinstance(clause.target, str) else clause.target


def atoms(condition: Expr) -> Iterator[Expr]:
    """The tests that `and`, `or`, `not` and chained comparisons put together."""
    match condition:
        case tree.Logic() | tree.Unary(operator="not") | tree.IfElse():
            for part in tree.children(condition):
                yield from atoms(part)
        case tree.Compare(rest=[_, _, *_]):
            yield from links(condition)
        case _:
            yield condition


def links(chain: tree.Compare) -> list[tree.Compare]:
    return [tree.Compare(left, (link,)) for left, link in zip(tree.children(chain), chain.rest, strict=False)]


def limits(atom: Expr, read: Read) -> tuple[Expr, tuple[Json, ...]] | None:
    """For a test such as `x < 3` or `x in ['a', 'b']`: `x`, and the only values at which the answer turns."""
    if not isinstance(atom, tree.Compare):
        return atom, ()
    sign, right = atom.rest[0]
    for subject, other in (atom.first, right), (right, atom.first):
        value = constant(other, read)
        if sign in ("in", "not in"):
            values = tuple(value) if other is right and isinstance(value, list | dict) else (UNSET,)
        else:
            values = (value,)
        allowed = (int, float) if sign[0] in "<>" else (int, float, str, bool, type(None))
        if all(type(each) in allowed for each in values):
            return subject, values
    return None


class UseFinder:
    def __init__(self, source: Callable[[Ref], Place | None], read: Read) -> None:
        self._source, self._read = source, read
        self._variables: dict[str, list[Place]] = {}
        self.uses: list[Use] = []

    def use(self, expr: Expr, kind: str | None = None, **more: Any) -> list[Place]:
        """Note that this is used as a `kind`, and give the places that its value may come from."""
        places = self.places(expr, kind)
        self.uses += [Use(place, kind, **more) for place in places]
        return places

    def places(self, expr: Expr, kind: str | None = None) -> list[Place]:
        match expr:
            case Ref():
                found = self.places(expr.default, kind) if expr.default else []
                if (source := self._source(expr)) is None:
                    return found
                found.append(source.at(*expr.path))
                if expr.selector == "join_result_of":
                    return [Place(("joined", found[-1]))]
                self.uses += [Use(place) for place in found if expr.as_json]
                return [] if expr.as_json else found
            case tree.Variable():
                return self._variables.get(expr.name, [])
            case tree.Index():
                return self._index(expr)
            case tree.Slice():
                for bound in tree.children(expr)[1:]:
                    self.use(bound, "integer")
                return self.use(expr.value, "array")
            case tree.Logic():
                kind = kind or self._kind(*expr.operands)
                return [place for each in expr.operands for place in self._operand(each, kind)]
            case tree.IfElse():
                self.use(expr.condition, "boolean", against=())
                return self.use(expr.then, kind) + self.use(expr.otherwise, kind)
            case tree.Unary(operator="not"):
                self.use(expr.operand, "boolean", against=())
            case tree.Unary():
                self.use(expr.operand, "integer")
            case tree.Binary():
                kind = (self._kind(expr) or kind) if expr.operator == "+" else None
                found = [p for each in tree.children(expr) for p in self.use(each, kind or "integer")]
                return found if kind == "array" else []
            case tree.Compare():
                for link in links(expr):
                    self._compare(link)
            case tree.Comprehension():
                return self._comprehension(expr)
            case tree.Call():
                return self._call(expr)
            case tree.Method():
                return self._method(expr, kind)
            case _:
                for part in tree.children(expr):
                    self.use(part)
        return []

    def _operand(self, expr: Expr, kind: str | None) -> list[Place]:
        return self.use(expr, kind, against=() if kind == "boolean" else None)

    def _kind(self, *exprs: Expr) -> str | None:
        """The type of the first of these whose type is plain to see."""
        for expr in exprs:
            if (value := constant(expr, self._read)) is not UNSET and value is not None:
                return kind_of(value)
            match expr:
                case Ref(selector="visit"):
                    return "integer"
                case tree.ListOf() | tree.Comprehension(key=None):
                    return "array"
                case tree.Call() if expr.function in _GIVES:
                    return _GIVES[expr.function]
                case tree.Binary() if kind := self._kind(expr.left, expr.right):
                    return kind
        return None

    def _index(self, expr: tree.Index) -> list[Place]:
        key = constant(expr.key, self._read)
        if isinstance(key, str):
            return [place.at(key) for place in self.places(expr.value, "object")]
        if type(key) is int:
            return [place.at(EACH) for place in self.use(expr.value, "array", size=max(key + 1, -key))]
        table = constant(expr.value, self._read)
        if isinstance(table, dict) and table:
            self.use(expr.key, "string", against=tuple(table), example=next(iter(table)))
            return []
        self.use(expr.key, "integer")
        return [place.at(EACH) for place in self.use(expr.value, "array")]

    def _compare(self, link: tree.Compare) -> None:
        left, (sign, right) = link.first, link.rest[0]
        if found := limits(link, self._read):
            kinds = [kind_of(value) for value in found[1] if value is not None]
            self.use(found[0], next(iter(kinds), None), against=found[1])
        elif sign in ("in", "not in"):
            kind = self._kind(left)
            self.use(left, "string")
            self.use(right, "string" if kind in ("string", None) else "array")
        else:
            kind = self._kind(left, right) or ("integer" if sign[0] in "<>" else None)
            self.use(left, kind)
            self.use(right, kind)

    def _comprehension(self, expr: tree.Comprehension, kind: str | None = None) -> list[Place]:
        outer, lists = self._variables, []
        for clause in expr.clauses:
            lists = self.use(clause.over, "array")
            names = [clause.target] if isinstance(clause.target, str) else clause.target
            steps = (EACH,) if isinstance(clause.target, str) else (EACH, EACH)
            self._variables = self._variables | {name: [each.at(*steps) for each in lists] for name in names}
            for condition in clause.conditions:
                self.use(condition, "boolean", against=())
        if expr.key:
            self.use(expr.key, "string")
        self._operand(expr.element, kind)
        self._variables = outer
        kept = isinstance(expr.element, tree.Variable) and expr.element.name == expr.clauses[-1].target
        return lists if kept and expr.key is None else []

    def _call(self, expr: tree.Call) -> list[Place]:
        name, given = expr.function, expr.arguments
        for _, value in expr.keywords:
            self.use(value)
        if name in _OF_LISTS and len(given) == 1:
            if isinstance(given[0], tree.Comprehension):
                self._comprehension(given[0], _OF_LISTS[name])
            else:
                self.uses += [Use(place.at(EACH), _OF_LISTS[name]) for place in self.use(given[0], "array")]
        elif name in ("len", "sorted"):
            found = self.use(given[0], "array")
            return found if name == "sorted" else []
        elif name in ("int", "float"):
            self.use(given[0], "integer", example="1")
        else:
            for each in given:
                self.use(each, None if name in ("str", "json") else "integer")
        return []

    def _method(self, expr: tree.Method, kind: str | None) -> list[Place]:
        name, given = expr.name, tree.children(expr)[1:]
        first = constant(given[0], self._read) if given else None
        if name == "get":
            found = [place for each in given[1:] for place in self.places(each, kind)]
            self.use(given[0], "string")
            records = self.places(expr.value, "object")
            return found + [place.at(first if isinstance(first, str) else EACH) for place in records]
        if name in ("keys", "values"):
            self.use(expr.value, "object")
            return []
        for each in given:
            for place in self.use(each, "array" if name == "join" else "string"):
                self.uses += [Use(place.at(EACH), "string")] if name == "join" else []
        if name in ("split", "splitlines"):
            between = "\n" if name == "splitlines" else first if isinstance(first, str) else " "
            self.use(expr.value, "string", example=between.join("1234"))
            return []
        found = self.use(expr.value, "string")
        return found if name in ("strip", "lower", "upper") else []


def literals(value: Json) -> Iterator[Json]:
    """The numbers and texts in a value."""
    return (leaf for leaf in leaves(value) if type(leaf) in (int, float, str))


def around(numbers: list[float]) -> list[float]:
    """Each number, and a whole and a broken one in each gap between them and at both ends."""
    points = sorted(set(numbers))
    found = [near for n in points for near in (n, int(n // 1) + 1, -int(-n // 1) - 1)]
    gaps = pairwise([points[0] - 1, *points, points[-1] + 1]) if points else ()
    middles = [low / 2 + high / 2 for low, high in gaps]
    return found + [n for n in middles if n % 1]
