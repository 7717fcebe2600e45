"""One run's files: pinned artifacts by content, and a folder for each invocation.

Blobs belong to one run, and a fork links to them. So deleting a run frees exactly what no other run
uses, with no count to keep. With a blob store, the local files are the working copy of what it holds.
"""

import hashlib
import io
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from hyperchart._errors import HyperchartError
from hyperchart._journal import disk
from hyperchart._journal.blobs import labels, saved
from hyperchart._journal.blobs.folder import BlobStore
from hyperchart._journal.locks import FileLock
from hyperchart._values import decode, encode_text

SHA256 = re.compile(r"[0-9a-f]{64}")
INVOCATION = re.compile(r"[1-9][0-9]{0,9}")

_LEDGER = f".synced{disk.LOCAL_ONLY}"


class RunFiles:
    """Safe to use from several threads and processes. Every method may block, and raise `STORE_FAILED`."""

    def __init__(self, home: Path, key: str, remote: BlobStore | None = None) -> None:
        self.may_publish: Callable[[], bool] | None = None
        """A worker whose work was given to another must not write over that one's output."""
        self.home, self._local_key = home, key
        self.key = key
        """The run's folder in the blob store."""
        if remote is not None and (label := labels.read(self.local)) and label.key:
            self.key = label.key
        self.remote = remote

    @cached_property
    def local(self) -> Path:
        """The run's folder on this machine. It may not exist: `make_local` makes it."""
        return self.home / self._local_key

    @property
    def _blobs(self) -> Path:
        return self.local / "blobs"

    @property
    def _invocations(self) -> Path:
        return self.local / "invocations"

    def make_local(self) -> Path:
        """Not durably: most runs never store a file, and the first that is stored sees to that."""
        with disk.reporting(self.local):
            if not self.local.is_dir() or self.local.stat().st_mode & 0o077:
                disk.make_home(self.home)
                disk.make_folder(self.local.parent)
                self.local.mkdir(0o700, exist_ok=True)
                disk.make_private(self.local)
        return self.local

    def belong_to(self, number: int) -> None:
        """Drop the working copies that a deleted run with the same id has left on this machine."""
        if self.remote is None:
            return
        with disk.reporting(self.local), locked(self.make_local() / labels.OWNER_LOCK) as owner:
            if owner.read_text() not in ("", str(number)):
                disk.remove_folder(self._invocations)
                disk.remove_folder(self._blobs)
            owner.write_text(str(number))

    def put(self, source: BinaryIO) -> tuple[str, int]:
        """Store the rest of the stream durably, and give its SHA-256 and size."""
        with disk.reporting(self._blobs), self._new_blob() as (file, path):
            digest, size = hashlib.sha256(), 0
            while chunk := source.read(disk.CHUNK):
                digest.update(chunk)
                size += file.write(chunk)
            file.flush()
            sha256 = digest.hexdigest()
            self._upload(sha256, path)
            if _hash(self._blobs / sha256) == sha256:
                disk.sync_folder(self._blobs)  # Whoever put it there may not have got this far.
            else:
                disk.atomic_replace(file, path, self._blobs / sha256)
        return sha256, size

    def has(self, sha256: str) -> bool:
        if not SHA256.fullmatch(sha256):
            return False
        with disk.reporting(self._blobs):
            if (self._blobs / sha256).is_file():
                return True
            return self.remote is not None and self.remote.has(self._blob_key(sha256))

    def blob(self, sha256: str) -> Path:
        """A local, read-only file with that content. `BLOB_MISSING`; `BLOB_DAMAGED` if its hash is off."""
        found = None
        if SHA256.fullmatch(sha256):
            with disk.reporting(self._blobs):
                found = _hash(self._blobs / sha256)
                if found != sha256:
                    found = self._download(sha256) or found
        if found == sha256:
            return self._blobs / sha256
        what = f"The stored file {sha256[:64]!r} of run '{self.local.name}'"
        if found is None:
            raise HyperchartError(
                "BLOB_MISSING",
                f"{what} is missing. Check that HYPERCHART_HOME and HYPERCHART_BLOBS are as they were when "
                "it was stored, or redo the state that made it.",
            )
        raise HyperchartError(
            "BLOB_DAMAGED",
            f"{what} does not match its hash. Restore it from a copy, or redo the state that made it.",
        )

    def folder(self, invocation: int) -> Path:
        """The local folder of an invocation's output, transcript and conversation, made if need be."""
        folder = self.fetch(invocation)
        if not folder.is_dir():
            with disk.reporting(folder):
                self._make_area(self._invocations)
                folder.mkdir(exist_ok=True)
        return folder

    def scripts_lock(self) -> Path:
        """The file for the locks of scripts. After this, `mkdir` is enough to make an invocation's folder."""
        with disk.reporting(self.local):
            self._make_area(self._invocations)
        return self.local / labels.SCRIPTS_LOCK

    def traces(self, invocation: int) -> list[Path]:
        """The files whose times show until when it was at work. A silent script writes only its lock."""
        return [*self.fetch(invocation).glob("*"), *self.local.glob(labels.SCRIPTS_LOCK)]

    def publish(self, invocation: int) -> None:
        """Copy what changed in that folder to the blob store, if there is one."""
        folder, key = self._invocations / str(invocation), self._folder_key(invocation)
        if self.remote is None or not folder.is_dir() or (self.may_publish and not self.may_publish()):
            return
        with disk.reporting(folder), _synced_files(folder) as synced:
            here = {name: disk.version(status) for name, status in disk.walk(folder)}
            for name, version in here.items():
                if name not in synced or synced[name][0] != version:
                    with suppress(FileNotFoundError):  # The action may still be at work in the folder.
                        synced[name] = [version, self.remote.put(f"{key}/{name}", folder / name)]
            for name in synced.keys() - here.keys():
                self.remote.remove(f"{key}/{name}")
                del synced[name]

    def write(self, invocation: int, name: str, content: bytes) -> None:
        """Put a file in that folder, durably, and publish it."""
        with disk.reporting(self._invocations):
            disk.write_file(io.BytesIO(content), self.folder(invocation) / name)
            disk.sync_folder(self._invocations)
        self.publish(invocation)

    @property
    def saved_folder(self) -> Path:
        """Where users' files are kept that were in the way of this run's."""
        return self.home / "saved" / self.local.name

    def save(self, target: Path, name: Path, label: str) -> Path:
        """Keep a user's file that is about to be replaced, and say where."""
        disk.make_home(self.home)
        return saved.save(self.saved_folder, target, name, label)

    def saved_under(self, label: str) -> Iterator[tuple[str, str]]:
        return saved.saved_under(self.saved_folder, label)

    def fetch(self, invocation: int) -> Path:
        """That folder for a reader, with what other machines published. It may not exist."""
        folder, key = self._invocations / str(invocation), self._folder_key(invocation)
        if self.remote is None:
            return folder
        with disk.reporting(folder):
            if not folder.is_dir():
                if not self.remote.versions(key):
                    return folder
                self._make_area(self._invocations)
                disk.make_folder(folder)
            with _synced_files(folder) as synced:
                for name, version in self.remote.versions(key).items():
                    target = folder / name
                    if not disk.stays_inside(name) or not _is_behind(target, synced.get(name), version):
                        continue
                    disk.make_folder(target.parent)
                    with disk.scratch(target.parent) as (file, path):
                        if self.remote.get(f"{key}/{name}", file):
                            disk.atomic_replace(file, path, target)
                            synced[name] = [disk.version(target.stat()), version]
        return folder

    def blobs(self) -> list[str]:
        """The hash of every blob."""
        return sorted(name for name in self._names(self._blobs) if SHA256.fullmatch(name))

    def keep_only(self, hashes: Collection[str]) -> None:
        """Remove every other blob."""
        for sha256 in set(self.blobs()).difference(hashes):
            with disk.reporting(self._blobs):
                if self.remote is not None:
                    self.remote.remove(self._blob_key(sha256))
                (self._blobs / sha256).unlink(missing_ok=True)

    def invocations(self) -> list[int]:
        """The invocations that have a folder."""
        return sorted(int(name) for name in self._names(self._invocations) if INVOCATION.fullmatch(name))

    def copy_from(self, other: "RunFiles", *, upto: int | None = None) -> None:
        """Take the blobs of another run that is kept in the same way, and its folders up to that seq.

        A fork numbers its own facts on from where it was cut, so later folders would pass for its own.
        """
        with disk.reporting(self.local):
            for sha256 in other.blobs():
                source = other._blobs / sha256
                if self.remote and not self.remote.share(other._blob_key(sha256), self._blob_key(sha256)):
                    self._upload(sha256, other.blob(sha256))
                if self.remote is None or source.is_file():
                    self._make_area(self._blobs)
                    disk.share_file(source, self._blobs / sha256)
            for invocation in other.invocations():
                if upto is None or invocation <= upto:
                    origin, folder = other.fetch(invocation), self.folder(invocation)
                    for name, _ in disk.walk(origin):
                        with suppress(FileNotFoundError), (origin / name).open("rb") as file:
                            disk.write_file(file, folder / name)
                    self.publish(invocation)

    def has_uploads(self) -> bool:
        with disk.reporting(self.local):
            names = self.remote.versions(self.key) if self.remote else ()
        return any(name.startswith(("blobs/", "invocations/")) for name in names)

    def upload_under(self, key: str, *, upto: int) -> None:
        """Go on in another folder of the blob store, with every blob and the invocations up to that seq."""
        blobs, invocations = self.blobs(), [seq for seq in self.invocations() if seq <= upto]
        for sha256 in blobs:
            if not (self._blobs / sha256).is_file():
                self.blob(sha256)
        for invocation in invocations:
            if not (self._invocations / str(invocation)).is_dir():
                self.fetch(invocation)
        self.key = key
        with disk.reporting(self.local):
            for sha256 in blobs:
                self._upload(sha256, self._blobs / sha256)
            for invocation in invocations:
                (self._invocations / str(invocation) / _LEDGER).unlink(missing_ok=True)
                self.publish(invocation)

    def remove(self, *, remote_too: bool = True) -> None:
        """Delete all of the run's files: those in the blob store, and the whole local folder."""
        with disk.reporting(self.local):
            if self.remote is not None and remote_too:
                self.remote.clear(self.key, last=labels.NAME)
            disk.remove_folder(self.local, last=labels.NAME)

    def _make_area(self, area: Path) -> None:
        self.make_local()
        if not area.is_dir():
            disk.sync_folder(self.local.parent)
            disk.make_folder(area)

    def _blob_key(self, sha256: str) -> str:
        return f"{self.key}/blobs/{sha256}"

    def _folder_key(self, invocation: int) -> str:
        return f"{self.key}/invocations/{invocation}"

    def _names(self, folder: Path) -> set[str]:
        with disk.reporting(folder):
            names = set(os.listdir(folder)) if folder.is_dir() else set()
            if self.remote is not None:
                uploaded = self.remote.versions(f"{self.key}/{folder.name}")
                names.update(name.partition("/")[0] for name in uploaded)
        return names

    @contextmanager
    def _new_blob(self) -> Iterator[tuple[BinaryIO, Path]]:
        self._make_area(self._blobs)
        with disk.scratch(self._blobs) as (file, path):
            path.chmod(0o400)
            yield file, path

    def _upload(self, sha256: str, source: Path) -> None:
        """Done before a blob takes its local name, so that what is here is in the blob store too.

        A copy that is there already is written over: that is how redoing a state mends a damaged one.
        """
        if self.remote is not None:
            self.remote.put(self._blob_key(sha256), source)

    def _download(self, sha256: str) -> str | None:
        """The hash of what the blob store has under that name. It is kept only if it is right."""
        if self.remote is None or not self.remote.has(self._blob_key(sha256)):
            return None
        with self._new_blob() as (file, path):
            if not self.remote.get(self._blob_key(sha256), file):
                return None
            file.flush()
            if (found := _hash(path)) == sha256:
                disk.atomic_replace(file, path, self._blobs / sha256)
        return found


def _hash(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


@contextmanager
def locked(path: Path) -> Iterator[Path]:
    lock = FileLock(path)
    try:
        if not lock.take(600):
            raise HyperchartError(
                "STORE_FAILED",
                f"Another process has been copying {path.parent} for ten minutes. End it, then try again.",
            )
        yield path
    finally:
        lock.close()


@contextmanager
def _synced_files(folder: Path) -> Iterator[dict[str, list[str]]]:
    """Each file's local and remote version when the two were last alike, held under a lock.

    It tells a file that is out of date from one that an action on this machine is still writing.
    """
    with locked(folder / _LEDGER) as file:
        try:
            before = decode(file.read_bytes())
        except ValueError:  # New, or cut short by a kill. Then every local file counts as changed.
            before = {}
        synced = dict(before)
        try:
            yield synced
        finally:
            if synced != before:
                file.write_text(encode_text(synced), encoding="utf-8")


def _is_behind(path: Path, synced: list[str] | None, uploaded: str) -> bool:
    """Whether the blob store has news for this file, and no local change would be lost."""
    if synced is not None and synced[1] == uploaded:
        return False
    try:
        here = disk.version(path.lstat())
    except FileNotFoundError:
        return True
    return synced is not None and synced[0] == here
