"""The objects that builders return, and the forms in which they keep what they were given.

A part holds the fields of its place in a chart document. They are plain JSON, other parts, or one of
the wrappers here for what cannot be written until the whole chart is known. Builders copy what they are
given, and refuse at once whatever would lose its meaning on the way into a document.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from msgspec import UNSET, Struct

from hyperchart._authoring.builders import constants
from hyperchart._authoring.builders.constants import NoJsonForm
from hyperchart._authoring.builders.locations import Location, here, refuse
from hyperchart._authoring.builders.proxies import (
    MARKER,
    Bound,
    Fault,
    Later,
    Pieces,
    Proxy,
    Read,
    Ref,
    Template,
    Tree,
    unknown,
)
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation
from hyperchart._values import Json, digest, leaves, to_text

ABSENT: Any = UNSET
"""The default of an option, whatever its type."""

_P = TypeVar("_P", bound="Part")


class Part:
    """A piece of a chart, as a builder returns it."""

    def __init__(self, **fields: Any) -> None:
        self._site = here()
        self._fields = {name: value for name, value in fields.items() if value is not ABSENT}
        self._faults: tuple[Fault, ...] = ()

    def __repr__(self) -> str:
        return f"<hyperchart.{type(self).__name__} {self._fields.get('kind', '')}".rstrip() + ">"


class Value(Struct, frozen=True, eq=False):
    """A place where a ref keeps its type."""

    tree: Tree
    wanted: Later = unknown
    subject: str = ""
    """What must have the wanted type, for messages."""
    in_document: bool = False
    """Whether the document has that type's schema, so that the compiler finds a plain conflict itself."""


class Schema(Struct, frozen=True, eq=False):
    annotation: Later
    site: Location
    key: str = ""
    """The name under which the site's file offers the type, in case no variable holds it."""


def given(value: object) -> bool:
    return value is not ABSENT and value is not None


def wrong(name: str, value: object, wanted: str) -> NoReturn:
    if isinstance(value, Proxy):
        _refuse_proxy(name)
    found = f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"
    refuse("INVALID_PART", f"{name} is {repr(value) if isinstance(value, Part) else found}", f"give {wanted}")


def _refuse_proxy(name: str) -> NoReturn:
    fix = "give a constant; a value that is known only at run time goes in a template, 'env' or an argument"
    refuse("REF_NOT_ALLOWED", f"{name} is fixed when the chart is built, so it cannot be a ref", fix)


def clean(text: str) -> str:
    if MARKER in text:
        message = "this text was made from the repr of a ref, so it would never hold the value"
        refuse("REF_MISUSED", message, 'write hc.t("... {name}", name=ref)')
    return text


def tree_of(value: Any, depth: int = 0) -> Tree:
    if type(value) is str:
        return clean(value)
    if isinstance(value, Ref | Template):
        return value._hyperchart
    if isinstance(value, Part):
        fix = "read a state with hc.result(), or an artifact with hc.artifact_of(); an actor is no value"
        refuse("INVALID_VALUE", f"{value!r} is a part of the chart, not a value", fix)
    try:
        constants.check_depth(depth)
        if isinstance(value, list | tuple):
            return [tree_of(item, depth + 1) for item in value]
        if isinstance(value, Mapping):
            found = {key_of(key): tree_of(item, depth + 1) for key, item in value.items()}
            if len(found) < len(value):
                raise NoJsonForm("has two keys that are the same once they are text")
            return found
        if is_t_string(value):
            fix = 'write hc.t(t"...")'
            refuse("INVALID_VALUE", "a t-string is not a template until hc.t() has read it", fix)
        if pytypes.is_record(type(value)) and _holds_proxy(value, depth):
            fields = pytypes.fields(type(value)).values()
            return {field.key: tree_of(getattr(value, field.name), depth + 1) for field in fields}
        converted = constants.to_json(value, depth)
    except NoJsonForm as error:
        refuse("INVALID_VALUE", f"the value {error}", "a chart holds only what JSON can")
    return tree_of(converted, depth + 1) if isinstance(converted, str | list | dict) else converted


def is_t_string(value: object) -> bool:
    return hasattr(type(value), "interpolations") or "interpolations" in getattr(value, "__dict__", ())


