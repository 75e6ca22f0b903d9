"""The audit, a screenful at a time. Nothing that is sent here holds a score."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from ...stages.feedback import audit as audits
from ...stages.feedback.audit import Audit, Of
from ...stages.feedback.findings import Findings
from . import browsing
from .served_run import ServedRun

_MOST = 2000


def audit_routes(served: ServedRun) -> APIRouter:
    router, run = APIRouter(prefix="/api/audit"), served.run

    def state(audit: Audit) -> dict[str, Any]:
        snapshot = served.current()
        is_open = audit.is_open and audits.can_go_on(served.session.store, audit)
        sample = audit.sample if is_open else []
        pictures = browsing.pictures_of(snapshot, [snapshot.cleaning.row_of(id_) for id_, _ in sample])
        return {
            "number": audit.number,
            "sample": [
                picture | {"label": label, "caption": None}
                for picture, (_, label) in zip(pictures, sample, strict=True)
            ],
            "right": audit.right,
            "is_abandoned": audit.is_open and not is_open,
            "of": audit.of,
            "size": len(audit.sample),
            "result": Findings(run).describe(),
        }

    @router.get("")
    def latest() -> dict[str, Any] | None:
        return next(map(state, audits.newest_first(served.session.store)), None)

    @router.post("")
    def begin(
        size: Annotated[int, Body(ge=1, le=_MOST)],
        of: Annotated[Of, Body()] = "kept",
        extend: Annotated[bool, Body()] = False,
    ) -> dict[str, Any]:
        return state(served.session.audit(size, of=of, extend=extend))

    @router.post("/{number}/answers")
    def answer(number: int, right: Annotated[dict[int, bool], Body(embed=True)]) -> None:
        served.session.answer_audit(number, right)

    @router.post("/{number}/cancel")
    def cancel(number: int) -> dict[str, Any]:
        served.session.cancel_audit(number)
        return state(audits.read(served.session.store, number))

    @router.post("/{number}/finish")
    def finish(number: int, reached: Annotated[int, Body(embed=True, ge=0)]) -> dict[str, Any]:
        return state(served.session.end_audit(number, reached))

    return router
