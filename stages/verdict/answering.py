"""From the stored answers to the pairs that they decide, in the run as it now is."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...data import corrections
from ...data.classes.specs import label_key
from ...data.corrections import Correction
from ...data.errors import some
from ...pipeline import artifacts, tables
from ..evidence.stored import Read
from ..judge.answers import Answers

READS = {
    tables.ROWS: ["id", "content", "labels"],
    tables.CANDIDATES: ["id", "labels"],
    tables.DROPPED: ["id", "reason", "duplicate_of"],
}
_DECISIONS = pa.schema([("id", pa.string()), ("label", pa.string()), ("belongs", pa.bool_())])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decisions:
    answers: Answers
    """About the images that the judge knows."""
    others: pa.Table
    """`id` and `label` of the rows that it does not know and a person keeps, such as one with no label."""


def resolve(stored: Sequence[Correction], read: Read) -> Decisions:
    if not stored:
        return Decisions(Answers.none(), _DECISIONS.empty_table())
    classes = read(tables.JUDGED_CLASSES, ["name", "multi_label"])
    names, multi_label = (
        corrections.names_by_key(classes["name"].to_pylist()),
        classes["multi_label"][0].as_py(),
    )
    actions = _actions_by_row(stored, read, names)

    ids = pa.chunked_array([list(actions)], pa.string())
    own, pooled = (
        artifacts.rows_for(ids, read(name, ["id", "labels"])) for name in (tables.ROWS, tables.CANDIDATES)
    )
    labels = [
        theirs or ours
        for ours, theirs in zip(own["labels"].to_pylist(), pooled["labels"].to_pylist(), strict=True)
    ]
    decided = pa.Table.from_pylist(
        [
            {"id": row, "label": label, "belongs": belongs}
            for row, web_labels in zip(actions, labels, strict=True)
            for label, belongs in corrections.decide(actions[row], web_labels, multi_label).items()
        ],
        _DECISIONS,
    )
    image, label = artifacts.pair_positions(decided, read(tables.LOOKS, ["id"])["id"], classes["name"])
    belongs, known = np.array(decided["belongs"], bool), image >= 0
    return Decisions(Answers(image[known], label[known], belongs[known]), decided.filter(~known & belongs))


def _actions_by_row(
    stored: Sequence[Correction], read: Read, names: dict[str, str]
) -> dict[str, list[tuple[str, str]]]:
    """The (action, class) pairs for each row that stands for an answered picture, the latest row last."""
    actions: dict[str, list[tuple[str, str]]] = defaultdict(list)
    lost, unknown = [], []
    for answer, row in zip(stored, _rows_of(stored, read), strict=True):
        if row["id"] is None:
            lost.append(answer.id)
            continue
        if answer.label and label_key(answer.label) not in names:
            unknown.append(answer.label)
            continue
        meant = _spelt_out(answer, row["labels"], names)
        stays = row["duplicate_of"] if row["reason"] == "duplicate" else None
        speaks_for_row = row["reason"] is None or answer.action == "drop" or _overrules(answer, row)
        for target in filter(None, [stays, row["id"] if speaks_for_row else None]):
            actions[target] = actions.pop(target, []) + meant
    if lost:
        log.warning(f"Corrections of images that the scrape does not have are put aside: {some(lost)}.")
    if unknown:
        log.warning(
            f"Corrections of classes that are gone are put aside: {some(list(dict.fromkeys(unknown)))}."
        )
    return actions


def _overrules(answer: Correction, row: dict[str, Any]) -> bool:
    """Whether the person saw that `dedupe` had dropped this row, and wanted it all the same."""
    if row["reason"] != answer.dropped_as or row["id"] != answer.id:
        return False
    differs_from_its_copy = answer.action == "keep" and " " in answer.pictures
    return row["reason"] != "duplicate" or differs_from_its_copy


def _spelt_out(answer: Correction, labels: list[str], names: dict[str, str]) -> list[tuple[str, str]]:
    """A `keep` that names no class means the labels that the row had then, and not those of its copies."""
    if answer.label or answer.action == "drop":
        return [(answer.action, names.get(label_key(answer.label), ""))]
    keys = map(label_key, answer.web_labels.split("|") if answer.web_labels else labels)
    return [("keep", names[key]) for key in reversed(list(keys)) if key in names]


def _rows_of(stored: Sequence[Correction], read: Read) -> list[dict[str, Any]]:
    """Each answer's row: the one with its id if that still holds the picture, or else any that does."""
    rows = read(tables.ROWS, READS[tables.ROWS])
    rows = rows.filter(rows["content"].is_valid())
    by_id = artifacts.positions(pa.array([answer.id for answer in stored], pa.string()), rows["id"])
    held = rows["content"].take(pa.array(by_id, mask=by_id < 0)).to_pylist()
    pictures = [answer.pictures.split() for answer in stored]
    moved = [at for at, hashes in enumerate(pictures) if hashes and held[at] not in hashes]
    if moved:
        hashes = pa.array([picture for at in moved for picture in pictures[at]])
        row_of = dict(zip(hashes.to_pylist(), artifacts.positions(hashes, rows["content"]), strict=True))
        for at in moved:
            by_id[at] = next((row_of[picture] for picture in pictures[at] if row_of[picture] >= 0), -1)
    found = rows.select(["id", "labels"]).take(pa.array(by_id, mask=by_id < 0))
    dropped = artifacts.rows_for(found["id"], read(tables.DROPPED, READS[tables.DROPPED]))
    return pa.table(
        [*found.columns, *dropped.columns[1:]], ["id", "labels", "reason", "duplicate_of"]
    ).to_pylist()
