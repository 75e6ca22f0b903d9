"""Does sight find the class in the image, rather than a rival?

The rivals are everyday things, the other classes, the name's other senses, WordNet's cousins of the class,
and the class's scene without the class.
"""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from ....data.classes import vocabulary, wordnet
from ..case import Case
from ..outcomes import Objection
from ..sight import Sight
from ..subjects import Subject, photo_of, visible_senses, with_article
from ..survey import Survey
from .base import Question, Testimony, Witness, by_sight

FAMILY_SIZE = 250
"""Kin are sought under ancestors with at most this many descendants: all dogs, but not all animals."""
_NEAREST_KIN, _AKIN = 24, 1
"""So many cousins are tried first. True kin fit a class's images so much better than everyday things do."""
_SENSE_PROOF = 4
"""Glosses are vague, so another sense's must beat the class's by this much to count as its equal."""
_MIDWAY = -6
"""The shortfall, in spreads, at which an image is as likely to be a member of its class as not."""
_UNRIVALLED = 9.0
"""The lead of a class that has no rival of a kind."""


class _Rivals(NamedTuple):
    words: list[str]
    vectors: np.ndarray
    """R x D."""
    handicap: float = 0


class _Leads(NamedTuple):
    """Of each pair's class over the rivals of one kind, and the closest of them in words."""

    logits: np.ndarray
    words: np.ndarray


_OfClass = Callable[[int], _Rivals]


def kin(subject: Subject, most: int) -> list[str]:
    """The nearest cousins that are neither a kind of the class, nor above it, nor its namesakes.

    A class that is larger than any family has none: some of its kinds look more like a cousin than like it.
    """
    if subject.sense is None or wordnet.has_more_kinds(subject.sense.id, FAMILY_SIZE):
        return []
    own = {word.casefold() for word in (subject.noun, *subject.sense.lemmas)}
    nouns = [
        cousin.lemmas[0]
        for cousin in wordnet.cousins(subject.sense.id, FAMILY_SIZE)
        if own.isdisjoint(map(str.casefold, cousin.lemmas)) and not subject.is_related(cousin.id)
    ]
    return list(dict.fromkeys(nouns))[:most]


def other_senses(subject: Subject) -> list[str]:
    """The glosses of the noun's senses of another sort, such as a machine for a bird."""
    if subject.sense is None:
        return []
    return [
        sense.definition
        for sense in visible_senses(subject.noun)
        if wordnet.sort_of(sense.id) != wordnet.sort_of(subject.sense.id) and not subject.is_related(sense.id)
    ]


def _things(case: Case, sight: Sight) -> _OfClass:
    nouns = [wordnet.sense(thing).lemmas[0] for thing in vocabulary.THINGS]
    names = [noun if noun in vocabulary.UNCOUNTED else with_article(noun) for noun in nouns]

    def of_class(label: int) -> _Rivals:
        own = sight.own_things.any(axis=0) if case.multi_label else sight.own_things[label]
        return _Rivals(
            [f"looks like {names[at]}" for at in np.flatnonzero(~own).tolist()], sight.things[~own]
        )

    return of_class


def _classes(case: Case, sight: Sight) -> _OfClass:
    """Those of the nearest texts. Where an image may have several labels, none is a rival."""

    def of_class(label: int) -> _Rivals:
        nearest = np.argsort(-sight.classes @ sight.classes[label])[: 0 if case.multi_label else FAMILY_SIZE]
        own = sight.subjects[label]
        others = [
            other
            for other in nearest
            if other != label and not ((sense := sight.subjects[other].sense) and own.is_related(sense.id))
        ]
        words = [f"looks like {with_article(sight.subjects[other].noun)}" for other in others]
        return _Rivals(words, sight.classes[others])

    return of_class


def _senses(case: Case, sight: Sight) -> _OfClass:
    """The bare noun fits them all. So each stands as far from the class as its gloss from the class's own."""

    def texts(subject: Subject) -> list[str]:
        gloss = subject.spec.definition or (subject.sense.definition if subject.sense else subject.noun)
        return [f"a photo of {text}" for text in (gloss, *other_senses(subject))]

    def of_class(label: int) -> _Rivals:
        subject = sight.subjects[label]
        glosses = sight.encode(texts(subject))
        briefs = (textwrap.shorten(x.partition(";")[0], 50, placeholder="…") for x in other_senses(subject))
        words = [f"looks like another {subject.noun}: {brief}" for brief in briefs]
        return _Rivals(words, sight.classes[label] + glosses[1:] - glosses[0], _SENSE_PROOF)

    sight.encode([text for subject in sight.subjects for text in texts(subject)])
    return of_class


