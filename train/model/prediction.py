"""Labelling new images, and measuring a model on labelled ones."""

import json
import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from ...data.errors import CaproError
from ...data.listing.multi_label import has_several_labels
from ...data.spreadsheets import write_csv
from ...pipeline import artifacts, matrices
from ...pipeline.files import atomic
from ...pipeline.runtime import RuntimeSettings
from . import metrics, report
from .classifier import SCHEMA, Classifier
from .folder import ModelFolder
from .gallery import Gallery
from .heldout import HeldOut
from .seen import Seen

ANSWER_COLUMNS = ["id", "labels", "known", "problem"]
_GROUP_SCORES = 2**23

log = logging.getLogger(__name__)


def predict(
    model: Classifier, data: HeldOut, runtime: RuntimeSettings, gallery_file: Path | None = None
) -> Iterator[pa.Table]:
    ids, gallery = (
        data.listing.rows["id"],
        gallery_file and Gallery(gallery_file, model.classes, data.listing.rows),
    )
    model.to(runtime.own_device())
    for vectors, problems in data.vectors(model.backbone, model.card.width, runtime):
        part, ids = model.table(ids[: len(problems)], vectors, problems), ids[len(problems) :]
        if gallery:
            gallery.add(part)
        yield part
    if gallery:
        gallery.write()


def write(path: Path, parts: Iterable[pa.Table], classes: list[str]) -> pa.Table:
    """Stream the predictions into a file, and return them without their scores."""
    answers = []

    def noted() -> Iterator[pa.Table]:
        for part in parts:
            answers.append(part.select(ANSWER_COLUMNS))
            yield part

    if _is_csv(path):
        header = [f"{name} (score)" if name.lower() in ANSWER_COLUMNS else name for name in classes]
        with atomic(path) as partial:
            write_csv(
                partial, ANSWER_COLUMNS + header, (_line(row) for part in noted() for row in part.to_pylist())
            )
    else:
        schema = SCHEMA.with_metadata({"classes": json.dumps(classes)})
        artifacts.write_parts(path, schema, noted(), min(artifacts.ROW_GROUP, _GROUP_SCORES // len(classes)))
    return pa.concat_tables(answers)


def check_destination(path: Path) -> None:
    """Only earlier predictions are written over."""
    if path.suffix != ".parquet" and not _is_csv(path):
        raise CaproError(f"{path}: give the predictions a name that ends in .csv or .parquet.")
    if path.exists() and not _holds_predictions(path):
        raise CaproError(f"{path} exists and holds something other than predictions. Give another name.")


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _line(row: dict) -> list[object]:
    scores = (round(score, 6) for score in row["scores"])
    return [row["id"], "|".join(row["labels"]), round(row["known"], 6), row["problem"] or "", *scores]


def _holds_predictions(path: Path) -> bool:
    """A CSV file that a spreadsheet has saved since may hold a person's notes, and does not count."""
    try:
        if not _is_csv(path):
            return bool(pq.read_schema(path).names == SCHEMA.names)
        with path.open("rb") as file:
            return file.readline().startswith(b'"id","labels","known","problem","')
    except (pa.ArrowException, OSError):
        return False


class Evaluation(NamedTuple):
    figures: dict[str, float]
    predictions: metrics.Predictions
    seen: list[str]
    """The ids of the images that the model learned from."""


def evaluate(
    folder: ModelFolder, model: Classifier, data: HeldOut, runtime: RuntimeSettings, include_seen: bool
) -> Evaluation:
    """Unreadable images, and those that it learned from, are counted and left out."""
    truth, readable = data.truth(model.card.classes), []
    is_seen = _seen(folder, data, truth, include_seen)
    model.to(runtime.own_device())

    def shards() -> Iterator[np.ndarray]:
        for vectors, problems in data.vectors(model.backbone, model.card.width, runtime):
            readable.append(np.array([problem is None for problem in problems]))
            yield vectors

    vectors = matrices.stacked(shards(), truth.shape[0], Path(tempfile.gettempdir()))
    is_read = np.concatenate(readable)
    rows = np.flatnonzero(is_read if include_seen or is_seen is None else is_read & ~is_seen)
    predictions = metrics.Predictions(truth[rows], lambda at: model.decide(vectors[rows[at]]))
    found = metrics.summary(predictions, model.card.multi_label or has_several_labels(truth.sum(axis=1)))
    if found and not include_seen:
        images = data.listing.rows.take(rows)
        report.add_evaluation(
            folder, model.card, report.Measurement("evaluation", images, predictions, found)
        )
    counts = {
        "images": len(rows),
        "unreadable": int((~is_read).sum()),
        "in_a_class": int((truth[rows].sum(axis=1) > 0).sum()),
    }
    if is_seen is None:
        return Evaluation(counts | found, predictions, [])
    seen = data.listing.rows["id"].filter(is_seen).to_pylist()
    return Evaluation(counts | {"seen_in_training": len(seen)} | found, predictions, seen)


def _seen(
    folder: ModelFolder, data: HeldOut, truth: sparse.csr_array, include_seen: bool
) -> np.ndarray | None:
    try:
        seen = Seen(artifacts.read_table(folder.fingerprints))
    except (OSError, pa.ArrowException):
        log.warning("This model has no fingerprints of its training images, so the figures may count those.")
        return None
    return seen.among(data.listing.rows) if include_seen else data.seen_in_training(seen, truth)
