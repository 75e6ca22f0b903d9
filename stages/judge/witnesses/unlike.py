"""Does sight find in the image something that the user said the class is unlike?"""

import re

import numpy as np

from ....data.classes import rivals, vocabulary
from ..case import Case
from ..outcomes import Objection
from ..sight import Sight
from ..subjects import Subject, photo_of, with_article
from ..survey import Survey
from .base import Question, Testimony, Witness, by_sight

_NOUNS = vocabulary.ANY_SUBJECTS[:4]
_MOST_ODDS = 6
_FITTING_WORD_COSTS = 1.5
"""A word that is added to a text lowers its logit by up to this much even where it is true."""


def terms(subject: Subject) -> list[str]:
    return list(dict.fromkeys(term for text in subject.spec.unlike for term in rivals.terms(text)))


def words_for(term: str) -> str:
    return f"looks like {with_article(term)}"


def _texts(subject: Subject, term: str) -> list[str]:
    """The term as a thing, and as a medium in which the class, or anything else, is shown."""
    return [photo_of(term), *(f"{with_article(term)} of {noun}" for noun in (subject.noun, *_NOUNS))]


def _qualified(subject: Subject, term: str) -> list[str]:
    """A term that narrows the class's own noun, with and without its qualifier: "uncooked pasta", "pasta"."""
    *qualifier, noun = term.casefold().split()
    is_own = qualifier and noun in re.findall(r"\w+", subject.meaning.casefold())
    return [f"a photo of {term}", f"a photo of {noun}"] if is_own else []


def _margins(case: Case, sight: Sight) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's lead over the closest term, and that term in words.

    Any dog fits "a cat of a dog" fairly well. So a medium counts only if it also wins with other subjects.
    The class's name beats any state of it, so a state is set against the bare noun, where that fits.
    """
    margin, words = np.full(len(case.pairs), np.nan), np.full(len(case.pairs), None, object)
    fit = sight.fit(case.pairs)
    asked = [text for each in sight.subjects for term in terms(each) for text in _texts(each, term)]
    photos = sight.encode([*(f"a photo of {noun}" for noun in _NOUNS), *asked])[: len(_NOUNS)].mean(axis=0)
    for label, at, vectors in sight.by_class(case.pairs):
        subject, leads = sight.subjects[label], []
        for term in terms(subject):
            thing, medium, *others = sight.encode(_texts(subject, term))
            as_medium = np.maximum(fit[at] - vectors @ medium, vectors @ (photos - np.mean(others, axis=0)))
            leads.append(np.minimum(fit[at] - vectors @ thing, 3 * (as_medium + 1)))
            if texts := _qualified(subject, term):
                narrow, bare = sight.encode(texts)
                as_state = 3 * (vectors @ (bare - narrow) - _FITTING_WORD_COSTS)
                shows_another = (vectors @ (sight.things - bare).T).max(axis=1) - _FITTING_WORD_COSTS
                leads[-1] = np.minimum(leads[-1], np.maximum(as_state, shows_another))
        if leads:
            margin[at] = np.min(leads, axis=0)
            words[at] = np.array(list(map(words_for, terms(subject))), object)[np.argmin(leads, axis=0)]
    return margin, words


def _term_fit(case: Case, sight: Sight) -> np.ndarray:
    """The logit of the term that fits best, in either wording."""
    fit = np.full(len(case.pairs), np.nan)
    for label, at, vectors in sight.by_class(case.pairs):
        subject = sight.subjects[label]
        if texts := [text for term in terms(subject) for text in _texts(subject, term)[:2]]:
            fit[at] = (vectors @ sight.encode(texts).T).max(axis=1)
    return fit


def _merit(case: Case, sight: Sight) -> np.ndarray:
    if not any(map(terms, sight.subjects)):
        return np.zeros(len(case.pairs))
    return 2 * np.fmin(_margins(case, sight)[0], 0)


@by_sight
def _testify(survey: Survey, sight: Sight) -> Testimony:
    if not any(map(terms, sight.subjects)):
        return Testimony()
    margin, words = _margins(survey.case, sight)
    best_thing = sight.measure(survey.pairs, lambda vectors: (vectors @ sight.things.T).max(axis=1))
    odds = _MOST_ODDS * survey.steadied(np.tanh(margin / 3))
    return Testimony({"odds": odds}, words, is_evident=~(_term_fit(survey.case, sight) < best_thing - 1))


WITNESS = Witness(
    "unlike_terms",
    "Does the image-text model find in it none of what the class is unlike?",
    Question.UNLIKE,
    Objection.LOOK_ALIKE,
    _testify,
    _merit,
)
