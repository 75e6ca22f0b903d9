"""How much an image looks like the better images of its class, in logits."""

import numpy as np

from ...shared.vectors import leave_one_out_cosine
from ..class_stats import ClassStats
from ..inputs import Features


def extract(stats: ClassStats) -> Features:
    is_better = stats.seed_score >= np.median(stats.seed_score)
    if is_better.sum() < stats.params.fewest:
        return {}
    count = max(round(stats.params.nearest_share * is_better.sum()), 1)
    nearest = -np.partition(-stats.cosines[:, is_better], count, axis=1)[:, :count].mean(axis=1)
    cosines = {
        "nearest_gap": stats.gap(nearest),
        "centre_gap": stats.gap(to_centre(stats)),
    }
    return {name: stats.texts.scale * values for name, values in cosines.items()}


def to_centre(stats: ClassStats) -> np.ndarray:
    return leave_one_out_cosine(stats.vectors, stats.weights)


def class_signs(stats: ClassStats) -> dict[str, float]:
    """Whether the seeds agree, and whether the rest look like them."""
    distance = stats.texts.scale * (1 - to_centre(stats))
    return {
        "seed_spread": float(stats.of_seeds(distance)),
        "centre_spread": float(distance[stats.sample].std()),
    }
