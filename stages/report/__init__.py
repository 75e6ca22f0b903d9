"""report.html: what was decided and why, with pictures, in one file that needs no network."""

from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...data.images.locations import LOCATION_COLUMNS
from ...data.privacy import public_ids
from ...pipeline import artifacts, tables
from ...pipeline.display.activity import progress
from ...pipeline.display.pages import write_page
from ...pipeline.display.roots import roots_of
from ...pipeline.files import digest
from ...pipeline.run import REPORT
from ...pipeline.stage import Context, Counts, Job, Stage
from .. import verdict
from ..judge.doubts import DOUBTS
from ..shared import graphs
from ..verdict import keywords, manifest
from ..verdict.classes import UNAUDITED, by_need

_EXAMPLES = 3
_WARNING_STAGES = (
    "fetch",
    "list",
    "ingest",
    "classes",
    "encode-captions",
    "dedupe",
    "match",
    "sight",
    "features",
    "evidence",
    "verdict",
)
_GALLERY, _MOST_PICTURES = 12, 5000
"""Those of a gallery, and of the whole page, at about 4 kB each."""


def _compute(context: Context) -> Counts:
    from .classes import ClassSections, allowances
    from .pictures import thumbnails

    summary = context.read(tables.MANIFEST)
    roots = roots_of(context.job.run)
    ids = pa.table({"id": summary["id"], "public": public_ids(summary["id"], roots)})
    sections = ClassSections(context, roots)
    classes = [
        row | {"number": number} for number, row in enumerate(context.read(tables.CLASS_SUMMARY).to_pylist())
    ]
    for row in classes:
        row |= sections.facts(row["number"])
        row["concerns"] = [DOUBTS[code] for code in row["doubts"]]
    classes = by_need(classes)
    with progress("describing classes", len(classes)) as advance:
        for row, size in zip(classes, allowances(len(classes), _GALLERY, _MOST_PICTURES), strict=True):
            row |= sections.pictures(row["number"], size, whole=size == _GALLERY)
            advance(1)

    verdicts = artifacts.tally(summary["verdict"])
    pictures = thumbnails(context, sections.shown)
    shown = artifacts.rows_for(pa.chunked_array([list(sections.shown)], pa.string()), ids)
    write_page(
        context.out / REPORT,
        Path(__file__).with_name("templates") / "cleaning.html",
        roots,
        total=len(summary),
        verdicts={name: verdicts.get(name, 0) for name in manifest.VERDICTS},
        reasons=_reasons(summary, ids["public"]),
        meanings=manifest.REASONS,
        warnings=_warnings(context.job),
        expected_precision=verdict.classes.expected_precision(classes),
        unaudited=UNAUDITED,
        keywords=keywords.worth_showing(context.read(tables.KEYWORDS)),
        classes=classes,
        pictures=pictures,
        public_ids={row["id"]: row["public"] for row in shown.to_pylist()},
    )
    return {"pictures": len(pictures), "kB": (context.out / REPORT).stat().st_size // 1000}


def _reasons(summary: pa.Table, ids: pa.ChunkedArray) -> list[dict[str, Any]]:
    rows = summary.group_by(["verdict", "reason"]).aggregate([([], "count_all")]).to_pylist()
    for row in rows:
        unscored = pc.and_(pc.equal(summary["reason"], row["reason"]), summary["score"].is_null())
        explanations = summary["explanation"].filter(pc.equal(summary["reason"], row["reason"]))
        row["commonest"] = [
            f"{text} ({count:,})"
            for text, count in islice(artifacts.tally(explanations).items(), _EXAMPLES)
            if text != manifest.REASONS[row["reason"]]
        ]
        row["examples"] = ids.filter(unscored)[:_EXAMPLES].to_pylist()
    return sorted(
        rows, key=lambda row: (manifest.VERDICTS.index(row["verdict"]), -row["count_all"], row["reason"])
    )


def _warnings(job: Job) -> list[str]:
    records = filter(None, (job.run.record(name) for name in _WARNING_STAGES))
    return list(dict.fromkeys(warning for record in records for warning in record.warnings))


STAGE = Stage(
    "report",
    _compute,
    reads={
        tables.ROWS: ["id", "caption", *LOCATION_COLUMNS],
        tables.IMAGE_VECTORS: ["id", "vector"],
        tables.CAPTION_VECTORS: ["id", "vector"],
        **graphs.NEIGHBORS,
        **graphs.RERANKED,
        tables.PROTOTYPES: ["label", "role", "text", "vector"],
        tables.RIVALS: tables.RIVALS.columns,
        tables.MANIFEST: ["id", "verdict", "reason", "score", "explanation"],
        tables.LABELS: tables.LABELS.columns,
        tables.KEYWORDS: tables.KEYWORDS.columns,
        tables.CLASS_SUMMARY: tables.CLASS_SUMMARY.columns,
    },
    outside=lambda job: {"the warnings": digest(_warnings(job))},
    version=4,
)
