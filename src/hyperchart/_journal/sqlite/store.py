"""The store for one machine.

A driver is alive while it holds the lock file of its run's current epoch. Each takeover locks a new
file before it commits the new epoch, so a process that only asks whether a run is alive never
touches a file that a driver is about to take.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from hyperchart._errors import HyperchartError
from hyperchart._journal import base, codec, disk
from hyperchart._journal.codec import Row
from hyperchart._journal.locks import FileLock, is_held
from hyperchart._journal.path_locks import PathLocks
from hyperchart._journal.sqlite.connection import SqliteFile
from hyperchart._journal.sqlite.path_tables import SqliteTables
from hyperchart._journal.store import InboxItem, Lease, RunRecord
from hyperchart._settings import Settings
from hyperchart._values import Json

_SPAN = 1 << 32
"""The keys that each run has for its facts."""
_MARK_EVERY = 256
"""How often a driver notes its journal's length. Noting it at each append would write a second page."""
_POLL_SECONDS = 0.05

_THE_RUN = "id = ?1 AND id = ?1 COLLATE BINARY AND NOT draft"
_LAST_SEQ = f"""coalesce((SELECT max(key) FROM facts WHERE key BETWEEN number * {_SPAN}
    AND number * {_SPAN} + {_SPAN - 1}) % {_SPAN}, 0)"""
_UNREAD = """SELECT epoch, mail.id, at, body FROM runs LEFT JOIN mail INDEXED BY mail_unread
    ON run = number AND NOT consumed WHERE number = ? ORDER BY mail.id"""
_INSERT = "INSERT INTO facts VALUES (? + ?, ?, ?, ?, CAST(? AS TEXT))"
_FENCED_INSERTS = {
    count: f"""INSERT INTO facts SELECT ?1 * {_SPAN} + column1, column2, column3, column4,
        CAST(column5 AS TEXT) FROM (VALUES {", ".join(["(?, ?, ?, ?, ?)"] * count)})
        WHERE (SELECT epoch FROM runs WHERE number = ?1) = ?"""
    for count in range(1, 5)
}
"""By the number of rows. Most appends are this small, and one statement is their whole transaction."""


