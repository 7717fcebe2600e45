"""Checking the values that enter a state or a chart, and filling in their defaults."""

from hyperchart._chart import model
from hyperchart._chart.schemas import is_derived, is_typed, mismatch
from hyperchart._errors import HyperchartError
from hyperchart._values import Json


def bind_inputs(declared: dict[str, model.Schema], bound: dict[str, Json], path: str) -> dict[str, Json]:
    values = {}
    for name, schema in declared.items():
        if name in bound:
            if not is_derived(schema) and (why := mismatch(schema, bound[name])):
                raise HyperchartError("INVALID_INPUT", f"the input '{name}' of '{path}' is invalid: {why}")
            values[name] = bound[name]
        elif isinstance(schema, dict) and "default" in schema:
            values[name] = schema["default"]
    return values


def bind_arguments(chart: model.Chart, given: Json) -> dict[str, Json]:
    """An argument with a schema is validated and gets its default. One without is passed as given."""
    if not isinstance(given, dict):
        raise HyperchartError("INVALID_ARGUMENTS", f"the arguments of '{chart.id}' must be an object")
    values, defaults, faults = dict(given), chart.defaults, []
    for name, argument in chart.args.items():
        if name in given:
            if why := mismatch(argument.schema, given[name]):
                faults.append(f"'{name}' is invalid: {why}")
        elif name in defaults:
            values[name] = defaults[name]
        elif argument.schema is not None:
            from difflib import get_close_matches

            near = get_close_matches(name, given.keys() - chart.args.keys(), 1)
            faults.append(f"'{name}' is required" + (f" (is '{near[0]}' a typo?)" if near else ""))
    if not faults and (why := mismatch(chart.args_schema, values)):
        faults.append(why)
    if faults:
        raise HyperchartError("INVALID_ARGUMENTS", f"wrong arguments for '{chart.id}': {'; '.join(faults)}")
    return values


def has_typed_arguments(chart: model.Chart) -> bool:
    return is_typed(chart.args_schema) or any(is_typed(argument.schema) for argument in chart.args.values())
