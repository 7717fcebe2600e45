"""From the FILE of a command to a `Source`: finding the chart, and writing its sub-charts in."""

import os
from collections.abc import Iterator
from functools import partial, reduce
from operator import getitem
from pathlib import Path

from msgspec.structs import replace

from hyperchart import _limits
from hyperchart._chart.hints import nearest, quote
from hyperchart._chart.parse import text_places
from hyperchart._chart.source import At, ChartError, Position, Source
from hyperchart._errors import HyperchartError
from hyperchart._loading.documents import read_written
from hyperchart._loading.located import DocumentError, Located, expand
from hyperchart._loading.scalars import find_character
from hyperchart._values import Json

SUFFIXES = (".py", ".yaml", ".yml", ".json")


def load(name: str, *, project: Path) -> Source:
    """The chart in a file, in `file.py:variable`, or under that name in the project's `charts/`.

    Raises `ChartError` if the file cannot be read, and `CHART_NOT_FOUND` if there is none.
    """
    return load_file(*locate(name, project=project))


def locate(name: str, *, project: Path) -> tuple[Path, str | None]:
    """The file and the variable that `load` would read."""
    path, variable = _split(name)
    return _find(path, project), variable


def load_file(file: Path, variable: str | None = None) -> Source:
    """The chart in that file. `variable` is for Python files, where it is `chart` by default."""
    loaded = _Loader().load(file, variable)
    if isinstance(loaded, ChartError):
        raise loaded
    return loaded


def chart_files(folder: Path) -> list[Path]:
    """The files in a folder that may hold a chart."""
    try:
        files = sorted(folder.iterdir())
    except (OSError, ValueError):
        return []
    return [file for file in files if _is_chart_file(file) and not file.name.startswith(("_", "."))]


def missing_subcharts(source: Source) -> Iterator[Path]:
    """The files that it names as sub-charts, and that are not there."""
    for found in source.diagnostics:
        if found.code == "SUBCHART_NOT_FOUND":
            name = reduce(getitem, found.at, source.document)
            yield Path(found.file).parent / _split(name)[0]


