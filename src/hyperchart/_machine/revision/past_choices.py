"""A run's past choices under an edited chart.

Each is worked out again. A `Chosen` that the edited chart would make too stays as it is, and any other is set
aside. Where the edited chart has a choice that no step stands for, as when a condition was added, its answer
is a *pick*. The revision stores the picks, so that a replay still reads no condition.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.choices import LoopGuard, decide
from hyperchart._machine.frames import Actor, ChoiceFrame, CompoundFrame, Frame, ParallelFrame
from hyperchart._machine.revision.replay import Trace
from hyperchart._machine.state import START, Picks, ReplayMismatch, RunState


class PastChoices:
    """Makes the choices of a run state into which an old history is being folded."""

    def __init__(self, run: RunState, trace: Trace) -> None:
        self.picks: dict[int, list[facts.Pick]] = {}
        self.outdated: set[int] = set()
        """The `Chosen` steps that do not stay."""
        self._run, self._waits, self._onward = run, trace.waits, _onward(trace.steps)
        self._causes: dict[ChoiceFrame, int] = {}
        """The step after which each open choice can be made."""
        self._latest = START
        """The last step that was folded."""
        self._unseen: deque[ChoiceFrame] = deque()
        self._picked: dict[str, str] = {}
        """By path: the targets of the choice states that were picked for since the last other step."""
        self._loops = LoopGuard()
        self._note_new(START)

    def after(self, step: facts.Step) -> None:
        """Call it when a step other than a `Chosen` has been folded."""
        if isinstance(step, facts.Invoked) and self._loops.seen:
            self._loops = LoopGuard()
        self._picked.clear()
        for choice in self._unseen:  # They waited for this step.
            self._causes[choice] = step.seq
        self._latest = step.seq
        self._note_new(step.seq)

    def before(self, step: facts.Step) -> None:
        """Pick wherever the history has no choice to come, unless this step validates what is read."""
        if not self._unseen or isinstance(step, facts.Converted):
            return
        validated = self._run.frames.get(step.path) if isinstance(step, facts.Bound) else None
        later = []
        while self._unseen:
            choice = self._unseen.popleft()
            if not self._run.is_active(choice) or self._is_awaited(choice, step):
                continue
            if validated and validated in choice.lineage():
                later.append(choice)
            else:
                self._pick(choice, self._decide(choice).entry)
        self._unseen += later

    def fold(self, step: facts.Chosen, *, astray: bool) -> None:
        """Go on as the edited chart does. Raises `ReplayMismatch` if that is by another route.

        `astray` says that earlier steps did not fit, so a choice that is not there may be one not reached.
        """
        choice, node = self._run.frames.get(step.path), self._run.program.node_at(step.path)
        route = [edge for edge in node.exits if edge.label == step.label] if node else []
        self.outdated.add(step.seq)
        if isinstance(choice, ChoiceFrame) and choice.label == step.label:
            now = self._decide(choice)
            if now.entry == choice.entry_of(step):
                self._run.apply(step)
                self.outdated.remove(step.seq)
                self._latest = step.seq
                self._note_new(step.seq)
            else:
                self._pick(choice, now.entry)
                self.before(step)
                self._require_same_route(step, now.target)
        elif astray:
            raise ReplayMismatch("skipped", "the chart does not get to this choice")
        elif len(route) == 1 and route[0].field != "choices":
            self._require_same_route(step, route[0].transition.target)

    def _require_same_route(self, step: facts.Chosen, target: str) -> None:
        """It is the same also if choice states on its way have come or gone."""
        beside = _beside(step)
        then, now = [step], [target]
        while (following := self._onward.get(then[-1].seq)) is not None:
            then.append(following)
        while beside + now[-1] in self._picked:
            now.append(self._picked.pop(beside + now[-1]))
        if {each.target for each in then}.isdisjoint(now):
            raise ReplayMismatch("skipped", f"it chose '{step.target}', and leads to '{target}' now")

    def _note_new(self, cause: int) -> None:
        new = list(takewhile(lambda choice: choice not in self._causes, reversed(self._run.choosing)))
        self._causes.update(dict.fromkeys(new, cause))
        self._unseen += reversed(new)

    def _is_awaited(self, choice: ChoiceFrame, step: facts.Step) -> bool:
        """Whether the history too had this choice open when it came to this step."""
        waits = self._waits.get((choice.path, choice.label), [])
        index = bisect_left(waits, float(step.seq), key=lambda wait: wait.until)
        return index < len(waits) and waits[index].since < step.seq

    def _decide(self, choice: ChoiceFrame) -> facts.Chosen:
        try:
            return decide(self._run, choice, 0, 0)
        except HyperchartError as error:
            raise ReplayMismatch("broken", error.message) from None

    def _pick(self, choice: ChoiceFrame, entry: int) -> None:
        run, cause, pick = self._run, self._causes[choice], facts.Pick(path=choice.path, entry=entry)
        try:
            self._loops.count(choice)
            run.pick(pick)
        except HyperchartError as error:
            run.fail(error.code, choice.path, error.message)
        if fault := run.fault:
            run.fault = None
            raise ReplayMismatch("broken", fault.message)
        if choice.left is None:
            self._picked[choice.path] = choice.route[entry].transition.target
        self.picks.setdefault(cause, []).append(pick)
        # What comes after a join needs the other branches' steps as well.
        joined = any(isinstance(each, ParallelFrame) and not each.unfinished for each in choice.lineage())
        self._note_new(self._latest if joined else cause)


def _beside(step: facts.Step) -> str:
    """How the paths of its state's siblings begin."""
    return step.path[: step.path.rfind(".") + 1]


