"""Python types, seen as the JSON that they stand for. A type that is not understood is `Any`.

Nothing here imports pydantic: a model can exist only if its author has done so.
"""

import collections.abc
import dataclasses
import enum
import functools
import re
import sys
import types
import typing
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args

import typing_extensions

Annotation: TypeAlias = Any
Kind: TypeAlias = Literal["any", "null", "bool", "int", "float", "str", "list", "mapping", "record"]

_QUALIFIERS = (Annotated, typing.Required, typing.NotRequired, typing_extensions.ReadOnly, typing.Final)
_KINDS: tuple[tuple[type | tuple[type, ...], Kind], ...] = (
    (type(None), "null"),
    (bool, "bool"),
    (int, "int"),
    (float, "float"),
    ((str, bytes, PurePath), "str"),
)


class Form(NamedTuple):
    """One alternative of a type."""

    kind: Kind
    of: Annotation = Any
    """The items of a list or mapping; the class of a record."""
    values: frozenset[object] | None = None
    """All that a `Literal` or an enum allows."""


class Field(NamedTuple):
    name: str
    """As an attribute."""
    key: str
    """In JSON."""
    annotation: Annotation
    required: bool
    dumped_as: str
    """The key under which pydantic writes it, which need not be the one under which it reads it."""
    sources: tuple[tuple[str | int, ...], ...]
    """The paths at which pydantic looks for it."""

    @property
    def keys(self) -> set[str]:
        """The keys of the record that may hold it."""
        return {self.key, *(str(path[0]) for path in self.sources)}


class ContractName(NamedTuple):
    """The mark that `hc.contract` puts on a type."""

    id: str
    version: str


def origin_of(annotation: Annotation) -> Any:
    """`get_origin`, whose declared result is too narrow to compare with anything."""
    return typing_extensions.get_origin(annotation)


def bare(annotation: Annotation) -> Annotation:
    """The type without `Annotated`, aliases and the like."""
    while (inner := _inside(annotation)) is not annotation:
        annotation = inner
    return type(None) if annotation is None else annotation


def _inside(annotation: Annotation) -> Annotation:
    if isinstance(annotation, type):
        return annotation
    if origin_of(annotation) in _QUALIFIERS:
        return get_args(annotation)[0]
    if isinstance(annotation, typing.NewType):
        return annotation.__supertype__
    return annotation.__value__ if type(annotation).__name__ == "TypeAliasType" else annotation


def members(annotation: Annotation) -> list[Annotation]:
    """The alternatives of a union; any other type is its own only one."""
    plain = bare(annotation)
    if origin_of(plain) in (typing.Union, types.UnionType):
        return [member for argument in get_args(plain) for member in members(argument)]
    return [plain]


def union(annotations: Iterable[Annotation]) -> Annotation:
    distinct = tuple({id(each): each for each in annotations}.values())
    either: Any = typing.Union
    return either[distinct] if len(distinct) > 1 else distinct[0] if distinct else Any


def list_of(annotation: Annotation) -> Annotation:
    return types.GenericAlias(list, (annotation,))


def forms(annotation: Annotation) -> list[Form]:
    return [form for member in members(annotation) for form in _forms(member)]


def _forms(plain: Annotation) -> list[Form]:
    origin, arguments = origin_of(plain) or plain, get_args(plain)
    if origin is Literal:
        return _choices(arguments)
    if not isinstance(origin, type):
        return [Form("any")]
    if issubclass(origin, enum.Enum):
        return _choices(origin)
    for classes, kind in _KINDS:
        if issubclass(origin, classes):
            return [Form(kind)]
    if is_root_model(origin):
        return forms(fields(origin)["root"].annotation)
    if is_record(origin):
        return [Form("record", origin)]
    if issubclass(origin, collections.abc.Mapping):
        return [Form("mapping", arguments[1] if len(arguments) == 2 else Any)]
    if issubclass(origin, collections.abc.Collection):
        return [Form("list", union(argument for argument in arguments if argument is not ...))]
    return [Form("str" if origin.__module__ in ("datetime", "uuid") else "any")]


def _choices(choices: Iterable[object]) -> list[Form]:
    found: dict[Kind, set[object]] = {}
    for choice in choices:
        value = choice.value if isinstance(choice, enum.Enum) else choice
        kind = next((kind for classes, kind in _KINDS if isinstance(value, classes)), None)
        if kind is None:
            return [Form("any")]
        found.setdefault(kind, set()).add(value)
    return [Form(kind, values=frozenset(values)) for kind, values in found.items()]


def item_of(annotation: Annotation) -> Annotation:
    return union(form.of if form.kind in ("list", "mapping") else Any for form in forms(annotation))


def is_root_model(cls: object) -> bool:
    return isinstance(cls, type) and getattr(cls, "__pydantic_root_model__", False)


def is_record(cls: object) -> bool:
    """Whether it is a pydantic model, a dataclass or a `TypedDict`."""
    return isinstance(cls, type) and (
        hasattr(cls, "__pydantic_fields__")
        or dataclasses.is_dataclass(cls)
        or typing_extensions.is_typeddict(cls)
    )


def record_of(annotation: Annotation) -> type | None:
    """The class, if the type is one record and nothing else."""
    match forms(annotation):
        case [Form("record", cls)]:
            return typing.cast(type, cls)
    return None


def allows_extra(cls: type) -> bool:
    return _config(cls).get("extra") == "allow"


def _config(cls: type) -> dict[str, Any]:
    return getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})


def fields(cls: Any) -> dict[str, Field]:
    """The fields of a record, by attribute name."""
    # A model that names a class further down its file has placeholders until that class exists.
    complete = getattr(cls, "__pydantic_complete__", True) or (
        hasattr(cls, "model_rebuild") and cls.model_rebuild(raise_errors=False)
    )
    return _fields(cls) if complete else _fields.__wrapped__(cls)


