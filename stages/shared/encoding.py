"""What the encoding stages share: vectors from the store or from the data, in the rows' order."""

from collections.abc import Iterator
from itertools import compress, islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.images.locations import BadImage, Location, content_hash
from ...data.listing.vectors import brought_vectors
from ...pipeline import artifacts, matrices
from ...pipeline.stage import Context, Job
from ...pipeline.store import ShardStore
from ...pipeline.tables import Table
from .sources import data_sources
from .vectors import BLOCK, blocks

KEYED = pa.schema([("key", pa.string()), ("vector", artifacts.FLOATS)])


def stored(
    context: Context, store: ShardStore, ids: pa.ChunkedArray, keys: pa.ChunkedArray
) -> Iterator[pa.Table]:
    """The rows whose key has a vector in the store."""
    row_of = np.full(len(ids), -1)

    def parts() -> Iterator[np.ndarray]:
        start = 0
        for places, part in store.read(keys):
            row_of[places], start = start + np.arange(len(places)), start + len(places)
            yield artifacts.to_matrix(part["vector"])

    vectors = matrices.stacked(parts(), len(ids), context.out)
    for block in blocks(len(ids)):
        found = row_of[block] >= 0
        yield artifacts.vector_table(ids[block].filter(found), vectors[row_of[block][found]])


def write_stored(context: Context, table: Table, store: ShardStore, rows: pa.Table) -> int:
    """Write the vectors of those rows of `id` and `content` that have one, and return their number."""
    context.write_parts(table, stored(context, store, rows["id"], rows["content"]))
    return int(pq.read_metadata(context.out / table.file_name).num_rows)


def brought(context: Context, kind: str, ids: pa.ChunkedArray, wanted: np.ndarray) -> Iterator[pa.Table]:
    """The wanted rows, with the vectors of the data's own `image_embedding` or `text_embedding`."""
    vectors = brought_vectors(data_sources(context.job), kind)
    for block in blocks(len(ids)):
        if rows := list(compress(islice(vectors, BLOCK), wanted[block])):
            yield artifacts.vector_table(ids[block].filter(wanted[block]), np.array(rows))


def read_unchanged(location: Location, content: str) -> bytes:
    """A file that changed since `ingest` must not be stored under its old hash."""
    data = location.read()
    if content_hash(data) != content:
        raise BadImage("unreadable")
    return data


def keyed(keys: pa.Array | pa.ChunkedArray, vectors: np.ndarray) -> pa.Table:
    return pa.table({"key": keys, "vector": artifacts.to_lists(vectors)})


def unfinished(job: Job, stage: str) -> str | None:
    """Images that could not be read are left out of the stores, so another run of the stage tries them."""
    record = job.run.record(stage)
    left = record and record.counts.get("to_try_again")
    return f"{left:,} images could not be read last time" if left else None
