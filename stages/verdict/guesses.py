"""Pairs that no web label proposed: labels that an image may lack, or another class for a dropped one."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..numerics import elsewhere
from ..numerics.judging import Judgement
from ..numerics.vectors import blocks, groups
from ..numerics.views import Views
from .ledger import Ledger, Outcome
from .rules import CLEAR_SPLIT


def missing_labels(ledger: Ledger, views: Views, classes: int) -> Ledger:
    kept = ledger[ledger.has("keep", "relabel")]
    shape = (len(views.vectors), classes)
    tagged = sparse.csr_array((np.ones(len(kept.image), np.float32), (kept.image, kept.label)), shape)
    found = Ledger.of_guesses(*elsewhere.missing_labels(views, tagged), Outcome.REVIEW_MAYBE_MISSING)
    return found[np.isin(found.image, kept.image) & ~found.among(ledger.image, ledger.label)]


def other_classes(ledger: Ledger, views: Views, judgements: Sequence[Judgement]) -> Ledger:
    splits = {label: judgement.split for label, judgement in enumerate(judgements) if judgement.split}
    clear = {label: split for label, split in splits.items() if split.groups.separation >= CLEAR_SPLIT}
    plain_drop = ledger.outcome == Outcome.DROP_UNLIKE_ANCHORS
    homeless = np.setdiff1d(ledger.image[plain_drop], ledger.image[~plain_drop])
    found = Ledger.of_guesses(*elsewhere.other_class(views, clear, homeless), Outcome.REVIEW_LIKE_OTHER_CLASS)
    return found[(found.score >= 0.5) & ~found.among(ledger.image, ledger.label)]


def relabel_where_captions_agree(
    guesses: Ledger, captions: np.ndarray, definitions: np.ndarray, ledger: Ledger, caption_fit: np.ndarray
) -> None:
    """A guess stands if the image's own caption fits that class best, and as well as its members' do."""
    members = ledger.has("keep") & ~np.isnan(caption_fit)
    fits = caption_fit[members]
    by_class = groups(ledger.label[members], len(definitions))
    usual = np.array([np.median(fits[at]) if len(at) else np.inf for at in by_class])
    for block in blocks(len(captions), 2048):
        fit, label = captions[block] @ definitions.T, guesses.label[block]
        agreed = (
            captions[block].any(axis=1) & (fit.argmax(axis=1) == label) & (fit.max(axis=1) >= usual[label])
        )
        guesses.outcome[block][agreed] = Outcome.RELABEL_TEXT_AND_IMAGE
