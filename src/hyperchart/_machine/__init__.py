"""The semantics of a chart, with no I/O, clock, randomness or user code."""
