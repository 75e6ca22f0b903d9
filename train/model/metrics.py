"""Metrics, gathered batch by batch so that the N x C scores are never whole in memory."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from ...pipeline import matrices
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


def summary(predictions: Predictions, multi_label: bool) -> dict[str, float]:
    """The paper's metrics, and plain figures on the labels that the model gives."""
    found, in_set = measure(predictions, multi_label), predictions.truth.sum(axis=1) > 0
    if not found:
        return found
    totals, labelled = np.zeros(3), []
    for truth, answer in predictions:
        totals += tally(truth, answer.chosen).sum(axis=1)
        labelled.append(answer.chosen.any(axis=1))
    (hits, given, true), has_label = totals.tolist(), np.concatenate(labelled)
    plain = {
        "precision": hits / max(given, 1),
        "recall": hits / true,
        "refused": 1 - has_label[in_set].mean(),
    }
    if not in_set.all():
        plain["strangers_labelled"] = has_label[~in_set].mean()
    leading = with_interval("top1", found["top1"], in_set.sum()) if "top1" in found else {}
    return leading | {name: float(value) for name, value in plain.items()} | found


def interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's, at 95%."""
    pull = 1.96**2 / max(count, 1e-9)
    middle, reach = share + pull / 2, math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    return max((middle - reach) / (1 + pull), 0), min((middle + reach) / (1 + pull), 1)


def with_interval(name: str, share: float, count: float) -> dict[str, float]:
    low, high = interval(share, count)
    return {name: share, f"{name}_low": float(low), f"{name}_high": float(high)}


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
    hits, in_top5, sizes = np.zeros(predictions.truth.shape[1]), 0, predictions.truth.sum(axis=0)
    for truth, found in predictions:
        hits += (top(found.scores, 1) & truth).sum(axis=0)
        in_top5 += (top(found.scores, 5) & truth).any(axis=1).sum()
    by_class = (hits[sizes > 0] / sizes[sizes > 0]).mean()
    return {"top1": hits.sum() / count, "top1_by_class": by_class, "top5": in_top5 / count}


def _open_set(predictions: Predictions, in_set: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    known, by_class = [], np.zeros((3, predictions.truth.shape[1] + 1), np.int64)
    for truth, found in predictions:
        known.append(found.known)
        by_class += tally(*(np.column_stack([flags, ~flags.any(axis=1)]) for flags in (truth, found.chosen)))
    return {"open_auroc": roc_auc_score(in_set, np.concatenate(known)), "open_c_f1": _f1(by_class)}


def _multi_label(predictions: Predictions) -> dict[str, float]:
    """The F1s are on each image's top 3. The paper's O-F1 is the one by image, and its mAP the micro one."""
    count, classes = predictions.truth.shape
    by_class, by_image = np.zeros((3, classes), np.int64), []

    def batches() -> Iterator[np.ndarray]:
        for truth, found in predictions:
            guess = top(found.scores, 3)
            by_class[:] += tally(truth, guess)
            by_image.append(tally(truth.T, guess.T))
            yield found.scores

    scores = matrices.stacked(batches(), count, Path(tempfile.gettempdir()))
    return {
        "map": _mean_average_precision(predictions.truth, scores),
        "map_micro": _pooled_average_precision(predictions.truth, scores),
        "c_f1": _f1(by_class),
        "o_f1": _f1(by_class.sum(axis=1, keepdims=True)),
        "o_f1_by_image": _f1(np.hstack(by_image)),
    }


def _mean_average_precision(truth: sparse.csr_array, scores: np.ndarray) -> float:
    """Over the classes that have an image. Both are N x C."""
    true_rows, found = truth.T.tolil().rows, []
    width = max(_BATCH_CELLS // len(scores), 1)
    for start in range(0, scores.shape[1], width):
        columns = np.ascontiguousarray(scores[:, start : start + width].T)
        for column, rows in zip(columns, true_rows[start : start + width], strict=True):
            if rows:
                found.append(_average_precision(column[rows], [column]))
    return float(np.mean(found))


def _pooled_average_precision(truth: sparse.csr_array, scores: np.ndarray) -> float:
    """Of all N x C scores in one ranking."""
    parts = np.array_split(scores, scores.size // _BATCH_CELLS + 1)
    return _average_precision(scores[truth.nonzero()], parts)


def _average_precision(true_scores: np.ndarray, all_scores: Iterable[np.ndarray]) -> float:
    """Of scores that come in parts, among which those of the true labels are `true_scores`.

    Only the true labels' scores are thresholds that count. So each wrong score is rounded down to one of
    those, and they stand as one weighted sample there.
    """
    from sklearn.metrics import average_precision_score

    levels, right = np.unique(true_scores, return_counts=True)
    at_least = sum(part.size - np.searchsorted(np.sort(part, axis=None), levels) for part in all_scores)
    wrong = -np.diff(at_least, append=0) - right
    is_right, weights = np.repeat([True, False], len(levels)), np.concatenate([right, wrong])
    return float(average_precision_score(is_right, np.tile(levels, 2), sample_weight=weights))
