"""The user's own columns, such as a licence or an author, on their way to the manifest and the exports."""

import json
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import some
from ..tables import column_name, text_of

MOST_COLUMNS = 200
"""Sidecars can have thousands of fields between them."""

log = logging.getLogger(__name__)


class OwnColumns:
    """Collects them batch by batch. A column keeps its type, unless its cells have several."""

    def __init__(self) -> None:
        self.count = 0
        self._parts: dict[str, dict[int, pa.Array]] = {}
        """For each column, its cells by the number of the row at which they start."""
        self._surplus: set[str] = set()

    def add(self, rows: Sequence[Mapping[str, Any]]) -> None:
        for name in dict.fromkeys(name for row in rows for name in row):
            if name in self._parts or len(self._parts) < MOST_COLUMNS:
                self._parts.setdefault(name, {})[self.count] = _cells([row.get(name) for row in rows])
            elif len(self._surplus) < MOST_COLUMNS:
                self._surplus.add(name)
        self.count += len(rows)

    def as_struct(self) -> pa.Array:
        """With a field for each column, or of the null type if there is none."""
        if self._surplus:
            log.warning(f"Only {MOST_COLUMNS} columns are passed on, and not {some(sorted(self._surplus))}.")
        if not self._parts:
            return pa.nulls(self.count)
        columns = [self._whole(parts) for parts in self._parts.values()]
        return pa.StructArray.from_arrays(columns, [text_of(name) for name in self._parts])

    def _whole(self, parts: dict[int, pa.Array]) -> pa.Array:
        try:
            schemas = [pa.schema([("cells", part.type)]) for part in parts.values()]
            kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
            parts = {start: part.cast(kind) for start, part in parts.items()}
        except pa.ArrowException:
            kind, parts = pa.string(), {start: _texts(part.to_pylist()) for start, part in parts.items()}
        pieces, reached = [], 0
        for start, part in parts.items():
            pieces += [pa.nulls(start - reached, kind), part]
            reached = start + len(part)
        whole = pa.concat_arrays([*pieces, pa.nulls(self.count - reached, kind)])
        return whole.cast(pa.string()) if pa.types.is_null(kind) else whole


def named_apart(own: pa.ChunkedArray, taken: Collection[str]) -> dict[str, pa.ChunkedArray]:
    """The struct's columns. A name that is taken gets `source_` before it."""
    if pa.types.is_null(own.type):
        return {}
    columns, keys = {}, set(map(column_name, taken))
    for field, cells in zip(own.type, own.flatten(), strict=True):
        name = field.name
        while column_name(name) in keys:
            name = f"source_{name}"
        keys.add(column_name(name))
        columns[name] = cells
    return columns


def _cells(values: list[Any]) -> pa.Array:
    try:
        cells = pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return _texts(values)
    return _texts(values) if "struct" in str(cells.type) else cells


def _texts(values: list[Any]) -> pa.Array:
    def text(value: Any) -> str | None:
        if isinstance(value, dict | list | np.ndarray):
            return text_of(json.dumps(value, ensure_ascii=False, default=str))
        return None if value is None else text_of(value)

    return pa.array(map(text, values), pa.string())
