"""The two ways to write a chart, Python and documents. Each gives a `Source` for the one parser."""

from hyperchart._authoring.constants import arguments_of
from hyperchart._authoring.python_file import source_of_chart
from hyperchart._authoring.states import Chart

__all__ = ["Chart", "arguments_of", "source_of_chart"]
