"""Importing a user's file as if its folder were a script's, and saying where it went wrong.

`folders` has the rules that keep the modules of different charts apart.
"""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from hyperchart._errors import HyperchartError
from hyperchart._usercode import files, folders
from hyperchart._usercode.files import Executed, Namespace


class LoadError(HyperchartError):
    """A user's module cannot be imported, or lacks a name. `__cause__` is what it raised, if anything."""

    def __init__(self, problem: str, file: str = "", line: int = 0) -> None:
        where = f"{file}:{line}: " if line else f"{file}: " if file else ""
        super().__init__("MODULE_LOAD_FAILED", where + problem)
        self.problem, self.file, self.line = problem, file, line


_loading: ContextVar[bool] = ContextVar("hyperchart.loading", default=False)


def loading() -> bool:
    """Whether the caller is the top level of a file that Hyperchart is importing."""
    return _loading.get()


def import_file(path: Path, directory: Path) -> Namespace:
    """The namespace of the file at a real path, for a chart in `directory`. It is executed at most once."""
    with files.lock:
        if (known := files.find(path)) is not None:
            return known.namespace
        if not path.is_file():
            raise LoadError("there is no such file", str(path))
        directory = directory.resolve()
        root = directory if path.is_relative_to(directory) else path.parent
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root = root.parent
        folders.enter(directory, (root, path.parent))
        with _reported(str(path)):
            if (name := _import_name(path, root)) is not None:
                importlib.import_module(name)
            return (files.find(path) or _execute_privately(path)).namespace


def import_name(name: str, directory: Path) -> Namespace:
    """The namespace of a dotted module: one from the chart's folder, or an installed one."""
    with files.lock:
        folders.enter(directory := directory.resolve())
        with _reported(name):
            return vars(importlib.import_module(folders.meant(name, directory)))


def _import_name(path: Path, root: Path) -> str | None:
    """The name under which its siblings import the file, unless that name means something else."""
    parts = path.relative_to(root).with_suffix("").parts
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    if path.suffix != ".py" or not parts or not all(part.isidentifier() for part in parts):
        return None
    top = folders.meant(parts[0], root)
    place = path if root / path.name == path else root / parts[0]
    return ".".join((top, *parts[1:])) if folders.provides(top, place) else None


def _execute_privately(path: Path) -> Executed:
    name = folders.name_for_file(path)
    spec = spec_from_file_location(name, path, loader=folders.TextLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return files.executed(vars(module))


@contextmanager
def _reported(subject: str) -> Iterator[None]:
    """Run an import, turning whatever it raises into an error at the user's own line."""
    token = _loading.set(True)
    try:
        yield
    except (Exception, SystemExit) as error:
        file, line = _culprit(error)
        if isinstance(error, SystemExit):
            problem = f"the module called exit({error.code!r}) while it was imported"
        else:
            problem = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
        raise LoadError(problem if file else f"cannot import {subject}: {problem}", file, line) from error
    finally:
        _loading.reset(token)


def _culprit(error: BaseException) -> tuple[str, int]:
    """The innermost line of the user's own code that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
        return error.filename, error.lineno or 0
    found, trace = ("", 0), error.__traceback__
    while trace is not None:
        name = trace.tb_frame.f_code.co_filename
        if not name.startswith("<") and not files.is_installed(name):
            found = name, trace.tb_lineno
        trace = trace.tb_next
    return found
