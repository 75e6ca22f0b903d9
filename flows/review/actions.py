"""A person's action on some images: the answers that it amounts to, and what those change."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from ...data.classes.regrouping import Regrouping
from ...data.errors import CaproError
from ...pipeline import artifacts
from ...pipeline.run import Run
from ...stages.feedback import changes, store, ties
from ...stages.feedback.answer import REGROUP, Answer, Origin
from ...stages.feedback.changes import WAITING, Effect
from ...stages.feedback.session import Session
from . import browsing
from .served_run import ServedRun
from .snapshot import Snapshot

_MOST_PICKS = 30
"""A larger selection was not looked at one by one, so it is one statement."""
_HISTORY_PAGE = 50
_EXAMPLES = 16
_MOST_MOVED = 5000


Call = Annotated[str, Field(default_factory=store.new_call, pattern=r"^call-[0-9a-z]{1,40}$")]
"""An action's id. One that is sent again under the same id is stored once."""


class Picture(BaseModel):
    id: str
    content: str | None
    """The hash of the picture that the person saw."""
    label: str | None = None
    """The class in question, if it is not the view's."""


class Action(BaseModel):
    """On some `pictures` of the view's class, or else on all that the view shows."""

    action: Literal["keep", "drop", "relabel", "add", "prefer"]
    to: str = ""
    view: browsing.View
    pictures: list[Picture] | None = None
    version: str = ""
    """That of the verdicts which the view showed."""
    call: Call
    spread: bool = True

    @property
    def origin(self) -> Origin:
        return Origin.MANY if self.pictures is None or len(self.pictures) > _MOST_PICKS else Origin.PICK


def answers_for(run: Run, snapshot: Snapshot, action: Action) -> list[Answer]:
    if action.action in ("relabel", "add") and not action.to:
        raise CaproError("Choose a class.")

    def words(id_: str, label: str) -> list[tuple[str, str]]:
        if snapshot.cleaning.multi_label and not label and action.action in ("keep", "drop"):
            return _for_a_whole_photo(snapshot, id_, action.action)
        if action.action == "relabel" and snapshot.cleaning.multi_label and label:  # Its other labels stand.
            return [("drop", label), ("add", action.to)]
        return [(action.action, action.to if action.action in ("relabel", "add") else label)]

    given = [
        Answer(picture.id, *said, call=action.call, origin=action.origin, spreads=action.spread)
        for picture in _pictures(run, snapshot, action)
        for said in words(picture.id, picture.label or action.view.label or "")
    ]
    return ties.checked(snapshot.cleaning.read, given, "This action")


def _pictures(run: Run, snapshot: Snapshot, action: Action) -> list[Picture]:
    cleaning = snapshot.cleaning
    if action.pictures is None:
        if action.version != snapshot.version:
            raise CaproError(
                "The verdicts have changed since this page was drawn. Reload it, and look again."
            )
        rows = cleaning.rows.select(["id", "content"]).take(
            browsing.matching(run, snapshot, action.view)["row"]
        )
        return [Picture(**row) for row in rows.drop_null().to_pylist()]
    check_pictures(snapshot, action.pictures)
    return action.pictures


def check_pictures(snapshot: Snapshot, pictures: Sequence[Picture]) -> None:
    cleaning = snapshot.cleaning
    for picture in pictures:
        if cleaning.rows["content"][cleaning.row_of(picture.id)].as_py() != picture.content:
            raise CaproError(f"'{picture.id}' is another picture since the last cleaning. Reload the page.")


def _for_a_whole_photo(snapshot: Snapshot, id_: str, action: str) -> list[tuple[str, str]]:
    """A drop takes the labels that capro added too, and a keep brings back none that a person dropped."""
    row = snapshot.cleaning.row_of(id_)
    added = snapshot.manifest["added_labels"][row].as_py()
    if action == "drop":
        return [("drop", label) for label in ["", *added]]
    tags = [x for x in snapshot.cleaning.rows["labels"][row].as_py() if (id_, x) not in snapshot.refused]
    return [("keep", label) for label in [*tags, *added] or [""]]


def preview(session: Session, snapshot: Snapshot, action: Action) -> Effect:
    given = answers_for(session.run, snapshot, action)
    labels = session.labels_with([*session.store.answers(), *given], snapshot.cleaning.read)
    return Effect(store.Action(action.call, given), changes.between(snapshot.labels, labels))


def summary(snapshot: Snapshot, effect: Effect, is_whole: bool = False) -> dict[str, Any]:
    """`came` and `left` are the other images that moved into the kept set, and out of it."""

    def examples(changed: pa.Table) -> dict[str, Any]:
        return {
            "count": len(changed),
            "examples": browsing.pictured(snapshot, changed[: _MOST_MOVED if is_whole else _EXAMPLES]),
        }

    answers = effect.action.answers
    counts = Counter(
        (row["label"], row["before"], row["after"]) for row in artifacts.each_row(effect.changes)
    )
    return {
        "images": len({answer.id for answer in answers if answer.id}),
        "changed": len(effect.changes["id"].unique()),
        "counts": [[*change, count] for change, count in counts.most_common()],
        "came": examples(effect.came),
        "left": examples(effect.left),
        "copies": ties.about_copies(snapshot.cleaning.read, answers),
    }


def outcome(served: ServedRun, effect: Effect) -> dict[str, Any]:
    """The summary of an action that was stored."""
    call = effect.action.call if effect.action.answers else None
    return summary(served.current(), effect) | {
        "call": call,
        "waiting": None if effect.is_applied else WAITING,
    }


def history(session: Session, snapshot: Snapshot, page: int) -> dict[str, Any]:
    """A page of all actions, the last first."""
    lineage = session.store.lineage()

    def line(action: store.Action) -> dict[str, Any]:
        ids = list(dict.fromkeys(answer.id for answer in action.answers if answer.id))
        rows = artifacts.positions(pa.array(ids[:_EXAMPLES], pa.string()), snapshot.cleaning.rows["id"])
        words = dict.fromkeys(_in_words(x, lineage.name_of(x.class_id)) for x in action.answers)
        return {
            "call": action.call,
            "is_undone": action.is_undone,
            "images": len(ids),
            "first": next(iter(ids), None),
            "actions": list(words)[:4],
            "pictures": browsing.pictures_of(snapshot, rows[rows >= 0].tolist()),
        }

    later = session.history()[::-1][page * _HISTORY_PAGE :]
    return {"actions": list(map(line, later[:_HISTORY_PAGE])), "has_more": len(later) > _HISTORY_PAGE}


def _in_words(answer: Answer, label: str) -> str:
    if answer.action == REGROUP:
        return str(Regrouping.model_validate_json(answer.text))
    name = label or "every class"
    return {
        "define": f"{name} means: {answer.text or 'what its name says'}",
        "medium": f"The medium of {name} is {answer.text or 'inferred'}",
        "unlike": f"{name} is unlike: {answer.text.replace('|', ', ') or 'nothing'}",
    }.get(answer.action, f"{answer.action} {label}".strip())
