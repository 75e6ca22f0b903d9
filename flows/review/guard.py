"""Only the app's own page may use the server: no other user of the machine, and no other site."""

import re
import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic_core import from_json

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""With any port, since a tunnel may change it."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MOST_BYTES = 8_000_000
_NO_TOKEN = "Open the whole address that `capro review` printed. Its token is new at each launch."


class Guard:
    """The token comes in the address that opens the page, and from then on in a cookie."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._cookie = f"capro-{secrets.token_hex(4)}"  # All the ports of a host share its cookies.

    async def __call__(self, request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        if not _is_own(request):
            return JSONResponse({"error": "Only the review page, at 127.0.0.1 or localhost, may ask."}, 403)
        brings_token = _opens_the_page(request) and self._is_token(request.query_params.get("token", ""))
        if not (brings_token or self._is_token(request.cookies.get(self._cookie, ""))):
            return JSONResponse({"error": _NO_TOKEN}, 403)
        if refusal := await _fault_of_body(request):
            return refusal
        response = await respond(request)
        if brings_token:
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-cache")
        return response

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._token.encode())


async def _fault_of_body(request: Request) -> Response | None:
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > _MOST_BYTES:
        return JSONResponse(
            {"error": f"A request must state its size, of at most {_MOST_BYTES:,} bytes."}, 413
        )
    try:
        from_json(await request.body() or b"null", allow_inf_nan=False)
    except ValueError as error:
        return JSONResponse({"error": f"The request is not valid JSON: {error}."}, 400)
    return None


def _is_own(request: Request) -> bool:
    host = request.headers.get("host", "")
    own_origin = f"http://{host}"
    if not _LOOPBACK.fullmatch(host) or request.headers.get("origin", own_origin) != own_origin:
        return False
    return _opens_the_page(request) or request.headers.get("sec-fetch-site", "none") in (
        "same-origin",
        "none",
    )


def _opens_the_page(request: Request) -> bool:
    """Another site may do that, as a link in a notebook does."""
    return request.method == "GET" and request.url.path == "/"
