"""What the two stores do alike: run ids, refusals, batches, streamed creation and streamed reading."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias, TypeVar, Unpack

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._journal import codec, listing
from hyperchart._journal.codec import Row
from hyperchart._journal.store import Filters, Lease, RunRecord
from hyperchart._machine.facts import Fact, Forked, RunStarted
from hyperchart._settings import Settings
from hyperchart._values import Json

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_GENERATED = r"(.+)-[0-9a-f]{8}"
_ALL = 2**31
_SNAPSHOT_BYTES = 256 * _limits.MIB
"""A larger one is not kept. The databases refuse values not far beyond that."""

T = TypeVar("T")
Prepared = TypeVar("Prepared")


Append: TypeAlias = tuple[Any, list[Row], Sequence[int]]
"""A lease of the store's own, its new rows, and the requests that they consume."""


class Parking(NamedTuple):
    lease: Any
    values: dict[str, object]
    """For `listing.PARK`, and the run's `number`."""


class BaseLease(Lease):
    def __init__(self, store: "BaseStore", run_id: str, number: int, epoch: int) -> None:
        self._batches = store
        self.run_id = run_id
        self.number = number
        """The run's key in its store. Never used again, even if the id is."""
        self.epoch = epoch
        """Every write checks that the run's epoch is still this one."""
        self.held = True
        self.on_cluster = False
        self._untouched = True

    def append(self, facts: Sequence[Fact], consumed: Sequence[int] = ()) -> None:
        append = self.to_append(facts, consumed)
        if facts or consumed:
            only(self._batches.write_appends([append]))

    def park(self, summary: Json, wake_at: int | None) -> bool:
        return only(self._batches.write_parkings([self.to_parking(summary, wake_at)]))

    def save_snapshot(self, snapshot: bytes) -> None:
        self.require_held()
        if len(snapshot) <= _SNAPSHOT_BYTES:
            self.write_snapshot(codec.seal_snapshot(snapshot))

    def to_append(self, facts: Sequence[Fact], consumed: Sequence[int]) -> Append:
        self.require_held()
        self._untouched = self._untouched and not facts
        return self, list(codec.to_rows(facts)), consumed

    def to_parking(self, summary: Json, wake_at: int | None) -> Parking:
        self.require_held()
        status, chart = listing.indexed(summary)
        values: dict[str, object] = {
            "number": self.number,
            "summary": None if summary is None else codec.seal(summary),
            "wake_at": wake_at,
            "chart": chart,
            "status": status,
            "decided": status is not None,
            "untouched": self._untouched,
        }
        return Parking(self, values)

    def require_held(self) -> None:
        if not self.held:
            raise HyperchartError(
                "RUN_DEPOSED", f"This process has let go of run '{self.run_id}', and can write no more to it."
            )

    def deposed(self) -> HyperchartError:
        return HyperchartError(
            "RUN_DEPOSED",
            f"Another driver took over run '{self.run_id}', so this one stopped. "
            f"See `hyperchart status {self.run_id}`.",
        )

    @abstractmethod
    def write_snapshot(self, sealed: bytes) -> None: ...

    @abstractmethod
    def reveal(self, tags: Mapping[str, str], *, parked: bool) -> None:
        """Turn the draft into a run."""

    @abstractmethod
    def discard(self) -> None:
        """Remove the draft."""


