"""The user's own columns, in a form that Hugging Face `datasets` loads."""

import json
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..tables import text_of

_ROWS_SEEN = 5
"""`datasets` takes a JSON field's type from so many rows of a split, and wants the same type in each."""


def loadable(own: pa.Table, splits: Iterable[np.ndarray], is_json: bool) -> pa.Table:
    """A name that ends in `file_name` would be taken for an image's."""
    starts, columns = [at[:_ROWS_SEEN] for at in splits], dict[str, pa.ChunkedArray]()
    for name, cells in zip(own.column_names, own.columns, strict=True):
        while name.endswith(("file_name", "file_names")) or name in columns:
            name += "_"
        columns[name] = _for_json(cells, starts) if is_json else cells
    return pa.table(columns)


def _for_json(cells: pa.ChunkedArray, starts: list[np.ndarray]) -> pa.ChunkedArray:
    """JSON has no NaN. A column whose type the first rows do not show becomes text."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_finite(cells), cells, None)
    if pa.types.is_string(cells.type):
        return cells.fill_null("")
    if all(any(cell not in (None, []) for cell in cells.take(at).to_pylist()) for at in starts):
        return cells
    texts = (json.dumps(x, default=str) if isinstance(x, list) else text_of(x) for x in cells.to_pylist())
    return pa.chunked_array([list(texts)], pa.string())
