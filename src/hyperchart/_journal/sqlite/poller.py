"""The thread that tells drivers of requests, and workers of parked runs that have got one.

SQLite cannot notify, but it can say cheaply whether anyone has committed. Only then is the store read, with
one query for all leases. So an idle store costs the same whatever it holds. The answer is one line of text:
a row for each lease would wait for the GIL as often, and its tuples would set off the garbage collector.
"""

import threading
import time
from collections.abc import Callable
from typing import Final, TypeAlias

from hyperchart._journal.base import call_watcher
from hyperchart._journal.sqlite.connection import SqliteFile

Subject: TypeAlias = str
"""The number and epoch of a lease, as in `7-2`."""
PARKED: Final[Subject] = "0-0"
"""Stands for all parked runs."""

_SECONDS = 0.05
_NONE, _DEPOSED = "0", "-1"
_NEWEST_REQUESTS = """SELECT group_concat(number || '-' || epoch || ' ' || coalesce(request, 0), ' ') FROM (
    SELECT number, epoch,
        (SELECT max(id) FROM mail INDEXED BY mail_unread WHERE run = number AND NOT consumed) AS request
        FROM runs WHERE parked = 0
    UNION ALL SELECT 0, 0, max(mail.id) FROM mail INDEXED BY mail_unread CROSS JOIN runs ON number = run
        WHERE NOT consumed AND parked)"""


class Poller:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._lock = threading.RLock()
        self._watchers: dict[Subject, dict[Callable[[], None], str]] = {}
        """Each with the newest request that it has been woken for."""
        self._version: object = None
        self._running = False

    def add(self, subject: Subject, wake: Callable[[], None]) -> None:
        with self._lock:
            self._watchers.setdefault(subject, {})[wake] = _NONE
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
        words = [word for (line,) in self._file.all(_NEWEST_REQUESTS) for word in line.split()]
        newest = dict(zip(words[::2], words[1::2], strict=True))
        self._version = version
        for subject, watchers in self._watchers.copy().items():
            news = newest.get(subject, _NONE if subject == PARKED else _DEPOSED)
            for wake, seen in watchers.copy().items():
                watchers[wake] = news
                if news not in (_NONE, seen):
                    call_watcher(wake)
