"""Builders that put refs together: `t` and `json` into text, and `bind` into a record."""

from __future__ import annotations

import dataclasses
import string
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

from msgspec import UNSET
from msgspec.structs import replace

from hyperchart._authoring.builders.locations import here, refuse
from hyperchart._authoring.builders.operators import apply
from hyperchart._authoring.builders.parts import clean, is_t_string, scalar_text, tree_of, wrong
from hyperchart._authoring.builders.proxies import Bound, Fault, Pieces, Proxy, Read, Ref, Template, Tree
from hyperchart._authoring.emit import assignability
from hyperchart._authoring.emit.json_schemas import default_from
from hyperchart._chart.hints import suggest
from hyperchart._usercode import pytypes
from hyperchart._values import to_text

T = TypeVar("T")
P = ParamSpec("P")

Text: TypeAlias = str | Template
"""Constant text, a ref to text, or a template."""


class TString(Protocol):
    """A `t"..."` literal of Python 3.14."""

    @property
    def strings(self) -> tuple[str, ...]: ...
    @property
    def interpolations(self) -> tuple[Any, ...]: ...


@overload
def t(text: str, /, **values: str | int | float | PurePath) -> Template: ...
@overload
def t(text: TString, /) -> Template: ...
def t(text: Any, /, **values: object) -> Template:
    """Text with a value in each `{name}`. Write `{{` for a brace."""
    if isinstance(text, str):
        return _joined(_placeholders(clean(text), values))
    if isinstance(text, Proxy) or values or not is_t_string(text):
        wrong("the text of hc.t()", text, "a string with its values as keywords, or a t-string alone")
    return _joined(_interpolations(text))


def _placeholders(text: str, values: dict[str, object]) -> Iterator[Tree]:
    try:
        found = list(string.Formatter().parse(text))
    except ValueError:
        refuse("INVALID_TEMPLATE", "a brace in the text has no partner", "write {{ or }} for a brace")
    for literal, name, layout, conversion in found:
        yield literal
        if name is None:
            continue
        if not name.isidentifier() or layout or conversion:
            fix = "put a bare name between braces and give its value as a keyword; write {{ for a brace"
            refuse("INVALID_TEMPLATE", f"the placeholder that begins {'{' + name!r} is no bare name", fix)
        if name not in values:
            fix = f"add {name}=..., or write {{{{{name}}}}} for the text itself"
            refuse("INVALID_TEMPLATE", f"the placeholder {{{name}}} is given no value", fix)
        yield tree_of(values[name])
    for name in sorted(values.keys() - {name for _, name, _, _ in found}):
        refuse("INVALID_TEMPLATE", f"the text has no placeholder {{{name}}}", f"add it, or remove {name}=")


def _interpolations(text: TString) -> Iterator[Tree]:
    for literal, slot in zip(text.strings, text.interpolations, strict=False):
        yield clean(literal)
        if slot.conversion or slot.format_spec:
            message = f"{{{slot.expression}}} has a conversion or a format"
            refuse("INVALID_TEMPLATE", message, "remove it, or format the value in a function")
        tree = tree_of(slot.value)
        # No editor sees the types inside a t-string.
        if isinstance(tree, Read) and (fault := assignability.not_text(tree)):
            refuse(*fault[:3])
        yield tree
    yield clean(text.strings[-1])


def _joined(trees: Iterable[Tree]) -> Template:
    parts: list[str | Read] = []
    run: list[str] = []
    for tree in trees:
        for part in tree.parts if isinstance(tree, Pieces) else (tree,):
            if isinstance(part, Read):
                parts += "".join(run), part
                run.clear()
            else:
                run.append(scalar_text(part))
    return Template(Pieces(tuple(part for part in (*parts, "".join(run)) if part != ""), here()))


def json(value: object, /) -> str:
    """The value as compact JSON text. It may be a ref, a constant, or a list or dict with refs in it."""
    tree = tree_of(value)
    if isinstance(tree, Read) and not tree.as_json:
        return cast(str, Ref(replace(tree, as_json=True)))
    parts = list(json_parts(tree))
    return "".join(parts) if all(isinstance(part, str) for part in parts) else _joined(parts)


def json_parts(tree: Tree) -> Iterator[Tree]:
    if isinstance(tree, Pieces) or (isinstance(tree, Read) and tree.as_json):
        tree = tree_of(apply("literal", "", tree))
    if isinstance(tree, Bound):
        for fault in tree.faults:
            refuse(*fault[:3])
        tree = tree.fields
    if isinstance(tree, list):
        yield "["
        for index, item in enumerate(tree):
            yield "," if index else ""
            yield from json_parts(item)
        yield "]"
    elif isinstance(tree, dict):
        yield "{"
        for index, (key, item) in enumerate(tree.items()):
            yield f"{',' if index else ''}{to_text(key)}:"
            yield from json_parts(item)
        yield "}"
    else:
        yield replace(tree, as_json=True) if isinstance(tree, Read) else to_text(tree)


def bind(schema: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """A model whose fields may be refs. `Model(...)` itself would validate them too early."""
    model = pytypes.record_of(schema)
    if model is None:
        wrong("the first argument of hc.bind()", schema, "a model, dataclass or TypedDict")
    fields, site = pytypes.fields(model), here()
    known = {field.key: field for field in fields.values()} | fields
    given: dict[str, object] = {}
    problems = [("is given too many values", "name each field")] if len(args) > len(fields) else []
    for name, value in (*zip(fields, args, strict=False), *kwargs.items()):
        if name not in known and not pytypes.allows_extra(model):
            problems.append((f"has no field '{name}'", suggest(name, fields)))
        elif (key := known[name].key if name in known else name) in given:
            problems.append((f"is given '{name}' twice", "remove one of the two"))
        else:
            given[key] = value
    trees = {}
    for field in fields.values():
        if field.key in given:
            trees[field.key] = tree_of(given[field.key])
        elif field.required:
            problems.append((f"needs a value for '{field.name}'", f"add {field.name}=..."))
        elif (default := default_from(_default_factory(model, field.name), sample=False)) is not UNSET:
            trees[field.key] = default
    trees |= {key: tree_of(value) for key, value in given.items() if key not in trees}
    faults = [Fault("WRONG_ARGUMENTS", f"{model.__name__} {what}", fix, site) for what, fix in problems]
    return cast(T, Ref(Bound(model, trees, given, tuple(faults), site)))


def _default_factory(model: type, name: str) -> Callable[[], object]:
    """It gives a class, which has no JSON form, where there is no default to store."""
    info = getattr(model, "__pydantic_fields__", None) or getattr(model, "__dataclass_fields__", {})
    field: Any = info.get(name)
    field = field.default if hasattr(getattr(field, "default", None), "default_factory") else field
    if field is None or getattr(field, "default_factory_takes_validated_data", False):
        return lambda: object
    if field.default_factory not in (None, dataclasses.MISSING):
        return cast(Callable[[], object], field.default_factory)
    return lambda: object if field.default is dataclasses.MISSING else field.default
