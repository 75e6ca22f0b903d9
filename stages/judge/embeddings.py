"""One short vector for each image, by which answers spread and images are grouped."""

import numpy as np

from ..shared.vectors import BLOCK, blocks, sample, unit

_WIDTH = 192
"""It only saves space."""


def embeddings(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors in float16: centred, and along the set's main directions."""
    sampled = vectors[sample(len(vectors), BLOCK)]
    mean = sampled.mean(axis=0)
    axes = np.ascontiguousarray(np.linalg.eigh((sampled - mean).T @ (sampled - mean))[1][:, -_WIDTH:])
    parts = (unit((vectors[block] - mean) @ axes) for block in blocks(len(vectors)))
    return np.concatenate([part.astype(np.float16) for part in parts])
