"""Operations on tall matrices, in blocks, so that a matrix may be a mapped file."""

from collections.abc import Iterator

import numpy as np

BLOCK = 16_384


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors scaled to length 1. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def pair_dots(left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`left[rows[n]] . right[columns[n]]` for each n."""
    dots = np.empty(len(rows), np.float32)
    for block in blocks(len(rows), 1024):
        dots[block] = np.einsum("nd,nd->n", left[rows[block]], right[columns[block]])
    return dots


def groups(keys: np.ndarray, count: int) -> list[np.ndarray]:
    """For each key from 0 to `count - 1`, the places where it stands."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(1, count)))


def evenly(count: int, limit: int) -> np.ndarray:
    """At most `limit` of the numbers below `count`, spread evenly."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.int64)


def sample(count: int, limit: int) -> np.ndarray:
    """At most `limit` of the numbers below `count`: random, ascending, and the same every time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, limit), replace=False))


def leave_one_out_cosine(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The cosine of each unit vector to the weighted mean of the first `len(weights)`, without itself."""
    total = weights.astype(vectors.dtype) @ vectors[: len(weights)]
    dots, own = vectors @ total, np.pad(weights, (0, len(vectors) - len(weights)))
    return (dots - own) / np.sqrt(np.maximum(total @ total - 2 * own * dots + own**2, 1e-6))
