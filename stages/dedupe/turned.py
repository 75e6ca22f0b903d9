"""Copies that were turned by a quarter or a half. Nothing tells which is upright, so they are twins."""

from functools import partial

import numpy as np
import pyarrow as pa
from PIL import Image

from ...data.images import fingerprints
from ...data.images.decoding import load
from ...data.images.locations import LOCATION_COLUMNS, BadImage, locations_of
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.shards import run_shards
from ..shared.vectors import blocks
from .resized import colours_of

_RINGS = np.array([[0, 1, 1, 0], [1, 2, 2, 1], [1, 2, 2, 1], [0, 1, 1, 0]])
"""The corners, the edges and the centre of the 4 x 4 colours, whose means no turn changes."""
_NEIGHBORS, _RING_GAP, _COLOUR_GAP = 3, 2, 6
_TURNS = (Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270)


def pairs(images: pa.Table, runtime: RuntimeSettings) -> np.ndarray:
    """P x 2 rows of `images`, each of whose columns is in one chunk."""
    likely = _proposed(colours_of(images).reshape(-1, 4, 4, 3))
    shards = [likely[block] for block in blocks(len(likely), runtime.shard_size)]
    tasks = [partial(_differences, images.select(LOCATION_COLUMNS).take(shard.ravel())) for shard in shards]
    found = run_shards("comparing turned copies", tasks, list(map(len, shards)), runtime, spread="cores")
    return likely[np.concatenate([np.empty(0), *found]) <= fingerprints.TOLERANCE]


def _proposed(colours: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    rings = np.hstack([colours[:, ring == _RINGS].mean(axis=1) for ring in range(3)])
    nearest = KDTree(rings).query(
        rings, _NEIGHBORS + 1, p=np.inf, distance_upper_bound=_RING_GAP, workers=-1
    )[1]
    rows, places = np.nonzero((nearest < len(rings)) & (nearest != np.arange(len(rings))[:, None]))
    near = np.unique(np.sort(np.column_stack([rows, nearest[rows, places]]), axis=1), axis=0)
    first, second = (colours[side].astype(np.int16) for side in near.T)
    gaps = [
        np.abs(first - np.rot90(second, turn, (1, 2))).max(axis=(1, 2, 3), initial=0) for turn in (1, 2, 3)
    ]
    return near[np.min(gaps, axis=0) <= _COLOUR_GAP]


def _differences(rows: pa.Table) -> np.ndarray:
    """The least between the first row and the turned second, the third and the fourth, and so on."""
    found, locations = [], locations_of(rows)
    for pair in zip(locations, locations, strict=True):
        try:
            one, other = (fingerprints.thumbnail(load(x, fingerprints.DECODE_SIZE)) for x in pair)
            found.append(min(fingerprints.difference(one, other.transpose(turn)) for turn in _TURNS))
        except BadImage:
            found.append(np.inf)
    return np.array(found)
