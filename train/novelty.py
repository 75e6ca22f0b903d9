"""Telling an image of none of the classes: it is far from every class's centre."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Novelty(nn.Module):
    """Maps vectors to their cosine to the nearest centre, after whitening.

    Without whitening, a few broad directions (indoors or out, say) decide the cosine.
    """

    origin: Tensor
    whitening: Tensor
    centres: Tensor
    threshold: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("centres", torch.zeros(classes, width))
        self.register_buffer("threshold", torch.tensor(-1.0))

    def forward(self, v: Tensor) -> Tensor:
        return (F.normalize((v - self.origin) @ self.whitening) @ self.centres.T).amax(1)

    def fit(self, v: Tensor, labels: Tensor, unknown_share: float, origin: Tensor | None = None) -> None:
        """All the images shape the space; those labelled -1 have no part in a centre or the threshold."""
        whitening = torch.eye(v.shape[1])
        if origin is None:
            origin = v.mean(0)
            directions = F.normalize(v - origin).double()
            variances, axes = torch.linalg.eigh(directions.T @ directions / len(v))
            # The fewer the images, the less their variances are believed.
            whitening = (axes / (variances.abs() + 1 / v.shape[1] + 1 / len(v)).sqrt()).float()
        members, labels = F.normalize((v[labels >= 0] - origin) @ whitening), labels[labels >= 0]
        sums = torch.zeros(self.centres.shape).index_add_(0, labels, members)
        self.origin.copy_(origin)
        self.whitening.copy_(whitening)
        self.centres.copy_(F.normalize(sums))
        if len(members):
            without_itself = (members * F.normalize(sums[labels] - members)).sum(1)
            self.threshold.copy_(without_itself.quantile(unknown_share))
