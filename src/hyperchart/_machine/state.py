"""The state of a run, which is what its steps add up to. Applying them in order is called the *fold*.

1. Only `apply` moves a run, and a live run and a replay both go through it. So whatever a driver knew,
   the next one learns from the journal alone.
2. It reads nothing but the step and the chart: no clock, file or user code. The same steps always give
   the same state.
3. A step that does not belong where the run now is raises `ReplayMismatch` and changes nothing. Revisions
   rely on this: they leave a step out, and whatever depended on it is refused. Which steps an action takes
   in which phase is the table in `phases.py`.
4. It holds what is active and what can still be read, never the history. A step costs time in proportion
   to the depth of its state, however long the run or wide the map.
"""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from msgspec import UNSET, structs

from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, review, visit_settings
from hyperchart._machine.configuration import UNBOUND, Configuration
from hyperchart._machine.frames import (
    ActionFrame,
    Actor,
    ChoiceFrame,
    CompoundFrame,
    Frame,
    Instance,
    ParallelFrame,
    QueuedMessage,
    Result,
    Retry,
    RetryCount,
    Scope,
    SendFrame,
    Worker,
)
from hyperchart._machine.phases import TRANSITIONS
from hyperchart._machine.run_ids import DRY_RUN, RunIds
from hyperchart._program import Program
from hyperchart._values import Json, digest

F = TypeVar("F", bound=Frame)

Picks: TypeAlias = Mapping[int, Sequence[facts.Pick]]
"""As in `facts.Revised.choices`."""
NO_PICKS: Picks = {}
START = 1
"""The `seq` of the fact that starts a run."""


class ReplayMismatch(Exception):
    """`skipped`: the chart does not get to this step. `broken`: it does, but cannot apply it."""

    def __init__(self, fit: Literal["skipped", "broken"], why: str) -> None:
        super().__init__(why)
        self.fit = fit
        self.why = why


