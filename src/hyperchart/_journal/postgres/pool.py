"""Connections to Postgres.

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
        self._idle_seconds = idle_seconds
        self._slots = threading.BoundedSemaphore(size)
        self._idle: list[Connection] = []
        self._migrating = threading.Lock()
        self._ready = False

    def run(self, work: Callable[[Connection], T], *, timeout: float | None = None) -> T:
        """Do work that is safe to repeat, on a new connection if the server went away meanwhile."""
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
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
                    migrations.migrate(connection, self.place)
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
