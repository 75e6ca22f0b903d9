"""The veto on look-alikes: a small classifier on the images, seeded by texts and corrections."""

import numpy as np
from scipy.special import expit
from scipy.stats import mannwhitneyu

_RIDGE = 2.0
_ROUNDS = 5
_SEED_SHARE = 0.3
_CORRECTION_WEIGHT = 5.0
_SIGNIFICANCE = 0.05


def leave_one_out_ridge(features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What weighted ridge regression predicts for each row when it is fitted without that row."""
    design = np.column_stack([features, np.full(len(features), 10, features.dtype)])  # a near-free intercept
    weighted = design * weights[:, None].astype(design.dtype)
    inverse = np.linalg.inv((weighted.T @ design).astype(np.float64) + _RIDGE * np.eye(design.shape[1]))
    projected = design @ inverse
    leverage = np.einsum("nd,nd->n", projected, weighted)
    return (projected @ (targets @ weighted) - leverage * targets) / (1 - leverage)


def ranks_higher(scores: np.ndarray, group: np.ndarray, significance: float = _SIGNIFICANCE) -> bool:
    """Whether the group's scores lie above the others' by more than chance."""
    if group.all() or not group.any():
        return False
    return bool(mannwhitneyu(scores[group], scores[~group], alternative="greater").pvalue < significance)


def looks_different(images: np.ndarray, named: np.ndarray) -> bool:
    """Whether the images whose captions name a rival can be told from the rest by sight."""
    return ranks_higher(leave_one_out_ridge(images, named.astype(float), np.ones(len(named))), named)


def text_seeds(margin: np.ndarray, named: np.ndarray, has_caption: np.ndarray) -> np.ndarray:
    """0 for images that name a rival or rank last, 1 for those that rank first, and NaN between."""
    share = min(_SEED_SHARE, 2 * named.sum() / has_caption.sum())
    low = np.quantile(margin, share)
    high = np.quantile(margin[~named], 1 - _SEED_SHARE)
    return np.select([named | (margin <= low), margin >= high], [0.0, 1.0], np.nan)


def belonging(
    images: np.ndarray,
    seeds: np.ndarray,
    said: np.ndarray,
    text: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """The chance that each image is the class and not its look-alike.

    Each round fits the classifier to the last round's answer, and then weighs its score together
    with the `text`: the margin, whether the caption names a rival, and whether there is a caption.
    """
    known = ~np.isnan(said)
    targets = np.where(known, said, seeds)
    weights, targets = ~np.isnan(targets) * 1.0, np.nan_to_num(targets)
    sides = [(weights > 0) & (targets == side) for side in (0, 1)]
    if not all(side.any() for side in sides):
        return np.ones(len(images))
    for step in range(_ROUNDS):
        score = leave_one_out_ridge(images, targets, np.where(known, _CORRECTION_WEIGHT, weights))
        if step == 0:
            targets = (score > (score[sides[0]].mean() + score[sides[1]].mean()) / 2).astype(float)
        odds = _gaussian_odds(score[:, None] if text is None else np.column_stack([score, text[0]]), targets)
        if text is not None:
            odds += _mention_odds(text[1], text[2], targets)
        targets, weights = np.where(known, said, expit(odds)), np.ones(len(images))
    return targets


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
