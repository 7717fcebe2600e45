"""What one inspector shows: the runs of a store and the charts of a project."""

import os

from hyperchart._errors import HyperchartError
from hyperchart._runtime.views.inspector.indexes import RunIndexes
from hyperchart._service.client import Client
from hyperchart._settings import Settings
from hyperchart._web.charts import Charts


class Site:
    """Safe to use from several threads."""

    def __init__(self, settings: Settings) -> None:
        self.client = Client.open(settings)
        self.runs = RunIndexes(self.client.engine)
        self.charts = Charts(settings)
        self.closing = False

    def close(self) -> None:
        self.client.close()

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
