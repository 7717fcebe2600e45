"""A breadth-first search of a chart's runs on the real machine.

Where every move of one action is local, only that action is moved: the other orders lead to the same
situations. That must not starve the rest, so any situation that never leads to one where everything was
tried has everything tried in it after all.

Each run has real data, so a fault comes with a scenario. Where it may not show all that a choice can do,
the other entries are followed as assumptions (see `_doubts`), and a fault behind one is only a doubt.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._graphs import reachable
from hyperchart._machine import facts
from hyperchart._machine.decisions import deadlock
from hyperchart._machine.frames import Actor, ChoiceFrame
from hyperchart._machine.state import RunState
from hyperchart._program import Program, StatePath
from hyperchart._program.edges import edges, workflow
from hyperchart.testing import _types
from hyperchart.testing._doubts import Doubts, Fork
from hyperchart.testing._fake_values import FakeValues, Made
from hyperchart.testing._harness import ENDLESS, Harness
from hyperchart.testing._liveness import NonTermination
from hyperchart.testing._moves import SPIN, Choices, Move, play
from hyperchart.testing._results import Exploration, Finding
from hyperchart.testing._scenario import Scenario
from hyperchart.testing._state_key import Copier, StateKeys
from hyperchart.testing._symmetry import Symmetry
from hyperchart.testing._uses import Place
from hyperchart.testing._witness import Opening, witness

MAX_ITEMS, MAX_SITUATIONS, MAX_SECONDS = 2, 200_000, 20.0

_BACKLOG = 3
"""How far a loop may run ahead of an actor: in messages from one state, or in generations still draining."""
_TRIES = 12
"""How many routes to one fault are tried for durations that bring it about."""
_VARIATIONS, _ALL_VARIATIONS = 100, 1_000
"""How many situations are followed only in the hope of data for a branch: like any one other, and in all."""
_FORKS = 200
"""How many combinations of assumptions are followed from one move."""
_WHATEVER_THE_DATA = ("UNSUPPORTED_MESSAGE", "UNHANDLED_EVENT", "ACTION_FAILED", "DEADLOCK", "ENDLESS_LOOP")


class _Situation:
    __slots__ = ("assumed", "cut", "ends", "forks", "full", "move", "onward", "parent", "start", "widened")

    def __init__(
        self, start: Opening, parent: "_Situation | None", move: Move, forks: dict[int, Fork] | None = None
    ) -> None:
        self.start, self.parent, self.move = start, parent, move
        self.forks = forks or {}
        """The entries that were assumed in the move, by the position of the choice among those it led to."""
        self.assumed: bool = bool(forks or (parent and parent.assumed))
        self.widened: bool = bool(parent and parent.widened)
        self.onward: list[_Step] = []
        self.cut = False
        """Whether some assumptions were left untried here, which may lead anywhere."""
        self.full = False
        """Whether everything that can happen here was tried."""
        self.ends = True
        """Whether the run can stop here, or may as far as is known."""

    def way(self) -> "list[_Situation]":
        """The situations from a start to this one."""
        way = [self]
        while way[-1].parent:
            way.append(way[-1].parent)
        return way[::-1]


class _Step(NamedTuple):
    move: Move
    reached: _Situation | None
    """None if the run is over."""
    forks: tuple[Fork, ...]


class _Outcome(NamedTuple):
    harness: Harness
    situation: _Situation
    local: bool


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
        self._given = _types.arguments(program, samples.args, made_up=False) if samples.args else None
        self._fakes = FakeValues(program, max_items, self._given)
        self._dependence = self._fakes.dependence
        self._reduce &= not self._dependence.races
        self._doubts = Doubts(self._fakes, self._is_made_up)
        self._taken: set[tuple[tuple[str, str], int]] = set()
        """The entries that real data has taken."""
        self._blocked: dict[str, str] = {}
        """The states at which some run failed only for want of real data, each with the error's code."""
        self._passed: set[str] = set()
        self._choices = Choices(program, self._fakes, samples)
        symmetry = Symmetry(program, self._dependence) if reduce else None
        self._keys = StateKeys(program, self._dependence, self._dependence.steering, symmetry)
        settled = self._doubts.settled()
        self._outlines = None if settled is None else StateKeys(program, self._dependence, settled, symmetry)
        """Keys without the data of the tests that go either way, which cannot change what may follow."""
        self._outlined: dict[tuple[bytes, bool], _Situation] = {}
        self._variations: Counter[_Situation] = Counter()
        self._copier = Copier(program)
        self._is_endless = NonTermination(program)
        self._seen: dict[tuple[bytes, bool, bool], _Situation] = {}
        self._queue: deque[tuple[_Situation, bytes]] = deque()
        self._entered: set[str] = set()
        self._findings: dict[tuple[str, str], Finding] = {}
        self._tries: Counter[tuple[str, str]] = Counter()
        self._unproven: dict[tuple[str, str], tuple[str, str]] = {}
        self._bounds: dict[str, str] = {}

    def _is_made_up(self, place: Place) -> bool:
        kind, node, *event = place.holder
        return self._given is None if kind == "args" else event == [None] or not self._choices.is_given(node)

    def _starts(self) -> Iterator[Opening]:
        if self._given is not None:
            yield Opening(self._given, self._samples.start)
            return
        made: list[Made] = self._fakes.all_arguments() + self._fakes.other_arguments()
        for index, (args, sound) in enumerate(made):
            try:
                bound = _types.arguments(self._program, args, made_up=True)
                yield Opening(bound, self._samples.start, sound, varied=index > 1)
            except HyperchartError as error:
                if index == 0:
                    fix = "no valid ones could be made up, so give them under 'args' in a scenario"
                    raise HyperchartError(error.code, f"{error.message}; {fix}") from None

    def run(self, max_situations: int, max_seconds: float) -> None:
        self._max_seconds, self._until = max_seconds, time.monotonic() + max_seconds
        for start in self._starts():
            if self._seen and self._stops_for_time():
                break
            fresh = partial(start.harness, self._program)
            for harness, situation, _ in self._outcomes(fresh, _Situation(start, None, SPIN), set()):
                self._arrive(harness, situation)
        starved: list[_Situation] = []
        while self._queue or starved or (starved := self._starved()):
            if len(self._seen) >= max_situations:
                self._bounds["max_situations"] = f"it stopped at {max_situations:,} situations"
                break
            if self._stops_for_time():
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

    def _stops_for_time(self) -> bool:
        """Ask only when there is more to search, since a yes makes the search incomplete."""
        if late := time.monotonic() > self._until:
            self._bounds["max_seconds"] = f"it stopped after {self._max_seconds:g} seconds"
        return late

    def _replay(self, situation: _Situation) -> Harness:
        harness = situation.start.harness(self._program)
        for step in situation.way():
            self._play(harness, step)
        return harness

    def _play(
        self, harness: Harness, situation: _Situation, tried: set[object] | None = None
    ) -> tuple[bool, list[tuple[int, Fork]]]:
        """Make the move to a situation. Gives whether it is local, and what else could be assumed in it.

        `tried` has the assumptions that other moves of the same action have led to.
        """
        run, seen, others = harness.run, list[str](), list[tuple[int, Fork]]()
        widened = bool(situation.parent and situation.parent.widened)

        def overrule(choice: ChoiceFrame) -> int | None:
            position = len(seen)
            seen.append(choice.path)
            if position in situation.forks:
                return situation.forks[position].entry
            # A loop of choices alone gets no new data, so its later rounds have nothing new to assume.
            fresh = position > max(situation.forks, default=-1) and seen.index(choice.path) == position
            if tried is None or not fresh:
                return None
            if forks := self._doubts.forks(run, choice, assumed=situation.assumed, widened=widened):
                here = (self._outlines or self._keys).key(run, widened=widened, in_place=True), choice.path
                doubts = frozenset(fork for fork in situation.forks.values() if fork.counted)
                for fork in forks:
                    lasting = any(each.lasting for each in (fork, *situation.forks.values()))
                    if (mark := (here, fork.entry, fork.counted, lasting, doubts)) not in tried:
                        tried.add(mark)
                        others.append((position, fork))
            return None

        before = run.entered if situation.parent is None else set()
        harness.machine.overrule = overrule
        played = play(harness, situation.move)
        harness.machine.overrule = None
        run.entered |= before
        if self._fakes.needs.formulas:
            for fact in played.facts:
                if isinstance(fact, facts.Invoked | facts.Spawned | facts.Enqueued):
                    self._passed.add(fact.path)
                elif isinstance(fact, facts.Chosen) and fact.tested:
                    self._passed.add(fact.path)
                    self._taken.add(((StatePath(fact.path).static, fact.label), fact.entry))
        return played.local, others

    def _outcomes(self, load: Callable[[], Harness], plain: _Situation, tried: set[object]) -> list[_Outcome]:
        """Where a move leads with its data, and then with each combination of assumptions."""
        found, pending = list[_Outcome](), deque([plain])
        while pending and len(found) < _FORKS and not (found and self._stops_for_time()):
            harness, situation = load(), pending.popleft()
            local, others = self._play(harness, situation, tried)
            found.append(_Outcome(harness, situation, local))
            for position, fork in others:
                pending.append(
                    _Situation(plain.start, plain.parent, plain.move, situation.forks | {position: fork})
                )
        if pending and plain.parent:
            plain.parent.cut = True
        if pending and len(found) == _FORKS:
            self._bounds["choices"] = f"a row of choices can go more than {_FORKS} ways; that many were tried"
        return found

    def _expand(self, situation: _Situation, saved: bytes, *, reduce: bool) -> None:
        harness = self._copier.load(saved)
        actions = sorted(harness.run.invocations.values(), key=lambda frame: frame.path)
        groups = [moves for frame in actions if (moves := self._choices.moves(frame))]
        # A signal may interrupt a container between any two moves, so then no order can be left out.
        if interrupts := [self._choices.interrupts(*each) for each in harness.machine.interruptible()]:
            groups, reduce = groups or [[SPIN]] * harness.machine.busy, False
            groups += filter(None, interrupts)
        situation.full, situation.ends, situation.onward = True, False, []
        if not groups and harness.machine.busy:
            groups = [[SPIN]]
        if any(frame.node.path in self._choices.unplayable for frame in actions):
            situation.ends = True
        elif not groups:
            fault, situation.ends = deadlock(harness.run), True
            self._report(situation, fault.code, fault.path)
        spare, results = [harness], list[_Outcome]()

        def load() -> Harness:
            return spare.pop() if spare else self._copier.load(saved)

        for moves in groups:
            plain = (_Situation(situation.start, situation, move) for move in moves)
            tried: set[object] = set()
            outcomes = [outcome for each in plain for outcome in self._outcomes(load, each, tried)]
            if reduce and all(o.local for o in outcomes) and not all(o.harness.run.ended for o in outcomes):
                situation.full, results = len(groups) == 1, outcomes
                break
            results += outcomes
        for after, arrival, _ in results:
            reached, error = self._arrive(after, arrival), after.run.fault
            if reached or not (error and error.code == "RETRIES_EXHAUSTED"):
                situation.onward.append(_Step(arrival.move, reached, tuple(arrival.forks.values())))

    def _arrive(self, harness: Harness, situation: _Situation) -> _Situation | None:
        """Take in where a move led. None if the run is over there."""
        run = harness.run
        self._entered |= run.entered
        if run.ended:
            fault = run.ended.error
            if fault is None or fault.code in ("FAILED_FINAL", "RETRIES_EXHAUSTED"):
                return None
            unreal = situation.assumed and fault.code not in _WHATEVER_THE_DATA
            if unreal or self._doubts.is_false_failure(run, fault):
                self._blocked.setdefault(StatePath(fault.path).static, fault.code)
            else:
                self._report(situation, fault.code, fault.path)
            return None
        if self._dependence.has_counters and not situation.widened:
            situation.widened = max(run.visits.values(), default=0) > self._dependence.turns
        if (known := self._known(run, situation)) is not situation:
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

    def _known(self, run: RunState, situation: _Situation) -> _Situation:
        """The situation that stands for this one, which is itself if it is new."""
        widened, assumed = situation.widened, situation.assumed
        key = (self._outlines if assumed and self._outlines else self._keys).key(run, widened=widened)
        # A situation that real data leads to has all the futures of the same one that was assumed.
        if assumed and (real := self._outlined.get((key, widened)) or self._seen.get((key, widened, False))):
            return real
        if self._outlines and not assumed and (key, widened, False) not in self._seen:
            first = self._outlined.setdefault((self._outlines.key(run, widened=widened), widened), situation)
            if first is not situation:
                if self._variations[first] >= _VARIATIONS or self._variations.total() >= _ALL_VARIATIONS:
                    return first
                self._variations[first] += 1
        return self._seen.setdefault((key, widened, assumed), situation)

    def _report(self, situation: _Situation, code: str, path: str) -> None:
        key, start = (code, StatePath(path).static), situation.start
        if key in self._findings or self._tries[key] >= _TRIES:
            return
        if code == "INVALID_BATCH" and start.varied:
            return  # Whoever starts a run with nothing to do is told so at once.
        if situation.assumed:
            problem = f"{code} at '{key[1]}' lies behind a condition, and no data was found that leads there"
            self._unproven.setdefault(
                key, ("data", f"{problem}; give such data in a scenario, if there is any")
            )
            return
        moves = [each.move for each in situation.way()[1:]]
        if code not in _WHATEVER_THE_DATA and not (start.sound and all(move.sound for move in moves)):
            self._unproven.setdefault(key, _stuck(*key))
            return
        self._tries[key] += 1
        if finding := witness(self._program, start, moves, code, path):
            self._findings[key] = finding
        else:
            problem = f"some order of events gives {code} at '{key[1]}', but no durations were found that do"
            self._unproven[key] = "timing", f"{problem}; the chart may rely on its waits and deadlines"

    def _leading_to(
        self, goals: Iterable[_Situation], counts: Callable[[_Step], bool] = lambda step: True
    ) -> Container[_Situation]:
        sources: dict[_Situation, list[_Situation]] = {situation: [] for situation in self._seen.values()}
        for situation in sources:
            for step in situation.onward:
                if step.reached and counts(step):
                    sources[step.reached].append(situation)
        return reachable(goals, sources.__getitem__)

    def _starved(self) -> list[_Situation]:
        fed = self._leading_to(situation for situation in self._seen.values() if situation.full)
        return [situation for situation in self._seen.values() if situation not in fed]

    def _find_traps(self) -> None:
        """Report the places from which no end can be reached, each by a state of the loop it leads to."""

        def may_be_taken(step: _Step) -> bool:
            return not any(fork.lasting for fork in step.forks)

        def was_seen_taken(step: _Step) -> bool:
            doubted = (fork.counted and (fork.route, fork.entry) not in self._taken for fork in step.forks)
            return may_be_taken(step) and not any(doubted)

        has_assumed = any(situation.assumed for situation in self._seen.values())
        free, hopeful = self._free(may_be_taken), self._free(lambda step: True) if has_assumed else ()
        for situation in self._seen.values():
            if situation in free or (situation.assumed and situation in hopeful):
                continue
            if situation.parent is None or situation.parent in free:
                self._report(situation, "ENDLESS_LOOP", _circle(situation))
        if self._dependence.has_counters:
            proven = self._free(was_seen_taken)
            if doubted := [each for each in self._seen.values() if each in free and each not in proven]:
                problem = f"the loop through '{_circle(doubted[0])}' ends only if a counter ends it"
                self._bounds["turns"] = f"{problem}, and none did in {self._dependence.turns:,} turns"

    def _free(self, counts: Callable[[_Step], bool]) -> Container[_Situation]:
        """The situations from which the steps that count can lead to an end."""
        ends = (
            each
            for each in self._seen.values()
            if each.ends or each.cut or any(step.reached is None and counts(step) for step in each.onward)
        )
        return self._leading_to(ends, counts)

    def _unreached(self) -> Iterator[Finding]:
        """A template's state counts as reached if any placement gets to it. Merges never conflict here."""
        nodes = self._program.nodes
        reached = {nodes[path].state.at for path in self._entered}
        for path in self._blocked:
            reached.update(each.state.at for each in workflow(nodes[path]))
        for node in self._doubts.unsized():
            actor = node.addressee(node.state.to) if isinstance(node.state, model.Send) else node
            if actor and node.state.at in reached:
                reached.update(each.state.at for each in nodes.values() if actor in each.lineage())
        for node in nodes.values():
            if isinstance(node.state, model.Map) and node.state.on_conflict and node.state.at in reached:
                resolving = workflow(node.children[node.state.on_conflict])
                reached.update(each.state.at for each in resolving if node in each.lineage())
        for node in nodes.values():
            around, at = node.parent, node.state.at
            # Of a scope that is never entered, only it is named.
            if around is None or at in reached or (around.parent and around.state.at not in reached):
                continue
            if isinstance(node.state, model.ActorDecl) or node.is_region:  # These begin with their owner.
                reached.add(at)
            else:
                yield Finding(
                    code="UNREACHED_STATE", path=node.path, message="no run reaches it", scenario=None
                )

    def result(self) -> Exploration:
        bounds = list(self._bounds.items())
        bounds += [bound for key, bound in self._unproven.items() if key not in self._findings]
        for path in self._choices.unplayable:
            bounds.append(("data", f"no valid reply could be made up for '{path}'; give one in a scenario"))
        passed = {StatePath(path).static for path in self._passed} if self._blocked else ()
        for path, code in self._blocked.items():
            onward = [edge.target.path for edge in edges(self._program.nodes[path])]
            is_stuck = path not in passed or self._entered.isdisjoint(onward)
            if is_stuck and (code, path) not in self._findings:
                bounds.append(_stuck(code, path))
        distinct = {(f.code, StatePath(f.path).static): f for f in reversed(self._findings.values())}
        findings = list(reversed(distinct.values()))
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


def _circle(here: _Situation | None) -> str:
    """A state of the loop that a situation leads to."""
    passed: dict[_Situation, str] = {}
    while here and here.onward and here not in passed:
        passed[here] = StatePath(here.onward[0].move.path).static
        here = here.onward[0].reached
    return min(list(passed.values())[list(passed).index(here) :]) if here in passed else ""


def _stuck(code: str, path: str) -> tuple[str, str]:
    fix = "give outputs that the chart accepts in a scenario"
    return "data", f"made-up data did not get past '{path}' ({code}); {fix}"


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
