"""What the report shows of the captions' part in a verdict."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.privacy import public
from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import prototypes
from ..shared import graphs
from ..shared.vectors import unit

_NEIGHBORS = 3
_CAPTION, _NEIGHBOR_CAPTION = 400, 100
_GRAPHS: dict[str, graphs.GraphName] = {
    "Own caption only": "none",
    "Plain k-NN": "knn",
    "Reranked": "reranked",
}


class CaptionSupport:
    """An image is its place among `ids`, and a class its place in the classes table."""

    def __init__(self, context: Context, ids: pa.Array, roots: Sequence[Path]) -> None:
        self.roots = roots
        self.texts = artifacts.texts_for(ids, context.read(tables.ROWS, ["id", "caption"]), "caption")
        self.vectors = context.vectors(tables.CAPTION_VECTORS, ids)
        self.definitions = prototypes.definition_vectors(context.read(tables.PROTOTYPES))
        self.smoothers = {name: graphs.smoother(context, name, ids) for name in _GRAPHS.values()}

    @property
    def exist(self) -> bool:
        return self.vectors.shape[1] > 0

    def public_texts(self, images: np.ndarray) -> list[str | None]:
        """Once a caption is cut short or into words, the page can no longer tell what is private."""
        return public(self.texts.take(images).to_pylist(), self.roots)

    def of(self, image: int) -> str:
        return _cut(self.public_texts(np.array([image]))[0], _CAPTION)

    def supporting(self, image: int, label: int) -> list[str]:
        """The neighbours' captions that added most to the image's match with the class."""
        if not self.exist:
            return []
        graph = self.smoothers["reranked"]
        edges = slice(graph.indptr[image], graph.indptr[image + 1])
        neighbors, weights = graph.indices[edges], graph.data[edges]
        support = weights * (self.vectors[neighbors] @ self.definitions[label]) * (neighbors != image)
        best = np.argsort(-support, kind="stable")[:_NEIGHBORS]
        texts = self.public_texts(neighbors[best[support[best] > 0]])
        return [_cut(text, _NEIGHBOR_CAPTION) for text in texts if text is not None]

    def fits(self, images: np.ndarray, label: int) -> dict[str, np.ndarray]:
        """Each image's match with the class under each kind of graph, by the graph's title."""
        return {
            title: unit(self.smoothers[name][images] @ self.vectors) @ self.definitions[label]
            for title, name in _GRAPHS.items()
        }


def _cut(text: str | None, limit: int) -> str:
    return f"{text[:limit]}…" if text and len(text) > limit else text or ""
