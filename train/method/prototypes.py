"""Visual prototypes: a unit vector for each option of each choice."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model.network import PROJECTION_WIDTH
from .losses import one_hot


def totals(z: Tensor, labels: Tensor, options: int) -> tuple[Tensor, Tensor]:
    """The sum (G x K x D) and the number (G x K x 1) of the B x G x D vectors under each label."""
    chosen = one_hot(labels, options)
    return torch.einsum("bgk,bgd->gkd", chosen, z), chosen.sum(0)[..., None]


class Prototypes(nn.Module):
    vectors: Tensor

    def __init__(self, shape: tuple[int, int], momentum: float, width: int = PROJECTION_WIDTH) -> None:
        super().__init__()
        self.momentum = momentum
        self.register_buffer("vectors", torch.zeros(*shape, width))

    def logits(self, z: Tensor, temperature: float) -> Tensor:
        return torch.einsum("bgd,gkd->bgk", z / temperature, self.vectors)

    def start(self, sums: Tensor) -> None:
        self.vectors.copy_(F.normalize(sums, dim=2))

    def update(self, sums: Tensor, counts: Tensor) -> None:
        """n steps of the moving average towards the batch's mean, taken at once."""
        stays = self.momentum**counts
        self.start(stays * self.vectors + (1 - stays) * sums / counts.clamp_min(1))
