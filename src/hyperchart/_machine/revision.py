"""Working out a `Revised` fact: which steps a cut or an edit sets aside."""

from collections.abc import Collection

from hyperchart._machine import facts, sieve
from hyperchart._machine.projection import Projection
from hyperchart._machine.targets import fatal_steps
from hyperchart._program import Program


class Draft:
    """A history on its way to being revised. Each method sets more steps aside, and none brings one back."""

    def __init__(self, before: sieve.Trace) -> None:
        self.before = before
        self.program = before.program
        self.steps = before.steps
        """The steps that still count."""
        self.targets: set[int] = set()
        """The steps set aside on purpose."""
        self.restarted: set[int] = set()
        """Invocations set aside only so that unfinished work begins anew."""
        self.dropped: set[int] = set()
        """All that are set aside."""
        self.kept: dict[int, str] = {}
        self._run: Projection | None = None

    def cut(self, targets: Collection[int], *, hold: bool = True) -> None:
        self.targets.update(targets)
        self._sift(targets, hold=hold)
        if hold:
            self._revive()

    def _revive(self) -> None:
        """A failure that ended the run would end it again before any target could start."""
        if self._run and self._run.fault and self.steps:
            fatal = fatal_steps(self.before, self.steps[-1])
            self.restarted.update(fatal)
            self._sift(fatal, hold=False)

    def _sift(self, targets: Collection[int], *, hold: bool) -> None:
        pairs = zip(self.before.steps, self.before.frames, strict=True)
        left = (pair for pair in pairs if pair[0].seq not in self.dropped)
        self._run, dropped = sieve.cut(self.program, self.before.args, left, set(targets), hold=hold)
        self.dropped |= dropped
        self.steps = [step for step in self.steps if step.seq not in dropped]

    def trace(self) -> sieve.Trace:
        """The history as it stands."""
        return sieve.Trace(self.program, self.before.args, self.steps) if self.dropped else self.before

    def adopt(self, program: Program, comparison: sieve.Comparison, *, redo_stale: bool) -> None:
        """Go on under another chart. Stale work is run again, or else counts as equal from now on."""
        self.program = program
        self.restarted |= comparison.superseded
        stale = comparison.fingerprints.keys() | comparison.excused if redo_stale else set()
        self.targets |= stale
        self._sift(stale | comparison.superseded, hold=bool(stale))
        if stale:
            self._revive()
        marked = {seq: now for seq, now in comparison.fingerprints.items() if seq in comparison.marks}
        kept = marked | comparison.carried
        self.kept = {seq: now for seq, now in kept.items() if seq not in self.dropped}

    def finish(self, *, afresh: bool = False) -> Projection:
        """The projection to go on from. With `afresh`, no open invocation is carried over."""
        if self._run is None:
            self._sift((), hold=False)
        assert self._run is not None
        if reopened := sieve.reopened(self._run, () if afresh else sieve.resumable(self.before.run)):
            self.restarted |= reopened
            self._sift(reopened, hold=False)
        return self._run

    def voided(self) -> list[tuple[int, int]]:
        """As ranges, which run on over notes and over steps that were void already."""
        ranges: list[tuple[int, int]] = []
        open_range = False
        for step in self.before.steps:
            if step.seq not in self.dropped:
                open_range = False
            elif open_range:
                ranges[-1] = ranges[-1][0], step.seq
            else:
                ranges.append((step.seq, step.seq))
                open_range = True
        return ranges + [(seq, seq) for seq in self.before.ends]

    def artifacts(self) -> tuple[dict[str, facts.Pinned], dict[str, facts.Pinned]]:
        """By path, the latest pin among the steps that count, and the latest among those set aside."""
        kept: dict[str, facts.Pinned] = {}
        voided: dict[str, facts.Pinned] = {}
        for step in self.before.steps:
            if isinstance(step, facts.Claimed | facts.Judged):
                for pinned in step.artifacts.values():
                    (voided if step.seq in self.dropped else kept)[pinned.path] = pinned
        return kept, voided
