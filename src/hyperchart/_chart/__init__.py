"""A chart as frozen data, and the parser that makes it from a chart document."""
