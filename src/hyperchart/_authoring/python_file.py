"""The source of a chart that is written in Python."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hyperchart._authoring.charts import Chart
from hyperchart._authoring.emit.chart_file import chart_file_of
from hyperchart._chart.source import ChartError, Diagnostic, Source
from hyperchart._usercode import LoadError, files, reload_edited
from hyperchart._usercode.importing import import_file

_FAILED = "MODULE_LOAD_FAILED"
_NAMES_A_REF = r"(?:not|,|type|got) '?(?:Ref|Template)\b|input_type=(?:Ref|Template)\b"


def source_of_chart(chart: Chart[Any, Any]) -> Source:
    # Most commands read no Python chart, and need not load what writes one.
    from hyperchart._authoring.emit.lint_refs import ref_tests
    from hyperchart._authoring.emit.writer import write

    document, findings = write(chart)
    directory, file, variable = chart_file_of(chart)
    files.watch(directory)
    sites = (*findings.sites.values(), *findings.ref_sites, *filter(None, [chart._top]))
    return Source(
        document=document,
        directory=directory,
        file=file,
        variable=variable,
        locate=lambda at, before: findings.position(at),
        diagnostics=(*findings.diagnostics.values(), *ref_tests(sites)),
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
        code, fix = _explained(error)
        raise _failed(error.problem, fix, error.file or str(file), error.line, code) from error
    if not isinstance(found := namespace.get(variable), Chart):
        charts = [name for name, value in namespace.items() if isinstance(value, Chart)]
        fix = f"choose one as {file.name}:{charts[0]}" if charts else f"write {variable} = hc.chart(...)"
        if variable in namespace:
            raise _failed(f"'{variable}' is a {type(found).__name__}, not a chart", fix, str(file))
        raise _failed(f"the file has no variable '{variable}'", fix, str(file))
    return replace(source_of_chart(found), file=file, variable=variable)


def _explained(error: LoadError) -> tuple[str, str]:
    """A code and a fix. Compiled code refuses a ref with its own exception, which only names the class."""
    cause, names_a_ref = error.__cause__, re.search(_NAMES_A_REF, error.problem)
    if names_a_ref and type(cause).__name__ == "ValidationError":
        return "REF_MISUSED", "a model cannot be made from refs; write hc.bind(Model, field=ref)"
    if names_a_ref and isinstance(cause, TypeError):
        forms = "hc.t(), hc.literal(text).join(ref) or hc.is_in(ref, text)"
        return (
            "REF_MISUSED",
            f"a ref has no value until the chart runs; use {forms}, or pass it to a function",
        )
    if isinstance(cause, SystemExit):
        return _FAILED, 'put what runs the chart under if __name__ == "__main__":'
    if isinstance(cause, ModuleNotFoundError):
        return (
            _FAILED,
            "install it where hyperchart is installed, or put it beside the chart or in the project's root",
        )
    return _FAILED, "the file must import cleanly; try it with python" if cause else "check the path"


def _failed(message: str, fix: str, file: str, line: int = 0, code: str = _FAILED) -> ChartError:
    return ChartError([Diagnostic(code=code, message=message, fix=fix, file=file, line=line)])
