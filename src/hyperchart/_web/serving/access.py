"""Who may ask `serve`. Nothing is routed, and no body is read, for a request without the token.

Behind a proxy the Host can be anything, so it is not checked. No page elsewhere gains by that: a browser
never sends the token by itself. It does send one cookie, as it must to load the inspector's modules. That
cookie opens those files and nothing else, and the token cannot be found from it.
"""

import hmac
from urllib.parse import unquote

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from hyperchart._service.triggers.webhooks import bearer_token
from hyperchart._values import to_utf8
from hyperchart._web.guard import refusal, stamping


class Access:
    def __init__(self, app: ASGIApp, public: ASGIApp, token: str) -> None:
        """`public` has the routes that need no token, and no others."""
        self._app, self._public, self._token = app, public, to_utf8(token)
        # Cookies are shared with the host's other ports, so each token has a name of its own.
        derived = hmac.digest(self._token, b"static files", "sha256").hex()
        self._cookie_name, self._cookie = f"hyperchart-{derived[:8]}", derived[8:]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), scope["path"]
        is_public = path == "/healthz" or path.startswith("/hooks/")
        has_token = not is_public and self._has_token(request)
        headers = {"Cache-Control": "private, no-cache" if path.startswith("/static/") else "no-store"}
        if has_token and path == "/":
            headers["Set-Cookie"] = f"{self._cookie_name}={self._cookie}; HttpOnly; SameSite=Strict"
        if is_public:
            app = self._public
        elif has_token or (path.startswith("/static/") and self._has_cookie(request)):
            app = self._app
        else:
            app = refusal(401, "UNAUTHORIZED", "give the server's token, as `Authorization: Bearer TOKEN`")
        await app(scope, receive, stamping(send, headers))

    def _has_token(self, request: Request) -> bool:
        bearer = bearer_token(request.headers)
        # A link and an EventSource cannot set a header, and the inspector escapes the one that it sets.
        in_address = request.query_params.get("token", "") if request.method in ("GET", "HEAD") else ""
        given = (bearer, unquote(bearer)) if bearer else (in_address,)
        return any(hmac.compare_digest(to_utf8(each), self._token) for each in given)

    def _has_cookie(self, request: Request) -> bool:
        return hmac.compare_digest(to_utf8(request.cookies.get(self._cookie_name, "")), self._cookie.encode())