def _holds_proxy(value: Any, depth: int) -> bool:
    constants.check_depth(depth)
    items: Iterable[object]
    if pytypes.is_record(type(value)):
        items = [getattr(value, name, None) for name in pytypes.fields(type(value))]
    elif isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
    else:
        return isinstance(value, Proxy)
    return any(_holds_proxy(item, depth + 1) for item in items)


def is_constant(tree: Tree) -> bool:
    return not any(isinstance(leaf, Read | Pieces | Bound) for leaf in leaves(tree))


def key_of(key: object) -> str:
    return clean(key) if type(key) is str else constants.key_of(static("a key", key))


def static(name: str, value: object) -> Json:
    """An option that is never expanded. The parser judges its type, along with everything else."""
    if not given(value):
        return ABSENT
    if not is_constant(tree := tree_of(value)):
        _refuse_proxy(name)
    return tree


def setting(value: object) -> Any:
    """An option that is a constant, or is worked out when its state is entered."""
    if not given(value):
        return ABSENT
    return Value(tree_of(value))


def text_of(value: object) -> Any:
    """A place that always holds text."""
    if not given(value):
        return ABSENT
    tree = tree_of(value)
    if isinstance(tree, Pieces):
        return tree
    return Pieces((tree if isinstance(tree, Read) else scalar_text(tree),))


def scalar_text(tree: Tree) -> str:
    if not isinstance(tree, str | int | float):
        found = "None" if tree is None else "a list" if isinstance(tree, list) else "a record"
        refuse("NOT_TEXT", f"{found} cannot go into text as it is", "wrap it in hc.json()")
    return tree if isinstance(tree, str) else to_text(tree)


def table(name: str, entries: Any, convert: Callable[[str, Any], object]) -> Any:
    """A mapping from names, each value made by `convert(what it is called in messages, value)`."""
    if not given(entries):
        return ABSENT
    if not isinstance(entries, Mapping):
        wrong(f"'{name}'", entries, "a dict")
    keys = map(key_of, entries)
    return {
        key: convert(f"'{key}' in '{name}'", item) for key, item in zip(keys, entries.values(), strict=True)
    }


def listed(name: str, items: Any) -> list[Any]:
    if isinstance(items, str | Proxy) or not isinstance(items, Iterable):
        wrong(f"'{name}'", items, "a list")
    return list(items)


def part_of(name: str, value: object, kind: type[_P], wanted: str) -> _P:
    if not isinstance(value, kind):
        wrong(name, value, wanted)
    return value


def built(name: str, value: Any, kind: type[Part], builder: Callable[..., Part]) -> Any:
    """A part, or a dict of its builder's arguments, as a document would have it."""
    if not given(value):
        return ABSENT
    if not isinstance(value, Mapping):
        return part_of(name, value, kind, f"hc.{builder.__name__}(...) or a dict")
    try:
        inspect.signature(builder).bind(**value)
    except TypeError as error:
        refuse("INVALID_PART", f"{name}: {error}", f"give the keywords of hc.{builder.__name__}()")
    return builder(**value)


def schema_of(annotation: Annotation) -> Any:
    """A type; or a dict, which is JSON Schema already."""
    if annotation is ABSENT:
        return ABSENT
    if isinstance(annotation, Mapping):
        return static("a schema", annotation)
    if isinstance(annotation, Proxy | Part | str) or pytypes.is_record(type(annotation)):
        wrong("a schema", annotation, "a type, such as a model class or list[str]")
    site = here()
    if isinstance(annotation, type) and site.file.namespace.get(annotation.__name__) is annotation:
        return Schema(lambda: annotation, site)
    return offered(pytypes.unqualified(repr(annotation)), lambda: annotation, site)


def offered(label: str, annotation: Later, site: Location, *, same: bool = True) -> Schema:
    """Let a process that only imports the site's file find this type again, should it be a contract.

    Types that look alike are numbered. With `same`, one that is already offered keeps its number.
    """
    known, stem = site.file.unnamed_types, f"#{digest(label)}"
    counts = site.file.unnamed_counts
    key = f"{stem}.{counts.get(stem, 0)}"
    if not (same and key in known and known[key]() == annotation()):
        counts[stem] = counts.get(stem, 0) + 1
        key = f"{stem}.{counts[stem]}"
        known[key] = annotation
    return Schema(annotation, site, key)


def annotation_in(schema: object, absent: Annotation = None) -> Annotation:
    """The type that a field made by `schema_of` stands for."""
    return schema.annotation() if isinstance(schema, Schema) else Any if given(schema) else absent
