"""Give each image without a label, or of a class that was split, its likeliest class to be judged."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.classes.specs import ClassSpec, parts_of_splits
from ..data.errors import CaproError
from ..pipeline import artifacts, tables
from ..pipeline.stage import Context, Counts, Stage
from . import prototypes, sight
from .classes import specs_of
from .shared.vectors import groups
from .sight.settings import SightSettings

_CAPTION_SCALE = 20
"""Logits for a cosine of 1 between a caption and a definition."""


def _compute(context: Context) -> Counts:
    images, classes = context.read(tables.DISTINCT), context.read(tables.MEANINGS)
    names, is_mined = classes["name"], np.array(pc.list_value_length(images["labels"])) == 0
    row, given = artifacts.flatten(images["labels"])
    label = artifacts.positions(given, names)
    for parts in sorted(set(map(tuple, parts_of_splits(specs_of(classes)).values()))):
        among = artifacts.positions(pa.array(parts), names)
        is_shared = np.isin(label, among)
        is_shared &= np.bincount(row[is_shared], minlength=len(images))[row] == len(among)
        row, label = _sorted(context, np.unique(row[is_shared]), among, row[~is_shared], label[~is_shared])
    usual = np.flatnonzero(np.array(pc.list_value_length(classes["all_but"])) == 0)  # The rest has no look.
    row, label = _sorted(context, np.flatnonzero(is_mined), usual, row, label)
    labels = artifacts.nest(row, names.take(label), len(images))
    context.write(tables.CANDIDATES, {"id": images["id"], "labels": labels, "is_mined": is_mined})
    return {"mined": int(is_mined.sum())}


def _sorted(
    context: Context, rows: np.ndarray, among: np.ndarray, row: np.ndarray, label: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of `row` and `label`, and each of `rows` under the likeliest `among` these classes."""
    if not len(rows):
        return row, label
    from .shared.sorting import nearest_classes

    ids, members = context.read(tables.DISTINCT, ["id"])["id"], groups(label, among.max() + 2)
    examples = [row[members[at]] for at in among]
    words, texts = _seen(context, ids.take(rows)) or _captioned(context, ids.take(rows))
    if not (words.any() or any(map(len, examples))):
        raise CaproError(
            "With no sight, no captions and no labelled rows, nothing can sort the images into classes."
        )
    found = nearest_classes(context.vectors(tables.IMAGE_VECTORS, ids), rows, words, texts[among], examples)
    return np.append(row, rows), np.append(label, among[found])


def _seen(context: Context, ids: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray] | None:
    """The image-text model's vectors of the images, and of the classes."""
    from .judge.prompts import Wording, class_vectors

    if not (table := sight.table_of_vectors(context.job.run)):
        return None
    wordings = [Wording.of(ClassSpec.of_row(row)) for row in context.read(tables.MEANINGS).to_pylist()]
    return context.vectors(table, ids), class_vectors(wordings, sight.viewer_of(context).texts)


def _captioned(context: Context, ids: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    texts = _CAPTION_SCALE * prototypes.definition_vectors(context.read(tables.PROTOTYPES))
    words = context.vectors(tables.CAPTION_VECTORS, ids)
    return words, texts[:, : words.shape[1]]


STAGE = Stage(
    "mine",
    _compute,
    settings=[SightSettings],
    reads={
        tables.MEANINGS: ["name", "synset", "definition", "all_but", "queries"],
        tables.DISTINCT: ["id", "labels"],
        **sight.READS,
        tables.CAPTION_VECTORS: ["id", "vector"],
        tables.PROTOTYPES: ["role", "vector"],
    },
    outside=sight.model_revision,
)
