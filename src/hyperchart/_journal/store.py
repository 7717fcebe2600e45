"""The interface that every store of facts has. A refusal is a `HyperchartError` with the code named."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypedDict, Unpack

from msgspec import Struct

from hyperchart._journal.path_locks import PathLocks
from hyperchart._journal.trigger_log import TriggerLog
from hyperchart._machine.facts import Fact
from hyperchart._settings import Settings
from hyperchart._values import Json


class RunRecord(Struct, frozen=True, kw_only=True):
    id: str
    number: int
    """Higher for a newer run, and never used again."""
    chart: str
    tags: dict[str, str] = {}
    """Those of the fact that started it."""
    created_at: int
    driver: str | None
    """Who is driving it now, such as `pid 4121 on build-3`; None if nobody is alive to."""
    parked: bool
    """Whether its last driver put it down in order. With no driver and not parked, it was interrupted."""
    wake_at: int | None
    """When a parked run next needs a driver."""
    summary: Json | None
    """What its last driver left for listings. A cache: None unless the run is parked."""


class Filters(TypedDict, total=False):
    """Which runs to list. They are found by index. None is the same as no filter."""

    status: str | None
    chart: str | None
    """A chart's id."""
    tags: Mapping[str, str] | None
    """A run must have all of them."""
    limit: int | None
    before: int | None
    """Only runs with a lower `RunRecord.number`, for the next page."""


class InboxItem(Struct, frozen=True, kw_only=True):
    """A request from another process, waiting for the run's driver."""

    id: int
    at: int
    """When it was posted, read under the run's lock."""
    body: Json


class CacheRow(NamedTuple):
    key: str
    size: int
    """In bytes, with its files."""
    has_files: bool
    body: bytes


class CacheTable(Protocol):
    """The rows under `cache.Cache`. Times are in milliseconds since the epoch."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, rows: Sequence[CacheRow], used: Sequence[str], now: int) -> None:
        """Add or replace the rows, and mark them and the keys in `used` as used now."""

    def unused(self, before: int) -> list[tuple[str, int, bool]]:
        """The key, size and `has_files` of each row that was last used before then."""

    def remove(self, keys: Sequence[str], before: int) -> None:
        """Those of these rows that are still unused."""


class Lease(Protocol):
    """The right to append to one run. Once another driver has taken over, writes raise `RUN_DEPOSED`."""

    run_id: str
    on_cluster: bool
    """Whether the run has been handed to a cluster."""

    def append(self, facts: Sequence[Fact], consumed: Sequence[int] = ()) -> None:
        """Make the facts durable and mark those requests as consumed: all or nothing, with one sync.

        `STORE_FAILED` (a full disk, a lost connection) leaves it in doubt whether they were written.
        """

    def unread(self, *, locked: bool = False) -> list[InboxItem]:
        """The unconsumed requests, oldest first. Cheap enough to call twenty times a second.

        With `locked` it takes the run's lock, so all requests stamped before the call are included.
        `RUN_DEPOSED` once the lease is lost.
        """

    def watch(self, wake: Callable[[], None]) -> None:
        """Call `wake`, from any thread, soon after a request arrives or the lease is lost, until released."""

    def park(self, summary: Json, wake_at: int | None) -> bool:
        """Put the run down in order and release it; unless a request is unconsumed, which gives False.

        Listings find the run by the summary's `status` and `chart`.
        """

    def save_snapshot(self, snapshot: bytes) -> None:
        """Replace the run's snapshot: a cache that is removed with the run, and never exported."""

    def release(self) -> None:
        """Let go without parking, so the run reads as interrupted. Does nothing the second time."""


