"""Spreading a fair sample of answers to similar images.

The log odds of the pairs are a Gaussian process whose prior mean is the judge's. An answer is an observation
through the logistic function, and the posterior is Laplace's (Rasmussen and Williams, 2006, section 3.4).
"""

from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from ..judge.decide import Answers, Scored
from ..judge.inputs import Pairs
from ..judge.params import PARAMS, Params
from ..shared.vectors import blocks, groups


class Process:
    def __init__(self, scored: Scored, prior: np.ndarray, answers: Answers, params: Params = PARAMS) -> None:
        self.scored, self.pairs, self.prior, self.params = scored, scored.pairs, prior, params
        self._answers = answers
        self._odds = logit(prior.clip(*expit([-params.decisive, params.decisive])))
        self._observed, self._belongs = _spreading(*answers.among(self.pairs), self.pairs, params.sample)

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Of the pairs at these places. Within a class it also lets the odds be shifted, and turned about.

        Where a photo has several labels, an answer is about its own class alone.
        """
        params, pairs = self.params, self.pairs
        left, right = (self.scored.embeddings[pairs.image[at]].astype(np.float32) for at in (rows, columns))
        by_embedding = params.answer_variance * np.exp(params.sharpness * (left @ right.T - 1))
        by_class = params.class_variance * (
            1 + np.outer(self._odds[rows], self._odds[columns]) / params.close**2
        )
        across = 0 if self.scored.multi_label else params.between_classes
        return np.where(
            pairs.label[rows, None] == pairs.label[columns], by_embedding + by_class, across * by_embedding
        )

    def scores(self) -> np.ndarray:
        """An expected answer changes them little, and a surprise much. The answered pairs have 1 or 0."""
        if not len(self._observed):
            return self.prior
        everyone, weights = np.arange(len(self.pairs)), self._mode[0]
        moves = np.concatenate(
            [self.kernel(everyone[x], self._observed) @ weights for x in blocks(len(everyone), 2048)]
        )
        return self._answers.set_in(np.where(moves == 0, self.prior, expit(self._odds + moves)), self.pairs)

    def covariance(self, places: np.ndarray) -> np.ndarray:
        """N x N, of the pairs at these places: K_** - K_*a (K_aa + W^-1)^-1 K_a*."""
        between, gram = self.kernel(self._observed, places), self.kernel(self._observed, self._observed)
        return self.kernel(places, places) - between.T @ np.linalg.solve(
            gram + np.diag(1 / self._mode[1]), between
        )

    @cached_property
    def _mode(self) -> tuple[np.ndarray, np.ndarray]:
        """The answers' weights K_aa^-1 (f - m) at the most likely odds f, and the curvature W there."""
        gram, mean = self.kernel(self._observed, self._observed), self._odds[self._observed]
        weights, signs = np.zeros(len(mean)), np.where(self._belongs, 1, -1)

        def loss(weights: np.ndarray) -> float:
            moves = gram @ weights
            return float(weights @ moves / 2 + np.logaddexp(0, -signs * (mean + moves)).sum())

        while True:
            chance = expit(mean + gram @ weights)
            curvature = (chance * (1 - chance)).clip(min=1e-9)
            step = np.linalg.solve(
                np.eye(len(mean)) + curvature[:, None] * gram, self._belongs - chance - weights
            )
            while loss(weights + step) > loss(weights) and np.abs(step).max() > 1e-9:  # Newton may overshoot.
                step /= 2
            weights = weights + step
            if np.abs(gram @ step).max(initial=0) < 1e-4:
                return weights, curvature


def _spreading(
    places: np.ndarray, belongs: np.ndarray, pairs: Pairs, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Of many answers, an equal share of each class and word, so that one class crowds out no other."""
    order = np.argsort(places)
    places, belongs = places[order], belongs[order]
    kinds, shuffled = 2 * pairs.label[places] + belongs, np.random.default_rng(0).permutation(len(places))
    turn = np.empty(len(kinds), np.int64)
    for members in groups(kinds[shuffled], kinds.max(initial=0) + 1):
        turn[shuffled[members]] = np.arange(len(members))
    chosen = np.sort(np.argsort(turn, kind="stable")[:most])
    return places[chosen], belongs[chosen]
