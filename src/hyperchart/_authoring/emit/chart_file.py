"""Which file a chart belongs to."""

import ast
from pathlib import Path
from typing import NamedTuple

from hyperchart._authoring.builders.locations import Location, syntax_tree
from hyperchart._authoring.builders.states import ChartPart


class ChartFile(NamedTuple):
    directory: Path
    file: Path | None = None
    """Set if importing that file binds the chart to `variable`."""
    variable: str | None = None


def chart_file_of(chart: ChartPart) -> ChartFile:
    """The file with a variable for the chart, even if a factory elsewhere built it; else the building one."""
    top = chart._top
    if top is not None and top.file.path is not None:
        names = [name for name, value in top.file.namespace.items() if value is chart]
        if names and _only_as_script(top):
            return ChartFile(top.file.path.parent)
        if names:
            return ChartFile(top.file.path.parent, top.file.path, "chart" if "chart" in names else names[0])
    path = chart._author.path
    return ChartFile(Path.cwd() if path is None else path.parent)


def _only_as_script(site: Location) -> bool:
    """Whether the statement is under `if __name__ == "__main__":`."""
    if site.file.namespace.get("__name__") != "__main__" or b"__main__" not in (site.file.text or b""):
        return False
    line = site.position().line
    return any(
        isinstance(statement, ast.If)
        and ast.unparse(statement.test) in ("__name__ == '__main__'", "'__main__' == __name__")
        and statement.lineno <= line <= (statement.body[-1].end_lineno or 0)
        for statement in syntax_tree(site.file).body
    )
