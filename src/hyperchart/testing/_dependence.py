"""Which values steer a run, and where each comes from.

A value steers if a condition, the size of a map or a setting depends on it, or if an expression can fail over
it. Each is followed back through bindings, messages and outputs to its origins: replies, arguments and
visits. Only these values are varied, and only they tell apart situations that differ in their numbers.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from hyperchart._chart import expressions as tree
from hyperchart._chart import model
from hyperchart._chart.expressions import Expr, Ref
from hyperchart._chart.refs import refs_in
from hyperchart._chart.schemas import EACH
from hyperchart._program import Node, Program
from hyperchart._values import Json, encode
from hyperchart.testing._needs import DEEPEST, Formula, Needs, leads_to, source_of
from hyperchart.testing._uses import Holder, Place, atoms, limits, literals

_FEWEST_TURNS, _MOST_TURNS = 8, 1_000


@dataclass
class Origins:
    """All that a value is made from."""

    places: dict[Place, None] = field(default_factory=dict)
    """The parts of replies and of the run's arguments."""
    passed: dict[Place, None] = field(default_factory=dict)
    """Every place on the way."""
    formulas: dict[Formula, None] = field(default_factory=dict)
    """What computes it. With none, it is a copy."""
    visits: dict[Node, None] = field(default_factory=dict)
    hidden: bool = False
    """Whether it also depends on what a search does not vary, such as the run's id."""


@dataclass
class Decisive:
    """What a search must keep exactly in order to follow some expressions."""

    places: dict[Place, None] = field(default_factory=dict)
    visits: dict[Node, float] = field(default_factory=dict)
    """Each with the count from which more visits make no difference."""

    def add(self, origins: Origins, cap: float) -> None:
        self.places |= origins.passed
        for node in origins.visits:
            self.visits[node] = max(self.visits.get(node, 0), cap)


