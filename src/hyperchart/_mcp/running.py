"""The tools that start, stop and revise runs. Work is always left to a detached driver."""

from collections.abc import Callable
from typing import Annotated, Any

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from hyperchart._mcp.calls import (
    DRIVING,
    ChartFile,
    Offset,
    RunName,
    SeqId,
    ask,
    offering,
    opened,
    option,
    submit,
)
from hyperchart._mcp.replies import Reply, of_run, short
from hyperchart._service import queries, requests

_EDITS = (
    option("keep_stale", bool, "Keep finished work that an edit to the chart made stale", default=False),
    option("pinned", bool, "Ignore edits to the chart", default=False),
)
_PLAN = (
    option("dry_run", bool, "Only give the plan", default=False),
    option("planned_at", SeqId | None, "From the dry run's plan: refuse if it is out of date"),
)
_OFFSET = option("offset", Offset, "The next_offset of the reply before", default=0)


@offering(*DRIVING)
def run(
    file: ChartFile,
    args: dict[str, Any] | None = None,
    run_id: str | None = None,
    tags: Annotated[dict[str, str] | None, Field(description="Text to find the run by")] = None,
    **how: Any,
) -> Reply:
    """Check a chart and start a run of it in the background. Then call `wait`."""
    fields = {"chart": file, "args": args or {}, "run_id": run_id, "tags": tags or {}}
    return of_run(submit(requests.Start, None, **fields, **how).summary)


@offering(*_EDITS, *DRIVING)
def resume(run: RunName, **how: Any) -> Reply:
    """Continue a stopped or interrupted run in the background, with its chart file as it is now."""
    return of_run(submit(requests.Resume, run, **how).summary)


def stop(run: RunName) -> Reply:
    """Stop a run and its processes. `resume` continues it."""
    return of_run(submit(requests.Stop, run).summary)


def steer(run: RunName, path: str, message: str) -> Reply:
    """Send a message to the agent that is at work at `path` in a run."""
    return of_run(submit(requests.Steer, run, path=path, message=message).summary, sent_to=path)


def explain(run: RunName, offset: Offset = 0) -> Reply:
    """How the chart's file, as it is now, fits the work that a run has finished, and the choices."""
    with opened() as client:
        explained = ask(queries.explain, client.resolve(run))
    states = [state for state in explained["states"] if state["status"] != "compatible"]
    return short(explained | {"states": states, "next": "; ".join(explained["next"])}, offset)


@offering(*_PLAN, *_EDITS, _OFFSET, *DRIVING)
def retry(run: RunName, **how: Any) -> Reply:
    """Run the failed actions and items again in the background, and what depends on them."""
    return _revise(requests.Retry, run, **how)


@offering(*_PLAN, *_EDITS, _OFFSET, *DRIVING)
def redo(
    run: RunName,
    paths: Annotated[tuple[str, ...], Field(description="States, such as modules#7.fix")] = (),
    stale: Annotated[bool, Field(description="Redo all that an edit to the chart made stale")] = False,
    args: Annotated[
        dict[str, Any] | None, Field(description="Arguments to change; their readers rerun")
    ] = None,
    **how: Any,
) -> Reply:
    """Run some states again in the background, and what depends on them. See the cost first with dry_run."""
    return _revise(requests.Redo, run, paths=paths, stale=stale, args=args or {}, **how)


@offering(*_PLAN, _OFFSET)
def rewind(
    run: RunName,
    before: Annotated[str | None, Field(description="A state")] = None,
    to: Annotated[SeqId | None, Field(description="A fact's id, from `log`")] = None,
    to_compatible: Annotated[bool, Field(description="To before what an edit to the chart broke")] = False,
    **how: Any,
) -> Reply:
    """Move a run and its artifacts back, and leave it stopped. Give one of before, to and to_compatible."""
    return _revise(requests.Rewind, run, before=before, to=to, to_compatible=to_compatible, **how)


def fork(
    run: RunName,
    to: Annotated[SeqId | None, Field(description="A fact's id, from `log`; by default the last")] = None,
    run_id: Annotated[str | None, Field(description="The new run's id")] = None,
    workdir: Annotated[str | None, Field(description="A working directory of its own")] = None,
) -> Reply:
    """Make a new, stopped run that shares this one's history. `resume` starts it."""
    return of_run(submit(requests.Fork, run, to=to, new_id=run_id, workdir=workdir).summary)


def _revise(
    kind: Callable[..., requests.Request], run: str, dry_run: bool, offset: int, **fields: Any
) -> Reply:
    if offset and not dry_run:
        raise ToolError("USAGE: offset pages a plan, so it needs dry_run; this call would change the run")
    outcome = submit(kind, run, dry_run=dry_run, **fields)
    plan, summary = outcome.plan, outcome.summary
    assert plan is not None
    shown = ("usage", "adopted", "args", "saved", "planned_at")
    gist = {key: value for key in shown if (value := getattr(plan, key))}
    reused = sum(visit.why == "reusable" for visit in plan.run)
    gist |= {"keeps": len(plan.keep), "runs_again": len(plan.run)}
    counts = {
        "of_those_probably_reused": reused,
        "new_items": len(plan.added),
        "removed_items": len(plan.removed),
    }
    gist |= {key: count for key, count in counts.items() if count}
    if not dry_run:
        return of_run(summary, plan=gist)
    return short({"run_id": summary.run_id, "dry_run": True, "plan": gist, "runs_again": plan.run}, offset)
