"""The process that `children.Child` starts. It is run as a module; only `fork_server.py` imports it."""

import asyncio
import atexit
import json
import logging
import os
import pickle
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import BinaryIO

import msgspec
from msgspec import structs

from hyperchart._actions.functions.printing import mask_printing
from hyperchart._errors import HyperchartError
from hyperchart._runtime import operations
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import Summary
from hyperchart._service import children
from hyperchart._service.foreground import Foreground, enter
from hyperchart._service.masking import masked_error
from hyperchart._settings import Settings, load_settings
from hyperchart._values import Json

_SITS_OUT_MS = 5_000
"""A worker's child parks its run at a longer wait than this."""

_log = logging.getLogger("hyperchart")


def _serve(parent: BinaryIO) -> int:
    (host, message), settings = pickle.load(parent), None
    try:
        # Only the store is the host's. The other settings are read anew, so that an edit needs no restart.
        settings = structs.replace(
            load_settings(host.project), home=host.home, store=host.store, blobs=host.blobs
        )
        return act(settings, message, parent)
    except (HyperchartError, OSError) as error:
        refused = refusal(error, settings)
    _log.warning("%s: %s", *refused["error"])
    reply(parent, refused)
    return 1


def act(settings: Settings, message: children.Message, parent: BinaryIO) -> int:
    """Gives the exit status."""
    if isinstance(message, children.Wake):
        return _wake(settings, message.run_id, parent)
    if isinstance(message, children.Detached):
        _drive_detached(settings, message, parent)
    else:
        reply(parent, {"result": message(settings)})
    return 0


def refusal(raised: HyperchartError | OSError, settings: Settings | None) -> dict[str, Json]:
    """The reply from which `children.result_in` raises it again."""
    error = masked_error(raised, settings)
    return {"error": (error.code, error.message), "diagnostics": getattr(error, "diagnostics", ())}


def reply(parent: BinaryIO, answer: Json) -> None:
    with suppress(OSError):  # What was done stands, even if the parent has gone.
        parent.write(json.dumps(msgspec.to_builtins(answer)).encode() + b"\n")
        parent.flush()


def _drive_detached(settings: Settings, message: children.Detached, parent: BinaryIO) -> None:
    mask_printing(settings)
    with Engine(settings) as engine:
        run: LeasedRun | Summary
        if message.follow:
            run = LeasedRun.load(engine, engine.store.acquire(message.run_id))
            run.dispatcher.remote = True
        else:
            run = operations.wake(engine, message.run_id)
        reply(parent, {})
        if isinstance(run, Summary):
            return
        foreground = Foreground(run, message.answers)

        async def drive() -> Summary:
            foreground.begin(wait=message.wait)
            with foreground.stopping_on_signals():
                return await foreground.finish()

        foreground.run(drive)


def _wake(settings: Settings, run_id: str, parent: BinaryIO) -> int:
    try:
        with Engine(settings) as engine:
            enter(history_of(engine.store, run_id).workdir)
            run = operations.wake(engine, run_id)
            if isinstance(run, LeasedRun):
                # It may have been handed to a cluster meanwhile.
                run = run.park() if run.lease.on_cluster else _drive_for_worker(Foreground(run, {}), parent)
    except HyperchartError as error:
        if error.code in ("RUN_BUSY", "RUN_NOT_FOUND", "RUN_DEPOSED"):
            return 0
        _log.warning("%s: %s: %s", run_id, error.code, masked_error(error, settings).message)
        return 1
    _log.warning(children.outcome_line(run))
    # One that is still due, as a Runtime's run is, must not be woken again at once.
    return int(run.status == "running" or (run.error is not None and run.error.code == "STORE_FAILED"))


def _drive_for_worker(foreground: Foreground, parent: BinaryIO) -> Summary:
    def hand_over(order: bytes) -> None:
        foreground.driver.hand_over(at_once=order == children.LEAVE)

    def obey(loop: asyncio.AbstractEventLoop) -> None:
        with suppress(OSError):
            while order := parent.read(1):
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(hand_over, order)
        os._exit(1)  # The worker is gone. The run reads as interrupted, for the next one to take over.

    async def drive() -> Summary:
        loop = asyncio.get_running_loop()
        foreground.begin(longest_wait_ms=_SITS_OUT_MS)
        threading.Thread(target=obey, args=(loop,), daemon=True).start()
        loop.add_signal_handler(signal.SIGTERM, hand_over, children.DRAIN)
        return await foreground.finish()

    return foreground.run(drive)


def _main() -> None:
    with socket.socket(fileno=int(sys.argv[1])) as inherited:
        channel = inherited.dup()  # This one no script inherits, and `mask_printing` closes in its fork.
    status = _serve(channel.makefile("rwb"))  # type: ignore[arg-type]
    # Python would wait for any thread that a chart's import, or an abandoned function, has left.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    _main()
