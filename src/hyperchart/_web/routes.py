"""The routes. Only `GET /api/runs` and `GET /api/runs/ID` are public; the rest change with the page."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from hyperchart import _limits
from hyperchart._actions.secrets import Secrets, for_page
from hyperchart._errors import HyperchartError
from hyperchart._values import Json, digest, encode
from hyperchart._web import actions, contents
from hyperchart._web.guard import refusal
from hyperchart._web.reads import READS, Query, brief, graph
from hyperchart._web.site import Site

STATIC = Path(__file__).with_name("static")
_POLL_S = 0.25
_BODY_BYTES = 2 * _limits.REPLY_BYTES
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

T = TypeVar("T")


def application(site: Site) -> Starlette:
    def page(request: Request) -> Response:
        return FileResponse(STATIC / "index.html", media_type="text/html")

    def runs(request: Request) -> Response:
        return _json({"runs": site.summaries()})

    def run_of(request: Request) -> str:
        return site.engine.store.resolve(request.path_params["run"])

    def run(request: Request) -> Response:
        with site.reading(run_of(request)) as chronicle:
            return _json(chronicle.summary())

    def home(request: Request) -> Response:
        return _json(for_page(json.loads(encode(_home(site))), site.engine.settings))

    def chart(request: Request) -> Response:
        view = site.charts.view(request.query_params.get("name", ""))
        # The rest fills the form that starts a run, so it is data.
        return _json(view | {"diagnostics": Secrets(site.engine.settings).hide(view["diagnostics"])})

    def read(request: Request) -> Response:
        query = _converted(lambda: msgspec.convert(dict(request.query_params), Query, strict=False))
        if request.path_params["name"] == "graph":
            return _json(graph(site.engine.store, run_of(request), query.at))
        if (view := READS.get(request.path_params["name"])) is None:
            return refusal(404, "ROUTE_NOT_FOUND", "there is no such route")
        with site.reading(run_of(request), query.at) as chronicle:
            shown = encode(view(chronicle, query))
        return _json(for_page(json.loads(shown), site.engine.settings))

    def download(request: Request) -> Response:
        sha256 = request.path_params["sha256"]
        with site.reading(run_of(request)) as chronicle:
            file, name = contents.pinned_file(chronicle, sha256), chronicle.pinned[sha256].path
        return FileResponse(
            file,
            media_type="application/octet-stream",
            filename=PurePosixPath(name).name,
            headers={"Content-Security-Policy": "default-src 'none'; sandbox"},
        )

    async def launch(request: Request) -> Response:
        return _json(await run_in_threadpool(actions.launch, site, await _order(request)))

    async def act(request: Request) -> Response:
        action, order = request.path_params["name"], await _order(request)
        return _json(await run_in_threadpool(lambda: actions.act(site, run_of(request), action, order)))

    def events(request: Request) -> Response:
        run_id, name = request.query_params.get("run"), request.query_params.get("chart")

        def version() -> str:
            if run_id is not None:
                with site.reading(site.engine.store.resolve(run_id)) as chronicle:
                    record = site.engine.store.record(chronicle.run_id)
                    waits = site.engine.locks.waits(record.id) if record.driver else ()
                    return digest(
                        (chronicle.history.seq, record.driver, record.parked, record.wake_at, waits)
                    )
            return digest(_home(site)) if name is None else site.charts.version(name)

        pause = 4 * _POLL_S if run_id is None and name is None else _POLL_S
        return StreamingResponse(_changes(site, version, pause), media_type="text/event-stream")

    routes = [
        Route("/", page),
        Mount("/static", _Files(directory=STATIC)),
        Route("/api/home", home),
        Route("/api/chart", chart),
        Route("/api/events", events),
        Route("/api/runs", runs),
        Route("/api/runs", launch, methods=["POST"]),
        Route("/api/runs/{run}", run),
        Route("/api/runs/{run}/files/{sha256}", download),
        Route("/api/runs/{run}/{name}", read),
        Route("/api/runs/{run}/{name}", act, methods=["POST"]),
    ]
    refused = partial(_refused, site)
    return Starlette(routes=routes, exception_handlers={HyperchartError: refused, OSError: refused})


class _Files(StaticFiles):
    """A browser runs a module only under the right type, which the system's own table may not have."""

    async def get_response(self, path: str, scope: Json) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Content-Type"] = f"{_TYPES.get(Path(path).suffix, 'text/plain')}; charset=utf-8"
        return response


def _home(site: Site) -> Json:
    runs = [brief(summary) | {"output": None} for summary in site.summaries()]
    return {"project": site.engine.settings.project.name, "runs": runs, "charts": [*site.charts.names()]}


async def _changes(site: Site, version: Callable[[], str], pause: float) -> AsyncIterator[str]:
    """An event now, and one whenever the version changes. The page then reads what it is showing."""
    told = None
    while not site.closing:
        try:
            found = await run_in_threadpool(version)
        except HyperchartError as error:
            found = error.code
        if found != told:
            told = found
            yield f"retry: 1000\ndata: {found}\n\n"
        await asyncio.sleep(pause)


async def _order(request: Request) -> actions.Order:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_BYTES:
            raise HyperchartError("INVALID_REQUEST", f"the request is over {_BODY_BYTES:,} bytes")
    return _converted(lambda: msgspec.json.decode(body or b"{}", type=actions.Order))


def _converted(convert: Callable[[], T]) -> T:
    try:
        return convert()
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise HyperchartError("INVALID_REQUEST", f"the request cannot be read: {error}") from None


def _json(value: object) -> Response:
    return Response(encode(value), media_type="application/json")


def _refused(site: Site, request: Request, error: Exception) -> Response:
    message = Secrets(site.engine.settings).hide(str(error))
    if not isinstance(error, HyperchartError):
        return refusal(500, "SYSTEM_ERROR", message)
    return refusal(404 if error.code.endswith("NOT_FOUND") else 400, error.code, message)
