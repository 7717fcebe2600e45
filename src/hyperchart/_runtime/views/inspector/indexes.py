"""The runs that an inspector has open."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hyperchart._runtime.engine import Engine
from hyperchart._runtime.views.inspector.run_index import RunIndex
from hyperchart._values import digest

_KEPT_S = 120


class _Held:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.index: RunIndex | None = None
        self.used = time.monotonic()


class RunIndexes:
    """Safe to use from several threads."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._held: dict[tuple[str, int, bool], _Held] = {}
        self._lock = threading.Lock()

    def version(self, run_id: str) -> str:
        """Changes with the run's facts, and with what they cannot say: its driver and its waits for files."""
        store = self.engine.store
        record = store.record(run_id)
        waits = self.engine.locks.waits(run_id) if record.driver else ()
        return digest((store.length(run_id), record.driver, record.parked, record.wake_at, waits))

    @contextmanager
    def reading(self, run_id: str, at: int | None = None) -> Iterator[RunIndex]:
        """A run as it is now, or as of a fact. Each is kept for a while, so that only new facts are read."""
        key = run_id, self.engine.store.record(run_id).created_at, at is None
        with self._lock:
            moment = time.monotonic()
            self._held = {key: held for key, held in self._held.items() if moment - held.used < _KEPT_S}
            held = self._held.setdefault(key, _Held())
            held.used = moment
        with held.lock:
            index, held.index = held.index, None  # One that fails half way is not used again.
            if index is None or not index.advance(at):
                index = RunIndex(self.engine, run_id, at)
            held.index = index
            yield index
