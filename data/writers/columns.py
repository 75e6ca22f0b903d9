"""The user's own columns, in a form that Hugging Face `datasets` loads."""

import json
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..tables import text_of

_ROWS_SEEN = {"webdataset": 5, "imagefolder": 1000}
"""`datasets` takes a JSON field's type from at least so many rows of a split, and wants the same in each."""
_DATE = r"^\d{4}-\d\d-\d\d([ T]\d\d(:\d\d){0,2}(Z|[+-]\d\d(:?\d\d)?)?)?$"
"""What Arrow's JSON reader takes for a timestamp."""


def loadable(own: pa.Table, splits: Iterable[np.ndarray], form: str) -> pa.Table:
    """A name that ends in `file_name` would be taken for an image's."""
    starts, columns = [at[: _ROWS_SEEN.get(form)] for at in splits], dict[str, pa.ChunkedArray]()
    for name, cells in zip(own.column_names, own.columns, strict=True):
        while name.endswith(("file_name", "file_names")) or name in columns:
            name += "_"
        cells = _for_json(cells, starts) if form in _ROWS_SEEN else cells
        columns[name] = _dates_alike(cells, starts) if form == "imagefolder" else cells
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


def _dates_alike(cells: pa.ChunkedArray, starts: list[np.ndarray]) -> pa.ChunkedArray:
    """A column is read as dates in every split, or as text in every split."""
    if pa.types.is_temporal(cells.type):
        cells = pa.chunked_array([["" if x is None else str(x) for x in cells.to_pylist()]], pa.string())
    if not pa.types.is_string(cells.type):
        return cells
    is_date, is_gap = np.array(pc.match_substring_regex(cells, _DATE)), np.array(pc.equal(cells, ""))
    if (is_date | is_gap).all() and all(is_date[at].any() for at in starts):
        return pc.if_else(is_gap, None, cells)
    if any(is_date[at].all() for at in starts):  # A space after a date keeps it text.
        return pc.if_else(is_date, pc.binary_join_element_wise(cells, " ", ""), cells)
    return cells
