"""The project's modules, and which of them an import means, found without importing anything."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hyperchart._stamps import Stamp, stamp
from hyperchart._usercode import files
from hyperchart._usercode.reach.sources import Source, source_from
from hyperchart._usercode.reach.uses import Import

_UNKNOWN = os.urandom(16).hex()
"""In place of the hash of what this process has loaded and no file holds any more."""
_IMPORT_S = 10
"""How long a module is taken to be at work, and so able to write a file that it then reads."""


class Module(NamedTuple):
    path: Path
    """Its file, or the folder of a package that has no `__init__.py`."""
    source: Source
    folder: Path | None
    """Where a package has its modules."""


class Project:
    """The files under `roots`, as one piece of work sees them.

    With `script_path`, they are what a new process with that `sys.path` would read. Without it, a file that
    this process has executed has the text that it had then.
    """

    def __init__(self, roots: Iterable[Path], script_path: Sequence[Path] | None = None) -> None:
        self.roots = list(dict.fromkeys(root.resolve() for root in roots))
        self._script_path = script_path
        self._modules: dict[Path, Module] = {}
        self._children: dict[tuple[Path, str], Module | None] = {}
        self._found: dict[tuple[Path, int, str], list[Module]] = {}
        self._folders: dict[Path, list[Path]] = {}
        self._added: list[Path] = []
        self._stamps: dict[Path, Stamp] = {}
        self._executed: dict[Path, files.Executed] = {}
        self._held: dict[Path, files.Executed] = {}

    def note_import(self, importer: Module, imported: Module) -> None:
        """After an edit, a module that is not executed again keeps what it has from the other."""
        holder, held = self._executed.get(importer.path), self._executed.get(imported.path)
        if holder and held and holder is not held:
            holder.imports.setdefault(imported.path, held)

    def read_by(self, module: Module, key: str, search: Callable[[], dict[Path, str]]) -> dict[Path, str]:
        """The hashes of the files that a statement reads. An executed module keeps those that it had."""
        if (file := self._executed.get(module.path)) is None:
            found = search()
            self._stamps.update((path, stamp(path)) for path in found)
        else:
            if key not in file.data:
                found = search()
                found |= {path: _UNKNOWN for path in found if file.ran_before(path, _IMPORT_S)}
                file.data[key] = search, found
            found = file.data[key][1]
        return {path: hashed for path, hashed in found.items() if self.owns(path)}

    def unknown(self, modules: Iterable[Module]) -> dict[str, str]:
        """Names and hashes for those that were edited between their import and the first look at them."""
        found = (
            each.path for each in modules if (file := self._executed.get(each.path)) and file.is_outdated
        )
        return {f"the earlier text of {self.name_of(path)}": _UNKNOWN for path in found}

    def stands(self) -> bool:
        """Whether the same work would give the same answer now."""
        return all(files.recorded(path) is file for path, file in self._executed.items()) and all(
            stamp(path) == then for path, then in self._stamps.items()
        )

    def owns(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.roots)) and not files.is_installed(path)

    def name_of(self, path: Path) -> str:
        """The path from the first root. A root that lies apart from it, as a worktree does, has its own."""
        first = self.roots[0]
        root = next((root for root in self.roots if path.is_relative_to(root)), first)
        return os.path.relpath(path, first if first.is_relative_to(root) else root)

    def is_file(self, path: Path) -> bool:
        self._stamps[path] = stamp(path)
        return os.path.isfile(path)

    def module_at(self, path: Path) -> Module:
        if path not in self._modules:
            source = source_from(self._text(path))
            self._modules[path] = Module(path, source, path.parent if path.name == "__init__.py" else None)
            for added in source.search_path:
                bases = (*self.roots[:1], path.parent, *path.parents[1:3])
                folders = ((base / added.lstrip("/")).resolve() for base in bases)
                self._added += filter(self.owns, folders)
                self._folders.clear()
        return self._modules[path]

    def _text(self, path: Path) -> bytes:
        file = None if self._script_path is not None else self._held.get(path) or files.find(path)
        if file is not None and file.text is not None:
            self._held = file.imports | self._held
            self._executed[path] = file
            self._stamps.pop(path, None)
            return file.text
        try:
            return path.read_bytes() if self.is_file(path) else b""
        except OSError:
            return b""

    def child(self, folder: Path | None, name: str) -> Module | None:
        if folder is None:
            return None
        if (folder, name) not in self._children:
            self._children[folder, name] = self._look_in(folder, name)
        return self._children[folder, name]

    def _look_in(self, folder: Path, name: str) -> Module | None:
        for path in (folder / name / "__init__.py", folder / f"{name}.py"):
            if self.is_file(path):
                return self.module_at(path.resolve()) if self.owns(path) else None
        if not os.path.isdir(path := folder / name):
            self._stamps[path] = stamp(path)
        elif self.owns(path):
            return Module(path, source_from(b""), path)
        return None

    def children(self, folder: Path | None, start: str = "") -> list[Module]:
        """The modules in a folder whose names start so."""
        if folder is None:
            return []
        self._stamps[folder] = stamp(folder)
        paths = (*folder.glob("*.py"), *(path.parent for path in folder.glob("*/__init__.py")))
        names = sorted(path.stem for path in paths if path.stem.startswith(start))
        return [found for name in names if (found := self.child(folder, name))]

    def find(self, importer: Module, origin: Import) -> Module | None:
        """The module that the import names, if it is the project's."""
        return self._way(importer, origin)[-1] if self._is_found(importer, origin) else None

    def _is_found(self, importer: Module, origin: Import) -> bool:
        parts = origin.module.count(".") + 1 if origin.module else 0
        return len(self._way(importer, origin)) == parts + bool(origin.level) > 0

    def _way(self, importer: Module, origin: Import) -> list[Module]:
        """The packages on the way to a module, and then the module, as far as they are the project's."""
        key = importer.path.parent, origin.level, origin.module
        if key not in self._found:
            parts = origin.module.split(".") if origin.module else []
            if origin.level:
                found = self._package(Path(os.path.normpath(key[0].joinpath(*[".."] * (origin.level - 1)))))
            else:
                found = self._top(key[0], parts.pop(0)) if parts else None
            way = self._found[key] = []
            while found:
                way.append(found)
                found = self.child(found.folder, parts.pop(0)) if parts else None
        return self._found[key]

    def _package(self, folder: Path) -> Module | None:
        if not self.owns(file := folder / "__init__.py"):
            return None
        return self.module_at(file) if self.is_file(file) else Module(folder, source_from(b""), folder)

    def _top(self, start: Path, name: str) -> Module | None:
        if self._script_path is None and (name in sys.stdlib_module_names or name == "hyperchart"):
            return None
        mere_folder = None
        for folder in self._search(start):
            if (found := self.child(folder, name)) and found.path != found.folder:
                return found
            mere_folder = mere_folder or found
        return mere_folder

    def _search(self, start: Path) -> list[Path]:
        """Where a file in `start` looks for a top-level name. The project may be installed as editable."""
        if start not in self._folders:
            around = [up for up in (start, *start.parents) if self.owns(up / "_")]
            inside = [up for up in around if os.path.isfile(up / "__init__.py")]
            added = [Path(entry).resolve() for entry in sys.path if os.path.isabs(entry)]
            folders = [
                *self._added,
                *(self._script_path or ()),
                *(up for up in around if up not in inside),
                *(folder for root in self.roots for folder in (root, root / "src")),
                *(folder for folder in added if self.owns(folder / "_")),
                *(up.parent for up in inside[-1:]),
            ]
            self._folders[start] = list(dict.fromkeys(folders))
        return self._folders[start]

    def loaded(self, importer: Module, origin: Import) -> Iterator[Module]:
        """The modules that an import executes."""
        yield from self._way(importer, origin)
        if origin.name and (found := self.find(importer, origin)):
            if origin.name == "*" and "__all__" in found.source.binders:
                yield from self.children(found.folder)
            elif child := self.child(found.folder, origin.name):
                yield child

    def packages_around(self, module: Module) -> Iterator[Module]:
        for folder in module.path.parents:
            if not self.owns(file := folder / "__init__.py") or not self.is_file(file):
                return
            yield self.module_at(file)

    def computed(self, importer: Module, start: str, complete: bool) -> list[Module]:
        """The modules that `import_module` may give for a name that starts so."""
        dotted = start.lstrip(".")
        level = len(start) - len(dotted)
        if complete:
            return list(filter(None, [self.find(importer, Import(level, dotted))]))
        package, _, rest = dotted.rpartition(".")
        if not package and not level:
            return self.children(importer.path.parent, rest)
        found = self.find(importer, Import(level, package))
        return self.children(found.folder, rest) if found else []
