"""Making a trained model's answers mean what they say."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .dataset import place_in_class
from .labels import MASKED, Labels

_IMAGES = 100_000
_MIN_POSITIVES = 5
_BINS = 128
"""Each class's scale is fitted to this many ranges of its logits, so the fit's cost ignores the rows."""
_FEW, _MANY = 20, 200
"""Images of one class: the least that make a centre, and the most that never crowd out other classes."""


def sample_rows(rows: np.ndarray, limit: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:limit])


def balanced_rows(labels: Labels) -> np.ndarray:
    """A sample with some images of every class, and the set's own share of images of none.

    A uniform one would miss small classes, and whitening would flatten a class that fills most of it.
    """
    images, classes = labels.pairs()
    sizes = np.bincount(classes)
    sizes = sizes[sizes > 0]
    most = min(max(4 * float(np.median(sizes)), _MANY), max(_IMAGES // len(sizes), _FEW))
    members, others = images[place_in_class(classes) < most], np.flatnonzero(~labels.takes_part)
    return np.union1d(members, sample_rows(others, min(len(others) * len(members) // len(images), _IMAGES)))


def best_thresholds(scores: np.ndarray, codes: np.ndarray) -> Tensor:
    """For each column of N x C scores, the threshold with the best F1. A rare class keeps 0.5."""
    from sklearn.metrics import precision_recall_curve

    thresholds = torch.full([scores.shape[1]], 0.5)
    for label in np.flatnonzero((codes > 0).sum(axis=0) >= _MIN_POSITIVES):
        counts = codes[:, label] != MASKED
        precision, recall, levels = precision_recall_curve(codes[counts, label] > 0, scores[counts, label])
        best = np.argmax((precision * recall / (precision + recall + 1e-9))[:-1])
        below = levels[best - 1] if best else 0
        thresholds[label] = float((below + levels[best]) / 2)
    return thresholds


def platt(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Platt scaling: the slope and shift, each (C,), that fit each column's sigmoid to its targets.

    `logits` and `targets` are N x C, and the targets lie between 0 and 1.
    """
    positives, negatives = targets.sum(0), (1 - targets).sum(0)
    logits, targets, counts = _binned(logits, targets)
    targets = targets * (positives + 1) / (positives + 2) + (1 - targets) / (negatives + 2)
    log_slope, shift = (torch.zeros(logits.shape[1], requires_grad=True) for _ in range(2))
    optimizer = torch.optim.LBFGS([log_slope, shift], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        losses = F.binary_cross_entropy_with_logits(
            logits * log_slope.exp() + shift, targets, weight=counts, reduction="none"
        )
        total = (losses.sum(0) / positives.clamp_min(1)).sum()
        total.backward()
        return total

    optimizer.step(loss)
    enough = torch.minimum(positives, negatives) >= _MIN_POSITIVES
    return log_slope.detach().where(enough, 0).exp(), shift.detach().where(enough, 0)


def _binned(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean logit, mean target and count of rows in each bin of each column. Each is bins x C."""
    low, high = logits.aminmax(dim=0)
    bins = ((logits - low) * ((_BINS - 1) / (high - low).clamp_min(1e-6))).long()

    def sums(values: Tensor) -> Tensor:
        return logits.new_zeros(_BINS, logits.shape[1]).scatter_add_(0, bins, values)

    counts = sums(logits.new_ones(1).expand_as(logits))
    return sums(logits) / counts.clamp_min(1), sums(targets) / counts.clamp_min(1), counts
