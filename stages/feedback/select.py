"""What to ask a person: the pairs whose answers teach most."""

import numpy as np

from ..judge.params import PARAMS
from .propagate import Process

SCREEN = 12
_NOISE = 4
"""The variance of an answer about a pair with a score of a half, in squared log odds: 1 / (p (1 - p))."""


def questions(process: Process, is_open: np.ndarray, count: int) -> np.ndarray:
    """The places of at most `count` of the open pairs, the most telling first."""
    doubt = _doubt(process.scores())
    pool = _pool(np.flatnonzero(is_open), doubt, max(PARAMS.sample, count))
    picked = most_telling(process.covariance(pool), doubt[pool], _NOISE, count)
    return pool[picked]


def screenful(process: Process, is_open: np.ndarray) -> np.ndarray:
    """A screen of open pairs of one class: that which has most of the questions that teach most."""
    wanted = process.pairs.label[questions(process, is_open, SCREEN)]
    if not len(wanted):
        return wanted
    label = np.bincount(wanted, 1 / np.sqrt(np.arange(1, len(wanted) + 1))).argmax()
    return questions(process, is_open & (process.pairs.label == label), SCREEN)


def most_telling(covariance: np.ndarray, doubt: np.ndarray, noise: float, count: int) -> np.ndarray:
    """The places of `count` of N pairs, each the best to ask after those before it.

    An answer about j lowers the variance of i by C_ij^2 / (C_jj + noise), whatever the answer is. The best
    question lowers most the sum of the N variances, each weighted by its `doubt`. It counts for as much as
    the question itself is in doubt, since an answer that was certain moves nothing.
    """
    covariance, doubt = covariance.copy(), doubt.astype(np.float32)
    picked: list[int] = []
    for _ in range(min(count, len(doubt))):
        variance = np.diag(covariance) + noise
        gain = doubt * (doubt @ covariance**2) / variance
        gain[picked] = -np.inf
        best = int(gain.argmax())
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
        picked.append(best)
    return np.array(picked, np.int64)


def _doubt(score: np.ndarray) -> np.ndarray:
    """The standard deviation of a pair's truth."""
    return np.sqrt(score * (1 - score)) + 1e-9


def _pool(places: np.ndarray, doubt: np.ndarray, size: int) -> np.ndarray:
    """At most `size` of the places, drawn in proportion to their doubt, and the same every time."""
    arrival = np.random.default_rng(0).exponential(size=len(doubt))[places] / doubt[places]
    return np.sort(places[np.argsort(arrival)[:size]])
