"""A run as a stream: its facts as they are committed, and the typed events that they stand for.

1. The journal is the only source of an event that has a `seq`, and one fact gives at most one event. So `seq`
   is an exact cursor: in any process, the stream after it has no gap and no repeat.
2. The stream is the journal as it was written. What a later revision set aside stays in it, because a
   reader that was following has already seen it; the `revised` event says which events those are.
3. A reader pulls. A driver in this process only tells it to look again, and other processes are noticed by
   polling. So a slow reader holds up no run, and costs one page of facts.
4. `emitted` and `token` are not in the journal. A reader gets those of this process while it is reading, in
   their place among the others, and loses the oldest if it falls more than `_LIVE_BACKLOG` behind. The
   tokens of agents in other processes are read from their files, once the reader has caught up.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Container, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import msgspec
from msgspec import UNSET, Struct, structs

from hyperchart._actions.context import LiveItem
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Store
from hyperchart._machine import facts, gates
from hyperchart._runtime.driver.host import Drivers as Drivers
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.views.log import is_live
from hyperchart._service.client import Position
from hyperchart._service.waiting import wait_at_most

if TYPE_CHECKING:
    from hyperchart._runtime.views.tokens import DistantTokens

EventType: TypeAlias = Literal[
    "run_started",
    "action_started",
    "action_finished",
    "action_failed",
    "gate_opened",
    "gate_answered",
    "signal_received",
    "revised",
    "run_ended",
    "emitted",
    "token",
]

_PAGE = 500
_LIVE_BACKLOG = 10_000
_FIRST_POLL_S, _LONGEST_POLL_S = 0.1, 0.5
_EVENTS_PER_TURN = 100
"""A reader that never awaits anything else must still let the rest of the application run."""


class RunEvent(Struct, frozen=True, kw_only=True):
    """Something that happened in a run."""

    seq: int | None
    """Its place in the journal, to give as `after`. None for `emitted` and `token`, which are not stored."""
    type: EventType
    """What happened."""
    path: str
    """The state that it happened at. It is empty for `run_started`, `signal_received` and `revised`."""
    at: int
    """When, in milliseconds since the epoch."""
    data: Any
    """JSON: what was emitted, a token's text, or an object whose keys depend on `type`."""


@asynccontextmanager
async def watching(engine: Engine) -> AsyncIterator[Drivers]:
    """What the functions here need, for a host that drives no run itself."""
    drivers = Drivers(engine)
    try:
        yield drivers
    finally:
        await drivers.close()


async def events(
    drivers: Drivers, run_id: str, *, after: int = 0, while_live: bool = False
) -> AsyncGenerator[RunEvent, None]:
    """The events past `after`, until the run has ended or, with `while_live`, nothing is at work on it."""
    translator = _Translator(drivers.engine.store, run_id, after)
    stream = pages(drivers, run_id, after=after, while_live=while_live, distant_tokens=True)
    async with aclosing(stream):
        async for page in stream:
            for count, event in enumerate(await drivers.call(translator.events, page), 1):
                yield event
                if count % _EVENTS_PER_TURN == 0:
                    await asyncio.sleep(0)


async def news(drivers: Drivers, since: Position, seconds: float, types: Container[EventType] = ()) -> None:
    """Wait at most that long for the run's next fact, or for its driver to let go.

    While it has a driver, `types` narrows the facts to the events of those types.
    """
    run_id, after, live = since
    stream = (events if live and types else pages)(drivers, run_id, after=after, while_live=live)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), aclosing(stream):
            async for item in stream:
                if not isinstance(item, RunEvent) or item.type in types:
                    return


class _Listener:
    """Hears the drivers of this process, for one reader of one run."""

    def __init__(self, is_here: Callable[[], bool]) -> None:
        self.is_here = is_here
        self.here_until = 0
        """The last fact of a driver whose actions were at work in this process."""
        self.news = asyncio.Event()
        self._live: deque[RunEvent] = deque(maxlen=_LIVE_BACKLOG)
        self._places: deque[int] = deque()
        """For each live event that a commit has followed: the `seq` of the fact that it comes before."""
        self._heard = 0

    def hear(self, items: Sequence[facts.Fact | LiveItem]) -> None:
        for item in items:
            if isinstance(item, LiveItem):
                if len(self._live) == _LIVE_BACKLOG and self._places:
                    self._places.popleft()
                self._live.append(_unstored(item))
            else:
                self._places.extend([item.seq] * (len(self._live) - len(self._places)))
                self._heard = item.seq
        if self.is_here():
            self.here_until = self._heard
        self.news.set()

    def among(self, new: list[facts.Fact], last: int | None) -> list[facts.Fact | RunEvent]:
        """The facts, with the live events that belong before, between and after them.

        `last` is the `seq` at which the journal ended when it was read; None if there is more to read.
        """
        page: list[facts.Fact | RunEvent] = []
        for fact in new:
            while self._places and self._places[0] <= fact.seq:
                self._places.popleft()
                page.append(self._live.popleft())
            page.append(fact)
        # A commit that was heard and not yet read may hold the start of the action that emitted these.
        if last is not None and self._heard <= last:
            page += self._live
            self._live.clear()
            self._places.clear()
        return page


