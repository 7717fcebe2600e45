"""Test a chart with scripted replies and a virtual clock."""
