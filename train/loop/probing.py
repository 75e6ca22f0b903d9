"""The probe of a small set: what it starts from and learns, and how well it does on images left out."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..method.noise import heed
from ..method.probe import Linear, Probe, Targets, probabilities
from ..model.network import Standardise, by_class
from .dataset import TrainingSet
from .labels import MASKED, Labels

_TRUST_IN_TEXTS = 0.5
"""The start is the zero-shot classifier at this share of its confidence."""
_FREEDOMS = {True: (1, 10), False: (1, 10, 100)}
"""Those that are tried, by whether there are texts to stay close to."""


class Tried(NamedTuple):
    probe: Probe
    targets: Targets
    freedom: float
    logits: Tensor
    """Out of fold."""
    merit: float

    def solved(self) -> Linear:
        return self.probe.fit(self.targets, self.freedom)


def best_probe(vectors: np.ndarray, texts: np.ndarray | None, data: TrainingSet, targets: Targets) -> Tried:
    """Of equally good ones, that which stays closest to its start."""
    probe, tried = _probe(vectors, texts, data), []
    for freedom in _FREEDOMS[texts is not None]:
        logits = probe.out_of_fold(targets, freedom, data.folds)
        merit = (
            _mean_precision(logits, data.labels) if probe.multi_label else expected_accuracy(logits, data)[0]
        )
        tried.append(Tried(probe, targets, freedom, logits, merit))
    return max(tried, key=lambda one: one.merit)


def targets_of(labels: Labels) -> Targets:
    """With one label an image, every class weighs the same, however few its images."""
    codes, takes_part = (
        torch.from_numpy(labels.entries.toarray()),
        torch.from_numpy(labels.takes_part)[:, None],
    )
    values = ((codes > 0) & takes_part).float()
    if labels.multi_label:
        return Targets(values, ((codes != MASKED) & takes_part).float())
    sizes = values.sum(0)
    return Targets(values, values @ (sizes[sizes > 0].mean() / sizes.clamp_min(1))[:, None])


def taught(targets: Targets, teacher: Tried, data: TrainingSet) -> Targets:
    """The teacher has half the say in a label that stands, and all of it in one that is in review.

    It has none in what a person decided.
    """
    multi_label, decisions = data.labels.multi_label, data.labels.decisions(np.arange(len(data.ids)))
    opinion = probabilities(teacher.solved()(teacher.probe.v), multi_label)
    as_choices = torch.stack([1 - opinion, opinion], dim=2) if multi_label else opinion[:, None]
    heeded, decided = heed(as_choices, decisions)
    opinion = targets.values.where(decided, by_class(heeded, multi_label))
    chances = torch.from_numpy(data.chances.toarray() * (data.labels.entries.toarray() == MASKED)).float()
    in_review = (chances > 0).float() if multi_label else chances.amax(1, keepdim=True)
    stands = targets.weights > 0
    return Targets(
        ((targets.values + opinion) / 2).where(stands, opinion), targets.weights.where(stands, in_review)
    )


def expected_accuracy(logits: Tensor, data: TrainingSet) -> tuple[float, float]:
    """The share of the right images whose best class is their own, and how many those are expected to be.

    Every label counts by its chance of being right. The kept ones alone would be the easy ones.
    """
    chances = data.chances.toarray()
    chances = chances / chances.sum(axis=1, keepdims=True).clip(1)
    count = max(float(chances.sum()), 1e-9)
    return float(chances[np.arange(len(chances)), logits.argmax(1)].sum() / count), count


def _mean_precision(logits: Tensor, labels: Labels) -> float:
    from sklearn.metrics import average_precision_score

    values, weights = (part.numpy() for part in targets_of(labels))
    by_class = [
        average_precision_score(values[:, label], logits[:, label], sample_weight=weights[:, label])
        for label in np.flatnonzero(values.any(axis=0))
    ]
    return float(np.mean(by_class))


def _probe(vectors: np.ndarray, texts: np.ndarray | None, data: TrainingSet) -> Probe:
    standardise, multi_label = Standardise.of(vectors), data.labels.multi_label
    zero_shot = torch.zeros(len(data.classes), vectors.shape[1]) if texts is None else torch.tensor(texts)
    weight = _TRUST_IN_TEXTS * zero_shot
    bias = torch.zeros(len(weight)) if multi_label else weight @ standardise.mean
    return Probe(standardise(torch.tensor(vectors)), Linear(weight / standardise.scale, bias), multi_label)
