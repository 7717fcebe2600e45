"""Driving runs, operating on them, and reading them."""
