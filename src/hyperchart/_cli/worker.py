"""`worker`."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import click

from hyperchart._cli import console
from hyperchart._cluster.worker import ACTION_SLOTS, RUN_SLOTS, Worker, WorkerOptions
from hyperchart._settings import load_settings


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.note(record.getMessage())


def _name(context: click.Context, parameter: click.Parameter, value: str | tuple[str, ...] | None) -> object:
    for name in (value,) if isinstance(value, str) else value or ():
        if not name.strip() or not name.isprintable() or len(name) > 100:
            raise click.BadParameter(f"{name[:100]!r} is empty, too long or not plain text")
    return value


def _seconds(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if value != value:
        raise click.BadParameter("nan is no number of seconds")
    return value


def worker_options(host_flag: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    """Add the parameters of `options_of`."""
    return console.options(
        click.option(
            "--temporal", metavar="ADDRESS", callback=_name, help="Serve the cluster of that server."
        ),
        click.option(
            "--queue",
            "queues",
            multiple=True,
            metavar="NAME",
            callback=_name,
            help="Run its actions. [default]",
        ),
        click.option(
            "--slots",
            type=click.IntRange(1, 10_000),
            metavar="N",
            help=f"Actions at a time [{ACTION_SLOTS}]; without --temporal, runs at a time [{RUN_SLOTS}].",
        ),
        click.option(
            host_flag,
            "host",
            metavar="NAME",
            callback=_name,
            help="Serve the working directories of that host.",
        ),
        click.option(
            "--lease",
            "lease_s",
            type=click.FloatRange(1, 3600),
            default=10,
            callback=_seconds,
            metavar="SECONDS",
            help="How long it may be silent before its work is taken over. [10]",
        ),
        click.option(
            "--drain",
            "drain_s",
            type=click.FloatRange(0, 10**6),
            default=60,
            callback=_seconds,
            metavar="SECONDS",
            help="How long its actions may go on after SIGTERM. [60]",
        ),
    )


@click.command()
@worker_options("--host")
def worker(**given: Any) -> int:
    """Wake the runs that are due and take over interrupted ones. With --temporal, also serve a cluster."""
    options = options_of(**given)
    work(Worker(load_settings(), options))


def options_of(
    temporal: str | None, queues: tuple[str, ...], host: str | None, **given: Any
) -> WorkerOptions:
    if queues and not temporal:
        console.note("warning: --queue has no effect without --temporal: a run on one machine ignores queues")
    served = tuple(dict.fromkeys(queues or ("default",))) if temporal else ()
    return WorkerOptions(temporal=temporal, queues=served, host=host or "", **given)


def work(worker: Worker) -> NoReturn:
    """Give this process to the worker, until a signal ends it."""
    console.reserve_stdin()
    log = logging.getLogger("hyperchart")
    log.addHandler(_Notes())
    log.propagate = False
    asyncio.new_event_loop().run_until_complete(worker.serve())
    # If Temporal is out of reach its pollers are still there, and cannot be cancelled.
    sys.stdout.flush()
    os._exit(0)
