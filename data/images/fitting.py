"""Laying grey squares over each other, many pairs at a time.

A coarse search and then Gauss-Newton steps (Lucas and Kanade, 1981) find a scale and a shift in each
direction. A box is the left, top, width and height of one picture within another, whose own are
0, 0, 1 and 1.
"""

from functools import cache
from itertools import product

import numpy as np

_LEAST_CORRELATION, _LEAST_OVERLAP = 0.7, 0.55
_CLOSE_CORRELATION, _SMALL_OVERLAP = 0.95, 0.2
"""A smaller overlap is more often alike by chance, so it must be more alike."""
_SEARCH_SIDE = 8
_CUTS = np.linspace(-0.4, 0.4, 9)
"""The share of the first square that lies beyond an edge of the second; if negative, the other way round."""
_LEAST_SPAN = 0.55
"""The share of its width, and of its height, that each square must have in common with the other."""


def search(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """For P x S x S squares, the P x 4 boxes of a coarse grid at which their common parts correlate best."""
    spans, common, of_fixed, of_moving = _grid(_SEARCH_SIDE)
    shrink = _sampling(_centres(_SEARCH_SIDE), fixed.shape[1])
    fixed, moving = (shrink @ (x - x.mean(axis=(1, 2), keepdims=True)) @ shrink.T for x in (fixed, moving))
    covariance = _covariances(fixed, of_fixed, moving, of_moving)
    one, other = (_covariances(x, cut, x, cut).clip(1) for x, cut in ((fixed, of_fixed), (moving, of_moving)))
    # A small overlap is more often alike by chance, so the misfit is divided by its area.
    misfit = (1 - covariance / np.sqrt(one * other)) / np.outer(common, common)
    best = misfit.reshape(len(fixed), -1).argmin(axis=1)
    down, across = np.divmod(best, len(spans))
    return np.stack([spans[across], spans[down]], axis=2).reshape(-1, 4)


@cache
def _grid(side: int) -> tuple[np.ndarray, ...]:
    """The K overlaps that are tried in each direction.

    Each has a box's start and length, the lesser share that a square has in the overlap, and for each square
    a matrix that samples the overlap.
    """
    cuts = np.array(list(product(_CUTS, repeat=2)), np.float32)
    both = np.stack([cuts, -cuts]).clip(0)
    starts, lengths = both[..., :1], 1 - both.sum(axis=2, keepdims=True)
    is_enough = (lengths >= _LEAST_SPAN).all(axis=0).ravel()
    starts, lengths = starts[:, is_enough], lengths[:, is_enough]
    scale = lengths[1] / lengths[0]
    of_fixed, of_moving = _sampling(starts + lengths * _centres(side), side)
    return np.hstack([starts[1] - scale * starts[0], scale]), lengths.min(axis=0), of_fixed, of_moving


def _covariances(one: np.ndarray, of_one: np.ndarray, other: np.ndarray, of_other: np.ndarray) -> np.ndarray:
    """P x K x K, for K overlaps down and K across. The directions separate, so no crop is ever made."""
    count, side, _ = one.shape
    joint = of_one.mT @ of_other / side
    down = (joint.mT.reshape(-1, side) @ one).reshape(count, len(joint), -1)
    across = (other[:, None] @ joint.mT).reshape(count, len(joint), -1)
    means = [cut.mean(axis=1) @ x @ cut.mean(axis=1).T for x, cut in ((one, of_one), (other, of_other))]
    return down @ across.mT - means[0] * means[1]


def fit(
    fixed: np.ndarray, moving: np.ndarray, boxes: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """From P x S x S squares and P x 4 boxes to better boxes, and whether each pair fits at all."""
    fits = np.ones(len(fixed), bool)
    for _ in range(steps):
        shared = overlap(boxes, fixed.shape[1])
        share = shared.mean(axis=(1, 2))
        share = np.minimum(share, boxes[:, 2] * boxes[:, 3] * share)
        fits &= share >= _SMALL_OVERLAP
        laid = _laid(moving, boxes)
        moved = boxes + _step(fixed, laid, shared) * boxes[:, [2, 3, 2, 3]]
        boxes = np.where(fits[:, None], moved, boxes)
    needed = np.where(share >= _LEAST_OVERLAP, _LEAST_CORRELATION, _CLOSE_CORRELATION)
    return boxes, fits & (_correlation(fixed, laid, shared) >= needed)


def overlap(boxes: np.ndarray, side: int) -> np.ndarray:
    """P x S x S: the first picture's pixels that lie within the second, away from the edges."""
    inner = np.abs(_centres(side) - 0.5) < 0.5 - 1 / side
    across, down = (inner & (np.abs(_places(boxes, axis, side) - 0.5) < 0.5 - 1 / side) for axis in (0, 1))
    return down[:, :, None] & across[:, None, :]


def _centres(side: int) -> np.ndarray:
    return (np.arange(side, dtype=np.float32) + 0.5) / side


def _places(boxes: np.ndarray, axis: int, side: int) -> np.ndarray:
    return boxes[:, [axis]] + boxes[:, [axis + 2]] * _centres(side)


def _laid(squares: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """What each box shows of its square, by bilinear sampling: one matrix for each direction."""
    side = squares.shape[1]
    across, down = (_sampling(_places(boxes, axis, side), side) for axis in (0, 1))
    return down @ squares @ across.mT


def _sampling(places: np.ndarray, side: int) -> np.ndarray:
    """For each place from 0 to 1, the weights of the pixels in a line."""
    pixels = (places * side - 0.5).clip(0, side - 1)
    return (1 - np.abs(pixels[..., None] - np.arange(side, dtype=np.float32))).clip(0)


def _step(target: np.ndarray, laid: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """The change of the box that best explains the difference. Large ones, as a watermark's, count little."""
    count, side, _ = target.shape
    down, across = np.gradient((target + laid) / 2, 1 / side, axis=(1, 2))
    slopes = np.stack([across, down, across * _centres(side), down * _centres(side)[:, None]], axis=1)
    slopes, errors, shared = (
        slopes.reshape(count, 4, -1),
        (target - laid).reshape(count, -1),
        shared.reshape(count, -1),
    )
    ranked = np.sort(np.where(shared, np.abs(errors), 255), axis=1)
    median = np.take_along_axis(ranked, shared.sum(axis=1, keepdims=True) // 2, axis=1)
    weighted = slopes * (shared / (1 + (errors / (2 * median + 2)) ** 2))[:, None]
    normal = np.float64(weighted @ slopes.mT) + np.eye(4)
    return np.linalg.solve(normal, weighted @ errors[..., None])[..., 0].astype(np.float32)


def _correlation(one: np.ndarray, other: np.ndarray, shared: np.ndarray) -> np.ndarray:
    def total(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=(1, 2), keepdims=True)

    one, other = (shared * (x - total(shared * x) / total(shared).clip(1)) for x in (one, other))
    return (total(one * other) / (np.sqrt(total(one**2) * total(other**2)) + 1e-6)).ravel()
