"""Where the service gets a chart from."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from hyperchart._chart.source import ChartError, Diagnostic, Source
from hyperchart._machine.facts import ChartVersion
from hyperchart._program import Program
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.versions import LoadedChart, current_chart, load_chart
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from hyperchart._compiler import Report
    from hyperchart._runtime.revise.releases import Release


class Charts(Protocol):
    """Both methods block, and may import users' code."""

    release: "Release | None" = None
    """Set if these are the charts of a Runtime."""

    def named(self, name: str) -> LoadedChart:
        """The chart that a `Start` names."""

    def current(self, pin: ChartVersion, program: Program) -> LoadedChart:
        """What the chart that a run has pinned is now."""


class ChartFiles(Charts):
    """Charts as their files have them. Make one for each request, since a chart is read only once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._named: dict[str, LoadedChart] = {}
        self._loading = threading.Lock()
        self._current: tuple[ChartVersion, LoadedChart] | None = None
        self.warnings: list[Diagnostic] = []
        """What `check` says of the charts that were named."""

    def named(self, name: str) -> LoadedChart:
        """Several threads may call it."""
        from hyperchart._loading.charts import load

        with self._loading:
            if name not in self._named:
                source = load(name, project=self._settings.project)
                checked = check_in_project(source, self._settings)
                if checked.program is None:
                    raise ChartError([each for each in checked.diagnostics if each.severity == "error"])
                self.warnings += checked.diagnostics
                self._named[name] = load_chart(source, self._settings, checked.program)
            return self._named[name]

    def current(self, pin: ChartVersion, program: Program) -> LoadedChart:
        if self._current is None or self._current[0] != pin:
            self._current = pin, current_chart(pin, program, self._settings)
        return self._current[1]

    def of_run(self, engine: Engine, run_id: str, *, pinned: bool) -> Program:
        """The chart that a run would go on under."""
        replay = Replay(engine.store, run_id)
        return replay.program if pinned else self.current(replay.history.pin, replay.program).program


def check_in_project(source: Source, settings: Settings) -> "Report":
    """The compiler's rules, and the one that needs the agents' definitions."""
    from hyperchart._compiler import Report, check

    report = check(source)
    actions = report.program.actions() if report.program else ()
    if report.program and any(node.state.cache and node.state.action.kind == "agent" for node in actions):
        from hyperchart._actions.agents.caching import check_tools

        if errors := tuple(check_tools(report.program, source, settings)):
            return Report((*errors, *report.diagnostics), None)
    return report


def project_charts(settings: Settings) -> list[Path]:
    """The charts in the project's `charts/`. This loads none."""
    from hyperchart._loading.charts import chart_files
    from hyperchart._loading.helper_modules import is_helper

    return [file for file in chart_files(settings.project / "charts") if not is_helper(file)]


def locate_chart(settings: Settings, name: str) -> tuple[Path, str | None]:
    """The file and variable that a name stands for. This loads nothing."""
    from hyperchart._loading.charts import locate

    return locate(name, project=settings.project)
