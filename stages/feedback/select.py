"""What to ask a person: single pairs whose answers teach most, and kinds that one answer settles."""

from dataclasses import dataclass

import numpy as np

from ..judge.decide import Scored
from ..judge.params import PARAMS
from .propagate import Process

_NOISE = 4
"""The variance of an answer about a pair with a score of a half, in squared log odds: 1 / (p (1 - p))."""


@dataclass(frozen=True)
class Kind:
    places: np.ndarray
    """Among the judge's pairs, the most typical first."""
    is_kept: bool
    is_form: bool


def questions(process: Process, is_open: np.ndarray, count: int) -> np.ndarray:
    """The places of at most `count` of the open pairs, the most telling first."""
    doubt = _doubt(process.scores())
    pool = _pool(np.flatnonzero(is_open), doubt, max(PARAMS.sample, count))
    picked = most_telling(process.covariance(pool), doubt[pool], _NOISE, count)
    return pool[picked]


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


def kinds(judge: Scored, score: np.ndarray, is_open: np.ndarray, count: int) -> list[Kind]:
    """The commonest form, and then the groups in most doubt.

    All of a kind have one verdict, so the word of its majority never makes it worse.
    """
    is_kept, doubt = score >= 0.5, _doubt(score)
    is_open = is_open & ~judge.is_untagged

    def likeness(places: np.ndarray) -> np.ndarray:
        looks = judge.embeddings[judge.pairs.image[places]].astype(np.float32)
        return (looks @ looks.T).clip(min=0)

    def kind(places: np.ndarray, is_form: bool) -> Kind:
        is_open[places] = False
        return Kind(places[np.argsort(-likeness(places).sum(axis=1))], bool(is_kept[places[0]]), is_form)

    form = _commonest_form(judge.kinds, is_kept, is_open)
    found = (
        [kind(form[np.argsort(-doubt[form])[: PARAMS.sample]], True)] if len(form) >= PARAMS.fewest else []
    )
    pool = np.flatnonzero(is_open)
    pool = pool[np.argsort(-doubt[pool], kind="stable")[: PARAMS.sample]]
    worth = likeness(pool) * doubt[pool] * (is_kept[pool, None] == is_kept[pool])
    if judge.multi_label:
        worth *= judge.pairs.label[pool, None] == judge.pairs.label[pool]
    while len(found) < count and is_open[pool].sum() >= PARAMS.fewest:
        worth *= is_open[pool, None] & is_open[pool]
        around = np.sort(worth, axis=1)[:, -PARAMS.neighbors :].sum(axis=1) * np.sqrt(doubt[pool])
        best = worth[around.argmax()]
        members = np.argsort(-best)[: min(PARAMS.neighbors, (best > 0).sum())]
        if len(members) < PARAMS.fewest:
            break
        found.append(kind(pool[members], False))
    return found[:count]


def _commonest_form(kinds: np.ndarray, is_kept: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """The places of its open pairs. It is asked only first, since the judge is mostly right about forms."""
    group = np.where(is_open & (kinds >= 0), 2 * kinds + is_kept, -1)
    if group.max(initial=-1) < 0 or (~is_open & (kinds >= 0)).sum() >= PARAMS.fewest:
        return np.zeros(0, np.int64)
    return np.flatnonzero(group == np.bincount(group[group >= 0]).argmax())
