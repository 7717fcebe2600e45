"""Where runs are kept: their facts, their inboxes and their files."""

from hyperchart._journal.files import RunFiles
from hyperchart._journal.opening import open_files, open_store
from hyperchart._journal.store import Lease, Mail, RunRecord, Store

__all__ = ["Lease", "Mail", "RunFiles", "RunRecord", "Store", "open_files", "open_store"]
