"""Bringing the stores of the first release up to date."""

import json
import secrets
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from support.journals import child, claim, said, tell
from support.services import Postgres, shared

from hyperchart._journal import open_store
from hyperchart._journal.sqlite import migrations
from hyperchart._machine.facts import Revised
from hyperchart._settings import Settings

GOLDEN = Path(__file__).parents[1] / "project" / "golden" / "format-1"

DIES = """
    import psycopg, sqlite3
    left = [int(input())]

    def count(*statement):
        left[0] -= 1
        if left[0] == 0:
            die()

    def traced(*args, connect=sqlite3.connect, **options):
        (db := connect(*args, **options)).set_trace_callback(count)
        return db

    def counted(db, *args, execute=psycopg.Connection.execute, **options):
        count()
        return execute(db, *args, **options)

    sqlite3.connect, psycopg.Connection.execute = traced, counted
    # A fork for each try, which goes one statement further than the last.
    while (pid := os.fork()) != 0:
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        left[0] = int(input())
    store.records()
    os._exit(0)
"""


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    shutil.unpack_archive(GOLDEN / f"{request.param}-home.zip", tmp_path / "home")
    address = None
    if request.param == "postgres":
        server, name = shared(Postgres), f"old_{secrets.token_hex(6)}"
        server.execute(f"CREATE DATABASE {name}")
        address = server.address(name)
        restore = [server.programs / "psql", "-v", "ON_ERROR_STOP=1", "-f", GOLDEN / "postgres.sql", address]
        subprocess.run(restore, check=True, capture_output=True)
    return Settings(project=tmp_path, home=tmp_path / "home", store=address)


def execute(settings, query):
    if settings.store:
        return shared(Postgres).execute(query.replace("{}", "hyperchart_"), settings.store)
    with closing(sqlite3.connect(settings.home / "journal.db")) as db, db:
        return db.execute(query.replace("{}", "")).fetchall()


def schema(settings):
    if settings.store:
        names = "SELECT relname, relnatts FROM pg_class WHERE relname LIKE 'hyperchart%' ORDER BY 1"
        return execute(settings, "SELECT max(version) FROM {}schema"), execute(settings, names)
    return execute(settings, "PRAGMA user_version"), execute(settings, "SELECT sql FROM sqlite_master")


def require_whole(settings):
    then = json.loads((GOLDEN / f"{'postgres' if settings.store else 'sqlite'}.json").read_bytes())
    with closing(open_store(settings)) as store:
        assert [record.id for record in store.records()] == list(then)
        for run_id, run in then.items():
            status, chart = run["status"]["status"], run["status"]["chart"]
            assert run_id in [record.id for record in store.records(status=status, chart=chart)]
            assert len(list(store.read(run_id))) == len(run["facts"])
            revisions = [fact["seq"] for fact in run["facts"] if fact["kind"] == "revised"]
            assert [fact.seq for fact in store.read(run_id, kinds=[Revised])] == revisions
        assert store.records(status="running") == store.records(status="interrupted") == []


def test_a_migration_that_is_killed_at_any_statement_changes_all_or_nothing(settings):
    old, facts, schemas = schema(settings), execute(settings, "SELECT * FROM {}facts ORDER BY 1, 2"), []
    with child(settings, DIES) as process:
        while not schemas or schemas[-1] == old:
            print(len(schemas) + 1, file=process.stdin, flush=True)
            assert int(said(process)) == -signal.SIGKILL
            schemas.append(schema(settings))
    assert len(schemas) > 10
    require_whole(settings)
    assert schemas[-1] == schema(settings)
    assert execute(settings, "SELECT * FROM {}facts ORDER BY 1, 2") == facts


def test_several_processes_migrate_at_once(settings):
    with ExitStack() as stack:
        code = "print('ready'); input(); print(len(store.records()))"
        processes = [stack.enter_context(child(settings, code)) for _ in range(3)]
        assert [said(process) for process in processes] == ["ready"] * 3
        for process in processes:
            tell(process)
        assert [said(process) for process in processes] == ["3"] * 3
    require_whole(settings)


def test_a_run_whose_summary_is_damaged_or_outdated_is_left_to_its_journal(settings):
    execute(settings, "UPDATE {}runs SET summary = substr(summary, 1, 40) WHERE id = 'every'")
    with closing(open_store(settings)) as store:
        assert [record.id for record in store.records(status="running")] == ["every"]
        # A process of the older release that was already running knows nothing of the new columns.
        execute(settings, "UPDATE {}runs SET epoch = epoch + 1 WHERE id = 'anywhere'")
        assert [record.id for record in store.records(status="running")] == ["anywhere", "every"]


def test_old_facts_keep_their_format_and_new_ones_follow_them(settings):
    with closing(open_store(settings)) as store:
        seq = store.length("merged") + 1
        store.acquire("merged").append([claim(seq)])
        assert list(store.read("merged"))[-1] == claim(seq)
    assert execute(settings, "SELECT format, count(*) FROM {}facts WHERE format > 1 GROUP BY 1") == [(2, 1)]


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_migrated_database_has_the_tables_and_indexes_of_a_new_one(settings):
    query = """SELECT object.name, field.name FROM sqlite_master AS object
        LEFT JOIN pragma_table_info(object.name) AS field ORDER BY 1, 2"""
    require_whole(settings)
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as new:
        migrations.migrate(new)
        assert execute(settings, query) == new.execute(query).fetchall()
