"""The signals that a run can be sent, waits for and keeps."""

from itertools import islice

from msgspec import structs

from hyperchart._chart.schemas import without_origin
from hyperchart._machine.frames import ActionFrame
from hyperchart._machine.signals import AwaitedSignal, awaited
from hyperchart._program import Node
from hyperchart._runtime.views.inspector.run_index import RunIndex
from hyperchart._values import Json, clip, to_text

_LISTED = 25
_CHARACTERS = 300
"""Of a payload."""


def signals_of(run: RunIndex, path: str = "") -> Json:
    """Of the whole run, or only those that are awaited at or inside `path`. None if the chart has none."""
    if not run.program.signals:
        return None
    inside = (f"{path}.", f"{path}#") if path else ""
    waits = [each for each in awaited(run.run) if f"{each.path}.".startswith(inside)]
    kept = {} if path else run.history.signals.kept
    declared = {} if path or run.run.ended else run.program.signals
    return {
        "declared": [{"name": name, "schema": _schema(name, charts)} for name, charts in declared.items()],
        "awaited": {"first": [_awaited(run, each) for each in waits[:_LISTED]], "total": len(waits)},
        "kept": {
            "first": [
                {
                    **{name: getattr(each, name) for name in ("seq", "name", "key", "id", "who", "sent_at")},
                    "payload": "" if each.output in (None, {}) else clip(to_text(each.output), _CHARACTERS),
                }
                for each in islice(kept.values(), _LISTED)
            ],
            "total": len(kept),
        },
    }


def _awaited(run: RunIndex, signal: AwaitedSignal) -> Json:
    """The invocation tells one round of a loop from the next."""
    frame = run.run.frames[signal.path]
    assert isinstance(frame, ActionFrame) and frame.invoked
    return structs.asdict(signal) | {"invocation": frame.invoked.seq}


def _schema(name: str, charts: list[Node]) -> Json:
    """Where sub-charts declare one name in different ways, any JSON can be typed."""
    first, *others = (without_origin(chart.declared[name].schema) for chart in charts)
    return first if all(other == first for other in others) else True
