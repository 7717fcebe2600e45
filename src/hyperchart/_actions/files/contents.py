"""The hashes of the files that paths, folders and globs stand for.

A file is named as its entry names it: from the working directory, or from the chart's folder. So the result
is the same in a copy of the project.
"""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple, TypeAlias

from hyperchart._settings import HOME_NAME
from hyperchart._stamps import stamp_of, status
from hyperchart._values import digest

IN_CHART_DIR = "$HYPERCHART_CHART_DIR/"
"""Begins the name of a file that is found from the chart's folder."""
AS_CODE = "/#code"
"""Ends the name of a Python file whose comments and layout do not count. `reads` may have the same file."""
NOWHERE = Path(os.devnull, "none")
"""In place of a folder whose files are not wanted."""

_NEVER_READ = frozenset({".git", HOME_NAME, "__pycache__"})
_BIG_BYTES = 1 << 20
"""From this size on, a hash is kept for other processes too."""

_Files: TypeAlias = Iterator[tuple[str, os.stat_result]]


class Folders(NamedTuple):
    """Where a run's files are on this machine. Every method may block."""

    workdir: Path
    chart_dir: Path
    home: Path

    def locate(self, name: str) -> str:
        name = name.removesuffix(AS_CODE)
        if name.startswith(IN_CHART_DIR):
            return os.path.join(self.chart_dir, name.removeprefix(IN_CHART_DIR))
        return os.path.join(self.workdir, name)

    def name_of(self, file: Path) -> str:
        workdir, chart_dir = self.workdir.resolve(), self.chart_dir.resolve()
        file = file.parent.resolve() / file.name
        nearer = file.is_relative_to(chart_dir) and not workdir.is_relative_to(chart_dir)
        if file.is_relative_to(workdir) and not nearer:
            return str(file.relative_to(workdir))
        return IN_CHART_DIR + os.path.relpath(file, chart_dir)

    def scan(self, entries: Iterable[str]) -> dict[str, str]:
        """The hash of each file, by name. What is missing or cannot be read is left out."""
        files = {name: found for entry in dict.fromkeys(entries) for name, found in self._files_of(entry)}
        hashes = {}
        for name in sorted(files):
            with suppress(OSError):
                hashes[name] = self._hash(name, files[name])
        return hashes

    def _files_of(self, entry: str) -> _Files:
        if "\0" in entry:
            return
        # A file's own name may hold `[` or `*`.
        is_plain = not glob.has_magic(entry)
        if (is_plain and entry == os.path.normpath(entry)) or os.path.lexists(self.locate(entry)):
            yield from self._files_at(os.path.normpath(entry) if entry[:1] != "$" else entry)
        elif not is_plain:
            for match in glob.iglob(entry, root_dir=self.workdir, recursive=True):
                if _NEVER_READ.isdisjoint(match.split("/")) and not self._is_in_home(match):
                    yield from self._files_at(os.path.normpath(match))

    def _is_in_home(self, name: str) -> bool:
        inside = os.path.normpath(self.locate(name)) + "/"
        return inside.startswith(f"{self.home}/") and not f"{self.workdir}/".startswith(f"{self.home}/")

    def _files_at(self, name: str, around: tuple[str, ...] = ()) -> _Files:
        """`around` has the real paths of the folders that led here, since a link may lead back to one."""
        found = status(path := self.locate(name))
        if found and S_ISREG(found.st_mode):
            yield name, found
        elif found and S_ISDIR(found.st_mode) and (real := os.path.realpath(path)) not in around:
            with suppress(OSError):
                for child in os.listdir(path) if real != str(self.home) else ():
                    if child not in _NEVER_READ:
                        yield from self._files_at(
                            child if name == "." else f"{name}/{child}", (*around, real)
                        )

    def _hash(self, name: str, found: os.stat_result) -> str:
        from hyperchart._usercode import reach

        path, stamped = self.locate(name), stamp_of(found)
        if name.endswith(AS_CODE):
            return reach.code_hash(Path(path))
        if found.st_size < _BIG_BYTES or not isinstance(stamped, str):
            return reach.file_hash(path, stamped)
        note = self.home / "hashes" / digest(os.fsencode(path).hex())
        with suppress(OSError, ValueError):
            noted, hashed, _ = note.read_text().split("\n")
            if noted == stamped:
                return hashed
        hashed = reach.file_hash(path, stamped)
        with suppress(OSError):
            note.parent.mkdir(exist_ok=True)
            note.write_text(f"{stamped}\n{hashed}\n")
        return hashed


def shown(name: str) -> str:
    return name.removeprefix(IN_CHART_DIR).removesuffix(AS_CODE)
