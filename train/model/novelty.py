"""Telling an image of none of the classes: it is far from every class, or near what was dropped."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MOST_STRANGERS, _STRANGER_SAMPLE, _ROUNDS = 256, 20_000, 5
_STRANGER_WEIGHT = 0.5


class Novelty(nn.Module):
    """Maps vectors to their cosine to the nearest class, less a penalty for being near a stranger.

    A stranger is the centre of some images that the cleaning dropped, such as a breed that is no class.
    Only nearness beyond the `usual` of the members counts, so being far from everything earns nothing.
    Without whitening, a few broad directions (indoors or out, say) decide the cosine.
    """

    origin: Tensor
    whitening: Tensor
    centres: Tensor
    strangers: Tensor
    usual: Tensor
    threshold: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("centres", torch.zeros(classes, width))
        self.register_buffer("strangers", torch.zeros(_MOST_STRANGERS, width))
        self.register_buffer("usual", torch.tensor(0.0))
        self.register_buffer("threshold", torch.tensor(-1.0))

    def forward(self, v: Tensor) -> Tensor:
        directions = F.normalize((v - self.origin) @ self.whitening)
        return self._known((directions @ self.centres.T).amax(1), (directions @ self.strangers.T).amax(1))

    def _known(self, to_class: Tensor, to_stranger: Tensor) -> Tensor:
        excess = (to_stranger - self.usual.to(to_stranger.device)).clamp_min(0)
        return (to_class - _STRANGER_WEIGHT * excess).clamp_min(-1)

    def fit(self, v: Tensor, labels: Tensor, unknown_share: float, origin: Tensor | None = None) -> None:
        """All the images shape the space; those labelled -1 make the strangers."""
        whitening = torch.eye(v.shape[1])
        if origin is None:
            origin = v.mean(0)
            directions = F.normalize(v - origin).double()
            variances, axes = torch.linalg.eigh(directions.T @ directions / len(v))
            # The fewer the images, the less their variances are believed.
            whitening = (axes / (variances.abs() + 1 / v.shape[1] + 1 / len(v)).sqrt()).float()
        whitened = F.normalize((v - origin) @ whitening)
        members, strangers = whitened[labels >= 0], _centres_of(whitened[labels < 0])
        labels = labels[labels >= 0]
        sums = torch.zeros(self.centres.shape).index_add_(0, labels, members)
        self.origin.copy_(origin)
        self.whitening.copy_(whitening)
        self.centres.copy_(F.normalize(sums))
        self.strangers.zero_()[: len(strangers)] = strangers
        if len(members):
            without_itself = (members * F.normalize(sums[labels] - members)).sum(1)
            to_stranger = (members @ self.strangers.cpu().T).amax(1)
            self.usual.copy_(to_stranger.median())
            self.threshold.copy_(self._known(without_itself, to_stranger).quantile(unknown_share))


def _centres_of(directions: Tensor) -> Tensor:
    """Spherical k-means, from rows that are spread evenly."""
    directions = directions[:: len(directions) // _STRANGER_SAMPLE + 1]
    centres = directions[:: len(directions) // _MOST_STRANGERS + 1]
    for _ in range(_ROUNDS if len(centres) else 0):
        nearest = (directions @ centres.T).argmax(1)
        centres = F.normalize(torch.zeros_like(centres).index_add_(0, nearest, directions))
    return centres
