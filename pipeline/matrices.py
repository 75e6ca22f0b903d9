"""Tall float32 matrices. A large one is a nameless mapped file, which the system can page out."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from . import artifacts

_MAP_ABOVE = 256 * 2**20


def stacked(parts: Iterable[np.ndarray], most_rows: int, scratch: Path) -> np.ndarray:
    """The parts one under another, in memory or in a file in `scratch`. With no parts, it is 0 x 0."""
    parts = iter(parts)
    first = next(parts, np.zeros((0, 0), np.float32))
    if 4 * most_rows * first.shape[1] <= _MAP_ABOVE:
        return np.concatenate([first, *parts], dtype=np.float32)
    with tempfile.TemporaryFile(dir=scratch) as file:
        for part in chain([first], parts):  # Written and not mapped, so that a full disk is a plain error.
            file.write(np.ascontiguousarray(part, np.float32).data)
        file.flush()
        mapped = np.memmap(file, np.float32, "r+") if file.tell() else np.zeros(0, np.float32)
        return np.asarray(mapped).reshape(-1, first.shape[1])


def read_vectors(path: Path, ids: pa.ChunkedArray, scratch: Path) -> np.ndarray:
    """The vector of each of these distinct ids, and zeros for an id that has none."""
    places = artifacts.positions(ids, artifacts.read_table(path, ["id"])["id"])
    # The file is read once, from its start. An id without a vector goes where the id before it does.
    reached = places[np.maximum.accumulate(np.where(places >= 0, np.arange(len(ids)), 0))]
    order = np.argsort(reached, kind="stable")
    vectors = stacked(_rows_at(path, places[order], reached[order]), len(ids), scratch)
    if not vectors.size:
        return np.zeros((len(ids), vectors.shape[1]), np.float32)
    if (np.diff(order) == 1).all():
        return vectors
    back = np.array_split(np.argsort(order), len(ids) // artifacts.ROW_GROUP + 1)
    return stacked((vectors[rows] for rows in back), len(ids), scratch)


def _rows_at(path: Path, places: np.ndarray, reached: np.ndarray) -> Iterator[np.ndarray]:
    start = done = 0
    for part in artifacts.read_parts(path, ["vector"]):
        matrix, end = artifacts.to_matrix(part["vector"]), int(np.searchsorted(reached, start + len(part)))
        for first in range(done, max(end, done + 1), artifacts.ROW_GROUP):  # at least once, for the width
            here = places[first : min(first + artifacts.ROW_GROUP, end)]
            if np.array_equal(here, np.arange(start, start + len(part))):
                yield matrix
                continue
            rows = matrix[np.maximum(here - start, 0)]
            rows[here < 0] = 0
            yield rows
        start, done = start + len(part), end
