"""The tools that start, stop and revise runs. Work is always left to a detached driver."""

from typing import Annotated, Any

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from hyperchart._mcp.calls import ChartFile, Offset, RunName, SeqId, command, opened, whole_id
from hyperchart._mcp.replies import Reply, as_run, of_run, short
from hyperchart._runtime import operations

Model = Annotated[str | None, Field(description="The model for agents, such as anthropic:claude-sonnet-4-6")]
MaxCost = Annotated[float | None, Field(description="Stop, resumably, at this many US dollars")]
MaxTokens = Annotated[int | None, Field(description="Stop, resumably, after this many tokens")]
KeepStale = Annotated[bool, Field(description="Keep finished work that an edit to the chart made stale")]
Pinned = Annotated[bool, Field(description="Ignore edits to the chart")]
DryRun = Annotated[bool, Field(description="Only give the plan")]


def run(
    file: ChartFile,
    args: dict[str, Any] | None = None,
    run_id: str | None = None,
    model: Model = None,
    executor: str | None = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
) -> Reply:
    """Check a chart and start a run of it in the background. Then call `wait`."""
    printed = command(
        "run",
        file,
        files={"args_file": args},
        detach=True,
        run_id=run_id,
        model=model,
        executor=executor,
        max_cost=max_cost,
        max_tokens=max_tokens,
    )
    return of_run(as_run(printed))


def resume(
    run: RunName,
    keep_stale: KeepStale = False,
    pinned: Pinned = False,
    model: Model = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
) -> Reply:
    """Continue a stopped or interrupted run in the background, with its chart file as it is now."""
    printed = command(
        "resume",
        whole_id(run),
        detach=True,
        keep_stale=keep_stale,
        pinned=pinned,
        model=model,
        max_cost=max_cost,
        max_tokens=max_tokens,
    )
    return of_run(as_run(printed))


def stop(run: RunName) -> Reply:
    """Stop a run and its processes. `resume` continues it."""
    with opened() as engine:
        return of_run(operations.stop(engine, engine.store.resolve(run)))


def steer(run: RunName, path: str, message: str) -> Reply:
    """Send a message to the agent that is at work at `path` in a run."""
    with opened() as engine:
        return of_run(operations.steer(engine, engine.store.resolve(run), path, message), sent_to=path)


def explain(run: RunName, offset: Offset = 0) -> Reply:
    """How the chart's file, as it is now, fits the work that a run has finished, and the choices."""
    explained = command("explain", whole_id(run))
    states = [state for state in explained["states"] if state["status"] != "compatible"]
    return short(explained | {"states": states, "next": "; ".join(explained["next"])}, offset)


def retry(
    run: RunName,
    dry_run: DryRun = False,
    keep_stale: KeepStale = False,
    pinned: Pinned = False,
    offset: Offset = 0,
) -> Reply:
    """Run the failed actions and items again in the background, and what depends on them."""
    return _revise(
        "retry", [whole_id(run)], dry_run, offset, detach=not dry_run, keep_stale=keep_stale, pinned=pinned
    )


def redo(
    run: RunName,
    paths: Annotated[tuple[str, ...], Field(description="States, such as modules#7.fix")] = (),
    stale: Annotated[bool, Field(description="Redo all that an edit to the chart made stale")] = False,
    dry_run: DryRun = False,
    keep_stale: KeepStale = False,
    pinned: Pinned = False,
    offset: Offset = 0,
) -> Reply:
    """Run some states again in the background, and what depends on them. See the cost first with dry_run."""
    edits = {"stale": stale, "keep_stale": keep_stale, "pinned": pinned}
    return _revise("redo", [whole_id(run), *paths], dry_run, offset, detach=not dry_run, **edits)


def rewind(
    run: RunName,
    before: Annotated[str | None, Field(description="A state")] = None,
    to: Annotated[SeqId | None, Field(description="A fact's id, from `log`")] = None,
    to_compatible: Annotated[bool, Field(description="To before what an edit to the chart broke")] = False,
    dry_run: DryRun = False,
    offset: Offset = 0,
) -> Reply:
    """Move a run and its artifacts back, and leave it stopped. Give one of before, to and to_compatible."""
    return _revise(
        "rewind", [whole_id(run)], dry_run, offset, before=before, to=to, to_compatible=to_compatible
    )


def fork(
    run: RunName,
    to: Annotated[SeqId | None, Field(description="A fact's id, from `log`; by default the last")] = None,
    run_id: Annotated[str | None, Field(description="The new run's id")] = None,
    workdir: Annotated[str | None, Field(description="A working directory of its own")] = None,
) -> Reply:
    """Make a new, stopped run that shares this one's history. `resume` starts it."""
    return of_run(as_run(command("fork", whole_id(run), to=to, run_id=run_id, workdir=workdir)))


def _revise(name: str, operands: list[str], dry_run: bool, offset: int, **options: Any) -> Reply:
    if offset and not dry_run:
        raise ToolError(f"USAGE: offset pages a plan, so it needs dry_run; this call would {name} the run")
    printed = command(name, *operands, dry_run=dry_run, **options)
    plan, summary = printed["plan"], as_run(printed)
    gist = {key: plan[key] for key in ("usage", "adopted", "saved") if plan.get(key)}
    gist |= {"keeps": len(plan["keep"]), "runs_again": len(plan["run"])}
    if not dry_run:
        return of_run(summary, plan=gist)
    return short({"run_id": summary.run_id, "dry_run": True, "plan": gist, "runs_again": plan["run"]}, offset)
