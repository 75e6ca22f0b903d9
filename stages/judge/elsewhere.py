"""Classes that an image may belong to although it does not carry their label.

Both functions return flat arrays: the image, the class and the chance.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ..numerics.vectors import blocks, groups
from .mixture import Split
from .settings import SETTINGS
from .views import Views

Guesses = tuple[np.ndarray, np.ndarray, np.ndarray]


def other_class(views: Views, splits: Mapping[int, Split], images: np.ndarray) -> Guesses:
    """The class whose outsiders each image stands furthest above."""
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


def missing_labels(views: Views, tagged: sparse.csr_array) -> Guesses:
    """Where an image is at least half as likely to be tagged as the class's tagged images are.

    That ratio is the chance of belonging, if members are tagged at random (Elkan and Noto, KDD 2008).
    The chance of a tag comes from leave-one-out ridge regression on the N x C matrix `tagged`.
    """
    (count, classes), width = tagged.shape, views.vectors.shape[1]
    rates, everyone = tagged.sum(axis=0) / count, np.arange(count)
    gram, moments = SETTINGS.missing_ridge * np.eye(width), np.zeros((classes, width))
    for block in blocks(count):
        x = views.centred(everyone[block])
        gram += x.T @ x
        moments += tagged[block].T @ x - np.outer(rates, x.sum(axis=0))
    inverse, moments, rates = (x.astype(np.float32) for x in (np.linalg.inv(gram), moments, rates))

    def tag_chance(block: slice) -> tuple[np.ndarray, np.ndarray]:
        x, tags = views.centred(everyone[block]), tagged[block].toarray()
        projected = x @ inverse
        leverage = np.einsum("nd,nd->n", projected, x)[:, None]
        return rates + (projected @ moments.T - leverage * (tags - rates)) / (1 - leverage), tags

    usual = sum(np.multiply(*tag_chance(block)).sum(axis=0) for block in blocks(count, 2048))
    # A class that cannot be told by sight would otherwise be missing everywhere.
    usual = np.maximum(usual / np.maximum(rates * count, 1), np.maximum(2 * rates, 1e-9))
    found = []
    for block in blocks(count, 2048):
        chance, tags = tag_chance(block)
        chance = np.where((tags > 0) | (rates == 0), 0, chance / usual)
        rows, labels = np.nonzero(chance >= 0.5)
        labels = labels[np.lexsort((-chance[rows, labels], rows))]
        likeliest = np.arange(len(rows)) - np.searchsorted(rows, rows) < SETTINGS.most_missing
        rows, labels = rows[likeliest], labels[likeliest]
        found.append((rows + block.start, labels, chance[rows, labels].clip(max=1)))
    images, labels, chances = map(np.concatenate, zip(*found, strict=True))
    return images, labels, chances
