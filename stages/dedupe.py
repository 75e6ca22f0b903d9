"""Drop copies, placeholder pictures and validation images, before they can distort the graph."""

from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image
from pydantic import Field

from ..data import fingerprints
from ..data.images import load
from ..data.locations import LOCATION_COLUMNS, BadImage, Location, locations_of
from ..data.settings import Section
from ..pipeline import artifacts
from ..pipeline.shards import run_shards
from ..pipeline.stage import Context, Counts, Stage
from .numerics import copies
from .numerics.vectors import blocks

IMAGES = pa.schema([("id", pa.string()), ("labels", artifacts.STRINGS)])
DROPPED = pa.schema([("id", pa.string()), ("reason", pa.string()), ("duplicate_of", pa.string())])
_COLUMNS = ["id", "problem", "content", "width", "height", "phash", "colours", *LOCATION_COLUMNS]
_ASPECT_SLACK = 0.05


class DedupeSettings(Section):
    section = "dedupe"

    near_copies: bool = True
    """Look for resized and recompressed copies, as well as identical files."""
    tolerance: float = Field(16, ge=0, le=255)
    """The largest local difference (0-255) between two pictures that count as copies."""


def _compute(context: Context) -> Counts:
    rows, validation = (
        table.filter(table["problem"].is_null())
        for table in map(context.read, ["ingest/rows", "ingest/validation"])
    )
    images = pa.concat_tables([rows.select(_COLUMNS), validation])
    count, everyone = len(rows), np.arange(len(images))
    group = _group_copies(images, context)

    pixels = np.array(images["width"].fill_null(0), np.float64) * np.array(images["height"].fill_null(0))
    stays = copies.first_by(group, np.where(everyone < count, pixels, np.inf))[:count]
    group = group[:count]
    keyword = pc.dictionary_encode(pc.binary_join(rows["labels"], "|").combine_chunks()).indices
    keywords = np.bincount(np.unique(np.column_stack([group, keyword]), axis=0)[:, 0])
    placeholder = copies.is_placeholder(np.bincount(group), keywords)[group]
    kind = np.select([placeholder, stays >= count, stays != everyone[:count]], [0, 1, 2], -1)
    kept = kind < 0

    dropped = {
        "id": rows["id"].filter(~kept),
        "reason": pa.array(["placeholder", "in_validation", "duplicate"]).take(kind[~kept]),
        "duplicate_of": images["id"].take(pa.array(stays[~kept], mask=placeholder[~kept])),
    }
    context.write("dropped", DROPPED, dropped)
    labels = _pooled_labels(rows["labels"], np.where(kept | (kind == 2), stays, -1))
    context.write("images", IMAGES, pa.table({"id": rows["id"], "labels": labels}).filter(kept))
    return {"distinct": int(kept.sum()), **artifacts.tally(dropped["reason"])}


def _pooled_labels(labels: pa.ChunkedArray, heirs: np.ndarray) -> pa.ListArray:
    """The copy that stays takes the labels of the others, since any of them may be the right one."""
    rows, names = artifacts.flatten(labels)
    pairs = pa.table({"row": heirs[rows], "label": names}).filter(heirs[rows] >= 0)
    pairs = pairs.group_by(["row", "label"], use_threads=False).aggregate([])
    return artifacts.nest(np.array(pairs["row"]), pairs["label"], len(labels))


def _group_copies(images: pa.Table, context: Context) -> np.ndarray:
    settings, everyone = context.settings(DedupeSettings), np.arange(len(images))
    same_file = artifacts.positions(images["content"], images["content"])
    pairs = np.column_stack([everyone, same_file])
    if settings.near_copies:
        rows = everyone[(same_file == everyone) & np.array(images["phash"].is_valid())]
        pairs = np.concatenate([pairs, rows[_near_copies(images.take(rows).combine_chunks(), context)]])
    return copies.components(len(images), pairs)


def _near_copies(images: pa.Table, context: Context) -> np.ndarray:
    if len(images) < 2:
        return np.empty((0, 2), np.int64)
    colours = np.frombuffer(images["colours"].chunk(0).buffers()[1], np.uint8)
    colours = colours[: len(images) * fingerprints.COLOUR_BYTES].reshape(len(images), -1)
    pairs = copies.propose(np.array(images["phash"]), colours)
    aspect = np.log(np.array(images["width"]) / np.array(images["height"]))
    pairs = pairs[np.abs(aspect[pairs[:, 0]] - aspect[pairs[:, 1]]) <= _ASPECT_SLACK]
    shards = [pairs[block] for block in blocks(len(pairs), context.job.runtime.shard_size)]
    tasks = [partial(_differences, images.select(LOCATION_COLUMNS).take(shard.ravel())) for shard in shards]
    found = run_shards(
        "comparing likely copies", tasks, [len(shard) for shard in shards], context.job.runtime
    )
    return pairs[np.concatenate([np.empty(0), *found]) <= context.settings(DedupeSettings).tolerance]


def _differences(pairs: pa.Table) -> np.ndarray:
    """The difference between the first row and the second, the third and the fourth, and so on."""

    @lru_cache(maxsize=512)
    def picture(location: Location) -> Image.Image:
        return fingerprints.thumbnail(load(location, fingerprints.DECODE_SIZE))

    def difference(first: Location, second: Location) -> float:
        try:
            return fingerprints.difference(picture(first), picture(second))
        except BadImage:
            return np.inf

    locations = locations_of(pairs)
    return np.array(list(map(difference, locations, locations)))


STAGE = Stage(
    "dedupe",
    _compute,
    settings=[DedupeSettings],
    reads={"ingest/rows": [*_COLUMNS, "labels"], "ingest/validation": _COLUMNS},
)
