"""A run with everything that happened in it, indexed by state. New facts are taken in at a constant cost."""

from collections import defaultdict
from contextlib import suppress
from typing import Literal

from msgspec import Struct, structs

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.effects import Request
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame, CompoundFrame
from hyperchart._machine.history import History
from hyperchart._program import Node, Program, StatePath
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Summary, summarise, summary_of
from hyperchart._runtime.run.versions import program_of
from hyperchart._runtime.views.states import States, states_of
from hyperchart._runtime.views.visit_history import VisitHistory
from hyperchart._values import Json

Outcome = Literal["running", "validating", "accepted", "rejected", "failed", "cancelled"]


class Attempt(Struct, gc=False):
    invoked: facts.Invoked
    rewound: bool
    outcome: Outcome = "running"
    ended_at: int | None = None
    node: Node | None = None
    inputs: dict[str, Json] | None = None
    request: Request | None = None
    """The last three are unknown for a rewound attempt, which the chart as it is now may not even have."""
    later_facts: tuple[facts.Fact, ...] = ()
    """Every later fact about it, in order."""


class _Traveller(VisitHistory):
    """Also remembers which arrows were followed."""

    def __init__(self, program: Program, history: History) -> None:
        self.taken: set[tuple[str, str]] = set()
        super().__init__(program, history)

    def enter(
        self, node: Node, branch: CompoundFrame, bound: dict[str, Json], taint: str | None = None
    ) -> None:
        if (scope := self.marks.get(branch.path)) and scope.trail:
            self.taken.add((scope.trail[-1].node.path, node.path))
        super().enter(node, branch, bound, taint)


