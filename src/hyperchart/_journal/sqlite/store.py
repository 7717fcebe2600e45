"""The store for one machine.

A driver is alive while the lock file of its run's current epoch is held. Each takeover adds a new file before
it commits the new epoch, so a process that only asks whether a run is alive never touches a file that a
driver is about to take.
"""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from sqlite3 import Connection
from typing import Any

from hyperchart._errors import HyperchartError
from hyperchart._journal import base, codec, disk, listing
from hyperchart._journal.codec import Row
from hyperchart._journal.path_locks import PathLocks
from hyperchart._journal.sqlite.cache_table import SqliteCacheTable
from hyperchart._journal.sqlite.connection import SqliteFile, Values
from hyperchart._journal.sqlite.liveness import Liveness
from hyperchart._journal.sqlite.path_tables import SqliteTables
from hyperchart._journal.sqlite.poller import PARKED, Poller
from hyperchart._journal.store import CacheTable, InboxItem, Lease, RunRecord
from hyperchart._journal.trigger_log import Statement, TriggerLog
from hyperchart._settings import Settings
from hyperchart._values import Json, decode, encode_text

_SPAN = 1 << 32
"""The keys that each run has for its facts."""
_MARK_EVERY = 256
"""How often a driver notes its journal's length. Noting it at each append would write a second page."""

_THE_RUN = "id = ?1 AND id = ?1 COLLATE BINARY AND NOT draft"
_ITS_FACTS = f"key BETWEEN number * {_SPAN} AND number * {_SPAN} + {_SPAN - 1}"
_LAST_SEQ = f"coalesce((SELECT max(key) FROM facts WHERE {_ITS_FACTS}) % {_SPAN}, 0)"
_NOTE_LENGTH = f"UPDATE runs SET seq = max(seq, {_LAST_SEQ})"
_FENCE = f"SELECT max(seq, {_LAST_SEQ}) FROM runs WHERE number = ? AND epoch = ? AND NOT parked"
_RARE_FACTS = f"facts INDEXED BY facts_rare WHERE {listing.IS_RARE}"
_UNREAD = """SELECT epoch, mail.id, at, body FROM runs LEFT JOIN mail INDEXED BY mail_unread
    ON run = number AND NOT consumed WHERE number = ? ORDER BY mail.id"""
_FACT = "(?1 + ?, ?, ?, ?, CAST(? AS TEXT))"
_ROWS_AT_ONCE = 32
"""One statement for many rows is quicker than one for each. The connection caches one of each size."""
_DIALECT = listing.Dialect(
    tags="tags",
    is_chart="chart = :chart",
    has_fact=f"EXISTS (SELECT 1 FROM {_RARE_FACTS} AND kind = :kind AND {_ITS_FACTS})",
)


