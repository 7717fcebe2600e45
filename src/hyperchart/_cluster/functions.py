"""Processes in which a worker calls users' functions, one call at a time. Run as a module, this is one.

There a function has its working directory as the current one and can be killed. And however it crashes or
hogs the interpreter, the worker keeps its claims.
"""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from hyperchart import _usercode
from hyperchart._actions.context import LiveItem
from hyperchart._cluster import copies
from hyperchart._cluster.channel import RemoteChannel
from hyperchart._cluster.messages import Declined, JobRequest, Outcome, read_request
from hyperchart._cluster.performing import WorkerChart, carry_out
from hyperchart._limits import GRACE_S
from hyperchart._machine.facts import ChartVersion, Usage
from hyperchart._runtime.driver.runner import Lost
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run import inbox
from hyperchart._runtime.run.versions import program_of
from hyperchart._settings import Settings

_HEADER = 8


class _Check(NamedTuple):
    request: str
    chart: tuple[ChartVersion, Path, Settings] | None
    """None if it is that of the last check."""


class FunctionProcess:
    def __init__(
        self, child: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._child, self._reader, self._writer = child, reader, writer
        self.chart: WorkerChart | None = None

    @classmethod
    async def start(cls) -> "FunctionProcess":
        ours, theirs = socket.socketpair()
        with theirs:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-u", "-c", f"from {__name__} import main; main()"),
                str(theirs.fileno()),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return cls(child, *await asyncio.open_connection(sock=ours))

    @property
    def alive(self) -> bool:
        return self._child.returncode is None and not self._writer.is_closing()

    async def check(self, request: str, chart: WorkerChart) -> None:
        """Load the code for this request. `Declined` unless it is the run's."""
        self._send(
            _Check(request, None if chart is self.chart else (chart.pin, chart.folder, chart.settings))
        )
        self.chart = chart
        try:
            refusal = await self._receive()
        except Lost:
            refusal = Declined("CODE_MISSING", "its process ended while it imported the chart's code")
        if refusal:
            self.chart = None  # The next check looks for edits.
            raise refusal

    async def call(self, workdir: Path, channel: RemoteChannel) -> Outcome:
        """Carry out the request that was just checked."""
        self._send(workdir)
        try:
            return await self._outcome(channel)
        except asyncio.CancelledError:
            self._send(None)
            with suppress(TimeoutError, Lost):
                await asyncio.wait_for(self._outcome(channel), GRACE_S + 0.5)
            await self.end()
            raise

    async def _outcome(self, channel: RemoteChannel) -> Outcome:
        while isinstance(reply := await self._receive(), inbox.Spent | inbox.Saved):
            channel.post(reply)
        return cast(Outcome, reply)

    async def end(self) -> None:
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._writer.close()
        await self._child.wait()

    def _send(self, message: object) -> None:
        self._writer.write(_framed(message))

    async def _receive(self) -> Any:
        try:
            size = int.from_bytes(await self._reader.readexactly(_HEADER))
            return pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            await self.end()
            raise Lost from None


class FunctionPool:
    """It grows to as many processes as are borrowed at once."""

    def __init__(self) -> None:
        self._idle: list[FunctionProcess] = []

    @asynccontextmanager
    async def borrow(self, chart: WorkerChart) -> AsyncIterator[FunctionProcess]:
        self._idle = sorted((each for each in self._idle if each.alive), key=lambda each: each.chart is chart)
        process = self._idle.pop() if self._idle else await FunctionProcess.start()
        try:
            yield process
        except asyncio.CancelledError:
            await process.end()
            raise
        finally:
            self._idle.append(process)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().end()


def _framed(message: object) -> bytes:
    body = pickle.dumps(message)
    return len(body).to_bytes(_HEADER) + body


class _Relay:
    """The channel of a function, which neither pauses at a limit nor is steered."""

    def __init__(self, line: socket.socket) -> None:
        self.line: socket.socket | None = line
        """None once the call is over: what a thread of its says later would be taken for the next reply."""

    def saved(self, file: str, saved_as: str) -> None:
        self._send(inbox.Saved(file, saved_as))

    def spent(self, invocation: int, path: str, usage: Usage) -> None:
        self._send(inbox.Spent(path, invocation, usage))

    def _send(self, message: inbox.Spent | inbox.Saved) -> None:
        if self.line:
            self.line.sendall(_framed(message))

    def show(self, item: LiveItem) -> None:
        """Nobody subscribes in a worker."""

    def compacted(self, invocation: int, path: str, before: int | None, after: int | None) -> None:
        raise NotImplementedError

    def may_spend(self) -> bool:
        raise NotImplementedError

    def is_limited(self) -> bool:
        raise NotImplementedError

    async def steering(self, invocation: int) -> str:
        raise NotImplementedError


async def _serve(line: socket.socket) -> None:
    loop, serving = asyncio.get_running_loop(), asyncio.current_task()
    received: asyncio.Queue[_Check | Path] = asyncio.Queue()

    def listen(stream: BinaryIO) -> None:
        assert serving is not None
        with suppress(OSError):
            while header := stream.read(_HEADER):
                if (message := pickle.loads(stream.read(int.from_bytes(header)))) is None:
                    loop.call_soon_threadsafe(serving.cancel)
                else:
                    loop.call_soon_threadsafe(received.put_nowait, message)
        os.killpg(0, signal.SIGKILL)  # The worker is gone.

    threading.Thread(target=listen, args=(line.makefile("rb"),), daemon=True).start()
    start = os.getcwd()
    engine: Engine | None = None
    chart: WorkerChart
    request: JobRequest
    while True:
        reply: object = None
        if isinstance(message := await received.get(), _Check):
            if message.chart:
                pin, folder, settings = message.chart
                chart = WorkerChart(pin, program_of(pin), folder, settings)
                _usercode.reload_edited()
            request = read_request(message.request)
            try:
                copies.require_functions(chart.program.nodes[request.node], chart.pin, chart.folder)
                copies.require_types([chart.program.nodes[request.node]], chart.folder)
            except Declined as refusal:
                reply = refusal
        else:
            os.chdir(message)
            relay = _Relay(line)
            engine = engine or Engine(chart.settings)  # It connects only once it is needed.
            files = engine.files(request.run.run_id)
            reply = await carry_out(request, chart, files, engine, message, relay)
            relay.line = None
            os.chdir(start)
        line.sendall(_framed(reply))


def main() -> None:
    line = socket.socket(fileno=int(sys.argv[1]))
    line.setblocking(True)
    line.set_inheritable(False)
    try:
        asyncio.new_event_loop().run_until_complete(_serve(line))
    except asyncio.CancelledError:
        os.killpg(0, signal.SIGKILL)
