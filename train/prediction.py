"""Labelling new images, and measuring a model on labelled ones."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from ..data.errors import CaproError
from ..pipeline import artifacts
from ..pipeline.runtime import RuntimeSettings, pick_device
from . import metrics
from .classifier import Classifier, Prediction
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


def _predictions(
    model: Classifier, data: HeldOut, runtime: RuntimeSettings
) -> Iterator[tuple[Prediction, list[str | None]]]:
    device = pick_device(runtime.device)
    model.to(device)
    for vectors, problems in data.vectors(model.backbone, model.card.width, runtime):
        found = model.decide(model.heads.standardise(torch.from_numpy(vectors).to(device)))
        failed = np.array([problem is not None for problem in problems])
        found.scores[failed], found.known[failed], found.chosen[failed] = 0, -1, False
        yield found, problems


def predict(model: Classifier, data: HeldOut, runtime: RuntimeSettings) -> Iterator[pa.Table]:
    ids, names = data.listing.rows["id"], pa.array(model.classes)
    for found, problems in _predictions(model, data, runtime):
        count, (rows, classes) = len(problems), np.nonzero(found.chosen)
        labels = artifacts.nest(rows, names.take(classes), count)
        yield pa.table(
            [ids[:count], labels, artifacts.to_lists(found.scores), found.known, problems], schema=SCHEMA
        )
        ids = ids[count:]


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


def joined(parts: Iterable[Prediction]) -> Prediction:
    return Prediction(*map(np.concatenate, zip(*parts, strict=True)))


def evaluate(model: Classifier, data: HeldOut, runtime: RuntimeSettings) -> dict[str, float]:
    """Images that cannot be read are counted, and left out of the metrics."""
    truth = data.truth(model.card.classes)
    parts, problems = zip(*_predictions(model, data, runtime), strict=True)
    read = np.array([problem is None for shard in problems for problem in shard])
    scores, known, chosen = (array[read] for array in joined(parts))
    multi_label = model.card.multi_label or truth.sum(axis=1).max() > 1
    found = metrics.measure(truth[read], scores, known, chosen, multi_label)
    return {"images": int(read.sum()), "unreadable": int((~read).sum()), **found}
