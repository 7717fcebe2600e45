"""What a cluster keeps in Postgres beside the journal: its runs, their jobs, and its workers.

A job is claimed at most once. Its worker renews the claim, and may write an outcome only while the row has
none. A claim that runs out is closed as lost by the run's driver, which then decides what follows.
Only the holder of a run's lease adds or removes the run's jobs.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from hyperchart._journal.postgres.leases import NOW, RUN_CHANNEL, SERVER_START
from hyperchart._journal.postgres.pool import Connection, one
from hyperchart._journal.postgres.store import ALIVE, PostgresLease, PostgresStore
from hyperchart._journal.store import Lease, Store
from hyperchart._values import Json, decode, encode_text

LOST = ""
"""The outcome of a job whose worker gave none."""

_OFFERED_AHEAD = 64
"""How many unclaimed jobs of one run and queue are on offer at a time."""
_OFFER_MS = 10_000
"""After this long an offer is made again, since whoever took it down may have forgotten it."""

# After a restart of the server, workers get one lease's time to come back.
_RENEWED = f"greatest(alive_until, {SERVER_START} + %(lease)s) > {NOW}"


class Assignment(NamedTuple):
    """How a run was handed to the cluster."""

    host: str | None
    """The machine with its working directory; None if every worker has that."""
    project: str
    """The project's root on the machine that handed it over."""
    had_files: bool
    """Whether the working directory held anything then."""
    since: int
    """The last fact from before the cluster had the run."""


class NewJob(NamedTuple):
    id: str
    invocation: int
    since: int
    """The journal's last seq when the job was made."""
    queue: str
    host: str | None
    losses: int
    """How many workers in a row were lost with this work."""
    orders: str


class JobState(NamedTuple):
    id: str
    invocation: int
    since: int
    losses: int
    outcome: str | None


class Waiting(NamedTuple):
    """Jobs of one run that nobody works on, and that ask for the same workers."""

    queue: str
    host: str | None
    invocation: int
    served: bool
    declined: Json


