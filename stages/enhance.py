"""Blend each caption with those of the image's neighbours, which mends missing and wrong ones."""

from collections.abc import Iterator

import pyarrow as pa

from ..data.settings import Section
from ..pipeline import artifacts, tables
from ..pipeline.stage import Context, Counts, Stage
from ..pipeline.threads import side_by_side
from .shared import graphs
from .shared.vectors import blocks, unit


class EnhanceSettings(Section):
    section = "enhance"

    graph: graphs.GraphName = "reranked"
    """The graph that captions spread over: `reranked`, plain `knn`, or `none`."""


def _compute(context: Context) -> Counts:
    ids = graphs.node_ids(context)
    smoother = graphs.smoother(context, context.settings(EnhanceSettings).graph, ids)
    texts = context.vectors(tables.CAPTION_VECTORS, ids)
    counts = {"with_text": 0, "borrowed": 0}

    def enhanced(block: slice) -> tuple[pa.Table, int]:
        vectors = unit(smoother[block] @ texts)
        has_text = vectors.any(axis=1)
        borrowed = has_text & ~texts[block].any(axis=1)
        return artifacts.vector_table(ids[block].filter(has_text), vectors[has_text]), int(borrowed.sum())

    def parts() -> Iterator[pa.Table]:
        for part, borrowed in side_by_side(enhanced, blocks(len(ids))):
            counts["with_text"] += len(part)
            counts["borrowed"] += borrowed
            yield part

    context.write_parts(tables.ENHANCED_VECTORS, parts())
    return counts


STAGE = Stage(
    "enhance",
    _compute,
    settings=[EnhanceSettings],
    reads={**graphs.NEIGHBORS, **graphs.RERANKED, tables.CAPTION_VECTORS: ["id", "vector"]},
)
