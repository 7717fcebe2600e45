"""Whether the states that lie ahead of a run can use the stale results that a deploy would keep.

Nobody is asked at a deploy, so a run that would fail on such a result is held before it takes an answer.
Only what is sure to fail counts: a field that the result lacks, or a parameter that refuses it.
"""

from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from msgspec import structs

from hyperchart._actions.functions.signatures import callee_of
from hyperchart._chart import model
from hyperchart._chart.refs import Ref, refs_in
from hyperchart._errors import HyperchartError
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.state import RunState
from hyperchart._program import Node
from hyperchart._program.expressions import expressions


def require_usable(run_id: str, run: RunState, stale: Collection[str], directory: Path) -> None:
    """`stale` has the paths of states as they are written, and `directory` is the chart's."""
    reads_after = cache(lambda node, path: list(_reads_after(node, run.program.nodes[path])))
    for path in filter(run.program.nodes.__contains__, stale):
        for frame in run.invocations.values():
            for reader, ref in reads_after(frame.node, path):
                if why := _fault(Evaluator(run.visits, frame, reader), ref, directory):
                    raise HyperchartError(
                        "CHART_STALE",
                        f"'{reader.path}' can no longer use the result that '{path}' gave: {why}; "
                        f"to run that again: hyperchart redo {run_id} --stale",
                    )


def _reads_after(active: Node, producer: Node) -> Iterator[tuple[Node, Ref]]:
    """The reads of the producer's result that the run can get to before it is made again."""
    around = set(producer.lineage())
    pending = [active, *(edge.target for node in active.lineage() for edge in node.exits)]
    seen = set(around)
    while pending and active is not producer:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        pending += (*node.children.values(), *(edge.target for edge in node.exits))
        for reader, value in expressions(node):
            for ref in refs_in(value):
                if ref.selector in ("result", "join_result_of") and reader.find(ref.target or "") is producer:
                    yield reader, ref


def _fault(evaluator: Evaluator, ref: Ref, directory: Path) -> str | None:
    try:
        evaluator.value(structs.replace(ref, path=()))
    except HyperchartError:
        return None  # It is still to be made.
    try:
        value, reader = evaluator.value(ref), evaluator.node
        if isinstance(action := reader.action, model.Function):
            for name in (name for name, given in action.args.items() if given is ref):
                callee_of(action, reader, directory).check_value(name, value)
    except Exception as error:
        return str(error)
    return None
