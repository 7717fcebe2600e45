"""What a run's files do, kept in the home, in another folder and in S3."""

import hashlib
import io
import random
import sys
import tracemalloc

import pytest
from msgspec.structs import replace
from support.journals import files_in, refused
from support.services import S3, shared, use_s3

from hyperchart._journal import open_files, open_store
from hyperchart._journal.blobs import s3
from hyperchart._settings import Settings

with_blob_store = pytest.mark.parametrize("settings", ["folder", "s3"], indirect=True)


@pytest.fixture(params=["home", "folder", "s3"])
def settings(request, tmp_path, monkeypatch):
    blobs = {"home": None, "folder": str(tmp_path / "shared files")}.get(request.param)
    if request.param == "s3":
        blobs = use_s3(monkeypatch)
    return Settings(project=tmp_path, home=tmp_path / "home", blobs=blobs)


@pytest.fixture
def files(settings):
    return open_files(settings, "a")


def elsewhere(settings, run_id="a"):
    """The same run as another machine sees it; with no blob store, as another process does."""
    home = settings.project / "other home" if settings.blobs else settings.home
    return open_files(replace(settings, home=home), run_id)


def everywhere(settings, name):
    roots = [settings.project]
    if (settings.blobs or "").startswith("s3://"):
        roots.append(shared(S3).folder / "buckets" / settings.blobs.removeprefix("s3://"))
    return [path for root in roots for path in root.rglob(name)]


def damage(path):
    path.chmod(0o600)
    path.write_bytes(b"REPORT")


@pytest.mark.parametrize("content", [b"", b"report\0\xff"])
def test_a_blob_is_found_by_its_hash_from_anywhere(files, settings, content):
    sha256 = hashlib.sha256(content).hexdigest()
    assert not files.has(sha256)
    assert files.put(io.BytesIO(content)) == files.put(io.BytesIO(content)) == (sha256, len(content))
    for view in (files, elsewhere(settings)):
        assert view.has(sha256)
        assert view.blobs() == [sha256]
        assert view.blob(sha256).read_bytes() == content
        assert view.blob(sha256).stat().st_mode & 0o222 == 0
    assert (settings.home / ".gitignore").exists()


def test_a_large_blob_is_never_held_in_memory(files, settings, tmp_path):
    (tmp_path / "large").write_bytes(random.Random(1).randbytes(1 << 20) * 24)
    tracemalloc.start()
    try:
        with (tmp_path / "large").open("rb") as source:
            sha256, size = files.put(source)
        assert elsewhere(settings).blob(sha256).stat().st_size == size == 24 << 20
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_looking_makes_no_folder(files, tmp_path):
    for name in ("0" * 64, "../../secret", ""):
        assert not files.has(name)
        with refused("BLOB_MISSING"):
            files.blob(name)
    assert not files.fetch(3).exists()
    assert files.blobs() == files.invocations() == []
    files.publish(3)
    files.remove()
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_blob_is_refused_and_mended_by_storing_it_again(files, settings):
    sha256, _ = files.put(io.BytesIO(b"report"))
    for path in everywhere(settings, sha256):
        damage(path)
    for view in (files, elsewhere(settings)):
        with refused("BLOB_DAMAGED", sha256):
            view.blob(sha256)
    files.put(io.BytesIO(b"report"))
    assert files.blob(sha256).read_bytes() == elsewhere(settings).blob(sha256).read_bytes() == b"report"


@with_blob_store
def test_a_damaged_working_copy_is_fetched_again(files):
    sha256, _ = files.put(io.BytesIO(b"report"))
    damage(files.blob(sha256))
    assert files.blob(sha256).read_bytes() == b"report"


def test_a_source_that_fails_leaves_nothing_behind(files):
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or 1 / 0

    with pytest.raises(ZeroDivisionError):
        files.put(Failing(b"half"))
    assert files.blobs() == files_in(files.local) == []


def test_a_published_folder_is_read_elsewhere_as_it_changes(files, settings):
    folder, odd = files.folder(7), "session/é #1 100%.json"
    (folder / "session").mkdir()
    (folder / odd).write_text("{}")
    (folder / "stdout").write_text("one")
    files.publish(7)
    assert (elsewhere(settings).fetch(7) / odd).read_text() == "{}"
    (folder / "stdout").write_text("one two")
    files.publish(7)
    assert (elsewhere(settings).fetch(7) / "stdout").read_text() == "one two"
    assert elsewhere(settings).invocations() == [7]
    assert not elsewhere(settings).fetch(70).exists()