class _Distant:
    """Adds the tokens that no driver of this process tells of."""

    def __init__(self, drivers: Drivers, run_id: str, listener: _Listener) -> None:
        self._drivers, self._run_id, self._listener = drivers, run_id, listener
        self._tokens: DistantTokens | None = None
        self._seq: int | None = None
        """Where the last page ended; None until the reader has caught up."""

    async def added(
        self, page: list[facts.Fact | RunEvent], seq: int, is_all: bool
    ) -> list[facts.Fact | RunEvent]:
        before, here_until = self._seq, self._listener.here_until
        if before is None and not is_all:
            return page
        self._seq = seq
        if self._listener.is_here() or here_until > (before or 0):
            self._tokens = None
        if self._listener.is_here() or here_until >= seq or (before == seq and not self._tokens):
            return page
        since = seq if before is None else max(before, here_until)
        return await self._drivers.call(self._read, page, since, before is None, is_all)

    def _read(
        self, page: list[facts.Fact | RunEvent], since: int, is_first: bool, is_all: bool
    ) -> list[facts.Fact | RunEvent]:
        engine = self._drivers.engine
        if is_first and not is_live(engine.store, self._run_id):
            return page
        from hyperchart._runtime.views.tokens import DistantTokens

        self._tokens = self._tokens or DistantTokens(engine, self._run_id, since)
        older = [item for item in page if item.seq is None or item.seq <= since]
        new = [item for item in page if isinstance(item, facts.Fact) and item.seq > since]
        found = self._tokens.among(new, is_all)
        return [*older, *(_unstored(item) if isinstance(item, LiveItem) else item for item in found)]


def _unstored(item: LiveItem) -> RunEvent:
    return RunEvent(seq=None, **structs.asdict(item))


async def pages(
    drivers: Drivers, run_id: str, *, after: int, while_live: bool, distant_tokens: bool = False
) -> AsyncGenerator[list[facts.Fact | RunEvent], None]:
    """The stream untranslated: every fact, and the events that are not stored. No page is empty."""
    reader = _Reader(drivers.engine.store, run_id, after, while_live)
    listener = _Listener(partial(drivers.performs, run_id))
    distant = _Distant(drivers, run_id, listener) if distant_tokens else None
    unsubscribe = drivers.subscribe(run_id, listener.hear)
    delay = _FIRST_POLL_S
    try:
        while True:
            new, is_last = await drivers.call(reader.read)
            if new:
                await drivers.announced()
            page = listener.among(new, None if len(new) == _PAGE else reader.seq)
            if distant:
                page = await distant.added(page, reader.seq, len(new) < _PAGE)
            if page:
                yield page
            if is_last:
                return
            if len(new) < _PAGE:
                delay = _FIRST_POLL_S if page else min(delay * 1.1, _LONGEST_POLL_S)
                await wait_at_most(delay, listener.news)  # That of other processes is only polled for.
                listener.news.clear()
    finally:
        unsubscribe()


class _Reader:
    def __init__(self, store: Store, run_id: str, after: int, while_live: bool) -> None:
        self._store, self._run_id, self._while_live = store, run_id, while_live
        self.seq = after
        self._created_at: int | None = None
        self._end: int | None = None
        """The `seq` of the run's end, 0 if it has none that counts, and None before the first read."""

    def read(self) -> tuple[list[facts.Fact], bool]:
        """The next facts, and whether the stream ends with them."""
        store, run_id = self._store, self._run_id
        # Before reading, so that what a driver wrote just before it let go is not missed.
        at_rest = self._while_live and not is_live(store, run_id)
        if self._end is None:
            turns = store.read(run_id, kinds=(facts.RunEnded, facts.Revised))
            self._end = 0
            self._note([fact for fact in turns if fact.seq <= self.seq])
        new = list(islice(store.read(run_id, after=self.seq), _PAGE))
        if new or self._created_at is None:
            created_at = store.record(run_id).created_at
            if self._created_at not in (None, created_at):
                raise HyperchartError("RUN_NOT_FOUND", f"'{run_id}' was deleted, and another run has its id")
            self._created_at = created_at
        self._note(new)
        self.seq = new[-1].seq if new else self.seq
        return new, len(new) < _PAGE and (at_rest if self._while_live else bool(self._end))

    def _note(self, new: list[facts.Fact]) -> None:
        for fact in new:
            if isinstance(fact, facts.RunEnded):
                self._end = fact.seq
            elif isinstance(fact, facts.Revised) and any(a <= (self._end or 0) <= b for a, b in fact.voided):
                self._end = 0


