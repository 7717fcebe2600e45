"""The work that keyed items keep when their map's list is made again.

Everything after a state that runs again is set aside, the map too. But if all that runs again before the map
is what makes its list, then an item that comes back equal has nothing new to work on. So its results are
offered to it, up to the first that cannot be taken over as it is. Those that it has not yet
taken outlast a later revision on the same terms, such as the retry of a list that could not be made.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cache

from hyperchart._chart import model
from hyperchart._chart.refs import refs_in
from hyperchart._machine import facts
from hyperchart._machine.frames import Frame, Instance
from hyperchart._machine.reuse import CachedResult, item_fingerprint
from hyperchart._machine.revision.replay import Trace
from hyperchart._program import Node, Program, StatePath
from hyperchart._program.expressions import reentry

_ENDS_AN_OFFER = (facts.Enqueued, facts.Merged, facts.Conflicted, facts.Failed, facts.DeadlinePassed)


def offers(
    trace: Trace, program: Program, dropped: Collection[int], targets: Collection[int]
) -> dict[int, str]:
    """As in `Revised.item_results`. `program` is the chart that the run goes on under."""
    found: dict[int, str] = {}
    undone: set[Node] = set()
    """The actions outside those items that are set aside."""
    maps: set[Frame] = set()
    ended: set[Instance] = set()
    first: dict[Frame, facts.Invoked] = {}
    for step, frame in zip(trace.steps, trace.frames, strict=True):
        if step.seq not in dropped:
            continue
        item = _item_of(frame, maps)
        if item is None:
            if isinstance(step, facts.Spawned) and _only_its_list_is_new(frame.node, undone, program):
                maps.add(frame)
            elif isinstance(step, facts.Invoked | facts.Enqueued):
                undone.add(frame.node)
        elif item in ended or step.seq in targets or not _can_be_taken_over(step, frame):
            ended.add(item)
        elif isinstance(step, facts.Invoked):
            first.setdefault(frame, step)
        elif invoked := trace.accepted_by(step):
            found[invoked.seq] = item_fingerprint(item, first[frame])
    return found


def standing(
    unused: Iterable[CachedResult],
    trace: Trace,
    program: Program,
    dropped: Collection[int],
    named: Collection[str],
) -> dict[int, str]:
    """The offers of earlier revisions that still hold. `named` are the paths that must really run."""
    pairs = zip(trace.steps, trace.frames, strict=True)
    undone = {
        frame.node
        for step, frame in pairs
        if step.seq in dropped and isinstance(step, facts.Invoked | facts.Enqueued)
    }

    @cache
    def holds(path: str) -> bool:
        node = trace.program.nodes.get(path)
        map = next(filter(_is_keyed, node.lineage() if node else ()), None)
        return map is not None and _only_its_list_is_new(
            map, [each for each in undone if map not in each.lineage()], program
        )

    spawns = {step.path: step for step in trace.steps if isinstance(step, facts.Spawned)}
    return {
        result.invoked.seq: result.item
        for result in unused
        if result.item
        and holds(StatePath(result.invoked.path).static)
        and not _is_ruled_out(result.invoked, named, spawns)
    }


def _is_ruled_out(
    invoked: facts.Invoked, named: Collection[str], spawns: Mapping[str, facts.Spawned]
) -> bool:
    """Whether it lies within a named path, or in an item that a later list was without."""
    path = invoked.path
    for around in (path, *(path[:index] for index, mark in enumerate(path) if mark in ".#")):
        map, _, key = around.rpartition("#")
        spawn = None if "." in key else spawns.get(map)
        if spawn and spawn.seq > invoked.seq and key not in spawn.items:
            return True
        if around in named or StatePath(around).static in named:
            return True
    return False


def _is_keyed(node: Node) -> bool:
    return isinstance(node.state, model.Map) and node.state.key is not None


def _item_of(frame: Frame, maps: Collection[Frame]) -> Instance | None:
    around = frame.scope.outward() if maps else ()
    return next((each for each in around if isinstance(each, Instance) and each.parallel in maps), None)


def _only_its_list_is_new(map: Node, undone: Collection[Node], program: Program) -> bool:
    state, now = map.state, program.nodes.get(map.path)
    if not isinstance(state, model.Map) or state.key is None:
        return False
    # Work that was committed to a branch which others share cannot be told from theirs.
    if now is None or ((program.has_worktrees or state.worktree) and not (state.worktree and now.worktree)):
        return False
    refs = list(refs_in(state.over))
    makers = {map.find(ref.target) for ref in refs if ref.target and "result" in ref.selector}
    if map.parent and any(ref.selector == "input" for ref in refs):
        siblings = map.parent.children.values()
        makers.update(each for each in siblings if any(edge.target is map for edge in each.exits))
    return all(not makers.isdisjoint(node.lineage()) for node in undone)


def _can_be_taken_over(step: facts.Step, frame: Frame) -> bool:
    if isinstance(step, facts.SignalTaken) or (frame.node.signals and isinstance(step, facts.Invoked)):
        return False  # A signal is taken once.
    if isinstance(step, facts.Invoked):
        return reentry(frame.node) is None
    if isinstance(step, facts.ActionCompleted) and step.by:
        return not step.by.edits
    return not isinstance(step, _ENDS_AN_OFFER)
