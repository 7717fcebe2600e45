"""From a file to a chart's document."""