class RunState(Configuration):
    def __init__(
        self, program: Program, args: dict[str, Json], picks: Picks = NO_PICKS, ids: RunIds = DRY_RUN
    ) -> None:
        self.ended: facts.RunEnded | None = None
        self.conversations: dict[str, int] = {}
        """The latest invocation of each agent state."""
        self.caught: dict[str, facts.Invoked] = {}
        """The states whose latest visit failed and took `on_error`."""
        self.pins: dict[str, tuple[facts.ArtifactRef, Scope]] = {}
        """By normalised path: the latest pin, accepted or not, and the scope that made it."""
        self._picks = picks
        self._ids = ids if len(ids) > 1 else ()
        super().__init__(program, args, ids[0][1])
        for pick in picks.get(START, ()):
            self.pick(pick)

    def name_as_of(self, seq: int) -> None:
        """Make `run_id()` give what it gave when that fact was made."""
        if self._ids:
            self.root.run_id = next(id for until, id in self._ids if seq < until)

    def apply(self, step: facts.Step) -> None:
        if self._ids:
            self.name_as_of(step.seq)
        if self.fault and not isinstance(step, facts.RunEnded):
            raise ReplayMismatch("skipped", f"the run has failed by then: {self.fault.message}")
        begun = self.frames.get(step.path) if self.unvalidated else None
        earlier = len(self.provisional)
        try:
            _FOLDS[type(step)](self, step)
            if earlier and not isinstance(step, facts.Converted):
                del self.provisional[:earlier]
            # What a step has read stays as it is, also where it was never validated.
            for frame in begun.lineage() if begun else ():
                self.unvalidated.pop(frame, None)
            if self._finished:
                self._run_to_idle()
        except HyperchartError as error:
            self.fail(error.code, step.path, error.message)
        if self._picks:
            for pick in self._picks.get(step.seq, ()):
                self.pick(pick)

    def pick(self, pick: facts.Pick) -> None:
        """It has no effect if a revision has taken away part of what led to the choice."""
        choice = self.frames.get(pick.path)
        if isinstance(choice, ChoiceFrame) and 0 <= pick.entry < len(choice.route) and not self.fault:
            try:
                self.choose(choice, pick.entry)
                self._run_to_idle()
            except HyperchartError as error:
                self.fail(error.code, pick.path, error.message)

    def frame_for(self, step: facts.Step, kind: type[F]) -> F:
        frame = self.frames.get(step.path)
        if frame is None:
            raise ReplayMismatch("skipped", "the chart does not get to this state")
        if type(frame) is not kind:
            if kind is ChoiceFrame or (isinstance(frame, ChoiceFrame) and frame.left):
                raise ReplayMismatch("skipped", "the chart does not get to this visit of the state")
            raise ReplayMismatch("broken", "the state is of another kind now")
        return frame

    def _count(self, step: facts.Spawned | facts.Invoked | facts.Enqueued, frame: Frame) -> None:
        if step.visit != self.visits.get(step.path, 0) + 1:
            raise ReplayMismatch("skipped", f"the chart does not get to visit {step.visit} of this state")
        self.visits[step.path] = step.visit
        self.agenda.pop(frame, None)

    def _open(self, step: facts.InvocationFact) -> ActionFrame:
        frame = self.invocations.get(step.invocation)
        if frame is None or frame.phase not in TRANSITIONS[type(step)].sources:
            raise ReplayMismatch("skipped", "the chart does not get to this attempt")
        return frame

    def _bound(self, step: facts.Bound) -> None:
        frame = self.frames.get(step.path)
        if frame is None or frame.parent is None:
            raise ReplayMismatch("skipped", "the chart does not get to this state")
        self.unvalidated.pop(frame, None)
        frame.parent.scope.inputs[frame.node] = self.with_defaults(frame, step.given, step.values)
        self._pass_on(frame)

    def _converted(self, step: facts.Converted) -> None:
        """It has no effect if a revision has taken away the value that it is about."""
        about = step.subchart, step.part, digest(step.given)
        for index, (subchart, part, given) in enumerate(self.provisional):
            if (subchart.path, part, digest(given)) != about:
                continue
            if part == "output":
                subchart.scope.results[subchart.node] = Result(step.value)
            else:
                subchart.scope.inputs[subchart.node] = self.with_defaults(subchart, given, step.value)
                self._pass_on(subchart)
            self.provisional = [self.read_again(later) for later in self.provisional[index + 1 :]]
            return

    def _pass_on(self, frame: Frame) -> None:
        """The sub-charts that a sub-chart begins with were passed its arguments as they were given."""
        pending = [frame] if isinstance(frame.node.state, model.Subchart) else []
        while pending:
            if (inner := pending.pop()) is not frame and isinstance(inner.node.state, model.Subchart):
                self.pass_arguments(inner)
            if isinstance(inner, ParallelFrame):
                pending += filter(self.is_active, inner.branches.values())
            elif isinstance(inner, CompoundFrame) and inner.child:
                pending.append(inner.child)

    def _spawned(self, step: facts.Spawned) -> None:
        parallel = self.frame_for(step, ParallelFrame)
        if not isinstance(parallel.node.state, model.Map):
            raise ReplayMismatch("broken", "the state is no map now")
        if parallel.spawned:
            raise ReplayMismatch("skipped", "the map's earlier visit does not end")
        self._count(step, parallel)
        if isinstance(limit := parallel.node.state.concurrency, int | None):
            parallel.concurrency = limit
        else:
            parallel.concurrency = visit_settings.completed(step.settings, self.visits, parallel).concurrency
        parallel.spawned, parallel.visit = step.seq, step.visit
        self.spawn(parallel, step.items)

    def _chosen(self, step: facts.Chosen) -> None:
        choice = self.frame_for(step, ChoiceFrame)
        if choice.label != step.label or (entry := choice.entry_of(step)) is None:
            raise ReplayMismatch("skipped", f"the state does not go on to '{step.target}'")
        self.choose(choice, entry)

    def _invoked(self, step: facts.Invoked) -> None:
        frame = self.frame_for(step, ActionFrame)
        last = frame.invoked
        if frame.phase != "ready" or step.attempt != (last.attempt + 1 if last else 1):
            raise ReplayMismatch("skipped", "the chart does not get to this attempt")
        if (kind := frame.node.state.action.kind) != step.action:
            raise ReplayMismatch("broken", f"the action was of the kind '{step.action}' and is '{kind}' now")
        if last is None:
            self._count(step, frame)
        elif last.visit != step.visit:
            raise ReplayMismatch("skipped", f"the chart does not get to visit {step.visit} of this state")
        else:
            self.agenda.pop(frame, None)
            frame.retry_count = frame.retried = None
            frame.questions = frame.answers = ()
        frame.invoked, frame.phase = step, "running"
        if frame.node.settings:
            stored = last.settings if last and not step.settings else step.settings
            frame.invoked = structs.replace(
                step, settings=visit_settings.completed(stored, self.visits, frame)
            )
        self.invocations[step.seq] = frame
        if kind == "signal":
            self.listen(frame)
        if kind == "agent":
            self.conversations[step.path] = step.seq
        if self.caught:
            self.caught.pop(step.path, None)
        scope = frame.scope
        while isinstance(scope, Instance) and not scope.worked:
            scope.started, scope.worked = True, step.reuses is None
            scope = scope.parallel.scope

    def _action_completed(self, step: facts.ActionCompleted) -> None:
        frame = self._open(step)
        if step.artifacts:
            self._pin(step, frame)
        if frame.invoked and frame.invoked.guarded:
            frame.claim, frame.phase = step, "validating"
        else:
            self._accept(frame, step, step.artifacts)

    def _validated(self, step: facts.Validated) -> None:
        frame = self._open(step)
        claim, retries = frame.claim, frame.retries
        assert claim is not None and frame.invoked is not None
        frame.claim = None
        self._pin(step, frame)
        if step.ok:
            self._accept(frame, claim, claim.artifacts | step.artifacts)
        elif retries is not None and (count := frame.invoked.attempt) > retries:
            times = "once" if count == 1 else f"{count} times"
            self._catch(
                frame, "RETRIES_EXHAUSTED", f"rejected {times}" + (f": {step.reason}" if step.reason else "")
            )
        else:
            del self.invocations[step.invocation]
            frame.phase, frame.reason = "ready", step.reason
            self.listen(frame)
            self.agenda[frame] = None

    def _pin(self, step: facts.ActionCompleted | facts.Validated, frame: ActionFrame) -> None:
        for pinned in step.artifacts.values():
            self.pins[posixpath.normpath(pinned.path)] = pinned, frame.scope
        for scope in frame.scope.outward() if step.artifacts else ():
            if isinstance(scope, Instance):
                scope.parallel.has_artifacts = True

    def own_pins(self, frame: ActionFrame, paths: Iterable[str]) -> tuple[facts.ArtifactRef, ...]:
        """The latest pins at those paths. What another item or worker wrote is not this one's."""
        found = filter(None, (self.pins.get(posixpath.normpath(path)) for path in paths))
        return tuple(
            pin for pin, scope in found if scope in frame.scope.outward() or frame.scope in scope.outward()
        )

    def _accept(
        self, frame: ActionFrame, claim: facts.ActionCompleted, artifacts: dict[str, facts.ArtifactRef]
    ) -> None:
        node = frame.node
        if (route := node.routes.get(claim.event)) is None:
            known = ", ".join(node.routes) or "none"
            self._catch(
                frame, "UNHANDLED_EVENT", f"nothing handles the event '{claim.event}' (handled: {known})"
            )
            return
        del self.invocations[claim.invocation]
        if not artifacts:
            frame.scope.results[node] = Result(claim.output)
        elif claim.by and claim.by.edits:
            frame.scope.results[node] = Result(claim.output)
            review.keep_edits(frame, claim)
        else:
            frame.scope.results[node] = Result(claim.output, artifacts, claim.seq)
        self.moved_by(frame, claim.event)
        self.take(route, frame, claim.output, node.output_schema(claim.event))

    def _signal_taken(self, step: facts.SignalTaken) -> None:
        frame = self.frames.get(step.path)
        if frame is None or isinstance(frame, ChoiceFrame):
            raise ReplayMismatch("skipped", "the chart does not get to this state")
        node = frame.node
        if step.event not in node.signals or node.action is not None:
            raise ReplayMismatch("broken", f"it took the signal {step.event}, which has no route now")
        self.moved_by(frame, f"the signal {step.event}")
        self.take(node.routes[step.event], frame, step.output, node.output_schema(step.event))

    def _catch(self, frame: ActionFrame, code: str, message: str) -> None:
        assert frame.invoked is not None
        del self.invocations[frame.invoked.seq]
        frame.phase = "ready"
        if not (route := frame.node.route("on_error")):
            self.fail(code, frame.path, message)
            return
        self.caught[frame.path] = frame.invoked
        if isinstance(frame.scope, Instance):
            frame.scope.trouble = message
        self.moved_by(frame, f"{code}: {message}")
        self.take(route, frame, {"code": code, "message": message})

    def _failed(self, step: facts.Failed) -> None:
        self._catch(self._open(step), step.code, step.message)

    def _deadline_passed(self, step: facts.DeadlinePassed) -> None:
        frame = self._open(step)
        if not (route := frame.node.route("after")):
            raise ReplayMismatch("broken", "the state timed out, and has no deadline now")
        del self.invocations[step.invocation]
        self.moved_by(frame, "its deadline")
        self.take(route, frame)

    def _retry_scheduled(self, step: facts.RetryScheduled) -> None:
        frame = self._open(step)
        frame.phase, frame.deferred = "deferred", step
        if step.cause != "budget":
            frame.retry_count = RetryCount(frame.waits_at(step.progress) + 1, step)

    def _retried(self, step: facts.Retried) -> None:
        frame = self._open(step)
        frame.retry_count, frame.retried = None, Retry(step.at, restarted=False)

    def _outcome_unknown(self, step: facts.OutcomeUnknown) -> None:
        frame = self._open(step)
        frame.phase, frame.doubted = "doubted", step.seq

    def _gate_opened(self, step: facts.GateOpened) -> None:
        frame = self._open(step)
        frame.phase, frame.questions = "asking", (*frame.questions, step)

    def _gate_answered(self, step: facts.GateAnswered) -> None:
        frame = self._open(step)
        if step.by.gate not in (still_open := frame.gates):
            raise ReplayMismatch("skipped", "the action does not open this gate")
        if frame.phase == "asking":
            frame.answers += (step,)
        if len(still_open) == 1:
            frame.phase = "answered"

    def _restarted(self, step: facts.Restarted) -> None:
        frame = self._open(step)
        frame.phase = "running"
        if frame.retried:
            frame.retried = frame.retried._replace(restarted=True)

    def _merging(self, step: facts.Step) -> Instance:
        instance = self.frame_for(step, Instance)
        if not instance.merging:
            raise ReplayMismatch("skipped", "the instance does not get to its merge")
        instance.merging = False
        self.agenda.pop(instance, None)
        return instance

    def _merged(self, step: facts.Merged) -> None:
        self.end_instance(self._merging(step))

    def _conflicted(self, step: facts.Conflicted) -> None:
        instance = self._merging(step)
        instance.trouble = f"its merge conflicts in {', '.join(step.files)}"
        if resolver := instance.node.state.on_conflict:
            instance.final = None
            self.open(instance, UNBOUND, resolver)
        else:
            instance.failure = instance.trouble
            self.end_instance(instance)

    def _actor_created(self, step: facts.ActorCreated) -> None:
        actor = self.frame_for(step, Actor)
        if actor.workers:
            raise ReplayMismatch("skipped", "the actor exists already")
        actor.input = step.input
        actor.workers = [Worker(actor, index) for index in range(actor.node.state.pool or 1)]
        for worker in reversed(actor.workers):
            assert actor.node.initial is not None
            self.enter(actor.node.initial, worker, UNBOUND)

    def addressee(self, sender: SendFrame) -> Actor:
        placement = sender.node.addressee(sender.node.state.to)
        return next(actor for frame in sender.lineage() for actor in frame.actors if actor.node is placement)

    def _enqueued(self, step: facts.Enqueued) -> None:
        sender = self.frame_for(step, SendFrame)
        state, actor = sender.node.state, self.addressee(sender)
        if sender.awaited:
            raise ReplayMismatch("skipped", "the state's earlier call gets no reply")
        if (actor.path, state.event) != (step.to, step.event) or (len(step.inputs) > 1 and not state.batch):
            raise ReplayMismatch(
                "broken", f"it sent {step.event} to '{step.to}', and sends something else now"
            )
        self._count(step, sender)
        for index, input in enumerate(step.inputs):
            id = f"{step.path}:{step.visit}:{index}"
            actor.mailbox[id] = QueuedMessage(id, step.event, input, sender if state.call else None, index)
        for watcher in actor.watchers:
            watcher.load += len(step.inputs)
        self.agenda[actor] = None
        if state.call:
            sender.awaited, sender.replies = len(step.inputs), [None] * len(step.inputs)
        else:
            self.take(sender.node.route("target"), sender)

    def _accepted(self, step: facts.Accepted) -> None:
        actor = self.frame_for(step, Actor)
        if step.message not in actor.mailbox or not actor.workers:
            raise ReplayMismatch("skipped", "the message is never sent")
        if step.worker >= len(actor.workers):
            raise ReplayMismatch("skipped", f"the pool has no worker {step.worker} now")
        worker, event = actor.workers[step.worker], actor.mailbox[step.message].event
        if (receive := worker.receive) is None:
            raise ReplayMismatch("skipped", "the worker is still busy with an earlier message")
        if event not in receive.state.on:
            raise ReplayMismatch("broken", f"'{receive.id}' does not receive {event} now")
        del actor.idle[receive][worker]
        worker.receive, worker.message = None, actor.mailbox.pop(step.message)
        self.agenda[actor] = None
        self.enter(receive.route("on", event)[0].target, worker, UNBOUND)

    def _replied(self, step: facts.Replied) -> None:
        frame = self.frame_for(step, Frame)
        worker = frame.scope
        assert isinstance(worker, Worker) and worker.message is not None
        message, caller = worker.message, worker.message.caller
        if message.id != step.message:
            raise ReplayMismatch("skipped", "the worker is still busy with an earlier message")
        if caller and caller.node.state.target is None and step.event not in caller.node.routes:
            raise ReplayMismatch("broken", f"'{caller.path}' has no route for this reply now")
        worker.message = None
        self.take(frame.node.route("target"), frame)
        for watcher in worker.actor.watchers:
            watcher.load -= 1
            if not watcher.load:
                self.agenda.update((actor, None) for actor in watcher.actors if actor.phase == "draining")
        if caller and self.is_active(caller):
            self._wake(caller, message, step, worker.actor)

    def _wake(self, caller: SendFrame, message: QueuedMessage, step: facts.Replied, actor: Actor) -> None:
        state = caller.node.state
        caller.replies[message.position] = step.output
        caller.awaited -= 1
        if caller.awaited:
            return
        output = caller.replies if state.batch else step.output
        caller.scope.results[caller.node] = Result(None if output is UNSET else output)
        self.moved_by(caller, step.event or "its reply")
        if state.target is not None:
            self.take(caller.node.route("target"), caller)
        else:
            assert step.event is not None and actor.node.template is not None
            replies = actor.node.template.protocol[message.event].replies or {}
            self.take(caller.node.routes[step.event], caller, output, replies.get(step.event))

    def _actor_closed(self, step: facts.ActorClosed) -> None:
        actor = self.frame_for(step, Actor)
        if actor.phase != "draining" or actor.told:
            raise ReplayMismatch("skipped", "the actor's owner does not end")
        actor.told = True
        self.agenda[actor] = None

    def _actor_stopped(self, step: facts.ActorStopped) -> None:
        actor = self.frame_for(step, Actor)
        if not actor.told or not actor.workers or actor.parent.load:
            raise ReplayMismatch("skipped", "the actor does not drain")
        self.stop_actor(actor)

    def _run_ended(self, step: facts.RunEnded) -> None:
        if step.error is None and (self.root.final is None or self.live_actors):
            raise ReplayMismatch("skipped", "the chart does not get to its end")
        self.ended = step

    def exits(self, step: facts.Step) -> Frame | None:
        """The scope that this step would leave, cancelling whatever else is active in it."""
        if isinstance(step, facts.SignalTaken):
            return self.frames.get(step.path)
        if isinstance(step, facts.ActionCompleted | facts.Validated) and (
            frame := self.invocations.get(step.invocation)
        ):
            claim = step if isinstance(step, facts.ActionCompleted) else frame.claim if step.ok else None
            if claim and (route := frame.node.routes.get(claim.event)) and route[0].source is not frame.node:
                scope = self.leaver(frame, route[0].source)
                return scope if isinstance(scope, ParallelFrame | CompoundFrame) else None
        return None


