"""The network: an encoder, and CAPro's heads on its vector."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.encoders.backbones import Backbone

PROJECTION_WIDTH = 128
_STATISTICS_FROM = 20_000
_DROPOUT = 0.5
_MOST_OWN_VIEWS = 256
"""With more classes than this, those of multi-label data share z: 5,000 views would be 82 million weights."""
_AUXILIARY_GAIN = 5.0
"""z has length 1, which would leave the auxiliary classifier too flat."""


class Standardise(nn.Module):
    """Centres frozen vectors and scales them to unit variance, so that the classifier can be confident."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Standardise":
        found, sample = cls(vectors.shape[1]), torch.tensor(vectors[:: len(vectors) // _STATISTICS_FROM + 1])
        found.mean.copy_(sample.mean(0))
        found.scale.copy_(1 / (sample - found.mean).square().mean().sqrt().clamp_min(1e-3))
        return found

    def forward(self, vectors: Tensor) -> Tensor:
        return (F.normalize(vectors) - self.mean) * self.scale


class Choices(nn.Linear):
    """A linear classifier with B x G x K logits. A softmax over (0, x) is the sigmoid of x."""

    def __init__(self, width: int, classes: int, multi_label: bool) -> None:
        super().__init__(width, classes)
        self.multi_label = multi_label
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    @torch.no_grad()
    def start_from(self, shares: Tensor) -> None:
        """Start at the G x K shares of the labels, so that no step is spent on learning them."""
        logits = shares.clamp_min(1e-9).log()
        self.bias.copy_(logits[:, 1] - logits[:, 0] if self.multi_label else logits[0] - logits.max())

    def forward(self, vectors: Tensor) -> Tensor:
        logits = super().forward(vectors)
        return F.pad(logits[:, :, None], (1, 0)) if self.multi_label else logits[:, None, :]


def by_class(choices: Tensor, multi_label: bool) -> Tensor:
    """From B x G x K to B x C."""
    return choices[:, :, 1] if multi_label else choices[:, 0]


def _two_layers(width_in: int, hidden: int, width_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width_in, hidden), nn.ReLU(), nn.Linear(hidden, width_out))


class Outputs(NamedTuple):
    v: Tensor
    logits: Tensor
    z: Tensor
    z_per_choice: Tensor
    auxiliary_logits: Tensor
    reconstruction: Tensor
    mixed_logits: Tensor | None = None


class Heads(nn.Module):
    def __init__(self, width: int, classes: int, multi_label: bool, frozen: bool) -> None:
        super().__init__()
        self.multi_label = multi_label
        self.classes = classes
        self.shape = (classes, 2) if multi_label else (1, classes)
        self.standardise = Standardise(width) if frozen else nn.Identity()
        self.classifier = Choices(width, classes, multi_label)
        self.projector = _two_layers(width, width, PROJECTION_WIDTH)
        self.reconstructor = _two_layers(PROJECTION_WIDTH, width, width)
        self.auxiliary = Choices(PROJECTION_WIDTH, classes, multi_label)
        has_views = multi_label and classes <= _MOST_OWN_VIEWS
        self.sub_projector = nn.Linear(PROJECTION_WIDTH, classes * PROJECTION_WIDTH) if has_views else None

    def forward(self, v: Tensor) -> Outputs:
        z = self.project(v)
        return Outputs(
            v, self.classifier(v), z, self.per_choice(z), self.auxiliary_logits(z), self.reconstructor(z)
        )

    def project(self, v: Tensor) -> Tensor:
        return F.normalize(self.projector(v))

    def auxiliary_logits(self, z: Tensor) -> Tensor:
        return _AUXILIARY_GAIN * self.auxiliary(z)

    def per_choice(self, z: Tensor) -> Tensor:
        """B x G x D: the view of z in which each choice has its prototypes. G is 1 where they share z."""
        if self.sub_projector is None:
            return z[:, None]
        return F.normalize(self.sub_projector(z).unflatten(1, (self.shape[0], -1)), dim=2)


class Network(nn.Module):
    """With no backbone, its inputs are stored vectors, and dropout makes their views."""

    def __init__(self, backbone: Backbone | None, heads: Heads) -> None:
        super().__init__()
        self.encoder = nn.Identity() if backbone is None else backbone
        self.heads = heads
        self.dropout = nn.Dropout(_DROPOUT if backbone is None else 0.0)
        self.half_precision: torch.dtype | None = None

    def vectors(self, inputs: Tensor, encoder: nn.Module | None = None) -> Tensor:
        with torch.autocast("cuda", self.half_precision) if self.half_precision else nullcontext():
            return (encoder or self.encoder)(inputs).float()

    def view(self, vectors: Tensor) -> Tensor:
        """The heads' input."""
        return self.dropout(self.heads.standardise(vectors))

    def forward(self, inputs: Tensor, mixed: Tensor | None = None, trains_encoder: bool = True) -> Outputs:
        with torch.set_grad_enabled(trains_encoder and torch.is_grad_enabled()):
            # One pass, since BatchNorm's statistics may not change between a forward and its backward.
            both = self.view(self.vectors(inputs if mixed is None else torch.cat([inputs, mixed])))
        out: Outputs = self.heads(both[: len(inputs)])
        return out if mixed is None else out._replace(mixed_logits=self.heads.classifier(both[len(inputs) :]))
