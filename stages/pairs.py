"""The (image, class) pairs that are judged, as arrays."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..pipeline import artifacts
from ..pipeline.stage import Context
from .numerics.vectors import groups

READS = {"ingest/corrections": ["id", "label", "belongs"]}


@dataclass(frozen=True)
class Pairs:
    """Images are places among the graph's nodes, and classes places in the classes table."""

    image: np.ndarray
    label: np.ndarray
    said: np.ndarray
    """1 or 0 where a person said whether the image belongs to the class, and NaN elsewhere."""

    @classmethod
    def of(cls, context: Context, table: pa.Table, ids: pa.ChunkedArray, names: pa.ChunkedArray) -> "Pairs":
        """From a table with `id` and `label` columns."""
        corrections = context.read("ingest/corrections")
        image, label = artifacts.pair_positions(table, ids, names)
        their_image, their_label = artifacts.pair_positions(corrections, ids, names)
        found = artifacts.positions(
            pa.array(image * len(names) + label), pa.array(their_image * len(names) + their_label)
        )
        return cls(image, label, np.append(np.array(corrections["belongs"], np.float32), np.nan)[found])

    def by_class(self, count: int) -> list[np.ndarray]:
        return groups(self.label, count)
