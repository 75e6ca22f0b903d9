"""From the judge's scores and a person's answers to verdicts: the cheap step."""

from dataclasses import dataclass

import numpy as np

from ..shared.copies import first_by
from .inputs import Pairs
from .outcomes import Objection, Outcome, has
from .params import PARAMS
from .settings import VerdictSettings

_DROPS = {
    Objection.NO_CLEAR_SPLIT: Outcome.REVIEW_NO_CLEAR_SPLIT,
    Objection.OTHER_SUBJECT: Outcome.DROP_OTHER_SUBJECT,
    Objection.OTHER_FORM: Outcome.DROP_OTHER_FORM,
    Objection.LOOK_ALIKE: Outcome.DROP_LOOK_ALIKE,
    Objection.EXCLUDED_CLASS: Outcome.DROP_LOOK_ALIKE,
}
_DROP_OF = np.array([_DROPS.get(objection, Outcome.DROP_UNLIKE_ANCHORS) for objection in Objection])


@dataclass(frozen=True)
class Answers:
    """Whether each image belongs to each class. No pair stands twice."""

    image: np.ndarray
    label: np.ndarray
    belongs: np.ndarray

    @classmethod
    def none(cls) -> "Answers":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool))

    def among(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """The places of those that are about these pairs, and whether each belongs."""
        places = pairs.find(self.image, self.label)
        return places[places >= 0], self.belongs[places >= 0]

    def set_in(self, scores: np.ndarray, pairs: Pairs) -> np.ndarray:
        """The scores of these pairs, with 1 or 0 for each that is answered."""
        (places, belongs), scores = self.among(pairs), scores.copy()
        scores[places] = belongs
        return scores


@dataclass(frozen=True)
class Scored:
    """The judge's result, as a run stores it."""

    pairs: Pairs
    score: np.ndarray
    objection: np.ndarray
    anchor: np.ndarray
    own_label: np.ndarray
    """False where only a copy of the image came with the label, or nothing did."""
    is_mined: np.ndarray
    """True where nothing did."""
    is_untagged: np.ndarray
    """True for a label that the tags of multi-label data may have missed."""
    may_be_added: np.ndarray
    """Those of them whose score is the chance of belonging. An earlier release's only served to mask."""
    guesses: Pairs
    """At another class, in single-label data."""
    guess_score: np.ndarray
    captions_agree: np.ndarray
    guessed_by_sight: np.ndarray
    multi_label: bool
    embeddings: np.ndarray
    """A vector for each image. Without answers it is not used."""


@dataclass(frozen=True)
class Verdicts:
    """The judge's own pairs come first, in their order. Then come those that a person or a guess adds."""

    pairs: Pairs
    outcome: np.ndarray
    score: np.ndarray
    anchor: np.ndarray
    threshold: float
    """The score from which a pair is kept."""

    @property
    def kept(self) -> np.ndarray:
        return has(self.outcome, "keep", "relabel")


def decide(judge: Scored, spread: np.ndarray, answers: Answers, wanted: VerdictSettings) -> Verdicts:
    """`spread` is the judge's score once the answers have moved it.

    The same answers always give the same verdicts, which is what lets one be taken back exactly.
    """
    own = judge.pairs
    score, threshold = answers.set_in(spread, own), _threshold(judge, spread, wanted)
    places = own.find(answers.image, answers.label)
    answered = np.isin(np.arange(len(own)), places)
    outranked = _outranked(judge, score, answered)
    outcome = _outcomes(judge, score, answered, outranked, threshold, wanted)

    # With several labels, a training must be told of a label that a person ruled out.
    given = (answers.belongs | judge.multi_label) & (places < 0)
    belongs = answers.belongs[given]
    guessed, guess_outcome = _standing_guesses(judge, outcome, answers, threshold, wanted)
    pairs = Pairs(
        np.concatenate([own.image, answers.image[given], judge.guesses.image[guessed]]),
        np.concatenate([own.label, answers.label[given], judge.guesses.label[guessed]]),
        own.classes,
    )
    corrected = np.where(belongs, Outcome.RELABEL_CORRECTED, Outcome.DROP_CORRECTED)
    outcome = np.concatenate([outcome, corrected, guess_outcome])
    score = np.concatenate([score, belongs, judge.guess_score[guessed]])
    anchor = np.concatenate([judge.anchor | answered, belongs, np.zeros(len(guessed), bool)])
    return Verdicts(pairs, outcome, score, anchor & has(outcome, "keep", "relabel"), threshold)


def _threshold(judge: Scored, spread: np.ndarray, wanted: VerdictSettings) -> float:
    """Only answers that spread may move it, and not if it would move the other labels of their photos."""
    if wanted.precision is None:
        return wanted.keep_above
    counted = judge.score if judge.multi_label else spread
    outranked = _outranked(judge, counted, np.zeros(len(counted), bool))
    may_stay = ~judge.is_untagged | (judge.may_be_added & wanted.add_labels)
    return threshold_for(counted[may_stay & ~outranked], wanted.precision)


def threshold_for(scores: np.ndarray, precision: float) -> float:
    """The lowest score such that all those from it on have at least this mean; infinity if there is none."""
    values, counts = np.unique(scores[scores > 0], return_counts=True)
    values, counts = values[::-1], counts[::-1]
    enough = np.cumsum(values * counts) >= precision * np.cumsum(counts)
    return float(values[enough].min(initial=np.inf))


def _outranked(judge: Scored, score: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """Of the labels that an image and its copies bring, single-label data can keep only the likeliest."""
    if judge.multi_label:
        return np.zeros(len(score), bool)
    priority = score + 1e-3 * judge.anchor + 1e-6 * judge.own_label + (answered & (score == 1))
    return first_by(judge.pairs.image, priority) != np.arange(len(score))


def _outcomes(
    judge: Scored,
    score: np.ndarray,
    answered: np.ndarray,
    outranked: np.ndarray,
    threshold: float,
    wanted: VerdictSettings,
) -> np.ndarray:
    """For each of the judge's own pairs, the first rule that applies."""
    unjudged, confirmed = judge.objection == Objection.NONE, answered & (score == 1)
    # What nothing speaks against stands at any `keep_above`, but a wanted precision counts every score.
    high = (score >= threshold) | (unjudged & (score >= 0.5) & (wanted.precision is None))
    # The answers are the reason where they moved a score across the middle.
    moved = (score >= 0.5) != (judge.score >= 0.5)
    rules = {
        Outcome.RELABEL_CORRECTED: confirmed & ~judge.own_label,
        Outcome.KEEP_CORRECTED: confirmed,
        Outcome.DROP_CORRECTED: answered,
        Outcome.KEEP_ADDED: judge.may_be_added
        & wanted.add_labels
        & (score >= max(threshold, PARAMS.added_from)),
        Outcome.REVIEW_MAYBE_MISSING: judge.is_untagged,
        Outcome.DROP_OTHER_LABEL: high & outranked,
        Outcome.RELABEL_MINED: high & judge.is_mined,
        Outcome.RELABEL_LABEL_OF_COPY: high & ~judge.own_label,
        Outcome.KEEP_LIKE_ANSWERS: high & moved,
        Outcome.KEEP_UNJUDGED: high & unjudged,
        Outcome.KEEP_ANCHOR: high & judge.anchor,
        Outcome.KEEP_LIKE_ANCHORS: high,
        Outcome.REVIEW_BORDERLINE: score >= wanted.drop_below,
        Outcome.DROP_LIKE_ANSWERS: moved,
    }
    return np.select(list(rules.values()), list(rules), _DROP_OF[judge.objection])


def _standing_guesses(
    judge: Scored, outcome: np.ndarray, answers: Answers, threshold: float, wanted: VerdictSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The places and outcomes of the guesses that still matter, given the other verdicts and the answers."""
    own, guesses = judge.pairs, judge.guesses
    settled = ~has(outcome, "drop") | (outcome == Outcome.DROP_CORRECTED)
    is_open = ~np.isin(guesses.image, own.image[settled])
    may_move = judge.guess_score >= threshold
    stays = np.zeros(own.image.max(initial=0) + 1)
    np.maximum.at(stays, own.image, judge.score)
    belongs_there = judge.guess_score * (1 - stays[guesses.image])
    is_sure = judge.guessed_by_sight & (belongs_there >= PARAMS.sure)
    guess_outcome = np.select(
        [may_move & judge.captions_agree, may_move & is_sure],
        [Outcome.RELABEL_TEXT_AND_IMAGE, Outcome.RELABEL_OTHER_CLASS],
        Outcome.REVIEW_LIKE_OTHER_CLASS,
    )
    unanswered = Pairs(answers.image, answers.label, own.classes).find(guesses.image, guesses.label) < 0
    standing = np.flatnonzero(is_open & unanswered & (judge.guess_score >= min(wanted.drop_below, 0.5)))
    return standing, guess_outcome[standing]
