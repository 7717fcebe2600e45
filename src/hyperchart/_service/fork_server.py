"""The process that `forked.ForkServer` starts. It is run as a module, and nothing imports it.

It imports the engine once, and then only forks. It runs no code of users, opens no store and starts no
thread, so each fork is as clean as a new Python, and is ready in milliseconds.
"""

import atexit
import gc
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import BinaryIO, NoReturn

from hyperchart._errors import HyperchartError
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.summary import Summary, summary_of
from hyperchart._service import child, children, requests
from hyperchart._service.apply import Outcome, apply
from hyperchart._service.charts import ChartFiles
from hyperchart._service.forked import Intake
from hyperchart._service.hosting import has_run
from hyperchart._settings import Settings

_AT_ONCE = 16
"""Requests that are applied at the same time share their commits."""


def _take_requests(settings: Settings, parent: BinaryIO) -> None:
    """Until the parent lets go. A request that is cut short by that was never acknowledged."""
    engine, charts, turn = Engine(settings), ChartFiles(settings), threading.Lock()

    def take(number: int, request: requests.Request) -> None:
        try:
            answer = {"result": _take(engine, charts, request)}
        except (HyperchartError, OSError) as error:
            answer = child.refusal(error, settings)
        except BaseException as error:
            traceback.print_exc()
            answer = child.refusal(HyperchartError("SYSTEM_ERROR", repr(error)), settings)
        with turn:
            child.reply(parent, {"number": number, **answer})

    threads = ThreadPoolExecutor(_AT_ONCE)
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            threads.submit(take, *pickle.load(parent))


def _take(engine: Engine, charts: ChartFiles, request: requests.Request) -> Outcome:
    try:
        applied = apply(engine, request, charts, parks=True)
    except HyperchartError:
        # A repeat may be refused before its id is looked at, as for the branch that its own run has made.
        if not isinstance(request, requests.Start):
            raise
        if not has_run(engine, request.run_id, charts.named(request.chart), request.args):
            raise
        return Outcome(summary_of(engine, request.run_id or ""), is_repeat=True)
    if isinstance(run := applied.run, Summary):
        return applied.outcome(run)
    assert isinstance(request, requests.Driving)
    if request.answers or request.wait:  # These hold for one driver, which a parked run would not tell.
        return children.detached(applied, request)
    return applied.outcome(run.park())


def _act(parent: BinaryIO) -> int:
    settings, message = pickle.load(parent)
    if not isinstance(message, Intake):
        return child.act(settings, message, parent)
    _take_requests(settings, parent)
    return 0


def _become_child(channel: int) -> NoReturn:
    status = 1
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.set_inheritable(channel, False)
        # The parent knows of this one's end by that of the channel, so no fork of a function may hold it.
        nothing = os.open(os.devnull, os.O_RDWR)
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, channel, inheritable=False))
        parent = socket.socket(fileno=channel).makefile("rwb")
        status = _act(parent)  # type: ignore[arg-type]
        atexit._run_exitfuncs()
        sys.stdout.flush()
        child.reply(parent, {"status": status})  # type: ignore[arg-type]
    except EOFError:
        pass  # The parent went before it said what to do.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _main() -> None:
    for module in sys.argv[2:]:
        import_module(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So no zombie is left.
    gc.freeze()  # Or each fork's first collection would copy all the pages that it shares.
    with socket.socket(fileno=int(sys.argv[1])) as parent:
        while channels := socket.recv_fds(parent, 1, 1)[1]:
            with suppress(OSError):  # With no room for a process, the parent sees the channel close.
                if os.fork() == 0:
                    parent.close()
                    _become_child(channels[0])
            os.close(channels[0])


if __name__ == "__main__":
    _main()
