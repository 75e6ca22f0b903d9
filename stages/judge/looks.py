"""One short vector for each image, from the image encoder's vector and sight's."""

import numpy as np

from ..numerics.vectors import blocks, sample, unit
from .sight import Sight

_SAMPLE, _WIDTH = 10_000, 192
_RIDGE = 0.3


def looks(vectors: np.ndarray, sight: Sight | None) -> np.ndarray:
    """Unit vectors in float16: both vectors side by side, centred, along their main directions.

    Where sight has not seen an image, its vector is estimated from the encoder's by ridge regression.
    So a large set is judged by the same features as a small one.
    """
    rows = sample(len(vectors), _SAMPLE)
    first = _Standard(vectors[rows])
    if sight:
        seen = np.flatnonzero(sight.row >= 0)
        seen = seen[sample(len(seen), _SAMPLE)]
        second = _Standard(sight.vectors[sight.row[seen]])
        x, y = first(vectors[seen]), second(sight.vectors[sight.row[seen]])
        estimate = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1], dtype=np.float32), x.T @ y)

    def joined(images: np.ndarray) -> np.ndarray:
        own = first(vectors[images])
        if not sight:
            return own
        row, theirs = sight.row[images], own @ estimate
        theirs[row >= 0] = second(sight.vectors[row[row >= 0]])
        return np.hstack([own, theirs])

    sampled, everyone = joined(rows), np.arange(len(vectors))
    axes = np.ascontiguousarray(np.linalg.eigh(sampled.T @ sampled)[1][:, -_WIDTH:])
    parts = (unit(joined(everyone[block]) @ axes) for block in blocks(len(vectors)))
    return np.concatenate([part.astype(np.float16) for part in parts])


class _Standard:
    """Centres vectors, and scales them so that the images vary as much under each model."""

    def __init__(self, sampled: np.ndarray) -> None:
        self.mean, self.spread = sampled.mean(axis=0), max(float(np.sqrt(sampled.var(axis=0).sum())), 1e-6)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) / self.spread
