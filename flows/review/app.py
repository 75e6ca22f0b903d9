"""The routes of the review app. Each hands its work to another module."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from ...data.errors import CaproError
from ...data.images.locations import BadImage
from ...stages.feedback.changes import WAITING, Effect
from . import browsing, details, fixing
from .audit_routes import audit_routes
from .desk import Desk
from .guard import Guard
from .overview import overview

_STATIC = Path(__file__).parent / "static"
_PAGE, _QUESTIONS = 120, 10

Call = Annotated[str, Body(embed=True, min_length=1)]


def create_app(desk: Desk, token: str) -> FastAPI:
    app, run = FastAPI(openapi_url=None), desk.run
    app.middleware("http")(Guard(token))
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.include_router(audit_routes(desk))

    @app.exception_handler(CaproError)
    @app.exception_handler(OSError)
    def refuse(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": str(error)}, 400)

    @app.get("/")
    def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/api/overview")
    def whole_run() -> dict[str, Any]:
        return overview(desk)

    @app.get("/api/class")
    def one_class(label: str) -> dict[str, Any]:
        return browsing.facets(desk.current(), label)

    @app.post("/api/images")
    def images(view: browsing.View, page: Annotated[int, Body(ge=0)]) -> dict[str, Any]:
        snapshot = desk.current()
        found = browsing.matching(run, snapshot, view)
        cards = browsing.cards(snapshot, found.slice(min(page * _PAGE, len(found)), _PAGE), view.label)
        return {"total": len(found), "page_size": _PAGE, "version": snapshot.version, "cards": cards}

    @app.get("/api/details")
    def one_image(id: str, label: str) -> dict[str, Any]:
        return details.describe(run, desk.current(), id, label)

    @app.get("/api/picture")
    def picture(id: str, side: Annotated[int, Query(ge=16, le=2048)] = 256) -> Response:
        try:
            data = details.jpeg(desk.snapshot.cleaning, id, side)
        except (BadImage, CaproError):
            return JSONResponse({"error": "The run has no readable image with this id."}, 404)
        # The page adds the picture's hash to the address, so what is cached cannot go stale.
        return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})

    @app.post("/api/questions")
    def questions(skipped: Annotated[list[tuple[str, str]], Body(embed=True)]) -> dict[str, Any]:
        snapshot = desk.current()
        pairs = desk.session.questions(_QUESTIONS, snapshot.cleaning.read, skipped).to_pylist()
        pictures = browsing.pictures_of(snapshot, [snapshot.cleaning.row_of(pair["id"]) for pair in pairs])
        return {
            "questions": [picture | pair for picture, pair in zip(pictures, pairs, strict=True)],
            "recent": None if desk.notice else fixing.recent_effect(desk.session, snapshot),
        }

    @app.post("/api/preview")
    def preview(action: fixing.Action) -> dict[str, Any]:
        snapshot = desk.current()
        return fixing.summary(snapshot, fixing.preview(desk.session, snapshot, action))

    @app.post("/api/answers")
    def give(action: fixing.Action) -> dict[str, Any]:
        is_stored = any(earlier.call == action.call for earlier in desk.session.store.actions())
        answers = [] if is_stored else fixing.answers_for(run, desk.current(), action)
        return told(desk.in_turn(lambda session: session.give(answers, action.call)))

    @app.post("/api/undo")
    def undo(call: Call) -> dict[str, Any]:
        return told(desk.in_turn(lambda session: session.undo(call)))

    @app.post("/api/redo")
    def redo(call: Call) -> dict[str, Any]:
        return told(desk.in_turn(lambda session: session.redo(call)))

    @app.get("/api/history")
    def history(page: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any]:
        return fixing.history(desk.session, desk.current(), page)

    def told(effect: Effect) -> dict[str, Any]:
        call, waiting = (
            effect.action.call if effect.action.answers else None,
            None if effect.is_applied else WAITING,
        )
        return fixing.summary(desk.current(), effect) | {"call": call, "waiting": waiting}

    return app
