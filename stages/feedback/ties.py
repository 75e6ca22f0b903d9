"""Tying answers to their pictures, so that they hold when ids change."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import CaproError, did_you_mean, some
from ...data.images import fingerprints
from ...data.images.decoding import decode
from ...data.images.locations import LOCATION_COLUMNS, BadImage, content_hash, locations_of
from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ..evidence.stored import Read
from ..ingest import unlabelled
from .answer import Answer, ClassNames
from .store import Store

ROW_COLUMNS = ["id", "labels", "image_vector", *unlabelled.COLUMNS, *LOCATION_COLUMNS]
READS = (tables.ROWS, tables.CLASSES, tables.DROPPED)


class _Tie(NamedTuple):
    pictures: str
    dropped_as: str
    labels: list[str]


def can_tie(run: Run) -> bool:
    return not any(map(run.fault, READS))


def tied(read: Read, answers: Sequence[Answer]) -> list[Answer]:
    """A `keep` that names no class becomes one for each of the row's labels, of which the first wins.

    An answer that is tied already keeps its pictures, and one whose id has no readable picture gets none.
    """
    loose = {x.id for x in answers if x.id and (not x.pictures or x.words[1:] == ("keep", ""))}
    ties, found = _ties(read, pa.array(loose, pa.string())) if loose else {}, []
    for answer in answers:
        tie = ties.get(answer.id)
        if tie and not answer.pictures:
            answer = replace(answer, pictures=tie.pictures, dropped_as=tie.dropped_as)
        labels = tie.labels[::-1] if tie and answer.words[1:] == ("keep", "") else []
        found += [replace(answer, label=label) for label in labels] or [answer]
    return found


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
    loose = [answer for answer in answers if not (answer.pictures or answer.is_edit)]
    multi_label = read(tables.CLASSES, ["multi_label"])["multi_label"][0].as_py()
    added = [] if multi_label else [answer for answer in answers if answer.action == "add"]
    labels = _labels_of(read, [answer.id for answer in (*loose, *added)])
    faults = {
        "this run has one label for each image, so {} can be relabelled, and not given another": [
            x for x in added if labels[x.id] not in (None, [], [x.label])
        ],
        "the run has no row with the id {}": [x for x in loose if labels[x.id] is None],
        "there is no readable image to keep under {}": [x for x in loose if x.action != "drop"],
        "'keep' needs a class in the 'label' column for {}, which came with no known label": [
            x for x in answers if x.action == "keep" and not x.label
        ],
    }
    for fault, culprits in faults.items():
        if culprits:
            named = some([f"'{answer.id}'" for answer in culprits])
            raise CaproError(f"{source}: {fault.format(named)}. No answer was stored.")
    return [x for x in answers if x.pictures or x.is_edit]  # The others drop what is dropped already.


def answered_rows(run: Run) -> pa.Table:
    """For `Job.answered`."""
    store = Store(run)
    undone = store.undone_calls()
    rows = [
        {"id": x.id, "content": x.pictures.partition(" ")[0], "is_kept": is_kept}
        for x in store.everything()
        for is_kept in [x.action in ("keep", "relabel", "add") and x.call not in undone]
        if not x.is_edit
    ]
    return pa.Table.from_pylist(rows, tables.ANSWERED)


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


def _labels_of(read: Read, ids: list[str]) -> dict[str, list[str] | None]:
    if not ids:
        return {}
    rows = artifacts.rows_for(pa.chunked_array([ids]), read(tables.ROWS, ["id", "labels"]))
    return dict(zip(ids, rows["labels"].to_pylist(), strict=True))


def _ties(read: Read, ids: pa.Array) -> dict[str, _Tie]:
    rows = read(tables.ROWS, ["id", "content", "labels"])
    unread = rows["id"].filter(pc.and_(pc.is_in(rows["id"], ids), rows["content"].is_null()))
    dropped = artifacts.rows_for(rows["id"], read(tables.DROPPED, ["id", "reason", "duplicate_of"]))
    is_copy = pc.equal(dropped["reason"], "duplicate").fill_null(False)
    rows = rows.append_column("dropped_as", dropped["reason"].fill_null(""))
    rows = rows.append_column("stays", pc.if_else(is_copy, dropped["duplicate_of"], rows["id"]))
    rows = rows.filter(rows["content"].is_valid())

    answered = rows.filter(pc.is_in(rows["id"], ids))
    copies = defaultdict(list)
    for row in artifacts.each_row(rows.filter(pc.is_in(rows["stays"], answered["stays"].combine_chunks()))):
        copies[row["stays"]].append(row["content"])

    def tie(row: dict[str, Any]) -> _Tie:
        pictures = dict.fromkeys([row["content"], *copies[row["stays"]]])
        return _Tie(" ".join(pictures), row["dropped_as"], row["labels"])

    ties = {row["id"]: tie(row) for row in artifacts.each_row(answered)}
    return ties | (_opened(artifacts.rows_for(unread, read(tables.ROWS, ROW_COLUMNS))) if len(unread) else {})


def _opened(rows: pa.Table) -> dict[str, _Tie]:
    """Those that the cleaning passed over for having no label are opened now."""
    rows, ties = rows.filter(unlabelled.is_unopened(rows)), {}
    for row, location in zip(artifacts.each_row(rows), locations_of(rows), strict=True):
        with suppress(BadImage):
            if location.file or not row["image_vector"]:
                decode(data := location.read(), fingerprints.DECODE_SIZE)
            ties[row["id"]] = _Tie(content_hash(data) if location.file else row["image_vector"], "", [])
    return ties
