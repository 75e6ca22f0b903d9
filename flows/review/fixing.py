"""A person's action on some images: the answers that it amounts to, and what those change."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel

from ...data.corrections import Correction
from ...data.errors import CaproError
from ...pipeline.run import Run
from ...pipeline.settings import build
from ...stages import verdict
from ...stages.judge.settings import VerdictSettings
from ...stages.verdict import changes, store
from .. import answers
from . import browsing
from .snapshot import Snapshot

_EXAMPLES = 16
_RECENT = 20
"""The number of latest answers that show whether answers still change anything."""


class Picture(BaseModel):
    id: str
    content: str | None
    """The hash of the picture that the person saw."""


class Action(BaseModel):
    """On some `pictures` of the view's class, or else on all that the view shows."""

    action: Literal["keep", "drop", "relabel"]
    to: str = ""
    view: browsing.View
    pictures: list[Picture] | None = None
    version: str = ""
    """That of the verdicts which the view showed."""


def answers_for(run: Run, snapshot: Snapshot, action: Action) -> list[Correction]:
    label = action.view.label
    actions: list[tuple[str, str]]
    if action.action != "relabel":
        actions = [(action.action, label)]
    elif not action.to:
        raise CaproError("Choose the class to move to.")
    elif snapshot.cleaning.multi_label and label:  # The image's other labels stand.
        actions = [("drop", label), ("keep", action.to)]
    else:
        actions = [("relabel", action.to)]
    given = [Correction(id_, *words) for id_ in _ids(run, snapshot, action) for words in actions]
    return answers.checked(given, snapshot.cleaning.read, "This action")


def _ids(run: Run, snapshot: Snapshot, action: Action) -> list[str]:
    cleaning = snapshot.cleaning
    if action.pictures is None:
        if action.version != snapshot.version:
            raise CaproError(
                "The verdicts have changed since this page was drawn. Reload it, and look again."
            )
        rows = cleaning.rows.select(["id", "content"]).take(
            browsing.matching(run, snapshot, action.view)["row"]
        )
        return list(rows.drop_null()["id"].to_pylist())
    for picture in action.pictures:
        if cleaning.rows["content"][cleaning.row_of(picture.id)].as_py() != picture.content:
            raise CaproError(f"'{picture.id}' is another picture since the last cleaning. Reload the page.")
    return [picture.id for picture in action.pictures]


def preview(run: Run, snapshot: Snapshot, given: Sequence[Correction]) -> pa.Table:
    """The changes that these answers would make."""
    return changes.between(snapshot.labels, _labels(run, snapshot, [*store.stored(run), *given]))


def summary(snapshot: Snapshot, given: Sequence[Correction], changed: pa.Table) -> dict[str, Any]:
    answered, rows = {answer.id for answer in given}, changed.to_pylist()
    others = [row for row in rows if row["id"] not in answered]
    counts = Counter((row["label"], row["before"], row["after"]) for row in rows)
    pictures = browsing.pictures_of(snapshot, [snapshot.cleaning.row_of(r["id"]) for r in others[:_EXAMPLES]])
    return {
        "images": len(answered),
        "changed": len(rows),
        "others": len(others),
        "counts": [[*change, count] for change, count in counts.most_common()],
        "examples": [picture | row for picture, row in zip(pictures, others, strict=False)],
    }


def recent_effect(run: Run, snapshot: Snapshot) -> dict[str, int] | None:
    """How many other images the latest answers have moved into or out of the kept set."""
    stored = store.stored(run)
    if len(stored) < _RECENT:
        return None
    earlier, answered = stored[:-_RECENT], {answer.id for answer in stored[-_RECENT:]}
    changed = changes.between(_labels(run, snapshot, earlier), snapshot.labels).to_pylist()
    moved = [row for row in changed if "keep" in (row["before"], row["after"]) and row["id"] not in answered]
    return {"answers": _RECENT, "others": len(moved)}


def history(run: Run, most: int) -> list[dict[str, Any]]:
    """The latest calls, the last first."""
    calls = list(store.calls(store.stored(run)).items())[: -most - 1 : -1]
    return [
        {
            "call": key,
            "images": len({answer.id for answer in call}),
            "first": call[0].id,
            "actions": list(dict.fromkeys(f"{answer.action} {answer.label}".strip() for answer in call))[:4],
        }
        for key, call in calls
    ]


def _labels(run: Run, snapshot: Snapshot, given: Sequence[Correction]) -> pa.Table:
    return verdict.labels_given(given, snapshot.cleaning.read, build(VerdictSettings, run.settings()))
