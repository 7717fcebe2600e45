"""The locks by which a process group starts only when the one before it is gone.

A driver's death frees its locks a moment before its watchers have acted. So a lock comes with a note that
names the watcher, and the next holder waits for that. Many locks can share a file, each with a range of it.
"""

import fcntl
import os
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path

from hyperchart._actions.process import watchers

_NOTE_BYTES = 64


class GroupLock:
    def __init__(self, path: Path, number: int | None) -> None:
        self._start = 0
        if number and _has_range_locks():
            self._start = number * _NOTE_BYTES
        elif number:
            path = path.with_stem(f"{path.stem}-{number}")
        self.file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)  # noqa: SIM115
        watchers.drivers_own.add(self.file)
        self._inode = str(os.fstat(self.file.fileno()).st_ino)

    def take(self) -> bool:
        """Whether it was free. It is held until every copy of `file` is closed."""
        try:
            if self._start:
                fcntl.fcntl(self.file, fcntl.F_OFD_SETLK, _range(self._start))
            else:
                fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def noted(self) -> tuple[int, str] | None:
        """The id and the name of the watcher that an earlier holder left."""
        match os.pread(self.file.fileno(), _NOTE_BYTES, self._start).decode(errors="replace").split():
            # A copy of the file, as in a fork of the run, names a watcher that has no reason to end.
            case [pid, name, self._inode]:
                return int(pid), name
        return None

    def note(self, watcher: watchers.Watcher | None) -> bool:
        """False if the disk is full."""
        text = f"{watcher.process.pid} {watcher.name} {self._inode}" if watcher else ""
        with suppress(OSError):
            return os.pwrite(self.file.fileno(), text.encode().ljust(_NOTE_BYTES), self._start) == _NOTE_BYTES
        return False

    def close(self) -> None:
        watchers.drivers_own.discard(self.file)
        self.file.close()


def _range(start: int) -> bytes:
    return struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, _NOTE_BYTES, 0)


@cache
def _has_range_locks() -> bool:
    """Linux's, which belong to an open file. POSIX's belong to a process, and so to all its tasks."""
    with suppress(AttributeError, OSError), open(os.devnull, "r+b") as file:
        return bool(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _range(0)))
    return False
