"""Give each image without a label its likeliest class, which the judge then tries like a web label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.classes.specs import ClassSpec
from ..data.errors import CaproError
from ..pipeline import artifacts, tables
from ..pipeline.stage import Context, Counts, Stage
from . import prototypes, sight
from .shared.vectors import groups
from .sight.settings import SightSettings

_CAPTION_SCALE = 20
"""Logits for a cosine of 1 between a caption and a definition."""


def _compute(context: Context) -> Counts:
    images, classes = context.read(tables.DISTINCT), context.read(tables.MEANINGS)
    names, is_usual = classes["name"], np.array(pc.list_value_length(classes["all_but"])) == 0
    is_mined = np.array(pc.list_value_length(images["labels"])) == 0
    row, given = artifacts.flatten(images["labels"])
    label, rows = artifacts.positions(given, names), np.flatnonzero(is_mined)
    if len(rows):
        from .shared.sorting import nearest_classes

        usual, members = (
            np.flatnonzero(is_usual),
            groups(label, len(names)),
        )  # The rest has no look of its own.
        words, texts = _seen(context, images["id"].take(rows)) or _captioned(context, images["id"].take(rows))
        if not (words.any() or len(row)):
            raise CaproError(
                "With no sight, no captions and no labelled rows, nothing can sort the images into classes."
            )
        found = nearest_classes(
            context.vectors(tables.IMAGE_VECTORS, images["id"]),
            rows,
            words,
            texts[usual],
            [row[members[at]] for at in usual],
        )
        row, label = np.concatenate([row, rows]), np.concatenate([label, usual[found]])
    labels = artifacts.nest(row, names.take(label), len(images))
    context.write(tables.CANDIDATES, {"id": images["id"], "labels": labels, "is_mined": is_mined})
    return {"mined": len(rows)}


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
        tables.MEANINGS: ["name", "synset", "definition", "all_but"],
        tables.DISTINCT: ["id", "labels"],
        **sight.READS,
        tables.CAPTION_VECTORS: ["id", "vector"],
        tables.PROTOTYPES: ["role", "vector"],
    },
    outside=sight.model_revision,
)
