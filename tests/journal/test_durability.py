"""What a power cut would test. A kill cannot show that a sync is missing, so the settings are asserted."""

import io
from contextlib import closing

import pytest
from support.journals import history
from support.services import Postgres, shared

from hyperchart._journal import disk, open_files, open_store
from hyperchart._journal.postgres.store import PostgresStore
from hyperchart._settings import Settings

FULL = 2


@pytest.fixture
def settings(tmp_path):
    return Settings(project=tmp_path, home=tmp_path / "home")


def test_sqlite_syncs_its_log_at_every_commit(settings):
    def pragmas(db):
        names = "journal_mode", "synchronous", "fullfsync"
        return [db.execute(f"PRAGMA {name}").fetchone()[0] for name in names]

    for run_id in ("in-a-new-store", "in-an-old-one"):
        with closing(open_store(settings)) as store:
            store.create(run_id, "demo", history(1)).save_snapshot(b"cache")
            assert store.file.write(pragmas) == ["wal", FULL, 1]


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("on", "on"), ("remote_apply", "remote_apply")])
def test_postgres_waits_for_its_log_whatever_the_default(default, used):
    server = shared(Postgres)
    server.execute(f"CREATE DATABASE commits_{default}")
    server.execute(f"ALTER DATABASE commits_{default} SET synchronous_commit = {default}")
    with closing(PostgresStore(server.address(f"commits_{default}"))) as store, store.pool.connection() as db:
        assert db.execute("SHOW synchronous_commit").fetchall() == [(used,)]
        query = "SELECT DISTINCT relpersistence FROM pg_class WHERE relname LIKE 'hyperchart%'"
        assert db.execute(query).fetchall() == [("p",)]


@pytest.mark.parametrize("area", ["blobs", "invocations/2"])
def test_every_folder_above_a_stored_file_is_synced(settings, monkeypatch, area):
    open_files(settings, "earlier").make_local()
    files, synced = open_files(settings, "a"), []
    files.make_local()
    monkeypatch.setattr(disk, "sync_folder", synced.append)
    if area == "blobs":
        files.put(io.BytesIO(b"kept"))
    else:
        files.write(2, "notes", b"kept")
    folder = files.local / area
    assert set(synced) == {folder, folder.parent, files.local, files.local.parent}
