"""The witness `crowd`: does an image look like the class's seeds, and less like the other classes?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..numerics import anchors
from ..numerics.vectors import sample
from . import mixture
from .settings import SETTINGS
from .views import Views

Basis = Literal["outsiders", "worst_matches", "none"]


@dataclass(frozen=True)
class Testimony:
    """Of one class."""

    basis: Basis = "none"
    """What showed how a non-member scores."""
    split: mixture.Split | None = None


class Crowd:
    def __init__(self, views: Views, multi_label: bool) -> None:
        self.views = views
        # An image with several labels lies between their classes, and so low in each.
        self.lowest = -1 if multi_label else SETTINGS.lowest_outsiders
        self.panel = sample(len(views.vectors), SETTINGS.outsiders)
        self.panel_views = views.both(self.panel)

    def typicality(self, images: np.ndarray) -> np.ndarray:
        """The ranking when no other witness gives one. It trusts the majority."""
        return anchors.typicality(self.views.smoother[images] @ self.views.vectors)

    def testify(self, images: np.ndarray, seeds: np.ndarray, merit: np.ndarray) -> Testimony:
        """Split one class's images. With no other class, its quarter of least `merit` stands in for one."""
        if len(images) < SETTINGS.fewest_images or not seeds.any():
            return Testimony()
        inside = self.views.both(images)
        basis: Basis = "outsiders"
        panel, outsiders = self.panel_views, np.flatnonzero(~np.isin(self.panel, images))
        if len(outsiders) < SETTINGS.fewest_outsiders:
            basis, panel = "worst_matches", inside
            outsiders = np.argsort(merit, kind="stable")[: max(2, len(images) // 4)]
        smooth, sharp = zip(inside, panel, strict=True)
        rounds = [smooth, smooth, sharp, sharp]
        return Testimony(basis, mixture.split(rounds, outsiders, seeds, self.lowest))
