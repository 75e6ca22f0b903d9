"""Pairs that no web label proposed: labels that an image may lack, or another class for a stray one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..numerics.vectors import blocks
from . import elsewhere
from .fitting import Case, Hearing
from .outcomes import Objection
from .settings import JudgeSettings


@dataclass(frozen=True)
class Guesses:
    image: np.ndarray
    label: np.ndarray
    score: np.ndarray

    def __getitem__(self, at: np.ndarray) -> "Guesses":
        return Guesses(self.image[at], self.label[at], self.score[at])


def missing_labels(case: Case, hearing: Hearing, settings: JudgeSettings) -> Guesses:
    """For multi-label data."""
    pairs, likely = case.pairs, hearing.chances.score >= 0.5
    entries = np.ones(likely.sum(), np.float32), (pairs.image[likely], pairs.label[likely])
    tagged = sparse.csr_array(entries, (len(case.views.vectors), pairs.classes))
    found = Guesses(*elsewhere.missing_labels(case.views, tagged, settings))
    return found[pairs.find(found.image, found.label) < 0]


def other_classes(case: Case, hearing: Hearing, settings: JudgeSettings) -> Guesses:
    """For single-label data: images that lie far from their own class, and within another."""
    pairs = case.pairs
    splits = {label: found.split for label, found in enumerate(hearing.crowds) if found.split}
    clear = {
        label: split for label, split in splits.items() if split.groups.separation >= settings.clear_split
    }
    other_subject = np.isin(hearing.objection, [Objection.UNLIKE_ANCHORS, Objection.OTHER_SUBJECT])
    stray = other_subject & (hearing.crowd_odds < 0) & (hearing.chances.score < 0.5)
    images = np.setdiff1d(pairs.image[stray], pairs.image[~stray])
    found = Guesses(*elsewhere.other_class(case.views, clear, images, settings))
    return found[(found.score >= 0.5) & (pairs.find(found.image, found.label) < 0)]


def captions_agree(
    guesses: Guesses, captions: np.ndarray, definitions: np.ndarray, case: Case, hearing: Hearing
) -> np.ndarray:
    """Where the image's own caption fits the guessed class best, and as well as its members' captions do.

    `captions` has a vector for each guess, and `definitions` one for each class.
    """
    agree, fits = np.zeros(len(guesses.image), bool), case.captions.caption_fit
    if not captions.size:
        return agree
    counted = (hearing.chances.score >= 0.5) & ~np.isnan(fits)
    members = [at[counted[at]] for at in case.pairs.members]
    usual = np.array([np.median(fits[at]) if len(at) else np.inf for at in members])
    for block in blocks(len(captions), 2048):
        fit, label = captions[block] @ definitions.T, guesses.label[block]
        is_best = fit.argmax(axis=1) == label
        agree[block] = captions[block].any(axis=1) & is_best & (fit.max(axis=1) >= usual[label])
    return agree
