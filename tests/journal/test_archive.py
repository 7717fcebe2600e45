"""Exporting a run, and importing one from an archive that cannot be trusted."""

import io
import json
import random
import signal
import stat
import zipfile
from contextlib import closing
from functools import partial

import pytest
from msgspec.structs import replace
from support.journals import child, claim, files_in, history, refused
from support.services import Postgres, shared, use_s3

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._journal import open_files, open_store
from hyperchart._journal.archive import export_run, import_run
from hyperchart._settings import Settings

FACTS = [*history(3), claim(4, {"text": "a b\nnul \0 lone \ud800 é", "big": 2**70})]


@pytest.fixture
def origin(tmp_path):
    settings = Settings(project=tmp_path, home=tmp_path / "origin")
    with closing(open_store(settings)) as store:
        store.create("job", "demo", FACTS).park({"status": "waiting"}, 5000)
    files = open_files(settings, "job")
    files.put(io.BytesIO(b"report"))
    (files.folder(2) / "session").mkdir()
    (files.folder(2) / "session" / "é.json").write_text("[]")
    (files.folder(2) / "group.lock").touch()
    (files.folder(5) / "stdout").write_text("of an invocation later than the last fact")
    return settings


@pytest.fixture
def archive(origin, tmp_path):
    export(origin, tmp_path / "job run.zip")
    return tmp_path / "job run.zip"


@pytest.fixture
def target(tmp_path):
    return Settings(project=tmp_path, home=tmp_path / "target")


def export(settings, path):
    with closing(open_store(settings)) as store:
        export_run(store, open_files(settings, "job"), "job", path)


def load(settings, archive, run_id=None):
    with closing(open_store(settings)) as store:
        return import_run(store, partial(open_files, settings), archive, run_id=run_id)


def assert_whole(settings, run_id="job"):
    with closing(open_store(settings)) as store:
        assert list(store.read(run_id)) == FACTS
        assert store.record(run_id).chart == "demo"
    files = open_files(settings, run_id)
    assert [files.blob(sha256).read_bytes() for sha256 in files.blobs()] == [b"report"]
    assert (files.fetch(2) / "session" / "é.json").read_text() == "[]"


def assert_empty(settings):
    with closing(open_store(settings)) as store:
        assert store.records() == []
    assert files_in(settings.home / "runs") == []


def rewrite(archive, change):
    with zipfile.ZipFile(archive) as old:
        entries = {name: old.read(name) for name in old.namelist()}
    change(entries)
    with zipfile.ZipFile(archive, "w") as new:
        for name, content in entries.items():
            new.writestr(name, content)


def amend(entries, **changes):
    entries["hyperchart.json"] = json.dumps({**json.loads(entries["hyperchart.json"]), **changes})


def test_a_run_arrives_parked_with_its_facts_and_files(archive, target):
    assert load(target, archive) == "job"
    assert_whole(target)
    assert files_in(target.home / "runs/job/invocations") == ["2/session/é.json"]
    with closing(open_store(target)) as store:
        record = store.record("job")
    assert (record.parked, record.summary, record.wake_at) == (True, None, None)


def test_a_run_moves_to_postgres_and_s3_and_back(archive, origin, target, tmp_path, monkeypatch):
    cluster = replace(origin, store=shared(Postgres).new_address(), blobs=use_s3(monkeypatch))
    load(cluster, archive)
    export(replace(cluster, home=tmp_path / "another machine"), archive)
    load(target, archive)
    assert_whole(target)
    open_files(cluster, "job").remove()
    assert_whole(origin)


def test_an_id_in_use_is_refused_with_its_files_untouched_and_another_can_be_given(archive, origin):
    with refused("RUN_EXISTS"):
        load(origin, archive)
    assert open_files(origin, "job").invocations() == [2, 5]
    assert load(origin, archive, "copy") == "copy"
    assert_whole(origin, "copy")


@pytest.mark.parametrize(
    "name",
    [
        "../escaped",
        "invocations/2/../../../../../escaped",
        "invocations/../escaped",
        "invocations/2//escaped",
        "invocations/2/group.lock",
        "invocations/2/session",
        "invocations/2/" + "x" * 300,
        "invocations/99/stdout",
        "blobs/escaped",
        "worktrees/escaped",
        "{absolute}/escaped",
    ],
)
def test_an_entry_with_no_place_in_a_run_is_refused(archive, target, tmp_path, name):
    def add(entries):
        entries[name.format(absolute=tmp_path)] = b"x"
        amend(entries, files=3)

    rewrite(archive, add)
    with refused("INVALID_ARCHIVE", "has no place"):
        load(target, archive)
    assert not target.home.exists() and not (tmp_path / "escaped").exists()


