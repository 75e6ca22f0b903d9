"""What is known of some images, carried over to those that look like them."""

from collections.abc import Callable, Iterator

import numpy as np

from ..numerics.vectors import blocks
from .inputs import Pairs
from .settings import SETTINGS


class Kernel:
    """k(a, b) = exp(sharpness * (cosine - 1)) within a class, and `shared` times that across classes."""

    def __init__(self, pairs: Pairs, looks: np.ndarray, shared: float) -> None:
        self.pairs, self.looks, self.shared, self.sharpness = pairs, looks, shared, SETTINGS.kernel_sharpness

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The matrix for the pairs at these places."""
        left, right = (self.looks[self.pairs.image[at]].astype(np.float32) for at in (rows, columns))
        similarity = np.exp(self.sharpness * (left @ right.T - 1))
        same_class = self.pairs.label[rows, None] == self.pairs.label[columns]
        return similarity * np.where(same_class, np.float32(1), np.float32(self.shared))


def weighted_sums(
    kernel: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """`kernel(rows, columns) @ weights`, without ever holding that matrix."""
    parts = (kernel(rows[block], columns) @ weights for block in blocks(len(rows), 2048))
    return np.concatenate([np.zeros(0, np.float32), *parts])


def spread(kernel: Kernel, values: np.ndarray) -> np.ndarray:
    """Each pair's values as kernel ridge regression estimates them from the other pairs'.

    `values` is P x V, with a row of NaN for a pair that was not seen. With A = (K + ridge I)^-1, the
    estimate for a seen pair i without itself is v_i - (A v)_i / A_ii. Classes with no seen pair stay NaN.
    """
    estimates = np.full(values.shape, np.nan)
    for seen, unseen in batches(kernel, ~np.isnan(values[:, 0]), SETTINGS.spreading_batch):
        inverse = np.linalg.inv(kernel(seen, seen) + SETTINGS.spreading_ridge * np.eye(len(seen)))
        weights = inverse @ values[seen]
        estimates[seen] = values[seen] - weights / np.diag(inverse)[:, None]
        for block in blocks(len(unseen), 4096):
            estimates[unseen[block]] = kernel(unseen[block], seen) @ weights.astype(np.float32)
    return estimates


def nearest_seen(kernel: Kernel, seen: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each pair its own place; but for a wanted one that was not seen, that of the likest seen pair."""
    nearest = np.arange(len(seen))
    for known, unseen in batches(kernel, seen, SETTINGS.spreading_batch):
        unseen = unseen[wanted[unseen]]
        for block in blocks(len(unseen), 4096):
            nearest[unseen[block]] = known[kernel(unseen[block], known).argmax(axis=1)]
    return nearest


def batches(kernel: Kernel, seen: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The seen and the unseen pairs of a few classes, or of a part of one, with at most `size` seen.

    The kernel is taken as zero between batches, which keeps the cost linear.
    """
    waiting: list[np.ndarray] = []
    held = 0
    for members in kernel.pairs.members:
        known = members[seen[members]]
        parts = -(-len(known) // size)
        for part in range(parts):
            group = np.concatenate([known[part::parts], members[~seen[members]][part::parts]])
            if waiting and (not kernel.shared or held + seen[group].sum() > size):
                yield _divided(waiting, seen)
                waiting, held = [], 0
            waiting.append(group)
            held += seen[group].sum()
    if waiting:
        yield _divided(waiting, seen)


def _divided(groups: list[np.ndarray], seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.concatenate(groups)
    return places[seen[places]], places[~seen[places]]
