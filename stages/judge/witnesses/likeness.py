"""Does the image look more like the members of its class than like another class, or the rest of its own?"""

import numpy as np

from ...numerics.vectors import blocks, sample, unit
from ..mixture import leave_one_out_cosine
from ..outcomes import Objection
from ..sight import Sight
from ..survey import Survey
from .base import Question, Testimony, Witness, by_sight
from .rivals import holds_its_own

_CLEAR_LEAD = 0.1
"""A cosine by which an image is plainly nearer to one class than to another."""


def _to_group(vectors: np.ndarray, weights: np.ndarray, imagined: float) -> np.ndarray:
    """The cosine to the others' weighted mean, as if so many more of them were like nothing."""
    others = weights.sum() - weights
    return leave_one_out_cosine(vectors, weights) * others / (others + imagined)


@by_sight
def _testify(survey: Survey, sight: Sight) -> Testimony:
    pairs, looks = survey.pairs, survey.case.looks
    # The directions of `looks` are uncorrelated, so this tames the largest without blowing up the smallest.
    variances = looks[sample(len(looks), 10_000)].astype(np.float32).var(axis=0)
    scales = 1 / np.sqrt(variances + 2 * variances.mean() + 1e-12)

    def whitened(at: np.ndarray) -> np.ndarray:
        return unit(looks[pairs.image[at]] * scales)

    # A class's mean is that of the images that hold their own against its rivals, whatever the majority is.
    member = holds_its_own(survey) * ~survey.is_guess
    means = unit(np.stack([member[at] @ whitened(at) for at in pairs.members])).astype(np.float32)
    to_own, to_other = np.zeros((2, len(pairs)))
    for label, at in enumerate(pairs.members):
        vectors = whitened(at)
        to_own[at] = _to_group(vectors, member[at], imagined=1)
        if survey.case.multi_label:
            continue
        # The rest of the class is a class of its own, such as another sense, if it is large enough.
        to_rest = _to_group(vectors, ~survey.is_guess[at] - member[at], imagined=5 + len(at) / 10)
        for block in blocks(len(at)):
            to_classes = np.delete(vectors[block] @ means.T, label, axis=1).max(axis=1, initial=0)
            to_other[at[block]] = np.maximum(to_classes, to_rest[block])
    lead = np.tanh((to_own - to_other) / _CLEAR_LEAD) - 1
    features = {"lead": lead, "lead_around": survey.around(lead)}
    return Testimony(features, np.full(len(pairs), "unlike the best images of its class", object))


WITNESS = Witness(
    "likeness",
    "Does it look more like its class than like another?",
    Question.SUBJECT,
    Objection.UNLIKE_ANCHORS,
    _testify,
)
