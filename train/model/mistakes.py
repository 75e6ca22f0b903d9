"""How a model does by class, and where it goes wrong, in the labels that `predict` gives."""

from typing import Any, NamedTuple

import numpy as np

from .metrics import Predictions, interval, tally


class Mistakes(NamedTuple):
    """For each image: its row, the class and the score of its worst mistake, and a true class or -1."""

    row: np.ndarray
    label: np.ndarray
    score: np.ndarray
    true: np.ndarray

    def at(self, places: np.ndarray) -> "Mistakes":
        return Mistakes(*(column[places] for column in self))


class Outcomes(NamedTuple):
    tallies: np.ndarray
    given: Mistakes
    """Labels that are not true, the surest first."""
    missed: Mistakes
    """True labels that were not given. With one label an image, only of those that got none."""

    def by_class(self, names: list[str]) -> list[dict[str, Any]]:
        """The weakest first, and those without an image last."""
        rows = []
        for name, (hits, given, true) in zip(names, self.tallies.T.tolist(), strict=True):
            low, high = interval(hits / true, true) if true else (None, None)
            shares = {"precision": hits / given if given else None, "recall": hits / true if true else None}
            rows.append({"name": name, "images": true, **shares, "recall_low": low, "recall_high": high})
        return sorted(rows, key=lambda row: row["recall"] if row["images"] else 2)

    def confusions(self) -> list[Mistakes]:
        """The wrong labels by their pair of classes, the commonest pair first."""
        pair = (self.given.true + 1) * self.tallies.shape[1] + self.given.label
        order = np.argsort(pair, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(pair[order])) + 1) if len(order) else []
        return [self.given.at(group) for group in sorted(groups, key=len, reverse=True)]


def outcomes_of(predictions: Predictions, multi_label: bool) -> Outcomes:
    tallies, given, missed, start = np.zeros((3, predictions.truth.shape[1]), np.int64), [], [], 0
    for truth, found in predictions:
        tallies += tally(truth, found.chosen)
        counts_as_missed = multi_label | ~found.chosen.any(axis=1, keepdims=True)
        given.append(_worst(found.chosen & ~truth, found.scores, found.scores, truth, start))
        missed.append(
            _worst(truth & ~found.chosen & counts_as_missed, -found.scores, found.scores, truth, start)
        )
        start += len(truth)
    wrong, lacking = (Mistakes(*map(np.concatenate, zip(*parts, strict=True))) for parts in (given, missed))
    return Outcomes(tallies, wrong.at(np.argsort(-wrong.score)), lacking.at(np.argsort(lacking.score)))


def _worst(
    flags: np.ndarray, badness: np.ndarray, scores: np.ndarray, truth: np.ndarray, start: int
) -> Mistakes:
    rows = np.flatnonzero(flags.any(axis=1))
    label = np.where(flags, badness, -2)[rows].argmax(axis=1)
    true = np.where(truth[rows].any(axis=1), truth[rows].argmax(axis=1), -1)
    return Mistakes(start + rows, label, scores[rows, label], true)