class _Translator:
    """Gives each fact its event. A result that has a guard is held back until the guard accepts it."""

    def __init__(self, store: Store, run_id: str, after: int) -> None:
        self._store, self._run_id = store, run_id
        self._looks_back_to = after
        """An invocation up to here began before the stream did, or may be opened again by a revision."""
        self._guarded: dict[int, facts.ActionCompleted | None] = {}
        """The invocations that wait for a verdict, with the result once it has come."""

    def events(self, page: list[facts.Fact | RunEvent]) -> list[RunEvent]:
        found = []
        for item in page:
            if isinstance(item, RunEvent):
                found.append(item)
            elif meaning := self._meaning(item):
                path = item.path if isinstance(item, facts.Step) else ""
                found.append(RunEvent(seq=item.seq, type=meaning[0], path=path, at=item.at, data=meaning[1]))
        return found

    def _meaning(self, fact: facts.Fact) -> tuple[EventType, dict[str, Any]] | None:
        if isinstance(fact, facts.Invoked) and fact.guarded:
            self._guarded[fact.seq] = None
        match fact:
            case facts.RunStarted():
                return "run_started", {"chart": fact.pin.document["id"], "args": fact.args}
            case facts.SignalReceived():
                fields = ("name", "output", "key", "id", "who")
                return "signal_received", {name: getattr(fact, name) for name in fields}
            case facts.Invoked(action="user", reuses=None):
                return "gate_opened", {"gate": fact.seq, "prompt": fact.text or ""}
            case facts.OutcomeUnknown():
                return "gate_opened", {"gate": fact.seq, "prompt": gates.crash_prompt(fact.path)}
            case facts.GateOpened():
                return "gate_opened", {
                    "gate": fact.seq,
                    "prompt": fact.question.prompt,
                    "tool": gates.tool_of(fact.question),
                }
            case _ if (answer := gates.answer_in(fact)) and not self._is_reused(fact):
                return "gate_answered", {"gate": answer.gate, "who": answer.who, **_result(answer)}
            case facts.Invoked():
                return "action_started", _attempt(fact)
            case facts.Restarted():
                return "action_started", _attempt(self._invoked(fact.invocation))
            case facts.ActionCompleted() if not self._is_guarded(fact.invocation):
                return "action_finished", _result(fact)
            case facts.ActionCompleted():
                self._guarded[fact.invocation] = fact
            case facts.Validated():
                result = self._guarded.pop(fact.invocation, None)
                if fact.ok:
                    return "action_finished", _result(result or self._judged(fact))
                return "action_failed", _failure("REJECTED", fact.reason or "")
            case facts.Failed():
                return "action_failed", _failure(fact.code, fact.message)
            case facts.DeadlinePassed():
                return "action_failed", _failure("DEADLINE_PASSED", "its deadline passed")
            case facts.RetryScheduled() if fact.cause != "budget":
                return "action_failed", _failure("WILL_RETRY", fact.message) | {"retry_at": fact.until}
            case facts.Revised():
                self._looks_back_to, self._guarded = fact.seq, {}
                return "revised", {
                    "operation": fact.operation,
                    "targets": list(fact.targets),
                    "voided": [list(span) for span in fact.voided],
                }
            case facts.RunEnded():
                return "run_ended", {"status": fact.outcome, "error": msgspec.to_builtins(fact.error)}
        return None

    def _is_guarded(self, invocation: int) -> bool:
        if invocation <= self._looks_back_to:
            return self._invoked(invocation).guarded
        return invocation in self._guarded

    def _is_reused(self, fact: facts.Fact) -> bool:
        return isinstance(fact, facts.ActionCompleted) and self._invoked(fact.invocation).reuses is not None

    def _invoked(self, invocation: int) -> facts.Invoked:
        found = next(self._store.read(self._run_id, after=invocation - 1))
        assert isinstance(found, facts.Invoked)
        return found

    def _judged(self, verdict: facts.Validated) -> facts.ActionCompleted:
        """The latest result before the verdict. An earlier one may have been set aside by a rewind."""
        found = None
        for fact in self._store.read(self._run_id, after=verdict.invocation, kinds=(facts.ActionCompleted,)):
            if fact.seq > verdict.seq:
                break
            if isinstance(fact, facts.ActionCompleted) and fact.invocation == verdict.invocation:
                found = fact
        assert found is not None
        return found


def _attempt(fact: facts.Invoked) -> dict[str, Any]:
    return {"action": fact.action, "visit": fact.visit, "attempt": fact.attempt}


def _result(fact: facts.ActionCompleted | gates.Answer) -> dict[str, Any]:
    return {"event": fact.event, "output": None if fact.output is UNSET else fact.output}


def _failure(code: str, message: str) -> dict[str, Any]:
    return {"code": code, "message": message}
