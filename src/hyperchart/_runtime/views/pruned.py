"""What pruning took, or would take."""

from msgspec import Struct


class PrunedRun(Struct, frozen=True):
    run_id: str
    status: str
    updated_at: int
    bytes: int


class KeptRun(Struct, frozen=True):
    """A run that was old enough, and could not be deleted."""

    run_id: str
    code: str
    message: str


class Pruned(Struct, frozen=True):
    dry_run: bool
    runs: tuple[PrunedRun, ...]
    kept: tuple[KeptRun, ...]
    cache_entries: int
    freed_bytes: int
    """Of facts, entries and files. A run's files that only a blob store has are not counted."""
