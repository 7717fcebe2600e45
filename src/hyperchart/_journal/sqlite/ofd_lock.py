"""Keeping SQLite's sign that a database is in use, whatever files users' functions open.

SQLite's locks are POSIX locks, and a process loses those on a file when it closes any descriptor of it
(sqlite.org/howtocorrupt.html, 2.2). A function that reads every file of the project does that. The next
command would then take itself for the last user, and delete the log that the driver is still writing.
So a writer repeats the two lasting locks with Linux's locks of an open file, which nothing else can drop.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hyperchart._range_locks import set_lock

_RANGES = {"": (0x4000_0002, 510), "-shm": (128, 1)}
"""By suffix: the bytes of SQLite's SHARED lock, and its "DMS" byte (sqlite.org/walformat.html)."""

_changing = threading.Lock()
_users: dict[Path, set["OfdLock"]] = {}
_descriptors: dict[Path, dict[str, int]] = {}
"""Closing these drops SQLite's locks too, so they stay open while this process has a connection."""


class OfdLock:
    def __init__(self, database: Path) -> None:
        self._database = database

    def enter(self) -> None:
        """Before a connection is opened."""
        with _changing:
            _users.setdefault(self._database, set()).add(self)

    def hold(self) -> None:
        """Once a connection has the log open. A file system may have no such locks."""
        with _changing, suppress(OSError):
            held = _descriptors.setdefault(self._database, {})
            for suffix in _RANGES.keys() - held.keys():
                held[suffix] = os.open(f"{self._database}{suffix}", os.O_RDONLY)
                set_lock(held[suffix], fcntl.F_RDLCK, *_RANGES[suffix])

    @contextmanager
    def leaving(self) -> Iterator[None]:
        """Close the connections in this block. The last one anywhere must be free to fold the log in."""
        with _changing:
            users, held = _users.get(self._database, set()), {}
            users.discard(self)
            if not users:
                _users.pop(self._database, None)
                held = _descriptors.pop(self._database, {})
            for descriptor in held.values():
                with suppress(OSError):
                    set_lock(descriptor, fcntl.F_UNLCK, 0, 0)
            try:
                yield
            finally:
                for descriptor in held.values():
                    os.close(descriptor)


def _forget_all() -> None:
    global _changing
    _changing = threading.Lock()
    _users.clear()
    while _descriptors:
        for descriptor in _descriptors.popitem()[1].values():
            os.close(descriptor)


os.register_at_fork(after_in_child=_forget_all)
