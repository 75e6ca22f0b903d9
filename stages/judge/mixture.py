"""Two groups: which of a class's images score like its seeds, and which like outsiders?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..numerics.vectors import unit

_EM_STEPS = 30


@dataclass(frozen=True)
class Groups:
    """Two Gaussians over the cosine to a class's mean."""

    outsider_mean: float
    outsider_spread: float
    member_mean: float
    member_spread: float
    member_share: float

    @property
    def separation(self) -> float:
        """The distance between the groups, in spreads of the outsiders."""
        return (self.member_mean - self.outsider_mean) / self.outsider_spread

    def posterior(self, scores: np.ndarray, prior: float | None = None) -> np.ndarray:
        """The chance of being a member. The outer tails are flat, so it never falls as the score rises."""
        prior = self.member_share if prior is None else prior
        member = np.minimum(scores - self.member_mean, 0) / self.member_spread
        outsider = np.maximum(scores - self.outsider_mean, 0) / self.outsider_spread
        evidence = (outsider**2 - member**2) / 2 + math.log(self.outsider_spread / self.member_spread)
        return expit(evidence + math.log(prior / (1 - prior)))


@dataclass(frozen=True)
class Split:
    posterior: np.ndarray
    direction: np.ndarray
    """The members' mean in the last view."""
    groups: Groups


def leave_one_out_cosine(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The cosine of each unit vector to the weighted mean of the others, so none vouches for itself."""
    total = weights.astype(vectors.dtype) @ vectors
    dots = vectors @ total
    return (dots - weights) / np.sqrt(np.maximum(total @ total - 2 * weights * dots + weights**2, 1e-6))


def fit_groups(
    scores: np.ndarray, outsiders: np.ndarray, start: np.ndarray, lowest: float
) -> tuple[Groups, np.ndarray]:
    """Fit the members' group by EM, beside a fixed one with the outsiders' median and MAD.

    That one is centred no lower than `lowest`.
    """
    median = float(np.median(outsiders))
    spread = max(1.4826 * float(np.median(np.abs(outsiders - median))), 1e-3)
    centre = max(median, lowest)
    posterior = start
    for _ in range(_EM_STEPS):
        mass = max(float(posterior.sum()), 1e-9)
        mean = float(posterior @ scores) / mass
        variance = (float(posterior @ (scores - mean) ** 2) + spread**2) / (mass + 1)
        groups = Groups(centre, spread, mean, variance**0.5, (mass + 1) / (len(scores) + 2))
        posterior = groups.posterior(scores)
    return groups, posterior


def split(
    rounds: Sequence[tuple[np.ndarray, np.ndarray]],
    outsiders: np.ndarray,
    seeds: np.ndarray,
    lowest: float,
) -> Split:
    """Grow from the seeds. Each round is a view of the class's images and of a panel with `outsiders`."""
    posterior = seeds.astype(np.float64)
    for inside, panel in rounds:
        direction = unit(posterior.astype(inside.dtype) @ inside)
        scores = leave_one_out_cosine(inside, posterior)
        groups, posterior = fit_groups(scores, (panel @ direction)[outsiders], posterior, lowest)
    return Split(posterior, direction, groups)