class SqliteStore(base.BaseStore):
    def __init__(self, settings: Settings) -> None:
        self.settings, home = settings, settings.home
        self.place = str(home)
        self.file = SqliteFile(home)
        self.poller = Poller(self.file)
        self.liveness = Liveness(home)
        self.leases: dict[tuple[int, int], SqliteLease] = {}
        """Those that are held, by number and epoch."""

    def identity(self) -> str:
        return f"{os.uname().nodename}:{self.place}"

    def newest_is_gone(self) -> bool:
        query = "SELECT seq > (SELECT max(number) FROM runs) FROM sqlite_sequence WHERE name = 'runs'"
        return any(gone for (gone,) in self.file.all(query))

    def acquire(self, run_id: str) -> Lease:
        self._extent(run_id)

        def take(db: Connection) -> SqliteLease:
            number, epoch = self._vacant(db, run_id)
            db.execute(
                f"""{_NOTE_LENGTH}, epoch = epoch + 1, driver = ?, parked = 0, wake_at = NULL, summary = NULL
                WHERE number = ?""",
                (base.this_driver(), number),
            )
            return self._lease(run_id, number, epoch + 1)

        return self.file.write(take)

    def write_appends(self, appends: Sequence[base.Append]) -> list[Exception | None]:
        if len(appends) == 1 and SqliteLease.write_alone(*appends[0]):
            return [None]
        failures = self.file.write_all(
            [partial(lease.write, rows, consumed) for lease, rows, consumed in appends]
        )
        for (lease, rows, _), failure in zip(appends, failures, strict=True):
            if rows and not failure:
                lease.last = rows[-1][0]
        return failures

    def write_parkings(self, parkings: Sequence[base.Parking]) -> list[bool | Exception]:
        outcomes = self.file.write_all([partial(lease.put_down, values) for lease, values in parkings])
        for (lease, _), parked in zip(parkings, outcomes, strict=True):
            if parked is True:
                lease.let_go()
        return outcomes

    def due(self, now: int, *, charts: Collection[str] | None = None) -> list[str]:
        names = [encode_text(chart) for chart in charts or ()]
        only = "" if charts is None else f"AND +chart IN ({', '.join('?' * len(names))})"
        query = f"SELECT id FROM runs WHERE parked = 1 AND wake_at <= ? {only} ORDER BY wake_at"
        parked = self.file.all(query, (now, *names))
        ours = ", ".join(str(number) for number, _ in list(self.leases))
        others = f"parked = 0 AND number NOT IN ({ours}) AND NOT draft {only}"
        rows, free = self._with_drivers("id", others, names)
        return [row[3] for row in rows if row[:2] in free] + [run_id for (run_id,) in parked]

    def watch_due(self, wake: Callable[[], None]) -> None:
        self.poller.add(PARKED, wake)

    def post(
        self, run_id: str, body: Json, *, key: str | None = None, expires: int | None = None
    ) -> InboxItem:
        self._extent(run_id)
        sealed, stored_key = codec.seal(body), None if key is None else encode_text(key)

        def queue(db: Connection) -> InboxItem:
            number = self._find(db, run_id)[0]
            query = "SELECT id, at, body FROM mail WHERE run = ? AND key = ?"
            if earlier := db.execute(query, (number, stored_key)).fetchone():
                return codec.to_inbox_item(run_id, *earlier)
            at = base.now()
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
            return codec.to_inbox_item(run_id, added.lastrowid, at, sealed)

        return self.file.write(queue)

    def unread(self, run_id: str) -> list[InboxItem]:
        return codec.to_inbox(run_id, self.file.all(_UNREAD, (self._extent(run_id)[0],)))

    def path_locks(self, host: str) -> PathLocks:
        return PathLocks(SqliteTables(self.file, self.liveness), "")  # All its runs are on one machine.

    def cache_table(self) -> CacheTable:
        return SqliteCacheTable(self.file)

    def trigger_log(self) -> TriggerLog:
        def write(statements: Sequence[Statement]) -> None:
            self.file.write(lambda db: [db.execute(*statement).rowcount for statement in statements])

        return TriggerLog(self.file.all, write)

    def size(self, run_id: str) -> int:
        query = (
            f"SELECT total(length(CAST(body AS BLOB))) FROM runs JOIN facts ON {_ITS_FACTS} WHERE number = ?"
        )
        return int(self.file.all(query, (self._extent(run_id)[0],))[0][0])

    def delete(self, run_id: str, *, length: int | None = None) -> None:
        self._extent(run_id)

        def erase(db: Connection) -> None:
            number = self._vacant(db, run_id)[0]
            query = f"SELECT {_LAST_SEQ} FROM runs WHERE number = ?"
            if length not in (None, db.execute(query, (number,)).fetchone()[0]):
                raise base.moved_on(run_id)
            _erase(db, number)

        self.file.write(erase)

    def compact(self) -> None:
        rows, interrupted = self._with_drivers("id", "parked = 0", ())
        self.file.compact(has_writers=any(row[:2] not in interrupted for row in rows))

    def close(self) -> None:
        self.release(list(self.leases.values()))
        self.poller.stop()
        self.liveness.end()
        self.file.close()

    def release(self, leases: Sequence["SqliteLease"]) -> None:
        try:
            # Letting go must work on a full disk too, where the length goes unnoted.
            with suppress(HyperchartError):
                if leases:
                    self.file.write_all([lease.note_length for lease in leases], timeout=1)
        finally:
            for lease in leases:
                lease.let_go()

    def _insert(
        self, run_id: str, chart: str, rows: list[Row], tags: Mapping[str, str], *, draft: bool
    ) -> base.BaseLease:
        def insert(db: Connection) -> SqliteLease:
            for number, epoch in db.execute("SELECT number, epoch FROM runs WHERE draft").fetchall():
                if not self.liveness.has_lease(number, epoch):
                    _erase(db, number)
                    self.liveness.remove_lease(number, epoch)
            if taken := db.execute("SELECT id FROM runs WHERE id = ?", (run_id,)).fetchone():
                raise base.exists(run_id, taken[0])
            number = db.execute(
                "INSERT INTO runs (id, chart, created_at, draft, seq, driver) VALUES (?, ?, ?, ?, ?, ?)",
                (run_id, encode_text(chart), base.now(), draft, len(rows), base.this_driver()),
            ).lastrowid
            assert number is not None
            _add_facts(db, number, rows)
            _tag(db, number, tags)
            return self._lease(run_id, number, 1)

        return self.file.write(insert)

    def _lease(self, run_id: str, number: int, epoch: int) -> "SqliteLease":
        """It is given up again unless the transaction commits."""
        lease = self.leases[number, epoch] = SqliteLease(self, run_id, number, epoch)
        self.file.on_rollback(partial(self.forget, number, epoch))
        self.liveness.add_lease(number, epoch)
        return lease

    def forget(self, number: int, epoch: int) -> None:
        self.leases.pop((number, epoch), None)
        self.liveness.remove_lease(number, epoch)

    def _snapshot(self, run_id: str) -> list[tuple[bytes]]:
        query = f"SELECT CAST(body AS BLOB) FROM runs JOIN snapshots ON run = number WHERE {_THE_RUN}"
        return self.file.all(query, (run_id,))

    def _find(self, db: Connection, run_id: str) -> Any:
        query = f"SELECT number, epoch, parked, driver FROM runs WHERE {_THE_RUN}"
        if found := db.execute(query, (run_id,)).fetchone():
            return found
        raise self._not_found(run_id)

    def _vacant(self, db: Connection, run_id: str) -> tuple[int, int]:
        """The number and epoch of a run that has no driver."""
        number, epoch, parked, driver = self._find(db, run_id)
        if not parked and self.liveness.has_lease(number, epoch):
            raise base.busy(run_id, driver)
        self.liveness.remove_lease(number, epoch)
        return number, epoch

    def _extent(self, run_id: str) -> tuple[int, int, int]:
        query = f"SELECT number, seq, {_LAST_SEQ} FROM runs WHERE {_THE_RUN}"
        if base.is_run_id(run_id):
            for number, recorded, found in self.file.all(query, (run_id,)):
                return number, recorded, found
        raise self._not_found(run_id)

    def _rows(self, number: int, after: int, last: int, kinds: list[str] | None) -> list[Row]:
        which = "key > ? AND key <= ?"
        if kinds is not None:
            which += f" AND kind IN ({', '.join('?' * len(kinds))})"
            if listing.are_rare(kinds):
                keys = f"SELECT key FROM {_RARE_FACTS} AND {which} ORDER BY key LIMIT {codec.BATCH_ROWS}"
                which = f"key IN ({keys})"
        query = f"""SELECT key % {_SPAN}, kind, format, checksum, CAST(body AS BLOB) FROM facts
            WHERE {which} ORDER BY key LIMIT {codec.BATCH_ROWS}"""
        return self.file.all(query, (number * _SPAN + after, number * _SPAN + last, *(kinds or ())), _batch)

    def _ids(self, prefix: str, limit: int) -> list[str]:
        if prefix:
            # The first test can use the index, which ignores case. '~' sorts after all that an id can hold.
            query = """SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || '~' AND instr(id, ?1) = 1
                AND NOT draft ORDER BY id = ?1 DESC, number DESC LIMIT ?2"""
        else:
            query = "SELECT id FROM runs WHERE NOT draft ORDER BY number DESC LIMIT ?2"
        return [run_id for (run_id,) in self.file.all(query, (prefix, limit))]

    def _records(self, which: str | listing.Filter) -> list[RunRecord]:
        where = (_THE_RUN, (which,)) if isinstance(which, str) else which.where("runs", _DIALECT)
        rows, free = self._with_drivers("id, chart, tags, created_at, driver, wake_at, summary", *where)
        return [
            RunRecord(
                id=run_id,
                number=number,
                chart=decode(chart),
                tags=decode(tags),
                created_at=created_at,
                driver=None if parked or (number, epoch) in free else driver,
                parked=bool(parked),
                wake_at=wake_at,
                summary=codec.to_summary(summary),
            )
            for number, epoch, parked, run_id, chart, tags, created_at, driver, wake_at, summary in rows
        ]

    def _with_drivers(self, columns: str, where: str, values: Values) -> tuple[list[Any], set[Any]]:
        """Rows that begin with number, epoch and `parked`; and the first two of each interrupted run."""
        query = f"SELECT number, epoch, parked, {columns} FROM runs WHERE {where} ORDER BY +number DESC"
        rows = self.file.all(query, values)
        others = (row[:2] for row in rows if not row[2] and row[:2] not in self.leases)
        with disk.reporting(self.place):
            free = {lease for lease in others if not self.liveness.has_lease(*lease)}
        # A lock is also free when its driver parked the run a moment ago, which a second look shows.
        return self.file.all(query, values) if free else rows, free


