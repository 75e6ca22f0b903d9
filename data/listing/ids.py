"""Giving every row an id of its own."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CaproError
from ..readers import Source


def unique_ids(ids: pa.ChunkedArray, given: np.ndarray, source: Source) -> pa.ChunkedArray:
    """Number the repeats of a path, and refuse those of a given id."""
    if pc.count_distinct(ids).as_py() == len(ids):
        return ids
    if len(twice := ids.filter(given).filter(occurrence(ids.filter(given)) > 1)):
        raise CaproError(
            f"{source.path}: the id '{twice[0]}' is used twice ({len(twice):,} repeats in all).\n"
            "Give each row its own id, or remove the id column."
        )
    order = np.argsort(~given, kind="stable")  # A given id is never the one renamed.
    names = ids.take(order)
    while ((number := occurrence(names)) > 1).any():
        numbered = pc.binary_join_element_wise(names, pa.array(number).cast(pa.string()), "#")
        names = pc.if_else(number > 1, numbered, names)
    return names.take(np.argsort(order))


def occurrence(names: pa.ChunkedArray) -> np.ndarray:
    """1 where a name first stands, 2 where it stands again, and so on."""
    first_rank, own_rank = (np.array(pc.rank(names, tiebreaker=rule), np.int64) for rule in ("min", "first"))
    return own_rank - first_rank + 1


def apart_from(earlier: pa.ChunkedArray, ids: pa.ChunkedArray, place: str) -> pa.ChunkedArray:
    """The ids of a further place. One that an earlier place has gets this place's name before it."""
    while pc.any(taken := pc.or_(pc.is_in(ids, earlier.combine_chunks()), occurrence(ids) > 1)).as_py():
        ids = pc.if_else(taken, pc.binary_join_element_wise(place, ids, "/"), ids)
    return ids
