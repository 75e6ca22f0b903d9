"""Give each image without a label its likeliest class, which the judge then tries like a web label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.classes.specs import ClassSpec
from ..data.errors import CaproError
from ..data.images.locations import LOCATION_COLUMNS
from ..pipeline import artifacts, matrices, tables
from ..pipeline.stage import Context, Counts, Stage
from . import prototypes, sight
from .numerics.vectors import blocks, groups
from .sight.settings import SightSettings

_CAPTION_SCALE = 20
"""Logits for a cosine of 1 between a caption and a definition."""


def _compute(context: Context) -> Counts:
    images, names = context.read(tables.DISTINCT), context.read(tables.MEANINGS, ["name"])["name"]
    is_mined = np.array(pc.list_value_length(images["labels"])) == 0
    row, given = artifacts.flatten(images["labels"])
    label, rows = artifacts.positions(given, names), np.flatnonzero(is_mined)
    if len(rows):
        from .numerics.sorting import nearest_classes

        examples = [row[members] for members in groups(label, len(names))]
        words, texts = _seen(context, images["id"].take(rows)) or _captioned(context, images["id"].take(rows))
        if not (words.any() or len(row)):
            raise CaproError(
                "With no sight, no captions and no labelled rows, nothing can sort the images into classes."
            )
        found = nearest_classes(
            context.vectors(tables.IMAGE_VECTORS, images["id"]), rows, words, texts, examples
        )
        row, label = np.concatenate([row, rows]), np.concatenate([label, found])
    labels = artifacts.nest(row, names.take(label), len(images))
    context.write(tables.CANDIDATES, {"id": images["id"], "labels": labels, "is_mined": is_mined})
    return {"mined": len(rows)}


def _seen(context: Context, ids: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray] | None:
    """The image-text model's vectors of as many images as it can afford, and of the classes."""
    from .judge.subjects import class_vectors, subjects_of

    settings, rows = context.settings(SightSettings), artifacts.rows_for(ids, context.read(tables.ROWS))
    if not settings.is_on or rows["file"].null_count == len(rows):
        return None
    viewer = sight.viewer_of(context)
    specs = [ClassSpec(**row) for row in context.read(tables.MEANINGS).to_pylist()]
    texts = class_vectors(subjects_of(specs, viewer.texts), viewer.texts)
    chosen = np.sort(np.array(pc.sort_indices(rows["content"]))[: settings.budget(len(rows))])
    zeros = (np.zeros((block.stop - block.start, texts.shape[1])) for block in blocks(len(rows)))
    words = matrices.stacked(zeros, len(rows), context.out)
    words[chosen] = viewer.images(rows.take(chosen))
    return words, texts


def _captioned(context: Context, ids: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    texts = _CAPTION_SCALE * prototypes.definition_vectors(context.read(tables.PROTOTYPES))
    words = context.vectors(tables.CAPTION_VECTORS, ids)
    return words, texts[:, : words.shape[1]]


STAGE = Stage(
    "mine",
    _compute,
    settings=[SightSettings],
    reads={
        tables.ROWS: ["id", "content", *LOCATION_COLUMNS],
        tables.MEANINGS: ["name", "synset", "definition"],
        tables.DISTINCT: ["id", "labels"],
        tables.IMAGE_VECTORS: ["id", "vector"],
        tables.CAPTION_VECTORS: ["id", "vector"],
        tables.PROTOTYPES: ["role", "vector"],
    },
    outside=sight.model_revision,
)
