"""A breadth-first search of a chart's runs on the real machine.

Where every move of one action is local, only that action is moved: the other orders lead to the same
situations. That must not starve the rest, so any situation that never leads to one where everything was
tried has everything tried in it after all.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine.decisions import deadlock
from hyperchart._machine.frames import Actor
from hyperchart._program import Program, StatePath
from hyperchart._program.edges import workflow
from hyperchart._values import Json
from hyperchart.testing import _types
from hyperchart.testing._fake_values import FakeValues, Made
from hyperchart.testing._harness import ENDLESS, Harness
from hyperchart.testing._liveness import NonTermination
from hyperchart.testing._moves import SPIN, Choices, Move, play
from hyperchart.testing._results import Exploration, Finding
from hyperchart.testing._scenario import Scenario
from hyperchart.testing._state_key import Copier, StateKeys
from hyperchart.testing._witness import witness

MAX_ITEMS, MAX_SITUATIONS, MAX_SECONDS = 2, 200_000, 20.0

_BACKLOG = 3
"""How far a loop may run ahead of an actor: in messages from one state, or in generations still draining."""
_TRIES = 12
"""How many routes to one fault are tried for durations that bring it about."""
_WHATEVER_THE_DATA = ("UNSUPPORTED_MESSAGE", "UNHANDLED_EVENT", "ACTION_FAILED", "DEADLOCK", "ENDLESS_LOOP")


class _Situation:
    __slots__ = ("ends", "full", "move", "onward", "parent", "start")

    def __init__(self, start: "_Start", parent: "_Situation | None", move: Move | None) -> None:
        self.start, self.parent, self.move = start, parent, move
        self.onward: list[tuple[Move, _Situation]] = []
        self.full = False
        """Whether everything that can happen here was tried."""
        self.ends = True
        """Whether the run can stop here, or may as far as is known."""

    def moves(self) -> list[Move]:
        moves, situation = [], self
        while situation.parent and situation.move:
            moves.append(situation.move)
            situation = situation.parent
        return moves[::-1]


class _Start(NamedTuple):
    args: dict[str, Json]
    sound: bool
    varied: bool


def explore(
    program: Program,
    samples: Scenario,
    *,
    max_items: int = MAX_ITEMS,
    max_situations: int = MAX_SITUATIONS,
    max_seconds: float = MAX_SECONDS,
    reduce: bool = True,
) -> Exploration:
    search = _Search(program, samples, max_items, reduce=reduce)
    search.run(max_situations, max_seconds)
    return search.result()


class _Search:
    def __init__(self, program: Program, samples: Scenario, max_items: int, *, reduce: bool) -> None:
        self._program, self._samples, self._max_items, self._reduce = program, samples, max_items, reduce
        self._fakes = FakeValues(program, max_items)
        self._choices = Choices(program, self._fakes, samples)
        self._keys = StateKeys(program)
        self._copier = Copier(program)
        self._is_endless = NonTermination(program)
        self._seen: dict[bytes, _Situation] = {}
        self._queue: deque[tuple[_Situation, bytes]] = deque()
        self._entered: set[str] = set()
        self._findings: dict[tuple[str, str], Finding] = {}
        self._tries: Counter[tuple[str, str]] = Counter()
        self._unproven: dict[tuple[str, str], tuple[str, str]] = {}
        self._bounds: dict[str, str] = {}

    def _starts(self) -> Iterator[_Start]:
        if self._samples.args:
            yield _Start(_types.arguments(self._program, self._samples.args, made_up=False), True, False)
            return
        made: list[Made] = self._fakes.all_arguments()
        for index, (args, sound) in enumerate(made):
            try:
                yield _Start(_types.arguments(self._program, args, made_up=True), sound, index > 1)
            except HyperchartError as error:
                if index == 0:
                    fix = "no valid ones could be made up, so give them under 'args' in a scenario"
                    raise HyperchartError(error.code, f"{error.message}; {fix}") from None

    def run(self, max_situations: int, max_seconds: float) -> None:
        until = time.monotonic() + max_seconds
        for start in self._starts():
            harness = Harness(self._program, start.args, made_up=bool(start.args), repeatable=True)
            harness.run_to_idle()
            self._arrive(harness, _Situation(start, None, None))
        starved: list[_Situation] = []
        while self._queue or starved or (starved := self._starved()):
            if len(self._seen) >= max_situations:
                self._bounds["max_situations"] = f"it stopped at {max_situations:,} situations"
                break
            if time.monotonic() > until:
                self._bounds["max_seconds"] = f"it stopped after {max_seconds:g} seconds"
                break
            if self._queue:
                self._expand(*self._queue.popleft(), reduce=self._reduce)
            else:
                situation = starved.pop()
                self._expand(situation, self._copier.save(self._replay(situation)), reduce=False)
        # What was not searched may lead anywhere.
        for situation in self._starved() if self._queue or starved else ():
            situation.ends = True
        self._find_traps()

    def _replay(self, situation: _Situation) -> Harness:
        args = situation.start.args
        harness = Harness(self._program, args, made_up=bool(args), repeatable=True)
        harness.run_to_idle()
        for move in situation.moves():
            play(harness, move)
        return harness

    def _expand(self, situation: _Situation, saved: bytes, *, reduce: bool) -> None:
        harness = self._copier.load(saved)
        actions = sorted(harness.run.invocations.values(), key=lambda frame: frame.path)
        groups = [moves for frame in actions if (moves := self._choices.moves(frame))]
        situation.full, situation.ends, situation.onward = True, False, []
        if not groups and harness.machine.busy:
            groups = [[SPIN]]
        if any(frame.node.path in self._choices.unplayable for frame in actions):
            situation.ends = True
        elif not groups:
            fault, situation.ends = deadlock(harness.run), True
            self._report(situation, fault.code, fault.path)
        spare, results = [harness], []
        for moves in groups:
            harnesses = [spare.pop() if spare else self._copier.load(saved) for _ in moves]
            local = [play(each, move).local for each, move in zip(harnesses, moves, strict=True)]
            if reduce and all(local) and not all(each.run.ended for each in harnesses):
                situation.full, results = len(groups) == 1, list(zip(moves, harnesses, strict=True))
                break
            results += zip(moves, harnesses, strict=True)
        for move, after in results:
            if reached := self._arrive(after, _Situation(situation.start, situation, move)):
                situation.onward.append((move, reached))

    def _arrive(self, harness: Harness, situation: _Situation) -> _Situation | None:
        """Take in where a move led. None if the run is over there."""
        run = harness.run
        self._entered |= run.entered
        if run.ended:
            fault = run.ended.error
            if situation.parent and not (fault and fault.code == "RETRIES_EXHAUSTED"):
                situation.parent.ends = True
            if fault and fault.code not in ("FAILED_FINAL", "RETRIES_EXHAUSTED"):
                self._report(situation, fault.code, fault.path)
            return None
        if (known := self._seen.setdefault(self._keys.key(run), situation)) is not situation:
            return known
        if (actor := _swamped(harness)) is None:
            self._queue.append((situation, self._copier.save(harness)))
            return situation
        situation.full, situation.ends = True, not self._is_endless(run)
        if situation.ends:
            self._bounds["backlog"] = (
                f"a loop can run any number of turns ahead of '{actor}'; {_BACKLOG} were tried"
            )
        return situation

    def _report(self, situation: _Situation, code: str, path: str) -> None:
        key, start, moves = (code, StatePath(path).static), situation.start, situation.moves()
        if key in self._findings or self._tries[key] >= _TRIES:
            return
        if code == "INVALID_BATCH" and start.varied:
            return  # Whoever starts a run with nothing to do is told so at once.
        if code not in _WHATEVER_THE_DATA and not (start.sound and all(move.sound for move in moves)):
            fix = "give outputs that the chart accepts in a scenario"
            self._unproven.setdefault(
                key, ("data", f"made-up data did not get past '{key[1]}' ({code}); {fix}")
            )
            return
        self._tries[key] += 1
        if finding := witness(self._program, start.args, moves, code, path):
            self._findings[key] = finding
        else:
            problem = f"some order of events gives {code} at '{key[1]}', but no durations were found that do"
            self._unproven[key] = "timing", f"{problem}; the chart may rely on its waits and deadlines"

    def _leading_to(self, goals: Iterable[_Situation]) -> set[_Situation]:
        sources: dict[_Situation, list[_Situation]] = {situation: [] for situation in self._seen.values()}
        for situation in sources:
            for _, reached in situation.onward:
                sources[reached].append(situation)
        found = set(pending := list(goals))
        while pending:
            fresh = {source for source in sources[pending.pop()] if source not in found}
            found |= fresh
            pending += fresh
        return found

    def _starved(self) -> list[_Situation]:
        fed = self._leading_to(situation for situation in self._seen.values() if situation.full)
        return [situation for situation in self._seen.values() if situation not in fed]

    def _find_traps(self) -> None:
        """Report the places from which no end can be reached, each by a state of the loop it leads to."""
        free = self._leading_to(situation for situation in self._seen.values() if situation.ends)
        for situation in self._seen.values():
            if situation not in free and (situation.parent is None or situation.parent in free):
                passed: dict[_Situation, str] = {}
                here = situation
                while here.onward and here not in passed:
                    passed[here] = StatePath(here.onward[0][0].path).static
                    here = here.onward[0][1]
                circle = list(passed.values())[list(passed).index(here) :] if here in passed else [""]
                self._report(situation, "ENDLESS_LOOP", min(circle))

    def _unreached(self) -> Iterator[Finding]:
        """A template's state counts as reached if any placement gets to it. Merges never conflict here."""
        nodes = self._program.nodes
        reached = {nodes[path].state.at for path in self._entered}
        for node in nodes.values():
            if isinstance(node.state, model.Map) and node.state.on_conflict and node.state.at in reached:
                resolving = workflow(node.children[node.state.on_conflict])
                reached.update(each.state.at for each in resolving if node in each.lineage())
        for node in nodes.values():
            around = node.parent
            if around is None or node.state.at in reached:
                continue
            # Regions and placements begin with their owner; of a scope never entered, only it is named.
            if around.parent is None or around.state.at in reached:
                reached.add(node.state.at if _begins_with_owner(node.state, around.state) else ())
                if node.state.at not in reached:
                    yield Finding(
                        code="UNREACHED_STATE", path=node.path, message="no run reaches it", scenario=None
                    )

    def result(self) -> Exploration:
        bounds = list(self._bounds.items())
        bounds += [bound for key, bound in self._unproven.items() if key not in self._findings]
        for path in self._choices.unplayable:
            bounds.append(("data", f"no valid reply could be made up for '{path}'; give one in a scenario"))
        findings = list(
            {(f.code, StatePath(f.path).static): f for f in reversed(self._findings.values())}.values()
        )[::-1]
        # Other data than what was made up may get past a read that failed.
        if not bounds and all(f.code in (*_WHATEVER_THE_DATA, *ENDLESS) for f in findings):
            unreached = {self._program.nodes[f.path].state.at: f for f in reversed(list(self._unreached()))}
            findings += reversed(unreached.values())
        return Exploration(
            findings=findings,
            complete=not bounds,
            bounds=[{"bound": name, "message": message} for name, message in bounds],
            situations=len(self._seen),
            max_items=self._max_items,
        )


def _begins_with_owner(state: object, owner: object) -> bool:
    return isinstance(state, model.ActorDecl) or isinstance(owner, model.Parallel)


def _swamped(harness: Harness) -> str | None:
    """An actor that a loop has run too far ahead of, if there is one."""
    generations: Counter[str] = Counter()
    most = _BACKLOG * sum(harness.offered.values())
    for actor in harness.run.frames.values():
        if isinstance(actor, Actor):
            generations[path := StatePath(actor.path).keyed] += 1
            visits = {id.rpartition(":")[0] for id in actor.mailbox}
            senders = Counter(visit.rpartition(":")[0] for visit in visits if "@" not in visit)
            # An actor may rightly pass on every message of a batch, but not multiply them for ever.
            if max([generations[path], *senders.values()]) > _BACKLOG or len(visits) > most:
                return path
    return None