class RunIndex:
    def __init__(self, engine: Engine, run_id: str, until: int | None = None) -> None:
        self.engine, self.run_id, self.until = engine, run_id, until
        self.replay = replay = Replay(engine.store, run_id, until=until)
        self.history, self.program = replay.history, replay.program
        self.run = _Traveller(self.program, self.history)
        self.run.on_cancel = self._cancel
        self.latest: facts.Fact = self.history.started
        self.attempts: dict[int, Attempt] = {}
        self.attempts_at: defaultdict[str, list[Attempt]] = defaultdict(list)
        self.steps_at: defaultdict[str, list[facts.Step]] = defaultdict(list)
        """The steps that belong to no attempt, such as choices, spawns, sends and merges."""
        self.spent: defaultdict[str, list[facts.Spent]] = defaultdict(list)
        """By path as it is written."""
        self.sent: dict[str, facts.Enqueued] = {}
        """By `path:visit`, which is how the ids of its messages begin."""
        self.accepted: dict[str, facts.Accepted] = {}
        self.replied: dict[str, facts.Replied] = {}
        self.pinned: dict[str, facts.ArtifactRef] = {}
        """Every artifact by its hash, rewound ones too."""
        self.versions: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        """For each artifact's path: the invocation and hash of each time that it was pinned."""
        self.revisions: list[facts.Revised] = []
        self.kept: dict[tuple[str, int], str] = {}
        """The visits that were kept although they are stale: by path and number, the path as written."""
        self._programs = {self.history.pins[-1][0]: self.program}
        self.listings: dict[tuple[str, str], dict[str, list[str]]] = {}
        """Lists of paths, by status, that are being read in pages. They last as long as `states` does."""
        self._states: tuple[object, States] | None = None
        with replay.folding():
            for fact, counts in replay.annotated():
                self._take(fact, counts)

    def advance(self, until: int | None) -> bool:
        """Read on to that fact, or to the end. False if the run must be read again from its start."""
        if until is not None and until < self.history.seq:
            return False
        self.until = until
        with self.replay.folding():
            for fact in self.engine.store.read(self.run_id, after=self.history.seq, until=until):
                if isinstance(fact, facts.Revised):
                    return False
                self._take(fact, self.history.counts(fact))
        return True

    def summary(self) -> Summary:
        if self.until is not None:
            return summarise(self.engine, self.run_id, self.history, self.run)
        summary = summary_of(self.engine, self.run_id, (self.replay.history, self.run))
        # A driver that has let go since the facts were read was not interrupted.
        if summary.status == "interrupted" and any(
            self.engine.store.read(self.run_id, after=self.history.seq)
        ):
            return structs.replace(summary, status="running")
        return summary

    def states(self, summary: Summary) -> States:
        key = self.history.seq, summary.status, summary.waits
        if self._states is None or self._states[0] != key:
            self._states = key, states_of(self.run, summary)
            self.listings.clear()
        return self._states[1]

    def program_at(self, seq: int) -> Program:
        """The chart that the run had at that fact."""
        since, pin = next(each for each in reversed(self.history.pins) if each[0] <= seq)
        if since not in self._programs:
            self._programs[since] = program_of(pin)
        return self._programs[since]

    def outcome(self, attempt: Attempt) -> Outcome:
        over = attempt.rewound or self.run.fault or self.run.ended
        return "cancelled" if attempt.ended_at is None and over else attempt.outcome

    def _take(self, fact: facts.Fact, counts: bool) -> None:
        self.latest = fact
        if isinstance(fact, facts.Invoked):
            attempt = self.attempts[fact.seq] = Attempt(fact, not counts)
            self.attempts_at[fact.path].append(attempt)
            if counts:
                self.run.apply(fact)
                self._resolve(attempt)
        elif isinstance(fact, facts.InvocationFact | facts.Spent | facts.Steered | facts.CacheHit):
            rewound = isinstance(fact, facts.InvocationFact) and not counts
            # An attempt that was kept without its ending is open again.
            if (known := self.attempts.get(fact.invocation)) and (known.rewound or not rewound):
                self._follow(known, fact)
            if counts and isinstance(fact, facts.InvocationFact):
                self.run.apply(fact)
        elif counts and isinstance(fact, facts.Step):
            self.run.apply(fact)
            self._index(fact)
        elif isinstance(fact, facts.Revised):
            self.revisions.append(fact)

    def _resolve(self, attempt: Attempt) -> None:
        if (frame := self.run.invocations.get(attempt.invoked.seq)) is None:
            return
        attempt.node, attempt.inputs = frame.node, frame.scope.inputs.get(frame.node)
        attempt.request = _request(self.run, frame)
        if (invoked := attempt.invoked).seq in self.history.kept:
            self.kept[invoked.path, invoked.visit] = frame.node.path

    def _follow(self, attempt: Attempt, fact: facts.Fact) -> None:
        attempt.later_facts += (fact,)
        outcome: Outcome
        match fact:
            case facts.Spent():
                self.spent[StatePath(fact.path).static].append(fact)
                return
            case facts.ActionCompleted():
                outcome = "validating" if attempt.invoked.guarded else "accepted"
            case facts.Validated():
                outcome = "accepted" if fact.ok else "rejected"
            case facts.Failed():
                outcome = "failed"
            case facts.DeadlinePassed():
                outcome = "cancelled"
            case _:
                return
        attempt.outcome, attempt.ended_at = outcome, None if outcome == "validating" else fact.at
        if isinstance(fact, facts.ActionCompleted | facts.Validated):
            for pinned in fact.artifacts.values():
                self.pinned[pinned.sha256] = pinned
                self.versions[pinned.path].append((fact.invocation, pinned.sha256))

    def _cancel(self, invocation: int) -> None:
        attempt = self.attempts[invocation]
        if attempt.ended_at is None:
            attempt.outcome, attempt.ended_at = "cancelled", self.latest.at

    def _index(self, step: facts.Step) -> None:
        self.steps_at[step.path].append(step)
        if isinstance(step, facts.Enqueued):
            self.sent[f"{step.path}:{step.visit}"] = step
            self.run.taken.add((StatePath(step.path).static, StatePath(step.to).static))
        elif isinstance(step, facts.Accepted):
            self.accepted[step.message] = step
        elif isinstance(step, facts.Replied):
            self.replied[step.message] = step


def _request(run: VisitHistory, frame: ActionFrame) -> Request | None:
    with suppress(HyperchartError):  # Work that was kept across an edit may read what is not there.
        return Evaluator(run.visits, frame).request(frame.node.state.action)
    return None
