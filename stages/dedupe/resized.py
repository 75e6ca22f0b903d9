"""Resized and recompressed copies: a hash and coarse colours propose pairs, and the pixels decide."""

from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
from PIL import Image

from ...data.images import fingerprints
from ...data.images.decoding import load
from ...data.images.locations import LOCATION_COLUMNS, BadImage, Location, locations_of
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.shards import run_shards
from ..shared import copies
from ..shared.vectors import blocks

_ASPECT_SLACK = 0.05


def proposed(images: pa.Table) -> np.ndarray:
    """P x 2 rows of `images` with close hashes and colours. Each of its columns is in one chunk."""
    if len(images) < 2:
        return np.empty((0, 2), np.int64)
    return copies.propose(np.array(images["phash"]), colours_of(images))


def colours_of(images: pa.Table) -> np.ndarray:
    """N x 48, from a column that is in one chunk."""
    colours = np.frombuffer(images["colours"].chunk(0).buffers()[1], np.uint8)
    return colours[: len(images) * fingerprints.COLOUR_BYTES].reshape(len(images), -1)


def pairs(images: pa.Table, runtime: RuntimeSettings) -> np.ndarray:
    """Those of the proposed pairs that are copies."""
    likely = proposed(images)
    aspect = np.log(np.array(images["width"]) / np.array(images["height"]))
    likely = likely[np.abs(aspect[likely[:, 0]] - aspect[likely[:, 1]]) <= _ASPECT_SLACK]
    shards = [likely[block] for block in blocks(len(likely), runtime.shard_size)]
    tasks = [partial(_differences, images.select(LOCATION_COLUMNS).take(shard.ravel())) for shard in shards]
    found = run_shards(
        "comparing likely copies", tasks, [len(shard) for shard in shards], runtime, spread="cores"
    )
    return likely[np.concatenate([np.empty(0), *found]) <= fingerprints.TOLERANCE]


def _differences(rows: pa.Table) -> np.ndarray:
    """The difference between the first row and the second, the third and the fourth, and so on."""

    @lru_cache(maxsize=512)
    def picture(location: Location) -> Image.Image:
        return fingerprints.thumbnail(load(location, fingerprints.DECODE_SIZE))

    def difference(first: Location, second: Location) -> float:
        try:
            return fingerprints.difference(picture(first), picture(second))
        except BadImage:
            return np.inf

    locations = locations_of(rows)
    return np.array(list(map(difference, locations, locations)))
