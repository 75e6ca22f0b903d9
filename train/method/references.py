"""Reference providers: the distribution that the auxiliary classifier is drawn towards."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..settings import ReferenceName
from .dictionary import Dictionary
from .losses import one_hot

_SMOOTHING = 0.1
_NCR_NEIGHBORS = 10


class Clues(NamedTuple):
    p: Tensor
    z: Tensor
    labels: Tensor
    dictionary: Dictionary
    nearness: Tensor
    """B x Q: z . keys / temperature."""


def collective(clues: Clues) -> Tensor:
    """The opinions on the dictionary's keys, weighted by each key's nearness."""
    keys, opinions = clues.dictionary.contents()
    if not len(keys):
        return clues.p
    return torch.einsum("bq,qgk->bgk", clues.nearness.softmax(1), opinions)


def bootstrap(clues: Clues) -> Tensor:
    return clues.p


def smoothing(clues: Clues) -> Tensor:
    options = clues.p.shape[2]
    return (1 - _SMOOTHING) * one_hot(clues.labels, options) + _SMOOTHING / options


def scc(clues: Clues) -> Tensor:
    """The label as far as the model believes it, and its own prediction for the rest."""
    label = one_hot(clues.labels, clues.p.shape[2])
    confidence = (label * clues.p).sum(2, keepdim=True)
    return confidence * label + (1 - confidence) * clues.p


def ncr(clues: Clues) -> Tensor:
    """The predictions of the nearest others in the batch, weighted by similarity."""
    similarity = (clues.z @ clues.z.T).fill_diagonal_(-torch.inf)
    nearest = similarity.topk(min(_NCR_NEIGHBORS, len(similarity) - 1))
    weights = nearest.values.clamp_min(1e-6)
    return torch.einsum("bn,bngk->bgk", weights / weights.sum(1, keepdim=True), clues.p[nearest.indices])


PROVIDERS: dict[ReferenceName, Callable[[Clues], Tensor]] = {
    "collective": collective,
    "bootstrap": bootstrap,
    "smoothing": smoothing,
    "scc": scc,
    "ncr": ncr,
}
