"""The one check that every request passes. It refuses whatever it does not know to be allowed."""

import secrets
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 20_000_000
TOKEN = "x-blockident-token"
HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
NO_TOKEN = "This page lacks the editor's token. Open the whole address that blockident printed."


class Guard:
    """Let a request through to an application only from the editor's own page.

    public: the paths of the page itself, which a browser asks for before it can send the token.
    """

    def __init__(self, app: ASGIApp, port: int, token: str, public: Collection[str]) -> None:
        self.app, self.token, self.public = app, token, public
        self.hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] == "http":
            refusal = self._refusal(scope)
            answer = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self.app
            await answer(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if (host := headers.get("host")) not in self.hosts:
            return 403, "The editor answers only as 127.0.0.1 or localhost, at its own port."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "The editor answers only its own page."
        if scope["method"] in ("GET", "HEAD") and scope["path"] in self.public:
            return None
        if not secrets.compare_digest(headers.get(TOKEN, "").encode(), self.token.encode()):
            return 403, NO_TOKEN
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return 413, f"A request holds at most {MAX_BODY:,} bytes. Put long data into a log."
        return None
