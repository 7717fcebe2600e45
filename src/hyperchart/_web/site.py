"""What one inspector shows: the runs of a store and the charts of a project."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from hyperchart._errors import HyperchartError
from hyperchart._runtime.views.inspector.chart_file import chart_file_of
from hyperchart._runtime.views.inspector.charts import chart_view, name_in
from hyperchart._runtime.views.inspector.indexes import RunIndexes
from hyperchart._service import children
from hyperchart._service.charts import locate_chart, project_charts
from hyperchart._service.client import Client
from hyperchart._service.triggers.overview import TriggerEntry, overview
from hyperchart._settings import Settings, load_settings
from hyperchart._stamps import signature
from hyperchart._values import Json, digest


class Charts:
    """The charts in the project's `charts/`, and those that the inspector's own host has named.

    Loading one can run its Python, so a request can only name one of these.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._offered: dict[str, str] = {}
        self._files: dict[str, set[Path]] = {}
        self._viewed: dict[str, str] = {}
        """A chart that is open stays known while an edit makes it look like a helper module."""

    def offer(self, target: str) -> str:
        """The name under which the page can ask for this chart. It may have mistakes, but must exist."""
        file, variable = locate_chart(self._settings, target)
        file, suffix = file.absolute(), f":{variable}" if variable else ""
        name = name_in(self._settings.project, file) + suffix
        self._offered[name] = f"{file}{suffix}"
        return name

    def names(self) -> dict[str, str]:
        project = self._settings.project
        return {name_in(project, file): str(file) for file in project_charts(self._settings)} | self._offered

    def view(self, name: str, *, here: bool = False) -> dict[str, Json]:
        """The chart is loaded in a child, unless this process is about to end and says `here`."""
        version, file = self.version(name), self.target(name)
        self._viewed[name], query = file, partial(chart_view, file)
        view = query(self._settings) if here else children.ask(self._settings, query)
        self._files[name] = self._files.get(name, set()) | {Path(file) for file in view.pop("files") if file}
        return {"name": name, "version": version, **view}

    def version(self, name: str) -> str:
        """Changes when a file that the chart is made of, or a module beside one, is saved."""
        target = self.target(name)
        files = {Path(target), Path(target.rpartition(":")[0] or target), *self._files.get(name, ())}
        folders = {file.parent for file in files if file.suffix == ".py"}
        files |= {module for folder in folders for module in folder.glob("*.py")}
        found = sorted({file.resolve() for file in files})
        return digest([(str(file), mark) for file in found if (mark := signature(file))])

    def target(self, name: str) -> str:
        if (target := self._viewed.get(name) or self.names().get(name)) is None:
            message = f"this inspector does not show {name!r}; start one that does with: hyperchart view FILE"
            raise HyperchartError("CHART_NOT_FOUND", message)
        return target


class Site:
    """Safe to use from several threads."""

    def __init__(self, settings: Settings) -> None:
        self.client = Client.open(settings)
        self.runs = RunIndexes(self.client.engine)
        self.charts = Charts(settings)
        self.closing = False
        self._latest_settings = settings

    def close(self) -> None:
        self.client.close()

    def triggers(self) -> list[TriggerEntry]:
        """As the settings have them now, or had them when they could last be read."""
        with suppress(HyperchartError):
            self._latest_settings = load_settings(self.client.settings.project)
        settings = self._latest_settings
        return overview(self.client.engine, settings) if settings.triggers else []

    def run_version(self, run_id: str) -> str:
        """Changes with the run, and when its chart's file is saved or removed."""
        version = self.runs.version(run_id)
        if self.client.driver(run_id):
            return version
        with self.runs.reading(run_id) as run:
            return f"{version} {chart_file_of(run)}"

    def find(self, target: str) -> tuple[str, str]:
        """`runs` and an id, or `charts` and a name. A prefix of an id yields to the name of a chart."""
        run_id, no_run = None, None
        if not os.path.isfile(target):
            try:
                run_id = self.client.resolve(target, prefix=True)
            except HyperchartError as error:
                if error.code not in ("RUN_NOT_FOUND", "AMBIGUOUS_RUN") or target == "last":
                    raise
                no_run = error
        if run_id is not None and target in (run_id, "last"):
            return "runs", run_id
        try:
            return "charts", self.charts.offer(target)
        except HyperchartError as error:
            if run_id is not None:
                return "runs", run_id
            if no_run is None or error.code != "CHART_NOT_FOUND" or "/" in target or "." in target:
                raise
            raise HyperchartError(no_run.code, f"{no_run.message} Also, {error.message}") from None