def _onward(steps: Sequence[facts.Step]) -> dict[int, facts.Chosen]:
    """By the `seq` of each choice that led to a choice state: what was chosen there."""
    found: dict[int, facts.Chosen] = {}
    ahead: dict[str, facts.Chosen] = {}
    for step in reversed(steps):
        if isinstance(step, facts.Chosen):
            if following := ahead.get(_beside(step) + step.target):
                found[step.seq] = following
            if step.label == "choices":
                ahead[step.path] = step
    return found


def relied_on(run: RunState, steps: Iterable[facts.Step], picks: Picks) -> dict[int, tuple[facts.Pick, ...]]:
    """The picks that some step follows from. The others are better left to be made as facts, like any choice.

    `run` is a new state without picks, which the steps are folded into.
    """
    made: list[tuple[int, facts.Pick]] = []
    needed: set[int] = set()
    inside: defaultdict[Frame, dict[Frame, list[int]]] = defaultdict(dict)
    """For each frame and each of its children: the picks at or inside it, by their place in `made`."""

    def pick_after(seq: int) -> None:
        for pick in picks.get(seq, ()):
            if isinstance(choice := run.frames.get(pick.path), ChoiceFrame):
                if isinstance(choice.parent, ParallelFrame):  # A region begins again.
                    needed.add(len(made))
                for child, around in pairwise(choice.lineage()):
                    inside[around].setdefault(child, []).append(len(made))
                made.append((seq, pick))
                run.pick(pick)

    pick_after(START)
    for step in steps:
        frame = run.frames.get(step.path)
        ends_actor = isinstance(step, facts.ActorClosed | facts.ActorStopped)
        for child, around in pairwise(frame.lineage()) if frame else ():
            if ends_actor and child is frame:  # That waits for all of its owner's work.
                earlier = list(inside.get(around, ()))
            elif isinstance(around, CompoundFrame) and not isinstance(child, Actor):
                earlier = [each for each in inside.get(around, ()) if each is not child]
            else:  # Regions, items, actors and workers go on side by side.
                continue
            needed.update(index for each in earlier for index in inside[around].pop(each))
        run.apply(step)
        pick_after(step.seq)
    kept: defaultdict[int, list[facts.Pick]] = defaultdict(list)
    for seq, pick in map(made.__getitem__, sorted(needed)):
        kept[seq].append(pick)
    return {seq: tuple(each) for seq, each in kept.items()}
