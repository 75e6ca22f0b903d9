"""Open each listed image once, and store every row with what that showed."""

import logging
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data import listing
from ...data.errors import CaproError
from ...data.settings import DataSettings
from ...pipeline import artifacts, downloads, inputs, tables
from ...pipeline.files import digest_named
from ...pipeline.stage import Context, Counts, Job, Stage
from ..shared import encoding
from . import probing, unlabelled

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    job, failures, classes = context.job, context.read(tables.FAILURES), context.read(tables.LISTED_CLASSES)
    rows, validation = (
        listing.with_downloads(context.read(table), job.run.downloads, failures)
        for table in (tables.LISTED, tables.LISTED_VALIDATION)
    )
    rows = _with_label_problems(rows, context.settings(DataSettings))

    files = probing.stamp_files([rows, validation])
    rows, opened = _probed(rows, files, job)
    problems = artifacts.tally(rows["problem"])
    if sum(problems.values()) == len(rows):
        causes = downloads.causes(rows["cause"]) or downloads.causes(rows["problem"])
        raise CaproError(f"{job.inputs.data}: no row can be used: {causes}. Check its images and labels.")

    job.check_classes(job, classes, rows)
    context.write(tables.ROWS, rows)
    context.write(tables.VALIDATION_ROWS, _probed(validation, files, job)[0])
    context.write(tables.FILES, files)
    context.write(tables.CLASSES, classes)
    _remove_unused_archives(job, files)
    held = {name: pc.count(rows[name]).as_py() for name in ("file", "image_vector", "text_vector")}
    counts: Counts = {f"{name}s": count for name, count in held.items() if count}
    if troubled := artifacts.tally(rows["cause"]).get(probing.TROUBLE):
        log.warning(f"{troubled:,} images could not be read just now. The next cleaning tries them again.")
        counts["to_try_again"] = troubled
    return {"rows": len(rows), "classes": len(classes), "opened": opened, **counts, **problems}


def _with_label_problems(rows: pa.Table, settings: DataSettings) -> pa.Table:
    has_label, has_class = (pc.greater(pc.list_value_length(rows[x]), 0) for x in ("keywords", "labels"))
    no_label = pa.scalar(None if settings.unlabelled == "mine" else "no_label", pa.string())
    lack = pc.if_else(has_class, None, pc.if_else(has_label, "unknown_label", no_label))
    is_passed_over = pc.and_(rows["url"].is_valid(), pc.and_not(has_label, has_class))
    return _replace(
        rows,
        problem=pc.if_else(is_passed_over, lack, pc.coalesce(rows["problem"], lack)),
        cause=pc.if_else(is_passed_over, None, rows["cause"]),
    )


def _probed(rows: pa.Table, files: pa.Table, job: Job) -> tuple[pa.Table, int]:
    def probed(wanted: np.ndarray) -> tuple[pa.Table, int]:
        probes, opened = probing.probe(rows, pa.array(wanted), files, job.run.cache("ingest"), job.runtime)
        readable = pc.and_(wanted, probes["problem"].is_null())
        failure = pc.if_else(unlabelled.is_unlabelled(rows), probes["problem"], None)
        columns = dict(zip(probes.column_names, probes.columns, strict=True)) | {
            "problem": pc.coalesce(rows["problem"], probes["problem"]),
            "content": pc.if_else(readable, pc.coalesce(probes["content"], rows["image_vector"]), None),
            "cause": pc.coalesce(rows["cause"], probes["cause"], failure),
        }
        return _replace(rows, **columns), opened

    usable, answered = np.array(rows["problem"].is_null(), bool), job.answered()
    wanted = usable | unlabelled.to_open(rows, answered)
    found, opened = probed(wanted)
    if len(lost := unlabelled.lost_pictures(found, answered)):
        searched, more = probed(usable | unlabelled.is_unlabelled(rows))
        return probed(wanted | (artifacts.positions(searched["content"], lost) >= 0))[0], opened + more
    return found, opened


def _replace(table: pa.Table, **columns: pa.ChunkedArray) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _remove_unused_archives(job: Job, files: pa.Table) -> None:
    in_use = [str(place) for place in job.inputs.by_name().values() if place]
    for folder in digest_named(job.run.unpacked):
        holds_an_image = pc.any(pc.starts_with(files["file"], str(folder)), min_count=0).as_py()
        if not holds_an_image and not any(place.startswith(str(folder)) for place in in_use):
            shutil.rmtree(folder)


STAGE = Stage(
    "ingest",
    _compute,
    settings=[DataSettings],
    reads={
        tables.LISTED: [*tables.LISTED.columns, "own"],
        tables.LISTED_VALIDATION: tables.LISTED_VALIDATION.columns,
        tables.LISTED_CLASSES: tables.LISTED_CLASSES.columns,
        tables.FAILURES: ["url", "cause"],
    },
    # `list` also runs when an image was touched, and then writes the same tables.
    outside=lambda job: {"the listing": (listed := job.run.record("list")) and listed.finished},
    outdated=lambda job: encoding.unfinished(job, "ingest") or unlabelled.waiting(job),
    superseded=lambda job: unlabelled.waiting(job) or inputs.why_changed(job.run),
    version=8,
)