class SqliteLease(base.BaseLease):
    def __init__(self, store: SqliteStore, run_id: str, number: int, epoch: int) -> None:
        super().__init__(store, run_id, number, epoch)
        self._store = store
        self._file = store.file
        self.last = -1
        """The last seq that it has committed, if any. While the run is ours, nobody else adds one."""

    def write_alone(self, rows: list[Row], consumed: Sequence[int]) -> bool:
        """The usual append, in one statement. False leaves it to `write`, which also words any refusal."""
        last, count = self.last, len(rows)
        if consumed or not 0 < count <= _ROWS_AT_ONCE or rows[0][0] != last + 1:
            return False
        if last % _MARK_EVERY + count >= _MARK_EVERY:
            return False
        values = [self.number * _SPAN, *chain.from_iterable(rows), self.epoch]
        if written := self._file.write_alone(_fenced_insert(count), values):
            self.last += count
        return written

    def write(self, rows: list[Row], consumed: Sequence[int], db: Connection) -> None:
        last = self._fence(db)
        if rows:
            if rows[0][0] != last + 1:
                raise base.out_of_order(self.run_id, rows[0][0], last)
            _add_facts(db, self.number, rows)
            if consumed or rows[-1][0] // _MARK_EVERY > last // _MARK_EVERY:
                self.note_length(db)
        if consumed:
            query = "UPDATE mail SET consumed = 1 WHERE id = ? AND run = ?"
            db.executemany(query, [(request, self.number) for request in consumed])

    def put_down(self, values: Mapping[str, object], db: Connection) -> bool:
        self._fence(db)
        if db.execute(_UNREAD, (self.number,)).fetchall()[0][1] is not None:
            return False
        db.execute(f"{_NOTE_LENGTH}, {listing.PARK} WHERE number = :number", values)
        return True

    def note_length(self, db: Connection) -> None:
        db.execute(f"{_NOTE_LENGTH} WHERE number = ? AND epoch = ?", (self.number, self.epoch))

    def write_snapshot(self, sealed: bytes) -> None:
        def save(db: Connection) -> None:
            self._fence(db)
            db.execute("REPLACE INTO snapshots VALUES (?, ?)", (self.number, sealed))

        self._file.write(save)

    def reveal(self, tags: Mapping[str, str], *, parked: bool) -> None:
        def show(db: Connection) -> None:
            self._fence(db)
            db.execute(f"{_NOTE_LENGTH}, draft = 0, parked = ? WHERE number = ?", (parked, self.number))
            _tag(db, self.number, tags)

        self._file.write(show)
        if parked:
            self.let_go()

    def discard(self) -> None:
        def erase(db: Connection) -> None:
            if db.execute("SELECT 1 FROM runs WHERE number = ? AND draft", (self.number,)).fetchone():
                _erase(db, self.number)

        self._file.write(erase)

    def unread(self, *, locked: bool = False) -> list[InboxItem]:
        self.require_held()
        if locked:
            rows = self._file.write(lambda db: db.execute(_UNREAD, (self.number,)).fetchall())
        else:
            rows = self._file.all(_UNREAD, (self.number,))
        if not rows or rows[0][0] != self.epoch:
            raise self.deposed()
        return codec.to_inbox(self.run_id, rows)

    def watch(self, wake: Callable[[], None]) -> None:
        if self.held:
            self._store.poller.add(f"{self.number}-{self.epoch}", wake)

    def release(self) -> None:
        if self.held:
            self._store.release([self])

    def let_go(self) -> None:
        if self.held:
            self.held = False
            self._store.poller.remove(f"{self.number}-{self.epoch}")
            self._store.forget(self.number, self.epoch)

    def _fence(self, db: Connection) -> int:
        """Refuse unless the run is still ours, and give its last seq."""
        if found := db.execute(_FENCE, (self.number, self.epoch)).fetchone():
            return int(found[0])
        raise self.deposed()


