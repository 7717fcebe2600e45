"""The tools that need a chart and no run."""

from typing import Annotated, Any

from pydantic import Field

from hyperchart._loading.charts import chart_files
from hyperchart._mcp.calls import ChartFile, Offset, command, refusals
from hyperchart._mcp.replies import Reply, short
from hyperchart._settings import load_settings

Scenario = Annotated[
    dict[str, Any] | None,
    Field(description='Like {"args": {...}, "replies": {"PATH": [{"event": "DONE", "output": ...}]}}'),
]
_OF_AN_INVOCATION = ("path", "kind", "event", "end", "verdict", "task", "prompt")


def charts(offset: Offset = 0) -> Reply:
    """List the charts in the project's charts/ folder. A chart elsewhere is named by its file."""
    with refusals():
        folder = load_settings().project / "charts"
    found = [{"name": file.stem, "file": str(file)} for file in chart_files(folder)]
    return short({"folder": str(folder), "charts": found}, offset)


def check(file: ChartFile, offset: Offset = 0) -> Reply:
    """Find every mistake in a chart, each with its line and a fix. Call it after each edit."""
    found = command("check", file)["diagnostics"]
    found.sort(key=lambda each: each["severity"] != "error")
    return short({"ok": all(each["severity"] != "error" for each in found), "diagnostics": found}, offset)


def simulate(file: ChartFile, scenario: Scenario = None, offset: Offset = 0) -> Reply:
    """Play a chart with nothing executed and nothing spent, to see its route and rendered tasks. Replies
    that the scenario leaves out are made up.
    """
    played = command("simulate", file, files={"scenario": scenario})
    steps = [{key: each[key] for key in _OF_AN_INVOCATION if each.get(key)} for each in played["invocations"]]
    reply = {key: value for key, value in played.items() if value not in (None, [], {})}
    return short(reply | {"invocations": steps}, offset)


def explore(file: ChartFile, scenario: Scenario = None, offset: Offset = 0) -> Reply:
    """Search a chart for runs that fail or cannot end. `simulate` replays a finding's scenario."""
    return short(command("explore", file, files={"scenario": scenario}, max_seconds=30), offset)
