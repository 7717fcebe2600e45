"""How Postgres keeps the tables behind path locks."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hyperchart._journal.path_locks import Database
from hyperchart._journal.postgres.leases import NOW, SERVER_START, LeaseRenewer
from hyperchart._journal.postgres.pool import Connection, Pool, one

T = TypeVar("T")

# A restart of the server frees every advisory lock. Processes then get one lease's time to come back.
_ALIVE = f"""SELECT {SERVER_START} + %s > {NOW} OR %s IN (
    SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND granted)"""


class PostgresTables:
    """A process lives for as long as its lease renewer holds its token."""

    def __init__(self, pool: Pool, renewer: LeaseRenewer, lease_ms: int) -> None:
        self._pool, self._renewer, self._lease_ms = pool, renewer, lease_ms

    def process(self) -> int:
        self._renewer.start()
        return self._renewer.token

    def alone(self, work: Callable[[Database], T]) -> T:
        def once(connection: Connection) -> T:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock('hyperchart_path_locks'::regclass::bigint)")
                return work(self._database(connection))

        return self._pool.run(once)

    def read(self, query: str, values: Sequence[object]) -> list[Any]:
        return self._pool.run(lambda db: self._database(db).rows(query, values))

    def is_alive(self, process: int) -> bool:
        return self._pool.run(lambda db: self._database(db).is_alive(process))

    def _database(self, db: Connection) -> Database:
        return Database(
            rows=lambda query, values: db.execute(query.replace("?", "%s"), values).fetchall(),
            change=lambda statement, values: db.cursor().executemany(statement.replace("?", "%s"), values),
            is_alive=lambda process: bool(one(db, _ALIVE, (self._lease_ms, process))[0]),
        )
