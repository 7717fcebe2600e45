"""What only the SQLite store has to get right: its home, its locks and its disk."""

import os
import signal
import sqlite3
import stat
from contextlib import closing

import pytest
from support.journals import child, claim, history, refused, said, tell

from hyperchart._journal import open_store
from hyperchart._settings import Settings


@pytest.fixture
def settings(tmp_path):
    return Settings(project=tmp_path, home=tmp_path / "deep" / "home")


@pytest.fixture
def store(settings):
    with closing(open_store(settings)) as store:
        yield store


def execute(settings, query):
    with closing(sqlite3.connect(settings.home / "journal.db")) as db, db:
        db.execute(query)


def test_only_creating_a_run_makes_the_home_which_is_private_and_ignored_by_git(store, settings, tmp_path):
    assert store.records() == []
    with refused("RUN_NOT_FOUND"):
        store.acquire("a")
    assert list(tmp_path.iterdir()) == []
    store.create("a", "demo", history(1))
    assert stat.S_IMODE(settings.home.stat().st_mode) == 0o700
    assert (settings.home / ".gitignore").read_text() == "*\n"


def test_a_home_that_holds_the_users_own_files_is_not_hidden_from_git(store, settings):
    settings.home.mkdir(parents=True)
    (settings.home / "notes.txt").touch()
    store.create("a", "demo", history(1))
    assert not (settings.home / ".gitignore").exists()
    assert stat.S_IMODE((settings.home / "journal.db").stat().st_mode) == 0o600


def test_a_home_that_is_a_file_is_refused(store, settings):
    settings.home.parent.mkdir()
    settings.home.touch()
    for use in (store.records, lambda: store.create("a", "demo", history(1))):
        with refused("STORE_FAILED", str(settings.home)):
            use()


def test_a_database_whose_maker_was_killed_is_finished_by_the_next(store, settings):
    settings.home.mkdir(parents=True)
    (settings.home / "journal.db").touch()
    assert store.records() == []
    store.create("a", "demo", history(1))
    assert store.resolve("last") == "a"


def test_a_file_that_is_no_database_is_refused_and_kept(store, settings):
    settings.home.mkdir(parents=True)
    (settings.home / "journal.db").write_bytes(b"something else" * 100)
    with refused("JOURNAL_DAMAGED", "journal.db"):
        store.create("a", "demo", history(1))
    assert (settings.home / "journal.db").read_bytes() == b"something else" * 100


def test_a_newer_schema_is_refused(store, settings):
    store.create_parked("a", "demo", history(1))
    store.close()
    execute(settings, "PRAGMA user_version = 99")
    with closing(open_store(settings)) as again, refused("JOURNAL_TOO_NEW", "schema 99"):
        again.records()


@pytest.mark.parametrize("new", [b"7009", b"70\xff3"])
def test_a_digit_changed_in_the_file_itself_is_refused_by_name(store, settings, new):
    store.create_parked("a", "demo", history(4))
    store.close()
    file = settings.home / "journal.db"
    file.write_bytes(file.read_bytes().replace(b'"total":7003', b'"total":' + new))
    with closing(open_store(settings)) as again, refused("JOURNAL_DAMAGED", "Fact 3 of run 'a'"):
        list(again.read("a"))


def test_a_tail_lost_from_a_run_that_never_parked_is_noticed_back_to_the_last_mark(store, settings):
    lease = store.create("a", "demo", history(1))
    lease.append(history(300)[1:])
    execute(settings, "DELETE FROM facts WHERE key % 4294967296 > 250")
    with refused("JOURNAL_DAMAGED", "Fact 251"):
        list(store.read("a"))


def test_a_small_append_mostly_writes_one_page(store, settings):
    lease = store.create("a", "demo", history(1))
    log = settings.home / "journal.db-wal"
    before = log.stat().st_size
    for seq in range(2, 202, 2):
        lease.append([claim(seq), claim(seq + 1)])
    assert 100 <= (log.stat().st_size - before) / (4096 + 24) < 125


def test_a_full_disk_gives_a_remedy_and_the_run_goes_on_once_there_is_room(store, settings):
    code = """
        import resource
        lease = store.create("a", "demo", [claim(1)])
        room = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, room[1]))
        try:
            lease.append([claim(2, "x" * 200_000)])
        except HyperchartError as error:
            print(error.code, error)
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
        lease.append([claim(2)])
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, room[1]))
        lease.release()
        print("released")
        input()
    """
    with child(settings, code) as process:
        message = said(process)
        assert message.startswith("STORE_FAILED") and "free some space" in message
        assert said(process) == "released"
        store.acquire("a").append([claim(3)])
    assert list(store.read("a")) == [claim(1), claim(2), claim(3)]


def test_children_that_outlive_a_killed_driver_do_not_keep_its_locks(store, settings):
    code = """
        import subprocess
        store.create("a", "demo", [claim(1)])
        def work(db):
            subprocess.Popen(["cat"], close_fds=False)
            if os.fork() == 0:
                print("forked")
                sys.stdin.read()
                os._exit(0)
            time.sleep(600)
        store.file.write(work)
    """
    with child(settings, code) as process:
        assert said(process) == "forked"
        process.kill()
        process.wait()
        assert store.record("a").driver is None
        store.acquire("a")


def test_a_suspended_writer_lets_others_read_and_is_named_as_the_cause(store, settings):
    store.create_parked("a", "demo", history(2))
    code = """
        store.file.write(lambda db: (print("writing"), input()))
    """
    with child(settings, code) as process:
        assert said(process) == "writing"
        process.send_signal(signal.SIGSTOP)
        assert list(store.read("a")) == history(2)
        with refused("STORE_FAILED", "suspended"):
            store.file.write(lambda db: None, timeout=0.05)
        process.send_signal(signal.SIGCONT)
        tell(process)
        store.acquire("a")


def test_parked_runs_hold_no_file_open_and_leave_no_lock_behind(store, settings):
    store.create("first", "demo", history(1)).park(None, None)
    store.records()
    before = len(os.listdir("/dev/fd"))
    for number in range(20):
        store.create(f"run-{number}", "demo", history(1)).release()
        store.acquire(f"run-{number}").park(None, None)
    assert len(os.listdir("/dev/fd")) <= before
    assert os.listdir(settings.home / "drivers") == []
