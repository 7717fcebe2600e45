"""The Python type of an expression, as far as the document needs it.

It is what turns an attribute into its JSON key, and what a function's parameter is held against. Whether
the operands suit an operator is for the compiler to say, from the schemas. When in doubt, the type is `Any`.
"""

import datetime
import decimal
import types
from collections.abc import Iterable, Set
from typing import Any, get_args

from typing_extensions import TypedDict

from hyperchart._authoring.builders.proxies import Fault, Operation, Read, Step, Tree
from hyperchart._authoring.emit import assignability
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation, list_of, union

_FIXED: dict[str, Annotation] = {
    **dict.fromkeys(("not", "any", "all", "startswith", "endswith"), bool),
    **dict.fromkeys(("len", "int"), int),
    **dict.fromkeys(("float", "/"), float),
    **dict.fromkeys(("str", "json", "strip", "lower", "upper", "join", "replace"), str),
    **dict.fromkeys(("split", "splitlines", "keys"), list[str]),
    "range": list[int],
}


def type_of(tree: Tree) -> Annotation:
    """Lists and dicts keep the types of what they hold, which an expression may take out again."""
    if isinstance(tree, list):
        return list_of(union(map(type_of, tree)))
    if isinstance(tree, dict) and tree:
        record: Any = TypedDict
        return record("dict", {key: type_of(item) for key, item in tree.items()})
    return assignability.type_of(tree)


def element_of(annotation: Annotation) -> Annotation:
    """What a loop over the value gives."""
    forms = [form for form in pytypes.forms(annotation) if form.kind != "null"]
    return union(
        form.of if form.kind == "list" else str if form.kind in ("str", "mapping", "record") else Any
        for form in forms
    )


def result_of(operation: Operation) -> Annotation:
    kind, name, operands = operation.kind, operation.name, operation.operands
    if kind == "compare" or name in _FIXED:
        return _FIXED.get(name, bool)
    first, *rest = found = [type_of(each) for each in operands]
    given = [type_of(each) for each in operation.keywords.values()]
    match kind, name:
        case ("literal", _) | ("default", _) | ("logic", "and"):
            return union(found)
        case "logic", _:
            return union([*map(_present, found[:-1]), found[-1]])
        case "if", _:
            # The condition may be what rules None out.
            return union(map(_present, rest))
        case "select", _:
            element = rest[1] if operands[1] is None else _present(rest[1])
            return list_of(element) if name == "list" else types.GenericAlias(dict, (str, element))
        case "flatten", _:
            return list_of(element_of(element_of(first)))
        case "slice", _:
            return str if _kinds(first) == {"str"} else _list_like([first])
        case "index", _:
            return _values_of(first)
        case _, "get":
            return union([_got(operands[0], operands[1:2]), *(rest[1:] or [type(None)])])
        case _, "values":
            return list_of(_values_of(first))
        case _, "sorted":
            return list_of(element_of(first))
        case _, "min" | "max":
            return union([*(found if rest else [element_of(first)]), *given])
        case _, "sum":
            return _arithmetic("+", [element_of(first), *rest, *given])
        case _, "round" if not rest and not given:
            return int
    return _arithmetic(name, found)


def _kinds(*annotations: Annotation) -> set[str]:
    return {form.kind for each in annotations for form in pytypes.forms(each) if form.kind != "null"}


def _present(annotation: Annotation) -> Annotation:
    members = [each for each in pytypes.members(annotation) if each is not type(None)]
    return union(members) if members else annotation


def _list_like(annotations: Iterable[Annotation]) -> Annotation:
    lists = [each for each in annotations if _kinds(each) != {"int"}]
    return list_of(union(map(element_of, lists))) if _kinds(*lists) == {"list"} else Any


def _arithmetic(operator: str, operands: list[Annotation]) -> Annotation:
    kinds = _kinds(*operands)
    if kinds and kinds <= {"int", "float"}:
        return float if "float" in kinds else int
    if kinds == {"str"} or (operator == "*" and kinds == {"str", "int"}):
        return str
    return _list_like(operands)


def _values_of(annotation: Annotation) -> Annotation:
    found: list[Annotation] = []
    for form in pytypes.forms(_present(annotation)):
        if form.kind == "record":
            found += [field.annotation for field in pytypes.fields(form.of).values()]
        else:
            found.append(str if form.kind == "str" else form.of)
    return union(found)


def _got(value: Tree, key: tuple[Tree, ...]) -> Annotation:
    match value, key:
        case Read(), [str(name)]:
            whole = Read(value.source, value.site, root=lambda: type_of(value), steps=(Step(name),))
            return whole.follow().annotation
    return _values_of(type_of(value))


_AS_TEXT = (datetime.datetime, datetime.time, datetime.timedelta, decimal.Decimal)
_ARITHMETIC = ("+", "-", "*", "/", "//", "%")
_ORDER = ("<", "<=", ">", ">=")


def not_calculable(operator: str, annotation: Annotation) -> Fault | None:
    """Whether the operator would do something else to the type's JSON than Python does to the type."""
    for member in pytypes.members(annotation):
        cls = pytypes.origin_of(member) or member
        if not isinstance(cls, type):
            continue
        if operator in ("min", "max", "sum", "sorted", *_ORDER) and _is_sequence(operator, cls, member):
            if fault := not_calculable("<", element_of(member)):
                return fault
        elif operator in ("min", "max", "sorted") and _has_number_keys(member):
            message = f"a dict's keys are text in a chart, so {operator} would put '10' before '9'"
            return Fault("TYPE_MISMATCH", message, "order hc.select(the_dict, lambda key: hc.int(key))")
        elif issubclass(cls, _AS_TEXT) and operator in (*_ARITHMETIC, *_ORDER, "==", "!=", "min", "max"):
            return _changed(operator, cls, "text", "use a number, such as cents or seconds")
        elif issubclass(cls, Set) and operator in ("-", *_ORDER, "==", "!=", "&", "|"):
            return _changed(operator, cls, "a list", "use hc.select() with hc.is_in()")
        elif issubclass(cls, dict) and operator == "|":
            message = "| stands for `or`, so it would not merge the dicts"
            return Fault(
                "TYPE_MISMATCH", message, "merge them in a function; if `or` is meant, write hc.or_()"
            )
    return None


def _is_sequence(operator: str, cls: type, member: Annotation) -> bool:
    """Whether it is its elements that are put in order. Between sets, `<` asks something else."""
    return _kinds(member) == {"list"} and not (operator in _ORDER and issubclass(cls, Set))


def _has_number_keys(member: Annotation) -> bool:
    return _kinds(member) == {"mapping"} and any(key in (int, float) for key in get_args(member)[:1])


def _changed(operator: str, cls: type, form: str, fix: str) -> Fault:
    message = f"a {cls.__name__} is {form} in a chart, so {operator} would not do to it what Python does"
    return Fault("TYPE_MISMATCH", message, f"{fix}, or work it out in a function")
