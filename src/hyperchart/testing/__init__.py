"""Test a chart on the real machine, with scripted replies and a virtual clock: no tokens, no sleeping."""

from hyperchart.testing._api import explore, simulate
from hyperchart.testing._results import Exploration, Finding, Invocation, Simulation

__all__ = ["Exploration", "Finding", "Invocation", "Simulation", "explore", "simulate"]
