"""Durable, typed statecharts for AI agents, scripts and human decisions."""

# A public name is added in `__init__.pyi`. Once used, it becomes a global here, and some hide built-ins.

import builtins as _builtins
import importlib as _importlib
import pathlib as _pathlib

from hyperchart import _collector

_STUB = _pathlib.Path(__file__).with_suffix(".pyi").read_text("utf-8").splitlines()
_HOMES = {line.split()[3]: line.split()[1] for line in _STUB if line.startswith("from ")}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    """Each is imported on first use: a YAML chart needs no builders, and building one no runtime."""
    if not (home := _HOMES.get(name)):
        raise AttributeError(f"module 'hyperchart' has no attribute '{name}'")
    with _collector.paused():
        globals()[name] = getattr(_importlib.import_module(home), name)
    return globals()[name]


def __dir__() -> list[str]:
    return _builtins.sorted({*globals(), *__all__})
