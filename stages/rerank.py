"""Keep each image's best neighbours by k-reciprocal distance: the graph that texts spread over."""

import pyarrow as pa

from ..pipeline import artifacts, tables
from ..pipeline.stage import Context, Counts, Stage
from .neighbors import NeighborSettings
from .shared import graphs
from .shared.vectors import blocks


def _compute(context: Context) -> Counts:
    from .shared import reciprocal

    ids = context.read(tables.NEIGHBORS, ["id"])["id"]
    nearest, cosine = graphs.edges(context, tables.NEIGHBORS, ids)
    vectors = context.vectors(tables.IMAGE_VECTORS, ids)
    distance = reciprocal.reranked_distance(
        vectors, nearest, cosine, graphs.K1, graphs.K2, graphs.COSINE_SHARE
    )
    kept, weights = reciprocal.best(nearest, distance, context.settings(NeighborSettings).k)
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
    settings=[NeighborSettings],
    reads={**graphs.NEIGHBORS, tables.IMAGE_VECTORS: ["id", "vector"]},
)
