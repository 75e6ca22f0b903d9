"""A person's answers, spread to similar images by a Gaussian process whose prior mean is the score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..numerics.vectors import blocks, groups
from .inputs import Pairs
from .settings import SETTINGS
from .spreading import Kernel


@dataclass(frozen=True)
class Answers:
    """Whether each image belongs to each class. No pair stands twice."""

    image: np.ndarray
    label: np.ndarray
    belongs: np.ndarray

    @classmethod
    def none(cls) -> "Answers":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool))


class Process:
    """The Gaussian process over the judge's P pairs, given the answers about some of them.

    Its mean is m = tanh(log odds of `prior` / unit), and an answer y is 1 or -1.
    """

    def __init__(self, pairs: Pairs, prior: np.ndarray, looks: np.ndarray, answers: Answers) -> None:
        self.pairs, self.prior = pairs, prior
        self._odds = logit(prior.clip(1 - SETTINGS.surest, SETTINGS.surest))
        self._mean = np.tanh(self._odds / SETTINGS.answer_unit).astype(np.float32)
        self._by_looks = Kernel(pairs, looks, SETTINGS.between_classes)
        places = pairs.find(answers.image, answers.label)
        self.answered, self.belongs = places[places >= 0], answers.belongs[places >= 0]
        news = np.flatnonzero(prior[self.answered] != self.belongs)  # What the judge knew teaches nothing.
        kinds = 2 * pairs.label[self.answered[news]] + self.belongs[news]
        self._heard = news[_fair_share(kinds, SETTINGS.most_answers)]
        self._observed = self.answered[self._heard]

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The likeness of the pairs at these places, and within a class also the product of their means.

        That second part lets answers show that the judge has a whole class the wrong way round.
        """
        same_class = self.pairs.label[rows, None] == self.pairs.label[columns]
        slope = np.outer(self._mean[rows], SETTINGS.slope_variance * self._mean[columns])
        return self._by_looks(rows, columns) + same_class * slope

    def scores(self) -> np.ndarray:
        """The P scores, moved by K_*a (K_aa + noise I)^-1 (y - m_a). An answered pair gets exactly 0 or 1.

        So an expected answer changes little, and a surprise much.
        """
        if not len(self.answered):
            return self.prior
        weights = self._solve(np.where(self.belongs[self._heard], 1, -1) - self._mean[self._observed])
        everyone = np.arange(len(self.pairs))
        moves = [
            self.kernel(everyone[block], self._observed) @ weights for block in blocks(len(everyone), 2048)
        ]
        scores = expit(self._odds + SETTINGS.answer_gain * np.concatenate(moves))
        scores[self.answered] = self.belongs
        return scores

    def covariance(self, places: np.ndarray) -> np.ndarray:
        """N x N, of the pairs at these places: K_** - K_*a (K_aa + noise I)^-1 K_a*."""
        between = self.kernel(self._observed, places)
        return self.kernel(places, places) - between.T @ self._solve(between)

    def _solve(self, values: np.ndarray) -> np.ndarray:
        noise = SETTINGS.answer_noise * np.eye(len(self._observed))
        return np.linalg.solve(self.kernel(self._observed, self._observed) + noise, values).astype(np.float32)


def _fair_share(kinds: np.ndarray, most: int) -> np.ndarray:
    """The places of at most `most` answers, taken from each kind in turn.

    So thousands of drops in one class do not crowd out the few answers in the others.
    """
    shuffled = np.random.default_rng(0).permutation(len(kinds))
    turn = np.empty(len(kinds), np.int64)
    for members in groups(kinds[shuffled], kinds.max(initial=0) + 1):
        turn[shuffled[members]] = np.arange(len(members))
    return np.sort(np.argsort(turn, kind="stable")[:most])
