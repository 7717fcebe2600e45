"""Starting an agent's client so that neither it nor its commands outlive the action or the driver."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from hyperchart import _limits
from hyperchart._actions.process.groups import take_lock
from hyperchart._machine.effects import Failure

LINE_BYTES = 4 * _limits.REPLY_BYTES
"""The longest message that a client may send."""
_LOCK = "client.lock"
_STDERR_BYTES = 4_000


def script(name: str) -> list[str]:
    """The command that runs one of this package's stand-alone programs."""
    return [sys.executable, "-P", str(Path(__file__).with_name(name))]


def write_script(file: Path, text: str) -> Path:
    """Make a program of these lines for the shell."""
    file.write_bytes(os.fsencode(f"#!/bin/sh\n{text}\n"))
    file.chmod(0o700)
    return file


def kept(command: Sequence[str], records: Path) -> list[str]:
    """The command under a reaper. This process must start it, as its own child."""
    return [*script("reaper.py"), str(os.getpid()), str(records / _LOCK), *command]


async def wait_until_gone(records: Path) -> None:
    """Wait for the reapers of a driver that died to end what this invocation had running."""
    with suppress(FileNotFoundError), (records / _LOCK).open("rb") as lock:
        await take_lock(lock)


async def end_kept(records: Path) -> None:
    """End the client that a library started for this invocation, and whose process it does not show."""
    import psutil

    def tell() -> None:
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if str(records / _LOCK) in child.cmdline():
                    child.terminate()

    await asyncio.to_thread(tell)
    await wait_until_gone(records)


def crashed(name: str, last_words: str) -> Failure:
    return Failure(
        "EXECUTOR_FAILED", f"{name} ended unexpectedly: {last_words.strip() or 'it gave no reason'}", "error"
    )


class Client:
    """A running client. Its stderr stays in memory, since it may hold a key."""

    def __init__(self, name: str, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.name = name
        self.stdin, self.stdout = process.stdin, process.stdout
        self._process = process
        self._last_words = b""
        self._reading = asyncio.create_task(self._read(process.stderr))

    async def _read(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(65536):
            self._last_words += chunk
            if len(self._last_words) > _STDERR_BYTES:
                self._last_words = "…".encode() + self._last_words[-_STDERR_BYTES:]

    async def failure(self) -> Failure:
        """For a client that has closed its output."""
        await asyncio.wait([self._reading], timeout=2)
        return crashed(self.name, self._last_words.decode(errors="replace"))

    async def end(self) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()
        try:
            # A process is not waited for until its pipes are read to their end.
            await self.stdout.read()
            await self._process.wait()
        finally:
            self._reading.cancel()
            self.stdin.close()


@asynccontextmanager
async def start(
    command: Sequence[str], records: Path, cwd: Path, env: Mapping[str, str]
) -> AsyncIterator[Client]:
    """`env` is the client's whole environment."""
    process = await asyncio.create_subprocess_exec(
        *kept(command, records),
        cwd=cwd,
        env=env,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        limit=LINE_BYTES,
        start_new_session=True,
    )
    client = Client(Path(command[0]).name, process)
    try:
        yield client
    finally:
        await client.end()
