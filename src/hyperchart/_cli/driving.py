"""What every command that drives a run shares: its options, its progress, its result and its exit status."""

import asyncio
import functools
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any

import click
from msgspec import Struct

from hyperchart._cli import console, report
from hyperchart._cli.arguments import split_pairs
from hyperchart._cli.progress import Progress
from hyperchart._machine import facts
from hyperchart._program import Program
from hyperchart._runtime.driver import detach
from hyperchart._runtime.driver.loop import Driver
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run import answers
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Summary
from hyperchart._settings import load_settings


class Driving(Struct, frozen=True, kw_only=True):
    """How a command was asked to drive its run."""

    options: facts.RunOptions
    detach: bool
    wait: bool
    temporal: str | None
    answers: dict[str, str]
    as_json: bool

    def check_answers(self, program: Program) -> None:
        answers.check_unattended(program, self.answers)

    def check_answers_of(self, engine: Engine, run_id: str, *, edited: bool) -> None:
        """Before anything is changed. With `edited`, against the chart's file as it is now."""
        if not self.answers:
            return
        from hyperchart._compiler import compile_chart
        from hyperchart._runtime.run.versions import source_now

        replay = Replay(engine.store, run_id)
        source = source_now(replay.history.pin, engine.settings) if edited else None
        self.check_answers(replay.program if source is None else compile_chart(source))


def _finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is no amount of money")
    return value


def _not_blank(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty")
    return value and value.strip()


_OPTIONS = (
    click.option("--detach", is_flag=True, help="Continue in the background, and return."),
    click.option("--wait", is_flag=True, help="Stay alive at gates."),
    click.option("--answer", multiple=True, metavar="PATH=EVENT", help="Answer that gate unattended."),
    click.option("--model", metavar="NAME", callback=_not_blank, help="The model for agents."),
    click.option("--executor", metavar="NAME", callback=_not_blank, help="What runs agents."),
    click.option(
        "--max-cost", type=click.FloatRange(0), callback=_finite, metavar="USD", help="Stop at this cost."
    ),
    click.option(
        "--max-tokens", type=click.IntRange(0, 10**18), metavar="N", help="Stop after this many tokens."
    ),
    click.option("--temporal", metavar="ADDRESS", callback=_not_blank, help="Run on that Temporal cluster."),
    console.json_option,
)


def driving_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the shared options, which reach the command as the parameter `how`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> int:
        take = given.pop
        options = facts.RunOptions(
            model=take("model"),
            executor=take("executor"),
            max_cost_usd=take("max_cost"),
            max_tokens=take("max_tokens"),
        )
        how = Driving(
            options=options,
            detach=take("detach"),
            wait=take("wait"),
            temporal=take("temporal"),
            answers=split_pairs(take("answer"), "--answer", "PATH=EVENT"),
            as_json=take("as_json"),
        )
        if how.temporal:
            from hyperchart._service.cluster import require_cluster

            require_cluster(load_settings(), how.temporal)
        return command(how=how, **given)

    decorated: Callable[..., int] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def finish(outcome: LeasedRun | Summary, how: Driving, extra: Mapping[str, object] | None = None) -> int:
    """Do the work that an operation left, print the run, and give the exit status."""
    summary = _drive(outcome, how) if isinstance(outcome, LeasedRun) else outcome
    try:
        report.print_run(summary, how.as_json, extra)
    except OSError as error:
        # The status of the run matters more than that of its report.
        if not isinstance(error, BrokenPipeError):
            console.note(f"{summary.run_id} is {summary.status}, but that could not be printed: {error}")
    return report.EXIT[summary.status]


def _drive(session: LeasedRun, how: Driving) -> Summary:
    console.reserve_stdin()
    console.note(f"run {session.run_id}")
    if how.temporal:
        session.hand_to_cluster()
    if how.detach:
        return detach.detach(session, wait=how.wait, unattended=how.answers)
    start = os.getcwd()
    try:
        _enter(session.history.workdir)
        return asyncio.run(_drive_here(session, how))
    finally:
        _enter(start)


def _enter(folder: str) -> None:
    with suppress(OSError):  # It may be on another machine of a cluster, or the run may have removed it.
        os.chdir(folder)


async def _drive_here(session: LeasedRun, how: Driving) -> Summary:
    tree, beside = None, []
    if console.is_terminal():
        from hyperchart._cli.live import LiveTree

        tree = LiveTree(session)
        beside.append(asyncio.create_task(tree.keep_drawing()))
    asks = console.can_ask()
    driver = Driver(session, wait=how.wait or asks, unattended=how.answers, watcher=(tree or Progress()).show)
    if asks:
        from hyperchart._cli.gates import Asker

        asker = Asker(driver, how.answers, tree.set_aside if tree else nullcontext)
        beside.append(asking := asyncio.create_task(asker.keep_asking()))
        if not how.wait:
            asking.add_done_callback(lambda _: driver.stop_waiting())
    try:
        return await detach.drive_until_signalled(driver)
    finally:
        for task in reversed(beside):
            task.cancel()
            await asyncio.wait([task])
        # Closing the loop waits for its executor, where a cancelled function may have left a call.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
