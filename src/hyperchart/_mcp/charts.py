"""The tools that need a chart and no run."""

from typing import Annotated, Any

import msgspec
from pydantic import Field

from hyperchart._chart.source import Diagnostic
from hyperchart._mcp.calls import ChartFile, Offset, ask, refusals
from hyperchart._mcp.replies import Reply, short
from hyperchart._service.charts import project_charts
from hyperchart._service.queries import Check, Explore, Simulate
from hyperchart._settings import load_settings

Scenario = Annotated[
    dict[str, Any] | None,
    Field(description='Like {"args": {...}, "replies": {"PATH": [{"event": "DONE", "output": ...}]}}'),
]
_OF_AN_INVOCATION = ("path", "kind", "event", "end", "verdict", "task", "prompt")


def charts(offset: Offset = 0) -> Reply:
    """List the charts in the project's charts/ folder. A chart elsewhere is named by its file."""
    with refusals():
        settings = load_settings()
    found = [{"name": file.stem, "file": str(file)} for file in project_charts(settings)]
    return short({"folder": str(settings.project / "charts"), "charts": found}, offset)


def check(file: ChartFile, offset: Offset = 0) -> Reply:
    """Find every mistake in a chart, each with its line and a fix. Call it after each edit."""
    found = [each.as_data() for each in msgspec.convert(ask(Check(file)), list[Diagnostic])]
    found.sort(key=lambda each: each["severity"] != "error")
    return short({"ok": all(each["severity"] != "error" for each in found), "diagnostics": found}, offset)


def simulate(file: ChartFile, scenario: Scenario = None, offset: Offset = 0) -> Reply:
    """Play a chart with nothing executed and nothing spent, to see its route and rendered tasks. Replies
    that the scenario leaves out are made up.
    """
    played = ask(Simulate(file, scenario))
    steps = [{key: each[key] for key in _OF_AN_INVOCATION if each.get(key)} for each in played["invocations"]]
    reply = {key: value for key, value in played.items() if value not in (None, [], {})}
    return short(reply | {"invocations": steps}, offset)


def explore(file: ChartFile, scenario: Scenario = None, offset: Offset = 0) -> Reply:
    """Search a chart for runs that fail or cannot end. `simulate` replays a finding's scenario."""
    return short(ask(Explore(file, scenario, max_seconds=30)), offset)
