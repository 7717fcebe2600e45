"""Starting, answering, steering, stopping and removing runs.

An operation that leaves work to do returns a `LeasedRun`. Its caller then drives it, detaches it, or parks
it for a worker. One that leaves nothing for this process to do returns the run's `Summary`.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from msgspec import UNSET, UnsetType, structs

from hyperchart._actions import contracts
from hyperchart._chart.source import Source
from hyperchart._errors import HyperchartError, ignoring
from hyperchart._journal.base import is_run_id, new_run_id
from hyperchart._journal.blobs import ownership
from hyperchart._machine import facts, gates
from hyperchart._machine.history import History
from hyperchart._machine.run_ids import run_ids
from hyperchart._machine.state import RunState
from hyperchart._machine.visit_settings import known_models
from hyperchart._program import StatePath
from hyperchart._runtime.engine import Engine, absolute, now, this_host, this_user
from hyperchart._runtime.paths import unknown_path
from hyperchart._runtime.run import answers, inbox
from hyperchart._runtime.run.leased_run import LeasedRun, lease_run, merged_options
from hyperchart._runtime.run.replay import Replay, load_run
from hyperchart._runtime.run.summary import (
    Summary,
    has_steps_to_take,
    summarise,
    summary_of,
    summary_of_record,
)
from hyperchart._runtime.run.versions import ChartOf, LoadedChart, has_agents, load_chart
from hyperchart._runtime.run.worktrees import remove_left_worktrees, removing_worktrees, start_of
from hyperchart._values import Json, require_json

Prepare: TypeAlias = Callable[[LeasedRun], None] | None
"""Refuses a run that could not be driven on here, before anything is changed."""

NO_OPTIONS = facts.RunOptions()
_POLL_S = 0.02
_DRIVER_TIMEOUT_S = 60
"""How long a command waits for a live driver to act on it."""


def start(
    engine: Engine,
    chart: Source | LoadedChart,
    args: dict[str, Json],
    *,
    run_id: str | None = None,
    options: facts.RunOptions = NO_OPTIONS,
    workdir: Path | None = None,
    tags: dict[str, str] | None = None,
) -> LeasedRun:
    """Check everything that can be checked, and only then create the run."""
    loaded = chart if isinstance(chart, LoadedChart) else load_chart(chart, engine.settings)
    require_json(args, "the arguments")
    args = contracts.arguments(loaded.program.chart, args, Path(loaded.pin.directory))
    check_agents(engine, loaded, options, args)
    chart_id, workdir = loaded.program.chart.id, absolute(workdir)
    if not workdir.is_dir():
        raise HyperchartError("WORKDIR_MISSING", f"the run cannot work in {workdir}; make that folder first")
    generated_id = new_run_id(chart_id) if run_id is None else ""
    run_id = generated_id if run_id is None else run_id
    run = RunState(loaded.program, args, ids=(ids := run_ids(run_id)))
    commit, branch = start_of(engine, run_id, run, loaded.pin, workdir)
    started = facts.RunStarted(
        seq=1,
        at=now(),
        pin=loaded.pin,
        args=args,
        workdir=str(workdir),
        host=this_host(),
        salt=os.urandom(12).hex(),
        options=options,
        commit=commit,
        branch=branch,
        generated_id=generated_id,
        tags=tags or {},
    )
    history = History(started, ())
    history.run_ids = ids
    history.counts(started)
    lease = ownership.create_run(engine.store, engine.files(run_id), chart_id, [started])
    return LeasedRun(engine, lease, history, run, loaded)


def check_agents(
    engine: Engine, loaded: LoadedChart, options: facts.RunOptions, args: dict[str, Json] | None = None
) -> None:
    """With a new run's `args`, the models that those alone decide are checked too."""
    if has_agents(loaded.program):
        from hyperchart._actions.agents.dispatch import preflight

        chosen = {} if args is None else known_models(RunState(loaded.program, args).root, loaded.program)
        preflight(loaded.program.actions(), loaded.pin.agents, options, engine.settings, chosen)


def restart(
    engine: Engine,
    run_id: str,
    chart_of: ChartOf,
    *,
    options: facts.RunOptions = NO_OPTIONS,
    spare: Path | None = None,
) -> LeasedRun:
    """A new run of the chart as it is now, with the same arguments, options, tags and working directory.

    If that folder is gone, `spare` takes its place.
    """
    replay = Replay(engine.store, run_id)
    for _ in replay.steps():
        pass
    history = replay.history
    chart = chart_of(history.pin, replay.program)
    options = merged_options(history.options, options)
    return start(
        engine,
        chart,
        history.args,
        tags=history.started.tags,
        options=options,
        workdir=spare if spare and not os.path.isdir(history.workdir) else Path(history.workdir),
    )


def wake(engine: Engine, run_id: str) -> LeasedRun | Summary:
    """Take up a run that is due, under its pinned chart. One that is stopped or a Runtime's is left."""
    with lease_run(engine, run_id) as lease:
        leased = LeasedRun.load(engine, lease)
        if leased.run.ended or leased.history.stopped or leased.history.options.needs_deps:
            return leased.park()
        try:
            leased.prepare()
        except HyperchartError as error:
            leased.note(facts.Stopped, code=error.code, message=error.message)
            return leased.park()
        return leased


