"""Where the images of a class divide along a term of its `unlike`."""

from functools import cached_property

import numpy as np

from ..shared.vectors import unit
from .params import Params


class Division:
    """The first `size` of the vectors are a sample of the class, and no other image moves the boundary."""

    def __init__(self, vectors: np.ndarray, size: int, params: Params) -> None:
        self.vectors, self.size, self.params = vectors, size, params

    def odds(self, margins: np.ndarray, named: float | None) -> np.ndarray:
        """The log odds that each image is free of the term, from the margins by which the term fits it.

        `named` is the usual margin of an image that the term names. None says that some images surely are.
        A margin is noisy, so it is drawn towards what the image's looks predict, as far as looks can tell.
        """
        blended, size = margins, self.size
        for _ in range(self.params.rounds):
            is_named = blended[:size] > self._boundary(blended[:size], named)
            if is_named.all() or not is_named.any():
                break
            predicted = self.loo_estimate(is_named.astype(np.float32))
            (low, high), (least, most) = (_means(x[:size], is_named) for x in (margins, predicted))
            if most <= least:
                break
            by_embedding = low + (high - low) * (predicted - least) / (most - least)
            blended = margins + np.corrcoef(predicted[:size], is_named)[0, 1] * (by_embedding - margins)
        most = self.params.decisive
        return (most * (self._boundary(blended[:size], named) - blended)).clip(-most, most)

    def loo_estimate(self, targets: np.ndarray) -> np.ndarray:
        """What ridge regression on the sample's targets predicts for each image, when fitted without it."""
        centred, inverse = self._centred, self._inverse
        free = inverse.sum(axis=0)  # The intercept has no penalty.
        residuals = inverse - np.outer(free, free) / free.sum()
        weights, intercept = residuals @ targets, free @ targets / free.sum()
        others = centred[self.size :] @ (weights @ centred[: self.size]) + intercept
        return np.append(targets - weights / np.diag(residuals), others)

    def _boundary(self, margins: np.ndarray, named: float | None) -> float:
        """Halfway between two groups, but at least halfway from the class's lowest images to `named`."""
        lowest = np.quantile(margins, self.params.seed_share / 2)
        least, most = (-np.inf, np.inf) if named is None else (min((lowest + named) / 2, named), named)
        boundary = margins.mean() if named is None else least
        for _ in range(self.params.rounds):
            if 0 < (is_above := margins > boundary).sum() < len(margins):
                boundary = np.clip(np.mean(_means(margins, is_above)), least, most)
        return float(boundary)

    @cached_property
    def _centred(self) -> np.ndarray:
        return unit(self.vectors - self.vectors[: self.size].mean(axis=0))

    @cached_property
    def _inverse(self) -> np.ndarray:
        sample = self._centred[: self.size]
        return np.linalg.inv(sample @ sample.T + self.params.ridge * np.eye(self.size, dtype=sample.dtype))


def _means(values: np.ndarray, is_upper: np.ndarray) -> tuple[float, float]:
    return float(values[~is_upper].mean()), float(values[is_upper].mean())
