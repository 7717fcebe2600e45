"""The store for many machines.

A run's row is its lock. Whoever posts a request, parks or takes over locks the row first and looks at the
inbox in a later statement, which sees all that was committed before the lock was granted.
An append is one statement, whose update of that row is the fence. While a run has a driver, `wake_at`
is the end of the driver's lease.
"""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, LiteralString

from hyperchart._errors import HyperchartError
from hyperchart._journal import base, codec, listing
from hyperchart._journal.codec import Row
from hyperchart._journal.path_locks import PathLocks
from hyperchart._journal.postgres.cache_table import PostgresCacheTable
from hyperchart._journal.postgres.leases import (
    DUE_CHANNEL,
    MINE,
    NOW,
    RUN_CHANNEL,
    SERVER_START,
    LeaseRenewer,
)
from hyperchart._journal.postgres.migrations import named
from hyperchart._journal.postgres.path_tables import PostgresTables
from hyperchart._journal.postgres.pool import Connection, Pool, one
from hyperchart._journal.store import CacheTable, InboxItem, Lease, RunRecord
from hyperchart._journal.trigger_log import Statement, TriggerLog
from hyperchart._values import Json, decode, encode, encode_text

# A restart of the server frees every advisory lock. Drivers then get one lease's time to come back.
ALIVE = f"""(driver IS NOT NULL AND CASE WHEN server_start = {SERVER_START}
    THEN wake_at > {NOW} AND token IN (SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
                                       WHERE locktype = 'advisory' AND granted)
    ELSE greatest(wake_at, {SERVER_START} + %(lease)s) > {NOW} END)"""

# Leaving `wake_at` alone while it is fresh spares most appends an index entry.
_APPEND = f"""
    WITH fence AS (
        UPDATE hyperchart_runs SET seq = seq + cardinality(%(kinds)s::text[]),
            wake_at = CASE WHEN wake_at > {NOW} + %(lease)s::bigint * 3 / 4
                THEN wake_at ELSE {NOW} + %(lease)s END
        WHERE number = %(number)s AND epoch = %(epoch)s AND driver IS NOT NULL
            AND seq = coalesce(%(after)s::bigint, seq)
        RETURNING number
    ), added AS (
        INSERT INTO hyperchart_facts
        SELECT number, %(after)s::bigint + place, kind, format, checksum, convert_from(body, 'UTF8')
        FROM fence, unnest(%(kinds)s::text[], %(formats)s::integer[], %(checksums)s::bigint[],
                           %(bodies)b::bytea[]) WITH ORDINALITY AS batch (kind, format, checksum, body, place)
    ), used AS (
        UPDATE hyperchart_mail SET consumed = true
        WHERE run IN (SELECT number FROM fence) AND id = ANY(%(consumed)s::bigint[])
    )
    SELECT count(*) FROM fence"""

_BATCH = f"""
    SELECT seq, kind, format, checksum, convert_to(body, 'UTF8') FROM (
        SELECT *, sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS bytes_before FROM (
            SELECT * FROM hyperchart_facts WHERE run = %(number)s AND seq > %(after)s AND seq <= %(last)s
                {{kinds}}
            ORDER BY seq LIMIT {codec.BATCH_ROWS}
        ) AS batch
    ) AS sized WHERE bytes_before <= {codec.BATCH_BYTES} ORDER BY seq"""

_UNREAD = """SELECT epoch, mail.id, at, body FROM hyperchart_runs
    LEFT JOIN hyperchart_mail AS mail ON run = number AND NOT consumed WHERE number = %s ORDER BY mail.id"""

_PARK = named(f"UPDATE hyperchart_runs SET driver = NULL, {listing.PARK} WHERE number = :number")
_DIALECT = listing.Dialect(
    tags="hyperchart_tags",
    # The index has only the beginning, since an entry is limited.
    is_chart="left(chart, 200) = left(:chart, 200) AND chart = :chart",
    has_fact=f"""EXISTS (SELECT FROM hyperchart_facts
        WHERE run = number AND kind = :kind AND {listing.IS_RARE})""",
)


