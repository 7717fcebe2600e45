"""Many runs at once: shared transactions, and what a run costs."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.journals import child, claim, history, refused, said
from support.services import Postgres, shared, wait_until

from hyperchart._journal import disk, open_files, open_store
from hyperchart._journal.blobs import ownership
from hyperchart._settings import Settings

both = pytest.mark.parametrize("settings", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def settings(request, tmp_path):
    address = shared(Postgres).new_address() if getattr(request, "param", "") == "postgres" else None
    return Settings(project=tmp_path, home=tmp_path / "home", store=address)


@pytest.fixture
def store(settings):
    with closing(open_store(settings)) as store:
        yield store


def begin(store, names):
    return [store.create(name, "demo", history(1)) for name in names]


def statements(connection):
    seen = []
    connection.set_trace_callback(seen.append)
    return seen


def take_over(store, run_id):
    if store.settings.store:
        query = f"UPDATE hyperchart_runs SET epoch = epoch + 1 WHERE id = '{run_id}'"
        shared(Postgres).execute(query, store.settings.store)
    else:
        store.file.write(lambda db: db.execute("UPDATE runs SET epoch = epoch + 1 WHERE id = ?", (run_id,)))


def codes(outcomes):
    return [getattr(each, "code", type(each)) if isinstance(each, Exception) else each for each in outcomes]


@both
def test_an_append_that_is_refused_fails_no_other_of_its_batch(store):
    good, deposed, gone, gapped, asked = begin(store, "abcde")
    take_over(store, "b")
    gone.release()
    request = store.post("e", "hello")
    appends = [(lease, [claim(2)], ()) for lease in (good, deposed, gone)]
    appends += [(gapped, [claim(3)], ()), (asked, [], [request.id]), (good, [claim(3)], ())]
    assert codes(store.append_all(appends)) == [None, "RUN_DEPOSED", "RUN_DEPOSED", ValueError, None, None]
    assert ([store.length(name) for name in "abcde"], store.unread("e")) == ([3, 1, 1, 1, 1], [])
    assert store.append_all([]) == []


@both
def test_a_run_that_cannot_be_parked_holds_up_no_other(store):
    leases = begin(store, "abcd")
    take_over(store, "b")
    store.post("c", "hello")
    outcomes = store.park_all([(lease, {"status": "waiting"}, 7) for lease in leases])
    assert codes(outcomes) == [True, "RUN_DEPOSED", False, True]
    assert [record.id for record in store.records() if record.parked] == ["d", "a"]
    leases[2].append([claim(2)])
    store.acquire("a")


@both
def test_a_batch_is_one_transaction(store):
    leases = begin(store, "abc")
    seen = None if store.settings.store else statements(store.file._writer)
    store.append_all([(lease, [claim(2)], ()) for lease in leases])
    store.park_all([(lease, None, None) for lease in leases])
    if seen is not None:
        assert seen.count("COMMIT") == 2
        return
    for rows in ("hyperchart_facts WHERE seq = 2", "hyperchart_runs"):
        query = f"SELECT count(*), count(DISTINCT xmin::text) FROM {rows}"
        assert shared(Postgres).execute(query, store.settings.store) == [(3, 1)]


def at_once(store, calls):
    """The futures of calls that all came while another thread was writing."""
    writing, go = threading.Event(), threading.Event()
    with ThreadPoolExecutor(len(calls) + 1) as threads:
        threads.submit(store.file.write, lambda db: (writing.set(), go.wait()))
        writing.wait()
        futures = [threads.submit(call) for call in calls]
        try:
            wait_until(lambda: len(store.file._waiting) == len(calls), "all to wait")
        finally:
            go.set()
    return futures


def test_threads_that_write_at_once_share_a_transaction_and_fail_alone(store):
    first, second = begin(store, "ab")
    seen = statements(store.file._writer)
    creations = [lambda name=name: begin(store, name) for name in "cda"]
    futures = at_once(store, [*creations, lambda: first.append([claim(2)]), lambda: second.park(None, None)])
    assert codes(future.exception() for future in futures) == [None, None, "RUN_EXISTS", None, None]
    assert (seen.count("COMMIT"), len(store.records()), store.length("a")) == (2, 4, 2)


def test_an_error_of_the_database_fails_all_that_shared_its_transaction_and_leaves_no_lease(store, settings):
    store.create_parked("a", "demo", history(1))

    def broken():
        wait_until(lambda: len(store.file._waiting) == 2, "the others to come first")
        store.file.write(lambda db: db.execute("INSERT INTO nowhere VALUES (1)"))

    futures = at_once(store, [lambda: begin(store, "b"), lambda: store.acquire("a"), broken])
    assert codes(future.exception() for future in futures) == ["STORE_FAILED"] * 3
    assert os.listdir(settings.home / "drivers") == []
    assert [(record.id, record.parked) for record in store.records()] == [("a", True)]
    begin(store, "b")


def test_more_leases_than_descriptors_are_held_and_all_end_with_their_process(store, settings):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        for number in range(100):
            store.create(f"r{number}", "demo", [claim(1)]).watch(print)
        print("held")
        input()
    """
    with child(settings, code) as process:
        assert said(process) == "held"
        assert store.due(0) == []
        with refused("RUN_BUSY"):
            store.acquire("r99")
    assert len(store.due(0)) == 100


def test_leases_work_on_a_file_system_without_hard_links(store, settings, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    first, _ = begin(store, "ab")
    first.release()
    with closing(open_store(settings)) as other:
        assert other.due(0) == ["a"]


def test_watching_reads_no_table_while_nothing_is_written(store):
    woken = []
    for lease in begin(store, "abcdef"):
        lease.watch(lambda lease=lease: woken.append(lease.run_id))
    store.watch_due(lambda: woken.append("due"))
    store.post("c", "hello")
    wait_until(lambda: woken, "the driver to be woken")
    seen = statements(store.file._reader)
    wait_until(lambda: len(seen) >= 8, "some more polls")
    assert (set(seen[3:]), woken) == ({"PRAGMA data_version"}, ["c"])


def test_a_run_with_no_files_costs_two_commits_and_no_other_sync(store, settings, monkeypatch):
    def live(name):
        ownership.create_run(store, open_files(settings, name), "demo", history(1)).park(None, None)

    live("first")
    seen, synced = statements(store.file._writer), []
    monkeypatch.setattr(disk, "sync", synced.append)
    live("second")
    assert (seen.count("COMMIT"), synced) == (2, [])
