"""Classes that an image may belong to although it does not carry their label."""

from collections.abc import Mapping

import numpy as np

from .mixture import Split
from .vectors import blocks, groups
from .views import Views


def likely_classes(
    views: Views, splits: Mapping[int, Split], images: np.ndarray, most: int, prior: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image its `most` likeliest classes: flat arrays of the image, the class and the chance."""
    if not splits or not len(images):
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    labels, found = np.array(list(splits)), list(splits.values())
    directions = np.stack([split.direction for split in found])
    centre = np.array([split.groups.outsider_mean for split in found], np.float32)
    spread = np.array([split.groups.outsider_spread for split in found], np.float32)
    most, tops, cosines = min(most, len(labels)), [], []
    for block in blocks(len(images), 2048):
        cosine = views.both(images[block])[1] @ directions.T
        top = np.argpartition((centre - cosine) / spread, most - 1, axis=1)[:, :most]
        tops.append(top.ravel())
        cosines.append(np.take_along_axis(cosine, top, 1).ravel())
    top, chance = np.concatenate(tops), np.concatenate(cosines)
    for split, at in zip(found, groups(top, len(labels)), strict=True):
        chance[at] = split.groups.posterior(chance[at], prior)
    return np.repeat(images, most), labels[top], chance
