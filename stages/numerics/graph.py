"""Smoothing over the image graph."""

import numpy as np
from scipy import sparse


def smoother(neighbors: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """D^-1/2 A D^-1/2, where A is the graph made symmetric by the larger weight, plus self-loops."""
    count, k = neighbors.shape
    edges = sparse.csr_array(
        (weights.flatten(), neighbors.flatten(), np.arange(count + 1) * k), (count, count)
    )
    adjacency = edges.maximum(edges.T) + sparse.eye_array(count, dtype=np.float32)
    scale = sparse.diags_array(1 / np.sqrt(adjacency.sum(axis=1)))
    return (scale @ adjacency @ scale).tocsr().astype(np.float32)
