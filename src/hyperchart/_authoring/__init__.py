"""The two ways to write a chart, Python and documents. Each gives a `Source` for the one parser."""

from hyperchart._authoring.builders.constants import arguments_of
from hyperchart._authoring.builders.states import Chart
from hyperchart._authoring.python_file import source_of_chart

__all__ = ["Chart", "arguments_of", "source_of_chart"]