class SqliteStore(base.BaseStore):
    def __init__(self, settings: Settings) -> None:
        self.settings, home = settings, settings.home
        self.place = str(home)
        self.file = SqliteFile(home)
        self.poller = _Poller()
        self.leases: set[SqliteLease] = set()
        self._locks = home / "drivers"
        self._path_tables = SqliteTables(self.file)

    def identity(self) -> str:
        return f"{os.uname().nodename}:{self.place}"

    def newest_is_gone(self) -> bool:
        query = "SELECT seq > (SELECT max(number) FROM runs) FROM sqlite_sequence WHERE name = 'runs'"
        return any(gone for (gone,) in self.file.all(query))

    def acquire(self, run_id: str) -> Lease:
        self._extent(run_id)
        with self._leasing() as (db, lease):
            number, epoch = self._vacant(db, run_id)
            db.execute(
                f"""UPDATE runs SET epoch = epoch + 1, driver = ?, parked = 0, wake_at = NULL, summary = NULL,
                seq = max(seq, {_LAST_SEQ}) WHERE number = ?""",
                (base.this_driver(), number),
            )
            return lease(run_id, number, epoch + 1)

    def due(self, now: int) -> list[str]:
        parked = self.file.all(
            "SELECT id FROM runs WHERE parked = 1 AND wake_at <= ? ORDER BY wake_at", (now,)
        )
        unparked = self._with_drivers("parked = 0 AND NOT draft", ())
        return [run.id for run in unparked if run.driver is None] + [run_id for (run_id,) in parked]

    def watch_due(self, wake: Callable[[], None]) -> None:
        query = """SELECT max(mail.id) FROM mail INDEXED BY mail_unread CROSS JOIN runs ON number = run
            WHERE NOT consumed AND parked"""
        self.poller.add(self, lambda: next((row[0] for row in self.file.all(query)), None), wake)

    def post(
        self, run_id: str, body: Json, *, key: str | None = None, expires: int | None = None
    ) -> InboxItem:
        self._extent(run_id)
        sealed, stored_key = codec.seal(body), None if key is None else codec.to_text(key)
        with self.file.write() as db:
            number = self._find(db, run_id)[0]
            query = "SELECT id, at, body FROM mail WHERE run = ? AND key = ?"
            if earlier := db.execute(query, (number, stored_key)).fetchone():
                return codec.to_mail(run_id, *earlier)
            at = base.now_ms()
            if expires is not None and at > expires:
                raise base.expired(run_id)
            added = db.execute(
                "INSERT INTO mail (run, at, key, body) VALUES (?, ?, ?, ?)", (number, at, stored_key, sealed)
            )
            db.execute(
                "UPDATE runs SET wake_at = min(coalesce(wake_at, ?1), ?1) WHERE number = ?2 AND parked",
                (at, number),
            )
            assert added.lastrowid is not None
            return codec.to_mail(run_id, added.lastrowid, at, sealed)

    def unread(self, run_id: str) -> list[InboxItem]:
        return codec.to_inbox(run_id, self.file.all(_UNREAD, (self._extent(run_id)[0],)))

    def path_locks(self, host: str) -> PathLocks:
        return PathLocks(self._path_tables, "")  # All of this store's runs are on one machine.

    def delete(self, run_id: str) -> None:
        self._extent(run_id)
        with self.file.write() as db:
            _erase(db, self._vacant(db, run_id)[0])

    def close(self) -> None:
        for lease in list(self.leases):
            lease.release()
        self.poller.stop()
        self._path_tables.close()
        self.file.close()

    def _insert(self, run_id: str, chart: str, rows: list[Row], *, draft: bool) -> base.BaseLease:
        with self._leasing() as (db, lease):
            for number, epoch in db.execute(
                "SELECT number, epoch FROM runs WHERE parked = 0 AND draft"
            ).fetchall():
                if not is_held(path := self._lock_path(number, epoch)):
                    _erase(db, number)
                    Path(path).unlink(missing_ok=True)
            if taken := db.execute("SELECT id FROM runs WHERE id = ?", (run_id,)).fetchone():
                raise base.exists(run_id, taken[0])
            number = db.execute(
                "INSERT INTO runs (id, chart, created_at, draft, seq, driver) VALUES (?, ?, ?, ?, ?, ?)",
                (run_id, codec.to_text(chart), base.now_ms(), draft, len(rows), base.this_driver()),
            ).lastrowid
            assert number is not None
            db.executemany(_INSERT, [(number * _SPAN, *row) for row in rows])
            return lease(run_id, number, 1)

    @contextmanager
    def _leasing(self) -> Iterator[tuple[sqlite3.Connection, Callable[[str, int, int], "SqliteLease"]]]:
        """A transaction that can make a lease, which is given up again unless the transaction commits."""
        made: list[SqliteLease] = []

        def lease(run_id: str, number: int, epoch: int) -> SqliteLease:
            self._locks.mkdir(0o700, exist_ok=True)
            lock = FileLock(Path(self._lock_path(number, epoch)))
            made.append(SqliteLease(self, run_id, number, epoch, lock))
            # Only a process whose own takeover has just been rolled back can be holding this file.
            if not lock.take(5):
                raise base.busy(run_id, "another process")
            self.leases.add(made[0])
            return made[0]

        try:
            with self.file.write() as db:
                yield db, lease
        except BaseException:
            for unused in made:
                self.leases.discard(unused)
                unused.lock.close()
            raise

    def _lock_path(self, number: int, epoch: int) -> str:
        return f"{self._locks}/{number}-{epoch}.lock"

    def _find(self, db: sqlite3.Connection, run_id: str) -> Any:
        query = f"SELECT number, epoch, parked, driver FROM runs WHERE {_THE_RUN}"
        if found := db.execute(query, (run_id,)).fetchone():
            return found
        raise self._not_found(run_id)

    def _vacant(self, db: sqlite3.Connection, run_id: str) -> tuple[int, int]:
        """The number and epoch of a run that has no driver."""
        number, epoch, parked, driver = self._find(db, run_id)
        path = self._lock_path(number, epoch)
        if not parked and is_held(path):
            raise base.busy(run_id, driver)
        Path(path).unlink(missing_ok=True)
        return number, epoch

    def _extent(self, run_id: str) -> tuple[int, int, int]:
        query = f"SELECT number, seq, {_LAST_SEQ} FROM runs WHERE {_THE_RUN}"
        if base.is_run_id(run_id):
            for number, recorded, found in self.file.all(query, (run_id,)):
                return number, recorded, found
        raise self._not_found(run_id)

    def _rows(self, number: int, after: int, last: int, kinds: list[str] | None) -> list[Row]:
        only = "" if kinds is None else f"AND kind IN ({', '.join('?' * len(kinds))})"
        query = f"""SELECT key % {_SPAN}, kind, format, checksum, CAST(body AS BLOB) FROM facts
            WHERE key > ? AND key <= ? {only} ORDER BY key LIMIT {codec.BATCH_ROWS}"""
        rows: list[Row] = []
        room = codec.BATCH_BYTES
        with self.file.read(query, (number * _SPAN + after, number * _SPAN + last, *(kinds or ()))) as found:
            for row in found:
                rows.append(row)
                room -= len(row[4])
                if room < 0:
                    break
        return rows

    def _ids(self, prefix: str, limit: int) -> list[str]:
        if prefix:
            # The first test can use the index, which ignores case. '~' sorts after all that an id can hold.
            query = """SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || '~' AND instr(id, ?1) = 1
                AND NOT draft ORDER BY id = ?1 DESC, number DESC LIMIT ?2"""
        else:
            query = "SELECT id FROM runs WHERE NOT draft ORDER BY number DESC LIMIT ?2"
        return [run_id for (run_id,) in self.file.all(query, (prefix, limit))]

    def _records(self, run_id: str | None) -> list[RunRecord]:
        return self._with_drivers(*(("NOT draft", ()) if run_id is None else (_THE_RUN, (run_id,))))

    def _with_drivers(self, where: str, values: Sequence[object]) -> list[RunRecord]:
        query = f"""SELECT number, epoch, parked, id, chart, created_at, driver, wake_at, summary FROM runs
            WHERE {where} ORDER BY +number DESC"""
        rows = self.file.all(query, values)
        with disk.reporting(self._locks):
            free = {row[:2] for row in rows if not row[2] and not is_held(self._lock_path(*row[:2]))}
        if free:
            # A lock is also free when its driver parked the run a moment ago, which a second look shows.
            rows = self.file.all(query, values)
        return [
            RunRecord(
                id=run_id,
                chart=codec.from_text(chart),
                created_at=created_at,
                driver=None if parked or (number, epoch) in free else driver,
                parked=bool(parked),
                wake_at=wake_at,
                summary=codec.to_summary(summary),
            )
            for number, epoch, parked, run_id, chart, created_at, driver, wake_at, summary in rows
        ]


