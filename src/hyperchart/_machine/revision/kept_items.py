"""The work that keyed items keep when their map's list is made again.

Everything after a state that runs again is set aside, the map too. But if all that runs again before the map
is what makes its list, then an item that comes back equal has nothing new to work on. So its results are
offered to it, up to the first that cannot be taken over as it is.
"""

from collections.abc import Collection

from hyperchart._chart import model
from hyperchart._chart.refs import refs_in
from hyperchart._machine import facts
from hyperchart._machine.frames import Frame, Instance, ParallelFrame
from hyperchart._machine.reuse import item_fingerprint
from hyperchart._machine.revision.replay import Trace
from hyperchart._program import Node, Program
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
    guarded: set[int] = set()
    for step, frame in zip(trace.steps, trace.frames, strict=True):
        if step.seq not in dropped:
            continue
        item = _item_of(frame, maps)
        if item is None:
            if isinstance(step, facts.Spawned) and _only_its_list_is_new(frame, undone, program):
                maps.add(frame)
            elif isinstance(step, facts.Invoked | facts.Enqueued):
                undone.add(frame.node)
        elif item in ended or step.seq in targets or not _can_be_taken_over(step, frame):
            ended.add(item)
        elif isinstance(step, facts.Invoked):
            first.setdefault(frame, step)
            if step.guarded:
                guarded.add(step.seq)
        elif (isinstance(step, facts.ActionCompleted) and step.invocation not in guarded) or (
            isinstance(step, facts.Validated) and step.ok
        ):
            found[step.invocation] = item_fingerprint(item, first[frame])
    return found


def _item_of(frame: Frame, maps: Collection[Frame]) -> Instance | None:
    around = frame.scope.outward() if maps else ()
    return next((each for each in around if isinstance(each, Instance) and each.parallel in maps), None)


def _only_its_list_is_new(map: Frame, undone: Collection[Node], program: Program) -> bool:
    state, now = map.node.state, program.nodes.get(map.node.path)
    if not isinstance(map, ParallelFrame) or not isinstance(state, model.Map) or state.key is None:
        return False
    # Work that was committed to a branch which others share cannot be told from theirs.
    if now is None or ((program.has_worktrees or state.worktree) and not (state.worktree and now.worktree)):
        return False
    refs = list(refs_in(state.over))
    makers = {map.node.find(ref.target) for ref in refs if ref.target and "result" in ref.selector}
    if map.node.parent and any(ref.selector == "input" for ref in refs):
        siblings = map.node.parent.children.values()
        makers.update(each for each in siblings if any(edge.target is map.node for edge in each.exits))
    return all(not makers.isdisjoint(node.lineage()) for node in undone)


def _can_be_taken_over(step: facts.Step, frame: Frame) -> bool:
    if isinstance(step, facts.Invoked):
        return reentry(frame.node) is None
    if isinstance(step, facts.ActionCompleted) and step.by:
        return not step.by.edits
    return not isinstance(step, _ENDS_AN_OFFER)
