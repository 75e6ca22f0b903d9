"""Parquet files."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import CaproError
from .base import Row, Table


@dataclass(frozen=True)
class ParquetTable(Table):
    schema: pa.Schema

    @classmethod
    def open(cls, path: Path) -> "ParquetTable":
        try:
            schema = pq.read_schema(path)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, error) from None
        return cls(path, schema.names, schema)

    def field(self, column: str) -> pa.Field:
        return self.schema.field(self.places[column])

    def plain_columns(self) -> list[str]:
        return [name for name in super().plain_columns() if _is_plain(self.field(name))]

    def place(self, number: int) -> str:
        return f"{self.path}, row {number}"

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        stored = [self.field(name).name for name in columns]
        try:
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                batches = (
                    zip(*(_cells(batch[name]) for name in stored), strict=True)
                    for batch in file.iter_batches(1024, columns=stored)
                )
                for number, cells in enumerate(chain.from_iterable(batches)):
                    yield number, dict(zip(columns, cells, strict=True))
        except (pa.ArrowException, OSError) as error:
            raise _damaged(self.path, error) from None


def _is_plain(field: pa.Field) -> bool:
    is_vector = pa.types.is_floating(getattr(field.type, "value_type", pa.null()))
    return not (is_vector or "binary" in str(field.type) or field.name.startswith("__index_level"))


def _cells(column: pa.Array) -> Any:
    """Python values, but arrays for vectors, whose numbers are too many to box."""
    if pa.types.is_floating(getattr(column.type, "value_type", pa.null())):
        return column.to_numpy(zero_copy_only=False)
    return column.to_pylist()


def _damaged(path: Path, error: Exception) -> CaproError:
    return CaproError(f"{path} is not a whole Parquet file ({error}). Write or download it again.")
