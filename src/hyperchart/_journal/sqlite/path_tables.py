"""How SQLite keeps the tables behind path locks."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hyperchart._journal.path_locks import Database
from hyperchart._journal.sqlite.connection import SqliteFile
from hyperchart._journal.sqlite.liveness import Liveness

T = TypeVar("T")


class SqliteTables:
    def __init__(self, file: SqliteFile, liveness: Liveness) -> None:
        self._file, self._liveness = file, liveness

    def process(self) -> int:
        return self._liveness.number

    def alone(self, work: Callable[[Database], T]) -> T:
        def once(db: sqlite3.Connection) -> T:
            self._liveness.begin()
            return work(Database(lambda *query: db.execute(*query).fetchall(), db.executemany, self.is_alive))

        return self._file.write(once)

    def read(self, query: str, values: Sequence[object]) -> list[Any]:
        return self._file.all(query, values)

    def is_alive(self, process: int) -> bool:
        return self._liveness.is_alive(process)
