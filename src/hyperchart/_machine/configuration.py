"""Entering, leaving and completing states.

Everything here follows from the chart and the facts so far, so none of it is journaled. It runs until
each active frame needs a fact of its own, and leaves those frames on the agenda, or in `choosing`.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Literal, NamedTuple, assert_never

from msgspec import UNSET, UnsetType

from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine.arguments import bind_arguments, bind_inputs, has_typed_arguments
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.facts import Fault
from hyperchart._machine.frames import (
    ActionFrame,
    Actor,
    ChoiceFrame,
    CompoundFrame,
    Frame,
    Instance,
    ParallelFrame,
    Result,
    Root,
    SendFrame,
    Worker,
)
from hyperchart._program import Edge, Node, Program, Route
from hyperchart._values import Json

UNBOUND: dict[str, Json] = {}


class ItemFailure(NamedTuple):
    message: str
    spawned: int
    """The `seq` of the spawn that made the instance."""


class Provisional(NamedTuple):
    """A value of a sub-chart that the chart has moved on with, though a Python type may yet change it."""

    subchart: CompoundFrame
    part: Literal["args", "output", "entry"]
    """An `entry` needs no validation here, but may have read one of the values before it."""
    given: Json


class Configuration:
    def __init__(self, program: Program, args: dict[str, Json], run_id: str) -> None:
        self.program = program
        self.root = Root(program.root, run_id)
        # An edit may have added an argument since the run began.
        self.root.inputs[program.root] = args | {
            name: default for name, default in program.chart.defaults.items() if name not in args
        }
        self.frames: dict[str, Frame] = {}
        """Every active frame but the root and the workers, by concrete path."""
        self.agenda: OrderedDict[Frame, None] = OrderedDict()
        """The frames that may need a decision, oldest first."""
        self.choosing: OrderedDict[ChoiceFrame, None] = OrderedDict()
        """The choices that are yet to be made, oldest first."""
        self.listeners: OrderedDict[Frame, None] = OrderedDict()
        """The active frames that bear on who takes a signal, until the interpreter has indexed them."""
        self.unvalidated: dict[Frame, Json] = {}
        """What each of these frames was entered with, until its Python type has been asked about it."""
        self.provisional: list[Provisional] = []
        """In the order in which they were read. Their facts come before any other step, or never."""
        self.invocations: dict[int, ActionFrame] = {}
        """The invocations that are open."""
        self.visits: dict[str, int] = {}
        """How often each concrete path was invoked, spawned, sent from, placed or entered as a choice."""
        self.failed_items: dict[str, ItemFailure] = {}
        self.fault: Fault | None = None
        """Set once the run must fail; from then on nothing else is accepted."""
        self.live_actors = 0
        self.on_cancel: Callable[[int], None] | None = None
        self.latest: tuple[str, str] = ("", "")
        """The state and event that last moved the chart, for explaining where it ended up."""
        self._finished: deque[Frame] = deque()
        try:
            self.open(self.root, UNBOUND)
            self._run_to_idle()
        except HyperchartError as error:
            self.fail(error.code, program.chart.initial, error.message)

    def fail(self, code: str, path: str, message: str) -> None:
        self.fault = self.fault or Fault(code=code, path=path, message=message)

    def moved_by(self, frame: Frame, cause: str) -> None:
        self.latest = frame.path, cause
        scope = frame.scope
        while isinstance(scope, Instance):
            scope.latest = f"'{frame.path}' ended with {cause}"
            scope = scope.parallel.scope

    def is_active(self, frame: Frame) -> bool:
        return frame is self.root or self.frames.get(frame.path) is frame

    def listen(self, frame: Frame) -> None:
        """Call it when a frame is entered, started or given a slot. A map's items may turn out to wait."""
        self.listeners.pop(frame, None)
        if frame.node.signals or (isinstance(frame.node.state, model.Map) and self.program.signals):
            self.listeners[frame] = None

    def open(self, branch: CompoundFrame, bound: dict[str, Json], start: str | None = None) -> None:
        node = branch.node
        if node.actors:
            self._place_actors(branch)
        initial = node.initial if start is None else node.children[start]
        assert initial is not None
        self.enter(initial, branch, bound)

    def enter(
        self, node: Node, branch: CompoundFrame, bound: dict[str, Json], taint: str | None = None
    ) -> None:
        state, path = node.state, branch.inside(node.id)
        frame: Frame
        given = self._give_inputs(node, path, branch, bound) if node.inputs else None
        if isinstance(state, model.ActionState):
            frame = ActionFrame(node.of(model.ActionState), path, branch)
        elif isinstance(state, model.Final):
            branch.child, branch.final, branch.tainted = None, node.of(model.Final), taint
            if isinstance(branch, Instance) and state.outcome == "failed":
                branch.failure = branch.trouble or branch.latest or f"it reached '{node.id}'"
            self._wind_down(branch)
            return
        elif isinstance(state, model.Reply):
            frame = Frame(node, path, branch)
        elif isinstance(state, model.Receive):
            assert isinstance(branch, Worker)
            branch.child, branch.receive = None, node.of(model.Receive)
            branch.actor.idle.setdefault(branch.receive, {})[branch] = None
            self.agenda[branch.actor] = None
            return
        elif isinstance(state, model.Send):
            frame = SendFrame(node.of(model.Send), path, branch)
        elif isinstance(state, model.Map):
            frame = ParallelFrame(node, path, branch)
        elif isinstance(state, model.Choice):
            self.visits[path] = self.visits.get(path, 0) + 1
            choice = self._await_choice(node.exits[0], path, branch)
            if given is not None:
                self.unvalidated[choice] = given
            return
        elif isinstance(state, model.Compound | model.Parallel | model.Subchart):
            self._enter_scope(node, path, branch, bound)
            return
        else:
            assert not isinstance(state, model.Chart | model.ActorDecl | model.Unreadable)
            assert_never(state)
        branch.child = self.frames[path] = frame
        if given is not None:
            self.unvalidated[frame] = given
        if self.program.signals:
            self.listen(frame)
        self.agenda[frame] = None

    @staticmethod
    def _give_inputs(node: Node, path: str, branch: CompoundFrame, bound: dict[str, Json]) -> Json:
        """Gives what the state's Python type is yet to be asked about, or None if it has none."""
        if [*node.inputs] == node.typed_inputs == [*bound]:
            branch.scope.inputs[node] = bound
            return bound
        branch.scope.inputs[node] = bind_inputs(node.inputs, bound, path)
        return {name: bound[name] for name in node.inputs if name in bound} if node.typed_inputs else None

    def _enter_scope(self, node: Node, path: str, branch: CompoundFrame, bound: dict[str, Json]) -> None:
        state = node.state
        if isinstance(state, model.Parallel):
            branch.child = self.frames[path] = parallel = ParallelFrame(node, path, branch)
            parallel.unfinished = len(node.children)
            self.listen(parallel)
            self._place_actors(parallel)
            for region in node.children.values():
                self._enter_region(region, parallel, bound)
            if not node.children:
                self._wind_down(parallel)
            return
        branch.child = self.frames[path] = inner = CompoundFrame(node, path, branch)
        self.listen(inner)
        if isinstance(state, model.Subchart):
            given = self.pass_arguments(inner)
            if self.provisional:
                self.provisional.append(Provisional(inner, "entry", given))
            bound = UNBOUND
        self.open(inner, bound)

    def pass_arguments(self, subchart: Frame) -> Json:
        assert subchart.parent is not None
        state = subchart.node.of(model.Subchart).state
        chart, inputs = state.chart, subchart.parent.scope.inputs
        given = Evaluator(self.visits, subchart).value(state.args)
        given = {} if given is None else given
        if isinstance(given, dict) and has_typed_arguments(chart):
            defaults = {name: item for name, item in chart.defaults.items() if name not in given}
            inputs[subchart.node], self.unvalidated[subchart] = given | defaults, given
        else:
            inputs[subchart.node] = bind_arguments(chart, given)
        return given

    def _pass_output(self, subchart: CompoundFrame) -> Json:
        output = subchart.node.of(model.Subchart).state.chart.output
        value = None if output is UNSET else Evaluator(self.visits, subchart, subchart.final).value(output)
        subchart.scope.results[subchart.node] = Result(value)
        return value

    def read_again(self, stale: Provisional) -> Provisional:
        subchart = stale.subchart
        if stale.part == "output":
            return stale._replace(given=self._pass_output(subchart))
        given = self.pass_arguments(subchart)
        if stale.part == "args" or not self.is_active(subchart):
            self.unvalidated.pop(subchart, None)
        return stale._replace(given=given)

    def entered_with(self, frame: Frame) -> dict[str, Json]:
        """A state's inputs, or a sub-chart's arguments."""
        assert frame.parent is not None
        return frame.parent.scope.inputs.get(frame.node, {})

    def with_defaults(self, frame: Frame, given: Json, values: dict[str, Json]) -> dict[str, Json]:
        """What a type made of `given`, and the schema's default for whatever neither of them has."""
        held = self.entered_with(frame).items()
        return values | {name: item for name, item in held if name not in given and name not in values}

    def _enter_region(self, node: Node, parallel: ParallelFrame, bound: dict[str, Json]) -> None:
        region = CompoundFrame(node, parallel.inside(node.id), parallel)
        parallel.branches[node.id] = self.frames[region.path] = region
        self.listen(region)
        self.open(region, bound)

    def spawn(self, parallel: ParallelFrame, items: dict[str, Json]) -> None:
        parallel.scope.spawns[parallel.node] = parallel
        parallel.unfinished = len(items)
        self.listen(parallel)
        for key, item in items.items():
            instance = Instance(parallel, key, item)
            parallel.branches[key] = self.frames[instance.path] = instance
            self.open(instance, UNBOUND)
        if not items:
            self._finished.append(parallel)

    def take(
        self,
        route: Route,
        frame: Frame,
        output: Json | UnsetType = UNSET,
        schema: model.Schema = None,
        taint: str | None = None,
    ) -> None:
        """Leave a state. This is the only way to do so. A route of several edges then waits for `choose`.

        `frame` set it off, with `output` as what `event()` reads. The route may be that of a state around it.
        """
        edge, bound = route[0], UNBOUND
        left = self.leaver(frame, edge.source)
        if len(route) > 1:
            assert left.parent is not None
            self._close(left)
            choice = self._await_choice(edge, left.path, left.parent)
            choice.left, choice.trigger, choice.event, choice.taint = left, frame, output, taint
            return
        if edge.transition.input:
            reader = Evaluator(self.visits, frame, edge.source)
            reader.event, reader.event_schema = output, schema
            bound = reader.values(edge.transition.input)
        self._follow(edge, left, bound, taint)

    def _await_choice(self, first: Edge, path: str, parent: Frame) -> ChoiceFrame:
        choice = self.frames[path] = ChoiceFrame(first, path, parent)
        self.choosing[choice] = None
        if isinstance(parent, CompoundFrame):
            parent.child = choice
        return choice

    def reader(self, choice: ChoiceFrame) -> Evaluator:
        """Reads the conditions and the bindings of a choice."""
        reader = Evaluator(self.visits, choice.trigger, choice.node)
        reader.event, reader.event_schema = choice.event, choice.event_schema
        return reader

    def choose(self, choice: ChoiceFrame, entry: int) -> None:
        edge, bound = choice.route[entry], UNBOUND
        if edge.transition.input:
            bound = self.reader(choice).values(edge.transition.input)
        self._follow(edge, choice, bound, choice.taint)

    def _follow(self, edge: Edge, left: Frame, bound: dict[str, Json], taint: str | None) -> None:
        self._close(left)
        if isinstance(left.parent, ParallelFrame):
            self._enter_region(edge.target, left.parent, bound)
        else:
            assert isinstance(left.parent, CompoundFrame)
            self.enter(edge.target, left.parent, bound, taint)

    @staticmethod
    def leaver(frame: Frame, source: Node) -> Frame:
        """The frame that a transition declared on `source` leaves: for a map, all of it."""
        while frame.node is not source or isinstance(frame, Instance):
            assert frame.parent is not None
            frame = frame.parent
        return frame

    def _close(self, frame: Frame) -> None:
        if self.frames.get(frame.path) is not frame:
            return
        del self.frames[frame.path]
        self.agenda.pop(frame, None)
        if self.listeners:
            self.listeners.pop(frame, None)
        if self.unvalidated:
            self.unvalidated.pop(frame, None)
        if isinstance(frame, ActionFrame):
            if frame.invoked and self.invocations.pop(frame.invoked.seq, None) and self.on_cancel:
                self.on_cancel(frame.invoked.seq)
            return
        if isinstance(frame, ChoiceFrame):
            del self.choosing[frame]
        elif isinstance(frame, ParallelFrame):
            frame.slots = None
            for branch in frame.branches.values():
                # A choice may stand in for a region that is to begin again.
                self._close(self.frames.get(branch.path, branch) if self.choosing else branch)
        elif isinstance(frame, CompoundFrame) and frame.child:
            self._close(frame.child)
            frame.child = None
        self._close_actors(frame)

    def _place_actors(self, owner: Frame) -> None:
        actors = []
        for node in owner.node.actors.values():
            path = owner.inside(node.id)
            generation = self.visits[path] = self.visits.get(path, 0) + 1
            actors.append(Actor(node, path if generation == 1 else f"{path}~{generation}", owner))
        owner.actors = tuple(actors)
        for actor in actors:
            actor.watchers = tuple(frame for frame in owner.lineage() if frame.actors)
            self.frames[actor.path] = actor
            self.agenda[actor] = None
            self.live_actors += 1

    def _close_actors(self, owner: Frame) -> None:
        for actor in owner.actors:
            if actor.phase == "open":
                actor.phase = "draining"
                self.agenda[actor] = None

    def stop_actor(self, actor: Actor) -> None:
        actor.phase = "stopped"
        del self.frames[actor.path]
        self.agenda.pop(actor, None)
        self.live_actors -= 1
        if all(sibling.phase == "stopped" for sibling in actor.parent.actors):
            self._finished.append(actor.parent)
        if not self.live_actors:
            self.agenda[self.root] = None

    def _wind_down(self, owner: Frame) -> None:
        """The owner's own work is over. It is finished once its actors have drained."""
        if isinstance(owner, Instance) and not owner.node.state.worktree:
            self._free_slot(owner)
        if owner.actors:
            self._close_actors(owner)
        else:
            self._finished.append(owner)

    def _free_slot(self, instance: Instance) -> None:
        if slots := instance.parallel.slots:
            for frame in slots.release(instance):
                self.agenda[frame] = None
                if self.program.signals and self.is_active(frame):
                    self.listen(frame)

    def _run_to_idle(self) -> None:
        """Complete whatever has finished. A queue, since one completion can lead to any number more."""
        while self._finished:
            frame = self._finished.popleft()
            if frame is self.root:
                self.agenda[frame] = None
            elif not self.is_active(frame):
                continue
            elif isinstance(frame, Instance):
                if frame.node.state.worktree and frame.failure is None:
                    frame.merging = True
                    self.agenda[frame] = None
                else:
                    self.end_instance(frame)
            elif isinstance(frame, ParallelFrame):
                self.take(frame.node.route("on_done"), frame, taint=_taint(frame))
            else:
                assert isinstance(frame, CompoundFrame)
                self._end_branch(frame)

    def end_instance(self, instance: Instance) -> None:
        if instance.failure is not None:
            self.failed_items[instance.path] = ItemFailure(instance.failure, instance.parallel.spawned)
        elif self.failed_items:
            self.failed_items.pop(instance.path, None)
        if instance.node.state.worktree:
            self._free_slot(instance)
        self._join(instance, instance.parallel)

    def _join(self, branch: CompoundFrame, parallel: ParallelFrame) -> None:
        self._close(branch)
        parallel.unfinished -= 1
        if not parallel.unfinished:
            self._wind_down(parallel)

    def _end_branch(self, branch: CompoundFrame) -> None:
        state = branch.node.state
        assert branch.final is not None
        if self.unvalidated and isinstance(state, model.Subchart):
            # It ends before any step in it has had its arguments validated.
            for each in reversed(list(branch.lineage())):
                if isinstance(each, CompoundFrame) and each in self.unvalidated:
                    self.provisional.append(Provisional(each, "args", self.unvalidated.pop(each)))
        if isinstance(branch.parent, ParallelFrame):
            self._join(branch, branch.parent)
        elif not isinstance(state, model.Subchart):
            self.take(branch.node.route("on_done"), branch, taint=branch.tainted)
        elif not (branch.failed or branch.tainted):
            value = self._pass_output(branch)
            if self.provisional or state.chart.output_schema is not None:
                self.provisional.append(Provisional(branch, "output", value))
            self.take(branch.node.route("on_done"), branch)
        elif route := branch.node.route("on_failed"):
            self.take(route, branch)
        else:
            where = branch.tainted or branch.inside(branch.final.id)
            self.fail("FAILED_FINAL", where, f"the sub-chart '{state.chart.id}' ended at '{where}'")


def _taint(parallel: ParallelFrame) -> str | None:
    if isinstance(parallel.node.state, model.Parallel):
        for region in parallel.branches.values():
            if region.final and (region.failed or region.tainted):
                return region.tainted or region.inside(region.final.id)
    return None
