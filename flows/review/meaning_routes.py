"""Saying in words what a class means: seeing the effect first, choosing a sense, and saving the table."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow.compute as pc
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from ...data.classes import wordnet
from ...pipeline import artifacts, tables
from ...stages.classes import specs_of
from ...stages.feedback import changes, edits, regroupings, store, ties
from ...stages.feedback.answer import Answer
from ...stages.feedback.changes import Effect
from ...stages.judge.outcomes import is_kept
from ...stages.shared.vectors import sample
from . import actions, browsing, searching
from .screen_routes import Marked
from .served_run import ServedRun

_SAMPLE, _EXAMPLES = 2000, 6


class Edit(BaseModel):
    label: str | None
    """None stands for all classes."""
    definition: str | None = None
    unlike: str | None = None
    medium: str | None = None
    spared: list[Marked] = []
    """Images that are to stay as they are."""
    call: actions.Call


class Regroup(BaseModel):
    sources: list[str] = Field(min_length=1)
    targets: dict[str, str | None] = Field(min_length=1)
    call: actions.Call


def meaning_routes(served: ServedRun) -> APIRouter:
    router, session = APIRouter(prefix="/api/meaning"), served.session

    def given(edit: Edit) -> list[Answer]:
        return session.edits(edit.label, edit.definition, edit.unlike, edit.medium)

    @router.get("")
    def present(label: str | None = None) -> dict[str, Any]:
        cleaning, shared = served.current().cleaning, edits.shared_unlike(session.store.edits())
        if label is None:
            return {"unlike": " | ".join(shared)}
        meant = cleaning.read(tables.MEANINGS, ["definition", "unlike", "medium"]).to_pylist()[
            cleaning.class_of(label)
        ]
        own = [rival for rival in meant["unlike"] if rival not in shared]
        return {
            "definition": meant["definition"] or "",
            "unlike": " | ".join(own),
            "medium": meant["medium"] or "",
        }

    @router.get("/senses")
    def senses(label: str) -> list[dict[str, Any]]:
        """Each with the class's pictures that fit it better than any other."""
        snapshot = served.current()
        cleaning, options = snapshot.cleaning, wordnet.senses(label)
        synset = cleaning.read(tables.MEANINGS, ["synset"])["synset"][cleaning.class_of(label)].as_py()
        rows = snapshot.row_of_pair[np.array(pc.equal(snapshot.labels["label"], label), bool)]
        rows = rows[sample(len(rows), _SAMPLE if cleaning.has_sight else 0)]
        fits = np.zeros((0, len(options)))
        if len(options) < 2:
            return []
        if len(rows):
            texts = [f"a photo of {sense.definition}" for sense in options]
            fits = np.nan_to_num(searching.fits(served.run, cleaning, rows, texts))

        def described(number: int, sense: wordnet.Sense) -> dict[str, Any]:
            own = np.flatnonzero(fits.argmax(axis=1) == number)
            best = rows[own[np.argsort(-fits[own, number])[:_EXAMPLES]]].tolist()
            facts = {"synset": sense.name, "definition": sense.definition, "is_chosen": sense.id == synset}
            return facts | {"images": len(own), "pictures": browsing.pictures_of(snapshot, best)}

        return sorted(map(described, range(len(options)), options), key=lambda sense: -sense["images"])

    @router.post("/preview")
    def preview(edit: Edit) -> dict[str, Any]:
        wanted = given(edit)
        with served.turn:
            snapshot, labels = served.current(), session.labels_described(wanted)
        effect = Effect(store.Action(edit.call, wanted), changes.between(snapshot.labels, labels))
        return actions.summary(snapshot, effect, is_whole=True) | {"emptied": effect.emptied(snapshot.labels)}

    @router.post("")
    def describe(edit: Edit) -> dict[str, Any]:
        with served.turn:
            actions.check_pictures(snapshot := served.current(), edit.spared)
            spared = [Answer(x.id, x.action, x.label or "") for x in edit.spared]
            answers = ties.checked(snapshot.cleaning.read, spared, "This edit")
            return actions.outcome(served, session.describe([*given(edit), *answers], edit.call))

    @router.post("/regroup/preview")
    def preview_classes(change: Regroup) -> dict[str, Any]:
        with served.turn:
            now = served.current().labels
            then = session.labels_described(regroupings.checked(served.run, change.sources, change.targets))
        before, after = (artifacts.tally(x["label"].filter(is_kept(x["verdict"]))) for x in (now, then))
        names = dict.fromkeys([*change.sources, *change.targets])
        return {"kept": [[name, before.get(name, 0), after.get(name, 0)] for name in names]}

    @router.post("/regroup")
    def regroup(change: Regroup) -> dict[str, Any]:
        with served.turn:
            wanted = regroupings.checked(served.run, change.sources, change.targets)
            return actions.outcome(served, session.describe(wanted, change.call))

    @router.get("/classes.csv")
    def table() -> Response:
        with TemporaryDirectory() as folder:
            edits.write_classes(
                file := Path(folder, "classes.csv"), specs_of(served.run.read(tables.MEANINGS))
            )
            return Response(file.read_bytes(), media_type="text/csv")

    return router