class SqliteLease(base.BaseLease):
    def __init__(self, store: SqliteStore, run_id: str, number: int, epoch: int, lock: FileLock) -> None:
        super().__init__(run_id, number, epoch)
        self.lock = lock
        self._store = store
        self._file = store.file
        self._last: int | None = None
        """The seq of the journal's last fact, when that is certain."""

    def write(self, rows: list[Row], consumed: Sequence[int]) -> None:
        last, self._last = self._last, None
        if (insert := _FENCED_INSERTS.get(len(rows))) and not consumed and rows[0][0] - 1 == last:
            end = rows[-1][0]
            if end // _MARK_EVERY == (end - len(rows)) // _MARK_EVERY:
                if not self._file.write_one(insert, (self.number, *chain(*rows), self.epoch)):
                    raise self.deposed()
                self._last = end
                return
        with self._file.write() as db:
            self._fence(db)
            if rows:
                if last is None:
                    query = f"SELECT max(seq, {_LAST_SEQ}) FROM runs WHERE number = ?"
                    (last,) = db.execute(query, (self.number,)).fetchone()
                if rows[0][0] != last + 1:
                    raise base.out_of_order(self.run_id, rows[0][0], last)
                origin = self.number * _SPAN
                db.executemany(_INSERT, [(origin, *row) for row in rows])
                if consumed or rows[-1][0] // _MARK_EVERY > last // _MARK_EVERY:
                    self._update(db)
                last = rows[-1][0]
            if consumed:
                db.executemany(
                    "UPDATE mail SET consumed = 1 WHERE id = ? AND run = ?",
                    [(mail, self.number) for mail in consumed],
                )
        self._last = last

    def reveal(self, *, parked: bool) -> None:
        with self._file.write() as db:
            self._fence(db)
            self._update(db, ", draft = 0, parked = ?", parked)
        if parked:
            self._let_go()

    def discard(self) -> None:
        with self._file.write() as db:
            if db.execute("SELECT 1 FROM runs WHERE number = ? AND draft", (self.number,)).fetchone():
                _erase(db, self.number)

    def mail(self, *, settle: bool = False) -> list[InboxItem]:
        self.require_held()
        if settle:
            with self._file.write() as db:
                rows = db.execute(_UNREAD, (self.number,)).fetchall()
        else:
            rows = self._file.all(_UNREAD, (self.number,))
        if not rows or rows[0][0] != self.epoch:
            raise self.deposed()
        return codec.to_inbox(self.run_id, rows)

    def watch(self, wake: Callable[[], None]) -> None:
        query = """SELECT
            (SELECT max(id) FROM mail INDEXED BY mail_unread WHERE run = number AND NOT consumed)
            FROM runs WHERE number = ? AND epoch = ?"""

        def news() -> object:
            rows = self._file.all(query, (self.number, self.epoch))
            return rows[0][0] if rows else "deposed"

        if self.held:
            self._store.poller.add(self, news, wake)

    def park(self, summary: Json, wake_at: int | None) -> bool:
        self.require_held()
        sealed = None if summary is None else codec.seal(summary)
        with self._file.write() as db:
            self._fence(db)
            if db.execute("SELECT 1 FROM mail WHERE run = ? AND NOT consumed", (self.number,)).fetchone():
                return False
            self._update(db, ", parked = 1, summary = ?, wake_at = ?", sealed, wake_at)
        self._let_go()
        return True

    def release(self) -> None:
        if self.held:
            try:
                # Letting go must work on a full disk too, where the length goes unnoted.
                with suppress(HyperchartError), self._file.write(patience=1) as db:
                    self._fence(db)
                    self._update(db)
            finally:
                self._let_go()

    def _fence(self, db: sqlite3.Connection) -> None:
        if db.execute("SELECT epoch FROM runs WHERE number = ?", (self.number,)).fetchone() != (self.epoch,):
            raise self.deposed()

    def _update(self, db: sqlite3.Connection, changes: str = "", *values: object) -> None:
        """Note the journal's length, along with these changes to the run."""
        query = f"UPDATE runs SET seq = max(seq, {_LAST_SEQ}){changes} WHERE number = ?"
        db.execute(query, (*values, self.number))

    def _let_go(self) -> None:
        self.held = False
        self._store.poller.remove(self)
        self._store.leases.discard(self)
        with suppress(OSError):
            self.lock.path.unlink()
        self.lock.close()


