"""Noise removal: correcting or setting aside labels that the model does not believe."""

import torch
from torch import Tensor

from .losses import softmax


def blend(logits: Tensor, prototype_logits: Tensor, alpha: float) -> Tensor:
    """The opinion of a classifier and of the prototypes together."""
    return torch.lerp(softmax(prototype_logits), softmax(logits), alpha)


def remove_noise(opinion: Tensor, labels: Tensor, protected: Tensor, gamma: float, classes: int) -> Tensor:
    """A confident opinion replaces the label; one that rates the label below chance sets it aside."""
    confidence, favourite = opinion.max(2)
    support = opinion.gather(2, labels.clamp_min(0)[..., None])[..., 0]
    cleaned = torch.where(confidence > gamma, favourite, torch.where(support >= 1 / classes, labels, -1))
    return torch.where(protected | (labels < 0), labels, cleaned)