_FOLDS: dict[type[facts.Step], Callable[[RunState, Any], None]] = {
    facts.Bound: RunState._bound,
    facts.Converted: RunState._converted,
    facts.Spawned: RunState._spawned,
    facts.Chosen: RunState._chosen,
    facts.Invoked: RunState._invoked,
    facts.ActionCompleted: RunState._action_completed,
    facts.Validated: RunState._validated,
    facts.SignalTaken: RunState._signal_taken,
    facts.Failed: RunState._failed,
    facts.DeadlinePassed: RunState._deadline_passed,
    facts.RetryScheduled: RunState._retry_scheduled,
    facts.Retried: RunState._retried,
    facts.OutcomeUnknown: RunState._outcome_unknown,
    facts.GateOpened: RunState._gate_opened,
    facts.GateAnswered: RunState._gate_answered,
    facts.Restarted: RunState._restarted,
    facts.Merged: RunState._merged,
    facts.Conflicted: RunState._conflicted,
    facts.ActorCreated: RunState._actor_created,
    facts.Enqueued: RunState._enqueued,
    facts.Accepted: RunState._accepted,
    facts.Replied: RunState._replied,
    facts.ActorClosed: RunState._actor_closed,
    facts.ActorStopped: RunState._actor_stopped,
    facts.RunEnded: RunState._run_ended,
}
