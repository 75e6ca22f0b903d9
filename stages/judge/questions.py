"""Which pairs to ask a person about: those whose answers teach most about the doubtful ones."""

import numpy as np

from .answers import Feedback, Process
from .settings import SETTINGS, VerdictSettings
from .verdicts import Judge, scores_given

_LEAST_DOUBT = 1e-6


def choose(judge: Judge, feedback: Feedback, count: int, skipped: np.ndarray | None = None) -> np.ndarray:
    """The places of at most `count` unanswered pairs, the most telling first. None is among `skipped`."""
    process = Process(judge.kernel, judge.score, feedback.sampled)
    score, _ = scores_given(judge, feedback, VerdictSettings())
    doubt = np.maximum(np.minimum(score, 1 - score), _LEAST_DOUBT) ** SETTINGS.doubt_power

    is_open = np.ones(len(score), bool)
    is_open[feedback.decided.among(judge.pairs)[0]] = False
    if skipped is not None:
        is_open[skipped] = False
    pool = _pool(np.flatnonzero(is_open), doubt, max(SETTINGS.question_pool, count))
    picked = most_telling(process.covariance(pool), doubt[pool], SETTINGS.answer_noise, count)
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


def _pool(places: np.ndarray, doubt: np.ndarray, size: int) -> np.ndarray:
    """At most `size` of the places, drawn in proportion to their doubt, and the same every time."""
    arrival = np.random.default_rng(0).exponential(size=len(doubt))[places] / doubt[places]
    return np.sort(places[np.argsort(arrival)[:size]])
