"""Writing a chart in Python. It gives a `Source` for the same parser as a YAML or JSON file does."""

from hyperchart._authoring.builders.constants import arguments_of
from hyperchart._authoring.charts import Chart
from hyperchart._authoring.python_file import source_of_chart

__all__ = ["Chart", "arguments_of", "source_of_chart"]
