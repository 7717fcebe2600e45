"""The syntax of `${{ ... }}` inside strings. Nothing is evaluated, and a text is read in one pass."""

from hyperchart._chart.expression_parser import SIGNATURES, Signatures, parse_enclosed, parse_plain
from hyperchart._chart.expression_scanner import OPEN, RefSyntaxError
from hyperchart._chart.expressions import Constant, Expr
from hyperchart._chart.refs import Template
from hyperchart._chart.source import At

__all__ = ["OPEN", "SIGNATURES", "RefSyntaxError", "parse_template"]


def parse_template(text: str, at: At = (), signatures: Signatures = SIGNATURES) -> Template:
    """Split text into literal runs and expressions. Raises `RefSyntaxError`."""
    parts: list[str | Expr] = []
    literal: list[str] = []
    done = 0
    while (start := text.find(OPEN, done)) >= 0:
        literal.append(text[done:start])
        inside = start + len(OPEN)
        found, done = parse_plain(text, inside, at) or parse_enclosed(text, inside, at, signatures)
        if isinstance(found, Constant) and isinstance(found.value, str):
            literal.append(found.value)
        else:
            parts += "".join(literal), found
            literal.clear()
    parts.append("".join(literal) + text[done:])
    return Template(tuple(part for part in parts if part != ""), at)
