"""A class's visual groups, which answers do not change."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc

from ...pipeline import artifacts, tables
from ...stages.report import themes
from ...stages.shared.vectors import sample, unit
from .snapshot import Cleaning

_SAMPLE, _EXAMPLES = 2000, 4


@dataclass(frozen=True)
class Groups:
    cleaning: Cleaning
    centres: np.ndarray
    """G x D, in the space of the judge's `embeddings`."""
    words: list[list[str]]
    examples: list[list[int]]
    """The most central rows of each."""

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """The nearest group of each row, or -1 for one that was never judged."""
        if not len(self.centres):
            return np.full(len(rows), -1)
        images = self.cleaning.image_of_row[rows]
        nearest = (self.cleaning.embeddings[images].astype(np.float32) @ self.centres.T).argmax(axis=1)
        return np.where(images >= 0, nearest, -1)


@lru_cache(maxsize=8)
def of_class(cleaning: Cleaning, label: str) -> Groups:
    pairs = cleaning.read(tables.PAIRS, ["id", "label"])
    ids = pairs["id"].filter(pc.equal(pairs["label"], label))
    rows = artifacts.positions(ids.take(sample(len(ids), _SAMPLE)), cleaning.rows["id"])
    embeddings = cleaning.embeddings[cleaning.image_of_row[rows]].astype(np.float32)
    members = themes.visual_groups(embeddings)
    return Groups(
        cleaning,
        centres=np.array([unit(embeddings[at].mean(axis=0)) for at in members]),
        words=themes.typical_words(cleaning.rows["caption"].take(rows).to_pylist(), members),
        examples=[rows[at[:_EXAMPLES]].tolist() for at in members],
    )
