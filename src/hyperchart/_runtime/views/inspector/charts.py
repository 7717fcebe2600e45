"""A chart before it runs, with its mistakes on the states that they concern."""

import os
from pathlib import Path

from msgspec import UNSET, structs

from hyperchart._actions.secrets import Secrets
from hyperchart._chart import model
from hyperchart._chart.parse import parse
from hyperchart._chart.schemas import is_typed
from hyperchart._chart.source import ChartError, Diagnostic
from hyperchart._compiler import check
from hyperchart._loading.charts import load, missing_subcharts
from hyperchart._program import Node, Program
from hyperchart._runtime.run.versions import describe
from hyperchart._runtime.views.graph import graph_of
from hyperchart._settings import Settings
from hyperchart._usercode.files import users_modules
from hyperchart._values import Json


def chart_view(target: str, settings: Settings) -> dict[str, Json]:
    """This runs a Python chart's code. `files` are those that the chart is made of, or lacks."""

    def shown(found: Diagnostic, program: Program | None) -> Json:
        data = structs.asdict(found) | {"file": found.file and name_in(settings.project, Path(found.file))}
        return Secrets(settings).hide(data | {"states": _concerned(found, program) if program else []})

    try:
        source = load(target, project=settings.project)
    except ChartError as error:
        found, files = (
            [shown(each, None) for each in error.diagnostics],
            {each.file for each in error.diagnostics} | users_modules(),
        )
        return {"graph": None, "diagnostics": found, "runnable": False, "files": sorted(files)}
    report, chart = check(source), parse(source.document)[0]
    program = report.program or (None if chart is None else Program(chart))
    nodes = [node for node in program.nodes.values() if node.parent] if program else []
    places = {node.path: source.position(node.state.at) for node in nodes}
    written_in = [at.file for at in places.values()] + [each.file for each in report.diagnostics]
    return {
        "graph": program and graph_of(program),
        "diagnostics": [shown(each, program) for each in report.diagnostics],
        "runnable": report.program is not None,
        "arguments": arguments_of(chart) if chart else [],
        "definitions": {node.path: definition_of(node) for node in nodes},
        "places": {
            path: f"{name_in(settings.project, Path(at.file))}:{at.line}"
            for path, at in places.items()
            if at.line
        },
        "files": sorted({*written_in, *users_modules(), *map(str, missing_subcharts(source))}),
    }


def name_in(project: Path, file: Path) -> str:
    return os.path.relpath(file, project) if file.is_relative_to(project) else str(file)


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


def arguments_of(chart: model.Chart) -> list[dict[str, Json]]:
    """The fields of a form. `applied` says that a run uses the default when it is given no value."""
    together = chart.args_schema if isinstance(chart.args_schema, dict) else {}
    shared, defaults = together.get("properties", {}), chart.defaults
    fields = []
    for name in {**chart.args, **shared}:
        argument = chart.args.get(name, model.Argument())
        own = argument.schema is not None
        field = {
            "name": name,
            "description": argument.description,
            "schema": argument.schema if own else shared.get(name),
            "root": argument.schema if own else together,
            "required": name not in defaults and (own or name in together.get("required", ())),
            "applied": name in defaults or is_typed(chart.args_schema),
        }
        fields.append(field if argument.default is UNSET else field | {"default": argument.default})
    return fields
