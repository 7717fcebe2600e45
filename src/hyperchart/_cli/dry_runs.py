"""`simulate` and `explore`: the commands that play a chart with nothing executed."""

import re
from pathlib import Path

import click

from hyperchart._cli import console
from hyperchart._errors import HyperchartError
from hyperchart.testing import _exploration, _simulation
from hyperchart.testing._api import program_of
from hyperchart.testing._results import Finding, result_json, scenario_text
from hyperchart.testing._scenario import Scenario, read_scenario

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("file")
@click.option(
    "--scenario", type=_PATH, metavar="FILE", help="Arguments, replies and verdicts, in YAML or JSON."
)
@console.json_option
def simulate(file: str, scenario: Path | None, as_json: bool) -> int:
    """Play the chart in FILE on a virtual clock, executing nothing. Exits 1 if the run fails.

    Where no reply is scripted, one is made from the schema, and the run is steered to a final.
    """
    result = _simulation.simulate(program_of(file), read_scenario(scenario) if scenario else Scenario())
    console.note(*(f"warning: {scenario}: {warning}" for warning in result.warnings))
    if as_json:
        console.print_json(result_json(result))
    else:
        console.print_lines([str(result)])
    return 0 if result.outcome == "complete" else 1


@click.command()
@click.argument("file")
@click.option(
    "--scenario", type=_PATH, metavar="FILE", help="Arguments and outputs to use, not made-up ones."
)
@click.option(
    "--out", type=_PATH, metavar="DIR", help="Write each finding's scenario to a file in this folder."
)
@click.option(
    "--max-items",
    type=click.IntRange(1, 100),
    default=_exploration.MAX_ITEMS,
    show_default=True,
    help="The longest list to make up for a map or batch.",
)
@click.option(
    "--max-situations", type=click.IntRange(1), default=_exploration.MAX_SITUATIONS, show_default=True
)
@click.option(
    "--max-seconds",
    type=click.FloatRange(0, min_open=True),
    default=_exploration.MAX_SECONDS,
    show_default=True,
)
@console.json_option
def explore(
    file: str,
    scenario: Path | None,
    out: Path | None,
    max_items: int,
    max_situations: int,
    max_seconds: float,
    as_json: bool,
) -> int:
    """Search the chart in FILE for runs that fail or cannot end. Exits 1 on a finding.

    It tries every event, verdict, deadline, caught failure and ordering. `simulate` replays a finding.
    """
    program, samples = program_of(file), read_scenario(scenario) if scenario else Scenario()
    console.note(*(f"warning: {scenario}: {warning}" for warning in _simulation.stray_keys(program, samples)))
    if out:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise HyperchartError(
                "USAGE", f"--out needs a folder, and {out} is none ({error.strerror})"
            ) from None
    result = _exploration.explore(
        program, samples, max_items=max_items, max_situations=max_situations, max_seconds=max_seconds
    )
    files = [_write(finding, out) if out else None for finding in result.findings]
    if as_json:
        data = result_json(result)
        data["findings"] = [each | {"file": name} for each, name in zip(data["findings"], files, strict=True)]
        console.print_json(data)
    else:
        console.print_lines([str(result), *(f"wrote {name}" for name in files if name)])
        if not out and any(finding.scenario is not None for finding in result.findings):
            console.note(
                "to replay: write the scenarios with --out DIR, and give one to `simulate --scenario`"
            )
    return 1 if result.findings else 0


def _write(finding: Finding, folder: Path) -> str | None:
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