def _batch(found: Iterable[Row]) -> list[Row]:
    rows, room = [], codec.BATCH_BYTES
    for row in found:
        rows.append(row)
        room -= len(row[4])
        if room < 0:
            break
    return rows


@cache
def _fenced_insert(count: int) -> str:
    return f"""INSERT INTO facts SELECT * FROM (VALUES {", ".join([_FACT] * count)})
        WHERE EXISTS (SELECT 1 FROM runs WHERE number = ?1 / {_SPAN} AND epoch = ? AND NOT parked)"""


def _add_facts(db: Connection, number: int, rows: list[Row]) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        # An error undoes the whole transaction, so the statement need not keep the means to undo itself.
        query = "INSERT OR FAIL INTO facts VALUES " + ", ".join([_FACT] * len(some))
        db.execute(query, [number * _SPAN, *chain.from_iterable(some)])


def _tag(db: Connection, number: int, tags: Mapping[str, str]) -> None:
    if tags:
        db.execute("UPDATE runs SET tags = ? WHERE number = ?", (encode_text(tags), number))
        db.executemany("INSERT INTO tags VALUES (?, ?)", [(key, number) for key in listing.tag_keys(tags)])


def _erase(db: Connection, number: int) -> None:
    db.execute("DELETE FROM facts WHERE key >= ? AND key < ?", (number * _SPAN, (number + 1) * _SPAN))
    for table in ("mail", "tags", "snapshots"):
        db.execute(f"DELETE FROM {table} WHERE run = ?", (number,))
    db.execute("DELETE FROM runs WHERE number = ?", (number,))
