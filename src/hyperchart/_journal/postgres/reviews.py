"""Requests, in Postgres, that the machine with a run's working directory look at the files of a gate.

A request is taken at most once, and whoever made it removes it.
"""

import os

from hyperchart._journal.postgres.leases import NOW
from hyperchart._journal.postgres.store import PostgresStore
from hyperchart._journal.store import Store


class Reviews:
    def __init__(self, store: Store) -> None:
        assert isinstance(store, PostgresStore)
        self._pool = store.pool

    def ask(self, run_id: str, host: str | None, request: str, lasts_ms: int) -> str:
        """Of a worker on `host`, or with None of any. It lapses, in case that whoever asked is killed."""
        name = os.urandom(12).hex()
        query = f"""
            WITH lapsed AS (DELETE FROM hyperchart_reviews WHERE open_until < {NOW} - 86400000)
            INSERT INTO hyperchart_reviews (id, run, host, request, open_until)
            SELECT %(name)s, number, %(host)s, %(request)s, {NOW} + %(lasts)s FROM hyperchart_runs
            WHERE id = %(run)s ON CONFLICT DO NOTHING RETURNING id"""
        self._pool.all(query, name=name, run=run_id, host=host, request=request, lasts=lasts_ms)
        return name

    def waiting(self, host: str) -> list[str]:
        query = f"""SELECT id FROM hyperchart_reviews
            WHERE NOT taken AND open_until > {NOW} AND coalesce(host, %(host)s) = %(host)s"""
        return [name for (name,) in self._pool.all(query, host=host)]

    def take(self, name: str) -> tuple[str, str] | None:
        """The run's id and the request; None if another has taken it, or it is no longer wanted."""
        query = f"""UPDATE hyperchart_reviews AS review SET taken = true FROM hyperchart_runs AS runs
            WHERE review.id = %(name)s AND run = number AND NOT taken AND open_until > {NOW}
            RETURNING runs.id, request"""
        return next(iter(self._pool.all(query, name=name)), None)

    def reply(self, name: str, outcome: str) -> None:
        query = "UPDATE hyperchart_reviews SET outcome = %(outcome)s WHERE id = %(name)s RETURNING id"
        self._pool.all(query, name=name, outcome=outcome)

    def outcome(self, name: str) -> str | None:
        query = "SELECT outcome FROM hyperchart_reviews WHERE id = %(name)s"
        return next((outcome for (outcome,) in self._pool.all(query, name=name)), None)

    def remove(self, name: str) -> None:
        self._pool.all("DELETE FROM hyperchart_reviews WHERE id = %(name)s RETURNING id", name=name)
