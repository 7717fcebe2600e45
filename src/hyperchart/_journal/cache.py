"""The answers that runs keep for one another: a row for each in the store, and a folder for its files.

1. An entry belongs to no run, and no run depends on one. Files are copied in both directions.
2. Whatever is wrong with an entry makes it a miss: a bad checksum, a file that is gone or has changed, or a
   store that cannot be read. So nothing here takes a lock, and of two writers the later one wins.
3. A row is written before its files and removed after them, so a kill leaves no files that no row names.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import BinaryIO, Protocol

import msgspec

from hyperchart._errors import HyperchartError
from hyperchart._journal import base, codec, disk
from hyperchart._journal.opening import cache_folder, open_cache_files
from hyperchart._journal.store import CacheRow, Store
from hyperchart._machine.effects import CacheEntry
from hyperchart._values import decode, encode

_KEY = re.compile(r"[0-9a-f]{64}")
_BATCH = 500


class Blobs(Protocol):
    def put(self, source: BinaryIO) -> tuple[str, int]: ...

    def blob(self, sha256: str) -> os.PathLike[str]: ...


class Cache:
    """Every method may block."""

    def __init__(self, store: Store) -> None:
        self._table, self._settings = store.cache_table(), store.settings

    def find(self, key: str, ttl_ms: int | None, into: Blobs) -> CacheEntry | None:
        """The entry, once its files are among those of the run."""
        if (entry := self._entry(key)) and (ttl_ms is None or base.now() - entry.created_at < ttl_ms):
            with suppress(HyperchartError, OSError, ValueError):
                if blobs := _blobs_of(entry):
                    _copy(blobs, open_cache_files(self._settings, key), into)
                return entry
        return None

    def _entry(self, key: str) -> CacheEntry | None:
        with suppress(HyperchartError, OSError, ValueError, msgspec.ValidationError, RecursionError):
            if body := codec.to_snapshot(self._table.get(key) or b""):
                entry = msgspec.convert(decode(body), CacheEntry)
                return entry if entry.key == key else None
        return None

    def add(self, entries: Collection[CacheEntry], used: Collection[str], source: Blobs) -> None:
        """Store the entries, whose files are in `source`, and note that the keys in `used` were hit."""
        rows = {}
        for entry in entries:
            body, blobs = codec.seal_snapshot(encode(entry)), _blobs_of(entry)
            rows[entry.key] = CacheRow(entry.key, len(body) + sum(blobs.values()), bool(blobs), body)
        # In one order, so that two writers never wait for each other's rows.
        self._table.put([rows[key] for key in sorted(rows)], sorted(used), base.now())
        for entry in entries:
            if blobs := _blobs_of(entry):
                files = open_cache_files(self._settings, entry.key)
                _copy(blobs, source, files)
                # Another run may have replaced the row meanwhile, and then its files are the ones to keep.
                files.keep_only(_blobs_of(self._entry(entry.key) or entry))

    def prune(self, before: int, *, dry_run: bool) -> tuple[int, int]:
        """Remove the entries that were last used before then. Gives their number, and their bytes."""
        unused = self._table.unused(before)
        if not dry_run:
            for start in range(0, len(unused), _BATCH):
                batch = unused[start : start + _BATCH]
                for key, _, has_files in batch:
                    if has_files and _KEY.fullmatch(key):
                        open_cache_files(self._settings, key).remove()
                self._table.remove([key for key, _, _ in batch], before)
            self._remove_strays()
        return len(unused), sum(size for _, size, _ in unused)

    def _remove_strays(self) -> None:
        """The working copies of entries that were pruned from another machine."""
        folder = cache_folder(self._settings)
        with disk.reporting(folder):
            for name in os.listdir(folder) if folder.is_dir() else ():
                if _KEY.fullmatch(name) and self._table.get(name) is None:
                    disk.remove_folder(folder / name)


def _blobs_of(entry: CacheEntry) -> Mapping[str, int]:
    """The size of each, by hash."""
    pins = (*entry.artifacts.values(), *entry.guard_artifacts.values())
    return {sha256: pinned.size for pinned in pins for sha256 in (pinned.sha256, pinned.validated) if sha256}


def _copy(hashes: Iterable[str], source: Blobs, target: Blobs) -> None:
    for sha256 in hashes:
        with open(source.blob(sha256), "rb") as file:
            target.put(file)
