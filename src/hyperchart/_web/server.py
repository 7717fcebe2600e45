"""The server's life: its socket, its thread and its addresses."""

import os
import secrets
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp

from hyperchart._errors import HyperchartError
from hyperchart._settings import Settings
from hyperchart._web.guard import Guard
from hyperchart._web.routes import application
from hyperchart._web.site import Site


def config(app: ASGIApp, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        # The process's streams and logging are its host's, and an access log would hold the token.
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=3,
        **more,
    )


class Inspector:
    def __init__(self, settings: Settings, port: int) -> None:
        self._site = Site(settings)
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            self._site.close()
            reason = os.strerror(error.errno) if error.errno else error
            message = f"cannot listen on port {port}: {reason}; choose another, or leave --port out"
            raise HyperchartError("PORT_UNAVAILABLE", message) from None
        self.port: int = listener.getsockname()[1]
        self.token = secrets.token_urlsafe(24)
        self._ahead = ThreadPoolExecutor(1, "inspector-ahead")
        self._server = uvicorn.Server(config(Guard(application(self._site), self.token)))
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="inspector", daemon=True
        )
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.005)
        if not self._server.started:
            self._site.close()
            raise HyperchartError("SYSTEM_ERROR", "the inspector's server did not start")

    def address(self, *, run: str | None = None, chart: str | None = None) -> str:
        """Of a run (an id or `last`), of a chart's file, or else of the list of runs."""
        if run is not None:
            return self._address("runs", self._site.client.resolve(run))
        return self._address() if chart is None else self._address("charts", self._site.charts.offer(chart))

    def locate(self, target: str | None) -> str:
        """The address of whichever this names: a run or a chart."""
        return self._address() if target is None else self._address(*self._site.find(target))

    def _address(self, *place: str) -> str:
        if place[:1] == ("runs",):
            self._ahead.submit(self._read_ahead, place[1])
        fragment = "#/" + "/".join(quote(part, safe="") for part in place) if place else ""
        return f"http://127.0.0.1:{self.port}/?token={self.token}{fragment}"

    def _read_ahead(self, run_id: str) -> None:
        """While the browser starts. If this fails, the page's own request will say why."""
        with self._site.runs.reading(run_id) as run:
            run.states(run.summary())

    def close(self) -> None:
        """Stop serving. The runs that it started go on."""
        self._site.closing = self._server.should_exit = True
        self._thread.join()
        self._ahead.shutdown(cancel_futures=True)
        self._site.close()
