"""What every store does, run on SQLite and on Postgres."""

import random
import signal
import sqlite3
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from support.journals import child, claim, history, refused, said, started, tell
from support.services import Postgres, shared, wait_until

from hyperchart._errors import HyperchartError
from hyperchart._journal import codec, open_store
from hyperchart._machine.facts import ActionCompleted, Revised, RunStarted, Step
from hyperchart._settings import Settings

FAR = 2**60


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    address = shared(Postgres).new_address() if request.param == "postgres" else None
    return Settings(project=tmp_path, home=tmp_path / "dépôt ?#% home", store=address)


@pytest.fixture
def store(settings):
    with closing(open_store(settings)) as store:
        yield store


@pytest.fixture
def other(settings):
    with closing(open_store(settings)) as store:
        yield store


def tamper(settings, query):
    """Change the store behind its back. The query names its tables, and a fact's `seq`, in braces."""
    if settings.store:
        names = {table: f"hyperchart_{table}" for table in ("facts", "runs", "mail")}
        shared(Postgres).execute(query.format(seq="seq", **names), settings.store)
    else:
        with closing(sqlite3.connect(settings.home / "journal.db")) as db, db:
            db.execute(query.format(seq="key % 4294967296", facts="facts", runs="runs", mail="mail"))


def depose(settings):
    """Make a live driver look dead, as a freeze or a lost lock file does."""
    if settings.store:
        tamper(settings, "UPDATE {runs} SET token = 0")
    else:
        for lock in (settings.home / "drivers").iterdir():
            lock.unlink()


def test_an_empty_store_has_no_runs(store):
    assert store.records() == []
    assert store.due(FAR) == []
    for name in ("a", "last", "", "%", "a\0", "\ud800"):
        for use in (store.resolve, store.record, store.read, store.acquire, store.unread, store.delete):
            with refused("RUN_NOT_FOUND"):
                use(name)
        with refused("RUN_NOT_FOUND"):
            store.post(name, {})


def test_appended_facts_are_read_back_in_order_by_another_store(store, other):
    facts = history(6)
    lease = store.create("a", "demo", facts[:2])
    store.create("b", "demo", history(3))
    lease.append(facts[2:5])
    lease.append(facts[5:])
    assert list(other.read("a")) == facts
    assert list(other.read("a", after=4)) == facts[4:]
    assert list(other.read("a", after=1, until=3)) == facts[1:3]
    assert list(other.read("a", until=2**70)) == facts
    assert list(other.read("a", after=6)) == list(other.read("a", after=2**70)) == []
    assert list(other.read("a", kinds=[RunStarted])) == facts[:1]
    assert list(other.read("a", after=3, kinds=[Step])) == facts[3:]
    assert list(other.read("a", kinds=[Revised])) == []


@pytest.mark.parametrize("text", ["plain", "nul \0 \\u0000", "lone \ud800 \udfff", "é😀\u2028\r\n'\"%s"])
def test_awkward_values_come_back_unchanged(store, text):
    value = {"z": text, text: [2**70, -(10**400), 1e2, 0.1, -0.0, 1e308, True, None], "a": {}}
    revised = Revised(seq=3, at=1, operation="redo", targets=(text,), voided=((2, 2),), kept={2: "x"})
    facts = [
        started(),
        claim(2, value),
        revised,
        ActionCompleted(seq=4, at=1, path=text, invocation=1, event="E"),
    ]
    lease = store.create("a", text, facts)
    assert repr(list(store.read("a"))) == repr(facts)
    mail = store.post("a", value, key=text * 1000)
    assert repr(lease.unread()[0].body) == repr(value)
    lease.append([], [mail.id])
    assert lease.park(value, None)
    assert repr(store.record("a").summary) == repr(value)
    assert store.record("a").chart == text


def test_facts_that_do_not_follow_on_are_not_written(store):
    lease = store.create("a", "demo", history(2))
    mail = store.post("a", "hello")
    for facts in ([claim(2)], [claim(4)], [claim(3), claim(5)]):
        with pytest.raises(ValueError, match="cannot follow"):
            lease.append(facts, [mail.id])
    assert list(store.read("a")) == history(2)
    assert lease.unread() == [mail]


