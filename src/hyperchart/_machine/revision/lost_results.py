"""The steps that read a result without coming after it.

A ref with a `default` can read a state in another region. If that state's result is set aside, the reader is
still reached, so replaying alone would keep work that was made from a result which no longer exists.
"""

from collections.abc import Iterator
from functools import cached_property

from hyperchart._chart import model
from hyperchart._chart.refs import Value, refs_in
from hyperchart._machine import facts
from hyperchart._machine.frames import Frame
from hyperchart._program import Node, Program
from hyperchart._program.expressions import expressions

_GIVE_RESULTS = (facts.ActionCompleted, facts.Validated, facts.Enqueued)
_READ = (facts.Invoked, facts.Validated, facts.Spawned, facts.Enqueued, facts.Chosen, facts.ActorCreated)


class LostResults:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._lost: set[tuple[Frame, str]] = set()
        """Each state by its path, with the scope that kept its result."""
        self._senders: dict[str, Frame] = {}
        """By how the ids of their messages begin."""

    def keep(self, step: facts.Step, frame: Frame) -> None:
        """Take in a step that stays, with the frame that it first belonged to."""
        if isinstance(step, facts.Enqueued) and self._sources:
            self._senders[f"{step.path}:{step.visit}"] = frame

    def lose(self, step: facts.Step, frame: Frame) -> None:
        """Take in a step that was set aside, with the frame that it first belonged to."""
        if not self._sources:
            return
        if isinstance(step, _GIVE_RESULTS):
            self._lost.add((frame.scope, frame.node.path))
        self._lose_outputs_around(frame)
        if isinstance(step, facts.Replied) and (caller := self._senders.get(step.message.rpartition(":")[0])):
            self._lost.add((caller.scope, caller.node.path))
            self._lose_outputs_around(caller)

    def _lose_outputs_around(self, frame: Frame) -> None:
        """A sub-chart's output may follow from any step inside it."""
        subcharts = (each for each in frame.lineage() if isinstance(each.node.state, model.Subchart))
        self._lost.update((each.scope, each.node.path) for each in subcharts)

    def are_read_by(self, step: facts.Step, frame: Frame) -> bool:
        if not self._lost or not isinstance(step, _READ):
            return False
        return any(
            (scope, source) in self._lost
            for around in frame.lineage()
            for source in self._sources.get((around.node.path, around is frame), ())
            for scope in frame.scope.outward()
        )

    @cached_property
    def _sources(self) -> dict[tuple[str, bool], set[str]]:
        """The states that each one reads by a default: for its own steps (True), and for those inside it."""
        found: dict[tuple[str, bool], set[str]] = {}
        for node in self._program.nodes.values():
            for reader, value in (*expressions(node), *((node, edge.condition) for edge in node.exits)):
                for source in _defaulted(reader, value):
                    found.setdefault((node.path, True), set()).add(source)
            handed_in: list[tuple[Node, Value]] = [(e.target, e.transition.input) for e in node.exits]
            handed_in += ((actor, actor.state.input) for actor in node.actors.values())
            if isinstance(node.state, model.Subchart):
                handed_in.append((node, node.state.args))
            for receiver, value in handed_in:
                for source in _defaulted(node, value):
                    for own in True, False:
                        found.setdefault((receiver.path, own), set()).add(source)
        return found


def _defaulted(reader: Node, value: Value) -> Iterator[str]:
    for ref in refs_in(value):
        if ref.default is not None and (source := reader.find(ref.target or "")):
            yield source.path
