"""Linear discriminant analysis. It needs only sums over the images, so one pass serves any size of set."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

NEVER = -1e4
"""The logit of a class that has no image."""


class Linear(NamedTuple):
    weight: Tensor
    """C x D."""
    bias: Tensor

    def __call__(self, v: Tensor) -> Tensor:
        return F.linear(v, self.weight, self.bias)


class Moments(NamedTuple):
    """Weighted sums over some images, which add up over parts of a set."""

    counts: Tensor
    """C."""
    sums: Tensor
    """C x D."""
    size: Tensor
    """Of all the images, with several labels or none."""
    total: Tensor
    """D."""
    squares: Tensor
    """D x D."""

    @classmethod
    def of(cls, v: Tensor, labels: Tensor, weights: Tensor) -> "Moments":
        """`labels` (N x C, perhaps sparse) has the weight of each label, and `weights` of each image."""
        by_class = labels.T @ F.pad(v, (1, 0), value=1)
        return cls(by_class[:, 0], by_class[:, 1:], weights.sum(), weights @ v, (v.T * weights) @ v)

    def plus(self, other: "Moments", sign: int = 1) -> "Moments":
        return Moments(*(ours + sign * theirs for ours, theirs in zip(self, other, strict=True)))


def one_of_several(moments: Moments) -> Linear:
    """Every class has the same prior, however few its images."""
    has_images = moments.counts > 1e-3
    counts = moments.counts.where(has_images, 1)
    means = moments.sums / counts[:, None]
    covariance = (moments.squares - moments.sums.T @ means) / (moments.size - has_images.sum()).clamp_min(1)
    precision = _shrunk_inverse(covariance, moments.size)
    centre = means[has_images].mean(0).nan_to_num()
    weight = (means - centre) @ precision
    # The mean of a few images lies too far out by its own noise, which would count against a rare class.
    distances = (weight * (means - centre)).sum(1) - (precision * covariance).sum() / counts.clamp_min(1)
    return Linear(weight, (-distances / 2 - weight @ centre).where(has_images, NEVER))


def each_against_the_rest(moments: Moments) -> Linear:
    """For several labels an image. Each logit has a mean of 0 and a variance of 1 over the set."""
    count = moments.size.clamp_min(1)
    centre = moments.total / count
    covariance = moments.squares / count - centre.outer(centre)
    weight = (moments.sums - moments.counts.outer(centre)) @ _shrunk_inverse(covariance, count)
    weight = weight / ((weight @ covariance) * weight).sum(1, keepdim=True).clamp_min(1e-9).sqrt()
    return Linear(weight, -weight @ centre)


def _shrunk_inverse(covariance: Tensor, count: Tensor) -> Tensor:
    """The fewer the images for each dimension, the less their covariance is believed."""
    width = len(covariance)
    ridge = covariance.diagonal().mean().clamp_min(1e-3) * (1 + width / count.clamp_min(1))
    return torch.linalg.inv(covariance + ridge * torch.eye(width))
