"""Does an image lie among its class's seeds, or among the images of other classes?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from scipy.stats import median_abs_deviation

from ...shared.anchors import anchor_count, typicality
from ...shared.vectors import BLOCK, blocks, leave_one_out_cosine, sample, unit
from ..inputs import Captions, Features, JudgeInputs
from ..params import Params
from .caption import ranks_higher


class Views:
    """The smooth view of an image averages it with its neighbours, and is safe. The sharp one sees more."""

    def __init__(self, inputs: JudgeInputs, params: Params) -> None:
        self.vectors, self.smoother, self.multi_label = inputs.vectors, inputs.smoother, inputs.multi_label
        rows = sample(len(self.vectors), BLOCK)
        self.mean = self.vectors[rows].mean(axis=0)
        blend = unit(self.vectors[rows] - self.mean + self.smoothed(rows)).astype(np.float64)
        variances, axes = np.linalg.eigh(blend.T @ blend / len(rows))
        spreads = np.sqrt(np.abs(variances) + params.shrinkage / len(variances))
        self.whitening = (axes / spreads).astype(np.float32)
        self.panel = sample(len(self.vectors), params.sample)
        self.of_panel = self(self.panel)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """2 x N x D: the smooth view, and the sharp one."""
        smoothed = self.smoothed(rows)
        return np.stack([unit(smoothed), self._sharpened(rows, smoothed)])

    def sharp(self, rows: np.ndarray) -> np.ndarray:
        return self._sharpened(rows, self.smoothed(rows))

    def _sharpened(self, rows: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
        return unit((self.vectors[rows] - self.mean + smoothed) @ self.whitening)

    def smoothed(self, rows: np.ndarray) -> np.ndarray:
        weights = self.smoother[rows]
        return weights @ self.vectors - np.outer(weights.sum(axis=1), self.mean)


@dataclass(frozen=True)
class InlierMixture:
    """Two Gaussians over the cosine to a class's mean. That of the outliers is fixed by the other classes."""

    direction: np.ndarray
    outlier: tuple[float, float]
    """Its mean and its spread."""
    inlier: tuple[float, float]
    share: float

    def odds(self, cosines: np.ndarray) -> np.ndarray:
        """The log odds of being an inlier. The outer tails are flat, so they never fall as a cosine rises."""
        below = np.minimum(cosines - self.inlier[0], 0) / self.inlier[1]
        above = np.maximum(cosines - self.outlier[0], 0) / self.outlier[1]
        return (above**2 - below**2) / 2 + np.log(self.outlier[1] / self.inlier[1]) + logit(self.share)

    def standard(self, cosines: np.ndarray) -> np.ndarray:
        return (cosines - self.outlier[0]) / self.outlier[1]


def expectation_maximisation(
    direction: np.ndarray,
    cosines: np.ndarray,
    outsiders: np.ndarray,
    start: np.ndarray,
    multi_label: bool = False,
) -> InlierMixture:
    """Centring puts a few classes opposite each other, but an image of none of them still scores about 0.

    So the outliers' mean is held near 0, unless an image may have several labels, and so lie between classes.
    """
    spread = max(float(median_abs_deviation(outsiders, scale="normal")), 1e-3)
    outlier, posterior = (max(float(np.median(outsiders)), -1 if multi_label else -spread), spread), start
    for _ in range(100):
        mass = max(float(posterior.sum()), 1e-9)
        mean = float(posterior @ cosines) / mass
        variance = (float(posterior @ (cosines - mean) ** 2) + spread**2) / (mass + 1)
        mixture = InlierMixture(direction, outlier, (mean, variance**0.5), (mass + 1) / (len(cosines) + 2))
        last, posterior = posterior, expit(mixture.odds(cosines))
        if np.abs(posterior - last).max() < 1e-3:
            break
    return mixture


class Inliers:
    """One class, grown from its seeds: the paper's anchors, or without captions its most typical images."""

    def __init__(
        self,
        views: Views,
        members: np.ndarray,
        images: np.ndarray,
        caption_score: np.ndarray,
        top_k: int,
        params: Params,
    ) -> None:
        """`images` is a sample of its `members`, and has these caption scores."""
        self.views, self.params = views, params
        self.mixture: InlierMixture | None = None
        if len(images) <= params.fewest:
            return
        inside, has_words = views(images), not np.isnan(caption_score).all()
        seed_score = caption_score if has_words else typicality(views.smoother[images] @ views.vectors)
        order, outside = (
            np.argsort(-seed_score, kind="stable"),
            views.of_panel[:, ~np.isin(views.panel, members)],
        )
        self.is_alone = outside.shape[1] < 2 * params.fewest
        if self.is_alone:  # Its worst images stand in for the other classes.
            outside = inside[:, order[-max(2, int(params.seed_share * len(order))) :]]
        seeds = order[: anchor_count(len(order), top_k)]
        self.posterior = np.isin(np.arange(len(images)), seeds) * ~np.isnan(seed_score) * 1.0
        for view in np.arange(params.rounds) * 2 // params.rounds:
            weights = self.posterior.astype(np.float32)
            direction = unit(weights @ inside[view])
            self.cosines = leave_one_out_cosine(inside[view], weights)
            self.mixture = expectation_maximisation(
                direction, self.cosines, outside[view] @ direction, self.posterior, views.multi_label
            )
            self.posterior = expit(self.mixture.odds(self.cosines))

    def check_against(self, captions: Captions) -> None:
        """Alone, any class falls into two halves. The split is real if the captions follow it."""
        if self.mixture and self.is_alone:
            is_real = ranks_higher(captions.caption_fit, self.posterior >= 0.5, self.params)
            self.mixture = self.mixture if is_real else None

    def extract(self, others: np.ndarray) -> Features:
        """For the sample, and then these other images."""
        if not (mixture := self.mixture):
            return {}
        parts = (self.views.sharp(others[block]) @ mixture.direction for block in blocks(len(others)))
        cosines, most = np.concatenate([self.cosines, *parts]), self.params.decisive
        odds, apart = (
            mixture.odds(cosines).clip(-most, most),
            float(mixture.standard(np.array(mixture.inlier[0]))),
        )
        return {"odds": odds, "odds_if_apart": odds * np.clip(apart / most, 0, 1)}
