"""How SQLite keeps the tables behind path locks."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from hyperchart._journal import disk
from hyperchart._journal.locks import FileLock, is_held
from hyperchart._journal.path_locks import SCHEMA, Database
from hyperchart._journal.sqlite.connection import SqliteFile

T = TypeVar("T")


class SqliteTables:
    """A process lives for as long as it holds its lock file."""

    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._folder = file.path.parent / "holders"
        self._number = int.from_bytes(os.urandom(8)) >> 1
        self._life: FileLock | None = None
        self._starting = threading.Lock()

    def process(self) -> int:
        with self._starting:
            if self._life is None:
                with self._file.write() as db:
                    for statement in SCHEMA.split(";"):
                        db.execute(statement)
                    disk.make_folder(self._folder, 0o700)
                    for left in self._folder.iterdir():
                        if not is_held(left):
                            left.unlink(missing_ok=True)
                    life = FileLock(self._folder / str(self._number))
                    life.take(5)
                self._life = life
        return self._number

    def alone(self, work: Callable[[Database], T]) -> T:
        self.process()
        with self._file.write() as db:
            return work(_Database(db, self))

    def read(self, query: str, values: Sequence[object]) -> list[Any]:
        made = self._file.all("SELECT 1 FROM sqlite_master WHERE name = 'hyperchart_path_waits'")
        return self._file.all(query, values) if made else []

    def is_alive(self, process: int) -> bool:
        return is_held(self._folder / str(process))

    def close(self) -> None:
        if life := self._life:
            self._life = None
            life.path.unlink(missing_ok=True)
            life.close()


class _Database:
    def __init__(self, db: sqlite3.Connection, tables: SqliteTables) -> None:
        self._db, self._tables = db, tables

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def change(self, statement: str, values: Iterable[Sequence[object]]) -> None:
        self._db.executemany(statement, values)

    def is_alive(self, process: int) -> bool:
        return self._tables.is_alive(process)
