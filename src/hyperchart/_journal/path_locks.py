"""Locks on the paths of artifacts, shared by all the runs of a store.

A holder takes all its paths in one transaction or none, so nobody waits while holding a lock. Holders of one
path are compatible if they want the same version there. A lock counts only while its process lives.

The one way to wait while holding is through a run that an action starts itself. Such a run may use its
callers' paths, and is refused if it would close a cycle.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Final, NamedTuple, Protocol, TypeVar

from hyperchart._errors import HyperchartError
from hyperchart._holders import Blocker, Holder, LastUse
from hyperchart._values import decode, encode_text

T = TypeVar("T")

SCHEMA: Final = """
    CREATE TABLE IF NOT EXISTS hyperchart_path_locks (
        path text NOT NULL,
        version text NOT NULL,
        holder text NOT NULL,
        alias text NOT NULL,
        process bigint NOT NULL,
        run text NOT NULL,
        state text NOT NULL,
        PRIMARY KEY (path, version, holder)
    );
    CREATE INDEX IF NOT EXISTS hyperchart_path_locks_holder ON hyperchart_path_locks (holder);
    CREATE TABLE IF NOT EXISTS hyperchart_path_waits (
        holder text PRIMARY KEY,
        path text NOT NULL,
        process bigint NOT NULL,
        run text NOT NULL,
        name text NOT NULL,
        state text NOT NULL,
        callers text NOT NULL
    );
    CREATE TABLE IF NOT EXISTS hyperchart_path_uses (
        path text PRIMARY KEY,
        salt text NOT NULL,
        state text NOT NULL,
        made boolean NOT NULL
    )"""
"""A migration of both stores, so it never changes."""

_CHUNK = 400
"""Paths in one query: SQLite allows 999 parameters at the least."""


class Database(NamedTuple):
    """A transaction."""

    rows: Callable[[str, Sequence[object]], list[Any]]
    change: Callable[[str, Iterable[Sequence[object]]], object]
    """Runs the statement for each row of values."""
    is_alive: Callable[[int], bool]


class Tables(Protocol):
    def process(self) -> int:
        """A number by which others can tell that this process lives."""

    def alone(self, work: Callable[[Database], T]) -> T:
        """Do the work in a transaction, beside no other on these tables. It must be safe to repeat."""

    def read(self, query: str, values: Sequence[object]) -> list[Any]:
        """The rows of one query, without waiting for anyone."""

    def is_alive(self, process: int) -> bool: ...


class PathLocks:
    """Paths are absolute, with links followed. Every method may block, and raise `STORE_FAILED`."""

    def __init__(self, tables: Tables, host: str) -> None:
        """`host` tells equal paths on different machines apart."""
        self._tables = tables
        self._host = host

    def take(self, holder: Holder, wanted: Mapping[str, str]) -> Blocker | dict[str, LastUse]:
        """Lock each path for a version, and give who last used it. Or else note that the holder waits."""
        process, paths = self._tables.process(), {self._key(path): path for path in wanted}
        versions = [(key, wanted[path]) for key, path in paths.items()]

        def take(db: Database) -> Blocker | dict[str, LastUse]:
            for key, other, run, state in _conflicts(db, versions, holder.callers):
                _note_wait(db, holder, process, key, paths[key], other)
                return Blocker(paths[key], run, decode(state))
            db.change("DELETE FROM hyperchart_path_waits WHERE holder = ?", [(holder.id,)])
            whose = holder.id, holder.alias, process, holder.run_id, encode_text(holder.state)
            db.change(
                "INSERT INTO hyperchart_path_locks VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                [(*pair, *whose) for pair in versions],
            )
            query = "SELECT path, salt, state, made FROM hyperchart_path_uses JOIN wanted USING (path)"
            return {
                paths[key]: LastUse(salt, decode(state), bool(made))
                for key, salt, state, made in _joined(db, versions, query)
            }

        return self._tables.alone(take)

    def note(self, uses: Mapping[str, LastUse]) -> None:
        """Record who has these paths now. That outlasts the locks."""
        statement = """INSERT INTO hyperchart_path_uses VALUES (?, ?, ?, ?) ON CONFLICT (path)
            DO UPDATE SET salt = excluded.salt, state = excluded.state, made = excluded.made"""
        rows = [(self._key(path), use.salt, encode_text(use.state), use.made) for path, use in uses.items()]
        self._tables.alone(lambda db: db.change(statement, rows))

    def release(self, holder: Holder) -> None:
        self._tables.alone(lambda db: _remove(db, "holder", holder.id))

    def waits(self, run_id: str) -> list[tuple[str, Blocker]]:
        """Each state of the run that waits for a path, with whom it waits for."""
        query = """SELECT waits.state, waits.name, waits.process, locks.run, locks.state
            FROM hyperchart_path_waits AS waits JOIN hyperchart_path_locks AS locks ON locks.path = waits.path
            WHERE waits.run = ? AND locks.holder =
                (SELECT min(holder) FROM hyperchart_path_locks WHERE path = waits.path)"""
        rows = self._tables.read(query, (run_id,))
        alive = set(filter(self._tables.is_alive, {row[2] for row in rows}))
        return sorted(
            (decode(state), Blocker(decode(name), run, decode(other)))
            for state, name, process, run, other in rows
            if process in alive
        )

    def _key(self, path: str) -> str:
        # Of a fixed size, since an index entry is limited. macOS's disks ignore case by default.
        name = path.casefold() if os.uname().sysname == "Darwin" else path
        return hashlib.blake2b(os.fsencode(f"{self._host}:{name}"), digest_size=16).hexdigest()


def _conflicts(
    db: Database, versions: Sequence[tuple[str, str]], callers: Collection[str]
) -> Iterator[tuple[str, str, str, str]]:
    # Two ranges of the index, where `<>` would read the rows of all who share the version.
    query = " UNION ALL ".join(
        f"""SELECT locks.path, holder, alias, process, run, state FROM wanted JOIN hyperchart_path_locks
        AS locks ON locks.path = wanted.path AND locks.version {side} wanted.version"""
        for side in "<>"
    )
    is_alive = cache(db.is_alive)
    for key, holder, alias, process, run, state in _joined(db, versions, query):
        if not is_alive(process):
            _remove(db, "process", process)
        elif holder not in callers and alias not in callers:
            yield key, holder, run, state


def _joined(db: Database, versions: Sequence[tuple[str, str]], query: str) -> Iterator[Any]:
    for start in range(0, len(versions), _CHUNK):
        chunk = versions[start : start + _CHUNK]
        wanted = f"WITH wanted (path, version) AS (VALUES {', '.join(['(?, ?)'] * len(chunk))})"
        yield from db.rows(f"{wanted} {query}", [value for pair in chunk for value in pair])


def _note_wait(db: Database, holder: Holder, process: int, key: str, path: str, blocker: str) -> None:
    if holder.callers and _waits_for(db, blocker, holder.callers):
        raise HyperchartError(
            "ARTIFACT_DEADLOCK",
            f"{path} is held by an action that waits for the action which started this run; "
            "give one of them another path",
        )
    noted = db.rows("SELECT path, callers FROM hyperchart_path_waits WHERE holder = ?", (holder.id,))
    if noted != [(key, encode_text(holder.callers))]:
        db.change("DELETE FROM hyperchart_path_waits WHERE holder = ?", [(holder.id,)])
        texts = map(encode_text, (path, holder.state, holder.callers))
        row = holder.id, key, process, holder.run_id, *texts
        db.change("INSERT INTO hyperchart_path_waits VALUES (?, ?, ?, ?, ?, ?, ?)", [row])


def _waits_for(db: Database, start: str, callers: Collection[str]) -> bool:
    """Whether the holder `start` waits for one of the callers, through the runs that it has started."""
    held = db.rows("SELECT DISTINCT holder, alias FROM hyperchart_path_locks", ())
    query = """SELECT waits.callers, waits.process, locks.holder FROM hyperchart_path_waits AS waits
        JOIN hyperchart_path_locks AS locks USING (path) WHERE waits.callers <> '[]'"""
    edges = [(set(decode(text)), other) for text, by, other in db.rows(query, ()) if db.is_alive(by)]
    names = {holder: {holder, alias} for holder, alias in held}
    reached, pending = {start}, [start]
    while pending:
        if not (own := names[pending.pop()]).isdisjoint(callers):
            return True
        further = {other for waiting, other in edges if own & waiting} - reached
        reached |= further
        pending += further
    return False


def _remove(db: Database, column: str, value: object) -> None:
    for table in ("hyperchart_path_locks", "hyperchart_path_waits"):
        db.change(f"DELETE FROM {table} WHERE {column} = ?", [(value,)])
