"""Who may ask, and what a browser may do with the answer.

Any page that the user visits can send requests to loopback. So the Host must be a loopback name, which
defeats DNS rebinding; an Origin must be this server; and `/api/` needs the token. The token is never a
cookie, because cookies are shared with every other port of the host.
"""

import re
import secrets
from collections.abc import Mapping

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hyperchart._values import encode

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
"""With any port, so that the server can be reached through a tunnel."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; worker-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def as_json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def refusal(status: int, code: str, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return as_json({"error": {"code": code, "message": message}}, status, headers)


def stamping(send: Send, more: Mapping[str, str]) -> Send:
    """Give the response these headers, and those that every response has unless it has its own."""

    async def stamped(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
            headers.update(more)
        await send(message)

    return stamped


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        private = f"{scope['path']}/".startswith("/api/")
        stamped = stamping(send, {"Cache-Control": "no-store" if private else "no-cache"})
        await (self._objection(Request(scope), private) or self._app)(scope, receive, stamped)

    def _objection(self, request: Request, private: bool) -> Response | None:
        host = request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return refusal(403, "WRONG_HOST", "the inspector answers only at 127.0.0.1 and localhost")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return refusal(403, "WRONG_ORIGIN", "the inspector answers only its own page")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = bearer if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if private and not secrets.compare_digest(given.encode(), self._token):
            return refusal(
                401, "UNAUTHORIZED", "open the address that `hyperchart view` printed, with its token"
            )
        return None
