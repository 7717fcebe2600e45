"""The first member of a process group, which kills the group when the driver dies.

A watcher is a shell that reads a socket from the driver. However the driver dies, the socket closes and the
watcher kills the group, itself included. It is there before any other member, so none is ever unwatched.
To start one costs as much as a short script, so one that is left alone in its group serves again.
"""

import asyncio
import os
import socket
import subprocess
from contextlib import suppress
from typing import IO

_IDLE_S = 0.5
"""How often the watchers that are out of work are ended."""

# The group is in the terminal's background, where touching the terminal would stop it for ever.
_PROGRAM = (
    "trap '' TERM HUP INT QUIT TSTP PIPE; trap 'echo terminal; kill -KILL 0' TTIN TTOU; read x; kill -KILL 0"
)

drivers_own: set[IO[bytes] | socket.socket] = set()
"""What must close when the driver dies, and so is not left open in a process that user code forks."""


class Watcher:
    def __init__(self, holding: IO[bytes] | None = None) -> None:
        self.name = os.urandom(8).hex()
        """On its command line, to tell it from a later process with the same id."""
        self._lifeline, theirs = socket.socketpair()
        drivers_own.add(self._lifeline)
        try:
            with theirs:
                self.process = subprocess.Popen(
                    ["/bin/sh", "-c", _PROGRAM, self.name],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=holding or subprocess.DEVNULL,
                    cwd="/",
                    env={},
                    process_group=0,
                )
        except BaseException:
            self.close()
            raise

    def saw_terminal_use(self) -> bool:
        with suppress(OSError):
            return bool(self._lifeline.recv(1, socket.MSG_DONTWAIT))
        return False

    def is_waiting(self) -> bool:
        """Whether Linux shows it asleep. A signal that it has yet to act on would have woken it."""
        return self.process.poll() is None and b") S " in read_proc(f"{self.process.pid}/stat")

    def close(self) -> None:
        drivers_own.discard(self._lifeline)
        self._lifeline.close()


class Spares:
    """The watchers of one event loop that have an empty group."""

    def __init__(self) -> None:
        self._idle: list[Watcher] = []
        self._clearing: asyncio.Task[None] | None = None

    def take(self) -> Watcher:
        while self._idle:
            if (watcher := self._idle.pop()).is_waiting():
                return watcher
            dismiss(watcher)
        return Watcher()

    def keep(self, watcher: Watcher) -> None:
        self._idle.append(watcher)
        if self._clearing is None:
            # A task and not a timer, since a loop that ends cancels its tasks.
            self._clearing = asyncio.create_task(asyncio.sleep(_IDLE_S))
            self._clearing.add_done_callback(self._clear)

    def _clear(self, _: object) -> None:
        idle, self._idle, self._clearing = self._idle, [], None
        dismiss(*idle)


def dismiss(*watchers: Watcher) -> None:
    """End these, whose groups are empty."""
    for watcher in watchers:
        watcher.process.kill()
        watcher.close()
    for watcher in watchers:
        watcher.process.wait()


def is_running(pid: int, name: str) -> bool:
    """Whether the watcher of that name, which may be another driver's, has yet to kill its group."""
    import psutil

    with suppress(psutil.Error):
        return name in psutil.Process(pid).cmdline()
    return False


def read_proc(name: str) -> bytes:
    """The start of a file in /proc, or nothing where there is none."""
    try:
        file = os.open(f"/proc/{name}", os.O_RDONLY)
        try:
            return os.read(file, 64)
        finally:
            os.close(file)
    except OSError:
        return b""


def _close_in_fork() -> None:
    while drivers_own:
        drivers_own.pop().close()


os.register_at_fork(after_in_child=_close_in_fork)
