"""Connections to Postgres, and the schema behind them.

The pool is ours because psycopg's connects in the background: there, a wrong password or port
reaches the caller only as a timeout, half a minute later.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, LiteralString, TypeAlias, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from hyperchart._errors import HyperchartError
from hyperchart._journal import path_locks

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
T = TypeVar("T")

MIGRATIONS: tuple[LiteralString, ...] = (
    """
    CREATE TABLE hyperchart_runs (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text COLLATE "C" NOT NULL UNIQUE,
        chart text NOT NULL,
        created_at bigint NOT NULL,
        draft boolean NOT NULL,
        parked boolean NOT NULL DEFAULT false,
        epoch bigint NOT NULL DEFAULT 1,
        seq bigint NOT NULL DEFAULT 0,
        driver text,
        token bigint,
        server_start bigint,
        wake_at bigint,
        summary text
    );
    CREATE UNIQUE INDEX hyperchart_runs_folded_id ON hyperchart_runs (lower(id));
    CREATE INDEX hyperchart_runs_due ON hyperchart_runs (parked, wake_at);
    CREATE TABLE hyperchart_facts (
        run bigint NOT NULL,
        seq bigint NOT NULL,
        kind text NOT NULL,
        format integer NOT NULL,
        checksum bigint NOT NULL,
        body text NOT NULL,
        PRIMARY KEY (run, seq)
    );
    CREATE TABLE hyperchart_mail (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        run bigint NOT NULL REFERENCES hyperchart_runs ON DELETE CASCADE,
        at bigint NOT NULL,
        consumed boolean NOT NULL DEFAULT false,
        key bytea,
        body text NOT NULL,
        UNIQUE (run, key)
    );
    CREATE INDEX hyperchart_mail_unread ON hyperchart_mail (run, id) WHERE NOT consumed;
    """,
    """
    CREATE TABLE hyperchart_cluster AS SELECT left(md5(gen_random_uuid()::text), 12) AS id;
    CREATE TABLE hyperchart_placements (
        run bigint PRIMARY KEY REFERENCES hyperchart_runs ON DELETE CASCADE,
        host text,
        project text NOT NULL,
        had_files boolean NOT NULL,
        since bigint NOT NULL,
        offered_epoch bigint NOT NULL DEFAULT 0,
        offered_until bigint NOT NULL DEFAULT 0,
        declined text,
        owes_files boolean NOT NULL DEFAULT false,
        delivered bigint NOT NULL DEFAULT 0
    );
    CREATE INDEX hyperchart_placements_owing ON hyperchart_placements (run) WHERE owes_files;
    CREATE TABLE hyperchart_jobs (
        id text COLLATE "C" PRIMARY KEY,
        place bigint GENERATED ALWAYS AS IDENTITY,
        run bigint NOT NULL REFERENCES hyperchart_placements ON DELETE CASCADE,
        invocation bigint NOT NULL,
        since bigint NOT NULL,
        queue text NOT NULL,
        host text,
        losses integer NOT NULL,
        orders text NOT NULL,
        offered_until bigint NOT NULL DEFAULT 0,
        declined text,
        worker text,
        alive_until bigint,
        cancelled boolean NOT NULL DEFAULT false,
        outcome text
    );
    CREATE INDEX hyperchart_jobs_run ON hyperchart_jobs (run, (outcome IS NOT NULL));
    CREATE TABLE hyperchart_workers (
        id text PRIMARY KEY,
        host text NOT NULL,
        queues text[] NOT NULL,
        alive_until bigint NOT NULL
    );
    """,
    """
    CREATE TABLE hyperchart_reviews (
        id text COLLATE "C" PRIMARY KEY,
        run bigint NOT NULL REFERENCES hyperchart_runs ON DELETE CASCADE,
        host text,
        request text NOT NULL,
        open_until bigint NOT NULL,
        taken boolean NOT NULL DEFAULT false,
        outcome text
    );
    """,
    path_locks.SCHEMA,
)
"""Applied in order, each once. Add to the end; never change one that was released."""

_MIGRATION_LOCK = int.from_bytes(b"hypercht")
_DEFAULTS = {
    "application_name": "hyperchart",
    "connect_timeout": 10,
    # Without these, a server that vanishes is noticed after hours.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_VARIABLES = {"application_name": "PGAPPNAME", "connect_timeout": "PGCONNECT_TIMEOUT"}
_SESSION = """SELECT
    set_config('idle_in_transaction_session_timeout', %s, false),
    set_config('default_transaction_isolation', 'read committed', false),
    set_config('jit', 'off', false),
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)"""


class Pool:
    """At most `size` connections, made as they are needed, in autocommit mode."""

    def __init__(self, address: str, *, size: int, patience: float, idle_seconds: float) -> None:
        defaults = {
            key: value for key, value in _DEFAULTS.items() if _VARIABLES.get(key, "") not in os.environ
        }
        self._options = {**defaults, **_parse(address), "client_encoding": "utf8"}
        host, port, name = (self._options.get(key) for key in ("host", "port", "dbname"))
        self.place = f"postgresql://{host or ''}{f':{port}' if port else ''}/{name or ''}"
        """The address without its secrets."""
        self._patience = patience
        self._idle_seconds = idle_seconds
        self._slots = threading.BoundedSemaphore(size)
        self._idle: list[Connection] = []
        self._migrating = threading.Lock()
        self._ready = False

    def run(self, work: Callable[[Connection], T], *, patience: float | None = None) -> T:
        """Do work that is safe to repeat, on a new connection if the server went away meanwhile."""
        deadline = time.monotonic() + (self._patience if patience is None else patience)
        pause = 0.0
        while True:
            connection = None
            try:
                with self._borrow() as connection:
                    return work(connection)
            except psycopg.Error as error:
                # A server that was never reached is more likely misnamed than restarting.
                lost = self._ready and (connection is None or connection.broken)
                if not lost or (pause and time.monotonic() >= deadline):
                    raise self.failure(error) from None
            time.sleep(pause)
            pause = min(pause * 2 + 0.02, 0.5)

    def transact(self, work: Callable[[Connection], T], *, patience: float | None = None) -> T:
        """Do work in a transaction, which is repeated only if it is sure not to have been committed."""

        def once(connection: Connection) -> T:
            committing = False
            try:
                with connection.transaction():
                    result = work(connection)
                    committing = True
            except psycopg.Error as error:
                if committing and not isinstance(error, psycopg.errors.IdleInTransactionSessionTimeout):
                    raise self.failure(error) from None
                raise
            return result

        return self.run(once, patience=patience)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """One connection, with no second try: any error of the database is `STORE_FAILED`."""
        try:
            with self._borrow() as connection:
                yield connection
        except psycopg.Error as error:
            raise self.failure(error) from None

    def connect(self) -> Connection:
        """A connection outside the pool, for the caller to close."""
        options: dict[str, Any] = self._options
        try:
            connection = psycopg.connect(autocommit=True, **options)
        except UnicodeError:  # From looking up a name such as "a..b".
            raise HyperchartError(
                "INVALID_SETTINGS",
                f"The host in {self.place} is not valid. Check HYPERCHART_STORE and PGHOST.",
            ) from None
        try:
            if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
                raise HyperchartError(
                    "INVALID_SETTINGS",
                    f"{self.place} is encoded as {encoding}, which cannot hold all text. Use a database "
                    "made with: CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0",
                )
            # A process that freezes inside a transaction loses it, and its locks with it.
            connection.execute(_SESSION, (str(int(self._idle_seconds * 1000)),))
            with self._migrating:
                if not self._ready:
                    self._migrate(connection)
                    self._ready = True
        except BaseException:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def failure(self, error: psycopg.Error) -> HyperchartError:
        cause = str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, psycopg.errors.DiskFull):
            remedy = "Free some space on the server"
        else:
            remedy = "Check HYPERCHART_STORE and the server"
        return HyperchartError(
            "STORE_FAILED",
            f"Cannot use {self.place}: {cause}. {remedy}; then resume the run or repeat the command.",
        )

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        with self._slots:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self.connect()
            try:
                yield connection
            finally:
                if connection.info.transaction_status == TransactionStatus.IDLE:
                    self._idle.append(connection)
                elif connection.broken:
                    connection.pgconn.finish()
                    self.close()  # What ended this one has most likely ended the others.
                else:
                    connection.close()

    def _migrate(self, connection: Connection) -> None:
        if self._version(connection) == len(MIGRATIONS):
            return
        with connection.transaction():
            # Even CREATE TABLE IF NOT EXISTS fails when two sessions race.
            connection.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
            connection.execute("CREATE TABLE IF NOT EXISTS hyperchart_schema (version integer PRIMARY KEY)")
            for index in range(self._version(connection), len(MIGRATIONS)):
                connection.execute(MIGRATIONS[index])
                connection.execute("INSERT INTO hyperchart_schema VALUES (%s)", (index + 1,))

    def _version(self, connection: Connection) -> int:
        if not one(connection, "SELECT to_regclass('hyperchart_schema') IS NOT NULL")[0]:
            return 0
        version: int = one(connection, "SELECT coalesce(max(version), 0) FROM hyperchart_schema")[0]
        if version > len(MIGRATIONS):
            raise HyperchartError(
                "JOURNAL_TOO_NEW",
                f"{self.place} has schema {version}, and this version of Hyperchart reads schema "
                f"{len(MIGRATIONS)}. Upgrade Hyperchart to use it.",
            )
        return version


def one(connection: Connection, query: LiteralString, values: Any = None) -> tuple[Any, ...]:
    """The row of a query that always gives one."""
    (row,) = connection.execute(query, values).fetchall()
    return row


def _parse(address: str) -> dict[str, Any]:
    """libpq quotes the part of an address that it cannot use, and that may be a piece of the password."""
    try:
        options = conninfo_to_dict(address)
    except (psycopg.Error, UnicodeError):
        options = None
    if (
        options is None
        or any("@" in str(options.get(key, "")) for key in ("host", "dbname"))
        or str(options.get("port", "")).strip("0123456789,")  # With no host, the password reads as the port.
    ):
        raise HyperchartError(
            "INVALID_SETTINGS",
            "The store's address is not valid. Its form is postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
            "In a password, write @ as %40, / as %2F, % as %25 and a space as %20, or use PGPASSWORD.",
        )
    return options
