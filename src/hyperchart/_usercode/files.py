"""The users' files that this process has executed, each with the text it had then.

A file is known by its namespace, not its module, because `runpy` and test tools run files that never
enter `sys.modules`.
"""

import importlib
import os
import sys
import threading
import time
from collections.abc import Callable
from importlib.machinery import NamespaceLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from hyperchart._stamps import Stamp, stamp, status

Namespace: TypeAlias = dict[str, Any]

lock = threading.RLock()
"""Held while files are loaded or forgotten."""


class Executed:
    """One execution of a file."""

    def __init__(self, namespace: Namespace, path: Path | None, text: bytes | None) -> None:
        self.namespace = namespace
        self.path = path
        """The real path; None for code that has no file, as in a notebook."""
        self.text = text
        self.stamp: Stamp = object()
        """The file's, when it was last found to hold `text`."""
        self.is_outdated = False
        """Whether the file had been edited since it ran, when `text` was read."""
        self.module: ModuleType | None = None
        """Set if Hyperchart itself loaded the file."""
        self.imports: dict[Path, Executed] = {}
        """The executions that it holds on to through its imports, as far as they have been looked for."""
        self.data: dict[str, tuple[Callable[[], dict[Path, str]], dict[Path, str]]] = {}
        """For each statement that read files: how to hash them, and what that gave."""
        self.unnamed_types: dict[str, Callable[[], object]] = {}
        """Contracts that the file used without binding them to a variable."""
        self.unnamed_counts: dict[str, int] = {}
        """How many of those look alike, by their looks."""

    def ran_before(self, path: Path, margin_s: float = 0) -> bool:
        """Whether it is known to have begun at least that long before the latest change to that file."""
        seen, found = _first_seen.get(id(self.namespace.get("__spec__"))), status(path)
        return bool(seen and found and seen.time + margin_s < found.st_ctime <= time.time())


class _Sighting(NamedTuple):
    """A module as it was first seen, some time after its import."""

    spec: object
    time: float
    text: bytes | None
    """Unless it is installed."""


_by_namespace: WeakValueDictionary[int, Executed] = WeakValueDictionary()
"""Also the superseded ones, for as long as their functions exist. Each keeps its key alive."""
_by_path: dict[Path, Executed] = {}
"""The current execution of each file, in the order in which they finished."""
_first_seen: dict[int, _Sighting] = {}
"""By the id of a module's spec, which a reload replaces."""


def note_imports(*namespaces: Namespace) -> None:
    """These, or else all so far. Python keeps neither the text nor the time of an import."""
    for namespace in namespaces or _namespaces():
        if (spec := namespace.get("__spec__")) is not None and id(spec) not in _first_seen:
            name = namespace.get("__file__")
            is_users = isinstance(name, str) and name.endswith(".py") and not is_installed(name)
            text = _read(Path(namespace["__file__"])) if is_users else None
            _first_seen[id(spec)] = _Sighting(spec, time.time(), text)


def executed(namespace: Namespace) -> Executed:
    """The record of a namespace. The first call reads its file, so make it while the file is running."""
    if (known := _by_namespace.get(id(namespace))) is not None:
        return known
    note_imports()
    try:
        path = Path(namespace["__file__"]).resolve()
        file = Executed(namespace, path, path.read_bytes())
        seen = _first_seen.get(id(namespace.get("__spec__")))
        file.is_outdated = bool(seen and seen.text != file.text and file.ran_before(path))
        return record(file)
    except (KeyError, TypeError, OSError):
        return record(Executed(namespace, None, None))


def record(file: Executed) -> Executed:
    note_imports(file.namespace)
    _by_namespace[id(file.namespace)] = file
    earlier = None if file.path is None else _by_path.get(file.path)
    # A script that a sibling imports runs twice; the copy that the user started is the one they mean.
    if file.path is None or (
        earlier and earlier is not file and earlier.text == file.text and _is_main(earlier)
    ):
        discard(file)
        return file
    if earlier is not None and earlier is not file:
        discard(earlier)
    _by_path.pop(file.path, None)
    _by_path[file.path] = file
    return file


