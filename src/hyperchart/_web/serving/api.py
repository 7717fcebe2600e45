"""The routes of `serve`. What none of them matches goes to the inspector's."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from msgspec import structs
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hyperchart._chart.hints import suggest
from hyperchart._cluster.dispatcher import Dispatcher
from hyperchart._errors import HyperchartError
from hyperchart._runtime.views.advice import next_commands
from hyperchart._service import events
from hyperchart._service.charts import project_charts
from hyperchart._service.client import Filters
from hyperchart._service.files import split_pairs
from hyperchart._service.masking import masked_error
from hyperchart._service.requests import Seq, request_from
from hyperchart._service.statuses import status_of
from hyperchart._service.triggers.overview import overview
from hyperchart._service.triggers.webhooks import json_body
from hyperchart._values import Json, encode_text
from hyperchart._web.guard import as_json, refusal
from hyperchart._web.routes import application
from hyperchart._web.serving.bodies import Bodies
from hyperchart._web.serving.openapi import openapi
from hyperchart._web.site import Site

_HEARTBEAT_S = 15
"""A proxy closes a stream that is silent for long."""
_FILTERS = ("status", "chart", "tag", "limit", "cursor", "token")
_NOT_GIVEN = ("type", "workdir", "temporal")
"""Fields of requests that are the server's to decide."""


