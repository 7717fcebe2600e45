"""One run as one ZIP file, streamed in both directions.

    hyperchart.json         what the archive is, and how much it holds
    journal.txt             a line for each fact: seq, kind, format, checksum, JSON
    blobs/SHA256            pinned artifacts
    invocations/SEQ/NAME    output, transcripts and conversations

An archive comes from elsewhere, so nothing in it is trusted: every entry must be a plain file with
one of these names, and no name is joined to a folder before it has been checked.
"""

import io
import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, Protocol, cast

import msgspec
from msgspec import Struct

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._journal import codec, disk
from hyperchart._journal.blobs import ownership
from hyperchart._journal.blobs.run_files import INVOCATION, SHA256, RunFiles
from hyperchart._journal.codec import Row
from hyperchart._journal.store import Store
from hyperchart._machine.facts import Fact, RunStarted
from hyperchart._values import decode, encode

VERSION = 1

_MANIFEST = "hyperchart.json"
_JOURNAL = "journal.txt"
_NAME_BYTES = 255
_PATH_BYTES = 700


class _Version(Struct, frozen=True, kw_only=True):
    archive: int


class _Manifest(_Version, frozen=True, kw_only=True):
    run_id: str
    chart: str
    facts: int
    files: int


class Mask(Protocol):
    """What the facts, and the files of invocations, go through on their way out."""

    def fact(self, fact: Fact) -> Fact: ...

    def copy(self, name: str, source: BinaryIO, target: BinaryIO) -> None: ...


def export_run(
    store: Store,
    files: RunFiles,
    run_id: str,
    target: Path,
    *,
    without: Collection[str] = (),
    mask: Mask | None = None,
) -> None:
    """Write the archive, which replaces `target` only once it is whole. `EXPORT_FAILED`."""
    chart = store.record(run_id).chart
    try:
        target = Path(os.path.realpath(target))
        if target.exists() and not target.is_file():
            raise _not_exported(target, "it is not a regular file")
        with disk.scratch(target.parent) as (file, path):
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                # Files are stored before the facts that name them, so even a live run comes out whole.
                facts = store.read(run_id)
                last = _write_journal(archive, map(mask.fact, facts) if mask else facts)
                count = _write_files(archive, files, last, without, mask)
                if sum(entry.file_size for entry in archive.infolist()) > _limits.ARCHIVE_BYTES:
                    raise _too_large(target)
                manifest = _Manifest(archive=VERSION, run_id=run_id, chart=chart, facts=last, files=count)
                archive.writestr(_MANIFEST, encode(manifest))
            disk.atomic_replace(file, path, target)
    except OSError as error:
        raise _not_exported(target, error.strerror or str(error)) from None
    except UnicodeEncodeError as error:
        raise _not_exported(target, f"the run has a file whose name is not UTF-8, {error.object!r}") from None


def is_archive(file: Path) -> bool:
    """Whether `export_run` wrote it. Documents, wheels and much else are ZIP files too."""
    try:
        with _reading(file), zipfile.ZipFile(file) as opened:
            _Reader(opened, file)
    except HyperchartError:
        return False
    return True


def _write_journal(archive: zipfile.ZipFile, facts: Iterator[Fact]) -> int:
    last = 0
    with archive.open(_JOURNAL, "w", force_zip64=True) as entry:
        for rows in codec.to_batches(facts):
            entry.write(b"".join(b"%d %s %d %d %s\n" % (row[0], row[1].encode(), *row[2:]) for row in rows))
            last = rows[-1][0]
    return last


def _write_files(
    archive: zipfile.ZipFile, files: RunFiles, last: int, without: Collection[str], mask: Mask | None
) -> int:
    def add(name: str, source: Path) -> None:
        with source.open("rb") as file, archive.open(name, "w", force_zip64=True) as entry:
            if mask and name.startswith("invocations/"):
                mask.copy(name, file, cast(BinaryIO, entry))
            else:
                shutil.copyfileobj(file, cast(BinaryIO, entry))

    for sha256 in files.blobs():
        if sha256 not in without:
            add(f"blobs/{sha256}", files.blob(sha256))
    for invocation in files.invocations():
        if invocation <= last:
            folder = files.fetch(invocation)
            for name, _ in disk.walk(folder):
                name.encode()  # Fail here, not with an entry half open.
                with suppress(FileNotFoundError):
                    add(f"invocations/{invocation}/{name}", folder / name)
    return len(archive.infolist()) - 1


def import_run(
    store: Store,
    files_for: Callable[[str], RunFiles],
    archive: Path,
    *,
    run_id: str | None = None,
    arrive: Callable[[str, str, Callable[[], Iterator[Fact]]], Iterable[Fact]] = lambda *_: (),
) -> str:
    """Add the archive's run, parked, and give its id. It appears whole or not at all.

    Once the files are in place, `arrive` gets the former id, the new one and a way to read the facts.
    It gives more facts to add.
    `INVALID_ARCHIVE`, `ARCHIVE_TOO_NEW`, `ARCHIVE_TOO_LARGE`, `RUN_EXISTS`, and the refusals of `Store.read`.
    """
    with _reading(archive):
        if not stat.S_ISREG(archive.stat().st_mode):
            raise _invalid(archive, "it is not a regular file")
        opened = zipfile.ZipFile(archive)
    with opened:
        reader = _Reader(opened, archive)
        chosen = reader.manifest.run_id if run_id is None else run_id
        files = files_for(chosen)

        def contents() -> Iterator[Fact]:
            yield from reader.facts()
            reader.unpack(files)
            yield from arrive(reader.manifest.run_id, chosen, reader.facts)

        ownership.create_parked_run(store, files, reader.manifest.chart, contents())
    return chosen


