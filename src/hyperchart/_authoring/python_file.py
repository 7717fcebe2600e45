"""The source of a chart that is written in Python."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hyperchart._authoring.homes import home_of
from hyperchart._authoring.standins import MARKER
from hyperchart._authoring.states import Chart
from hyperchart._chart.source import ChartError, Diagnostic, Source
from hyperchart._usercode import LoadError, files, reload_edited
from hyperchart._usercode.importing import import_file


def source_of_chart(chart: Chart[Any, Any]) -> Source:
    # Most commands read no Python chart, and need not load what writes one.
    from hyperchart._authoring.ref_tests import ref_tests
    from hyperchart._authoring.writer import write

    document, findings = write(chart)
    directory, file, variable = home_of(chart)
    files.watch(directory)
    sites = (*findings.positions.sites.values(), *findings.ref_sites, *filter(None, [chart._top]))
    return Source(
        document=document,
        directory=directory,
        file=file,
        variable=variable,
        positions=findings.positions,
        diagnostics=(*findings.diagnostics, *ref_tests(sites)),
    )


def load_python(file: Path, variable: str = "chart") -> Source:
    """The chart in that file as it is now. Whatever goes wrong is a `ChartError`."""
    file = file.resolve()
    reload_edited()
    try:
        namespace = import_file(file, file.parent)
    except LoadError as error:
        if isinstance(error.__cause__, ChartError):
            raise error.__cause__ from None
        raise _failed(error.problem, _fix_for(error), error.file or str(file), error.line) from error
    if not isinstance(found := namespace.get(variable), Chart):
        charts = [name for name, value in namespace.items() if isinstance(value, Chart)]
        fix = f"choose one as {file.name}:{charts[0]}" if charts else f"write {variable} = hc.chart(...)"
        if variable in namespace:
            raise _failed(f"'{variable}' is a {type(found).__name__}, not a chart", fix, str(file))
        raise _failed(f"the file has no variable '{variable}'", fix, str(file))
    return replace(source_of_chart(found), file=file, variable=variable)


def _fix_for(error: LoadError) -> str:
    cause = error.__cause__
    if type(cause).__name__ == "ValidationError" and (
        MARKER[:12] in error.problem or "=Ref]" in error.problem
    ):
        return "a model cannot be made from refs; write hc.bind(Model, field=ref)"
    if isinstance(cause, SystemExit):
        return 'put what runs the chart under if __name__ == "__main__":'
    if isinstance(cause, ModuleNotFoundError):
        return "install it where hyperchart is installed, or put it beside the chart"
    return "the file must import cleanly; try it with python" if cause else "check the path"


def _failed(message: str, fix: str, file: str, line: int = 0) -> ChartError:
    return ChartError([Diagnostic(code="MODULE_LOAD_FAILED", message=message, fix=fix, file=file, line=line)])
