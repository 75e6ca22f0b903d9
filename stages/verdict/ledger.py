"""What has been decided about each (image, class) pair."""

from dataclasses import dataclass, fields
from enum import IntEnum, auto
from typing import Self

import numpy as np
import pyarrow as pa

from .manifest import LABELS


class Outcome(IntEnum):
    """A verdict and its reason, as one small number."""

    KEEP_ANCHOR = 0
    KEEP_LIKE_ANCHORS = auto()
    KEEP_UNJUDGED = auto()
    KEEP_CORRECTED = auto()
    RELABEL_CORRECTED = auto()
    RELABEL_LABEL_OF_COPY = auto()
    RELABEL_TEXT_AND_IMAGE = auto()
    REVIEW_BORDERLINE = auto()
    REVIEW_NO_CLEAR_SPLIT = auto()
    REVIEW_LIKE_OTHER_CLASS = auto()
    REVIEW_MAYBE_MISSING = auto()
    DROP_UNLIKE_ANCHORS = auto()
    DROP_LOOK_ALIKE = auto()
    DROP_OTHER_LABEL = auto()
    DROP_CORRECTED = auto()


_VERDICTS, _REASONS = np.array([outcome.name.lower().split("_", 1) for outcome in Outcome]).T


@dataclass(frozen=True)
class Ledger:
    """Images are places among the graph's nodes, and classes places in the classes table."""

    image: np.ndarray
    label: np.ndarray
    outcome: np.ndarray
    score: np.ndarray
    anchor: np.ndarray

    @classmethod
    def of_guesses(cls, image: np.ndarray, label: np.ndarray, score: np.ndarray, outcome: Outcome) -> Self:
        return cls(image, label, np.full(len(image), outcome, np.int8), score, np.zeros(len(image), bool))

    def __getitem__(self, rows: np.ndarray) -> "Ledger":
        return Ledger(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(
            *(np.concatenate([getattr(part, f.name) for part in (self, other)]) for f in fields(self))
        )

    def has(self, *verdicts: str) -> np.ndarray:
        return np.isin(_VERDICTS, verdicts)[self.outcome]

    def among(self, image: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Which of its pairs are among these."""
        return np.isin(self.image.astype(np.int64) << 32 | self.label, image.astype(np.int64) << 32 | label)

    def table(self, ids: pa.ChunkedArray, names: pa.ChunkedArray) -> pa.Table:
        pairs = self[np.lexsort((self.label, self.image))]
        verdicts, reasons = (pa.array(words).take(pairs.outcome) for words in (_VERDICTS, _REASONS))
        score, anchors = pairs.score.astype(np.float32), pairs.anchor & pairs.has("keep", "relabel")
        columns = [ids.take(pairs.image), names.take(pairs.label), verdicts, reasons, score, anchors]
        return pa.table(columns, schema=LABELS)
