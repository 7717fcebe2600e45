"""The real machine with no world around it. `simulate` and `explore` both play on this stage.

The harness runs the machine until it needs an answer, and takes answers in whatever order its player
chooses. Its `now` is whatever the player last set, from 0. Only a `wait` with `until` asks what time 0 is.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import UNSET, UnsetType

from hyperchart._actions.contracts import Refused
from hyperchart._actions.results import invalid_reply
from hyperchart._chart import model
from hyperchart._chart.paths import first_straying
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, gates
from hyperchart._machine.effects import (
    ActionResult,
    Cancel,
    Failure,
    Merge,
    Perform,
    Request,
    Validate,
    Verdict,
)
from hyperchart._machine.frames import Actor, ChoiceFrame, CompoundFrame, Frame
from hyperchart._machine.interpreter import Interpreter
from hyperchart._machine.signals import payload_of
from hyperchart._machine.state import RunState
from hyperchart._program import Node, Program, StatePath
from hyperchart._values import Json
from hyperchart.testing._scenario import Reply, Ruling, Sending
from hyperchart.testing._types import DryTypes

ENDLESS = ("ENDLESS_LOOP", "ENDLESS_DRAIN")


def _refusal(work: Perform | Validate) -> Failure | Verdict | None:
    state, request = work.node.state, work.request
    code = state.action if isinstance(work, Perform) else state.validate
    assert code is not None
    if not (request.artifacts or request.reads):
        return None
    if not (problem := first_straying(code, request.artifacts, request.plain_reads())):
        return None
    if isinstance(work, Perform):
        return Failure("INVALID_ARTIFACT_PATH", problem, "permanent")
    return Verdict(False, problem) if isinstance(code, model.Script) else Failure("GUARD_FAILED", problem)


class StepBudget:
    """Tells much work from a loop: a state's first visit earns facts to spend, and its later ones do not."""

    PER_ITEM = 50

    def __init__(self, allowance: int) -> None:
        self.left = allowance
        self.seen: set[str] = set()

    def spend(self, fact: facts.Fact) -> None:
        self.left -= 1
        if isinstance(fact, facts.Invoked):
            items = 0
        elif isinstance(fact, facts.Spawned):
            items = len(fact.items)
        elif isinstance(fact, facts.Enqueued):
            items = len(fact.inputs)
        else:
            return
        if (path := StatePath(fact.path).keyed) not in self.seen:
            self.seen.add(path)
            self.left += self.PER_ITEM * (1 + items)


class _Watched(RunState):
    """Notes the states that are entered; many of them leave no fact."""

    def __init__(self, program: Program, args: dict[str, Json]) -> None:
        self.entered: set[str] = set()
        super().__init__(program, args)

    def enter(
        self, node: Node, branch: CompoundFrame, bound: dict[str, Json], taint: str | None = None
    ) -> None:
        self.entered.add(node.path)
        super().enter(node, branch, bound, taint)


class _Machine(Interpreter):
    overrule: Callable[[ChoiceFrame], int | None] | None = None
    """Sees each choice before it is made, and may name the entry to take whatever the conditions say."""

    def choose(self, choice: ChoiceFrame, now: int, entry: int | None = None) -> None:
        super().choose(choice, now, self.overrule(choice) if self.overrule else entry)

    def interruptible(self) -> Iterator[tuple[Frame, str]]:
        return self._router.interruptible() if self._router else iter(())


