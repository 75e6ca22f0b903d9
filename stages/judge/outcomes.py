"""Verdicts and their reasons, as small numbers."""

from enum import IntEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

GUESSES = ("like_other_class", "maybe_missing")
"""The reasons of pairs that neither a web label nor a decision stands behind."""

FAMILIES = {
    "text": "Does it fit the definition?",
    "form": "Is it the thing itself, and not a drawing, a poster or a toy?",
    "visual": "Does it look like the better images of its class?",
    "rivals": "Does it fit this class better than the others?",
    "inliers": "Does it look more like this class than other classes' images do?",
    "caption": "Do its words, and its neighbours', fit the definition?",
    "tags": "Is it one of several things in the photo?",
    "not_excluded": "Is it free of what the class is unlike?",
}
"""What each family of features asks, for a person."""


class Objection(IntEnum):
    """What weighs most against a pair, whether or not it prevails."""

    NONE = 0
    """Nothing could judge it."""
    UNLIKE_ANCHORS = auto()
    NO_CLEAR_SPLIT = auto()
    OTHER_SUBJECT = auto()
    OTHER_FORM = auto()
    LOOK_ALIKE = auto()
    EXCLUDED_CLASS = auto()


class Outcome(IntEnum):
    """Each name is a verdict and then its reason."""

    KEEP_ANCHOR = 0
    KEEP_LIKE_ANCHORS = auto()
    KEEP_LIKE_ANSWERS = auto()
    KEEP_UNJUDGED = auto()
    KEEP_ADDED = auto()
    KEEP_CORRECTED = auto()
    RELABEL_CORRECTED = auto()
    RELABEL_LABEL_OF_COPY = auto()
    RELABEL_MINED = auto()
    RELABEL_TEXT_AND_IMAGE = auto()
    RELABEL_OTHER_CLASS = auto()
    REVIEW_BORDERLINE = auto()
    REVIEW_NO_CLEAR_SPLIT = auto()
    REVIEW_LIKE_OTHER_CLASS = auto()
    REVIEW_MAYBE_MISSING = auto()
    DROP_UNLIKE_ANCHORS = auto()
    DROP_OTHER_SUBJECT = auto()
    DROP_OTHER_FORM = auto()
    DROP_LOOK_ALIKE = auto()
    DROP_LIKE_ANSWERS = auto()
    DROP_OTHER_LABEL = auto()
    DROP_CORRECTED = auto()


VERDICT_OF, REASON_OF = np.array([outcome.name.lower().split("_", 1) for outcome in Outcome]).T


def has(outcomes: np.ndarray, *verdicts: str) -> np.ndarray:
    return np.isin(VERDICT_OF, verdicts)[outcomes]


def is_kept(verdicts: pa.ChunkedArray) -> np.ndarray:
    """Of verdicts as they are stored."""
    return np.array(pc.is_in(verdicts, pa.array(["keep", "relabel"])), bool)
