"""Python takes a `.pyc` for current if its source has the same size, and was modified in the same second."""

import functools
import glob
import struct
from contextlib import suppress
from pathlib import Path

from hyperchart._stamps import Stamp, stamp


def remove_outdated(source: Path) -> None:
    """Remove what a new process would run in place of the file's text, though the file has changed since."""
    _remove_outdated(source, stamp(source))


@functools.lru_cache(maxsize=65536)
def _remove_outdated(source: Path, _: Stamp) -> None:
    for compiled in (source.parent / "__pycache__").glob(f"{glob.escape(source.stem)}.*.pyc"):
        with suppress(OSError), compiled.open("rb") as file:
            found = source.stat()
            trusted = struct.pack("<3I", 0, int(found.st_mtime) & 0xFFFFFFFF, found.st_size & 0xFFFFFFFF)
            if file.read(16)[4:] == trusted and compiled.stat().st_mtime_ns <= found.st_ctime_ns:
                compiled.unlink()
