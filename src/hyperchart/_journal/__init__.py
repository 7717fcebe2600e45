"""Where runs are kept: their facts, their inboxes and their files."""

from hyperchart._journal.blobs.run_files import RunFiles
from hyperchart._journal.opening import open_files, open_store
from hyperchart._journal.store import InboxItem, Lease, RunRecord, Store

__all__ = ["InboxItem", "Lease", "RunFiles", "RunRecord", "Store", "open_files", "open_store"]
