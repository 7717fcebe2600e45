"""The locks by which a process group starts only when the one before it is gone.

A driver's death frees its locks a moment before its watchers have acted. So a lock comes with a note that
names the watcher, and the next holder waits for that. Many locks can share a file, each with a range of it.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from hyperchart import _range_locks
from hyperchart._actions.process import watchers

_NOTE_BYTES = 64


class GroupLock:
    def __init__(self, path: Path, number: int | None) -> None:
        self._start = 0
        if number and _range_locks.are_available():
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
                _range_locks.set_lock(self.file.fileno(), fcntl.F_WRLCK, self._start, _NOTE_BYTES)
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
