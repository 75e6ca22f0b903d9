"""Noise removal: correcting or setting aside labels that the model does not believe."""

import torch
from torch import Tensor

from .losses import softmax


def blend(logits: Tensor, prototype_logits: Tensor, alpha: float) -> Tensor:
    """The opinion of a classifier and of the prototypes together."""
    return torch.lerp(softmax(prototype_logits), softmax(logits), alpha)


def heed(opinion: Tensor, decisions: Tensor | None) -> tuple[Tensor, Tensor]:
    """The opinion without the options that a person refused, and the B x G choices that a person made.

    The other options gain nothing, since a refusal says nothing in their favour.
    """
    if decisions is None:
        return opinion, opinion.new_zeros(opinion.shape[:2], dtype=torch.bool)
    return opinion * (decisions >= 0), (decisions > 0).any(2)


def remove_noise(opinion: Tensor, labels: Tensor, protected: Tensor, gamma: float, classes: int) -> Tensor:
    """A confident opinion replaces the label; one that rates the label below chance sets it aside."""
    confidence, favourite = opinion.max(2)
    support = opinion.gather(2, labels.clamp_min(0)[..., None])[..., 0]
    cleaned = torch.where(confidence > gamma, favourite, torch.where(support >= 1 / classes, labels, -1))
    return torch.where(protected | (labels < 0), labels, cleaned)
