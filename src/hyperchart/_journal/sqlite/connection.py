"""The SQLite database in the home: its schema, its connections and its transactions.

Every write holds one `flock` besides SQLite's own lock. Before 3.51.3, a commit and a checkpoint on
different connections can corrupt the file (sqlite.org/wal.html#walresetbug); checkpoints happen
inside commits, so the `flock` keeps the two apart.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from hyperchart._errors import HyperchartError
from hyperchart._journal import disk
from hyperchart._journal.blobs import labels
from hyperchart._journal.locks import FileLock
from hyperchart._journal.sqlite.ofd_lock import OfdLock

TIMEOUT = 60.0
"""Seconds to wait for another process's write."""

_RESTORE = "Restore it from a copy. Or, to start with no runs, move journal.* and the folder 'runs' away."
_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE COLLATE NOCASE,
    chart TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    draft INTEGER NOT NULL,
    parked INTEGER NOT NULL DEFAULT 0,
    epoch INTEGER NOT NULL DEFAULT 1,
    seq INTEGER NOT NULL,  -- The journal is at least this long.
    driver TEXT NOT NULL,
    wake_at INTEGER,
    summary TEXT
);
CREATE INDEX runs_due ON runs (parked, wake_at);
-- The key is (run number << 32) + seq. With no other index, a small append changes one page.
CREATE TABLE facts (
    key INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    format INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE mail (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL,
    at INTEGER NOT NULL,
    consumed INTEGER NOT NULL DEFAULT 0,
    key TEXT,
    body TEXT NOT NULL,
    UNIQUE (run, key)
);
CREATE INDEX mail_unread ON mail (run, id) WHERE NOT consumed;
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class SqliteFile:
    """One connection writes and another reads, so that a reader never waits for a sync."""

    def __init__(self, home: Path) -> None:
        self.path = home / "journal.db"
        self._flock = FileLock(home / "journal.lock")
        self._latch = OfdLock(self.path)
        self._writing = threading.Lock()
        self._reading = threading.Lock()
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None

    @contextmanager
    def write(self, patience: float = TIMEOUT) -> Iterator[sqlite3.Connection]:
        """A transaction that is durable once the block ends. It makes the database if there is none."""
        with self._writing:
            try:
                connection = self._take_writer(patience)
                try:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
                    connection.execute("COMMIT")
                finally:
                    if connection.in_transaction:
                        connection.execute("ROLLBACK")
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from None
            finally:
                self._flock.drop()

    def write_one(self, statement: str, values: Sequence[object]) -> int:
        """A transaction of one statement, which costs less than `write`. Gives the rows that it changed."""
        with self._writing:
            try:
                return self._take_writer(TIMEOUT).execute(statement, values).rowcount
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from None
            finally:
                self._flock.drop()

    def _take_writer(self, patience: float) -> sqlite3.Connection:
        if self._writer is None:
            disk.make_home(self.path.parent)
        if not self._flock.take(patience):
            raise HyperchartError(
                "STORE_FAILED",
                f"Another process has been writing to {self.path} for over {patience:g} s. "
                "If a Hyperchart command is suspended, continue or end it; then try again.",
            )
        self._writer = self._writer or self._create()
        return self._writer

    @contextmanager
    def read(self, query: str, values: Sequence[object] = ()) -> Iterator[Iterator[Any]]:
        """The rows of one query; none if there is no database yet."""
        with self._reading:
            try:
                self._reader = self._reader or self._open()
                if self._reader is None:
                    yield iter(())
                    return
                cursor = self._reader.execute(query, values)
                try:
                    yield cursor
                finally:
                    cursor.close()  # Ends the read transaction, which would hold checkpoints back.
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from None

    def all(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self.read(query, values) as rows:
            return list(rows)

    def close(self) -> None:
        with self._writing, self._reading:
            connections = [each for each in (self._reader, self._writer) if each]
            self._reader = self._writer = None
            if connections:
                # Closing checkpoints only when no one else is connected, so a holder need not be outwaited.
                with suppress(OSError):
                    self._flock.take(0.2)
            with self._latch.leaving():
                for connection in connections:
                    connection.close()
            self._flock.close()

    def _open(self) -> sqlite3.Connection | None:
        if self._is_empty():
            self._require_new(self._is_empty)
            return None
        connection, version = self._connect()
        if version == 0:  # Its maker is still at work, or was killed.
            with closing(connection):
                self._require_new(lambda: connection.execute("PRAGMA user_version").fetchone() == (0,))
            return None
        return connection

    def _is_empty(self) -> bool:
        try:
            return self.path.stat().st_size == 0
        except FileNotFoundError:
            return True

    def _require_new(self, is_still_blank: Callable[[], bool] = lambda: True) -> None:
        """Refuse a blank database in a home that has had runs. Another process may be making both now.

        An empty file is checked before SQLite sees it, which would delete the log beside it.
        """
        home, log = self.path.parent, Path(f"{self.path}-wal")
        if run_id := labels.stored_run(home / "runs"):
            sign = f"the files of the run '{run_id}' are beside it"
        elif self._is_empty() and os.path.exists(log) and os.path.getsize(log):
            sign = f"{log.name} is beside it"
        else:
            return
        if is_still_blank():
            state = "is empty" if self.path.exists() else "is missing"
            raise HyperchartError("JOURNAL_DAMAGED", f"{self.path} {state}, but {sign}. {_RESTORE}")

    def _create(self) -> sqlite3.Connection:
        if self._is_empty():
            self._require_new()
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        for suffix in ("", "-wal", "-shm"):
            disk.make_private(Path(f"{self.path}{suffix}"))
        connection, version = self._connect()
        try:
            if version == 0:
                self._require_new()
            connection.execute("PRAGMA journal_mode = WAL")
            if version == 0:
                connection.executescript(_SCHEMA)
            self._latch.hold()
        except BaseException:
            connection.close()
            raise
        return connection

    def _connect(self) -> tuple[sqlite3.Connection, int]:
        self._latch.enter()
        connection = sqlite3.connect(
            self.path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864"
            )
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise HyperchartError(
                    "JOURNAL_TOO_NEW",
                    f"{self.path} has schema {version}, and this version of Hyperchart reads schema "
                    f"{_VERSION}. Upgrade Hyperchart to use it.",
                )
        except BaseException:
            connection.close()
            raise
        return connection, version

    def _failure(self, error: sqlite3.Error | OSError) -> HyperchartError:
        if isinstance(error, OSError):
            return disk.failure(self.path, error)
        # The one error without a code is Python's own, for stored text that is not UTF-8.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return HyperchartError(
                "JOURNAL_DAMAGED",
                f"{self.path} is damaged: {str(error)[:200]}. {_RESTORE}",
            )
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            remedy = "If the disk is full, free some space; then resume the run or repeat the command."
        else:
            remedy = "Check that the folder is yours to write and that no other program has the file open."
        return HyperchartError("STORE_FAILED", f"Cannot use {self.path}: {error}. {remedy}")
