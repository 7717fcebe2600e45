"""What made-up data cannot settle: which other branches a choice may take, and whose fault a failure is.

1. A test is certain if it reads only known values, or if the values that are tried stand for all others.
2. Any other test may go either way. A search follows the ways that its data did not take as assumptions.
   They show what is reachable, but nothing behind one is a finding, since no run may be able to get there.
3. An expression that fails over made-up data is at fault only if the schemas declare that data.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from hyperchart._chart import expressions as tree
from hyperchart._chart.expressions import Expr, Ref
from hyperchart._chart.schemas import EACH
from hyperchart._errors import HyperchartError
from hyperchart._machine.calculation import Unknown
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.facts import Fault
from hyperchart._machine.frames import ChoiceFrame
from hyperchart._machine.state import RunState
from hyperchart._program import Node, StatePath
from hyperchart._program.edges import workflow
from hyperchart._values import Json
from hyperchart.testing._dependence import Decisive
from hyperchart.testing._fake_values import FakeValues
from hyperchart.testing._needs import Formula
from hyperchart.testing._uses import Place, limits, links

_UNKNOWN = Ref("run_id", "unknown")
_SHORT = 6
"""Lists of every length up to this are tried, where a condition asks for the length."""


class Fork(NamedTuple):
    """Another entry that a choice may take."""

    entry: int
    route: tuple[str, str]
    """The path of its state, and its label."""
    counted: bool
    """Whether it is only possible because a counter is no longer followed."""
    lasting: bool
    """Whether the choice will see the same data for as long as it does not take this entry."""


class _Blind(Evaluator):
    def read(self, ref: Ref) -> Json:
        if ref is _UNKNOWN:
            raise Unknown
        return super().read(ref)


class Doubts:
    def __init__(self, fakes: FakeValues, is_made_up: Callable[[Place], bool]) -> None:
        self._fakes, self._is_made_up = fakes, is_made_up
        self._needs, self._dependence = fakes.needs, fakes.dependence
        self._conditions: dict[int, list[Formula]] = {}
        """By the id of a condition: its formula for each state that can set it off."""
        for formula in self._needs.formulas:
            if formula.edge:
                self._conditions.setdefault(id(formula.expr), []).append(formula)
        self._mask = cache(lambda formula, widened: self._masked(formula, widened, formula.expr))
        self._ahead = cache(lambda node: set(workflow(node)))

    def _formula(self, choice: ChoiceFrame, condition: Expr) -> Formula:
        found = [each for each in self._conditions[id(condition)] if each.reader is choice.node]
        return next((each for each in found if choice.trigger.node in each.event), found[0])

    def _taken(self, run: RunState, choice: ChoiceFrame) -> tuple[int, bool]:
        """The entry at which the data stops, and whether that is because its condition fails."""
        reader = run.reader(choice)
        for entry, edge in enumerate(choice.route):
            try:
                if edge.condition is None or reader.condition(edge.condition):
                    return entry, False
            except HyperchartError:
                return entry, True
        raise AssertionError("the last entry of a route has no condition")

    def fails_falsely(self, run: RunState, choice: ChoiceFrame) -> int | None:
        """The entry whose condition fails only for want of real data, if there is one."""
        entry, fails = self._taken(run, choice)
        if fails and (condition := choice.route[entry].condition):
            return None if self._is_true_to_life(self._formula(choice, condition)) else entry
        return None

    def forks(self, run: RunState, choice: ChoiceFrame, *, assumed: bool, widened: bool) -> list[Fork]:
        entry, fails = self._taken(run, choice)
        certain = self._possible(run, choice, widened=False)
        if fails and (assumed or self.fails_falsely(run, choice) is not None):
            certain += range(entry, len(choice.route))
        possible = certain + (self._possible(run, choice, widened=True) if widened else [])
        others = [each for each in dict.fromkeys(possible) if fails or each != entry]
        lasting = bool(others) and not fails and not self._is_renewed(choice, entry)
        route = choice.node.path, choice.label
        return [Fork(each, route, each not in certain, lasting and each in certain) for each in others]

    def _is_renewed(self, choice: ChoiceFrame, entry: int) -> bool:
        """Whether a run that takes this entry can get new data for the conditions."""
        target = choice.route[entry].target
        for edge in choice.route:
            if edge.condition is not None:
                origins = self._dependence.origins(self._formula(choice, edge.condition))
                makers = [place.holder[1] for place in origins.places if place.holder[0] != "args"]
                elsewhere = any(maker.parent is not target.parent for maker in makers)
                if origins.hidden or elsewhere or self._dependence.grows(origins):
                    return True
                if target.actor or not self._ahead(target).isdisjoint(makers):
                    return True
        return False

    def _possible(self, run: RunState, choice: ChoiceFrame, *, widened: bool) -> list[int]:
        reader, found = _Blind(run.visits, choice.trigger, choice.node), list[int]()
        reader.event, reader.event_schema = choice.event, choice.event_schema
        for entry, edge in enumerate(choice.route):
            masked = edge.condition and self._mask(self._formula(choice, edge.condition), widened)
            try:
                if masked is None or reader.condition(masked):
                    return [*found, entry]
            except Unknown:
                found.append(entry)
            except HyperchartError:
                break
        return found

    def _masked(self, formula: Formula, widened: bool, expr: Expr) -> Expr:
        """A part of a condition, with an unknown in place of each test that is not certain."""
        masked = partial(self._masked, formula, widened)
        match expr:
            case tree.Logic():
                return tree.Logic(expr.operator, tuple(map(masked, expr.operands)))
            case tree.Unary(operator="not"):
                return tree.Unary("not", masked(expr.operand))
            case tree.IfElse():
                return tree.IfElse(*map(masked, tree.children(expr)))
            case tree.Compare(rest=[_, _, *_]):
                return tree.Logic("and", tuple(map(masked, links(expr))))
        lost = widened and self._dependence.counts(formula, expr)
        return expr if not lost and self._is_certain(formula, expr) else _UNKNOWN

    def settled(self) -> Decisive | None:
        """What steers, apart from what only the tests that may go either way read. None if there are none."""
        dependence, found = self._dependence, Decisive()
        certain = [
            (each, part) for each, part in dependence.parts if not each.edge or self._is_certain(each, part)
        ]
        for formula, part in certain:
            found.add(dependence.origins(formula, part), dependence.cap(formula, part))
        return found if len(certain) < len(dependence.parts) else None

    def _is_certain(self, formula: Formula, atom: Expr) -> bool:
        origins = self._dependence.origins(formula, atom)
        places = list(filter(self._is_made_up, origins.places))
        if origins.hidden or not places:
            return not origins.hidden
        if origins.formulas or not (found := limits(atom, self._needs.fixed(formula.reader))):
            return False
        subject, values = found
        if isinstance(subject, tree.Call) and subject.function == "len":
            short = all(isinstance(value, int) and value < _SHORT for value in values)
            if not short or any(self._fakes.kinds(place) != {"array"} for place in places):
                return False
            subject = subject.arguments[0]
        if (
            not isinstance(subject, Ref)
            or subject.as_json
            or not isinstance(subject.default, tree.Constant | None)
        ):
            return False
        return all(EACH not in place.path and self._fakes.is_exhaustive(place.holder) for place in places)

    def is_false_failure(self, run: RunState, fault: Fault) -> bool:
        """Whether real data might not have failed this expression."""
        if fault.code != "EXPRESSION_FAILED":
            return False
        node = run.program.nodes.get(StatePath(fault.path).static)
        for formula in self._needs.formulas:
            if formula.into.holder[0] == "setting":
                named = formula.reader is node and "`" in fault.message[:20]
            else:
                named = f"work out {str(formula.expr)[:150]}" in fault.message
            if named and not self._is_true_to_life(formula):
                return True
        return False

    def _is_true_to_life(self, formula: Formula) -> bool:
        origins = self._dependence.origins(formula)
        if not any(map(self._is_made_up, origins.places)):
            return True
        chain = {formula, *origins.formulas}
        if formula.into.holder[0] == "setting" or any(_needs_meaning(each.expr) for each in chain):
            return False
        used = [use.place for use, user in self._needs.uses if user in chain]
        places = [origin for place in used for origin in self._dependence.origins_of(place).places]
        return all(
            self._fakes.kinds(place) for place in (*origins.places, *places) if self._is_made_up(place)
        )

    def unsized(self) -> list[Node]:
        """The maps and batches whose size is computed from made-up data, and may not have been tried."""
        return [
            formula.into.holder[1]
            for formula in self._needs.formulas
            if formula.steers
            and formula.into.holder[0] in ("items", "batch")
            and any(map(self._is_made_up, self._dependence.origins(formula).places))
        ]


def _needs_meaning(expr: Expr) -> bool:
    """Whether it relies on more than a schema says: on what text holds, or on a computed key being there."""
    for part in tree.walk(expr):
        match part:
            case tree.Call(function="int" | "float") | tree.Method(name="split" | "splitlines"):
                return True
            case tree.Index(key=key) if any(isinstance(each, Ref | tree.Variable) for each in tree.walk(key)):
                return True
    return False
