"""Playing a chart's file with nothing executed. A scenario is a file, or the data that one would hold."""

import re
from collections.abc import Callable
from pathlib import Path

from hyperchart._errors import HyperchartError
from hyperchart._values import Json
from hyperchart.testing import _exploration, _simulation
from hyperchart.testing._api import program_of
from hyperchart.testing._results import Exploration, Finding, Simulation, scenario_text
from hyperchart.testing._scenario import Scenario, parse_scenario, read_scenario

LIMITS: dict[str, Json] = {
    "max_items": _exploration.MAX_ITEMS,
    "max_situations": _exploration.MAX_SITUATIONS,
    "max_seconds": _exploration.MAX_SECONDS,
}
"""The bounds of a search, unless others are given."""


def simulate(file: str, scenario: Path | dict[str, Json] | None) -> Simulation:
    return _simulation.simulate(program_of(file), _scenario(scenario))


def explore(
    file: str, scenario: Path | dict[str, Json] | None, ready: Callable[[list[str]], object], **limits: Json
) -> Exploration:
    """`ready` is called before the search, which may be long, with what is wrong with the scenario."""
    program, samples = program_of(file), _scenario(scenario)
    ready(list(_simulation.stray_keys(program, samples)))
    return _exploration.explore(program, samples, **limits)


def write_scenario(finding: Finding, folder: Path) -> str | None:
    """Write the scenario that replays a finding, if it has one, and give the file's name."""
    if finding.scenario is None:
        return None
    place = re.sub(r"[^\w.-]+", "-", finding.path).strip(".-")[-120:]
    file = folder / f"{finding.code.lower()}-{place}.json"
    if file.is_file() and file.stat().st_size:
        try:
            read_scenario(file)
        except HyperchartError:
            problem = f"{file} exists and is no scenario; give --out another folder, or remove that file"
            raise HyperchartError("USAGE", problem) from None
    file.write_text(scenario_text(finding.scenario) + "\n", encoding="utf-8")
    return str(file)


def _scenario(given: Path | dict[str, Json] | None) -> Scenario:
    if given is None:
        return Scenario()
    return read_scenario(given) if isinstance(given, Path) else parse_scenario(given)
