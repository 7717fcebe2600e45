"""Which of a journal's steps count, and what its notes add up to."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import TypeVar

from msgspec import structs

from hyperchart._machine import facts, file_history
from hyperchart._machine.reuse import CachedResult
from hyperchart._machine.run_ids import DRY_RUN
from hyperchart._machine.signals import SignalLedger
from hyperchart._program import StatePath
from hyperchart._values import Json

F = TypeVar("F", bound=facts.Fact)
_NOTHING = facts.Usage(model="")
_NO_FACTS: frozenset[int] = frozenset()


def amended(fact: F, items: Mapping[int, dict[str, Json]]) -> F:
    """The fact as it is folded: a spawn may have been given other items since, and so a new limit."""
    return structs.replace(fact, items=items[fact.seq], settings=None) if fact.seq in items else fact


def joined(ranges: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


HEADS = (facts.RunStarted, facts.Revised, facts.Forked, facts.Renamed, facts.Moved)
"""The facts that say which chart a run has, which of its steps count, and where it is."""


def _moved(path: str, folders: Mapping[str, str]) -> str:
    own = PurePath(path)
    for old in (own, *own.parents):
        if str(old) in folders:
            return str(folders[str(old)] / own.relative_to(old))
    return path


class History:
    """Made from a run's first fact and its other `HEADS`; then shown every fact, in order."""

    def __init__(self, started: facts.RunStarted, heads: Iterable[facts.Fact]) -> None:
        self.started = started
        self.run_ids = DRY_RUN
        """Set by whoever knows what the run is called now."""
        self.args = started.args
        """The arguments that count now."""
        self.pin = started.pin
        self.pins = [(started.seq, started.pin)]
        """Every chart that the run has had, with the fact that pinned it."""
        self.revised: facts.Revised | None = None
        """The latest revision."""
        self.kept: dict[int, str] = {}
        self.undecided = _NO_FACTS
        self.carried: dict[int, str] = {}
        self.items: dict[int, dict[str, Json]] = {}
        self.choices: dict[int, tuple[facts.Pick, ...]] = {}
        self._reusable = _NO_FACTS
        self.voided: tuple[tuple[int, int], ...] = ()
        self._lows: tuple[int, ...] = ()
        self.workdir, self.host = started.workdir, started.host
        self._placed_at = 0
        """The latest fact that `workdir` and `host` follow."""
        self.new_folder_at = 0
        """The latest fact that gave the run another working directory, which had only its artifacts."""
        self.later_moves: tuple[facts.Moved, ...] = ()
        """The moves that it follows although they are not among its facts."""
        for head in heads:
            if isinstance(head, facts.Revised):
                self._apply(head)
            elif isinstance(head, facts.Forked | facts.Moved):
                self._place(head)
        self._cached_steps: dict[int, list[facts.Step]] = {}
        self.seq = 0
        self.snapshot_seq = 0
        """The last fact that the run's snapshot is known to cover."""
        self.updated_at = started.at
        self.salt = started.salt
        self.options = started.options
        self.stopped: facts.Stopped | None = None
        self.notified: set[int] = set()
        """The facts that the `notify` command has been told of."""
        self.signals = SignalLedger()
        self.forked_at = 0
        """The latest fact that gave the run a new place. What came before it was another run's news."""
        self.input_tokens = 0
        self.output_tokens = 0
        self.known_cost_usd = 0.0
        self.cache_hits = 0
        self.saved_usd = 0.0
        self.code_changes: tuple[facts.CodeChanged, ...] = ()
        self.file_sets: dict[str, facts.FileSet] = {}
        """By digest."""
        self.files_found: dict[tuple[str, ...], str] = {}
        """By its entries: the digest of the latest set."""
        self.file_versions: file_history.Versions = {}
        self._has_spent = False
        self.uncounted: dict[int, facts.Usage] = {}
        """By `seq`: the requests that lack a price or counts."""
        self.unmeasured: set[int] = set()
        """Of those, the replies with no usage that came under a limit."""

    @property
    def priced(self) -> bool:
        """Whether there have been requests, and each has a known cost."""
        return self._has_spent and all(usage.cost_usd is not None for usage in self.uncounted.values())

    @property
    def decided(self) -> dict[int, str]:
        """Those of `kept` that a person chose to keep."""
        return {seq: each for seq, each in self.kept.items() if seq not in self.undecided}

    @property
    def limited(self) -> bool:
        return self.options.max_tokens is not None or self.options.max_cost_usd is not None

    @property
    def _item_results(self) -> Mapping[int, str]:
        return self.revised.item_results if self.revised else {}

    @property
    def _has_offers(self) -> bool:
        return bool(self._reusable or self._item_results)

    def _apply(self, revision: facts.Revised) -> None:
        self.revised, self.snapshot_seq = revision, 0
        if revision.args is not None:
            self.args = revision.args
        if revision.pin:
            self.pin = revision.pin
            self.pins.append((revision.seq, revision.pin))
        if revision.operation in ("rewind", "fork"):
            self._reusable, self.kept, self.carried, self.items, self.voided = _NO_FACTS, {}, {}, {}, ()
        # Format 1 has no `carried`, and lists those in `kept` after an equals sign.
        carried = {seq: each[1:] for seq, each in revision.kept.items() if each[0] == "="} | revision.carried
        self.kept = {seq: each for seq, each in (self.kept | revision.kept).items() if seq not in carried}
        self.carried = {seq: each for seq, each in self.carried.items() if seq not in revision.kept} | carried
        self.undecided = (
            self.undecided.intersection(self.kept).difference(revision.kept).union(revision.undecided)
        )
        self.items |= revision.items
        if revision.choices is not None:
            self.choices = revision.choices
        self._reusable = self._reusable.union(revision.reusable)
        self.voided = joined((*self.voided, *revision.voided))
        self._lows = tuple(low for low, _ in self.voided)

    def follow(self, move: facts.Moved) -> None:
        self.later_moves += (move,)
        self._move(move)

    def _place(self, fact: facts.Forked | facts.Moved) -> None:
        if fact.seq <= self._placed_at:
            return
        self._placed_at = fact.seq
        if fact.workdir not in (None, self.workdir):
            self.new_folder_at = fact.seq
        if isinstance(fact, facts.Forked):
            self.workdir, self.host = fact.workdir, fact.host
        elif not fact.folders or all(fact.folders != move.folders for move in self.later_moves):
            self._move(fact)

    def _move(self, move: facts.Moved) -> None:
        pin, folders = self.pin, move.folders
        self.workdir, self.host = move.workdir or _moved(self.workdir, folders), move.host
        place = move.chart or facts.ChartPlace(
            directory=_moved(pin.directory, folders),
            file=pin.file and _moved(pin.file, folders),
            variable=pin.variable,
        )
        self.pin = structs.replace(pin, **structs.asdict(place))

    def revise(self, written: Iterable[facts.Fact], steps: Iterable[facts.Step]) -> None:
        """Take in a new retry, redo or edit without reading the journal again. `steps` counted before it."""
        for fact in written:
            self.counts(fact)
            if isinstance(fact, facts.Revised):
                self._apply(fact)
        for step in steps if self._has_offers else ():
            self._track_cached(step)

    def is_void(self, seq: int) -> bool:
        index = bisect_right(self._lows, seq)
        return bool(index) and seq <= self.voided[index - 1][1]

    def counts(self, fact: facts.Fact) -> bool:
        """Take in the next fact, and say whether it is a step to fold."""
        self.seq, self.updated_at = fact.seq, fact.at
        if not isinstance(fact, facts.Step):
            self._note(fact)
            return False
        if getattr(fact, "seen", None):
            self.take_in_files(fact)  # type: ignore[arg-type]
        if self.signals.kept and (signal := getattr(fact, "signal", None)):
            self.signals.take(signal, fact.seq)
        void = bool(self._lows) and self.is_void(fact.seq)
        if self._lows and self._has_offers:
            self._track_cached(fact)
        return not void

    def take_in_files(self, fact: facts.Result | facts.FilesChanged) -> None:
        file_history.take_in(fact, self.file_sets, self.files_found, self.file_versions)

    def reach_at(self, seq: int) -> dict[str, dict[str, str]]:
        """The code that the run had just before that fact."""
        since, pin = next(entry for entry in reversed(self.pins) if entry[0] < seq)
        changes = (change.reach for change in self.code_changes if since < change.seq < seq)
        return {key: names for each in (pin.reach or {}, *changes) for key, names in each.items()}

    def _note(self, fact: facts.Fact) -> None:
        match fact:
            case facts.Spent(usage=usage):
                self._count(fact.seq, usage)
                if (
                    usage.unmeasured
                    and self.limited
                    and (self.options.max_tokens is not None or usage.cost_usd is None)
                ):
                    self.unmeasured.add(fact.seq)
            case facts.CacheHit():
                self.cache_hits += 1
                self.saved_usd += fact.saved_usd
            case facts.CodeChanged():
                self.code_changes += (fact,)
            case facts.FilesChanged():
                self.take_in_files(fact)
            case facts.Stopped():
                self.stopped = fact
            case facts.Resumed():
                self.stopped = None
            case facts.Configured():
                self.options = fact.options
                for seq, usage in fact.recounted.items():
                    self._count(seq, usage)
            case facts.Forked():
                self._place(fact)
                self.salt, self.notified, self.forked_at = fact.salt, set(), fact.seq
            case facts.Moved():
                self._place(fact)
            case facts.Revised() if self._cached_steps:
                self._withdraw(fact)
            case facts.SignalReceived():
                self.signals.receive(fact)
            case facts.Notified():
                self.notified.add(fact.about)

    def _count(self, seq: int, usage: facts.Usage) -> None:
        before = self.uncounted.pop(seq, _NOTHING)
        self.input_tokens += usage.input_tokens - before.input_tokens
        self.output_tokens += usage.output_tokens - before.output_tokens
        self.known_cost_usd += (usage.cost_usd or 0) - (before.cost_usd or 0)
        self._has_spent = True
        if usage.unmeasured or usage.cost_usd is None:
            self.uncounted[seq] = usage
        if not usage.unmeasured:
            self.unmeasured.discard(seq)

    def _withdraw(self, revision: facts.Revised) -> None:
        """A target really runs, even if an earlier revision left a result for it."""
        inside = tuple(f"{target}{mark}" for target in revision.targets for mark in ".#")
        fresh = {*revision.reusable, *revision.item_results}
        for seq, steps in list(self._cached_steps.items()):
            if seq not in fresh and f"{steps[0].path}.".startswith(inside):
                del self._cached_steps[seq]

    def _track_cached(self, step: facts.Step) -> None:
        if isinstance(step, facts.Invoked):
            if step.seq in self._reusable or step.seq in self._item_results:
                self._cached_steps[step.seq] = [step]
            self._cached_steps.pop(step.reuses or 0, None)
        elif (
            isinstance(step, facts.ActionCompleted | facts.Validated)
            and step.invocation in self._cached_steps
        ):
            self._cached_steps[step.invocation].append(step)

    def cached_results(self) -> tuple[CachedResult, ...]:
        """The results that were set aside, may be used again and have not been."""
        cached_results = []
        # A target must really run, so it gets no other item's result either.
        targets = self.revised.targets if self.revised and self._cached_steps else ()
        named = tuple({f"{StatePath(target).static}." for target in targets})
        for invoked, claim, *verdicts in self._cached_steps.values():
            verdict = verdicts[-1] if verdicts else None
            assert isinstance(invoked, facts.Invoked) and isinstance(claim, facts.ActionCompleted)
            result = CachedResult(invoked, claim, verdict if isinstance(verdict, facts.Validated) else None)
            if item := self._item_results.get(invoked.seq):
                cached_results.append(result._replace(item=item))
            if invoked.seq in self._reusable:
                movable = not f"{StatePath(invoked.path).static}.".startswith(named)
                cached_results.append(result._replace(movable=movable))
        return tuple(cached_results)

    def limit_reached(self) -> str | None:
        """Which limit of the run its spend has reached, or may have for all that is known, in words."""
        if not self.limited:
            return None
        options, tokens = self.options, self.input_tokens + self.output_tokens
        if options.max_tokens is not None and tokens >= options.max_tokens:
            return (
                f"it has used {tokens:,} tokens of {options.max_tokens:,}; resume with a higher --max-tokens"
            )
        if options.max_cost_usd is not None and self.known_cost_usd >= options.max_cost_usd:
            spent = f"${self.known_cost_usd:.4f} of ${options.max_cost_usd:g}"
            return f"it has spent {spent}; resume with a higher --max-cost"
        if self.unmeasured:
            model = json.dumps(self.uncounted[min(self.unmeasured)].model)
            return (
                f"a reply of {model} came with no usage, so the limit cannot be kept; set the input and "
                f"output tokens that such a reply counts for under [assumed_usage.{model}] in "
                "hyperchart.toml, then resume"
            )
        for usage in self.uncounted.values() if options.max_cost_usd is not None else ():
            if usage.cost_usd is None and (usage.input_tokens or usage.output_tokens):
                model = json.dumps(usage.model)
                return (
                    f"the price of {model}, which answered, is unknown, so --max-cost cannot be kept; "
                    f"set input and output under [prices.{model}] in hyperchart.toml, then resume"
                )
        return None
