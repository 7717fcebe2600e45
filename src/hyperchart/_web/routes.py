"""The routes. Only the lists of runs and gates, and one run, are public; the rest change with the page."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._runtime.views.inspector import contents, review
from hyperchart._runtime.views.inspector.reads import READS, Query, brief, graph
from hyperchart._service import children, queries
from hyperchart._service.client import Filters, gate_entry
from hyperchart._service.events import news, watching
from hyperchart._service.files import split_pairs
from hyperchart._service.masking import for_page, masked_error
from hyperchart._values import Json, digest, encode
from hyperchart._web.guard import as_json, refusal
from hyperchart._web.operations import submit
from hyperchart._web.site import Site

STATIC = Path(__file__).with_name("static")
_POLL_S = 0.25
"""A page reads again no more often than this."""
_QUIET_S = 1.0
"""How often to look for what no fact tells of, such as a wait for a file."""
_BODY_BYTES = 2 * _limits.REPLY_BYTES
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

_ACTIONS = ("respond", "signal", "steer", "stop", "resume", "retry", "redo", "rewind", "fork")

T = TypeVar("T")


def application(site: Site) -> Starlette:
    def masked(view: bytes) -> Response:
        return Response(for_page([view], site.client.settings)[0], media_type="application/json")

    def carry_out(data: dict[str, Json]) -> Response:
        return masked(encode(submit(site, data)))

    def page(request: Request) -> Response:
        return FileResponse(STATIC / "index.html", media_type="text/html")

    def runs(request: Request) -> Response:
        return as_json({"runs": site.client.summaries(**_filters(request))})

    def gates(request: Request) -> Response:
        return as_json({"gates": [gate_entry(*each) for each in site.client.gates(**_filters(request))]})

    def triggers(request: Request) -> Response:
        return as_json({"triggers": site.triggers()})

    def run_of(request: Request) -> str:
        return site.client.resolve(request.path_params["run"])

    def run(request: Request) -> Response:
        with site.runs.reading(run_of(request)) as index:
            return as_json(index.summary())

    def home(request: Request) -> Response:
        return masked(encode(_home(site)))

    def chart(request: Request) -> Response:
        return as_json(site.charts.view(request.query_params.get("name", "")))

    def read(request: Request) -> Response:
        query = _query(request)
        if request.path_params["name"] == "graph":
            return as_json(graph(site.client.engine.store, run_of(request), query.at))
        if (view := READS.get(request.path_params["name"])) is None:
            return refusal(404, "ROUTE_NOT_FOUND", "there is no such route")
        with site.runs.reading(run_of(request), query.at) as index:
            shown = encode(view(index, query))
        return masked(shown)

    def branch(request: Request) -> Response:
        diff = site.client.diff(run_of(request), request.query_params.get("path"))
        return masked(encode(review.branch_view(diff)))

    def changed(request: Request) -> Response:
        with site.runs.reading(run_of(request)) as index:
            found = review.changed_files(index, _query(request).invocation)
        return masked(encode(found))

    def explain(request: Request) -> Response:
        query = partial(queries.explain, run_of(request))
        return masked(encode(children.ask(site.client.settings, query)))

    def arguments(request: Request) -> Response:
        query = partial(queries.arguments, run_of(request), "pinned" in request.query_params)
        return masked(encode(children.ask(site.client.settings, query)))

    def download(request: Request) -> Response:
        sha256 = request.path_params["sha256"]
        with site.runs.reading(run_of(request)) as index:
            file, name = contents.pinned_file(index, sha256), index.pinned[sha256].path
        return FileResponse(
            file,
            media_type="application/octet-stream",
            filename=PurePosixPath(name).name,
            headers={"Content-Security-Policy": "default-src 'none'; sandbox"},
        )

    async def launch(request: Request) -> Response:
        body = await _body(request)
        chart = await run_in_threadpool(site.charts.target, str(body.get("chart", "")))
        return await run_in_threadpool(carry_out, body | {"type": "start", "chart": chart})

    async def act(request: Request) -> Response:
        action, body = request.path_params["name"], await _body(request)
        run_id = await run_in_threadpool(run_of, request)
        if action not in _ACTIONS:
            raise HyperchartError("ACTION_NOT_FOUND", f"there is no action {action!r}")
        return await run_in_threadpool(carry_out, body | {"type": action, "run_id": run_id})

    def events(request: Request) -> Response:
        run, name = request.query_params.get("run"), request.query_params.get("chart")
        if run is not None:
            changes = _changes(site, lambda: site.run_version(site.client.resolve(run)), _POLL_S, run)
        elif name is not None:
            changes = _changes(site, partial(site.charts.version, name), _POLL_S)
        else:
            changes = _changes(site, lambda: digest((_home(site), site.triggers())), _QUIET_S)
        return StreamingResponse(changes, media_type="text/event-stream")

    routes = [
        Route("/", page),
        Mount("/static", _Files(directory=STATIC)),
        Route("/api/home", home),
        Route("/api/chart", chart),
        Route("/api/events", events),
        Route("/api/gates", gates),
        Route("/api/triggers", triggers),
        Route("/api/runs", runs),
        Route("/api/runs", launch, methods=["POST"]),
        Route("/api/runs/{run}", run),
        Route("/api/runs/{run}/files/{sha256}", download),
        Route("/api/runs/{run}/branch", branch),
        Route("/api/runs/{run}/changed", changed),
        Route("/api/runs/{run}/explain", explain),
        Route("/api/runs/{run}/arguments", arguments),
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


def _query(request: Request) -> Query:
    return _converted(lambda: msgspec.convert(dict(request.query_params), Query, strict=False))


def _filters(request: Request) -> Filters:
    given = request.query_params
    limit = _converted(lambda: msgspec.convert(given.get("limit") or None, int | None, strict=False))
    tags = split_pairs(given.getlist("tag"), "tag", "NAME=VALUE")
    return Filters(
        status=given.get("status") or None, chart=given.get("chart") or None, tags=tags, limit=limit
    )


def _home(site: Site) -> Json:
    runs = [brief(summary) | {"output": None} for summary in site.client.summaries()]
    return {"project": site.client.settings.project.name, "runs": runs, "charts": [*site.charts.names()]}


async def _changes(
    site: Site, version: Callable[[], str], pause: float, run: str | None = None
) -> AsyncIterator[str]:
    """An event now, and one whenever the version changes. The page then reads what it is showing."""
    told, client = None, site.client
    async with watching(client.engine) as drivers:
        while not site.closing:
            since = None
            try:
                if run is not None:
                    since = await run_in_threadpool(lambda: client.position(client.resolve(run)))
                found = await run_in_threadpool(version)
            except HyperchartError as error:
                found = error.code
            if found != told:
                told = found
                yield f"retry: 1000\ndata: {found}\n\n"
            await asyncio.sleep(pause)
            if since:
                with suppress(HyperchartError):  # The next version tells of it.
                    await news(drivers, since, _QUIET_S)


async def _body(request: Request) -> dict[str, Json]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_BYTES:
            raise HyperchartError("INVALID_REQUEST", f"the request is over {_BODY_BYTES:,} bytes")
    return _converted(lambda: msgspec.json.decode(body or b"{}", type=dict[str, Json]))


def _converted(convert: Callable[[], T]) -> T:
    try:
        return convert()
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise HyperchartError("INVALID_REQUEST", f"the request cannot be read: {error}") from None


def _refused(site: Site, request: Request, raised: Any) -> Response:
    error = masked_error(raised, site.client.settings)
    status = 500 if error.code == "SYSTEM_ERROR" else 404 if error.code.endswith("NOT_FOUND") else 400
    return refusal(status, error.code, error.message)