def respond(
    engine: Engine,
    run_id: str,
    gate: int | str,
    event: str,
    output: Json | UnsetType = UNSET,
    *,
    edits: gates.Edits | None = None,
    on_saved: answers.OnSaved | None = None,
    options: facts.RunOptions = NO_OPTIONS,
    prepare: Prepare = LeasedRun.prepare,
) -> LeasedRun | Summary:
    """Answer a gate, by id or path."""
    gate = answers.gate_id(engine, run_id, gate)
    answer = gates.Answer(gate=gate, event=event, output=output, who=this_user(), edits=edits)
    queued, earlier_stop = None, None
    deadline = time.monotonic() + _DRIVER_TIMEOUT_S
    while True:
        with ignoring("RUN_BUSY"), lease_run(engine, run_id) as lease:
            leased = LeasedRun.load(engine, lease)
            is_new = gates.asker(leased.run, gate) is not None
            # A stop from before this answer must not undo it, so it goes first. One that comes later holds.
            leased.take_commands()
            leased.commit()
            if not is_new:
                answers.require_recorded(engine.store, run_id, answer, leased.run, sent=queued is not None)
                if leased.run.ended or leased.history.stopped not in (None, earlier_stop):
                    return leased.park()
            if prepare:
                prepare(leased)
            if is_new:
                answers.submit(engine, run_id, leased.history, leased.run, answer, on_saved)
            leased.go_on(merged_options(leased.history.options, options))
            leased.take_commands()
            leased.commit()
            return leased.park() if leased.history.stopped else leased
        if queued is None:  # Another process has the run, so the answer goes into its inbox.
            history, run = load_run(engine.store, run_id)
            earlier_stop = history.stopped  # The answer ends this one, whoever journals it.
            queued = answers.submit(engine, run_id, history, run, answer, on_saved, options)
            summary = summarise(engine, run_id, history, run)
            if queued is None:
                return summary
            others = tuple(other for other in summary.gates if other.seq_id != gate)
            handed_over = structs.replace(summary, status="running", error=None, gates=others)
        time.sleep(_POLL_S)
        if inbox.is_taken(engine.store, run_id, queued):
            answers.require_recorded(engine.store, run_id, answer, sent=True)
            if not left_for_later(engine, run_id, earlier_stop):
                return handed_over
        if time.monotonic() > deadline:
            return handed_over


def left_for_later(engine: Engine, run_id: str, earlier_stop: facts.Stopped | None = None) -> bool:
    """Whether whoever journaled an answer or a signal was only passing by, and left the work that follows.

    That includes ending `earlier_stop`, which the run was in when the answer was sent.
    """
    record = engine.store.record(run_id)
    if not (record.driver or earlier_stop):
        return summary_of_record(engine, record).status in ("running", "interrupted")
    # A holder may be a command that is about to be refused, which the journal tells from a driver.
    history, run = load_run(engine.store, run_id)
    if earlier_stop and history.stopped == earlier_stop:
        return True
    if not record.driver:
        return summary_of(engine, run_id, (history, run)).status in ("running", "interrupted")
    return has_steps_to_take(run) and not (run.ended or history.stopped or history.limit_reached())


def stop(engine: Engine, run_id: str) -> Summary:
    """Stop a run so that it can be resumed, and wait until its processes are gone."""
    asked, deadline = None, time.monotonic() + _DRIVER_TIMEOUT_S
    while True:
        with ignoring("RUN_BUSY"), lease_run(engine, run_id) as lease:
            leased = LeasedRun.load(engine, lease)
            leased.take_commands()
            leased.stop("STOPPED", f"it was stopped by {this_user()}")
            return leased.park()
        # Whoever took the command may have been about to resume the run, and is then asked again.
        if asked is None or inbox.is_taken(engine.store, run_id, asked):
            asked = inbox.post(engine.store, run_id, inbox.Stop(this_user()))
        if time.monotonic() > deadline:
            driver = engine.store.record(run_id).driver
            raise HyperchartError(
                "RUN_BUSY", f"'{run_id}' was asked to stop, but {driver} has not yet let go"
            )
        time.sleep(_POLL_S)


def steer(engine: Engine, run_id: str, path: str, message: str) -> Summary:
    """Send a message to the agent at `path`. A path without keys will do if only one agent fits it."""
    history, run = load_run(engine.store, run_id)
    summary = summary_of(engine, run_id, (history, run))
    if not message.strip():
        raise HyperchartError("INVALID_MESSAGE", "the message is empty")
    if summary.status not in ("running", "waiting") or not engine.store.record(run_id).driver:
        raise HyperchartError(
            "RUN_NOT_LIVE", f"'{run_id}' is {summary.status}, so no agent is at work to steer"
        )
    working = {
        frame.path: seq
        for seq, frame in run.invocations.items()
        if frame.node.state.action.kind == "agent" and frame.phase in ("running", "deferred")
    }
    found = [path] if path in working else [other for other in working if StatePath(other).static == path]
    if len(found) != 1:
        raise unknown_path(path, working, "single agent at work")
    inbox.post(engine.store, run_id, inbox.Steer(working[found[0]], message, this_user()))
    return summary


def delete(engine: Engine, run_id: str, *, force: bool = False, length: int | None = None) -> None:
    """Remove a run that is not live, and then its files. `force` gives up what only its worktrees hold.

    With `length`, a run that has gone on past that fact is refused.
    """
    files = engine.files(run_id)
    with removing_worktrees(engine, run_id, force=force):
        ownership.delete_run(engine.store, files, length)
    ownership.remove_files(engine.store, files)


def finish_deleting(engine: Engine, name: str) -> bool:
    """Remove the files that are left of a run whose `delete` was killed. Says whether there were any."""
    return is_run_id(name) and ownership.finish_deleting(
        engine.store, engine.files(name), lambda: remove_left_worktrees(engine, name)
    )