class PostgresStore(base.BaseStore):
    def __init__(
        self, address: str, *, lease_seconds: float = 10, connections: int = 4, timeout: float = 30
    ) -> None:
        """It uses one more connection once it drives or watches, and waits `timeout` s for a restart."""
        self.pool = Pool(address, size=connections, timeout=timeout, idle_seconds=max(lease_seconds / 2, 2))
        self.place = self.pool.place
        self.lease_ms = int(lease_seconds * 1000)
        self.renewer = LeaseRenewer(self.pool, self.lease_ms)
        self.leases: set[PostgresLease] = set()

    def identity(self) -> str:
        return str(self._all("SELECT id FROM hyperchart_cluster", ())[0][0])

    def newest_is_gone(self) -> bool:
        query = """SELECT last_value > (SELECT max(number) FROM hyperchart_runs) FROM pg_sequences
            WHERE schemaname = current_schema() AND sequencename = 'hyperchart_runs_number_seq'"""
        return any(gone for (gone,) in self._all(query, ()))

    def acquire(self, run_id: str) -> Lease:
        self.renewer.start()

        def take(db: Connection) -> PostgresLease:
            number = self._vacant(db, run_id)
            query = f"""UPDATE hyperchart_runs SET epoch = epoch + 1, parked = false, summary = NULL,
                driver = %(driver)s, token = %(token)s, server_start = %(start)s, wake_at = {NOW} + %(lease)s
                WHERE number = %(number)s RETURNING epoch, pg_notify('{RUN_CHANNEL}', number::text)"""
            epoch = one(db, query, {**self._holder(), "number": number})[0]
            lease = PostgresLease(self, run_id, number, epoch)
            query = "SELECT EXISTS (SELECT FROM hyperchart_placements WHERE run = %s)"
            lease.on_cluster = one(db, query, (number,))[0]
            return lease

        return self.pool.transact(take).kept()

    def write_appends(self, appends: Sequence[base.Append]) -> list[Exception | None]:
        batches = [lease.batch(rows, consumed) for lease, rows, consumed in appends]
        tries = 0

        def write(db: Connection) -> list[Exception | None]:
            nonlocal tries
            tries += 1
            if len(batches) == 1:
                written = [one(db, _APPEND, batches[0])[0]]
            else:
                with db.transaction(), db.cursor() as cursor:
                    cursor.executemany(_APPEND, batches, returning=True)
                    written = [result.fetchall()[0][0] for result in cursor.results()]
            return [
                None if done else lease.refusal(db, rows, repeated=tries > 1)
                for (lease, rows, _), done in zip(appends, written, strict=True)
            ]

        return self.pool.run(write)

    def write_parkings(self, parkings: Sequence[base.Parking]) -> list[bool | Exception]:
        keys = _keys([lease for lease, _ in parkings])

        def put_down(db: Connection) -> list[bool | Exception]:
            query = (
                f"SELECT number, epoch FROM hyperchart_runs WHERE {MINE} AND driver IS NOT NULL FOR UPDATE"
            )
            ours = set(db.execute(query, keys))
            query = "SELECT run FROM hyperchart_mail WHERE run = ANY(%s) AND NOT consumed"
            asked = {number for (number,) in db.execute(query, (keys["numbers"],))}
            outcomes = [
                lease.number not in asked if (lease.number, lease.epoch) in ours else lease.deposed()
                for lease, _ in parkings
            ]
            parked: list[Any] = [
                each.values for each, done in zip(parkings, outcomes, strict=True) if done is True
            ]
            db.cursor().executemany(_PARK, parked)
            if any(each["wake_at"] is not None and each["wake_at"] <= base.now() for each in parked):
                db.execute(f"NOTIFY {DUE_CHANNEL}")
            return outcomes

        outcomes = self.pool.transact(put_down)
        for (lease, _), parked in zip(parkings, outcomes, strict=True):
            if parked is True:
                lease.let_go()
        return outcomes

    def due(self, now: int, *, charts: Collection[str] | None = None) -> list[str]:
        # A request counts by itself too, because its poster's clock may be ahead of the caller's.
        query = f"""
            SELECT id FROM (
                SELECT id, number, chart, 0 AS since FROM hyperchart_runs
                    WHERE NOT parked AND NOT draft AND NOT {ALIVE}
                UNION SELECT id, number, chart, wake_at FROM hyperchart_runs
                    WHERE parked AND wake_at <= %(now)s
                UNION SELECT id, number, chart, wake_at FROM hyperchart_runs
                    WHERE parked AND number IN (SELECT run FROM hyperchart_mail WHERE NOT consumed)
            ) AS due WHERE NOT EXISTS (SELECT FROM hyperchart_placements WHERE run = number)
                AND (%(charts)s::text[] IS NULL OR chart = ANY(%(charts)s::text[]))
            ORDER BY due.since"""
        names = None if charts is None else [encode_text(chart) for chart in charts]
        values = {"now": now, "lease": self.lease_ms, "charts": names}
        return [run_id for (run_id,) in self._all(query, values)]

    def watch_due(self, wake: Callable[[], None]) -> None:
        self.renewer.watch_due(wake)

    def post(
        self, run_id: str, body: Json, *, key: str | None = None, expires: int | None = None
    ) -> InboxItem:
        sealed = codec.seal(body)
        # An index entry cannot be longer than about 2,700 bytes.
        hashed = None if key is None else hashlib.sha256(encode(key)).digest()

        def queue(db: Connection) -> InboxItem:
            number, parked = self._lock(db, run_id)
            query = "SELECT id, at, body FROM hyperchart_mail WHERE run = %s AND key = %s"
            if hashed and (earlier := db.execute(query, (number, hashed)).fetchone()):
                return codec.to_inbox_item(run_id, *earlier)
            at = base.now()
            if expires is not None and at > expires:
                raise base.expired(run_id)
            query = """
                WITH woken AS (UPDATE hyperchart_runs SET wake_at = least(wake_at, %(at)s)
                               WHERE number = %(run)s AND parked)
                INSERT INTO hyperchart_mail (run, at, key, body) VALUES (%(run)s, %(at)s, %(key)s, %(body)s)
                RETURNING id, pg_notify(%(channel)s, run::text)"""
            channel = DUE_CHANNEL if parked else RUN_CHANNEL
            values = {"run": number, "at": at, "key": hashed, "body": sealed, "channel": channel}
            return codec.to_inbox_item(run_id, one(db, query, values)[0], at, sealed)

        return self.pool.transact(queue)

    def unread(self, run_id: str) -> list[InboxItem]:
        return codec.to_inbox(run_id, self._all(_UNREAD, (self._extent(run_id)[0],)))

    def path_locks(self, host: str) -> PathLocks:
        return PathLocks(PostgresTables(self.pool, self.renewer, self.lease_ms), host)

    def cache_table(self) -> CacheTable:
        return PostgresCacheTable(self.pool)

    def trigger_log(self) -> TriggerLog:
        def write(statements: Sequence[Statement], db: Connection) -> None:
            # Two writers that took the same rows in different orders would deadlock.
            db.execute("LOCK hyperchart_firings IN EXCLUSIVE MODE")
            for query, values in statements:
                db.execute(named(query), values)

        return TriggerLog(
            lambda query, values: self._all(named(query), values),
            lambda statements: self.pool.transact(partial(write, statements)),
        )

    def size(self, run_id: str) -> int:
        query = "SELECT coalesce(sum(octet_length(body)), 0) FROM hyperchart_facts WHERE run = %s"
        return int(self._all(query, (self._extent(run_id)[0],))[0][0])

    def compact(self) -> None:
        # VACUUM FULL would give back more, but would stop every run while it works.
        query = "VACUUM hyperchart_facts, hyperchart_snapshots, hyperchart_mail, hyperchart_cache"
        self.pool.run(lambda db: db.execute(query))

    def delete(self, run_id: str, *, length: int | None = None) -> None:
        def erase(db: Connection) -> None:
            number = self._vacant(db, run_id)
            (seq,) = one(db, "SELECT seq FROM hyperchart_runs WHERE number = %s", (number,))
            if length not in (None, seq):
                raise base.moved_on(run_id)
            _erase(db, number)
            db.execute("SELECT pg_notify(%s, %s)", (RUN_CHANNEL, str(number)))

        self.pool.transact(erase)

    def close(self) -> None:
        self.release(list(self.leases))
        self.renewer.stop()
        self.pool.close()

    def release(self, leases: Sequence["PostgresLease"]) -> None:
        for lease in leases:
            lease.let_go()
        query = f"UPDATE hyperchart_runs SET driver = NULL, wake_at = {NOW} WHERE {MINE} AND NOT parked"
        # If the server is out of reach, the leases run out by themselves.
        with suppress(HyperchartError):
            if leases:
                self.pool.run(lambda db: db.execute(query, _keys(leases)), timeout=0)

    def _insert(
        self, run_id: str, chart: str, rows: list[Row], tags: Mapping[str, str], *, draft: bool
    ) -> base.BaseLease:
        self.renewer.start()
        values = {"id": run_id, "chart": encode_text(chart), "at": base.now(), "draft": draft}

        def insert(db: Connection) -> PostgresLease:
            query = f"""SELECT number FROM hyperchart_runs WHERE draft AND NOT {ALIVE}
                FOR UPDATE SKIP LOCKED"""
            for (abandoned,) in db.execute(query, {"lease": self.lease_ms}).fetchall():
                _erase(db, abandoned)
            query = f"""
                INSERT INTO hyperchart_runs (id, chart, created_at, draft,
                                             driver, token, server_start, wake_at)
                VALUES (%(id)s, %(chart)s, %(at)s, %(draft)s,
                        %(driver)s, %(token)s, %(start)s, {NOW} + %(lease)s)
                ON CONFLICT DO NOTHING RETURNING number, epoch"""
            added = db.execute(query, {**values, **self._holder()}).fetchone()
            if added is None:
                query = "SELECT id FROM hyperchart_runs WHERE lower(id) = %s"
                taken = db.execute(query, (run_id.lower(),)).fetchone()
                raise base.exists(run_id, taken[0] if taken else run_id)
            lease = PostgresLease(self, run_id, *added)
            db.execute(_APPEND, lease.batch(rows, ()))
            _tag(db, lease.number, tags)
            return lease

        return self.pool.transact(insert).kept()

    def _holder(self) -> dict[str, object]:
        return {
            "driver": base.this_driver(),
            "token": self.renewer.token,
            "start": self.renewer.server_start,
            "lease": self.lease_ms,
        }

    def _all(self, query: LiteralString, values: Any) -> list[Any]:
        return self.pool.run(lambda db: db.execute(query, values, binary=True).fetchall())

    def _lock(self, db: Connection, run_id: str) -> tuple[Any, ...]:
        query = "SELECT number, parked FROM hyperchart_runs WHERE id = %s AND NOT draft FOR UPDATE"
        if base.is_run_id(run_id) and (found := db.execute(query, (run_id,)).fetchone()):
            return found
        raise self._not_found(run_id)

    def _vacant(self, db: Connection, run_id: str) -> int:
        """Lock a run that has no driver, and give its number."""
        number: int = self._lock(db, run_id)[0]
        query = f"SELECT driver FROM hyperchart_runs WHERE number = %(number)s AND {ALIVE}"
        if alive := db.execute(query, {"number": number, "lease": self.lease_ms}).fetchone():
            raise base.busy(run_id, alive[0])
        return number

    def _extent(self, run_id: str) -> tuple[int, int, int]:
        query = """SELECT number, seq, (SELECT coalesce(max(seq), 0) FROM hyperchart_facts WHERE run = number)
            FROM hyperchart_runs WHERE id = %s AND NOT draft"""
        if base.is_run_id(run_id):
            for number, recorded, found in self._all(query, (run_id,)):
                return number, recorded, found
        raise self._not_found(run_id)

    def _rows(self, number: int, after: int, last: int, kinds: list[str] | None) -> list[Row]:
        only = "" if kinds is None else "AND kind = ANY(%(kinds)s::text[])"
        if kinds is not None and listing.are_rare(kinds):
            only += f" AND {listing.IS_RARE}"
        return self._all(
            _BATCH.format(kinds=only), {"number": number, "after": after, "last": last, "kinds": kinds}
        )

    def _snapshot(self, run_id: str) -> list[tuple[bytes]]:
        query = "SELECT body FROM hyperchart_runs JOIN hyperchart_snapshots ON run = number WHERE id = %s"
        return self._all(query, (run_id,))

    def _ids(self, prefix: str, limit: int) -> list[str]:
        if prefix:
            # '~' sorts after all that an id can hold.
            query = """SELECT id FROM hyperchart_runs WHERE id >= %(id)s AND id < %(id)s || '~' AND NOT draft
                ORDER BY id = %(id)s DESC, number DESC LIMIT %(limit)s"""
        else:
            query = "SELECT id FROM hyperchart_runs WHERE NOT draft ORDER BY number DESC LIMIT %(limit)s"
        return [run_id for (run_id,) in self._all(query, {"id": prefix, "limit": limit})]

    def _records(self, which: str | listing.Filter) -> list[RunRecord]:
        where, values = (
            ("id = :id AND NOT draft", {"id": which})
            if isinstance(which, str)
            else which.where("hyperchart_runs", _DIALECT)
        )
        query = f"""SELECT id, chart, created_at, CASE WHEN {ALIVE} THEN driver END, parked, wake_at, summary,
            tags, number FROM hyperchart_runs WHERE {named(where)} ORDER BY number DESC"""
        values = {**values, "lease": self.lease_ms}
        rows = self._all(query, values)
        if any(row[3] is None and not row[4] for row in rows):
            # Locks are read later than rows. A driver may have parked its run and left in between.
            rows = self._all(query, values)
        return [
            RunRecord(
                id=name,
                number=number,
                chart=decode(chart),
                tags=decode(tags),
                created_at=created_at,
                driver=driver,
                parked=parked,
                wake_at=wake_at if parked else None,
                summary=codec.to_summary(summary),
            )
            for name, chart, created_at, driver, parked, wake_at, summary, tags, number in rows
        ]


