"""The SQLite database in the home: its connections and its transactions.

Every write holds one `flock` besides SQLite's own lock. Before 3.51.3, a commit and a checkpoint on
different connections can corrupt the file (sqlite.org/wal.html#walresetbug); checkpoints happen
inside commits, so the `flock` keeps the two apart.

Threads that write at the same time share a transaction, and so a sync: whoever gets the lock next does
all the work that is waiting. Work that refuses fails alone and is not undone, so it must check before it
changes what matters. An error of the database or the disk fails the whole transaction.
"""

import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from hyperchart._errors import HyperchartError
from hyperchart._journal import base, disk
from hyperchart._journal.blobs import labels
from hyperchart._journal.locks import FileLock
from hyperchart._journal.sqlite import migrations
from hyperchart._journal.sqlite.ofd_lock import OfdLock

TIMEOUT = 60.0
"""Seconds to wait for another process's write."""

_PAGES_AT_ONCE = 2048
"""How many free pages `compact` gives back before it lets others write."""
_QUICK_TO_REWRITE = 65_536
"""The pages of a database that can be rewritten whole, well within `TIMEOUT`."""

_RESTORE = "Restore it from a copy. Or, to start with no runs, move journal.* and the folder 'runs' away."

T = TypeVar("T")
Values: TypeAlias = Sequence[object] | Mapping[str, object]


class _Batch(Struct, eq=False):
    works: Sequence[Callable[[sqlite3.Connection], Any]]
    outcomes: list[Any] | None = None