def _kin(survey: Survey, sight: Sight) -> _OfClass:
    """A cousin that wins on most of the class's best images is another name for the class, and no rival."""
    texts = _kin_texts(survey, sight)

    def of_class(label: int) -> _Rivals:
        if not texts[label]:
            return _Rivals([], sight.classes[:0])
        best, vectors = _best_images(survey, sight, label), sight.encode(texts[label])
        vectors = vectors[(best @ (vectors - sight.classes[label]).T > 0).sum(axis=0) <= len(best) / 2]
        return _Rivals([_another_kind(sight.subjects[label])] * len(vectors), vectors)

    return of_class


def _kin_texts(survey: Survey, sight: Sight) -> list[list[str]]:
    """For each class. The further cousins are spared if the nearest have nothing to do with its images."""
    texts = [list(map(photo_of, kin(subject, sight.most_kin))) for subject in sight.subjects]
    if not any(texts):
        return texts
    sight.encode([text for own in texts for text in own[:_NEAREST_KIN]])
    for label, _, images in sight.by_class(survey.pairs):
        if len(texts[label]) > _NEAREST_KIN:
            nearest, best = sight.encode(texts[label][:_NEAREST_KIN]), _best_images(survey, sight, label)
            ever_win = (images @ (nearest - sight.classes[label]).T > 0).any()
            if not ever_win and np.median(best @ nearest.T) < np.median(best @ sight.things.T) + _AKIN:
                del texts[label][_NEAREST_KIN:]
    sight.encode([text for own in texts for text in own])
    return texts


def _best_images(survey: Survey, sight: Sight, label: int) -> np.ndarray:
    members = survey.pairs.members[label]
    return sight.vectors[sight.row[survey.pairs.image[members[survey.best[members]]]]]


def _another_kind(subject: Subject) -> str:
    """The cousin's own name, such as "opepe", would tell a person nothing."""
    above = [x for x in vocabulary.THINGS if subject.sense and wordnet.is_kind_of(subject.sense.id, x)]
    if not above or wordnet.sense(above[0]) == subject.sense:
        return f"looks like something close to {with_article(subject.noun)}, but not the same"
    return f"looks like another kind of {wordnet.sense(above[0]).lemmas[0]}"


def _scenes(case: Case, sight: Sight) -> _OfClass:
    texts = [wording.format(subject.noun) for subject in sight.subjects for wording in vocabulary.SCENES]
    vectors = sight.encode(texts).reshape(len(sight.subjects), len(vocabulary.SCENES), -1)
    return lambda label: _Rivals(list(vocabulary.SCENES.values()), vectors[label])


def _leads(case: Case, sight: Sight, of_class: _OfClass) -> _Leads:
    leads, words = np.full(len(case.pairs), np.nan), np.full(len(case.pairs), None, object)
    for label, at, vectors in sight.by_class(case.pairs):
        rivals = of_class(label)
        if not rivals.words:
            leads[at] = _UNRIVALLED
            continue
        logits = vectors @ (rivals.vectors - sight.classes[label]).T - rivals.handicap
        leads[at] = -logsumexp(logits, axis=1)
        words[at] = np.array(rivals.words, object)[logits.argmax(axis=1)]
    return _Leads(leads, words)


def holds_its_own(survey: Survey) -> np.ndarray:
    """For the witnesses after this one: from 0 to 1, how well each pair stood up to its rivals."""
    return expit(np.nan_to_num(survey.earlier["rivals.closest"]) - _MIDWAY)


def _merit(case: Case, sight: Sight) -> np.ndarray:
    over_senses = _leads(case, sight, _senses(case, sight)).logits - _SENSE_PROOF
    return sight.definition_fit(case.pairs) + over_senses.clip(max=0)


@by_sight
def _testify(survey: Survey, sight: Sight) -> Testimony:
    case = survey.case
    fields = [*(kind(case, sight) for kind in (_things, _classes, _senses, _scenes)), _kin(survey, sight)]
    things, _, _, scenes, cousins = kinds = [_leads(case, sight, field) for field in fields]
    leads = np.column_stack([kind.logits for kind in kinds])
    over_usual = sight.definition_fit(case.pairs) - sight.usual_fit(case.pairs)
    features = {
        "closest": survey.shortfall(-logsumexp(-leads, axis=1)),
        "on_average": survey.shortfall((over_usual + things.logits + scenes.logits + cousins.logits) / 4),
    }
    words = np.choose(leads.argmin(axis=1), [kind.words for kind in kinds])
    words[~(leads.min(axis=1) < 0)] = None
    return Testimony(features, words)


WITNESS = Witness(
    "rivals",
    "Does the image-text model find the class in it, rather than something else?",
    Question.SUBJECT,
    Objection.OTHER_SUBJECT,
    _testify,
    _merit,
)
