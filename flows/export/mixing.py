"""A seeded, mixed order, for the formats that are read from start to end."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.images.locations import BadImage, Location, locations_of


def mixed(rows: pa.Table, at: np.ndarray, seed: int) -> np.ndarray:
    """These places, in an order that depends only on the pictures and the seed."""
    contents = rows["content"].take(at).to_pylist()
    return at[np.argsort([hashlib.sha256(f"order {seed} {x}".encode()).digest()[:8] for x in contents])]


@contextmanager
def seekable(rows: pa.Table, at: np.ndarray, scratch: Path) -> Iterator[Iterator[Location]]:
    """The locations of the rows at these places, quick to read in this order.

    To read one Parquet cell is to read its whole row group. So images in such cells are first copied, in the
    order in which they lie, into a temporary file.
    """
    in_order, copies = np.sort(at), dict[Location, Location]()
    with tempfile.NamedTemporaryFile(dir=scratch) as file:
        for cell in locations_of(rows.take(in_order)) if (at != in_order).any() else ():
            if cell.offset is not None and cell.length is None:
                with suppress(BadImage):  # It is reported when its turn comes.
                    copies[cell] = Location(file.name, str(cell), file.tell(), file.write(cell.read()))
        file.flush()
        yield (copies.get(location, location) for location in locations_of(rows.take(at)))