class SqliteFile:
    """One connection writes and another reads, so that a reader never waits for a sync."""

    def __init__(self, home: Path) -> None:
        self.path = home / "journal.db"
        self._flock = FileLock(home / "journal.lock")
        self._in_use = OfdLock(self.path)
        self._writing = threading.Lock()
        self._reading = threading.Lock()
        self._waiting: deque[_Batch] = deque()
        self._undo: list[Callable[[], None]] = []
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None

    def write(self, work: Callable[[sqlite3.Connection], T], timeout: float = TIMEOUT) -> T:
        """Do work in a transaction, durably. It makes the database if there is none."""
        return base.only(self.write_all([work], timeout))

    def write_all(
        self, works: Sequence[Callable[[sqlite3.Connection], T]], timeout: float = TIMEOUT
    ) -> list[T | Exception]:
        """What each work gave or raised. It may be done on another thread."""
        batch = _Batch(works)
        try:
            self._waiting.append(batch)
            with self._writing:
                if batch.outcomes is None:
                    try:
                        self._commit_waiting(self._take_writer(timeout))
                    except (sqlite3.Error, OSError) as error:
                        raise self._failure(error) from None
                    finally:
                        self._withdraw(batch)
                        self._flock.drop()
        finally:
            self._withdraw(batch)
        assert batch.outcomes is not None
        return batch.outcomes

    def write_alone(self, statement: str, values: Values) -> bool:
        """Make one statement a transaction, which saves two more. Says whether it changed any row.

        It does nothing while another thread writes, since those that wait had better share a sync.
        """
        if self._writing.locked():
            return False
        with self._writing:
            try:
                return self._take_writer(TIMEOUT).execute(statement, values).rowcount > 0
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from None
            finally:
                self._flock.drop()

    def compact(self, *, has_writers: bool) -> None:
        """Shrink the file by its free pages, a few at a time.

        A file from an earlier release must be rewritten once first. If it is large, that is left for a time
        when nobody else writes, and until then new runs fill its free pages.
        """
        if self._is_empty():
            return
        with self._outside_transactions() as db:
            if not _pragma(db, "auto_vacuum") and (free := _pragma(db, "freelist_count")):
                if has_writers and _pragma(db, "page_count") - free > _QUICK_TO_REWRITE:
                    return
                db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            steps = -(-_pragma(db, "freelist_count") // _PAGES_AT_ONCE)
        for _ in range(steps):
            with self._outside_transactions() as db:
                db.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
            time.sleep(0.01)  # The lock is not fair, so whoever waits for it needs a gap.
        with self._outside_transactions() as db:
            # Only a checkpoint shortens the file. A reader that outlasts this wait leaves it to the next one.
            db.execute("PRAGMA busy_timeout = 2000")
            try:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                db.execute(f"PRAGMA busy_timeout = {int(TIMEOUT * 1000)}")

    @contextmanager
    def _outside_transactions(self) -> Iterator[sqlite3.Connection]:
        with self._writing:
            try:
                yield self._take_writer(TIMEOUT)
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from None
            finally:
                self._flock.drop()

    def on_rollback(self, undo: Callable[[], None]) -> None:
        """For work with an effect outside the database. `undo` is called before anyone else can write."""
        self._undo.append(undo)

    def _withdraw(self, batch: _Batch) -> None:
        if batch.outcomes is None:
            with suppress(ValueError):
                self._waiting.remove(batch)

    def _commit_waiting(self, db: sqlite3.Connection) -> None:
        done: dict[_Batch, list[Any]] = {}
        try:
            db.execute("BEGIN IMMEDIATE")
            for _ in range(len(self._waiting)):
                if self._waiting:
                    done[batch := self._waiting.popleft()] = []
                    done[batch] = [_attempt(work, db) for work in batch.works]
            db.execute("COMMIT")
        except BaseException as error:
            cause = error if isinstance(error, sqlite3.Error | OSError) else InterruptedError("interrupted")
            done = {batch: [self._failure(cause) for _ in batch.works] for batch in done}
            for undo in self._undo:
                undo()
            if db.in_transaction:
                db.execute("ROLLBACK")
            raise
        finally:
            self._undo.clear()
            for batch, outcomes in done.items():
                batch.outcomes = outcomes

    def _take_writer(self, timeout: float) -> sqlite3.Connection:
        if self._writer is None:
            disk.make_home(self.path.parent)
        if not self._flock.take(timeout):
            raise HyperchartError(
                "STORE_FAILED",
                f"Another process has been writing to {self.path} for over {timeout:g} s. "
                "If a Hyperchart command is suspended, continue or end it; then try again.",
            )
        self._writer = self._writer or self._create()
        return self._writer

    def all(
        self, query: str, values: Values = (), take: Callable[[Iterable[Any]], list[Any]] = list
    ) -> list[Any]:
        """The rows of one query, or those that `take` wants. There are none if there is no database yet."""
        if self._reader is None:
            self._open_reader()
        with self._reading:
            try:
                if self._reader is None:
                    return []
                # Closing ends the read transaction, which would hold checkpoints back.
                with closing(self._reader.execute(query, values)) as cursor:
                    return take(cursor)
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from None

    def close(self) -> None:
        with self._writing, self._reading:
            connections = [each for each in (self._reader, self._writer) if each]
            self._reader = self._writer = None
            if connections:
                # Closing checkpoints only when no one else is connected, so a holder need not be outwaited.
                with suppress(OSError):
                    self._flock.take(0.2)
            with self._in_use.leaving():
                for connection in connections:
                    connection.close()
            self._flock.close()

    def _open_reader(self) -> None:
        try:
            with self._reading:
                if self._reader:
                    return
                if self._is_empty():
                    self._require_new(self._is_empty)
                    return
                connection, version = self._connect()
                if version == len(migrations.MIGRATIONS):
                    self._reader = connection
                    return
                with closing(connection):
                    if version == 0:  # Its maker is still at work, or was killed.
                        self._require_new(lambda: migrations.version(connection) == 0)
                        return
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None
        self.write_all([])  # Opening the writer migrates.
        self._open_reader()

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
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")
            migrations.migrate(connection)
            self._in_use.hold()
        except BaseException:
            connection.close()
            raise
        return connection

    def _connect(self) -> tuple[sqlite3.Connection, int]:
        self._in_use.enter()
        connection = sqlite3.connect(
            self.path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864"
            )
            if (version := migrations.version(connection)) > len(migrations.MIGRATIONS):
                raise HyperchartError(
                    "JOURNAL_TOO_NEW",
                    f"{self.path} has schema {version}, and this version of Hyperchart reads schema "
                    f"{len(migrations.MIGRATIONS)}. Upgrade Hyperchart to use it.",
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


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchall()[0][0])


def _attempt(work: Callable[[sqlite3.Connection], T], db: sqlite3.Connection) -> T | Exception:
    try:
        return work(db)
    except (HyperchartError, ValueError) as refusal:
        return refusal
