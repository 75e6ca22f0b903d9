"""What a witness is."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from ..case import Case
from ..outcomes import Objection
from ..sight import Sight
from ..survey import Survey


class Question(StrEnum):
    """A right label passes them all. An image that evidently fails several is dropped for the first."""

    UNLIKE = "unlike"
    FORM = "form"
    SUBJECT = "subject"


PASSES = {
    Question.UNLIKE: "It is none of what the class is unlike.",
    Question.FORM: "It is the thing itself, and not a dish, a drawing or the like.",
    Question.SUBJECT: "It is the class, and not another subject.",
}
"""For the review app."""


@dataclass(frozen=True)
class Testimony:
    """With no features, the witness abstains on the whole set."""

    features: dict[str, np.ndarray] = field(default_factory=dict)
    """A number for each pair: the higher, the likelier is its label. NaN is abstention."""
    words: np.ndarray | None = None
    """For each pair, what speaks against it as a person would say it, or None."""
    is_evident: np.ndarray | bool = True
    """Where those words hold whatever the class is. A wrong subject loses to any wording."""


@dataclass(frozen=True)
class Witness:
    name: str
    asks: str
    """For the review app."""
    question: Question
    objection: Objection
    testify: Callable[[Survey], Testimony]
    merit: Callable[[Case, Sight], np.ndarray] | None = None
    """Logits that count when each class's best images are chosen."""


def by_sight(testify: Callable[[Survey, Sight], Testimony]) -> Callable[[Survey], Testimony]:
    """Makes a witness abstain on the classes in which sight has no say."""

    def where_heard(survey: Survey) -> Testimony:
        if survey.case.sight is None or not survey.heard.any():
            return Testimony()
        found = testify(survey, survey.case.sight)
        features = {name: np.where(survey.sighted, x, np.nan) for name, x in found.features.items()}
        if found.words is not None:
            found.words[~survey.sighted] = None
        return replace(found, features=features)

    return where_heard
