"""The veto on look-alikes: a small classifier on the images, seeded by texts."""

import numpy as np
from scipy.special import expit
from scipy.stats import mannwhitneyu

from .settings import SETTINGS


def leave_one_out_ridge(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, ridge: float
) -> np.ndarray:
    """What weighted ridge regression predicts for each row when it is fitted without that row."""
    design = np.column_stack([features, np.full(len(features), 10, features.dtype)])  # a near-free intercept
    weighted = design * weights[:, None].astype(design.dtype)
    inverse = np.linalg.inv((weighted.T @ design).astype(np.float64) + ridge * np.eye(design.shape[1]))
    projected = design @ inverse
    leverage = np.einsum("nd,nd->n", projected, weighted)
    return (projected @ (targets @ weighted) - leverage * targets) / (1 - leverage)


def ranks_higher(scores: np.ndarray, group: np.ndarray, significance: float) -> bool:
    """Whether the group's scores lie above the others' by more than chance."""
    if group.all() or not group.any():
        return False
    return bool(mannwhitneyu(scores[group], scores[~group], alternative="greater").pvalue < significance)


def looks_different(images: np.ndarray, named: np.ndarray) -> bool:
    """Whether the images whose captions name a rival can be told from the rest by their vectors."""
    guessed = leave_one_out_ridge(images, named.astype(float), np.ones(len(named)), SETTINGS.veto_ridge)
    return ranks_higher(guessed, named, SETTINGS.significance)


def belonging(
    images: np.ndarray,
    margin: np.ndarray,
    named: np.ndarray,
    has_caption: np.ndarray,
) -> np.ndarray:
    """The chance that each of the N x D images is the class and not its look-alike.

    The first classifier learns from those that name a rival, and from both ends of the text `margin`.
    Each round weighs its score together with the margin and the mention, and fits it again to the result.
    """
    share = min(SETTINGS.veto_seed_share, 2 * named.sum() / has_caption.sum())
    theirs = named | (margin <= np.nanquantile(margin, share))
    ours = ~theirs & (margin >= np.nanquantile(margin[~named], 1 - SETTINGS.veto_seed_share))
    if not ours.any():
        return np.ones(len(images))
    margin = np.nan_to_num(margin, nan=np.nanmedian(margin))
    score = leave_one_out_ridge(images, ours * 1.0, (ours | theirs) * 1.0, SETTINGS.veto_ridge)
    member = (score > (score[theirs].mean() + score[ours].mean()) / 2).astype(float)
    for step in range(SETTINGS.veto_rounds):
        if step:
            score = leave_one_out_ridge(images, member, np.ones(len(images)), SETTINGS.veto_ridge)
        odds = _gaussian_odds(np.column_stack([score, margin]), member)
        member = expit(odds + _mention_odds(named, has_caption, member))
    return member


def _gaussian_odds(evidence: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Linear discriminant analysis with soft labels."""
    sides = np.stack([1 - member, member]) + 1e-6
    means = sides @ evidence / sides.sum(axis=1, keepdims=True)
    scatter = sum(
        (evidence - mean).T * side @ (evidence - mean) for side, mean in zip(sides, means, strict=True)
    )
    covariance = scatter / len(member) + 1e-9 * np.eye(evidence.shape[1])
    slope = np.linalg.solve(covariance, means[1] - means[0])
    return (evidence - means.mean(axis=0)) @ slope + np.log(sides[1].sum() / sides[0].sum())


def _mention_odds(named: np.ndarray, has_caption: np.ndarray, member: np.ndarray) -> np.ndarray:
    ours, theirs = ((side @ named + 0.5) / (side @ has_caption + 1) for side in (member, 1 - member))
    return has_caption * np.where(named, np.log(ours / theirs), np.log((1 - ours) / (1 - theirs)))
