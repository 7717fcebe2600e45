"""What the expressions ahead would make of a value, if a reply or the arguments were that value."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from hyperchart._chart.expressions import Expr, Logic, Ref, Unary
from hyperchart._errors import HyperchartError
from hyperchart._machine.calculation import Read, Unknown, calculate, holds
from hyperchart._program import Edge, Node
from hyperchart._values import Json, encode
from hyperchart.testing._dependence import Dependence, parts_at
from hyperchart.testing._needs import Formula, select, source_of
from hyperchart.testing._uses import Holder, atoms

Elsewhere: TypeAlias = Callable[[Node, Ref], Json]
"""Reads a ref to other data as a state would now, or raises `Unknown`."""


class Preview:
    def __init__(self, dependence: Dependence, holders: tuple[Holder, ...]) -> None:
        self._needs, self._dependence, self._holders = dependence.needs, dependence, holders
        self.formulas = [each for each in self._needs.formulas if self._paths(each, each.expr)]

    def _paths(self, formula: Formula, part: Expr) -> list[tuple[str, ...]]:
        places = self._dependence.origins(formula, part).places
        return [place.path for place in places if place.holder in self._holders]

    def _reader(self, formula: Formula, value: Json, elsewhere: Elsewhere | None = None) -> Read:
        """With `elsewhere` it is a guess, which takes every copy of the data to be of this value."""

        def read(ref: Ref) -> Json:
            source = source_of(formula.reader, ref, formula.event)
            if source and ref.selector != "join_result_of":
                if source.holder in self._holders:
                    return _select(value, source.at(*ref.path).path, elsewhere)
                origins = self._dependence.origins_of(source.at(*ref.path))
                for place in origins.places if elsewhere and not origins.formulas else ():
                    if place.holder in self._holders:
                        return select(value, place.path)
            return elsewhere(formula.reader, ref) if elsewhere else self._needs.fixed(formula.reader)(ref)

        return read

    def signature(self, value: Json) -> bytes:
        """Equal for values that steer every run alike."""
        return encode(list(self._effects(value)))

    def _effects(self, value: Json) -> Iterator[Json]:
        for formula in (each for each in self.formulas if each.steers):
            for part in atoms(formula.expr) if formula.role == "condition" else [formula.expr]:
                try:
                    found = calculate(part, self._reader(formula, value))
                    if formula.role == "condition":
                        yield bool(found), type(found) is bool
                    else:
                        yield _will_do(formula, found) if formula.role == "time" else [found]
                except HyperchartError:
                    yield None
                except Unknown:
                    yield [list(parts_at(value, path)) for path in self._paths(formula, part)]

    def extremes(self, base: Json, others: list[Json]) -> Iterator[Json]:
        """For each condition, the changes put together that bring it nearest to true, and to false."""
        for formula in (each for each in self.formulas if each.edge):
            for sign in 1, -1:
                best, most = base, sign * self._truth(formula, formula.expr, base)
                for other in others:
                    changed = _changed(best, base, other)
                    if (truth := sign * self._truth(formula, formula.expr, changed)) > most:
                        best, most = changed, truth
                yield best

    def _truth(self, formula: Formula, expr: Expr, value: Json) -> int:
        """How many of its tests speak for it, less those that speak against."""
        if isinstance(expr, Logic):
            return sum(self._truth(formula, each, value) for each in expr.operands)
        if isinstance(expr, Unary) and expr.operator == "not":
            return -self._truth(formula, expr.operand, value)
        try:
            return 1 if calculate(expr, self._reader(formula, value)) else -1
        except (Unknown, HyperchartError):
            return 0

    def failures(self, value: Json, elsewhere: Elsewhere) -> int:
        count = 0
        for formula in self.formulas:
            try:
                count += not _will_do(
                    formula, calculate(formula.expr, self._reader(formula, value, elsewhere))
                )
            except HyperchartError:
                count += 1
            except Unknown:
                pass
        return count

    def detour(self, value: Json, elsewhere: Elsewhere, distance: Callable[[Edge], int]) -> int:
        """How far the conditions would lead a run, at best."""
        detours: dict[tuple[Node, str, Holder], int] = {}
        for formula in self.formulas:
            if (edge := formula.edge) and (key := (edge.source, edge.label, formula.event)) not in detours:
                detours[key] = min(map(distance, open_edges(edge, self._reader(formula, value, elsewhere))))
        return sum(detours.values())


def open_edges(edge: Edge, read: Read) -> Iterator[Edge]:
    """Those of this edge's route that may be taken. A condition that gives no answer may go either way."""
    for each in edge.source.route(edge.field, edge.label):
        try:
            if each.condition is None or holds(each.condition, read):
                yield each
                return
        except (Unknown, HyperchartError):
            yield each


def _changed(value: Json, base: Json, other: Json) -> Json:
    """The value with each field in which `other` differs from `base`."""
    if (
        all(isinstance(each, dict) for each in (value, base, other))
        and value.keys() == base.keys() == other.keys()
    ):
        return {key: _changed(item, base[key], other[key]) for key, item in value.items()}
    return value if other == base else other


def _select(value: Json, path: tuple[str, ...], guessing: object) -> Json:
    try:
        return select(value, path)
    except Unknown:  # The field may have a default.
        if guessing:
            raise HyperchartError("MISSING_VALUE", "the value has no such field") from None
        raise


def _will_do(formula: Formula, value: Json) -> bool:
    if formula.role == "condition":
        return type(value) is bool
    kind, *names = formula.into.holder
    if kind != "setting" or names[0] in ("until", "model"):
        return True
    return (
        type(value) in (int, float) and value % 1 == 0 and value >= (names[0] not in ("retries", "delay_ms"))
    )
