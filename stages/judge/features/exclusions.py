"""The log odds that an image shows nothing that its class is `unlike`. No weight can overrule the user."""

import numpy as np
from scipy.special import expit

from ...numerics.vectors import unit
from ..class_stats import ClassStats
from ..inputs import Captions, Features
from ..params import Params
from .caption import ranks_higher


def by_sight(stats: ClassStats) -> Features:
    """`term` is the place of the closest among the class's terms. Past those, it stands for a drawing."""
    margins, close = stats.over_exclusions, stats.params.close
    if stats.medium == "photographs":
        margins = np.column_stack([margins, -stats.drawn])
    if not margins.size:
        return {}
    own = np.tanh(margins.min(axis=1) / close)
    return {
        "not_excluded": stats.params.decisive * (own + stats.smoothed(own)) / 2,
        "term": margins.argmin(1),
    }


def by_captions(captions: Captions, vectors: np.ndarray, params: Params) -> np.ndarray:
    """For the likely images of one class. It is NaN unless captions name a term on images that differ.

    A classifier on the images starts from those captions and from both ends of the text margin.
    Each round weighs its score together with the margin and the mention, and fits it again to the result.
    """
    written, unknown = ~np.isnan(captions.caption_fit), np.full(len(vectors), np.nan)
    if len(vectors) <= params.fewest or not (named := written & (captions.names_rival == 1)).any():
        return unknown
    images = unit(vectors) - unit(vectors).mean(axis=0)
    if not ranks_higher(np.where(written, loo_ridge(images, named, written, params), np.nan), named, params):
        return unknown
    margin = np.nan_to_num(captions.margin, nan=np.nanmedian(captions.margin))
    theirs = named | (margin <= np.quantile(margin, min(params.seed_share, 2 * named.sum() / written.sum())))
    if not (ours := ~theirs & (margin >= np.quantile(margin[~named], 1 - params.seed_share))).any():
        return unknown
    score = loo_ridge(images, ours, ours | theirs, params)
    member = (score > (score[theirs].mean() + score[ours].mean()) / 2).astype(float)
    for _ in range(params.rounds + 1):
        odds = _discriminant(np.column_stack([score, margin]), member) + _mention_odds(named, written, member)
        member = expit(odds)
        score = loo_ridge(images, member, np.ones(len(images)), params)
    return odds.clip(-params.decisive, params.decisive)


def loo_ridge(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, params: Params) -> np.ndarray:
    """What weighted ridge regression, with a free intercept, predicts for each row when fitted without it."""
    design = np.column_stack([features, np.ones(len(features))])
    weighted, penalty = design * weights[:, None], np.append(np.full(features.shape[1], params.ridge), 0)
    projected = design @ np.linalg.inv(weighted.T @ design + np.diag(penalty))
    leverage = np.einsum("nd,nd->n", projected, weighted)
    return (projected @ (targets @ weighted) - leverage * targets) / (1 - leverage)


def _discriminant(evidence: np.ndarray, member: np.ndarray) -> np.ndarray:
    """The log odds by linear discriminant analysis with soft labels."""
    sides = np.stack([1 - member, member]) + 1e-6
    means = sides @ evidence / sides.sum(axis=1, keepdims=True)
    scatter = sum((evidence - m).T * side @ (evidence - m) for side, m in zip(sides, means, strict=True))
    slope = np.linalg.pinv(scatter / len(member)) @ (means[1] - means[0])
    return (evidence - means.mean(axis=0)) @ slope + np.log(sides[1].sum() / sides[0].sum())


def _mention_odds(named: np.ndarray, written: np.ndarray, member: np.ndarray) -> np.ndarray:
    ours, theirs = ((side @ named + 0.5) / (side @ written + 1) for side in (member, 1 - member))
    return written * np.where(named, np.log(ours / theirs), np.log((1 - ours) / (1 - theirs)))
