"""The type of an expression, from the types of the refs in it.

Every part is looked at, also one that a run would skip, so dominance holds for every ref. After a mistake
the type is unknown, so that no other follows from it.

A lone ref whose path is an argument, as in `result('plan', 'owner.name')`, is refused only if it can never
be read. Any other read of a field is refused if what it reads from may be no object.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, assert_never

from msgspec import structs

from hyperchart._chart.expressions import (
    Binary,
    Call,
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
from hyperchart._chart.refs import ARTIFACT_SELECTORS
from hyperchart._compiler import operations, types
from hyperchart._compiler.context import CheckContext, shortened
from hyperchart._compiler.equality import never_equal
from hyperchart._compiler.narrowing import (
    FALSY,
    TRUTHY,
    Known,
    assume,
    field_name,
    is_plain,
    narrow,
    origin,
    without,
)
from hyperchart._compiler.operations import Mistake, Operand
from hyperchart._compiler.reads import Reads, RefPosition, reading
from hyperchart._compiler.types import BOOLEAN, TEXT, UNKNOWN, Type, either, list_of

_WARNINGS = ("NEVER_EQUAL", "UNDECLARED_FIELD")


class _Place(NamedTuple):
    """Where a part of an expression stands."""

    site: RefPosition
    known: Known
    variables: Mapping[str, Type] = {}
    is_strict: bool = True
    is_quiet: bool = False

    def assuming(self, condition: Expr, holds: bool) -> "_Place":
        return self._replace(known=assume(self.known, condition, holds))


class Inference:
    def __init__(self, context: CheckContext, reads: Reads) -> None:
        self._context = context
        self._reads = reads

    def type_of(self, expr: Expr, site: RefPosition, *, may_select: bool = False) -> Type:
        """What all of one `${{ }}` gives. With `may_select`, it may be a selection from an artifact."""
        if isinstance(expr, Ref):
            is_strict = bool(expr.dotted) or expr.default is not None
            return self._ref(expr, _Place(site, site.known, {}, is_strict), may_select=may_select)
        return self._infer(expr, _Place(site, site.known))

    def check_condition(self, condition: Expr, site: RefPosition) -> None:
        place = _Place(site, site.known)
        given = self._infer(condition, place)
        if given.is_known and (wrong := given.kinds - {"boolean"}):
            why = f"a condition is True or False, and {Operand(condition, given).said_to_be(wrong)}"
            self._report(Mistake("NOT_A_CONDITION", why, _as_condition(condition, given)), condition, place)

    def _report(self, mistake: Mistake, expr: Expr, place: _Place) -> None:
        if not place.is_quiet:
            report = self._context.warn if mistake.code in _WARNINGS else self._context.error
            message = f"{reading(expr, place.site)}, but {mistake.why}"
            report(mistake.code, place.site.node, expr.at, message, mistake.fix)

    def _infer(self, expr: Expr, place: _Place) -> Type:
        if isinstance(expr, Ref):
            return self._ref(expr, place)
        if isinstance(expr, Constant):
            return types.literal(expr.value)
        try:
            given = self._combine(expr, place)
        except Mistake as mistake:
            self._report(mistake, expr, place)
            return UNKNOWN
        if place.known and not (found := origin(expr))[1]:
            return narrow(given, place.known.get(found[0]))
        return given

    def _operand(self, expr: Expr, place: _Place) -> Operand:
        return Operand(expr, self._infer(expr, place))

    def _combine(self, expr: Expr, place: _Place) -> Type:
        match expr:
            case Ref() | Constant():
                return self._infer(expr, place)
            case Variable():
                return place.variables.get(expr.name, UNKNOWN)
            case ListOf():
                return types.sequence([self._infer(item, place) for item in expr.items])
            case DictOf():
                return self._dict(expr, place)
            case Index():
                value = self._operand(expr.value, place)
                if (name := field_name(expr.key)) is not None:
                    return self._field(value, name, expr, place)
                return operations.indexed(value, self._operand(expr.key, place))
            case Slice():
                bounds = [self._operand(each, place) for each in (expr.start, expr.stop, expr.step) if each]
                return operations.sliced(self._operand(expr.value, place), bounds)
            case Unary():
                operand = self._operand(expr.operand, place)
                return BOOLEAN if expr.operator == "not" else operations.signed(expr.operator, operand)
            case Binary():
                left, right = self._operand(expr.left, place), self._operand(expr.right, place)
                return operations.arithmetic(expr.operator, left, right)
            case Logic():
                return self._logic(expr, place)
            case Compare():
                return self._compare(expr, place)
            case IfElse():
                condition = self._infer(expr.condition, place)
                then = self._infer(expr.then, place.assuming(expr.condition, True))
                otherwise = self._infer(expr.otherwise, place.assuming(expr.condition, False))
                ways = (TRUTHY, then), (FALSY, otherwise)
                return either(given for outcome, given in ways if outcome.of(condition).options)
            case Comprehension():
                return self._comprehension(expr, place)
            case Call():
                return operations.call(expr.function, *self._arguments(expr, place))
            case Method():
                return operations.method(
                    expr.name, self._operand(expr.value, place), *self._arguments(expr, place)
                )
            case _:
                assert_never(expr)

    def _arguments(self, expr: Call | Method, place: _Place) -> tuple[list[Operand], dict[str, Operand]]:
        given = [self._operand(each, place) for each in expr.arguments]
        return given, {name: self._operand(each, place) for name, each in expr.keywords}

    def _ref(self, ref: Ref, place: _Place, *, may_select: bool = False) -> Type:
        given = self._reads.source_of(ref, place.site)
        if place.is_strict:
            given = given.with_default()
        keys = (ref.target, *ref.path) if ref.selector == "arg" and ref.target is not None else ref.path
        if place.known and is_plain(ref):
            given = narrow(given, place.known.get(origin(ref)[0]))
        try:
            for depth, key in enumerate(keys):
                start = _start_of(ref, len(keys) - depth) if place.is_strict else ref
                given = self._field(Operand(start, given), key, ref, place)
        except Mistake as mistake:
            self._report(mistake, ref, place)
            given = UNKNOWN
        if ref.selector == "join_result_of":
            given = list_of(given)
        if ref.default is not None:
            given = either([given, self._infer(ref.default, place)])
        if ref.selector in ARTIFACT_SELECTORS and ref.path and (ref.as_json or not may_select):
            why = "no file is opened to work out text, conditions, messages or inputs"
            fix = "let it stand alone in env, reads or a function's args, or put the field in a reply"
            self._report(Mistake("MISPLACED_SELECT", why, fix), ref, place)
            return UNKNOWN
        if ref.as_json:
            return TEXT
        return narrow(given, place.known.get(origin(ref)[0])) if place.known and not is_plain(ref) else given

    def _field(self, value: Operand, key: str, expr: Expr, place: _Place) -> Type:
        given = value.type
        field, names = given.field(key), given.field_names
        if given.options and not field.options:
            if "object" in given.kinds:
                fix = self._context.suggest(key, names, "declare it")
                raise Mistake("NO_SUCH_FIELD", f"there is no field {key!r}", fix)
            raise Mistake("NO_SUCH_FIELD", f"{given} has no field {key!r}", _without_field(given, key))
        if key not in names and (close := self._context.nearest(key, names)):
            why = f"the field {key!r} is not declared"
            self._report(Mistake("UNDECLARED_FIELD", why, f"did you mean {close!r}?"), expr, place)
        if not place.is_strict:
            return field
        operations.need(value, frozenset({"object"}), "reading a field")
        is_narrowed = any(name == key for option in given.options for name, _ in option.narrowed)
        return field if is_narrowed else field.with_default()

    def _dict(self, expr: DictOf, place: _Place) -> Type:
        entries = [(self._operand(key, place), self._infer(value, place)) for key, value in expr.entries]
        for key, _ in entries:
            operations.need(key, frozenset({"string"}), "a key")
        names = [name for key, _ in expr.entries if (name := field_name(key)) is not None]
        if len(names) < len(entries):
            return types.record_of(either(value for _, value in entries))
        return types.record({name: value for name, (_, value) in zip(names, entries, strict=True)})

    def _logic(self, expr: Logic, place: _Place) -> Type:
        goes_on = expr.operator == "and"
        deciding = FALSY if goes_on else TRUTHY
        found, is_reached = [], True
        for operand in expr.operands[:-1]:
            given = self._infer(operand, place)
            if is_reached:
                found.append(deciding.of(given))
                is_reached = bool((~deciding).of(given).options)
            place = place.assuming(operand, goes_on)
        last = self._infer(expr.operands[-1], place)
        return either([*found, last] if is_reached else found)

    def _compare(self, expr: Compare, place: _Place) -> Type:
        operands = [self._operand(each, place) for each in (expr.first, *(each for _, each in expr.rest))]
        for left, (operator, _), right in zip(operands, expr.rest, operands[1:], strict=False):
            if operator in ("in", "not in"):
                operations.contain(left, right)
                self._equality(expr, left, self._members(right, place), place)
            elif operator in ("==", "!="):
                self._equality(expr, left, [self._declared(right, place)], place)
            elif operator not in ("is", "is not"):
                operations.order(left, right, f"'{operator}'")
        return BOOLEAN

    def _declared(self, operand: Operand, place: _Place) -> Operand:
        """With the type that its schema gives. It is no mistake to test again what is known by now."""
        if not place.known or place.is_quiet:
            return operand
        return self._operand(operand.expr, place._replace(known={}, is_strict=False, is_quiet=True))

    def _members(self, whole: Operand, place: _Place) -> list[Operand]:
        given = self._declared(whole, place).type
        if isinstance(whole.expr, ListOf) and given.is_known and given.options:
            return [Operand(item, given.options[0].item(at)) for at, item in enumerate(whole.expr.items)]
        return [Operand(whole.expr, given.items(), is_item=True)] if given.kinds <= {"array", "null"} else []

    def _equality(self, expr: Compare, left: Operand, others: Sequence[Operand], place: _Place) -> None:
        left = self._declared(left, place)
        mistakes = [mistake for other in others if (mistake := never_equal(left, other))]
        # In a list, one value of another type may be meant. One that an enum lacks is not.
        for mistake in mistakes:
            if len(mistakes) == len(others) or mistake.code == "NOT_IN_ENUM":
                return self._report(mistake, expr, place)
        return None

    def _comprehension(self, expr: Comprehension, place: _Place) -> Type:
        for clause in expr.clauses:
            names = (clause.target,) if isinstance(clause.target, str) else clause.target
            try:
                item = operations.iterate(self._operand(clause.over, place), "'for'")
                bound = [item.type] if isinstance(clause.target, str) else operations.unpack(item, len(names))
            except Mistake as mistake:
                self._report(mistake, expr, place)
                bound = [UNKNOWN] * len(names)
            for name, given in zip(names, bound, strict=True):
                variables = {**place.variables, name: given}
                place = place._replace(known=without(place.known, name), variables=variables)
            for condition in clause.conditions:
                self._infer(condition, place)
                place = place.assuming(condition, True)
        element = self._infer(expr.element, place)
        if expr.key is None:
            return list_of(element)
        operations.need(self._operand(expr.key, place), frozenset({"string"}), "a key")
        return types.record_of(element)


def _start_of(ref: Ref, steps: int) -> Expr:
    """The ref without the last steps of its path."""
    path = ref.path[: max(len(ref.path) - steps, 0)]
    return structs.replace(ref, path=path, dotted=max(ref.dotted - steps, 0), as_json=False)


def _without_field(given: Type, key: str) -> str:
    if key in ("length", "size") and given.kinds & {"array", "string"}:
        return "use len()"
    if key in given.items().field_names:
        return f"read it from each item, as in [x[{key!r}] for x in …]"
    return "read the value whole"


def _as_condition(condition: Expr, given: Type) -> str:
    text, kinds = shortened(condition), given.kinds
    if isinstance(condition, Logic):
        return "`and` and `or` give one of their operands, so make each a comparison, such as x is not None"
    if "boolean" in kinds:
        return f"write {text} == True"
    if "null" in kinds:
        return f"write a comparison, such as {text} is not None"
    return f"write a comparison, such as {text if kinds <= types.NUMBERS else f'len({text})'} > 0"
