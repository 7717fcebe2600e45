"""The things that can happen next to a run that is waiting: the branches of a search."""

from functools import cache
from typing import NamedTuple

from msgspec import UNSET

from hyperchart._chart import model
from hyperchart._chart.schemas import mismatch
from hyperchart._machine import facts
from hyperchart._machine.frames import ActionFrame, Frame, SendFrame
from hyperchart._machine.signals import payload_of
from hyperchart._program import Node, Program, StatePath
from hyperchart._program.edges import events
from hyperchart.testing._fake_values import FakeValues
from hyperchart.testing._harness import Harness
from hyperchart.testing._scenario import Reply, Ruling, Scenario, Sending
from hyperchart.testing._signals import checked
from hyperchart.testing._types import takes


class Move(NamedTuple):
    path: str
    answer: Reply | Ruling | Sending | None
    """None if the state's deadline or wait comes first. A signal is sent to interrupt a container."""
    sound: bool = True


SPIN = Move("", None)
"""A loop with no action in it goes on."""


class Played(NamedTuple):
    facts: list[facts.Fact]
    cancels: bool
    """Whether it left a scope in which something else was under way."""
    local: bool
    """Whether it makes no difference to anything else when it happens."""


def play(harness: Harness, move: Move) -> Played:
    run = harness.run
    others = [
        frame
        for frame in run.frames.values()
        if isinstance(frame, ActionFrame | SendFrame) and frame.path != move.path
    ]
    run.entered = set()
    if isinstance(move.answer, Sending):
        harness.send(move.answer)
    elif move is not SPIN:
        frame = run.frames[move.path]
        assert isinstance(frame, ActionFrame) and frame.invoked is not None
        if move.answer is None:
            harness.machine.fire(harness.now, frame.invoked.seq)
        elif isinstance(move.answer, Ruling):
            harness.rule(frame.invoked.seq, move.answer)
        else:
            harness.reply(frame.invoked.seq, move.answer)
    recorded, _ = harness.run_to_idle()
    cancels = isinstance(move.answer, Sending) or not all(map(run.is_active, others))
    messages = any(isinstance(fact, facts.Enqueued | facts.Accepted | facts.Replied) for fact in recorded)
    # The branch that finishes last sets off what follows the join, which may be a message.
    joins = run.live_actors and any(isinstance(run.program.nodes[p].state, model.Final) for p in run.entered)
    return Played(recorded, cancels, not (cancels or messages or joins or harness.machine.busy))


class Choices:
    def __init__(self, program: Program, fakes: FakeValues, samples: Scenario) -> None:
        self._program = program
        self._fakes = fakes
        self._samples: dict[str, list[Reply]] = {}
        for key, replies in samples.replies.items():
            self._samples.setdefault(StatePath(key).static, []).extend(
                r for r in replies if r.output is not UNSET
            )
        for sent in checked(program, samples.signals):
            for node in (node for node in program.nodes.values() if sent.name in node.signals):
                self._samples.setdefault(node.path, []).append(Reply(sent.name, sent.output))
        self._answers, self._sendings = cache(self._find_answers), cache(self._find_sendings)
        self.unplayable: dict[str, None] = {}
        """The states for which no valid reply could be made up."""

    def is_given(self, node: Node[model.ActionState]) -> bool:
        """Whether the scenario has an output for each of its events."""
        named = {reply.event for reply in self._samples.get(node.path, ())}
        return None in named or named.issuperset(events(node))

    def moves(self, frame: ActionFrame) -> list[Move]:
        if frame.phase == "validating":
            return [Move(frame.path, Ruling(True)), Move(frame.path, Ruling(False))]
        return [Move(frame.path, answer, sound) for answer, sound in self._answers(frame.node)]

    def interrupts(self, container: Frame, name: str) -> list[Move]:
        return [
            Move(container.path, sending, sound) for sending, sound in self._sendings(container.node, name)
        ]

    def _find_sendings(self, node: Node, name: str) -> list[tuple[Sending, bool]]:
        schema = node.output_schema(name)
        return [
            (Sending(name, payload_of(schema, reply.output), make_output=reply.make_output), sound)
            for reply, sound in self._replies(node, name)
        ]

    def _find_answers(self, node: Node[model.ActionState]) -> list[tuple[Reply | None, bool]]:
        state = node.state
        if node.waits_for == "time":
            return [(None, True)]
        answers: list[tuple[Reply | None, bool]] = []
        for event in (possible := events(node)):
            answers += self._replies(node, event)
        if state.after:
            answers.append((None, True))
        if state.on_error or not (possible or state.after or node.waits_for == "gate"):
            for message in (
                (None, *self._fakes.failures(node)) if state.on_error else ["it has no transition to take"]
            ):
                answers.append((Reply(model.FAILED, message=message, permanent=bool(state.backoff)), True))
        return answers

    def _replies(self, node: Node, event: str) -> list[tuple[Reply, bool]]:
        schema, samples = node.output_schema(event), self._samples.get(node.path, [])
        samples = [reply for reply in samples if takes(self._program, node, reply.output, event)]
        if given := [(Reply(event, reply.output), True) for reply in samples if reply.event in (event, None)]:
            return given
        made = [
            (Reply(event, each.value, make_output=True), each.sound)
            for each in self._fakes.outputs(node, event)
            if not mismatch(schema, each.value)
        ]
        if not (made := made or [(Reply(event, reply.output), False) for reply in samples]):
            self.unplayable[node.path] = None
        return made
