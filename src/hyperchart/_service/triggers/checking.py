"""Checking triggers against their charts. It loads those, and so runs users' code."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import UNSET, Struct

from hyperchart._chart import model
from hyperchart._chart.hints import suggest
from hyperchart._chart.refs import Value, expressions_in, refs_in
from hyperchart._chart.schemas import is_derived, mismatch
from hyperchart._chart.source import ChartError
from hyperchart._errors import HyperchartError
from hyperchart._journal.base import require_run_id
from hyperchart._program import Program
from hyperchart._service.charts import ChartFiles, project_charts
from hyperchart._service.masking import masked_error
from hyperchart._service.triggers.definitions import Trigger, chart_name, read_trigger
from hyperchart._settings import Settings


class Findings(Struct):
    errors: list[str] = []
    warnings: list[str] = []


def check_triggers(settings: Settings) -> dict[str, Findings]:
    """What is wrong with each trigger."""
    charts = ChartFiles(settings)
    return {name: _check(settings, name, charts) for name in settings.triggers}


def _check(settings: Settings, name: str, charts: ChartFiles) -> Findings:
    found = Findings()
    try:
        trigger = read_trigger(settings, name)
        written = trigger.written
        if written.webhook:
            try:
                trigger.scheme()
            except HyperchartError as error:  # The server's environment may well have it.
                found.warnings.append(error.message)
        if isinstance(trigger.run_id, str):
            require_run_id(trigger.run_id)
        found.errors += _unknown_in_tick(trigger) if trigger.schedule else ()
        if written.chart:
            programs = [charts.named(chart_name(settings, written.chart)).program]
        else:
            programs = list(_project_programs(settings, charts))
        if written.signal and programs:
            found.errors += _signal_faults(trigger, programs)
        elif not written.signal:
            found.errors += _argument_faults(trigger, programs[0].chart)
    except ChartError as error:
        first = masked_error(error, settings).message.splitlines()[0]
        found.errors.append(f"its chart has a mistake: {first}")
    except (HyperchartError, OSError) as error:
        found.errors.append(masked_error(error, settings).message)
    return found


def _project_programs(settings: Settings, charts: ChartFiles) -> Iterator[Program]:
    """Those that a run may well be of: the charts in `charts/`, and those that triggers start."""
    tables = (table for table in settings.triggers.values() if isinstance(table, dict))
    named = [chart_name(settings, chart) for table in tables if isinstance(chart := table.get("chart"), str)]
    for name in dict.fromkeys([*map(str, project_charts(settings)), *named]):
        with suppress(HyperchartError, OSError):
            yield charts.named(name).program


def _unknown_in_tick(trigger: Trigger) -> Iterator[str]:
    payload = trigger.payload or None
    for ref in refs_in([trigger.condition, trigger.args, trigger.run_id, trigger.tags, trigger.key, payload]):
        if ref.selector != "event" or ref.path not in ((), ("scheduled_at",)):
            yield f"it reads {ref}, but a tick has only event('scheduled_at')"


def _argument_faults(trigger: Trigger, chart: model.Chart) -> Iterator[str]:
    if not isinstance(args := trigger.args, dict):
        return
    defaults = chart.defaults
    for name, argument in chart.args.items():
        if name not in args:
            if argument.schema is not None and name not in defaults:
                yield f"'{chart.id}' needs the argument '{name}'; add it to 'args'"
        elif not is_derived(chart.args_schema) and (why := _misfit(argument.schema, args[name])):
            yield f"the argument '{name}' is invalid: {why}"
    for name in args if chart.args else ():
        if name not in chart.args:
            yield f"'{chart.id}' has no argument '{name}'; {suggest(name, chart.args)}"


def _signal_faults(trigger: Trigger, programs: list[Program]) -> Iterator[str]:
    name = trigger.written.signal or ""
    schemas = [chart.declared[name].schema for each in programs for chart in each.signals.get(name, ())]
    if not schemas:
        known = {signal for each in programs for signal in each.signals}
        fix = suggest(name, known) if known else "declare it under the chart's `signals`"
        yield f"no chart of the project, or in 'chart', declares the signal '{name}'; {fix}"
    elif trigger.payload is not UNSET and all(whys := [_misfit(each, trigger.payload) for each in schemas]):
        yield f"the payload is invalid: {whys[0]}"


def _misfit(schema: model.Schema, value: Value) -> str | None:
    """What is sure not to fit, whatever the event: a constant, or a table that lacks a field."""
    if is_derived(schema):  # Its Python type decides, and takes more.
        return None
    if not any(True for _ in expressions_in(value)):
        return mismatch(schema, value)
    if isinstance(schema, dict) and isinstance(value, dict):
        return mismatch({"required": schema.get("required", [])}, dict.fromkeys(value))
    return None