class BaseStore(ABC):
    """A run of any size is created as a *draft*: it holds its id, but no reader sees it.

    Its facts arrive in short transactions, so other runs go on meanwhile. A draft whose writer has
    died is removed by the next creation.
    """

    settings: Settings
    place: str
    """Where the runs are, for messages."""

    def create(self, run_id: str, chart: str, facts: Iterable[Fact]) -> Lease:
        require_run_id(run_id)
        if isinstance(facts, Sequence) and len(facts) <= codec.BATCH_ROWS:
            rows = list(codec.to_rows(facts))
            if rows and rows[0][0] != 1:
                raise out_of_order(run_id, rows[0][0], 0)
            return self._insert(run_id, chart, rows, _tags(facts[0]) if facts else {}, draft=False)
        return self._stream_in(run_id, chart, facts, parked=False)

    def create_parked(self, run_id: str, chart: str, facts: Iterable[Fact]) -> None:
        require_run_id(run_id)
        self._stream_in(run_id, chart, facts, parked=True)

    def _stream_in(self, run_id: str, chart: str, facts: Iterable[Fact], *, parked: bool) -> BaseLease:
        lease = self._insert(run_id, chart, [], {}, draft=True)
        try:
            rest = iter(facts)
            first = list(islice(rest, 1))
            for rows in codec.to_batches(chain(first, rest)):
                only(self.write_appends([(lease, rows, ())]))
            lease.reveal(_tags(first[0]) if first else {}, parked=parked)
        except BaseException:
            _abandon(lease)
            raise
        return lease

    @contextmanager
    def reserving(self, run_id: str) -> Iterator[None]:
        require_run_id(run_id)
        lease = self._insert(run_id, "", [], {}, draft=True)
        try:
            yield
        finally:
            _abandon(lease)

    def append_all(
        self, appends: Sequence[tuple[Lease, Sequence[Fact], Sequence[int]]]
    ) -> list[Exception | None]:
        return _together(BaseLease.to_append, self.write_appends, appends)

    def park_all(self, parkings: Sequence[tuple[Lease, Json, int | None]]) -> list[bool | Exception]:
        return _together(BaseLease.to_parking, self.write_parkings, parkings)

    def snapshot(self, run_id: str) -> bytes | None:
        found = self._snapshot(run_id) if is_run_id(run_id) else []
        return codec.to_snapshot(found[0][0]) if found else None

    def read(
        self, run_id: str, *, after: int = 0, until: int | None = None, kinds: Sequence[type[Fact]] = ()
    ) -> Iterator[Fact]:
        number, recorded, found = self._extent(run_id)
        if until is not None:
            recorded, found = min(recorded, until), min(found, until)
        names = codec.kind_names(kinds) if kinds else None

        def batches(after: int) -> Iterator[Iterator[Fact]]:
            where = f"run '{run_id}'"
            while after < found and (rows := self._rows(number, after, found, names)):
                yield codec.from_rows(rows, where, after + 1 if names is None else None)
                after = rows[-1][0]
            if after < found and self._extent(run_id)[0] != number:
                raise self._not_found(run_id)
            if names is None and after < found:
                raise codec.damaged(where, after + 1, "is missing")
            if found < recorded:
                raise codec.damaged(where, found + 1, "is missing")

        return chain.from_iterable(batches(max(after, 0)))

    def length(self, run_id: str) -> int:
        return self._extent(run_id)[2]

    def resolve(self, name: str, *, prefix: bool = False) -> str:
        found = self._ids("" if name == "last" else name, 1) if is_run_id(name) or name == "last" else []
        if found and name in ("last", found[0]):
            return found[0]
        found = list(islice(filter(self._is_generated, self._ids(name, _ALL)), 6)) if found and prefix else []
        if not found and name == "last":
            problem = f"There are no runs in {self.place}. Start one with `hyperchart run FILE`."
            raise HyperchartError("RUN_NOT_FOUND", problem)
        if not found:
            raise self._not_found(name)
        if len(found) == 1:
            return found[0]
        shown = ", ".join(found[:5]) + (" and more" if len(found) > 5 else "")
        raise HyperchartError("AMBIGUOUS_RUN", f"'{name}' could mean {shown}. Type more of the run's id.")

    def _is_generated(self, run_id: str) -> bool:
        if (form := re.fullmatch(_GENERATED, run_id)) is None:
            return False
        origins = (
            fact
            for fact in self.read(run_id, kinds=(RunStarted, Forked))
            if isinstance(fact, RunStarted | Forked)
        )
        if noted := {fact.generated_id for fact in origins} - {None}:
            return run_id in noted
        return form[1] == _stem(self.record(run_id).chart)

    def record(self, run_id: str) -> RunRecord:
        found = self._records(run_id) if is_run_id(run_id) else []
        if not found:
            raise self._not_found(run_id)
        return found[0]

    def records(self, **filters: Unpack[Filters]) -> list[RunRecord]:
        wanted = listing.Filter(**filters)
        return list(filter(wanted.admits, self._records(wanted)))

    def _not_found(self, name: str) -> HyperchartError:
        problem = f"There is no run {name!r:.200} in {self.place}. `hyperchart runs` lists them."
        return HyperchartError("RUN_NOT_FOUND", problem)

    @abstractmethod
    def write_appends(self, appends: Sequence[Append]) -> list[Exception | None]:
        """In one transaction. What fails them all may be raised."""

    @abstractmethod
    def write_parkings(self, parkings: Sequence[Parking]) -> list[bool | Exception]:
        """Likewise."""

    @abstractmethod
    def _insert(
        self, run_id: str, chart: str, rows: list[Row], tags: Mapping[str, str], *, draft: bool
    ) -> BaseLease: ...

    @abstractmethod
    def _snapshot(self, run_id: str) -> list[tuple[bytes]]: ...

    @abstractmethod
    def _extent(self, run_id: str) -> tuple[int, int, int]:
        """The run's number, the last seq that it is known to have reached, and the last one present."""

    @abstractmethod
    def _rows(self, number: int, after: int, last: int, kinds: list[str] | None) -> list[Row]:
        """The next batch."""

    @abstractmethod
    def _ids(self, prefix: str, limit: int) -> list[str]:
        """The ids that start this way: an exact match first, then the newest."""

    @abstractmethod
    def _records(self, which: str | listing.Filter) -> list[RunRecord]:
        """The run with that id if it exists, or those that the filter selects."""


