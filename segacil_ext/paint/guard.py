"""Lets through only the requests of the page that was opened at the printed address."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 2**18  # of a request

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, host: str, token: str) -> None:
        self._app, self._host, self._token = app, host, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-store")
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers, origin = Headers(scope=scope), f"http://{self._host}"
        if headers.getlist("host") != [self._host]:
            return PlainTextResponse(f"this server answers only as {self._host}", 403)
        if headers.getlist("origin") not in ([], [origin]):
            return PlainTextResponse(f"this server answers only pages from {origin}", 403)
        if not secrets.compare_digest(scope["raw_path"][1:].split(b"/")[0], self._token):
            return PlainTextResponse("open the whole address that segacil paint has printed", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("a request must state its length", 411)
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return PlainTextResponse(f"the request is past the limit of {MOST_BYTES:,} bytes", 413)
        return None
