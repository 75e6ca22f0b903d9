"""Metrics, gathered batch by batch so that the N x C scores are never whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .classifier import Prediction

_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Predictions:
    """A model's predictions beside the truth. Each pass over them asks the model again."""

    truth: sparse.csr_array
    """N x C flags, with none in the row of an image of none of the classes."""
    predict: Callable[[slice], Prediction]

    def __iter__(self) -> Iterator[tuple[np.ndarray, Prediction]]:
        count, classes = self.truth.shape
        size = max(_BATCH_CELLS // max(classes, 1024), 1)
        for start in range(0, count, size):
            rows = slice(start, start + size)
            yield self.truth[rows].toarray(), self.predict(rows)


def measure(predictions: Predictions, multi_label: bool) -> dict[str, float]:
    in_set = predictions.truth.sum(axis=1) > 0
    if not in_set.any():
        return {}
    found = _multi_label(predictions) if multi_label else _accuracies(predictions, in_set.sum())
    if not in_set.all():
        found |= _open_set(predictions, in_set)
    return {name: float(value) for name, value in found.items()}


def top(scores: np.ndarray, k: int) -> np.ndarray:
    """Flags at each row's k highest scores. Of equal ones, the first count."""
    k = min(k, scores.shape[1])
    least = np.partition(scores, -k, axis=1)[:, [-k]]
    above, level = scores > least, scores == least
    return above | level & (level.cumsum(axis=1, dtype=np.int32) <= k - above.sum(axis=1, keepdims=True))


def tally(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """For each column, its hits, its guesses and its true flags."""
    return np.stack([flags.sum(axis=0) for flags in (truth & guess, guess, truth)])


def _f1(tallies: np.ndarray) -> float:
    """The harmonic mean of precision and recall, each averaged over the columns."""
    precision, recall = (tallies[0] / np.maximum(tallies[1:], 1)).mean(axis=1)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def _accuracies(predictions: Predictions, count: int) -> dict[str, float]:
    hits = [
        [(top(found.scores, k) & truth).any(axis=1).sum() for k in (1, 5)] for truth, found in predictions
    ]
    return dict(zip(("top1", "top5"), np.sum(hits, axis=0) / count, strict=True))


def _open_set(predictions: Predictions, in_set: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    known, by_class = [], np.zeros((3, predictions.truth.shape[1] + 1), np.int64)
    for truth, found in predictions:
        known.append(found.known)
        by_class += tally(*(np.column_stack([flags, ~flags.any(axis=1)]) for flags in (truth, found.chosen)))
    return {"open_auroc": roc_auc_score(in_set, np.concatenate(known)), "open_c_f1": _f1(by_class)}


def _multi_label(predictions: Predictions) -> dict[str, float]:
    """On each image's top 3. The paper's O-F1 is the one by image, and its mAP the micro one."""
    by_class, by_image, classes, scores = np.zeros((3, predictions.truth.shape[1]), np.int64), [], [], []
    for truth, found in predictions:
        guess = top(found.scores, 3)
        by_class += tally(truth, guess)
        by_image.append(tally(truth.T, guess.T))
        classes.append(np.nonzero(truth)[1])
        scores.append(found.scores[truth])
    true_scores = np.concatenate(scores)
    apart, pooled = _Ranking(np.concatenate(classes), true_scores), _Ranking(np.zeros(1, int), true_scores)
    for _, found in predictions:
        apart.count(found.scores.T)
        pooled.count(found.scores.reshape(1, -1))
    return {
        "map": apart.mean_average_precision(),
        "map_micro": pooled.mean_average_precision(),
        "c_f1": _f1(by_class),
        "o_f1": _f1(by_class.sum(axis=1, keepdims=True)),
        "o_f1_by_image": _f1(np.hstack(by_image)),
    }


class _Ranking:
    """Exact average precision from the true labels' scores, and a count of all the scores that reach each."""

    def __init__(self, groups: np.ndarray, true_scores: np.ndarray) -> None:
        self.keys = np.sort(self._keys(groups, true_scores))
        self.groups = self.keys >> 32
        self.reaching = np.zeros(len(self.keys), np.int64)

    def count(self, scores: np.ndarray) -> None:
        """Take in more scores, a row of them for each group."""
        self.reaching += self._reaching(self._keys(np.arange(len(scores))[:, None], np.sort(scores)).ravel())

    def mean_average_precision(self) -> float:
        sizes = np.bincount(self.groups)
        precision = self._reaching(self.keys) / self.reaching
        return float((precision / sizes[self.groups]).sum() / np.count_nonzero(sizes))

    def _reaching(self, keys: np.ndarray) -> np.ndarray:
        """For each true label, how many of these sorted keys are of its group and no lower than it."""
        return np.searchsorted(keys, (self.groups + 1) << 32) - np.searchsorted(keys, self.keys)

    @staticmethod
    def _keys(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Numbers that sort by group, then by score: the bits of a probability sort as it does."""
        return groups.astype(np.int64) << 32 | scores.astype(np.float32).view(np.int32)