def test_a_reader_sees_the_journal_as_of_its_call_while_the_same_thread_appends(store, monkeypatch):
    monkeypatch.setattr(codec, "BATCH_BYTES", 300)
    lease = store.create("a", "demo", history(20))
    for fact in store.read("a"):
        lease.append([claim(fact.seq + 20)])
    assert [fact.seq for fact in store.read("a")] == list(range(1, 41))


def test_a_long_run_is_copied_within_one_store_and_appears_only_when_whole(store):
    facts = [*history(4500), claim(4501, "x" * 5_000_000), claim(4502)]
    lease = store.create("a", "demo", facts)

    def copied():
        yield from store.read("a")
        assert [run.id for run in store.records()] == ["a"]
        assert store.resolve("last") == "a"
        assert store.due(FAR) == []
        with refused("RUN_EXISTS"):
            store.create("b", "demo", history(1))
        lease.append([claim(4503)])

    store.create_parked("b", "demo", copied())
    assert list(store.read("b")) == facts
    record = store.record("b")
    assert (record.parked, record.driver, record.summary, record.wake_at) == (True, None, None, None)


def test_a_creation_that_fails_midway_leaves_the_id_free(store):
    def broken():
        yield from history(2500)
        raise KeyError("midway")

    with pytest.raises(KeyError):
        store.create("a", "demo", broken())
    assert store.records() == []
    store.create("a", "demo", iter(history(2))).append([claim(3)])
    assert len(list(store.read("a"))) == 3


@pytest.mark.parametrize("name", ["", "last", ".a", "-a", "a/b", "a b", "é", "a\n", "a" * 129])
def test_an_id_that_could_not_name_a_folder_is_refused(store, name):
    with refused("INVALID_RUN_ID"):
        store.create(name, "demo", history(1))


def test_a_reserved_id_is_no_run_and_is_free_again_afterwards(store, other):
    with store.reserving("a"):
        assert other.records() == []
        with refused("RUN_EXISTS", "'a'"):
            other.create("a", "demo", history(1))
    other.create_parked("a", "demo", history(1))
    with refused("RUN_EXISTS", "'a'"), store.reserving("a"):
        pass
    assert list(store.read("a")) == history(1)


def test_an_id_in_use_is_refused_whatever_its_case(store):
    store.create("Audit", "demo", history(2))
    with refused("RUN_EXISTS", "'Audit'"):
        store.create("Audit", "demo", history(1))
    with refused("RUN_EXISTS", "case"):
        store.create_parked("audit", "demo", history(1))
    for use in (store.record, store.resolve):
        with refused("RUN_NOT_FOUND"):
            use("audit")
    assert list(store.read("Audit")) == history(2)


def test_a_run_is_named_by_its_id_or_last_and_on_request_by_a_prefix_of_a_generated_id(store):
    # These facts are as release 0.1.0 wrote them, so only an id's form can tell.
    names = ["demo-1", "demo-12ab34cd", "demo-12ff00ee", "order-20260131", "job-10", "Zed"]
    for name in names:
        store.create(name, "demo", history(1))
    assert [store.resolve(name) for name in ("demo-1", "last")] == ["demo-1", "Zed"]
    assert [store.resolve(name, prefix=True) for name in ("demo-1", "demo-12a")] == names[:2]
    with refused("AMBIGUOUS_RUN", "demo-12ab34cd", "demo-12ff00ee"):
        store.resolve("demo-12", prefix=True)
    for name, prefix in (("demo-12a", False), ("job-1", True), ("order-2026", True), ("Z", True)):
        with refused("RUN_NOT_FOUND"):
            store.resolve(name, prefix=prefix)
    assert [run.id for run in store.records()] == names[::-1]


