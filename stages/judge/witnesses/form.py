"""Is the image the thing itself, or a drawing, a package, a toy or a dish of it?

Each form is asked about in three ways: apart from any subject, against the class's best images, and with the
class in the wording. A class that is such a form itself, as a doll is a toy, is told by its images.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit, logsumexp

from ....data.classes.vocabulary import DISH, DRAWING, FORMS, Form
from ..case import Case
from ..inputs import Pairs
from ..mixture import leave_one_out_cosine
from ..outcomes import Objection
from ..sight import Sight
from ..survey import Survey
from .base import Question, Testimony, Witness, by_sight

_OWN_FORM_LOSES = 1.7
"""A class that has a form by nature loses less than this to the form's wording, on images of that form."""
_SPARING = 4
"""The logits that such a class is given."""
_CLEARLY_ACTIVE = 2
"""The lead of "people doing it" from which a class's best images show an activity."""
_EVIDENT = -1.5
"""The lead, apart from any subject, under which a form is the reason even if the subject is wrong too."""
_CLEAR_FIT = 12
"""A form's wording that fits an image by less than this, over the usual thing, proves less by winning."""
_LOGITS_PER_COSINE = 15
_IMAGINED = 3
"""A class is judged as if it had so many more images of each form, which behave as the whole set's do."""


def drawn_share(sight: Sight) -> float:
    """The share of the seen images that are drawn."""
    drawn, plain = (
        _likeness(sight, sight.vectors, x, DRAWING.nouns) for x in (DRAWING.wordings, DRAWING.plain)
    )
    return float(np.mean(drawn > plain))


def _likeness(sight: Sight, vectors: np.ndarray, wordings: Sequence[str], nouns: Sequence[str]) -> np.ndarray:
    """The logit of any of the wordings. Each is averaged over many nouns, which leaves only the form."""
    texts = sight.encode([wording.format(noun) for wording in wordings for noun in nouns])
    return logsumexp(vectors @ texts.reshape(len(wordings), len(nouns), -1).mean(axis=1).T, axis=1)


def _forms(sight: Sight) -> list[Form]:
    return [form for form in FORMS if not (form is DRAWING and sight.allows_drawings)]


def kinds(pairs: Pairs, sight: Sight) -> np.ndarray:
    """The words for the form that each image has whatever its subject, or None."""
    forms = [form for form in FORMS if form.is_of_anything]
    leads = np.nan_to_num(_apart(pairs, sight, forms))
    words = np.array([form.words for form in forms], object)[leads.argmin(axis=1)]
    return np.where(leads.min(axis=1) < 0, words, np.array(None))


def _apart(pairs: Pairs, sight: Sight, forms: Sequence[Form]) -> np.ndarray:
    """P x F: the lead of the plain thing over each form, whatever the subject."""

    def lead(vectors: np.ndarray, form: Form) -> np.ndarray:
        may_be_drawn = sight.allows_drawings and form.is_of_anything and form is not DRAWING
        drawn = DRAWING.wordings if may_be_drawn else ()
        plain = _likeness(sight, vectors, (*form.plain, *drawn), form.nouns)
        return plain - _likeness(sight, vectors, form.wordings, form.nouns)

    return sight.measure(pairs, lambda vectors: np.column_stack([lead(vectors, x) for x in forms]))


def _worded(pairs: Pairs, sight: Sight) -> np.ndarray:
    """P x F: the lead of the class over each form of the class."""

    def logits(form: Form) -> np.ndarray:
        return logsumexp(sight.logits(pairs, lambda it: [x.format(it.noun) for x in form.of_class]), axis=1)

    by_text = sight.logits(pairs, lambda subject: subject.texts)
    plain = np.maximum(by_text.mean(axis=1), by_text[:, 1])
    if sight.allows_drawings:
        plain = np.maximum(plain, logits(DRAWING))
    return np.column_stack([plain - logits(form) for form in _forms(sight)])


