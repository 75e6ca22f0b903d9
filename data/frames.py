"""Tables that are given in memory: a pandas DataFrame, an Arrow table or a Hugging Face `Dataset`."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import CaproError
from .tables import Row, Table, column_name


def is_in_memory(source: object) -> bool:
    return not isinstance(source, str | os.PathLike)


@dataclass(frozen=True)
class MemoryTable(Table):
    cells: list[list[Any]]
    """Column by column."""

    @classmethod
    def open(cls, source: Any) -> "MemoryTable":
        import pandas as pd

        frame = source.to_pandas() if hasattr(source, "to_pandas") else source
        if not isinstance(frame, pd.DataFrame):
            raise CaproError(f"Give a path, a DataFrame, an Arrow table or a Dataset, not {type(source)}.")
        if frame.index.name is not None and frame.index.name not in frame.columns:
            frame = frame.reset_index()
        filled = frame.astype(object).where(frame.notna(), None)
        names = [column_name(str(name)) for name in frame.columns]
        return cls(Path("the table"), names, [column.tolist() for _, column in filled.items()])

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        chosen = [self.cells[self.columns.index(name)] for name in columns]
        for number, cells in enumerate(zip(*chosen, strict=True)):
            yield number, dict(zip(columns, cells, strict=True))

    def place(self, number: int) -> str:
        return f"{self.path}, row {number}"
