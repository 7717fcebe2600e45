"""Connections to Postgres, and when work is tried again on a new one.

`psycopg_pool` connects in the background, and tells a caller only that it timed out. So a direct connection
comes first, and again when the time is up: that is what reports a wrong password or port.
"""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, LiteralString, TypeAlias, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from hyperchart._errors import HyperchartError
from hyperchart._journal.postgres import migrations

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
T = TypeVar("T")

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

_NAME = "hyperchart-pool"
_RECONNECT_SECONDS = 0.25


class _Pooled(psycopg.Connection[tuple[Any, ...]]):
    """Tells our connections from those of an application's own pools."""


def _is_foreign(record: logging.LogRecord) -> bool:
    """We report failures ourselves, so the pool need not print them. Other pools go on logging theirs."""
    ours = str(record.threadName).startswith(_NAME)
    return not ours and not any(isinstance(value, _Pooled) for value in record.args or ())


logging.getLogger("psycopg.pool").addFilter(_is_foreign)


class Pool:
    """At most `size` connections, made as they are needed, in autocommit mode."""

    def __init__(self, address: str, *, size: int, timeout: float, idle_seconds: float) -> None:
        defaults = {
            key: value for key, value in _DEFAULTS.items() if _VARIABLES.get(key, "") not in os.environ
        }
        self._options = {**defaults, **_parse(address), "client_encoding": "utf8"}
        host, port, name = (self._options.get(key) for key in ("host", "port", "dbname"))
        self.place = f"postgresql://{host or ''}{f':{port}' if port else ''}/{name or ''}"
        """The address without its secrets."""
        self._timeout = timeout
        self._size = size
        self._configure = partial(_configure, idle_seconds=idle_seconds)
        self._opening = threading.Lock()
        self._pool: ConnectionPool[Connection] | None = None

    def run(self, work: Callable[[Connection], T], *, timeout: float | None = None) -> T:
        """Do work that is safe to repeat, on a new connection if the server went away meanwhile."""
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
        repeated = False
        while True:
            with self.connection(deadline) as connection:
                try:
                    return work(connection)
                except psycopg.Error:
                    if not connection.broken or (repeated and time.monotonic() >= deadline):
                        raise
            repeated = True

    def all(self, query: LiteralString, **values: object) -> list[Any]:
        """The rows of a query that is safe to repeat."""
        return self.run(lambda db: db.execute(query, values).fetchall())

    def transact(self, work: Callable[[Connection], T], *, timeout: float | None = None) -> T:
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

        return self.run(once, timeout=timeout)

    @contextmanager
    def connection(self, deadline: float = 0) -> Iterator[Connection]:
        """One connection. Any error of the database is `STORE_FAILED`."""
        try:
            pool = self._pool or self._open()
            connection = self._borrow(pool, deadline)
            try:
                yield connection
            finally:
                if connection.broken:
                    pool.drain()  # What ended this one has most likely ended the others.
                pool.putconn(connection)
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
            self._configure(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()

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

    def _open(self) -> ConnectionPool[Connection]:
        """With no second try: a server that was never reached is more likely misnamed than restarting."""
        with self._opening:
            if self._pool is None:
                with self.connect() as connection:
                    _require_unicode(connection, self.place)
                    migrations.migrate(connection, self.place)
                self._pool = ConnectionPool(
                    connection_class=_Pooled,
                    kwargs={**self._options, "autocommit": True},
                    configure=self._configure,
                    min_size=1,
                    max_size=self._size,
                    name=_NAME,
                    num_workers=1,
                    reconnect_timeout=0,  # Its pauses would double, and soon outlast a lease.
                    open=True,
                )
                weakref.finalize(self, self._pool.close)
            return self._pool

    def _borrow(self, pool: ConnectionPool[Connection], deadline: float) -> Connection:
        while True:
            try:
                return pool.getconn(_RECONNECT_SECONDS)
            except PoolTimeout:
                if time.monotonic() >= deadline:
                    self.connect().close()  # If this works, the pool is only busy.
                    deadline = time.monotonic() + self._timeout


def _configure(connection: Connection, idle_seconds: float) -> None:
    # A process that freezes inside a transaction loses it, and its locks with it.
    connection.execute(_SESSION, (str(int(idle_seconds * 1000)),))


def _require_unicode(connection: Connection, place: str) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise HyperchartError(
            "INVALID_SETTINGS",
            f"{place} is encoded as {encoding}, which cannot hold all text. Use a database "
            "made with: CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0",
        )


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
