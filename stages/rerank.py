"""Keep each image's best neighbours by k-reciprocal distance: the graph that texts spread over."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from ..data.settings import AtMost, Section
from ..pipeline import artifacts, tables
from ..pipeline.stage import Context, Counts, Stage
from .neighbors import NeighborSettings
from .shared import graphs
from .shared.vectors import blocks


class RerankSettings(Section):
    section = "rerank"

    k2: Annotated[int, AtMost(1024)] = Field(6, ge=1)
    """The nearest images, itself included, over which an image's neighbourhood is averaged."""
    cosine_share: float = Field(0.5, ge=0, le=1)
    """Lambda: the weight of the cosine distance beside the Jaccard distance."""


def _compute(context: Context) -> Counts:
    from .shared import reciprocal

    settings, search = context.settings(RerankSettings), context.settings(NeighborSettings)
    ids = context.read(tables.NEIGHBORS, ["id"])["id"]
    nearest, cosine = graphs.edges(context, tables.NEIGHBORS, ids)
    vectors = context.vectors(tables.IMAGE_VECTORS, ids)
    distance = reciprocal.reranked_distance(
        vectors, nearest, cosine, search.k1, settings.k2, settings.cosine_share
    )
    kept, weights = reciprocal.best(nearest, distance, search.k)
    names = ids.combine_chunks()
    parts = (
        pa.table(
            [ids[b], artifacts.to_lists(kept[b], names), artifacts.to_lists(weights[b])], tables.GRAPH.columns
        )
        for b in blocks(len(ids))
    )
    context.write_parts(tables.GRAPH, parts)
    return {"images": len(ids), "edges": kept.size}


STAGE = Stage(
    "rerank",
    _compute,
    settings=[NeighborSettings, RerankSettings],
    reads={**graphs.NEIGHBORS, tables.IMAGE_VECTORS: ["id", "vector"]},
)
