"""What every command that changes a run shares: its options, its progress, its result and its exit status."""

import asyncio
import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from hyperchart._cli import console, progress, report
from hyperchart._runtime.revise.plans import plan_lines, saved_lines
from hyperchart._runtime.run.summary import Summary
from hyperchart._service.apply import Applied, apply
from hyperchart._service.charts import Charts
from hyperchart._service.client import Client
from hyperchart._service.requests import Driving, Request

if TYPE_CHECKING:
    from hyperchart._service.foreground import Foreground


class Manner(Struct, frozen=True, kw_only=True):
    """How a command was asked to drive its run and to show it."""

    as_json: bool
    detach: bool = False
    options: dict[str, Any] = {}
    """The fields of `requests.Driving`."""


_options = console.options(
    click.option("--detach", is_flag=True, help="Continue in the background, and return."),
    click.option("--wait", is_flag=True, help="Stay alive at gates."),
    console.pairs_option("--answer", "answers", "PATH=EVENT", help="Answer that gate unattended."),
    click.option("--model", metavar="NAME", help="The model for agents."),
    click.option("--executor", metavar="NAME", help="What runs agents."),
    click.option("--max-cost", "max_cost_usd", type=float, metavar="USD", help="Stop at this cost."),
    click.option("--max-tokens", type=int, metavar="N", help="Stop after this many tokens."),
    click.option("--no-cache/--cache", default=None, help="Take no answers from the cache, or do so again."),
    click.option("--temporal", metavar="ADDRESS", help="Run on that Temporal cluster."),
    console.json_option,
)


def driving_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the shared options, which reach the command as the parameter `how`."""

    @functools.wraps(command)
    def gathered(as_json: bool, detach: bool, **given: Any) -> int:
        options = {name: given.pop(name) for name in Driving.__struct_fields__}
        return command(how=Manner(as_json=as_json, detach=detach, options=options), **given)

    return _options(gathered)


def act_on(run: str, kind: Callable[..., Request], how: Manner, **fields: Any) -> int:
    """Carry out a request with these fields on the run that was named."""
    with Client.open() as client:
        return carry_out(client, kind(run_id=client.resolve(run, prefix=True), **fields, **how.options), how)


def carry_out(client: Client, request: Request, how: Manner, charts: Charts | None = None) -> int:
    """Apply the request, do the work that it leaves, print the run, and give the exit status."""
    return finish(apply(client.engine, request, charts), request, how)


def finish(applied: Applied, request: Request, how: Manner) -> int:
    """What `carry_out` does once the request has been applied."""
    run, plan, saved = applied.run, applied.plan, applied.saved
    extra = {name: value for name, value in (("plan", plan), ("saved", saved)) if value}
    if plan and getattr(request, "dry_run", False):
        assert isinstance(run, Summary)
        if how.as_json:
            report.print_run(run, True, extra)
        else:
            console.print_lines([*plan_lines(plan), "this was a dry run; nothing has changed"])
        return 0
    console.note(*saved_lines(saved), *(plan_lines(plan) if plan else ()))
    if not isinstance(request, Driving):
        assert isinstance(run, Summary)
        report.print_run(run, how.as_json, extra)
        return 0
    summary = _drive(applied, request, how)
    try:
        report.print_run(summary, how.as_json, extra)
    except OSError as error:
        # The status of the run matters more than that of its report.
        if not isinstance(error, BrokenPipeError):
            console.note(f"{summary.run_id} is {summary.status}, but that could not be printed: {error}")
    return report.EXIT[summary.status]


def _drive(applied: Applied, request: Driving, how: Manner) -> Summary:
    if isinstance(run := applied.run, Summary):
        return run
    console.reserve_stdin()
    console.note(f"run {run.run_id}")
    if how.detach:
        from hyperchart._service.children import detach

        return detach(run, request)
    from hyperchart._service.foreground import Foreground

    foreground = Foreground(run, request.answers)
    return foreground.run(lambda: _drive_here(foreground, request.wait))


async def _drive_here(foreground: "Foreground", wait: bool) -> Summary:
    tree, beside = None, []
    if console.is_terminal():
        from hyperchart._cli.live import LiveTree

        tree = LiveTree(foreground.live_states())
        beside.append(asyncio.create_task(tree.keep_drawing()))
    asks = console.can_ask()
    foreground.begin(wait=wait or asks, watcher=tree.show if tree else progress.show)
    if asks:
        from hyperchart._cli.gates import Asker

        asker = Asker(foreground, tree.set_aside if tree else nullcontext)
        beside.append(asking := asyncio.create_task(asker.keep_asking()))
        if not wait:
            asking.add_done_callback(lambda _: foreground.driver.stop_waiting())
    try:
        with foreground.stopping_on_signals():
            return await foreground.finish()
    finally:
        for task in reversed(beside):
            task.cancel()
            await asyncio.wait([task])
