"""The class that a stray image may belong to, by the crowds alone."""

from collections.abc import Mapping

import numpy as np

from ..numerics.vectors import blocks, groups
from .mixture import Split
from .settings import SETTINGS
from .views import Views

Guesses = tuple[np.ndarray, np.ndarray, np.ndarray]


def other_class(views: Views, splits: Mapping[int, Split], images: np.ndarray) -> Guesses:
    """The class whose outsiders each image stands furthest above: the image, the class and the chance."""
    if not splits or not len(images):
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    labels, found = np.array(list(splits)), list(splits.values())
    directions = np.stack([split.direction for split in found])
    centre = np.array([split.groups.outsider_mean for split in found], np.float32)
    spread = np.array([split.groups.outsider_spread for split in found], np.float32)
    best, chance = np.empty(len(images), np.int64), np.empty(len(images))
    for block in blocks(len(images), 2048):
        cosine = views.both(images[block])[1] @ directions.T
        best[block] = ((cosine - centre) / spread).argmax(axis=1)
        chance[block] = cosine[np.arange(len(cosine)), best[block]]
    for split, at in zip(found, groups(best, len(labels)), strict=True):
        chance[at] = split.groups.posterior(chance[at], SETTINGS.stranger_prior)
    return images, labels[best], chance
