"""The stage that turns the stored answers into decisions and scores, for the run as it now is."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import some
from ...data.listing.ids import occurrence
from ...pipeline import artifacts, tables
from ...pipeline.files import digest
from ...pipeline.stage import Context, Counts, Job, Stage
from ..evidence import stored
from ..evidence.stored import Read
from ..ingest import unlabelled
from ..judge.decide import Scored
from . import inherited
from .answer import Answer, Origin, decide
from .identity import Lineage
from .propagate import Process
from .store import Store

VERSION = "the answers"
READS = {
    tables.ROWS: ["id", "labels", "is_trusted", *unlabelled.COLUMNS],
    tables.CANDIDATES: ["id", "labels"],
    tables.DROPPED: ["id", "reason", "duplicate_of"],
    **stored.READS,
}
_TRUSTED = "trusted"
_HEARD_OF_A_KIND = 3
"""The images of a kind come with the most typical first, and so many stand for it."""
_FAIR = (Origin.QUESTION, Origin.AUDIT, Origin.KIND)
"""Answers about images that were put to the person, whatever the answer would be. Only those spread."""
_DECISIONS = pa.schema([*tables.DECIDED.schema, ("origin", pa.string()), ("call", pa.string())])

Decided = dict[str, tuple[bool, Answer]]
"""Whether an image belongs to each class, and by which answer."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resolved:
    scored: Scored
    decided: pa.Table
    preferred: pa.Table
    process: Process

    def as_tables(self) -> dict[tables.Table, pa.Table]:
        scores = self.process.scores()
        moved = np.flatnonzero(scores != self.scored.score)
        return {
            tables.DECIDED: self.decided.select(tables.DECIDED.columns),
            tables.PREFERRED: self.preferred,
            tables.MOVED: pa.table({"pair": moved, "score": scores[moved]}),
        }


def resolve(store: Store, answers: Sequence[Answer], read: Read, with_embeddings: bool = False) -> Resolved:
    """`answers` need not be stored. The judge's vectors are read if an answer spreads, or on request."""
    lineage, start = store.lineage(), inherited.of(store)
    answers = lineage.with_ids([*_of_trusted(read), *(x for x in answers if x.call not in start.waiting)])
    rows = _rows_of(answers, read)
    by_row, preferred = _answers_by_row(answers, rows), _preferred(answers, rows)
    decider = _Decider(lineage, read, list(by_row))

    decided = decider.table(by_row)
    decider.warn()
    has_spread = start.holds_for([x for x in answers if x.call != _TRUSTED])
    included = start.spread if has_spread else set()
    fair = {
        row: [x for x in own if x.spreads and x.call not in included]
        for row, own in by_row.items()
        if any(x.origin in _FAIR for x in own)
    }
    sample = _fair_sample(decider.table(fair))
    judge = stored.read_judge(read, with_embeddings or len(sample) > 0)
    prior = start.scores(judge) if has_spread else judge.score
    return Resolved(judge, decided, preferred, Process(judge, prior, stored.answers_of(sample, read)))


def _of_trusted(read: Read) -> list[Answer]:
    """A trusted label counts as an answer that came before all others."""
    rows = read(tables.ROWS, ["id", "labels", "is_trusted", "problem"])
    rows = rows.filter(pc.field("is_trusted") & pc.field("problem").is_null())
    judged = artifacts.rows_for(rows["id"], read(tables.CANDIDATES, ["id", "labels"]))["labels"].to_pylist()
    return [
        Answer(row["id"], "keep", label, call=_TRUSTED)
        for row, labels in zip(rows.to_pylist(), judged, strict=True)
        for label in reversed([x for x in row["labels"] if x in (labels or [x])])
    ]


class _Decider:
    """It decides by the classes' ids first, so that an answer which was overruled stays overruled."""

    def __init__(self, lineage: Lineage, read: Read, ids: list[str]) -> None:
        classes = read(tables.JUDGED_CLASSES, ["name", "multi_label"])
        self.lineage, self.names = lineage, set(classes["name"].to_pylist())
        self.multi_label, self.web_labels = classes["multi_label"][0].as_py(), _web_labels(ids, read)
        self.put_aside: dict[str, list[str]] = defaultdict(list)

    def table(self, by_row: dict[str, list[Answer]]) -> pa.Table:
        found = [
            {"id": row, "label": label, "belongs": belongs, "origin": by.origin.value, "call": by.call}
            for row, answers in by_row.items()
            for label, (belongs, by) in self._by_name(row, self._by_id(row, answers)).items()
        ]
        return pa.Table.from_pylist(found, _DECISIONS)

    def warn(self) -> None:
        if self.put_aside:
            named = some([f"{name} (for {some(ids)})" for name, ids in self.put_aside.items()])
            log.warning(
                f"Answers about classes that are gone are put aside: {named}. They hold again if the class "
                "comes back, or if another class names it in the classes table's column 'was'."
            )

    def _by_id(self, row: str, answers: list[Answer]) -> Decided:
        """An answer about a merged class replaces the earlier ones about its parts."""
        web_labels = list(map(self.lineage.id_of, self.web_labels[row]))
        turns = [replace(x, label=x.class_id, order=turn) for turn, x in enumerate(answers)]
        found = decide(turns, web_labels, self.multi_label)
        replaced = {
            part
            for id_, (_, by) in found.items()
            for part in self.lineage.classes[id_].parts
            if part in found and found[part][1].order < by.order
        }
        return {id_: decision for id_, decision in found.items() if id_ not in replaced}

    def _by_name(self, row: str, by_id: Decided) -> Decided:
        """An image belongs to a merged class if it belongs to a part, and to its own part of a split one."""
        found: Decided = {}
        for id_, (belongs, by) in by_id.items():
            known = self.lineage.classes[id_]
            names = [name for name in known.now if name in self.names]
            if belongs and len(names) > 1:
                names = [name for name in names if name in self.web_labels[row]]
                names = names if self.multi_label else names[:1]
            if not names:
                self.put_aside[known.name].append(row)
            found |= {name: (belongs, by) for name in names if belongs or name not in found}
        return found