def only(outcomes: Sequence[T | Exception]) -> T:
    """Give or raise the outcome of a batch of one."""
    (outcome,) = outcomes
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _together(
    prepare: Callable[..., Prepared],
    write: Callable[[list[Prepared]], Sequence[T | Exception]],
    requests: Sequence[tuple[Any, ...]],
) -> list[T | Exception]:
    """One run's fault must not fail the others, nor hide that they were written."""
    outcomes: dict[int, T | Exception] = {}
    ready: dict[int, Prepared] = {}
    for index, request in enumerate(requests):
        try:
            ready[index] = prepare(*request)
        except Exception as error:
            outcomes[index] = error
    try:
        outcomes.update(zip(ready, write(list(ready.values())) if ready else (), strict=True))
    except HyperchartError as error:
        outcomes.update(dict.fromkeys(ready, error))
    return [outcomes[index] for index in range(len(requests))]


def _abandon(draft: BaseLease) -> None:
    with suppress(HyperchartError):
        draft.discard()
    draft.release()


def _tags(first: Fact) -> Mapping[str, str]:
    return first.tags if isinstance(first, RunStarted) else {}


def now() -> int:
    """Milliseconds since 1970: the one clock by which facts and requests are stamped."""
    return time.time_ns() // 1_000_000


def this_driver() -> str:
    return f"pid {os.getpid()} on {os.uname().nodename}"


def call_watcher(wake: Callable[[], None]) -> None:
    # One thread serves every watcher, so it must outlive one whose event loop has just closed.
    with suppress(Exception):
        wake()


def new_run_id(chart_id: str) -> str:
    return f"{_stem(chart_id)}-{os.urandom(4).hex()}"


def _stem(chart_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", chart_id).strip("-_")[:48] or "run"


def is_run_id(text: str) -> bool:
    return isinstance(text, str) and text != "last" and _RUN_ID.fullmatch(text) is not None


def require_run_id(text: str) -> None:
    if not is_run_id(text):
        raise HyperchartError(
            "INVALID_RUN_ID",
            f"{text!r:.200} cannot be a run id. Use text: up to 128 ASCII letters, digits, '_', '.' and '-', "
            "starting with a letter or a digit; 'last' is reserved.",
        )


def exists(run_id: str, taken: str) -> HyperchartError:
    # Ids name folders, and some file systems ignore case.
    why = "" if taken == run_id else f", and ids such as '{run_id}' must differ by more than case"
    return HyperchartError(
        "RUN_EXISTS", f"There is already a run '{taken}'{why}. Choose another id, or delete that run."
    )


def busy(run_id: str, driver: str) -> HyperchartError:
    return HyperchartError(
        "RUN_BUSY",
        f"Run '{run_id}' is being driven by {driver}. "
        f"Wait for it, or stop it with `hyperchart stop {run_id}`.",
    )


def moved_on(run_id: str) -> HyperchartError:
    return HyperchartError("RUN_BUSY", f"Run '{run_id}' has been taken up again since it was chosen.")


def expired(run_id: str) -> HyperchartError:
    return HyperchartError("MAIL_EXPIRED", f"The request reached run '{run_id}' after its deadline.")


def out_of_order(run_id: str, seq: int, last: int) -> ValueError:
    """A fault in the caller, not a refusal."""
    return ValueError(f"fact {seq} cannot follow fact {last} of run '{run_id}'")
