"""Children that are forked, for a host that needs many each second. `fork_server.py` is their side.

A forked child is what `children.Child` is, at a tenth of the cost. It is given the host's settings, so it
works even while their file is broken.
"""

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from msgspec import Struct

from hyperchart._service.children import Message, Question, pickled, spawn
from hyperchart._settings import Settings
from hyperchart._values import Json

_PRELOADED = (
    "hyperchart._actions.agents.definitions",
    "hyperchart._actions.files.preparation",
    "hyperchart._actions.files.seen",
    "hyperchart._actions.process.scripts",
    "hyperchart._authoring.builders.actors",
    "hyperchart._authoring.builders.selectors",
    "hyperchart._authoring.python_file",
    "hyperchart._compiler",
    "hyperchart._loading.charts",
    "hyperchart._machine.calculation",
    "hyperchart._machine.command_lines",
    "hyperchart._runtime.run.gate_files",
    "hyperchart._runtime.run.signalling",
    "hyperchart._runtime.signals",
    "hyperchart._usercode.reach",
    "importlib.metadata",
    "jsonschema_rs",
    "pydantic.fields",
    "pydantic.main",
    "pydantic.type_adapter",
    "yaml",
)
"""What most children would import as they go."""


class Intake(Struct, frozen=True):
    """Apply each request that follows, and park the runs. The parent wakes them when it has room."""


class ForkedChild(asyncio.Protocol):
    """Closing it ends the process, unless that is only answering a question."""

    def __init__(self, channel: socket.socket, hear: Callable[[Json], None]) -> None:
        loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[int] = loop.create_future()
        """Its exit status, which is 1 if it died."""
        self._hear, self._status = hear, 1
        self._unsent, self._unread = bytearray(), bytearray()
        self._transport: asyncio.Transport | None = None
        self._connecting = loop.create_task(loop.create_unix_connection(lambda: self, sock=channel))

    def tell(self, data: bytes) -> None:
        if self._transport is None:
            self._unsent += data
        elif not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        self._connecting.add_done_callback(lambda _: self._transport.abort() if self._transport else None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.tell(bytes(self._unsent))
        self._unsent.clear()

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            for reply in map(json.loads, lines):
                if "status" in reply:
                    self._status = reply["status"]
                else:
                    self._hear(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.ended.done():
            self.ended.set_result(self._status)


class ForkServer:
    """The process that children are forked from. If it is killed, they go on and another is started."""

    def __init__(self, settings: Settings) -> None:
        store = "postgres" if settings.store else "sqlite"
        self._preloaded = (*_PRELOADED, f"hyperchart._journal.{store}.store")
        self._folder = settings.project
        self._start()

    def fork(
        self, settings: Settings, message: Message | Intake, hear: Callable[[Json], None] = lambda _: None
    ) -> ForkedChild:
        """`hear` is given each of its replies."""
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._control, [b"f"], [theirs.fileno()])
            except ConnectionError:
                self.close()
                self._start()
                socket.send_fds(self._control, [b"f"], [theirs.fileno()])
        child = ForkedChild(ours, hear)
        child.tell(pickled(settings, message))
        return child

    async def ask(self, settings: Settings, question: Question) -> Json:
        """Its answer as JSON; None if the child ended without one."""
        replies: list[Json] = []
        child = self.fork(settings, question, replies.append)
        try:
            await child.ended
        finally:
            child.close()
        return replies[0]["result"] if replies else None

    def close(self) -> None:
        self._control.close()
        with suppress(ProcessLookupError):
            self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._control, self._process = spawn("fork_server", *self._preloaded, cwd=self._folder)