def _is_chart_file(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and os.path.isfile(file)


def _split(name: str) -> tuple[str, str | None]:
    path, _, variable = name.rpartition(":")
    return (path, variable) if path and variable.isidentifier() else (name, None)


def _find(name: str, project: Path) -> Path:
    given, charts = Path(os.path.expanduser(name)), project / "charts"
    if _is_chart_file(given):
        return given
    found = [file for suffix in ("", *SUFFIXES) if _is_chart_file(file := charts / f"{name}{suffix}")]
    if len(found) > 1:
        raise HyperchartError(
            "AMBIGUOUS_CHART", f"{name!r} could be {' or '.join(map(str, found))}; give the path"
        )
    if found:
        return found[0]
    if os.path.isfile(given):
        problem = f"{name!r} is not a chart file; the name of one ends in {', '.join(SUFFIXES)}"
        raise HyperchartError("CHART_NOT_FOUND", problem)
    named = [file.stem for file in chart_files(charts)]
    beside = [str(file) for file in chart_files(given if os.path.isdir(given) else given.parent)]
    if meant := nearest(name, named) or _nearest_file(given, beside):
        fix = f"did you mean {meant!r}?"
    else:
        fix = (
            f"the charts there are {', '.join(named[:20])}"
            if named
            else "`hyperchart init` writes a first one"
        )
    raise HyperchartError("CHART_NOT_FOUND", f"{name!r} is no chart file, and no chart in {charts}; {fix}")


def _nearest_file(given: Path, files: list[str]) -> str | None:
    stems = {Path(file).stem: file for file in files}
    return stems[meant] if (meant := nearest(given.stem, stems)) else None


class _Loader:
    """Loads one chart. A file is read once, however often it is used as a sub-chart."""

    def __init__(self) -> None:
        self.loaded: dict[tuple[Path, str | None], Source | ChartError] = {}
        self.open: list[Path] = []

    def load(self, given: Path, variable: str | None) -> Source | ChartError:
        file, is_python = Path(os.path.realpath(given)), given.suffix.lower() == ".py"
        if (file, variable) not in self.loaded:
            try:
                self.loaded[file, variable] = self.read(file, variable, is_python=is_python)
            except DocumentError as error:
                self.loaded[file, variable] = ChartError([error.diagnostic])
            except ChartError as error:
                self.loaded[file, variable] = error
        return self.loaded[file, variable]

    def read(self, file: Path, variable: str | None, *, is_python: bool) -> Source:
        if is_python:
            from hyperchart._authoring.python_file import load_python

            return load_python(file, variable or "chart")
        if variable is not None:
            problem, fix = "only a Python file holds named charts", f"leave out ':{variable}'"
            raise DocumentError("UNREADABLE_FILE", file, 0, problem, fix)
        return self.document(file)

    def document(self, file: Path) -> Source:
        written = read_written(file)
        if written.loose_spelling:
            _restore_spellings(written)
        subcharts: dict[At, Source] = {}
        locate = partial(_position, str(file), written, subcharts)
        source = Source(document=written.data, directory=file.parent, file=file, locate=locate)
        diagnostics = list(written.warnings)
        self.open.append(file)
        for state, at, folder in list(_subcharts(written.data, (), file.parent)):
            inner = self.subchart(state["chart"], source, at)
            # One that cannot be read keeps its file's name, and the rest of the chart is still checked.
            if isinstance(inner, Source):
                state["chart"] = inner.document | {"base": os.path.relpath(inner.directory, folder)}
                subcharts[at] = inner
            if len(diagnostics) < _limits.MISTAKES:
                diagnostics += (replace(found, at=(*at, *found.at)) for found in inner.diagnostics)
        self.open.pop()
        document = expand(written.data, file) if subcharts and not self.open else written.data
        return replace(source, document=document, diagnostics=tuple(diagnostics))

    def subchart(self, name: str, outer: Source, at: At) -> Source | ChartError:
        path, variable = _split(name)
        given = outer.directory / path
        if not _is_chart_file(given):
            meant = _nearest_file(
                given, [os.path.relpath(file, outer.directory) for file in chart_files(given.parent)]
            )
            code, problem = "SUBCHART_NOT_FOUND", f"the sub-chart {quote(name)} is no chart file"
            fix = (
                f"did you mean {meant!r}?"
                if meant
                else "give the path of a YAML, JSON or Python file from this one"
            )
        elif (file := given.resolve()) in self.open:
            circle = " -> ".join(each.name for each in (*self.open[self.open.index(file) :], file))
            code, problem = "SUBCHART_CYCLE", f"a chart contains itself: {circle}"
            fix = "sub-charts are written in before the run; repeat work with a transition or a map"
        elif len(self.open) >= _limits.STATE_DEPTH:
            code, problem = (
                "CHART_TOO_LARGE",
                f"sub-charts are nested more than {_limits.STATE_DEPTH} levels deep",
            )
            fix = "move some of the inner states outward"
        else:
            source = self.load(given, variable)
            if isinstance(source, ChartError) or isinstance(source.document, dict):
                return source
            code, problem = "INVALID_CHART_KIND", f"the sub-chart {quote(name)} holds no chart"
            fix = "write a mapping with 'id', 'initial' and 'states' in it"
        position = outer.position(at)
        return ChartError([DocumentError(code, position.file, position.line, problem, fix).diagnostic])


def _subcharts(owner: Json, at: At, folder: Path) -> Iterator[tuple[dict[str, Json], At, Path]]:
    """Each sub-chart state that names a file, where its `chart` is, and the folder of the chart around it."""
    for table in ("states", "actor_templates") if isinstance(owner, dict) else ():
        for id, state in owner[table].items() if isinstance(owner.get(table), dict) else ():
            if not isinstance(state, dict) or state.get("kind") != "subchart":
                yield from _subcharts(state, (*at, table, id), folder)
            elif isinstance(chart := state.get("chart"), str):
                yield state, (*at, table, id, "chart"), folder
            elif isinstance(chart, dict):
                yield from _subcharts(
                    chart, (*at, table, id, "chart"), folder / str(chart.get("base") or ".")
                )


def _restore_spellings(written: Located) -> None:
    """Where the chart wants text, `3.10` and `0755` are those characters, and not 3.1 and 755."""
    places = written.places()
    for at in text_places(written.data):
        if (spelling := places.nearest(at).spelling) is not None:
            reduce(getitem, at[:-1], written.data)[at[-1]] = spelling


def _position(
    file: str, written: Located, subcharts: dict[At, Source], at: At, before: str | None
) -> Position:
    """`subcharts` has each that has a file of its own, by where it is written in."""
    for length in range(len(at) + 1):
        if inner := subcharts.get(at[:length]):
            return inner.position(at[length:], before)
    place = written.places().nearest(at)
    if before is None or place.start is None:
        return Position(file, place.line)
    return Position(file, *find_character(written.text, place.start, before))
