"""A run's images and labels, as the trainer needs them."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.classes.specs import ClassSpec
from ..data.errors import CaproError, some
from ..data.images.locations import LOCATION_COLUMNS
from ..pipeline import artifacts
from ..pipeline.run import Run
from .labels import ANCHOR, MASKED, PRESENT, Labels
from .settings import TrainSettings
from .sources import files_read

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    ids: pa.ChunkedArray
    locations: pa.Table
    classes: list[ClassSpec]
    labels: Labels
    absent_anchors: tuple[np.ndarray, np.ndarray]
    """For multi-label data, the (image, class) pairs from which the absent prototypes start."""


def read_training_set(run: Run, settings: TrainSettings) -> TrainingSet:
    tables = {
        name: artifacts.read_table(path, columns)
        for name, (path, columns) in files_read(run, settings).items()
    }
    names, multi_label = tables["classes"]["name"], tables["classes"]["multi_label"][0].as_py()
    ids, codes = tables["images"]["id"], None
    if settings.use_verdicts:
        pairs = tables["labels"].filter(pc.not_equal(tables["labels"]["verdict"], "drop"))
        ids = pa.chunked_array([pc.unique(pa.chunked_array(ids.chunks + pairs["id"].chunks, pa.string()))])
        codes = np.select(
            [np.array(pc.equal(pairs["verdict"], "review")), np.array(pairs["anchor"])],
            [MASKED, ANCHOR],
            PRESENT,
        )
    else:
        pairs = _web_labels(tables["images"], tables["rows"])
    if "vectors" in tables:
        ids = ids.filter(pc.is_in(ids, value_set=tables["vectors"]["id"]))

    numbered = partial(artifacts.pair_positions, ids=ids, names=names)
    image, label = numbered(pairs)
    if codes is None:
        codes = np.full(len(pairs), PRESENT)
        if "matches" in tables:
            their_image, their_label = numbered(tables["matches"].filter(tables["matches"]["anchor"]))
            codes[np.isin(image * len(names) + label, their_image * len(names) + their_label)] = ANCHOR
    found = image >= 0
    labels = Labels.of_pairs(image[found], label[found], codes[found], (len(ids), len(names)), multi_label)
    if not labels.takes_part.any():
        raise CaproError(
            f"{run.path}: no image was kept, so there is nothing to train on. See its report.html."
        )
    if empty := [
        names[int(place)].as_py() for place in np.setdiff1d(np.arange(len(names)), labels.pairs()[1])
    ]:
        log.warning(f"Training goes on without the classes that kept no image: {some(empty)}.")
    worst = numbered(tables["absent"]) if "absent" in tables else (np.empty(0, int), np.empty(0, int))
    return TrainingSet(
        ids,
        artifacts.rows_for(ids, tables["rows"]).select(LOCATION_COLUMNS).combine_chunks(),
        _classes(run),
        labels,
        (worst[0][worst[0] >= 0], worst[1][worst[0] >= 0]),
    )


def _classes(run: Run) -> list[ClassSpec]:
    """With their queries, which a test set may use as labels. A run of format 1 may have none."""
    rows = artifacts.read_table(run.table("ingest/classes")).to_pylist()
    return [ClassSpec(row["name"], row["synset"], queries=tuple(row.get("queries", ()))) for row in rows]


def _web_labels(images: pa.Table, rows: pa.Table) -> pa.Table:
    row, label = artifacts.flatten(artifacts.rows_for(images["id"], rows.select(["id", "labels"]))["labels"])
    return pa.table({"id": images["id"].take(row), "label": label})