@functools.lru_cache(maxsize=1024)
def _fields(cls: type) -> dict[str, Field]:
    if hasattr(cls, "__pydantic_fields__"):
        infos = cls.__pydantic_fields__.items()
        return {
            name: _field(cls, name, _with_metadata(info), info.is_required(), [info]) for name, info in infos
        }
    found = {}
    if dataclasses.is_dataclass(cls):
        for each in dataclasses.fields(cls):
            owner = next(base for base in cls.__mro__ if each.name in getattr(base, "__annotations__", {}))
            annotation = _evaluated(each.type, owner)
            required = each.default is each.default_factory is dataclasses.MISSING and each.init
            infos = [*getattr(annotation, "__metadata__", ()), each.default]
            found[each.name] = _field(cls, each.name, annotation, required, infos)
        return found
    for name, written in cls.__annotations__.items():
        annotation = _evaluated(written, cls)
        # The class itself does not see a qualifier in an annotation that is written as text.
        qualifier, listed = origin_of(annotation), name in vars(cls)["__required_keys__"]
        required = qualifier is typing.Required or (listed and qualifier is not typing.NotRequired)
        found[name] = _field(cls, name, annotation, required, getattr(annotation, "__metadata__", ()))
    return found


def _with_metadata(info: Any) -> Annotation:
    annotated: Any = Annotated
    return annotated[info.annotation, *info.metadata] if info.metadata else info.annotation


def _field(cls: type, name: str, annotation: Annotation, required: bool, infos: Iterable[object]) -> Field:
    config = _config(cls)
    # A model has put its generated aliases in its fields. A plain dataclass or a TypedDict has not.
    generator = None if hasattr(cls, "__pydantic_fields__") else config.get("alias_generator")
    read, written = _generated(generator, name) if generator else (None, None)
    for info in infos:
        read = getattr(info, "validation_alias", None) or read
        written = getattr(info, "serialization_alias", None) or written
    if read is None or config.get("validate_by_alias") is False:
        read = name
    paths = [tuple(getattr(choice, "path", [choice])) for choice in getattr(read, "choices", [read])]
    # Of several aliases, a JSON Schema shows the first that is a single key.
    key = next((path[0] for path in paths if len(path) == 1 and isinstance(path[0], str)), name)
    if config.get("validate_by_name") or config.get("populate_by_name"):
        paths.append((name,))
    return Field(name, key, annotation, required, written or name, tuple(paths))


def _generated(generator: Any, name: str) -> tuple[Any, str | None]:
    if callable(generator):
        return generator(name), generator(name)
    both, read, written = generator.generate_aliases(name)
    return read or both, written or both


def _evaluated(written: Annotation, owner: type) -> Annotation:
    try:
        return evaluate(written, {owner.__name__: owner, **vars(sys.modules[owner.__module__])})
    except Exception:
        return Any


def evaluate(written: Annotation, namespace: dict[str, Any]) -> Annotation:
    """One annotation with its forward references resolved. It raises what evaluating them raises."""
    holder = types.SimpleNamespace(__annotations__={"it": written})
    return typing.get_type_hints(holder, namespace, {}, include_extras=True)["it"]


def walk(annotation: Annotation) -> Iterator[Annotation]:
    """The type and every type inside it, each once."""
    pending, seen = [annotation], {}
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen[id(each)] = each
        yield each
        if (inner := _inside(each)) is not each:
            pending.append(inner)
        elif is_record(each):
            pending.extend(field.annotation for field in reversed(fields(each).values()))
        elif (origin := origin_of(each)) not in (None, Literal):
            pending.extend([*reversed(get_args(each)), origin])


def validators(annotation: Annotation) -> list[object]:
    """The author's own code that validating this type runs, which no JSON Schema can stand for."""
    found: list[object] = []
    for each in walk(annotation):
        if origin_of(each) is Annotated:
            for mark in each.__metadata__:
                if isinstance(mark, ContractName):
                    found.append(mark)
                elif type(mark).__name__.endswith(("Validator", "Predicate", "Not", "Discriminator")):
                    found.extend(filter(callable, (getattr(mark, name, None) for name in _MARK_HOOKS)))
                else:
                    found.extend(_own_hooks(type(mark)))
        elif isinstance(each, type):
            found.extend(_own_hooks(each))
            declared = getattr(each, "__pydantic_decorators__", None)
            for table in _DECORATOR_TABLES if declared else ():
                found.extend(decorator.func for decorator in getattr(declared, table).values())
    return found


_MARK_HOOKS = ("func", "discriminator")
_CLASS_HOOKS = ("model_post_init", "__post_init__", "__get_pydantic_core_schema__")
_DECORATOR_TABLES = ("field_validators", "model_validators", "validators", "root_validators")


def _own_hooks(cls: type) -> list[object]:
    names = (*_CLASS_HOOKS, "__init__") if getattr(cls, "__pydantic_custom_init__", False) else _CLASS_HOOKS
    hooks = [getattr(cls, name) for name in names if hasattr(cls, name)]
    return [hook for hook in hooks if getattr(hook, "__module__", "").partition(".")[0] != "pydantic"]


def describe(annotation: Annotation) -> str:
    """The type as an author would write it, with no module names or addresses."""
    plain = bare(annotation)
    text = plain.__name__ if isinstance(plain, type) else unqualified(repr(plain))
    return text.replace("NoneType", "None")


def unqualified(text: str) -> str:
    return re.sub(r"(?:[A-Za-z_]\w*\.|<locals>\.)+(?=[A-Za-z_<])| at 0x[0-9a-f]+", "", text)
