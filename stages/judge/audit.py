"""How precise the kept labels are, from a person's word on a random sample of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    precision: float
    precision_low: float
    precision_high: float


def draw(kept: int, count: int, seed: int) -> np.ndarray:
    """At most `count` of the numbers below `kept`, in random order, so that any first few are random too."""
    return np.random.default_rng(seed).choice(kept, min(count, kept), replace=False)


def estimate(right: Sequence[bool | None]) -> Estimate:
    """From the word on each label of a sample, in its order: right, wrong, or None. One at least is given.

    The labels after the last answer were never reached, and count for nothing. One before it was skipped,
    perhaps because it was hard, so it counts as wrong for the lower end and as right for the upper.
    The interval is the exact one of Clopper and Pearson (Biometrika, 1934).
    """
    reached = max(place for place, word in enumerate(right) if word is not None) + 1
    hits, misses = right.count(True), right.count(False)
    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(hits, reached - hits + 1, tail) if hits else 0
    high = 1 - betaincinv(misses, reached - misses + 1, tail) if misses else 1
    return Estimate(hits / (hits + misses), float(low), float(high))
