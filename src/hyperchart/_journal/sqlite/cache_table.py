"""The cache's rows in SQLite."""

from collections.abc import Sequence
from sqlite3 import SQLITE_LIMIT_VARIABLE_NUMBER, Connection

from hyperchart._journal.sqlite.connection import SqliteFile
from hyperchart._journal.store import CacheRow


class SqliteCacheTable:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file

    def get(self, key: str) -> bytes | None:
        found = self._file.all("SELECT CAST(body AS BLOB) FROM cache WHERE key = ?", (key,))
        return found[0][0] if found else None

    def put(self, rows: Sequence[CacheRow], used: Sequence[str], now: int) -> None:
        def write(db: Connection) -> None:
            query = "REPLACE INTO cache (used_at, key, size, has_files, body) VALUES (?, ?, ?, ?, ?)"
            db.executemany(query, [(now, *row) for row in rows])
            size = db.getlimit(SQLITE_LIMIT_VARIABLE_NUMBER) - 1
            for start in range(0, len(used), size):
                # SQLite updates these in the order of the file, so it writes each page once.
                keys = used[start : start + size]
                rowids = f"SELECT rowid FROM cache WHERE key IN ({', '.join('?' * len(keys))})"
                db.execute(f"UPDATE cache SET used_at = ? WHERE rowid IN ({rowids})", (now, *keys))

        self._file.write(write)

    def unused(self, before: int) -> list[tuple[str, int, bool]]:
        return self._file.all("SELECT key, size, has_files FROM cache WHERE used_at < ?", (before,))

    def remove(self, keys: Sequence[str], before: int) -> None:
        query = "DELETE FROM cache WHERE key = ? AND used_at < ?"
        self._file.write(lambda db: db.executemany(query, [(key, before) for key in keys]))