class Api:
    def __init__(self, dispatcher: Dispatcher, site: Site, drivers: events.Drivers) -> None:
        self._dispatcher, self._site, self._drivers = dispatcher, site, drivers
        self._client, self._inspector = site.client, application(site)
        self._hook_bodies, self._bodies = Bodies(), Bodies()
        self._streams: set[asyncio.Queue[str]] = set()

    def close(self) -> None:
        """End the streams of events. Their readers go on from the next server, with `Last-Event-ID`."""
        self._site.closing = True
        for frames in self._streams:
            if frames.empty():
                frames.put_nowait("")

    def public(self) -> Starlette:
        """The routes that need no token."""
        return self._application(
            Route("/healthz", self._health), Route("/hooks/{name:path}", self._hook, methods=["POST"])
        )

    def private(self) -> Starlette:
        post = partial(Route, methods=["POST"])
        return self._application(
            Route("/api/openapi.json", lambda request: as_json(openapi())),
            Route("/api/triggers", self._triggers),
            Route("/api/runs", self._runs),
            post("/api/runs", self._start),
            Route("/api/runs/{run}", self._status),
            Route("/api/runs/{run}/events", self._events),
            post("/api/runs/{run}/gates/{gate}", partial(self._act, "respond")),
            post("/api/runs/{run}/signals/{name}", partial(self._act, "signal")),
            *(
                post(f"/api/runs/{{run}}/{kind}", partial(self._act, kind))
                for kind in ("stop", "resume", "retry")
            ),
            Mount("", self._inspector),
        )

    def _application(self, *routes: Route | Mount) -> Starlette:
        refused = dict.fromkeys((HyperchartError, OSError, HTTPException), self._refused)
        return Starlette(routes=routes, exception_handlers={**refused})

    async def _health(self, request: Request) -> Response:
        return as_json({"ok": True})

    async def _hook(self, request: Request) -> Response:
        firer, name = self._dispatcher.firer, request.path_params["name"]
        if (reply := firer.turned_away(name)) is None:
            async with self._hook_bodies.holding(request) as body:
                reply = await firer.deliver(name, body, request.headers)
        return as_json(reply.body, reply.status)

    async def _triggers(self, request: Request) -> Response:
        dispatcher = self._dispatcher
        dispatcher.current.refresh()
        await dispatcher.firer.flush()
        found = await asyncio.to_thread(
            overview, self._client.engine, dispatcher.current.settings, dispatcher.findings
        )
        return as_json({"triggers": found})

    def _runs(self, request: Request) -> Response:
        given = request.query_params
        for name in given:  # A filter that was passed over would list the wrong runs.
            if name not in _FILTERS:
                problem = f"there is no filter {name!r:.100}; {suggest(name, _FILTERS)}"
                raise HyperchartError("INVALID_REQUEST", problem)
            if name != "tag" and len(given.getlist(name)) > 1:
                raise HyperchartError("INVALID_REQUEST", f"{name} takes one value; ask once for each")
        runs, cursor = self._client.page(
            Filters(
                status=given.get("status") or None,
                chart=given.get("chart") or None,
                tags=split_pairs([pair for pair in given.getlist("tag") if pair], "tag", "NAME=VALUE"),
                limit=_number(given.get("limit"), "limit"),
                before=_number(given.get("cursor"), "cursor"),
            )
        )
        return as_json({"runs": runs, "next_cursor": None if cursor is None else str(cursor)})

    def _status(self, request: Request) -> Response:
        found = self._client.states(self._client.resolve(request.path_params["run"]))
        return as_json(
            structs.asdict(found.summary) | {"next": next_commands(found.summary)} | found.at_work()
        )

    async def _events(self, request: Request) -> Response:
        run_id = await asyncio.to_thread(self._client.resolve, request.path_params["run"])
        last = _number(request.headers.get("last-event-id"), "Last-Event-ID")
        after = _number(request.query_params.get("after"), "after") if last is None else last
        stream = self._frames(run_id, after or 0)
        return StreamingResponse(stream, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    async def _frames(self, run_id: str, after: int) -> AsyncIterator[str]:
        frames: asyncio.Queue[str] = asyncio.Queue(1)

        async def read() -> None:
            try:
                async with aclosing(events.events(self._drivers, run_id, after=after)) as stream:
                    async for event in stream:
                        place = "" if event.seq is None else f"id: {event.seq}\n"
                        await frames.put(f"{place}event: {event.type}\ndata: {encode_text(event)}\n\n")
            except HyperchartError as error:  # Whoever asks again is told of it in full.
                await frames.put(f": {error.code}\n\n")
            await frames.put("")

        reading = asyncio.create_task(read())
        self._streams.add(frames)
        try:
            while not self._site.closing:
                try:
                    async with asyncio.timeout(_HEARTBEAT_S):
                        frame = await frames.get()
                except TimeoutError:
                    frame = ":\n\n"
                if not frame:
                    return
                yield frame
        finally:
            self._streams.discard(frames)
            reading.cancel()

    async def _start(self, request: Request) -> Response:
        async with self._bodies.holding(request) as body:
            fields, project = _fields(body), self._dispatcher.current.settings.project
            chart = self._chart(fields.get("chart"))
            start = request_from(fields | {"type": "start", "chart": chart, "workdir": str(project)})
            outcome = await self._dispatcher.submit(start)
        return as_json(outcome.summary, 200 if outcome.is_repeat else 201)

    def _chart(self, name: Json) -> str:
        """Loading a chart can run its Python, so a request can only name one in the project's `charts/`."""
        if not isinstance(name, str):
            raise HyperchartError(
                "INVALID_REQUEST", "give `chart`, the name of a chart in the project's charts/"
            )
        files = project_charts(self._dispatcher.current.settings)
        found = [file for file in files if name in (file.stem, file.name, f"charts/{file.name}")]
        if len(found) > 1:
            raise HyperchartError(
                "AMBIGUOUS_CHART", f"{name!r} could be {' or '.join(f.name for f in found)}"
            )
        if not found:
            known = ", ".join(file.stem for file in files[:20]) or "none"
            raise HyperchartError("CHART_NOT_FOUND", f"there is no chart {name!r:.100}; charts/ has {known}")
        return str(found[0])

    async def _act(self, kind: str, request: Request) -> ASGIApp:
        named = dict(request.path_params)
        if (gate := named.get("gate", "")).isascii() and gate.isdigit():
            named["gate"] = _number(gate, "the gate's id")
        async with self._bodies.holding(request) as body:
            fields = _fields(body)
            if kind in ("resume", "retry") and fields.get("dry_run"):  # The page asks for its plans so.
                return partial(_with_body, self._inspector, body)
            run_id = await asyncio.to_thread(self._client.resolve, named.pop("run"))
            asked = request_from(fields | named | {"type": kind, "run_id": run_id})
            outcome = await self._dispatcher.submit(asked)
        saved = outcome.plan.saved if outcome.plan else outcome.saved
        return as_json(structs.asdict(outcome.summary) | ({"saved": saved} if saved else {}))

    def _refused(self, request: Request, raised: Any) -> Response:
        if isinstance(raised, HTTPException):
            response = refusal(
                raised.status_code, "ROUTE_NOT_FOUND", "there is no such route, or not by that method"
            )
            response.headers.update(raised.headers or {})
            return response
        # What a stranger is told has nothing to mask, and must cost little.
        is_plain = isinstance(raised, HyperchartError) and request.scope["path"].startswith("/hooks/")
        error = raised if is_plain else masked_error(raised, self._dispatcher.current.settings)
        response = refusal(status_of(error), error.code, error.message)
        if error.code == "REQUEST_TOO_SLOW":
            response.headers["Connection"] = "close"
        return response


def _fields(body: bytes) -> dict[str, Json]:
    """A field that is null counts as left out, but for `output`."""
    if not isinstance(fields := json_body(body or b"{}"), dict):
        raise HyperchartError("INVALID_REQUEST", "the body must be a JSON object")
    if reserved := [name for name in _NOT_GIVEN if name in fields]:
        raise HyperchartError("INVALID_REQUEST", f"the API takes no `{reserved[0]}`; leave it out")
    return {name: value for name, value in fields.items() if value is not None or name == "output"}


def _number(text: str | None, name: str) -> int | None:
    try:
        return msgspec.convert(text, Seq, strict=False) if text else None
    except msgspec.ValidationError:
        raise HyperchartError("INVALID_REQUEST", f"{name} takes a whole number, not {text!r:.100}") from None


async def _with_body(app: ASGIApp, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
    """Pass on a request whose body has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    await app(scope, again, send)
