"""Setting the threshold for "none of these", on images that the centres have not seen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..model.novelty import Novelty

_USUAL_SHARE, _MOST_SHARE, _LET_IN = 0.02, 0.1, 0.05
_OUTLYING = 4
"""A member that lies so many robust spreads under the median is given up, however many there are."""
_FEWEST, _BATCH = 10, 4096


@dataclass(frozen=True)
class Sample:
    """Each array has an entry for every image."""

    v: Tensor
    labels: Tensor
    """-1 for a stranger."""
    folds: np.ndarray
    shapes: np.ndarray
    """Whether it goes into the centres."""
    is_asked: np.ndarray
    """Whether its `known` is wanted."""
    is_sure: np.ndarray
    """The members that the judge believes most. The threshold is set on those."""
    is_dropped: np.ndarray
    is_negative: np.ndarray
    """The strangers that the user gave."""


def fit_novelty(
    novelty: Novelty, sample: Sample, zero: Tensor | None, texts: Tensor | None, share: float | None
) -> np.ndarray:
    """Fit it on the CPU, and return the out-of-fold `known` of the images that are asked."""

    def fit(rows: np.ndarray) -> None:
        novelty.fit(sample.v[rows], sample.labels[rows], zero, texts)

    terms = np.zeros((2, len(sample.v)), np.float32)
    for fold in np.unique(sample.folds):
        others = sample.shapes & (sample.folds != fold)
        fit(others if others.any() else sample.shapes)
        for at in torch.from_numpy(np.flatnonzero(sample.is_asked & (sample.folds == fold))).split(_BATCH):
            terms[:, at.numpy()] = torch.stack(novelty.terms(sample.v[at])).numpy()
    fit(sample.shapes)

    sure = sample.is_sure & sample.is_asked
    sure = sure if sure.sum() >= _FEWEST else (sample.labels.numpy() >= 0) & sample.is_asked
    nearness, pole_fit = terms
    spreads, centre = terms[:, sure].std(axis=1), float(np.median(pole_fit[sure]))
    weight = float(spreads[0] / spreads[1]) if spreads[1] > 1e-6 else 0.0  # so that both have an equal say
    novelty.weigh_fit(weight, centre)
    known = (nearness + weight * (pole_fit - centre)).clip(-1)
    dropped = known[sample.is_dropped & sample.is_asked]
    novelty.threshold.fill_(threshold_for(known[sure], dropped, known[sample.is_negative], share))
    return known


def threshold_for(
    members: np.ndarray, dropped: np.ndarray, negatives: np.ndarray, share: float | None
) -> float:
    """From the `known` of each kind. It gives up few members, unless outliers or negatives ask for more."""
    if share is not None:
        return float(np.quantile(members, share))
    middle, (usual, highest) = np.median(members), np.quantile(members, [_USUAL_SHARE, _MOST_SHARE])
    wanted = [middle - _OUTLYING * 1.4826 * np.median(np.abs(members - middle))]
    # Where all that was dropped lies well under the members, the middle of the gap is safest for both.
    outside = np.quantile(dropped, 1 - _LET_IN) if len(dropped) >= _FEWEST else usual
    wanted.append((usual + min(outside, usual)) / 2)
    if len(negatives):
        wanted.append(np.quantile(negatives, 1 - _LET_IN, method="higher") + 1e-4)
    return float(min(max(wanted), highest))
