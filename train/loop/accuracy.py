"""The accuracy that a model states of itself, from labels that may be wrong."""

import numpy as np

from ..model.metrics import interval
from .dataset import TrainingSet


def estimated(
    data: TrainingSet, rows: np.ndarray, predicted: np.ndarray
) -> tuple[dict[str, float], list[str]]:
    """From the out-of-fold classes of these rows: the figures, and the classes too small to measure.

    Every label counts by the judge's score, the dropped ones too, since the kept ones are the easy ones.
    That still favours easy images, so the interval's lower end counts by the score's root. A wrong label
    counts as a miss though the model may be right, so the upper end allows for the expected wrong ones.
    """
    classes, label = len(data.classes), data.likeliest[rows]
    chance, is_hit = data.best_chance[rows], predicted == label
    sampled, sizes = (np.bincount(x, minlength=classes) for x in (label, data.likeliest))
    stands_for = (sizes / sampled.clip(1))[label]
    count = max(float((stands_for * chance).sum() ** 2 / (stands_for**2 * chance).sum().clip(1e-9)), 1e-9)

    def share(weights: np.ndarray) -> float:
        return float((stands_for * weights * is_hit).sum() / (stands_for * weights).sum().clip(1e-9))

    top1, precision = (
        share(chance),
        float((stands_for * chance**2).sum() / (stands_for * chance).sum().clip(1e-9)),
    )
    can_tell = np.bincount(data.labels.pairs()[1], minlength=classes) >= 2
    hits, totals = (np.bincount(label, weights, classes)[can_tell] for weights in (chance * is_hit, chance))
    figures = {
        "top1": top1,
        "top1_low": float(interval(min(share(np.sqrt(chance)), top1), count)[0]),
        "top1_high": float(interval(min(top1 / max(precision, 1e-9), 1), count)[1]),
        **({"top1_by_class": float(np.mean(hits / totals.clip(1e-9)))} if can_tell.any() else {}),
    }
    return figures, [
        spec.name for spec, is_measured in zip(data.classes, can_tell, strict=True) if not is_measured
    ]
