"""How SQLite keeps the tables behind path locks."""

import sqlite3
from collections.abc import Callable
from typing import TypeVar

from hyperchart._journal.path_locks import Database
from hyperchart._journal.sqlite.connection import SqliteFile
from hyperchart._journal.sqlite.liveness import Liveness

T = TypeVar("T")


class SqliteTables:
    def __init__(self, file: SqliteFile, liveness: Liveness) -> None:
        self._file, self._liveness = file, liveness
        self.read, self.is_alive = file.all, liveness.is_alive

    def process(self) -> int:
        return self._liveness.number

    def alone(self, work: Callable[[Database], T]) -> T:
        def once(db: sqlite3.Connection) -> T:
            self._liveness.begin()
            return work(Database(lambda *query: db.execute(*query).fetchall(), db.executemany, self.is_alive))

        return self._file.write(once)