def _is_wanted(survey: Survey, apart: np.ndarray, worded: np.ndarray) -> np.ndarray:
    """For each pair, the chance that its class has this form by nature.

    "A toy doll" adds nothing to "a doll", and "a toy dog" much to "a dog", on the images that look like toys.
    """
    counted = ~np.isnan(apart) & ~survey.is_guess
    weights, leads = np.where(counted, expit(-2 * apart), 0), np.where(counted, worded, 0)
    overall = (weights @ leads - _IMAGINED) / (weights.sum() + 1)
    lead = (survey.pairs.total(weights * leads) + _IMAGINED * overall) / (
        survey.pairs.total(weights) + _IMAGINED
    )
    return expit(3 * (lead + _OWN_FORM_LOSES))[survey.pairs.label]


def _lead(survey: Survey, form: Form, apart: np.ndarray, worded: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Of the plain thing over this form, all things considered. `fit` is the class's over the usual thing."""
    of_best = survey.of_best(apart)
    if form.lacks_people:  # Only a class whose best images show people at it can lack them.
        spared = 3 * expit(3 * (_CLEARLY_ACTIVE - of_best))
    else:  # Where a whole class is dishes, so are its best images. The other classes' are the yardstick then.
        spared, usual = (
            _is_wanted(survey, apart, worded),
            np.median(of_best[survey.sighted & ~survey.is_guess]),
        )
        of_best = of_best + (1 - spared) * (usual - of_best).clip(min=0)
    unproven = (_CLEAR_FIT - (fit - worded)).clip(min=0)
    lead = (apart + (apart - of_best) + worded) / 3 + unproven / 2 + _SPARING * spared
    # A weak sign counts for little in a class that hardly has this form, and for much in one full of it.
    share = survey.class_mean(expit(-2 * (lead + 2)), imagined=10)
    return lead - 0.6 * (logit(share.clip(0.01, 0.9)) + 2)


def _to_best(survey: Survey) -> np.ndarray:
    """How much each image looks like its class's best. Another form looks very different, whatever it is."""
    cosine = np.zeros(len(survey.pairs))
    for at in survey.pairs.members:
        looks = survey.case.looks[survey.pairs.image[at]].astype(np.float32)
        cosine[at] = leave_one_out_cosine(looks, survey.best[at] * 1.0)
    return survey.shortfall(_LOGITS_PER_COSINE * cosine)


def _merit(case: Case, sight: Sight) -> np.ndarray:
    forms = _forms(sight)
    apart = _apart(case.pairs, sight, forms)
    plainness = -logsumexp(-apart[:, [form.is_of_anything for form in forms]], axis=1)
    return plainness + _worded(case.pairs, sight)[:, forms.index(DISH)] / 2


@by_sight
def _testify(survey: Survey, sight: Sight) -> Testimony:
    pairs = survey.pairs
    fit = sight.definition_fit(pairs) - sight.usual_fit(pairs)
    apart, worded = _apart(pairs, sight, _forms(sight)), _worded(pairs, sight)
    forms = zip(_forms(sight), apart.T, worded.T, strict=True)
    leads = np.column_stack([_lead(survey, *form, fit) for form in forms])
    own = np.tanh((leads.min(axis=1) + 1.5) / 2)
    around = survey.around(own)
    features = {
        "own": np.where(np.isnan(own), around, own),
        "around": around,
        "across_classes": survey.around(own, across_classes=True),
        "to_best": _to_best(survey),
    }
    closest = leads.argmin(axis=1)
    words = np.array([form.words for form in _forms(sight)], object)[closest]
    return Testimony(features, words, is_evident=apart[np.arange(len(pairs)), closest] < _EVIDENT)


WITNESS = Witness(
    "forms",
    "Is it the thing itself, and not a drawing, a package, a toy or a dish?",
    Question.FORM,
    Objection.OTHER_FORM,
    _testify,
    _merit,
)
