"""Fitting "none of these", on images that the centres have not seen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..model.novelty import TERMS, Novelty

_USUAL_SHARE, _MOST_SHARE, _LET_IN = 0.02, 0.1, 0.05
_OUTLYING = 4
"""A member that lies so many robust spreads under the median is given up, however many there are."""
_SIBLINGS = 0.5
"""Near strangers that a model is expected to meet, for each member."""
_CLASS_FOLDS = 6
"""Of more classes than this, several are hidden at a time."""
_FEWEST, _BATCH = 10, 1024


@dataclass(frozen=True)
class Sample:
    """Each array has an entry for every image."""

    v: Tensor
    labels: Tensor
    """-1 for a stranger."""
    came_as: np.ndarray
    """Its class, also if it was dropped."""
    folds: np.ndarray
    shapes: np.ndarray
    """Whether it goes into the centres."""
    is_asked: np.ndarray
    """Whether its `known` is wanted."""
    is_sure: np.ndarray
    """The members that the judge believes most. The threshold is set on those."""
    is_dropped: np.ndarray
    is_trusted: np.ndarray
    is_negative: np.ndarray
    """The strangers that the user gave."""


def fit(
    novelty: Novelty,
    sample: Sample,
    logits: Tensor,
    zero: Tensor | None,
    texts: Tensor | None,
    share: float | None,
) -> tuple[Tensor, dict[str, float]]:
    """Fit it on the CPU. It returns the out-of-fold `known` of the images that are asked, and its errors.

    `logits` are theirs. A member stands in for a near stranger in a fit that lacks its class.
    """
    labels = sample.labels[sample.is_asked]
    as_given, as_strangers = _left_out(novelty, sample, logits, zero, texts)
    is_member, is_sure = labels.numpy() >= 0, sample.is_sure[sample.is_asked]
    is_sure = is_sure if is_sure.sum() >= _FEWEST else is_member
    is_dropped, is_negative = sample.is_dropped[sample.is_asked], sample.is_negative[sample.is_asked]

    of_sure, members = as_given.numpy()[is_sure], labels >= 0
    spreads, centre = of_sure.std(axis=0), float(np.median(of_sure[:, 1]))
    weight = float(spreads[0] / spreads[1]) if spreads[1] > 1e-6 else 0.0  # so that both have an equal say
    novelty.weigh_fit(weight, centre)
    for terms in (as_given, as_strangers):
        terms[:, [1, 3]] = weight * (terms[:, [1, 3]] - centre)
    nearness = as_given[:, :2].sum(1).clamp_min(-1).numpy()
    novelty.threshold.fill_(
        threshold_for(nearness[is_sure], nearness[is_dropped], nearness[is_negative], share)
    )
    novelty.slope.fill_(2 / max(float(nearness[is_sure].std()), 1e-3))

    is_hidden = (labels[:, None] - torch.arange(logits.shape[1])) % _CLASS_FOLDS == 0
    best, runner_up = logits.argmax(1), logits.masked_fill(is_hidden, -1e6).argmax(1)
    has_siblings = len((labels[members] % _CLASS_FOLDS).unique()) > 1
    if has_siblings and share is None:
        rows = (as_given[members, 2:], as_strangers[members, 2:])
        _tell_siblings(novelty, torch.cat(rows), torch.cat([best[members], runner_up[members]]))
    if (trusted := torch.from_numpy(sample.is_trusted[sample.is_asked])).any():
        _admit(novelty, novelty.odds(as_given[trusted], novelty.class_bias[best[trusted], None]))
    known = novelty.probability(as_given, novelty.class_bias[best, None])
    passes = (known >= 0.5).numpy()
    errors = {
        "members_refused": ~passes[is_member],
        "dropped_labelled": passes[is_dropped],
        "negatives_labelled": passes[is_negative],
    }
    if has_siblings:
        errors["siblings_labelled"] = (
            novelty.probability(as_strangers, novelty.class_bias[runner_up, None]) >= 0.5
        ).numpy()[is_member]
    figures = {name: float(flags.mean()) for name, flags in errors.items() if len(flags)}
    return known, figures | {f"{name}_of": len(errors[name]) for name in figures}


def _left_out(
    novelty: Novelty, sample: Sample, logits: Tensor, zero: Tensor | None, texts: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The terms of the images that are asked, by fits without their fold and by fits without their class."""
    asked, terms = np.flatnonzero(sample.is_asked), torch.zeros(2, len(logits), TERMS)
    for hides_class, parts in enumerate([sample.folds, sample.came_as % _CLASS_FOLDS]):
        for part in np.unique(parts):
            others = sample.shapes & (parts != part)
            others = others if others.any() else sample.shapes
            novelty.fit(sample.v[others], sample.labels[others], zero, texts)
            mask = -1e6 * hides_class * (torch.arange(logits.shape[1]) % _CLASS_FOLDS == part)
            for at in torch.from_numpy(np.flatnonzero(parts[asked] == part)).split(_BATCH):
                terms[hides_class, at] = novelty.terms(
                    sample.v[asked[at.numpy()]], (logits[at] + mask).softmax(1), mask
                )
    novelty.fit(sample.v[sample.shapes], sample.labels[sample.shapes], zero, texts)
    return terms[0], terms[1]


def _admit(novelty: Novelty, odds: Tensor) -> None:
    """Lower both bars until they pass the like of the user's own photos, whose log odds these are."""
    lacking = (0.5 - odds.quantile(_USUAL_SHARE, dim=0, interpolation="lower")).clamp_min(0)
    novelty.threshold -= lacking[0] / novelty.slope
    novelty.class_bias += lacking[1]


def _tell_siblings(novelty: Novelty, terms: Tensor, best: Tensor) -> None:
    """A logistic regression between the members, which are the first half, and their stand-ins.

    Each class has its own level, since some lie nearer to their centres than others.
    """
    from sklearn.linear_model import LogisticRegression

    half, classes = len(terms) // 2, len(novelty.centres)
    if len(best.unique()) < 3:  # With one class hidden, the other of two is always certain.
        terms = terms * torch.tensor([1, 1, 0])
    mean, spread = terms.mean(0), terms.std(0).clamp_min(1e-6)
    x = (terms - mean) / spread
    usual = x[:half, :2].mean(0)
    counts = torch.bincount(best[:half], minlength=classes)[:, None]
    levels = torch.zeros(classes, 2).index_add_(0, best[:half], x[:half, :2] - usual) / (counts + _FEWEST / 2)
    fitted = LogisticRegression().fit(
        torch.cat([x, levels[best]], 1).numpy(), np.repeat([1, 0], half), np.repeat([1, _SIBLINGS], half)
    )
    of_terms, of_levels = torch.tensor(fitted.coef_[0]).float().split([3, 2])
    novelty.term_weights.copy_(of_terms / spread)
    novelty.class_bias.copy_(float(fitted.intercept_[0]) - of_terms @ (mean / spread) + levels @ of_levels)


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
