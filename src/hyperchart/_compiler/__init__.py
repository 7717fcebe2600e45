"""Finds a chart's mistakes before it runs. It imports and executes none of the user's code."""

from msgspec import Struct
from msgspec.structs import replace

from hyperchart._chart.parse import parse
from hyperchart._chart.source import ChartError, Diagnostic, Source
from hyperchart._program import Program

__all__ = ["Report", "check", "compile_chart"]


class Report(Struct, frozen=True):
    diagnostics: tuple[Diagnostic, ...]
    """Every error and warning, in the order of the files."""
    program: Program | None
    """None if there is any error."""


def check(source: Source) -> Report:
    chart, found = parse(source.document)
    program = None if chart is None else Program(chart)
    diagnostics = tuple(dict.fromkeys(_located(each, source) for each in (*source.diagnostics, *found)))
    return Report(diagnostics, None if any(each.severity == "error" for each in diagnostics) else program)


def compile_chart(source: Source) -> Program:
    """The chart, ready to run. Raises `ChartError` with every error in it."""
    report = check(source)
    if report.program is None:
        raise ChartError([each for each in report.diagnostics if each.severity == "error"])
    return report.program


def _located(diagnostic: Diagnostic, source: Source) -> Diagnostic:
    if diagnostic.line:
        return diagnostic
    position = source.position(diagnostic.at)
    return replace(diagnostic, file=diagnostic.file or position.file, line=position.line)