@with_blob_store
def test_locks_links_and_deleted_files_do_not_travel(files, settings, tmp_path):
    folder = files.folder(7)
    (tmp_path / "secret").write_text("private")
    (folder / "link").symlink_to(tmp_path / "secret")
    for name in ("group.lock", "outcome", "stdout"):
        (folder / name).write_text("x")
    files.publish(7)
    (folder / "outcome").unlink()
    assert not (files.fetch(7) / "outcome").exists()
    files.publish(7)
    assert files_in(elsewhere(settings).fetch(7)) == [".synced.lock", "stdout"]


@with_blob_store
def test_a_reader_never_replaces_a_file_that_is_being_written(files):
    with (files.folder(7) / "stdout").open("w", buffering=1) as output:
        for line in ("one\n", "two\n"):
            output.write(line)
            files.fetch(7)
            files.publish(7)
            files.fetch(7)
        output.write("three\n")
    assert (files.fetch(7) / "stdout").read_text() == "one\ntwo\nthree\n"


@with_blob_store
def test_an_invocation_can_move_to_another_machine_and_back(files, settings):
    for view, word in ((files, "a"), (elsewhere(settings), "b"), (files, "c")):
        with (view.folder(7) / "conversation").open("a") as conversation:
            conversation.write(word)
        view.publish(7)
    assert (elsewhere(settings).fetch(7) / "conversation").read_text() == "abc"


def test_a_fork_keeps_its_files_when_its_parent_is_removed(files, settings):
    sha256, _ = files.put(io.BytesIO(b"report"))
    for invocation in (2, 9):
        (files.folder(invocation) / "stdout").write_text("parent")
        files.publish(invocation)
    fork = open_files(settings, "a-2")
    fork.copy_from(files, upto=5)
    assert fork.blob(sha256).samefile(files.blob(sha256))
    assert not (fork.fetch(2) / "stdout").samefile(files.fetch(2) / "stdout")
    files.remove()
    assert not files.has(sha256) and not files.local.exists()
    view = elsewhere(settings, "a-2")
    assert (view.blob(sha256).read_bytes(), view.invocations()) == (b"report", [2])
    assert (view.fetch(2) / "stdout").read_text() == "parent"
    view.remove()
    fork.remove()
    assert everywhere(settings, sha256) == []


@with_blob_store
def test_a_fork_can_be_made_on_a_machine_that_has_none_of_the_files(files, settings):
    sha256, _ = files.put(io.BytesIO(b"report"))
    elsewhere(settings, "b").copy_from(elsewhere(settings))
    files.remove()
    assert open_files(settings, "b").blob(sha256).read_bytes() == b"report"


@pytest.mark.parametrize("settings", ["s3"], indirect=True)
def test_a_wrong_key_or_bucket_is_explained_without_the_secret(settings, monkeypatch):
    with refused("STORE_FAILED", "s3://absent"):
        open_files(replace(settings, blobs="s3://absent"), "a").put(io.BytesIO(b"x"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush-hush")
    with pytest.raises(Exception, match="AWS keys") as caught:
        open_files(settings, "a").put(io.BytesIO(b"x"))
    assert "hush" not in str(caught.value)
    assert files_in(settings.home) == [".gitignore"]


@pytest.mark.parametrize("settings", ["s3"], indirect=True)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:{port}"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{port} "),
        ("AWS_ACCESS_KEY_ID", "test-key\r"),
        ("AWS_REGION", "us-east-1\r"),
    ],
)
def test_a_mistyped_variable_is_named(settings, monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(port=shared(S3).port))
    with refused("INVALID_SETTINGS", name):
        open_files(settings, "a").put(io.BytesIO(b"x"))


@pytest.mark.parametrize("settings", ["s3"], indirect=True)
def test_parts_grow_so_that_a_large_file_stays_within_their_number(files, monkeypatch):
    monkeypatch.setattr(s3, "_MOST_PARTS", 2)
    asked = []
    monkeypatch.setattr(
        s3.S3Store, "put", lambda *_, chunk_size, **__: asked.append(chunk_size) or {"e_tag": ""}
    )
    files.put(io.BytesIO(bytes(18 * 2**20)))
    assert 9 * 2**20 <= asked[0] < 10 * 2**20


def test_a_run_id_cannot_reach_outside_the_home(tmp_path):
    with refused("INVALID_RUN_ID"):
        open_files(Settings(project=tmp_path, home=tmp_path), "..")


@pytest.mark.parametrize(("library", "module"), [("psycopg", "postgres"), ("obstore", "blobs.s3")])
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, library, module):
    for name in list(sys.modules):
        if name.startswith((library, f"hyperchart._journal.{module}")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    settings = Settings(project=tmp_path, home=tmp_path, store="postgresql://127.0.0.1/x", blobs="s3://x")
    with refused("MISSING_EXTRA", f"hyperchart[{module.removeprefix('blobs.')}]"):
        open_store(settings) if module == "postgres" else open_files(settings, "a")
