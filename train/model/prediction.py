"""Labelling new images, and measuring a model on labelled ones."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.errors import CaproError
from ...data.listing.multi_label import has_several_labels
from ...pipeline import artifacts, matrices
from ...pipeline.runtime import RuntimeSettings
from . import metrics
from .classifier import SCHEMA, Classifier
from .heldout import HeldOut

_GROUP_SCORES = 2**23


def predict(model: Classifier, data: HeldOut, runtime: RuntimeSettings) -> Iterator[pa.Table]:
    ids = data.listing.rows["id"]
    model.to(runtime.own_device())
    for vectors, problems in data.vectors(model.backbone, model.card.width, runtime):
        yield model.table(ids[: len(problems)], vectors, problems)
        ids = ids[len(problems) :]


def write(path: Path, model: Classifier, data: HeldOut, runtime: RuntimeSettings) -> None:
    group = min(artifacts.ROW_GROUP, _GROUP_SCORES // len(model.classes))
    artifacts.write_parts(path, SCHEMA, predict(model, data, runtime), group)


def check_destination(path: Path) -> None:
    """Only earlier predictions are written over."""
    if path.suffix != ".parquet":
        raise CaproError(f"{path}: predictions are written as Parquet. Give a name that ends in .parquet.")
    try:
        free = not path.exists() or pq.read_schema(path).names == SCHEMA.names
    except (pa.ArrowException, OSError):
        free = False
    if not free:
        raise CaproError(f"{path} exists and holds something other than predictions. Give another name.")


def evaluate(model: Classifier, data: HeldOut, runtime: RuntimeSettings) -> dict[str, float]:
    """Images that cannot be read are counted, and left out. Accuracy is on those that are `in_a_class`."""
    truth, readable = data.truth(model.card.classes), []
    model.to(runtime.own_device())

    def shards() -> Iterator[np.ndarray]:
        for vectors, problems in data.vectors(model.backbone, model.card.width, runtime):
            readable.append(np.array([problem is None for problem in problems]))
            yield vectors

    vectors = matrices.stacked(shards(), truth.shape[0], Path(tempfile.gettempdir()))
    read = np.flatnonzero(np.concatenate(readable))
    predictions = metrics.Predictions(truth[read], lambda rows: model.decide(vectors[read[rows]]))
    found = metrics.measure(predictions, model.card.multi_label or has_several_labels(truth.sum(axis=1)))
    in_a_class = int((truth[read].sum(axis=1) > 0).sum())
    counts = {"images": len(read), "unreadable": len(vectors) - len(read), "in_a_class": in_a_class}
    return counts | found
