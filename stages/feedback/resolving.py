"""From the stored answers to the pairs that they decide, in the run as it now is."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import some
from ...data.listing.ids import occurrence
from ...pipeline import artifacts, tables
from ..evidence.stored import Read
from ..judge.answers import Answers, Feedback
from .answer import Answer, ClassNames, Origin, decide

READS = {
    tables.ROWS: ["id", "content", "labels"],
    tables.CANDIDATES: ["id", "labels"],
    tables.DROPPED: ["id", "reason", "duplicate_of"],
}
_HEARD_OF_A_KIND = 3
"""The images of a kind come with the most typical first, and so many stand for it."""
_TEXT = pa.string()
_DECISIONS = pa.schema({"id": _TEXT, "label": _TEXT, "belongs": pa.bool_(), "origin": _TEXT, "call": _TEXT})

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decisions:
    feedback: Feedback = field(default_factory=Feedback)
    """About the images that the judge knows."""
    others: pa.Table = field(default_factory=_DECISIONS.empty_table)
    """`id` and `label` of the rows that it does not know and a person keeps, such as one with no label."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """For the row that `dedupe` let stay, the copy that a person prefers."""


def resolve(stored: Sequence[Answer], read: Read) -> Decisions:
    if not stored:
        return Decisions()
    classes, images = read(tables.JUDGED_CLASSES, ["name", "multi_label"]), read(tables.LOOKS, ["id"])["id"]
    rows = _rows_of(stored, read)
    by_row = _answers_by_row(stored, rows, ClassNames(classes["name"].to_pylist()))
    web_labels, multi_label = _web_labels(list(by_row), read), classes["multi_label"][0].as_py()

    def decisions(only_spreading: bool) -> pa.Table:
        found = [
            {"id": row, "label": label, "belongs": belongs, "origin": by.origin.value, "call": by.call}
            for (row, answers), labels in zip(by_row.items(), web_labels, strict=True)
            for counted in [[answer for answer in answers if answer.spreads or not only_spreading]]
            for label, (belongs, by) in decide(counted, labels, multi_label).items()
        ]
        table = pa.Table.from_pylist(found, _DECISIONS)
        image, label = artifacts.pair_positions(table, images, classes["name"])
        return table.append_column("image", pa.array(image)).append_column("class", pa.array(label))

    decided = decisions(only_spreading=False)
    teaching = decided if all(answer.spreads for answer in stored) else decisions(only_spreading=True)
    stand_ins = _stand_ins(stored, rows)
    is_other = (pc.field("image") < 0) & pc.field("belongs")
    others = decided.filter(is_other & ~pc.field("id").isin(pa.array(stand_ins.values(), _TEXT)))
    return Decisions(Feedback(_answers(decided), *map(_answers, _by_origin(teaching))), others, stand_ins)


def _answers(decisions: pa.Table) -> Answers:
    known = decisions.filter(pc.field("image") >= 0)
    return Answers(np.array(known["image"]), np.array(known["class"]), np.array(known["belongs"], bool))


def _by_origin(decisions: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The sampled and the picked. An action on many is one statement, so one image of it counts as a pick."""
    origin = pc.field("origin")
    many = decisions.filter(origin == Origin.MANY.value)
    _, starts, sizes = np.unique(many["call"].to_numpy(False), return_index=True, return_counts=True)
    middles = many.take(pa.array(starts + sizes // 2, pa.int64()))
    picked = pa.concat_tables([decisions.filter(origin == Origin.PICK.value), middles])
    kinds = decisions.filter(origin == Origin.KIND.value)
    typical = kinds.filter(occurrence(kinds["call"]) <= _HEARD_OF_A_KIND) if len(kinds) else kinds
    asked = decisions.filter(origin.isin([Origin.QUESTION.value, Origin.AUDIT.value]))
    return pa.concat_tables([asked, typical]), picked


def _web_labels(ids: list[str], read: Read) -> list[list[str]]:
    """Of each row and its copies."""
    wanted = pa.chunked_array([ids], _TEXT)
    own, pooled = (
        artifacts.rows_for(wanted, read(table, ["id", "labels"]))["labels"].to_pylist()
        for table in (tables.ROWS, tables.CANDIDATES)
    )
    return [theirs or ours for ours, theirs in zip(own, pooled, strict=True)]


def _answers_by_row(
    stored: Sequence[Answer], rows: list[dict[str, Any]], names: ClassNames
) -> dict[str, list[Answer]]:
    """The answers for each row that stands for an answered picture, the latest row last."""
    by_row: dict[str, list[Answer]] = defaultdict(list)
    lost, of_gone_class = [], defaultdict(list)
    for answer, row in zip(stored, rows, strict=True):
        if row["id"] is None:
            lost.append(answer.id)
            continue
        if answer.action == "prefer":
            continue
        meant = []
        for label in _labels_meant(answer, row["labels"]):
            if (name := label and names.find(label)) is None:
                of_gone_class[label].append(answer.id)
            else:
                meant.append(replace(answer, label=name))
        stays = row["duplicate_of"] if row["reason"] == "duplicate" else None
        speaks_for_row = row["reason"] is None or answer.action == "drop" or _overrules(answer, row)
        for target in filter(None, [stays, row["id"] if speaks_for_row else None]):
            by_row[target] = by_row.pop(target, []) + meant
    if lost:
        log.warning(f"Corrections of images that the scrape does not have are put aside: {some(lost)}.")
    if of_gone_class:
        named = some([f"{label} (for {some(ids)})" for label, ids in of_gone_class.items()])
        log.warning(
            f"Corrections of classes that are gone are put aside: {named}. They stay in the run's "
            "corrections.csv, and hold again if you give them a class there."
        )
    return by_row


def _stand_ins(stored: Sequence[Answer], rows: list[dict[str, Any]]) -> dict[str, str]:
    preferred = {
        row["duplicate_of"] if row["reason"] == "duplicate" else row["id"]: row["id"]
        for answer, row in zip(stored, rows, strict=True)
        if answer.action == "prefer"
    }
    return {stays: copy for stays, copy in preferred.items() if stays != copy}


def _overrules(answer: Answer, row: dict[str, Any]) -> bool:
    """Whether the person saw that `dedupe` had dropped this row, and wanted it all the same."""
    if row["reason"] != answer.dropped_as or row["id"] != answer.id:
        return False
    differs_from_its_copy = answer.action == "keep" and " " in answer.pictures
    return row["reason"] != "duplicate" or differs_from_its_copy


def _labels_meant(answer: Answer, labels: list[str]) -> list[str]:
    """A `keep` that names no class means the labels that the row had then, and not those of its copies."""
    if answer.label or answer.action == "drop":
        return [answer.label]
    return (answer.web_labels.split("|") if answer.web_labels else labels)[::-1]


def _rows_of(stored: Sequence[Answer], read: Read) -> list[dict[str, Any]]:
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
