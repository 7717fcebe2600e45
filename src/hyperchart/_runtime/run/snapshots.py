"""Keeping a long run's snapshot in its store: when one is worth making, and whether one may be used.

A snapshot is a cache, and the journal is the truth. So whatever goes wrong here costs only time: a snapshot
that cannot be made or written is skipped, and one that is in any doubt is ignored. The store checks its
checksum.
"""

import logging
from pathlib import Path
from zlib import crc32

from hyperchart._journal.store import Lease, Store
from hyperchart._machine.history import History
from hyperchart._machine.snapshot import restore, snapshot
from hyperchart._machine.state import RunState
from hyperchart._program import Program
from hyperchart._runtime.engine import now
from hyperchart._values import digest, encode

FEWEST_FACTS = 500
"""Fewer than this are folded in about the time that it takes to write a snapshot."""
FACTS_WHILE_BUSY = 25_000
"""How far a snapshot may fall behind a run that does not wait."""
_VISITS_PER_FACT = 32
"""Folding a fact takes about as long as restoring this many counts of visits, or one active frame."""
_FACTS_PER_MS = 10
"""Saving this many facts, frames or visits takes about a twentieth of a millisecond."""

MACHINE_SOURCE = ("_chart/*.py", "_program/*.py", "_machine/*.py", "_errors.py", "_limits.py", "_values.py")
"""The machine and all that it imports."""

_log = logging.getLogger("hyperchart")


def _code_version() -> int:
    """A checksum of the code that decides what facts fold into, taken as that code is imported."""
    package, checksum = Path(__file__).parents[2], 0
    for pattern in MACHINE_SOURCE:
        for file in sorted(package.glob(pattern)):
            checksum = crc32(file.read_bytes(), checksum)
    return checksum


_CODE_VERSION = _code_version()


def is_due(history: History, run: RunState, busy_since: int | None = None) -> bool:
    """Whether a new snapshot is worth what it costs.

    A run that waits will be opened again, which would cost as much. Any other may never be, so it gets one
    only if that is a small part of the time for which it has been driven, which began at `busy_since`.
    """
    behind = history.seq - history.snapshot_seq
    if busy_since is not None and (history.seq if run.ended else behind) < FACTS_WHILE_BUSY:
        return False
    frames, visits = len(run.frames), len(run.visits)
    if behind < max(FEWEST_FACTS, frames + visits // _VISITS_PER_FACT):
        return False
    return busy_since is None or behind + frames + visits <= (now() - busy_since) * _FACTS_PER_MS


def save(store: Store, lease: Lease, run: RunState, history: History) -> None:
    """Keep a state that has just been folded from the journal."""
    history.snapshot_seq = seq = history.seq
    try:
        key = _key(store, lease.run_id, history, seq)
        lease.save_snapshot(b"%d %b %b" % (seq, key, snapshot(run, history)))
    except Exception:
        _log.debug("no snapshot of %s was saved", lease.run_id, exc_info=True)


def load(store: Store, run_id: str, program: Program, history: History, until: int | None) -> RunState | None:
    """The state in the run's snapshot, if usable. `history` is new, and is brought to the same fact."""
    try:
        if (data := store.snapshot(run_id)) is None:
            return None
        number, key, body = data.split(b" ", 2)
        seq = int(number)
        if (until is None or seq <= until) and key == _key(store, run_id, history, seq):
            return restore(body, program, history)
    except Exception:
        _log.debug("the snapshot of %s was ignored", run_id, exc_info=True)
    return None


def _key(store: Store, run_id: str, history: History, seq: int) -> bytes:
    """Stands for all that a snapshot at this fact is made from. The run's folders play no part in a fold.

    The salt tells the run from an earlier one with its id, and the last fact tells the journal from one that
    was put back from a backup and has gone another way since.
    """
    last = next(store.read(run_id, after=seq - 1))
    chart = crc32(encode(history.pin.document))
    return digest((_CODE_VERSION, run_id, history.started.salt, chart, history.revised, last)).encode()
