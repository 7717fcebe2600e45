"""The side of the machine that decides: results, answers and time go in, and facts and effects come out.

1. The caller makes `facts` durable before it acts on `effects`. So no action starts that the journal does
   not know of, and after a crash the worst case is an invocation with no outcome, which `on_crash` settles.
2. Each new fact is folded into the `RunState` at once, as a replay would fold it. What is kept here besides,
   such as timers, is worked out again from that state when a driver takes over.
3. There is no I/O, clock or randomness. Time and jitter are arguments, so simulations and tests run this
   same code with a virtual clock.
4. An input that comes too late, such as the result of a cancelled action, is dropped. Races are decided by
   the order of the journal and by nothing else.
5. Only `step` starts an action. A process that holds a run just to record an answer never calls it, and so
   leaves no invocation that was recorded as started and never was.
6. A choice takes no time. It is made in the call that led to it, so nothing else can come between.
7. Signals and timers take effect in the order of their own times, whenever the caller gets to them.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from msgspec import structs

from hyperchart._chart.model import IDLE_ACTIONS
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, gates
from hyperchart._machine.backoff import next_wait
from hyperchart._machine.choices import LoopGuard, decide
from hyperchart._machine.decisions import Decider, Types, deadlock
from hyperchart._machine.effects import (
    ActionResult,
    Cancel,
    Effect,
    Failure,
    Merge,
    Perform,
    Request,
    Validate,
    Verdict,
)
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame, Actor, ChoiceFrame, Frame, Instance
from hyperchart._machine.reuse import CachedResult, ReusableResults, StillHolds
from hyperchart._machine.signal_router import Match, SignalRouter
from hyperchart._machine.signals import SignalLedger
from hyperchart._machine.slots import blocker
from hyperchart._machine.state import RunState

F = TypeVar("F", bound=facts.Fact)
W = TypeVar("W", bound=Perform | Validate)

_WITHIN_A_CHOICE = (facts.Chosen, facts.Bound, facts.Converted)
"""The steps that are recorded while choices are being made, or just before."""


class Interpreter:
    def __init__(
        self,
        run: RunState,
        seq: int,
        definitions: Mapping[str, str],
        *,
        cached_results: tuple[CachedResult, ...] = (),
        still_holds: StillHolds | None = None,
        types: Types | None = None,
        signals: SignalLedger | None = None,
        steered: bool = False,
        epoch: int = 0,
    ) -> None:
        """Take over a projection whose journal ends at `seq`. Whatever was running then has been lost.

        If `steered`, the caller makes each choice in `run.choosing` with `choose`; until then it is not busy.
        A virtual clock that starts at 0 gives as `epoch` the real time that this stands for.
        """
        if not run.ended:
            run.name_as_of(seq + 1)
        self.run = run
        self.seq = seq
        self.facts: list[facts.Fact] = []
        self.effects: list[Effect] = []
        self.reused: list[tuple[int, facts.ArtifactRef]] = []
        """The artifacts of reused results, by invocation. No action wrote them, so the caller does."""
        self.paused = False
        """While set, no action starts; results and verdicts are still taken."""
        self.held_back: dict[Frame, None] = {}
        """The actions that the pause has kept from starting."""
        self._decider = Decider(run, definitions, types, epoch)
        self._steered = steered
        self._loops: LoopGuard | None = None
        self._cached = ReusableResults(cached_results, still_holds) if cached_results else None
        self._timers: list[tuple[int, int]] = []
        self._idle: set[int] = set()
        """Open invocations that should be at work and are not."""
        self._merges: deque[Instance] = deque()
        self.signals = signals or SignalLedger()
        """Kept up to date with the facts that are made here."""
        self._router = SignalRouter(run, self.signals) if run.program.signals else None
        run.on_cancel = self._cancel
        for invocation, frame in run.invocations.items():
            self._set_timer(frame)
            if not frame.waits_for:
                self._idle.add(invocation)
                run.agenda[frame] = None

    def _cancel(self, invocation: int) -> None:
        self.effects.append(Cancel(invocation))

    @property
    def busy(self) -> bool:
        """Whether `step` has anything to do. If nothing is awaited either, that is to end in deadlock."""
        run = self.run
        if run.ended is not None:
            return False
        if run.choosing:
            return bool(run.fault or run.provisional) or not self._steered
        return bool(run.agenda or run.fault) or not (run.invocations or self._merges or self.held_back)

    def step(self, now: int) -> None:
        """Make the next decision, which appends few facts if any. Call it while `busy`."""
        run = self.run
        if fault := run.fault:
            self.append(facts.RunEnded, now, path=fault.path, outcome="failed", error=fault)
            return
        if run.provisional:
            self._convert(now)
            return
        if run.choosing:
            self._make_choices(now)
            return
        if self.signals.kept and self._router:
            if unstarted := self._router.unstarted():
                run.agenda[unstarted] = None
                run.agenda.move_to_end(unstarted, last=False)
            elif self.deliver_signals(now):
                return
        if not run.agenda:
            run.fault = deadlock(run)
            return
        frame, _ = run.agenda.popitem(last=False)
        if not run.is_active(frame):
            return
        if type(frame.scope) is Instance and type(frame) is not Actor and (blocked := blocker(frame)):
            blocked[0].park(blocked[1], frame)
            return
        try:
            if run.unvalidated:
                self._bind(frame, now)
            if type(frame) is ActionFrame:
                self._start(frame, now)
            elif type(frame) is Instance:
                self._merges.append(frame)
                if len(self._merges) == 1:
                    self._merge_next()
            elif step := self._decider.propose(frame, self.seq + 1, now):
                self._record(step)
        except HyperchartError as error:
            run.fail(error.code, frame.path or (run.root.final or frame.node).path, error.message)
        if self.signals.kept:  # At once, so that a run never rests with a signal that it could take.
            self.deliver_signals(now)

    def receive(self, now: int, **fields: Any) -> None:
        """Keep a signal that has been checked. `fields` are those of `SignalReceived`."""
        signal = self.append(facts.SignalReceived, now, **fields)
        (self._router or self.signals).receive(signal)

    def deliver_signals(self, now: int) -> bool:
        """Give out the kept signals that can be taken without starting anything. Says whether any did."""
        before = self.seq
        while self._router and not self._router.unstarted() and (match := self._next_signal()):
            if (due := self.next_timer()) is not None and due < match.signal.sent_at:
                self.fire(now)
            else:
                self._take_signal(match, now)
        return self.seq != before

    def _next_signal(self) -> Match | None:
        run = self.run
        if not (self._router and self.signals.kept) or run.ended or run.fault or run.choosing:
            return None
        return self._router.match()

    def _take_signal(self, match: Match, now: int) -> None:
        signal, taker = match
        assert self._router is not None
        self._router.take(signal, self.seq + 1)
        self._loops = None
        if isinstance(taker, ActionFrame):
            self._claim(taker, ActionResult(signal.name, signal.output), now, signal=signal.seq)
        else:
            fields = {"signal": signal.seq, "event": signal.name, "output": signal.output}
            self.append(facts.SignalTaken, now, path=taker.path, **fields)

    def _make_choices(self, now: int) -> None:
        run = self.run
        while run.choosing and not (run.fault or self._steered):
            self.choose(next(iter(run.choosing)), now)

    def choose(self, choice: ChoiceFrame, now: int, entry: int | None = None) -> None:
        """Take the first transition whose condition holds, or else the `entry` that is given."""
        try:
            if self.run.unvalidated:
                self._bind(choice, now)
            if not self.run.fault:
                self._loops = self._loops or LoopGuard()
                self._loops.count(choice)
                self._record(decide(self.run, choice, self.seq + 1, now, entry))
        except HyperchartError as error:
            self.run.fail(error.code, choice.path, error.message)

    def _bind(self, frame: Frame, now: int) -> None:
        """Validate what the frame and the scopes around it were entered with, before anything reads it."""
        unvalidated = self.run.unvalidated
        if frame.parent and len(unvalidated) > (frame in unvalidated):
            self._bind(frame.parent, now)
        if frame in unvalidated:
            given = unvalidated.pop(frame)
            if step := self._decider.bind(frame, given, self.seq + 1, now):
                self._record(step)

    def _convert(self, now: int) -> None:
        """Validate what sub-charts have just ended with, before any step reads it."""
        run = self.run
        while run.provisional and not run.fault:
            try:
                if step := self._decider.convert(run.provisional[0], self.seq + 1, now):
                    self._record(step)
                else:
                    del run.provisional[0]
            except HyperchartError as error:
                run.fail(error.code, run.provisional[0].subchart.path, error.message)

    def append(self, kind: type[F], now: int, **fields: Any) -> F:
        fact = kind(seq=self.seq + 1, at=now, **fields)
        if isinstance(fact, facts.Step):
            self._record(fact)
        else:
            self.seq += 1
            self.facts.append(fact)
        return fact

    def _record(self, step: facts.Step) -> None:
        run = self.run
        run.apply(step)
        self.seq += 1
        self.facts.append(step)
        if run.provisional and type(step) is not facts.Converted:
            self._convert(step.at)
        if run.choosing and not isinstance(step, _WITHIN_A_CHOICE):
            self._make_choices(step.at)

    def _follow(self, frame: ActionFrame, kind: type[facts.InvocationFact], now: int, **fields: Any) -> None:
        assert frame.invoked is not None
        self._idle.discard(frame.invoked.seq)
        self._record(kind(seq=self.seq + 1, at=now, path=frame.path, invocation=frame.invoked.seq, **fields))

    def _start(self, frame: ActionFrame, now: int) -> None:
        if frame.phase != "ready" and not (frame.invoked and frame.invoked.seq in self._idle):
            return
        if frame.phase == "validating":
            self._validate(frame, now)
        elif self.paused and not frame.node.signals:  # A waiter costs nothing, and has first claim.
            self.held_back[frame] = None
        elif frame.phase == "ready":
            self._invoke(frame, now)
        elif (
            frame.phase in ("deferred", "answered")
            or frame.awaits_retry
            or frame.node.state.on_crash == "retry"
        ):
            self._restart(frame, now)
        elif frame.node.state.on_crash == "ask":
            self._follow(frame, facts.OutcomeUnknown, now)
        else:
            self._follow(
                frame, facts.Failed, now, code="INTERRUPTED", message="it was interrupted with no outcome"
            )

    def _invoke(self, frame: ActionFrame, now: int) -> None:
        invoked, request = self._decider.invoke(frame, self.seq + 1, now)
        self._loops = None
        if self._cached and (cached := self._cached.take(frame, invoked)):
            self._record(structs.replace(invoked, reuses=cached.invoked.seq))
            for old in (cached.claim, cached.verdict) if cached.verdict else (cached.claim,):
                self.reused.extend((invoked.seq, pinned) for pinned in old.artifacts.values())
                anew = structs.replace(old, seq=self.seq + 1, at=now, path=frame.path, invocation=invoked.seq)
                # A keyed item gets its commits back. Of a hermetic action, only the artifacts count.
                self._record(anew if cached.item else structs.replace(anew, commit=None))
            return
        work = None if invoked.action in IDLE_ACTIONS else self._work(frame, invoked, request, again=False)
        self._record(invoked)
        if work:
            self.effects.append(work)
        if frame.node.state.after or not work:
            self._set_timer(frame)

    def _restart(self, frame: ActionFrame, now: int) -> None:
        work = self._work_again(frame)
        self._follow(frame, facts.Restarted, now)
        self.effects.append(work)
        self._set_timer(frame)

    def _work_again(self, frame: ActionFrame) -> Perform:
        assert frame.invoked is not None
        request = Evaluator(self.run.visits, frame).request(frame.node.state.action)
        return self._work(frame, frame.invoked, request, again=True)

    def _work(self, frame: ActionFrame, invoked: facts.Invoked, request: Request, *, again: bool) -> Perform:
        message = self._decider.message(frame, first=invoked.attempt == 1) if invoked.continues else None
        work = Perform(
            invocation=invoked.seq,
            path=frame.path,
            node=frame.node,
            request=request,
            visit=invoked.visit,
            attempt=invoked.attempt,
            reason=frame.reason,
            continues=invoked.continues,
            message=message,
            again=again,
            answered=gates.answered(frame) if again else (),
            model=invoked.settings.model if invoked.settings and "model" in frame.node.settings else None,
        )
        return self._with_files(work, frame) if self.run.pins or self.run.program.has_worktrees else work

    def _with_files(self, work: W, frame: ActionFrame) -> W:
        plain = (read.path for read in work.request.reads if read.sha256 is None)
        pins = self.run.own_pins(frame, (*work.request.artifacts.values(), *plain))
        return structs.replace(work, worktrees=self._worktrees(frame), setups=self._setups(frame), pins=pins)

    def _validate(self, frame: ActionFrame, now: int) -> None:
        guard, invoked, claim = frame.node.state.validate, frame.invoked, frame.claim
        assert invoked is not None and claim is not None
        if guard is None:  # An edit took the guard away while this claim waited for it.
            self._follow(frame, facts.Validated, now, ok=True)
            return
        self._idle.discard(invoked.seq)
        reader = Evaluator(self.run.visits, frame)
        reader.needs.update((pinned.path, pinned) for pinned in claim.artifacts.values())
        work = Validate(
            invocation=invoked.seq,
            path=frame.path,
            node=frame.node,
            request=reader.request(guard),
            visit=invoked.visit,
            attempt=invoked.attempt,
            claim=ActionResult(claim.event, claim.output, claim.artifacts, claim.commit),
        )
        self.effects.append(self._with_files(work, frame))

    def finish(
        self, invocation: int, outcome: ActionResult | Verdict | Failure, now: int, jitter: float = 0
    ) -> None:
        """Take what an action or guard gave. It is dropped if the invocation lost a race and is closed."""
        frame = self.run.invocations.get(invocation)
        if frame is None or self.run.fault:
            return
        if isinstance(outcome, ActionResult):
            self._claim(frame, outcome, now)
        elif isinstance(outcome, Verdict):
            self._follow(frame, facts.Validated, now, **structs.asdict(outcome))
        elif frame.phase == "running" and (wait := next_wait(frame, outcome, jitter)):
            self._follow(
                frame,
                facts.RetryScheduled,
                now,
                until=now + wait.delay_ms,
                cause=wait.cause,
                message=outcome.message,
                progress=outcome.progress,
            )
            self._set_timer(frame)
        else:
            self._follow(
                frame, facts.Failed, now, code=outcome.code, message=outcome.message, seen=outcome.seen
            )

    def _claim(
        self,
        frame: ActionFrame,
        claim: ActionResult,
        now: int,
        by: facts.Answerer | None = None,
        signal: int | None = None,
    ) -> None:
        assert frame.invoked is not None
        self._record(
            facts.ActionCompleted(
                seq=self.seq + 1,
                at=now,
                path=frame.path,
                invocation=frame.invoked.seq,
                event=claim.event,
                output=claim.output,
                artifacts=claim.artifacts,
                commit=claim.commit,
                seen=claim.seen,
                by=by,
                signal=signal,
            )
        )
        if frame.phase == "validating":
            self._idle.add(frame.invoked.seq)
            self.run.agenda[frame] = None

    def let_go_on(self) -> None:
        """The pause is over, so what it held back may start."""
        self.run.agenda.update(self.held_back)
        self.held_back = {}

    def suspend(self, invocation: int, now: int) -> None:
        """An agent paused in good order at the run's limit. It goes on as soon as it may."""
        if (frame := self.run.invocations.get(invocation)) and not self.run.fault:
            self._follow(
                frame, facts.RetryScheduled, now, until=now, cause="budget", message="the run is at its limit"
            )
            self._set_timer(frame)

    def ask(self, invocation: int, questions: Iterable[facts.Question], now: int) -> None:
        """An action has put its work down to ask these. It is started again once all have an answer."""
        if (frame := self.run.invocations.get(invocation)) and not self.run.fault:
            for question in questions:
                self._follow(frame, facts.GateOpened, now, question=question)

    def attach(self, invocation: int) -> None:
        """An action that seemed lost is still at work elsewhere. Ask for its result, with no restart."""
        frame = self.run.invocations[invocation]
        if invocation in self._idle and frame.phase == "running" and not frame.awaits_retry:
            self.effects.append(self._work_again(frame))
            self._idle.remove(invocation)

    def lose(self, invocation: int) -> None:
        """Whoever ran this action or guard is gone, and left no outcome."""
        if frame := self.run.invocations.get(invocation):
            self._idle.add(invocation)
            self.run.agenda[frame] = None

    def answer(self, answer: gates.Answer, now: int) -> bool:
        """Take a checked answer. False if its gate has closed."""
        if (frame := gates.asker(self.run, answer.gate)) is None:
            return False
        assert frame.invoked is not None
        by = gates.answerer(frame, answer)
        if gates.is_result(frame, answer.event):
            self._claim(frame, ActionResult(answer.event, answer.output, answer.kept), now, by)
        elif frame.phase == "doubted" and answer.event == gates.FAIL:
            self._follow(frame, facts.Failed, now, code="INTERRUPTED", message="it was not run again", by=by)
        else:
            self._follow(frame, facts.GateAnswered, now, event=answer.event, output=answer.output, by=by)
            if frame.phase == "answered":
                self._idle.add(frame.invoked.seq)
                self.run.agenda[frame] = None
        return True

    def _worktrees(self, frame: Frame) -> tuple[str, ...]:
        return tuple(
            scope.path + (f"~{scope.parallel.visit}" if scope.parallel.visit > 1 else "")
            for scope in reversed(list(frame.scope.outward()))
            if isinstance(scope, Instance) and scope.node.state.worktree
        )

    def _setups(self, frame: Frame) -> tuple[Request | None, ...]:
        return tuple(
            Evaluator(self.run.visits, scope).request(worktree.setup) if worktree.setup else None
            for scope in reversed(list(frame.scope.outward()))
            if (worktree := scope.node.worktree)
        )

    def _merge_next(self) -> None:
        while self._merges:
            if self.run.is_active(self._merges[0]):
                self.effects.append(Merge(self._worktrees(self._merges[0])))
                return
            self._merges.popleft()

    def merged(self, commit: str, conflicts: tuple[str, ...], now: int) -> None:
        """Take the result of the `Merge` that was asked for last."""
        instance = self._merges.popleft()
        if self.run.is_active(instance) and not self.run.fault:
            if conflicts:
                self.append(facts.Conflicted, now, path=instance.path, files=conflicts, commit=commit)
            else:
                self.append(facts.Merged, now, path=instance.path, commit=commit)
        self._merge_next()

    def _due(self, invocation: int) -> int | None:
        if (frame := self.run.invocations.get(invocation)) is None:
            return None
        times = (frame.deadline, None if invocation in self._idle else frame.alarm)
        return min((time for time in times if time is not None), default=None)

    def _set_timer(self, frame: ActionFrame) -> None:
        assert frame.invoked is not None
        if (due := self._due(frame.invoked.seq)) is not None:
            heapq.heappush(self._timers, (due, frame.invoked.seq))
            if len(self._timers) > 4 * len(self.run.invocations) + 64:
                self._timers = sorted({timer for timer in self._timers if self._due(timer[1]) == timer[0]})

    def next_timer(self) -> int | None:
        """When `fire` is next needed."""
        timers = self._timers
        while timers and self._due(timers[0][1]) != timers[0][0]:
            heapq.heappop(timers)
        return timers[0][0] if timers and self.run.ended is None and self.run.fault is None else None

    def fire(self, now: int, invocation: int | None = None) -> None:
        """Act on the next timer, or on that of one invocation. Call it once that timer's time has come.

        If a signal that can be taken was sent by the time of the next timer, that is taken instead.
        """
        if invocation is None:
            due = self.next_timer()
            if due is not None and (match := self._next_signal()) and match.signal.sent_at <= due:
                return self._take_signal(match, now)
            invocation = self._timers[0][1]
        frame = self.run.invocations[invocation]
        if self._due(invocation) == frame.deadline:
            self.effects.append(Cancel(invocation, timed_out=True))
            self._follow(frame, facts.DeadlinePassed, now)
        elif frame.phase == "deferred":
            self._idle.add(invocation)
            self.run.agenda[frame] = None
            self._set_timer(frame)
        else:
            self._claim(frame, ActionResult(next(iter(frame.node.routes))), now)
