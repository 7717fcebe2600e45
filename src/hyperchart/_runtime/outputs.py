"""A finished run's output, as the Python type that its chart declares."""

from pathlib import Path
from typing import Any

from hyperchart import _usercode
from hyperchart._actions.faults import describe
from hyperchart._authoring import Chart
from hyperchart._chart.refs import Ref
from hyperchart._chart.schemas import PYTHON_TYPE, is_derived
from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import ChartVersion
from hyperchart._program import Program
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import Replay
from hyperchart._settings import Settings
from hyperchart._usercode import conversion, pytypes
from hyperchart._values import Json


def typed_output(settings: Settings, run_id: str, output: Json, chart: Chart[Any, Any] | None) -> Any:
    """Raises `INVALID_OUTPUT` where it would otherwise give plain data in place of that type."""
    try:
        if chart is None:
            with Engine(settings) as engine:
                replay = Replay(engine.store, run_id)
            kind = _declared(replay.history.pin, replay.program, output)
        else:
            kind = chart._output()
    except _usercode.LoadError as error:
        raise _invalid(run_id, f"its type cannot be loaded: {error.message}") from None
    if kind in (None, Any, str, int, bool):
        return output
    try:
        return conversion.reader_for(kind)(output)
    except Exception as error:
        why = error if isinstance(error, conversion.Unconvertible) else describe(error)
        raise _invalid(run_id, f"it does not fit {pytypes.describe(kind)}: {why}") from None


def _declared(pin: ChartVersion, program: Program, output: Json) -> Any:
    if pin.file is not None and pin.variable is not None:
        try:
            chart = _usercode.resolve(f"./{Path(pin.file).name}", pin.variable, Path(pin.file).parent)
            if isinstance(chart, Chart):
                return chart._output()
        except _usercode.LoadError:
            if isinstance(output, dict | list) and _has_types(pin.document) and not _reply_type(program):
                raise
    # Without the chart itself, the run still knows where the type of a whole reply or an `hc.bind` is.
    if (origin := _reply_type(program)) is None:
        return None
    return _usercode.contract_type(origin, Path(pin.directory))


def _reply_type(program: Program) -> dict[str, Json] | None:
    if is_derived(schema := program.chart.output_schema):
        origin: dict[str, Json] = schema[PYTHON_TYPE]
        return origin
    ref = program.chart.output
    if not isinstance(ref, Ref) or ref.selector != "result" or ref.path or ref.as_json:
        return None
    action = node.action if (node := program.nodes.get(ref.target or "")) else None
    return action.reply[PYTHON_TYPE] if action and is_derived(action.reply) else None


def _has_types(part: Json) -> bool:
    if isinstance(part, dict):
        return PYTHON_TYPE in part or any(map(_has_types, part.values()))
    return False


def _invalid(run_id: str, why: str) -> HyperchartError:
    remedy = f"put the type back as it was, or read the stored JSON with: hyperchart status {run_id} --json"
    return HyperchartError("INVALID_OUTPUT", f"the output of '{run_id}' cannot be read, as {why}; {remedy}")
