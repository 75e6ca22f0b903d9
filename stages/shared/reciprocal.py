"""k-reciprocal reranking (Zhong et al., CVPR 2017) on sparse matrices.

`nearest` is always N x K: each row's nearest rows, best first, without the row itself.
"""

import numpy as np
from scipy import sparse

from ...pipeline.threads import side_by_side
from .vectors import blocks, pair_dots


def _with_self(nearest: np.ndarray, k: int) -> sparse.csr_array:
    """Ones at each row and its k nearest."""
    count = len(nearest)
    columns = np.sort(np.column_stack([np.arange(count, dtype=nearest.dtype), nearest[:, :k]]))
    starts = np.arange(count + 1, dtype=np.int32) * columns.shape[1]
    return sparse.csr_array((np.ones(columns.size, np.float32), columns.ravel(), starts), (count, count))


def _reciprocal(nearest: np.ndarray, k: int) -> sparse.csr_array:
    near = _with_self(nearest, k)
    return near.multiply(near.T).tocsr()


def encode(vectors: np.ndarray, nearest: np.ndarray, k1: int, k2: int) -> sparse.csr_array:
    """V: for each row, a distribution over its expanded reciprocal neighbours."""
    full, half = _reciprocal(nearest, k1), _reciprocal(nearest, k1 // 2)
    half_sizes = np.diff(half.indptr)

    def expanded(block: slice) -> sparse.csr_array:
        own = full[block]
        joins = (own @ half).multiply(own).tocsr()  # |R(i) & R_half(j)| for each j in R(i); half is symmetric
        joins.data = (3 * joins.data > 2 * half_sizes[joins.indices]).astype(np.float32)
        joins.eliminate_zeros()
        grown = (own + joins @ half).tocsr()
        sizes = np.diff(grown.indptr)
        rows = np.repeat(np.arange(block.start, block.stop), sizes)
        grown.data = np.exp(pair_dots(vectors, rows, vectors, grown.indices) - 1)
        grown.data /= np.repeat(np.add.reduceat(grown.data, grown.indptr[:-1]), sizes)
        return grown

    encoded = sparse.vstack(list(side_by_side(expanded, blocks(len(nearest)))), format="csr")
    mean = _with_self(nearest, k2 - 1)
    mean.data /= mean.indptr[1]
    return mean @ encoded


def jaccard(encoded: sparse.csr_array, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The Jaccard distance of each of `rows` from each of its candidates."""
    encoded.sort_indices()  # so that the minimum of two rows is a merge

    def minima(block: slice) -> np.ndarray:
        ours, theirs = encoded[rows[block].repeat(candidates.shape[1])], encoded[candidates[block].ravel()]
        return ours.minimum(theirs).sum(axis=1)

    shared = np.concatenate(list(side_by_side(minima, blocks(len(rows), 256)))).reshape(candidates.shape)
    return 1 - shared / (2 - shared)  # Rows sum to 1, so the maxima sum to 2 less the minima.


def reranked_distance(
    vectors: np.ndarray, nearest: np.ndarray, cosine: np.ndarray, k1: int, k2: int, cosine_share: float
) -> np.ndarray:
    """d* from each row to each of its `nearest`, whose similarities are `cosine`."""
    if nearest.size == 0:
        return np.zeros(nearest.shape, np.float32)
    overlap = jaccard(encode(vectors, nearest, k1, k2), np.arange(len(nearest)), nearest)
    return (1 - cosine_share) * overlap + cosine_share * (1 - cosine)


def query_distance(
    vectors: np.ndarray, nearest: np.ndarray, k1: int, k2: int, cosine_share: float
) -> np.ndarray:
    """d* from the first of `vectors`, the query, to all the others."""
    gallery = np.arange(1, len(vectors))[None]
    overlap = jaccard(encode(vectors, nearest, k1, k2), np.zeros(1, int), gallery)[0]
    return (1 - cosine_share) * overlap + cosine_share * (1 - vectors[1:] @ vectors[0])


def best(nearest: np.ndarray, distance: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k candidates of least distance, and their weights."""
    order = np.argsort(distance, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(nearest, order, 1), np.maximum(0, 1 - np.take_along_axis(distance, order, 1))