class ClusterStore:
    def __init__(self, store: Store) -> None:
        assert isinstance(store, PostgresStore)
        self._pool = store.pool
        self._all = partial(store.pool.all, lease=store.lease_ms)

    def place(self, lease: Lease, placement: Assignment, *, replace: bool) -> None:
        """A run that the cluster already has keeps its `since`, and without `replace` all the rest."""
        query = """
            INSERT INTO hyperchart_placements (run, host, project, had_files, since)
            VALUES (%s, %s, %s, %s, %s) ON CONFLICT (run) DO UPDATE
            SET host = excluded.host, project = excluded.project, had_files = excluded.had_files WHERE %s"""
        values = placement._replace(project=encode_text(placement.project))
        self._pool.transact(lambda db: db.execute(query, (_hold(db, lease), *values, replace)))

    def placement(self, run_id: str) -> Assignment | None:
        query = """SELECT host, project, had_files, since FROM hyperchart_placements
            JOIN hyperchart_runs ON number = run WHERE id = %(id)s"""
        for host, project, had_files, since in self._all(query, id=run_id):
            return Assignment(host, decode(project), had_files, since)
        return None

    def remove(self, lease: Lease) -> None:
        """Take a run off the cluster, and its jobs with it."""
        query = "DELETE FROM hyperchart_placements WHERE run = %s"
        self._pool.transact(lambda db: db.execute(query, (_hold(db, lease),)))

    def offer_runs(self, now: int) -> list[tuple[str, int, int]]:
        """The id, number and epoch of the runs that need a driver, and were not just offered by another."""
        query = f"""
            WITH due AS (
                SELECT number, id, epoch FROM hyperchart_runs WHERE NOT parked AND NOT {ALIVE}
                UNION SELECT number, id, epoch FROM hyperchart_runs WHERE parked AND wake_at <= %(now)s
            ), chosen AS (
                SELECT due.* FROM due JOIN hyperchart_placements AS placed ON run = number
                WHERE offered_epoch <> epoch OR offered_until < {NOW}
                LIMIT 200 FOR NO KEY UPDATE OF placed SKIP LOCKED
            )
            UPDATE hyperchart_placements SET offered_epoch = epoch, offered_until = {NOW} + {_OFFER_MS // 2}
            FROM chosen WHERE run = number RETURNING id, number, epoch"""
        return self._all(query, now=now)

    def decline_run(self, run_id: str, why: Json) -> None:
        """Say why a worker cannot drive the run; None once one does."""
        query = """UPDATE hyperchart_placements SET declined = %(why)s FROM hyperchart_runs
            WHERE run = number AND id = %(id)s AND declined IS DISTINCT FROM %(why)s RETURNING run"""
        self._all(query, id=run_id, why=None if why is None else encode_text(why))

    def declined(self, run_id: str) -> Json:
        query = """SELECT declined FROM hyperchart_placements JOIN hyperchart_runs ON number = run
            WHERE id = %(id)s AND declined IS NOT NULL"""
        return next((decode(why) for (why,) in self._all(query, id=run_id)), None)

    def change_jobs(
        self,
        lease: Lease,
        *,
        add: Sequence[NewJob] = (),
        cancel: Sequence[str] = (),
        drop: Sequence[str] = (),
    ) -> list[str]:
        """Safe to repeat. A cancelled job that nobody had claimed is removed. Gives those that still run."""

        def change(db: Connection) -> list[str]:
            run = _hold(db, lease)
            if add:
                query = """
                    INSERT INTO hyperchart_jobs (run, id, invocation, since, queue, host, losses, orders)
                    VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING"""
                db.cursor().executemany(query, [(run, *job) for job in add])
            if drop:
                db.execute("DELETE FROM hyperchart_jobs WHERE id = ANY(%s)", (list(drop),))
            if not cancel:
                return []
            db.execute("DELETE FROM hyperchart_jobs WHERE id = ANY(%s) AND worker IS NULL", (list(cancel),))
            query = """UPDATE hyperchart_jobs SET cancelled = true, losses = 0
                WHERE id = ANY(%s) AND outcome IS NULL RETURNING id"""
            return [job for (job,) in db.execute(query, (list(cancel),))]

        return self._pool.transact(change)

    def withdraw_jobs(self, lease: Lease, *, keep_outcomes: bool) -> None:
        def withdraw(db: Connection) -> None:
            run = _hold(db, lease)
            query = "DELETE FROM hyperchart_jobs WHERE run = %s AND (worker IS NULL OR NOT %s)"
            db.execute(query, (run, keep_outcomes))
            db.execute("UPDATE hyperchart_jobs SET cancelled = true, losses = 0 WHERE run = %s", (run,))

        self._pool.transact(withdraw)

    def jobs(self, lease: Lease) -> list[JobState]:
        """All of the run's, oldest first."""
        query = """SELECT id, invocation, since, losses, outcome FROM hyperchart_jobs
            WHERE run = %(run)s ORDER BY place"""
        return [JobState(*row) for row in self._all(query, run=_ours(lease).number)]

    def outcomes(self, lease: Lease, known: Collection[str]) -> list[JobState]:
        """The run's finished jobs, but for those `known`."""
        query = """SELECT id, invocation, since, losses, outcome FROM hyperchart_jobs
            WHERE run = %(run)s AND outcome IS NOT NULL AND id <> ALL(%(known)s::text[])"""
        return [JobState(*row) for row in self._all(query, run=_ours(lease).number, known=list(known))]

    def close_silent_jobs(self, lease: Lease) -> None:
        query = f"""
            UPDATE hyperchart_jobs SET outcome = %(lost)s WHERE id IN (
                SELECT id FROM hyperchart_jobs
                WHERE run = %(run)s AND worker IS NOT NULL AND outcome IS NULL AND NOT {_RENEWED}
                    AND (SELECT epoch FROM hyperchart_runs WHERE number = run) = %(epoch)s
                FOR UPDATE SKIP LOCKED
            ) RETURNING id"""
        self._all(query, run=_ours(lease).number, epoch=_ours(lease).epoch, lost=LOST)

    def offer_jobs(self) -> list[tuple[str, str, str | None]]:
        """The id, queue and host of the next unclaimed jobs that were not just offered by another."""
        query = f"""
            UPDATE hyperchart_jobs SET offered_until = {NOW} + {_OFFER_MS} WHERE id IN (
                SELECT id FROM hyperchart_jobs WHERE offered_until < {NOW} AND id IN (
                    SELECT id FROM (
                        SELECT id, row_number() OVER (PARTITION BY run, queue, host ORDER BY place) AS rank
                        FROM hyperchart_jobs WHERE worker IS NULL
                    ) AS ranked WHERE rank <= {_OFFERED_AHEAD}
                ) ORDER BY offered_until, place LIMIT 200 FOR UPDATE SKIP LOCKED
            ) RETURNING place, id, queue, host"""
        return [row[1:] for row in sorted(self._all(query))]

    def unclaimed(self, job: str) -> tuple[int, str] | None:
        """The number of the job's run, and its orders; None if it is taken or gone."""
        query = "SELECT run, orders FROM hyperchart_jobs WHERE id = %(job)s AND worker IS NULL"
        return next(iter(self._all(query, job=job)), None)

    def decline_job(self, job: str, why: Json) -> None:
        query = "UPDATE hyperchart_jobs SET declined = %(why)s WHERE id = %(job)s RETURNING id"
        self._all(query, job=job, why=encode_text(why))

    def claim(self, job: str, worker: str) -> bool:
        query = f"""UPDATE hyperchart_jobs SET worker = %(worker)s, alive_until = {NOW} + %(lease)s
            WHERE id = %(job)s AND coalesce(worker, %(worker)s) = %(worker)s AND outcome IS NULL
            RETURNING id"""
        return bool(self._all(query, job=job, worker=worker))

    def renew(self, jobs: Collection[str]) -> set[str]:
        """Extend the claims on these jobs, and give those that are still wanted."""
        query = f"""
            WITH mine AS (
                SELECT id, cancelled FROM hyperchart_jobs WHERE id = ANY(%(jobs)s) AND outcome IS NULL
            ), renewed AS (
                UPDATE hyperchart_jobs SET alive_until = {NOW} + %(lease)s WHERE id IN (
                    SELECT id FROM hyperchart_jobs WHERE id IN (SELECT id FROM mine) FOR UPDATE SKIP LOCKED)
            )
            SELECT id FROM mine WHERE NOT cancelled"""
        return {job for (job,) in self._all(query, jobs=list(jobs))}

    def is_open(self, job: str) -> bool:
        """Whether the job's worker may still write an outcome."""
        return bool(
            self._all("SELECT 1 FROM hyperchart_jobs WHERE id = %(job)s AND outcome IS NULL", job=job)
        )

    def finish(self, job: str, outcome: str, *, made_files: bool = False) -> None:
        """`made_files` says that the job's artifacts are not yet in the run's working directory."""
        query = f"""
            WITH finished AS (
                UPDATE hyperchart_jobs SET outcome = %(outcome)s WHERE id = %(job)s AND outcome IS NULL
                RETURNING run
            ), owing AS (
                UPDATE hyperchart_placements SET owes_files = true
                WHERE %(made)s AND NOT owes_files AND run IN (SELECT run FROM finished)
            )
            SELECT pg_notify('{RUN_CHANNEL}', run::text) FROM finished"""
        self._all(query, job=job, outcome=outcome, made=made_files)

    def waiting(self, run_id: str) -> list[Waiting]:
        query = f"""
            SELECT queue, job.host, min(invocation), EXISTS (
                SELECT FROM hyperchart_workers AS worker WHERE queue = ANY(queues) AND {_RENEWED}
                    AND coalesce(job.host, worker.host) = worker.host
            ), min(declined) FILTER (WHERE worker IS NULL)
            FROM hyperchart_jobs AS job JOIN hyperchart_runs AS runs ON number = run
            WHERE runs.id = %(id)s AND outcome IS NULL AND (worker IS NULL OR NOT {_RENEWED})
            GROUP BY queue, job.host ORDER BY 3"""
        return [
            Waiting(queue, host, invocation, served, declined and decode(declined))
            for queue, host, invocation, served, declined in self._all(query, id=run_id)
        ]

    def owe_files(self, lease: Lease) -> None:
        query = "UPDATE hyperchart_placements SET owes_files = true WHERE run = %(run)s RETURNING run"
        self._all(query, run=_ours(lease).number)

    def owing_files(self, host: str) -> list[str]:
        """The parked runs with artifacts that this machine should put in their working directory."""
        query = """SELECT id FROM hyperchart_placements JOIN hyperchart_runs ON number = run
            WHERE owes_files AND parked AND coalesce(host, %(host)s) = %(host)s"""
        return [run_id for (run_id,) in self._all(query, host=host)]

    def undelivered(self, run_id: str) -> int | None:
        """The seq past which a run's working directory may lack artifacts; None if it lacks none."""
        query = """SELECT delivered FROM hyperchart_placements JOIN hyperchart_runs ON number = run
            WHERE id = %(id)s AND owes_files"""
        return next((seq for (seq,) in self._all(query, id=run_id)), None)

    def delivered(self, run_id: str, seq: int) -> None:
        """The working directory has the artifacts of all facts up to `seq`."""
        query = """
            UPDATE hyperchart_placements AS placed SET delivered = greatest(delivered, %(seq)s),
                owes_files = NOT parked OR seq > %(seq)s
                    OR EXISTS (SELECT FROM hyperchart_jobs WHERE run = number AND outcome IS DISTINCT FROM '')
            FROM hyperchart_runs WHERE placed.run = number AND id = %(id)s RETURNING number"""
        self._all(query, id=run_id, seq=seq)

    def announce(self, worker: str, host: str, queues: Sequence[str]) -> None:
        """Say that a worker is alive. One with no queues only wakes the runs of its own machine."""
        query = f"""
            WITH forgotten AS (DELETE FROM hyperchart_workers WHERE id IN (
                SELECT id FROM hyperchart_workers WHERE alive_until < {NOW} - 86400000 AND id <> %(worker)s
                FOR UPDATE SKIP LOCKED))
            INSERT INTO hyperchart_workers VALUES (%(worker)s, %(host)s, %(queues)s, {NOW} + %(lease)s)
            ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until RETURNING id"""
        self._all(query, worker=worker, host=host, queues=list(queues))

    def retire(self, worker: str) -> None:
        query = "DELETE FROM hyperchart_workers WHERE id = %s"
        self._pool.run(lambda db: db.execute(query, (worker,)), timeout=0)

    def hosts(self, *, of_cluster: bool) -> set[str]:
        """The machines with a live worker."""
        query = f"""SELECT DISTINCT host FROM hyperchart_workers
            WHERE {_RENEWED} AND (cardinality(queues) > 0 OR NOT %(cluster)s)"""
        return {host for (host,) in self._all(query, cluster=of_cluster)}


def _ours(lease: Lease) -> PostgresLease:
    assert isinstance(lease, PostgresLease)
    return lease


def _hold(db: Connection, lease: Lease) -> int:
    """Keep the run from changing hands until the transaction ends, without holding up its appends."""
    assert isinstance(lease, PostgresLease)
    db.execute("SELECT FROM hyperchart_runs WHERE number = %s FOR KEY SHARE", (lease.number,))
    query = "SELECT count(*) FROM hyperchart_runs WHERE number = %s AND epoch = %s AND driver IS NOT NULL"
    if not one(db, query, (lease.number, lease.epoch))[0]:
        raise lease.deposed()
    return lease.number