def test_a_store_knows_when_its_newest_run_is_gone(store):
    assert not store.newest_is_gone()
    for name in "abc":
        store.create_parked(name, "demo", history(1))
    store.delete("a")
    assert not store.newest_is_gone()
    store.delete("c")
    assert store.newest_is_gone()
    store.create_parked("d", "demo", history(1))
    assert not store.newest_is_gone()


def test_a_run_has_one_driver_even_within_one_process(store, other):
    lease = store.create("a", "demo", history(1))
    assert other.record("a").driver.startswith("pid ")
    assert other.record("a").wake_at is None
    for use in (store.acquire, other.acquire, other.delete):
        with refused("RUN_BUSY", other.record("a").driver):
            use("a")
    lease.release()
    lease.release()
    assert (other.record("a").driver, other.record("a").parked) == (None, False)
    with refused("RUN_DEPOSED"):
        lease.append([claim(2)])
    other.acquire("a").append([claim(2)])


def test_of_many_that_acquire_at_once_one_wins(store, settings):
    store.create_parked("a", "demo", history(1))
    barrier = threading.Barrier(6)

    def contend(_):
        with closing(open_store(settings)) as own:
            barrier.wait()
            try:
                return own.acquire("a").run_id
            except HyperchartError as error:
                return error.code
            finally:
                barrier.wait()

    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(contend, range(6))) == ["RUN_BUSY"] * 5 + ["a"]


def test_looking_at_a_run_neither_blocks_its_driver_nor_takes_parking_for_a_crash(store, other):
    store.create_parked("a", "demo", history(1))
    done = threading.Event()

    def look():
        states = set()
        while not done.is_set():
            record = other.record("a")
            states.add((record.parked, record.driver is not None))
        return states

    with ThreadPoolExecutor(1) as threads:
        seen = threads.submit(look)
        try:
            for _ in range(60):
                assert store.acquire("a").park(None, None)
        finally:
            done.set()
    assert seen.result() <= {(True, False), (False, True)}


def test_a_deposed_driver_is_woken_and_writes_nothing(store, other, settings):
    old = store.create("a", "demo", history(1))
    woken = threading.Event()
    old.watch(woken.set)
    depose(settings)
    new = other.acquire("a")
    assert woken.wait(30)
    mail = other.post("a", "hello")
    for write in (
        lambda: old.append([claim(2, "old")]),
        lambda: old.append([], [mail.id]),
        lambda: old.park(None, None),
        old.unread,
    ):
        with refused("RUN_DEPOSED"):
            write()
    old.release()
    assert store.record("a").driver is not None
    assert new.unread() == [mail]
    new.append([claim(2, "new")])
    assert list(store.read("a"))[1].output == "new"


def test_a_driver_that_is_deposed_between_two_appends_does_not_write_the_second(store, other, settings):
    old = store.create("a", "demo", history(1))
    old.append([claim(2, "first")])
    depose(settings)
    other.acquire("a")
    with refused("RUN_DEPOSED"):
        old.append([claim(3, "second")])
    assert len(list(store.read("a"))) == 2


def test_runs_are_due_when_interrupted_or_when_their_time_has_come(store):
    store.create("live", "demo", history(1))
    store.create("dropped", "demo", history(1)).release()
    store.create("timer", "demo", history(1)).park({"status": "waiting"}, 5000)
    store.create("gate", "demo", history(1)).park({}, None)
    assert store.due(4999) == ["dropped"]
    assert store.due(5000) == store.due(FAR) == ["dropped", "timer"]
    assert (store.record("timer").wake_at, store.record("timer").summary) == (5000, {"status": "waiting"})
    mail = store.post("gate", "answer")
    assert store.record("gate").wake_at == mail.at
    assert "gate" in store.due(mail.at)
    store.acquire("timer").release()
    assert (store.record("timer").wake_at, store.record("timer").summary) == (None, None)