class _Reader:
    """An archive whose table of contents has been checked."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive = archive
        self._path = path
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > _limits.ARCHIVE_BYTES:
            raise _too_large(path)
        for entry in entries:
            self._require_plain(entry)
        self.manifest = self._manifest()
        self._files = sorted(
            (entry for entry in entries if entry.filename not in (_MANIFEST, _JOURNAL)),
            key=lambda entry: entry.filename,
        )
        names = {entry.filename for entry in entries}
        for entry in self._files:
            self._require_place(entry, names)
        if len(names) != len(entries):
            raise _invalid(path, "it has two entries with one name")
        if len(self._files) != self.manifest.files:
            raise _invalid(path, f"it should hold {self.manifest.files} files, and holds {len(self._files)}")

    def facts(self) -> Iterator[Fact]:
        count = 0
        for count, fact in enumerate(codec.from_rows(self._rows(), f"the archive {self._path}", 1), 1):
            if count == 1 and not isinstance(fact, RunStarted):
                raise _invalid(self._path, "its journal does not begin with the start of a run")
            yield fact
        if count != self.manifest.facts or count == 0:
            raise _invalid(self._path, f"it should hold {self.manifest.facts} facts, and holds {count}")

    def unpack(self, files: RunFiles) -> None:
        for (area, name), entries in groupby(self._files, lambda entry: entry.filename.split("/")[:2]):
            for entry in entries:
                with self._open(entry.filename) as source:
                    if area == "invocations":
                        target = files.folder(int(name)) / entry.filename.split("/", 2)[2]
                        with disk.reporting(target):
                            disk.write_file(source, target)
                    elif files.put(source)[0] != name:
                        raise _invalid(self._path, f"{entry.filename} does not match its hash")
            if area == "invocations":
                files.publish(int(name))

    def _require_plain(self, entry: zipfile.ZipInfo) -> None:
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
            raise _invalid(self._path, f"{entry.filename[:200]!r} is a link or another special file")
        # The other methods unpack a block of any size into memory.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
            raise _invalid(self._path, f"{entry.filename[:200]!r} is encrypted, or packed in an unknown way")

    def _require_place(self, entry: zipfile.ZipInfo, names: set[str]) -> None:
        name = entry.orig_filename
        parts = name.split("/")
        match parts:
            case ["blobs", sha256]:
                fits = SHA256.fullmatch(sha256) is not None
            case ["invocations", seq, _, *_]:
                fits = (
                    INVOCATION.fullmatch(seq) is not None
                    and int(seq) <= self.manifest.facts
                    and disk.stays_inside(name)
                    and len(name.encode()) <= _PATH_BYTES
                    and all(len(part.encode()) <= _NAME_BYTES for part in parts)
                    and not any("/".join(parts[:end]) in names for end in range(3, len(parts)))
                )
            case _:
                fits = False
        if not fits or name != entry.filename:
            raise _invalid(self._path, f"the entry {name[:200]!r} has no place among a run's files")

    def _manifest(self) -> _Manifest:
        with self._open(_MANIFEST) as source:
            text = source.read(_limits.MIB)
        try:
            found = decode(text)
            if (version := msgspec.convert(found, _Version).archive) > VERSION:
                raise HyperchartError(
                    "ARCHIVE_TOO_NEW",
                    f"{self._path} is in archive format {version}, and this version of Hyperchart reads "
                    f"format {VERSION}. Upgrade Hyperchart to import it.",
                )
            return msgspec.convert(found, _Manifest)
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise _invalid(self._path, f"its {_MANIFEST} is not valid ({error})") from None

    def _rows(self) -> Iterator[Row]:
        with self._open(_JOURNAL) as source:
            number = 0
            while line := source.readline(_limits.FACT_BYTES + 100):
                number += 1
                try:
                    seq, kind, version, checksum, body = line.split(b" ", 4)
                    row = int(seq), kind.decode(), int(version), int(checksum), body.removesuffix(b"\n")
                except ValueError:
                    raise _invalid(self._path, f"line {number} of {_JOURNAL} is not a fact") from None
                yield row

    def _open(self, name: str) -> BinaryIO:
        with _reading(self._path):
            try:
                entry = self._archive.open(name)
            except KeyError:
                raise _invalid(self._path, f"it has no {name}") from None
        return io.BufferedReader(_Entry(cast(BinaryIO, entry), self._path))


class _Entry(io.RawIOBase):
    """An entry whose faults are the archive's, and so are not taken for those of the disk being written."""

    def __init__(self, source: BinaryIO, path: Path) -> None:
        self._source = source
        self._path = path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        with _reading(self._path):
            chunk = self._source.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self._source.close()
        super().close()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _invalid(path, error.strerror or str(error)) from None
    # All of these come out of zipfile, depending on which bytes are wrong.
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError) as error:
        raise _invalid(path, f"it is damaged, cut short or not an archive ({str(error)[:200]})") from None


def _invalid(path: Path, problem: str) -> HyperchartError:
    return HyperchartError(
        "INVALID_ARCHIVE", f"Cannot import {path}: {problem}. Give a file that `hyperchart export` wrote."
    )


def _too_large(path: Path) -> HyperchartError:
    limit = _limits.ARCHIVE_BYTES // (1024 * _limits.MIB)
    return HyperchartError(
        "ARCHIVE_TOO_LARGE", f"{path} unpacks to more than {limit} GiB, which is the limit."
    )


def _not_exported(path: Path, problem: str) -> HyperchartError:
    return HyperchartError(
        "EXPORT_FAILED", f"Cannot write {path}: {problem}. Name a file in a folder that exists and has room."
    )
