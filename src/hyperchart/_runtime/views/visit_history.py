"""A projection that remembers the states which the run has left.

Each scope keeps a *trail*: the children on its way from its start to where it is now. Entering a child
that is on the trail cuts the trail back to it, and what falls off is the work of an earlier traversal.
"""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from hyperchart._chart import model
from hyperchart._machine import facts
from hyperchart._machine.frames import (
    Actor,
    ChoiceFrame,
    CompoundFrame,
    Frame,
    Instance,
    ParallelFrame,
    Worker,
)
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._program import Node, Program, Route
from hyperchart._runtime.run.replay import Replay
from hyperchart._values import Json


class LastVisit(Struct, eq=False):
    """The latest visit to a state, region, map instance, actor or worker."""

    node: Node
    path: str
    children: "dict[str, LastVisit]" = {}
    trail: "list[LastVisit]" = []
    current: bool = True
    """False once it has fallen off the trail of its scope."""
    frame: Frame | None = None
    """Kept after it was left. A final and a `receive` have none."""
    outcome: Literal["done", "failed", "cancelled"] | None = None
    """Set when it ends by its own doing."""
    visits: int = 0
    since: int = 0
    ended_at: int | None = None


class VisitHistory(RunState):
    """Further steps can be applied at any time, each at a constant cost."""

    def __init__(self, program: Program, history: History) -> None:
        self.marks: dict[str, LastVisit] = {}
        self._at = history.started.at
        super().__init__(program, history.args, history.choices, history.run_ids)

    def apply(self, step: facts.Step) -> None:
        self._at = step.at
        if type(step) is facts.Invoked and (frame := self.frames.get(step.path)):
            scope = frame.scope
            while isinstance(scope, Instance) and not scope.started:  # Until now it waited for a slot.
                self.marks[scope.path].since, scope = step.at, scope.parallel.scope
        super().apply(step)
        if type(step) is facts.Invoked and step.attempt == 1:
            self.marks[step.path].since = step.at

    def open(self, branch: CompoundFrame, bound: dict[str, Json], start: str | None = None) -> None:
        if start is None:
            if branch.parent is None:
                self._visit(branch.node, "", None)
            elif isinstance(branch.parent, ParallelFrame):
                self._visit(branch.node, branch.path, self.marks[branch.parent.path])
            self.marks[branch.path].frame = branch
        super().open(branch, bound, start)
        self._mark_actors(branch)

    def enter(
        self, node: Node, branch: CompoundFrame, bound: dict[str, Json], taint: str | None = None
    ) -> None:
        if isinstance(branch, Worker) and branch.path not in self.marks:
            self._visit(branch.node, branch.path, self.marks[branch.actor.path]).frame = branch
        scope, path = self.marks[branch.path], branch.inside(node.id)
        if (earlier := self.marks.get(path)) and earlier.current:
            while earlier.current and scope.trail:
                scope.trail.pop().current = False
        mark = self._visit(node, path, scope)
        scope.trail.append(mark)
        if isinstance(node.state, model.Final):
            self._end(mark, "failed" if node.state.outcome == "failed" else "done")
            scope.ended_at = self._at
        super().enter(node, branch, bound, taint)
        if frame := branch.child:
            mark.frame = frame
            if isinstance(frame, ParallelFrame):
                self._mark_actors(frame)

    def take(
        self,
        route: Route,
        frame: Frame,
        output: Json | UnsetType = UNSET,
        schema: model.Schema = None,
        taint: str | None = None,
    ) -> None:
        source, field, mark = route[0].source, route[0].field, self.marks[frame.path]
        if field == "after" or (field == "transitions" and frame.node.children):  # A signal interrupts it.
            self._end(mark, "cancelled")
        elif field in ("transitions", "on_error"):
            leaver = self.leaver(frame, source)
            for passed in frame.lineage():
                self._end(self.marks[passed.path], "failed" if passed.path in self.caught else "done")
                if passed is leaver:
                    break
        elif mark.outcome is None:
            self._end(mark, "failed" if isinstance(frame, CompoundFrame) and frame.failed else "done")
        super().take(route, frame, output, schema, taint)

    def choose(self, choice: ChoiceFrame, entry: int) -> None:
        if choice.left is None:
            self._end(self.marks[choice.path], "done")
        super().choose(choice, entry)

    def end_instance(self, instance: Instance) -> None:
        self._end(self.marks[instance.path], "done" if instance.failure is None else "failed")
        super().end_instance(instance)

    def stop_actor(self, actor: Actor) -> None:
        for frame in (actor, *actor.workers):
            self._end(self.marks[frame.path], "done")
        super().stop_actor(actor)

    def _mark_actors(self, owner: Frame) -> None:
        for actor in owner.actors:
            if actor.path not in self.marks:
                self._visit(actor.node, actor.path, self.marks[owner.path]).frame = actor

    def _visit(self, node: Node, path: str, scope: LastVisit | None) -> LastVisit:
        if (mark := self.marks.get(path)) is None:
            mark = self.marks[path] = LastVisit(node, path)
        else:
            for earlier in mark.trail:
                earlier.current = False
            mark.trail.clear()
            if isinstance(mark.frame, ParallelFrame) and isinstance(node.state, model.Map):
                mark.children.clear()  # The next spawn may have other keys.
            mark.current, mark.frame, mark.outcome, mark.ended_at = True, None, None, None
        mark.visits += 1
        mark.since = self._at
        if scope:
            scope.children[path] = mark
        return mark

    def _end(self, mark: LastVisit, outcome: Literal["done", "failed", "cancelled"]) -> None:
        mark.outcome, mark.ended_at = outcome, self._at


def track(replay: Replay) -> VisitHistory:
    """In place of `replay.projection()`."""
    with replay.folding():
        replay.fold(run := VisitHistory(replay.program, replay.history))
    return run
