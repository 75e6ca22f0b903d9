"""Mirrored, cropped, framed and watermarked copies: image vectors propose pairs, and the pixels decide."""

from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.images import alignment, fingerprints
from ...data.images.decoding import load
from ...data.images.locations import LOCATION_COLUMNS, BadImage, Location, locations_of
from ...pipeline import artifacts
from ...pipeline.display.activity import progress
from ...pipeline.files import digest
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.shards import run_shards
from ...pipeline.store import ShardStore
from ..shared import search
from ..shared.vectors import blocks

_NEIGHBORS = 2
_LEAST_COSINE = 0.65
_VERSION = 5
_SKETCHED = pa.schema([("key", pa.string()), ("sketch", pa.binary())])
_PAIRS_AT_ONCE = 256
"""So few stay in a core's cache."""
_COMPARED = pa.schema([("key", pa.string()), ("relation", pa.int8())])


def pairs(
    images: pa.Table, vectors: np.ndarray, cache: Path, runtime: RuntimeSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The copies and the twins, each as P x 2 rows of `images`. Only neighbours by `vectors` are compared."""
    proposed = _proposed(vectors, runtime.own_device())
    proposed = proposed[_worth_comparing(images, proposed, cache, runtime)]
    first, second = (images.take(rows) for rows in proposed.T)
    keys = pc.binary_join_element_wise(first["content"], second["content"], " ")
    work = {f"{n}{name}": rows[name] for n, rows in enumerate((first, second)) for name in LOCATION_COLUMNS}
    store = ShardStore(cache / digest([_VERSION, fingerprints.TOLERANCE]))
    store.fill(
        "comparing neighbours", pa.table(work | {"key": keys}), _compare, runtime.shard_size, runtime, "cores"
    )
    compared = pa.concat_tables([_COMPARED.empty_table(), *(part for _, part in store.read(keys))])
    relation = np.array(artifacts.rows_for(keys, compared, "key")["relation"].fill_null(0))
    return proposed[relation == alignment.Relation.COPIES], proposed[relation == alignment.Relation.TWINS]


def _proposed(vectors: np.ndarray, device: str) -> np.ndarray:
    count = min(_NEIGHBORS, len(vectors) - 1)
    found = [np.empty((0, 2), np.int64)]
    if count < 1:
        return found[0]
    find = _searcher(vectors, count, device)
    with progress("looking for altered copies", len(vectors)) as advance:
        for block in blocks(len(vectors), 4096):
            cosine, nearest = search.nearest_others(find, vectors, np.arange(block.start, block.stop), count)
            rows, places = np.nonzero(cosine >= _LEAST_COSINE)
            found.append(np.column_stack([rows + block.start, nearest[rows, places]]))
            advance(len(cosine))
    return np.unique(np.sort(np.concatenate(found), axis=1), axis=0)


def _searcher(vectors: np.ndarray, count: int, device: str) -> search.Search:
    if not search.wants_index(len(vectors), device):
        return search.exact_search(vectors, device)
    from ..shared.index import indexed

    return indexed(vectors, count)[0]


def _worth_comparing(
    images: pa.Table, proposed: np.ndarray, cache: Path, runtime: RuntimeSettings
) -> np.ndarray:
    """By small sketches, for which each image is decoded once, however many pairs it is in."""
    rows, places = np.unique(proposed, return_inverse=True)
    work = images.select(LOCATION_COLUMNS).append_column("key", images["content"]).take(rows)
    store = ShardStore(cache / digest([_VERSION, "sketches"]))
    store.fill("sketching images", work, _sketch, runtime.shard_size, runtime, "cores")
    stored = pa.concat_tables([_SKETCHED.empty_table(), *(part for _, part in store.read(work["key"]))])
    if not len(stored):
        return np.zeros(len(proposed), bool)
    parts = (b"".join(chunk.to_pylist()) for chunk in stored["sketch"].chunks)
    sketches = np.frombuffer(b"".join(parts), np.uint8).reshape(len(stored), -1)
    at = artifacts.positions(work["key"], stored["key"])[places].reshape(-1, 2)
    shards = [at[block] for block in blocks(len(at), 16 * _PAIRS_AT_ONCE)]
    tasks = [partial(_screen, sketches[shard]) for shard in shards]
    found = run_shards("screening neighbours", tasks, list(map(len, shards)), runtime, spread="cores")
    return np.concatenate(found) & (at >= 0).all(axis=1)


def _sketch(shard: pa.Table) -> pa.Table:
    rows = []
    for key, location in zip(shard["key"].to_pylist(), locations_of(shard), strict=True):
        with suppress(BadImage):  # It is left out of the store, and so tried again next time.
            picture = alignment.Picture.of(load(location, fingerprints.DECODE_SIZE))
            rows.append({"key": key, "sketch": picture.sketch()})
    return pa.Table.from_pylist(rows, _SKETCHED)


def _screen(sketches: np.ndarray) -> np.ndarray:
    """For P x 2 sketches."""
    parts = (sketches[block] for block in blocks(len(sketches), _PAIRS_AT_ONCE))
    return np.concatenate([alignment.may_be_related(part[:, 0], part[:, 1]) for part in parts])


def _compare(shard: pa.Table) -> pa.Table:
    @lru_cache(maxsize=8)
    def picture(location: Location) -> alignment.Picture:
        return alignment.Picture.of(load(location, fingerprints.DECODE_SIZE))

    sides = (
        shard.select([f"{n}{name}" for name in LOCATION_COLUMNS]).rename_columns(LOCATION_COLUMNS)
        for n in (0, 1)
    )
    rows = []
    for key, first, second in zip(shard["key"].to_pylist(), *map(locations_of, sides), strict=True):
        try:
            rows.append(
                {
                    "key": key,
                    "relation": alignment.relation(picture(first), picture(second), fingerprints.TOLERANCE),
                }
            )
        except BadImage:
            continue  # It is left out of the store, and so tried again next time.
    return pa.Table.from_pylist(rows, _COMPARED)
