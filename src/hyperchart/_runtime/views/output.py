"""What a state's attempts printed or said, and how each ended."""

import codecs
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal, TypeAlias

from msgspec import UNSET, Struct, structs

from hyperchart._actions.agents import transcript
from hyperchart._actions.agents.drafts import Follower
from hyperchart._chart.model import IDLE_ACTIONS
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Store
from hyperchart._machine import facts
from hyperchart._program import StatePath
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.paths import unknown_path
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.views.log import is_live
from hyperchart._values import Json

Stream: TypeAlias = Literal["stdout", "stderr", "guard.stdout", "guard.stderr"]
_POLL_S = 0.1
STREAMS: tuple[Stream, ...] = ("stdout", "stderr", "guard.stdout", "guard.stderr")
_BLOCK = 256 * 1024


class Attempt(Struct, kw_only=True):
    path: str
    invocation: int
    visit: int
    attempt: int
    action: str
    task: str | None = None
    """An agent's task, or a gate's prompt."""
    reuses: int | None = None
    cached_from: str | None = None
    """For a hit in the cache: the run that worked the answer out."""
    outcome: Literal["open", "accepted", "rejected", "failed", "cancelled"] = "open"
    event: str | None = None
    output: Json = None
    message: str | None = None
    """Why it was rejected or failed."""


class Printed(Struct, frozen=True):
    stream: Stream
    text: str


Piece: TypeAlias = Printed | dict[str, Json]
"""Some output, or an entry of a transcript."""


class Attempts:
    """The attempts at one state, or at all that do work, that count, oldest first."""

    def __init__(self, store: Store, run_id: str, path: str | None) -> None:
        """A path without keys stands for that state in every item."""
        self._store = store
        self._replay = replay = Replay(store, run_id)
        self._run = replay.initial()
        self._is_all, self._wanted = path is None, path or ""
        self.all: list[Attempt] = []
        self._open: dict[int, Attempt] = {}
        self._take(replay.steps())
        self.paths = list(dict.fromkeys(attempt.path for attempt in self.all))
        """Those that had started at first."""
        if path is not None and not self.paths:
            actions = {node.path for node in replay.program.actions()}
            if StatePath(path).static not in actions:
                raise unknown_path(
                    path, [p for p in self._run.visits if StatePath(p).static in actions], "action"
                )

    def require_started(self) -> None:
        """At one state of one item."""
        if len(self.paths) > 1:
            raise unknown_path(self._wanted, self.paths, "single state")
        if not self.all:
            written = StatePath(self._wanted).static
            if others := [path for path in self._run.visits if StatePath(path).static == written]:
                raise unknown_path(self._wanted, others, "action that has started")
            raise HyperchartError("NOT_STARTED", f"'{self._wanted}' has not started, so it has no output")

    def chosen(self, *, every: bool = False, follow: bool = False) -> Iterator[Attempt]:
        """The latest, or every one. `follow` waits for the first, and goes on to those after it."""
        while follow and not self.all and self.update():
            time.sleep(_POLL_S)
        self.require_started()
        hits = self._store.read(self._replay.run_id, kinds=(facts.CacheHit,))
        sources = {hit.invocation: hit.run for hit in hits if isinstance(hit, facts.CacheHit)}
        for attempt in islice(self.all, 0 if every else len(self.all) - 1, None):  # It may grow meanwhile.
            attempt.cached_from = sources.get(attempt.invocation)
            yield attempt

    def update(self) -> bool:
        """Take in the facts that have come since, and say whether more can come."""
        replay = self._replay
        live = is_live(self._store, replay.run_id)
        self._take(replay.steps())  # They end at a new revision: what follows belongs to another history.
        return live and not any(
            self._store.read(replay.run_id, after=replay.history.seq, kinds=(facts.Revised,))
        )

    def _is_wanted(self, step: facts.Invoked) -> bool:
        if self._is_all:
            return step.action not in IDLE_ACTIONS
        return self._wanted in (step.path, StatePath(step.path).static)

    def _take(self, steps: Iterable[facts.Step]) -> None:
        run = self._run
        with self._replay.folding():
            for step in steps:
                run.apply(step)
                if isinstance(step, facts.Invoked) and self._is_wanted(step):
                    self._open[step.seq] = _attempt(step)
                    self.all.append(self._open[step.seq])
                elif isinstance(step, facts.InvocationFact) and (attempt := self._open.get(step.invocation)):
                    _record(attempt, step)
                    if step.invocation not in run.invocations:
                        del self._open[step.invocation]
                        if attempt.outcome == "open":
                            attempt.outcome = "accepted"
        for seq in [seq for seq in self._open if run.fault or run.ended or seq not in run.invocations]:
            self._open.pop(seq).outcome = "cancelled"


