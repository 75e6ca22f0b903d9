"""Only the app's own page may use the server: no other site that is open in the same browser."""

import re
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""With any port, since a tunnel may change it."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    if not _is_own(request):
        return JSONResponse({"error": "Only the review page, at 127.0.0.1 or localhost, may ask."}, 403)
    response = await respond(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
    return response


def _is_own(request: Request) -> bool:
    host = request.headers.get("host", "")
    own_origin = f"http://{host}"
    if not _LOOPBACK.fullmatch(host) or request.headers.get("origin", own_origin) != own_origin:
        return False
    opens_the_page = request.method == "GET" and request.url.path == "/"  # as a link in a notebook does
    return opens_the_page or request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
