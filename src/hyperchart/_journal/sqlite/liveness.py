"""How other processes tell that this one lives, and which runs it drives.

A store locks one file in `holders/`, which the operating system unlocks when the process dies. Each lease is
a hard link to that file. The lock belongs to the file under all its names, so any number of leases need one
descriptor, and a lease is given up by removing a name, which works on a full disk too.
"""

import os
from contextlib import suppress
from pathlib import Path

from hyperchart._journal.locks import FileLock, is_held


class Liveness:
    """`begin` and `add_lease` need the lock on writing, which keeps them apart in all processes."""

    def __init__(self, home: Path) -> None:
        self.number = int.from_bytes(os.urandom(8)) >> 1
        self._holders, self._drivers = home / "holders", home / "drivers"
        self._lock: FileLock | None = None
        self._unlinked: dict[str, FileLock] = {}
        """Where the file system has no hard links, each lease locks a file of its own."""

    def begin(self) -> FileLock:
        if self._lock is None:
            self._holders.mkdir(0o700, exist_ok=True)
            for left in self._holders.iterdir():
                if not is_held(left):
                    left.unlink(missing_ok=True)
            self._lock = _locked(self._holders / str(self.number))
        return self._lock

    def is_alive(self, process: int) -> bool:
        return is_held(self._holders / str(process))

    def add_lease(self, number: int, epoch: int) -> None:
        path, lock = self._path(number, epoch), self.begin()
        try:
            os.link(lock.path, path)
        except OSError:
            self._drivers.mkdir(0o700, exist_ok=True)
            self.remove_lease(number, epoch)  # Left by a process that was killed before it committed.
            try:
                os.link(lock.path, path)
            except OSError:
                self._unlinked[path] = _locked(Path(path))

    def has_lease(self, number: int, epoch: int) -> bool:
        """Whether any live process does."""
        return is_held(self._path(number, epoch))

    def remove_lease(self, number: int, epoch: int) -> None:
        path = self._path(number, epoch)
        with suppress(OSError):
            os.unlink(path)
        if lock := self._unlinked.pop(path, None):
            lock.close()

    def end(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            with suppress(OSError):
                lock.path.unlink()
            lock.close()

    def _path(self, number: int, epoch: int) -> str:
        return f"{self._drivers}/{number}-{epoch}.lock"


def _locked(path: Path) -> FileLock:
    lock = FileLock(path)
    lock.take(5)  # The file is new, so whoever else has it is only looking.
    return lock
