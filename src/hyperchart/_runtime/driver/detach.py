"""Driving a run in a background process that outlives its starter. Run as a module, this is that process."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

from msgspec import structs

from hyperchart._actions.functions.printing import mask_printing
from hyperchart._errors import HyperchartError
from hyperchart._runtime import operations
from hyperchart._runtime.driver.loop import Driver
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary


def detach(session: LeasedRun, *, wait: bool = False, unattended: Mapping[str, str] | None = None) -> Summary:
    """Hand the run to a new process, and return once that process has it; or leave it to its cluster."""
    engine, settings = session.engine, session.engine.settings
    files = engine.files(session.run_id)
    elsewhere = session.dispatcher.remote
    needs_process = not elsewhere or bool(unattended)
    summary = session.park(due_in_ms=_HEAD_START_MS if needs_process else 0)
    if not needs_process or summary.status in ("complete", "failed", "stopped"):
        return summary
    orders = json.dumps(
        {"run_id": session.run_id, "wait": wait, "unattended": dict(unattended or {}), "follow": elsewhere}
    )
    with (files.make_local() / "driver.log").open("ab") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, orders],
            cwd=summary.workdir if os.path.isdir(summary.workdir) else None,
            env={
                **os.environ,
                "HYPERCHART_HOME": str(settings.home),
                "HYPERCHART_BLOBS": settings.blobs or "",
                _PROJECT: str(settings.project),
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    assert child.stdout is not None
    with child.stdout:
        child.stdout.read()
    threading.Thread(target=child.wait, daemon=True).start()  # A long-lived host must not collect zombies.
    return structs.replace(summary, status="running")


_PROJECT = "HYPERCHART_DETACHED_FROM"
_HEAD_START_MS = 20_000
"""The new process has its starter's environment and orders, so a worker must not get there first."""


async def drive_until_signalled(driver: Driver) -> Summary:
    """Drive a run; SIGINT, SIGTERM and SIGHUP stop it resumably. For a process's main thread."""
    loop = asyncio.get_running_loop()
    # A signal that the process was started to ignore, as by nohup, stays ignored.
    signals = [
        s for s in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) != signal.SIG_IGN
    ]
    for number in signals:
        loop.add_signal_handler(number, driver.stop, "STOPPED", f"it was stopped by {number.name}")
    try:
        return await driver.run()
    finally:
        for number in signals:
            loop.remove_signal_handler(number)


def _main() -> None:
    from pathlib import Path

    from hyperchart._settings import load_settings

    orders = json.loads(sys.argv[1])
    # The starter waits for its pipe to close. Users' code prints to the log from the first import on.
    ready = os.dup(1)
    os.dup2(2, 1)
    settings = load_settings(Path(os.environ.pop(_PROJECT)))
    mask_printing(settings)
    with Engine(settings) as engine, suppress(HyperchartError):
        try:
            session: LeasedRun | Summary
            if orders["follow"]:  # Only to give the unattended answers.
                session = LeasedRun.load(engine, engine.store.acquire(orders["run_id"]))
                session.dispatcher.remote = True
            else:
                session = operations.wake(engine, orders["run_id"])
        finally:
            os.close(ready)
        if isinstance(session, LeasedRun):
            driver = Driver(session, wait=orders["wait"], unattended=orders["unattended"])
            asyncio.run(drive_until_signalled(driver))


if __name__ == "__main__":
    _main()
