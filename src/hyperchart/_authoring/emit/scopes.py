"""Where each object is placed in a chart, so that a ref to it can be written as a path.

One object may be placed many times. A reader means the placement nearest to itself: the shallowest one
inside the innermost container that has any.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from hyperchart._authoring.builders.actions import Artifact
from hyperchart._authoring.builders.parts import Part, tree_of
from hyperchart._authoring.builders.proxies import Bound, Operation, Pieces, Read, Variable
from hyperchart._authoring.builders.states import Map


class Placed(NamedTuple):
    scope: Scope
    artifact: str | None = None
    """For an artifact: its name in that state."""
    rival: Scope | None = None
    """Another placement that is just as near."""


class Scope:
    """One placement of a state; or the root of a chart or of an actor, whose paths start afresh."""

    def __init__(
        self, part: Part, parent: Scope | None = None, id: str = "", owner: Scope | None = None
    ) -> None:
        self.part = part
        self.fields = part._fields
        self.parent = parent
        self.root: Scope = parent.root if parent else self
        self.owner = owner
        """For the root of an actor: where it is placed."""
        self.depth: int = parent.depth + 1 if parent else 0
        self.path: str = f"{parent.path}.{id}" if parent and parent.depth else id
        self._inside: dict[Part, Placed] = {}
        self._place(part, Placed(self))
        for name, artifact in artifacts_in(part).items():
            if isinstance(artifact, Artifact):
                self._place(artifact, Placed(self, name))
        self.children = {
            name: Scope(child, self, name) for name, child in self.fields.get("states", {}).items()
        }

    def _place(self, part: Part, placed: Placed) -> None:
        for scope in self.outward():
            known = scope._inside.get(part)
            if known is None or known.scope.depth > self.depth:
                scope._inside[part] = placed
            elif known.scope.depth == self.depth and known.scope is not self and known.rival is None:
                scope._inside[part] = known._replace(rival=self)

    def outward(self) -> Iterator[Scope]:
        """This scope and those around it, up to the root of its chart or actor."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def find(self, part: Part) -> Placed | None:
        return next((scope._inside[part] for scope in self.outward() if part in scope._inside), None)

    def endpoints(self) -> Iterator[tuple[str, Any]]:
        """The actors that can be addressed from here, the nearest first."""
        for scope in self.outward():
            yield from scope.fields.get("actors", {}).items()
        if self.root.owner is not None:
            yield from self.root.owner.endpoints()

    def map_over(self, over: object) -> Scope | None:
        """The nearest map around here that has this `over`."""
        maps = [(scope, scope.part) for scope in self.outward() if isinstance(scope.part, Map)]
        for scope, node in maps:
            if node._over is over or _same(scope.fields["over"].tree, _comparable(over)):
                return scope
        return None

    def entered(self) -> Scope:
        """The state that gets the inputs of a route to this one."""
        scope = self
        while scope.fields.get("kind") == "compound" and (inner := scope.child(scope.fields.get("initial"))):
            scope = inner
        return scope

    def child(self, id: object) -> Scope | None:
        return self.children.get(id) if isinstance(id, str) else None

    def sibling(self, route: object) -> Scope | None:
        id = route._fields.get("target") if isinstance(route, Part) else route
        return self.parent.child(id) if self.parent else None


def artifacts_in(state: Part) -> dict[str, object]:
    """Those of its action and of its guard."""
    workers = (state._fields.get("action"), state._fields.get("validate"))
    return {
        name: each for part in workers if part for name, each in part._fields.get("artifacts", {}).items()
    }


def _same(tree: object, over: object, bound: Mapping[Variable | None, Variable | None] = {}) -> bool:
    """Whether two values read the same thing, though they were written twice."""
    if tree is over:
        return True
    match tree, over:
        case Read() as one, Read() as other:
            alike = (one.artifact, one.skip_missing) == (other.artifact, other.skip_missing)
            alike = alike and one.as_json == other.as_json and one.follow().path == other.follow().path
            return alike and _same(one.source, other.source, bound) and _same(one.target, other.target)
        case Operation() as one, Operation() as other:
            inside = {**bound, one.variable: other.variable}
            parts = [[each.kind, each.name, each.keywords, *each.operands] for each in (one, other)]
            return _same(parts[0], parts[1], inside)
        case Variable() as one, Variable():
            return bound.get(one) is over
        case Pieces() as one, Pieces() as other:
            return _same(list(one.parts), list(other.parts), bound)
        case Bound() as one, Bound() as other:
            return _same(one.fields, other.fields, bound)
        case list() as one, list() as other:
            return len(one) == len(other) and all(_same(a, b, bound) for a, b in zip(one, other, strict=True))
        case dict() as one, dict() as other:
            return one.keys() == other.keys() and all(_same(one[key], other[key], bound) for key in one)
    return tree == over


def _comparable(value: object) -> object:
    return tree_of(value) if isinstance(value, list | tuple | dict | range | set | frozenset) else value
