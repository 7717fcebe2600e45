"""The `hyperchart` command."""

from hyperchart._cli.app import main

__all__ = ["main"]
