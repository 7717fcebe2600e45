"""Runs that the chart's shape alone shows to be endless.

A search proves that by visiting every situation ahead. It cannot where mailboxes grow without end.
"""

from hyperchart._chart import model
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
            if self._can_end([edge.target for edge in handlers(actor) if edge.label == message] or None)
        }:
            self._immortal -= mortal

    def _can_end(self, starts: list[Node] | None) -> bool:
        """Whether a reply or a last final can be reached with no immortal message sent on the way."""
        if starts is None:
            return True
        seen, pending = set(starts), list(starts)
        while pending:
            state = (node := pending.pop()).state
            if isinstance(state, model.Send) and (node.addressee(state.to), state.event) in self._immortal:
                continue
            onward = {edge.target for edge in edges(node)}
            if isinstance(state, model.Reply) or (isinstance(state, model.Final) and not onward):
                return True
            pending += onward - seen
            seen |= onward
        return False

    def __call__(self, run: RunState) -> bool:
        actors = [frame for frame in run.frames.values() if isinstance(frame, Actor)]
        if any((a.node, message.event) in self._immortal for a in actors for message in a.mailbox.values()):
            return True
        active = [frame.node for frame in run.frames.values() if frame.node.actor is None]
        active = [node for node in active if not isinstance(node.state, model.ActorDecl)]
        return run.root.final is None and not self._can_end(active)
