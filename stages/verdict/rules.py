"""From scores to verdicts."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ...data.settings import Section
from ..numerics.copies import first_by
from .ledger import Ledger, Outcome

if TYPE_CHECKING:
    from ..numerics.judging import Evidence, Judgement

CLEAR_SPLIT = 2.0
"""Members must score this many spreads above outsiders before a low score is a drop."""


class VerdictSettings(Section):
    section = "verdict"

    keep_above: float = Field(0.5, ge=0, le=1)
    """An image with at least this score is kept."""
    drop_below: float = Field(0.2, ge=0, le=1)
    """An image with less is dropped. Those between the two go to `review`."""
    relabel: bool = True
    """Move a dropped image to another class when its caption and its looks agree on it."""


def outcomes(evidence: "Evidence", judgement: "Judgement", settings: VerdictSettings) -> np.ndarray:
    """For each image of one class, the first rule that applies."""
    score, split = judgement.score, judgement.split
    rules: dict[Outcome, Any] = {
        Outcome.KEEP_CORRECTED: evidence.said == 1,
        Outcome.DROP_CORRECTED: evidence.said == 0,
        Outcome.KEEP_UNJUDGED: split is None,
        Outcome.KEEP_ANCHOR: evidence.anchor & (score >= settings.keep_above),
        Outcome.KEEP_LIKE_ANCHORS: score >= settings.keep_above,
        Outcome.REVIEW_BORDERLINE: score >= settings.drop_below,
        Outcome.DROP_LOOK_ALIKE: judgement.vetoed,
        Outcome.REVIEW_NO_CLEAR_SPLIT: split is not None and split.groups.separation < CLEAR_SPLIT,
    }
    return np.select(list(rules.values()), list(rules), Outcome.DROP_UNLIKE_ANCHORS)


def keep_one_label(ledger: Ledger) -> None:
    """Of the labels that an image and its copies bring, single-label data keeps the likeliest."""
    kept = np.flatnonzero(ledger.has("keep"))
    merit = ledger.score + 1e-3 * ledger.anchor + (ledger.outcome == Outcome.KEEP_CORRECTED)
    best = first_by(ledger.image[kept], merit[kept])
    ledger.outcome[kept[best != np.arange(len(kept))]] = Outcome.DROP_OTHER_LABEL


def mark_new_labels(ledger: Ledger, web_image: np.ndarray, web_label: np.ndarray) -> None:
    """A kept label that the row itself did not bring makes it a `relabel`."""
    new = ledger.has("keep") & ~ledger.among(web_image, web_label)
    by_person = ledger.outcome[new] == Outcome.KEEP_CORRECTED
    ledger.outcome[new] = np.where(by_person, Outcome.RELABEL_CORRECTED, Outcome.RELABEL_LABEL_OF_COPY)