def _fair_sample(decisions: pa.Table) -> pa.Table:
    origin = pc.field("origin")
    kinds = decisions.filter(origin == Origin.KIND.value)
    typical = kinds.filter(occurrence(kinds["call"]) <= _HEARD_OF_A_KIND) if len(kinds) else kinds
    asked = decisions.filter(origin.isin([Origin.QUESTION.value, Origin.AUDIT.value]))
    return pa.concat_tables([asked, typical])


def _web_labels(ids: list[str], read: Read) -> dict[str, list[str]]:
    """Of each row and its copies."""
    if not ids:
        return {}
    own, pooled = (
        artifacts.rows_for(pa.chunked_array([ids]), read(table, ["id", "labels"]))["labels"].to_pylist()
        for table in (tables.ROWS, tables.CANDIDATES)
    )
    return {id_: theirs or ours for id_, ours, theirs in zip(ids, own, pooled, strict=True)}


def _answers_by_row(answers: Sequence[Answer], rows: list[dict[str, Any]]) -> dict[str, list[Answer]]:
    """The answers for each row that stands for an answered picture, the latest row last."""
    by_row: dict[str, list[Answer]] = {}
    lost = []
    for answer, row in zip(answers, rows, strict=True):
        if row["id"] is None:
            lost.append(answer.id)
        elif answer.action != "prefer":
            stays = row["duplicate_of"] if row["reason"] == "duplicate" else None
            speaks_for_row = row["reason"] is None or answer.action == "drop" or _overrules(answer, row)
            for target in filter(None, [stays, row["id"] if speaks_for_row else None]):
                by_row[target] = [*by_row.pop(target, []), answer]
    if lost:
        log.warning(f"Answers about images that the scrape does not have are put aside: {some(lost)}.")
    return by_row


def _preferred(answers: Sequence[Answer], rows: list[dict[str, Any]]) -> pa.Table:
    chosen = {
        row["duplicate_of"] if row["reason"] == "duplicate" else row["id"]: row["id"]
        for answer, row in zip(answers, rows, strict=True)
        if answer.action == "prefer"
    }
    others = [{"id": stays, "copy": copy} for stays, copy in chosen.items() if stays != copy]
    return pa.Table.from_pylist(others, tables.PREFERRED.schema)


def _overrules(answer: Answer, row: dict[str, Any]) -> bool:
    """Whether the person saw that `dedupe` had dropped this row, and wanted it all the same."""
    if row["reason"] != answer.dropped_as or row["id"] != answer.id:
        return False
    differs_from_its_copy = answer.action == "keep" and " " in answer.pictures
    return row["reason"] != "duplicate" or differs_from_its_copy


def _rows_of(answers: Sequence[Answer], read: Read) -> list[dict[str, Any]]:
    """Each answer's row: the one with its id if that still holds the picture, or else any that does.

    A row that is not opened yet goes by its id. The next cleaning opens it.
    """
    if not answers:
        return []
    rows = read(tables.ROWS, ["id", *unlabelled.COLUMNS])
    by_id = artifacts.positions(pa.array([answer.id for answer in answers]), rows["id"])
    named = rows.take(pa.array(by_id, mask=by_id < 0))
    held, is_unopened = named["content"].to_pylist(), unlabelled.is_unopened(named)
    pictures = [answer.pictures.split() or [held[at]] for at, answer in enumerate(answers)]
    if moved := [at for at, hashes in enumerate(pictures) if not held[at] or held[at] not in hashes]:
        hashes = pa.array([picture for at in moved for picture in pictures[at]], pa.string())
        row_of = dict(zip(hashes.to_pylist(), artifacts.positions(hashes, rows["content"]), strict=True))
        for at in moved:
            others = (row_of[picture] for picture in pictures[at] if row_of[picture] >= 0)
            by_id[at] = next(others, by_id[at] if is_unopened[at] and answers[at].pictures else -1)
    ids = rows["id"].take(pa.array(by_id, mask=by_id < 0))
    dropped = artifacts.rows_for(ids, read(tables.DROPPED, READS[tables.DROPPED]))
    return list(dropped.set_column(0, "id", ids).to_pylist())


def _compute(context: Context) -> Counts:
    store = Store(context.job.run)
    if not (answers := store.answers()) and not _of_trusted(context.read):
        for table in (tables.DECIDED, tables.PREFERRED, tables.MOVED):
            context.write_parts(table, [])
        return {"answers": 0}
    for table, rows in resolve(store, answers, context.read).as_tables().items():
        context.write(table, rows)
    return {"answers": len(answers)}


def version(store: Store) -> str | None:
    """Of the standing answers, and of the classes that they are now about."""
    if (answers := store.version(of_edits=False)) is None:
        return None
    start = inherited.of(store)
    moved = {id_: known.now for id_, known in store.lineage().classes.items() if known.now != [id_]}
    return digest([answers, moved, sorted(start.spread), sorted(start.waiting)])


def _has_new_answers(job: Job) -> str | None:
    record = job.run.record(STAGE.name)
    return None if record and record.inputs.get(VERSION) == version(Store(job.run)) else "the answers changed"


STAGE = Stage(
    "answers",
    _compute,
    reads=READS,
    outside=lambda job: {VERSION: version(Store(job.run))},
    superseded=_has_new_answers,
)
