"""Does the image fit another class of the run better? Only this family looks beyond the class."""

import numpy as np

from ...shared.vectors import blocks
from ..inputs import AllBut, Features, Pairs
from ..params import Params


class Rivals:
    """For each image, the two classes that it fits best by text, and the two with the nearest centres."""

    def __init__(
        self, vectors: np.ndarray, texts: np.ndarray, centres: np.ndarray, own: Pairs, all_but: AllBut
    ) -> None:
        self._scale, self._centres = np.linalg.norm(texts[0]), centres
        self._labels = np.zeros((2, len(vectors), 2), np.int64)
        self._logits = np.zeros((2, len(vectors), 2), np.float32)
        self.likeliest_other = np.zeros(len(vectors), np.int64)
        """By both measures, of the classes that the image did not come with."""
        for block in blocks(len(vectors), 2048):
            logits = np.stack([vectors[block] @ texts.T, self._scale * vectors[block] @ centres.T])
            logits[..., list(all_but)] = -np.inf
            self._labels[:, block] = np.argpartition(-logits, 1, axis=2)[..., :2]
            self._logits[:, block] = np.take_along_axis(logits, self._labels[:, block], axis=2)
            self.likeliest_other[block] = best_other(logits.sum(axis=0), own, all_but, block)

    def extract(self, images: np.ndarray, label: int, fits: np.ndarray, params: Params) -> Features:
        """`fits` is 2 x N: the logit of the class's own text, and the cosine to its own centre."""
        labels = self._labels[:, images]
        logits = np.where(labels == label, -np.inf, self._logits[:, images])
        by_text, by_centre = fits * [[1], [self._scale]] - logits.max(axis=2)
        nearest = np.take_along_axis(labels[1], logits[1].argmax(axis=1, keepdims=True), axis=1)[:, 0]
        apart = self._scale * (1 - self._centres @ self._centres[label])[nearest]
        return {
            "by_text": by_text.clip(-params.close, params.close) - params.close,
            # It is 0 at the class's own centre, and -2 at the rival's.
            "between_centres": (by_centre / (apart + params.noise)).clip(-1, 1) - 1,
        }


def best_other(fits: np.ndarray, own: Pairs, all_but: AllBut, block: slice) -> np.ndarray:
    """From the fits of a block of images to all classes, the best that each did not come with.

    For a member of a class for all the rest, that is one which the class excludes.
    """
    inside = own[(own.image >= block.start) & (own.image < block.stop)]
    fits[inside.image - block.start, inside.label] = -np.inf
    for label, excluded in all_but.items():
        allowed = np.setdiff1d(np.arange(own.classes), excluded)
        fits[np.ix_(inside.image[inside.label == label] - block.start, allowed)] = -np.inf
    return fits.argmax(axis=1)
