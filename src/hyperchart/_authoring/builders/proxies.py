"""What an author holds in place of values that exist only once the chart runs.

Type checkers believe that a ref is the value itself. So each use of one either builds an expression with
that meaning, or is refused: `operators.py` gives `Proxy` both kinds of method. Builders take the plain
`Read` out of each `Ref` at once, and keep only that, so that their own `==` and `in` never meet a proxy.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeAlias, get_args

from msgspec import Struct

from hyperchart._authoring.builders.locations import Location, refuse
from hyperchart._chart.expressions import MethodName, Selector
from hyperchart._chart.hints import suggest
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation

MARKER = "<hyperchart ref:"
"""How the `repr` of a proxy begins. Text that holds it was made from one by mistake."""

METHODS: tuple[str, ...] = get_args(MethodName)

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
    dotted: bool = False
    """Whether it was taken from the ref, and not given to the ref's builder."""


class Reading(NamedTuple):
    path: tuple[str, ...]
    annotation: Annotation
    fault: Fault | None = None
    dotted: int = 0
    """How many of the path's last keys come from dotted steps."""


def unknown() -> Annotation:
    return Any


class Variable(Struct, frozen=True, eq=False):
    """The parameter of a lambda that `hc.select` has called."""

    name: str
    """As the author wrote it. The document has another if this one would hide something."""


class Operation(Struct, frozen=True, eq=False):
    """One step of an expression.

    | Kind | `name` | Operands |
    |---|---|---|
    | `literal` | | The value |
    | `default` | | A ref, and its `default=` |
    | `unary`, `binary`, `compare`, `logic` | The operator | Its operands |
    | `index`, `slice` | | The value, then the key or the three bounds |
    | `call`, `method` | The function or method | The arguments; for a method, its value first |
    | `if` | | The condition and the two values |
    | `select` | `list`, `dict` | What is looped over, the condition or None, the element, and a dict's key |
    | `flatten` | | The list of lists |
    """

    kind: OperationKind
    name: str
    operands: tuple[Tree, ...]
    keywords: dict[str, Tree]
    size: int
    depth: int
    variable: Variable | None = None
    """What a `select` binds."""
    symbol: str = ""
    """`&`, `|` or `~`, if it was written so. They bind more tightly than the words that they stand for."""

    def __str__(self) -> str:
        shown = [_shown(each) if self.size < 12 else "..." for each in self.operands]
        match self.kind:
            case "literal" | "default":
                return shown[0]
            case "binary" | "compare" | "logic":
                return f"({f' {self.name} '.join(shown[:4])})"
            case "unary":
                return f"({self.name} {shown[0]})"
            case "index" | "slice":
                return f"{shown[0]}[...]"
            case "method":
                return f"{shown[0]}.{self.name}(...)"
            case "call":
                return f"{self.name}({', '.join(shown[:4])})"
        return f"{'if_else' if self.kind == 'if' else self.kind}(...)"


OperationKind: TypeAlias = Literal[
    "literal",
    "default",
    "unary",
    "binary",
    "compare",
    "logic",
    "index",
    "slice",
    "call",
    "method",
    "if",
    "select",
    "flatten",
]


def _shown(tree: Tree) -> str:
    if isinstance(tree, Read | Bound):
        return str(tree)
    return "..." if isinstance(tree, list | dict | Pieces) or len(repr(tree)) > 40 else repr(tree)


class Read(Struct, frozen=True, eq=False):
    """A ref or an expression, before the objects that it names have places in a chart."""

    source: Selector | Operation | Variable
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
        dotted = 0
        annotation = self.root()
        for index, step in enumerate(self.steps):
            annotation = pytypes.list_of(annotation) if index == self.each else annotation
            if step.site and _is_transparent(annotation, step.name):
                continue
            key, found = _field(annotation, step)
            if found is _ABSENT and step.site:
                return Reading((), Any, _no_field(annotation, step))
            path.append(key)
            dotted += step.dotted
            annotation = Any if found is _ABSENT else found
        annotation = pytypes.list_of(annotation) if self.each == len(self.steps) else annotation
        return Reading(tuple(path), str if self.as_json else annotation, None, dotted)

    @property
    def operation(self) -> Operation | None:
        """The operation whose value this is, if nothing has been read from it since."""
        is_whole = not self.steps and not self.as_json
        return self.source if is_whole and isinstance(self.source, Operation) else None

    def __str__(self) -> str:
        target = repr(self.target) if isinstance(self.target, str) else "" if self.target is None else "..."
        start = self.source.name if isinstance(self.source, Variable) else str(self.source)
        start += f"({target})" if isinstance(self.source, str) else ""
        return ".".join((start, *(step.name for step in self.steps)))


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


def misuse(proxy: object, use: str, fix: str) -> NoReturn:
    name = repr(proxy).removeprefix(MARKER).removesuffix(">").strip()
    refuse("REF_MISUSED", f"{name} has no value until the chart runs, so it cannot {use}", fix)


class Proxy:
    __slots__ = ()

    def __copy__(self) -> Proxy:
        return self

    def __deepcopy__(self, memo: object) -> Proxy:
        return self


class Ref(Proxy):
    """Its only attribute is private, so that any public name is a field until it is called."""

    __slots__ = ("_hyperchart",)
    _hyperchart: Read | Bound

    def __init__(self, inside: Read | Bound) -> None:
        object.__setattr__(self, "_hyperchart", inside)

    def __repr__(self) -> str:
        return f"{MARKER} {self._hyperchart}>"


def field_of(bound: Bound, step: Step) -> Any:
    key, _ = _field(bound.model, step)
    if key not in bound.fields:
        refuse(*_no_field(bound.model, step)[:3])
    found = bound.fields[key]
    return Ref(found) if isinstance(found, Read | Bound) else bound.given.get(key, found)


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


Tree: TypeAlias = Any
"""JSON with a `Read`, `Pieces` or `Bound` at any depth."""
