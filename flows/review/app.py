"""The routes of the review app. Each hands its work to another module."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from ...data.errors import CaproError
from ...data.images.locations import BadImage
from . import actions, browsing, details
from .audit_routes import audit_routes
from .guard import Guard
from .meaning_routes import meaning_routes
from .overview import overview
from .screen_routes import screen_routes
from .served_run import ServedRun

_STATIC = Path(__file__).parent / "static"
_PAGE = 120

Call = Annotated[str, Body(embed=True, min_length=1)]


def create_app(served: ServedRun, token: str) -> FastAPI:
    app, run = FastAPI(openapi_url=None), served.run
    app.middleware("http")(Guard(token))
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.include_router(audit_routes(served))
    app.include_router(meaning_routes(served))
    app.include_router(screen_routes(served))

    @app.exception_handler(RequestValidationError)
    def refuse_malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return JSONResponse({"error": f"The request is malformed at {place}: {first['msg']}."}, 422)

    @app.exception_handler(CaproError)
    @app.exception_handler(OSError)
    def refuse(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": str(error)}, 400)

    @app.get("/")
    def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/api/overview")
    def whole_run() -> dict[str, Any]:
        return overview(served)

    @app.post("/api/facets")
    def facets(view: browsing.View) -> dict[str, Any]:
        return browsing.facets(run, served.current(), view)

    @app.post("/api/locate")
    def locate(view: browsing.View, id: Annotated[str, Body()]) -> dict[str, Any]:
        return browsing.locate(run, served.current(), view, id)

    @app.post("/api/images")
    def images(view: browsing.View, page: Annotated[int, Body(ge=0)]) -> dict[str, Any]:
        snapshot = served.current()
        found = browsing.matching(run, snapshot, view)
        cards = browsing.cards(snapshot, found.slice(min(page * _PAGE, len(found)), _PAGE), view.label)
        return {"total": len(found), "page_size": _PAGE, "version": snapshot.version, "cards": cards}

    @app.get("/api/details")
    def one_image(id: str, label: str = "") -> dict[str, Any]:
        return details.describe(run, served.current(), id, label)

    @app.get("/api/picture")
    def picture(id: str, side: Annotated[int, Query(ge=16, le=2048)] = 256) -> Response:
        try:
            data = details.jpeg(served.snapshot.cleaning, id, side)
        except (BadImage, CaproError):
            return JSONResponse({"error": "The run has no readable image with this id."}, 404)
        # The page adds the picture's hash to the address, so what is cached cannot go stale.
        return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})

    @app.get("/api/version")
    def version() -> str:
        return served.current().version

    @app.post("/api/preview")
    def preview(action: actions.Action) -> dict[str, Any]:
        snapshot = served.current()
        return actions.summary(snapshot, actions.preview(served.session, snapshot, action))

    @app.post("/api/answers")
    def give(action: actions.Action) -> dict[str, Any]:
        is_stored = served.session.store.action(action.call) is not None
        answers = [] if is_stored else actions.answers_for(run, served.current(), action)
        with served.turn:
            return actions.outcome(served, served.session.give(answers, action.call))

    @app.post("/api/undo")
    def undo(call: Call) -> dict[str, Any]:
        with served.turn:
            return actions.outcome(served, served.session.undo(call))

    @app.post("/api/redo")
    def redo(call: Call) -> dict[str, Any]:
        with served.turn:
            return actions.outcome(served, served.session.redo(call))

    @app.get("/api/history")
    def history(page: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any]:
        return actions.history(served.session, served.current(), page)

    return app
