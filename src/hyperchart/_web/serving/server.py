"""The life of `serve`: what it refuses to start with, its socket, and its HTTP server."""

import asyncio
import ipaddress
import logging
import os
import resource
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import uvicorn

from hyperchart._cluster.dispatcher import Dispatcher
from hyperchart._cluster.worker import WorkerOptions
from hyperchart._errors import HyperchartError
from hyperchart._service.events import watching
from hyperchart._service.triggers.current import CurrentTriggers
from hyperchart._settings import Settings
from hyperchart._web.server import config
from hyperchart._web.serving.access import Access
from hyperchart._web.serving.api import Api
from hyperchart._web.serving.bodies import ImpatientProtocol
from hyperchart._web.site import Site

_BACKLOG = 4096
_DESCRIPTORS = 10_240
"""Each connection takes one, and the usual limit is 256 or 1,024."""


class Server(Dispatcher):
    def __init__(
        self,
        settings: Settings,
        options: WorkerOptions,
        host: str,
        port: int,
        announce: Callable[[str], None],
    ) -> None:
        """`announce` is given the server's address once it answers. That has the token, if it was made up."""
        current = CurrentTriggers(settings)
        for problem in current.problems.values():
            if problem.code == "MISSING_SECRET":
                raise problem
        given = os.environ.get("HYPERCHART_TOKEN", "").strip()
        self._listener = _listen(host, port, has_token=bool(given))
        self._token, self._tell = given or secrets.token_urlsafe(24), announce
        address, port = self._listener.getsockname()[:2]
        self._address = f"http://{f'[{address}]' if ':' in address else address}:{port}/"
        self._address += "" if given else f"?token={self._token}"
        super().__init__(current, options)
        _allow_connections()  # After the children's server has started, so that theirs stays as it was.

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Requests are taken while the worker drains too. What they start is left to the next one."""
        with closing(Site(self.current.settings)) as site:
            async with super().serving(), watching(site.client.engine) as drivers:
                api = Api(self, site, drivers)
                server = _Embedded(_config(Access(api.private(), api.public(), self._token)))
                running = asyncio.create_task(server.serve([self._listener]))
                while not (server.started or running.done()):
                    await asyncio.sleep(0.005)
                try:
                    if server.started:
                        self._tell(self._address)
                        yield
                finally:
                    api.close()
                    server.should_exit = True
                    await running


class _Embedded(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the worker's."""
        yield


def _config(app: Access) -> uvicorn.Config:
    log = logging.getLogger("uvicorn.error")
    log.setLevel(logging.ERROR)  # Or any stranger could fill the log.
    # A request that is still arriving when the server ends is cancelled, which is no fault.
    log.addFilter(lambda record: not (record.exc_info and record.exc_info[0] is asyncio.CancelledError))
    return config(app, http=ImpatientProtocol, backlog=_BACKLOG)


def _listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not has_token and not ipaddress.ip_address(address[0]).is_loopback:
            problem = f"other machines can reach {host}; set HYPERCHART_TOKEN to a long random text"
            raise HyperchartError("MISSING_TOKEN", problem)
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        problem = f"cannot listen on {host}, port {port}: {reason}; choose another --host or --port"
        raise HyperchartError("PORT_UNAVAILABLE", problem) from None
    # A reply's head and body are two writes. asyncio sets this only on sockets that name their protocol.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _allow_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