def _erase(db: sqlite3.Connection, number: int) -> None:
    db.execute("DELETE FROM facts WHERE key >= ? AND key < ?", (number * _SPAN, (number + 1) * _SPAN))
    db.execute("DELETE FROM mail WHERE run = ?", (number,))
    db.execute("DELETE FROM runs WHERE number = ?", (number,))


class _Poller:
    """One thread that calls each watcher when its `news` gives something new, other than None."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._watchers: dict[object, list[Callable[[], None]]] = {}
        self._running = False

    def add(self, owner: object, news: Callable[[], object], wake: Callable[[], None]) -> None:
        seen = None

        def poll() -> None:
            nonlocal seen
            before, seen = seen, news()
            if seen is not None and seen != before:
                wake()

        with self._lock:
            self._watchers.setdefault(owner, []).append(poll)
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="hyperchart-inbox", daemon=True).start()

    def remove(self, owner: object) -> None:
        with self._lock:
            self._watchers.pop(owner, None)

    def stop(self) -> None:
        with self._lock:
            self._watchers.clear()

    def _run(self) -> None:
        while self._poll_all():
            time.sleep(_POLL_SECONDS)

    def _poll_all(self) -> bool:
        with self._lock:
            for polls in list(self._watchers.values()):
                for poll in polls:
                    base.call_watcher(poll)
            self._running = bool(self._watchers)
            return self._running
