"""Labelling new images, and measuring a model on labelled ones."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.errors import CaproError
from ..pipeline import artifacts, matrices
from ..pipeline.runtime import RuntimeSettings, pick_device
from . import metrics
from .classifier import Classifier
from .heldout import HeldOut

SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("labels", artifacts.STRINGS),
        ("scores", artifacts.FLOATS),
        ("known", pa.float32()),
        ("problem", pa.string()),
    ]
)
_GROUP_SCORES = 2**23


def predict(model: Classifier, data: HeldOut, runtime: RuntimeSettings) -> Iterator[pa.Table]:
    ids, names = data.listing.rows["id"], pa.array(model.classes)
    model.to(pick_device(runtime.device))
    for vectors, problems in data.vectors(model.backbone, model.card.width, runtime):
        found, failed = model.decide(vectors), np.array([problem is not None for problem in problems])
        found.scores[failed], found.known[failed], found.chosen[failed] = 0, -1, False
        count, (rows, classes) = len(problems), np.nonzero(found.chosen)
        labels = artifacts.nest(rows, names.take(classes), count)
        yield pa.table(
            [ids[:count], labels, artifacts.to_lists(found.scores), found.known, problems], schema=SCHEMA
        )
        ids = ids[count:]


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
    """Images that cannot be read are counted, and left out of the metrics."""
    truth, readable = data.truth(model.card.classes), []
    model.to(pick_device(runtime.device))

    def shards() -> Iterator[np.ndarray]:
        for vectors, problems in data.vectors(model.backbone, model.card.width, runtime):
            readable.append(np.array([problem is None for problem in problems]))
            yield vectors

    vectors = matrices.stacked(shards(), truth.shape[0], Path(tempfile.gettempdir()))
    read = np.flatnonzero(np.concatenate(readable))
    answers = metrics.Answers(truth[read], lambda rows: model.decide(vectors[read[rows]]))
    found = metrics.measure(answers, model.card.multi_label or truth.sum(axis=1).max() > 1)
    return {"images": len(read), "unreadable": len(vectors) - len(read), **found}
