"""What only the Postgres store has to get right: leases, lost connections and secrets."""

import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.journals import child, claim, history, refused, said, tell
from support.services import Postgres, free_port, running, shared, wait_until

from hyperchart._errors import HyperchartError
from hyperchart._journal.postgres import migrations
from hyperchart._journal.postgres import store as postgres
from hyperchart._journal.postgres.store import PostgresStore
from hyperchart._settings import Settings


@pytest.fixture
def address():
    return shared(Postgres).new_address()


@pytest.fixture
def store(address):
    with closing(PostgresStore(address)) as store:
        yield store


def test_a_frozen_driver_keeps_its_run_until_its_lease_ends_and_is_then_fenced(store, address, tmp_path):
    code = """
        store = type(store)(settings.store, lease_seconds=1)
        lease = store.create("a", "demo", [claim(1)])
        print("driving")
        input()
        try:
            lease.append([claim(2, "frozen")])
        except HyperchartError as error:
            print(error.code)
    """
    with child(Settings(project=tmp_path, home=tmp_path, store=address), code) as process:
        assert said(process) == "driving"
        time.sleep(1.2)
        wait_until(lambda: store.record("a").driver, "the lease to be renewed")
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: store.due(0) == ["a"], "the lease to end")
        lease = store.acquire("a")
        process.send_signal(signal.SIGCONT)
        tell(process)
        assert said(process) == "RUN_DEPOSED"
    lease.append([claim(2, "new")])


def test_a_process_frozen_inside_a_transaction_loses_the_runs_lock(store, address, tmp_path):
    store.create_parked("a", "demo", history(1))
    code = """
        from hyperchart._journal import base
        def freeze():
            print("locked")
            os.kill(os.getpid(), signal.SIGSTOP)
        base.now = freeze
        type(store)(settings.store, lease_seconds=1).post("a", "never")
    """
    with child(Settings(project=tmp_path, home=tmp_path, store=address), code) as process:
        assert said(process) == "locked"
        assert store.acquire("a").unread() == []


def test_a_driver_rides_out_a_restart_of_the_server_and_still_hears_of_mail():
    with (
        running(Postgres) as server,
        closing(PostgresStore(server.address())) as store,
        closing(PostgresStore(server.address())) as other,
        ThreadPoolExecutor(1) as threads,
    ):
        lease = store.create("a", "demo", history(1))
        assert other.due(0) == []
        woken = threading.Event()
        lease.watch(woken.set)
        server.stop()
        appending = threads.submit(lease.append, [claim(2)])
        server.start()
        assert other.due(0) == []
        appending.result()
        other.post("a", "hello")
        assert woken.wait(30)
        assert other.record("a").driver is not None
        assert [fact.seq for fact in other.read("a")] == [1, 2]


def test_a_first_lease_waits_for_a_restarting_server():
    with running(Postgres) as server, closing(PostgresStore(server.address())) as store:
        with closing(PostgresStore(server.address())) as other:
            other.create("a", "demo", history(1))
        assert len(store.records()) == 1
        server.stop()
        (starter := threading.Timer(0.5, server.start)).start()
        try:
            store.watch_due(lambda: None)
        finally:
            starter.join()
        store.acquire("a").append([claim(2)])
        assert [fact.seq for fact in store.read("a")] == [1, 2]


def test_a_server_that_stays_away_is_named_as_the_cause_and_used_again_once_it_is_back(caplog):
    with running(Postgres) as server, closing(PostgresStore(server.address(), timeout=0.5)) as store:
        assert store.records() == []
        server.stop()
        with refused("STORE_FAILED", "refused"):
            store.records()
        server.start()
        assert store.records() == []
    assert caplog.messages == []


def test_a_busy_pool_is_waited_for_past_the_time_that_a_lost_server_gets(address):
    with closing(PostgresStore(address, connections=1, timeout=0)) as store, ThreadPoolExecutor(1) as threads:
        with store.pool.connection() as connection:
            listing = threads.submit(store.records)
            connection.execute("SELECT pg_sleep(0.6)")
        assert listing.result() == []


def test_a_database_that_cannot_hold_all_text_is_refused():
    (server := shared(Postgres)).execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with refused("INVALID_SETTINGS", "LATIN1"):
        PostgresStore(server.address("latin")).records()


def test_libpqs_variables_come_before_our_defaults(address, monkeypatch):
    monkeypatch.setenv("PGAPPNAME", "mine")
    with closing(PostgresStore(address)) as store, store.pool.connection() as connection:
        assert connection.execute("SHOW application_name").fetchall() == [("mine",)]


def test_an_append_whose_answer_is_lost_is_written_once(store, monkeypatch):
    lease = store.create("a", "demo", history(1))

    def unanswered(connection, query, values):
        monkeypatch.undo()
        connection.execute(query, values)
        connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(postgres, "one", unanswered)
    lease.append([claim(2), claim(3)])
    assert postgres.one is not unanswered
    assert [fact.seq for fact in store.read("a")] == [1, 2, 3]


def test_many_threads_share_a_bounded_number_of_connections(address):
    with closing(PostgresStore(f"{address}&application_name=counted", connections=2)) as store:
        with ThreadPoolExecutor(12) as threads:
            list(threads.map(lambda number: store.create(f"r{number}", "demo", history(2)), range(36)))
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'counted'"
        assert 2 <= shared(Postgres).execute(query)[0][0] <= 3
    wait_until(lambda: shared(Postgres).execute(query) == [(0,)], "the connections to close")


def test_a_later_migration_is_applied_once_and_shuts_older_versions_out(store, address, monkeypatch):
    store.create_parked("a", "demo", history(1))
    monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, "CREATE TABLE later ()"))

    def count_runs(_):
        with closing(PostgresStore(address)) as newer:
            return len(newer.records())

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_runs, range(4))) == [1] * 4
    assert shared(Postgres).execute("SELECT * FROM later", address) == []
    monkeypatch.undo()
    with closing(PostgresStore(address)) as older, refused("JOURNAL_TOO_NEW"):
        older.records()


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("hyperchart:hush-hush@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("hyperchart@127.0.0.1:{port}/postgres?password=hush-hush", "password authentication failed"),
        ("hyperchart:hush-hush@127.0.0.1:{closed}/postgres", "refused"),
        ("hyperchart:hush@hush@127.0.0.1:{port}/postgres", "%40"),
        ("hyperchart:hush/hush@127.0.0.1:{port}/postgres", "%2F"),
        ("hyperchart:hush-hush@a..invalid/postgres", "not valid"),
        ("127.0.0.1:hush/postgres", "not valid"),
        ("hyperchart:hush%hush@127.0.0.1:{port}/postgres", "%25"),
        ("hyperchart:hush-hush@[127.0.0.1/postgres", "not valid"),
    ],
)
def test_a_wrong_address_is_explained_without_its_password(form, cause):
    address = "postgresql://" + form.format(port=shared(Postgres).port, closed=free_port())
    with pytest.raises(HyperchartError) as caught:
        PostgresStore(address).records()
    assert cause in caught.value.message
    assert "hush" not in "".join(traceback.format_exception(caught.value))