def discard(file: Executed) -> None:
    """Stop offering this execution, so that the file is run afresh when it is next needed."""
    # From here on only its own namespace keeps the record, so both go when the last function does.
    file.namespace["__hyperchart__"] = file
    if file.path is not None and _by_path.get(file.path) is file:
        del _by_path[file.path]


def recorded(path: Path) -> Executed | None:
    return _by_path.get(path)


def find(path: Path) -> Executed | None:
    """The current execution of the file at this real path, however it was imported."""
    if (known := recorded(path)) is not None:
        return known
    for name, namespace in _imported():
        if os.path.basename(name) == path.name and Path(name).resolve() == path:
            return executed(namespace)
    return None


def watch(folder: Path) -> None:
    """Record the modules that were imported from a chart's folder, so that their edits are noticed."""
    prefix = os.path.join(folder, "")
    for name, namespace in _imported():
        if name.startswith(prefix) and not is_installed(name):
            executed(namespace)


def is_installed(path: str | Path) -> bool:
    """Whether the file belongs to Python, to an installed package or to Hyperchart."""
    text = str(path)
    return "/site-packages/" in text or "/dist-packages/" in text or text.startswith(_LIBRARIES)


_LIBRARIES = tuple(
    os.path.join(folder, "")
    for written in (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))
    for folder in (written, os.path.realpath(written))
)


def users_modules() -> set[str]:
    """The file of each imported module that is not installed. A package's `__init__.py` need not exist."""
    names = set()
    for namespace in _namespaces():
        if isinstance(name := namespace.get("__file__"), str):
            names.add(name)
        elif isinstance(getattr(namespace.get("__spec__"), "loader", None), NamespaceLoader):
            names |= {os.path.join(folder, "__init__.py") for folder in namespace["__path__"]}
    return {name for name in names if not is_installed(name)}


def _namespaces() -> list[Namespace]:
    # Plain attribute access would make a lazy module load itself.
    return [
        object.__getattribute__(module, "__dict__")
        for module in list(sys.modules.values())
        if issubclass(type(module), ModuleType)
    ]


def _imported() -> list[tuple[str, Namespace]]:
    """The file name and namespace of each imported Python file that has no record yet."""
    return [
        (name, namespace)
        for namespace in _namespaces()
        if id(namespace) not in _by_namespace
        and isinstance(name := namespace.get("__file__"), str)
        and name.endswith(".py")
    ]


def _is_main(file: Executed) -> bool:
    return getattr(sys.modules.get("__main__"), "__dict__", None) is file.namespace


def reload_edited() -> None:
    """Forget each edited file, and those that may have imported it."""
    with lock:
        files = list(_by_path.items())
        edited = {path for path, file in files if _is_edited(path, file)}
        if not edited:
            return
        folders = {path.parent for path in edited}
        after_an_edit = False
        for path, file in files:
            after_an_edit = after_an_edit or path in edited
            # The program's own modules hold its state, so they go only if they are beside the edit.
            beside = path.parent in folders and not _is_main(file)
            if path in edited or beside or (after_an_edit and file.module is not None):
                _forget(file)
        while holders := [file for file in _by_path.values() if _holds_forgotten(file)]:
            for file in holders:
                _forget(file)
        importlib.invalidate_caches()


def _is_edited(path: Path, file: Executed) -> bool:
    now = stamp(path)  # Before the read, so that an edit in between is noticed next time.
    if file.is_outdated or (now != file.stamp and _read(path) != file.text):
        return True
    file.stamp = now
    return any(look() != found for look, found in file.data.values())


def _holds_forgotten(file: Executed) -> bool:
    return not _is_main(file) and any(recorded(path) is not held for path, held in file.imports.items())


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _forget(file: Executed) -> None:
    discard(file)
    for name, module in list(sys.modules.items()):
        if name != "__main__" and (
            module is file.module
            if file.module is not None
            else name == file.namespace.get("__name__") and vars(module) is file.namespace
        ):
            sys.modules.pop(name, None)
            # `from package import module` looks at the package before it looks at `sys.modules`.
            package, _, child = name.rpartition(".")
            if (parent := sys.modules.get(package)) and vars(parent).get(child) is module:
                delattr(parent, child)
