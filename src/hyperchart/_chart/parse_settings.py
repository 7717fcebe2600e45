"""Reading the settings of a state that may come from data."""

from hyperchart._chart.cursor import LARGEST_INTEGER, Cursor
from hyperchart._chart.expressions import Expr
from hyperchart._chart.instants import EXAMPLE, instant_of
from hyperchart._chart.parse_data import ref_or, template
from hyperchart._chart.ref_syntax import OPEN
from hyperchart._chart.refs import Template, expressions_in


def whole_number(part: Cursor, least: int, most: int = LARGEST_INTEGER) -> int | Expr | None:
    if isinstance(part.raw, str) and OPEN in part.raw:
        return next(expressions_in(ref_or(part, (), "a whole number or one expression")), None)
    return part.integer(least, most)


def text_or_data(part: Cursor) -> str | Template | Expr | None:
    """Text as it is written, a template, or an expression that stands alone and so keeps its type."""
    if not isinstance(part.raw, str) or OPEN not in part.raw or part.reading.dialect == 1:
        return part.text()
    if (found := template(part)) is None:
        return None
    return found if len(found.parts) > 1 else found.parts[0] if found.parts else ""


def model_name(part: Cursor) -> str | Template | Expr | None:
    return text_or_data(part) if isinstance(part.raw, str) and part.raw else part.name()


def instant(part: Cursor) -> Template | Expr | None:
    """A time that the chart spells is a template with nothing to fill in."""
    if part.raw is not None and not isinstance(part.raw, str):
        part.wrong("an ISO 8601 time", f"write one such as {EXAMPLE}")
        return None
    if not isinstance(found := text_or_data(part), str):
        return found
    try:
        instant_of(found)
    except ValueError as error:
        part.fault("INVALID_UNTIL", str(error), f"write one such as {EXAMPLE}, or with Z for UTC")
        return None
    return Template((found,), part.at)
