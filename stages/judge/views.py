"""Two views of the image vectors, computed for a few rows at a time."""

import numpy as np
from scipy import sparse

from ..numerics.vectors import blocks, sample, unit

_SAMPLE = 20_000


class Views:
    """The smooth view is safe: it averages an image with its neighbours. The sharp one sees more."""

    def __init__(self, vectors: np.ndarray, smoother: sparse.csr_array, shrinkage: float) -> None:
        self.vectors, self.smoother = vectors, smoother
        rows = sample(len(vectors), _SAMPLE)
        self.mean = vectors[rows].mean(axis=0)
        blend = unit(self.centred(rows) + self._smoothed(rows)).astype(np.float64)
        variances, axes = np.linalg.eigh(blend.T @ blend / len(rows))
        self.whitening = (axes / np.sqrt(np.abs(variances) + shrinkage / len(variances))).astype(np.float32)

    def centred(self, rows: np.ndarray) -> np.ndarray:
        return self.vectors[rows] - self.mean

    def both(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        smooth, sharp = np.empty((2, len(rows), self.vectors.shape[1]), np.float32)
        for block in blocks(len(rows)):
            smoothed = self._smoothed(rows[block])
            smooth[block] = unit(smoothed)
            sharp[block] = unit((self.centred(rows[block]) + smoothed) @ self.whitening)
        return smooth, sharp

    def _smoothed(self, rows: np.ndarray) -> np.ndarray:
        weights = self.smoother[rows]
        return weights @ self.vectors - np.outer(weights.sum(axis=1), self.mean)
