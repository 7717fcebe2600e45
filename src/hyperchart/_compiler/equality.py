"""Comparisons that never fail and are never true, because the two sides have no value in common."""

from hyperchart._chart.hints import nearest
from hyperchart._compiler.operations import Mistake, Operand
from hyperchart._compiler.types import KINDS, NUMBERS, Type, in_words


def never_equal(left: Operand, right: Operand) -> Mistake | None:
    """A test for None is always in order. So is one between constants, unless text meets a number."""
    if not left.type.is_known or not right.type.is_known:
        return None
    one, other = (each.type.only(KINDS - {"null"}) for each in (left, right))
    if not one.options or not other.options:
        return None
    if any(a.meet(b).kinds for a in one.options for b in other.options):
        return None
    described = f"{left} is {in_words(one.kinds)} and {right} is {in_words(other.kinds)}"
    if {_family(one), _family(other)} == {NUMBERS, frozenset({"string"})}:
        fix = "convert one of them with int(), float() or str()"
        return Mistake("TYPE_MISMATCH", f"{described}, which are never equal", fix)
    for subject, allowed, value in (left, one, (right, other)), (right, other, (left, one)):
        if any(option.is_enum for option in allowed.options):
            return Mistake("NOT_IN_ENUM", f"{subject} is never {value[0]}", _suggestion(allowed, value[1]))
    if _family(one) & _family(other):
        return None
    fix = "compare values of one type; True is neither 1 nor 'true'"
    return Mistake("NEVER_EQUAL", f"{described}, which are never equal", fix)


def _family(given: Type) -> frozenset[str]:
    return given.kinds | NUMBERS if given.kinds & NUMBERS else given.kinds


def _suggestion(allowed: Type, wrong: Type) -> str:
    values = list(dict.fromkeys(repr(value) for each in allowed.options for value in each.values or ()))
    texts = [value for each in allowed.options for value in each.values or () if isinstance(value, str)]
    for value in wrong.options[0].values or ():
        if isinstance(value, str) and (close := nearest(value, texts)):
            return f"did you mean {close!r}?"
    shown = ", ".join(each if len(each) < 40 else f"{each[:36]}…" for each in values[:8])
    return f"use one of {shown}{', …' if len(values) > 8 else ''}, or add the value to the schema's enum"
