"""Pairs that no web label proposed: labels that an image may lack, or another class for a stray one."""

from dataclasses import dataclass

import numpy as np

from ..numerics.vectors import blocks
from . import elsewhere, missing
from .combiner import Weights
from .fitting import Hearing, hear
from .inputs import Pairs
from .settings import SETTINGS
from .sight import Sight
from .survey import Survey
from .witnesses.base import Question


@dataclass(frozen=True)
class Guesses:
    image: np.ndarray
    label: np.ndarray
    score: np.ndarray
    by_sight: np.ndarray
    """Whether sight saw the image, and has a say in the class."""


def guess(hearing: Hearing, weights: Weights) -> Guesses:
    """The candidates that the judge believes, when it hears them as it does any pair."""
    own = hearing.survey
    found, score = (_missing_labels if own.case.multi_label else _better_labels)(hearing, weights)
    by_sight = own.heard[found.label] & (own.case.sight.has_seen(found) if own.case.sight else False)
    return Guesses(found.image, found.label, score, by_sight)


def _better_labels(hearing: Hearing, weights: Weights) -> tuple[Pairs, np.ndarray]:
    own, found = hearing.survey, candidates(hearing.survey, hearing.score)
    score = hear(own.with_guesses(found), weights).score[len(own.pairs) :] if len(found) else np.zeros(0)
    return found[score >= 0.5], score[score >= 0.5]


def _missing_labels(hearing: Hearing, weights: Weights) -> tuple[Pairs, np.ndarray]:
    """The subject may be small, so the tags answer for it. The form and `unlike` can still refuse a pair."""
    own, listed = hearing.survey, missing.shortlist(hearing.survey.case)
    score = weights.chance_of_missing(listed.features, len(listed.pairs))
    found, score = listed.pairs[score >= SETTINGS.masked_from], score[score >= SETTINGS.masked_from]
    if len(found):
        chances = hear(own.with_guesses(found), weights).chances
        form, unlike = (chances[question][len(own.pairs) :] for question in (Question.FORM, Question.UNLIKE))
        score = np.where(form < SETTINGS.masked_from, form, 1) * unlike * score
    # A doubt is worth keeping only on an image that is learned from.
    has_a_label = np.isin(found.image, own.pairs.image[hearing.score >= 0.5])
    likely = score >= np.where(has_a_label, SETTINGS.masked_from, SETTINGS.added_from)
    return found[likely], score[likely]


def candidates(survey: Survey, score: np.ndarray) -> Pairs:
    """Of single-label data."""
    image, label = _other_classes(survey, score >= 0.5)
    return Pairs(image, label, survey.pairs.classes)[survey.pairs.find(image, label) < 0]


def _other_classes(survey: Survey, likely: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One for each image without a likely label: by sight if it has seen the image, or else by the crowds."""
    pairs, sight = survey.pairs, survey.case.sight
    strays = np.setdiff1d(pairs.image, pairs.image[likely])
    seen = strays[sight.row[strays] >= 0] if sight and survey.heard.any() else strays[:0]
    splits = {label: found.split for label, found in enumerate(survey.crowds) if found.split}
    clear = {
        label: split for label, split in splits.items() if split.groups.separation >= SETTINGS.clear_split
    }
    image, label, chance = elsewhere.other_class(survey.case.views, clear, np.setdiff1d(strays, seen))
    image, label = image[chance >= 0.5], label[chance >= 0.5]
    return np.append(image, seen), np.append(label, _likeliest(sight, seen) if sight else seen)


def _likeliest(sight: Sight, images: np.ndarray) -> np.ndarray:
    labels = np.empty(len(images), np.int64)
    for block in blocks(len(images), 2048):
        labels[block] = (sight.vectors[sight.row[images[block]]] @ sight.classes.T).argmax(axis=1)
    return labels


def captions_agree(
    guesses: Guesses, captions: np.ndarray, definitions: np.ndarray, hearing: Hearing
) -> np.ndarray:
    """Where the image's own caption fits the guessed class best, and as well as its members' captions do.

    `captions` has a vector for each guess, and `definitions` one for each class.
    """
    case = hearing.survey.case
    agree, fits = np.zeros(len(guesses.image), bool), case.captions.caption_fit
    if not captions.size:
        return agree
    counted = (hearing.score >= 0.5) & ~np.isnan(fits)
    members = [at[counted[at]] for at in case.pairs.members]
    usual = np.array([np.median(fits[at]) if len(at) else np.inf for at in members])
    for block in blocks(len(captions), 2048):
        fit, label = captions[block] @ definitions.T, guesses.label[block]
        is_best = fit.argmax(axis=1) == label
        agree[block] = captions[block].any(axis=1) & is_best & (fit.max(axis=1) >= usual[label])
    return agree
