"""Charts before they run. Loading one can run its Python, so a request can only name one that is offered."""

import os
import sys
import threading
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

from msgspec import UNSET, structs

from hyperchart._chart import model
from hyperchart._chart.parse import parse
from hyperchart._chart.source import ChartError, Diagnostic, Source
from hyperchart._compiler import check
from hyperchart._errors import HyperchartError
from hyperchart._loading.charts import chart_files, load, locate
from hyperchart._program import Node, Program
from hyperchart._runtime.run.versions import describe
from hyperchart._runtime.views.graph import graph_of
from hyperchart._values import Json, digest


class Charts:
    """The charts in the project's `charts/`, and those that the inspector's own host has named."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._offered: dict[str, str] = {}
        self._files: dict[str, set[Path]] = {}
        self._lock = threading.Lock()

    def offer(self, target: str) -> str:
        """The name under which the page can ask for this chart. It may have mistakes, but must exist."""
        with self._lock:
            file, variable = locate(target, project=self._project)
            file, suffix = file.absolute(), f":{variable}" if variable else ""
        name = self._name(file) + suffix
        self._offered[name] = f"{file}{suffix}"
        return name

    def names(self) -> dict[str, str]:
        return {self._name(file): str(file) for file in chart_files(self._project / "charts")} | self._offered

    def source(self, name: str) -> Source:
        # The process serves on after a Python chart's import, and its folder and stdout are its host's.
        with self._lock, chdir("."), redirect_stdout(sys.stderr):
            return load(self._target(name), project=self._project)

    def view(self, name: str) -> dict[str, Json]:
        version = self.version(name)
        try:
            source = self.source(name)
        except ChartError as error:
            self._watch(name, [each.file for each in error.diagnostics])
            found = [self._diagnostic(each, None) for each in error.diagnostics]
            return {"name": name, "version": version, "graph": None, "diagnostics": found, "runnable": False}
        report, chart = check(source), parse(source.document)[0]
        program = report.program or (None if chart is None else Program(chart))
        nodes = [node for node in program.nodes.values() if node.parent] if program else []
        places = {node.path: source.position(node.state.at) for node in nodes}
        self._watch(name, [at.file for at in places.values()] + [each.file for each in report.diagnostics])
        return {
            "name": name,
            "version": version,
            "graph": program and graph_of(program),
            "diagnostics": [self._diagnostic(each, program) for each in report.diagnostics],
            "runnable": report.program is not None,
            "arguments": _arguments(chart) if chart else [],
            "definitions": {node.path: definition_of(node) for node in nodes},
            "places": {
                path: f"{self._name(Path(at.file))}:{at.line}" for path, at in places.items() if at.line
            },
        }

    def version(self, name: str) -> str:
        """Changes when a file that the chart is made of, or a module beside one, is saved."""
        target = self._target(name)
        files = {Path(target), Path(target.rpartition(":")[0] or target), *self._files.get(name, ())}
        files |= {module for file in files if file.suffix == ".py" for module in file.parent.glob("*.py")}
        stamps = []
        for file in sorted({file.resolve() for file in files}):
            with suppress(OSError):
                stamps.append((str(file), (status := file.stat()).st_mtime_ns, status.st_size))
        return digest(stamps)

    def _watch(self, name: str, files: list[str]) -> None:
        self._files[name] = self._files.get(name, set()) | {Path(file) for file in set(files) if file}

    def _target(self, name: str) -> str:
        if (target := self.names().get(name)) is None:
            message = f"this inspector does not show {name!r}; start one that does with: hyperchart view FILE"
            raise HyperchartError("CHART_NOT_FOUND", message)
        return target

    def _name(self, file: Path) -> str:
        return os.path.relpath(file, self._project) if file.is_relative_to(self._project) else str(file)

    def _diagnostic(self, found: Diagnostic, program: Program | None) -> dict[str, Json]:
        data = structs.asdict(found) | {"file": found.file and self._name(Path(found.file))}
        return data | {"states": _concerned(found, program) if program else []}


def _concerned(found: Diagnostic, program: Program) -> list[str]:
    """A mistake in an actor's template is on that state of every placement."""
    if found.path and found.path in program.nodes:
        return [found.path]
    around = [n for n in program.nodes.values() if n.parent and found.at[: len(n.state.at)] == n.state.at]
    deepest = max((len(node.state.at) for node in around), default=0)
    return [node.path for node in around if deepest and len(node.state.at) == deepest]


def definition_of(node: Node) -> Json:
    """A state as it is written, without the states inside it."""
    written = describe(node.state, without=("states", "actors", "chart"))
    if node.template:
        written["protocol"] = describe(node.template.protocol)
    return written


def _arguments(chart: model.Chart) -> list[dict[str, Json]]:
    together = chart.args_schema if isinstance(chart.args_schema, dict) else {}
    shared = together.get("properties", {})
    fields = []
    for name in {**chart.args, **shared}:
        argument = chart.args.get(name, model.Argument())
        own = argument.schema is not None
        field = {
            "name": name,
            "description": argument.description,
            "schema": argument.schema if own else shared.get(name),
            "root": argument.schema if own else together,
        }
        fields.append(field if argument.default is UNSET else field | {"default": argument.default})
    return fields
