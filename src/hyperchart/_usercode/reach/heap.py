"""Stand-ins for the objects that importing a module makes, and for which of them holds which."""

import ast
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from msgspec import Struct

from hyperchart._usercode.reach.project import Module
from hyperchart._usercode.reach.sources import Statement
from hyperchart._usercode.reach.uses import Function

Value: TypeAlias = tuple["Thing", ...]
"""The objects that an expression may give. Numbers and strings cannot change, and have none."""
Key: TypeAlias = str | None
"""An attribute's name or an item's key. None may be any."""
Kind: TypeAlias = Literal["container", "instance", "class", "function", "module", "library", "opaque"]
"""Nothing is known of the parts of an opaque object, such as what `json.load` gave, so it stands for them."""


class Thing(Struct, eq=False):
    kind: Kind
    maker: Statement | None = None
    """The statement of a top level that was running when it was made."""
    parts: dict[Key, Value] = {}
    names: tuple[tuple[Module, str], ...] = ()
    """The variables that its maker bound it to."""
    inside: Value = ()
    """The objects that its maker put it into."""
    classes: Value = ()
    """An instance's class, or a class's bases."""
    wraps: Value = ()
    """What a library's class was given, and may write through to."""
    module: Module | None = None
    """The module that it is."""
    library: str = ""
    """The dotted name that it was imported by."""
    code: "tuple[Function | ast.Lambda, Scope, dict[Key, Value]] | None" = None
    """A function's syntax, the scope around it, and its defaults."""
    bound: Value = ()
    """A method's first argument."""
    method: str = ""
    """Its name, if it is a method that the project does not define."""
    partial: "tuple[Value, list[Value], dict[Key, Value]] | None" = None
    """What `functools.partial` was given."""

    def part(self, key: Key) -> Value:
        if key is None:
            found = union(self.parts.values())
        else:
            found = self.parts.get(key, ()) + self.parts.get(None, ())
        return (*found, self) if self.kind == "opaque" and (key is None or key not in self.parts) else found

    def inherited(self, name: str) -> Value:
        pending = list(self.classes)
        for each in pending:
            if each.kind == "class" and name in each.parts:
                return each.parts[name]
            pending += [base for base in each.classes if base not in pending]
        return ()

    def defines(self, method: str) -> bool:
        """False for a method that it has from Python or from a library's class."""
        if self.kind in ("library", "module", "container"):
            return self.kind != "container"
        found = self.parts.get(method) or self.inherited(method)
        return any(each.kind in ("function", "class", "instance") for each in found)

    def variables(self) -> Iterator[tuple[Module, str]]:
        """Those whose value changes with it, though their statements do not name it."""
        pending, seen = [self], {self}
        for each in pending:
            yield from each.names
            pending += [holder for holder in each.inside if holder not in seen]
            seen.update(each.inside)


class Scope(Struct, eq=False):
    module: Module
    names: dict[Key, Value]
    outer: "Scope | None" = None
    """None at the top level."""
    of_class: Thing | None = None
    """The class whose body this is."""
    shared: frozenset[str] = frozenset()
    """The names that are declared `global`."""
    enclosed: frozenset[str] = frozenset()
    """The names that are declared `nonlocal`."""
    result: Value = ()

    def around(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def get(self, name: str) -> Value | None:
        """None for a built-in name."""
        for scope in self.around():
            if name in scope.names and (scope is self or not scope.of_class):
                return scope.names[name]
        return None


def union(values: Iterable[Value]) -> Value:
    return tuple({thing: None for value in values for thing in value})


def items_of(value: Value, key: Key = None) -> Value:
    return union(thing.part(key) for thing in value if thing.kind in ("container", "instance", "opaque"))
