"""Choosing a store, and a place for files, from the settings."""

from pathlib import Path

from hyperchart._errors import needing_extra
from hyperchart._journal.base import require_run_id
from hyperchart._journal.blobs.folder import BlobStore, FolderBlobStore
from hyperchart._journal.blobs.run_files import RunFiles
from hyperchart._journal.store import Store
from hyperchart._settings import Settings


def open_store(settings: Settings, *, lease_seconds: float = 10) -> Store:
    """Nothing is made or connected to until the store is used. Only Postgres has leases that run out."""
    if settings.store is None:
        from hyperchart._journal.sqlite.store import SqliteStore

        return SqliteStore(settings)
    with needing_extra("postgres", "a postgresql:// store"):
        from hyperchart._journal.postgres.store import PostgresStore
    store = PostgresStore(settings.store, lease_seconds=lease_seconds)
    store.settings = settings
    return store


def open_files(settings: Settings, run_id: str) -> RunFiles:
    require_run_id(run_id)
    return RunFiles(settings.home, f"{runs_folder(settings).name}/{run_id}", _blob_store(settings))


def run_folder(settings: Settings, run_id: str) -> Path:
    """`RunFiles.local`, without opening the blob store."""
    return runs_folder(settings) / run_id


def open_cache_files(settings: Settings, key: str) -> RunFiles:
    """A cache entry keeps its files as a run keeps its blobs."""
    return RunFiles(settings.home, f"{cache_folder(settings).name}/{key}", _blob_store(settings))


def cache_folder(settings: Settings) -> Path:
    return settings.home / ("cache" if settings.store is None else "postgres-cache")


def runs_folder(settings: Settings) -> Path:
    # A run that was moved to Postgres keeps its id, and must not share files with the copy left behind.
    return settings.home / ("runs" if settings.store is None else "postgres-runs")


def _blob_store(settings: Settings) -> BlobStore | None:
    if settings.blobs is None or Path(settings.blobs) == settings.home:
        return None
    if not settings.blobs.startswith("s3://"):
        return FolderBlobStore(Path(settings.blobs))
    with needing_extra("s3", "keeping files at an s3:// address"):
        from hyperchart._journal.blobs.s3 import S3BlobStore
    return S3BlobStore(settings.blobs)
