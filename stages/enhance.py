"""Blend each caption with those of the image's neighbours, which mends missing and wrong ones."""

from collections.abc import Iterator

import pyarrow as pa

from ..data.settings import Section
from ..pipeline import artifacts
from ..pipeline.stage import Context, Counts, Stage
from . import graphs
from .numerics.vectors import blocks, unit


class EnhanceSettings(Section):
    section = "enhance"

    graph: graphs.GraphName = "reranked"
    """The graph that captions spread over: `reranked`, plain `knn`, or `none`."""


def _compute(context: Context) -> Counts:
    ids = graphs.node_ids(context)
    smoother = graphs.smoother(context, context.settings(EnhanceSettings).graph, ids)
    texts = context.vectors("encode-captions/vectors", ids)
    counts = {"with_text": 0, "borrowed": 0}

    def parts() -> Iterator[pa.Table]:
        for block in blocks(len(ids)):
            enhanced = unit(smoother[block] @ texts)
            has_text = enhanced.any(axis=1)
            counts["with_text"] += int(has_text.sum())
            counts["borrowed"] += int((has_text & ~texts[block].any(axis=1)).sum())
            yield artifacts.vector_table(ids[block].filter(has_text), enhanced[has_text])

    context.write_parts("vectors", artifacts.VECTORS, parts())
    return counts


STAGE = Stage(
    "enhance",
    _compute,
    settings=[EnhanceSettings],
    reads={**graphs.NEIGHBORS, **graphs.RERANKED, "encode-captions/vectors": ["id", "vector"]},
)
