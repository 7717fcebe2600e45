"""What an author holds in place of values that exist only once the chart runs.

Type checkers believe that a ref is the value itself, so Python must refuse every use of one but
reading a field. Builders take the plain `Read` out of each `Ref` at once, and keep only that.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from hyperchart._authoring.builders.locations import Location, here, refuse
from hyperchart._chart.hints import suggest
from hyperchart._chart.refs import Selector
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation

MARKER = "<hyperchart ref:"
"""How the `repr` of a proxy begins. Text that holds it was made from one by mistake."""

Later: TypeAlias = Callable[[], Annotation]
"""A type that is worked out when it is needed, by when its forward references exist."""


class Fault(NamedTuple):
    """A mistake that waits for `check`, to be reported with all the others."""

    code: str
    message: str
    fix: str
    site: Location | None = None


class Step(NamedTuple):
    name: str
    site: Location | None = None
    """Where the attribute was read. None if `name` is a JSON key, from a path or a subscript."""


class Reading(NamedTuple):
    path: tuple[str, ...]
    annotation: Annotation
    fault: Fault | None = None


def unknown() -> Annotation:
    return Any


class Read(Struct, frozen=True, eq=False):
    """A ref, before the objects that it names have places in a chart."""

    selector: Selector
    site: Location
    target: object = None
    """A name; or a state, artifact, message or map's `over`."""
    root: Later = unknown
    """The type that `steps` start from."""
    steps: tuple[Step, ...] = ()
    each: int | None = None
    """For a join: how many of the steps are taken inside each item of the list."""
    artifact: str | None = None
    skip_missing: bool = False
    as_json: bool = False

    def follow(self) -> Reading:
        """The steps as JSON keys, and the type at their end."""
        path: list[str] = []
        annotation = self.root()
        for index, step in enumerate(self.steps):
            annotation = pytypes.list_of(annotation) if index == self.each else annotation
            if step.site and _is_transparent(annotation, step.name):
                continue
            key, found = _field(annotation, step)
            if found is _ABSENT and step.site:
                return Reading((), Any, _no_field(annotation, step))
            path.append(key)
            annotation = Any if found is _ABSENT else found
        annotation = pytypes.list_of(annotation) if self.each == len(self.steps) else annotation
        return Reading(tuple(path), str if self.as_json else annotation)

    def __str__(self) -> str:
        target = repr(self.target) if isinstance(self.target, str) else "" if self.target is None else "..."
        return ".".join((f"{self.selector}({target})", *(step.name for step in self.steps)))


_ABSENT: Any = object()


def _is_transparent(annotation: Annotation, name: str) -> bool:
    """Whether the attribute is the value itself in JSON."""
    plain = pytypes.bare(annotation)
    if name == "value":
        return isinstance(plain, enum.EnumType)
    return name == "root" and pytypes.is_root_model(plain)


def _field(annotation: Annotation, step: Step) -> tuple[str, Annotation]:
    key, found = step.name, []
    for form in pytypes.forms(annotation):
        if form.kind in ("any", "mapping"):
            found.append(form.of)
        elif form.kind == "record":
            fields = pytypes.fields(form.of)
            field = fields.get(step.name) if step.site or issubclass(form.of, dict) else None
            field = field or next((each for each in fields.values() if each.key == step.name), None)
            if field is not None:
                key = field.key
                found.append(field.annotation)
            elif pytypes.allows_extra(form.of):
                found.append(Any)
    return key, pytypes.union(found) if found else _ABSENT


def _no_field(annotation: Annotation, step: Step) -> Fault:
    forms = pytypes.forms(annotation)
    names = [name for form in forms if form.kind == "record" for name in pytypes.fields(form.of)]
    if all(form.kind == "null" for form in forms):
        message, fix = f"'{step.name}' is read from a state that has no reply", "give its action a reply type"
    else:
        message = f"{pytypes.describe(annotation)} has no field '{step.name}'"
        fix = suggest(step.name, names) if names else "work it out in a function, and read that one's result"
    return Fault("UNKNOWN_REF_FIELD", message, fix, step.site)


_IN_TEXT = 'write hc.t("... {name}", name=ref)'
_DECIDE = "decide in a function or an agent, and route on its event"
_COMPUTE = "pass it to a function, which gets the real value"
_ITERATE = "use hc.map(over=ref), or pass it to a function"
_ARITHMETIC = "sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"