class Dependence:
    def __init__(self, program: Program, needs: Needs) -> None:
        self._program, self.needs = program, needs
        self._copies: dict[Holder, list[tuple[tuple[str, ...], Place]]] = defaultdict(list)
        for holder, flows in needs.flows.items():
            for path, sink in flows:
                self._copies[sink.holder].append((sink.path, Place(holder, path)))
        self._made: dict[Holder, list[Formula]] = defaultdict(list)
        for formula in needs.formulas:
            self._made[formula.into.holder].append(formula)
        self._known: dict[tuple[Formula, int], tuple[Expr, Origins]] = {}
        self.origins_of = cache(lambda place: self._trace([place], Origins()))
        self.growing = {
            formula.into: None for formula in needs.formulas if formula in self.origins(formula).formulas
        }
        """The places whose value is made from their own last one."""
        self.steering = Decisive()
        self.parts: list[tuple[Formula, Expr]] = []
        """Each test of a condition, and each other expression that steers."""
        self.turns = _FEWEST_TURNS
        """How often a loop is followed with its counters known, if no limit makes them irrelevant."""
        self.races = False
        """Whether a value that steers depends on how far concurrent work has got."""
        self.counters: set[Place] = set()
        """The places that steer, and that a loop can change without end."""
        counts: set[float] = set()
        for formula in needs.formulas:
            if self._steers(formula):
                self._follow(formula, counts)
        self.has_counters = bool(self.counters) or math.inf in self.steering.visits.values()
        self.turns += int(min(sum(counts), _MOST_TURNS))

    def _steers(self, formula: Formula) -> bool:
        if isinstance(formula.expr, Ref) and formula.role != "condition":
            return formula.role == "size" and formula.into.holder[0] == "setting"
        if formula.role != "value" or _can_fail(formula.expr) or self._limits_of(formula):
            return True
        return self.needs.of(formula.into).is_spread

    def _limits_of(self, formula: Formula) -> list[float]:
        """The bounds that the schema of its destination puts on a value that grows."""
        holder, path = formula.into
        schema = self.needs.schemas.get(Place(holder, path[:1]))
        if formula.into not in self.growing or not any(w in encode(schema).lower() for w in (b"max", b"min")):
            return []
        return [number for number in literals(schema) if not isinstance(number, str)]

    def _follow(self, formula: Formula, counts: set[float]) -> None:
        for part in atoms(formula.expr) if formula.role == "condition" else [formula.expr]:
            origins = self.origins(formula, part)
            self.parts.append((formula, part))
            self.steering.add(origins, self.cap(formula, part))
            self.counters.update(place for place in origins.passed if self.grows(self.origins_of(place)))
            own = [*self.needs.constants(part), *self._limits_of(formula)]
            others = [value for each in origins.formulas for value in self.needs.constants(each.expr)]
            for each in (formula, *origins.formulas):
                each.steers = True
                each.nearby += own + others if each is not formula else others
                self.races |= any(_races(each.reader, ref) for ref in refs_in(each.expr))
            if self.counts(formula, part) and formula.role != "time":
                bound = [value for place in origins.passed for value in self.needs.literals[place.holder]]
                given = [*literals(self.needs.given)] if origins.places else []
                counts.update(abs(n) for n in (*own, *others, *bound, *given) if not isinstance(n, str))
                counts.update(len(each.items) for each in tree.walk(part) if isinstance(each, tree.ListOf))

    def grown(self) -> Iterator[Place]:
        """The places that get a value that grows, or one that is made from it."""
        places = [Place(holder, path) for holder, copies in self._copies.items() for path, _ in copies]
        for place in (*places, *(each.into for each in self.needs.formulas)) if self.growing else ():
            if any(each.into in self.growing for each in self.origins_of(place).formulas):
                yield place

    def cap(self, formula: Formula, atom: Expr) -> float:
        """For a test such as `visit() < 3`, the count from which its answer stays the same."""
        found = limits(atom, self.needs.fixed(formula.reader)) if formula.role == "condition" else None
        if found and isinstance(ref := found[0], Ref) and ref.selector == "visit" and not ref.as_json:
            cap = max((n for n in found[1] if isinstance(n, int | float)), default=0) // 1 + 1
            return cap if cap <= _MOST_TURNS else math.inf
        return math.inf

    def counts(self, formula: Formula, part: Expr) -> bool:
        """Whether it reads something that a loop can change without end."""
        return self.grows(self.origins(formula, part)) and self.cap(formula, part) == math.inf

    def grows(self, origins: Origins) -> bool:
        return bool(origins.visits) or any(each.into in self.growing for each in origins.formulas)

    def origins(self, formula: Formula, part: Expr | None = None) -> Origins:
        """Of an expression, or of a part of it."""
        part = formula.expr if part is None else part
        if (formula, id(part)) not in self._known:
            found = Origins()
            self._known[formula, id(part)] = (
                part,
                self._trace(list(self._sources(formula, part, found)), found),
            )
        return self._known[formula, id(part)][1]

    def _sources(self, formula: Formula, part: Expr, found: Origins) -> Iterator[Place]:
        reader = formula.reader
        for ref in refs_in(part):
            if ref.selector == "visit":
                found.visits[(reader.find(ref.target) if ref.target else None) or reader] = None
            elif ref.selector == "key":
                yield Place(("items", reader.enclosing_map(ref.target)))
            elif source := source_of(reader, ref, formula.event):
                yield source.at(*ref.path)
            elif ref.selector != "self":
                found.hidden = True
            found.hidden |= ref.selector in ("join_result_of", "key")

    def _trace(self, pending: list[Place], found: Origins) -> Origins:
        while pending:
            if (place := pending.pop()) in found.passed:
                continue
            holder, path = place
            found.passed[place] = None
            replied = (
                holder[0] in ("result", "event") and holder[1] and (holder[1].action or holder[1].signals)
            )
            if replied or holder == ("args", self._program.root):
                found.places[place] = None
            for into, source in self._copies.get(holder, ()):
                if leads_to(into, path):
                    pending.append(Place(source.holder, (*source.path, *path[len(into) :])[:DEEPEST]))
            for formula in self._made.get(holder, ()):
                if leads_to(formula.into.path, path) and formula not in found.formulas:
                    found.formulas[formula] = None
                    pending += self._sources(formula, formula.expr, found)
        return found


def parts_at(value: Json, path: tuple[str, ...]) -> Iterator[Json]:
    if not path:
        yield value
    elif path[0] == EACH and isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_at(item, path[1:])
    elif isinstance(value, dict) and path[0] in value:
        yield from parts_at(value[path[0]], path[1:])


def _can_fail(expr: Expr) -> bool:
    """Whether it may work for one number and fail for another."""
    for part in tree.walk(expr):
        match part:
            case tree.Binary(operator="/" | "//" | "%", right=other) | tree.Index(key=other):
                if not isinstance(other, tree.Constant):
                    return True
    return False


def _races(reader: Node, ref: Ref) -> bool:
    target = reader.find(ref.target) if ref.target and (ref.selector == "visit" or ref.default) else None
    if target is None:
        return False
    mine = list(reader.lineage())
    return target.actor is not reader.actor or any(
        region not in mine and (region.parent in mine[1:] or bool(region.parent.routes))
        for region in target.lineage()
        if region.parent and isinstance(region.parent.state, model.Parallel)
    )
