"""A verdict, a reason and a score for every image, from the judge's scores and a person's answers."""

import logging
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.classes.specs import ClassSpec
from ...pipeline import artifacts, tables
from ...pipeline.stage import Context, Counts, Stage
from .. import features
from ..dedupe import poor
from ..evidence import stored
from ..evidence.stored import Read
from ..judge.decide import Verdicts, decide
from ..judge.outcomes import REASON_OF, VERDICT_OF, Outcome, is_kept
from ..judge.settings import VerdictSettings
from . import classes, keywords, manifest

_OBJECTED = [Outcome.DROP_OTHER_SUBJECT, Outcome.DROP_OTHER_FORM, Outcome.DROP_LOOK_ALIKE]
_ROWS = [
    "id",
    "image",
    "caption",
    "web_labels",
    "labels",
    "keywords",
    "problem",
    "cause",
    "own",
    *poor.COLUMNS,
]

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    wanted, rows = context.settings(VerdictSettings), context.read(tables.ROWS, _ROWS)
    labels = labels_of(context.read, wanted)
    summary = manifest.summarise(
        rows, _copies(context.read(tables.DROPPED), _stand_ins(context.read)), labels
    )
    summary = _with_suggestions(summary, context)
    context.write(tables.LABELS, labels)
    context.write(tables.MANIFEST, summary)
    by_class = classes.by_class(
        context.read(tables.JUDGED_CLASSES), _with_mined(rows, context), summary, labels
    )
    context.write(tables.CLASS_SUMMARY, by_class)
    specs = [ClassSpec.of_row(row) for row in context.read(tables.CLASSES).to_pylist()]
    context.write(tables.KEYWORDS, keywords.yields(specs, rows, summary))
    counts = artifacts.tally(summary["verdict"])
    if wanted.precision and "keep" not in counts:
        log.warning(f"No image is sure enough for verdict.precision={wanted.precision}, so none is kept.")
    return counts


def _with_suggestions(summary: pa.Table, context: Context) -> pa.Table:
    """A row that is not kept gets its likeliest other class, unless a person has ruled that out."""
    guesses = context.read(tables.GUESSES, ["id", "label", "score", "may_be_added"])
    ruled_out = context.read(tables.DECIDED, ["id", "label"])
    guesses = guesses.filter(pc.invert(guesses["may_be_added"])).join(
        ruled_out, ["id", "label"], join_type="left anti"
    )
    wanted = pc.if_else(is_kept(summary["verdict"]), None, summary["id"])
    found = artifacts.rows_for(wanted, guesses)
    return summary.append_column("suggested_label", found["label"]).append_column(
        "suggested_score", found["score"]
    )


def _with_mined(rows: pa.Table, context: Context) -> pa.Table:
    """Each row's `id` and `labels`. One that was mined, or whose class was split, counts where it was put."""
    images = context.read(tables.CANDIDATES)
    found = artifacts.rows_for(rows["id"], images)
    is_divided = pc.less(*map(pc.list_value_length, (found["labels"], rows["labels"])))
    is_sorted = pc.or_(found["is_mined"], is_divided).fill_null(False)
    return pa.table({"id": rows["id"], "labels": pc.if_else(is_sorted, found["labels"], rows["labels"])})


def labels_of(read: Read, wanted: VerdictSettings) -> pa.Table:
    """labels.parquet, from the tables of `evidence` and `answers`."""
    judge, stand_ins = stored.read_judge(read, with_embeddings=False), _stand_ins(read)
    decided, moved = (read(table, table.columns) for table in (tables.DECIDED, tables.MOVED))
    spread = judge.score.copy()
    spread[np.array(moved["pair"])] = np.array(moved["score"])
    judged = _judged(decide(judge, spread, stored.answers_of(decided, read), wanted), read)
    judged = judged.set_column(0, "id", _replaced(judged["id"], stand_ins))

    # The judge does not know a row without a label, or one that `dedupe` dropped.
    others = decided.filter(stored.numbered(decided, read)[0] < 0)
    others = others.filter(~pc.field("id").isin(pa.array(stand_ins.values(), pa.string())))
    return pa.concat_tables([judged, _kept_by_a_person(others.filter(others["belongs"]), read)])


def _stand_ins(read: Read) -> dict[str, str]:
    """For the row that `dedupe` let stay, the copy that a person prefers."""
    return {row["id"]: row["copy"] for row in read(tables.PREFERRED, ["id", "copy"]).to_pylist()}


def _copies(dropped: pa.Table, stand_ins: Mapping[str, str]) -> pa.Table:
    """The rows that `dedupe` dropped, where each preferred copy has changed places with its original."""
    ids = _replaced(dropped["id"], {copy: original for original, copy in stand_ins.items()})
    columns = [ids, dropped["reason"], _replaced(dropped["duplicate_of"], stand_ins)]
    return pa.table(columns, tables.DROPPED.columns)


def _replaced(ids: pa.ChunkedArray, by: Mapping[str, str]) -> pa.ChunkedArray:
    old, new = pa.array(by.keys(), pa.string()), pa.array(by.values(), pa.string())
    return pc.coalesce(new.take(pc.index_in(ids, old)), ids)


def _judged(verdicts: Verdicts, read: Read) -> pa.Table:
    order = np.lexsort((verdicts.pairs.label, verdicts.pairs.image))
    outcome = verdicts.outcome[order]
    reasons = pa.array(REASON_OF).take(outcome)
    is_borderline = outcome == Outcome.REVIEW_BORDERLINE
    has_words = np.isin(outcome, _OBJECTED) | is_borderline
    words = read(tables.PAIRS, ["words"])["words"].take(pa.array(order, mask=~has_words))
    words = pc.if_else(is_borderline, pc.binary_join_element_wise("unsure:", words, " "), words)
    columns = {
        "id": read(tables.LOOKS, ["id"])["id"].take(verdicts.pairs.image[order]),
        "label": read(tables.JUDGED_CLASSES, ["name"])["name"].take(verdicts.pairs.label[order]),
        "verdict": pa.array(VERDICT_OF).take(outcome),
        "reason": reasons,
        "score": np.float32(verdicts.score[order]),
        "anchor": verdicts.anchor[order],
        "explanation": pc.coalesce(words, manifest.meanings(reasons)),
    }
    return pa.table(columns, schema=tables.LABELS.schema)


def _kept_by_a_person(pairs: pa.Table, read: Read) -> pa.Table:
    if not len(pairs):
        return tables.LABELS.schema.empty_table()
    web_labels = artifacts.rows_for(pairs["id"], read(tables.ROWS, ["id", "labels"]))["labels"].to_pylist()
    shared = {
        "reason": "corrected",
        "score": 1,
        "anchor": False,
        "explanation": manifest.REASONS["corrected"],
    }
    kept = [
        {**pair, **shared, "verdict": "keep" if pair["label"] in web else "relabel"}
        for pair, web in zip(pairs.to_pylist(), web_labels, strict=True)
    ]
    return pa.Table.from_pylist(kept, tables.LABELS.schema)


STAGE = Stage(
    "verdict",
    _compute,
    settings=[VerdictSettings],
    reads={
        **stored.READS,
        **{
            table: table.columns for table in (tables.DECIDED, tables.PREFERRED, tables.MOVED, tables.DROPPED)
        },
        tables.ROWS: _ROWS,
        tables.CLASSES: ["name", "queries"],
        tables.CANDIDATES: ["id", "labels", "is_mined"],
    },
    outside=lambda job: features.parameters(),
    version=4,
)
