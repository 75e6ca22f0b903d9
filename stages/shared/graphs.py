"""The neighbour artifacts as arrays, for the stages that follow them."""

import math
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.batching import batched
from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from ...pipeline.threads import side_by_side

if TYPE_CHECKING:
    from scipy import sparse

GraphName = Literal["reranked", "knn", "none"]

NEIGHBORS = {tables.NEIGHBORS: ["id", "neighbors", "cosine"]}
RERANKED = {tables.GRAPH: ["id", "neighbors", "weights"]}
_LOOK_UPS = 16
"""Each hashes all the ids anew, so their number must not grow with the set."""
K1, K2, COSINE_SHARE = 20, 6, 0.5
"""The k1, k2 and lambda of k-reciprocal reranking, as the paper has them."""


def node_ids(context: Context) -> pa.ChunkedArray:
    return context.read(tables.GRAPH, ["id"])["id"]


def edges(
    context: Context, table: tables.Table, ids: pa.ChunkedArray, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's first `most` neighbours, as places among `ids`, and the number that goes with each."""

    def numbered(parts: list[pa.Table]) -> tuple[np.ndarray, np.ndarray]:
        _, names, values = pa.concat_tables(parts).columns
        if most:
            names, values = (pc.list_slice(lists, 0, most) for lists in (names, values))
        return artifacts.to_matrix(names, ids), artifacts.to_matrix(values)

    parts = batched(context.read_parts(table), math.ceil(len(ids) / artifacts.ROW_GROUP / _LOOK_UPS))
    nearest, values = zip(*side_by_side(numbered, parts), strict=True)
    return np.concatenate(nearest), np.concatenate(values)


def smoother(context: Context, name: GraphName, ids: pa.ChunkedArray) -> "sparse.csr_array":
    from . import smoothing

    if name == "reranked":
        return smoothing.smoother(*edges(context, tables.GRAPH, ids))
    if name == "none":
        return smoothing.smoother(np.empty((len(ids), 0), np.int32), np.empty((len(ids), 0), np.float32))
    k = len(next(context.read_parts(tables.GRAPH))["weights"][0])  # as many as reranking keeps
    nearest, cosine = edges(context, tables.NEIGHBORS, ids, k)
    return smoothing.smoother(nearest, np.maximum(cosine, 0))
