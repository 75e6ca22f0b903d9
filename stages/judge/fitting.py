"""Hearing the witnesses on a whole set: the slow step, whose result a run stores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ..numerics.anchors import anchor_count
from . import caption, combining, crowd, sight
from .inputs import Captions, Pairs, Sightings
from .outcomes import Objection
from .settings import JudgeSettings
from .views import Views


@dataclass(frozen=True)
class Case:
    """All that the judge is told of a set."""

    pairs: Pairs
    views: Views
    looks: np.ndarray
    captions: Captions
    sightings: Sightings
    defined: np.ndarray
    """For each class, whether it has a definition or a WordNet sense."""
    top_k: int
    multi_label: bool = False


@dataclass(frozen=True)
class Hearing:
    """What each witness said of each pair, and what came of it. NaN is abstention."""

    ranking: np.ndarray
    """The captions' standard scores."""
    veto: np.ndarray
    crowd_odds: np.ndarray
    """Both are log odds."""
    crowds: list[crowd.Testimony]
    sight: sight.Testimony
    checked: np.ndarray
    """For each class, whether sight or its captions showed that its members are what it means."""
    chances: combining.Chances
    objection: np.ndarray
    """The `Objection` that weighs most against each pair."""
    anchor: np.ndarray


def fit(case: Case, settings: JudgeSettings, advance: Callable[[int], None] = lambda pairs: None) -> Hearing:
    pairs = case.pairs
    seen = sight.testify(pairs, case.sightings, case.looks, case.defined, settings)
    ranking, merit, crowd_odds, veto = np.full((4, len(pairs)), np.nan)
    witness, crowds = crowd.Crowd(case.views, case.multi_label, settings), []
    for at in pairs.members:
        captions, images = case.captions[at], pairs.image[at]
        ranking[at] = caption.ranking(captions, settings)
        merit[at] = _merit(ranking[at], seen.merit[at], images, witness, settings)
        testimony = witness.testify(images, _seeds(merit[at], seen.merit[at], case.top_k), merit[at])
        # With no outsiders, any class falls into two halves. The split is real if the captions follow it.
        if testimony.split and testimony.basis == "worst_matches":
            is_real = caption.follows(captions, testimony.split.posterior >= 0.5, settings)
            testimony = testimony if is_real else crowd.Testimony()
        if testimony.split:
            crowd_odds[at] = logit(testimony.split.posterior.clip(1e-6, 1 - 1e-6))
        likely = at[~(crowd_odds[at] < logit(settings.veto_from))]
        if case.captions.names_rival[likely].any():
            veto[likely] = caption.veto(
                case.captions[likely], case.views.centred(pairs.image[likely]), settings
            )
        crowds.append(testimony)
        advance(len(at))

    vouched = [caption.vouch(case.captions[at], crowd_odds[at] >= 0, settings) for at in pairs.members]
    checked = np.array(vouched) | (pairs.total(seen.speaks) > 0)
    chances = combining.combine(pairs, crowd_odds, veto, seen, checked, settings)
    objection = _objections(pairs, chances, seen, crowds, settings)
    anchor = _anchors(pairs, chances.score, merit, case.top_k, settings)
    return Hearing(ranking, veto, crowd_odds, crowds, seen, checked, chances, objection, anchor)


def _merit(
    ranking: np.ndarray,
    by_sight: np.ndarray,
    images: np.ndarray,
    witness: crowd.Crowd,
    settings: JudgeSettings,
) -> np.ndarray:
    """How good an example each of one class's images is, by all the witnesses that can say."""
    if not np.isnan(by_sight).all():
        return by_sight + settings.caption_merit * np.nan_to_num(ranking)
    if not np.isnan(ranking).all() or not len(images):
        return ranking
    return witness.typicality(images)


def _seeds(merit: np.ndarray, by_sight: np.ndarray, top_k: int) -> np.ndarray:
    """The best of one class, from which its crowd grows. None is an image that sight refuses."""
    eligible = np.flatnonzero(~np.isnan(merit) & ~(by_sight < 0))
    best = eligible[np.argsort(-merit[eligible], kind="stable")[: anchor_count(len(merit), top_k)]]
    return np.isin(np.arange(len(merit)), best)


def _anchors(
    pairs: Pairs, score: np.ndarray, merit: np.ndarray, top_k: int, settings: JudgeSettings
) -> np.ndarray:
    """The best of each class among those that the judge believes, or failing those its likeliest image."""
    anchor = np.zeros(len(pairs), bool)
    for at in filter(len, pairs.members):
        believed = at[score[at] >= min(settings.anchor_from, score[at].max())]
        anchor[believed[np.argsort(-merit[believed], kind="stable")[: anchor_count(len(at), top_k)]]] = True
    return anchor


def _objections(
    pairs: Pairs,
    chances: combining.Chances,
    seen: sight.Testimony,
    crowds: list[crowd.Testimony],
    settings: JudgeSettings,
) -> np.ndarray:
    separation = np.array([found.split.groups.separation if found.split else np.nan for found in crowds])
    separation = separation[pairs.label]
    stray = chances.region * chances.subject
    rules = {
        Objection.LOOK_ALIKE: chances.unlike < np.minimum(stray, chances.form),
        Objection.OTHER_FORM: chances.form < stray,
        Objection.OTHER_SUBJECT: seen.speaks & ((seen.subject < 0) | np.isnan(separation)),
        Objection.NONE: np.isnan(separation),
        Objection.NO_CLEAR_SPLIT: (separation < settings.clear_split) & ~seen.speaks,
    }
    return np.select(list(rules.values()), list(rules), Objection.UNLIKE_ANCHORS).astype(np.int8)
