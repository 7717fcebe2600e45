"""Locks that the operating system frees when their holder dies.

These are `flock` locks. They belong to an open file, not to a process, so two holders in one process
exclude each other just as two processes do.
"""

import fcntl
import os
import time
from pathlib import Path

_open: set["FileLock"] = set()


class FileLock:
    """An exclusive lock on a file, which is made if need be. Not for use by two threads at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fd: int | None = None

    def take(self, timeout: float) -> bool:
        """Wait at most that many seconds: a holder that is frozen must not hang us for ever."""
        if self._fd is None:
            self._fd = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            _open.add(self)
        started = None
        while True:
            try:
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                started = started or time.monotonic()
            waited = time.monotonic() - started
            if waited >= timeout:
                return False
            # A busy writer leaves only short gaps, so try often at first.
            time.sleep(0.0003 if waited < 1 else 0.003)

    def drop(self) -> None:
        if self._fd is not None:
            fcntl.flock(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        self.drop()
        self.forget()

    def forget(self) -> None:
        """Close this process's copy of the file, leaving the lock to any process that shares it."""
        fd, self._fd = self._fd, None
        _open.discard(self)
        if fd is not None:
            os.close(fd)


def is_held(path: str | Path) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        # Shared, so that two processes that ask at once do not take each other for the holder.
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


def _forget_all() -> None:
    for lock in list(_open):
        lock.forget()


# `exec` closes these files by itself. A child that only forks would keep a dead parent's locks alive.
os.register_at_fork(after_in_child=_forget_all)
