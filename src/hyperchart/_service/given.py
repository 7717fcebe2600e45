"""Charts that the program gave, which are known by their ids and not by their files."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from hyperchart import _collector
from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import ChartVersion
from hyperchart._program import Program
from hyperchart._runtime.run.versions import LoadedChart, in_dialect_of, load_chart
from hyperchart._service.charts import ChartFiles, Charts
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from hyperchart._authoring import Chart

File: TypeAlias = str | os.PathLike[str]


class GivenChart(NamedTuple):
    """A chart that has been checked, with its code loaded."""

    loaded: LoadedChart
    chart: "Chart[Any, Any] | None"
    """None if it was given as a file."""

    @classmethod
    def load(cls, chart: "Chart[Any, Any] | File", settings: Settings) -> "GivenChart":
        from hyperchart._authoring import Chart, source_of_chart

        if isinstance(chart, Chart):
            with _collector.paused():  # The first chart imports the checker.
                return cls(load_chart(source_of_chart(chart), settings), chart)
        return cls(ChartFiles(settings).named(os.fspath(chart)), None)

    @property
    def id(self) -> str:
        return self.loaded.program.chart.id


class GivenCharts(Charts):
    """`Charts` that stay as they were loaded, whatever becomes of their files."""

    def __init__(self, charts: Iterable[GivenChart]) -> None:
        self.by_id: dict[str, GivenChart] = {}
        for chart in charts:
            if self.by_id.setdefault(chart.id, chart) is not chart:
                raise HyperchartError("INVALID_OPTION", f"two of the charts have the id '{chart.id}'")

    def get(self, id: str) -> GivenChart:
        if id not in self.by_id:
            known = ", ".join(self.by_id) or "none"
            message = f"'{id}' is not among this Runtime's charts ({known}); add it to `charts`"
            raise HyperchartError("UNKNOWN_CHART", message)
        return self.by_id[id]

    def named(self, name: str) -> LoadedChart:
        return self.get(name).loaded

    def current(self, pin: ChartVersion, program: Program) -> LoadedChart:
        return in_dialect_of(pin, program, self.named(pin.document["id"]))
