"""Working out a `Revised` fact: which steps a cut or an edit sets aside."""

from collections.abc import Collection, Iterator, Mapping

from hyperchart._machine import facts
from hyperchart._machine.decisions import Types
from hyperchart._machine.frames import Frame, Instance, ParallelFrame
from hyperchart._machine.history import amended
from hyperchart._machine.revision.compatibility import Comparison
from hyperchart._machine.revision.new_arguments import compare_arguments
from hyperchart._machine.revision.past_choices import relied_on
from hyperchart._machine.revision.replay import (
    Trace,
    reopened_invocations,
    replay_without,
    resumable_invocations,
)
from hyperchart._machine.revision.targets import fatal_steps, needs_mending
from hyperchart._machine.state import Picks, RunState
from hyperchart._program import Program
from hyperchart._values import Json, encode


class RevisionBuilder:
    """A history on its way to being revised. Each method sets more steps aside, and none brings one back."""

    def __init__(self, before: Trace) -> None:
        self.before = before
        self.program = before.program
        self.args = before.args
        self.steps = before.steps
        """The steps that still count."""
        self.targets: set[int] = set()
        """The steps set aside on purpose."""
        self.restarted: set[int] = set()
        """Invocations set aside only so that unfinished work begins anew."""
        self.dropped: set[int] = set()
        """All that are set aside."""
        self.kept: dict[int, str] = {}
        self.carried: dict[int, str] = {}
        self.items: dict[int, dict[str, Json]] = {}
        """The spawns that go on with other items."""
        self.picks: Picks = before.picks
        self.continued: set[int] = set()
        """Invocations that go on as they are, once their failure is set aside."""
        self._run: RunState | None = None

    def cut(self, targets: Collection[int], *, hold: bool = True) -> None:
        self.targets.update(targets)
        self._replay_without(targets, hold=hold)
        if hold:
            self._revive()

    def _revive(self) -> None:
        """A failure that ended the run would end it again before any target could start."""
        if self._run and self._run.fault and self.steps and not needs_mending(self._run):
            fatal = fatal_steps(self.before, self.steps[-1])
            self.restarted.update(fatal)
            self._replay_without(fatal, hold=False)

    def _replay_without(self, targets: Collection[int], *, hold: bool) -> None:
        self._run, dropped = self._try_without(targets, hold=hold)
        self.dropped |= dropped
        self.steps = [step for step in self.steps if step.seq not in self.dropped]

    def _try_without(self, targets: Collection[int], *, hold: bool) -> tuple[RunState, set[int]]:
        run = RunState(self.program, self.args, self.picks, self.before.ids)
        return run, replay_without(run, self._left(), set(targets), hold=hold)

    def _left(self) -> Iterator[tuple[facts.Step, Frame]]:
        """The steps that still count, each with the frame that it first belonged to."""
        pairs = zip(self.before.steps, self.before.frames, strict=True)
        return ((amended(step, self.items), old) for step, old in pairs if step.seq not in self.dropped)

    def trace(self) -> Trace:
        """The history as it stands."""
        if not self.dropped and self.args is self.before.args:
            return self.before
        steps = (step for step, _ in self._left())
        return Trace(self.program, self.args, steps, self.picks, self.before.ids)

    def change_arguments(self, args: dict[str, Json], types: Types) -> None:
        """Go on with these. What read a changed value is run again."""
        comparison = compare_arguments(self.trace(), args, types)
        self.args = args
        self.adopt(self.program, comparison, redo_stale=True)
        # A map that goes on works out its `concurrency` anew, as any whose spawn is amended does.
        assert self._run is not None
        for frame in self._run.frames.values():
            if isinstance(frame, ParallelFrame) and frame.spawned and frame.node.settings:
                self.items[frame.spawned] = {each.key: each.item for each in frame.instances()}
        if self.items:
            self._replay_without((), hold=False)

    def adopt(self, program: Program, comparison: Comparison, *, redo_stale: bool) -> None:
        """Go on under another chart. Stale work is run again, or else counts as equal from now on."""
        lost = self._after_skipped(comparison) if redo_stale else set()
        self.program, self.picks = program, comparison.picks
        self.dropped |= comparison.outdated
        self.restarted |= comparison.superseded
        stale = comparison.fingerprints.keys() | comparison.excused if redo_stale else set()
        resized = comparison.resized if redo_stale else {}
        stale -= resized.keys()  # The workers that remain have the same history as before.
        cut = stale
        if redo_stale and comparison.spawns and _worktrees(program) == _worktrees(self.before.program):
            lost |= self._change_items(comparison.spawns, stale)
            cut = {
                seq for seq in stale if seq not in self.items or seq not in comparison.spawns or seq in lost
            }
        self.targets |= cut
        self._replay_without(lost | cut | comparison.superseded, hold=bool(stale))
        if stale:
            self._revive()
        if self.picks:
            steps = (step for step, _ in self._left())
            self.picks = relied_on(RunState(program, self.args, ids=self.before.ids), steps, self.picks)
            self._replay_without((), hold=False)
        self.items = {seq: items for seq, items in self.items.items() if seq not in self.dropped}
        noted = comparison.marks.keys() | self.items.keys()
        self.carried = {
            seq: now for seq, now in (comparison.carried | resized).items() if seq not in self.dropped
        }
        kept = noted - self.dropped - self.carried.keys()
        self.kept = {seq: now for seq, now in comparison.fingerprints.items() if seq in kept}

    def _after_skipped(self, comparison: Comparison) -> set[int]:
        """What followed an action that is skipped now. It may still fit, but saw what that action did."""
        marks = comparison.marks
        invoked = (step.seq for step in self.steps if isinstance(step, facts.Invoked))
        if not (skipped := {seq for seq in invoked if seq in marks and marks[seq].fit == "skipped"}):
            return set()
        return self._try_without(skipped, hold=False)[1]

    def _change_items(self, spawns: Mapping[int, facts.Spawned], stale: set[int]) -> set[int]:
        """Let each map whose items were edited keep its equal ones, and give the steps that are lost.

        That is all that would fall with the stale steps, but for the equal instances and for the actors
        that are still there, which keep as much of their history as stays equal.
        """
        run, lost = self._try_without(stale, hold=True)
        spared: set[Frame] = set()
        for step, old in self._left():
            if (new := spawns.get(step.seq)) and isinstance(old, ParallelFrame) and _is_next(new, run):
                self.items[step.seq] = new.items
                lost.discard(step.seq)
                spared.update(each for each in old.instances() if _is_among(each, new.items))
            elif isinstance(step, facts.ActorCreated) and step.seq not in lost:
                spared.add(old)
            elif step.seq in lost and not spared.isdisjoint(old.lineage()):
                lost.discard(step.seq)
        return lost

    def finish(self, *, afresh: bool = False) -> RunState:
        """The projection to go on from. With `afresh`, no open invocation is carried over."""
        if self._run is None:
            self._replay_without((), hold=False)
        assert self._run is not None
        still_open = () if afresh else resumable_invocations(self.before.run) | self.continued
        if reopened := reopened_invocations(self._run, still_open):
            self.restarted |= reopened
            self._replay_without(reopened, hold=False)
        return self._run

    def picks_in_place_of(self, earlier: Picks) -> dict[int, tuple[facts.Pick, ...]] | None:
        """For `Revised.choices`: None if the earlier ones stand."""
        return None if self.picks == earlier else {seq: tuple(each) for seq, each in self.picks.items()}

    def item_changes(self) -> tuple[list[str], list[str]]:
        """Of the maps that go on with other items: the paths of the new ones, and of those that are gone."""
        added: list[str] = []
        removed: list[str] = []
        for step, old in zip(self.before.steps, self.before.frames, strict=True) if self.items else ():
            if isinstance(old, ParallelFrame) and (items := self.items.get(step.seq)) is not None:
                added += (f"{step.path}#{key}" for key in items if key not in old.branches)
                removed += (each.path for each in old.instances() if each.key not in items)
        return added, removed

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


def _worktrees(program: Program) -> set[str]:
    return {path for path, node in program.nodes.items() if node.worktree}


def _is_next(spawn: facts.Spawned, run: RunState) -> bool:
    """Whether the run has got as far as this spawn, which therefore follows nothing that was cut."""
    return spawn.path in run.frames and run.visits.get(spawn.path, 0) + 1 == spawn.visit


def _is_among(instance: Instance, items: dict[str, Json]) -> bool:
    # Encoded, since Python holds 1 and True to be equal.
    return instance.key in items and encode(items[instance.key]) == encode(instance.item)
