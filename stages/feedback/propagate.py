"""Spreading a fair sample of answers to similar images, by a Gaussian process whose prior is the score."""

import numpy as np
from scipy.special import expit, logit

from ..judge.inputs import Pairs
from ..judge.settings import SETTINGS
from ..judge.spreading import Kernel, weighted_sums
from ..judge.verdicts import Answers
from ..numerics.vectors import groups


def odds_of(scores: np.ndarray) -> np.ndarray:
    return logit(scores.clip(1 - SETTINGS.surest, SETTINGS.surest))


def mean_of(scores: np.ndarray) -> np.ndarray:
    """On the scale of the answers, which are 1 or -1."""
    return np.tanh(odds_of(scores) / SETTINGS.answer_unit).astype(np.float32)


class Process:
    """The Gaussian process over the judge's P pairs, given a fair sample of answers about them."""

    def __init__(self, by_looks: Kernel, prior: np.ndarray, answers: Answers) -> None:
        self.pairs, self.prior, self._answers = by_looks.pairs, prior, answers
        self._by_looks, self._mean = by_looks, mean_of(prior)
        self._observed, self._belongs = heard(*answers.among(self.pairs), self.pairs, prior)

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The likeness of the pairs at these places, and within a class also the product of their means.

        That second part lets answers show that the judge has a whole class the wrong way round.
        """
        same_class = self.pairs.label[rows, None] == self.pairs.label[columns]
        slope = np.outer(self._mean[rows], SETTINGS.slope_variance * self._mean[columns])
        return self._by_looks(rows, columns) + same_class * slope

    def scores(self) -> np.ndarray:
        """The P scores, moved by K_*a (K_aa + noise I)^-1 (y - m_a).

        So an expected answer changes little, and a surprise much. The answered pairs have 1 or 0.
        """
        if not len(self._observed):
            return self._answers.set_in(self.prior, self.pairs)
        weights = self._solve(np.where(self._belongs, 1, -1) - self._mean[self._observed])
        moves = weighted_sums(self.kernel, np.arange(len(self.pairs)), self._observed, weights)
        moved = np.where(moves == 0, self.prior, expit(odds_of(self.prior) + SETTINGS.answer_gain * moves))
        return self._answers.set_in(moved, self.pairs)

    def covariance(self, places: np.ndarray) -> np.ndarray:
        """N x N, of the pairs at these places: K_** - K_*a (K_aa + noise I)^-1 K_a*."""
        between = self.kernel(self._observed, places)
        return self.kernel(places, places) - between.T @ self._solve(between)

    def _solve(self, values: np.ndarray) -> np.ndarray:
        noise = SETTINGS.answer_noise * np.eye(len(self._observed))
        return np.linalg.solve(self.kernel(self._observed, self._observed) + noise, values).astype(np.float32)


def heard(
    places: np.ndarray, belongs: np.ndarray, pairs: Pairs, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The answers that spread: not what the judge knew, and of many an equal share of each class and word.

    So thousands of drops in one class do not crowd out the few answers in the others.
    """
    news = np.flatnonzero(prior[places] != belongs)
    news = news[np.argsort(places[news])]
    kinds = 2 * pairs.label[places[news]] + belongs[news]
    shuffled = np.random.default_rng(0).permutation(len(kinds))
    turn = np.empty(len(kinds), np.int64)
    for members in groups(kinds[shuffled], kinds.max(initial=0) + 1):
        turn[shuffled[members]] = np.arange(len(members))
    chosen = news[np.sort(np.argsort(turn, kind="stable")[: SETTINGS.most_answers])]
    return places[chosen], belongs[chosen]