def test_a_link_is_refused(archive, target):
    link = zipfile.ZipInfo("invocations/2/out")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr(link, "../../..")
    with refused("INVALID_ARCHIVE", "is a link"):
        load(target, archive)


def edit_journal(change):
    return lambda entries: entries.update({"journal.txt": change(entries["journal.txt"])})


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (lambda entries: amend(entries, archive=2, facts="other"), "ARCHIVE_TOO_NEW", "format 2"),
        (lambda entries: amend(entries, run_id="../x"), "INVALID_RUN_ID", "../x"),
        (lambda entries: amend(entries, facts=5), "INVALID_ARCHIVE", "5 facts"),
        (lambda entries: amend(entries, chart=1), "INVALID_ARCHIVE", "chart"),
        (lambda entries: entries.pop("hyperchart.json"), "INVALID_ARCHIVE", "no hyperchart.json"),
        (lambda entries: entries.pop("journal.txt"), "INVALID_ARCHIVE", "no journal.txt"),
        (lambda entries: entries.pop(min(entries)), "INVALID_ARCHIVE", "2 files"),
        (lambda entries: entries.update({min(entries): b"other"}), "INVALID_ARCHIVE", "its hash"),
        (edit_journal(lambda text: text.replace(b":7003", b":7004")), "JOURNAL_DAMAGED", "Fact 3"),
        (
            edit_journal(lambda text: text.replace(b"3 claimed 2", b"3 claimed 3")),
            "JOURNAL_TOO_NEW",
            "Fact 3",
        ),
        (edit_journal(lambda text: text + b"rubbish"), "INVALID_ARCHIVE", "line 5"),
    ],
)
def test_an_altered_archive_is_refused_by_name_and_adds_nothing(archive, target, change, code, words):
    rewrite(archive, change)
    with refused(code, words):
        load(target, archive)
    assert_empty(target)


def test_an_archive_that_unpacks_past_the_limit_is_refused_before_it_is_read(archive, target, monkeypatch):
    rewrite(archive, lambda entries: entries.update({min(entries): bytes(100_000)}))
    monkeypatch.setattr(_limits, "ARCHIVE_BYTES", 99_999)
    with refused("ARCHIVE_TOO_LARGE"):
        load(target, archive)
    assert not target.home.exists()


def test_paths_that_are_not_files_are_refused(origin, target, tmp_path):
    for path in (tmp_path / "absent" / "job.zip", tmp_path):
        with refused("INVALID_ARCHIVE", str(path)):
            load(target, path)
        with refused("EXPORT_FAILED", str(path)):
            export(origin, path)


def test_a_failed_export_keeps_the_earlier_archive(archive, origin, tmp_path):
    before = archive.read_bytes(), sorted(tmp_path.iterdir())
    (blob,) = (origin.home / "runs/job/blobs").iterdir()
    blob.chmod(0o600)
    blob.write_text("changed")
    with refused("BLOB_DAMAGED"):
        export(origin, archive)
    assert (archive.read_bytes(), sorted(tmp_path.iterdir())) == before


def test_an_import_killed_among_the_files_leaves_no_run_and_can_be_repeated(archive, target):
    code = f"""
        from pathlib import Path
        from hyperchart._journal import RunFiles, archive
        RunFiles.publish = lambda self, invocation: die()
        archive.import_run(store, lambda run_id: open_files(settings, run_id), Path({str(archive)!r}))
    """
    with child(target, code) as process:
        assert process.wait() == -signal.SIGKILL
    with closing(open_store(target)) as store:
        assert store.records() == []
    load(target, archive)
    assert_whole(target)


@pytest.mark.seeds(quick=400, long=4_000)
def test_a_cut_or_garbled_archive_is_refused_or_arrives_whole(archive, target, seeds):
    whole, refusals = archive.read_bytes(), 0
    with closing(open_store(target)) as store:
        for chance in map(random.Random, seeds):
            garbled, at = bytearray(whole), chance.randrange(len(whole))
            match chance.randrange(6):
                case 0:
                    del garbled[at:]
                case 1:
                    garbled[at : at + chance.randrange(9)] = chance.randbytes(chance.randrange(9))
                case 2:
                    garbled[at : at + 4] = b"\xff" * 4
                case _:
                    garbled[at] ^= 1 << chance.randrange(8)
            archive.write_bytes(garbled)
            try:
                import_run(store, partial(open_files, target), archive)
            except HyperchartError as error:
                assert error.code != "STORE_FAILED"
                assert store.records() == files_in(target.home / "runs") == []
                refusals += 1
            else:
                assert_whole(target)
                store.delete("job")
                open_files(target, "job").remove()
    assert len(seeds) / 2 < refusals < len(seeds)
