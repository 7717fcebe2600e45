"""Whether a value can be what its receiver asks for: what an editor checks, for those who use none.

Types are compared as the JSON that they stand for, so two models with the same fields fit each other.
An unknown type fits everything.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from hyperchart._authoring.builders.constants import NoJsonForm
from hyperchart._authoring.builders.parts import is_constant, key_of
from hyperchart._authoring.builders.proxies import Bound, Fault, Pieces, Read, Ref, Template, Tree
from hyperchart._authoring.emit.json_schemas import schema_of
from hyperchart._usercode import conversion, pytypes
from hyperchart._usercode.pytypes import Annotation, Form, describe
from hyperchart._values import Json, to_text

_SCALARS = ("any", "bool", "int", "float", "str")
_PLAIN = (Any, type(None), bool, int, float, str)
_WIDER = {("bool", "int"), ("bool", "float"), ("int", "float")}


class TypeMismatch(NamedTuple):
    reason: str
    certain: bool = True
    """False if only some values of the type would be refused."""
    nominal: bool = False
    """True if open schemas would let it pass, as they do any record that merely lacks a field."""


def not_text(read: Read) -> Fault | None:
    annotation = read.follow().annotation
    if all(form.kind in _SCALARS for form in pytypes.forms(annotation)):
        return None
    message = f"{read} is {describe(annotation)}, which cannot go into text as it is"
    return Fault("NOT_TEXT", message, "wrap it in hc.json()")


def type_of(tree: Tree) -> Annotation:
    """As much of a value's type as its refs say."""
    if isinstance(tree, Read):
        return tree.follow().annotation
    if isinstance(tree, Bound):
        return tree.model
    return str if isinstance(tree, Pieces) else Any if isinstance(tree, list | dict) else type(tree)


def type_of_given(value: object) -> Annotation:
    """The type that an editor sees in a value as it was written, with its models, lists and dicts."""
    if isinstance(value, Ref | Template):
        return type_of(value._hyperchart)
    if not isinstance(value, list | tuple | Mapping):
        return type(value)
    types = [type_of_given(item) for item in (value.values() if isinstance(value, Mapping) else value)]
    if all(each in _PLAIN for each in types):
        return Any
    if not isinstance(value, Mapping):
        return pytypes.list_of(pytypes.union(types))
    record: Any = TypedDict
    return record("Output", dict(zip(map(key_of, value), types, strict=True)))


class AssignabilityCheck:
    """Remembers its answers, since a generated chart asks the same question thousands of times."""

    def __init__(self) -> None:
        self._records: dict[tuple[type, type], TypeMismatch | None] = {}
        self._schemas: dict[int, tuple[Annotation, Json]] = {}

    def value(self, tree: Tree, wanted: Annotation) -> TypeMismatch | None:
        if wanted is Any or type(tree) is wanted:
            return None
        if is_constant(tree):
            return self._constant(tree, wanted)
        if not isinstance(tree, list | dict):
            return self.types(type_of(tree), wanted)
        return _best(self._container(tree, form, wanted) for form in pytypes.forms(wanted))

    def _constant(self, value: Json, wanted: Annotation) -> TypeMismatch | None:
        from hyperchart._chart.schemas import CompiledSchema, mismatch, schema_fault

        if id(wanted) not in self._schemas:
            try:
                # A validator may take more than its schema shows.
                schema = None if pytypes.validators(wanted) else CompiledSchema(schema_of(wanted))
            except NoJsonForm:
                schema = None
            self._schemas[id(wanted)] = wanted, None if schema is None or schema_fault(schema) else schema
        why = mismatch(self._schemas[id(wanted)][1], value)
        if why and not to_text(value).isascii():
            # In a JSON Schema's pattern, but not in Pydantic's, a letter is an ASCII one.
            with suppress(conversion.Unconvertible):
                conversion.reader_for(wanted)(value)
                return None
        return TypeMismatch(why) if why else None

    def _container(
        self, tree: list[Tree] | dict[str, Tree], form: Form, wanted: Annotation
    ) -> TypeMismatch | None:
        if form.kind == "any":
            return None
        if form.kind == ("list" if isinstance(tree, list) else "mapping"):
            items = tree.values() if isinstance(tree, dict) else tree
            return _worst(self.value(item, form.of) for item in items)
        if form.kind != "record" or isinstance(tree, list):
            return TypeMismatch(f"a {type(tree).__name__} is not {describe(wanted)}")
        return _worst(
            _inside(field.key, self.value(tree[field.key], field.annotation))
            if field.key in tree
            else TypeMismatch(f"'{field.key}' is missing")
            for field in pytypes.fields(form.of).values()
            if field.required or field.key in tree
        )

    def types(self, found: Annotation, wanted: Annotation, depth: int = 0) -> TypeMismatch | None:
        # Only a recursive alias goes this deep.
        if found is wanted or found is Any or wanted is Any or depth > 3:
            return None
        plain = TypeMismatch(f"{describe(found)} is not {describe(wanted)}")
        choices = pytypes.forms(wanted)
        mismatches = [
            _best(self._form(form, choice, plain, depth) for choice in choices)
            for form in pytypes.forms(found)
        ]
        worst = _worst(mismatches)
        return worst and worst._replace(certain=all(each and each.certain for each in mismatches))

    def _form(self, found: Form, wanted: Form, plain: TypeMismatch, depth: int) -> TypeMismatch | None:
        kinds = found.kind, wanted.kind
        if "any" in kinds or kinds in _WIDER or kinds in (("record", "mapping"), ("mapping", "record")):
            return None
        if found.kind != wanted.kind:
            return TypeMismatch(plain.reason, kinds != ("float", "int"))
        if found.kind == "record":
            return self._record(found.of, wanted.of)
        if found.values is not None and wanted.values is not None and not found.values <= wanted.values:
            return TypeMismatch(plain.reason, found.values.isdisjoint(wanted.values))
        return self.types(found.of, wanted.of, depth + 1)

    def _record(self, found: type, wanted: type) -> TypeMismatch | None:
        if wanted in found.__mro__:
            return None
        if (found, wanted) not in self._records:
            # A record that holds itself is taken to fit while it is being compared.
            self._records[found, wanted] = None
            self._records[found, wanted] = self._fields(found, wanted)
        return self._records[found, wanted]

    def _fields(self, found: type, wanted: type) -> TypeMismatch | None:
        has = {field.key: field for field in pytypes.fields(found).values()}
        needs = pytypes.fields(wanted).values()
        for field in () if pytypes.allows_extra(found) else needs:
            if field.key not in has and field.required:
                return TypeMismatch(
                    f"{found.__name__} lacks the field '{field.key}' of {wanted.__name__}", nominal=True
                )
        shared = [field for field in needs if field.key in has]
        if has and needs and not shared:
            return TypeMismatch(f"{found.__name__} has none of the fields of {wanted.__name__}", nominal=True)
        return _worst(
            _inside(field.key, self.types(has[field.key].annotation, field.annotation)) for field in shared
        )


def _inside(key: str, mismatch: TypeMismatch | None) -> TypeMismatch | None:
    return mismatch and mismatch._replace(reason=f"{key}: {mismatch.reason}")


def _worst(mismatches: Iterable[TypeMismatch | None]) -> TypeMismatch | None:
    """Where everything must fit."""
    return max(filter(None, mismatches), key=lambda mismatch: mismatch.certain, default=None)


def _best(mismatches: Iterable[TypeMismatch | None]) -> TypeMismatch | None:
    """Where one alternative is enough."""
    return min(mismatches, key=lambda mismatch: -1 if mismatch is None else mismatch.certain, default=None)
