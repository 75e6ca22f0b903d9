"""The audit, one answer at a time. Nothing that is sent here holds a score."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from ...data.errors import CaproError
from ...stages.verdict import audits
from ...stages.verdict.audits import Audit
from .. import auditing
from . import browsing
from .desk import Desk

_MOST = 2000


def audit_routes(desk: Desk) -> APIRouter:
    router, run = APIRouter(prefix="/api/audit"), desk.run

    def state(audit: Audit) -> dict[str, Any]:
        snapshot = desk.current()
        is_open = audit.is_current(run) and not audit.estimated
        sample = audit.sample if is_open else []
        pictures = browsing.pictures_of(snapshot, [snapshot.cleaning.row_of(id_) for id_, _ in sample])
        return {
            "number": audit.number,
            "sample": [
                picture | {"label": label, "caption": None}
                for picture, (_, label) in zip(pictures, sample, strict=True)
            ],
            "right": audit.right,
            "is_abandoned": not is_open and not audit.estimated,
            "result": audit.describe(run) if audit.estimated else None,
        }

    @router.get("")
    def latest() -> dict[str, Any] | None:
        return next(map(state, audits.newest_first(run)), None)

    @router.post("")
    def begin(size: Annotated[int, Body(embed=True, ge=1, le=_MOST)]) -> dict[str, Any]:
        return state(auditing.draw(run, size, seed=len(audits.newest_first(run))))

    @router.post("/{number}/answer")
    def answer(
        number: int, place: Annotated[int, Body(ge=0)], right: Annotated[bool | None, Body()] = None
    ) -> None:
        with run.answers_lock():
            audit = audits.read(run, number)
            if audit.estimated or place >= len(audit.right):
                raise CaproError("This audit has ended. Reload the page.")
            audit.right[place] = right
            audits.save(run, audit)

    @router.post("/{number}/finish")
    def finish(number: int) -> dict[str, Any]:
        audit = audits.read(run, number)
        auditing.conclude(run, audit)
        return state(audit)

    return router
