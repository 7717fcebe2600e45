"""The tools that look at runs and charts."""

import threading
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import structs
from pydantic import Field

from hyperchart._chart.source import Diagnostic
from hyperchart._mcp.calls import ChartFile, Offset, RunName, ask, opened, refusals
from hyperchart._mcp.replies import Reply, clip, of_run, of_text, short
from hyperchart._runtime.views.log import describe
from hyperchart._runtime.views.output import Attempts, Printed, pieces
from hyperchart._service import queries
from hyperchart._service.charts import project_charts
from hyperchart._service.client import Client, gate_entry
from hyperchart._settings import load_settings
from hyperchart._values import to_text

if TYPE_CHECKING:
    from hyperchart._web.server import Inspector

OfStatus = Annotated[str | None, Field(description="Only of runs with this status, such as waiting")]
OfChart = Annotated[str | None, Field(description="Only of the chart with this id")]
Tags = Annotated[dict[str, str] | None, Field(description="Only of runs with all these tags")]
Limit = Annotated[int | None, Field(description="Only so many of the newest")]

Scenario = Annotated[
    dict[str, Any] | None,
    Field(description='Like {"args": {...}, "replies": {"PATH": [{"event": "DONE", "output": ...}]}}'),
]
_EXPLORE_S = 30
_OF_AN_INVOCATION = ("path", "kind", "event", "end", "verdict", "task", "prompt")

_inspector: "Inspector | None" = None
_starting = threading.Lock()


def runs(
    status: OfStatus = None, chart: OfChart = None, tags: Tags = None, limit: Limit = None, offset: Offset = 0
) -> Reply:
    """List the runs, newest first."""
    with opened() as client:
        found = [
            {"run_id": each.run_id, "chart": each.chart, "status": each.status, "open_gates": len(each.gates)}
            | ({"branch": each.branch} if each.branch else {})
            for each in client.summaries(status=status, chart=chart, tags=tags, limit=limit)
        ]
    return short({"runs": found}, offset)


def gates(
    status: OfStatus = None, chart: OfChart = None, tags: Tags = None, limit: Limit = None, offset: Offset = 0
) -> Reply:
    """List the open gates of all runs: the questions that wait for the person."""
    with opened() as client:
        found = [
            gate_entry(*each) for each in client.gates(status=status, chart=chart, tags=tags, limit=limit)
        ]
    return short({"gates": found}, offset)


def status(run: RunName, offset: Offset = 0) -> Reply:
    """Where a run is now, why, and what it has cost. To follow a run, use `wait`."""
    with opened() as client:
        return of_run(client.summary(client.resolve(run)), offset)


def log(run: RunName, offset: Offset = 0) -> Reply:
    """What has happened in a run, newest first: each fact's id, state and gist."""
    with opened() as client:
        found = [fact for fact, _ in client.entries(client.resolve(run))]
    lines = [f"{fact.seq} {getattr(fact, 'path', '') or '-'} {clip(describe(fact), 200)}" for fact in found]
    return short({"facts": lines[::-1]}, offset)


def output(
    run: RunName,
    path: Annotated[str | None, Field(description="A state, such as modules#7.fix")] = None,
    offset: Offset = 0,
) -> Reply:
    """The full text of what other replies cut. With `path`, that state's latest attempt: its task or prompt,
    its result, and what it printed or said. Without, the run's output.
    """
    with opened() as client:
        run_id = client.resolve(run)
        text = _attempt_text(client, run_id, path) if path else to_text(client.summary(run_id).output)
    return of_text(text, offset)


def _attempt_text(client: Client, run_id: str, path: str) -> str:
    attempts = Attempts(client.engine.store, run_id, path)
    attempts.require_started()
    attempt = attempts.all[-1]
    parts = [
        f"{name}: {to_text(value)}\n" for name, value in structs.asdict(attempt).items() if value is not None
    ]
    stream = None
    for piece in pieces(client.engine, run_id, attempt):
        if not isinstance(piece, Printed):
            parts.append(f"{to_text(piece)}\n")
        elif piece.text:
            parts.append(piece.text if piece.stream == stream else f"\n[{piece.stream}]\n{piece.text}")
            stream = piece.stream
    return "".join(parts)


def diff(
    run: RunName,
    path: Annotated[str | None, Field(description="An item, such as modules#7")] = None,
    offset: Offset = 0,
) -> Reply:
    """The change on a run's git branch, or that of one item, as a unified diff."""
    with opened() as client:
        found = client.diff(client.resolve(run), path)
    return {"branch": found.branch, **of_text(found.patch, offset)}


def view(
    run: Annotated[str | None, Field(description="A whole run id, or 'last'")] = None,
    file: Annotated[str | None, Field(description="A chart to show, instead of a run")] = None,
) -> Reply:
    """The address of the inspector, where the person can watch a run or chart and answer gates in a
    browser. Give it to them as it is. It works until this session ends.
    """
    global _inspector
    with opened() as client, _starting:
        from hyperchart._web import serve_in_background

        _inspector = _inspector or serve_in_background(client.settings)
        return {"url": _inspector.address(run=run, chart=None if run else file)}


def charts(offset: Offset = 0) -> Reply:
    """List the charts in the project's charts/ folder. A chart elsewhere is named by its file."""
    with refusals():
        settings = load_settings()
    found = [{"name": file.stem, "file": str(file)} for file in project_charts(settings)]
    return short({"folder": str(settings.project / "charts"), "charts": found}, offset)


def check(file: ChartFile, offset: Offset = 0) -> Reply:
    """Find every mistake in a chart, each with its line and a fix. Call it after each edit."""
    found = [each.as_data() for each in msgspec.convert(ask(queries.check, file), list[Diagnostic])]
    found.sort(key=lambda each: each["severity"] != "error")
    return short({"ok": all(each["severity"] != "error" for each in found), "diagnostics": found}, offset)


def simulate(file: ChartFile, scenario: Scenario = None, offset: Offset = 0) -> Reply:
    """Play a chart with nothing executed and nothing spent, to see its route and rendered tasks. Replies
    that the scenario leaves out are made up.
    """
    played = ask(queries.simulate, file, scenario)
    steps = [{key: each[key] for key in _OF_AN_INVOCATION if each.get(key)} for each in played["invocations"]]
    reply = {key: value for key, value in played.items() if value not in (None, [], {})}
    return short(reply | {"invocations": steps}, offset)


def explore(file: ChartFile, scenario: Scenario = None, offset: Offset = 0) -> Reply:
    """Search a chart for runs that fail or cannot end. `simulate` replays a finding's scenario."""
    return short(ask(queries.explore, file, scenario, _EXPLORE_S), offset)
