"""The thread that tells drivers of requests, and workers of parked runs that have got one.

SQLite cannot notify, but it can say cheaply whether anyone has committed. Only then is the store read, with
one query for all leases. So an idle store costs the same whatever it holds.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, TypeAlias

from hyperchart._journal.base import call_watcher
from hyperchart._journal.sqlite.connection import SqliteFile

Subject: TypeAlias = tuple[int, int]
"""The number and epoch of a lease."""
PARKED: Final[Subject] = (0, 0)
"""Stands for all parked runs."""

_SECONDS = 0.05
_DEPOSED = -1
_NEWEST_REQUESTS = """
    SELECT number, epoch,
        (SELECT max(id) FROM mail INDEXED BY mail_unread WHERE run = number AND NOT consumed)
        FROM runs WHERE parked = 0
    UNION ALL SELECT 0, 0, max(mail.id) FROM mail INDEXED BY mail_unread CROSS JOIN runs ON number = run
        WHERE NOT consumed AND parked"""


@dataclass
class _Watcher:
    wake: Callable[[], None]
    seen: int | None = None


class Poller:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._lock = threading.RLock()
        self._watchers: dict[Subject, list[_Watcher]] = {}
        self._version: object = None
        self._running = False

    def add(self, subject: Subject, wake: Callable[[], None]) -> None:
        with self._lock:
            self._watchers.setdefault(subject, []).append(_Watcher(wake))
            self._version = None
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="hyperchart-inbox", daemon=True).start()

    def remove(self, subject: Subject) -> None:
        with self._lock:
            self._watchers.pop(subject, None)

    def stop(self) -> None:
        with self._lock:
            self._watchers.clear()

    def _run(self) -> None:
        while True:
            with self._lock:
                self._running = bool(self._watchers)
                if not self._running:
                    return
                call_watcher(self._poll)
            time.sleep(_SECONDS)

    def _poll(self) -> None:
        version = self._file.all("PRAGMA data_version")
        if version == self._version:
            return
        newest = {(number, epoch): request for number, epoch, request in self._file.all(_NEWEST_REQUESTS)}
        self._version = version
        for subject, watchers in list(self._watchers.items()):
            news = newest.get(subject, None if subject == PARKED else _DEPOSED)
            for watcher in watchers:
                before, watcher.seen = watcher.seen, news
                if news is not None and news != before:
                    call_watcher(watcher.wake)
