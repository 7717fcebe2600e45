"""The thread, with a connection of its own, that keeps a process's leases and hears notifications.

Its session holds an advisory lock on a random *token*, which each lease names. When the process dies
its connection closes and the lock goes, so its runs read as interrupted at once. A process that is
frozen or cut off keeps the lock but stops renewing, and its leases run out.
"""

import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psycopg

from hyperchart._errors import HyperchartError
from hyperchart._journal.base import call_watcher
from hyperchart._journal.postgres.pool import Connection, Pool, one

RUN_CHANNEL = "hyperchart_run"
"""A run that has a driver got a request or a job's outcome, or changed hands. The payload is its number."""
DUE_CHANNEL = "hyperchart_due"
"""A parked run got a request, or a run was parked with work to do."""

# Leases are timed by the server's clock, so that the clocks of the machines need not agree.
NOW = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"
SERVER_START = "(extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint"

MINE = "(number, epoch) IN (SELECT * FROM unnest(%(numbers)s::bigint[], %(epochs)s::bigint[]))"
# One locked row must not hold up the others. A busy driver renews its own row as it appends.
_RENEW = f"""
    UPDATE hyperchart_runs SET wake_at = {NOW} + %(lease)s, server_start = {SERVER_START}
    WHERE number IN (SELECT number FROM hyperchart_runs WHERE {MINE} AND driver IS NOT NULL
                     FOR NO KEY UPDATE SKIP LOCKED)"""
_QUIET = f"""
    SELECT number, epoch FROM hyperchart_runs
    WHERE {MINE} AND NOT EXISTS (SELECT FROM hyperchart_mail WHERE run = number AND NOT consumed)"""


class LeaseRenewer:
    def __init__(self, pool: Pool, lease_ms: int) -> None:
        self.token = int.from_bytes(os.urandom(8)) >> 1
        self.server_start: int | None = None
        """When the server that granted the lock was started."""
        self._pool = pool
        self._lease_ms = lease_ms
        self._lock = threading.RLock()
        self._leases: dict[tuple[int, int], list[Callable[[], None]]] = {}
        """The watchers of each lease, by its run's number and its epoch."""
        self._due: list[Callable[[], None]] = []
        self._thread: threading.Thread | None = None
        self._alarm: socket.socket | None = None

    def start(self) -> None:
        """Once this returns, the token is locked and no notification is missed."""
        with self._lock:
            if self._thread is None:
                # The pool waits for a server that is restarting, and says what is wrong with any other.
                connection = self._pool.run(self._connect_beside)
                self._alarm, bell = socket.socketpair()
                self._thread = threading.Thread(
                    target=self._run, args=(connection, bell), name="hyperchart-leases", daemon=True
                )
                self._thread.start()

    def stop(self) -> None:
        with self._lock:
            thread, alarm = self._thread, self._alarm
            self._thread = self._alarm = None
            self._due.clear()
        if thread and alarm:
            with alarm:
                alarm.send(b"!")
            thread.join(2)

    def keep(self, number: int, epoch: int) -> None:
        with self._lock:
            self._leases[number, epoch] = []

    def forget(self, number: int, epoch: int) -> None:
        with self._lock:
            self._leases.pop((number, epoch), None)

    def watch(self, number: int, epoch: int, wake: Callable[[], None]) -> None:
        with self._lock:
            self._leases.get((number, epoch), []).append(wake)

    def watch_due(self, wake: Callable[[], None]) -> None:
        self.start()
        with self._lock:
            self._due.append(wake)

    def _connect_beside(self, pooled: Connection) -> Connection:
        pooled.execute("SELECT 1")  # The pool tries again only if its own connection turns out broken.
        return self._connect()

    def _connect(self) -> Connection:
        connection = self._pool.connect()
        try:
            # Shared, because a session of ours that was cut off may linger with the same lock.
            query = f"SELECT {SERVER_START}, pg_advisory_lock_shared(%s)"
            self.server_start = one(connection, query, (self.token,))[0]
            connection.execute(f"LISTEN {RUN_CHANNEL}; LISTEN {DUE_CHANNEL}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _run(self, connection: Connection, bell: socket.socket) -> None:
        with bell:
            while True:
                try:
                    with suppress(psycopg.Error):
                        self._serve(connection, bell)
                finally:
                    connection.close()
                while connection.closed:
                    if _wait([bell.fileno()], 0.1):
                        return
                    with suppress(psycopg.Error, HyperchartError):
                        connection = self._connect()
                self._wake_due()  # Notifications sent in between are lost.

    def _serve(self, connection: Connection, bell: socket.socket) -> None:
        """Work until the bell rings."""
        renew_at = 0.0
        while True:
            if time.monotonic() >= renew_at:
                self._renew(connection)
                renew_at = time.monotonic() + self._lease_ms / 4000
            if notices := list(connection.notifies(timeout=0)):
                if any(notice.channel == DUE_CHANNEL for notice in notices):
                    self._wake_due()
                numbers = {notice.payload for notice in notices if notice.channel == RUN_CHANNEL}
                with self._lock:
                    self._wake([lease for lease in self._leases if str(lease[0]) in numbers])
            elif bell.fileno() in _wait([connection.fileno(), bell.fileno()], renew_at - time.monotonic()):
                return

    def _renew(self, connection: Connection) -> None:
        with self._lock:
            leases = list(self._leases)
        if leases:
            numbers, epochs = map(list, zip(*leases, strict=True))
            values = {"numbers": numbers, "epochs": epochs, "lease": self._lease_ms}
            connection.execute(_RENEW, values)
            # The safety net for lost notifications.
            self._wake(set(leases).difference(connection.execute(_QUIET, values)))

    def _wake(self, leases: Iterable[tuple[int, int]]) -> None:
        with self._lock:
            for wake in [wake for lease in leases for wake in self._leases.get(lease, ())]:
                call_watcher(wake)

    def _wake_due(self) -> None:
        with self._lock:
            for wake in list(self._due):
                call_watcher(wake)


def _wait(fds: list[int], seconds: float) -> list[int]:
    """Those that are ready to read. Unlike `select`, `poll` takes descriptors past 1023."""
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return [fd for fd, _ in poll.poll(max(seconds, 0) * 1000)]
