"""A linear classifier that is solved exactly, and is drawn towards a start such as the class texts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_STEPS = 100
_NEVER = -1e4
"""The logit of a class that has no image."""


class Linear(NamedTuple):
    weight: Tensor
    """C x D."""
    bias: Tensor

    def __call__(self, v: Tensor) -> Tensor:
        return F.linear(v, self.weight, self.bias)


class Targets(NamedTuple):
    values: Tensor
    """N x C, from 0 to 1."""
    weights: Tensor
    """N x C for several labels an image, and otherwise N x 1. What has 0 takes no part."""


@dataclass(frozen=True)
class Probe:
    v: Tensor
    """N x D, of unit variance."""
    start: Linear
    multi_label: bool

    def fit(self, targets: Targets, freedom: float, rows: np.ndarray | None = None) -> Linear:
        """It minimises the summed loss of these rows, plus the squared change over twice the `freedom`."""
        counts = targets.weights.any(dim=1) & torch.as_tensor(True if rows is None else rows)
        v, values, weights = self.v[counts], targets.values[counts], targets.weights[counts]
        offset, length = self.start(v), v.shape[1] ** 0.5
        change, shift = (torch.zeros_like(part, requires_grad=True) for part in self.start)
        optimizer = torch.optim.LBFGS(
            [change, shift], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            logits = offset + F.linear(v, change / length, shift)
            if self.multi_label:  # Its shift stands for how rare a label is, and so is nearly free.
                total = F.binary_cross_entropy_with_logits(logits, values, weights, reduction="sum")
            else:
                total = -(weights * values * logits.log_softmax(1)).sum()
            size = change.square().sum() + (0.01 if self.multi_label else 1) * shift.square().sum()
            (total := total + size / (2 * freedom)).backward()
            return total

        optimizer.step(loss)
        has_images = (targets.values * targets.weights).amax(0) > 0
        bias = (self.start.bias + shift.detach()).where(has_images, _NEVER)
        return Linear(self.start.weight + change.detach() / length, bias)

    def out_of_fold(self, targets: Targets, freedom: float, folds: np.ndarray) -> Tensor:
        """N x C logits, each from a fit that has not seen the image's fold."""
        logits = self.start(self.v)
        for fold in np.unique(folds):
            logits[folds == fold] = self.fit(targets, freedom, folds != fold)(self.v[folds == fold])
        return logits


def probabilities(logits: Tensor, multi_label: bool) -> Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(1)
