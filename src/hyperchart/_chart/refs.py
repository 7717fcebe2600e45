"""Templates and values: the parts of a chart that are filled in while it runs."""

from collections.abc import Iterator
from typing import TypeAlias

from msgspec import Struct

from hyperchart._chart.expressions import Expr, walk
from hyperchart._chart.expressions import Ref as Ref
from hyperchart._chart.expressions import Selector as Selector
from hyperchart._chart.source import At

ARTIFACT_SELECTORS = ("artifact_of", "join_artifact_of")


class Template(Struct, frozen=True):
    """Text with expressions in it. It always gives text, even when it is one expression."""

    parts: tuple[str | Expr, ...]
    at: At = ()

    def __str__(self) -> str:
        """The template as a document holds it."""
        return "".join(
            part.replace("${{", "${{ '${{' }}") if isinstance(part, str) else f"${{{{ {part} }}}}"
            for part in self.parts
        )


Value: TypeAlias = "bool | int | float | str | Expr | Template | list[Value] | dict[str, Value] | None"
"""JSON with expressions and templates at any depth. A `str` here is constant."""


def expressions_in(value: Value) -> Iterator[Expr]:
    """What stands in each `${{ }}` of a value."""
    if isinstance(value, Template):
        yield from (part for part in value.parts if not isinstance(part, str))
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from expressions_in(item)
    elif value is not None and not isinstance(value, str | int | float):
        yield value


def refs_in(value: Value) -> Iterator[Ref]:
    """Every ref that a value may read, however deep in an expression."""
    for expr in expressions_in(value):
        if isinstance(expr, Ref) and expr.default is None:
            yield expr
        else:
            yield from (part for part in walk(expr) if isinstance(part, Ref))
