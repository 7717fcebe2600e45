"""Runs that the chart's shape alone shows to be endless.

A search proves that by visiting every situation ahead. It cannot where mailboxes grow without end.
"""

from hyperchart._chart import model
from hyperchart._graphs import reachable
from hyperchart._machine.frames import Actor
from hyperchart._machine.state import RunState
from hyperchart._program import Node, Program
from hyperchart._program.edges import edges, handlers


class NonTermination:
    def __init__(self, program: Program) -> None:
        self._immortal = {
            (node, message)
            for node in program.nodes.values()
            if node.template
            for message in node.template.protocol
        }
        """The messages that cannot be handled without sending another of these."""
        while mortal := {
            (actor, message)
            for actor, message in self._immortal
            if not (starts := [e.target for e in handlers(actor) if e.label == message])
            or self._can_end(starts)
        }:
            self._immortal -= mortal

    def _can_end(self, starts: list[Node]) -> bool:
        """Whether a reply or a last final can be reached with no immortal message sent on the way."""
        return any(
            isinstance(node.state, model.Reply)
            or (isinstance(node.state, model.Final) and not any(edges(node)))
            for node in reachable(starts, self._onward)
        )

    def _onward(self, node: Node) -> list[Node]:
        state = node.state
        blocks = isinstance(state, model.Send) and (node.addressee(state.to), state.event) in self._immortal
        return [] if blocks else [edge.target for edge in edges(node)]

    def __call__(self, run: RunState) -> bool:
        actors = [frame for frame in run.frames.values() if isinstance(frame, Actor)]
        if any((a.node, message.event) in self._immortal for a in actors for message in a.mailbox.values()):
            return True
        active = [frame.node for frame in run.frames.values() if frame.node.actor is None]
        active = [node for node in active if not isinstance(node.state, model.ActorDecl)]
        return run.root.final is None and not self._can_end(active)
