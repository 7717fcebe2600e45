"""The settings of a state that come from data: its delays, `until`, `retries`, `model` and `concurrency`.

1. They are worked out once, for the step that begins the visit, and that step holds them. So a kill, a later
   attempt or an edit of the expression changes nothing for a visit that has begun.
2. A number that the chart spells is never journaled. Editing it takes effect at once.
"""

from collections.abc import Callable
from contextlib import suppress

from msgspec import structs

from hyperchart import _limits
from hyperchart._chart.cursor import LARGEST_INTEGER
from hyperchart._chart.expressions import Expr
from hyperchart._chart.hints import describe
from hyperchart._chart.instants import EXAMPLE, instant_of
from hyperchart._chart.refs import Template, refs_in
from hyperchart._errors import HyperchartError
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.facts import VisitSettings
from hyperchart._machine.frames import Frame
from hyperchart._program import Program
from hyperchart._values import Json


def work_out(visits: dict[str, int], frame: Frame) -> VisitSettings:
    """Those of a visit that begins now. A value that will not do raises `EXPRESSION_FAILED`."""
    reader = Evaluator(visits, frame)
    return VisitSettings(**{name: _value(reader, name, each) for name, each in frame.node.settings.items()})


def completed(stored: VisitSettings | None, visits: dict[str, int], frame: Frame) -> VisitSettings:
    """What a step holds, with the settings that were not from data until a later edit made them so."""
    found = stored or VisitSettings()
    for name, written in frame.node.settings.items():
        if getattr(found, name) is None:
            # Unfinished work for which it fails begins again, and the run fails there.
            with suppress(HyperchartError):
                found = structs.replace(found, **{name: _value(Evaluator(visits, frame), name, written)})
    return found


def known_models(root: Frame, program: Program) -> dict[str, str]:
    """By path, the models from data that the run's arguments alone decide."""
    found = {}
    for node in program.nodes.values():
        written = node.settings.get("model")
        if written is None or node.chart is not root.node:
            continue
        if all(ref.selector == "arg" for ref in refs_in(written)):
            with suppress(HyperchartError):  # A condition may keep the run away from that state.
                found[node.path] = _value(Evaluator({}, root), "model", written)
    return found


def _value(reader: Evaluator, name: str, written: Template | Expr) -> Json:
    field = "after.delay_ms" if name == "deadline_ms" else name
    try:
        value = reader.value(written)
    except HyperchartError as error:
        raise HyperchartError("EXPRESSION_FAILED", f"cannot work out `{field}`: {error.message}") from None
    try:
        return _READERS[name](value)
    except ValueError as error:
        message = f"`{field}` is {written}, which gives {describe(value)}; that {error}"
        raise HyperchartError("EXPRESSION_FAILED", message) from None


def _whole(least: int, most: int) -> Callable[[Json], int]:
    def read(value: Json) -> int:
        if type(value) is float and not value.is_integer():
            raise ValueError("is no whole number, so put round() around it")
        if type(value) not in (int, float) or value < least:
            raise ValueError(f"must be a whole number, {least} or more")
        if value > most:
            raise ValueError(f"must be at most {most:,}")
        return int(value)

    return read


def _instant(value: Json) -> int:
    try:
        return instant_of(value if isinstance(value, str) else "")
    except ValueError as error:
        raise ValueError(f"{error}. Give one such as {EXAMPLE}") from None


def _model(value: Json) -> str:
    # Some executors put it on a command line.
    name = value.strip() if isinstance(value, str) else ""
    if not name or name.startswith("-") or not name.isprintable() or len(name) > _LONGEST_MODEL:
        raise ValueError("must be the name of a model, or 'inherit' for the one that the agent has anyway")
    return name


_LONGEST_MODEL = 1_000
_READERS: dict[str, Callable[[Json], Json]] = {
    "delay_ms": _whole(0, _limits.DELAY_MS),
    "deadline_ms": _whole(1, _limits.DELAY_MS),
    "until": _instant,
    "retries": _whole(0, LARGEST_INTEGER),
    "concurrency": _whole(1, LARGEST_INTEGER),
    "model": _model,
}
