"""Finds a chart's mistakes before it runs. It imports and executes none of the user's code."""

from msgspec import Struct
from msgspec.structs import replace

from hyperchart._chart.parse import parse
from hyperchart._chart.source import ChartError, Diagnostic, Source, capped, place_in_text
from hyperchart._compiler.actions import check_actions
from hyperchart._compiler.actors import check_actors, handled_messages
from hyperchart._compiler.context import CheckContext
from hyperchart._compiler.flow import Flow
from hyperchart._compiler.inputs import check_inputs
from hyperchart._compiler.lints import check_lints
from hyperchart._compiler.routes import check_routes
from hyperchart._compiler.signals import check_signal_use, check_waiters
from hyperchart._compiler.structure import check_structure
from hyperchart._compiler.values import check_values
from hyperchart._program import Program

__all__ = ["Report", "check", "compile_chart"]


class Report(Struct, frozen=True):
    diagnostics: tuple[Diagnostic, ...]
    """Every error and warning, in the order of the files."""
    program: Program | None
    """None if there is any error."""


def check(source: Source) -> Report:
    chart, unparsed = parse(source.document)
    # A file's own mistakes are reported once, however often it is used as a sub-chart.
    found = list(
        {(each.code, each.message, each.file, each.line): each for each in source.diagnostics}.values()
    )
    explained = {each.at for each in source.diagnostics}
    found += (each for each in unparsed if not (each.at[-1:] == ("chart",) and each.at in explained))
    program = None if chart is None else Program(chart, source.directory)
    if program is not None:
        found += _apply_rules(program, list(filter(_is_error, unparsed)))
    located = dict.fromkeys(_located(each, source) for each in capped(found))
    diagnostics = tuple(sorted(located, key=lambda each: (each.file, each.line)))
    return Report(diagnostics, None if any(map(_is_error, diagnostics)) else program)


def compile_chart(source: Source) -> Program:
    """The chart, ready to run. Raises `ChartError` with every error in it."""
    report = check(source)
    if report.program is None:
        raise ChartError(list(filter(_is_error, report.diagnostics)))
    return report.program


def _apply_rules(program: Program, unparsed: list[Diagnostic]) -> list[Diagnostic]:
    context = CheckContext(program, (each.at for each in unparsed))
    flow = Flow(context)
    handled = handled_messages(context)
    check_structure(context)
    check_actions(context)
    check_waiters(context)
    check_actors(context, handled)
    # With a route or a state missing, these would warn of what is only an effect of that mistake.
    if not unparsed and not any(map(_is_error, context.found.values())):
        check_routes(context, flow)
        check_lints(context)
        check_signal_use(context)
    check_inputs(context)
    check_values(context, flow, handled)
    return list(context.found.values())


def _is_error(diagnostic: Diagnostic) -> bool:
    return diagnostic.severity == "error"


def _located(diagnostic: Diagnostic, source: Source) -> Diagnostic:
    if diagnostic.file:
        return diagnostic
    message, before = diagnostic.message, diagnostic.before
    file, line, column = source.position(diagnostic.at, before)
    if before is not None and column is not None:
        message = message.replace(place_in_text(before), f"line {line}, column {column}", 1)
    return replace(diagnostic, file=file, line=line, message=message, before=None)