class Harness:
    def __init__(
        self,
        program: Program,
        args: dict[str, Json],
        *,
        made_up: bool = False,
        repeatable: bool = False,
        start: int | None = None,
    ) -> None:
        self.run = _Watched(program, args)
        self.types = DryTypes(program, made_up=made_up, repeatable=repeatable)
        epoch = time.time_ns() // 1_000_000 if start is None else start
        self.machine = _Machine(self.run, 1, {}, types=self.types, epoch=epoch)
        self.now = 0
        self.backlog = 0
        """The messages that were sent and are not yet answered."""
        self.offered: dict[str, int] = {}
        """The size of the latest batch from each state that sends."""
        self._artifacts: dict[int, dict[str, str]] = {}
        self.refused: dict[int, Failure | Verdict] = {}
        """How the work ends that a real run would not start, whatever the player answers."""

    def run_to_idle(self) -> tuple[list[facts.Fact], list[Perform | Validate | Cancel]]:
        """Let the machine decide all it can. A gate or waiter comes out as a `Perform`, like any action.

        A loop with no action in it would never give the player a turn, so it is left while still busy.
        """
        machine, budget = self.machine, StepBudget(200 + StepBudget.PER_ITEM * min(self.backlog, 1_000_000))
        recorded: list[facts.Fact] = []
        cues: list[Perform | Validate | Cancel] = []
        while True:
            while machine.facts or machine.effects:
                new, effects, machine.facts, machine.effects = machine.facts, machine.effects, [], []
                recorded += new
                for fact in new:
                    budget.spend(fact)
                    self._note(fact, cues)
                for effect in effects:
                    if isinstance(effect, Merge):
                        machine.merged("", (), self.now)
                    else:
                        self._expect(effect)
                        cues.append(effect)
            if not machine.busy or (budget.left < 0 and not self.run.fault):
                return recorded, cues
            machine.step(self.now)

    def _note(self, fact: facts.Fact, cues: list[Perform | Validate | Cancel]) -> None:
        if isinstance(fact, facts.Enqueued):
            self.backlog += len(fact.inputs)
            self.offered[StatePath(fact.path).keyed] = len(fact.inputs)
        elif isinstance(fact, facts.Replied):
            self.backlog -= 1
        elif isinstance(fact, facts.Invoked) and (gates.opens_gate(fact) or fact.action == "signal"):
            node = self.run.program.node_at(fact.path)
            assert node is not None
            cues.append(
                Perform(
                    invocation=fact.seq,
                    path=fact.path,
                    node=node.of(model.ActionState),
                    request=Request(fact.text),
                    visit=fact.visit,
                    attempt=fact.attempt,
                )
            )

    def _expect(self, effect: Perform | Validate | Cancel) -> None:
        if isinstance(effect, Cancel):
            self._artifacts.pop(effect.invocation, None)
            self.refused.pop(effect.invocation, None)
        elif refusal := _refusal(effect):
            self.refused[effect.invocation] = refusal
        elif effect.request.artifacts:
            self._artifacts[effect.invocation] = effect.request.artifacts

    def _pinned(self, invocation: int) -> dict[str, facts.ArtifactRef]:
        paths = self._artifacts.pop(invocation, {})
        return {name: facts.ArtifactRef(path=path, sha256="") for name, path in paths.items()}

    def reply(self, invocation: int, reply: Reply) -> tuple[str, Json | UnsetType]:
        """End an action, and give the event that its reply counts as, with the output as it is stored."""
        frame, event, output = self.run.invocations[invocation], reply.event, reply.output
        assert event is not None
        artifacts, outcome = self._pinned(invocation), self.refused.pop(invocation, None)
        if outcome:
            output = UNSET
        elif event == model.FAILED:
            message = reply.message or "the scenario fails it"
            outcome = Failure("ACTION_FAILED", message, "permanent" if reply.permanent else "error")
        else:
            try:
                if frame.gates and output is UNSET and event in frame.node.routes:
                    output = gates.checked_output(frame, invocation, event, output)
                elif frame.node.signals:
                    output = payload_of(frame.node.output_schema(event), output)
                output = self.types.reply(frame.node, event, output, made_up=reply.make_output)
            except Refused as error:
                outcome = invalid_reply(error).failure
            except HyperchartError as error:
                outcome = Failure("INVALID_REPLY", error.message)
        self.machine.finish(invocation, outcome or ActionResult(event, output, artifacts), self.now)
        return model.FAILED if outcome else event, output

    def send(self, sending: Sending) -> None:
        """Give the run a signal whose payload is as it would be stored."""
        self.types.made_up |= sending.make_output
        fields = {"name": sending.name, "output": sending.output, "key": sending.key}
        self.machine.receive(self.now, who="", sent_at=self.now, **fields)
        self.machine.deliver_signals(self.now)

    def rule(self, invocation: int, ruling: Ruling) -> None:
        verdict = Verdict(ruling.ok, ruling.reason, self._pinned(invocation))
        self.machine.finish(invocation, self.refused.pop(invocation, verdict), self.now)

    def endless(self, recent: list[facts.Fact]) -> facts.Fault:
        """What a run that keeps making these facts is caught in."""
        steps = (facts.Invoked, facts.Enqueued, facts.Spawned)
        laps = Counter(StatePath(fact.path).keyed for fact in recent if isinstance(fact, steps))
        states = sorted(path for path, count in laps.items() if count > 1) or sorted(laps) or [""]
        circle = ", ".join(f"'{path}'" for path in states[:5]) + (" and more" if len(states) > 5 else "")
        if all("@" in path for path in states):
            for actor in self.run.frames.values():
                path = StatePath(actor.path).keyed
                if (
                    isinstance(actor, Actor)
                    and actor.phase == "draining"
                    and states[0].startswith(f"{path}.")
                ):
                    message = f"the actor never drains: it keeps going through {circle}"
                    return facts.Fault(code="ENDLESS_DRAIN", path=path, message=message)
        message = f"the run never ends: it keeps going through {circle}"
        return facts.Fault(code="ENDLESS_LOOP", path=states[0], message=message)
