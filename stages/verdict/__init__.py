"""A verdict, a reason and a score for every image, from the fitted judge and a person's answers."""

import logging
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.classes.specs import ClassSpec
from ...pipeline import artifacts, tables
from ...pipeline.files import digest_file
from ...pipeline.stage import Context, Counts, Job, Stage
from ..dedupe import poor
from ..evidence import judge_revision, stored
from ..evidence.stored import Read
from ..feedback import resolving
from ..feedback.resolving import Decisions
from ..feedback.store import Store
from ..feedback.upkeep import keep_up
from ..judge.outcomes import REASON_OF, VERDICT_OF, Outcome
from ..judge.settings import VerdictSettings
from ..judge.verdicts import Verdicts, decide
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
    decisions = resolving.resolve(Store(context.job.run).answers(), context.read)
    labels = labels_given(decisions, context.read, wanted)
    summary = manifest.summarise(rows, _copies(context.read(tables.DROPPED), decisions.stand_ins), labels)
    context.write(tables.LABELS, labels)
    context.write(tables.MANIFEST, summary)
    by_class = classes.by_class(
        context.read(tables.JUDGED_CLASSES), _with_mined(rows, context), summary, labels
    )
    context.write(tables.CLASS_SUMMARY, by_class)
    specs = [ClassSpec(**row) for row in context.read(tables.CLASSES).to_pylist()]
    context.write(tables.KEYWORDS, keywords.yields(specs, rows, summary))
    counts = artifacts.tally(summary["verdict"])
    if wanted.precision and "keep" not in counts:
        log.warning(f"No image is sure enough for verdict.precision={wanted.precision}, so none is kept.")
    return counts


def _with_mined(rows: pa.Table, context: Context) -> pa.Table:
    """Each row's `id` and `labels`. A row that was mined counts under the class that it was sorted into."""
    images = context.read(tables.CANDIDATES)
    mined = artifacts.rows_for(rows["id"], images.filter(images["is_mined"]))["labels"]
    return pa.table({"id": rows["id"], "labels": pc.if_else(mined.is_valid(), mined, rows["labels"])})


def labels_given(decisions: Decisions, read: Read, wanted: VerdictSettings) -> pa.Table:
    """labels.parquet as it would be with these decisions. Nothing is written."""
    judge = stored.read_judge(read, with_looks=decisions.feedback.teaches)
    judged = _judged(decide(judge, decisions.feedback, wanted), read)
    judged = judged.set_column(0, "id", _replaced(judged["id"], decisions.stand_ins))
    return pa.concat_tables([judged, _kept_by_a_person(decisions.others, read)])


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


def _answers_digest(job: Job) -> str | None:
    return digest_file(job.run.corrections) if job.run.corrections.exists() else None


def _new_answers(job: Job) -> str | None:
    record = job.run.record(STAGE.name)
    return (
        None if record and record.inputs.get("the answers") == _answers_digest(job) else "the answers changed"
    )


STAGE = Stage(
    "verdict",
    _compute,
    settings=[VerdictSettings],
    reads={
        **stored.READS,
        **resolving.READS,
        tables.ROWS: [*_ROWS, "content"],
        tables.CLASSES: ["name", "queries"],
        tables.CANDIDATES: ["id", "labels", "is_mined"],
    },
    outside=lambda job: {"the answers": _answers_digest(job), **judge_revision()},
    superseded=_new_answers,
    prepare=lambda job: keep_up(job.run),
    version=2,
)