def _attempt(step: facts.Invoked) -> Attempt:
    return Attempt(
        path=step.path,
        invocation=step.seq,
        visit=step.visit,
        attempt=step.attempt,
        action=step.action,
        task=step.text,
        reuses=step.reuses,
    )


def _record(attempt: Attempt, step: facts.InvocationFact) -> None:
    match step:
        case facts.ActionCompleted():
            attempt.event, attempt.output = step.event, None if step.output is UNSET else step.output
        case facts.Validated(ok=False):
            attempt.outcome, attempt.message = "rejected", step.reason
        case facts.Failed():
            attempt.outcome, attempt.message = "failed", step.message
        case facts.DeadlinePassed():
            attempt.outcome, attempt.message = "cancelled", "its deadline passed"


class Reader:
    """Reads an attempt's files, each time from where it left them."""

    def __init__(self, engine: Engine, run_id: str, attempt: Attempt, *, in_pieces: bool) -> None:
        """With `in_pieces`, an agent's text is given as it comes, as a `Follower` gives it."""
        self._files, self._invocation = engine.files(run_id), attempt.reuses or attempt.invocation
        self._follower = Follower() if in_pieces else None
        self._offsets = dict.fromkeys((transcript.FILE_NAME, *STREAMS), 0)
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in STREAMS}

    def read(self, *, last: bool) -> Iterator[Piece]:
        folder, offsets, name = self._files.fetch(self._invocation), self._offsets, transcript.FILE_NAME
        if self._follower:
            yield from self._follower.read(folder)
        else:
            entries, offsets[name] = transcript.read_transcript(folder / name, offsets[name])
            yield from entries
        for stream, decoder in self._decoders.items():
            with suppress(FileNotFoundError), (folder / stream).open("rb") as file:
                file.seek(offsets[stream])
                while block := file.read(_BLOCK):
                    offsets[stream] += len(block)
                    yield Printed(stream, decoder.decode(block))
            # Until then, the start of a character is kept for its rest to come.
            if last and (rest := decoder.decode(b"", final=True)):
                yield Printed(stream, rest)


def pieces(
    engine: Engine,
    run_id: str,
    attempt: Attempt,
    following: Attempts | None = None,
    *,
    in_pieces: bool = False,
) -> Iterator[Piece]:
    """Everything so far; with `following`, also what comes until the attempt ends or the run is put down."""
    reader = Reader(engine, run_id, attempt, in_pieces=in_pieces)
    while True:
        last = not (following is not None and following.update() and attempt.outcome == "open")
        yield from reader.read(last=last)
        if last:
            return
        time.sleep(_POLL_S)


def interleaved(
    engine: Engine, run_id: str, attempts: Attempts, *, every: bool, follow: bool
) -> Iterator[tuple[Attempt, Piece | None]]:
    """The pieces of many attempts as they come, and None at the end of each."""
    latest = {attempt.path: attempt for attempt in attempts.all}
    waiting = [attempt for attempt in attempts.all if every or latest[attempt.path] is attempt]
    seen = len(attempts.all)
    readers: dict[int, tuple[Attempt, Reader]] = {}
    while True:
        goes_on = follow and attempts.update()
        for attempt in (*waiting, *attempts.all[seen:]):
            readers[attempt.invocation] = attempt, Reader(engine, run_id, attempt, in_pieces=True)
        waiting, seen = [], len(attempts.all)
        for attempt, reader in list(readers.values()):
            last = not goes_on or attempt.outcome != "open"
            yield from ((attempt, piece) for piece in reader.read(last=last))
            if last:
                del readers[attempt.invocation]
                yield attempt, None
        if not goes_on:
            return
        time.sleep(_POLL_S)


def transcribed(
    engine: Engine, run_id: str, attempt: Attempt, following: Attempts | None = None
) -> dict[str, Json]:
    """An attempt with all of its pieces, as plain data."""
    entries, texts = [], {stream: list[str]() for stream in STREAMS}
    for piece in pieces(engine, run_id, attempt, following):
        if isinstance(piece, Printed):
            texts[piece.stream].append(piece.text)
        else:
            entries.append(piece)
    printed = {stream.replace(".", "_"): "".join(parts) for stream, parts in texts.items()}
    return {**structs.asdict(attempt), **printed, "transcript": entries}
