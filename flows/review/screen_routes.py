"""What is put to a person a screenful at a time: questions, suggestions, and the model's mistakes."""

from typing import Annotated, Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from fastapi import APIRouter, Body
from pydantic import BaseModel

from ...stages.feedback import select, ties
from ...stages.feedback.answer import Answer, Origin
from ...train import DEFAULT_NAME
from .. import suggesting
from . import actions, browsing, overview
from .served_run import ServedRun

_MOST_MISTAKES, _BEST = 300, 6


class Marked(actions.Picture):
    action: Literal["keep", "drop", "relabel", "add"]


class Screen(BaseModel):
    answers: list[Marked]
    call: actions.Call
    is_asked: bool = False


def screen_routes(served: ServedRun) -> APIRouter:
    router, session = APIRouter(prefix="/api"), served.session

    @router.post("/screen")
    def questions(skipped: Annotated[list[tuple[str, str]], Body(embed=True)]) -> dict[str, Any]:
        snapshot = served.current()
        images = browsing.pictured(snapshot, session.screenful(snapshot.cleaning.read, skipped))
        label, asked = images[0]["label"] if images else "", {image["id"] for image in images}
        best = [x for x in browsing.best_of(snapshot, label, _BEST + select.SCREEN) if x["id"] not in asked]
        return {"label": label, "images": images, "best": best[:_BEST], **overview.progress(served)}

    @router.post("/screen/answers")
    def give(screen: Screen) -> dict[str, Any]:
        snapshot, origin = served.current(), Origin.QUESTION if screen.is_asked else Origin.PICK
        actions.check_pictures(snapshot, screen.answers)
        given = [Answer(x.id, x.action, x.label or "", origin=origin) for x in screen.answers]
        with served.turn:
            return actions.outcome(
                served, session.give(ties.checked(snapshot.cleaning.read, given, "This screen"), screen.call)
            )

    @router.post("/best")
    def best(labels: Annotated[list[str], Body(embed=True)]) -> list[list[dict[str, Any]]]:
        return [browsing.best_of(served.current(), label, _BEST) for label in labels]

    @router.post("/suggestions")
    def suggestions(passed: Annotated[list[str], Body(embed=True)]) -> dict[str, Any]:
        with served.turn:
            snapshot, found = served.current(), suggesting.suggestions(served.run)
        found = found[~found["id"].isin(passed) & (found["action"] != "")]
        return {
            "total": len(found),
            "images": browsing.pictured(
                snapshot, pa.Table.from_pandas(found[: select.SCREEN], preserve_index=False)
            ),
        }

    @router.get("/mistakes")
    def mistakes() -> dict[str, Any]:
        snapshot, file = served.current(), served.run.model(DEFAULT_NAME) / "labels.parquet"
        if not file.exists() or "predicted" not in pq.read_schema(file).names:
            return {"has_model": False, "total": 0, "images": []}
        kept = snapshot.labels.filter(pc.field("verdict").isin(["keep", "relabel"])).select(["id", "label"])
        found = kept.to_pandas().merge(pd.read_parquet(file, columns=["id", "predicted", "predicted_score"]))
        found = found[
            (found["label"] != found["predicted"]) & found["predicted"].isin(snapshot.cleaning.names)
        ]
        shown = pa.Table.from_pandas(found.nlargest(_MOST_MISTAKES, "predicted_score"), preserve_index=False)
        return {"has_model": True, "total": len(found), "images": browsing.pictured(snapshot, shown)}

    return router
