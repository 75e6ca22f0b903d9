"""Parquet artifacts: writing them, digesting their columns, and joining them by id."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .files import atomic
from .threads import side_by_side

ROW_GROUP = 32_768

STRINGS = pa.list_(pa.string())
FLOATS = pa.list_(pa.float32())
VECTORS = pa.schema([("id", pa.string()), ("vector", FLOATS)])


def write_table(path: Path, table: pa.Table) -> None:
    write_parts(path, table.schema, [table])


def write_parts(
    path: Path,
    schema: pa.Schema,
    parts: Iterable[pa.Table],
    group: int = ROW_GROUP,
    *,
    checksums: bool = False,
) -> None:
    """Stream tables into one file. Equal rows give equal bytes, however they were cut into parts."""
    text = [field.name for field in schema if field.type == pa.string()]
    options: dict[str, Any] = {"use_dictionary": text, "write_page_checksum": checksums}
    if schema == VECTORS:  # They do not shrink, and trying makes them over twice as slow to read.
        options |= {"compression": "none", "write_statistics": False}
    with atomic(path) as partial, pq.ParquetWriter(partial, schema, **options) as writer:
        waiting = schema.empty_table()
        for part in parts:
            waiting = pa.concat_tables([waiting, part.select(schema.names).cast(schema)])
            while len(waiting) >= group:
                writer.write_table(waiting[:group].combine_chunks())
                waiting = waiting[group:]
        if len(waiting):
            writer.write_table(waiting.combine_chunks())


def read_table(path: Path, columns: Iterable[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(None if columns is None else list(columns))


def read_parts(path: Path, columns: Iterable[str]) -> Iterator[pa.Table]:
    metadata, names = pq.read_metadata(path), list(columns)

    def read(group: int) -> pa.Table:
        with pq.ParquetFile(path, metadata=metadata) as file:
            return file.read_row_group(group, names, use_threads=False)

    return side_by_side(read, range(metadata.num_row_groups))


def each_row(table: pa.Table) -> Iterator[dict[str, Any]]:
    """As Python values, of which only a few exist at a time."""
    return (row for batch in table.to_batches(1024) for row in batch.to_pylist())


def column_digests(path: Path) -> dict[str, str]:
    """A digest of each column's stored pages, so that a stage depends on just what it reads."""
    metadata = pq.read_metadata(path)
    schema = metadata.schema.to_arrow_schema()
    hashers = {name: hashlib.sha256() for name in schema.names}
    owners = [field.name for field in schema for _ in range(_leaves(field.type))]
    with path.open("rb") as file:
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for owner, chunk in zip(owners, map(group.column, range(group.num_columns)), strict=True):
                file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
                hashers[owner].update(file.read(chunk.total_compressed_size))
    return {name: hasher.hexdigest()[:20] for name, hasher in hashers.items()}


def _leaves(kind: pa.DataType) -> int:
    """The number of Parquet columns in which a type is stored."""
    return sum(_leaves(kind.field(place).type) for place in range(kind.num_fields)) or 1


def positions(wanted: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """Where each wanted value first stands among the others, or -1."""
    return np.array(pc.index_in(wanted, value_set=among, skip_nulls=True).fill_null(-1))


def pair_positions(
    pairs: pa.Table, ids: pa.ChunkedArray, names: pa.ChunkedArray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's `id` stands among the ids, and its `label` among the names."""
    return positions(pairs["id"], ids).astype(np.int64), positions(pairs["label"], names)


def rows_for(wanted: pa.ChunkedArray, table: pa.Table, key: str = "id") -> pa.Table:
    """The table's row for each wanted key, with nulls where it has none."""
    return table.take(pc.index_in(wanted, value_set=table[key], skip_nulls=True))


def texts_for(ids: pa.ChunkedArray, table: pa.Table, column: str) -> pa.Array:
    """One text column for these ids, in one array, which may pass the 2 GiB of a plain string array."""
    texts = pa.table({"id": table["id"], column: table[column].cast(pa.large_string())})
    return rows_for(ids, texts)[column].combine_chunks()


def first_of_each(table: pa.Table, key: str) -> pa.Table:
    return rows_for(pc.unique(table[key].drop_null()), table, key)


def flatten(lists: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray]:
    """The entries of a list column, and the row of each."""
    return np.array(pc.list_parent_indices(lists)), pc.list_flatten(lists)


def nest(rows: np.ndarray, values: pa.Array | pa.ChunkedArray, count: int) -> pa.ListArray:
    """The inverse of `flatten`."""
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(count + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(starts, _whole(values.take(order)))


def to_lists(matrix: np.ndarray, names: pa.Array | pa.ChunkedArray | None = None) -> pa.ListArray:
    """A matrix as a list column. With `names`, its entries are positions that stand for those."""
    values = pa.array(matrix.ravel()) if names is None else _whole(names.take(matrix.ravel()))
    return pa.ListArray.from_arrays(np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1], values)


def to_matrix(lists: pa.ChunkedArray, names: pa.ChunkedArray | None = None) -> np.ndarray:
    """The inverse of `to_lists`."""
    flat = pc.list_flatten(lists)
    values = np.array(flat) if names is None else positions(flat, names)
    return values.reshape(len(lists), len(values) // max(len(lists), 1))


def to_bytes(matrix: np.ndarray) -> pa.Array:
    """Each row as the bytes of its numbers."""
    kind = pa.binary(matrix.shape[1] * matrix.itemsize)
    return pa.Array.from_buffers(kind, len(matrix), [None, pa.py_buffer(np.ascontiguousarray(matrix))])


def _whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def vector_table(ids: pa.Array | pa.ChunkedArray, matrix: np.ndarray) -> pa.Table:
    return pa.table([ids, to_lists(matrix.astype(np.float32, copy=False))], schema=VECTORS)


def vector_tables(ids: pa.ChunkedArray, parts: Iterable[np.ndarray]) -> Iterator[pa.Table]:
    for part in parts:
        yield vector_table(ids[: len(part)], part)
        ids = ids[len(part) :]


def tally(values: pa.ChunkedArray) -> dict[str, int]:
    """How often each value stands, the commonest first."""
    counts = pc.value_counts(values.drop_null()).to_pylist()
    return {entry["values"]: entry["counts"] for entry in sorted(counts, key=lambda e: -e["counts"])}