class Store(Protocol):
    """Safe to use from several threads and processes at once."""

    settings: Settings
    """Those that it was opened with."""

    def identity(self) -> str:
        """Text that tells this store from others."""

    def create(self, run_id: str, chart: str, facts: Iterable[Fact]) -> Lease:
        """Add a run with its first facts, all or nothing. `RUN_EXISTS`, `INVALID_RUN_ID`.

        The id is reserved before an iterator of facts is begun, and the run appears after it ends.
        So a generator can put the run's files in place, and they too are all or nothing.
        """

    def create_parked(self, run_id: str, chart: str, facts: Iterable[Fact]) -> None:
        """Like `create`, but the run appears parked, with no summary and no time to wake."""

    def reserving(self, run_id: str) -> AbstractContextManager[None]:
        """Keep an id from being taken during the block, and add no run. `RUN_EXISTS`, `INVALID_RUN_ID`."""

    def acquire(self, run_id: str) -> Lease:
        """Become the run's driver. `RUN_BUSY` says who is; `RUN_NOT_FOUND`."""

    def append_all(
        self, appends: Sequence[tuple[Lease, Sequence[Fact], Sequence[int]]]
    ) -> list[Exception | None]:
        """`Lease.append` for several runs, in one transaction. Gives what each would have raised."""

    def park_all(self, parkings: Sequence[tuple[Lease, Json, int | None]]) -> list[bool | Exception]:
        """`Lease.park` for several runs, in one transaction. Gives what each would have given or raised."""

    def snapshot(self, run_id: str) -> bytes | None:
        """What a driver last saved; None if that is nothing, or is damaged, or there is no such run."""

    def read(
        self, run_id: str, *, after: int = 0, until: int | None = None, kinds: Sequence[type[Fact]] = ()
    ) -> Iterator[Fact]:
        """Stream the facts past `after` and up to `until`, of all kinds or only these, as of the call.

        An index finds the kinds, unless one of them is among `listing.FREQUENT`.
        `JOURNAL_DAMAGED` (a wrong checksum, a gap), `JOURNAL_TOO_NEW` and `UNKNOWN_FACT` name the fact.
        """

    def length(self, run_id: str) -> int:
        """The seq of the run's last fact."""

    def resolve(self, name: str, *, prefix: bool = False) -> str:
        """The id meant by a whole id or `last`. `RUN_NOT_FOUND`.

        With `prefix`, the beginning of an id that Hyperchart generated will do too. `AMBIGUOUS_RUN`.
        """

    def newest_is_gone(self) -> bool:
        """Whether a later run than `last` was added, or begun, and is no longer there."""

    def record(self, run_id: str) -> RunRecord: ...

    def records(self, **filters: Unpack[Filters]) -> list[RunRecord]:
        """The newest runs of that chart that have all those tags, by index, newest first.

        With `status` these are candidates: up to `limit` runs that were parked with it, and each run that
        may have it but whose journal alone can tell, such as a live one.
        """

    def due(self, now: int, *, charts: Collection[str] | None = None) -> list[str]:
        """The runs with no driver that need one: interrupted, or parked with `wake_at` reached.

        Those of a cluster are left out.
        """

    def watch_due(self, wake: Callable[[], None]) -> None:
        """Call `wake`, from any thread, soon after a parked run gets a request, until the store is closed."""

    def post(
        self, run_id: str, body: Json, *, key: str | None = None, expires: int | None = None
    ) -> InboxItem:
        """Queue a request under the run's lock, and make a parked run due.

        If a request was ever posted with this `key`, nothing is queued and that one is returned.
        Otherwise, a stamp later than `expires` raises `MAIL_EXPIRED`.
        """

    def unread(self, run_id: str) -> list[InboxItem]:
        """The unconsumed requests, for a process that holds no lease."""

    def path_locks(self, host: str) -> PathLocks:
        """`host` tells equal paths on different machines apart."""

    def cache_table(self) -> CacheTable: ...

    def trigger_log(self) -> TriggerLog: ...

    def size(self, run_id: str) -> int:
        """The bytes of the run's facts."""

    def delete(self, run_id: str, *, length: int | None = None) -> None:
        """Remove a run with its facts and inbox. `RUN_BUSY` if it has a driver, or not that many facts."""

    def compact(self) -> None:
        """Give back the space of what was removed, without stopping the runs that are live."""

    def close(self) -> None:
        """Release the leases that are still held, and disconnect."""