_MISUSES = (
    ("str format bytes fspath", "be turned into text", _IN_TEXT),
    ("add radd", "be added to", f"for text, {_IN_TEXT}; otherwise {_COMPUTE}"),
    ("bool", "be tested with if, and, or or not", _DECIDE),
    ("eq ne lt le gt ge hash contains", "be compared", _DECIDE),
    ("len iter reversed next aiter", "be counted or looped over", _ITERATE),
    ("call", "be called", _COMPUTE),
    ("setattr delattr setitem delitem", "be changed", _COMPUTE),
    ("int float complex index round trunc floor ceil neg pos abs invert", "be used as a number", _COMPUTE),
    (" ".join(f"{name} r{name}" for name in _ARITHMETIC.split()), "be used in arithmetic", _COMPUTE),
)


def misuse(proxy: object, use: str, fix: str) -> NoReturn:
    name = repr(proxy).removeprefix(MARKER).removesuffix(">").strip()
    refuse("REF_MISUSED", f"{name} has no value until the chart runs, so it cannot {use}", fix)


class Proxy:
    __slots__ = ()

    def __copy__(self) -> Proxy:
        return self

    def __deepcopy__(self, memo: object) -> Proxy:
        return self


def _refusal(use: str, fix: str) -> Callable[..., NoReturn]:
    return lambda self, /, *args, **kwargs: misuse(self, use, fix)


for _names, _use, _fix in _MISUSES:
    for _name in _names.split():
        setattr(Proxy, f"__{_name}__", _refusal(_use, _fix))


class Ref(Proxy):
    """Its only attribute is private, so that any public name is a field."""

    __slots__ = ("_hyperchart",)
    _hyperchart: Read | Bound

    def __init__(self, inside: Read | Bound) -> None:
        object.__setattr__(self, "_hyperchart", inside)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _step(self, Step(name, here()))

    def __getitem__(self, key: object) -> Any:
        if type(key) is not str:
            misuse(self, "be indexed or sliced", _ITERATE)
        return _step(self, Step(key))

    def __repr__(self) -> str:
        return f"{MARKER} {self._hyperchart}>"


def _step(ref: Ref, step: Step) -> Any:
    inside = ref._hyperchart
    if isinstance(inside, Bound):
        key, _ = _field(inside.model, step)
        if key not in inside.fields:
            refuse(*_no_field(inside.model, step)[:3])
        found = inside.fields[key]
        return Ref(found) if isinstance(found, Read | Bound) else inside.given.get(key, found)
    if inside.as_json:
        misuse(ref, "have a field read after hc.json()", "read the field first: hc.json(ref.field)")
    return Ref(replace(inside, steps=(*inside.steps, step)))


class Bound(Struct, frozen=True, eq=False):
    """A record whose fields may be refs."""

    model: type
    fields: dict[str, Tree]
    """By JSON key, with the defaults filled in."""
    given: dict[str, object]
    faults: tuple[Fault, ...]
    site: Location

    def __str__(self) -> str:
        return f"bind({self.model.__name__})"


class Pieces(Struct, frozen=True, eq=False):
    """Text and refs. No two pieces of text are next to each other."""

    parts: tuple[str | Read, ...]
    site: Location | None = None


if TYPE_CHECKING:
    _Text = str
else:
    _Text = Proxy


class Template(_Text):
    """Text with refs in it. Like a ref, it is typed as the value that it stands for."""

    __slots__ = ("_hyperchart",)
    _hyperchart: Pieces

    def __init__(self, inside: Pieces) -> None:
        object.__setattr__(self, "_hyperchart", inside)

    def __repr__(self) -> str:
        text = "".join(part if isinstance(part, str) else f"{{{part}}}" for part in self._hyperchart.parts)
        return f"{MARKER} t({text[:60]!r})>"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            misuse(self, f"be given .{name}", "apply it to the text before you pass that to hc.t()")

        def __getitem__(self, key):
            misuse(self, "be indexed or sliced", _COMPUTE)


Tree: TypeAlias = Any
"""JSON with a `Read`, `Pieces` or `Bound` at any depth."""
