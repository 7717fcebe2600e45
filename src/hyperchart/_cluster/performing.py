"""Carrying out a job's orders in a folder, with the same code that a local driver uses."""

import traceback
from pathlib import Path
from typing import NamedTuple

from hyperchart._actions import execute
from hyperchart._actions.context import ActionContext, Channel, Locks, OverBudget
from hyperchart._cluster.messages import JobRequest, Outcome, Paused, WorkerError
from hyperchart._cluster.unfinished import Keeper
from hyperchart._errors import HyperchartError
from hyperchart._journal import RunFiles
from hyperchart._machine.effects import Perform
from hyperchart._machine.facts import ChartVersion
from hyperchart._program import Program
from hyperchart._runtime.engine import this_host
from hyperchart._settings import Settings


class WorkerChart(NamedTuple):
    """A run's chart, as this worker has it."""

    pin: ChartVersion
    program: Program
    folder: Path
    settings: Settings


async def carry_out(
    orders: JobRequest, kit: WorkerChart, files: RunFiles, locks: Locks, workdir: Path, channel: Channel
) -> Outcome:
    run, work = orders.run, orders.work(kit.program)
    keeper = Keeper(work.request.artifacts.values(), workdir, files, work.invocation)
    try:
        place = ActionContext(
            run_id=run.run_id,
            salt=run.salt,
            workdir=workdir,
            chart_dir=kit.folder,
            agents=kit.pin.agents,
            options=run.options,
            settings=kit.settings,
            files=files,
            locks=locks if orders.in_workdir else None,
            channel=channel,
            keep_files=None if orders.in_workdir else keeper,
        )
        return await (
            execute.perform(work, place) if isinstance(work, Perform) else execute.validate(work, place)
        )
    except OverBudget:
        return Paused()
    except Exception as error:
        return trouble(error, work.path)


def trouble(error: Exception, path: str) -> WorkerError:
    where = f"'{path}' could not go on, on {this_host()}"
    if isinstance(error, HyperchartError):
        return WorkerError(error.code, f"{where}: {error.message}")
    if isinstance(error, OSError):
        return WorkerError("SYSTEM_ERROR", f"{where}: {error}; put that right, then resume")
    return WorkerError("INTERNAL_ERROR", f"{where}:\n{''.join(traceback.format_exception(error))}")
