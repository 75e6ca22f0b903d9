"""Vectors that the data brings in place of images or captions."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import CaproError
from ..images.locations import content_hash
from ..readers import Sample, Source, survey


def brought_vectors(sources: Sequence[Source], kind: str) -> Iterator[np.ndarray | None]:
    """The unit `image` or `text` vector of each row of the listing, or None where it has none."""
    reader = VectorReader(sources[0], kind)
    for source in sources:
        reader.source = source
        yield from map(reader.read, survey(source).samples())


class VectorReader:
    """Checks that a column of vectors has one width and finite values."""

    def __init__(self, source: Source, kind: str) -> None:
        self.source, self.kind = source, kind
        self.width = 0

    def read(self, sample: Sample) -> np.ndarray | None:
        cell = getattr(sample, f"{self.kind}_vector")
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            return None
        try:
            vector = np.asarray(json.loads(cell) if isinstance(cell, str) else cell, dtype=np.float32)
        except (ValueError, TypeError):
            raise self._error(sample, "is not a list of numbers") from None
        if vector.ndim != 1:
            raise self._error(sample, "is not a list of numbers")
        self.width = self.width or len(vector)
        if len(vector) != self.width:
            raise self._error(sample, f"has {len(vector)} values, where the rows above have {self.width}")
        norm = np.sqrt(vector @ vector)
        if not np.isfinite(norm):
            raise self._error(sample, "holds a value that is not finite")
        return vector / norm if norm else None

    def digest(self, sample: Sample) -> str | None:
        vector = self.read(sample)
        return None if vector is None else content_hash(vector.tobytes())

    def _error(self, sample: Sample, fault: str) -> CaproError:
        return CaproError(
            f"{self.source.path}: the {self.kind}_embedding of '{sample.id or sample.name}' {fault}.\n"
            "Encode that row again, or remove it."
        )
