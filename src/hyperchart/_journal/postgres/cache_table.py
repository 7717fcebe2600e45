"""The cache's rows in Postgres."""

from collections.abc import Sequence

from hyperchart._journal.postgres.pool import Connection, Pool
from hyperchart._journal.store import CacheRow

_PUT = """INSERT INTO hyperchart_cache (used_at, key, size, has_files, body) VALUES (%s, %s, %s, %s, %s)
    ON CONFLICT (key) DO UPDATE SET used_at = excluded.used_at, size = excluded.size,
        has_files = excluded.has_files, body = excluded.body"""
_UNLOCKED = "SELECT key FROM hyperchart_cache WHERE key = ANY(%(keys)s) FOR UPDATE SKIP LOCKED"
"""Whoever has a row's lock is writing it, so it is in use and need not be waited for."""


class PostgresCacheTable:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def get(self, key: str) -> bytes | None:
        found = self._pool.all("SELECT body FROM hyperchart_cache WHERE key = %(key)s", key=key)
        return found[0][0] if found else None

    def put(self, rows: Sequence[CacheRow], used: Sequence[str], now: int) -> None:
        def write(db: Connection) -> None:
            with db.transaction(), db.cursor() as cursor:
                cursor.executemany(_PUT, [(now, *row) for row in rows])
                query = f"UPDATE hyperchart_cache SET used_at = %(now)s WHERE key IN ({_UNLOCKED})"
                cursor.execute(query, {"now": now, "keys": list(used)})

        self._pool.run(write)

    def unused(self, before: int) -> list[tuple[str, int, bool]]:
        query = "SELECT key, size, has_files FROM hyperchart_cache WHERE used_at < %(before)s"
        return self._pool.all(query, before=before)

    def remove(self, keys: Sequence[str], before: int) -> None:
        query = f"DELETE FROM hyperchart_cache WHERE key IN ({_UNLOCKED}) AND used_at < %(before)s"
        self._pool.run(lambda db: db.execute(query, {"keys": list(keys), "before": before}))
