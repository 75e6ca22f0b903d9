"""Laying grey squares over each other, many pairs at a time.

Gauss-Newton steps find a scale and a shift in each direction (Lucas and Kanade, 1981). A box is the left,
top, width and height of one picture within another, whose own are 0, 0, 1 and 1.
"""

import numpy as np

WHOLE = np.array([0, 0, 1, 1], np.float32)
_LEAST_CORRELATION, _LEAST_OVERLAP = 0.7, 0.55


def fit(
    fixed: np.ndarray, moving: np.ndarray, boxes: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """From P x S x S squares and P x 4 boxes to better boxes, and whether each pair fits at all."""
    fits = np.ones(len(fixed), bool)
    for _ in range(steps):
        shared = overlap(boxes, fixed.shape[1])
        share = shared.mean(axis=(1, 2))
        fits &= np.minimum(share, boxes[:, 2] * boxes[:, 3] * share) >= _LEAST_OVERLAP
        laid = _laid(moving, boxes)
        moved = boxes + _step(fixed, laid, shared) * boxes[:, [2, 3, 2, 3]]
        boxes = np.where(fits[:, None], moved, boxes)
    return boxes, fits & (_correlation(fixed, laid, shared) >= _LEAST_CORRELATION)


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
    pixels = ((_places(boxes, axis, side) * side - 0.5).clip(0, side - 1) for axis in (0, 1))
    across, down = ((1 - np.abs(at[..., None] - np.arange(side, dtype=np.float32))).clip(0) for at in pixels)
    return down @ squares @ across.mT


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
