"""What one inspector shows: the runs of a store and the charts of a project."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hyperchart._errors import HyperchartError
from hyperchart._journal.store import RunRecord
from hyperchart._machine.facts import Fault
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.summary import Summary, cached_summary
from hyperchart._settings import Settings
from hyperchart._web.charts import Charts
from hyperchart._web.run_index import RunIndex

_KEPT_S = 120


class _Held:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.chronicle: RunIndex | None = None
        self.used = time.monotonic()


class Site:
    """Safe to use from several threads."""

    def __init__(self, settings: Settings) -> None:
        self.engine = Engine(settings)
        self.charts = Charts(settings.project)
        self.closing = False
        self._held: dict[tuple[str, int, bool], _Held] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self.engine.store.close()

    def find(self, target: str) -> tuple[str, str]:
        """`runs` and an id, or `charts` and a name. A prefix of an id yields to the name of a chart."""
        run_id, no_run = None, None
        if not os.path.isfile(target):
            try:
                run_id = self.engine.store.resolve(target, prefix=True)
            except HyperchartError as error:
                if error.code not in ("RUN_NOT_FOUND", "AMBIGUOUS_RUN") or target == "last":
                    raise
                no_run = error
        if run_id is not None and target in (run_id, "last"):
            return "runs", run_id
        try:
            return "charts", self.charts.offer(target)
        except HyperchartError as error:
            if run_id is not None:
                return "runs", run_id
            if no_run is None or error.code != "CHART_NOT_FOUND" or "/" in target or "." in target:
                raise
            raise HyperchartError(no_run.code, f"{no_run.message} Also, {error.message}") from None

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
            chronicle, held.chronicle = held.chronicle, None  # One that fails half way is not used again.
            if chronicle is None or not chronicle.advance(at):
                chronicle = RunIndex(self.engine, run_id, at)
            held.chronicle = chronicle
            yield chronicle

    def summaries(self) -> list[Summary]:
        """Every run, newest first."""
        return [summary for record in self.engine.store.records() if (summary := self._summary(record))]

    def _summary(self, record: RunRecord) -> Summary | None:
        try:
            if summary := cached_summary(self.engine, record):
                return summary
            with self.reading(record.id) as chronicle:
                return chronicle.summary()
        except (HyperchartError, ValueError) as error:
            code = error.code if isinstance(error, HyperchartError) else "JOURNAL_DAMAGED"
            if code == "RUN_NOT_FOUND":
                return None
            fault = Fault(code=code, path="", message=str(error))
            return Summary(run_id=record.id, chart=record.chart, status="interrupted", error=fault)
