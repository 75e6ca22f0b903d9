"""The share of some labels that is right, from a person's word on a random sample of them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
BANDS = 10
_FIRST_RISK, _LATER_RISKS, _EARLY_RISK = 0.04, 1 / 3, 0.005
"""A person may stop or go on because of what they see, so every place to stop has a part of the 5%."""
_LEAST_VARIANCE = 0.5


class Share(NamedTuple):
    value: float
    low: float
    high: float

    def times(self, count: float) -> "Share":
        return Share(*(part * count for part in self))


def draw(scores: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An order of the N labels, and the band of scores that each is in.

    Each label is as likely as any other to be among the first n, and those hold equally many of each band.
    """
    count = len(scores)
    bands = np.empty(count, np.int64)
    bands[np.lexsort((random.random(count), scores))] = np.arange(count) * BANDS // count
    turn = np.empty(count)
    for band in np.unique(bands):
        size = (bands == band).sum()
        turn[bands == band] = (random.permutation(size) + random.random(size)) / size
    return np.argsort(turn), bands


def estimate(right: Sequence[bool | None], bands: Sequence[int], population: int, look: int | None) -> Share:
    """From the word on each label of a sample: right, wrong, or None. One at least is given.

    A label was perhaps skipped because it was hard, so it counts as wrong for the lower end and as right for
    the upper. `look` is 0 for a sample of the planned size, 1 after an extension, and None for an early end.
    """
    hits, misses = right.count(True), right.count(False)
    low = _fewest(np.array([word is True for word in right]), bands, population, look)
    high = population - _fewest(np.array([word is False for word in right]), bands, population, look)
    return Share(hits / (hits + misses), low / population, high / population)


def recall(kept: Share, lost: Share) -> Share:
    """From the numbers of right labels that were kept, and that were not."""
    ends = (kept.value, lost.value), (kept.low, lost.high), (kept.high, lost.low)
    return Share(*(found / (found + missed) if missed else 1.0 for found, missed in ends))


def _fewest(found: np.ndarray, bands: Sequence[int], population: int, look: int | None) -> int:
    """The least number of such labels in the population that this sample does not rule out.

    At a planned size that is the exact hypergeometric test. At an early end it is the confidence sequence of
    Waudby-Smith and Ramdas (NeurIPS 2020), which holds at all sizes at once.
    """
    from scipy.stats import hypergeom

    size, hits = len(found), int(found.sum())
    expected = hits * population / size

    def first(is_plausible: Callable[[int], bool]) -> int:
        return bisect_left(range(int(expected)), True, key=is_plausible)

    if look is None:
        return first(lambda total: hypergeom.pmf(hits, population, total, size) > _EARLY_RISK / (size + 1))
    tail = _FIRST_RISK * _LATER_RISKS**look / 2
    exact = first(lambda total: hypergeom.sf(hits - 1, population, total, size) > tail)
    return max(exact, int(expected - (expected - exact) * np.sqrt(_variance_left(found, bands))))


def _variance_left(found: np.ndarray, bands: Sequence[int]) -> float:
    """The share of the variance that lies within the bands.

    It is measured on the answers, so scores that say nothing narrow nothing.
    """
    if len(bands) < 2 * BANDS or found.all() or not found.any():
        return 1
    sizes = np.bincount(bands)
    means = np.bincount(bands, found) / sizes.clip(min=1)
    within = ((found - means[list(bands)]) ** 2).sum() / (len(found) - (sizes > 0).sum())
    return float(np.clip(within / found.var(ddof=1), _LEAST_VARIANCE, 1))