class PostgresLease(base.BaseLease):
    def __init__(self, store: PostgresStore, run_id: str, number: int, epoch: int) -> None:
        super().__init__(store, run_id, number, epoch)
        self._store = store
        self._pool = store.pool

    def kept(self) -> "PostgresLease":
        """Begin renewing it, once the transaction that made it has committed."""
        self._store.leases.add(self)
        self._store.renewer.keep(self.number, self.epoch)
        return self

    def batch(self, rows: list[Row], consumed: Sequence[int]) -> dict[str, object]:
        return {
            "number": self.number,
            "epoch": self.epoch,
            "lease": self._store.lease_ms,
            "after": rows[0][0] - 1 if rows else None,
            "kinds": [row[1] for row in rows],
            "formats": [row[2] for row in rows],
            "checksums": [row[3] for row in rows],
            "bodies": [row[4] for row in rows],
            "consumed": list(consumed),
        }

    def refusal(self, db: Connection, rows: list[Row], *, repeated: bool) -> Exception | None:
        """Why an append changed nothing."""
        try:
            last = self._fence(db)
        except HyperchartError as deposed:
            return deposed
        # Only this lease can have written under its epoch: an earlier try got through unanswered.
        return None if repeated and last >= rows[-1][0] else base.out_of_order(self.run_id, rows[0][0], last)

    def write_snapshot(self, sealed: bytes) -> None:
        def save(db: Connection) -> None:
            with db.transaction():
                self._fence(db)
                query = """INSERT INTO hyperchart_snapshots VALUES (%s, %b)
                    ON CONFLICT (run) DO UPDATE SET body = excluded.body"""
                db.execute(query, (self.number, sealed))

        self._pool.run(save)

    def reveal(self, tags: Mapping[str, str], *, parked: bool) -> None:
        def show(db: Connection) -> None:
            self._fence(db)
            db.execute("UPDATE hyperchart_runs SET draft = false WHERE number = %s", (self.number,))
            _tag(db, self.number, tags)
            if parked:
                db.execute(_PARK, self.to_parking(None, None).values)

        self._pool.transact(show)
        if parked:
            self.let_go()

    def discard(self) -> None:
        def erase(db: Connection) -> None:
            query = "SELECT 1 FROM hyperchart_runs WHERE number = %s AND draft FOR UPDATE"
            if db.execute(query, (self.number,)).fetchone():
                _erase(db, self.number)

        self._pool.transact(erase, timeout=0)

    def unread(self, *, locked: bool = False) -> list[InboxItem]:
        self.require_held()

        def look(db: Connection) -> list[Any]:
            if locked:
                self._fence(db)
            return db.execute(_UNREAD, (self.number,)).fetchall()

        rows = self._pool.run(look)
        if not rows or rows[0][0] != self.epoch:
            raise self.deposed()
        return codec.to_inbox(self.run_id, rows)

    def watch(self, wake: Callable[[], None]) -> None:
        if self.held:
            self._store.renewer.watch(self.number, self.epoch, wake)
            # What came before this call was announced to nobody.
            rows = self._pool.run(lambda db: db.execute(_UNREAD, (self.number,)).fetchall())
            if rows != [(self.epoch, None, None, None)]:
                wake()

    def release(self) -> None:
        if self.held:
            self._store.release([self])

    def _fence(self, db: Connection) -> int:
        """Lock the run if it is still ours, and give its last seq."""
        query = """SELECT seq FROM hyperchart_runs WHERE number = %s AND epoch = %s AND driver IS NOT NULL
            FOR UPDATE"""
        for (seq,) in db.execute(query, (self.number, self.epoch)):
            return int(seq)
        raise self.deposed()

    def let_go(self) -> None:
        self.held = False
        self._store.leases.discard(self)
        self._store.renewer.forget(self.number, self.epoch)


def _keys(leases: Sequence[PostgresLease]) -> dict[str, list[int]]:
    """The values of `MINE`."""
    return {"numbers": [lease.number for lease in leases], "epochs": [lease.epoch for lease in leases]}


def _tag(db: Connection, number: int, tags: Mapping[str, str]) -> None:
    if tags:
        query = """WITH noted AS (UPDATE hyperchart_runs SET tags = %(tags)s WHERE number = %(run)s)
            INSERT INTO hyperchart_tags SELECT unnest(%(keys)s::text[]), %(run)s"""
        db.execute(query, {"run": number, "tags": encode_text(tags), "keys": listing.tag_keys(tags)})


def _erase(db: Connection, number: int) -> None:
    # Facts have no foreign key, whose check would slow every append. The fence does that work.
    db.execute("DELETE FROM hyperchart_facts WHERE run = %s", (number,))
    db.execute("DELETE FROM hyperchart_runs WHERE number = %s", (number,))
