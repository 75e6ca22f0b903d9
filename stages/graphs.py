"""The neighbour artifacts as arrays, for the stages that follow them."""

from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa

from ..pipeline import artifacts
from ..pipeline.stage import Context
from .neighbors import NeighborSettings

if TYPE_CHECKING:
    from scipy import sparse

GraphName = Literal["reranked", "knn", "none"]

NEIGHBORS = {"neighbors/neighbors": ["id", "neighbors", "cosine"]}
RERANKED = {"rerank/graph": ["id", "neighbors", "weights"]}


def node_ids(context: Context) -> pa.ChunkedArray:
    return context.read("rerank/graph", ["id"])["id"]


def edges(context: Context, artifact: str, ids: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's neighbours, as places among `ids`, and the number that goes with each."""
    nearest, values = [], []
    for part in context.read_parts(artifact):
        nearest.append(artifacts.to_matrix(part["neighbors"], ids))
        values.append(artifacts.to_matrix(part.column(2)))
    return np.concatenate(nearest), np.concatenate(values)


def smoother(context: Context, name: GraphName, ids: pa.ChunkedArray) -> "sparse.csr_array":
    from .numerics import graph

    if name == "reranked":
        return graph.smoother(*edges(context, "rerank/graph", ids))
    if name == "none":
        return graph.smoother(np.empty((len(ids), 0), np.int32), np.empty((len(ids), 0), np.float32))
    nearest, cosine = edges(context, "neighbors/neighbors", ids)
    k = context.job.settings(NeighborSettings).k  # A change of k changes the reranked graph too.
    return graph.smoother(nearest[:, :k], np.maximum(cosine[:, :k], 0))
