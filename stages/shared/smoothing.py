"""Smoothing over the image graph."""

import numpy as np
from scipy import sparse


def smoother(neighbors: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """D^-1/2 A D^-1/2, where A is the graph made symmetric by the larger weight, plus self-loops."""
    count, k = neighbors.shape
    edges = sparse.csr_array(
        (weights.flatten(), neighbors.flatten(), np.arange(count + 1) * k), (count, count)
    )
    adjacency = edges.maximum(edges.T) + sparse.eye_array(count, dtype=np.float32, format="csr")
    scale = 1 / np.sqrt(adjacency.sum(axis=1))
    adjacency.data *= np.repeat(scale, np.diff(adjacency.indptr)) * scale[adjacency.indices]
    return adjacency.astype(np.float32, copy=False)