def test_mail_is_consumed_with_the_facts_that_it_causes(store, other):
    lease = store.create("a", "demo", history(1))
    store.create("b", "demo", history(1))
    first, second, foreign = other.post("a", 1), other.post("a", 2), other.post("b", 3)
    assert lease.unread() == lease.unread(locked=True) == other.unread("a") == [first, second]
    lease.append([claim(2)], [second.id, foreign.id])
    assert not lease.park(None, None)
    assert (lease.unread(), other.unread("b")) == ([first], [foreign])
    lease.append([], [first.id])
    assert lease.park(None, None)


def test_mail_with_a_key_is_queued_once_even_after_its_deadline(store):
    lease = store.create("a", "demo", history(1))
    with refused("MAIL_EXPIRED"):
        store.post("a", "late", key="gate", expires=1)
    mail = store.post("a", "first", key="gate", expires=FAR)
    lease.append([claim(2)], [mail.id])
    assert store.post("a", "second", key="gate", expires=1) == mail
    assert lease.unread() == []


@pytest.mark.parametrize("early", [True, False])
def test_a_driver_is_woken_by_mail(store, other, early):
    lease = store.create("a", "demo", history(1))
    woken = threading.Event()
    if early:
        other.post("a", "hello")
    lease.watch(woken.set)
    if not early:
        assert not woken.wait(0.12)
        other.post("a", "hello")
    assert woken.wait(30)


def test_a_worker_is_woken_when_a_parked_run_gets_mail(store, other):
    woken = threading.Event()
    other.watch_due(woken.set)
    store.create_parked("a", "demo", history(1))
    assert not woken.wait(0.12)
    store.post("a", "hello")
    assert woken.wait(30)


def test_400_races_of_parking_against_posting_lose_no_wake_up(store, other):
    lease = store.create("a", "demo", history(1))
    chance, barrier, outcomes = random.Random(7), threading.Barrier(2), set()

    def after(pause, act):
        barrier.wait()
        time.sleep(max(pause, 0))
        return act()

    with ThreadPoolExecutor(1) as threads:
        for _ in range(400):
            lead = chance.uniform(-0.001, 0.001)
            posting = threads.submit(after, lead, lambda: other.post("a", "answer"))
            parked = after(-lead, lambda: lease.park(None, None))  # noqa: B023
            mail = posting.result()
            outcomes.add(parked)
            if parked:
                assert store.record("a").wake_at == mail.at
                lease = store.acquire("a")
            lease.append([], [mail.id])
    assert outcomes == {True, False}


def test_settling_waits_for_mail_that_is_stamped_but_not_yet_committed(store, other, monkeypatch):
    lease = store.create("a", "demo", history(1))
    stamped = threading.Event()

    def slow_stamp():
        stamped.set()
        time.sleep(0.2)
        return 1234

    monkeypatch.setattr("hyperchart._journal.base.now", slow_stamp)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(other.post, "a", "in time")
        assert stamped.wait(30)
        assert [mail.at for mail in lease.unread(locked=True)] == [1234]


def test_deleting_a_run_frees_its_id_and_touches_no_other(store):
    store.create_parked("a", "demo", history(2100))
    store.create_parked("b", "demo", history(3))
    store.post("a", "old", key="k")
    reading = store.read("a")
    next(reading)
    store.delete("a")
    lease = store.create("a", "demo", history(1))
    with refused("RUN_NOT_FOUND"):
        list(reading)
    assert (list(store.read("a")), lease.unread(), list(store.read("b"))) == (history(1), [], history(3))
    assert store.post("a", "new", key="k").body == "new"


NOVEL = '{"kind":"novel","seq":3,"at":1}'
HOLLOW = '{"kind":"claimed","seq":3,"at":1}'


