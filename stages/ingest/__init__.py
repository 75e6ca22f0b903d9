"""Store the user's files as tables: every row, whether its image opens, and the classes."""

import logging
import shutil
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data import listing
from ...data.errors import CaproError
from ...data.settings import DataSettings
from ...pipeline import artifacts, downloads, inputs, tables
from ...pipeline.files import digest_named, stamp
from ...pipeline.stage import Context, Counts, Job, Stage
from .. import encoding, scrape
from ..encode_captions import LANGUAGE
from . import probing, unlabelled

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    job, found, settings = context.job, context.prepared, context.settings(DataSettings)
    scrape.forget(job)
    failures = context.read(tables.FAILURES)
    rows = _labelled(found, found.listing.with_downloads(job.run.downloads, failures).rows, settings)
    validation = listing.SCHEMA.empty_table()
    if found.validation:
        validation = found.validation.with_downloads(job.run.downloads, failures).rows

    files = probing.stamp_files([rows, validation])
    rows, opened = _probed(rows, files, job)
    problems = artifacts.tally(rows["problem"])
    if sum(problems.values()) == len(rows):
        causes = downloads.causes(rows["cause"]) or downloads.causes(rows["problem"])
        raise CaproError(f"{job.inputs.data}: no row can be used: {causes}. Check its images and labels.")

    context.write(tables.ROWS, rows.append_column("own", found.listing.own))
    context.write(tables.VALIDATION_ROWS, _probed(validation, files, job)[0])
    context.write(tables.FILES, files)
    context.write(tables.CLASSES, _classes(found))
    _remove_unused_archives(job, files)
    held = {name: pc.count(rows[name]).as_py() for name in ("file", "image_vector", "text_vector")}
    counts: Counts = {f"{name}s": count for name, count in held.items() if count}
    if troubled := artifacts.tally(rows["cause"]).get(probing.TROUBLE):
        log.warning(f"{troubled:,} images could not be read just now. The next cleaning tries them again.")
        counts["to_try_again"] = troubled
    if found.caption_language:
        counts[LANGUAGE] = found.caption_language
    return {"rows": len(rows), "classes": len(found.classes), "opened": opened, **counts, **problems}


def _labelled(found: scrape.Scrape, rows: pa.Table, settings: DataSettings) -> pa.Table:
    """The rows with their labels as the classes are named, and a problem for those that have none."""
    has_label, has_class = (
        pc.greater(pc.list_value_length(x), 0) for x in (rows["web_labels"], found.labels)
    )
    no_label = pa.scalar(None if settings.unlabelled == "mine" else "no_label", pa.string())
    lack = pc.if_else(has_class, None, pc.if_else(has_label, "unknown_label", no_label))
    is_passed_over = pc.and_(rows["url"].is_valid(), pc.and_not(has_label, has_class))
    return _replace(
        rows,
        problem=pc.if_else(is_passed_over, lack, pc.coalesce(rows["problem"], lack)),
        cause=pc.if_else(is_passed_over, None, rows["cause"]),
        keywords=rows["web_labels"],
        web_labels=found.listing.labels_among(found.classes, keep_unknown=True),
        labels=found.labels,
    )


def _classes(found: scrape.Scrape) -> pa.Table:
    rows = [asdict(spec) | {"multi_label": found.multi_label} for spec in found.classes]
    return pa.Table.from_pylist(rows, tables.CLASSES.schema)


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


def _touched_image(job: Job) -> str | None:
    """Quicker than reading it, and a cleaning opens only that image again."""
    val = job.inputs.val
    is_val_gone = val and not val.exists()
    spared = set(job.run.read(tables.VALIDATION_ROWS, ["file"])["file"].to_pylist() if is_val_gone else ())
    for part in job.run.read_parts(tables.FILES, tables.FILES.columns):
        for file, before in zip(part["file"].to_pylist(), part["stamp"].to_pylist(), strict=True):
            if stamp(file) != before and file not in spared:
                return f"an image changed: {file}"
    return None


def prepare(job: Job) -> scrape.Scrape:
    """Read the user's files, and try some of their images."""
    is_new, found = "scrape" not in job.memo, scrape.read(job)
    limit = job.settings(DataSettings).max_failures
    if is_new:
        probing.stop_if_most_fail(found.listing.rows, limit, job.inputs.data)
    if is_new and found.validation and job.inputs.val:
        probing.stop_if_most_fail(found.validation.rows, limit, job.inputs.val)
    return found


STAGE = Stage(
    "ingest",
    _compute,
    settings=[DataSettings],
    reads={tables.FAILURES: ["url", "cause"]},
    outside=scrape.fingerprints,
    outdated=lambda job: encoding.unfinished(job, "ingest") or unlabelled.waiting(job) or _touched_image(job),
    superseded=lambda job: unlabelled.waiting(job) or inputs.why_changed(job.run),
    prepare=prepare,
    version=7,
    effort=3,
)
