"""Read the user's files: every row, whether its image opens, and the classes."""

import logging
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data import definitions, listing
from ..data.captions import plain_text
from ..data.classes import ClassSettings, ClassSpec, label_key, read_classes
from ..data.errors import CaproError, did_you_mean, some
from ..data.listing import Listing, read_listing
from ..data.readers import Source
from ..data.settings import DataSettings
from ..data.walking import walk
from ..data.wordnet import Sense
from ..pipeline import artifacts
from ..pipeline.artifacts import STRINGS
from ..pipeline.files import digest_file, digest_lines, stamp
from ..pipeline.stage import Context, Counts, Job, Stage
from . import probing
from .encode_captions import CaptionSettings, text_encoder
from .numerics.vectors import evenly

ROWS = pa.schema([*listing.SCHEMA, ("labels", STRINGS), *probing.FIELDS[1:]])
CLASSES = pa.schema(
    [
        ("name", pa.string()),
        ("synset", pa.string()),
        ("definition", pa.string()),
        ("unlike", STRINGS),
        ("multi_label", pa.bool_()),
    ]
)

UNLABELLED = ("no_label", "unknown_label")
MOST_UNLABELLED = 10_000
_READ_WHOLE_BELOW = 64 * 2**20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scrape:
    rows: pa.Table
    validation: pa.Table
    classes: list[ClassSpec]
    multi_label: bool


def _prepare(job: Job) -> Scrape:
    inputs, settings = job.inputs, job.settings(DataSettings)
    listed = read_classes(inputs.classes, settings.encoding) if inputs.classes else None
    found = read_listing(Source(inputs.data, settings))
    if not found.labels():
        raise CaproError(f"{inputs.data}: no image has a label. Add a 'label' column, or class folders.")
    if found.brings("text_vector") and "model" not in job.settings(CaptionSettings).model_fields_set:
        raise CaproError(
            f"{inputs.data} brings a text_embedding, and the definitions must be encoded alike.\n"
            "Name the model that made it: --set captions.model=NAME."
        )
    origin = str(inputs.classes or inputs.data)
    specs = [job.settings(ClassSettings).applied_to(spec) for spec in listed or found.classes()]
    classes = definitions.resolve(specs, origin, partial(_order_senses, job, found))
    rows = _with_labels(found, classes, inputs.data)
    probing.stop_if_most_fail(rows, settings.max_failures, inputs.data)

    validation = listing.SCHEMA.empty_table()
    if inputs.val:
        validation = read_listing(Source(inputs.val, settings.for_held_out(), held_out=True)).rows
        probing.stop_if_most_fail(validation, settings.max_failures, inputs.val)
    multi_label = settings.multi_label
    if multi_label is None:
        multi_label = pc.max(pc.list_value_length(rows["labels"])).as_py() > 1
    return Scrape(rows, validation, classes, multi_label)


def _order_senses(job: Job, found: Listing, name: str, senses: list[Sense]) -> list[Sense]:
    """By how many of a sample of the class's captions each sense fits best."""
    rows, labels = artifacts.flatten(found.rows["web_labels"])
    spellings = pa.array(
        [label for label in found.labels() if label_key(label) == label_key(name)], pa.string()
    )
    captions = found.rows["caption"].cast(pa.large_string())
    captions = captions.take(rows[np.array(pc.is_in(labels, spellings))]).drop_null()
    texts = [text for text in map(plain_text, captions.take(evenly(len(captions), 200)).to_pylist()) if text]
    if not texts:
        return senses
    encoder = text_encoder(job)
    # Every sense shares the name, so only the definitions can tell them apart.
    fit = encoder.encode(texts) @ encoder.encode([f"{name}: {sense.definition}" for sense in senses]).T
    return [
        senses[place] for place in np.argsort(-np.maximum(fit - np.median(fit), 0).mean(0), kind="stable")
    ]


