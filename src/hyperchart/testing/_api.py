"""`simulate` and `explore` for Python callers: from their objects to a program and a scenario."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

from msgspec.structs import replace

from hyperchart._authoring import Chart, arguments_of, source_of_chart
from hyperchart._chart import model
from hyperchart._chart.source import Source
from hyperchart._compiler import compile_chart
from hyperchart._errors import HyperchartError
from hyperchart._loading.charts import load
from hyperchart._program import Program
from hyperchart._settings import load_settings
from hyperchart._usercode import Event, Rejection, conversion
from hyperchart._values import Json, require_json
from hyperchart.testing import _exploration, _simulation
from hyperchart.testing._results import Exploration, Simulation
from hyperchart.testing._scenario import Scenario, parse_scenario, read_scenario

ChartLike: TypeAlias = Chart[Any, Any] | str | os.PathLike[str] | Mapping[str, Any]
ScenarioLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


def simulate(
    chart: ChartLike,
    args: object = None,
    *,
    replies: Mapping[str, object] | None = None,
    guards: Mapping[str, object] | None = None,
    signals: Sequence[str | Mapping[str, object]] | None = None,
    scenario: ScenarioLike | None = None,
) -> Simulation:
    """Play one run of a chart, its file or its document. A run that fails is a result, not an exception.

    `replies` and `guards` map a state's path to one entry or a list of them, and override `scenario`.
    A reply is an event's name, an `hc.Event`, an output model, an exception, or a scenario's entry.
    A verdict is a bool, `hc.reject(reason)`, or a scenario's entry. Whatever is left out is made up.
    `signals` lists those that are sent, each as in a scenario: `name`, `output`, `key` and `at_ms`.
    """
    __tracebackhide__ = True
    program = program_of(chart)
    played = _scenario(program, args, replies, guards, scenario)
    if signals is not None:
        played = replace(played, signals=_parsed({"signals": signals}).signals)
    result = _simulation.simulate(program, played)
    if isinstance(chart, Chart) and result.outcome == "complete" and (kind := chart._output()) is not None:
        try:
            return replace(result, output=conversion.reader_for(kind)(result.output))
        except conversion.Unconvertible as error:
            # Made-up data knows a model's schema, and not its validators.
            made_up = args is None and bool(program.chart.args)
            if not (made_up or any(row.made_up and row.output is not None for row in result.invocations)):
                raise HyperchartError(
                    "INVALID_OUTPUT", f"the output does not fit its type: {error}"
                ) from None
    return result


def explore(
    chart: ChartLike,
    args: object = None,
    *,
    replies: Mapping[str, object] | None = None,
    scenario: ScenarioLike | None = None,
    max_items: int = _exploration.MAX_ITEMS,
    max_situations: int = _exploration.MAX_SITUATIONS,
    max_seconds: float = _exploration.MAX_SECONDS,
) -> Exploration:
    """Try every event, signal, verdict, deadline, caught failure and order, for runs that fail or never end.

    `args`, and the outputs in `replies` or `scenario`, are used in place of made-up ones.
    """
    __tracebackhide__ = True
    bounds: dict[str, Any] = {
        "max_items": max_items,
        "max_situations": max_situations,
        "max_seconds": max_seconds,
    }
    for name, bound in bounds.items():
        if not (isinstance(bound, int | float) and bound > 0):
            raise HyperchartError("INVALID_BOUND", f"{name} is {bound!r}; give a number above 0")
    program = program_of(chart)
    return _exploration.explore(program, _scenario(program, args, replies, None, scenario), **bounds)


def program_of(chart: ChartLike) -> Program:
    if isinstance(chart, Chart):
        return compile_chart(source_of_chart(chart))
    if isinstance(chart, Mapping):
        return compile_chart(Source(document=_plain(dict(chart), "the chart"), directory=Path.cwd()))
    if not isinstance(chart, str | os.PathLike):
        raise HyperchartError("CHART_NOT_FOUND", f"give a chart, its file or its document, not {chart!r}")
    return compile_chart(load(os.fspath(chart), project=load_settings().project))


def _scenario(
    program: Program,
    args: object,
    replies: Mapping[str, object] | None,
    guards: Mapping[str, object] | None,
    given: ScenarioLike | None,
) -> Scenario:
    __tracebackhide__ = True
    if given is None:
        base = Scenario()
    else:
        base = _parsed(given) if isinstance(given, Mapping) else read_scenario(Path(given))
    own = _parsed({"replies": replies, "guards": guards})
    # In a test, a misspelt path would let it pass on made-up replies.
    if stray := list(_simulation.stray_keys(program, own)):
        raise HyperchartError("INVALID_SCENARIO", "\n".join(stray))
    chosen = base.args if args is None else arguments_of(args)
    return replace(base, args=chosen, replies=base.replies | own.replies, guards=base.guards | own.guards)


def _parsed(scenario: Mapping[str, Any]) -> Scenario:
    data = dict(scenario)
    for name in "replies", "guards":
        if isinstance(table := data.get(name), Mapping):
            data[name] = {
                path: [_entry(each) for each in (entries if isinstance(entries, list | tuple) else [entries])]
                for path, entries in table.items()
            }
    if isinstance(sent := data.get("signals"), list | tuple):
        data["signals"] = [_entry(each) if isinstance(each, Mapping) else each for each in sent]
    return parse_scenario(_plain(data, "the scenario"))


def _entry(entry: object) -> object:
    if isinstance(entry, Event):
        return {"event": entry.type} | ({} if entry.output is None else {"output": entry.output})
    if isinstance(entry, Rejection):
        return {"ok": False, "reason": entry.reason}
    if isinstance(entry, type) and issubclass(entry, Exception):
        return {"event": model.FAILED, "message": entry.__name__}
    if isinstance(entry, Exception):
        return {"event": model.FAILED, "message": str(entry) or type(entry).__name__}
    if isinstance(entry, Mapping):
        spans = {name: entry.get(name) for name in ("duration_ms", "at_ms")}
        ms = timedelta(milliseconds=1)
        return {
            **entry,
            **{name: round(span / ms) for name, span in spans.items() if isinstance(span, timedelta)},
        }
    return entry if isinstance(entry, str | bool) else {"output": entry}


def _plain(value: object, what: str) -> Json:
    try:
        data = conversion.to_json(value)
    except conversion.Unconvertible as error:
        raise HyperchartError("INVALID_VALUE", f"{what} is not JSON: {error}") from None
    require_json(data, what)
    return data
