"""Importing a user's file as if its folder were a script's, in a process that may hold many charts.

Three things differ from `python chart.py`. Files in a chart's folder are always compiled from their
text, since a `.pyc` misses an edit that keeps the size within one second. They never hide the standard
library, nor an installed package from Hyperchart. And the folder entered last owns a name, so that two
charts can each have a `helpers.py`.
"""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from hyperchart._errors import HyperchartError
from hyperchart._usercode import files
from hyperchart._usercode.files import Executed, Namespace
from hyperchart._values import digest


class LoadError(HyperchartError):
    """A user's module cannot be imported, or lacks a name. `__cause__` is what it raised, if anything."""

    def __init__(self, problem: str, file: str = "", line: int = 0) -> None:
        where = f"{file}:{line}: " if line else f"{file}: " if file else ""
        super().__init__("MODULE_LOAD_FAILED", where + problem)
        self.problem, self.file, self.line = problem, file, line


_PROJECT_MARKERS = ("hyperchart.toml", ".hyperchart", "pyproject.toml", ".git")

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
        for folder in dict.fromkeys((path.parent, root, directory)):
            _folders.enter(str(folder))
        _offer_project(directory)
        name = _import_name(path, root)
        with _reported(str(path)):
            if name is not None:
                importlib.import_module(name)
            return (files.find(path) or _execute_privately(path)).namespace


def import_name(name: str, directory: Path) -> Namespace:
    """The namespace of a dotted module: one from the chart's folder, or an installed one."""
    with files.lock:
        _folders.enter(str(directory.resolve()))
        _offer_project(directory.resolve())
        with _reported(name):
            return vars(importlib.import_module(name))


def _offer_project(directory: Path) -> None:
    """Let a chart import from the project around it, though that is not installed. All else comes first."""
    for folder in (directory, *directory.parents):
        if any(os.path.exists(folder / marker) for marker in _PROJECT_MARKERS):
            _folders.append(str(folder))
            return


def _import_name(path: Path, root: Path) -> str | None:
    """The name under which its siblings import the file, unless that name means something else."""
    parts = path.relative_to(root).with_suffix("").parts
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    if path.suffix != ".py" or not parts or not all(part.isidentifier() for part in parts):
        return None
    if (module := sys.modules.get(parts[0])) is not None:
        spec = getattr(module, "__spec__", None)
    else:
        spec = _folders.find_spec(parts[0], None)
    places = [] if spec is None else spec.submodule_search_locations or [spec.origin or ""]
    meant = (path, root / parts[0])
    return ".".join(parts) if any(Path(place).resolve() in meant for place in places) else None


def _execute_privately(path: Path) -> Executed:
    name = f"_chart_{digest(str(path))}"
    spec = spec_from_file_location(name, path, loader=_TextLoader(name, str(path)))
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


class _TextLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        path = Path(self.path).resolve()
        known = files.recorded(path)
        if known is not None and known.module is not None:
            # The import system returns whatever a loader leaves under the name.
            sys.modules[self.name] = known.module
            return
        text = path.read_bytes()
        file = Executed(vars(module), path, text)
        file.module = module
        files.record(file)
        try:
            exec(compile(text, self.path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            files.discard(file)
            raise
        files.record(file)


class _ChartFolders:
    """Finds modules in the folders of the charts that this process has loaded."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        """The latest first."""
        self._appended: set[str] = set()
        self._owners: dict[str, str] = {}
        """The folder that each top-level name came from."""

    def append(self, folder: str) -> None:
        if folder not in sys.path:
            sys.path.append(folder)
            self._appended.add(folder)

    def enter(self, folder: str) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        self.append(folder)  # For child processes, which inherit the path but not this finder.
        sys.path_importer_cache.pop(folder, None)
        self._folders = [folder, *(other for other in self._folders if other != folder)]
        for name, owner in list(self._owners.items()):
            if owner != folder and PathFinder.find_spec(name, [folder]) is not None:
                del self._owners[name]
                for loaded in [key for key in list(sys.modules) if key.partition(".")[0] == name]:
                    del sys.modules[loaded]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is None:
            spec = self._top_level(name)
        else:
            spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in self._owners else None
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = _TextLoader(name, spec.loader.path)
        return spec

    def _top_level(self, name: str) -> ModuleSpec | None:
        if name in sys.stdlib_module_names:
            return None
        for folder in self._folders:
            if (spec := PathFinder.find_spec(name, [folder])) is not None:
                break
        else:
            return None
        if files.is_installed(os.path.join(folder, name)):
            return None
        if spec.origin is None or not loading():
            others = [entry for entry in sys.path if entry not in self._appended]
            installed = PathFinder.find_spec(name, others)
            if installed is not None and installed.origin not in (None, spec.origin):
                return None
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        self._owners[name] = folder
        return spec


_folders = _ChartFolders()