def _with_labels(found: Listing, classes: list[ClassSpec], data: Path) -> pa.Table:
    """The rows with their labels as the classes are named, and a problem for those that have none."""
    names, written = [spec.name for spec in classes], found.labels()
    known = found.class_names(classes)
    if unknown := [label for label in written if label not in known]:
        cause = f"{some(unknown)}.{did_you_mean(unknown[0], names)}"
        if not known:
            raise CaproError(f"{data}: none of the labels is in the classes table: {cause}")
        log.warning(f"Labels that are not in the classes table are dropped: {cause}")
    rows, labels = found.rows, found.labels_among(classes)
    unlabelled = pc.if_else(
        pc.equal(pc.list_value_length(rows["web_labels"]), 0), "no_label", "unknown_label"
    )
    problem = pc.coalesce(
        rows["problem"], pc.if_else(pc.equal(pc.list_value_length(labels), 0), unlabelled, None)
    )
    rows = _replace(rows, problem=problem, web_labels=found.labels_among(classes, keep_unknown=True))
    return rows.append_column("labels", labels)


def _compute(context: Context) -> Counts:
    job, scrape = context.job, context.prepared
    files = probing.stamp_files([scrape.rows, scrape.validation])
    rows, opened = _probed(scrape.rows, files, job)
    validation, _ = _probed(scrape.validation, files, job)
    problems = artifacts.tally(rows["problem"])
    if sum(problems.values()) == len(rows):
        raise CaproError(f"{job.inputs.data}: no row can be used: {problems}. Check its images and labels.")
    context.write("rows", ROWS, rows)
    context.write("validation", ROWS.remove(ROWS.get_field_index("labels")), validation)
    context.write("files", probing.FILES, files)
    classes = [asdict(spec) | {"multi_label": scrape.multi_label} for spec in scrape.classes]
    context.write("classes", CLASSES, pa.Table.from_pylist(classes, CLASSES))
    held = {name: pc.count(rows[name]).as_py() for name in ("file", "image_vector", "text_vector")}
    counts = {f"{name}s": count for name, count in held.items() if count}
    return {"rows": len(rows), "classes": len(classes), "opened": opened, **counts, **problems}


def _probed(rows: pa.Table, files: pa.Table, job: Job) -> tuple[pa.Table, int]:
    """Rows that lack only a known label are opened too, if they are few, so that a person can label them."""
    unlabelled = pc.is_in(rows["problem"], pa.array(UNLABELLED))
    wanted = pc.or_(
        rows["problem"].is_null(),
        pc.and_(unlabelled, pc.sum(unlabelled, min_count=0).as_py() <= MOST_UNLABELLED),
    )
    probes, opened = probing.probe(rows, wanted, files, job.run.cache("ingest"), job.runtime)
    problem = pc.coalesce(rows["problem"], probes["problem"])
    readable = pc.and_(wanted, probes["problem"].is_null())
    content = pc.if_else(readable, pc.coalesce(probes["content"], rows["image_vector"]), None)
    columns = dict(zip(probes.column_names, probes.columns, strict=True))
    return _replace(rows, **columns | {"problem": problem, "content": content}), opened


def _replace(table: pa.Table, **columns: pa.ChunkedArray) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _fingerprint(path: Path | None) -> str | None:
    if path is None:
        return None
    if not path.exists():
        raise CaproError(f"{path} does not exist. Check the path.")
    if path.is_file() and path.stat().st_size < _READ_WHOLE_BELOW:
        return digest_lines([str(path), digest_file(path)])
    return digest_lines(f"{file} {stamp(file)}" for file in walk(path))


def _outside(job: Job) -> dict[str, Any]:
    inputs = job.inputs
    return {
        "the data": _fingerprint(inputs.data),
        "the classes table": _fingerprint(inputs.classes),
        "the validation set": _fingerprint(inputs.val),
    }


def _changed_images(job: Job) -> str | None:
    for part in artifacts.read_parts(job.run.table("ingest/files"), probing.FILES.names):
        for file, before in zip(part["file"].to_pylist(), part["stamp"].to_pylist(), strict=True):
            if stamp(file) != before:
                return f"an image changed: {file}"
    return None


STAGE = Stage(
    "ingest",
    _compute,
    settings=[DataSettings, ClassSettings],
    outside=_outside,
    outdated=_changed_images,
    prepare=_prepare,
    version=2,
)
