"""What every rule shares: the states to look at, and the mistakes found so far."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from hyperchart._chart import hints, model
from hyperchart._chart.expressions import Expr
from hyperchart._chart.source import At, Diagnostic
from hyperchart._program import Kind, Node, Program, is_a

S = TypeVar("S", bound=Kind)

_LISTED = 8
"""Names that a message lists before it gives a count of the rest."""
_COMPARISONS = 50_000
"""Names compared in search of a misspelling. Past this, hints stop, so that many mistakes stay cheap."""


class CheckContext:
    def __init__(self, program: Program, faults: Iterable[At]) -> None:
        """`faults` is where the parser found mistakes."""
        self.program = program
        self.garbled = {at[:length] for at in faults for length in range(len(at) + 1)}
        """The parts of the document with such a mistake in them. The model may lack some of what they say."""
        self.nodes: list[Node] = list(_descend(program.root))
        """Every node, parents first; then those of the templates that are never placed."""
        self.charts = [node for node in self.nodes if isinstance(node.state, model.Chart | model.Subchart)]
        self.unplaced_nodes = dict.fromkeys(self._trial_nodes())
        self.nodes += self.unplaced_nodes
        self.found: dict[tuple[str, str, str, At], Diagnostic] = {}
        self._comparisons = 0

    def each(self, kind: type[S]) -> Iterator[Node[S]]:
        """The nodes whose state is of this kind, and can be reasoned about."""
        return (node for node in self.nodes if is_a(node, kind) and not is_opaque(node))

    def error(self, code: str, node: Node, at: At, message: str, fix: str, witness: str = "") -> None:
        self._report(node, Diagnostic(code=code, at=at, message=message, fix=fix, witness=witness))

    def warn(self, code: str, node: Node, at: At, message: str, fix: str, witness: str = "") -> None:
        found = Diagnostic(code=code, at=at, message=message, fix=fix, witness=witness, severity="warning")
        self._report(node, found)

    def nearest(self, wrong: str, choices: Collection[str]) -> str | None:
        """The choice that `wrong` is probably a misspelling of."""
        self._comparisons += len(choices)
        return hints.nearest(wrong, choices) if self._comparisons <= _COMPARISONS else None

    def suggest(self, wrong: str, choices: Collection[str], otherwise: str) -> str:
        """A fix for a name that is not among the choices."""
        if (close := self.nearest(wrong, choices)) and close != wrong:
            return f"did you mean {close!r}?"
        return f"use {listed(choices, 'or')}, or {otherwise}" if choices else otherwise

    def _report(self, node: Node, found: Diagnostic) -> None:
        # Messages use names as they were written, so every copy of a template or sub-chart gives one key.
        document = node.document
        key = (found.code, found.message, document.id, found.at[len(document.at) :])
        self.found.setdefault(key, replace(found, path=node.path.rstrip(".")))

    def _trial_nodes(self) -> Iterator[Node]:
        """Those of a placement for each template that has none, so that its states are checked too."""
        placed = {id(node.template) for node in self.nodes}
        for chart in map(body_of, self.charts):
            placements = {
                name: model.ActorDecl(template=name, at=template.at)
                for name, template in chart.actor_templates.items()
                if id(template) not in placed
            }
            for trial in Program(replace(chart, states={}, actors=placements)).root.actors.values():
                yield from _descend(trial)


def _descend(node: Node) -> Iterator[Node]:
    yield node
    for child in (*node.children.values(), *node.actors.values()):
        yield from _descend(child)


def body_of(node: Node) -> model.Chart:
    """The chart of the root, or of a sub-chart state."""
    chart = node.body
    assert isinstance(chart, model.Chart)
    return chart


def is_opaque(node: Node) -> bool:
    """Whether the state is unreadable or out of place. Once that is said, nothing else is said of it."""
    state = node.state
    if isinstance(state, model.Unreadable):
        return True
    if node.actor:
        return isinstance(state, model.Container | model.Final | model.Subchart)
    if node.is_region:
        return not isinstance(state, model.Compound)
    return isinstance(state, model.Receive | model.Reply)


def local_path(node: Node) -> str:
    """The path that a ref beside it would use."""
    return node.path.removeprefix(node.namespace.path).strip(".")


def name(node: Node) -> str:
    """What a message calls the node."""
    if isinstance(node.state, model.ActorDecl):
        return f"actor {node.id[1:]!r}"
    if node.actor:
        return f"{node.id!r} of {node.actor.state.template}"
    return repr(local_path(node)) if node.id else "the chart"


def shortened(expr: Expr) -> str:
    """The expression as a message shows it."""
    return text if len(text := str(expr)) <= 200 else f"{text[:120]} … {text[-60:]}"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    """Quoted names as a phrase, cut short if there are many."""
    shown = list(map(repr, islice(names, _LISTED + 1)))
    if len(shown) > _LISTED:
        return f"{', '.join(shown[:_LISTED])}, …"
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if len(shown) > 1 else "".join(shown)
