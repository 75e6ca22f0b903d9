"""Hearing the witnesses on a whole set: the slow step, whose result a run stores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from ..numerics.anchors import anchor_count
from . import caption
from .case import Case
from .combiner import Features, Weights
from .inputs import Pairs
from .outcomes import Objection
from .settings import SETTINGS
from .spreading import Kernel, nearest_seen
from .survey import Survey, survey
from .witnesses import WITNESSES
from .witnesses.base import Question, Testimony


@dataclass(frozen=True)
class Hearing:
    """What the witnesses said of each pair, and what came of it."""

    survey: Survey
    features: Features
    checked: np.ndarray
    """For each class, whether sight or its captions showed that its members are what it means."""
    chances: dict[Question, np.ndarray]
    score: np.ndarray
    objection: np.ndarray
    """The `Objection` that weighs most against each pair."""
    words: np.ndarray
    """That objection as a person would put it, or None."""
    anchor: np.ndarray


def survey_of(case: Case, advance: Callable[[int], None] = lambda pairs: None) -> Survey:
    merits = (witness.merit(case, case.sight) for witness in WITNESSES if witness.merit and case.sight)
    return survey(case, sum(merits, np.zeros(len(case.pairs))), advance)


def testimonies(
    surveyed: Survey, advance: Callable[[int], None] = lambda heard: None
) -> dict[str, Testimony]:
    said: dict[str, Testimony] = {}
    for witness in WITNESSES:
        said[witness.name] = witness.testify(replace(surveyed, earlier=features_of(said)))
        advance(1)
    return said


def features_of(said: Mapping[str, Testimony]) -> Features:
    return {f"{witness}.{name}": x for witness, found in said.items() for name, x in found.features.items()}


def hear(surveyed: Survey, weights: Weights, advance: Callable[[int], None] = lambda heard: None) -> Hearing:
    case, pairs, said = surveyed.case, surveyed.pairs, testimonies(surveyed, advance)
    features = features_of(said)
    vouched = [caption.vouch(case.captions[at], surveyed.crowd_odds[at] >= 0) for at in pairs.members]
    checked = np.array(vouched) | surveyed.heard
    unjudged = ~surveyed.sighted & np.isnan(surveyed.crowd_odds)

    chances = weights.chances(features, surveyed.sighted)
    subject = np.where(unjudged & ~surveyed.is_guess, SETTINGS.prior_share, chances[Question.SUBJECT])
    # To look like an unchecked majority is weak proof, so there the chances above a half are drawn in.
    drawn_in = np.minimum(subject, 0.5 + (subject - 0.5) * (2 * SETTINGS.majority_trust - 1))
    chances[Question.SUBJECT] = np.where(checked[pairs.label], subject, drawn_in)
    score = np.prod(list(chances.values()), axis=0)

    objection, words = _objections(surveyed, said, chances, score)
    by_crowd = ~surveyed.sighted & (objection == Objection.UNLIKE_ANCHORS)
    objection[by_crowd & (surveyed.separation < SETTINGS.clear_split)] = Objection.NO_CLEAR_SPLIT
    objection[by_crowd & unjudged] = Objection.NONE
    merit = surveyed.merit + surveyed.sighted * logit(score.clip(1e-3, 1 - 1e-3))
    anchor = _anchors(pairs, score, merit, case.top_k)
    return Hearing(surveyed, features, checked, chances, score, objection, words, anchor)


def _objections(
    surveyed: Survey, said: Mapping[str, Testimony], chances: dict[Question, np.ndarray], score: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By the first question that a pair evidently fails, or else by its weakest."""
    # An image that sight has not seen takes the words on the likest one that it has.
    sight, pairs = surveyed.case.sight, surveyed.pairs
    seen = sight.has_seen(pairs) if sight else np.zeros(len(pairs), bool)
    likest = nearest_seen(Kernel(pairs, surveyed.case.looks, 0), seen, score < 0.5)

    fails = {question: chance < 0.5 for question, chance in chances.items()}
    for witness in WITNESSES:
        fails[witness.question] &= np.broadcast_to(said[witness.name].is_evident, len(pairs))[likest]
    weakest = np.argmin([np.where(fails[question], -1, chances[question]) for question in Question], axis=0)

    objection = np.full(len(pairs), Objection.UNLIKE_ANCHORS, np.int8)
    words = np.full(len(pairs), None, object)
    objection[weakest == list(Question).index(Question.UNLIKE)] = Objection.LOOK_ALIKE
    for witness in reversed(WITNESSES):
        if (own := said[witness.name].words) is not None:
            speaks = (weakest == list(Question).index(witness.question)) & own[likest].astype(bool)
            objection[speaks], words[speaks] = witness.objection, own[likest][speaks]
    return objection, words


def _anchors(pairs: Pairs, score: np.ndarray, merit: np.ndarray, top_k: int) -> np.ndarray:
    """The best of each class among those that the judge believes, or failing those its likeliest image."""
    anchor = np.zeros(len(pairs), bool)
    for at in filter(len, pairs.members):
        believed = at[score[at] >= min(SETTINGS.anchor_from, score[at].max())]
        anchor[believed[np.argsort(-merit[believed], kind="stable")[: anchor_count(len(at), top_k)]]] = True
    return anchor
