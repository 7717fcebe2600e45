"""Questions whose answer needs a chart to be loaded, and so users' code to be run. None changes a run.

Each takes the settings last, so that a host can call it here, or give a `partial` of it to `children.ask`.
"""

from typing import TYPE_CHECKING

from hyperchart._chart.source import ChartError, Diagnostic
from hyperchart._settings import Settings
from hyperchart._values import Json

if TYPE_CHECKING:
    from hyperchart._runtime.revise.explain import Explanation
    from hyperchart._runtime.views.graph import Graph


def check(file: str, settings: Settings) -> list[Diagnostic]:
    """Every mistake in a chart."""
    from hyperchart._loading.charts import load
    from hyperchart._service.charts import check_in_project

    try:
        return list(check_in_project(load(file, project=settings.project), settings).diagnostics)
    except ChartError as error:
        from hyperchart._service.masking import masked_diagnostics

        return masked_diagnostics(error.diagnostics, settings)


def draw(file: str, settings: Settings) -> "Graph":
    """The states and arrows of a chart that has no errors."""
    from hyperchart._compiler import compile_chart
    from hyperchart._loading.charts import load
    from hyperchart._runtime.views.graph import graph_of

    return graph_of(compile_chart(load(file, project=settings.project)))


def simulate(file: str, scenario: dict[str, Json] | None, settings: Settings) -> Json:
    """One play of a chart, as `simulate --json` prints it."""
    from hyperchart._service import dry_runs
    from hyperchart.testing._results import result_json

    return result_json(dry_runs.simulate(file, scenario))


def explore(file: str, scenario: dict[str, Json] | None, max_seconds: float, settings: Settings) -> Json:
    """The runs of a chart that fail or cannot end, as `explore --json` prints them."""
    from hyperchart._service import dry_runs
    from hyperchart.testing._results import result_json

    warnings: list[str] = []
    result = dry_runs.explore(file, scenario, warnings.extend, max_seconds=max_seconds)
    return result_json(result) | ({"warnings": warnings} if warnings else {})


def explain(run_id: str, settings: Settings) -> "Explanation":
    """How a run's chart, as its file has it now, fits its journal."""
    from hyperchart._runtime.engine import Engine
    from hyperchart._runtime.revise import explain
    from hyperchart._service.charts import ChartFiles

    with Engine(settings) as engine:
        return explain.explain(engine, run_id, ChartFiles(settings).current)


def arguments(run_id: str, pinned: bool, settings: Settings) -> list[dict[str, Json]]:
    """The arguments of the chart that a run would go on under, as the fields of a form."""
    from hyperchart._errors import HyperchartError
    from hyperchart._runtime.engine import Engine
    from hyperchart._runtime.views.inspector.charts import arguments_of
    from hyperchart._service.charts import ChartFiles

    with Engine(settings) as engine:
        charts = ChartFiles(settings)
        try:
            program = charts.of_run(engine, run_id, pinned=pinned)
        except HyperchartError:  # The plan says what is wrong with the file, and offers the pinned chart.
            program = charts.of_run(engine, run_id, pinned=True)
    return arguments_of(program.chart)
