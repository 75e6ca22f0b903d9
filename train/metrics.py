"""Metrics on N x C arrays. `truth` has no flag in the row of an image of none of the classes."""

import numpy as np


def measure(
    truth: np.ndarray, scores: np.ndarray, known: np.ndarray, chosen: np.ndarray, multi_label: bool
) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    in_set, found = truth.any(axis=1), {}
    if in_set.any():
        found = (
            multi_label_metrics(truth, scores) if multi_label else accuracies(truth[in_set], scores[in_set])
        )
    if in_set.any() and not in_set.all():
        found["open_auroc"] = roc_auc_score(in_set, known)
        found["open_c_f1"] = class_f1(
            np.column_stack([truth, ~in_set]), np.column_stack([chosen, ~chosen.any(1)])
        )
    return {name: float(value) for name, value in found.items()}


def top(scores: np.ndarray, k: int) -> np.ndarray:
    flags = np.zeros(scores.shape, bool)
    np.put_along_axis(flags, np.argsort(-scores, axis=1, kind="stable")[:, :k], True, axis=1)
    return flags


def accuracies(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    return {f"top{k}": (top(scores, k) & truth).any(axis=1).mean() for k in (1, 5)}


def class_f1(truth: np.ndarray, guess: np.ndarray) -> float:
    """The harmonic mean of precision and recall, each averaged over the classes (the columns)."""
    hits = (truth & guess).sum(axis=0)
    return _harmonic(*((hits / np.maximum(flags.sum(axis=0), 1)).mean() for flags in (guess, truth)))


def multi_label_metrics(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """On each image's top 3. The paper's O-F1 is the one by image, and its mAP the micro one."""
    from sklearn.metrics import average_precision_score

    guess, seen = top(scores, 3), np.flatnonzero(truth.any(axis=0))
    hits = (guess & truth).sum()
    return {
        "map": float(np.mean([average_precision_score(truth[:, c], scores[:, c]) for c in seen])),
        "map_micro": average_precision_score(truth.ravel(), scores.ravel()),
        "c_f1": class_f1(truth, guess),
        "o_f1": _harmonic(hits / guess.sum(), hits / truth.sum()),
        "o_f1_by_image": class_f1(truth.T, guess.T),
    }


def _harmonic(a: float, b: float) -> float:
    return 2 * a * b / (a + b) if a + b else 0.0
