"""A run's side of the cache: which requests may be answered from it, and which results go into it.

1. The unit is a visit. Only its first attempt is looked up, and the result that is accepted in the end is
   stored under that attempt's key. So no request with a guard's feedback in it gets another's answer.
2. A hit, its result and its verdict are journaled together, and the run never needs the entry again.
3. A result is stored once the journal has it as accepted, and not if a person steered or answered the agent.
4. A run never gets back an answer that it worked out itself, and a later visit none that the run has had,
   unless a revision set that aside. Otherwise a loop would never end.
5. Nor is it stored if its Python is no longer what its key says: a module that a function imports when it is
   called may have been edited first.
6. All that this keeps can be read from the journal again. Failing to store an entry does not stop a run.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import structs

from hyperchart._actions import reached
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult, CacheEntry, CacheQuery, Perform, Validate, Verdict
from hyperchart._machine.frames import ActionFrame, Instance
from hyperchart._program import Node
from hyperchart._runtime.run.cache_keys import STEM, Stems, earlier_artifacts
from hyperchart._runtime.run.file_edits import FileWatch
from hyperchart._runtime.run.leased_run import LeasedRun

W = TypeVar("W", bound=Perform | Validate)

_HITS_PER_WRITE = 20_000
"""When an entry was last used matters only to `prune`, so that is written seldom."""


class _Accepted(NamedTuple):
    node: Node
    attempts: list[facts.CacheMiss]
    claim: ActionResult
    guard_artifacts: dict[str, facts.ArtifactRef]


class RunCache:
    def __init__(self, leased: LeasedRun, files: FileWatch) -> None:
        self._files = files
        self._leased, self._stems = leased, Stems(leased)
        self._hit: defaultdict[str, set[str]] = defaultdict(set)
        self._missed: defaultdict[str, set[str]] = defaultdict(set)
        """The keys of this run's hits and of its own answers, by stem."""
        self._redone: dict[str, int] = {}
        """By path: the latest redo that named it."""
        self._answered: dict[tuple[str, int], int] = {}
        """By path and visit: the latest note, even of work that was set aside."""
        self._attempts: dict[str, list[facts.CacheMiss]] = {}
        """By path: those of the visit that is not yet accepted."""
        self._judged: set[int] = set()
        """The invocations whose guard is the one in their key."""
        self._spent: defaultdict[int, float] = defaultdict(float)
        self._steered: set[int] = set()
        self._accepted: list[_Accepted] = []
        """Not yet committed."""
        self._entries: list[tuple[Node, CacheEntry]] = []
        self._recent: set[str] = set()
        """The keys of recent hits."""
        self._used: set[str] = set()
        """The keys of the hits whose use is now to be written."""
        self._writer: asyncio.Task[None] | None = None

    def recall(self) -> None:
        """Read what earlier drivers knew."""
        leased = self._leased
        kinds = (facts.CacheHit, facts.CacheMiss, facts.Revised, facts.Spent, facts.Steered)
        for fact in leased.engine.store.read(leased.run_id, kinds=kinds):
            if isinstance(fact, facts.Revised) and fact.operation == "redo":
                self._redone.update(dict.fromkeys(fact.targets, fact.seq))
            elif isinstance(fact, facts.CacheHit | facts.CacheMiss):
                self._answered[fact.path, fact.visit] = fact.seq
                if not leased.history.is_void(fact.invocation):
                    self._remember(fact)
            else:
                self._count(fact)

    def prepare(self, work: W) -> W:
        """The work of a state with `cache`, just before it is carried out."""
        frame = self._leased.run.invocations.get(work.invocation)
        if frame is None or (known := self._stems.of(frame, work)) is None:
            return work
        stem, guard = known
        if not isinstance(work, Perform):
            if (attempts := self._attempts.get(work.path)) and attempts[-1].key.startswith(stem):
                self._judged.add(work.invocation)
            return work
        if work.answered and work.node.state.action.kind == "agent":
            return work
        look_up = (
            work.attempt == 1 and not self._leased.history.options.no_cache and not self._is_redone(work)
        )
        had = tuple(self._missed.get(stem, ()))
        if stem in self._hit and _comes_again(frame, work):
            had += tuple(self._hit[stem])
        earlier = earlier_artifacts(
            self._leased.run, frame, work.request, guard, self._leased.history.workdir
        )
        guard = guard and structs.replace(guard, args={}, needs=())
        return structs.replace(work, cache=CacheQuery(stem, guard, look_up, had, earlier))

    def _is_redone(self, work: Perform) -> bool:
        """Whether a redo named the state, or one around it, and this visit has not run since."""
        if not self._redone:
            return False
        path = work.path
        around = (path, *(path[:index] for index, mark in enumerate(path) if mark in ".#"))
        return max(self._redone.get(each, 0) for each in around) > self._answered.get((path, work.visit), 0)

    def finish(self, invocation: int, outcome: ActionResult | Verdict, now: int) -> None:
        """Give the machine a result or a verdict, with what the journal must say of the cache."""
        leased = self._leased
        frame = leased.run.invocations.get(invocation)
        if frame is None or frame.invoked is None or leased.run.fault:
            return
        invoked = frame.invoked
        if isinstance(outcome, Verdict):
            if outcome.ok and invocation in self._judged and (claim := frame.claim):
                self._accept(
                    frame, ActionResult(claim.event, claim.output, claim.artifacts), outcome.artifacts
                )
            self._judged.discard(invocation)
        elif (cache := outcome.cache) and cache.run is not None:
            self._note(facts.CacheHit, invoked, key=cache.key, run=cache.run, saved_usd=cache.saved_usd)
            self._recent.add(cache.key)
            if invoked.guarded:
                self._files.finish(invocation, outcome, now)
                outcome = Verdict(True, None, cache.guard_artifacts, outcome.commit)
        elif cache:
            earlier = self._attempts.get(frame.path, []) if invoked.attempt > 1 else []
            if len(earlier) == invoked.attempt - 1 and all(
                (each.visit, each.basis) == (invoked.visit, cache.basis) for each in earlier
            ):
                self._attempts[frame.path] = earlier
                self._note(
                    facts.CacheMiss, invoked, key=earlier[0].key if earlier else cache.key, basis=cache.basis
                )
                if not invoked.guarded:
                    self._accept(frame, outcome, {})
        self._files.finish(invocation, outcome, now)

    def _note(
        self, kind: type[facts.CacheHit | facts.CacheMiss], of: facts.Invoked, **fields: object
    ) -> None:
        self._remember(self._leased.note(kind, path=of.path, invocation=of.seq, visit=of.visit, **fields))

    def _remember(self, note: facts.CacheHit | facts.CacheMiss) -> None:
        (self._hit if isinstance(note, facts.CacheHit) else self._missed)[note.key[:STEM]].add(note.key)
        if isinstance(note, facts.CacheMiss):
            earlier = self._attempts.get(note.path, ())
            self._attempts[note.path] = [*(each for each in earlier if each.visit == note.visit), note]

    def _accept(self, frame: ActionFrame, claim: ActionResult, made: dict[str, facts.ArtifactRef]) -> None:
        attempts = self._attempts.pop(frame.path, None)
        is_noted = attempts and frame.invoked and attempts[-1].invocation == frame.invoked.seq
        if attempts and is_noted and claim.event in frame.node.routes:
            self._accepted.append(_Accepted(frame.node, attempts, claim, made))

    def _count(self, fact: facts.Fact) -> None:
        if type(fact) is facts.Spent:
            self._spent[fact.invocation] += fact.usage.cost_usd or 0
        elif type(fact) is facts.Steered:
            self._steered.add(fact.invocation)

    def saw(self, committed: Sequence[facts.Fact]) -> None:
        for fact in committed:
            self._count(fact)
        accepted, self._accepted = self._accepted, []
        for node, attempts, claim, made in accepted:
            invocations = [each.invocation for each in attempts]
            if self._steered.isdisjoint(invocations):
                entry = CacheEntry(
                    key=attempts[0].key,
                    run=self._leased.run_id,
                    created_at=attempts[-1].at,
                    event=claim.event,
                    output=claim.output,
                    artifacts=claim.artifacts,
                    guard_artifacts=made,
                    cost_usd=sum(self._spent.pop(each, 0) for each in invocations),
                )
                self._entries.append((node, entry))
        if len(self._recent) >= _HITS_PER_WRITE:
            self._used, self._recent = self._used | self._recent, set()
        if self._entries or self._used:
            self._start_writing()

    async def flush(self) -> None:
        """Before the run is let go, so that the next one finds all that this one has worked out."""
        self._used, self._recent = self._used | self._recent, set()
        if self._entries or self._used:
            self._start_writing()
        if self._writer:
            await asyncio.shield(self._writer)

    def _start_writing(self) -> None:
        self._writer = self._writer or asyncio.create_task(self._write())

    async def _write(self) -> None:
        run_id = self._leased.run_id
        try:
            while self._entries or self._used:
                entries, used, self._entries, self._used = self._entries, self._used, [], set()
                await asyncio.to_thread(self._store, entries, used)
        except (HyperchartError, OSError) as error:
            logging.getLogger("hyperchart").warning("some results of '%s' were not cached: %s", run_id, error)
        finally:
            self._writer = None

    def _store(self, entries: list[tuple[Node, CacheEntry]], used: set[str]) -> None:
        leased, nodes = self._leased, {node for node, _ in entries}
        pin = leased.running_pin
        if pin.reach and not leased.lease.on_cluster:
            now = reached.reach_of(nodes, Path(pin.directory), pin.root, pin.file)
            nodes = {node for node in nodes if not reached.changes(pin.reach, now, reached.keys_of(node))}
        sound = [entry for node, entry in entries if node in nodes]
        leased.engine.cache.add(sound, used, leased.engine.files(leased.run_id))


def _comes_again(frame: ActionFrame, work: Perform) -> bool:
    """Whether a loop has led here: to the state, or to a map around it, whose items may have new keys."""
    return work.visit > 1 or any(
        scope.parallel.visit > 1 for scope in frame.scope.outward() if isinstance(scope, Instance)
    )