def forged(body):
    return f"body = '{body.replace('{', '{{').replace('}', '}}')}', checksum = {zlib.crc32(body.encode())}"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("UPDATE {facts} SET body = replace(body, '7003', '7004') WHERE {seq} = 3", "JOURNAL_DAMAGED"),
        ("UPDATE {facts} SET checksum = checksum + 1 WHERE {seq} = 3", "JOURNAL_DAMAGED"),
        ("UPDATE {facts} SET kind = 'judged' WHERE {seq} = 3", "JOURNAL_DAMAGED"),
        ("UPDATE {facts} SET format = 0 WHERE {seq} = 3", "JOURNAL_DAMAGED"),
        ("UPDATE {facts} SET format = 99 WHERE {seq} = 3", "JOURNAL_TOO_NEW"),
        (f"UPDATE {{facts}} SET kind = 'novel', {forged(NOVEL)} WHERE {{seq}} = 3", "UNKNOWN_FACT"),
        (f"UPDATE {{facts}} SET {forged(HOLLOW)} WHERE {{seq}} = 3", "JOURNAL_DAMAGED"),
        ("DELETE FROM {facts} WHERE {seq} = 3", "JOURNAL_DAMAGED"),
        ("DELETE FROM {facts} WHERE {seq} >= 3", "JOURNAL_DAMAGED"),
    ],
)
def test_a_changed_or_missing_fact_is_refused_by_name(store, settings, change, code):
    lease = store.create("a", "demo", history(1))
    lease.append(history(5)[1:])
    lease.park(None, None)
    tamper(settings, change)
    with refused(code, "Fact 3 of run 'a'"):
        list(store.read("a"))


def test_a_changed_summary_is_dropped_and_changed_mail_is_refused(store, settings):
    store.create("a", "demo", history(1)).park({"total": "x41"}, None)
    store.post("a", {"total": "x41"})
    tamper(settings, "UPDATE {runs} SET summary = replace(summary, 'x41', 'x42')")
    tamper(settings, "UPDATE {mail} SET body = replace(body, 'x41', 'x42')")
    assert store.record("a").summary is None
    with refused("JOURNAL_DAMAGED"):
        store.unread("a")


def test_a_killed_driver_reads_as_interrupted_and_keeps_what_it_was_told_was_written(store, settings):
    code = """
        lease = store.create("a", "demo", [claim(1)])
        for seq in range(2, 10**6, 2):
            lease.append([claim(seq), claim(seq + 1)])
            print(seq + 1)
    """
    with child(settings, code) as process:
        confirmed = [said(process) for _ in range(20)]
        assert f"pid {process.pid} " in store.record("a").driver
        process.kill()
        confirmed += process.stdout.read().split()
    # Well inside a lease: this is the closed connection, or the freed lock, being noticed.
    wait_until(lambda: store.due(0) == ["a"], "the run to be due", 5)
    lease = store.acquire("a")
    length = len(list(store.read("a")))
    assert length in (int(confirmed[-1]), int(confirmed[-1]) + 2)
    lease.append([claim(length + 1)])


def test_a_kill_during_creation_leaves_no_run_and_a_free_id(store, settings):
    code = """
        def facts():
            yield from (claim(seq) for seq in range(1, 2500))
            die()
        store.create("a", "demo", facts())
    """
    with child(settings, code) as process:
        assert process.wait() == -signal.SIGKILL
    assert (store.records(), store.due(FAR)) == ([], [])
    store.create("a", "demo", history(2))
    assert list(store.read("a")) == history(2)


def test_a_kill_while_the_runs_lock_is_held_blocks_nobody(store, settings):
    store.create_parked("a", "demo", history(1))
    code = """
        from hyperchart._journal import base
        base.now = die
        store.post("a", "never")
    """
    with child(settings, code) as process:
        assert process.wait() == -signal.SIGKILL
    assert store.acquire("a").unread(locked=True) == []


def test_processes_that_start_at_once_on_an_empty_store_all_succeed(store, settings):
    code = """
        print("ready")
        input()
        store.records()
        store.create(f"run-{os.getpid()}", "demo", [claim(1)]).park(None, None)
        store.close()
    """
    with ExitStack() as stack:
        processes = [stack.enter_context(child(settings, code)) for _ in range(4)]
        assert [said(process) for process in processes] == ["ready"] * 4
        for process in processes:
            tell(process)
        assert [process.wait() for process in processes] == [0] * 4
    assert len(store.records()) == 4
