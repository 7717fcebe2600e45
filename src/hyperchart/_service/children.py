"""Having users' code run in a new process. This is the parent's side; `child.py` is that process.

1. A child does one thing and ends, so it sees a chart and its modules as they are now.
2. What it is to do is pickled, and goes to it on a socket. Nothing is put on a command line, which is short
   and which anyone can read. It replies in JSON, since unpickling could import users' code into the host.
   Its streams are left to users' code.
3. It has a session of its own, since a host that quits may kill its whole process group.
"""

import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeAlias

import msgspec
from msgspec import Struct, structs

from hyperchart._chart.source import ChartError, Diagnostic
from hyperchart._errors import HyperchartError
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary
from hyperchart._service.apply import Applied, Outcome, apply
from hyperchart._service.masking import masked_error
from hyperchart._service.requests import Driving, Request
from hyperchart._settings import Settings
from hyperchart._values import Json

DRAIN, LEAVE = b"d", b"l"
"""What a worker can tell the child that drives a run: to let go once its actions have ended, or at once."""

_TIMEOUT_S = 300
_HEAD_START_MS = 20_000
"""A detached driver has its starter's environment and options, so a worker must not get there first."""


class Detached(Struct, frozen=True):
    """Drive a parked run, and outlive the parent. The reply says that the child has the run."""

    run_id: str
    wait: bool
    answers: dict[str, str]
    follow: bool
    """Workers drive the run, and the child only gives the standing answers."""


class Wake(Struct, frozen=True):
    """Drive a run that is due, for as long as the parent lives. The child's exit status says how it went."""

    run_id: str


Question: TypeAlias = Callable[[Settings], object]
"""A module's function, or a `partial` of one. The child calls it, and replies with its result."""

Message: TypeAlias = Question | Detached | Wake


class Child:
    """A process that has been given its message. Closing leaves it running."""

    def __init__(
        self, settings: Settings, message: Message, *, output: IO[bytes] | None = None, cwd: str | None = None
    ) -> None:
        data = pickled(settings, message)
        self.socket, self.process = spawn("child", output=output, cwd=cwd)
        self.ended: Future[int] = Future()
        """Its exit status. It is always waited for, so that a host collects no zombies."""
        self.ended.set_running_or_notify_cancel()
        threading.Thread(target=lambda: self.ended.set_result(self.process.wait()), daemon=True).start()
        self.tell(data)

    def tell(self, data: bytes) -> None:
        with suppress(ConnectionError):  # It has died, which its reply or its status will show.
            self.socket.sendall(data)

    def reply(self, timeout_s: float | None = None) -> bytes:
        """One line; empty if the child has ended without one."""
        self.socket.settimeout(timeout_s)
        with suppress(ConnectionError), self.socket.makefile("rb") as stream:
            return line if (line := stream.readline()).endswith(b"\n") else b""
        return b""

    def close(self) -> None:
        self.socket.close()


def spawn(
    module: str, *args: str, output: IO[bytes] | None = None, cwd: Path | str | None = None
) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    """Run a module of this package, with a socket to it. It prints to `output`, or else where we do."""
    ours, theirs = socket.socketpair()
    with theirs:
        return ours, subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.{module}", str(theirs.fileno()), *args],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )


def pickled(*parts: object) -> bytes:
    try:
        return pickle.dumps(parts)
    except RecursionError:
        raise HyperchartError("INVALID_VALUE", "a value is nested too deeply; flatten it") from None


def timed_out(seconds: int) -> HyperchartError:
    problem = f"the chart's process was ended after {seconds} seconds; does importing the chart block?"
    return HyperchartError("TIMED_OUT", problem)


def submit(settings: Settings, request: Request) -> Outcome:
    """Have a child apply the request. The work that it leaves is detached."""
    return msgspec.convert(ask(settings, partial(_carry_out, request)), Outcome)


def _carry_out(request: Request, settings: Settings) -> Outcome:
    with Engine(settings) as engine:
        return detached(apply(engine, request), request)


def ask(settings: Settings, question: Question) -> Json:
    """Block until a child has replied, and give its result as JSON. Its refusal is raised here."""
    with tempfile.TemporaryFile() as output, closing(Child(settings, question, output=output)) as child:
        try:
            line = child.reply(_TIMEOUT_S)
        except TimeoutError:
            child.process.kill()
            raise timed_out(_TIMEOUT_S) from None
        if not line:
            problem = f"the chart's process ended with status {child.ended.result()} and no result."
            output.seek(max(0, output.seek(0, os.SEEK_END) - 100_000))
            said = masked_error(HyperchartError("", output.read().decode(errors="replace")), settings).message
            raise HyperchartError("COMMAND_DIED", f"{problem} {said[-2000:]}".strip())
    return result_in(json.loads(line))


def result_in(reply: dict[str, Json]) -> Json:
    """What a child gave. Its refusal is raised."""
    if diagnostics := reply.get("diagnostics"):
        raise ChartError(msgspec.convert(diagnostics, list[Diagnostic]))
    if error := reply.get("error"):
        raise HyperchartError(*error)
    return reply["result"]


def outcome_line(summary: Summary) -> str:
    """What a worker logs once it has driven a run."""
    error = summary.error
    return f"{summary.run_id}: {summary.status}" + (f" ({error.code})" if error else "")


def detached(applied: Applied, request: Request) -> Outcome:
    """What comes of a request whose work, if it left any, is detached."""
    if isinstance(applied.run, Summary):
        return applied.outcome(applied.run)
    assert isinstance(request, Driving)
    return applied.outcome(detach(applied.run, request))


def detach(run: LeasedRun, how: Driving) -> Summary:
    """Hand the run to a new process, and return once that process has it; or leave it to its cluster."""
    engine, elsewhere = run.engine, run.dispatcher.remote
    needs_process = not elsewhere or bool(how.answers)
    summary = run.park(due_in_ms=_HEAD_START_MS if needs_process else 0)
    if not needs_process or summary.status in ("complete", "failed", "stopped"):
        return summary
    # A user's enum would be pickled by its name, which the child may be unable to import.
    message = Detached(*msgspec.to_builtins((run.run_id, how.wait, how.answers, elsewhere)))
    folder = summary.workdir if os.path.isdir(summary.workdir) else None
    with (
        (engine.files(run.run_id).make_local() / "driver.log").open("ab") as log,
        closing(Child(engine.settings, message, output=log, cwd=folder)) as child,
    ):
        child.reply()
    return structs.replace(summary, status="running")
