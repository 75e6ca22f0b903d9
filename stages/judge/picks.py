"""Spreading the answers that a person picked, which are no fair sample.

Someone who drops only wrong images says, by silence, that the others are mostly right. So a pick is weighed
against that silence, and moves other images only in its own direction, and only a few unless it is sure.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, expit

from ..numerics.vectors import sample
from .answers import Answers, heard, mean_of, odds_of
from .inputs import Pairs
from .settings import SETTINGS
from .spreading import Kernel, weighted_sums

_SILENCE_NOISE = 10.0
"""An image without an answer is an observation, with this much noise, that its score is right."""
_BROWSED, _SILENT = 100, 400
"""A person has seen about 100 images of a class. A sample of 400 stands for all that they left alone."""
_SURE_MOVE = 1.05
"""Over half of the way from a keep to a drop. Only images that are very like several picks move so far."""
_RISKED_SHARE, _RISKED_PER_PICK = 0.018, 3
"""Less sure moves take no more than this share of the right images, so that errors would cost little."""
_SHORTLIST = 10_000
_WHOLE_CLASS = 0.9
_PLAINLY_RIGHT = 0.9
"""An image with this score leaves with its kind only if most of those that the person dropped had it too."""
_FEWEST_OF_A_KIND, _KIND_RATIO = 5, 4
"""A kind is unwanted once this many are dropped, surely at this many times the rate of the other images."""


@dataclass(frozen=True)
class Picks:
    kernel: Kernel
    scores: np.ndarray
    threshold: float
    """The score from which a pair is kept."""

    @property
    def pairs(self) -> Pairs:
        return self.kernel.pairs

    def spread(self, picked: Answers, kinds: np.ndarray) -> np.ndarray:
        """The scores, with new ones for the pairs that the picks take across the threshold.

        `kinds` has a number for each pair that is a drawing, a package or the like, and -1 for the others.
        """
        places, belongs = self._without_whole_classes(*picked.among(self.pairs))
        if not len(places):
            return self.scores
        scores, labels = self.scores.copy(), self.pairs.label[places]
        if not self.kernel.shared:  # Each class is then a scope of its own.
            for label in np.unique(labels):
                own = labels == label
                self._move(scores, self.pairs.members[label], places[own], belongs[own])
            return scores
        self._move(scores, np.arange(len(scores)), places, belongs)
        is_kept = self.scores >= self.threshold
        is_doubted = self.scores < _PLAINLY_RIGHT
        for kind in unwanted_kinds(kinds, is_kept, places, belongs):
            were_doubted = is_doubted[places[(kinds[places] == kind) & is_kept[places]]].mean() > 0.5
            scores[(kinds == kind) & is_kept & (is_doubted | ~were_doubted)] = 1 - SETTINGS.surest
        return scores

    def _without_whole_classes(
        self, places: np.ndarray, belongs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """To drop all that a class kept, or keep all that it has, says nothing of how right images look."""
        pairs, is_kept = self.pairs, self.scores >= self.threshold
        said = np.zeros(len(pairs))
        said[places] = np.where(belongs, 1, -1)
        dropped = pairs.total(is_kept & (said < 0)) > _WHOLE_CLASS * pairs.total(is_kept)
        kept = pairs.total(said > 0) > _WHOLE_CLASS * pairs.total(np.ones(len(pairs)))
        label = pairs.label[places]
        stands = ~np.where(belongs, kept[label], dropped[label])
        return places[stands], belongs[stands]

    def _move(self, scores: np.ndarray, scope: np.ndarray, places: np.ndarray, belongs: np.ndarray) -> None:
        unanswered = np.setdiff1d(scope, places, assume_unique=True)
        is_kept = self.scores[unanswered] >= self.threshold
        places, belongs = heard(places, belongs, self.pairs, self.scores)
        observed, weights = self.weights(scope, places, belongs)
        risked = int(_RISKED_SHARE * self.scores[scope].sum())
        for word in np.unique(belongs):
            own = weights[:, int(word)]
            others = self._shortlist(unanswered[is_kept != word], places, own[: len(places)])
            moves = weighted_sums(self.kernel, others, observed, own)
            moved = expit(odds_of(self.scores[others]) + SETTINGS.answer_gain * moves)
            crossing = np.flatnonzero((moved >= self.threshold) == word)
            is_sure = np.abs(moves[crossing]) >= _SURE_MOVE
            allowed = max(is_sure.sum(), min(risked, _RISKED_PER_PICK * (belongs == word).sum()))
            surest = crossing[np.lexsort((-np.abs(moved[crossing] - self.threshold), ~is_sure))][:allowed]
            scores[others[surest]] = moved[surest]

    def weights(
        self, scope: np.ndarray, places: np.ndarray, belongs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The N observed pairs, the picks first, and N x 2 weights: of the drops, and of the keeps."""
        in_picked_class = np.isin(self.pairs.label[scope], self.pairs.label[places])
        silent, noises = zip(
            *map(self._silence, (scope[in_picked_class], scope[~in_picked_class])), strict=True
        )
        observed = np.concatenate([places, *silent])
        noise = np.concatenate([np.full(len(places), SETTINGS.answer_noise), *noises]).astype(np.float32)
        surprises = np.zeros((len(observed), 2), np.float32)
        surprise = np.where(belongs, 1, -1) - mean_of(self.scores[places])
        surprises[np.arange(len(places)), belongs.astype(int)] = surprise
        return observed, np.linalg.solve(self.kernel(observed, observed) + np.diag(noise), surprises)

    def _silence(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some of these pairs, and the noise at which they weigh as much as all that a person browsed."""
        chosen = places[sample(len(places), _SILENT)]
        browsed = np.bincount(self.pairs.label[places]).clip(max=_BROWSED).sum()
        noise = _SILENCE_NOISE * min(len(chosen) / max(browsed, 1), _SILENT)
        return chosen, np.full(len(chosen), max(noise, SETTINGS.answer_noise))

    def _shortlist(self, others: np.ndarray, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of very many pairs, those that the picks pull hardest."""
        if len(others) <= _SHORTLIST:
            return others
        pull = np.abs(weighted_sums(self.kernel, others, places, weights))
        return others[np.argsort(-pull)[:_SHORTLIST]]


def unwanted_kinds(
    kinds: np.ndarray, is_kept: np.ndarray, places: np.ndarray, belongs: np.ndarray
) -> list[int]:
    """Those that a person drops far more often than other kept images, and has never kept."""
    dropped = kinds[places[~belongs & is_kept[places]]]
    unwanted = []
    for kind in np.setdiff1d(dropped[dropped >= 0], kinds[places[belongs]]).tolist():
        count, share = (dropped == kind).sum(), (kinds[is_kept] == kind).mean()
        at_least = betaincinv(count, len(dropped) - count + 1, SETTINGS.significance)
        if count >= _FEWEST_OF_A_KIND and at_least * (1 - share) >= _KIND_RATIO * share * (1 - at_least):
            unwanted.append(kind)
    return unwanted
