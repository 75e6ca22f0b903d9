"""Tying answers to their pictures, so that they hold when ids change."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import CaproError, did_you_mean, some
from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ..evidence.stored import Read
from .answer import Answer, ClassNames


def can_tie(run: Run) -> bool:
    return not any(map(run.fault, [tables.ROWS, tables.CLASSES, tables.DROPPED]))


def tied(read: Read, answers: Sequence[Answer]) -> list[Answer]:
    """An answer that is tied already, or whose id has no readable picture, stays as it is."""
    loose = pa.array({answer.id for answer in answers if answer.id and not answer.pictures}, pa.string())
    ties = _ties(read, loose) if len(loose) else {}
    return [answer if answer.pictures else replace(answer, **ties.get(answer.id, {})) for answer in answers]


def with_known_classes(read: Read, answers: Sequence[Answer], source: object) -> list[Answer]:
    """The answers with their labels as the classes are spelt. Any other label is refused."""
    names = ClassNames(read(tables.CLASSES, ["name"])["name"].to_pylist())
    known = {label: label and names.find(label) for label in dict.fromkeys(x.label for x in answers)}
    for label, name in known.items():
        if name is None:
            raise CaproError(
                f"{source}: '{label}' is not one of the classes.{did_you_mean(label, names.all)}"
            )
    return [replace(answer, label=str(known[answer.label])) for answer in answers]


def checked(read: Read, given: Sequence[Answer], source: object) -> list[Answer]:
    """The answers tied to their pictures. If one cannot be used, all are refused."""
    answers = tied(read, with_known_classes(read, given, source))
    loose = [answer for answer in answers if not answer.pictures]
    ids = pa.chunked_array([[answer.id for answer in loose]], pa.string())
    is_known = artifacts.positions(ids, read(tables.ROWS, ["id"])["id"] if loose else ids) >= 0
    multi_label = read(tables.CLASSES, ["multi_label"])["multi_label"][0].as_py()
    faults = {
        "this run has one label for each image, so {} can be relabelled, and not given another": [
            a for a in answers if a.action == "add" and not multi_label and a.web_labels not in ("", a.label)
        ],
        "the run has no row with the id {}": [
            a for a, known in zip(loose, is_known, strict=True) if not known
        ],
        "there is no readable image to keep under {}": [a for a in loose if a.action != "drop"],
        "'keep' needs a class in the 'label' column for {}, which came with no known label": [
            a for a in answers if a.action == "keep" and not (a.label or a.web_labels)
        ],
    }
    for fault, culprits in faults.items():
        if culprits:
            named = some([f"'{answer.id}'" for answer in culprits])
            raise CaproError(f"{source}: {fault.format(named)}. No answer was stored.")
    return [answer for answer in answers if answer.pictures]  # The others drop what is dropped already.


def about_copies(read: Read, answers: Sequence[Answer]) -> str | None:
    """What a person should know before an answer on a copy reaches the row that stays."""
    ids = [x.id for x in answers if x.dropped_as == "duplicate" and x.action in ("drop", "relabel")]
    if not ids:
        return None
    copies = artifacts.rows_for(pa.chunked_array([ids]), read(tables.DROPPED, ["id", "duplicate_of"]))
    named = some(
        [
            f"'{id_}' is a copy of '{row['duplicate_of']}'"
            for id_, row in zip(ids, copies.to_pylist(), strict=True)
        ]
    )
    return (
        f"An answer is about the picture, so it holds for every copy: {named}. "
        "Only one copy is ever kept. To choose which, prefer that one."
    )


def _ties(read: Read, ids: pa.Array) -> dict[str, dict[str, Any]]:
    rows = read(tables.ROWS, ["id", "content", "labels"])
    dropped = read(tables.DROPPED, ["id", "reason", "duplicate_of"])
    dropped = artifacts.rows_for(rows["id"], dropped)
    is_copy = pc.equal(dropped["reason"], "duplicate").fill_null(False)
    rows = rows.append_column("dropped_as", dropped["reason"].fill_null(""))
    rows = rows.append_column("stays", pc.if_else(is_copy, dropped["duplicate_of"], rows["id"]))
    rows = rows.filter(rows["content"].is_valid())

    answered = rows.filter(pc.is_in(rows["id"], ids))
    copies = defaultdict(list)
    for row in artifacts.each_row(rows.filter(pc.is_in(rows["stays"], answered["stays"].combine_chunks()))):
        copies[row["stays"]].append(row["content"])
    return {
        row["id"]: {
            "pictures": " ".join(dict.fromkeys([row["content"], *copies[row["stays"]]])),
            "web_labels": "|".join(row["labels"]),
            "dropped_as": row["dropped_as"],
        }
        for row in artifacts.each_row(answered)
    }
