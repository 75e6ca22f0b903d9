"""Tables that are given in memory: a pandas DataFrame, an Arrow table or a Hugging Face `Dataset`."""

import hashlib
import io
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from ..errors import CaproError
from .base import Row, Table, text_of

ROOT_KEY = b"capro.image_root"
"""In a stored table's metadata: the folder that its image paths are relative to."""


def is_in_memory(source: object) -> bool:
    return not isinstance(source, str | os.PathLike)


@dataclass(frozen=True)
class MemoryTable(Table):
    cells: pa.Table

    @classmethod
    def open(cls, source: Any) -> "MemoryTable":
        cells = to_arrow(source)
        return cls(Path("the table"), cells.column_names, cells)

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        chosen = [self.cells[self.places[name]].to_pylist() for name in columns]
        for number, cells in enumerate(zip(*chosen, strict=True)):
            yield number, dict(zip(columns, cells, strict=True))

    def place(self, number: int) -> str:
        return f"{self.path}, row {number}"


def stored(source: Any, folder: Path, name: str) -> Path:
    """Write it as `folder/DIGEST/NAME.parquet`, so that equal tables are one file."""
    table = to_arrow(source)
    metadata = {**(table.schema.metadata or {}), ROOT_KEY: os.fsencode(Path.cwd())}
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{os.getpid()}.partial"
    pq.write_table(table.replace_schema_metadata(metadata), partial, row_group_size=1024)
    with partial.open("rb") as written:
        file = folder / hashlib.file_digest(written, "sha256").hexdigest()[:20] / f"{name}.parquet"
    if file.exists():
        partial.unlink()
    else:
        file.parent.mkdir(exist_ok=True)
        partial.replace(file)
    return file


def to_arrow(source: Any) -> pa.Table:
    import pandas as pd

    if isinstance(source, pa.Table):
        return source
    if hasattr(source, "with_format") and hasattr(source, "num_columns") and not isinstance(source, dict):
        return source.with_format("arrow")[:].replace_schema_metadata(source.features.arrow_schema.metadata)
    if not isinstance(source, pd.DataFrame):
        raise CaproError(
            f"A {type(source).__name__} is not a table. Give a path, a pandas DataFrame, an Arrow table, "
            "or one split of a Hugging Face Dataset."
        )
    named = [name for name in source.index.names if name is not None and name not in source.columns]
    frame = source.reset_index(named) if named else source
    return pa.table([_column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))


def _column(cells: Any) -> pa.Array:
    """A column of Python objects may hold paths, pictures, or a mix of kinds."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        values = cells.where(cells.notna(), None).tolist()
    if any(isinstance(value, Image.Image) for value in values):
        return pa.array([value and _png(value) for value in values], pa.binary())
    if any(isinstance(value, list | tuple | set) for value in values):
        return pa.array([_texts(value) for value in values], pa.list_(pa.string()))
    return pa.array(map(text_of, values), pa.string())


def _texts(value: Any) -> list[str]:
    return list(map(text_of, value if isinstance(value, list | tuple | set) else [value]))


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    (image.convert("RGB") if image.mode in ("CMYK", "YCbCr") else image).save(
        buffer, "PNG", exif=image.getexif()
    )
    return buffer.getvalue()
