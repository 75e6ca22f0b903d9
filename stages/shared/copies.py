"""Proposing near-copies without comparing all pairs, and choosing which copy stays."""

from itertools import pairwise

import numpy as np

_BAND_EDGES = (0, 13, 26, 39, 52, 64)
"""Hashes within 4 bits agree in at least one of five bands. Most within 8 do too."""
_MAX_BITS = 8
_MAX_COLOUR_GAP = 16
_WINDOW = 2048
_PROPOSALS = 4


def propose(hashes: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Pairs of rows (P x 2) with close hashes and colours.

    Each row proposes only its few closest in each band, so a thousand copies of one notice give
    some thousand pairs, and not a million.
    """
    colours = colours.astype(np.int16)
    brightness = colours.sum(axis=1)
    pairs = [np.empty((0, 2), np.int64)]
    for low, high in pairwise(_BAND_EDGES):
        band = (hashes >> np.uint64(low)) & np.uint64((1 << (high - low)) - 1)
        order = np.lexsort((brightness, band))
        pairs.append(order[_close_in_order(band[order], hashes[order], colours[order], brightness[order])])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _close_in_order(
    band: np.ndarray, hashes: np.ndarray, colours: np.ndarray, brightness: np.ndarray
) -> np.ndarray:
    """Compare each row with the next, the next but one and so on, while they share a band."""
    count, reach = len(band), 3 * colours.shape[1]  # Copies differ by under 3 levels of mean brightness.
    closest, gaps = np.full((count, _PROPOSALS), -1), np.full((count, _PROPOSALS), np.inf, np.float32)
    left = np.arange(count)
    for step in range(1, _WINDOW):
        left = left[left + step < count]
        left = left[(band[left] == band[left + step]) & (brightness[left + step] - brightness[left] <= reach)]
        if not len(left):
            break
        near = left[np.bitwise_count(hashes[left] ^ hashes[left + step]) <= _MAX_BITS]
        apart = np.abs(colours[near] - colours[near + step])
        gap, worst = apart.mean(axis=1), gaps[near].argmax(axis=1)
        better = (apart.max(axis=1, initial=0) <= _MAX_COLOUR_GAP) & (gap < gaps[near, worst])
        near, worst = near[better], worst[better]
        closest[near, worst], gaps[near, worst] = near + step, gap[better]
    rows, slots = np.nonzero(closest >= 0)
    return np.column_stack([rows, closest[rows, slots]])


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """A group number for each row; rows joined by a chain of pairs share one."""
    from scipy import sparse

    links = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return sparse.csgraph.connected_components(links, directed=False)[1]


def first_by(group: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """For each row, the row of its group with the highest priority, and of those the first."""
    order = np.lexsort((-priority, group))
    return order[np.searchsorted(group[order], group)]


def is_placeholder(copies: np.ndarray, keywords: np.ndarray) -> np.ndarray:
    """A real picture is seldom found this often, under this many keywords."""
    return (keywords >= 2) & (copies >= 5) & (copies * keywords >= 15)
